//! Counts one command, process or cgroup of the host between two moments, apart from any recording.

use std::{collections::BTreeSet, sync::Arc, time::Instant};

use hwtally_events::{Event, Model, Request, Wanted};
use hwtally_hw::{Host, Machine, cgroup::Cgroup, children, identity, perf::Attributes};
use hwtally_model::{Account, Accounts, Flag, Kind, Place, PlaceKind, Sample, Series, ThreadTimes, Unit};

use crate::{
    Error, Settings,
    jobs::{CgroupEvents, CgroupFiles},
    open, perf,
    source::{NodeContext, Readings, Source},
    witness::Witness,
};

/// What takes no counter, and what takes the two that a daemon leaves free.
const SOFTWARE_EVENTS: &str = "task-clock,page-faults,context-switches,cpu-migrations";
const CORE_EVENTS: &str = "instructions,cycles";

/// Whose work is counted.
pub enum Subject {
    /// What this thread of ours starts from now on.
    Launcher(i32),
    /// A process that runs already, with its descendants.
    Process(i32),
    Cgroup(Cgroup),
}

/// The events that a task of this host can count.
#[derive(Clone)]
pub struct OwnEvents {
    node: NodeContext,
    events: Vec<Wanted>,
}

impl OwnEvents {
    /// The events of `request` that follow a task, and its CPU time.
    pub fn of(request: &Request) -> Result<OwnEvents, Error> {
        let mut own = OwnEvents::select(OwnEvents::host()?, request)?;
        own.events.retain(|it| matches!(it.event.unit, Unit::Core | Unit::Software));
        if own.events.iter().all(|it| it.event.standard_name() != "task-clock") {
            own.events.splice(0..0, OwnEvents::modest()?.events.into_iter().take(1));
        }
        Ok(own)
    }

    /// Enough for CPU time and instructions per cycle.
    pub fn modest() -> Result<OwnEvents, Error> {
        let node = OwnEvents::host()?;
        let lists =
            [SOFTWARE_EVENTS].into_iter().chain(node.pmus.has_driver(Unit::Core).then_some(CORE_EVENTS));
        let request = Request { events: lists.map(String::from).collect(), ..Request::default() };
        let mut own = OwnEvents::select(node, &request)?;
        for wanted in &mut own.events {
            (wanted.required, wanted.optional) = (false, true);
        }
        Ok(own)
    }

    fn host() -> Result<NodeContext, Error> {
        open::node(Arc::new(Host::live()), &Settings::default())
    }

    fn select(mut node: NodeContext, request: &Request) -> Result<OwnEvents, Error> {
        let cpu = identity::identify(&*node.machine)?;
        node.model = Model::identify(&cpu);
        let selection =
            hwtally_events::select_for(request, &cpu, &node.topology, &node.pmus.events(&*node.machine))?;
        Ok(OwnEvents { node, events: selection.events })
    }

    pub fn without_core_counters(mut self) -> OwnEvents {
        self.events.retain(|it| it.event.unit != Unit::Core);
        self
    }

    /// How a thread opens them for itself. It takes the core's events alone where there are any, because user
    /// mode can read only those.
    pub fn for_threads(&self) -> Vec<(Attributes, Series)> {
        let events: Vec<Event> = self.events.iter().map(|it| it.event.clone()).collect();
        let mut opened = perf::describe_for_threads(&self.node, &events);
        if opened.iter().any(|(_, series)| series.unit == Unit::Core) {
            opened.retain(|(_, series)| series.unit == Unit::Core || self.is_named(series));
        }
        opened
    }

    fn is_named(&self, series: &Series) -> bool {
        self.events.iter().any(|it| it.required && it.event.id == series.event)
    }
}

/// A source, and its latest readings.
struct Meter {
    source: Box<dyn Source>,
    /// For each of its series, the position of the sum to which it adds.
    columns: Vec<usize>,
    raw: Vec<u64>,
    flags: Vec<Flag>,
}

pub struct OwnCounters {
    series: Vec<Series>,
    meters: Vec<Meter>,
    witness: Option<Witness>,
    /// The totals at the start, and when that was.
    start: (Sample, Instant),
    /// A thread began while the others were being attached to, and may not be counted.
    has_missed_threads: bool,
}

impl OwnCounters {
    /// It fails if an event that the user named cannot be counted, or if nothing can.
    pub fn open(subject: &Subject, own: &OwnEvents) -> Result<OwnCounters, Error> {
        let (node, events) = (&own.node, Vec::from_iter(own.events.iter().map(|it| it.event.clone())));
        let (mut sources, mut refused) = (Vec::<Box<dyn Source>>::new(), Vec::new());
        let (mut witness, mut has_missed_threads) = (None, false);
        match *subject {
            // The kernel's accounts cannot tell the children of an earlier run from those of this one.
            Subject::Launcher(thread) if !children::exist() => {
                let opened = perf::open(node, Some(thread), &events);
                (refused, witness) = (opened.refused, Witness::open(node, thread));
                sources.extend(opened.source);
            }
            Subject::Launcher(task) | Subject::Process(task) => {
                let list = || match subject {
                    Subject::Process(_) => threads_below(&*node.machine, task),
                    _ => [task].into(),
                };
                let threads = list();
                for &thread in &threads {
                    let opened = perf::open_for_task(node, thread, &events);
                    // A thread that has ended meanwhile has nothing to count.
                    if node.machine.list(&format!("proc/{thread}")).is_ok() {
                        refused.extend(opened.refused);
                    }
                    sources.extend(opened.source.map(|source| Box::new(source) as Box<dyn Source>));
                }
                has_missed_threads = !list().is_subset(&threads);
            }
            Subject::Cgroup(ref cgroup) => {
                let place = Place::of_kind(PlaceKind::Cgroup);
                sources.push(Box::new(CgroupFiles::open(cgroup, false, &place)));
                match CgroupEvents::open(node, cgroup, &events, &place) {
                    Ok(source) => sources.push(Box::new(source)),
                    Err(why) => refused.extend((0..events.len()).map(|at| (at, why.clone()))),
                }
            }
        }
        let is_fatal = |at: usize| own.events[at].required || sources.is_empty();
        if let Some((at, reason)) = refused.iter().find(|(at, _)| is_fatal(*at)) {
            return Err(Error::Unavailable { event: events[*at].name.clone(), reason: reason.clone() });
        }
        let start = (Sample::default(), Instant::now());
        let mut counters =
            OwnCounters { series: Vec::new(), meters: Vec::new(), witness, start, has_missed_threads };
        sources.into_iter().for_each(|source| counters.add(source));
        for (at, reason) in refused {
            // An event that only some threads count would look whole.
            if let Some(series) = counters.series.iter_mut().find(|series| series.event == events[at].id) {
                series.unavailable = Some(reason);
            }
        }
        counters.witness.iter_mut().for_each(|witness| witness.prepare(&counters.series));
        Ok(counters)
    }

    fn add(&mut self, mut source: Box<dyn Source>) {
        source.resume();
        let column = |series: Series| {
            self.series.iter().position(|known| known.is_same_event(&series)).unwrap_or_else(|| {
                self.series.push(Series { place: Place::of_kind(series.place.kind), ..series });
                self.series.len() - 1
            })
        };
        let columns: Vec<usize> = source.raw_series().into_iter().map(|raw| raw.series).map(column).collect();
        let (raw, flags) = (vec![0; columns.len()], vec![Flag::OK; columns.len()]);
        self.meters.push(Meter { source, columns, raw, flags });
    }

    pub fn start(&mut self) {
        self.start = (self.read(), Instant::now());
    }

    /// What was counted since the start, as a table of one row.
    pub fn finish(mut self) -> Accounts {
        let (seconds, end) = (self.start.1.elapsed().as_secs_f64(), self.read());
        let mut row =
            Account { calls: 1, times: ThreadTimes::of_one(seconds, seconds), ..Account::default() };
        let mut kept = Vec::new();
        for (at, series) in self.series.iter().enumerate() {
            let (before, after) = (self.start.0.values[at], end.values[at]);
            let count = if series.kind == Kind::Counter { after.wrapping_sub(before) } else { after };
            let flag = match (self.start.0.flags[at], end.flags[at]) {
                _ if series.unavailable.is_some() => Flag::NOT_MEASURED,
                (Flag::READ_FAILED, _) => Flag::READ_FAILED,
                (_, Flag::OK) if self.has_missed_threads => Flag::UNFINISHED,
                (_, flag) => flag,
            };
            // One reading of a level says nothing of the time before it, unless it is a peak that has risen.
            if series.kind == Kind::Counter || series.label.ends_with("peak") && after > before {
                let is_low = matches!(flag, Flag::UNFINISHED | Flag::DETACHED);
                row.counts.push((flag.has_value() || is_low).then_some(count));
                row.flags.push(flag);
                kept.push(series.clone());
            }
        }
        Accounts { series: kept, rows: vec![row] }
    }

    fn read(&mut self) -> Sample {
        let mut sample = Sample::zeroed(self.series.len());
        for Meter { source, columns, raw, flags } in &mut self.meters {
            flags.fill(Flag::OK);
            source.read(Readings { raw, flags, exact: true });
            for (at, &column) in columns.iter().enumerate() {
                sample.values[column] = sample.values[column].wrapping_add(raw[at]);
                sample.flags[column] = sample.flags[column].worse(flags[at]);
            }
        }
        self.witness.iter_mut().for_each(|witness| drop(witness.check(&mut sample)));
        sample
    }
}

/// The threads of a process and of its descendants.
fn threads_below(machine: &dyn Machine, pid: i32) -> BTreeSet<i32> {
    let (mut threads, mut processes) = (BTreeSet::new(), vec![pid.to_string()]);
    while let Some(process) = processes.pop() {
        for thread in machine.list(&format!("proc/{process}/task")).unwrap_or_default() {
            let children =
                machine.text(&format!("proc/{process}/task/{thread}/children")).unwrap_or_default();
            processes.extend(children.split_ascii_whitespace().map(String::from));
            threads.extend(thread.parse::<i32>());
        }
    }
    threads
}
