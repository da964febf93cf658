//! The totals of any number of ranges, in one pass over the samples.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use hwtally_model::Sequence;
use hwtally_store::{Fraction, Interval, Intervals, Recording, Span};

use super::{
    Totals,
    trail::{Cut, Trail},
};
use crate::{
    error::{Error, Result},
    selection::{Ends, Point, Range},
};

/// The trail is shortened when it has this many more pieces than there are open ranges.
const SPARE_PIECES: usize = 1;

/// A range that has begun.
struct Active {
    position: usize,
    /// What it holds of the intervals before `cut`.
    totals: Totals,
    cut: Cut,
}

/// Gives `visit` the position and the node's totals of each range, in the order in which they end.
pub(super) fn each_range<E: From<Error>>(
    recording: &Recording,
    ranges: &[Range],
    mut progress: impl FnMut(Sequence),
    mut visit: impl FnMut(usize, Totals) -> Result<(), E>,
) -> Result<(), E> {
    let mut finish = |position: usize, mut totals: Totals| {
        totals.ends = Ends { is_lost: totals.ends.is_lost, ..ranges[position].ends };
        visit(position, totals)
    };
    let mut waiting: Vec<usize> = (0..ranges.len()).collect();
    waiting.sort_by_key(|&position| Reverse((ranges[position].start.sequence, position)));
    // By the sample at which each ends, and then in the order of their starts.
    let mut active: BTreeMap<(Sequence, Sequence, usize), Active> = BTreeMap::new();
    let (mut trail, mut blank) = (Trail::default(), Totals::new(recording.header().clone()));
    let mut intervals = Intervals::new(recording, ..).with_overviews(overviews_for(recording, ranges)?);
    loop {
        match waiting.last() {
            Some(&first) if active.is_empty() => intervals.skip_to(ranges[first].start.sequence),
            None if active.is_empty() => return Ok(()),
            _ => {}
        }
        let Some(interval) = intervals.advance().map_err(Error::from)? else { break };
        let sequence = interval.after.sequence;
        progress(sequence);
        if !blank.is_under(interval.header) {
            blank = Totals::new(interval.header.clone());
        }
        let add_part = |position: usize, totals: &mut Totals| {
            let Range { start, end, .. } = ranges[position];
            if end.ceiling() > start.sequence.max(interval.before.sequence) {
                totals.add_part(
                    &interval,
                    Fraction { from: share(&interval, start), to: share(&interval, end) },
                );
            }
        };

        while let Some(ending) = active.first_entry().filter(|entry| entry.key().0 <= sequence) {
            let Active { position, mut totals, cut } = ending.remove();
            trail.add_since(cut, &mut totals);
            add_part(position, &mut totals);
            finish(position, totals)?;
        }
        if active.is_empty() || trail.len() > active.len() + SPARE_PIECES {
            active.values_mut().for_each(|it| trail.add_since(it.cut, &mut it.totals));
            let cut = trail.restart();
            active.values_mut().for_each(|it| it.cut = cut);
        }
        if !active.is_empty() {
            trail.latest.get_or_insert_with(|| blank.clone()).add(&interval);
        }
        while let Some(position) = waiting.pop_if(|position| ranges[*position].start.sequence < sequence) {
            let (Range { start, end, .. }, mut totals) = (ranges[position], blank.clone());
            totals.ends.is_lost = start.sequence < interval.before.sequence;
            add_part(position, &mut totals);
            if end.ceiling() <= sequence {
                finish(position, totals)?;
            } else {
                active.insert(
                    (end.ceiling(), start.sequence, position),
                    Active { position, totals, cut: trail.cut() },
                );
            }
        }
    }
    // The samples ran out: at the end of the recording, or at damage that reaches to it.
    for Active { position, mut totals, cut } in active.into_values() {
        trail.add_since(cut, &mut totals);
        totals.ends.is_lost = true;
        finish(position, totals)?;
    }
    waiting.into_iter().rev().try_for_each(|position| {
        let (Range { start, end, .. }, mut totals) = (ranges[position], blank.clone());
        totals.ends.is_lost = end.ceiling() > start.sequence;
        finish(position, totals)
    })
}

/// The overviews within which no range begins or ends.
fn overviews_for(recording: &Recording, ranges: &[Range]) -> Result<Vec<Span>> {
    let points = ranges.iter().flat_map(|range| [range.start, range.end]);
    let stops: BTreeSet<Sequence> = points.flat_map(|point| [point.sequence, point.ceiling()]).collect();
    let Some((&first, &last)) = stops.first().zip(stops.last()) else { return Ok(Vec::new()) };
    let mut overviews = recording.overviews(first..=last)?;
    overviews.retain(|span| stops.range(span.first + 1..span.last).next().is_none());
    Ok(overviews)
}

/// How much of `interval` lies before `point`.
fn share(interval: &Interval, point: Point) -> f64 {
    let (before, after) = (interval.before, interval.after);
    match point.tsc {
        _ if point.sequence >= after.sequence => 1.0,
        Some(tsc) if point.sequence >= before.sequence && after.tsc > before.tsc => {
            (tsc.since(before.tsc) as f64 / after.tsc.since(before.tsc) as f64).min(1.0)
        }
        // The sample was thinned away, and is taken to lie where its number puts it.
        None if interval.thinned > 0 => {
            point.sequence.since(before.sequence) as f64 / (interval.thinned + 1) as f64
        }
        _ => 0.0,
    }
}
