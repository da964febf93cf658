//! Uncore that came within reach after the sources were opened, and so needs a new sampler.

use std::collections::BTreeSet;

use hwtally_model::{Cpu, CpuList, Part, Place, PlaceKind, Presence, Series, Unit};

use crate::source::NodeContext;

pub struct Latecomers {
    /// The CPUs that were online when the sources were opened.
    first_cpus: CpuList,
    counts_l3: bool,
}

impl Latecomers {
    pub fn new(node: &NodeContext, series: &[Series]) -> Latecomers {
        Latecomers {
            first_cpus: node.topology.cpus.iter().map(|cpu| cpu.id).collect(),
            counts_l3: series.iter().any(|it| it.unit == Unit::L3 && it.place.kind != PlaceKind::Node),
        }
    }

    /// The dies and L3 caches that a later CPU was the first to show, or the first to give a way into.
    /// A cache counts as new if no known CPU shared it when it was found, since offline CPUs show no sharers.
    pub fn parts(&self, node: &NodeContext) -> Vec<Part> {
        let topology = &node.topology;
        let (first, later): (Vec<&Cpu>, Vec<_>) =
            topology.cpus.iter().partition(|cpu| self.first_cpus.contains(cpu.id));
        // A CPU that is excluded shows its die, but no register may be read through it.
        let opens = |cpu: &Cpu, shares: fn(&Cpu, &Cpu) -> bool| {
            let is_as_good = |it: &&Cpu| node.excluded.contains(cpu.id) || !node.excluded.contains(it.id);
            !first.iter().any(|it| shares(it, cpu) && is_as_good(it))
        };
        let mut found = BTreeSet::new();
        for cpu in later {
            if opens(cpu, |a, b| (a.socket, a.die) == (b.socket, b.die)) {
                found.insert((None, topology.die_place(cpu.socket, cpu.die)));
            } else if self.counts_l3 && opens(cpu, |a, b| a.l3 == b.l3) {
                found.insert((
                    Some(Unit::L3),
                    Place { socket: Some(cpu.socket), ..Place::of_kind(PlaceKind::Box) },
                ));
            }
        }
        let why = "its first CPU came online after the start, so its uncore was not counted";
        let part = |(unit, place)| Part { unit, place, presence: Presence::Hidden, why: why.into() };
        found.into_iter().map(part).collect()
    }
}
