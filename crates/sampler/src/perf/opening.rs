//! Opens every instance of every event, and sorts out those that the kernel refuses.

use std::{collections::BTreeMap, os::fd::RawFd};

use hwtally_events::Event;
use hwtally_hw::{perf::Attributes, topology};
use hwtally_model::{Place, PlaceKind};
use nix::errno::Errno;

use super::{
    config::{CounterNeed, EventConfig, PmuScope},
    context::{Activity, EventContext, PerfEvent},
    encoder::Encoder,
    grouping::{Arrangement, Grouping, Precedence},
    instance::{PmuInstance, instances},
    named::has_watchdog,
    process::ProcessAccess,
    refusal,
    source::PerfSource,
};
use crate::{
    box_id::BoxId,
    source::{NodeContext, RawSeries},
};

/// Where and how events are opened.
#[derive(Clone, Copy)]
pub struct OpenOptions {
    /// The process to count, with its descendants, in place of the whole node.
    pub child: Option<i32>,
    /// The open folder of a cgroup, to count only that.
    pub cgroup: Option<RawFd>,
    pub precedence: Precedence,
    pub activity: Activity,
}

/// What perf made of the events that it was offered.
pub struct PerfOpened {
    /// It is `None` if perf took no event.
    pub source: Option<PerfSource>,
    /// The position of each event that perf cannot count, with the cause and the fix.
    pub refused: Vec<(usize, String)>,
}

/// A series, which is kept unless every instance of its event that can be tried fails.
struct Candidate {
    position: usize,
    raw_series: RawSeries,
    is_reachable: bool,
    /// The type of its PMU, if that might count 0 for lack of the event.
    unproven_on: Option<u32>,
}

pub fn open(node: &NodeContext, events: &[Event], options: OpenOptions) -> PerfOpened {
    let machine = &*node.machine;
    let Some(perf) = machine.perf() else {
        let refused = (0..events.len()).map(|position| (position, refusal::NO_PERF.to_owned())).collect();
        return PerfOpened { source: None, refused };
    };
    let access = options.child.map(|pid| ProcessAccess::of(machine, perf, pid));
    let mut encoder = Encoder::new(node, options.child);
    let (mut configs, mut refused) = (Vec::new(), BTreeMap::new());
    for (position, event) in events.iter().enumerate() {
        let narrow = |config| match &access {
            Some(access) => access.narrow(machine, config),
            None => Ok(config),
        };
        // An event stays refused until one of its instances opens.
        let reason =
            encoder.configure(event).and_then(narrow).map(|config| configs.push((position, config))).err();
        refused.insert(
            position,
            reason.unwrap_or_else(|| "every CPU that could count it is offline or excluded".to_owned()),
        );
    }

    let (mut candidates, mut contexts) = place(node, &configs, options);
    let mut reasons = BTreeMap::new();
    for failure in contexts.iter_mut().flat_map(|context| context.open(perf)) {
        let errno = refusal::errno(&failure.error);
        if errno == Errno::EMFILE {
            let reason = refusal::too_many_descriptors(candidates.len());
            refused.extend(configs.iter().map(|(position, _)| (*position, reason.clone())));
            return PerfOpened { source: None, refused: refused.into_iter().collect() };
        }
        let Candidate { position, raw_series, .. } = &mut candidates[failure.column];
        let explain = || refusal::explain(node, &failure.attributes, &failure.error);
        raw_series.series.unavailable =
            Some(reasons.entry((*position, errno as i32)).or_insert_with(explain).clone());
    }
    for Candidate { position, raw_series, .. } in candidates.iter().filter(|candidate| candidate.is_reachable)
    {
        match (&raw_series.series.unavailable, refused.get_mut(position)) {
            (Some(reason), Some(refusal)) => refusal.clone_from(reason),
            _ => drop(refused.remove(position)),
        }
    }

    let (mut series, mut renumbered) = (Vec::new(), Vec::new());
    let mut unproven = BTreeMap::<_, Vec<usize>>::new();
    for Candidate { position, raw_series, unproven_on, .. } in candidates {
        let is_kept = !refused.contains_key(&position);
        if let Some(pmu) = unproven_on.filter(|_| is_kept) {
            unproven.entry((position, pmu)).or_default().push(series.len());
        }
        renumbered.push((is_kept && raw_series.series.unavailable.is_none()).then_some(series.len()));
        series.extend(is_kept.then_some(raw_series));
    }
    contexts.iter_mut().for_each(|context| context.renumber(&renumbered));
    contexts.retain(|context| !context.events.is_empty());
    let source = (!series.is_empty())
        .then(|| PerfSource::new(node, series, contexts, unproven.into_values().collect()));
    PerfOpened { source, refused: refused.into_iter().collect() }
}

/// `configs` come in order, each with its event's position.
fn place(
    node: &NodeContext,
    configs: &[(usize, EventConfig)],
    options: OpenOptions,
) -> (Vec<Candidate>, Vec<EventContext>) {
    let known = |_| node.topology.cpus.iter().map(|cpu| cpu.id).collect();
    let online = topology::online(&*node.machine).unwrap_or_else(known);
    let watchdog = has_watchdog(&*node.machine);
    let grouping = |pmu: &PmuInstance| Grouping {
        precedence: options.precedence,
        // The events of tasks have their counters only while those run, so nothing shows that they got them.
        arrangement: match (options.child, options.cgroup) {
            (Some(_), _) => Arrangement::Turns(1),
            (None, Some(_)) => Arrangement::Turns(usize::MAX),
            (None, None) => Arrangement::Whole,
        },
        cgroup: options.cgroup,
        mixes: true,
        splits: if options.child.is_some() {
            configs.iter().filter_map(|(_, it)| parts(it)).collect()
        } else {
            Vec::new()
        },
        watches_cpu: !matches!(pmu, PmuInstance::Process(_)),
        has_watchdog: watchdog && matches!(pmu, PmuInstance::Cpu(_)),
    };
    let (mut candidates, mut contexts) = (Vec::new(), BTreeMap::<PmuInstance, EventContext>::new());
    for &(position, ref config) in configs {
        let instances = instances(node, &online, options.child, config);
        let ids: Option<Vec<BoxId>> = instances.iter().map(|instance| instance.id).collect();
        let places =
            ids.map_or(vec![Place::of_kind(PlaceKind::Process)], |ids| BoxId::places(&ids, &node.topology));
        for (instance, place) in instances.into_iter().zip(places) {
            let (kind, words) = (instance.on_core.as_ref().and_then(|it| it.encoding.clone().ok()))
                .unwrap_or((instance.kind, config.attributes.config));
            // Only the first kind of core of a hybrid Intel part has the slots counter.
            let is_plain = instance.on_core.is_some() && kind != config.attributes.kind;
            let on_cores = match (&instance.on_core, &config.scope) {
                (None, PmuScope::Cores(events)) => events,
                (on_core, _) => on_core.as_slice(),
            };
            let unproven_on = on_cores.iter().find(|it| it.is_unproven).map(|it| it.pmu);
            if instance.unavailable.is_none() {
                let new = |pmu: &PmuInstance| EventContext::new(&instance, grouping(pmu), options.activity);
                contexts.entry(instance.pmu.clone()).or_insert_with_key(new).events.push(PerfEvent {
                    position,
                    column: candidates.len(),
                    attributes: Attributes { kind, config: words, ..config.attributes },
                    need: if is_plain { CounterNeed::Counter } else { config.need },
                    is_active: true,
                });
            }
            let mut raw_series = config.raw_series.clone().at(place);
            raw_series.series.unavailable = instance.unavailable;
            candidates.push(Candidate {
                position,
                raw_series,
                is_reachable: instance.target.is_some(),
                unproven_on,
            });
        }
    }
    (candidates, contexts.into_values().collect())
}

/// The event as each core PMU takes it, if several do.
fn parts(event: &EventConfig) -> Option<Vec<Attributes>> {
    let PmuScope::Cores(events) = &event.scope else { return None };
    let encodings = events.iter().filter_map(|it| it.encoding.clone().ok());
    Some(Vec::from_iter(encodings.map(|(kind, config)| Attributes { kind, config, ..event.attributes })))
        .filter(|it| it.len() > 1)
}
