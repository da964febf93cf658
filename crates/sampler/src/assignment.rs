//! Picks a back end for each event. It writes no register until `start_direct`.
//!
//! The kernel knows nothing of direct writes, so the counters of a unit are programmed either by it or by us.
//! Under `auto` the kernel has every unit for which it has a driver, even where we may not use perf.

use std::collections::BTreeMap;

use hwtally_events::{
    Encoding, Event, Request, Selection, fit,
    layout::{Layout, SocketFreeze},
};
use hwtally_hw::{Access, identity};
use hwtally_model::{Backend, CpuIdentity, Unit};

use crate::{
    BackendChoice, Error, Settings,
    direct::{self, AuditedPerf, Barred, DirectSource, Probe, free_running},
    files,
    outcome::Outcome,
    perf::{self, PerfOpened, PerfSource, Precedence, UncoreClocks},
    source::{NodeContext, Opened, Source},
    spare::{self, Spared, takes_counter},
};

const KERNELS_UNIT: &str = "the kernel programs this unit, and direct writes would spoil other users' perf; on a node of your own, use --backend direct";
const UNCORE_CLOCK: &str = "UNC_U_CLOCKTICKS";

pub struct Assignment {
    pub cpu: CpuIdentity,
    pub node: NodeContext,
    pub selection: Selection,
    /// One for each event of the selection.
    pub outcomes: Vec<Outcome>,
    pub spared: Vec<Spared>,
    /// The sources that are open, each with the positions of the events that it was offered.
    pub opened: Vec<(Box<dyn Source>, Vec<usize>)>,
    /// It is `None` if the direct back end was never asked.
    pub probe: Option<Result<Probe, String>>,
    /// For each unit that the kernel programs under `auto`, whether its controls are audited, or why not.
    pub audits: BTreeMap<Unit, Result<(), String>>,
    /// The most registers that those audits read in a tick.
    pub audit_reads: usize,
}

fn has_registers(event: &Event) -> bool {
    fit::takes_counter(event) || event.encoding == Encoding::FreeRunning
}

impl Assignment {
    pub fn make(mut node: NodeContext, settings: &Settings, barred: &Barred) -> Result<Assignment, Error> {
        let machine = node.machine.clone();
        let cpu = identity::identify(&*machine)?;
        node.model = hwtally_events::Model::identify(&cpu);
        let mut selection = match &settings.selection {
            Some(selection) => selection.clone(),
            None => hwtally_events::select_for(
                &settings.request,
                &cpu,
                &node.topology,
                &node.pmus.events(&*machine),
            )?,
        };
        if settings.child.is_none() {
            selection.take_task_clock_from_files();
        }
        spare::drop_absent(&node, &cpu, &mut selection);
        if settings.leaves_tasks_events {
            spare::leave_to_tasks(&mut selection);
        }
        let spared =
            if settings.child.is_none() { spare::leave_room(&node, &mut selection) } else { Vec::new() };
        let doubtful = node.model.map_or(&[][..], |model| Layout::of(model).doubtful);
        let outcomes = vec![Outcome::default(); selection.events.len()];
        let (opened, probe, audits, audit_reads) = Default::default();
        let mut assignment =
            Assignment { cpu, node, selection, outcomes, spared, opened, probe, audits, audit_reads };
        let is_file = |event: &Event| event.encoding == Encoding::File;
        match settings.backend {
            BackendChoice::Auto => {
                // Each read of a CPU's MSR interrupts it, while perf's come with its software events.
                let is_only_read = |it: &Event| {
                    it.encoding == Encoding::FreeRunning
                        && it.unit != Unit::Core
                        && !doubtful.contains(&it.unit)
                };
                assignment.offer_direct(is_only_read, barred);
                assignment.offer_perf(|event| !is_file(event), settings);
                assignment.keep_off_the_kernels_units();
                assignment.offer_direct(has_registers, barred);
                if let Some(clocks) = assignment.open_uncore_clocks() {
                    assignment.opened.push((Box::new(clocks), Vec::new()));
                }
            }
            BackendChoice::Direct => {
                assignment.offer_direct(has_registers, barred);
                assignment
                    .offer_perf(|it| !is_file(it) && !has_registers(it) && !takes_counter(it), settings);
            }
            BackendChoice::Perf => assignment.offer_perf(|event| !is_file(event), settings),
        }
        let has_file = |event: &Event| {
            let is_sensor =
                event.encoding == Encoding::FreeRunning && matches!(event.unit, Unit::Rapl | Unit::Package);
            is_file(event) || is_sensor && settings.backend != BackendChoice::Direct
        };
        assignment
            .offer(Backend::Files, has_file, |assignment, events| files::open(&assignment.node, events));
        Ok(assignment)
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> + Clone {
        self.selection.events.iter().map(|wanted| &wanted.event)
    }

    /// The positions of the events that went to `backend`.
    pub fn share(&self, backend: Backend) -> Vec<usize> {
        (0..self.outcomes.len()).filter(|&at| self.outcomes[at].backend == Some(backend)).collect()
    }

    pub fn events_at(&self, positions: &[usize]) -> Vec<Event> {
        positions.iter().map(|&at| self.selection.events[at].event.clone()).collect()
    }

    /// The positions of the events that suit `backend`, have none yet, and have not been offered to it.
    fn candidates(&self, backend: Backend, suits: impl Fn(&Event) -> bool) -> Vec<usize> {
        let is_open = |&at: &usize| {
            let Outcome { backend: taken_by, refusals } = &self.outcomes[at];
            taken_by.is_none()
                && refusals.iter().all(|&(tried, _)| tried != backend)
                && suits(&self.selection.events[at].event)
        };
        (0..self.outcomes.len()).filter(is_open).collect()
    }

    fn offer(
        &mut self,
        backend: Backend,
        suits: impl Fn(&Event) -> bool,
        open: impl FnOnce(&mut Self, &[Event]) -> Opened,
    ) {
        let positions = self.candidates(backend, suits);
        if positions.is_empty() {
            return;
        }
        let events = self.events_at(&positions);
        let Opened { source, refused } = open(self, &events);
        let mut refused: BTreeMap<usize, String> = refused.into_iter().collect();
        for (offered, &at) in positions.iter().enumerate() {
            self.outcomes[at].record(backend, refused.remove(&offered).map_or(Ok(()), Err));
        }
        self.opened.extend(source.map(|source| (source, positions)));
    }

    /// Starting a node-wide event rewrites registers, so those stay stopped until the checks are passed.
    fn offer_perf(&mut self, suits: impl Fn(&Event) -> bool, settings: &Settings) {
        self.offer(Backend::Perf, suits, |assignment, events| {
            if settings.child.is_some() {
                return perf::open(&assignment.node, settings.child, events);
            }
            let is_auto = settings.backend == BackendChoice::Auto;
            let precedence = if is_auto { Precedence::Theirs } else { Precedence::Ours };
            let PerfOpened { source, refused } = perf::open_stopped(&assignment.node, events, precedence);
            let taken =
                events.iter().enumerate().filter(|(at, _)| refused.iter().all(|(other, _)| other != at));
            let programmed: Vec<&Event> =
                taken.map(|(_, event)| event).filter(|it| is_auto && takes_counter(it)).collect();
            Opened { source: source.map(|source| assignment.audit(source, &programmed, settings)), refused }
        });
    }

    /// Adds an audit of the `programmed` events to `source`, where their controls can be read.
    fn audit(&mut self, source: PerfSource, programmed: &[&Event], settings: &Settings) -> Box<dyn Source> {
        // Without tables, no control is known.
        if programmed.is_empty() || self.node.model.is_none() {
            return Box::new(source);
        }
        match Probe::open(&self.node, Access::Read) {
            Ok(probe) => {
                let audited = AuditedPerf::new(probe, source, settings);
                (self.audits, self.audit_reads) = (audited.units.clone(), audited.reads());
                Box::new(audited)
            }
            Err(reason) => {
                self.audits = programmed.iter().map(|event| (event.unit, Err(reason.clone()))).collect();
                Box::new(source)
            }
        }
    }

    /// Where the uncore's freeze cannot be read, it shows in the UBoxes' clocks, if the kernel runs them for us.
    fn open_uncore_clocks(&self) -> Option<UncoreClocks> {
        let is_watched = |(event, outcome): (&Event, &Outcome)| {
            let is_checked =
                outcome.backend == Some(Backend::Direct) || self.audits.get(&event.unit) == Some(&Ok(()));
            event.unit != Unit::Core && takes_counter(event) && is_checked
        };
        let is_needed = matches!(Layout::of(self.node.model?).socket_freeze, SocketFreeze::Unreadable { .. })
            && self.events().zip(&self.outcomes).any(is_watched)
            && self.events().all(|event| event.standard_name() != UNCORE_CLOCK);
        let request =
            is_needed.then(|| Request { events: vec![UNCORE_CLOCK.to_owned()], ..Request::default() })?;
        let clock = hwtally_events::select(&request, &self.cpu, &[]).ok()?.events.pop()?.event;
        perf::open_stopped(&self.node, &[clock], Precedence::Theirs).source.map(UncoreClocks::new)
    }

    /// Refuses the direct back end what perf has refused, in the units that the kernel drives.
    fn keep_off_the_kernels_units(&mut self) {
        // From Sapphire Rapids on, the kernel's driver does not know the UBox's clock, so it never uses it.
        let has_own_clock =
            self.node.model.is_some_and(|model| Layout::of(model).doubtful.contains(&Unit::Ubox));
        let is_kernels = |event: &Event| {
            fit::takes_counter(event)
                && !(has_own_clock && event.standard_name() == UNCORE_CLOCK)
                && self.node.pmus.has_driver(event.unit)
        };
        for at in self.candidates(Backend::Direct, is_kernels) {
            self.outcomes[at].record(Backend::Direct, Err(KERNELS_UNIT.to_owned()));
        }
    }

    fn offer_direct(&mut self, suits: impl Fn(&Event) -> bool, barred: &Barred) {
        for at in self.candidates(Backend::Direct, suits) {
            let event = &self.selection.events[at].event;
            let probe = self.probe.get_or_insert_with(|| Probe::open(&self.node, Access::ReadWrite));
            let verdict = match (probe, barred.get(&event.unit)) {
                (Err(reason), _) => Err(reason.clone()),
                (Ok(probe), _) if !takes_counter(event) => free_running::check(probe, event),
                (_, Some(reason)) => Err(reason.clone()),
                (Ok(probe), None) => probe.check_programmable(event.unit),
            };
            self.outcomes[at].record(Backend::Direct, verdict);
        }
    }

    /// Cleans up after a killed run, and programs the direct back end's events, which `sets` divides. If any
    /// units are returned, they would not take their programming, and nothing was started.
    pub fn start_direct(&mut self, sets: Vec<Vec<usize>>, settings: &Settings) -> Result<Barred, Error> {
        let share = self.share(Backend::Direct);
        let events = self.events_at(&share);
        // The lock also keeps the kernel from programming counters that another hwtally is using directly.
        if self.audits.values().any(Result::is_ok) {
            self.probe.get_or_insert_with(|| Probe::open(&self.node, Access::ReadWrite));
        }
        let probe = self.probe.take().and_then(Result::ok);
        let may_write = probe.as_ref().is_some_and(|probe| probe.read_only.is_none());
        let locks = events.iter().any(takes_counter) || may_write && !self.audits.is_empty();
        if let Some(state_dir) = settings.state_dir.as_deref().filter(|_| !locks) {
            direct::clean_up(&self.node, state_dir);
        }
        let Some(probe) = probe.filter(|_| locks || !share.is_empty()) else { return Ok(Barred::new()) };
        let settings =
            Settings { state_dir: settings.state_dir.clone().filter(|_| locks), ..settings.clone() };
        let (source, barred) = DirectSource::start(probe, &events, sets, &settings)?;
        if barred.is_empty() {
            self.opened.insert(0, (Box::new(source), share));
        }
        Ok(barred)
    }
}
