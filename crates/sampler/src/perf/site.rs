//! The places where events are counted: CPUs, sockets and boxes.

use std::collections::BTreeMap;

use hwtally_events::{
    Model,
    layout::{Find, Layout},
};
use hwtally_hw::perf::Target;
use hwtally_model::{CpuList, Unit};

use super::{
    pmu::{self, Family},
    recipe::{Reach, Recipe},
};
use crate::source::Node;

/// One set of counters, whose events share groups.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Site {
    Process(i32),
    Cpu(u32),
    Socket(u32),
    /// A PMU's box in one part of a socket: the one with the `part`th of its `cpumask` CPUs there.
    Box {
        pmu: String,
        socket: u32,
        part: usize,
        l3: Option<u32>,
    },
}

/// An instance of an event.
pub struct Instance {
    pub site: Site,
    /// `None` while no CPU can reach it.
    pub target: Option<Target>,
    /// The PMU's `attr.type`.
    pub kind: u32,
    pub socket: Option<u32>,
    pub index: Option<u32>,
    pub unavailable: Option<String>,
}

impl Site {
    /// Where to open the site's events, now that these CPUs are online.
    pub fn target(&self, node: &Node, online: &CpuList) -> Option<Target> {
        let usable = |cpu: &u32| online.contains(*cpu) && !node.excluded.contains(*cpu);
        match self {
            Site::Process(pid) => Some(Target::Process(*pid)),
            Site::Cpu(cpu) => Some(*cpu).filter(usable).map(Target::Cpu),
            Site::Socket(socket) => {
                let cpus = node.topology.cpus_of(*socket).map(|cpu| cpu.id).filter(usable);
                cpus.min_by_key(|&cpu| Some(cpu) != node.home).map(Target::Cpu)
            }
            Site::Box { pmu, socket, part, l3 } => {
                let mask = pmu::cpumask(&*node.machine, pmu)?;
                let mut cpus = node.topology.cpus_of(*socket).filter(|cpu| mask.contains(cpu.id));
                let cpu = if l3.is_some() { cpus.find(|cpu| cpu.l3 == *l3) } else { cpus.nth(*part) }?;
                (online.contains(cpu.id) && !disturbs(node, pmu, cpu.id)).then_some(Target::Cpu(cpu.id))
            }
        }
    }
}

/// Whether a read of a box would interrupt an excluded CPU. Intel's can be read from all of their socket.
fn disturbs(node: &Node, pmu: &str, cpu: u32) -> bool {
    let socket = |cpu| node.topology.cpu(cpu).map(|cpu| cpu.socket);
    node.excluded.contains(cpu) && !(pmu.starts_with("uncore") && node.home.and_then(socket) == socket(cpu))
}

pub fn instances(node: &Node, online: &CpuList, child: Option<i32>, recipe: &Recipe) -> Vec<Instance> {
    let at = |site: Site, socket, index| Instance {
        target: site.target(node, online),
        site,
        kind: recipe.attributes.kind,
        socket,
        index,
        unavailable: None,
    };
    match (&recipe.reach, child) {
        (_, Some(pid)) => vec![at(Site::Process(pid), None, None)],
        (Reach::Cpus, _) => {
            node.counted_cpus().map(|(cpu, socket)| at(Site::Cpu(cpu), socket, Some(cpu))).collect()
        }
        (Reach::Sockets, _) => {
            let on_socket = |socket| {
                let is_excluded = node.topology.cpus_of(socket).all(|cpu| node.excluded.contains(cpu.id));
                let unavailable = is_excluded.then(|| "all CPUs of the socket are excluded".to_owned());
                Instance { unavailable, ..at(Site::Socket(socket), Some(socket), None) }
            };
            node.topology.sockets().into_iter().map(on_socket).collect()
        }
        (Reach::Boxes(family), _) => boxes(node, family, recipe.column.series.unit),
    }
}

/// One instance for each CPU in each PMU's `cpumask`, numbered within its socket as the direct back end does.
fn boxes(node: &Node, family: &Family, unit: Unit) -> Vec<Instance> {
    // Ice Lake's driver lists three channels for each memory controller, which has two.
    let has_phantoms = node.model == Some(Model::IceLakeSp) && unit == Unit::Imc && family.pmus.len() == 12;
    let mut by_socket = BTreeMap::<u32, Vec<Instance>>::new();
    for pmu in &family.pmus {
        let number = match pmu.number {
            Some(number) if has_phantoms && number % 3 == 2 => continue,
            Some(number) if has_phantoms => Some(number - number / 3),
            number => number,
        };
        let mask = pmu.cpumask.iter().flat_map(CpuList::iter);
        for cpu in mask.filter_map(|cpu| node.topology.cpu(cpu)) {
            let found = by_socket.entry(cpu.socket).or_default();
            let part = found.iter().filter(|other| other.kind == pmu.kind).count();
            let l3 = cpu.l3.filter(|_| unit == Unit::L3);
            let unavailable = disturbs(node, &pmu.name, cpu.id)
                .then(|| format!("the kernel reads {} through CPU {}, which is excluded", pmu.name, cpu.id));
            found.push(Instance {
                site: Site::Box { pmu: pmu.name.clone(), socket: cpu.socket, part, l3 },
                target: Some(Target::Cpu(cpu.id)),
                kind: pmu.kind,
                socket: Some(cpu.socket),
                // AMD's memory controllers are numbered through the node, not within a socket.
                index: number.filter(|_| unit != Unit::Umc),
                unavailable,
            });
        }
    }
    let find = node.model.and_then(|model| Layout::of(model).boxes(unit)).map(|boxes| &boxes.find);
    let may_be_lone = matches!(unit, Unit::Pcu | Unit::Ubox | Unit::Rapl | Unit::Package | Unit::Df)
        && !matches!(find, Some(Find::Discovery(_)));
    for (&socket, found) in &mut by_socket {
        let has_parts = found.iter().any(|instance| matches!(instance.site, Site::Box { part: 1.., .. }));
        let is_lone = may_be_lone && found.len() == 1;
        for (ordinal, instance) in (0..).zip(found.iter_mut()) {
            let number = instance.index.filter(|_| !has_parts).unwrap_or(ordinal);
            instance.index = (!is_lone).then_some(number);
        }
        found.extend(hidden(family, find).map(|index| Instance {
            site: Site::Socket(socket),
            target: None,
            kind: 0,
            socket: Some(socket),
            index: Some(index),
            unavailable: Some("the kernel has no PMU for it, so the firmware may be hiding it".to_owned()),
        }));
        found.sort_by_key(|instance| instance.index);
    }
    by_socket.into_values().flatten().collect()
}

/// The boxes that every processor of this model has, and the kernel does not list.
fn hidden(family: &Family, find: Option<&Find>) -> impl Iterator<Item = u32> {
    let expected = match find {
        Some(Find::Pci { functions, all: true }) if family.is_whole => functions.len() as u32,
        _ => 0,
    };
    (0..expected).filter(|&number| family.pmus.iter().all(|pmu| pmu.number != Some(number)))
}
