-- hwtally jobs --wasteful
select job, jobs.user, account, name, start, seconds, nodes, missing_nodes, core_hours, idle_core_hours, gpu_hours,
    idle_gpu_hours, wasted_core_hours, energy, energy_quality, energy_coverage, findings, reason, reason_quality, simulated
from jobs
where start >= current_timestamp - interval 7 days and wasted_core_hours > 0
order by wasted_core_hours desc, job
limit 20
