//! What later processors do differently.

use hwtally_hw::{Access, Machine, identity, topology};
use hwtally_sim::{Chip, Node, Quantity, Spec};

use crate::{SECOND, delivered, msrs, reasons};

#[test]
fn every_name_gives_a_node_that_states_its_tsc_rate() {
    for name in Node::names() {
        let node = Node::new(Spec::named(name).unwrap());
        let before = node.tsc().unwrap();
        node.advance(SECOND);
        assert_eq!(identity::tsc_hz(&*node).unwrap(), (node.tsc().unwrap() - before) as f64, "{name}");
    }
    assert_eq!(topology::online(&*Node::named("eight-sockets").unwrap()).unwrap().to_string(), "0-1023");
}

#[test]
fn the_bit_that_freezes_an_ice_lake_box_wipes_a_sapphire_rapids_box() {
    for (chip, control, selector, left) in
        [(Chip::IceLakeSp, 0xF0A, 0xF0B, 0x40_0350), (Chip::SapphireRapids, 0x2120, 0x2122, 0)]
    {
        let node = Node::new(Spec::of(chip));
        let socket = msrs(&node, 0);
        socket.write(selector, 0x40_0350).unwrap();
        socket.write(control, 0x100).unwrap();
        assert_eq!(node.registers("cha.0.18.ctl0")[0].1, left);
    }
}

#[test]
fn the_table_lists_channels_where_a_real_sapphire_rapids_has_them() {
    let node = Node::new(Spec::of(Chip::SapphireRapids));
    let table = node.map(0xD000_0000, 0x8_0000, Access::Read).unwrap();
    let global = table.load64(0).unwrap() as usize;
    let records = (1..=global >> 16).map(|slot| slot * (global >> 8 & 0xFF) * 8);
    let channels = records.filter(|at| table.load64(at + 16).unwrap() & 0xFFFF == 6);
    let addresses: Vec<_> = channels.map(|at| table.load64(at + 8).unwrap()).collect();
    assert_eq!(addresses[..4], [0xC8AA_2800, 0xC8AA_A800, 0xC8B2_2800, 0xC8B2_A800]);
    assert_eq!(addresses[7..], [0xC8C2_A800]);
}

#[test]
fn perf_metrics_holds_fractions_of_the_slots() {
    let node = Node::new(Spec::of(Chip::IceLakeSp));
    let cpu = msrs(&node, 0);
    cpu.write(0x38D, 0x3000).unwrap();
    cpu.write(0x38F, 1 << 48 | 1 << 35).unwrap();
    node.advance(SECOND);
    assert_eq!(cpu.read(0x329).unwrap().to_le_bytes(), [12, 10, 19, 214, 0, 0, 0, 0]);
}

#[test]
fn amd_flops_need_the_global_enable_and_the_merge_event() {
    let node = Node::new(Spec::of(Chip::Zen4));
    let [whole, unmerged, disabled] = [0, 1, 2].map(|cpu| msrs(&node, cpu));
    [&whole, &unmerged, &disabled].iter().for_each(|cpu| cpu.write(0xC001_0200, 0x43_1F03).unwrap());
    [&whole, &disabled].iter().for_each(|cpu| cpu.write(0xC001_0202, 0xF_0040_00FF).unwrap());
    [&whole, &unmerged].iter().for_each(|cpu| cpu.write(0xC000_0301, 3).unwrap());
    node.advance(SECOND);
    assert_eq!(whole.read(0xC001_0201).unwrap(), delivered(&node, Quantity::Flops, 0, 0));
    assert!(unmerged.read(0xC001_0201).unwrap() < delivered(&node, Quantity::Flops, 0, 1));
    assert_eq!(disabled.read(0xC001_0201).unwrap(), 0);
}

#[test]
fn active_umcs_are_packed_and_saturate() {
    let node = Node::new(Spec { hidden_channels: vec![(0, 0)], ..Spec::of(Chip::Zen5) });
    let socket = msrs(&node, 0);
    socket.write(0xC001_0800, 0x8000_010A).unwrap();
    node.advance(SECOND);
    assert_eq!(socket.read(0xC001_0801).unwrap(), delivered(&node, Quantity::DramReads, 0, 1));
    node.advance(100 * 86_400 * SECOND);
    assert_eq!(socket.read(0xC001_0801).unwrap(), (1 << 49) - 1);
    assert!(reasons(&node).is_empty());
}

#[test]
fn lines_spread_over_slices_as_mccalpin_measured() {
    let node = Node::new(Spec::of(Chip::SkylakeSp));
    (0..512).for_each(|line| node.touch_line(0x4_2000_8000 + 64 * line, 1));
    let counts: Vec<_> = (0..24).map(|cha| delivered(&node, Quantity::SliceMisses, 0, cha)).collect();
    assert_eq!(counts, [[21; 8], [21; 8], [22; 8]].concat());
}
