//! The same profiles and metric names on every model and both back ends.

use hwtally_events::{Profile, Request};
use hwtally_model::{Quality, Unit};
use hwtally_query::{By, Report};
use hwtally_sampler::{BackendChoice, Settings};
use hwtally_sim::{Chip, Load, Node, Quantity::*, Spec};

use crate::{
    on_every_model,
    session::{BACK_ENDS, MINUTE, assert_metric, metric, profile, record, small},
};

fn publishes_evictions(chip: Chip) -> bool {
    chip <= Chip::IceLakeSp || chip == Chip::GraniteRapids
}

fn assert_bandwidth(report: &Report, node: &Node) {
    let [read, written] =
        [DramReads, DramWrites].map(|lines| 64.0 * node.total(lines) as f64 / node.seconds());
    if matches!(node.spec().chip, Chip::Zen2 | Chip::Zen3) {
        // Four counters see half of the channels.
        let row = metric(report, "dram_bandwidth");
        assert_eq!(row.quality, Quality::Estimated);
        assert!((row.value.unwrap() / (read + written) - 1.0).abs() < 0.01, "{row:?}");
    } else {
        assert_metric(report, "dram_read_bandwidth", read);
        assert_metric(report, "dram_write_bandwidth", written);
    }
}

fn assert_flops_and_evictions(report: &Report, node: &Node) {
    assert_metric(report, "flops", node.flops() as f64 / node.seconds());
    if publishes_evictions(node.spec().chip) {
        let evictions: u64 =
            [ModifiedEvictions, ExclusiveEvictions, SharedEvictions].map(|it| node.total(it)).iter().sum();
        assert_metric(report, "sf_eviction_rate", evictions as f64 / node.seconds());
    }
}

/// Energy wraps several times in these two hours.
fn metrics_equal_what_was_delivered(chip: Chip) {
    for backend in BACK_ENDS {
        let node = Node::new(small(chip));
        let loads = [Load::stream(), Load::idle(), Load::dgemm(), Load::snoop_conflict()];
        let report = record(&node, &profile("flops", backend), &loads.map(|load| (load, 30 * MINUTE)))
            .report(By::Node);
        assert_bandwidth(&report, &node);
        assert_flops_and_evictions(&report, &node);
        assert_metric(&report, "ipc", node.total(Instructions) as f64 / node.total(Cycles) as f64);
        let (package, dram) = node.joules();
        assert_metric(&report, "package_energy", package);
        if chip == Chip::GraniteRapids {
            // Real parts have given unlikely values, so this one may carry a doubt.
            assert!((metric(&report, "dram_energy").value.unwrap() - dram.unwrap()).abs() < 1e-5);
        } else if let Some(dram) = dram {
            assert_metric(&report, "dram_energy", dram);
        }
    }
}
on_every_model!(metrics_equal_what_was_delivered);

/// Every programmable counter passes 2^48, where a UMC's would stick.
fn counts_survive_wraps_of_48_bits(chip: Chip) {
    let node = Node::new(Spec { sockets: 1, cores: 2, slices: 2, ..small(chip) });
    let fast = [DramReads, DramWrites, ExclusiveEvictions].map(|quantity| (quantity, 1.1e9));
    let load = Load { exact: fast.to_vec(), ..Load::dgemm() };
    let wanted = ["flops", "dram_bandwidth"]
        .into_iter()
        .chain(publishes_evictions(chip).then_some("sf_eviction_rate"));
    let request = Request { metrics: wanted.map(str::to_owned).collect(), ..Request::default() };
    let settings = Settings { request, backend: BackendChoice::Direct, ..Settings::default() };
    let report = record(&node, &settings, &vec![(load, 24 * 60 * MINUTE); 7]).report(By::Node);
    assert!(node.delivered(DramReads)[0].2 > 2 << 48);
    assert_bandwidth(&report, &node);
    assert_flops_and_evictions(&report, &node);
}
on_every_model!(counts_survive_wraps_of_48_bits);

fn every_profile_opens_and_counts_soundly(chip: Chip) {
    for (name, backend) in
        Profile::builtin_names().into_iter().flat_map(|name| BACK_ENDS.map(|it| (name, it)))
    {
        let node = Node::new(Spec { cores: 2, slices: 2, ..small(chip) });
        let report = record(&node, &profile(name, backend), &[(Load::dgemm(), MINUTE)]).report(By::Node);
        assert!(report.simulated && !report.counters.is_empty(), "{name} on {backend}");
        for row in &report.counters {
            let worst = match (row.group.unit, row.group.label.as_str()) {
                // Polled on a thread of its own, so it may not have been read yet.
                (Unit::Net, _) => Quality::Invalid,
                // The kernel offers only some of these.
                (Unit::Package | Unit::Ubox, _) | (_, "PKG_THROTTLED") if backend == BackendChoice::Perf => {
                    Quality::Invalid
                }
                (_, "DRAM_ENERGY") if chip == Chip::GraniteRapids => Quality::Estimated,
                (_, event) if event == "TOPDOWN.SLOTS" || event.starts_with("PERF_METRICS") => {
                    Quality::Estimated
                }
                (_, event) if event.contains("SF_EVICTION") && !publishes_evictions(chip) => {
                    Quality::Estimated
                }
                _ => Quality::Ok,
            };
            assert!(row.figure.quality <= worst, "{name} on {backend}: {row:?}");
        }
    }
}
on_every_model!(every_profile_opens_and_counts_soundly);

#[test]
fn evictions_by_an_unpublished_code_are_estimates() {
    let node = Node::new(small(Chip::SapphireRapids));
    let settings = profile("default", BackendChoice::Direct);
    let report = record(&node, &settings, &[(Load::stream(), MINUTE)]).report(By::Node);
    let row = metric(&report, "sf_eviction_rate");
    assert!(row.quality == Quality::Estimated && row.value > Some(1e5), "{row:?}");
}

#[test]
fn an_unknown_cpu_runs_on_perf_with_the_kernels_names() {
    let node = Node::new(small(Chip::Unknown));
    let report = record(&node, &profile("default", BackendChoice::Auto), &[(Load::stream(), 60 * MINUTE)])
        .report(By::Node);
    assert_bandwidth(&report, &node);
    assert_metric(&report, "ipc", node.total(Instructions) as f64 / node.total(Cycles) as f64);
    assert_metric(&report, "package_energy", node.joules().0);
    assert_eq!(node.accesses().msr_writes + node.accesses().stores, 0);
}
