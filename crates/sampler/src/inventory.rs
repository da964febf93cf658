//! The CPUs, dies and sockets that the node has and no source can count.

use std::collections::BTreeSet;

use hwtally_hw::unseen::{self, MissingUncore};
use hwtally_model::{CpuList, Part, Place, PlaceKind, Presence};

use crate::source::NodeContext;

pub fn uncounted_parts(node: &NodeContext, online: &CpuList) -> Vec<Part> {
    let (machine, topology) = (&*node.machine, &node.topology);
    let part = |place, presence, why: &str| Part { unit: None, place, presence, why: why.to_owned() };
    let hidden = unseen::hidden_cpus(machine, topology, online);
    let cpus =
        topology.cpus.iter().map(|cpu| cpu.id).chain(topology.unplaced.iter().copied()).chain(hidden.iter());
    let of_cpu = |id| {
        let (presence, why) = match (node.excluded.contains(id), hidden.contains(id)) {
            (_, true) => (Presence::Hidden, "a container hides the CPU; run hwtally on the host"),
            (true, _) if online.contains(id) => (Presence::Excluded, "the CPU is in --exclude-cpus"),
            (true, _) => (Presence::Offline, "the CPU is offline"),
            (false, _) => return None,
        };
        Some(part(Place::cpu(id, topology.cpu(id).map(|cpu| cpu.socket)), presence, why))
    };
    let mut parts: Vec<Part> = cpus.collect::<BTreeSet<_>>().into_iter().filter_map(of_cpu).collect();

    let missing_uncores = unseen::missing_uncores(machine, topology);
    let some_socket = Place::of_kind(PlaceKind::Socket);
    parts.extend(missing_uncores.into_iter().map(|missing| match missing {
        MissingUncore::OfDie { socket, die } => part(
            topology.die_place(socket, die),
            Presence::Hidden,
            "no CPU of the die was online, so its uncore was out of reach; bring one online",
        ),
        MissingUncore::Somewhere => part(
            some_socket.clone(),
            Presence::Hidden,
            "a socket or die had no CPU online, so its uncore was out of reach; bring one online",
        ),
        MissingUncore::Perhaps => part(
            some_socket.clone(),
            Presence::Unknown,
            "the offline CPUs may make up a socket, whose uncore would be out of reach; bring them online",
        ),
    }));
    parts
}
