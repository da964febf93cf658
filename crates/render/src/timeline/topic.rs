//! The parts into which views divide a node.

use hwtally_model::{PlaceKind, Unit};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Sockets,
    Throttling,
    /// A trace for each bit of a status word.
    StatusBits,
    Cpus,
    Chas,
    Channels,
    /// GPUs, disks, adapters and whatever else has a name.
    Devices,
    /// Every event by socket.
    Events,
    /// The whole node's figure for a panel that is by socket.
    Node,
}

impl Topic {
    pub(super) fn of_instances(unit: Unit, kind: PlaceKind) -> Option<Topic> {
        match (unit, kind) {
            (_, PlaceKind::Cpu) => Some(Topic::Cpus),
            (_, PlaceKind::Device) => Some(Topic::Devices),
            (Unit::Cha, _) => Some(Topic::Chas),
            (Unit::Imc | Unit::Hbm | Unit::Umc, _) => Some(Topic::Channels),
            _ => None,
        }
    }

    /// What the index of a trace numbers, if it has one.
    pub fn instance(self) -> Option<&'static str> {
        match self {
            Topic::StatusBits => Some("bit"),
            Topic::Cpus => Some("CPU"),
            Topic::Chas => Some("CHA"),
            Topic::Channels => Some("ch"),
            Topic::Devices => Some("device"),
            Topic::Sockets | Topic::Throttling | Topic::Events | Topic::Node => None,
        }
    }
}
