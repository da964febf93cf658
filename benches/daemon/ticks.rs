//! What a tick costs, and how well ticks are kept.

use std::{thread::sleep, time::Duration};

use hwtally_testkit::Row;

use crate::{
    bare,
    daemon::{Daemon, perf_stat},
    median,
};

const INTERVAL: Duration = Duration::from_millis(10);
const SPAN: Duration = Duration::from_secs(2);
const SETTLE: Duration = Duration::from_millis(300);

fn ours() -> f64 {
    let daemon = Daemon::on_software_events("10ms");
    sleep(SETTLE);
    let samples = daemon.status().samples;
    let before = daemon.process.cpu_ns();
    sleep(SPAN);
    (daemon.process.cpu_ns() - before) / (daemon.status().samples - samples) as f64
}

/// It is credited with every tick, though it sleeps for a relative time and so takes fewer.
fn perfs() -> f64 {
    let perf = perf_stat();
    sleep(SETTLE);
    let before = perf.cpu_ns();
    sleep(SPAN);
    (perf.cpu_ns() - before) / SPAN.div_duration_f64(INTERVAL)
}

pub fn cpu_per_sample() {
    let rounds = [(); 7].map(|()| [ours(), perfs(), bare::sample(INTERVAL, SPAN).cpu_ns_per_sample]);
    let [ours, perf, bare] = [0, 1, 2].map(|at| median(rounds.iter().map(|round| round[at] / 1e3).collect()));
    // The machine's speed drifts, so each ratio is taken within a round.
    let [of_perf, of_bare] =
        [1, 2].map(|peer| median(rounds.iter().map(|round| round[0] / round[peer]).collect()));
    let row = Row {
        measure: "CPU per sample, all threads, eight software events at 10 ms",
        result: format!(
            "{ours:.1} µs; `perf stat` {perf:.1} µs ({of_perf:.3}); bare loop {bare:.1} µs ({of_bare:.2})"
        ),
        target: "at most 1.1 times the loop",
        met: of_bare <= 1.1,
        ran_on: "live",
    };
    println!("{row}");
}

/// The ticks missed at 1 ms, and the median and 99th percentile of lateness in microseconds.
fn our_lateness() -> [f64; 3] {
    let daemon = Daemon::on_software_events("1ms");
    sleep(SPAN);
    let status = daemon.status();
    [status.missed as f64, status.lateness.median_ns as f64 / 1e3, status.lateness.p99_ns as f64 / 1e3]
}

fn bare_lateness() -> [f64; 3] {
    let bare = bare::sample(Duration::from_millis(1), SPAN);
    let percentile = |percent: usize| bare.lateness[bare.lateness.len() * percent / 100].as_secs_f64() * 1e6;
    [bare.missed as f64, percentile(50), percentile(99)]
}

pub fn lateness(span: Duration) {
    let turns = span.div_duration_f64(SPAN).ceil().max(1.0) as usize;
    let rounds: Vec<_> = (0..turns).map(|_| [our_lateness(), bare_lateness()]).collect();
    let [ours, theirs] = [0, 1].map(|side| {
        let each = |at: usize| rounds.iter().map(move |round| round[side][at]);
        [each(0).sum(), median(each(1).collect()), median(each(2).collect())]
    });
    let show = |[missed, median, p99]: [f64; 3]| format!("{missed} missed, {median:.0} µs, {p99:.0} µs");
    let row = Row {
        measure: &format!("Ticks missed at 1 ms over {} s, and lateness (median, p99)", span.as_secs()),
        result: format!("{}; bare loop {}", show(ours), show(theirs)),
        target: "each within 1.5 times the loop's",
        met: ours.iter().zip(theirs).all(|(&ours, theirs)| ours <= 1.5 * theirs),
        ran_on: "live",
    };
    println!("{row}");
}
