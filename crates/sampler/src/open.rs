//! From settings to a running [`Sampler`]. Every check comes before the first register write.

use std::sync::Arc;

use hwtally_events::{ArmCore, Encoding, Wanted};
use hwtally_hw::{Machine, environment, identity, topology};
use hwtally_model::{Backend, Header, Place, Unit};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::{
    Error, Sampler, Settings,
    assignment::Assignment,
    direct::Barred,
    explanation, perf,
    rotation::Rotator,
    sets::Sets,
    source::{NodeContext, RawSeries},
    sources::Sources,
    spare::SpareCounters,
    witness::Witness,
};

const NO_COUNTERS: &str = "this virtual machine has no real hardware counters; `hwtally doctor` tells more";

pub(crate) fn node(machine: Arc<dyn Machine>, settings: &Settings) -> Result<NodeContext, Error> {
    // A large node needs more descriptors than the usual soft limit. If this fails, so will an open, with its reason.
    let _ = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
    let topology = topology::discover(&*machine)?;
    Ok(NodeContext {
        pmus: perf::Pmus::list(&*machine),
        machine,
        model: None,
        topology,
        excluded: settings.excluded.clone(),
        home: settings.home_cpu,
    })
}

impl Sampler {
    pub fn open(machine: Arc<dyn Machine>, settings: &Settings) -> Result<Sampler, Error> {
        let stopwatch = identity::TscRate::start(&*machine);
        let node = node(machine, settings)?;
        let mut barred = Barred::new();
        loop {
            let mut assignment = Assignment::make(node.clone(), settings, &barred)?;
            node.machine.tsc()?;
            explanation::check(&assignment, settings.backend)?;
            let sets = Sets::of(&assignment, settings.rotation)?;
            let mut header = describe(&assignment, settings);
            header.tsc_hz = stopwatch.hz(&*node.machine)?;

            let refused =
                assignment.start_direct(sets.within(&assignment.share(Backend::Direct)), settings)?;
            if !refused.is_empty() {
                // Only a write could show it. Choose again without those units.
                barred.extend(refused);
                continue;
            }
            let mut open = Sources::new(unmeasured(&assignment));
            for (mut source, share) in std::mem::take(&mut assignment.opened) {
                source.resume();
                open.add(source, sets.within(&share));
            }
            let disturbed = sets.disturbed(&assignment).into_iter().map(|event| event.id.clone());
            let rotator = Rotator::new(settings.rotation, sets.0.len(), disturbed.collect());
            let witness = settings.child.and_then(|child| Witness::open(&assignment.node, child));
            if settings.child.is_some() {
                header.notes.extend(perf::note_on_accounts(open.lay_out().iter().map(|raw| &raw.series)));
            }
            let spare = SpareCounters::beside(
                [Backend::Direct, Backend::Perf].map(|it| assignment.events_at(&assignment.share(it))),
            );
            return Sampler::new(assignment.node, header, open, rotator, witness, spare);
        }
    }
}

fn describe(assignment: &Assignment, settings: &Settings) -> Header {
    let machine = &*assignment.node.machine;
    let mut cpu = assignment.cpu.clone();
    if let Some(core) = ArmCore::identify(&cpu) {
        cpu.brand = format!("{} ({})", core.name, cpu.brand);
    }
    Header {
        host: environment::host_name(machine),
        boot_id: environment::boot_id(machine),
        simulated: machine.origin().simulated(),
        cpu,
        environment: environment::describe(machine),
        peaks: crate::peaks::kept(machine),
        profile: assignment.selection.profile.clone(),
        metrics: assignment.selection.metrics.clone(),
        choices: explanation::choices(assignment),
        notes: explanation::notes(assignment, settings),
        ..Header::default()
    }
}

/// A series for each event that no back end would take, which says why.
fn unmeasured(assignment: &Assignment) -> Vec<RawSeries> {
    let outcomes = assignment.selection.events.iter().zip(&assignment.outcomes);
    let left = outcomes.filter(|(wanted, outcome)| outcome.backend.is_none() && !wanted.optional);
    // Where there is nothing to be had, one sentence serves better than each back end's story.
    let machine = &*assignment.node.machine;
    let barren = identity::is_virtual(machine) && !assignment.node.pmus.has_driver(Unit::Core);
    let series = left.map(|(Wanted { event, .. }, outcome)| {
        let backend = outcome.refusals.first().map_or(Backend::Perf, |&(backend, _)| backend);
        let is_hardware = event.unit != Unit::Software && event.encoding != Encoding::File;
        let mut raw = RawSeries::new(event, Place::NODE, backend, "");
        raw.series.unavailable =
            Some(if barren && is_hardware { NO_COUNTERS.to_owned() } else { outcome.why_not() });
        raw
    });
    series.collect()
}
