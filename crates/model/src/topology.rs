//! Where each logical CPU sits.

use std::{collections::BTreeSet, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Place, PlaceKind};

/// A logical CPU whose place is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cpu {
    pub id: u32,
    pub socket: u32,
    /// The die within the socket, where each die has an uncore of its own. Otherwise it is 0.
    #[serde(default)]
    pub die: u32,
    /// The kernel's core id: it has gaps, and repeats across sockets and dies.
    pub core: u32,
    /// Its L3 cache, by the lowest-numbered CPU that shared it when it was first seen.
    pub l3: Option<u32>,
    pub numa_node: Option<u32>,
}

/// The CPUs of a node, in rising order. Empty where a recording does not say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topology {
    pub cpus: Vec<Cpu>,
    /// Present but never seen online, so the kernel has not said where they sit.
    pub unplaced: Vec<u32>,
    /// How many dies the processor says that a socket has, where offline CPUs may hide some.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stated_dies: Option<u32>,
}

impl Topology {
    pub fn cpu(&self, id: u32) -> Option<&Cpu> {
        self.cpus.binary_search_by_key(&id, |cpu| cpu.id).ok().map(|at| &self.cpus[at])
    }

    pub fn sockets(&self) -> BTreeSet<u32> {
        self.cpus.iter().map(|cpu| cpu.socket).collect()
    }

    /// Each die, as its socket and its number there.
    pub fn dies(&self) -> BTreeSet<(u32, u32)> {
        self.cpus.iter().map(|cpu| (cpu.socket, cpu.die)).collect()
    }

    pub fn cpus_of(&self, socket: u32) -> impl Iterator<Item = &Cpu> {
        self.cpus.iter().filter(move |cpu| cpu.socket == socket)
    }

    pub fn cpus_of_die(&self, socket: u32, die: u32) -> impl Iterator<Item = &Cpu> {
        self.cpus_of(socket).filter(move |cpu| cpu.die == die)
    }

    /// How many dies each socket has, online or not.
    pub fn dies_per_socket(&self) -> u32 {
        self.cpus.iter().map(|cpu| cpu.die.saturating_add(1)).chain(self.stated_dies).max().unwrap_or(1)
    }

    /// Whether a socket has several dies, each with an uncore of its own.
    pub fn has_dies(&self) -> bool {
        self.dies_per_socket() > 1
    }

    /// The place of what each die has once, such as an energy meter. It is the socket where that has one die.
    pub fn die_place(&self, socket: u32, die: u32) -> Place {
        let mut numa_nodes = self.cpus_of_die(socket, die).map(|cpu| cpu.numa_node);
        let numa = numa_nodes.next().flatten().filter(|&first| numa_nodes.all(|other| other == Some(first)));
        let die = self.has_dies().then_some(die);
        let kind = if die.is_some() { PlaceKind::Die } else { PlaceKind::Socket };
        Place { socket: Some(socket), die, numa, index: die, ..Place::of_kind(kind) }
    }

    /// The place of an uncore box. `index` is unique within its unit and socket.
    pub fn box_place(&self, socket: u32, die: u32, index: u32) -> Place {
        Place { kind: PlaceKind::Box, index: Some(index), ..self.die_place(socket, die) }
    }
}

/// A set of numbers in the kernel's list format, such as `0-3,8`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct CpuList(pub BTreeSet<u32>);

impl CpuList {
    /// One more than the highest CPU number that Linux supports.
    pub const LIMIT: u32 = 8192;

    pub fn contains(&self, cpu: u32) -> bool {
        self.0.contains(&cpu)
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().copied()
    }
}

impl FromIterator<u32> for CpuList {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        CpuList(cpus.into_iter().collect())
    }
}

impl FromStr for CpuList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |digits: &str| digits.trim().parse::<u32>().ok().filter(|&cpu| cpu < Self::LIMIT);
        let mut cpus = BTreeSet::new();
        for part in text.split(',').filter(|part| !part.trim().is_empty()) {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match (number(first), number(last)) {
                (Some(first), Some(last)) if first <= last => cpus.extend(first..=last),
                _ => {
                    let limit = Self::LIMIT;
                    return Err(format!(
                        "{part:?} is no CPU or range below {limit}; write a list like 0-3,8"
                    ));
                }
            }
        }
        Ok(CpuList(cpus))
    }
}

impl fmt::Display for CpuList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cpus: Vec<u32> = self.iter().collect();
        let runs = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        f.pad(&runs.collect::<Vec<_>>().join(","))
    }
}

impl TryFrom<String> for CpuList {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<CpuList> for String {
    fn from(list: CpuList) -> String {
        list.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_round_trip() {
        for text in ["", "0", "0-3,8-11", "0,2,4,6-7"] {
            assert_eq!(format!("{text}\n").parse::<CpuList>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn backward_and_huge_ranges_are_refused() {
        for text in ["3-1", "0-4000000000", "a", "1-"] {
            assert!(text.parse::<CpuList>().is_err(), "{text}");
        }
    }
}
