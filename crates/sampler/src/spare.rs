//! Leaves counters to jobs: takes out of a profile what this node is better off without, and says what is left.

use hwtally_events::{Encoding, Event, Selection, Wanted, fit};
use hwtally_hw::{
    midr,
    perf::{PMU_DIR, SOFTWARE},
};
use hwtally_model::{CpuIdentity, Unit};

use crate::{perf, source::NodeContext};

const DEFAULT_PROFILE: &str = "default";

/// Whether an event needs one of its unit's counters.
pub fn takes_counter(event: &Event) -> bool {
    match &event.encoding {
        Encoding::Generic { kind, .. } => *kind != SOFTWARE,
        Encoding::Kernel { pmu, .. } => !perf::runs_free(pmu),
        _ => fit::takes_counter(event),
    }
}

/// An event that is not recorded, and the register that gives the same metrics without a counter.
pub struct Spared {
    pub event: String,
    pub stand_in: &'static str,
}

/// What may be counted a second time, for a job or a command, beside the node's own counts.
pub struct SpareCounters {
    /// Whether the kernel has two core counters left to give.
    pub has_core_counters: bool,
    /// The events to count for a cgroup that shares its CPUs.
    pub cgroup_events: Vec<Event>,
}

impl SpareCounters {
    /// Every core that hwtally knows can count this many events, two more, and the watchdog's.
    const MOST_CORE_EVENTS: usize = 3;

    /// Takes the events of the direct back end, and those of perf.
    pub fn beside([direct, mut cgroup_events]: [Vec<Event>; 2]) -> SpareCounters {
        let is_on_core_counter = |event: &Event| event.unit == Unit::Core && takes_counter(event);
        let has_core_counters = !direct.iter().any(is_on_core_counter)
            && cgroup_events.iter().filter(|it| is_on_core_counter(it)).count() <= Self::MOST_CORE_EVENTS;
        cgroup_events.retain(|it| it.unit.is_per_cpu() && (has_core_counters || !is_on_core_counter(it)));
        SpareCounters { has_core_counters, cgroup_events }
    }
}

/// Keeps the default profile off the core counters that a job's own `perf stat` needs. An event that the user has
/// named stays.
///
/// The kernel serves a CPU's events before a task's, and does not tell when a task's have to wait. So here we
/// cannot give way when asked, and must leave room from the start.
pub fn leave_room(node: &NodeContext, selection: &mut Selection) -> Vec<Spared> {
    let machine = &*node.machine;
    let has_stand_ins = machine.text(&format!("{PMU_DIR}/msr/events/aperf")).is_ok();
    if selection.profile != DEFAULT_PROFILE || !has_stand_ins || !node.pmus.has_driver(Unit::Core) {
        return Vec::new();
    }
    let stand_in = |Wanted { event, required, .. }: &Wanted| {
        let needs_programmable =
            !matches!(event.encoding, Encoding::Fixed { .. }) || perf::has_watchdog(machine);
        let stand_in = match event.standard_name() {
            // Only one counter can count it.
            "CPU_CLK_UNHALTED.REF_TSC" => "MPERF",
            "CPU_CLK_UNHALTED.THREAD" | "LS_NOT_HALTED_CYC" if needs_programmable => "APERF",
            _ => return None,
        };
        (!required && selection.events.iter().any(|other| other.event.standard_name() == stand_in))
            .then_some(stand_in)
    };
    let leaving: Vec<_> =
        selection.events.iter().enumerate().filter_map(|(at, it)| Some((at, stand_in(it)?))).collect();
    let spare = |(at, stand_in)| Spared { event: remove(selection, at).event.name, stand_in };
    leaving.into_iter().rev().map(spare).collect()
}

/// Drops what a profile has for other processors, so that it is not reported as missing.
pub fn drop_absent(node: &NodeContext, cpu: &CpuIdentity, selection: &mut Selection) {
    let is_arm = !midr::core_kinds(&*node.machine).is_empty();
    let is_absent = |it: &Wanted| match it.event.unit {
        _ if it.required => false,
        // Xeon Max has Sapphire Rapids' model number, and so its tables.
        Unit::Hbm => !cpu.brand.contains("Max") && !node.pmus.has_driver(Unit::Hbm),
        Unit::Core => is_arm && it.event.encoding == Encoding::FreeRunning,
        _ => false,
    };
    while let Some(at) = selection.events.iter().position(is_absent) {
        remove(selection, at);
    }
}

pub fn leave_to_tasks(selection: &mut Selection) {
    let follows_tasks = |it: &Wanted| {
        it.event.unit == Unit::Software || it.event.unit == Unit::Core && takes_counter(&it.event)
    };
    while let Some(at) = selection.events.iter().position(follows_tasks) {
        remove(selection, at);
    }
}

fn remove(selection: &mut Selection, at: usize) -> Wanted {
    for group in &mut selection.together {
        group.retain(|&position| position != at);
        group.iter_mut().for_each(|position| *position -= usize::from(*position > at));
    }
    selection.events.remove(at)
}
