//! Adds totals over time, across headers whose series differ.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use hwtally_model::{EventId, Header, Place, PlaceKind, Series, Topology};
use hwtally_store::{Extras, Sum, Tally};

use super::Totals;

/// Whether there is nothing to count in the place of `series` while a header lacks it.
pub(super) fn comes_and_goes(series: &Series) -> bool {
    matches!(
        series.place.kind,
        PlaceKind::Device | PlaceKind::Cgroup | PlaceKind::Process | PlaceKind::Thread
    )
}

/// The tally of `series` over the intervals of `sum`, whose header lacks it.
fn unrecorded(series: &Series, sum: &Sum) -> Tally {
    let absent_intervals = if comes_and_goes(series) { sum.sampled_intervals() } else { 0 };
    Tally { extras: Extras { absent_intervals, ..Extras::NONE }.boxed(), ..Tally::default() }
}

impl Totals {
    /// Adds the totals of a later range, with all that is amiss at its ends.
    pub fn append(&mut self, later: &Totals) {
        self.merge(later);
        self.ends = self.ends.with(later.ends);
    }

    /// Adds the totals of the intervals that follow.
    pub(super) fn merge(&mut self, later: &Totals) {
        if !Arc::ptr_eq(&self.header, &later.header) {
            if later.sum.sampled_intervals() == 0 {
                // Holes have no counts, so the series of their headers do not matter.
                return self.sum.merge(&in_ticks_of(&self.header, later, Vec::new()));
            }
            self.take_on_series_of(later);
        }
        let unrecorded_later = self.header.series[later.header.series.len()..].iter();
        let tails = self.sum.tallies[later.header.series.len()..].iter_mut().zip(unrecorded_later);
        tails.for_each(|(tally, series)| tally.merge(&unrecorded(series, &later.sum)));
        self.sum.merge(&later.sum);
    }

    /// Puts its tallies in the order of the series of `later`. Those that `later` lacks follow.
    fn take_on_series_of(&mut self, later: &Totals) {
        let has_counts = self.sum.sampled_intervals() > 0;
        let earlier: &[Series] = if has_counts { &self.header.series } else { &[] };
        let labels = labels_in(later.header(), earlier);
        let label = |series: &Series| labels[&(series.event.clone(), series.label.clone())].clone();
        let key = |series: &Series, label: String| (series.key(), label, series.kind, series.scale.to_bits());
        let mut positions: HashMap<_, Vec<usize>> = HashMap::new();
        for (position, series) in earlier.iter().enumerate().rev() {
            positions.entry(key(series, label(series))).or_default().push(position);
        }
        let tally_of = |series: &Series| match positions
            .get_mut(&key(series, series.label.clone()))
            .and_then(Vec::pop)
        {
            Some(position) => self.sum.tallies[position].clone(),
            None => unrecorded(series, &self.sum),
        };
        let mut tallies: Vec<Tally> = later.header.series.iter().map(tally_of).collect();
        let mut dropped: Vec<usize> = positions.into_values().flatten().collect();
        // A job's own series last to its end. A long range would gather those of every job.
        dropped.retain(|&position| earlier[position].place.window.is_none());
        dropped.sort_unstable();
        let mut header = later.header.clone();
        for position in dropped {
            let mut series = Series { label: label(&earlier[position]), ..earlier[position].clone() };
            place_cpu(&mut series.place, &header.topology);
            Arc::make_mut(&mut header).series.push(series);
            tallies.push(self.sum.tallies[position].clone());
        }
        if has_counts {
            keep_cpu_places(&mut header, &self.header);
        }
        self.sum = in_ticks_of(&header, self, tallies);
        (self.header, self.recorded) = (header, later.recorded.clone());
        self.offline_stand_ins = later.offline_stand_ins.clone();
    }
}

/// Gives the CPUs that `header` never saw online the socket and core that `earlier` knew for them.
fn keep_cpu_places(header: &mut Arc<Header>, earlier: &Header) {
    let placed: Vec<_> = header.topology.unplaced.iter().filter_map(|&id| earlier.topology.cpu(id)).collect();
    if placed.is_empty() {
        return;
    }
    let Header { topology, series, .. } = Arc::make_mut(header);
    topology.cpus.extend(placed);
    topology.cpus.sort_by_key(|cpu| cpu.id);
    topology.unplaced.retain(|&id| earlier.topology.cpu(id).is_none());
    series.iter_mut().for_each(|series| place_cpu(&mut series.place, topology));
}

/// Gives a CPU whose socket was not known the one that `topology` has for it.
fn place_cpu(place: &mut Place, topology: &Topology) {
    place.socket = place.socket.or_else(|| Some(topology.cpu(place.cpu_id()?)?.socket));
}

/// The sum of `totals`, with `tallies` for its own, by the TSC rate of `header`.
fn in_ticks_of(header: &Header, totals: &Totals, tallies: Vec<Tally>) -> Sum {
    let mut sum = Sum { tallies, ..totals.sum };
    let factor = header.tsc_hz / totals.header.tsc_hz;
    if factor.is_normal() && factor != 1.0 {
        sum.rescale(factor);
    }
    sum
}

/// The label that each event of `earlier` gets beside those of `later`, by its id and its own label. An event
/// that was relabelled takes its new label, and one whose label went to another event has its id added.
fn labels_in(later: &Header, earlier: &[Series]) -> HashMap<(EventId, String), String> {
    let named = |series: &Series| (series.event.clone(), series.label.clone());
    let [olds, news] =
        [earlier, &later.series].map(|series| series.iter().map(named).collect::<HashSet<_>>());
    let taken: HashSet<&String> = news.iter().map(|(_, label)| label).collect();
    let mut renamed: HashMap<&EventId, &String> = HashMap::new();
    for series in later.series.iter().filter(|series| !olds.contains(&named(series))) {
        renamed.entry(&series.event).or_insert(&series.label);
    }
    let mut labels = HashMap::new();
    for series in earlier {
        labels.entry(named(series)).or_insert_with_key(|old| match renamed.remove(&series.event) {
            _ if news.contains(old) => series.label.clone(),
            Some(label) => label.clone(),
            None if taken.contains(&series.label) => format!("{} [{}]", series.label, series.event),
            None => series.label.clone(),
        });
    }
    // An id goes again once the label is free, so that labels do not depend on the order of the sums.
    let mut in_use: HashSet<String> = labels.values().chain(taken).cloned().collect();
    for series in earlier {
        let bare =
            series.label.strip_suffix(']').and_then(|it| it.strip_suffix(&format!(" [{}", series.event)));
        let Some((bare, label)) = bare.zip(labels.get_mut(&named(series))) else { continue };
        if *label == series.label && !news.contains(&named(series)) && in_use.insert(bare.into()) {
            *label = bare.into();
        }
    }
    labels
}
