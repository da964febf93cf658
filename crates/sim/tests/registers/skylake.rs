use hwtally_hw::{Access, Machine, identity, topology};
use hwtally_sim::{Chip, Load, Node, Numbering, Quantity, Spec};

use crate::{SECOND, delivered, msrs, reasons};

fn skylake() -> std::sync::Arc<Node> {
    Node::new(Spec::of(Chip::SkylakeSp))
}

#[test]
fn the_shape_shows_in_sysfs_and_cpuid() {
    let spec =
        Spec { sockets: 4, cores: 6, clusters: 2, numbering: Numbering::Interleaved, ..skylake().spec() };
    let node = Node::new(spec);
    let topology = topology::discover(&*node).unwrap();
    assert_eq!((topology.cpus.len(), topology.sockets().len()), (48, 4));
    let cpu = topology.cpu(37).unwrap();
    assert_eq!((cpu.socket, cpu.core, cpu.l3, cpu.numa_node), (1, 3, Some(1), Some(3)));
    let identity = identity::identify(&*node).unwrap();
    assert_eq!((identity.family, identity.model, identity.stepping), (6, 0x55, 4));
    assert_eq!(identity::tsc_hz(&*node).unwrap(), 2.1e9);
    assert!(node.list("sys/bus/pci/devices").unwrap().contains(&"0001:ae:0a.2".to_owned()));
}

#[test]
fn a_core_counter_needs_both_its_enables() {
    let node = skylake();
    let cpu = msrs(&node, 30);
    cpu.write(0x38D, 0x333).unwrap();
    cpu.write(0x186, 0x43_00C0).unwrap();
    node.advance(SECOND);
    assert_eq!(cpu.read(0xC1).unwrap(), delivered(&node, Quantity::Instructions, 1, 30));
    assert_eq!(cpu.read(0x309).unwrap(), 0);
    let changed: Vec<_> = node.changed_controls().into_iter().map(|control| control.register).collect();
    assert_eq!(changed, ["core.30.ctl0", "core.30.fixed_ctrl"]);
}

#[test]
fn a_cha_stops_while_its_box_or_its_socket_is_frozen() {
    let node = skylake();
    let socket = msrs(&node, 0);
    socket.write(0xE31, 0x40_0000).unwrap();
    for (control, freeze, thaw) in [(0xE30, 0x100, 0), (0x700, 1 << 63, 1 << 61)] {
        socket.write(control, freeze).unwrap();
        node.advance(SECOND);
        socket.write(control, thaw).unwrap();
        node.advance(SECOND);
    }
    assert_eq!(socket.read(0xE38).unwrap(), 2 * 2_400_000_000);
}

#[test]
fn a_channel_is_the_same_through_sysfs_and_ecam_and_wraps_at_48_bits() {
    let node = Node::new(Spec { near_wrap: true, ..skylake().spec() });
    let config = node.open("sys/bus/pci/devices/0000:ae:0c.6/config", Access::ReadWrite).unwrap();
    config.write_at(&0x40_0304_u32.to_le_bytes(), 0xD8).unwrap();
    node.advance(3600 * SECOND);
    let mapped = node.map(0x8AE6_6000, 4096, Access::Read).unwrap();
    let count = u64::from(mapped.load32(0xA4).unwrap()) << 32 | u64::from(mapped.load32(0xA0).unwrap());
    assert_eq!(count, delivered(&node, Quantity::DramReads, 1, 4) - 16);
    assert_eq!(mapped.load32(0), Some(0x2046_8086));
}

#[test]
fn mistakes_are_listed() {
    let node = skylake();
    let cpu = msrs(&node, 0);
    assert!(cpu.read(0x18A).is_err() && cpu.write(0x186, 1 << 40).is_err() && cpu.write(0x611, 0).is_err());
    cpu.write(0xE02, 0x40_2136).unwrap();
    cpu.write(0xF81, 0x40_0000).unwrap();
    assert!(node.map(0x10_0000, 4096, Access::Read).is_err());
    assert_eq!(
        reasons(&node),
        [
            "there is no such register",
            "reserved bits are set",
            "it is read-only",
            "this event cannot run on this counter",
            "this part has no such box",
            "it is no device's memory"
        ]
    );
}

#[test]
fn a_conflict_multiplies_evictions_unevenly() {
    let evictions = |load| {
        let node = skylake();
        node.set_load(load);
        node.advance(100 * SECOND);
        [15, 16].map(|cha| delivered(&node, Quantity::ExclusiveEvictions, 0, cha) as f64)
    };
    let (normal, conflicted) = (evictions(Load::dgemm()), evictions(Load::snoop_conflict()));
    assert_eq!([0, 1].map(|at| (conflicted[at] / normal[at]).round()), [270.0, 1080.0]);
}

#[test]
fn a_named_node_keeps_the_hosts_tsc() {
    let node = Node::named("Skylake-SP").unwrap();
    let (before, during, after) = (hwtally_hw::clock::tsc(), node.tsc().unwrap(), hwtally_hw::clock::tsc());
    assert!((before..=after).contains(&during));
    assert!(Node::named("skylake").err().unwrap().to_string().contains("skylake-sp, cascade-lake"));
}
