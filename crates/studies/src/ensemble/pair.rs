//! A good and a slow run of one node, side by side.

use std::collections::{BTreeMap, HashMap};

use hwtally_model::{Quality, Unit};
use hwtally_store::Recording;
use serde::Serialize;

use super::{
    findings::Finding,
    read::{Choice, ReadError, in_socket},
    table::{Counter, Run, Runs},
    timing::{Pace, RunTimes},
};
use hwtally_query::{By, Totals, each_window};

/// How many suspects are shown for the pair, besides the best of the cores and of the CHAs.
const PAIRED: usize = 3;

#[derive(Debug, Serialize)]
pub struct Pair {
    pub good: Run,
    pub slow: Run,
    pub events: Vec<PairedEvent>,
}

#[derive(Debug, Serialize)]
pub struct PairedEvent {
    #[serde(flatten)]
    pub counter: Counter,
    /// What an index numbers: `core`, `CHA`, `channel` and so on.
    pub instance: &'static str,
    pub instances: Vec<Instance>,
}

/// A physical core, a CHA or a channel.
#[derive(Debug, PartialEq, Serialize)]
pub struct Instance {
    pub socket: Option<u32>,
    pub index: Option<u32>,
    pub good: f64,
    pub slow: f64,
}

impl Pair {
    /// The slow run in which the first suspect is most extreme, or else the slowest; and the most
    /// ordinary run of the same kind on its node.
    pub(super) fn choose(table: &Runs, timing: &RunTimes, suspect: Option<&Finding>) -> Option<Pair> {
        let column = suspect.and_then(|suspect| table.find(&suspect.counter));
        let sign = suspect.and_then(|suspect| suspect.r).map_or(1.0, f64::signum);
        let weight =
            |pace: &Pace| column.map_or(Some(pace.ratio), |column| Some(column.get(pace.run)? * sign));
        let weighed = timing.paces.iter().filter_map(|pace| Some((pace, weight(pace)?)));
        let (mut slow, mut normal): (Vec<_>, Vec<_>) = weighed.partition(|(pace, _)| pace.slow);
        slow.sort_by(|a, b| b.1.total_cmp(&a.1));
        let oddness = |pace: &Pace| (pace.ratio - 1.0).abs();
        normal.sort_by(|a, b| oddness(b.0).total_cmp(&oddness(a.0)));
        // Later entries win, so each node is left with its most ordinary run.
        let ordinary: HashMap<_, _> = normal.iter().map(|(pace, _)| (pace.peers, pace.run)).collect();
        let (slow, good) = slow.iter().find_map(|(pace, _)| Some((pace.run, *ordinary.get(&pace.peers)?)))?;
        Some(Pair { good: table.runs[good].clone(), slow: table.runs[slow].clone(), events: Vec::new() })
    }

    /// Reads both runs again by instance, for the first `suspects` and the best of each of two units.
    pub(super) fn count(
        &mut self,
        suspects: &[Finding],
        others: &[&Finding],
        choice: &Choice,
    ) -> Result<(), ReadError> {
        let (Some(good), Some(slow)) = (totals_of(&self.good, choice)?, totals_of(&self.slow, choice)?)
        else {
            return Ok(());
        };
        let mut counters: Vec<_> = suspects.iter().take(PAIRED).map(|finding| &finding.counter).collect();
        for unit in [Unit::Core, Unit::Cha] {
            if !counters.iter().any(|counter| counter.unit == unit) {
                let all = suspects.iter().chain(others.iter().copied());
                counters.extend(all.map(|finding| &finding.counter).find(|counter| counter.unit == unit));
            }
        }
        let paired = |counter: &Counter| {
            let (by, instance) = level(counter.unit, &slow);
            let [good, slow] = [&good, &slow].map(|totals| by_place(totals, counter, by, choice.socket));
            let both = |((socket, index), slow)| {
                Some(Instance { socket, index, good: *good.get(&(socket, index))?, slow })
            };
            PairedEvent {
                counter: counter.clone(),
                instance,
                instances: slow.into_iter().filter_map(both).collect(),
            }
        };
        self.events = counters.into_iter().map(paired).filter(|event| !event.instances.is_empty()).collect();
        Ok(())
    }
}

fn totals_of(run: &Run, choice: &Choice) -> Result<Option<Totals>, ReadError> {
    let Some(origin) = &run.origin else { return Ok(None) };
    let mut found = None;
    let holds_it = |it: &&Recording| {
        it.header().host == run.host && it.runs().iter().any(|it| it.id == origin.window.start.run)
    };
    for recording in Recording::open_each_host(&origin.recording)?.iter().filter(holds_it) {
        each_window(recording, std::slice::from_ref(&origin.window), &choice.scope, |_, totals| {
            found = Some(totals);
            Ok::<_, ReadError>(())
        })?;
    }
    Ok(found)
}

/// How finely to show a unit, and what an index then numbers.
fn level(unit: Unit, totals: &Totals) -> (By, &'static str) {
    let has_cores = !totals.header().topology.cpus.is_empty();
    match unit {
        _ if unit.is_per_cpu() && has_cores => (By::Core, "core"),
        _ if unit.is_per_cpu() => (By::Instance, "CPU"),
        Unit::Cha => (By::Instance, "CHA"),
        Unit::Imc | Unit::Hbm | Unit::Umc => (By::Instance, "channel"),
        Unit::Upi => (By::Instance, "link"),
        _ => (By::Instance, "instance"),
    }
}

/// The usable values of `counter`, by socket and index.
fn by_place(
    totals: &Totals,
    counter: &Counter,
    by: By,
    socket: Option<u32>,
) -> BTreeMap<(Option<u32>, Option<u32>), f64> {
    let header = totals.header();
    let groups = in_socket(header, by, socket).filter(|group| Counter::of(group) == *counter);
    let usable = groups.filter_map(|group| {
        let measured = totals.measure(&group);
        Some((
            (group.socket, group.index),
            measured.value().filter(|_| measured.quality() <= Quality::Estimated)?,
        ))
    });
    usable.collect()
}
