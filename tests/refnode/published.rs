//! Samples 19 to 51 of the real recording, against the totals that its author published.

use std::{collections::BTreeMap, fs};

use hwtally_testkit::{Refnode, Run, hwtally, need, tier};
use serde_json::{Value, json};

use crate::recorded::{Recorded, key_of};

/// Each per-CPU and per-CHA total, by unit, socket (for CHAs), index and event.
fn published(text: &str) -> BTreeMap<(String, Option<u64>, u64, String), u64> {
    let entry = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["Lproc" | "LogicalProcessor", cpu, _, _, "Event", event, "TotalDelta", count] => {
            Some((("core".to_owned(), None, cpu.parse().ok()?, event.to_owned()), count.parse().ok()?))
        }
        ["Socket", socket, "cha", cha, "Event", event, "TotalDelta", count] => Some((
            ("cha".to_owned(), socket.parse().ok(), cha.parse().ok()?, event.to_owned()),
            count.parse().ok()?,
        )),
        _ => None,
    };
    text.lines().filter_map(entry).collect()
}

fn column(report: &Value, list: &str, (key, name): (&str, &str), field: &str) -> Vec<Value> {
    report[list]
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row[key] == name)
        .map(|row| row[field].clone())
        .collect()
}

#[test]
fn a_bracketed_replay_gives_the_published_figures() {
    let text = fs::read_to_string(need!(tier::shared("data/c591-803.published-19-51.txt"))).unwrap();
    let node = need!(Refnode::start(json!({})));
    node.step(19);
    let recorded = Recorded::script(&node, &[], "node step 32");
    node.assert_untouched();
    assert!(recorded.stderr.contains("dram_read_bandwidth"), "{}", recorded.stderr);

    let mut expected = published(&text);
    assert_eq!(expected.len(), 96 * 7 + 48 * 4);
    for counter in recorded.counters("work") {
        let Some((unit, socket, index, event)) = key_of(&counter) else { continue };
        if let Some(count) = expected.remove(&(unit.clone(), (unit == "cha").then_some(socket), index, event))
        {
            assert_eq!((&counter["count"], &counter["quality"]), (&json!(count), &json!("ok")), "{counter}");
        }
    }
    assert!(expected.is_empty(), "{expected:?}");

    let (sockets, whole) = (recorded.report("work", "socket"), recorded.report("work", "node"));
    let counts = |report, event| column(report, "counters", ("event", event), "count");
    assert_eq!(counts(&sockets, "UNC_M_CAS_COUNT.RD"), [29_213_714_995u64, 29_384_291_794]);
    assert_eq!(counts(&sockets, "UNC_M_CAS_COUNT.WR"), [19_186_495_133u64, 19_299_821_969]);
    assert_eq!(counts(&whole, "INST_RETIRED.ANY"), [449_976_199_569u64]);
    assert_eq!(format!("{:.3}", whole["window"]["seconds"].as_f64().unwrap()), "32.283");
    let metric = |report, name, unit: f64, digits: usize| -> Vec<String> {
        let values = column(report, "metrics", ("name", name), "value");
        values.iter().map(|value| format!("{:.digits$}", value.as_f64().unwrap() / unit)).collect()
    };
    assert_eq!(metric(&whole, "dram_read_bandwidth", 1e9, 2), ["116.17"]);
    assert_eq!(metric(&whole, "dram_write_bandwidth", 1e9, 2), ["76.30"]);
    let watts = metric(&sockets, "package_power", 1.0, 1);
    assert!(watts.windows(2).any(|pair| pair == ["141.8", "133.2"]), "{watts:?}");
    for (name, ratio) in [
        ("dram_page_hit_ratio", "0.317"),
        ("dram_page_miss_ratio", "0.413"),
        ("dram_page_conflict_ratio", "0.271"),
    ] {
        assert_eq!(metric(&whole, name, 1.0, 3), [ratio]);
    }

    let csv =
        hwtally!("export", &recorded.path, "--format", "csv", "--window", "work", "--event", "*SF_EVICTION*")
            .succeeds()
            .stdout;
    let mut exported = BTreeMap::new();
    for row in csv::Reader::from_reader(csv.as_bytes()).records().map(Result::unwrap) {
        let key =
            ("cha".to_owned(), row[6].parse().ok(), row[7].parse().unwrap(), row[5].replace("UNC_CHA_", ""));
        *exported.entry(key).or_default() += row[8].parse::<u64>().unwrap();
    }
    let mut evictions = published(&text);
    evictions.retain(|(.., event), _| event.starts_with("SF_EVICTION"));
    assert_eq!(exported, evictions);
}

#[test]
fn a_tick_reads_at_most_1200_msrs_and_writes_none() {
    let node = need!(Refnode::start(json!({})));
    let accesses_after = |samples: &str| {
        let mut daemon = std::process::Command::new(env!("CARGO_BIN_EXE_hwtallyd"));
        daemon
            .args(["--profile", "ppc", "--interval", "10ms", "--samples", samples, "--sysroot"])
            .arg(&node.root);
        daemon
            .arg("--output")
            .arg(node.scratch.path().join(samples))
            .arg("--socket")
            .arg(node.scratch.path().join("socket"))
            .succeeds();
        let state = node.state();
        [state["msr_reads"].as_u64().unwrap(), state["msr_writes"].as_u64().unwrap()]
    };
    // The first run also moves the counters away from zero.
    let [first, short, long] = ["2", "3", "13"].map(accesses_after);
    let extra = |kind: usize| (long[kind] - short[kind]) - (short[kind] - first[kind]);
    assert!((11_240..=12_000).contains(&extra(0)), "{} reads in ten ticks", extra(0));
    assert_eq!(extra(1), 0);
}
