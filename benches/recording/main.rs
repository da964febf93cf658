//! What a recording costs to keep and to read.
#![allow(clippy::unwrap_used, clippy::disallowed_macros)]

#[path = "../../tests/views/browser.rs"]
mod browser;
mod node;

use std::{
    fs::File,
    hint::black_box,
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use criterion::{Criterion, Throughput};
use hwtally_store::{Effort, Options, Recording, Writer, decode_block, encode_block};
use hwtally_testkit::{Row, Run, hwtally, tier};
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use node::{Node, SERIES};

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;

fn main() {
    if !Row::only() {
        let mut criterion = Criterion::default().sample_size(20).configure_from_args();
        codec(&mut criterion);
        criterion.final_summary();
    }
    let folder = tempfile::tempdir().unwrap();
    a_day(folder.path());
    beside_duckdb(folder.path());
    a_month(folder.path());
    many_windows(folder.path());
    real_recording(folder.path());
}

fn codec(criterion: &mut Criterion) {
    let mut node = Node::new(SERIES);
    let rows: Vec<_> = (0..64).map(|_| node.next_sample().clone()).collect();
    let (bytes, mut decoded) = (encode_block(&rows, Some(Effort::Quick)).unwrap(), Vec::new());
    let mut group = criterion.benchmark_group("values");
    group.throughput(Throughput::Elements((rows.len() * SERIES) as u64));
    group.bench_function("encode a block", |bencher| {
        bencher.iter(|| encode_block(black_box(&rows), Some(Effort::Quick)).unwrap())
    });
    group.bench_function("decode a block", |bencher| {
        bencher.iter(|| decode_block(black_box(&bytes), SERIES, &mut decoded).unwrap());
    });

    let folder = tempfile::tempdir().unwrap();
    let mut writer =
        Writer::open(&folder, Options { keep_bytes: Some(256 << 20), ..Options::default() }).unwrap();
    writer.begin(&node.header).unwrap();
    group.throughput(Throughput::Elements(SERIES as u64));
    group.bench_function("write, flush and compact a sample", |bencher| {
        bencher.iter(|| writer.sample(node.next_sample()).and_then(|()| writer.flush()).unwrap());
    });
}

/// The CPU time of a command, in seconds.
fn cost(command: &mut Command) -> f64 {
    let spent = || {
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
        (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6
    };
    let before = spent();
    command.stdout(Stdio::null()).succeeds();
    spent() - before
}

/// The median cost of each of two commands. They take turns, since the machine's speed drifts.
fn side_by_side(rounds: usize, mut commands: [Command; 2]) -> [f64; 2] {
    let rounds: Vec<[f64; 2]> = (0..rounds).map(|_| commands.each_mut().map(cost)).collect();
    [0, 1].map(|side| {
        let mut costs: Vec<f64> = rounds.iter().map(|round| round[side]).collect();
        costs.sort_by(f64::total_cmp);
        costs[costs.len() / 2]
    })
}

fn print_ratio(measure: &str, [ours, theirs]: [f64; 2], most: f64, ran_on: &str) {
    let result =
        format!("{:.1} ms against {:.1} ms of CPU: {:.2} times", ours * 1e3, theirs * 1e3, ours / theirs);
    let target = &format!("at most {most} times");
    println!("{}", Row { measure, result, target, met: ours / theirs <= most, ran_on });
}

fn minute(recording: &Path, from: u64) -> Command {
    hwtally!("report", recording, "--samples", format!("{from}..{}", from + 60))
}

fn a_day(folder: &Path) {
    let [hour, day] = ["hour", "day"].map(|name| folder.join(name));
    Node::new(SERIES).record(&hour, HOUR);
    Node::new(SERIES).record(&day, DAY);

    let minutes = side_by_side(15, [minute(&day, DAY / 2), minute(&hour, HOUR / 2)]);
    print_ratio(
        "One-minute report on a day of 1,192 series at 1 Hz, beside an hour",
        minutes,
        2.0,
        "simulated",
    );

    cost(&mut hwtally!("report", &day));
    // A row for every series and interval takes minutes; the memory is the same once a row group is full.
    let by = if Row::only() { "socket" } else { "instance" };
    for format in ["csv", "parquet"] {
        cost(&mut hwtally!("export", &day, "--format", format, "--by", by));
    }
    let peak = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() as f64 / 1024.0;
    let measure = &format!("Peak memory of that day's full report, and its CSV and Parquet exports by {by}");
    let result = format!("{peak:.0} MiB");
    println!("{}", Row { measure, result, target: "under 200 MiB", met: peak < 200.0, ran_on: "simulated" });
}

/// DuckDB has just the rows that are exported, in a Parquet export of ours.
fn beside_duckdb(folder: &Path) {
    let Some(mut python) = tier::python("duckdb") else { return };
    let (day, table, out) = (folder.join("day"), folder.join("day.parquet"), folder.join("evictions.csv"));
    let export = |to: &Path| hwtally!("export", &day, "--event", "*SF_EVICTION.E_STATE", "--output", to);
    export(&table).succeeds();
    let script = "import duckdb, sys; duckdb.read_parquet(sys.argv[1]).write_csv(sys.argv[2])";
    python.args(["-c", script]).args([&table, &out]);
    let costs = side_by_side(3, [export(&out), python]);
    print_ratio(
        "That day's evictions for each CHA, exported as CSV, beside DuckDB from Parquet",
        costs,
        1.0,
        "simulated",
    );
    std::fs::remove_file(out).unwrap();
}

fn a_month(folder: &Path) {
    let [hour, month, page] = ["hour", "month", "month.html"].map(|name| folder.join(name));
    Node::new(SERIES).record(&month, 30 * DAY);
    let costs = side_by_side(15, [hwtally!("report", &month), minute(&hour, HOUR / 2)]);
    print_ratio("Report on 30 days of them, beside one on a minute of an hour", costs, 4.0, "simulated");

    let began = Instant::now();
    hwtally!("report", &month, "--html", &page).succeeds();
    let built = began.elapsed().as_secs_f64();
    // The first start also loads Chromium from the disk.
    let open = |_| {
        let began = Instant::now();
        let plots = browser::ask(&page, "return document.querySelectorAll('canvas').length")?;
        Some((began.elapsed().as_secs_f64(), plots))
    };
    let [_, Some((opened, plots))] = [0, 1].map(open) else { return };
    let measure = "Its page, to build; to open, with the start of Chromium";
    let result = format!("{built:.2} s; {opened:.2} s, with {plots} plots");
    println!(
        "{}",
        Row { measure, result, target: "2 s each", met: built.max(opened) <= 2.0, ran_on: "simulated" }
    );
}

fn many_windows(folder: &Path) {
    let own: fn(u64) -> String = |id| format!("run-{id}");
    let namings = [("names that differ", own), ("one name", |_| "run-50".into())];
    for (naming, name) in namings {
        let report = |windows: u64| {
            let recording = folder.join(format!("{windows} of {naming}"));
            Node::new(8).record_windows(&recording, windows, name);
            hwtally!("report", recording, "--window", "run-50")
        };
        let measure = format!("Report on a window by name among a million of {naming}, beside a hundred");
        print_ratio(&measure, side_by_side(15, [1_000_000, 100].map(report)), 3.0, "simulated");
    }
}

fn real_recording(folder: &Path) {
    let packed = tier::shared("data/c591-803.perfcounts.lua.xz");
    let (Some(packed), Some(lua)) = (packed, tier::program("lua5.1")) else { return };
    let (text, imported) = (folder.join("c591-803.perfcounts.lua"), folder.join("imported"));
    Command::new("xz").arg("-dc").arg(&packed).stdout(File::create(&text).unwrap()).succeeds();
    hwtally!("import", &text, "--output", &imported).succeeds();

    let recording = Recording::open(&imported).unwrap();
    let samples = recording.span().map(|span| span.last.since(span.first) + 1).unwrap();
    let values = (samples * recording.header().series.len() as u64) as f64;
    let [ours, xz] = [recording.bytes(), packed.metadata().unwrap().len()].map(|bytes| bytes as f64 / values);
    let result = format!("{ours:.2}; its text under xz {xz:.2}");
    let (measure, target) = ("Bytes a value of the imported c591-803, the whole file counted", "at most 1.8");
    println!("{}", Row { measure, result, target, met: ours <= 1.8, ran_on: "recording" });

    // Compiling the text is the least that Lua must do; running it would need tables to fill.
    let mut load = Command::new(lua);
    load.args(["-e", "assert(loadfile(os.getenv('TEXT')))"]).env("TEXT", &text);
    let costs = side_by_side(15, [hwtally!("report", &imported, "--samples", "19..51"), load]);
    print_ratio(
        "Report on its samples 19 to 51, beside Lua 5.1 only loading the text",
        costs,
        0.2,
        "recording",
    );
}
