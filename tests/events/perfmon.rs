//! Intel's published events and metrics.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::Path,
    sync::OnceLock,
};

use hwtally_events::{
    Catalog, Encoding, Entry, Error, Formula, Model, Programmable, Request, Selection, select, select_for,
};
use hwtally_model::Unit;
use hwtally_testkit::{need, tier};

use crate::{
    INTEL, assert_mentions, capacity, catalog, cpu, events,
    metrics::{header, value},
    programmable, topology, unknown_cpu,
};

/// Each Intel model's catalog with its files, read once.
pub fn published() -> Option<impl Iterator<Item = (Model, &'static Catalog<'static>)>> {
    static CATALOGS: OnceLock<[Catalog; 6]> = OnceLock::new();
    let folder = tier::shared("data/perfmon")?;
    Some(INTEL.into_iter().zip(CATALOGS.get_or_init(|| INTEL.map(|model| catalog(model, Some(&folder))))))
}

pub fn in_files(catalog: &Catalog) -> impl Iterator<Item = Entry> {
    catalog.entries().into_iter().filter(|entry| entry.source == "file")
}

#[test]
fn every_event_encodes_or_is_refused_with_a_reason() {
    for (model, catalog) in need!(published()) {
        let (capacity, mut encoded, mut refused) = (capacity(model), 0, BTreeMap::<_, Vec<_>>::new());
        for entry in in_files(catalog) {
            let counts = entry.unit.parse::<Unit>().is_ok() && !entry.deprecated;
            match entry.event {
                Ok(event) => {
                    assert!(capacity.overfull([&event].into_iter()).is_none(), "{event:?} on {model:?}");
                    encoded += usize::from(counts);
                }
                Err(reason) if counts => refused.entry(reason).or_default().push(entry.name),
                Err(reason) => assert!(entry.deprecated || reason.contains(&entry.unit), "{reason}"),
            }
        }
        let total = encoded + refused.values().map(Vec::len).sum::<usize>();
        println!("{}: {encoded} of {total} encode; refused: {refused:?}", model.name());
        assert!(total > 1000 && encoded * 100 >= total * 98, "{model:?}: {encoded} of {total}");
    }
}

/// The counters of eight that an event may take, with SMT off.
fn widest(event: &Programmable) -> u32 {
    event.counters_without_smt.unwrap_or(event.counters)
}

#[test]
fn built_in_tables_agree_with_the_files() {
    for (model, catalog) in need!(published()) {
        let files: HashMap<_, _> = in_files(catalog).map(|entry| (entry.name, entry.event)).collect();
        let mut compared = 0;
        for ours in catalog.entries().into_iter().filter(|entry| entry.source == "built-in") {
            let Some(theirs) = files.get(&ours.name) else { continue };
            let (ours, theirs) = (ours.event.unwrap(), theirs.as_ref().unwrap());
            compared += 1;
            let (Encoding::Programmable(a), Encoding::Programmable(b)) = (&ours.encoding, &theirs.encoding)
            else {
                assert_eq!(&ours, theirs);
                continue;
            };
            if ours.name.ends_with(".8_FLOPS") && model <= Model::CascadeLake {
                // The files repeat the mask of 4_FLOPS here, against their own description.
                assert_eq!((a.selector, b.selector), (0x03_60C7, 0x03_18C7));
                continue;
            }
            assert_eq!((ours.unit, a.selector, a.extra), (theirs.unit, b.selector, b.extra), "{ours:?}");
            let existing = if ours.unit == Unit::Core { 0xFF } else { 0xF };
            assert_eq!(a.counters & existing & !widest(b), 0, "{ours:?} on {model:?}");
        }
        assert!(compared > 35, "{model:?}: {compared}");
    }
}

#[test]
fn a_raw_event_keeps_to_the_counters_that_the_files_allow() {
    for (model, catalog) in need!(published()) {
        let units = capacity(model).0;
        let events = in_files(catalog).filter_map(|entry| entry.event.ok());
        for event in events.filter(|event| matches!(event.encoding, Encoding::Programmable(_))) {
            let theirs = programmable(&event);
            let Ok(raw) = catalog.event(&format!("{}/config={}/", event.unit, theirs.selector)) else {
                continue;
            };
            let (_, counters) = units.iter().find(|(unit, _)| *unit == event.unit).unwrap();
            let existing = if event.unit == Unit::Core { 0xFF } else { counters.programmable };
            assert_eq!(
                programmable(&raw).counters & existing & !widest(&theirs),
                0,
                "{event:?} on {model:?}"
            );
        }
    }
}

#[test]
fn every_metric_can_be_recorded_or_is_refused_with_a_reason() {
    for (model, catalog) in need!(published()) {
        let metrics = catalog.metric_entries().into_iter().filter(|metric| metric.source == "file");
        let mut refused = BTreeMap::new();
        let mut total = 0;
        for metric in metrics {
            let refusal = metric.formula.map_or_else(Some, |formula| {
                let formula =
                    Formula::parse(&formula).unwrap_or_else(|error| panic!("{}: {error}", metric.name));
                formula.events().iter().find_map(|name| Some(catalog.event(name).err()?.to_string()))
            });
            refused.extend(refusal.map(|reason| (metric.name, reason)));
            total += 1;
        }
        println!("{}: {} of {total} can be recorded; not: {refused:?}", model.name(), total - refused.len());
        assert!(total > 250 && refused.len() < 10);
        refused.values().for_each(|reason| assert_mentions(reason, &["hwtally does not"]));
    }
}

#[test]
fn every_formula_and_threshold_parses_as_published() {
    let models = fs::read_dir(need!(tier::shared("data/perfmon"))).unwrap();
    let files = models.filter_map(|model| fs::read_dir(model.unwrap().path().join("metrics")).ok()).flatten();
    let mut parsed = 0;
    for file in files {
        let file: serde_json::Value =
            serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap();
        for metric in file["Metrics"].as_array().into_iter().flatten() {
            let texts = [&metric["Formula"], &metric["Threshold"]["Formula"]].map(|text| text.as_str());
            for text in texts.into_iter().flatten().filter(|text| !text.is_empty()) {
                Formula::parse(text).unwrap_or_else(|error| panic!("{error}: {text}"));
                parsed += 1;
            }
        }
    }
    assert!(parsed > 2045, "{parsed}");
}

fn for_metrics(folder: &Path, names: &str, model: Model, threads: u32) -> Result<Selection, Error> {
    let request =
        Request { metrics: vec![names.into()], event_files: Some(folder.into()), ..Request::default() };
    select_for(&request, &cpu(model), &topology(threads), &[])
}

#[test]
fn top_down_takes_the_slots_counter_and_its_shares() {
    let folder = need!(tier::shared("data/perfmon"));
    let selection = for_metrics(&folder, "tmal1", Model::SapphireRapids, 2).unwrap();
    assert!(matches!(selection.events[0].event.encoding, Encoding::Fixed { counter: 3, .. }));
    assert!(capacity(Model::SapphireRapids).overfull(selection.events.iter().map(|it| &it.event)).is_none());
    let sums = |event: &str| match event {
        "TOPDOWN.SLOTS" => 1000.0,
        "PERF_METRICS.RETIRING" => 500.0,
        "PERF_METRICS.BACKEND_BOUND" => 250.0,
        "PERF_METRICS.FRONTEND_BOUND" | "PERF_METRICS.BAD_SPECULATION" => 125.0,
        _ => 0.0,
    };
    let shares = ["Retiring", "Backend_Bound", "Frontend_Bound", "Bad_Speculation"];
    assert_eq!(
        shares.map(|name| value(&header(&selection, 2), name, sums).unwrap()),
        [50.0, 25.0, 12.5, 12.5]
    );
}

#[test]
fn each_top_down_level_is_a_group_under_perfs_name() {
    let folder = need!(tier::shared("data/perfmon"));
    let level = |name| for_metrics(&folder, name, Model::GraniteRapids, 2);
    let first: Vec<_> = level("TopdownL1").unwrap().metrics.into_iter().map(|metric| metric.name).collect();
    assert_eq!(first, ["Frontend_Bound", "Bad_Speculation", "Backend_Bound", "Retiring"]);
    // A member that cannot be recorded is named, and the others stay.
    let fourth = level("topdownl4").unwrap();
    assert_eq!(fourth.metrics.len() + fourth.notes.len(), 45);
    assert_mentions(level("topdown").unwrap_err(), &["did you mean TopdownL1?"]);
}

#[test]
fn a_metric_needs_only_the_events_of_the_nodes_smt_state() {
    let folder = need!(tier::shared("data/perfmon"));
    for (threads, expected) in [(1, 87.5), (2, 75.0)] {
        let selection = for_metrics(&folder, "backend_bound", Model::SkylakeSp, threads).unwrap();
        assert!(capacity(Model::SkylakeSp).overfull(selection.events.iter().map(|it| &it.event)).is_none());
        let sums = |event: &str| match event {
            "UOPS_ISSUED.ANY" => 50.0,
            _ if event.starts_with("CPU_CLK") => 100.0,
            _ => 0.0,
        };
        assert_eq!(value(&header(&selection, threads), "Backend_Bound", sums), Ok(expected));
    }
}

#[test]
fn intels_constants_follow_the_node() {
    let folder = need!(tier::shared("data/perfmon"));
    let expectations = [
        ("cpu_operating_frequency", 2.0),
        ("Info_System_Core_Frequency", 2.0),
        ("cpu_utilization", 50.0),
        ("Info_System_CPU_Utilization", 0.5),
        ("llc_demand_data_read_miss_latency", 1.0),
        ("Info_System_Socket_CLKS", 2e9),
        ("Info_System_Power", 8e9),
    ];
    let names = expectations.map(|(name, _)| name).join(",");
    let header = header(&for_metrics(&folder, &names, Model::IceLakeSp, 1).unwrap(), 1);
    for (name, expected) in expectations {
        let ratio = value(&header, name, |_| 8e9).unwrap() / expected;
        assert!((ratio - 1.0).abs() < 1e-12, "{name} is {ratio} times what it should be");
    }
}

const MAP: &str = "Family-model,Version,Filename,EventType\n\
    GenuineIntel-6-55-[01234],V1,/a.json,core\nGenuineIntel-6-6C,V1,/b.json,core\n";

fn event_file(name: &str, more: &str) -> String {
    format!(
        r#"{{"Events":[{{"EventName":"{name}","EventCode":"0xB7","UMask":"0x01","Counter":"0,1"{more}}}]}}"#
    )
}

#[test]
fn bad_files_and_foreign_events_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    let request = |list| Request { event_files: Some(folder.path().into()), ..events(&[list]) };
    let error = |list| select(&request(list), &cpu(Model::SkylakeSp), &[]).unwrap_err();

    assert_mentions(error("A"), &["mapfile.csv", "No such file"]);
    write("mapfile.csv", MAP);
    assert_mentions(error("A"), &["a.json", "No such file"]);
    write("a.json", &event_file("A", "")[..40]);
    assert_mentions(error("A"), &["a.json is damaged", "line 1"]);
    write("a.json", &event_file("A", r#","MSRIndex":"0x1a0","MSRValue":"1""#));
    assert_mentions(error("A"), &["A cannot be counted", "MSR 0x1a0"]);
    write("a.json", &event_file("A", r#","MSRIndex":"0x1a6,0x1a7","MSRValue":"0x4000000000""#));
    assert_mentions(error("A"), &["bits 0x4000000000"]);
    write("a.json", &event_file("A", r#","CounterMask":"256""#));
    assert_mentions(error("A"), &["does not fit"]);
    write("b.json", &event_file("NEWER", r#","MSRIndex":"0x1a6","MSRValue":"0x10""#));
    assert_mentions(error("newer"), &["b.json, not of skylake-sp"]);
    assert_mentions(select(&request("A"), &cpu(Model::Zen4), &[]).unwrap_err(), &["AuthenticAMD-25-11"]);

    let on_newer_cpu = &select(&request("newer"), &unknown_cpu(), &[]).unwrap().events[0].event;
    let terms = "event=0xb7,umask=0x1,offcore_rsp=0x10".into();
    assert_eq!(on_newer_cpu.encoding, Encoding::Kernel { pmu: "cpu".into(), terms });
}
