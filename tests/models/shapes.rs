//! Nodes of other shapes, and with less access.

use hwtally_hw::topology;
use hwtally_model::{CpuList, Quality, Sequence};
use hwtally_query::{By, Selector};
use hwtally_sampler::{BackendChoice, Settings, survey};
use hwtally_sim::{Chip, DevMem, Load, Node, Numbering, Quantity, Spec};

use crate::{
    on_every_model,
    session::{
        BACK_ENDS, MINUTE, assert_metric, counts, delivered, events, metric, profile, record, record_while,
        small,
    },
    units::witnesses,
};

#[track_caller]
pub fn assert_each_instance(spec: Spec, backend: BackendChoice) {
    let (node, witnesses) = (Node::new(spec.clone()), witnesses(spec.chip));
    let names: Vec<_> = witnesses.iter().map(|(event, _)| *event).collect();
    let report = record(&node, &events(&names, backend), &[(Load::stream(), MINUTE)]).report(By::Instance);
    for (event, quantity) in witnesses {
        assert_eq!(counts(&report, event), delivered(&node, quantity), "{event} on {backend} in {spec:?}");
    }
}

fn any_shape_is_discovered(chip: Chip) {
    let shapes = [
        Spec { sockets: 1, smt: false, ..small(chip) },
        Spec { sockets: 4, reversed_buses: true, numbering: Numbering::Interleaved, ..small(chip) },
        Spec { clusters: 2, segment_per_socket: true, numbering: Numbering::SiblingsAdjacent, ..small(chip) },
    ];
    for spec in shapes {
        BACK_ENDS.into_iter().for_each(|backend| assert_each_instance(spec.clone(), backend));
    }
}
on_every_model!(any_shape_is_discovered);

fn what_the_kernel_refuses_is_counted_another_way(chip: Chip) {
    assert_each_instance(Spec { dev_mem: DevMem::Strict, ..small(chip) }, BackendChoice::Direct);
    assert_each_instance(Spec { dev_mem: DevMem::Absent, ..small(chip) }, BackendChoice::Auto);
    assert_each_instance(Spec { lockdown: true, ..small(chip) }, BackendChoice::Auto);
    assert_each_instance(Spec { nmi_watchdog: true, ..small(chip) }, BackendChoice::Auto);
}
on_every_model!(what_the_kernel_refuses_is_counted_another_way);

/// The allowlist that the survey asks for is enough, and a sample's MSRs then take one call.
fn msr_safe_serves_a_user_without_root(chip: Chip) {
    let (event, quantity) = witnesses(chip)[1];
    let settings = events(&[event, "PKG_ENERGY"], BackendChoice::Direct);
    let needed = survey(Node::new(small(chip)), &settings).unwrap().allowlist;
    let allowlist = needed.iter().map(|(msr, mask)| format!("{msr:#x} {mask:#x}\n")).collect();
    let spec = Spec { root: false, msr_safe: Some(allowlist), ..small(chip) };
    let calls = [1, 11].map(|samples| {
        let node = Node::new(spec.clone());
        let report =
            record(&node, &settings, &vec![(Load::stream(), MINUTE / 60); samples]).report(By::Instance);
        assert_eq!(counts(&report, event), delivered(&node, quantity));
        node.accesses().system_calls
    });
    // The others read which CPUs are online, and re-read the controls.
    assert!(calls[1] - calls[0] <= 10 * 3, "{calls:?}");
}
on_every_model!(msr_safe_serves_a_user_without_root);

fn read_bandwidth(spec: Spec) -> (f64, hwtally_query::Report) {
    let node = Node::new(spec);
    let report = record(&node, &profile("default", BackendChoice::Direct), &[(Load::stream(), MINUTE)])
        .report(By::Node);
    (64.0 * node.total(Quantity::DramReads) as f64 / 60.0, report)
}

fn chips_with_channels() -> impl Iterator<Item = Chip> {
    Chip::all().filter(|chip| !matches!(chip, Chip::Unknown | Chip::Zen2 | Chip::Zen3))
}

#[test]
fn a_garbage_channel_never_enters_a_total() {
    for chip in chips_with_channels() {
        let (delivered, report) = read_bandwidth(Spec { garbage_channels: vec![(1, 2)], ..small(chip) });
        let row = metric(&report, "dram_read_bandwidth");
        assert!(row.value.is_some_and(|value| (value / delivered - 1.0).abs() < 1e-9), "{chip:?}: {row:?}");
    }
}

#[test]
fn a_hidden_channel_makes_the_total_partial() {
    for chip in chips_with_channels().filter(|chip| !chip.is_amd()) {
        // No other socket gives away the second pair.
        for hidden_channels in [vec![(1, 2)], vec![(0, 2), (1, 2)]] {
            let (_, report) = read_bandwidth(Spec { hidden_channels, ..small(chip) });
            let row = metric(&report, "dram_read_bandwidth");
            assert_eq!(row.quality, Quality::Partial, "{chip:?}: {row:?}");
        }
    }
}

#[test]
fn eight_sockets_and_1024_cpus() {
    let node = Node::new(Spec::named("eight-sockets").unwrap());
    let recorded = record(&node, &Settings::default(), &[(Load::stream(), MINUTE)]);
    let instructions = counts(&recorded.report(By::Instance), "INST_RETIRED.ANY");
    assert_eq!((instructions.len(), instructions), (1024, delivered(&node, Quantity::Instructions)));
    let report = recorded.report(By::Node);
    assert_metric(&report, "dram_read_bandwidth", 64.0 * node.total(Quantity::DramReads) as f64 / 60.0);
    assert_metric(&report, "package_energy", node.joules().0);
}

#[test]
fn no_node_total_is_ok_without_one_of_the_sockets() {
    for (chip, backend) in [Chip::SkylakeSp, Chip::SapphireRapids, Chip::Zen4]
        .into_iter()
        .flat_map(|chip| BACK_ENDS.map(|backend| (chip, backend)))
    {
        for (name, goes_offline) in ["default", "energy"].into_iter().flat_map(|it| [(it, false), (it, true)])
        {
            let node = Node::new(small(chip));
            let second: CpuList = topology::discover(&*node).unwrap().cpus_of(1).map(|cpu| cpu.id).collect();
            let excluded = if goes_offline { CpuList::default() } else { second.clone() };
            let loads = [0, 1, 2].map(|_| (Load::stream(), MINUTE));
            let settings = Settings { excluded, ..profile(name, backend) };
            let recorded = record_while(&node, &settings, &loads, |load| {
                second.iter().filter(|_| goes_offline).for_each(|cpu| node.set_online(cpu, load == 2));
            });
            let report = recorded.report_of(Selector::Samples(Sequence(1), Sequence(2)), By::Socket);
            let unread = report.counters.iter().filter(|row| row.figure.quality == Quality::Invalid);
            let unread: Vec<_> = unread.map(|row| &row.group).filter(|it| !it.unit.is_per_cpu()).collect();
            assert!(unread.iter().any(|group| group.socket == Some(1)), "{chip:?} {backend} {name}");
            for total in report.summary.iter().filter(|row| row.group.socket.is_none()) {
                let is_short = unread.iter().any(|group| group.event == total.group.event);
                assert!(
                    !is_short || total.figure.quality >= Quality::Partial,
                    "{chip:?} {backend} {total:?}"
                );
            }
        }
    }
}
