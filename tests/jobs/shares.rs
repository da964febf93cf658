//! Scopes and shares, on a node whose every count is dictated.

use std::path::{Path, PathBuf};

use hwtally_model::{Backend, MarkKind, Place, PlaceKind, Quantity, Series, Unit};
use hwtally_testkit::{Run, hwtally};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    assert_near,
    node::{Node, header},
    row, value,
};

/// Cycles on each of four CPUs, the socket's energy, two GPUs' energy, and the node's page faults.
pub fn series() -> Vec<Series> {
    let of = |unit, name, place| Series { place, ..Series::counter(unit, name, Backend::Files) };
    let joules = |series| Series { quantity: Quantity::ENERGY, ..series };
    let gpu = |index: u32| Place {
        index: Some(index),
        name: Some(format!("GPU-{index}").into()),
        ..Place::of_kind(PlaceKind::Device)
    };
    let cycles = (0..4).map(|cpu| of(Unit::Core, "cycles", Place::cpu(cpu, Some(0))));
    let gpus = (0..2).map(|index| joules(of(Unit::Gpu, "gpu.energy", gpu(index))));
    let energy = joules(of(Unit::Rapl, "PKG_ENERGY", Place::socket(0)));
    cycles.chain([energy]).chain(gpus).chain([of(Unit::Os, "vm.page_faults", Place::NODE)]).collect()
}

pub fn node(path: &Path, host: &str) -> Node {
    let mut node = Node::new(path, header(host, series()));
    node.uid = 0;
    node
}

/// Job 1 has CPUs 0 and 2 for 30 s. Job 2 has CPU 1 in the middle 10 s. Job 3 has the node for 10 s more, and
/// job 4 shares CPU 3 with it for the last 5.
fn recording(folder: &TempDir) -> PathBuf {
    let mut node = node(&folder.path().join("rec"), "n1");
    let first = node.start("job-1", &[("job", "1"), ("cpus", "0,2"), ("gpus", "1")]);
    node.advance(10.0, [30.0, 0.0, 30.0, 20.0, 1000.0, 5.0, 70.0, 9.0]);
    node.window(
        "job-2",
        &[("job", "2"), ("cpus", "1")],
        10.0,
        [10.0, 80.0, 10.0, 0.0, 2000.0, 5.0, 70.0, 9.0],
    );
    node.advance(10.0, [50.0, 0.0, 50.0, 0.0, 400.0, 5.0, 70.0, 9.0]);
    node.mark(first, MarkKind::End, &[]);
    node.window("job-3", &[("job", "3"), ("cpus", "0-3")], 5.0, [1.0, 2.0, 3.0, 4.0, 500.0, 5.0, 7.0, 9.0]);
    let fifth = node.start("job-5", &[("job", "5"), ("cpus", "0-3")]);
    node.window("job-4", &[("job", "4"), ("cpus", "3")], 5.0, [10.0, 10.0, 20.0, 60.0, 100.0, 0.0, 0.0, 9.0]);
    node.mark(fifth, MarkKind::End, &[]);
    node.close()
}

fn report(path: &Path, flags: &[&str]) -> Value {
    hwtally!("report", path, "--json", "--by", "node").args(flags).succeeds().json()
}

#[test]
fn a_job_has_its_cpus_and_its_gpus_and_a_share_of_the_socket_that_follows_its_neighbours() {
    let folder = TempDir::new().unwrap();
    let path = recording(&folder);
    let [first, second] = ["job-1", "job-2"].map(|name| report(&path, &["--window", name]));
    assert_eq!(first["scope"], json!({"kind": "cpus", "cpus": "0,2"}));
    assert_eq!([&first, &second].map(|it| value(&it["counters"], "cycles", "ok")), [180.0, 80.0]);
    // Over the whole time, job 1 has 180 of 280 cycles. That share and job 2's would add up to 3,786 J of 3,400.
    assert_near(value(&first["counters"], "PKG_ENERGY", "estimated"), 750.0 + 400.0 + 400.0, 0.003);
    assert_near(value(&second["counters"], "PKG_ENERGY", "estimated"), 1600.0, 0.001);
    assert!(row(&first["counters"], "PKG_ENERGY")["reason"].as_str().unwrap().contains("core cycles"));
    assert_eq!(value(&first["metrics"], "gpu_energy", "ok"), 210.0);
    assert!(
        !first["counters"].to_string().contains("vm.page_faults")
            && !second["counters"].to_string().contains("gpu")
    );
}

#[test]
fn a_job_that_has_the_node_has_all_of_it_and_one_that_shares_a_cpu_is_marked() {
    let folder = TempDir::new().unwrap();
    let path = recording(&folder);
    let alone = &report(&path, &["--window", "job-3"])["counters"];
    let exact =
        ["cycles", "PKG_ENERGY", "gpu.energy", "vm.page_faults"].map(|event| value(alone, event, "ok"));
    assert_eq!(exact, [10.0, 500.0, 12.0, 9.0]);
    let [wide, narrow] = ["job-5", "job-4"].map(|name| report(&path, &["--window", name])["counters"].take());
    for (event, truths) in [("cycles", [70.0, 30.0]), ("PKG_ENERGY", [70.0, 30.0])] {
        let shares = [&wide, &narrow].map(|rows| value(rows, event, "estimated"));
        assert!(
            shares.iter().zip(truths).all(|(share, truth)| (truth - 1.0..=truth).contains(share)),
            "{shares:?}"
        );
    }
}

#[test]
fn flags_narrow_or_widen_the_scope_and_pick_a_time() {
    let folder = TempDir::new().unwrap();
    let path = recording(&folder);
    let cycles = |flags: &[&str]| value(&report(&path, flags)["counters"], "cycles", "ok");
    assert_eq!(cycles(&["--window", "job-1", "--scope", "node"]), 280.0);
    assert_eq!(cycles(&["--window", "job-1", "--cpus", "1-2"]), 90.0);
    assert_eq!(cycles(&["--cpus", "3"]), 84.0);
    assert_eq!(cycles(&["--since", "2025-12-31 23:59:10", "--until", "2025-12-31T23:59:20Z"]), 100.0);
    assert!(
        hwtally!("report", &path, "--window", "job-2", "--cpus", "3")
            .exits(1)
            .stderr
            .contains("choose among 1")
    );
    assert!(hwtally!("report", &path, "--since", "2026-01-02").exits(1).stderr.contains("--since"));
    let listed = hwtally!("windows", &path, "--since", "2025-12-31 23:59:31", "--json").succeeds().json();
    assert_eq!(listed["windows"].as_array().unwrap().len(), 2);
}

#[test]
fn exports_studies_and_pages_give_the_windows_own_scope() {
    let folder = TempDir::new().unwrap();
    let path = recording(&folder);
    let exported = |flags: &[&str]| -> Vec<f64> {
        let mut export =
            hwtally!("export", &path, "--json", "--window", "job-1", "--by", "node", "--event", "cycles");
        let lines = export.args(flags).succeeds().stdout;
        lines
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()["value"].as_f64().unwrap())
            .collect()
    };
    assert_eq!([exported(&[]), exported(&["--totals"])], [vec![60.0, 20.0, 100.0], vec![180.0]]);
    assert_eq!(exported(&["--totals", "--scope", "node"]), [280.0]);
    let compared = hwtally!("compare", &path, &path, "--window", "job-2", "--json").succeeds().json();
    assert_eq!(row(&compared["windows"][0]["counters"], "cycles")["a"], 80.0);
    let page = folder.path().join("page.html");
    hwtally!("report", &path, "--window", "job-1", "--html", &page).succeeds();
    let page = std::fs::read_to_string(page).unwrap();
    assert!(page.contains(" CPU 2\"") && !page.contains(" CPU 1\"") && page.contains("for CPU 0,2"));
}

#[test]
fn windows_of_one_name_make_a_region_and_overlapping_calls_count_once() {
    let folder = TempDir::new().unwrap();
    let mut node = node(&folder.path().join("rec"), "n1");
    let whole = node.start("app", &[]);
    for _ in 0..200 {
        let solve = node.start("solve", &[]);
        node.advance(0.25, [1.0]);
        node.window("halo", &[], 0.5, [10.0]);
        node.mark(solve, MarkKind::End, &[]);
        node.advance(1.0, [1000.0]);
    }
    let first = node.start("thread", &[]);
    node.advance(1.0, [1.0]);
    let second = node.start("thread", &[]);
    for window in [first, second] {
        node.advance(1.0, [1.0]);
        node.mark(window, MarkKind::End, &[]);
    }
    node.mark(whole, MarkKind::End, &[]);
    let regions = report(&node.close(), &["--window", "app"])["regions"].take();
    let figures = |it: &Value| {
        json!([
            it["path"],
            it["calls"],
            it["seconds"],
            it["self_seconds"],
            value(&it["counters"], "cycles", "ok")
        ])
    };
    assert_eq!(
        Value::from_iter(regions.as_array().unwrap().iter().map(figures)),
        json!([
            [["solve"], 200, 150.0, 50.0, 2200.0],
            [["solve", "halo"], 200, 100.0, 100.0, 2000.0],
            [["thread"], 2, 3.0, 3.0, 3.0]
        ])
    );
}
