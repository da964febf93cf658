//! Threads, forks, odd arguments, and daemons that are absent, stuck or gone. See scenes.c.

use std::{
    os::unix::net::UnixListener,
    process::{Command, Stdio},
};

use hwtally_testkit::{Run, hwtally, need, tier, wait_until};
use serde_json::json;

use crate::setting::{Daemon, Prefix};

/// The command that plays a scene, with the socket `socket` in the prefix.
fn scene(name: &str) -> Option<(Prefix, Command)> {
    let prefix = Prefix::installed()?;
    let line = "cc -Wall -Wextra -Werror -pthread $1 $(pkg-config --cflags --libs hwtally)";
    let mut command = Command::new(prefix.compile(line, &tier::checkout().join("tests/marker/scenes.c")));
    command.arg(name).env("HWTALLY_SOCKET", prefix.path().join("socket"));
    Some((prefix, command))
}

#[track_caller]
fn played(name: &str, output: &str) -> Option<Daemon> {
    let (_prefix, mut command) = scene(name)?;
    let daemon = Daemon::start();
    let ran = daemon.serving(&mut command).succeeds();
    assert_eq!(ran.stdout, output, "{}", ran.stderr);
    Some(daemon)
}

#[test]
fn threads_lose_no_window() {
    let daemon = need!(played("threads", "0\n"));
    daemon.expect("handed", 4, "interpolated");
    daemon.expect("buffered", 200, "interpolated");
    assert_eq!(daemon.windows("exact").iter().filter(|window| window["state"] == "closed").count(), 200);
}

#[test]
fn a_forked_child_neither_ends_nor_repeats_its_parents_windows() {
    let daemon = need!(played("forks", "0\n"));
    assert_eq!(daemon.expect("parent", 1, "exact")["labels"]["by"], "parent");
    daemon.expect("open at the fork", 1, "interpolated");
    daemon.expect("unsent at the fork", 1, "interpolated");
    assert_eq!(daemon.expect("child", 20, "interpolated")["labels"]["whole"], "yes");
}

#[test]
fn a_killed_programs_window_is_abandoned_though_its_child_lives() {
    let (_prefix, mut command) = need!(scene("killed"));
    let daemon = Daemon::start();
    let mut program = daemon.serving(&mut command).stdin(Stdio::piped()).spawn().unwrap();
    wait_until("it is abandoned", || {
        daemon.windows("killed").iter().any(|window| window["state"] == "abandoned")
    });
    program.wait().unwrap();
}

#[test]
fn odd_arguments_cost_only_themselves() {
    let daemon = need!(played("odd_arguments", "-1\n"));
    for (name, key, expected) in
        [("</script>\"\n\u{fffd}", "values", json!({"one": 1.0})), ("long label", "labels", json!({}))]
    {
        let windows = daemon.windows(name);
        assert_eq!(windows.len(), 2);
        assert!(
            windows.iter().all(|window| window["state"] == "closed" && window[key] == expected),
            "{windows:?}"
        );
    }
    wait_until("it is abandoned", || daemon.windows("never ended")[0]["state"] == "abandoned");
}

#[test]
fn a_full_buffer_is_sent_unasked() {
    need!(played("overflow", "")).expect("many", 16_384, "interpolated");
}

#[test]
fn without_a_daemon_marks_are_silent_unless_asked() {
    let (_prefix, mut command) = need!(scene("both_kinds"));
    let ran = command.env_remove("HWTALLY_VERBOSE").succeeds();
    assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("-1\n", ""));
    let said = command.env("HWTALLY_VERBOSE", "1").succeeds().stderr;
    assert!(said.contains("cannot reach a daemon") && said.lines().count() == 1, "{said}");
}

#[test]
fn a_stuck_daemon_is_waited_for_once_even_while_signals_arrive() {
    let (prefix, mut command) = need!(scene("under_a_timer"));
    let stuck = UnixListener::bind(prefix.path().join("socket")).unwrap();
    let mut program = command.env("HWTALLY_TIMEOUT_MS", "100").stdout(Stdio::piped()).spawn().unwrap();
    wait_until("the program ends", || program.try_wait().unwrap().is_some());
    assert_eq!(program.wait_with_output().unwrap().stdout, b"-1\n");
    stuck.set_nonblocking(true).unwrap();
    assert_eq!(stuck.incoming().map_while(Result::ok).count(), 1);
}

#[test]
fn the_hosts_tsc_is_never_put_in_a_simulated_recording() {
    let (prefix, scene) = need!(scene("both_kinds"));
    let recording = prefix.path().join("rec");
    let mut run =
        hwtally!("run", "--simulate", "skylake-sp", "-e", "PKG_ENERGY", "--output", &recording, "--");
    run.arg(scene.get_program()).args(scene.get_args()).env("HWTALLY_TIMEOUT_MS", "100000");
    assert_eq!(run.succeeds().stdout, "-1\n");
    let listed = hwtally!("windows", recording, "--json").succeeds().json();
    let count = |name| listed["windows"].as_array().unwrap().iter().filter(|it| it["name"] == name).count();
    assert_eq!((count("exact"), count("buffered")), (50, 0));
}

#[test]
fn a_daemon_that_dies_raises_no_sigpipe() {
    let (_prefix, mut command) = need!(scene("waits"));
    let daemon = Daemon::start();
    let program = daemon.serving(&mut command).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    wait_until("the window opens", || !daemon.windows("waits").is_empty());
    drop(daemon);
    let output = program.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stdout.as_slice()), (Some(0), b"-1\n".as_slice()));
}
