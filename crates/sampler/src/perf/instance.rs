//! The places where events are opened: CPUs, dies, boxes and processes.

use std::collections::BTreeMap;

use hwtally_events::{
    Model,
    layout::{Find, Layout},
};
use hwtally_hw::perf::Target;
use hwtally_model::{CpuList, Unit};

use super::{
    config::{EventConfig, PmuScope},
    cores::CoreEvent,
    pmu::{self, PmuFamily},
    quirks,
};
use crate::{
    box_id::{BoxId, Die},
    source::NodeContext,
};

/// One set of counters, whose events share groups.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PmuInstance {
    Process(i32),
    Cpu(u32),
    Die(Die),
    /// A PMU's box in one part of a die: that of the L3 cache `l3`, or else of the `part`th of its `cpumask`
    /// CPUs there.
    Box {
        pmu: String,
        die: Die,
        part: usize,
        l3: Option<u32>,
    },
}

/// An event in one place.
pub struct EventInstance {
    pub pmu: PmuInstance,
    /// It is `None` for a process.
    pub id: Option<BoxId>,
    /// It is `None` while no CPU can reach it.
    pub target: Option<Target>,
    /// Its `attr.type`.
    pub kind: u32,
    /// How the PMU of its CPU takes the event, where core PMUs list their CPUs.
    pub on_core: Option<CoreEvent>,
    pub unavailable: Option<String>,
}

impl PmuInstance {
    /// Where to open its events, now that these CPUs are online.
    pub fn target(&self, node: &NodeContext, online: &CpuList) -> Option<Target> {
        let usable = |cpu: &u32| online.contains(*cpu) && !node.excluded.contains(*cpu);
        match self {
            PmuInstance::Process(pid) => Some(Target::Process(*pid)),
            PmuInstance::Cpu(cpu) => Some(*cpu).filter(usable).map(Target::Cpu),
            PmuInstance::Die(die) => {
                let cpus = die.cpus(&node.topology).map(|cpu| cpu.id).filter(usable);
                cpus.min_by_key(|&cpu| Some(cpu) != node.home).map(Target::Cpu)
            }
            PmuInstance::Box { pmu, die, part, l3 } => {
                let mask = pmu::cpumask(&*node.machine, pmu)?;
                let mut cpus = die.cpus(&node.topology).filter(|cpu| mask.contains(cpu.id));
                let cpu = if l3.is_some() { cpus.find(|cpu| cpu.l3 == *l3) } else { cpus.nth(*part) }?;
                (online.contains(cpu.id) && !disturbs(node, pmu, cpu.id)).then_some(Target::Cpu(cpu.id))
            }
        }
    }
}

/// Whether a read of a box would interrupt an excluded CPU. Intel's can be read from all of their die.
fn disturbs(node: &NodeContext, pmu: &str, cpu: u32) -> bool {
    let die = |cpu| node.topology.cpu(cpu).map(|cpu| (cpu.socket, cpu.die));
    node.excluded.contains(cpu) && !(pmu.starts_with("uncore") && node.home.and_then(die) == die(cpu))
}

pub fn instances(
    node: &NodeContext,
    online: &CpuList,
    child: Option<i32>,
    event: &EventConfig,
) -> Vec<EventInstance> {
    let (unit, kind) = (event.raw_series.series.unit, event.attributes.kind);
    let at = |pmu: PmuInstance, id| EventInstance {
        target: pmu.target(node, online),
        pmu,
        id,
        kind,
        on_core: None,
        unavailable: None,
    };
    match (&event.scope, child) {
        (_, Some(pid)) => vec![at(PmuInstance::Process(pid), None)],
        (PmuScope::Cpus, _) => node
            .counted_cpus()
            .map(|(cpu, socket)| at(PmuInstance::Cpu(cpu), Some(BoxId::cpu(cpu, socket))))
            .collect(),
        (PmuScope::Cores(events), _) => {
            let on_cpu = |(cpu, socket)| {
                // An offline CPU may be in no list. If it is not of the first kind, its events will fail to open.
                let on_core = events
                    .iter()
                    .find(|it| it.cpus.contains(cpu))
                    .or(events.first().filter(|_| !online.contains(cpu)));
                let unavailable = match on_core {
                    Some(event) => event.encoding.clone().err(),
                    None => Some("it is an event of another kind of core".to_owned()),
                };
                let instance = at(PmuInstance::Cpu(cpu), Some(BoxId::cpu(cpu, socket)));
                // The list of CPUs is of no further use.
                let on_core = on_core.map(|it| CoreEvent {
                    cpus: CpuList::default(),
                    encoding: it.encoding.clone(),
                    ..*it
                });
                EventInstance { on_core, unavailable, ..instance }
            };
            node.counted_cpus().map(on_cpu).collect()
        }
        (PmuScope::Dies, _) => {
            let on_die = |die: Die| {
                let is_excluded = die.cpus(&node.topology).all(|cpu| node.excluded.contains(cpu.id));
                let unavailable = is_excluded.then(|| format!("all CPUs of {die} are excluded"));
                EventInstance { unavailable, ..at(PmuInstance::Die(die), Some(BoxId::on(die, unit, None))) }
            };
            Die::all(&node.topology).into_iter().map(on_die).collect()
        }
        (PmuScope::Boxes(family), _) => boxes(node, family, unit),
    }
}

/// One instance for each CPU in each PMU's `cpumask`, numbered within its die as the direct back end does.
pub fn boxes(node: &NodeContext, family: &PmuFamily, unit: Unit) -> Vec<EventInstance> {
    // Ice Lake's driver has three slots for the two channels of each memory controller.
    let has_slots = node.model == Some(Model::IceLakeSp) && unit == Unit::Imc && family.pmus.len() == 12;
    let mut by_die = BTreeMap::<Die, Vec<EventInstance>>::new();
    for pmu in &family.pmus {
        let number = match pmu.number {
            Some(number) if has_slots && number % 3 == 2 => Some(8 + number / 3),
            Some(number) if has_slots => Some(number - number / 3),
            // Only Intel's boxes are numbered within a die. Others are numbered through the node.
            number => number.filter(|_| pmu.name.starts_with("uncore")),
        };
        for cpu in pmu.cpumask.iter().flat_map(CpuList::iter).filter_map(|cpu| node.topology.cpu(cpu)) {
            if has_slots && quirks::is_empty_slot(&*node.machine, &family.pmus, pmu, cpu.id) {
                continue;
            }
            let die = Die::of(&node.topology, cpu);
            let found = by_die.entry(die).or_default();
            let part = found.iter().filter(|other| other.kind == pmu.kind).count();
            // Some kernels list an AMD package's one energy meter once for each of its chiplets.
            if part > 0 && unit == Unit::Rapl {
                continue;
            }
            let unavailable = disturbs(node, &pmu.name, cpu.id)
                .then(|| format!("the kernel reads {} through CPU {}, which is excluded", pmu.name, cpu.id));
            found.push(EventInstance {
                pmu: PmuInstance::Box {
                    pmu: pmu.name.clone(),
                    die,
                    part,
                    l3: cpu.l3.filter(|_| unit == Unit::L3),
                },
                id: Some(BoxId::on(die, unit, number)),
                target: Some(Target::Cpu(cpu.id)),
                kind: pmu.kind,
                on_core: None,
                unavailable,
            });
        }
    }
    let layout = node.model.map(Layout::of);
    let most = by_die.values().map(Vec::len).max().unwrap_or(0);
    let find = layout.and_then(|layout| layout.boxes(unit)).map(|boxes| &boxes.find);
    let are_lone = matches!(unit, Unit::Pcu | Unit::Ubox | Unit::Rapl | Unit::Package | Unit::Df)
        && !matches!(find, Some(Find::Discovery(_)))
        && by_die.values().all(|found| found.len() == 1);
    for (&die, found) in &mut by_die {
        let has_parts =
            found.iter().any(|instance| matches!(instance.pmu, PmuInstance::Box { part: 1.., .. }));
        for (ordinal, id) in (0..).zip(found.iter_mut().flat_map(|instance| &mut instance.id)) {
            id.index = (!are_lone).then_some(id.index.filter(|_| !has_parts).unwrap_or(ordinal));
        }
        let shown: Vec<u32> = found.iter().filter_map(|instance| instance.id?.index).collect();
        let hidden = match (
            layout.filter(|_| family.is_whole && !family.pmus.iter().any(|pmu| super::runs_free(&pmu.name))),
            find,
        ) {
            (Some(layout), _) if unit == Unit::Imc => layout.lacking_channels(&shown, most),
            (Some(_), Some(Find::Pci { functions, all: true })) => {
                (0..functions.len() as u32).filter(|number| !shown.contains(number)).collect()
            }
            _ => Vec::new(),
        };
        found.extend(hidden.into_iter().map(|index| EventInstance {
            pmu: PmuInstance::Die(die),
            id: Some(BoxId::on(die, unit, Some(index))),
            target: None,
            kind: 0,
            on_core: None,
            unavailable: Some("the kernel has no PMU for it, so it may be hidden by the firmware".to_owned()),
        }));
        found.sort_by_key(|instance| instance.id);
    }
    by_die.into_values().flatten().collect()
}
