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
    assert!(!text.split("Findings").next().unwrap().contains(" - "), "{text}");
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

#[test]
fn only_the_conflicted_window_has_the_finding_and_the_timeline_is_real() {
    let demo = hwtally!("demo", "--json").succeeds().json();
    assert_eq!(demo["normal"]["findings"], serde_json::json!([]));
    let conflicted = &demo["conflicted"];
    assert_eq!(conflicted["findings"][0]["kind"], "snoop_filter_conflicts");
    assert!(conflicted["samples"][1].as_u64().unwrap() - conflicted["samples"][0].as_u64().unwrap() > 20);
    let start = |name: &str| demo[name]["window"]["start_time"].as_str().unwrap()[..19].to_owned();
    assert!(start("normal") < start("conflicted"));
}

#[test]
fn metrics_go_wherever_events_do() {
    let scratch = tempfile::TempDir::new().unwrap();
    let demo = scratch.path().join("demo");
    let ipc = metric(&hwtally!("demo", "--json", "--output", &demo).succeeds().json()["normal"], "ipc");
    let is_ipc = |value: &Value| (value.as_f64().unwrap() / ipc - 1.0).abs() < 1e-6;
    for flags in [&["--totals", "--event", "ipc"][..], &["--metric", "IPC"]] {
        let rows = hwtally!("export", &demo, "--window", "normal", "--by", "node", "--json")
            .args(flags)
            .succeeds()
            .stdout;
        let is_right =
            |row: Value| row["unit"] == "metric" && row["quality"] == "ok" && is_ipc(&row["value"]);
        assert!(
            !rows.is_empty() && rows.lines().all(|row| is_right(serde_json::from_str(row).unwrap())),
            "{rows}"
        );
    }
    let compared = hwtally!("compare", &demo, &demo, "--window", "normal", "--metric", "ipc", "--json")
        .succeeds()
        .json();
    assert!(is_ipc(&compared["windows"][0]["metrics"][0]["b"]));
    assert!(
        hwtally!("ensemble", &demo, "--metric", "ipc", "--json")
            .succeeds()
            .stdout
            .contains("\"event\":\"ipc\"")
    );
    assert!(hwtally!("ensemble", &demo, "--metric", "icp").exits(1).stderr.contains("no metric"));
    let top = hwtally!("top", &demo, "--at", "12", "--metric", "ipc", "--json").succeeds().json();
    assert!(top["panels"][0]["name"] == "ipc" && is_ipc(&top["panels"][0]["node"]["value"]), "{top}");
    let screen = hwtally!("top", &demo, "--at", "12", "--metric", "dram_peak*").succeeds().stdout;
    assert_eq!(
        screen.lines().find(|line| line.starts_with("dram_peak_ratio")).unwrap().split_whitespace().count(),
        4
    );
}
