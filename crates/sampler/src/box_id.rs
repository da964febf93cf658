//! Names for dies and boxes that both back ends share, and the places that they stand for.

use std::fmt;

use hwtally_model::{Cpu, Place, PlaceKind, Topology, Unit};
use serde::{Deserialize, Serialize};

/// The part of a socket that has an uncore of its own. On most processors that is the whole socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Die {
    pub socket: u32,
    /// The number within the socket, or `None` on a node whose sockets have one die.
    pub number: Option<u32>,
}

impl Die {
    pub fn all(topology: &Topology) -> Vec<Die> {
        let has_dies = topology.has_dies();
        topology
            .dies()
            .into_iter()
            .map(|(socket, die)| Die { socket, number: has_dies.then_some(die) })
            .collect()
    }

    pub fn of(topology: &Topology, cpu: &Cpu) -> Die {
        Die { socket: cpu.socket, number: topology.has_dies().then_some(cpu.die) }
    }

    /// The die that firmware and the kernel mean by `position`, which counts dies through the whole node.
    pub fn at(topology: &Topology, position: u32) -> Die {
        let in_a_socket = topology.dies_per_socket();
        Die { socket: position / in_a_socket, number: (in_a_socket > 1).then_some(position % in_a_socket) }
    }

    pub fn cpus(self, topology: &Topology) -> impl Iterator<Item = &Cpu> {
        topology.cpus_of_die(self.socket, self.number.unwrap_or(0))
    }
}

impl fmt::Display for Die {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.map_or(Ok(()), |number| write!(f, "die {number} of "))?;
        write!(f, "socket {}", self.socket)
    }
}

/// One instance of a unit: a CPU, or a box of a die. The state file holds it in this form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BoxId {
    pub unit: Unit,
    /// It is `None` for a CPU that has never been online.
    pub socket: Option<u32>,
    /// The die's [`Die::number`]. It is `None` for a CPU.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub die: Option<u32>,
    /// The CPU's id, or the number of the box within its die. It is `None` for what a die has once.
    pub index: Option<u32>,
}

impl BoxId {
    pub fn cpu(id: u32, socket: Option<u32>) -> BoxId {
        BoxId { unit: Unit::Core, socket, die: None, index: Some(id) }
    }

    pub fn on(die: Die, unit: Unit, index: Option<u32>) -> BoxId {
        BoxId { unit, socket: Some(die.socket), die: die.number, index }
    }

    /// The die of an uncore box.
    pub fn uncore_die(self) -> Option<Die> {
        Some(Die { socket: self.socket.filter(|_| self.unit != Unit::Core)?, number: self.die })
    }

    /// The same with a CPU's socket left out, since that is unknown while the CPU is offline.
    pub fn key(self) -> BoxId {
        BoxId { socket: self.socket.filter(|_| self.unit != Unit::Core), ..self }
    }

    /// The place of each of `ids`, which are all of one unit. A socket's boxes are numbered on from die to die.
    pub fn places(ids: &[BoxId], topology: &Topology) -> Vec<Place> {
        let on_a_die = ids.iter().filter_map(|id| id.index).max().map(|last| last + 1);
        let place = |id: &BoxId| {
            let Some(Die { socket, number }) = id.uncore_die() else {
                return Place { socket: id.socket, index: id.index, ..Place::of_kind(PlaceKind::Cpu) };
            };
            let die = number.unwrap_or(0);
            match (id.index, on_a_die) {
                (Some(index), Some(count)) => topology.box_place(socket, die, die * count + index),
                // It stands for all the boxes of a die on which none could be found.
                (None, Some(_)) => Place { index: None, ..topology.box_place(socket, die, 0) },
                (_, None) => topology.die_place(socket, die),
            }
        };
        ids.iter().map(place).collect()
    }
}

impl fmt::Display for BoxId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.unit, self.index) {
            (Unit::Core, Some(cpu)) => write!(f, "CPU {cpu}")?,
            (unit, Some(index)) => write!(f, "{unit} {index}")?,
            (unit, None) => write!(f, "{unit}")?,
        }
        self.uncore_die().map_or(Ok(()), |die| write!(f, " of {die}"))
    }
}
