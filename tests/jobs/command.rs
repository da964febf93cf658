//! What `hwtally run` says of the command itself.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use hwtally_testkit::{Finished, Run, hwtally, need, tier, wait_until};
use serde_json::Value;

use crate::{assert_touched, row, setting::Daemon, touch, value};

fn report(finished: Finished) -> Value {
    serde_json::from_str(&finished.stderr).unwrap_or_else(|error| panic!("{error} in {finished:?}"))
}

/// Counting page faults takes in the kernel.
fn may_count() -> Option<()> {
    tier::root().and(tier::program("python3")).map(drop)
}

#[test]
fn a_process_left_from_an_earlier_run_is_seen_and_not_charged() {
    need!(may_count());
    let folder = tempfile::TempDir::new().unwrap();
    // The first run leaves a process that works only while the second waits for it.
    let script = r#"if mkfifo go done 2>/dev/null; then (read -r _ <go; "$@"; echo >done) >/dev/null 2>&1 &
        else echo >go; read -r _ <done; fi"#;
    let mut run =
        hwtally!("run", "--json", "--repeat", "2", "-e", "page-faults", "--", "sh", "-c", script, "sh");
    let summary = report(run.args(touch(30_000)).current_dir(&folder).succeeds());
    let most = |rows: &Value| row(rows, "page-faults")["max"].as_f64().unwrap();
    assert!(
        most(&summary["counters"]) > 30_000.0 && most(&summary["command"]["counters"]) < 2000.0,
        "{summary}"
    );
}

#[test]
fn under_a_daemon_the_flags_choose_the_commands_own_events() {
    need!(may_count());
    let daemon = Daemon::start();
    let mut run = hwtally!("run", "--json", "-e", "minor-faults", "--scope", "process", "--");
    let run = report(daemon.serving(run.args(touch(10_000))).succeeds());
    assert_eq!(run["scope"]["kind"], "process");
    assert_touched(value(&run["command"]["counters"], "minor-faults", "ok"), 10_000);
    let later = |flags: &[&str]| {
        hwtally!("report", daemon.recording(), "--window", "python3", "--json").args(flags).succeeds().json()
    };
    assert_eq!(later(&[])["counters"], run["counters"]);
    assert!(value(&later(&["--scope", "node"])["counters"], "vm.page_faults", "ok") >= 10_000.0);
}

#[test]
fn run_attaches_to_a_process_and_its_children_until_it_ends() {
    need!(may_count());
    let daemon = Daemon::start();
    let mut waiting = Command::new("sh");
    waiting.args(["-c", r#"read -r _; "$@"; true"#, "sh"]).args(touch(10_000));
    let mut waiting = waiting.stdin(Stdio::piped()).spawn().unwrap();
    let mut run = hwtally!("run", "--json", "--name", "attached", "--pid", waiting.id().to_string());
    let run = daemon.serving(&mut run).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the window is open", || !daemon.windows("attached").is_empty());
    writeln!(waiting.stdin.take().unwrap()).unwrap();
    let report: Value = serde_json::from_slice(&run.wait_with_output().unwrap().stderr).unwrap();
    waiting.wait().unwrap();
    assert_touched(value(&report["command"]["counters"], "page-faults", "ok"), 10_000);
    assert!(hwtally!("run", "--pid", waiting.id().to_string()).exits(2).stderr.contains("no process"));
}
