//! What passes through to the command and back.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
};

use hwtally_daemon::{Plan, PrivateDaemon};
use hwtally_model::{Window, WindowState};
use hwtally_testkit::{Refnode, Run, hwtally, need, wait_until};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::json;

use crate::{report, simulated, windows};

/// Starts it, and waits for the first line that the command prints.
pub fn under_way(command: &mut Command) -> Child {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

pub fn signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

#[test]
fn streams_and_status_are_the_commands_own() {
    let mut run = simulated(&["--", "sh", "-c", "cat; echo complaint >&2; exit 3"]);
    let mut child = run.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"in\0\xff").unwrap();
    let output = child.wait_with_output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(3), &b"in\0\xff"[..]));
    assert!(stderr.starts_with("complaint\n") && stderr.contains("UNC_M_CAS_COUNT.RD"), "{stderr}");
    assert!(stderr.to_lowercase().contains("simulated"), "{stderr}");
}

#[test]
fn the_command_inherits_nothing_of_the_daemon() {
    let look = [
        "sh",
        "-c",
        "grep -E 'Cpus_allowed:|SigBlk|NoNewPrivs' /proc/self/status; ls /proc/self/fd; umask; yes | head -1",
    ];
    let alone = Command::new(look[0]).args(&look[1..]).succeeds();
    let under = simulated(&["--report", "/dev/null", "--"]).args(look).succeeds();
    assert_eq!((under.stdout, under.stderr), (alone.stdout, alone.stderr));
}

#[test]
fn a_command_that_dies_or_cannot_start_gives_a_shells_status() {
    assert_eq!(
        report(&simulated(&["--json", "sh", "-c", "kill -9 $$"]).exits(137))["window"]["labels"]["failed"],
        "137"
    );
    assert!(simulated(&["--", "no-such-program"]).exits(127).stderr.contains("cannot run no-such-program"));
    simulated(&["--", "/"]).exits(126);
    assert_eq!(
        report(&simulated(&["--json", "sh", "-c", "kill -40 $$"]).exits(168))["window"]["state"],
        "closed"
    );
}

#[test]
fn a_wrong_call_exits_2_and_lists_the_choices() {
    simulated(&[]).exits(2);
    assert!(simulated(&["--profile", "Flop", "true"]).exits(2).stderr.contains("flops"));
    assert!(hwtally!("run", "--simulate", "icelake", "true").exits(2).stderr.contains("skylake-sp"));
}

#[test]
fn a_script_needs_no_first_line_and_a_parent_may_ignore_its_children() {
    let scratch = tempfile::tempdir().unwrap();
    Command::new("sh").args(["-c", "echo 'exit $1' > job; chmod +x job"]).current_dir(&scratch).succeeds();
    let run = simulated(&["--", "./job", "3"]);
    let mut ignoring = Command::new("env");
    ignoring.arg("--ignore-signal=CHLD").arg(run.get_program()).args(run.get_args());
    ignoring.env_remove("HWTALLY_SOCKET").current_dir(&scratch).exits(3);
}

#[test]
fn a_signal_reaches_the_command_and_the_registers_are_restored() {
    let node = need!(Refnode::start(json!({})));
    let mut run = hwtally!("run", "--sysroot", &node.root, "-e", "UNC_M_CAS_COUNT.RD", "--");
    let child =
        under_way(run.args(["sh", "-c", "trap 'exit 42' TERM; echo ready; while :; do sleep 0.05; done"]));
    signal(&child, Signal::SIGTERM);
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(42));
    assert!(String::from_utf8_lossy(&output.stderr).contains("UNC_M_CAS_COUNT.RD"));
    node.assert_untouched();
}

#[test]
fn the_command_can_mark_windows_of_its_own() {
    let scratch = tempfile::tempdir().unwrap();
    let script = format!(
        "cd /; {0} mark start inner && {0} mark end inner --value x=1.5",
        env!("CARGO_BIN_EXE_hwtally")
    );
    let mut run =
        simulated(&["--output", "rec", "--name", "outer", "--label", "n=a=b", "--", "sh", "-c", &script]);
    run.current_dir(&scratch).succeeds();
    let [outer, inner] = &windows(scratch.path().join("rec"))[..] else { panic!("not two windows") };
    assert_eq!((outer.name.as_str(), outer.labels["n"].as_str(), inner.values["x"]), ("outer", "a=b", 1.5));
    let span = |window: &Window| (window.start.sample.unwrap(), window.end.as_ref().unwrap().sample.unwrap());
    assert!(span(outer).0 < span(inner).0 && span(inner).1 < span(outer).1);
}

#[test]
fn without_an_output_nothing_is_left_behind() {
    let scratch = tempfile::tempdir().unwrap();
    let finished =
        simulated(&["--json", "true"]).env("TMPDIR", scratch.path()).current_dir(&scratch).succeeds();
    let report = report(&finished);
    assert_eq!((&report["window"]["name"], &report["window"]["edges"]), (&json!("true"), &json!("exact")));
    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 0);
}

#[test]
fn a_running_daemon_is_used_and_sees_a_killed_launcher() {
    let daemon = PrivateDaemon::start(Plan::on(hwtally_sim::Node::named("skylake-sp").unwrap())).unwrap();
    let finished = hwtally!("run", "--json", "true").env("HWTALLY_SOCKET", daemon.socket()).succeeds();
    assert_eq!(report(&finished)["simulated"], true);

    let mut child =
        under_way(&mut hwtally!("run", "--socket", daemon.socket(), "sh", "-c", "echo ready; cat"));
    child.kill().unwrap();
    wait_until("the window is given up", || windows(daemon.recording())[1].state == WindowState::Abandoned);
    child.wait().unwrap();
}
