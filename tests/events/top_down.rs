//! Top-down against what perf printed on real machines, and metrics that are made of metrics.

use std::process::Command;

use hwtally_events::{Model, Profile, Request, select};
use hwtally_model::{CpuIdentity, Header};
use hwtally_testkit::{Run, need, tier};

use crate::{
    assert_mentions, cpu,
    metrics::{binding, header, value},
};

/// perf's names for events, where ours are not just those in capitals.
const NAMES: [(&str, &str); 9] = [
    ("topdown-retiring", "PERF_METRICS.RETIRING"),
    ("topdown-bad-spec", "PERF_METRICS.BAD_SPECULATION"),
    ("topdown-fe-bound", "PERF_METRICS.FRONTEND_BOUND"),
    ("topdown-be-bound", "PERF_METRICS.BACKEND_BOUND"),
    ("topdown-heavy-ops", "PERF_METRICS.HEAVY_OPERATIONS"),
    ("topdown-br-mispredict", "PERF_METRICS.BRANCH_MISPREDICTS"),
    ("topdown-fetch-lat", "PERF_METRICS.FETCH_LATENCY"),
    ("topdown-mem-bound", "PERF_METRICS.MEMORY_BOUND"),
    ("cpu_cycles", "cycles"),
];

fn recorded(cpu: CpuIdentity, profile: Profile) -> Header {
    let request = Request { profile: Some(profile), ..Request::default() };
    Header { cpu: cpu.clone(), ..header(&select(&request, &cpu, &[]).unwrap(), 1) }
}

#[test]
fn real_counts_give_the_64_percentages_that_perf_printed() {
    let packed = need!(tier::shared("data/topdown/perf-stat-cases.json.xz"));
    let cases = Command::new(need!(tier::program("xz"))).arg("-dc").arg(packed).succeeds().json();
    let mut checked = 0;
    for case in cases.as_array().unwrap() {
        let cpu = match case["family"].as_str().unwrap() {
            "intel" => cpu(Model::SapphireRapids),
            "amd" => cpu(Model::Zen4),
            _ => CpuIdentity { vendor: "ARM".into(), family: 0x41, model: 0xD49, ..CpuIdentity::default() },
        };
        let header = recorded(cpu, Profile::load("topdown").unwrap());
        for group in case["groups"].as_array().unwrap() {
            let count = |label: &str| {
                let name = NAMES
                    .iter()
                    .find(|(_, ours)| *ours == label)
                    .map_or(label.to_lowercase(), |(perfs, _)| perfs.to_string());
                // perf's formulas for Neoverse N2 had no term for mispredicted branches then, so none were counted.
                group["counts"][name]
                    .as_f64()
                    .or((label == "BR_MIS_PRED").then_some(0.0))
                    .unwrap_or_else(|| panic!("no {label}"))
            };
            for (name, printed) in group["printed_percent"].as_object().unwrap() {
                let name = if name == "branch_mispredict" { "branch_mispredicts" } else { name };
                let ours = 100.0 * value(&header, name, count).unwrap();
                assert!(
                    (ours - printed.as_f64().unwrap()).abs() <= 0.05,
                    "{name} of {}: {ours} and {printed}",
                    case["name"]
                );
                checked += 1;
            }
        }
    }
    assert_eq!(checked, 64);
}

#[test]
fn intel_and_zen_have_two_levels_under_the_same_names() {
    for model in Model::ALL.into_iter().filter(|model| !matches!(model, Model::Zen2 | Model::Zen3)) {
        let request = Request { metrics: vec!["TopdownL2".into()], ..Request::default() };
        let header = Header { cpu: cpu(model), ..header(&select(&request, &cpu(model), &[]).unwrap(), 2) };
        for name in ["light_operations", "machine_clears", "fetch_bandwidth", "core_bound"] {
            assert!(binding(&header, name).is_ok(), "{name} on {model:?}");
        }
    }
}

#[test]
fn a_formula_can_use_another_metric() {
    let text = "[metrics]\nper_joule.formula = 'giga / package_power'\ngiga.formula = 'flops / 1e9'";
    let header = recorded(cpu(Model::Zen4), Profile::parse("mine.toml", text.into()).unwrap());
    assert_eq!(
        value(&header, "per_joule", |event| if event == "PKG_ENERGY" { 100.0 } else { 8e11 }),
        Ok(8.0)
    );

    let circle =
        Profile::parse("mine.toml", "[metrics]\na.formula = 'b + 1'\nb.formula = 'a'".into()).unwrap();
    let request = Request { profile: Some(circle), ..Request::default() };
    assert_mentions(select(&request, &cpu(Model::Zen4), &[]).unwrap_err(), &["made of itself"]);
}

#[test]
fn shares_of_a_peak_are_estimates_until_it_is_measured() {
    let mut header = recorded(cpu(Model::Zen4), Profile::load("flops").unwrap());
    let counts = |event: &str| if event.starts_with("FP_") { 128e9 } else { 1e9 };
    assert_eq!(
        (value(&header, "flops_peak_ratio", counts), value(&header, "arithmetic_intensity", counts)),
        (Ok(0.5), Ok(1.0))
    );
    assert_mentions(binding(&header, "dram_peak_ratio").unwrap().caveat.unwrap(), &["nominal"]);
    header.peaks = Some(hwtally_model::Peaks { flops_per_core: 20e9, bytes_per_socket: 40e9 });
    assert_eq!(
        ["flops_peak_ratio", "dram_peak_ratio"].map(|name| value(&header, name, counts)),
        [Ok(0.8); 2]
    );
    assert_eq!(binding(&header, "dram_peak_ratio").unwrap().caveat, None);
}
