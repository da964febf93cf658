//! The little that sums need to know of a series.

use hwtally_model::{Header, Kind, Sample, Series};

#[derive(Clone, Copy, PartialEq)]
pub struct Shape {
    pub kind: Kind,
    /// The position of its unit among the header's `timed_units`, or one past them.
    pub timed_unit: u16,
    pub is_of_cpu: bool,
}

impl Shape {
    pub fn of_each(Header { series, timed_units, .. }: &Header) -> Vec<Shape> {
        let shape = |series: &Series| Shape {
            kind: series.kind,
            timed_unit: timed_units.iter().take_while(|&&timed| timed != series.unit).count() as u16,
            is_of_cpu: series.place.cpu_id().is_some(),
        };
        series.iter().map(shape).collect()
    }
}

/// What the two samples around a summary say of one series.
#[derive(Clone, Copy)]
pub struct Outline {
    /// `None` unless it is a counter that has a value at the later sample.
    pub count: Option<u64>,
    pub ticks: u64,
}

/// The ticks between two reads of the unit at this position of `timed_units`.
#[inline]
pub fn ticks_between(before: &Sample, after: &Sample, timed_unit: usize) -> u64 {
    let read_at = |it: &Sample| it.tsc + it.unit_delays.get(timed_unit).map_or(0, |&ticks| ticks.into());
    read_at(after).since(read_at(before))
}

/// Gives the outline of the series at a position.
pub fn outlines<'a>(shapes: &'a [Shape], before: &'a Sample, after: &'a Sample) -> impl Fn(usize) -> Outline {
    let units = 0..=before.unit_delays.len().max(after.unit_delays.len());
    let ticks = Vec::from_iter(units.map(|unit| ticks_between(before, after, unit)));
    #[inline(always)]
    move |series| {
        let Shape { kind, timed_unit, .. } = shapes[series];
        let is_counted = kind == Kind::Counter && after.flags[series].has_value();
        Outline {
            count: is_counted.then(|| after.values[series].wrapping_sub(before.values[series])),
            ticks: ticks[usize::from(timed_unit).min(ticks.len() - 1)],
        }
    }
}
