//! Picks a back end for each event. It writes no register.

use std::collections::{BTreeMap, BTreeSet};

use hwtally_events::{Encoding, Event, Selection, fit, layout::Layout};
use hwtally_hw::{identity, topology::SMT_CONTROL};
use hwtally_model::{Backend, CpuIdentity, CpuList, Unit};

use crate::{
    BackendChoice, Error, Settings,
    direct::{Barred, Probe},
    files, perf,
    source::{Node, Opened, Source},
};

/// perf's `type` for software events.
const SOFTWARE: u32 = 1;

#[derive(Clone, Default)]
pub struct Outcome {
    pub backend: Option<Backend>,
    /// The back ends that were tried first, and why each would not do.
    pub refusals: Vec<(Backend, String)>,
}

impl Outcome {
    pub fn why_not(&self) -> String {
        match &self.refusals[..] {
            [] => "no back end has it".to_owned(),
            [(_, only)] => only.clone(),
            several => several
                .iter()
                .map(|(backend, reason)| format!("{}: {reason}", name(*backend)))
                .collect::<Vec<_>>()
                .join(". "),
        }
    }
}

pub fn name(backend: Backend) -> String {
    format!("{backend:?}").to_lowercase()
}

pub struct Assignment {
    pub cpu: CpuIdentity,
    pub node: Node,
    pub selection: Selection,
    /// One for each event of the selection.
    pub outcomes: Vec<Outcome>,
    /// The sources that are open, each with the positions of the events that it was offered.
    pub opened: Vec<(Box<dyn Source>, Vec<usize>)>,
    /// `None` if the direct back end was never asked.
    pub probe: Option<Result<Probe, String>>,
}

/// Whether an event needs one of its unit's counters. All such events of a unit go to one back end,
/// since perf and raw writes would spoil each other's.
fn contends(event: &Event) -> bool {
    match &event.encoding {
        Encoding::Generic { kind, .. } => *kind != SOFTWARE,
        Encoding::Kernel { pmu, .. } => ["cpu", "uncore", "amd"].iter().any(|prefix| pmu.starts_with(prefix)),
        _ => fit::takes_counter(event),
    }
}

fn is_direct(event: &Event) -> bool {
    fit::takes_counter(event) || event.encoding == Encoding::FreeRunning
}

impl Assignment {
    pub fn make(
        mut node: Node,
        settings: &Settings,
        barred: &Barred,
        open_perf: impl Fn(&Node, &[Event]) -> Opened,
    ) -> Result<Assignment, Error> {
        let cpu = identity::identify(&*node.machine)?;
        node.model = hwtally_events::Model::identify(&cpu);
        let selection = match &settings.selection {
            Some(selection) => selection.clone(),
            None => hwtally_events::select_for(
                &settings.request,
                &cpu,
                &node.topology,
                &perf::kernel_events(&*node.machine),
            )?,
        };
        let outcomes = vec![Outcome::default(); selection.events.len()];
        let mut assignment = Assignment { cpu, node, selection, outcomes, opened: Vec::new(), probe: None };
        let choice = settings.backend;
        if choice == BackendChoice::Auto {
            let doubtful = assignment.node.model.map_or(&[][..], |model| Layout::of(model).doubtful);
            let perf_only = assignment.events().filter(|event| contends(event) && !is_direct(event));
            let perf_first: BTreeSet<Unit> =
                perf_only.map(|event| event.unit).chain(doubtful.iter().copied()).collect();
            assignment.offer(Backend::Perf, |event| perf_first.contains(&event.unit), &open_perf);
        }
        if choice != BackendChoice::Perf {
            assignment.offer_direct(barred);
        }
        let may_use_perf = |event: &Event| {
            event.encoding != Encoding::File
                && (choice != BackendChoice::Direct || !is_direct(event) && !contends(event))
        };
        assignment.offer(Backend::Perf, may_use_perf, &open_perf);
        let in_files = |event: &Event| {
            event.encoding == Encoding::File
                || choice != BackendChoice::Direct
                    && event.encoding == Encoding::FreeRunning
                    && matches!(event.unit, Unit::Rapl | Unit::Package)
        };
        assignment.offer(Backend::Files, in_files, files::open);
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

    /// The events that `backend` has not seen and may have.
    fn candidates(&self, backend: Backend, suits: impl Fn(&Event) -> bool) -> Vec<usize> {
        let taken = self.events().zip(&self.outcomes).filter(|(event, _)| contends(event));
        let owners: BTreeMap<Unit, Backend> =
            taken.filter_map(|(event, outcome)| Some((event.unit, outcome.backend?))).collect();
        let open = |(event, outcome): &(&Event, &Outcome)| {
            let anothers = contends(event) && owners.get(&event.unit).is_some_and(|&owner| owner != backend);
            outcome.backend.is_none()
                && outcome.refusals.iter().all(|&(tried, _)| tried != backend)
                && !anothers
                && suits(event)
        };
        self.events()
            .zip(&self.outcomes)
            .enumerate()
            .filter(|(_, pair)| open(pair))
            .map(|(at, _)| at)
            .collect()
    }

    fn offer(
        &mut self,
        backend: Backend,
        suits: impl Fn(&Event) -> bool,
        open: impl FnOnce(&Node, &[Event]) -> Opened,
    ) {
        let positions = self.candidates(backend, suits);
        if positions.is_empty() {
            return;
        }
        let Opened { source, refused } = open(&self.node, &self.events_at(&positions));
        let mut refused: BTreeMap<usize, String> = refused.into_iter().collect();
        for (offered, &at) in positions.iter().enumerate() {
            self.outcomes[at].record(backend, refused.remove(&offered).map_or(Ok(()), Err));
        }
        self.opened.extend(source.map(|source| (source, positions)));
    }

    fn offer_direct(&mut self, barred: &Barred) {
        for at in self.candidates(Backend::Direct, is_direct) {
            let event = &self.selection.events[at].event;
            let verdict =
                match (self.probe.get_or_insert_with(|| Probe::open(&self.node)), barred.get(&event.unit)) {
                    (Err(reason), _) => Err(reason.clone()),
                    (_, Some(reason)) if contends(event) => Err(reason.clone()),
                    (Ok(probe), _) => probe.accepts(event),
                };
            self.outcomes[at].record(Backend::Direct, verdict);
        }
    }

    /// An error if a named back end, a named event or everything failed.
    pub fn check(&self, choice: BackendChoice) -> Result<(), Error> {
        let named = match choice {
            BackendChoice::Auto => None,
            BackendChoice::Direct => Some(Backend::Direct),
            BackendChoice::Perf => Some(Backend::Perf),
        };
        if let Some(backend) = named {
            let mut refusals = self
                .outcomes
                .iter()
                .flat_map(|outcome| &outcome.refusals)
                .filter(|(tried, _)| *tried == backend)
                .map(|(_, reason)| reason);
            let cannot_write = self.probe.iter().flatten().find_map(|probe| probe.read_only.as_ref());
            let fatal = if self.share(backend).is_empty() {
                refusals.next()
            } else {
                refusals.find(|&reason| Some(reason) == cannot_write)
            };
            if let Some(reason) = fatal {
                return Err(Error::Backend { backend: choice, reason: reason.clone() });
            }
        }
        let nothing_works = self.outcomes.iter().all(|outcome| outcome.backend.is_none());
        let mut failed =
            self.selection.events.iter().zip(&self.outcomes).filter(|(_, outcome)| outcome.backend.is_none());
        match failed.find(|(wanted, _)| wanted.required || nothing_works) {
            Some((wanted, outcome)) => {
                Err(Error::Unavailable { event: wanted.event.name.clone(), reason: outcome.why_not() })
            }
            None if nothing_works => {
                let reason = format!("this CPU has none of its events. {}", self.selection.notes.join(". "));
                Err(Error::Unavailable { event: format!("profile {}", self.selection.profile), reason })
            }
            None => Ok(()),
        }
    }

    /// Which back end each unit got, and why any other was passed over.
    pub fn choices(&self) -> Vec<String> {
        let describe = |(event, outcome): (&Event, &Outcome)| {
            let passed_over: String = outcome
                .refusals
                .iter()
                .map(|(backend, reason)| format!("; not {}: {reason}", name(*backend)))
                .collect();
            Some(format!("{}: {}{passed_over}", event.unit, name(outcome.backend?)))
        };
        let units: BTreeSet<String> = self.events().zip(&self.outcomes).filter_map(describe).collect();
        units
            .into_iter()
            .chain(self.probe.iter().flatten().flat_map(|probe| probe.discovery.choices.clone()))
            .collect()
    }

    /// What every reader of the counts should know.
    pub fn notes(&self, settings: &Settings) -> Vec<String> {
        let mut notes = self.selection.notes.clone();
        if settings.child.is_some() && !self.share(Backend::Perf).is_empty() {
            let why = perf::may_count_system_wide(&*self.node.machine)
                .err()
                .map_or(String::new(), |why| format!(": {why}"));
            notes.push(format!(
                "perf events count only the command and its children, not the whole node{why}"
            ));
        }
        if !self.node.excluded.0.is_empty() {
            notes
                .push(format!("CPUs {} are excluded, so no per-CPU total includes them", self.node.excluded));
        }
        let topology = &self.node.topology;
        let smt_is_off = self.node.machine.text(SMT_CONTROL).is_ok_and(|it| it.ends_with("off"));
        let siblings = if smt_is_off { topology.cpus.len() } else { 0 };
        let largest_socket = topology.sockets().into_iter().map(|it| topology.cpus_of(it).count()).max();
        if largest_socket.is_some_and(|cpus| topology.unplaced.len() >= siblings + cpus) {
            notes.push(format!(
                "CPUs {} were offline at the start; if they make up a socket, its memory traffic and energy are in no total",
                CpuList::from_iter(topology.unplaced.iter().copied())
            ));
        }
        for probe in self.probe.iter().flatten() {
            notes.extend(probe.discovery.notes.iter().cloned());
            let direct = self.events_at(&self.share(Backend::Direct));
            let doubtful = probe
                .discovery
                .layout
                .doubtful
                .iter()
                .filter(|&&unit| direct.iter().any(|event| event.unit == unit));
            let units: Vec<&str> = doubtful.map(|unit| unit.name()).collect();
            if !units.is_empty() {
                notes.push(format!("this CPU's {} registers are known from one source only; perf is preferred for them, but was not used", units.join(", ")));
            }
        }
        notes
    }
}

impl Outcome {
    fn record(&mut self, backend: Backend, verdict: Result<(), String>) {
        match verdict {
            Ok(()) => self.backend = Some(backend),
            Err(reason) => self.refusals.push((backend, reason)),
        }
    }
}
