//! Deadlines, clocks and CPUs (field faults 2, 15, 19 and 20).

use std::{fs, time::Duration};

use hwtally_daemon::{Plan, PrivateDaemon};
use hwtally_hw::clock;
use hwtally_model::Quality;
use hwtally_protocol::{End, Start};
use hwtally_testkit::{Run, need, tier, wait_until};
use nix::sys::signal::Signal;

use crate::daemon::{Folder, field, ticking};

#[test]
fn ticks_that_cannot_be_kept_are_counted_and_not_made_up_for() {
    let folder = Folder::with(&ticking("10ms"));
    let daemon = folder.start();
    let before = folder.client().start(Start::named("across the stall")).unwrap();
    daemon.signal(Signal::SIGSTOP);
    wait_until("it has stopped", || field(&daemon.proc("status"), "State").starts_with('T'));
    std::thread::sleep(Duration::from_millis(500));
    daemon.signal(Signal::SIGCONT);
    folder.await_samples(3);
    folder.client().end(End::of(before.id)).unwrap();

    let status = folder.status();
    assert!(status.missed >= 40 && status.lateness.p99_ns >= status.lateness.median_ns, "{status:?}");
    // Each deadline gave one sample or one miss, and the first sample and the two marks gave three more.
    assert!(status.samples + status.missed <= status.uptime_ns / 10_000_000 + 3, "{status:?}");
    let report = folder.report(before.id.0);
    let (seconds, reads) = (report.window.seconds.unwrap(), &report.counters[0].figure);
    assert!(seconds >= 0.5 && reads.quality == Quality::Ok);
    // A unit's own time differs from the window's by where its reads fell in the two sweeps. Counting ticks
    // would make the rate several times too high.
    assert!(
        (reads.rate.unwrap() * seconds / reads.value.unwrap() - 1.0).abs() < 0.25,
        "rates use measured time"
    );
}

#[test]
fn the_sampler_is_pinned_within_its_cpuset() {
    need!(tier::program("taskset"));
    let first = clock::allowed_cpus().unwrap().iter().next().unwrap();
    let folder = Folder::with(&ticking("1s"));
    let confined = || folder.hwtallyd_under(&["taskset", "-c", &first.to_string()]);
    let stderr = confined().args(["--cpu", &(first + 1).to_string()]).exits(2).stderr;
    assert!(stderr.contains(&format!("choose one of {first}")), "{stderr}");
    let daemon = folder.start_as(&mut confined());
    assert_eq!(folder.status().cpu, Some(first));
    daemon.stop();

    let daemon = folder.start();
    let mut threads =
        fs::read_dir(daemon.proc("task")).unwrap().map(|task| task.unwrap().path().join("status"));
    let sampler = threads.find(|status| field(status, "Name") == "sampler").unwrap();
    assert_eq!(field(&sampler, "Cpus_allowed_list"), folder.status().cpu.unwrap().to_string());
}

#[test]
fn only_the_sampler_wakes_for_a_tick() {
    let folder = Folder::with(&ticking("2ms"));
    let daemon = folder.start();
    let wakes = |name: &str| {
        let mut threads =
            fs::read_dir(daemon.proc("task")).unwrap().map(|task| task.unwrap().path().join("status"));
        let status = threads.find(|status| field(status, "Name") == name).unwrap();
        field(&status, "voluntary_ctxt_switches").parse::<u64>().unwrap()
    };
    wait_until("the socket thread has its name", || folder.status().samples > 0);
    let began = std::time::Instant::now();
    let before = [wakes("writer"), wakes("socket")];
    wait_until("many ticks have passed", || folder.samples().len() > 500);
    // The socket's thread has a heartbeat of its own, once a second.
    assert!(
        wakes("writer") - before[0] < 100 && wakes("socket") - before[1] < 10 + began.elapsed().as_secs()
    );
}

#[test]
fn a_counter_that_wraps_within_the_interval_gets_extra_reads() {
    let node = hwtally_sim::Node::named("skylake-sp").unwrap();
    // At 2^-28 J a count, 32 bits of energy last for some milliseconds.
    node.poke("*.rapl_units", 28 << 8);
    let mut plan = Plan { interval: Duration::from_secs(3600), ..Plan::on(node.clone()) };
    plan.settings.request.events.push("PKG_ENERGY".to_owned());
    let daemon = PrivateDaemon::start(plan).unwrap();
    assert_eq!(
        hwtally_store::Recording::open(daemon.recording()).unwrap().header().series[0].scale,
        0.5_f64.powi(28)
    );
    let before = node.accesses().msr_reads;
    wait_until("the counter is read between ticks", || node.accesses().msr_reads > before + 20);
    assert_eq!(daemon.connect().unwrap().status().unwrap().samples, 1);
}
