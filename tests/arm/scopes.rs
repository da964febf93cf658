//! Cgroups, commands and threads that take turns on one CPU each get their own instructions.

use hwtally_testkit::need;
use serde_json::Value;

use crate::guest::{LOOP, Step, boots};

#[track_caller]
fn instructions(step: &Step, table: &Value) -> f64 {
    let row = table["counters"]
        .as_array()
        .and_then(|rows| rows.iter().find(|row| row["event"] == "instructions:u"));
    row.filter(|row| row["quality"] == "ok")
        .and_then(|row| row["value"].as_f64())
        .unwrap_or_else(|| panic!("no count in {step}"))
}

#[test]
fn cgroups_that_take_turns_on_one_cpu_each_get_their_own() {
    for boot in need!(boots()) {
        for (name, truth) in [("cgroup_a", LOOP), ("cgroup_b", LOOP / 2.0)] {
            let step = boot.step(name);
            step.assert_near(instructions(step, &step.json()), truth, 0.5);
        }
    }
}

#[test]
fn a_cgroup_of_v2_gives_its_peak_its_kills_and_its_stalls() {
    for boot in need!(boots()) {
        let step = boot.step("cgroup_hungry");
        assert_eq!(step.total("cgroup.oom_kills"), 1.0);
        step.assert_near(step.total("cgroup.memory_peak"), f64::from(32 << 20), 2.0);
        assert!(boot.step("cgroup_b").rows("cgroup.cpu_pressure")[0]["value"].as_f64() > Some(0.0));
    }
}

#[test]
fn nested_regions_on_several_threads_get_their_own_with_and_without_system_calls() {
    for boot in need!(boots()) {
        let [by_kernel, by_user] = ["regions_read", "regions_user"].map(|name| boot.step(name));
        for step in [by_kernel, by_user] {
            let regions = &step.json()["regions"];
            assert!(
                regions[1]["path"] == serde_json::json!(["outer", "inner"]) && regions[1]["threads"] == 3,
                "{step}"
            );
            step.assert_near(instructions(step, &regions[0]), 3.0 * LOOP / 4.0 * 1.5, 0.5);
            step.assert_near(instructions(step, &regions[1]), 3.0 * LOOP / 4.0 * 0.5, 0.5);
        }
        // The 48 starts and ends make no call of `read` where user mode may read the counters.
        let reads =
            |name| boot.step(name).printed.trim_start_matches("syscr:").trim().parse::<u32>().unwrap();
        assert!(
            reads("reads_read") >= reads("reads_user") + 30,
            "{}{}",
            boot.step("reads_read"),
            boot.step("reads_user")
        );
    }
}
