"""An OpenPBS hook that puts each job in a window named job-ID, on each of its nodes.

It always accepts the job, and waits for hwtally for 5 seconds at most. docs/schedulers.md shows how to install it.
"""

import contextlib
import glob
import subprocess

import pbs  # type: ignore[import-not-found]

HWTALLY = "/usr/bin/hwtally"


def mark(event: "pbs.event") -> None:
    """Open the job's window at its beginning, and close it at its end."""
    job = event.job
    name = f"job-{job.id}"
    words = ["end", name]
    if event.type == pbs.EXECJOB_BEGIN:
        hosts = {chunk.split("/")[0] for chunk in str(job.exec_host).split("+")}
        labels = {
            "job": job.id,
            "user": job.euser,
            "nodes": len(hosts),
            "restart": max(int(job.run_count or 1) - 1, 0),
            # This is where PBS's own hook for cgroups puts the job, with its default prefix.
            "cgroup_at": f"*/pbs_jobs.service/jobid/{glob.escape(job.id)}",
        }
        words = ["start", name, *(f"--label={key}={text}" for key, text in labels.items())]
    subprocess.run([HWTALLY, "mark", *words, "--best-effort"], timeout=5, check=False)


with contextlib.suppress(Exception):
    mark(pbs.event())
pbs.event().accept()
