//! Jobs in real cgroups, which share the host's CPUs.

use std::{fs, process::Command};

use hwtally_testkit::{Cgroup, Run, hwtally, need, tier, wait_until};
use serde_json::Value;

use crate::{assert_near, assert_touched, setting::Daemon, touch, value};

fn start() -> Option<Daemon> {
    tier::root().and(tier::program("python3"))?;
    Some(Daemon::counting("page-faults,cpu-clock,cpu.user,cpu.system,cpu.irq"))
}

fn mark(daemon: &Daemon, words: &[&str]) {
    daemon.serving(hwtally!("mark").args(words)).succeeds();
}

fn report(daemon: &Daemon, window: &str) -> Value {
    hwtally!("report", daemon.recording(), "--window", window, "--by", "node", "--json").succeeds().json()
}

fn path(cgroup: &Cgroup) -> &str {
    cgroup.0.to_str().unwrap()
}

#[test]
fn jobs_that_share_cpus_each_get_their_own_counts() {
    let daemon = need!(start());
    let (small, large) = (need!(Cgroup::create()), need!(Cgroup::create()));
    mark(&daemon, &["start", "small", "--cgroup", path(&small)]);
    mark(&daemon, &["start", "large", "--cgroup", path(&large)]);
    let mut first = small.enter().args(touch(20_000)).spawn().unwrap();
    large.enter().args(touch(60_000)).succeeds();
    Command::new("env").args(touch(30_000)).succeeds();
    assert!(first.wait().unwrap().success());
    mark(&daemon, &["end", "small"]);
    mark(&daemon, &["end", "large"]);
    for (name, pages) in [("small", 20_000), ("large", 60_000)] {
        let report = report(&daemon, name);
        assert_eq!(report["scope"]["kind"], "cgroup");
        assert_touched(value(&report["counters"], "page-faults", "ok"), pages);
        let seconds = value(&report["counters"], "cgroup.cpu_time", "ok");
        assert_near(
            value(&report["metrics"], "cpus_used", "ok"),
            seconds / report["window"]["seconds"].as_f64().unwrap(),
            0.2,
        );
    }
    let whole = hwtally!("report", daemon.recording(), "--by", "node", "--json").succeeds().json();
    assert!(!whole["counters"].to_string().contains("cgroup."));
    assert!(crate::row(&whole["counters"], "page-faults")["value"].as_f64().unwrap() > 110_000.0);
}

#[test]
fn a_cgroup_that_appears_later_is_found_and_what_it_did_outlasts_it() {
    let daemon = need!(start());
    let parent = need!(Cgroup::create());
    let awaited = format!("cgroup_at=nowhere/*:{}/job_*", path(&parent));
    mark(&daemon, &["start", "job-9", "--label", "job=9", "--label", &awaited]);
    let cgroup = Cgroup(parent.0.join("job_9"));
    fs::create_dir(&cgroup.0).unwrap();
    // The job's own `hwtally run` makes the daemon look, if it has not yet.
    let inner = daemon.recording().with_file_name("inner.json");
    let mut run = cgroup.enter();
    run.args([env!("CARGO_BIN_EXE_hwtally"), "run", "--json", "--by", "node", "--report"])
        .arg(&inner)
        .arg("--");
    daemon.serving(run.args(touch(20_000))).succeeds();
    let inner: Value = serde_json::from_slice(&fs::read(inner).unwrap()).unwrap();
    assert_eq!(
        (&inner["scope"]["cgroup"], &inner["window"]["labels"]["job"]),
        (&path(&cgroup).into(), &"9".into())
    );

    let used = fs::read_to_string(cgroup.0.join("cpu.stat")).unwrap();
    let used: f64 = used.split_whitespace().nth(1).unwrap().parse().unwrap();
    mark(&daemon, &["start", "sample"]);
    drop(cgroup);
    let samples =
        || daemon.serving(&mut hwtally!("status", "--json")).succeeds().json()["samples"].as_u64().unwrap();
    let before = samples();
    wait_until("the daemon has had time to expire the job", || samples() > before + 12);
    mark(&daemon, &["end", "job-9"]);
    let report = report(&daemon, "job-9");
    assert_eq!(report["window"]["state"], "closed");
    assert_near(value(&report["counters"], "cgroup.cpu_time", "ok"), used / 1e6, 0.001);
}

#[test]
fn a_job_that_asks_for_the_counters_has_them_until_it_ends() {
    let daemon = Daemon::start();
    let is_paused = || daemon.serving(&mut hwtally!("status", "--json")).succeeds().json()["paused"] == true;
    mark(&daemon, &["start", "job-1", "--label", "job=1", "--label", "hwperf=yes"]);
    assert!(is_paused());
    mark(&daemon, &["end", "job-1"]);
    assert!(!is_paused());
}

#[test]
fn run_attaches_to_a_cgroup() {
    need!(tier::root().and(tier::program("python3")));
    let cgroup = need!(Cgroup::create());
    let inside = cgroup.enter();
    let mut run = hwtally!("run", "--json", "--cgroup", &cgroup.0, "--", inside.get_program());
    let report: Value =
        serde_json::from_str(&run.args(inside.get_args()).args(touch(20_000)).succeeds().stderr).unwrap();
    assert_touched(value(&report["command"]["counters"], "page-faults", "ok"), 20_000);
    assert!(value(&report["command"]["counters"], "cgroup.cpu_time", "ok") > 0.0);
}
