//! Sums over time, series by series. They hold whole numbers only, so the order of adding changes nothing.
//! What they mean for a number's quality is for `hwtally_query` to say.

use hwtally_model::{Flag, Kind, Tsc, WallTime};

use crate::{
    fraction::Fraction,
    intervals::{Hole, Interval},
    shape::{Outline, Shape, outlines},
    tally::{Levels, Tally},
};

/// A moment by both clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub tsc: Tsc,
    pub wall: WallTime,
}

impl Moment {
    /// The moment before which `share` of `interval` lies.
    fn within(interval: &Interval, share: f64) -> Moment {
        let (before, after) = (interval.before, interval.after);
        if share >= 1.0 {
            return Moment { tsc: after.tsc, wall: after.wall };
        }
        Moment {
            tsc: before.tsc + (after.tsc.since(before.tsc) as f64 * share) as u64,
            wall: before.wall.plus_seconds(interval.seconds().unwrap_or(0.0) * share),
        }
    }
}

/// What some intervals that follow one another add up to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sum {
    /// One for each series of the intervals' header. Any beyond those are left alone.
    pub tallies: Vec<Tally>,
    /// How many intervals were added, holes included. A part of one counts as one, and a summary as all
    /// that it stands for.
    pub intervals: u64,
    /// Their length, but for reboots.
    pub ticks: u64,
    /// How many of them are holes of each kind.
    pub lost: u64,
    pub restarts: u64,
    pub reboots: u64,
    /// Only a part of some interval was added.
    pub is_interpolated: bool,
    /// No re-reading of the control registers vouches for some interval.
    pub is_unchecked: bool,
    /// The start of the first interval and the end of the last.
    pub extent: Option<(Moment, Moment)>,
}

impl Sum {
    pub fn new(series: usize) -> Sum {
        Sum { tallies: vec![Tally::default(); series], ..Sum::default() }
    }

    /// Starts again with no intervals.
    pub fn clear(&mut self) {
        self.tallies.iter_mut().for_each(Tally::clear);
        *self = Sum { tallies: std::mem::take(&mut self.tallies), ..Sum::default() };
    }

    /// How many of its intervals are no holes.
    pub fn sampled_intervals(&self) -> u64 {
        self.intervals - self.lost - self.restarts - self.reboots
    }

    /// Adds `part` of an interval that follows those added so far.
    pub fn add(&mut self, interval: &Interval, part: Fraction) {
        self.intervals += 1 + interval.thinned;
        self.ticks = self.ticks.saturating_add(part.of(interval.ticks().unwrap_or(0)));
        self.extend_to(Some((Moment::within(interval, part.from), Moment::within(interval, part.to))));
        match interval.hole {
            Some(Hole::Lost) => self.lost += 1,
            Some(Hole::Restart) => self.restarts += 1,
            Some(Hole::Reboot) => self.reboots += 1,
            None => {
                self.is_interpolated |= part != Fraction::WHOLE;
                self.is_unchecked |= interval.is_unchecked;
                match interval.summary {
                    Some(tallies) => self.add_summary(interval, tallies, part),
                    None => self.add_to_tallies(interval, part),
                }
            }
        }
    }

    fn add_summary(&mut self, interval: &Interval, mut summary: &[(usize, Tally)], part: Fraction) {
        let (outline, intervals) =
            (outlines(interval.shapes, interval.before, interval.after), interval.thinned + 1);
        let is_whole = part == Fraction::WHOLE;
        for (series, tally) in self.tallies.iter_mut().enumerate().take(interval.shapes.len()) {
            let is_stored = summary.first().is_some_and(|it| it.0 == series);
            match (if is_stored { summary.split_off_first() } else { None }, outline(series)) {
                (Some((_, summed)), _) if is_whole => tally.merge(summed),
                (Some((_, summed)), _) => tally.merge(&summed.part(part)),
                (None, Outline { count: None, .. }) => {}
                (None, Outline { count: Some(count), ticks }) if is_whole => {
                    tally.add_plain(count, ticks, intervals)
                }
                (None, Outline { count: Some(count), ticks }) => tally
                    .merge(&Tally { count: count.into(), ticks, intervals, ..Tally::default() }.part(part)),
            }
        }
    }

    fn add_to_tallies(&mut self, interval: &Interval, part: Fraction) {
        let units = 0..=interval.header.timed_units.len();
        let ticks: Vec<u64> = units.map(|unit| part.of(interval.ticks_of(unit))).collect();
        // Slices of one length need no checks of their bounds.
        let (is_whole, count) = (part == Fraction::WHOLE, interval.shapes.len().min(self.tallies.len()));
        let (before, after) = (&interval.before.values[..count], &interval.after.values[..count]);
        let (earlier_flags, flags) = (&interval.before.flags[..count], &interval.flags[..count]);
        let (tallies, shapes) = (&mut self.tallies[..count], &interval.shapes[..count]);
        for series in 0..count {
            let (tally, Shape { kind, timed_unit, .. }) = (&mut tallies[series], shapes[series]);
            let ticks = ticks[usize::from(timed_unit)];
            if is_whole
                && matches!((kind, flags[series]), (Kind::Counter, Flag::OK))
                && (!matches!(earlier_flags[series], Flag::POLLED) || tally.has_value())
            {
                tally.add_plain(after[series].wrapping_sub(before[series]), ticks, 1);
            } else {
                tally.add(interval, series, kind, part, ticks);
            }
        }
    }

    /// Adds the sum of the intervals that follow, which has the same series.
    pub fn merge(&mut self, later: &Sum) {
        self.tallies.iter_mut().zip(&later.tallies).for_each(|(tally, other)| tally.merge(other));
        self.intervals += later.intervals;
        self.ticks = self.ticks.saturating_add(later.ticks);
        self.lost += later.lost;
        self.restarts += later.restarts;
        self.reboots += later.reboots;
        self.is_interpolated |= later.is_interpolated;
        self.is_unchecked |= later.is_unchecked;
        self.extend_to(later.extent);
    }

    /// Restates its times in the ticks of a TSC that is `factor` times as fast.
    pub fn rescale(&mut self, factor: f64) {
        let times = self.tallies.iter_mut().flat_map(|Tally { ticks, extras, .. }| {
            extras.iter_mut().flat_map(|it| [&mut it.multiplexed_out, &mut it.rotated_out]).chain([ticks])
        });
        times.chain([&mut self.ticks]).for_each(|ticks| *ticks = (*ticks as f64 * factor).round() as u64);
    }

    fn extend_to(&mut self, later: Option<(Moment, Moment)>) {
        self.extent = later.map(|(start, end)| (self.extent.map_or(start, |it| it.0), end)).or(self.extent);
    }
}

impl Tally {
    /// What [`Tally::add`] comes to nearly always: whole, good intervals of a counter.
    #[inline]
    fn add_plain(&mut self, count: u64, ticks: u64, intervals: u64) {
        self.count += u128::from(count);
        self.ticks = self.ticks.wrapping_add(ticks);
        self.intervals += intervals;
        self.polled[1] = false;
    }

    /// Adds `part` of an interval without a hole. That part lasts `ticks` for this series.
    fn add(&mut self, interval: &Interval, series: usize, kind: Kind, part: Fraction, ticks: u64) {
        let flag = interval.flags[series];
        if flag != Flag::OK && flag != Flag::POLLED {
            self.note(interval, series, ticks);
            if !flag.has_value() {
                return;
            }
        }
        if !self.has_value() {
            self.polled[0] = interval.before.flags[series] == Flag::POLLED;
        }
        self.polled[1] = flag == Flag::POLLED;
        self.ticks = self.ticks.wrapping_add(ticks);
        self.intervals += 1;
        let value = interval.after.values[series];
        match kind {
            Kind::Counter => {
                let whole = value.wrapping_sub(interval.before.values[series]);
                let count = part.of(whole);
                self.count += u128::from(count);
                if part != Fraction::WHOLE {
                    let slack = &mut self.extras_mut().slack;
                    slack[0] += u128::from(count);
                    slack[1] += u128::from(whole - count);
                }
            }
            Kind::Gauge => {
                let (level, weight) = (value.cast_signed(), ticks.max(1));
                let weighted = i128::from(level) * i128::from(weight);
                Levels::merge(
                    &mut self.extras_mut().levels,
                    Levels { weighted, weight, min: level, max: level },
                );
            }
            Kind::Bits => self.extras_mut().bits |= value,
        }
    }

    fn note(&mut self, interval: &Interval, series: usize, ticks: u64) {
        let flag = interval.flags[series];
        self.flags.insert(flag);
        if let Some(detail) = interval.detail(series) {
            self.extras_mut().detail.get_or_insert_with(|| (flag, detail.clone()));
        }
        if let Some(percent) = flag.coverage() {
            let out = u128::from(ticks) * u128::from(100 - percent) / 100;
            let extras = self.extras_mut();
            extras.multiplexed_out = extras.multiplexed_out.saturating_add(out as u64);
        } else if flag == Flag::ROTATED_OUT {
            let extras = self.extras_mut();
            extras.rotated_out = extras.rotated_out.saturating_add(ticks);
            extras.rotated_intervals += 1;
        } else if flag == Flag::OFFLINE && interval.shapes[series].is_of_cpu {
            // Any other place goes on working while the CPU that reads it is offline.
            self.extras_mut().absent_intervals += 1;
        }
    }
}
