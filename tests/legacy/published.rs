//! The real recording against its author's own totals.

use std::{collections::HashMap, fs};

use hwtally_testkit::{Run, hwtally, need, tier};
use serde_json::Value;

use crate::{Scratch, assert_mentions, original, rows};

const PUBLISHED: &str = "data/c591-803.published-19-51.txt";

fn number(row: Option<&Value>, key: &str) -> f64 {
    row.unwrap()[key].as_f64().unwrap()
}

#[test]
fn every_published_figure_comes_out() {
    let published = fs::read_to_string(need!(tier::shared(PUBLISHED))).unwrap();
    let scratch = Scratch::imported(need!(original()));
    let [each, sockets, node] =
        ["instance", "socket", "node"].map(|by| scratch.report(&["--samples", "19..51", "--by", by]));
    let mut figures = HashMap::new();
    for report in [&each, &sockets, &node] {
        for row in ["counters", "metrics"].into_iter().flat_map(|key| report[key].as_array().unwrap()) {
            let (name, figure) = match row["event"].as_str() {
                Some(event) => (event, row["count"].to_string()),
                None => (row["name"].as_str().unwrap(), row["value"].to_string()),
            };
            figures.insert(format!("{name} {} {}", row["socket"], row["index"]), figure);
        }
    }
    let figure = |name: &str, socket: &str, index: &str| &figures[&format!("{name} {socket} {index}")];
    let rounded = |name, socket, index, unit: f64| {
        format!("{:.3}", figure(name, socket, index).parse::<f64>().unwrap() / unit)
    };
    let cas = |kind: &str| format!("CAS_COUNT.{}", kind.to_uppercase());

    let mut checked = 0;
    for line in published.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Lproc" | "LogicalProcessor", cpu, _, _, "Event", event, "TotalDelta", count] => {
                assert_eq!(figure(event, "null", cpu), count, "{line}");
            }
            [_, _, "Event", event, "AllCoreDelta", count] => assert_eq!(figure(event, "null", "null"), count),
            ["Socket", socket, "cha", cha, "Event", event, "TotalDelta", count] => {
                assert_eq!(figure(event, socket, cha), count, "{line}");
            }
            ["Socket", socket, "IMC", kind, count] => assert_eq!(figure(&cas(kind), socket, "null"), count),
            ["Global", "IMC", kind, count] => assert_eq!(figure(&cas(kind), "null", "null"), count),
            ["0" | "1", _, cpu, ghz, _, ipc] => {
                assert_eq!(
                    [rounded("frequency", "null", cpu, 1e9), rounded("ipc", "null", cpu, 1.0)],
                    [ghz, ipc]
                );
            }
            ref ratios @ [first, ..] if ratios.len() == 9 && first.starts_with("0.") => {
                let names = ["dram_page_hit_ratio", "dram_page_miss_ratio", "dram_page_conflict_ratio"];
                let ours =
                    ["null", "0", "1"].map(|socket| names.map(|name| rounded(name, socket, "null", 1.0)));
                assert_eq!(ours.as_flattened(), ratios);
            }
            _ => continue,
        }
        checked += 1;
    }
    assert_eq!(checked, 96 * 8 + 3 + 48 * 4 + 6 + 1);

    let power: Vec<_> = rows(&sockets, "package_power")
        .take(2)
        .map(|it| format!("{:.1}", number(Some(it), "value")))
        .collect();
    assert_eq!(power, ["141.8", "133.2"]);
    assert_eq!(format!("{:.2}", number(rows(&node, "dram_read_bandwidth").next(), "value") / 1e9), "116.17");
}

#[test]
fn reloaded_counters_are_flagged_and_stay_marked() {
    let scratch = Scratch::new(need!(original()));
    let finished = scratch.import().succeeds();
    assert_mentions(&finished.stderr, &["384 counters", "sample 18", "CHAs 24-27 of socket 1"]);
    let reloaded =
        ["Inst_Retired.Any", "CPU_CLK_UNHALTED.KERNEL", "CPU_CLK_UNHALTED.REF_XCLK", "INST_RETIRED.KERNEL"];
    for (samples, quality, reason) in [
        ("0..17", "ok", ""),
        ("17..18", "invalid", "reset or reloaded"),
        ("10..30", "partial", "reset or reloaded"),
        ("19..51", "estimated", "may count another event"),
    ] {
        for row in scratch.report(&["--samples", samples, "--by", "instance"])["counters"].as_array().unwrap()
        {
            if reloaded.iter().any(|event| row["event"] == *event) {
                assert_eq!(row["quality"], quality, "{samples}: {row}");
                assert_mentions(row["reason"].as_str().unwrap_or_default(), &[reason]);
            } else {
                assert_eq!(row["quality"], "ok", "{samples}: {row}");
            }
            assert!(row["count"].as_u64().unwrap_or(0) < 1_000_000_000_000, "{samples}: {row}");
        }
    }
}

#[test]
fn the_recording_is_smaller_than_the_packed_text() {
    let scratch = Scratch::imported(need!(original()));
    let bytes: u64 =
        fs::read_dir(&scratch.recording).unwrap().map(|it| it.unwrap().metadata().unwrap().len()).sum();
    // As `du` counts: in whole blocks, and one more for the directory.
    assert!(bytes.next_multiple_of(4096) + 4096 <= 155_000, "{bytes}");
}

#[test]
fn sockets_come_only_from_the_user() {
    let text = need!(original());
    let first_samples = &text[..text.find("tsc[3]").unwrap()];
    let places = |scratch: &Scratch, by| {
        rows(&scratch.report(&["--by", by]), "APERF").map(|it| it["socket"].as_u64()).collect::<Vec<_>>()
    };
    assert_eq!(places(&Scratch::imported(first_samples), "socket"), [None]);

    let scratch = Scratch::new(first_samples);
    assert_mentions(
        &scratch.import().args(["--socket-cpus", "0-47"]).exits(1).stderr,
        &["CPU 48 is in no socket"],
    );
    assert_mentions(
        &scratch.import().args(["--socket-cpus=0-48", "--socket-cpus=48-95"]).exits(2).stderr,
        &["48 twice"],
    );
    scratch.import().args(["--socket-cpus", "0-23,48-71", "--socket-cpus", "24-47,72-95"]).succeeds();
    assert_eq!(places(&scratch, "socket"), [Some(0), Some(1)]);

    let scratch = Scratch::new(first_samples);
    let cpus: String = (0..96).map(|cpu| format!("{cpu},{},{},0,,0\r\n", cpu % 48, cpu % 48 / 24)).collect();
    fs::write(
        scratch.folder.path().join("cpus"),
        format!("# A comment, too\n# CPU,Core,Socket,Node,,L1d\n{cpus}"),
    )
    .unwrap();
    scratch.import().args(["--topology", "cpus"]).succeeds();
    assert_eq!(places(&scratch, "core"), [[Some(0); 24], [Some(1); 24]].as_flattened());
}

#[test]
fn the_readme_quotes_its_report_truly() {
    let scratch = Scratch::new(need!(original()));
    scratch.import().args(["--socket-cpus", "0-23,48-71", "--socket-cpus", "24-47,72-95"]).succeeds();
    let report = hwtally!("report", &scratch.recording, "--samples", "19..51").succeeds().stdout;
    let readme = fs::read_to_string(tier::checkout().join("README.md")).unwrap();
    let (quoted, _) = readme.split_once("```text\n").unwrap().1.split_once("```").unwrap();
    assert_mentions(&report, &quoted.lines().collect::<Vec<_>>());
}

#[test]
fn stream_is_memory_bound_and_its_start_is_idle() {
    let scratch = Scratch::imported(need!(original()));
    for (samples, kind) in [("19..51", "memory_bound"), ("0..8", "idle_cpus")] {
        let report = hwtally!("report", &scratch.recording, "--samples", samples, "--json").succeeds().json();
        assert_eq!(
            Vec::from_iter(report["findings"].as_array().unwrap().iter().map(|it| &it["kind"])),
            [kind]
        );
        assert!(
            report["unjudged"].as_array().unwrap().iter().all(|it| it["kind"] != "snoop_filter_conflicts")
        );
    }
}
