//! The parts of a node that the list of online CPUs leaves out, though they are at work.

use std::collections::BTreeSet;

use hwtally_model::{CpuList, Topology};

use crate::{
    Machine, Origin, clock,
    shape::StatedShape,
    topology::{CPU_DIR, NODE_DIR, SMT_CONTROL, numa_nodes, value},
};

/// Firmware gives NUMA nodes of one die smaller distances than this, and others no smaller.
const REMOTE_DISTANCE: u32 = 20;

/// The CPUs that run although `online` lacks them, as in a container that lxcfs shows a shorter list.
pub fn hidden_cpus(machine: &dyn Machine, topology: &Topology, online: &CpuList) -> CpuList {
    let offline: CpuList = value(machine, &format!("{CPU_DIR}/offline")).unwrap_or_default();
    // A CPU that cannot be unplugged has no such file.
    let runs = |cpu: &u32| match machine.text(&format!("{CPU_DIR}/cpu{cpu}/online")) {
        Ok(state) => state == "1",
        Err(_) => machine.read(&format!("{CPU_DIR}/cpu{cpu}/topology/core_id")).is_ok(),
    };
    let known = topology.cpus.iter().map(|cpu| cpu.id).chain(topology.unplaced.iter().copied());
    let running = known.filter(|&cpu| !online.contains(cpu) && !offline.contains(cpu)).filter(runs);
    let allowed = (machine.origin() == Origin::Live).then(clock::allowed_cpus).and_then(Result::ok);
    running.chain(allowed.unwrap_or_default().iter().filter(|&cpu| !online.contains(cpu))).collect()
}

/// An uncore that no online CPU can reach. It goes on serving memory and using energy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissingUncore {
    OfDie {
        socket: u32,
        die: u32,
    },
    /// There is one, but the kernel does not say where offline CPUs sit.
    Somewhere,
    /// Enough CPUs are offline to make up a socket, and nothing says whether they do.
    Perhaps,
}

pub fn missing_uncores(machine: &dyn Machine, topology: &Topology) -> Vec<MissingUncore> {
    if topology.unplaced.is_empty() {
        return Vec::new();
    }
    // All packages of a node are alike, so each has the dies that any has.
    let dies = topology.dies();
    let stated = StatedShape::read(machine);
    let numbers = 0..topology.dies_per_socket();
    let all = topology.sockets().into_iter().flat_map(|socket| numbers.clone().map(move |die| (socket, die)));
    let named: Vec<_> = all
        .filter(|die| !dies.contains(die))
        .map(|(socket, die)| MissingUncore::OfDie { socket, die })
        .collect();
    // A die that is missing is a remote NUMA node too, so then only the numbers can tell of more.
    let by_distance =
        (named.is_empty() && has_remote_node_offline(machine)).then_some(MissingUncore::Somewhere);
    let known_dies = dies.len() + named.len();
    named
        .into_iter()
        .chain(by_distance.or_else(|| by_number_of_cpus(machine, topology, stated, known_dies)))
        .collect()
}

/// Whether there is a NUMA node none of whose CPUs has been placed. It may then lie on any die.
pub fn has_unplaced_numa_node(machine: &dyn Machine, topology: &Topology) -> bool {
    let is_placed = |node| topology.cpus.iter().any(|cpu| cpu.numa_node == Some(node));
    !topology.unplaced.is_empty()
        && numa_nodes(machine).into_iter().any(|(node, _)| !is_placed(node) && has_cpus(machine, node))
}

/// The link to a CPU stays while it is offline. A NUMA node of memory alone has none.
fn has_cpus(machine: &dyn Machine, node: u32) -> bool {
    let is_link = |name: &String| name.strip_prefix("cpu").is_some_and(|cpu| cpu.parse::<u32>().is_ok());
    machine.list(&format!("{NODE_DIR}/node{node}")).is_ok_and(|names| names.iter().any(is_link))
}

/// Whether a NUMA node has CPUs, none of them online, and is far from every node that has one online.
fn has_remote_node_offline(machine: &dyn Machine) -> bool {
    let nodes = numa_nodes(machine);
    let is_remote = |node: u32| {
        let text = machine.text(&format!("{NODE_DIR}/node{node}/distance")).unwrap_or_default();
        let to_online = text.split_whitespace().zip(&nodes).filter(|(_, (_, cpus))| !cpus.0.is_empty());
        let nearest = to_online.filter_map(|(distance, _)| distance.parse::<u32>().ok()).min();
        nearest.is_some_and(|distance| distance >= REMOTE_DISTANCE)
    };
    nodes.iter().any(|(node, online)| online.0.is_empty() && has_cpus(machine, *node) && is_remote(*node))
}

/// Asks whether the dies that are known can hold all the CPUs that are present.
fn by_number_of_cpus(
    machine: &dyn Machine,
    topology: &Topology,
    stated: Option<StatedShape>,
    known_dies: usize,
) -> Option<MissingUncore> {
    let (present, dies) = (topology.cpus.len() + topology.unplaced.len(), topology.dies());
    let cores_of = |&(socket, die): &(u32, u32)| {
        topology.cpus_of_die(socket, die).map(|cpu| cpu.core).collect::<BTreeSet<_>>().len()
    };
    let siblings_are_online = dies.iter().map(cores_of).sum::<usize>() < topology.cpus.len();
    // Threads that the kernel has switched off are present, and those that firmware has are not.
    let has_smt = siblings_are_online
        || machine.text(SMT_CONTROL).is_ok_and(|it| matches!(it.as_str(), "on" | "off" | "forceoff"));
    let cores_online = dies.iter().map(cores_of).max()?;
    let stated = stated.filter(|shape| shape.cores_per_die >= cores_online);
    let threads = if has_smt { stated.map_or(2, |shape| shape.threads_per_core) } else { 1 };
    match stated.map(|shape| shape.cores_per_die * threads * known_dies) {
        Some(room) if present > room => Some(MissingUncore::Somewhere),
        Some(room) if present == room => None,
        // Firmware has switched cores off, or CPUID says nothing. All dies still have the same number.
        _ => (present >= (known_dies + 1) * cores_online * threads).then_some(MissingUncore::Perhaps),
    }
}
