//! Regions, which threads count by themselves.

use std::{fs, process::Command};

use hwtally_testkit::{Run, hwtally, need, tier};
use serde_json::{Value, json};

use crate::setting::{Daemon, Prefix};

/// The regions that `program` has left in a daemon's recording, and what it printed.
pub fn regions_of(program: &mut Command) -> (Vec<Value>, String) {
    let daemon = Daemon::start();
    let printed = daemon.serving(program).succeeds().stdout;
    daemon.serving(&mut hwtally!("mark", "start", "a last sample")).succeeds();
    let report = hwtally!("report", daemon.recording(), "--json").succeeds().json();
    (
        report["regions"].as_array().unwrap().iter().filter(|it| it["scope"] == "thread").cloned().collect(),
        printed,
    )
}

pub fn outline(regions: &[Value]) -> Value {
    regions.iter().map(|it| json!([it["path"], it["calls"], it["threads"]])).collect()
}

fn scene(name: &str) -> Option<(Vec<Value>, String)> {
    let prefix = Prefix::installed()?;
    let line = "cc -O2 -fopenmp -Wall -Wextra -Werror $1 $(pkg-config --cflags --libs hwtally)";
    Some(regions_of(
        Command::new(prefix.compile(line, &tier::checkout().join("tests/marker/regions.c"))).arg(name),
    ))
}

fn faults(region: &Value) -> (u64, &str) {
    let row =
        region["counters"].as_array().unwrap().iter().find(|row| row["event"] == "page-faults").unwrap();
    (row["count"].as_u64().unwrap(), row["quality"].as_str().unwrap())
}

#[test]
fn each_thread_counts_its_own_and_workers_regions_nest_under_the_main_threads() {
    need!(tier::root());
    let (regions, _) = need!(scene("nested"));
    assert_eq!(
        outline(&regions),
        json!([[["solve"], 5, 1], [["solve", "block"], 20, 4], [["solve", "block", "halo"], 20, 4]])
    );
    for (region, pages) in regions.iter().zip([5 * 100 + 20 * 330, 20 * 330, 20 * 30]) {
        let (count, quality) = faults(region);
        assert!(
            (pages..pages + 200).contains(&count) && quality == "ok",
            "{count} {quality} for {pages} pages"
        );
    }
    assert!(regions[0]["self_seconds"].as_f64() < regions[0]["seconds"].as_f64());
}

#[test]
fn a_million_calls_take_no_more_memory_than_a_thousand() {
    let (regions, printed) = need!(scene("million"));
    assert_eq!(outline(&regions), json!([[["call"], 1_001_000, 1]]));
    // Pages that the kernel reclaims or moves fault again. One byte for each call would take 244.
    let faults: u32 = printed.split(' ').nth(2).unwrap().parse().unwrap();
    assert!(faults < 100, "{printed}");
}

#[test]
fn threads_that_follow_one_another_a_fork_a_flush_and_an_early_exit_lose_nothing() {
    need!(tier::root());
    let (regions, _) = need!(scene("lives"));
    assert_eq!(
        outline(&regions),
        json!([[["child"], 1, 1], [["main"], 2, 1], [["worker"], 50, 1], [["cut short"], 1, 1]])
    );
    assert_eq!([&regions[0], &regions[1], &regions[3]].map(|it| faults(it).1), ["ok", "ok", "partial"]);
}

#[test]
fn a_report_says_why_regions_have_no_counts() {
    let (prefix, daemon) = (need!(Prefix::installed()), Daemon::start());
    let line = "cc -O2 -fopenmp $1 $(pkg-config --cflags --libs hwtally)";
    let mut program = Command::new(prefix.compile(line, &tier::checkout().join("tests/marker/regions.c")));
    // This is what `run` tells the threads of a user to whom perf is closed.
    daemon.serving(program.arg("nested").env(hwtally_protocol::REGION_EVENTS_VARIABLE, "[]")).succeeds();
    daemon.serving(&mut hwtally!("mark", "start", "a last sample")).succeeds();
    let report = hwtally!("report", daemon.recording(), "--json").succeeds().json();
    assert_eq!((&report["regions"][0]["calls"], &report["regions"][0]["counters"]), (&json!(5), &json!([])));
    assert!(report["notes"].to_string().contains("times but no counts"), "{}", report["notes"]);
}

#[test]
fn more_regions_than_one_request_holds_all_arrive() {
    let (regions, _) = need!(scene("many"));
    assert_eq!(regions.len(), 1024);
}

#[test]
fn fortran_has_regions() {
    need!(tier::program("gfortran"));
    let prefix = need!(Prefix::installed());
    let source = prefix.path().join("main.f90");
    fs::write(
        &source,
        "use hwtally\ncall hwtally_region_start('solve  ')\ncall hwtally_region_end('solve')\nend\n",
    )
    .unwrap();
    let line = "gfortran -Wall -Werror $(pkg-config --variable=fortran_module hwtally) $1 $(pkg-config --libs hwtally)";
    assert_eq!(
        outline(&regions_of(&mut Command::new(prefix.compile(line, &source))).0),
        json!([[["solve"], 1, 1]])
    );
}
