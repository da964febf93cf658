//! `hwtally bench dgemm` beside OpenBLAS, and beside itself under a sampling daemon.
#![allow(clippy::unwrap_used, clippy::disallowed_macros)]

use std::{
    io,
    process::{Command, Stdio},
    time::Duration,
};

use criterion::{Criterion, Throughput};
use hwtally_model::{Labels, Values};
use hwtally_studies::stats::{Welch, mean, median};
use hwtally_testkit::{Row, Run, hwtally, wait_until};
use hwtally_workloads::{Cpus, Marker, Pages, sum::Sum};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;

const OPENBLAS: &str = "libopenblas.so.0";

/// The summary of the calls after the first.
fn dgemm(options: &[&str]) -> Value {
    let mut command = hwtally!("bench", "dgemm", "--json");
    // Either would keep OpenBLAS from the kernel that it picks for this processor.
    command.env_remove("OPENBLAS_CORETYPE").env_remove("OPENBLAS_L2_SIZE");
    command.args(options).succeeds().json()["cases"][0]["summary"].take()
}

fn beside_openblas() {
    let rate = |blas: &[&str]| {
        dgemm(&[&["-n", "2000", "--repeat", "2"], blas].concat())["gflops"]["max"].as_f64().unwrap()
    };
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..4).map(|_| (rate(&[]), rate(&["--blas", OPENBLAS]))).unzip();
    let (ours, theirs) = (median(&ours).unwrap(), median(&theirs).unwrap());
    let row = Row {
        measure: "Built-in DGEMM, order 2,000, on every core",
        result: format!("{ours:.1} GFLOPS; OpenBLAS {theirs:.1}: {:.2}", ours / theirs),
        target: "at least 0.7",
        met: ours >= 0.7 * theirs,
        ran_on: "live",
    };
    println!("{row}");
}

/// The mean time of a call, in a run that lasts about a second, with or without a daemon beside it.
fn seconds_under(interval: Option<&str>) -> f64 {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("socket");
    let daemon = interval.map(|interval| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hwtallyd"));
        command.args(["--interval", interval, "--socket"]).arg(&socket);
        let daemon =
            command.arg("--output").arg(folder.path().join("recording")).stderr(Stdio::null()).spawn();
        wait_until("the daemon answers", || hwtally!("status", "--socket", &socket).finish().code == Some(0));
        daemon.unwrap()
    });
    let seconds = dgemm(&["-n", "1500", "--repeat", "7"])["seconds"]["mean"].as_f64().unwrap();
    if let Some(mut daemon) = daemon {
        kill(Pid::from_raw(daemon.id() as i32), Signal::SIGTERM).unwrap();
        daemon.wait().unwrap();
    }
    seconds
}

fn under_sampling() {
    const ROUNDS: usize = 24;
    let intervals = [None, Some("1s"), Some("10ms")];
    let mut seconds = intervals.map(|_| Vec::new());
    // Each round starts with another of the three, so that no drift favours one.
    for arm in (0..ROUNDS).flat_map(|round| (round..round + 3).map(|arm| arm % 3)) {
        seconds[arm].push(seconds_under(intervals[arm]));
    }
    let [alone, slow, fast] = &seconds;
    for (interval, sampled, must_vanish) in [("1 s", slow, true), ("10 ms", fast, false)] {
        let (low, high) = Welch::new(alone, sampled).and_then(|it| it.ratio_interval(0.05)).unwrap();
        let ratio = mean(sampled).unwrap() / mean(alone).unwrap();
        let row = Row {
            measure: &format!("Time of `bench dgemm` on every core under {interval} sampling"),
            result: format!(
                "{ratio:.3} of no monitor (95% interval {low:.3} to {high:.3}, {ROUNDS} runs each)"
            ),
            target: if must_vanish { "no slowdown detectable" } else { "give the interval" },
            met: !must_vanish || low <= 1.0,
            ran_on: "live",
        };
        println!("{row}");
    }
}

/// Keeps the time of the latest call.
struct Stopwatch(Duration);

impl Marker for Stopwatch {
    fn start(&mut self, _name: &str, _labels: Labels) -> io::Result<u64> {
        Ok(0)
    }

    fn end(&mut self, _window: u64, values: Values) -> io::Result<()> {
        self.0 = Duration::from_secs_f64(values["seconds"]);
        Ok(())
    }
}

fn sum_kernel(criterion: &mut Criterion) {
    const DOUBLES: usize = 16_384;
    let cpus = Cpus::choose(None).unwrap();
    let time = |passes: u64| {
        let (passes, pages, mut stopwatch) = (passes as u32, Pages::Small, Stopwatch(Duration::ZERO));
        let sum =
            Sum { doubles: Some(DOUBLES), passes, threads: vec![1], offsets: vec![0], pages, repeat: 0 };
        sum.run(&cpus, &mut stopwatch).unwrap();
        stopwatch.0
    };
    let mut group = criterion.benchmark_group("sum");
    group.throughput(Throughput::Bytes(8 * DOUBLES as u64));
    group.bench_function("one pass over 128 KiB", |bencher| bencher.iter_custom(time));
}

fn main() {
    if !Row::only() {
        sum_kernel(&mut Criterion::default().configure_from_args());
    }
    beside_openblas();
    under_sampling();
}
