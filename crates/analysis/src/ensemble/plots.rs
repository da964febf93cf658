//! The points behind an ensemble's pictures.

use hwtally_model::Labels;

use super::{
    Finding,
    evidence::Evidence,
    nature::Nature,
    table::{Counter, Runs, gather},
    timing::Timing,
};

/// How many suspects get a plot.
const PLOTTED: usize = 4;

#[derive(Debug, Default)]
pub struct Plots {
    pub sorted: Vec<Sorted>,
    pub excess: Vec<Excess>,
}

/// The times of one label group with the differences between nodes taken out, fastest first.
#[derive(Debug)]
pub struct Sorted {
    pub labels: Labels,
    pub points: Vec<Point>,
}

/// A suspect's count less its least count in any run, against scaled time; fastest first.
#[derive(Debug)]
pub struct Excess {
    pub counter: Counter,
    pub points: Vec<(Point, f64)>,
}

#[derive(Debug)]
pub struct Point {
    pub seconds: f64,
    /// Its place among the ensemble's slow runs, if it is one.
    pub slow: Option<usize>,
}

impl Plots {
    pub(super) fn of(table: &Runs, timing: &Timing, slowest_first: &[usize], suspects: &[Finding]) -> Plots {
        let mut slow_places = vec![None; slowest_first.len()];
        for (place, &at) in slowest_first.iter().enumerate().take_while(|&(_, &at)| timing.paces[at].slow) {
            slow_places[at] = Some(place);
        }
        let in_group = |&at: &usize| {
            let pace = &timing.paces[at];
            (
                pace.group,
                Point { seconds: pace.ratio * timing.group_medians[&pace.group], slow: slow_places[at] },
            )
        };
        let groups = gather(slowest_first.iter().rev().map(in_group)).into_values().zip(&timing.groups);
        let excess = |Finding { counter, .. }: &Finding| {
            let nature = Nature::of(counter.unit, &counter.event);
            let Evidence { runs, counts, .. } =
                Evidence::gather(table.find(counter)?, nature, timing, slowest_first);
            let least = counts.iter().copied().reduce(f64::min)?;
            let point =
                |(at, count)| (Point { seconds: timing.scaled(at), slow: slow_places[at] }, count - least);
            Some(Excess {
                counter: counter.clone(),
                points: runs.into_iter().zip(counts).rev().map(point).collect(),
            })
        };
        Plots {
            sorted: groups.map(|(points, labels)| Sorted { labels: labels.clone(), points }).collect(),
            excess: suspects.iter().take(PLOTTED).filter_map(excess).collect(),
        }
    }
}
