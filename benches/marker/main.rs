//! What a mark costs the program that makes it, beside `clock_gettime`, against a live daemon.
#![allow(clippy::unwrap_used, clippy::disallowed_macros)]

use std::{
    env,
    hint::black_box,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use criterion::Criterion;
use hwtally_hw::perf::{Attributes, HARDWARE, READING_HEAD, SOFTWARE, ThreadGroup};
use hwtally_marker::{Region, Window, flush};
use hwtally_protocol::{Client, DEFAULT_TIMEOUT, SOCKET_VARIABLE};
use hwtally_testkit::{Row, wait_until};

/// Fewer than a buffer holds, so that no batch includes a flush.
const BATCH: u32 = 10_000;

fn main() {
    if env::args().any(|argument| argument == "--marking") {
        return measure();
    }
    // The library finds its daemon in the environment, so the marks are made by a child.
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("socket");
    let mut daemon = Command::new(env!("CARGO_BIN_EXE_hwtallyd"))
        .args(["-e", "page-faults,cpu-clock", "--socket", "socket", "--output", "rec"])
        .current_dir(folder.path())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the daemon listens", || Client::connect(&socket, DEFAULT_TIMEOUT).is_ok());
    let mut child = Command::new(env::current_exe().unwrap());
    child
        .args(env::args().skip(1))
        .arg("--marking")
        .env(SOCKET_VARIABLE, &socket)
        .env("HWTALLY_VERBOSE", "1");
    let measured = child.status().unwrap();
    daemon.kill().and_then(|()| daemon.wait()).unwrap();
    assert!(measured.success());
}

fn timed(calls: u32, call: impl Fn()) -> Duration {
    let began = Instant::now();
    (0..calls).for_each(|_| call());
    began.elapsed()
}

fn buffered_window() {
    drop(Window::start_buffered(black_box("kernel")));
}

fn recorded_flush() {
    assert!(flush(), "the daemon did not take every mark");
}

fn median<const N: usize>(mut figures: [f64; N]) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[N / 2]
}

/// The median ratio, and the nanoseconds of each. The group is the first that the library would try.
fn region_beside_reads() -> (f64, f64, f64) {
    let event = |kind, config, exclude_kernel| Attributes { exclude_kernel, ..Attributes::new(kind, config) };
    let (core, clock) =
        (|user| vec![event(HARDWARE, 1, user), event(HARDWARE, 0, user)], event(SOFTWARE, 1, true));
    let choices = [core(false), core(true), vec![clock, event(SOFTWARE, 2, false)], vec![clock]];
    let (group, size) = choices.iter().find_map(|it| Some((ThreadGroup::open(it).ok()?, it.len()))).unwrap();
    let rounds = [(); 21].map(|()| {
        let region = timed(BATCH, || drop(Region::start(black_box("kernel"))));
        let reads =
            timed(2 * BATCH, || assert!(group.read(&mut [0; READING_HEAD + 2][..READING_HEAD + size])));
        [region, reads].map(|time| time.as_nanos() as f64 / f64::from(BATCH))
    });
    (median(rounds.map(|[a, b]| a / b)), median(rounds.map(|it| it[0])), median(rounds.map(|it| it[1])))
}

fn measure() {
    // Nanoseconds for one clock reading, one mark, and one mark's share of the flush.
    let rounds = [(); 9].map(|()| {
        let clock = timed(2 * BATCH, || _ = black_box(Instant::now()));
        [clock, timed(BATCH, buffered_window), timed(1, recorded_flush)]
            .map(|time| time.as_nanos() as f64 / f64::from(2 * BATCH))
    });
    let [clock, mark, sending] = [0, 1, 2].map(|part| median(rounds.map(|round| round[part])));
    // Paced to stay below the daemon's limit on forced samples.
    let exact = median([(); 41].map(|()| {
        thread::sleep(Duration::from_millis(100));
        timed(1, || drop(Window::start("exact"))).as_nanos() as f64 / 2.0
    }));
    recorded_flush();

    let row =
        |measure, result, target, met| println!("{}", Row { measure, result, target, met, ran_on: "live" });
    let beside_clock = format!("{mark:.0} ns; `clock_gettime` {clock:.0} ns; {:.1}x", mark / clock);
    row("A buffered mark", beside_clock, "under 1 µs", mark < 1000.0);
    let later = format!(
        "{:.1} µs a mark; an exact mark {:.0} µs; {:.2}x",
        sending / 1e3,
        exact / 1e3,
        sending / exact
    );
    row("Sending buffered marks later", later, "less than exact marks", sending < exact);

    let (ratio, region, reads) = region_beside_reads();
    let beside_reads = format!("{region:.0} ns; two bare reads of the same group {reads:.0} ns; {ratio:.2}x");
    row("A region's start and end", beside_reads, "1.5x at most", ratio <= 1.5);
    if !Row::only() {
        let mut criterion = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(20));
        criterion = criterion.measurement_time(Duration::from_millis(50));
        criterion.bench_function("buffered window, two marks", |bencher| {
            bencher.iter_custom(|windows: u64| {
                let batch = |done: u64| {
                    let time = timed((windows - done).min(BATCH.into()) as u32, buffered_window);
                    recorded_flush();
                    time
                };
                (0..windows).step_by(BATCH as usize).map(batch).sum()
            });
        });
    }
}
