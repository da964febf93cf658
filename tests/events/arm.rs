//! Arm's cores and fabrics, against Arm's own files and real counts.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use hwtally_events::{
    Catalog, Encoding, Event, Formula, Profile, Request, Term,
    metrics::{self, Bound, Reading},
    select,
};
use hwtally_model::{CpuIdentity, Header, Unit};
use hwtally_testkit::{Run, need, tier};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    assert_mentions,
    metrics::{binding, header, value},
};

const N1: u32 = 0x413F_D0C1;
const V1: u32 = 0x411F_D401;
const N2: u32 = 0x410F_D490;
const N2_R0P3: u32 = 0x410F_D493;
const COBALT: u32 = 0x6D0F_D490;
const V2: u32 = 0x410F_D4F0;
const V3: u32 = 0x410F_D840;
const A64FX: u32 = 0x461F_0010;
const CORTEX_A72: u32 = 0x410F_D083;
const TOP_DOWN: [&str; 4] = ["retiring", "bad_speculation", "frontend_bound", "backend_bound"];

fn cpu(midr: u32) -> CpuIdentity {
    let (family, model, stepping) = (midr >> 24, midr >> 4 & 0xFFF, midr >> 16 & 0xF0 | midr & 0xF);
    CpuIdentity { vendor: "Arm".into(), family, model, stepping, brand: "an Arm core".into() }
}

fn recorded(midr: u32, request: &Request, of_kernel: &[Event]) -> Header {
    Header { cpu: cpu(midr), ..header(&select(request, &cpu(midr), of_kernel).unwrap(), 1) }
}

fn profile(name: &str) -> Request {
    Request { profile: Some(Profile::load(name).unwrap()), ..Request::default() }
}

fn of_metrics(names: &[&str], files: Option<&Path>) -> Request {
    Request { metrics: vec![names.join(",")], event_files: files.map(PathBuf::from), ..Request::default() }
}

fn unpacked(path: &str) -> Option<String> {
    let (packed, xz) = (tier::shared(path)?, tier::program("xz")?);
    Some(Command::new(xz).arg("-dc").arg(packed).succeeds().stdout)
}

fn telemetry() -> Option<TempDir> {
    let folder = TempDir::new().unwrap();
    for name in [
        "neoverse-n1",
        "neoverse-v1",
        "neoverse-n2",
        "neoverse-n2-r0p3",
        "neoverse-v2",
        "neoverse-v3",
        "cmn-700",
    ] {
        let text = unpacked(&format!("data/arm-telemetry/{name}.json.xz"))?;
        fs::write(folder.path().join(format!("{name}.json")), text).unwrap();
    }
    Some(folder)
}

#[test]
fn every_spelling_of_an_arm_event_has_one_identity() {
    let of_kernel = [Event::of_kernel(Unit::Core, "cpu", "inst_retired")];
    let catalog = Catalog::new(&cpu(V2), &of_kernel, None).unwrap();
    for (id, standard_name, spellings) in [
        (
            "core/instructions/",
            "instructions",
            &["instructions", "INST_RETIRED", "r8", "armv8_pmuv3_0/inst_retired/"][..],
        ),
        ("core/cycles,mode=u/", "", &["cycles:u", "CPU_CYCLES:u", "armv8_pmuv3_0/event=0x11/u"]),
        (
            "neoverse-v2:cpu/config=0x80c0/",
            "FP_SCALE_OPS_SPEC",
            &["fp_scale_ops_spec", "r80c0", "cpu/event=0x80c0/"],
        ),
        ("neoverse-v2:cpu/config=0x3/", "L1D_CACHE_REFILL", &["cache-misses", "r3"]),
    ] {
        for spec in spellings {
            let event = catalog.event(spec).unwrap();
            assert_eq!((event.id.as_str(), event.standard_name()), (id, standard_name), "{spec}");
        }
    }
    let of_n1 = Catalog::new(&cpu(N1), &[], None).unwrap();
    assert_mentions(
        of_n1.event("OP_SPEC").unwrap_err(),
        &["neoverse-v1, neoverse-n2, neoverse-v2", "not of neoverse-n1"],
    );
}

#[test]
fn every_profile_gives_ipc_on_every_core_and_no_l3_figure_comes_from_l1() {
    for midr in [N1, V1, N2, N2_R0P3, COBALT, V2, V3, A64FX, CORTEX_A72] {
        for name in Profile::builtin_names() {
            let header = recorded(midr, &profile(name), &[]);
            assert!(binding(&header, "ipc").is_ok(), "{name} on {midr:#x}");
            assert!(header.series.iter().all(|series| !["APERF", "PKG_ENERGY"].contains(&&series.label[..])));
            let notes = select(&profile(name), &cpu(midr), &[]).unwrap().notes.concat();
            assert!(!notes.contains("UNC_"), "{notes}");
        }
        let has_last_level = ![A64FX, CORTEX_A72].contains(&midr);
        assert_eq!(
            binding(&recorded(midr, &profile("memory"), &[]), "l3_miss_ratio").is_ok(),
            has_last_level
        );
    }
}

#[test]
fn flops_weigh_sve_by_the_vector_length_and_are_an_estimate() {
    for (midr, flops) in [(V1, 105.0), (N2, 55.0), (COBALT, 55.0), (V2, 55.0), (V3, 55.0), (A64FX, 205.0)] {
        let header = recorded(midr, &profile("flops"), &[]);
        assert_eq!(
            value(&header, "flops", |event| if event.contains("SCALE") { 100.0 } else { 10.0 }),
            Ok(flops)
        );
        assert_mentions(binding(&header, "flops").unwrap().caveat.unwrap(), &["upper bound"]);
    }
    assert!(binding(&recorded(N1, &profile("flops"), &[]), "flops").is_err());
}

#[test]
fn the_fabric_that_the_kernel_has_gives_traffic_and_evictions() {
    let mesh = |names: [&str; 2]| names.map(|name| Event::of_kernel(Unit::Cha, "arm_cmn", name));
    let grace = ["cmem_rd_data", "cmem_wr_total_bytes"]
        .map(|name| Event::of_kernel(Unit::Df, "nvidia_scf_pmu", name));
    for (midr, of_kernel, bandwidth, evictions) in [
        (N1, mesh(["hnf_mc_reqs", "hnf_sf_evictions"]), 320.0, Some(5.0)),
        (V2, mesh(["hns_mc_reqs_local_all", "hns_sf_evictions_all"]), 320.0, Some(5.0)),
        (V2, grace, 165.0, None),
    ] {
        let header = recorded(midr, &Request::default(), &of_kernel);
        let metric = |name| binding(&header, name).ok().map(|_| value(&header, name, |_| 10.0).unwrap());
        assert_eq!((metric("dram_bandwidth"), metric("sf_eviction_rate")), (Some(bandwidth), evictions));
    }
    let counts = |event: &str| if event == "L2D_CACHE_REFILL" { 10.0 } else { 1.0 };
    assert_eq!(
        value(&recorded(A64FX, &profile("memory"), &[]), "dram_bandwidth", counts),
        Ok(256.0 * 9.0 / 2.0)
    );
}

#[test]
fn the_tables_agree_with_arms_files_for_each_revision() {
    let folder = need!(telemetry());
    let counts = |event: &str| match &event.to_uppercase()[..] {
        "CYCLES" | "CPU_CYCLES" => 1000.0,
        other => {
            other.bytes().map(f64::from).sum::<f64>()
                * if other.starts_with("STALL_SLOT") { 2.0 } else { 0.03 }
        }
    };
    for midr in [N1, V1, N2, N2_R0P3, V2, V3] {
        let catalog = Catalog::new(&cpu(midr), &[], Some(folder.path())).unwrap();
        let (ours, theirs): (Vec<_>, Vec<_>) =
            catalog.entries().into_iter().partition(|it| it.source == "built-in");
        let theirs: HashMap<_, _> = theirs.into_iter().map(|it| (it.name, it.event.unwrap().id)).collect();
        assert!(theirs.len() > 100);
        for entry in ours.iter().filter(|it| it.unit == "core" && it.name == it.name.to_uppercase()) {
            assert_eq!(theirs.get(&entry.name), Some(&entry.event.as_ref().unwrap().id), "{}", entry.name);
        }
        for entry in catalog
            .metric_entries()
            .into_iter()
            .filter(|it| it.source == "file" && !it.name.starts_with("cmn_"))
        {
            let formula = Formula::parse(&entry.formula.unwrap()).unwrap();
            formula.events().iter().for_each(|name| drop(catalog.event(name).unwrap()));
            if TOP_DOWN.contains(&entry.name.as_str()) {
                let sum =
                    |term| if let Term::Sum(at) = term { Some(counts(&formula.events()[at])) } else { None };
                let ours =
                    value(&recorded(midr, &of_metrics(&[&entry.name], None), &[]), &entry.name, counts)
                        .unwrap();
                assert!(
                    (100.0 * ours - formula.evaluate(sum).unwrap()).abs() < 1e-9,
                    "{} on {midr:#x}",
                    entry.name
                );
            }
        }
    }
    let group = recorded(V2, &of_metrics(&["Topdown_L1", "l1d_cache_mpki"], Some(folder.path())), &[]);
    assert!(TOP_DOWN.iter().chain(&["l1d_cache_mpki"]).all(|name| binding(&group, name).is_ok()));
    assert_mentions(
        Catalog::new(&cpu(A64FX), &[], Some(folder.path())).err().unwrap(),
        &["no file for an Arm core"],
    );
}

#[test]
fn real_counts_of_an_early_n2_give_the_shares_that_perf_printed() {
    let cases: Vec<Value> =
        serde_json::from_str(&need!(unpacked("data/topdown/perf-stat-cases.json.xz"))).unwrap();
    let header = recorded(N2, &of_metrics(&TOP_DOWN, None), &[]);
    let mut compared = 0;
    for case in cases.iter().filter(|case| case["family"] == "neoverse-n2-erratum") {
        for group in case["groups"].as_array().unwrap() {
            // That perf left mispredicted branches out of its formulas, and did not count them.
            let count = |event: &str| match event {
                "BR_MIS_PRED" => 0.0,
                "cycles" => group["counts"]["cpu_cycles"].as_f64().unwrap(),
                other => group["counts"][other.to_lowercase()].as_f64().unwrap(),
            };
            for (name, printed) in group["printed_percent"].as_object().unwrap() {
                let ours = 100.0 * value(&header, name, count).unwrap();
                assert!((ours - printed.as_f64().unwrap()).abs() <= 0.05, "{name}: {ours} for {printed}");
                compared += 1;
            }
        }
    }
    assert_eq!(compared, 8);
}

#[test]
fn real_graviton2_counts_give_the_ratios_that_aperf_printed() {
    let (table, folder) = (need!(unpacked("data/graviton-aperf/m6g-4xlarge.csv.xz")), need!(telemetry()));
    let request =
        of_metrics(&["ipc", "frontend_stall_ratio", "backend_stall_ratio", "MPKI"], Some(folder.path()));
    let header = recorded(N1, &request, &[]);
    let catalog = Catalog::new(&cpu(N1), &[], None).unwrap();
    let bound: Vec<_> =
        metrics::available(&header).into_iter().filter_map(|(it, bound)| Some((it, bound.ok()?))).collect();
    let mut compared = BTreeMap::<_, u32>::new();
    for row in table.lines().skip(1) {
        let [.., above, below, numerator, denominator, scale, printed] =
            row.split(',').collect::<Vec<_>>()[..]
        else {
            panic!("{row}")
        };
        let ids = [above, below].map(|code| catalog.event(&format!("r{code}")).unwrap().id);
        let is_the_ratio =
            |bound: &Bound| bound.inputs.iter().map(|it| &header.series[it.series[0]].event).eq(&ids);
        let Some((metric, bound)) = bound.iter().find(|(_, bound)| is_the_ratio(bound)) else { continue };
        let [numerator, denominator, scale, printed] =
            [numerator, denominator, scale, printed].map(|it| it.parse::<f64>().unwrap());
        let reading = |at: usize| {
            Some(Reading {
                sum: [numerator, denominator][at],
                peak: None,
                seconds: 1.0,
                instances: 1,
                sockets: 1,
            })
        };
        let ours = bound.evaluate(reading).unwrap() * if metric.is_custom { 1.0 } else { scale };
        // aperf cuts its figures off after two decimals.
        assert!((-1e-9..0.01 + 1e-9).contains(&(ours - printed)), "{}: {ours} in {row}", metric.name);
        *compared.entry(metric.is_custom).or_default() += 1;
    }
    assert_eq!(compared, [(false, 3 * 192), (true, 8 * 192)].into());
}

#[test]
fn perfs_arm_files_take_their_records_from_the_architectures() {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("wide")).unwrap();
    let common = json!([
        {"EventName": "BUS_ACCESS", "EventCode": "0x19"},
        {"EventName": "NOT_HERE", "EventCode": "0x1d"},
        {"MetricName": "bus_share", "MetricExpr": "0", "ScaleUnit": "100%"},
    ]);
    let own = json!([
        {"ArchStdEvent": "bus_access"},
        {"ArchStdEvent": "bus_share", "MetricExpr": "BUS_ACCESS / (#slots * CPU_CYCLES)"},
    ]);
    let map =
        "# MIDR,Version,Folder,Type\n0x00000000410fd0c0,v1,narrow,core\n0x00000000410fd4f0,v1,wide,core\n";
    for (name, text) in [("common.json", common.to_string()), ("wide/bus.json", own.to_string())] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    fs::write(folder.path().join("mapfile.csv"), map).unwrap();
    let catalog = Catalog::new(&cpu(V2 + 1), &[], Some(folder.path())).unwrap();
    assert_eq!(catalog.event("BUS_ACCESS").unwrap().id, catalog.event("r19").unwrap().id);
    assert!(catalog.event("NOT_HERE").is_err());
    let selection = select(&of_metrics(&["bus_share"], Some(folder.path())), &cpu(V2), &[]).unwrap();
    assert_eq!(selection.metrics[0].formula, "100 * (BUS_ACCESS / (8 * CPU_CYCLES))");
}

#[test]
fn the_meshs_file_gives_its_events_and_metrics() {
    let folder = need!(telemetry());
    let request = of_metrics(&["cmn_hnf_memcntrl_retry_rate"], Some(folder.path()));
    let selection =
        select(&request, &cpu(N1), &[Event::of_kernel(Unit::Cha, "arm_cmn", "dtc_cycles")]).unwrap();
    let retries = &selection.events[0].event;
    assert_eq!(
        retries.encoding,
        Encoding::Kernel { pmu: "arm_cmn".into(), terms: "type=0x5,eventid=0xc".into() }
    );
    assert_mentions(retries.caveat.as_ref().unwrap(), &["CMN 700"]);
}

#[test]
fn a_power_metric_takes_the_files_of_all_its_formulas() {
    for (metric, event) in [("node_energy", "platform.energy"), ("package_power", "grace.power")] {
        let selection = select(&of_metrics(&[metric], None), &cpu(V2), &[]).unwrap();
        assert!(selection.events.iter().any(|it| it.event.name == event), "{selection:?}");
    }
}
