//! `--simulate MODEL` gives the same metrics on both back ends.

use std::collections::BTreeMap;

use hwtally_testkit::{Run, hwtally};
use tempfile::TempDir;

fn metrics(model: &str, backend: &str) -> BTreeMap<String, f64> {
    let scratch = TempDir::new().unwrap();
    let recording = scratch.path().join("recording");
    hwtally!(
        "run",
        "--simulate",
        model,
        "--backend",
        backend,
        "--profile",
        "memory",
        "--name",
        "w",
        "--output"
    )
    .arg(&recording)
    .args(["--", "sleep", "0.2"])
    .succeeds();
    let report = hwtally!("report", &recording, "--window", "w", "--by", "node", "--json").succeeds().json();
    let rows = report["metrics"].as_array().unwrap().iter();
    rows.filter_map(|row| Some((row["name"].as_str()?.to_owned(), row["value"].as_f64()?))).collect()
}

/// These nodes run on the host's time, so their rates depend on it; the sampler's own tests compare counts.
#[test]
fn both_back_ends_give_the_same_metrics() {
    for model in ["skylake-sp", "zen4"] {
        let [direct, perf] = ["direct", "perf"].map(|backend| metrics(model, backend));
        // Perf has no event for throttled time.
        let expected = direct.keys().filter(|name| *name != "throttled_ratio");
        assert_eq!(Vec::from_iter(perf.keys()), Vec::from_iter(expected), "{model}");
        assert!(perf["dram_read_bandwidth"] > 0.0, "{model}");
    }
}

#[test]
fn an_unknown_cpu_still_has_bandwidth_and_power() {
    let metrics = metrics("unknown", "auto");
    assert!(metrics["dram_read_bandwidth"] > 0.0 && metrics["package_power"] > 0.0, "{metrics:?}");
}
