//! To which socket a PCI function belongs.

use std::io;

use hwtally_hw::{
    Access,
    pci::{Address, Function},
};

use super::Discovery;
use crate::direct::bus::{Port, Register};

/// A UBox's map has room for this many nodes.
const MAPPED_NODES: usize = 8;

pub struct Sockets {
    /// Segment, bus and socket, in rising order.
    buses: Vec<(u32, u8, u32)>,
    /// A bus that is not listed goes with the nearest listed one below it, not above.
    from_below: bool,
}

impl Sockets {
    fn listing(&self, address: Address) -> Option<u32> {
        self.buses
            .iter()
            .find(|&&(segment, bus, _)| (segment, bus) == (address.segment, address.bus))
            .map(|&(.., socket)| socket)
    }

    fn of(&self, address: Address) -> Option<u32> {
        let mut buses = self.buses.iter().filter(|(segment, ..)| *segment == address.segment);
        let nearest = if self.from_below {
            buses.rfind(|(_, bus, _)| *bus <= address.bus)
        } else {
            buses.find(|(_, bus, _)| *bus >= address.bus)
        };
        nearest.map(|&(.., socket)| socket)
    }
}

impl Discovery {
    /// The Intel functions of `socket` that have this ID.
    pub(super) fn functions_of(&self, socket: u32, id: u16) -> Result<Vec<Function>, String> {
        let sockets = self.sockets()?;
        // Some functions sit on a bus beyond their socket's UBox, so the nearest one is the last resort.
        let owner = |function: &Function| {
            sockets
                .listing(function.address)
                .or_else(|| self.socket_by_numa_node(function))
                .or_else(|| sockets.of(function.address))
        };
        Ok(self
            .intel_functions()
            .filter(|function| function.id == id && owner(function) == Some(socket))
            .copied()
            .collect())
    }

    /// By the function's NUMA node, or else by the UBoxes.
    pub(super) fn socket_of(&self, function: &Function) -> Option<u32> {
        let sockets = self.node.topology.sockets();
        let only = sockets.first().copied().filter(|_| sockets.len() == 1);
        only.or_else(|| self.socket_by_numa_node(function))
            .or_else(|| self.sockets().ok()?.of(function.address))
    }

    fn socket_by_numa_node(&self, function: &Function) -> Option<u32> {
        let node = function.numa_node(&*self.node.machine)?;
        self.node.topology.cpus.iter().find(|cpu| cpu.numa_node == Some(node)).map(|cpu| cpu.socket)
    }

    fn sockets(&self) -> Result<&Sockets, String> {
        self.sockets
            .get_or_init(|| self.map_buses().map_err(|error| error.to_string()))
            .as_ref()
            .map_err(String::clone)
    }

    fn map_buses(&self) -> io::Result<Sockets> {
        let hidden = || {
            io::Error::other(
                "PCI space shows no UBox, so the uncore's functions are absent or hidden by the firmware",
            )
        };
        let uboxes = self.layout.uboxes.as_ref().ok_or_else(hidden)?;
        let functions: Vec<&Function> =
            self.intel_functions().filter(|function| function.id == uboxes.id).collect();
        let mut buses = Vec::new();
        for function in &functions {
            let config = function.config_file(&*self.node.machine, Access::Read)?;
            let (node, map) = (config.read32(0xC0)? & 7, config.read32(0xD4)?);
            let mapped = (0..MAPPED_NODES as u32).find(|package| map >> (3 * package) & 7 == node);
            let socket =
                if functions.len() > MAPPED_NODES { self.socket_by_numa_node(function) } else { mapped };
            let Address { segment, bus, .. } = function.address;
            let socket = socket.ok_or_else(|| {
                io::Error::other(format!("the UBox at {} names no socket", function.address))
            })?;
            let listed = uboxes
                .bus_list
                .and_then(|msr| self.root_buses(socket, msr))
                .filter(|listed| listed.contains(&bus));
            buses.extend(listed.unwrap_or_else(|| vec![bus]).into_iter().map(|bus| (segment, bus, socket)));
        }
        buses.sort_unstable();
        if buses.is_empty() { Err(hidden()) } else { Ok(Sockets { buses, from_below: uboxes.first }) }
    }

    /// The four buses on which a socket has uncore functions, if the MSR's valid bit is set.
    fn root_buses(&self, socket: u32, msr: u32) -> Option<Vec<u8>> {
        let cpu = self
            .node
            .topology
            .cpus_of(socket)
            .map(|cpu| Port::Cpu(cpu.id))
            .find(|&port| self.bus.reaches(port))?;
        let list = self.bus.read(Register::msr(cpu, msr)).ok()?;
        (list >> 63 == 1).then(|| list.to_le_bytes()[..4].to_vec())
    }
}
