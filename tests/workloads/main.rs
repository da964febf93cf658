//! `hwtally bench`, as a user runs it.
#![allow(clippy::unwrap_used)]

mod dgemm;
mod marks;
mod pages;
mod slices;
mod timed;

use std::process::Command;

use hwtally_testkit::hwtally;

/// `hwtally bench` with these words.
fn bench(words: &str) -> Command {
    let mut command = hwtally!("bench");
    command.args(words.split(' '));
    command
}

fn number(value: &serde_json::Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[track_caller]
fn assert_close(got: f64, expected: f64) {
    assert!((got / expected - 1.0).abs() < 1e-9, "{got} is not {expected}");
}
