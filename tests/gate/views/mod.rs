//! Reads a recording through the library calls behind each command, from the output that users get.

mod jobs;
mod lua;
mod perfetto;
mod report;
mod serve;
mod studies;
mod tables;
mod top;

use std::path::Path;

use fastrand::Rng;
use hwtally_store::Recording;
use serde::{Serialize, de::DeserializeOwned};
pub use serve::Scraper;

use crate::{history::History, judge::Judge, row::GROUPINGS};

/// Each of these must give some numbers that are `ok`, and some that are not.
pub const VIEWS: [&str; 18] = [
    "report",
    "overviews",
    "jobs",
    "metrics",
    "csv totals",
    "jsonl totals",
    "parquet totals",
    "partitions",
    "csv intervals",
    "jsonl intervals",
    "parquet intervals",
    "perfetto",
    "lua",
    "ensemble",
    "compare",
    "top",
    "serve",
    "sums in time",
];

/// What `--json` prints of `result`, read back.
fn through_json<T: DeserializeOwned>(result: &impl Serialize) -> T {
    let mut text = Vec::new();
    hwtally_render::json::write(&mut text, result).unwrap();
    serde_json::from_slice(&text).unwrap()
}

/// Reports are checked in full. The other outputs cost more, so a seed picks some, with a format and a grouping.
pub fn check(history: &History, path: &Path, scratch: &Path, judge: &mut Judge) {
    let mut recording = Recording::open(path).unwrap();
    recording.overviews_from = 0;
    report::check_overviews(&recording, judge);
    judge.learn_samples(&recording);
    let mut rng = Rng::with_seed(!history.seed);
    let windows = report::check(&recording, judge, &mut rng);

    let by = rng.choice(GROUPINGS).unwrap();
    let totals = tables::check_totals(&recording, &windows, by, rng.choice(tables::FORMATS).unwrap(), judge);
    let intervals = tables::check_intervals(&recording, by, rng.choice(tables::FORMATS).unwrap(), judge);
    tables::check_identities(totals.iter().chain(&intervals), &windows, judge);
    tables::check_sums_in_time(&totals, &intervals, &windows, by, judge);
    match rng.u32(..3) {
        0 => studies::check(path, &windows, judge, &mut rng),
        1 => top::check(&recording, judge, &mut rng),
        _ => report::check_split(&recording, by, judge, &mut rng),
    }
    jobs::check(&recording, &windows, by, tables::FORMATS[history.seed as usize % 3], judge);
    match rng.u32(..3) {
        0 => tables::check_partitions(&recording, &windows, by, &scratch.join("partitions"), judge),
        1 => perfetto::check(&recording, by, &intervals, judge),
        _ => lua::check(&recording, &scratch.join("import"), judge, &mut rng),
    }
}
