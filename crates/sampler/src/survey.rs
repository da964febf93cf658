//! What a [`crate::Sampler`] would do here, found out without writing a register.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use hwtally_hw::Machine;
use hwtally_model::{Backend, Flag, Unit};

use crate::{
    Error, Rotation, Settings,
    assignment::Assignment,
    direct::{self, Preview},
    explanation, files, open,
    sets::Sets,
    source::Readings,
    spare::takes_counter,
};

#[derive(Clone, Debug)]
pub struct EventOutcome {
    pub unit: Unit,
    pub event: String,
    /// The profile takes it only where the node has it.
    pub optional: bool,
    /// Whether it needs a counter that someone must program.
    pub takes_counter: bool,
    pub backend: Option<Backend>,
    /// The back ends that were tried first, each with the cause and the fix.
    pub refusals: Vec<(Backend, String)>,
    /// Whether files would give it, chosen or not. `None` if no file has such a figure.
    pub in_files: Option<Result<(), String>>,
}

#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub events: Vec<EventOutcome>,
    pub direct: Preview,
    /// For each unit that the kernel programs under `auto`, whether its controls are audited, or why not.
    pub audits: BTreeMap<Unit, Result<(), String>>,
    /// Each MSR that the events need on the direct back end, with the bits that it may write.
    pub allowlist: Vec<(u32, u64)>,
    pub choices: Vec<String>,
    pub notes: Vec<String>,
}

/// Unlike `Sampler::open`, it reports what cannot be counted and goes on.
pub fn survey(machine: Arc<dyn Machine>, settings: &Settings) -> Result<Survey, Error> {
    let mut assignment = assign(machine, settings)?;
    let offered: Vec<_> = assignment.events().cloned().collect();
    let mut not_in_files: BTreeMap<_, _> =
        files::open(&assignment.node, &offered).refused.into_iter().collect();
    let pairs = assignment.selection.events.iter().zip(&assignment.outcomes).enumerate();
    let events = pairs.map(|(at, (wanted, outcome))| EventOutcome {
        unit: wanted.event.unit,
        event: wanted.event.name.clone(),
        optional: wanted.optional,
        takes_counter: takes_counter(&wanted.event),
        backend: outcome.backend,
        refusals: outcome.refusals.clone(),
        in_files: not_in_files
            .remove(&at)
            .map_or(Some(Ok(())), |why| (why != files::NO_SUCH_FILE).then_some(Err(why))),
    });
    let mut survey = Survey {
        events: events.collect(),
        choices: explanation::choices(&assignment),
        audits: assignment.audits.clone(),
        notes: explanation::notes(&assignment, settings),
        ..Survey::default()
    };
    let share = assignment.share(Backend::Direct);
    let (events, sets) =
        (assignment.events_at(&share), Sets::of(&assignment, Rotation::OnRequest)?.within(&share));
    if let Some(Ok(probe)) = &mut assignment.probe {
        survey.direct = direct::preview(probe, &events, &sets);
    }
    survey.direct.msr_reads += assignment.audit_reads;
    let events: Vec<_> = assignment.selection.events.iter().map(|wanted| &wanted.event).collect();
    survey.allowlist =
        direct::allowlist(&assignment.node, assignment.probe.iter_mut().flatten().next(), &events);
    Ok(survey)
}

/// Looks the events up and fits those within reach to the counters, without a write. Returns their number.
pub fn check(machine: Arc<dyn Machine>, settings: &Settings) -> Result<usize, Error> {
    let assignment = assign(machine, settings)?;
    Sets::of(&assignment, settings.rotation)?;
    Ok(assignment.selection.events.len())
}

fn assign(machine: Arc<dyn Machine>, settings: &Settings) -> Result<Assignment, Error> {
    // A process's events would start at once.
    let settings = Settings { child: None, ..settings.clone() };
    Assignment::make(open::node(machine, &settings)?, &settings, &direct::Barred::new())
}

impl Survey {
    /// How many series perf and the files give, and the least time that a tick's read of them takes.
    /// Perf's are among them only if it may `start` its events for that moment.
    pub fn time_other_sources(
        machine: Arc<dyn Machine>,
        settings: &Settings,
        start: bool,
    ) -> Result<(usize, Duration), Error> {
        const PASSES: usize = 9;
        let (mut series, mut time) = (0, Duration::ZERO);
        for (mut source, _) in assign(machine, settings)?.opened {
            if start {
                source.resume();
            }
            let columns = source.raw_series().len();
            let (mut raw, mut flags) = (vec![0; columns], vec![Flag::OK; columns]);
            let mut pass = || {
                let began = Instant::now();
                source.read(Readings { raw: &mut raw, flags: &mut flags, exact: false });
                began.elapsed()
            };
            time += (0..PASSES).map(|_| pass()).min().unwrap_or_default();
            series += flags.iter().filter(|&&flag| flag != Flag::PAUSED).count();
        }
        Ok((series, time))
    }
}
