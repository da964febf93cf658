//! What the commands print, and how they fail.

use std::{fs, process::Stdio};

use hwtally_model::{Flag, Header, Quantity, Series, Unit};
use hwtally_testkit::{Run, hwtally};

use crate::script::*;

fn small_job() -> Script {
    let cpus =
        ["INST_RETIRED.ANY", "CPU_CLK_UNHALTED.THREAD"].map(|event| [0, 2].map(|cpu| on_cpu(event, cpu)));
    let energy = |socket| Series {
        scale: 0.5,
        quantity: Quantity::ENERGY,
        ..on(Unit::Rapl, "PKG_ENERGY", socket, None)
    };
    let series = [&cpus.concat()[..], &[energy(0), energy(1), temperature(0), temperature(1)]].concat();
    let mut script = Script::new(Header { simulated: Some("skylake-sp".into()), ..header(series) });
    let id = script.start("dgemm", None, &[("n", "20000")]);
    script.step(&[3_000_000, 500, 2_000_000, 1000, 300, 200, 50, 52]);
    script.step_with(SECOND, &[3_000_000, 500, 2_000_000, 1000, 300, 200, 60, 58], &[(5, Flag::READ_FAILED)]);
    script.end(id, None);
    script
}

#[test]
fn the_report_reads_well() {
    let mut script = small_job();
    let report = hwtally!("report", script.path(), "--window", "dgemm", "--by", "instance").succeeds();
    assert_eq!(report.stdout, include_str!("report.txt"));
}

#[test]
fn every_output_says_simulated() {
    let mut script = small_job();
    let path = script.path();
    for command in ["report", "windows", "verify"] {
        assert!(hwtally!(command, path).succeeds().stdout.contains("simulated"), "{command}");
        assert_eq!(hwtally!(command, path, "--json").succeeds().json()["simulated"], true, "{command}");
    }
    assert!(hwtally!("export", path).succeeds().stdout.lines().skip(1).all(|line| line.contains(",true,")));
    assert!(
        hwtally!("export", path, "--format", "perfetto").succeeds().stdout.contains("node-1 (simulated)")
    );
}

#[test]
fn windows_are_listed_with_their_state() {
    let mut script = small_job();
    script.start("next", None, &[]);
    script.step(&[]);
    let mut listed = hwtally!("windows", script.path(), "--json").succeeds().json();
    assert_eq!(listed["windows"][0].as_object_mut().unwrap().remove("host").unwrap(), "node-1");
    assert_eq!(listed["windows"][0], script.window("dgemm")["window"]);
    let text = hwtally!("windows", script.path(), "--window", "next").succeeds().stdout;
    assert_eq!(text.lines().last(), Some(" 2  next  open   2027-01-14T23:59:02Z  1.000000  exact"));
}

#[test]
fn samples_that_were_cut_off_are_not_said_to_be_still_to_come() {
    let mut script = Script::of([on_cpu("E", 0)]);
    let folder = tempfile::tempdir().unwrap();
    let journal = script.files().remove(0);
    let (bytes, cut) = (fs::read(journal).unwrap(), folder.path().join("node-1.00000000.hwt"));
    fs::write(&cut, &bytes[..bytes.len() - 5]).unwrap();
    assert!(hwtally!("report", &cut).exits(1).stderr.contains("`hwtally verify` lists the damage"));
}

#[test]
fn top_at_the_first_sample_shows_the_first_interval() {
    let mut script = small_job();
    let top = hwtally!("top", script.path(), "--at", "0", "--json").succeeds().json();
    assert_eq!(top["sample"], 1);
}

#[test]
fn damage_fails_verify_and_marks_a_report() {
    let mut script = Script::of([on_cpu("E", 0)]);
    (0..250).for_each(|_| script.step(&[1]));
    let (file, path) = (script.files().remove(1), script.path());
    assert!(hwtally!("verify", path).succeeds().stdout.starts_with("ok: 251 samples intact in 3 files"));

    let mut bytes = fs::read(&file).unwrap();
    let samples = bytes.windows(5).position(|five| five == b"\xF5HW\xF7\x02").unwrap();
    bytes[samples + 60] ^= 1;
    fs::write(&file, bytes).unwrap();
    let verdict = hwtally!("verify", path, "--json").exits(1).json();
    assert_eq!(
        (verdict["missing_samples"].as_u64(), verdict["damage"][0]["offset"].as_u64()),
        (Some(100), Some(samples as u64))
    );
    assert!(hwtally!("verify", &file).exits(1).stdout.contains("fail their checksum"));
    let report = hwtally!("report", path, "--json").exits(1).json();
    assert_counter(&report["counters"][0], Some(149), "partial", "samples were lost");
    assert_eq!(notes_with(&report, "node-1.00000001"), 1);
    assert!(hwtally!("export", path).exits(1).stderr.contains("damaged"));
    hwtally!("report", path, "--samples", "0..50").succeeds();
}

#[test]
fn mistakes_get_a_cause_and_the_right_status() {
    let (mut script, elsewhere) = (small_job(), tempfile::tempdir().unwrap());
    let path = script.path();
    for (arguments, code, message) in [
        ("report --window nope", 1, "`hwtally windows` lists them"),
        ("report --samples 1..9", 1, "which has 0..2"),
        ("report --samples 2..1", 2, "such as 19..51"),
        ("report --from-tsc 1 --to-tsc 2", 1, "the latest run has 25370245187777969"),
        ("report --from-tsc 2 --to-tsc 1", 2, "above --from-tsc"),
        ("report --window dgemm --samples 0..1", 2, "cannot be used with"),
        ("report --by rack", 2, "node, socket, numa, core, instance"),
        ("export --event *EVICT*", 1, "no event or metric of the recording matches"),
        ("export --totals --format perfetto", 2, "needs a table"),
        ("export -o node-1.00000000.hwt", 2, "a recording's file"),
    ] {
        let failed = hwtally!().args(arguments.split(' ')).arg(path).current_dir(&elsewhere).exits(code);
        assert!(failed.stderr.contains(message) && failed.stdout.is_empty(), "{arguments}: {failed:?}");
    }
    let text = elsewhere.path().join("notes.txt");
    fs::write(&text, "not a recording").unwrap();
    for command in ["report", "windows", "verify", "export"] {
        for path in [elsewhere.path(), &text] {
            assert!(hwtally!(command, path).exits(1).stderr.contains("is no hwtally recording"));
        }
        assert!(hwtally!(command, "missing").exits(1).stderr.contains("cannot open missing"));
    }
}

#[test]
fn a_closed_pipe_is_a_quiet_success() {
    let mut script = small_job();
    let formats = ["csv", "jsonl", "parquet", "perfetto"].map(|format| format!("export --format {format}"));
    for arguments in
        ["report", "report --json", "windows"].into_iter().chain(formats.iter().map(String::as_str))
    {
        let (_, closed) = std::io::pipe().unwrap();
        let finished =
            hwtally!().args(arguments.split(' ')).arg(script.path()).stdout(Stdio::from(closed)).succeeds();
        assert_eq!(finished.stderr, "", "{arguments}");
    }
}

#[test]
fn a_name_that_fits_several_windows_says_so() {
    let mut script = Script::of([on_cpu("E", 0)]);
    for name in ["twice", "once", "twice"] {
        let id = script.start(name, None, &[]);
        script.step(&[1]);
        script.end(id, None);
    }
    for (window, notes) in [("twice", 1), ("once", 0), ("3", 0)] {
        let report = hwtally!("report", script.path(), "--json", "--window", window).succeeds().json();
        assert_eq!(notes_with(&report, "the latest of 2 windows"), notes, "{window}");
    }
}
