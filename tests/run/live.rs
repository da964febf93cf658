//! Real counts of this machine's kernel.

use std::{
    fs::{self, Permissions},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    process::Command,
};

use hwtally_hw::Host;
use hwtally_sampler::may_count_system_wide;
use hwtally_testkit::{Run, hwtally, need, tier};
use nix::unistd::geteuid;

use crate::report;

const PAGES: u64 = 20_000;
const NOBODY: u32 = 65534;
const TOUCH_PAGES: &str = "
import mmap, sys
pages = int(sys.argv[1])
memory = mmap.mmap(-1, (pages + 1) * 4096, mmap.MAP_PRIVATE)
memory.madvise(mmap.MADV_NOHUGEPAGE)
for page in range(pages):
    memory[page * 4096] = 1
";

fn touching(run: Command, pages: u64) -> serde_json::Value {
    touching_through(run, &[], pages)
}

fn touching_through(mut run: Command, wrapper: &[&str], pages: u64) -> serde_json::Value {
    run.args(["-e", "page-faults", "--json", "--by", "node", "--"]).args(wrapper);
    report(&run.args(["/usr/bin/python3", "-I", "-c", TOUCH_PAGES, &pages.to_string()]).succeeds())
}

fn faults_since_boot() -> u64 {
    let vmstat = fs::read_to_string("/proc/vmstat").unwrap();
    vmstat.lines().find_map(|line| line.strip_prefix("pgfault ")).unwrap().parse().unwrap()
}

#[test]
fn a_node_wide_count_takes_in_every_page_touched_once() {
    need!(tier::python("mmap"));
    need!(tier::or_skip(may_count_system_wide(&Host::live()).ok(), "the right to count system-wide"));
    let before = faults_since_boot();
    let faults = &touching(hwtally!("run"), PAGES)["counters"][0];
    // Other programs fault too. The kernel's own tally has those, all but the few that end in a signal.
    let most = (faults_since_boot() - before) * 21 / 20;
    assert!((PAGES..=most).contains(&faults["count"].as_u64().unwrap()), "{faults} of at most {most}");
    assert_eq!(faults["quality"], "ok");
}

#[test]
fn an_ordinary_user_counts_just_the_pages_of_each_run() {
    need!(tier::python("mmap"));
    let paranoid: i32 =
        fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap().trim().parse().unwrap();
    need!(tier::or_skip((paranoid > 0).then_some(()), "a perf_event_paranoid above 0"));
    let scratch = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir().unwrap();
    Command::new("cp").arg(env!("CARGO_BIN_EXE_hwtally")).arg(scratch.path()).succeeds();
    let run = |flags: &[&str]| {
        let mut run = Command::new(scratch.path().join("hwtally"));
        run.arg("run").args(flags).env_remove("HWTALLY_SOCKET").current_dir("/");
        if geteuid().is_root() {
            run.uid(NOBODY).gid(NOBODY);
        }
        run
    };

    let idle = touching(run(&[]), 0);
    assert!(idle["notes"].to_string().contains("only"), "it says what was counted: {idle}");
    let overhead = idle["counters"][0]["count"].as_f64().unwrap();
    let faults = &touching(run(&["--repeat", "3"]), PAGES)["counters"][0];
    for extreme in ["min", "max"] {
        let touched = faults[extreme].as_f64().unwrap() - overhead;
        assert!((touched - PAGES as f64).abs() < 100.0, "{faults} beside {overhead}");
    }

    // Each subshell leaves an orphan. `kill -0` fails only once that has been reaped.
    let orphaning = r#"
        (sh -c 'sleep 0.05; kill -s RTMIN $$' &); sleep 0.2
        orphan=$("$@" & echo $!)
        for try in $(seq 100); do kill -0 $orphan 2> /dev/null || exit 0; sleep 0.1; done; exit 1"#;
    let faults = &touching_through(run(&[]), &["sh", "-c", orphaning, "sh"], PAGES)["counters"][0];
    let touched = faults["count"].as_f64().unwrap() - overhead;
    assert!((PAGES as f64..1.2 * PAGES as f64).contains(&touched), "{faults} beside {overhead}");

    for (script, overlaps) in [("sleep 2 > /dev/null 2>&1 &", true), ("true", false)] {
        let summary = run(&["--repeat", "2", "sh", "-c", script]).succeeds().stderr;
        assert_eq!(summary.contains("left a process running"), overlaps, "{summary}");
    }
}
