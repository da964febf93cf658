//! Windows and results, in each kind of daemon and in none.

use std::{path::Path, process::Stdio};

use hwtally_testkit::{Run, hwtally, wait_until};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::bench;

fn windows(recording: &Path) -> Vec<Value> {
    hwtally!("windows", recording, "--json").succeeds().json()["windows"].as_array().unwrap().clone()
}

#[test]
fn a_private_daemon_records_each_call_with_the_results_that_are_printed() {
    let folder = TempDir::new().unwrap();
    let recording = folder.path().join("recording");
    let mut command = bench("dgemm -n 40 --threads 1 --repeat 2 --json --label site=a --simulate skylake-sp");
    let case = &command.arg("--output").arg(&recording).succeeds().json()["cases"][0];
    let windows = windows(&recording);
    assert_eq!(windows.len(), 3);
    for (trial, (window, printed)) in
        windows.iter().zip([&case["first"], &case["calls"][0], &case["calls"][1]]).enumerate()
    {
        let mut labels = json!({"n": "40", "threads": "1", "pages": "4k", "blas": "built-in", "site": "a"});
        labels["trial"] = trial.to_string().into();
        if trial == 0 {
            labels["warmup"] = "true".into();
        }
        assert_eq!((&window["labels"], &window["values"]), (&labels, printed));
        assert_eq!([&window["name"], &window["state"], &window["edges"]], ["dgemm", "closed", "exact"]);
    }
}

#[test]
fn under_run_the_windows_go_to_its_daemon() {
    let folder = TempDir::new().unwrap();
    let recording = folder.path().join("recording");
    let mut run =
        hwtally!("run", "--name", "outer", "--simulate", "skylake-sp", "--output", &recording, "--");
    run.args([env!("CARGO_BIN_EXE_hwtally"), "bench", "syscall", "--count", "10", "--repeat", "1"])
        .succeeds();
    let names: Vec<_> = windows(&recording).into_iter().map(|mut window| window["name"].take()).collect();
    assert_eq!(names, ["outer", "syscall", "syscall"]);
}

#[test]
fn a_label_that_the_workload_would_overwrite_is_refused() {
    let refusal = bench("syscall --count 10 --label count=many").exits(2);
    assert!(refusal.stderr.contains("sets the label count itself"), "{refusal:?}");
}

#[test]
fn a_named_daemon_that_is_not_there_is_an_error() {
    let folder = TempDir::new().unwrap();
    let refusal = bench("syscall --socket").arg(folder.path().join("socket")).exits(1);
    assert!(refusal.stderr.contains("cannot reach a daemon") && refusal.stdout.is_empty(), "{refusal:?}");
}

#[test]
fn a_signal_keeps_the_finished_calls_and_closes_the_recording() {
    let folder = TempDir::new().unwrap();
    let recording = folder.path().join("recording");
    let mut command =
        bench("pipe --count 2000 --repeat 1000000 --json --simulate skylake-sp --profile energy --output");
    let child = command.arg(&recording).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("some calls are done", || hwtally!("windows", &recording).finish().stdout.contains("trial=2"));
    kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(143));
    let results: Value = serde_json::from_slice(&output.stdout).unwrap();
    let windows = windows(&recording);
    assert_eq!(results["cases"][0]["calls"].as_array().unwrap().len() + 1, windows.len());
    assert!(windows.iter().all(|window| window["state"] == "closed"));
}
