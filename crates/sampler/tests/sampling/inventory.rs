//! The places that a node should have, and those of them that nothing counts.

use std::sync::Arc;

use hwtally_model::{Flag, Place, PlaceKind, Presence};
use hwtally_sampler::{BackendChoice, Occasion, Rotation, Settings};
use hwtally_sim::{Chip, Node, Spec};

use crate::{Sampling, counting, small};

const CPU_DIR: &str = "sys/devices/system/cpu";

fn parts(sampling: &Sampling) -> Vec<(Place, Presence)> {
    sampling.header.inventory.parts.iter().map(|part| (part.place.key(), part.presence)).collect()
}

fn parts_at_start(node: &Arc<Node>) -> Vec<(Place, Presence)> {
    parts(&Sampling::start(node, &counting("cpu.user")))
}

fn without(offline: &[u32]) -> Arc<Node> {
    Node::new(Spec { offline: offline.into(), ..small(Chip::SkylakeSp) })
}

/// Two packages of two dies. The CPUs of die `d` of the node are `2d`, `2d + 1`, and those plus 8.
fn two_dies(offline: &[u32]) -> Arc<Node> {
    Node::new(Spec { sockets: 4, dies_per_package: 2, offline: offline.into(), ..small(Chip::CascadeLake) })
}

fn some_socket(presence: Presence) -> Vec<(Place, Presence)> {
    vec![(Place::of_kind(PlaceKind::Socket), presence)]
}

#[test]
fn an_excluded_cpu_is_missed_only_while_it_is_online() {
    let node = without(&[5]);
    let mut sampling =
        Sampling::start(&node, &Settings { excluded: "1,5".parse().unwrap(), ..counting("cpu.user") });
    let cpu = |id| Place::cpu(id, None);
    assert_eq!(parts(&sampling), [(cpu(1), Presence::Excluded), (cpu(5), Presence::Offline)]);
    node.set_online(5, true);
    node.set_online(1, false);
    sampling.mark();
    assert_eq!(parts(&sampling), [(cpu(1), Presence::Offline), (cpu(5), Presence::Excluded)]);
}

#[test]
fn cpus_that_a_container_leaves_out_are_hidden_and_not_offline() {
    let node = without(&[7]);
    node.set_file(&format!("{CPU_DIR}/online"), "0-4\n");
    assert_eq!(parts_at_start(&node), [5, 6].map(|cpu| (Place::cpu(cpu, None), Presence::Hidden)));
    let mut sampling = Sampling::start(&node, &counting("page-faults"));
    sampling.mark();
    assert_eq!(sampling.flags("page-faults")[4..], [Flag::OK, Flag::HIDDEN, Flag::HIDDEN, Flag::OFFLINE]);
}

#[test]
fn offline_cpus_that_leave_each_socket_one_miss_nothing() {
    for offline in [&[][..], &[3], &[4, 5, 6, 7], &[1, 3, 5, 7], &[1, 3, 4, 5, 6, 7]] {
        assert_eq!(parts_at_start(&without(offline)), [], "{offline:?}");
    }
    let smt_off = without(&[4, 5, 6, 7]);
    smt_off.set_file(&format!("{CPU_DIR}/smt/control"), "off\n");
    assert_eq!(parts_at_start(&smt_off), []);
}

#[test]
fn a_socket_with_no_cpu_online_is_in_the_inventory() {
    for offline in [&[2, 3, 6, 7][..], &[0, 1, 4, 5], &[1, 2, 3, 4, 5, 6, 7]] {
        assert_eq!(parts_at_start(&without(offline)), some_socket(Presence::Hidden), "{offline:?}");
    }
    let without_smt = Node::new(Spec { smt: false, offline: vec![2, 3], ..small(Chip::Zen4) });
    assert_eq!(parts_at_start(&without_smt), some_socket(Presence::Hidden));
}

/// CPUID states four cores a socket here, of which firmware has left two.
fn with_cores_disabled(present: &str) -> Arc<Node> {
    let offline = (2..8).collect();
    let node = Node::new(Spec { cores: 4, smt: false, offline, ..small(Chip::SkylakeSp) });
    node.set_file(&format!("{CPU_DIR}/present"), present);
    node
}

#[test]
fn numa_tells_a_missing_socket_where_cpuid_cannot() {
    for (distance, missing) in [("21 10", some_socket(Presence::Hidden)), ("11 10", Vec::new())] {
        let node = with_cores_disabled("0-3");
        node.set_file("sys/devices/system/node/node1/distance", distance);
        assert_eq!(parts_at_start(&node), missing, "{distance}");
    }
    let node = with_cores_disabled("0-2");
    node.remove_file("sys/devices/system/node/node1/distance");
    assert_eq!(parts_at_start(&node), []);
    node.set_online(1, false);
    assert_eq!(parts_at_start(&node), some_socket(Presence::Unknown));
}

#[test]
fn a_socket_that_comes_online_late_stays_uncounted_until_the_sampler_is_reopened() {
    let node = without(&[2, 3, 6, 7]);
    let mut sampling = Sampling::start(&node, &counting("cpu.user"));
    node.set_online(2, true);
    sampling.mark();
    assert_eq!(parts(&sampling), [(Place::socket(1), Presence::Hidden)]);
    assert!(sampling.sampler.take_needs_reopening());
    assert_eq!(parts_at_start(&node), []);
}

#[test]
fn a_chiplet_that_comes_online_late_stays_uncounted_until_the_sampler_is_reopened() {
    let spec = Spec { sockets: 1, cores: 16, slices: 2, smt: false, ..Spec::of(Chip::Zen4) };
    for backend in [BackendChoice::Direct, BackendChoice::Perf] {
        let node = Node::new(Spec { offline: [0].into_iter().chain(7..16).collect(), ..spec.clone() });
        let mut sampling = Sampling::start(&node, &Settings { backend, ..counting("L3_LOOKUPS.ALL") });
        let mut bring_online = |cpu| {
            node.set_online(cpu, true);
            sampling.mark();
            (parts(&sampling), sampling.sampler.take_needs_reopening())
        };
        assert_eq!(bring_online(7), (vec![], false));
        // The first cache is still known by its later CPU, although a lower one comes online.
        (1..7).for_each(|cpu| node.set_online(cpu, false));
        assert_eq!(bring_online(0), (vec![], false));
        let cache = Place { socket: Some(0), ..Place::of_kind(PlaceKind::Box) };
        assert_eq!(bring_online(8), (vec![(cache, Presence::Hidden)], true));
    }
}

#[test]
fn each_die_is_a_place_and_one_with_no_cpu_online_is_named() {
    let sampling = Sampling::start(&two_dies(&[]), &counting("cpu.user"));
    assert_eq!(Vec::from_iter(sampling.header.topology.dies()), [(0, 0), (0, 1), (1, 0), (1, 1)]);
    let die = Place { socket: Some(1), die: Some(0), index: Some(0), ..Place::of_kind(PlaceKind::Die) };
    assert_eq!(parts_at_start(&two_dies(&[4, 5, 12, 13])), [(die.clone(), Presence::Hidden)]);
    let second_dies =
        [0, 1].map(|socket| Place { socket: Some(socket), die: Some(1), index: Some(1), ..die.clone() });
    assert_eq!(
        parts_at_start(&two_dies(&[2, 3, 10, 11, 6, 7, 14, 15])),
        second_dies.map(|it| (it, Presence::Hidden))
    );
    assert_eq!(parts_at_start(&two_dies(&[4, 5, 6, 7, 12, 13, 14, 15])), some_socket(Presence::Hidden));
}

#[test]
fn a_socket_is_in_one_numa_node_only_if_no_other_may_share_it() {
    for (clusters, offline, numa) in
        [(1, vec![4, 5, 6, 7], Some(0)), (2, vec![], None), (2, vec![1, 5], None)]
    {
        let node = Node::new(Spec { clusters, offline, ..small(Chip::SkylakeSp) });
        assert_eq!(Sampling::start(&node, &counting("PKG_ENERGY")).header.series[0].place.numa, numa);
    }
}

#[test]
fn dies_numbered_through_the_node_and_amds_dies_are_no_places() {
    // The first CPUs of the sockets are 0 and 2.
    let intel = Node::new(small(Chip::SkylakeSp));
    let amd = Node::new(small(Chip::Zen4));
    for cpu in 0..8 {
        intel.set_file(&format!("{CPU_DIR}/cpu{cpu}/topology/die_id"), (cpu / 2 % 2).to_string());
        amd.set_file(&format!("{CPU_DIR}/cpu{cpu}/topology/die_id"), (cpu % 4).to_string());
    }
    for node in [intel, amd] {
        let topology = Sampling::start(&node, &counting("cpu.user")).header.topology;
        assert_eq!(Vec::from_iter(topology.dies()), [(0, 0), (1, 0)]);
    }
}

#[test]
fn an_offline_cpu_stays_offline_through_rotation_and_a_pause() {
    let events = "r01c7,r02c7,r04c7,r08c7,r10c7,r20c7";
    for backend in [BackendChoice::Direct, BackendChoice::Perf] {
        let settings = Settings { backend, rotation: Rotation::OverTime, ..counting(events) };
        let mut sampling = Sampling::start(&without(&[7]), &settings);
        assert_eq!(sampling.sampler.set_count(), 2);
        for tick in 0..6 {
            if tick == 4 {
                sampling.sampler.pause().unwrap();
            }
            sampling.take_after_a_second(Occasion::Tick);
            for event in events.split(',') {
                assert_eq!(sampling.flags(event)[7], Flag::OFFLINE, "{event} at {tick} through {backend}");
            }
        }
    }
}
