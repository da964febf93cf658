//! Parts and kernels that differ from their kin in a way that would make a total wrong.

use hwtally_model::{Flag, Unit};
use hwtally_sampler::{BackendChoice, Settings};
use hwtally_sim::{Chip, Load, Node, Quantity, Spec};

use crate::rig::*;

fn small_of(chip: Chip) -> Spec {
    Spec { cores: 2, slices: 2, ..Spec::of(chip) }
}

fn through_perf(events: &[&str]) -> Settings {
    Settings { backend: BackendChoice::Perf, ..counting(events) }
}

fn after_a_second(spec: Spec, settings: &Settings) -> Rig {
    let mut rig = Rig::on(Node::new(spec), settings);
    rig.mark_after(1.0);
    rig
}

#[test]
fn xeon_max_counts_hbm_apart_from_ddr_and_its_kin_miss_nothing() {
    for settings in [by_default(&[]), counting(&[])] {
        let rig = after_a_second(Spec { hbm: true, ..small_of(Chip::SapphireRapids) }, &settings);
        let (hbm, ddr) = (rig.node.total(Quantity::HbmReads), rig.node.total(Quantity::DramReads));
        assert_eq!((rig.total("UNC_MCHBM_CAS_COUNT.RD"), rig.total(READS)), (hbm, ddr));
        assert!(hbm > 0 && rig.amiss().is_empty(), "{:?}", rig.amiss());
        rig.close();
        let rig = after_a_second(small_of(Chip::SapphireRapids), &settings);
        assert!(rig.header.series.iter().all(|series| series.unit != Unit::Hbm));
        assert!(!format!("{:?}", rig.header.notes).to_lowercase().contains("hbm"), "{:?}", rig.header.notes);
    }
}

#[test]
fn sierra_forest_counts_both_sub_channels_though_the_kernel_names_one() {
    let spec = Spec { cores: 2, slices: 2, ..Spec::named("sierra-forest").unwrap() };
    let rig = after_a_second(spec, &by_default(&[]));
    let reads = rig.total("cas_count_read_sch0") + rig.total("cas_count_read_sch1");
    assert_eq!(reads, rig.node.total(Quantity::DramReads));
}

#[test]
fn a_channel_in_ice_lakes_third_slot_is_counted() {
    let rig =
        after_a_second(Spec { third_channel_slot: true, ..small_of(Chip::IceLakeSp) }, &by_default(&[READS]));
    assert_eq!((rig.total(READS), rig.amiss()), (rig.node.total(Quantity::DramReads), vec![]));
}

#[test]
fn amds_package_meter_counts_once_though_the_kernel_lists_it_for_each_chiplet() {
    let node = Node::new(small_of(Chip::Zen4));
    node.set_file("sys/bus/event_source/devices/power/cpumask", "0-3\n");
    let mut rig = Rig::on(node, &through_perf(&["PKG_ENERGY"]));
    rig.mark_after(1.0);
    assert_eq!((rig.columns("PKG_ENERGY").len(), rig.amiss()), (2, vec![]));
}

#[test]
fn an_old_kernels_dram_energy_is_doubted_on_sapphire_rapids() {
    for (release, is_doubted) in [("5.15.0-91-generic\n", true), ("6.1.0\n", false)] {
        let node = Node::new(small_of(Chip::SapphireRapids));
        node.set_file("proc/sys/kernel/osrelease", release);
        let rig = Rig::on(node, &through_perf(&["DRAM_ENERGY"]));
        assert_eq!(
            rig.header.series[rig.columns("DRAM_ENERGY")[0]].caveat.is_some(),
            is_doubted,
            "{release}"
        );
    }
}

#[test]
fn each_amd_socket_is_asked_for_its_own_memory_controllers() {
    let spec = Spec { hidden_channels: vec![(0, 3), (0, 4)], ..small_of(Chip::Zen4) };
    let rig = after_a_second(spec, &counting(&["UMC_CAS_CMD.RD"]));
    let of_second = |&(socket, ..): &(u32, u32, u64)| socket == 1;
    for (socket, channel, total) in rig.node.delivered(Quantity::DramReads).into_iter().filter(of_second) {
        assert_eq!(rig.counts(rig.column("UMC_CAS_CMD.RD", socket, channel)), [Some(total)]);
    }
    rig.close();
}

#[test]
fn a_listed_channel_keeps_its_number_when_an_earlier_one_is_hidden() {
    let spec = Spec { hidden_channels: vec![(1, 2)], ..small_of(Chip::SapphireRapids) };
    let rig = after_a_second(spec, &counting(&[READS]));
    for (socket, channel, total) in rig.node.delivered(Quantity::DramReads) {
        let expected = ((socket, channel) != (1, 2)).then_some(total);
        assert_eq!(rig.counts(rig.column(READS, socket, channel)), [expected], "{socket} {channel}");
    }
}

#[test]
fn the_watchdogs_counter_is_left_free_on_a_cpu_that_comes_online_later() {
    let spec = Spec { nmi_watchdog: true, offline: vec![7], ..small() };
    let mut rig = Rig::on(Node::new(spec), &counting(&[INSTRUCTIONS, CYCLES]));
    rig.node.set_online(7, true);
    rig.tick_after(1.0);
    rig.header = rig.sampler.take_new_header().unwrap();
    rig.mark_after(1.0);
    assert_eq!(rig.history(rig.column(CYCLES, 1, 7)), [Flag::HOTPLUG, Flag::OK]);
    rig.close();
}

#[test]
fn sapphire_rapids_evictions_are_withdrawn_while_the_published_snoops_contradict_them() {
    use Quantity::{ExclusiveEvictions, ModifiedEvictions, SharedEvictions, SnoopsOfEvictions};
    let states = ["UNC_CHA_SF_EVICTION.M_STATE", EVICTIONS, "UNC_CHA_SF_EVICTION.S_STATE"];
    let mut rig = after_a_second(small_of(Chip::SapphireRapids), &by_default(&states));
    for silent in [&[ModifiedEvictions, ExclusiveEvictions, SharedEvictions][..], &[SnoopsOfEvictions], &[]] {
        rig.node.set_load(Load { exact: silent.iter().map(|&it| (it, 0.0)).collect(), ..Load::stream() });
        rig.tick_after(1.0);
    }
    let history = rig.history(rig.column(EVICTIONS, 0, 0));
    assert_eq!(history, [Flag::OK, Flag::CONTRADICTED, Flag::CONTRADICTED, Flag::OK]);
}

#[test]
fn granite_rapids_says_which_evictions_are_experimental() {
    for (event, is_said) in [(EVICTIONS, true), ("UNC_CHA_SF_EVICTION.M_STATE", false)] {
        let rig = after_a_second(small_of(Chip::GraniteRapids), &by_default(&[event]));
        assert_eq!(rig.header.notes.iter().any(|note| note.contains("experimental")), is_said);
    }
}

#[test]
fn a_umc_event_is_reopened_before_it_sticks_and_is_not_ok_if_it_did() {
    let mut rig = Rig::on(Node::new(small_of(Chip::Zen4)), &through_perf(&["UMC_CAS_CMD.RD"]));
    let per_second = 5e8;
    rig.node.set_load(Load { exact: vec![(Quantity::DramReads, per_second)], ..Load::stream() });
    let (column, day) = (rig.column("UMC_CAS_CMD.RD", 0, 0), 86_400.0);
    (0..20).for_each(|_| rig.tick_after(day));
    let counted = rig.samples[20].values[column] - rig.samples[0].values[column];
    assert!(
        counted > 3 << 48 && (counted as f64 / (20.0 * day * per_second) - 1.0).abs() < 1e-6,
        "{counted}"
    );
    rig.tick_after(7.0 * day);
    assert_eq!(rig.history(column).last(), Some(&Flag::STUCK));
}
