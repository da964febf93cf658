//! The node's shape, from sysfs.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use hwtally_model::{Cpu, CpuList, Topology};

use crate::{Machine, identity, shape::StatedShape};

pub const CPU_DIR: &str = "sys/devices/system/cpu";
pub const SMT_CONTROL: &str = "sys/devices/system/cpu/smt/control";
pub(crate) const NODE_DIR: &str = "sys/devices/system/node";

/// Reads one value; the error names the file.
pub fn value<T: std::str::FromStr<Err: ToString>>(machine: &dyn Machine, path: &str) -> io::Result<T> {
    let parse = |text: String| text.parse().map_err(|error: T::Err| io::Error::other(error.to_string()));
    machine.text(path).and_then(parse).map_err(|error| {
        io::Error::new(error.kind(), format!("cannot read {}: {error}", machine.shown(path)))
    })
}

pub fn online(machine: &dyn Machine) -> io::Result<CpuList> {
    value(machine, &format!("{CPU_DIR}/online"))
}

/// Each NUMA node's CPUs. A node of memory alone has none.
pub fn numa_nodes(machine: &dyn Machine) -> Vec<(u32, CpuList)> {
    let nodes: CpuList = value(machine, &format!("{NODE_DIR}/online")).unwrap_or_default();
    nodes
        .iter()
        .filter_map(|node| Some((node, value(machine, &format!("{NODE_DIR}/node{node}/cpulist")).ok()?)))
        .collect()
}

pub fn discover(machine: &dyn Machine) -> io::Result<Topology> {
    let online = online(machine)?;
    let present: CpuList = value(machine, &format!("{CPU_DIR}/present")).unwrap_or_default();
    let nodes = numa_nodes(machine);
    let place = |id: u32| {
        // Where firmware does not say, as on some Arm machines, the kernel writes -1.
        let number = |file| {
            value::<i32>(machine, &format!("{CPU_DIR}/cpu{id}/topology/{file}")).map(|it| it.max(0) as u32)
        };
        let sharers = value::<CpuList>(machine, &format!("{CPU_DIR}/cpu{id}/cache/index3/shared_cpu_list"));
        Ok(Cpu {
            id,
            socket: number("physical_package_id")?,
            die: 0,
            core: number("core_id")?,
            l3: sharers.ok().and_then(|cpus| cpus.iter().next()),
            numa_node: nodes.iter().find(|(_, cpus)| cpus.contains(id)).map(|(node, _)| *node),
        })
    };
    let mut cpus: Vec<Cpu> = online.iter().map(place).collect::<io::Result<_>>()?;
    // Intel gives each die an uncore and an energy meter. AMD's dies share those of their package.
    let stated_dies = identity::is_intel(machine).then(|| number_dies(machine, &mut cpus));
    let unplaced: Vec<u32> = present.iter().filter(|&cpu| !online.contains(cpu)).collect();
    Ok(Topology { cpus, stated_dies: stated_dies.filter(|&dies| dies > 1 && !unplaced.is_empty()), unplaced })
}

/// The kernel's number for the die of an online CPU. Kernels before 5.3 know no dies.
fn die_id(machine: &dyn Machine, cpu: u32) -> u32 {
    value(machine, &format!("{CPU_DIR}/cpu{cpu}/topology/die_id")).unwrap_or(0)
}

/// Some kernels number dies within their package and others through the node. Both take the numbers from
/// the APIC id, so the low bits are the same. Returns how many dies CPUID gives a package.
fn number_dies(machine: &dyn Machine, cpus: &mut [Cpu]) -> u32 {
    let mut of_socket = BTreeMap::<u32, BTreeSet<u32>>::new();
    for cpu in cpus.iter_mut() {
        cpu.die = die_id(machine, cpu.id);
        of_socket.entry(cpu.socket).or_default().insert(cpu.die);
    }
    let stated = StatedShape::read(machine).map_or(1, |shape| shape.dies);
    let numbers = of_socket.values().map(BTreeSet::len).fold(stated, usize::max).next_power_of_two() as u32;
    cpus.iter_mut().for_each(|cpu| cpu.die %= numbers);
    stated as u32
}
