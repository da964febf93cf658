//! The confined daemon on a real kernel, through hotplug, a clock step and a suspend (field faults 16 and 20).

use hwtally_testkit::{Guest, need};
use serde_json::Value;

const SCRIPT: &str = r#"
set -e
window() { hwtally mark start $1; sh -c "$2" >&2; hwtally mark end $1; hwtally report /rec --window $1 --by instance --json | tr -d '\n'; echo; }
serve() {
    hwtallyd --output /rec -e cpu-clock --interval 100ms 2>/log & daemon=$!
    until hwtally status >/dev/null 2>&1; do kill -0 $daemon || cat /log >&2; kill -0 $daemon; sleep 0.1; done
    cat /proc/$daemon/task/*/status | grep -E '^(CapEff|CapPrm|CapBnd|Seccomp|NoNewPrivs):' | sort -u | tr -d '\t' | xargs
}
hotplug() {
    window hotplug 'echo 0 >/sys/devices/system/cpu/cpu1/online; sleep 0.5; echo 1 >/sys/devices/system/cpu/cpu1/online; sleep 0.5'
    window back 'sleep 0.2'
}
echo 2 >/proc/sys/kernel/perf_event_paranoid
serve
hotplug
window step 'date -s 2001-01-01; sleep 0.2'
# The kernel's own test mode stops everything down to the clocks, and wakes by itself.
echo core >/sys/power/pm_test; echo 1 >/sys/module/suspend/parameters/pm_test_delay
window suspend 'echo mem >/sys/power/state; sleep 1'
window awake 'sleep 0.2'
kill $daemon; wait $daemon
echo 3 >/proc/sys/kernel/perf_event_paranoid
serve
hotplug
kill $daemon; wait $daemon
"#;

/// A busy host can make a mark late in the guest. A count with no other reason than that passes for `ok`.
fn qualities(report: &str) -> Vec<String> {
    let report: Value = serde_json::from_str(report).unwrap();
    let quality = |counter: &Value| {
        let is_only_late = report["window"]["edges"] == "late"
            && counter["quality"] == "estimated"
            && counter["reason"].as_str().is_some_and(|reason| !reason.contains(';'));
        if is_only_late { "ok" } else { counter["quality"].as_str().unwrap() }.to_owned()
    };
    report["counters"].as_array().unwrap().iter().map(quality).collect()
}

fn confined_to(capabilities: u64) -> String {
    format!("CapBnd:{0:016x} CapEff:{0:016x} CapPrm:{0:016x} NoNewPrivs:1 Seccomp:2", capabilities)
}

#[test]
fn hotplug_clock_steps_and_suspend_under_the_filter() {
    const RAWIO_AND_PERFMON: u64 = 1 << 17 | 1 << 38;
    const ADMIN: u64 = 1 << 21;
    let guest = need!(Guest::with(&[env!("CARGO_BIN_EXE_hwtally"), env!("CARGO_BIN_EXE_hwtallyd")]));
    let finished = guest.run(SCRIPT);
    let lines: Vec<&str> = finished.stdout.lines().collect();
    let [usual, hotplug, back, step, suspend, awake, debian, debian_hotplug, debian_back] = lines[..] else {
        panic!("{finished:?}")
    };

    assert_eq!([usual, debian], [confined_to(RAWIO_AND_PERFMON), confined_to(RAWIO_AND_PERFMON | ADMIN)]);
    for (hotplug, back) in [(hotplug, back), (debian_hotplug, debian_back)] {
        assert_eq!(qualities(hotplug), ["ok", "partial"], "{hotplug}");
        assert_eq!(qualities(back), ["ok", "ok"], "{back}");
    }
    assert_eq!(qualities(step), ["ok", "ok"]);
    let seconds = serde_json::from_str::<Value>(step).unwrap()["window"]["seconds"].as_f64().unwrap();
    assert!((0.2..400.0).contains(&seconds), "{step}");
    assert_eq!(qualities(suspend), ["partial", "partial"], "{suspend}");
    assert!(suspend.contains("the node was suspended"), "{suspend}");
    assert_eq!(qualities(awake), ["ok", "ok"], "{awake}");
}
