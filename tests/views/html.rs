//! `report --html`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use hwtally_model::{Header, Unit, WindowId, printable};
use hwtally_testkit::{Run, hwtally, need, tier};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    browser::ask,
    node::{CALM, HOSTILE, Load, Node, header, hostile_header},
};

pub fn page_of(recording: &Path, arguments: &[&str]) -> PathBuf {
    let page = recording.with_extension("html");
    hwtally!("report", recording, "--html", &page).args(arguments).succeeds();
    page
}

#[track_caller]
pub fn assert_says(text: &Value, words: &str) {
    assert!(text.as_str().unwrap().contains(words), "{text} lacks {words:?}");
}

#[test]
fn the_stream_phase_of_the_real_recording_stands_out() {
    let packed = need!(tier::shared("data/c591-803.perfcounts.lua.xz"));
    let folder = TempDir::new().unwrap();
    let (text, recording) = (folder.path().join("c591-803.perfcounts.lua"), folder.path().join("rec"));
    fs::write(&text, Command::new(need!(tier::program("xz"))).arg("-dc").arg(packed).succeeds().stdout)
        .unwrap();
    hwtally!("import", text, "--output", &recording).succeeds();
    let question = "
        const parts = [[0.02, 0.25], [0.36, 0.85], [0.93, 0.99]];
        return [
            parts.map((part) => share('DRAM read', part, [0, 0.5], inked) > 0),
            parts.map((part) => share('Traffic, by memory channel', part, [0, 1], bright) > 0.5),
        ];";
    let seen = need!(ask(&page_of(&recording, &[]), question));
    assert_eq!(seen, json!([[false, true, false], [false, true, false]]));
}

#[test]
fn windows_are_shaded_doubts_are_hatched_and_the_view_zooms() {
    let mut node = Node::new(header(8));
    node.run(20, CALM);
    node.start(WindowId(1), "solve");
    node.run(20, Load { read_bytes: 64_000_000_000, ..CALM });
    node.end(WindowId(1));
    node.run(40, CALM);
    node.find_takeover(20);
    node.run(20, CALM);
    let question = "return {
        tiles: [...document.querySelectorAll('.tile.doubtful span')].map((label) => label.textContent),
        shaded: [[0.05, 0.15], [0.25, 0.35]].map((part) => share('Package power', part, [0.5, 0.9], painted) > 0.9),
        hatched: [[0.45, 0.55], [0.62, 0.78]].map((part) => share('DRAM read', part, [0, 0.5], hatched) > 0.05),
        sound: share('DRAM write', [0.62, 0.78], [0.5, 0.9], hatched),
        busy: hover('DRAM read', 0.305), doubt: hover('DRAM read', 0.7), cpu: hover('Busy, by CPU', 0.5, 5.5 / 8),
        clicked: await sweep('Windows', 0.3, 0.3),
        dragged: await sweep('DRAM read', 0, 0.5),
        filled: share('Traffic, by memory channel', [0.12, 1], [0, 1], bright),
    };";
    let seen = need!(ask(&page_of(&node.recording(), &[]), question));
    assert_eq!(seen["tiles"], json!(["DRAM read"]));
    assert_eq!([&seen["shaded"], &seen["hatched"]], [&json!([false, true]); 2]);
    assert_eq!((&seen["sound"], &seen["filled"]), (&json!(0), &json!(1)));
    assert_says(&seen["busy"], "socket 0: 64 GB/s\nsocket 1: 64 GB/s\nclosed window solve #1, 20 s");
    assert_says(
        &seen["doubt"],
        "socket 1: no value — UNC_M_CAS_COUNT.RD: another program took over the counter",
    );
    assert_says(&seen["cpu"], "CPU 5: 100%");
    assert_eq!([&seen["clicked"], &seen["dragged"]], ["19.0 s to 41.0 s", "19.0 s to 30.0 s"]);
}

#[test]
fn a_day_keeps_a_spike_of_one_second() {
    let mut reads = header(2);
    reads.series.retain(|series| series.label == "UNC_M_CAS_COUNT.RD" && series.place.index == Some(0));
    let mut node = Node::new(reads);
    node.run(43_200, CALM);
    node.run(1, Load { read_bytes: 128_000_000_000, ..CALM });
    node.run(43_199, CALM);
    let question = "return {
        spike: [[0, 0.49], [0.49, 0.51], [0.51, 1]].map((part) => share('DRAM read', part, [0, 0.4], inked) > 0),
        heat: [[0, 0.49], [0.49, 0.51]].map((part) => share('Read, by memory channel', part, [0, 1], bright) > 0),
        zoomed: await sweep('DRAM read', 0.499, 0.519),
        tip: hover('DRAM read', 0.0503),
    };";
    let seen = need!(ask(&page_of(&node.recording(), &[]), question));
    assert_eq!((&seen["spike"], &seen["heat"]), (&json!([false, true, false]), &json!([false, true])));
    assert_says(&seen["tip"], "(640 MB/s to 64 GB/s)");
}

#[test]
fn a_report_that_must_be_thinned_everywhere_stays_under_5_mb() {
    let mut node = Node::new(header(96));
    for window in 0..4200 {
        node.start(WindowId(window), &format!("{window:0>200}"));
        node.run(1, Load { evictions: window * 4, ..CALM });
        node.end(WindowId(window));
    }
    let page = fs::read_to_string(page_of(&node.recording(), &["--by", "instance"])).unwrap();
    assert!((2_000_000..5_000_000).contains(&page.len()), "{} bytes", page.len());
    assert!(page.contains("the 2200 shortest are left out"));
}

#[test]
fn a_restart_with_other_events_is_a_gap_and_not_a_figure() {
    let mut node = Node::new(header(8));
    node.run(20, CALM);
    let mut later = header(8);
    later.series.retain(|series| series.unit != Unit::Imc);
    node.restart(later);
    node.run(20, CALM);
    let question =
        "return [0.1, 0.5, 0.9].flatMap((at) => [hover('DRAM read', at), hover('Package power', at)]);";
    let seen = need!(ask(&page_of(&node.recording(), &[]), question));
    let expected =
        ["1.28 GB/s", "120 W", "no value", "stopped and started again", "not recorded at this time", "120 W"];
    seen.as_array().unwrap().iter().zip(expected).for_each(|(tip, words)| assert_says(tip, words));
}

#[test]
fn a_sliver_between_two_samples_is_no_spike() {
    let mut node = Node::new(header(2));
    for _ in 0..2 {
        node.run(5, CALM);
        // A second's counts show up a microsecond after a sample, as those of a stepping counter can.
        node.run_with(1, CALM, |sample| sample.tsc.0 -= 1_999_998_000);
    }
    let question =
        "return [hover('Package power', 0.55), hover('Package power', 0.95), plots[0].edges.length];";
    let seen = need!(ask(&page_of(&node.recording(), &[]), question));
    assert_says(&seen[0], "socket 0: 240 W");
    assert_says(&seen[1], "socket 0: 240 W");
    assert_eq!(seen[2], 11);
}

#[test]
fn a_sweep_that_stalled_is_no_spike() {
    // The helper's seconds are milliseconds here. The fourth sweep reads 30 ms of counts after its clock.
    let mut node = Node::new(Header { tsc_hz: 2e12, interval_ns: 1_000_000, ..header(2) });
    node.run(3, CALM);
    node.run(1, Load { read_bytes: 31 * CALM.read_bytes, ..CALM });
    node.run_with(1, CALM, |sample| sample.tsc.0 += 30 * 2_000_000_000);
    node.run(3, CALM);
    let question = "return [...new Set(plots[0].traces[0].cells.map((cell) => quantity(cell.high, 'B/s')))];";
    assert_eq!(need!(ask(&page_of(&node.recording(), &[]), question)), json!(["1.28 TB/s"]));
}

#[test]
fn hostile_names_stay_text() {
    let mut node = Node::new(hostile_header());
    node.start(WindowId(1), HOSTILE);
    node.run(5, CALM);
    let page = page_of(&node.recording(), &["--window", "1"]);
    assert!(!fs::read_to_string(&page).unwrap().contains(['\x1b', '\x07']));
    let question = "return {
        title: document.title, tip: hover('DRAM read', 0.5),
        elements: [document.images.length, document.scripts.length],
        captions: [...document.querySelectorAll('figcaption')].map((caption) => caption.textContent),
    };";
    let seen = need!(ask(&page, question));
    let text = printable(HOSTILE);
    assert_eq!(seen["title"], format!("{text} on {text}"));
    assert_eq!(seen["elements"], json!([0, 3]));
    assert!(seen["captions"].as_array().unwrap().contains(&json!(text)));
    assert_says(&seen["tip"], "open window </script><img src=x");
}

#[test]
fn one_sample_gives_a_page_and_a_bad_path_gives_its_name() {
    let mut node = Node::new(header(2));
    node.run(0, CALM);
    assert!(fs::read_to_string(page_of(&node.recording(), &[])).unwrap().contains("There is no timeline"));
    let failed = hwtally!("report", node.recording(), "--html", node.folder().join("no/page.html")).exits(1);
    assert!(failed.stderr.contains("no/page.html: No such file"), "{failed:?}");
}
