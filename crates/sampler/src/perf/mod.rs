//! The perf back end.
//!
//! Each event gets a [`config`] from the [`encoder`] and the kernel's [`pmu`] descriptions, and [`opening`] places it at its
//! [`instance`]s. A [`context`] keeps the events of one instance open in [`group`]s, as [`grouping`] arranges
//! them, and the [`source`] reads them all.

mod config;
mod context;
mod cores;
mod encoder;
mod group;
mod grouping;
mod instance;
mod named;
mod opening;
mod pmu;
mod process;
mod quirks;
mod refusal;
mod reschedule;
mod source;
mod split_group;
mod uncore_clocks;

use std::os::fd::RawFd;

use hwtally_events::Event;
use hwtally_hw::{
    Machine, children,
    perf::{Attributes, Target},
    topology,
};
use hwtally_model::{Backend, Place, PlaceKind, Series, Unit};

pub use self::named::Pmus;
pub(crate) use self::{
    config::{BOX_FIXED, CounterNeed, KERNEL, USER},
    context::{EventContext, PerfEvent},
    grouping::Precedence,
    named::{has_watchdog, runs_free},
    opening::PerfOpened,
    reschedule::Rescheduler,
    source::PerfSource,
    uncore_clocks::UncoreClocks,
};
use self::{context::Activity, encoder::Encoder, opening::OpenOptions, process::ProcessAccess};
use crate::{
    files::{self, Joined},
    source::{NodeContext, Opened, Source},
};

/// Counts `events` on the whole node in pinned groups, or in the process `child` and its descendants. What
/// perf may not count of a child comes from the kernel's process accounts, where they have it.
pub fn open(node: &NodeContext, child: Option<i32>, events: &[Event]) -> Opened {
    let PerfOpened { source, mut refused } = open_counting(node, child, events);
    let source = source.map(|source| Box::new(source) as Box<dyn Source>);
    let child = child.filter(|_| node.machine.perf().is_some());
    let accounts = child.and_then(|pid| files::accounts(node, pid, events, &mut refused));
    Opened { source: Joined::of(source.into_iter().chain(accounts)), refused }
}

/// Opens `events` on the whole node without starting them, so that the kernel writes no register until `resume`.
pub(crate) fn open_stopped(node: &NodeContext, events: &[Event], precedence: Precedence) -> PerfOpened {
    opening::open(
        node,
        events,
        OpenOptions { child: None, cgroup: None, precedence, activity: Activity::Stopped },
    )
}

fn open_counting(node: &NodeContext, child: Option<i32>, events: &[Event]) -> PerfOpened {
    let options =
        OpenOptions { child, cgroup: None, precedence: Precedence::Ours, activity: Activity::Counting };
    opening::open(node, events, options)
}

/// Counts `events` in a thread and in all that it starts from now on.
pub(crate) fn open_for_task(node: &NodeContext, thread: i32, events: &[Event]) -> PerfOpened {
    open_counting(node, Some(thread), events)
}

/// Opens `events` on each CPU for the cgroup whose folder is open as `folder`. They start at `resume`.
pub(crate) fn open_for_cgroup(node: &NodeContext, folder: RawFd, events: &[Event]) -> PerfOpened {
    let (precedence, activity) = (Precedence::Theirs, Activity::Stopped);
    opening::open(node, events, OpenOptions { child: None, cgroup: Some(folder), precedence, activity })
}

/// Those of `events` that a thread of this user may count of itself, as it must ask for them.
pub(crate) fn describe_for_threads(node: &NodeContext, events: &[Event]) -> Vec<(Attributes, Series)> {
    let (machine, own) = (&*node.machine, std::process::id() as i32);
    let Some(perf) = machine.perf() else { return Vec::new() };
    let (access, mut encoder) = (ProcessAccess::of(machine, perf, own), Encoder::new(node, Some(own)));
    let mut configs: Vec<_> = events
        .iter()
        .filter_map(|event| access.narrow(machine, encoder.configure(event).ok()?).ok())
        .collect();
    configs.sort_by_key(|config| config.need);
    let described =
        configs.into_iter().map(|it| (it.attributes, it.raw_series.at(Place::of_kind(PlaceKind::Thread))));
    described.map(|(attributes, raw)| (attributes, raw.series)).collect()
}

/// What readers must know if any of these series stands in for an event that perf may not count.
pub(crate) fn note_on_accounts<'a>(series: impl Iterator<Item = &'a Series>) -> Option<String> {
    let stand_ins = series.filter(|series| (series.unit, series.backend) == (Unit::Software, Backend::Files));
    let names = stand_ins.map(|series| series.label.as_str()).collect::<Vec<_>>().join(", ");
    let missed = match children::include_orphans() {
        true => "children of a process that ignores SIGCHLD",
        false => "descendants that nobody waited for",
    };
    (!names.is_empty()).then(|| format!("{names}: from getrusage and procfs, not perf, so without {missed}"))
}

/// The error gives the cause and the fix.
pub fn may_count_system_wide(machine: &dyn Machine) -> Result<(), String> {
    let perf = machine.perf().ok_or(refusal::NO_PERF)?;
    let cpu = topology::online(machine).map_err(|error| error.to_string())?.iter().next().unwrap_or(0);
    let opened = perf.open(&Attributes::DUMMY, Target::Cpu(cpu), false);
    opened.map(drop).map_err(|error| refusal::explain_any(machine, &error))
}
