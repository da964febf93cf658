//! One report for all ranks: under Open MPI, and with the variables of a launch over several nodes.

use std::{
    fs,
    process::{Command, Stdio},
};

use hwtally_testkit::{Run, hwtally, need, tier};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    row,
    setting::{Prefix, marker},
    value,
};

/// `text` must be one JSON document. Gives it, and its ranks' numbers.
#[track_caller]
fn one_report(text: &str) -> (Value, Value) {
    let report: Value = serde_json::from_str(text).unwrap_or_else(|error| panic!("{error} in {text}"));
    let ranks = report["ranks"].as_array().unwrap().iter().map(|rank| rank["rank"].clone()).collect();
    (report, ranks)
}

#[test]
fn open_mpi_gives_one_report_from_inside_and_from_outside() {
    need!(tier::program("mpirun"));
    let prefix = need!(Prefix::installed());
    let line = "cc -O2 -fopenmp -Wall -Wextra -Werror $1 $(pkg-config --cflags --libs hwtally)";
    let program = prefix.compile(line, &marker("examples/regions.c"));
    let mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np", "3"];
    let run = [env!("CARGO_BIN_EXE_hwtally"), "run", "--json", "--profile", "basic", "--"];
    let as_job = [&run[..2], &["--label", "job=1"], &run[2..]].concat();
    for words in [[&mpirun[..], &run].concat(), [&run[..], &mpirun].concat(), [&mpirun[..], &as_job].concat()]
    {
        let folder = TempDir::new().unwrap();
        let mut command = Command::new(words[0]);
        command
            .args(&words[1..])
            .arg(&program)
            .arg("40")
            .env("OMP_NUM_THREADS", "2")
            .env_remove("HWTALLY_SOCKET");
        let (report, ranks) = one_report(&command.current_dir(&folder).succeeds().stderr);
        assert_eq!(ranks, json!([0, 1, 2]));
        let inner = &report["regions"][2];
        assert_eq!(
            json!([inner["path"], inner["calls"], inner["threads"], inner["processes"]]),
            json!([["dgemm", "row"], 360, 6, 3])
        );
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    }
}

/// Starts these of the four ranks that `srun` would put on two nodes, and gives what each printed.
fn launch(folder: &TempDir, ranks: &[u32]) -> Vec<String> {
    let step = folder.path().to_str().unwrap();
    let start = |&rank: &u32| {
        let mut run = hwtally!("run", "--json", "--profile", "basic", "--", "sleep", format!("0.{rank}"));
        run.envs([
            ("SLURM_JOB_ID", step),
            ("SLURM_STEP_NUM_TASKS", "4"),
            ("SLURM_STEP_TASKS_PER_NODE", "2(x2)"),
        ]);
        run.envs(
            [("SLURM_PROCID", rank), ("SLURM_NODEID", rank / 2), ("SLURMD_NODENAME", rank / 2)]
                .map(|(name, it)| (name, it.to_string())),
        );
        run.current_dir(folder).stderr(Stdio::piped()).spawn().unwrap()
    };
    let outputs =
        Vec::from_iter(ranks.iter().map(start)).into_iter().map(|run| run.wait_with_output().unwrap());
    let texts = outputs
        .inspect(|it| assert!(it.status.success(), "{it:?}"))
        .map(|it| String::from_utf8(it.stderr).unwrap());
    let texts = texts.filter(|text| !text.is_empty()).collect();
    assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
    texts
}

#[test]
fn nodes_meet_in_the_working_directory_and_one_rank_reports() {
    let [text] = &launch(&TempDir::new().unwrap(), &[3, 2, 1, 0])[..] else { panic!("not one report") };
    let (report, ranks) = one_report(text);
    assert_eq!((ranks, report["nodes"].as_array().unwrap().len()), (json!([0, 1, 2, 3]), 2));
    let of_ranks =
        report["ranks"].as_array().unwrap().iter().map(|rank| value(&rank["counters"], "task-clock", "ok"));
    crate::assert_near(value(&report["command"]["counters"], "task-clock", "ok"), of_ranks.sum(), 1e-9);
}

#[test]
fn a_node_that_never_shows_up_makes_the_report_partial_and_holds_up_nobody() {
    for ranks in [[0, 1], [2, 3]] {
        let [text] = &launch(&TempDir::new().unwrap(), &ranks)[..] else { panic!("not one report") };
        let (report, found) = one_report(text);
        assert_eq!((found, &report["missing_nodes"]), (json!(ranks), &json!(1)));
        assert_eq!(row(&report["command"]["counters"], "task-clock")["quality"], "partial");
    }
}
