//! Where something is counted.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Unit, WindowId, name::open_enum};

open_enum! {
    /// What a series counts over. It says which places of the inventory a sum of such series must cover.
    PlaceKind {
        Node = "node",
        /// An event of this kind should be there for every socket.
        Socket = "socket",
        /// An event of this kind should be there for every die.
        Die = "die",
        /// A NUMA node.
        Numa = "numa",
        /// A logical CPU. An event of this kind should be there for every CPU.
        Cpu = "cpu",
        /// An instance of an uncore unit, such as a CHA or a memory channel. Every die should have some.
        Box = "box",
        /// Something that can come and go, such as a port of an adapter or a GPU.
        Device = "device",
        Cgroup = "cgroup",
        /// A process and its descendants.
        Process = "process",
        Thread = "thread",
    }
}

/// One part of a node, or the whole. A field is `None` where it does not apply or is not known.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    pub kind: PlaceKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub socket: Option<u32>,
    /// The die within the socket, where each die has an uncore of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub die: Option<u32>,
    /// The NUMA node of a place that is no CPU. That of a CPU is in the topology.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub numa: Option<u32>,
    /// The number that reports show: a CPU's id, or else one that is unique within the unit and the socket.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<u32>,
    /// What tells a device or a cgroup from others for as long as it lives, such as an address or a path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<Arc<str>>,
    /// The window of the job for which alone it is counted. No sum over the node has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<WindowId>,
}

impl Place {
    pub const NODE: Place = Place::of_kind(PlaceKind::Node);

    pub const fn of_kind(kind: PlaceKind) -> Place {
        Place { kind, socket: None, die: None, numa: None, index: None, name: None, window: None }
    }

    pub fn cpu(id: u32, socket: Option<u32>) -> Place {
        Place { socket, index: Some(id), ..Place::of_kind(PlaceKind::Cpu) }
    }

    pub fn socket(socket: u32) -> Place {
        Place { socket: Some(socket), ..Place::of_kind(PlaceKind::Socket) }
    }

    /// The instance of `unit` that a socket and an index name, on a node with one die in each socket.
    pub fn of(unit: Unit, socket: Option<u32>, index: Option<u32>) -> Place {
        let kind = match (socket, index) {
            (_, Some(_)) if unit.is_per_cpu() => PlaceKind::Cpu,
            (None, None) => PlaceKind::Node,
            _ if unit == Unit::Net => PlaceKind::Device,
            (None, Some(_)) => PlaceKind::Device,
            (Some(_), None) => PlaceKind::Socket,
            (Some(_), Some(_)) => PlaceKind::Box,
        };
        Place { socket, index, ..Place::of_kind(kind) }
    }

    /// The id of the CPU, if it is one.
    pub fn cpu_id(&self) -> Option<u32> {
        self.index.filter(|_| self.kind == PlaceKind::Cpu)
    }

    /// The place without what can change while it stays the same: a CPU's socket is unknown until the CPU
    /// has been online, and a named place is renumbered as others come and go.
    pub fn key(&self) -> Place {
        match (self.cpu_id(), &self.name) {
            (Some(id), _) => Place::cpu(id, None),
            (None, Some(_)) if self.kind == PlaceKind::Cgroup => self.clone(),
            (None, Some(name)) => Place { name: Some(name.clone()), ..Place::of_kind(self.kind) },
            (None, None) => {
                Place { numa: self.numa.filter(|_| self.kind == PlaceKind::Numa), ..self.clone() }
            }
        }
    }
}
