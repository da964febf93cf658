//! Jobs, commands and ranks: each is told what it did itself.
#![allow(clippy::unwrap_used)]

mod cgroups;
mod command;
mod join;
mod mpi;
#[allow(dead_code)]
#[path = "../studies/node.rs"]
mod node;
mod resctrl;
#[allow(dead_code)]
#[path = "../marker/setting.rs"]
mod setting;
mod shares;

use hwtally_testkit::tier;
use serde_json::Value;

/// The first row of `rows` that has this name or event.
#[track_caller]
fn row<'a>(rows: &'a Value, name: &str) -> &'a Value {
    let is_it = |row: &&Value| (row["event"] == name || row["name"] == name) && row["socket"].is_null();
    rows.as_array().unwrap().iter().find(is_it).unwrap_or_else(|| panic!("no {name} in {rows}"))
}

/// The value of that row, which must have this quality.
#[track_caller]
fn value(rows: &Value, name: &str, quality: &str) -> f64 {
    let row = row(rows, name);
    assert_eq!(row["quality"], quality, "{row}");
    row["value"].as_f64().unwrap()
}

#[track_caller]
fn assert_near(value: f64, truth: f64, share: f64) {
    assert!((value - truth).abs() <= share * truth, "{value} is not within {share} of {truth}");
}

/// A command that touches so many fresh pages, after the few hundred that Python itself does.
fn touch(pages: u32) -> [String; 4] {
    let program = format!(
        "import mmap\nm = mmap.mmap(-1, {pages} * 4096)\nm.madvise(mmap.MADV_NOHUGEPAGE)\nfor i in range({pages}): m[i * 4096] = 1"
    );
    let python = tier::python("mmap").unwrap();
    [python.get_program().to_string_lossy().into(), "-IS".into(), "-c".into(), program]
}

/// Asserts that `faults` are those of one `touch(pages)`.
#[track_caller]
fn assert_touched(faults: f64, pages: u32) {
    assert!((0.0..4000.0).contains(&(faults - f64::from(pages))), "{faults} faults for {pages} pages");
}
