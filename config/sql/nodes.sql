-- hwtally nodes: a row for each finding. docs/archive.md gives the method.
with signs as (
    select 'slow' as kind, 0.025 as allowance, host, job, model, cores, start, speed as value from job_nodes
    union all select 'throttled', 0.025, host, job, model, cores, start, clock from job_nodes
    union all select 'hot', 5.0, host, job, model, cores, start, temperature from job_nodes
),
peers as (
    select kind, job, model, cores, start, median(value) as usual
    from signs group by kind, job, model, cores, start having count(value) >= 3
),
gaps as (
    select s.kind, cast(allowance as double) as allowance, host, s.start,
        case when s.kind = 'hot' then value - usual else 1 - value / usual end as gap
    from signs s join peers p on s.kind = p.kind and s.job = p.job and s.start = p.start
        and s.model is not distinct from p.model and s.cores is not distinct from p.cores
    where value is not null and (s.kind = 'hot' or usual > 0)
),
limits as (
    select kind, greatest(6.5, 5.75 * power(1.4826 * median(abs(gap)) / max(allowance), 2)) as least_score
    from gaps group by kind
),
scores as (
    select kind, host, start, allowance, gap, avg(gap) over later as mean_gap,
        sum(greatest(-3, least(2, gap / allowance - 1))) over later as score,
        row_number() over (partition by kind, host order by start desc) as age
    from gaps window later as (partition by kind, host order by start desc)
),
peaks as (
    select kind, host, max(score) as score, max_by(start, score) as since, max_by(mean_gap, score) as gap
    from scores group by kind, host having avg(case when age <= 10 then gap end) > max(allowance) / 2
),
latest as (
    select host, max_by(model, start) as model, max_by(channels, start) as channels
    from node_hours where channels is not null group by host
),
lacking as (
    select host, channels, usual
    from latest join (select model, median(channels) as usual from latest group by model) usual using (model)
    where channels < usual
),
spells as (
    select host, start, usual - l.channels as gap,
        max(case when h.channels >= usual then start end) over (partition by host) as last_whole
    from node_hours h join lacking l using (host) where h.channels is not null
),
ends as (
    select host, max(start) as last_hour, max(max(start)) over () as newest from node_hours group by host
)
select host, kind, since, gap from peaks join limits using (kind) where score > least_score
union all
select host, 'missing_channel', min(start), max(gap) from spells where last_whole is null or start > last_whole group by host
union all
select host, 'silent', last_hour + interval 1 hour, null from ends where newest > last_hour + interval 3 hours
order by host, kind
