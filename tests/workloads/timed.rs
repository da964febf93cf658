//! `sum`, `syscall` and `pipe`.

use std::fs;

use hwtally_testkit::{Run, need, tier};
use serde_json::Value;

use crate::{assert_close, bench, number};

fn labels(results: &Value, key: &str) -> Vec<String> {
    let cases = results["cases"].as_array().unwrap();
    cases.iter().map(|case| case["labels"][key].as_str().unwrap().to_owned()).collect()
}

#[test]
fn sum_runs_every_thread_count_at_every_offset() {
    need!(tier::or_skip(std::thread::available_parallelism().ok().filter(|cpus| cpus.get() > 1), "two CPUs"));
    let words = "sum --threads 1-2 --offsets 64,4k-8k:4k --doubles 1001 --passes 3 --repeat 1";
    let results = bench(words).arg("--json").succeeds().json();
    assert_eq!(labels(&results, "threads"), ["1", "1", "1", "2", "2", "2"]);
    assert_eq!(labels(&results, "offset"), ["64", "4096", "8192", "64", "4096", "8192"]);
    let call = &results["cases"][5]["calls"][0];
    assert_close(number(&call["gb_per_second"]) * number(&call["seconds"]), 2.0 * 1001.0 * 8.0 * 3.0 / 1e9);
    assert_eq!(bench(words).succeeds().stdout.matches(" 8192 ").count(), 2);
    assert!(bench("sum --offsets 8").exits(2).stderr.contains("multiple of 64"));
}

#[test]
fn sum_is_sized_from_this_machines_cache() {
    let l2 = std::process::Command::new("getconf").arg("LEVEL2_CACHE_SIZE").succeeds().stdout;
    let results = bench("sum --threads 1 --passes 1 --repeat 1 --json").succeeds().json();
    let share =
        8.0 * labels(&results, "doubles")[0].parse::<f64>().unwrap() / l2.trim().parse::<f64>().unwrap();
    assert!((0.949..=0.95).contains(&share), "{share}");
}

#[test]
fn system_call_costs_come_with_the_kernel_and_its_mitigations() {
    let files = ["/proc/sys/kernel/osrelease", "/sys/devices/system/cpu/vulnerabilities/spectre_v1"];
    for workload in ["syscall", "pipe"] {
        let text = bench(&format!("{workload} --count 100")).succeeds().stdout;
        assert!(text.contains("microcode"), "{text}");
        for file in files {
            assert!(text.contains(fs::read_to_string(file).unwrap().trim()), "{file} is not in {text}");
        }
    }
    let call = &bench("syscall --count 500 --json").succeeds().json()["cases"][0]["first"];
    assert_close(number(&call["ns_per_call"]) * 500.0, number(&call["seconds"]) * 1e9);
}

#[test]
fn pipe_says_when_there_are_no_siblings_and_counts_an_answer_as_a_transfer() {
    let cpu = hwtally_hw::clock::allowed_cpus().unwrap().iter().next().unwrap();
    let results = bench(&format!("pipe --count 300 --repeat 1 --json --cpus {cpu}")).succeeds().json();
    assert_eq!(labels(&results, "mode"), ["one-thread", "alternating"]);
    assert!(results["notes"][0].as_str().unwrap().starts_with("siblings: not measured"));
    for (case, transfers) in [(0, 300.0), (1, 600.0)] {
        let call = &results["cases"][case]["calls"][0];
        assert_close(number(&call["ns_per_transfer"]) * transfers, number(&call["seconds"]) * 1e9);
    }
}
