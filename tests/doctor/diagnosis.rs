//! What the doctor says of nodes with known faults.

use std::fs;

use hwtally_events::{Profile, Request};
use hwtally_model::Backend;
use hwtally_sampler::{BackendChoice, Sampler, Settings};
use hwtally_sim::{Chip, Node, Spec};
use hwtally_testkit::{Refnode, Run, hwtally, need};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::entry;

#[test]
fn a_sound_node_works_on_both_back_ends() {
    let report =
        hwtally!("doctor", "--simulate", "skylake-sp", "--profile", "ppc", "--json").succeeds().json();
    assert!(
        report["access"].as_array().unwrap().iter().all(|check| check["works"] == true),
        "{}",
        report["access"]
    );
    let imc = entry(&report["units"], "unit", "imc");
    assert_eq!((&imc["backends"], &imc["missing"]), (&json!(["perf"]), &json!([])));
    assert_eq!(entry(&imc["sources"], "backend", "direct")["counts"].as_array().unwrap().len(), 5);
    assert!(report["cost"]["direct_seconds"].as_f64().unwrap() > 0.0);
    let text = hwtally!("doctor", "--simulate", "skylake-sp").succeeds().stdout;
    assert!(text.starts_with("sim-skylake-sp (simulated)") && text.contains("not of hardware"), "{text}");
}

#[test]
fn it_says_who_programs_each_unit() {
    let programmers = |backend: &str| {
        let mut doctor = hwtally!("doctor", "--simulate", "sapphire-rapids", "--profile", "ppc", "--json");
        let units = &doctor.args(["--backend", backend]).succeeds().json()["units"];
        let show = |unit| entry(units, "unit", unit);
        json!(["core", "imc", "ubox", "rapl"].map(show).map(|it| json!([it["programmed_by"], it["audited"]])))
    };
    assert_eq!(
        programmers("auto"),
        json!([["kernel", true], ["kernel", true], ["hwtally", true], [null, false]])
    );
    assert_eq!(
        programmers("direct"),
        json!([["hwtally", true], ["hwtally", true], ["hwtally", true], [null, false]])
    );
    assert_eq!(
        programmers("perf"),
        json!([["kernel", false], ["kernel", false], [null, false], [null, false]])
    );
    let text = hwtally!("doctor", "--simulate", "zen4").succeeds().stdout;
    assert!(text.lines().any(|line| line.starts_with("  umc") && line.contains("kernel, audited")), "{text}");
}

#[test]
fn it_counts_the_msr_reads_of_a_sample() {
    let reads = |backend| {
        let mut doctor = hwtally!("doctor", "--simulate", "skylake-sp", "--profile", "ppc", "--json");
        doctor.args(["--backend", backend]).succeeds().json()["cost"]["msr_reads"].as_u64().unwrap()
    };
    let [direct, auto] = ["direct", "auto"].map(reads);
    assert!((1000..=1200).contains(&direct) && (100..=130).contains(&auto), "{direct} and {auto}");
}

#[test]
fn it_names_holders_and_fixes_and_writes_nothing() {
    let node = need!(Refnode::start(
        json!({ "nmi_watchdog": true, "dev_mem": false, "busy": { "cha.1.*.ctl0": "0x400134" } })
    ));
    let text = hwtally!("doctor", "--sysroot", &node.root, "--profile", "ppc").succeeds().stdout;
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for expected in [
        "`sudo sysctl kernel.nmi_watchdog=0`",
        "iomem=relaxed",
        "0x400134 on cha 0 of socket 1 and 23 more",
        "on CPU 0 and 95 more",
    ] {
        assert!(text.contains(expected), "no {expected:?} in {text}");
    }
    let state = node.state();
    assert_eq!((&state["msr_writes"], &state["pci_writes"]), (&json!(0), &json!(0)));
    node.assert_untouched();
}

#[test]
fn the_allowlist_is_enough_for_a_user_of_msr_safe() {
    for (chip, profile) in [(Chip::SkylakeSp, "ppc"), (Chip::Zen4, "flops")] {
        let allowlist = hwtally!("doctor", "--simulate", chip.name(), "--profile", profile, "--allowlist")
            .succeeds()
            .stdout;
        let request = Request { profile: Some(Profile::load(profile).unwrap()), ..Request::default() };
        let settings = Settings { request, backend: BackendChoice::Direct, ..Settings::default() };
        let node = Node::new(Spec { root: false, msr_safe: Some(allowlist), ..Spec::of(chip) });
        let sampler = Sampler::open(node.clone(), &settings).unwrap();
        let core =
            sampler.header().series.into_iter().filter(|series| series.unit == hwtally_model::Unit::Core);
        assert!(
            core.map(|series| (series.backend, series.unavailable))
                .all(|found| found == (Backend::Direct, None))
        );
        sampler.close().unwrap();
        node.assert_untouched();
    }
    let refusal = hwtally!("doctor", "--simulate", "unknown", "--allowlist").exits(1);
    assert!(refusal.stdout.is_empty() && refusal.stderr.contains("no allowlist"));
}

#[test]
fn the_bundle_has_the_facts_and_replaces_no_file() {
    let scratch = TempDir::new().unwrap();
    let bundle = || {
        let mut command = hwtally!("doctor", "--simulate", "ice-lake-sp", "--bundle");
        command.current_dir(&scratch).finish()
    };
    assert_eq!(bundle().code, Some(0));
    let saved: Value =
        serde_json::from_slice(&fs::read(scratch.path().join("hwtally-doctor.json")).unwrap()).unwrap();
    assert_eq!(saved["diagnosis"]["model"], "ice-lake-sp");
    assert_eq!(saved["cpuid"]["0x00000001"][0], "0x000606a6");
    assert_eq!(
        saved["files"]["/sys/bus/event_source/devices/uncore_imc_0/events/cas_count_read"],
        "event=0x04,umask=0x0f"
    );
    entry(&saved["pci"], "id", "8086:3450");
    let again = bundle();
    assert!(again.code == Some(1) && again.stderr.contains("must be a new file"), "{again:?}");
}

#[test]
fn it_exits_1_where_nothing_can_be_counted() {
    let report = hwtally!(
        "doctor",
        "--simulate",
        "sapphire-rapids",
        "--backend",
        "perf",
        "-e",
        "THERM_STATUS",
        "--json"
    )
    .exits(1)
    .json();
    assert_eq!(report["units"][0]["missing"], json!(["THERM_STATUS"]));
}
