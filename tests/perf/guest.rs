//! Perf under a real Debian kernel: CPU hotplug, and its `perf_event_paranoid` of 3.

use hwtally_testkit::{Guest, need};
use serde_json::Value;

use crate::rows;

/// Prints one line of JSON for each thing to check, since a boot is too slow to repeat.
const SCRIPT: &str = r#"
set -e
cd /tmp
cat > steps <<'END'
online=/sys/devices/system/cpu/cpu1/online
window() { hwtally mark start $1; eval "$2"; hwtally mark end $1; }
window before 'sleep 0.2'
window blink 'echo 0 > $online; echo 1 > $online'
window leaving 'echo 0 > $online'
window away 'sleep 0.2'
window returning 'echo 1 > $online'
window after 'sleep 0.2'
END
hwtally run --backend perf -e cpu-clock --cpu 0 --interval 100s --output plug -- sh steps 2>/dev/null
for window in before blink away after; do
    hwtally report plug --window $window --by instance --json | tr -d '\n'; echo
done

test $(cat /proc/sys/kernel/perf_event_paranoid) = 3
mkdir home; chown nobody home; cd home
cat > steps <<END
export PATH=$PATH
hwtally run --name w --output rec -- sh -c 'echo page_faults | hwtally doctor --serve-kernels 0' >/dev/null
hwtally report rec --window w --json | tr -d '\n'; echo
hwtally doctor --json
END
su -s /bin/sh nobody -c 'sh steps'
"#;

#[test]
fn hotplug_is_a_gap_for_one_cpu_and_an_ordinary_user_still_gets_figures() {
    let finished = need!(Guest::with(&[env!("CARGO_BIN_EXE_hwtally")])).run(SCRIPT);
    let lines: Vec<Value> = finished.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [before, blink, away, after, user, doctor] = &lines[..] else { panic!("{finished:?}") };

    for (report, second_cpu) in [(before, "ok"), (blink, "invalid"), (away, "invalid"), (after, "ok")] {
        let clocks = rows(report, "cpu-clock");
        assert_eq!([&clocks[0]["quality"], &clocks[1]["quality"]], ["ok", second_cpu], "{report}");
        assert_eq!(
            clocks[1]["count"].as_u64().is_some_and(|nanoseconds| nanoseconds >= 190_000_000),
            second_cpu == "ok"
        );
    }

    let faults = rows(user, "page-faults")[0];
    assert_eq!(faults["quality"], "ok", "{user}");
    assert!((20_000..25_000).contains(&faults["count"].as_u64().unwrap()), "{faults}");
    assert!(user["notes"].to_string().contains("getrusage"), "{user}");
    let access = doctor["access"].to_string();
    assert!(access.contains("perf_event_paranoid is 3") && access.contains("CAP_SYS_ADMIN"), "{access}");
}
