//! What the daemon costs, beside `perf stat` and beside the least that would do the job.
//!
//! `--seconds N` sets how long ticks are watched at 1 ms: 60, or 10 with `--table`.
//! `--soak [N]` instead takes a million samples, or N, of a simulated node.
#![allow(clippy::unwrap_used, clippy::disallowed_macros)]

mod bare;
mod daemon;
mod exporter;
mod latency;
mod memory;
mod ticks;

use std::{env, hint::black_box, time::Duration};

use criterion::Criterion;
use hwtally_hw::Host;
use hwtally_model::{Tsc, WindowId};
use hwtally_protocol::{Marked, Reply, Request};
use hwtally_testkit::Row;

/// `Some(None)` if the flag is given with no number.
fn option(flag: &str) -> Option<Option<u64>> {
    let mut from_flag = env::args().skip_while(|argument| argument != flag);
    from_flag.next().map(|_| from_flag.next().and_then(|number| number.parse().ok()))
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn inner_loops() {
    let mut criterion = Criterion::default();
    let line = br#"{"op":"start","name":"dgemm","labels":{"n":"20000"},"tsc":"25370285758164310"}"#;
    criterion.bench_function("parse a mark", |bencher| bencher.iter(|| Request::parse(black_box(line))));
    let reply = Reply::Marked(Marked { id: WindowId(7), tsc: Tsc(25_370_285_758_164_310), exact: true });
    criterion.bench_function("write an answer", |bencher| bencher.iter(|| reply.write_line(&mut Vec::new())));
}

fn main() {
    if let Some(samples) = option("--soak") {
        return memory::soak(samples.unwrap_or(1_000_000));
    }
    match hwtally_sampler::may_count_system_wide(&Host::live()) {
        Ok(()) => {
            ticks::cpu_per_sample();
            let usual = if Row::only() { 10 } else { 60 };
            ticks::lateness(Duration::from_secs(option("--seconds").flatten().unwrap_or(usual)));
            exporter::default_profile();
            latency::exact_mark();
            latency::run_true();
        }
        Err(reason) => eprintln!("SKIPPED the rows on live counters: {reason}"),
    }
    memory::resident();
    memory::lost_by_a_kill();
    if !Row::only() {
        inner_loops();
    }
}
