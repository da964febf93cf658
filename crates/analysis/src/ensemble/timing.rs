//! Run times with the differences between nodes taken out, and the slow tail that is left.

use std::collections::BTreeMap;

use hwtally_model::Labels;
use serde::Serialize;

use super::{
    Settings,
    nature::Nature,
    table::{Column, Run, Runs, gather, labels_among},
};
use crate::stats::{Summary, median, quantile};

/// With fewer runs than this, a median cannot tell a slow node from a slow run.
pub(super) const RUNS_FOR_A_MEDIAN: usize = 3;

/// What the timing says of one run.
pub(super) struct Pace {
    /// Its time over the usual time of its label group on its host.
    pub ratio: f64,
    pub slow: bool,
    /// That of its [`Node`].
    pub factor: Option<f64>,
    /// Its place in [`Timing::groups`].
    pub group: usize,
    /// The same number for all runs of one label group on one host.
    pub peers: usize,
    /// The events by which the OS slowed it.
    pub disturbed_by: Vec<String>,
}

pub(super) struct Timing {
    pub median: f64,
    pub groups: Vec<Labels>,
    pub group_medians: BTreeMap<usize, f64>,
    pub paces: Vec<Pace>,
    pub nodes: Vec<Node>,
}

/// The times of some of the runs.
#[derive(Debug, Serialize)]
pub struct Spread {
    pub runs: usize,
    pub slow_runs: usize,
    pub seconds: Summary,
}

impl Spread {
    fn of(members: &[usize], paces: &[Pace], seconds: impl Fn(usize) -> f64) -> Option<Spread> {
        Some(Spread {
            runs: members.len(),
            slow_runs: members.iter().filter(|&&at| paces[at].slow).count(),
            seconds: Summary::of(&members.iter().map(|&at| seconds(at)).collect::<Vec<_>>())?,
        })
    }
}

#[derive(Debug, Serialize)]
pub struct Node {
    pub host: String,
    /// Its median time over that of all runs, by which its times are divided. Too few runs give none.
    pub factor: Option<f64>,
    /// Whether it is slow as a whole, beside the middle node.
    pub slow: bool,
    #[serde(flatten)]
    pub spread: Spread,
}

/// The runs with one trial number. Their times are scaled.
#[derive(Debug, Serialize)]
pub struct Trial {
    pub trial: u64,
    #[serde(flatten)]
    pub spread: Spread,
}

/// The runs that share the values of [`Settings::by`].
#[derive(Debug, Serialize)]
pub struct Group {
    pub labels: Labels,
    #[serde(flatten)]
    pub spread: Spread,
}

/// Numbers distinct keys from 0, in rising order. Gives each item's number, and the keys.
fn numbered<K: Ord>(keys: impl ExactSizeIterator<Item = K>) -> (Vec<usize>, Vec<K>) {
    let mut numbers = vec![0; keys.len()];
    let items = gather(keys.zip(0..));
    for (number, items) in items.values().enumerate() {
        items.iter().for_each(|&item: &usize| numbers[item] = number);
    }
    (numbers, items.into_keys().collect())
}

/// The median of each key that has at least `least` values.
pub(super) fn medians(pairs: impl Iterator<Item = (usize, f64)>, least: usize) -> BTreeMap<usize, f64> {
    let enough = gather(pairs).into_iter().filter(|(_, values)| values.len() >= least);
    enough.filter_map(|(key, values)| Some((key, median(&values)?))).collect()
}

impl Timing {
    /// `None` if there are no runs.
    pub fn of(table: &Runs, settings: &Settings) -> Option<Timing> {
        let runs = &table.runs;
        let seconds: Vec<_> = runs.iter().map(|run| run.seconds).collect();
        let (group_of, groups) = numbered(runs.iter().map(|run| labels_among(run, &settings.by)));
        let (host_of, _) = numbered(runs.iter().map(|run| &run.host));
        let (peers_of, _) = numbered(group_of.iter().zip(&host_of));
        let usual = medians(group_of.iter().copied().zip(seconds.iter().copied()), 1);
        let in_group: Vec<_> =
            seconds.iter().zip(&group_of).map(|(time, group)| time / usual[group]).collect();
        let factors = medians(host_of.iter().copied().zip(in_group.iter().copied()), RUNS_FOR_A_MEDIAN);
        let pace = |at: usize| {
            let factor = factors.get(&host_of[at]).copied();
            let ratio = in_group[at] / factor.unwrap_or(1.0);
            let slow = ratio > 1.0 + settings.slow;
            Pace { ratio, slow, factor, group: group_of[at], peers: peers_of[at], disturbed_by: Vec::new() }
        };
        let paces: Vec<_> = (0..runs.len()).map(pace).collect();

        let mut rising: Vec<_> = factors.values().copied().collect();
        rising.sort_by(f64::total_cmp);
        // The lower of two middle nodes, so that of just two the slower stands out in full.
        let middle = rising.get(rising.len().saturating_sub(1) / 2).unwrap_or(&1.0);
        let node = |(host, members): (usize, Vec<usize>)| {
            let factor = factors.get(&host).copied();
            Some(Node {
                host: runs[members[0]].host.clone(),
                factor,
                slow: factor.is_some_and(|factor| factor > middle * (1.0 + settings.slow)),
                spread: Spread::of(&members, &paces, |at| seconds[at])?,
            })
        };
        let nodes = gather(host_of.iter().copied().zip(0..)).into_iter().filter_map(node).collect();
        let mut timing = Timing { median: median(&seconds)?, groups, group_medians: usual, paces, nodes };
        table.columns.iter().for_each(|column| timing.find_disturbed(column, runs));
        Some(timing)
    }

    /// Marks the slow runs in which an event of the OS came at twice the rate that nine in ten
    /// normal runs stay under, and often enough to explain the lost time.
    fn find_disturbed(&mut self, column: &Column, runs: &[Run]) {
        let nature = Nature::of(column.counter.unit, &column.counter.event);
        if !nature.os {
            return;
        }
        let normal = self.paces.iter().enumerate().filter(|(_, pace)| !pace.slow);
        let counts = gather(normal.filter_map(|(at, pace)| Some((pace.group, column.get(at)?))));
        let high: BTreeMap<_, _> =
            counts.iter().filter_map(|(group, counts)| Some((group, quantile(counts, 0.9)?))).collect();
        for (at, pace) in self.paces.iter_mut().enumerate().filter(|(_, pace)| pace.slow) {
            let Some((count, high)) = column.get(at).zip(high.get(&pace.group)) else { continue };
            let lost = runs[at].seconds * (1.0 - pace.ratio.recip());
            if count > 2.0 * high * pace.ratio && nature.can_explain(count - high, lost) {
                pace.disturbed_by.push(column.counter.event.clone());
            }
        }
    }

    /// What the run would have taken on a node of median speed.
    pub fn scaled(&self, run: usize) -> f64 {
        self.paces[run].ratio * self.median
    }

    pub fn trials(&self, runs: &[Run]) -> Vec<Trial> {
        let trial = |(trial, members): (u64, Vec<usize>)| {
            Some(Trial { trial, spread: Spread::of(&members, &self.paces, |at| self.scaled(at))? })
        };
        gather(runs.iter().map(|run| run.trial).zip(0..)).into_iter().filter_map(trial).collect()
    }

    pub fn groups(&self, runs: &[Run]) -> Vec<Group> {
        let group = |(members, labels): (Vec<usize>, &Labels)| {
            Some(Group {
                labels: labels.clone(),
                spread: Spread::of(&members, &self.paces, |at| runs[at].seconds)?,
            })
        };
        let members = gather(self.paces.iter().map(|pace| pace.group).zip(0..));
        members.into_values().zip(&self.groups).filter_map(group).collect()
    }
}
