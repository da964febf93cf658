//! `hwtally demo`.

use hwtally_testkit::{Run, hwtally};
use serde_json::Value;

fn metric(report: &Value, name: &str) -> f64 {
    let row = report["metrics"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap();
    assert_eq!(row["quality"], "ok");
    row["value"].as_f64().unwrap()
}

#[test]
fn the_demo_is_labelled_and_shows_the_skew_between_chas() {
    let text = hwtally!("demo").succeeds().stdout;
    assert!(text.starts_with("SIMULATED"), "{text}");
    for (name, ratio) in
        [("time", "1.25x"), ("sf_eviction_rate", "540x"), ("CHAs 0-15", "270x"), ("CHAs 16-23", "1080x")]
    {
        assert!(
            text.lines().any(|line| line.starts_with(name) && line.ends_with(ratio)),
            "{name} in\n{text}"
        );
    }
    assert!(!text.contains(" - "), "{text}");
}

#[test]
fn the_demos_recording_gives_the_same_report() {
    let scratch = tempfile::TempDir::new().unwrap();
    let directory = scratch.path().join("demo");
    let demo = hwtally!("demo", "--json", "--output", &directory).succeeds().json();
    let report =
        hwtally!("report", &directory, "--window", "conflicted", "--by", "node", "--json").succeeds().json();
    assert_eq!((&demo["simulated"], &report["simulated"]), (&Value::Bool(true), &Value::Bool(true)));
    assert_eq!(demo["conflicted"], report);
    assert!(metric(&report, "dram_read_bandwidth") > metric(&demo["normal"], "dram_read_bandwidth"));
}
