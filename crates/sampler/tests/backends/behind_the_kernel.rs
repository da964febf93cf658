//! Tools that write to the registers of a unit which the kernel programs for us.

use hwtally_events::EVICTION_WITNESS;
use hwtally_model::{Flag, Unit};
use hwtally_sampler::{Sampler, Settings};
use hwtally_sim::{Chip, Node, PerfStat, Quantity, Spec};

use crate::{
    auto::{CAS_READS, CAS_WRITES},
    rig::*,
};

const WRITES: &str = "UNC_M_CAS_COUNT.WR";
const ENABLE: u64 = 1 << 22;

#[test]
fn every_kind_of_control_is_watched_left_alone_and_counted_again() {
    let lookups = "cha/event=0x35,umask=0x21,name=TOR/";
    let meddling = [
        ("core.1.ctl0", 0x43_00C4, 1, "event selector (MSR 0x186) of CPU 1 to 0x4300c4"),
        ("core.1.fixed_ctrl", 0x2, 1, "fixed-counter control (MSR 0x38d) of CPU 1"),
        ("core.1.global_ctrl", 0, 2, "global control (MSR 0x38f) of CPU 1"),
        ("cha.0.1.box_ctl", 0x100, 2, "box control (MSR 0xe10) of cha 1 of socket 0"),
        ("cha.0.1.filter1", 0x40433, 1, "filter (MSR 0xe16) of cha 1 of socket 0"),
        ("imc.1.4.ctl0", ENABLE | CAS_WRITES, 1, "event selector (offset 0xd8) of imc 4 of socket 1"),
    ];
    for (register, value, spoilt, words) in meddling {
        let mut rig =
            Rig::on(Node::new(small()), &by_default(&[INSTRUCTIONS, FILLS, EVICTIONS, lookups, READS]));
        rig.mark_after(1.0);
        rig.node.poke(register, value);
        (0..3).for_each(|_| rig.mark_after(1.0));
        assert_eq!(
            (rig.amiss().len(), rig.value_of(register)),
            (spoilt, value),
            "{register}: {:?}",
            rig.amiss()
        );
        assert!(rig.doubts[0].detail.contains(words), "{:?}", rig.doubts);
        rig.node.poke(register, 0);
        rig.ticks(7);
        assert_eq!((rig.amiss(), rig.writes()), (vec![], 0), "{register}");
        [INSTRUCTIONS, FILLS, EVICTIONS, "TOR", READS]
            .iter()
            .for_each(|it| rig.assert_good_seconds_are_right(it));
    }
}

#[test]
fn a_takeover_is_found_on_every_model_and_marked_back_to_the_last_check() {
    for spec in every_model() {
        let (core, memory, foreign) = match spec.chip {
            Chip::Zen2 | Chip::Zen3 => ("core.1.ctl?", "df.1.*.ctl?", ENABLE | 0x3847),
            Chip::Zen4 | Chip::Zen5 => ("core.1.ctl?", "umc.1.3.ctl?", 1 << 31 | 0x05),
            _ => ("core.1.global_ctrl", "imc.1.3.ctl?", ENABLE | 0x01),
        };
        let mut rig = Rig::on(Node::new(spec.clone()), &by_default(&[]));
        rig.mark_after(1.0);
        rig.node.poke(core, if spec.chip.is_amd() { 0x43_00C2 } else { 0 });
        rig.node.poke(memory, foreign);
        rig.ticks(40);
        let units = Vec::from_iter(rig.flagged().into_iter().map(|column| rig.header.series[column].unit));
        assert!(
            units.contains(&Unit::Core) && units.iter().any(|unit| *unit != Unit::Core),
            "{:?}",
            spec.chip
        );
        for series in rig
            .header
            .series
            .iter()
            .filter(|it| matches!(it.unit, Unit::Core | Unit::Imc | Unit::Df | Unit::Umc))
        {
            rig.assert_good_seconds_are_right(&series.label);
        }
    }
}

#[test]
fn a_takeover_is_found_on_a_cpu_that_has_only_just_come_online() {
    let node = Node::new(Spec { offline: vec![95], ..Spec::of(Chip::SkylakeSp) });
    let mut rig = Rig::on(node, &by_default(&[FILLS]));
    rig.node.set_online(95, true);
    rig.ticks(1);
    rig.node.poke("core.95.ctl0", 0x43_00C4);
    rig.ticks(40);
    let column = rig.columns(FILLS)[95];
    assert!(
        rig.history(column)[1..].iter().all(|&flag| flag == Flag::TAKEN_OVER),
        "{:?}",
        rig.history(column)
    );
}

#[test]
fn a_tool_that_puts_our_events_on_each_others_counters_is_not_taken_for_the_kernel() {
    let mut rig = Rig::on(Node::new(small()), &by_default(&[READS, WRITES]));
    rig.ticks(3);
    rig.node.poke("imc.0.0.ctl0", ENABLE | CAS_WRITES);
    rig.node.poke("imc.0.0.ctl1", ENABLE | CAS_READS);
    rig.node.poke("imc.0.0.ctr?", 0);
    rig.ticks(12);
    assert_eq!(
        Vec::from_iter(rig.amiss().iter().map(|it| (it.0, it.2))),
        [READS, WRITES].map(|it| (it, Flag::TAKEN_OVER))
    );
    rig.assert_good_seconds_are_right(WRITES);
}

#[test]
fn a_tool_that_was_there_first_is_left_alone_until_it_goes() {
    let tools: [&[(&str, u64)]; 2] = [
        // It fills the memory channels, and leaves the cores to perf.
        &[("imc.*.ctl?", ENABLE | CAS_WRITES)],
        // It shows on the cores, so its one counter of each channel is no perf user's either.
        &[("core.*.ctl0", 0x43_00C4), ("core.*.fixed_ctrl", 0x222), ("imc.*.ctl0", ENABLE | CAS_WRITES)],
    ];
    for (writes, held_back) in tools.into_iter().zip([12, 8 + 12]) {
        let node = Node::new(small());
        writes.iter().for_each(|&(registers, value)| node.poke(registers, value));
        let mut rig = Rig::on(node, &by_default(&[INSTRUCTIONS, READS, EVICTIONS, "page-faults"]));
        rig.ticks(6);
        assert!(rig.amiss().len() == held_back && rig.amiss().iter().all(|it| it.2 == Flag::TAKEN_OVER));
        assert!(rig.doubts[0].detail.contains("--force"), "{:?}", rig.doubts);
        for &(registers, value) in writes {
            assert!(rig.node.registers(registers).iter().all(|(_, now)| *now == value), "{registers}");
            rig.node.poke(registers, 0);
        }
        rig.ticks(6);
        assert_eq!(rig.amiss(), []);
        let (counts, delivered) =
            (rig.counts(rig.column(READS, 0, 0)), rig.node.delivered(Quantity::DramReads));
        assert!(counts[11].unwrap().abs_diff(delivered[0].2 / 12) <= 1);
    }
}

#[test]
fn force_starts_over_a_tool_and_a_perf_user_needs_none() {
    let node = Node::new(small());
    node.poke("imc.*.ctl?", ENABLE | CAS_WRITES);
    let beside = Node::new(small());
    let stat = PerfStat::system_wide(beside.kernel(), "uncore_imc", &[CAS_WRITES]);
    for (node, force) in [(node, true), (beside, false)] {
        let mut rig = Rig::on(node, &Settings { force, ..by_default(&[READS]) });
        rig.mark_after(1.0);
        assert_eq!(rig.total(READS), rig.node.total(Quantity::DramReads));
    }
    assert_eq!(stat.wrong_counts(), []);
}

#[test]
fn a_counter_that_is_switched_off_is_found_at_once_however_many_boxes_there_are() {
    for (settings, register) in
        [(by_default(&[EVICTIONS]), "cha.3.20.ctl0"), (counting(&[EVICTIONS]), "cha.3.20.ctl3")]
    {
        let mut rig = Rig::on(Node::new(Spec { sockets: 4, ..Spec::of(Chip::SkylakeSp) }), &settings);
        rig.mark_after(1.0);
        rig.ticks(2);
        rig.node.poke(register, 0);
        rig.ticks(1);
        assert_eq!(rig.amiss().len(), 1, "{register}");
        rig.ticks(9);
        assert_eq!(rig.amiss(), [], "{register}");
        rig.assert_good_seconds_are_right(EVICTIONS);
    }
}

#[test]
fn a_reset_is_no_wrap() {
    let mut rig = Rig::on(Node::new(small()), &by_default(&[INSTRUCTIONS, READS]));
    rig.ticks(2);
    rig.node.poke("core.1.fixed0", 0);
    rig.node.poke("imc.0.2.ctr0", 0);
    rig.ticks(2);
    for column in [rig.column(INSTRUCTIONS, 0, 1), rig.column(READS, 0, 2)] {
        assert_eq!(rig.history(column), [Flag::OK, Flag::OK, Flag::IMPLAUSIBLE, Flag::OK]);
    }
    assert_eq!(rig.flagged().len(), 2);
}

#[test]
fn a_frozen_socket_is_noticed() {
    for (chip, freeze, thaw) in
        [(Chip::SkylakeSp, 1 << 63, 1 << 61), (Chip::SapphireRapids, 1, 0), (Chip::GraniteRapids, 1, 0)]
    {
        let node = Node::new(Spec { cores: 2, slices: 3, ..Spec::of(chip) });
        let mut rig = Rig::on(node, &by_default(&[INSTRUCTIONS, "cha/event=0x3d,umask=2,name=E/"]));
        rig.ticks(3);
        rig.node.poke("*.1.*.global_ctl", freeze);
        rig.ticks(2);
        assert!(rig.doubts[0].detail.contains("froze the uncore of socket 1"), "{:?}", rig.doubts);
        assert_eq!(
            Vec::from_iter(
                rig.amiss().iter().map(|it| (it.0, it.1.socket)).filter(|it| it.0 != EVICTION_WITNESS)
            ),
            [("E", Some(1)); 3],
            "{chip:?}"
        );
        rig.node.poke("*.1.*.global_ctl", thaw);
        rig.ticks(2);
        assert_eq!((rig.amiss(), rig.writes()), (vec![], 0));
        rig.assert_good_seconds_are_right("E");
    }
}

#[test]
fn a_freeze_is_noticed_in_a_unit_that_the_kernel_leaves_to_us() {
    let node = Node::new(small());
    node.kernel().unload("uncore_imc");
    let mut rig = Rig::on(node, &by_default(&[READS]));
    rig.ticks(3);
    rig.node.poke("ubox.1.0.global_ctl", 1 << 63);
    rig.ticks(1);
    assert_eq!((rig.amiss().len(), rig.node.written_units()), (6, ["imc"].into()));
}

#[test]
fn a_forced_direct_run_is_survived() {
    let mut rig = Rig::on(Node::new(small()), &by_default(&[INSTRUCTIONS, READS]));
    rig.mark_after(1.0);
    let all_four = [INSTRUCTIONS, READS, WRITES, "UNC_M_ACT_COUNT.ALL", "UNC_M_PRE_COUNT.PAGE_MISS"];
    let rival = Sampler::open(rig.node.clone(), &Settings { force: true, ..counting(&all_four) }).unwrap();
    rig.ticks(6);
    assert_eq!(rig.amiss().len(), 12, "{:?}", rig.amiss());
    rival.close().unwrap();
    rig.ticks(7);
    assert_eq!(rig.amiss(), []);
    [INSTRUCTIONS, READS].iter().for_each(|event| rig.assert_good_seconds_are_right(event));
}
