//! What a small cluster cannot show: long lists of hosts, other versions' cgroups, PBS, and programs that hang.

use std::{fs, process::Command};

use hwtally_testkit::{Run, need, tier};
use tempfile::TempDir;

use crate::{shipped, write_script};

const RECORDS_ITS_ARGUMENTS: &str = r#"printf '%s\n' "$@" >marked"#;
const HANGS: &str = "trap '' TERM; exec sleep 600";

/// Runs a script for job 7 on node n2, and gives the arguments that `hwtally` got.
fn run(script: &str, variables: &[(&str, &str)], hwtally: &str) -> Vec<String> {
    let folder = TempDir::new().unwrap();
    write_script(&folder.path().join("hwtally"), hwtally);
    write_script(&folder.path().join("scontrol"), "echo scontrol >asked");
    let mut command = Command::new(shipped(script));
    command.env_clear().env("PATH", folder.path()).current_dir(folder.path());
    command.env("HWTALLY_SOCKET", "socket").env("SLURM_JOB_UID", "1007").envs(variables.iter().copied());
    command.envs([("SLURM_JOB_ID", "7"), ("SLURM_JOB_USER", "a $(b)"), ("SLURMD_NODENAME", "n2")]).succeeds();
    assert!(!folder.path().join("asked").exists());
    fs::read_to_string(folder.path().join("marked")).unwrap_or_default().lines().map(String::from).collect()
}

fn label(variables: &[(&str, &str)], key: &str) -> Option<String> {
    let words = run("prolog", variables, RECORDS_ITS_ARGUMENTS);
    words.iter().find_map(|word| word.strip_prefix(key)?.strip_prefix('=')).map(String::from)
}

#[test]
fn the_prolog_passes_the_owner_the_size_and_the_gpus() {
    assert_eq!(label(&[], "user").as_deref(), Some("a $(b)"));
    assert_eq!([label(&[], "nodes"), label(&[], "gpus")], [None, None]);
    assert_eq!(label(&[("SLURM_JOB_GPUS", "0,3")], "gpus").as_deref(), Some("0,3"));
    for (list, count) in [("n2", "1"), ("n[1-3,08],m1", "5"), ("r[1-2]g[01-04],x[9-11]-ib", "11")] {
        assert_eq!(label(&[("SLURM_JOB_NODELIST", list)], "nodes").as_deref(), Some(count));
    }
    for (constraints, is_asked) in [("hwperf", true), ("a100&hwperf", true), ("nohwperf,hwperf2", false)] {
        assert_eq!(label(&[("SLURM_JOB_CONSTRAINTS", constraints)], "hwperf").is_some(), is_asked);
    }
}

#[test]
fn the_prolog_names_the_jobs_cgroup_in_each_layout_and_no_other() {
    let patterns = label(&[("SLURM_JOB_SLUID", "sEKNKTV3WPV500")], "cgroup_at").unwrap();
    let finds = |path: &str| {
        patterns.split(':').any(|it| it.strip_prefix("*/") == path.split_once('/').map(|it| it.1))
    };
    for path in [
        "cpuset/slurm/uid_1007/job_7",
        "freezer/slurm_n2/uid_1007/job_7",
        "system.slice/slurmstepd.scope/job_7",
        "system.slice/slurmstepd.scope/sEKNKTV3WPV500",
        "hpc.slice/n2_slurmstepd.scope/job_7",
    ] {
        assert!(finds(path), "{path} in {patterns}");
    }
    assert!(
        !["system.slice/slurmstepd.scope/system", "cpuset/slurm_n1/uid_1007/job_7"].into_iter().any(finds)
    );
}

#[test]
fn the_scripts_outlast_a_program_that_fails_or_hangs() {
    std::thread::scope(|scope| {
        for (script, hwtally) in ["prolog", "epilog"]
            .into_iter()
            .flat_map(|it| ["exit 1", "kill -SEGV $$", HANGS].map(|h| (it, h)))
        {
            scope.spawn(move || assert_eq!(run(script, &[], hwtally), [""; 0]));
        }
    });
}

/// PBS itself is not at hand, so a module stands in for what its manual says a hook sees.
#[test]
fn the_pbs_hook_marks_a_job_and_accepts_it_whatever_happens() {
    let stand_in = r#"
import runpy, subprocess, sys, types
job = types.SimpleNamespace(id="7[2].head", euser="ada", exec_host="n1/0*4+n1/1*4+n2/0*4", run_count=2)
event = types.SimpleNamespace(job=job, type=sys.argv[2], accept=lambda: print("accepted"))
sys.modules["pbs"] = types.SimpleNamespace(event=lambda: event, EXECJOB_BEGIN="begin")
subprocess.run = lambda words, **_: print(*words[1:]) or 1 / 0
runpy.run_path(sys.argv[1])"#;
    let hook = tier::checkout().join("config/pbs/hook.py");
    let start = "mark start job-7[2].head --label=job=7[2].head --label=user=ada --label=nodes=2 --label=restart=1 \
                 --label=cgroup_at=*/pbs_jobs.service/jobid/7[[]2].head";
    for (event, words) in [("begin", start), ("end", "mark end job-7[2].head")] {
        let printed =
            need!(tier::python("runpy")).args(["-c", stand_in]).arg(&hook).arg(event).succeeds().stdout;
        assert_eq!(printed, format!("{words} --best-effort\naccepted\n"));
    }
}
