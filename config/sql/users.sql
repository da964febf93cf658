-- hwtally jobs --total-by user
select jobs.user, count(*) as jobs, sum(core_hours) as core_hours, sum(idle_core_hours) as idle_core_hours,
    sum(gpu_hours) as gpu_hours, sum(idle_gpu_hours) as idle_gpu_hours, sum(wasted_core_hours) as wasted_core_hours,
    sum(energy) as energy,
    case
        when count(energy) = 0 then null
        when count(energy) < count(*) or bool_or(energy_quality = 'partial') then 'partial'
        when bool_or(energy_quality = 'estimated') then 'estimated'
        else 'ok'
    end as energy_quality,
    count(*) - count(energy) as jobs_without_energy, bool_or(simulated) as simulated
from jobs
group by jobs.user
order by core_hours desc
