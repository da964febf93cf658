//! `jobs` and `nodes` on a simulated month, and the same questions to DuckDB and Spark.

use std::path::Path;

use hwtally_model::WallTime;
use hwtally_testkit::{Run, hwtally, need, tier};
use serde_json::{Value, json};

use crate::{
    column,
    month::{self, PLANTED},
};

/// A row for each finding, as nodes.sql gives.
fn findings(archive: &Path) -> Value {
    let fleet = hwtally!("nodes", archive, "--json").succeeds().json();
    let of_node = |node: &Value| {
        Vec::from_iter(
            node["findings"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| json!([node["host"], it["kind"], it["since"]])),
        )
    };
    fleet["nodes"].as_array().unwrap().iter().flat_map(of_node).collect()
}

#[test]
fn nodes_finds_each_planted_trouble_and_says_since_when() {
    let folder = tempfile::tempdir().unwrap();
    let began = month::write(folder.path(), 100, 10_000, 0, 1);
    let found = findings(folder.path());
    assert_eq!(found.as_array().unwrap().len(), PLANTED.len(), "{found}");
    for ((node, kind, day), found) in PLANTED.into_iter().zip(found.as_array().unwrap()) {
        assert_eq!([&found[0], &found[1]], [&json!(month::host(node)), &json!(kind)]);
        let [early, late] = [-2.0, 2.0].map(|days| {
            hwtally_query::timestamp(
                WallTime(began as i64 * 1000).plus_seconds((day as f64 + days) * 86_400.0),
            )
        });
        assert!((&*early..&*late).contains(&found[2].as_str().unwrap()), "{found} for day {day}");
    }
}

fn agrees(engine: &str, module: &str) {
    let (mut python, folder) = (need!(tier::python(module)), tempfile::tempdir().unwrap());
    month::write(folder.path(), 100, 4_000, 2, 2);
    python
        .arg(tier::checkout().join("tests/archive/ask.py"))
        .arg(engine)
        .arg(tier::checkout().join("config/sql"));
    python.envs([
        ("SPARK_LOCAL_IP", "127.0.0.1"),
        ("SPARK_LOCAL_HOSTNAME", "127.0.0.1"),
        ("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"),
    ]);
    let theirs = python.args(["nodes", "wasteful", "users"]).current_dir(folder.path()).succeeds().json();

    let rows = theirs["nodes"]["rows"].as_array().unwrap();
    assert!(rows.len() >= PLANTED.len() - 1);
    assert_eq!(
        findings(folder.path()),
        rows.iter().map(|it| json!([it["host"], it["kind"], it["since"]])).collect::<Value>()
    );
    let wasteful = hwtally!("jobs", folder.path(), "--wasteful", "--json").succeeds().json();
    for name in ["job", "user", "wasted_core_hours", "reason"] {
        assert_eq!(column(&wasteful["jobs"], name), column(&theirs["wasteful"]["rows"], name));
    }
    let totals = hwtally!("jobs", folder.path(), "--total-by", "user", "--json").succeeds().json();
    assert_eq!(
        (column(&totals["totals"], "user"), &totals["matching"]),
        (column(&theirs["users"]["rows"], "user"), &json!(300))
    );
    for (ours, theirs) in
        totals["totals"].as_array().unwrap().iter().zip(theirs["users"]["rows"].as_array().unwrap())
    {
        for (name, own) in ours.as_object().unwrap() {
            let is_near =
                own.as_f64().zip(theirs[name].as_f64()).is_some_and(|(a, b)| (a - b).abs() <= 1e-9 * a);
            assert!(is_near || *own == theirs[name], "{name} of {ours} and {theirs}");
        }
    }
}

#[test]
fn duckdb_gives_our_answers() {
    agrees("duckdb", "duckdb, pyarrow");
}

#[test]
fn spark_gives_our_answers() {
    need!(tier::program("java"));
    agrees("spark", "pyspark");
}
