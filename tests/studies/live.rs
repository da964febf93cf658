//! Real programs and real counters. The effects are large, so that a busy machine cannot hide them.

use std::{fs, path::Path, sync::Mutex};

use hwtally_testkit::{Run, hwtally, need, tier};
use serde_json::Value;
use tempfile::tempdir;

use crate::ensemble::each;

const SLOWED: [u64; 4] = [5, 12, 19, 26];

/// Rests for 50 ms. In the runs named after the cause, it then faults or switches flat out for 1.5 s.
const PROGRAM: &str = "
import mmap, os, sys, time

def fault():
    with mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE) as pages:
        pages[::4096]

def switch():
    for _ in range(100):
        os.write(there, b'.')
        os.read(back, 1)

with open('runs', 'a') as runs:
    runs.write('.')
    slowed = str(runs.tell()) in sys.argv[2:]
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
(heard, there), (back, answer) = os.pipe(), os.pipe()
if os.fork() == 0:
    os.close(there)
    while os.write(answer, os.read(heard, 1)):
        pass
    os._exit(0)
time.sleep(0.05)
end, rounds = time.monotonic() + 1.5, 0
while slowed and (time.monotonic() < end or rounds < 1000):
    rounds += 1
    fault() if sys.argv[1] == 'page-faults' else switch()
";

/// Counts are system-wide where that is allowed, so one study would plant its cause in the other.
static ALONE: Mutex<()> = Mutex::new(());

fn study(cause: &str) {
    let _alone = ALONE.lock();
    let (python, folder) = (need!(tier::python("mmap")), tempdir().unwrap());
    fs::write(folder.path().join("program.py"), PROGRAM).unwrap();
    // perf counts context switches for privileged users only, so they come from procfs.
    let events = "page-faults,context_switches,cpu-clock,major-faults,cpu.system,cpu.idle";
    hwtally!(
        "run",
        "-e",
        events,
        "--repeat",
        "30",
        "--output",
        "rec",
        "--",
        python.get_program(),
        "-S",
        "program.py",
        cause
    )
    .args(SLOWED.map(|run| run.to_string()))
    .current_dir(folder.path())
    .succeeds();
    let found = hwtally!("ensemble", folder.path().join("rec"), "--json").succeeds().json();
    let mut slowest: Vec<_> = each(&found["slow"], "id").iter().take(4).filter_map(Value::as_u64).collect();
    slowest.sort();
    assert_eq!(slowest, SLOWED, "{found}");
    // Other work on the node also adds more to a long run, so its events may rank higher.
    let suspect = found["suspects"].as_array().unwrap().iter().find(|it| it["event"] == cause);
    assert_eq!(suspect.map(|it| &it["verdict"]), Some(&"likely".into()), "{found}");
}

#[test]
fn names_the_runs_slowed_by_page_faults() {
    study("page-faults");
}

#[test]
fn names_the_runs_slowed_by_context_switches() {
    study("context_switches");
}

fn sleep_repeatedly(seconds: &str, output: &Path) {
    hwtally!("run", "-e", "cpu-clock", "--repeat", "10", "--output", output, "--", "sleep", seconds)
        .succeeds();
}

#[test]
fn finds_a_slowdown_of_20_percent() {
    let folder = tempdir().unwrap();
    let (a, b) = (folder.path().join("a"), folder.path().join("b"));
    std::thread::scope(|scope| {
        scope.spawn(|| sleep_repeatedly("0.5", &a));
        sleep_repeatedly("0.6", &b);
    });
    let found = hwtally!("compare", a, b, "--json", "--fail-above", "5%").exits(1).json();
    let seconds = &found["windows"][0]["seconds"];
    assert!(
        seconds["significant"] == true && (seconds["ratio"].as_f64().unwrap() - 1.2).abs() < 0.08,
        "{seconds}"
    );
}
