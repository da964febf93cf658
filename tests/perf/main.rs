//! The perf back end and the file sources, through the programs.
#![allow(clippy::unwrap_used)]

mod fabric;
mod guest;
mod simulated;
mod user;

use serde_json::Value;

/// The counters of a report that have this event.
#[track_caller]
fn rows<'a>(report: &'a Value, event: &str) -> Vec<&'a Value> {
    let found: Vec<_> =
        report["counters"].as_array().unwrap().iter().filter(|row| row["event"] == event).collect();
    assert!(!found.is_empty(), "no {event} in {report}");
    found
}
