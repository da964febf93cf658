//! The one door from sums to a number: it sets what was counted against what should have been.

use std::sync::Arc;

use hwtally_model::{Backend, CpuList, Delay, DelayCause, Dimension, Flag, Kind, Presence, Series};
use hwtally_store::{Extras, Tally};

use super::{Totals, join::comes_and_goes};
use crate::{
    group::Group,
    measured::{Amount, Cause, Coverage, Measured, Share, Shortfall},
    metrics::Numbers,
    selection::Ends,
};

/// With fewer steps than this in a range, one more or less changes a total by over 6%.
const FEWEST_STEPS: f64 = 16.0;
/// A counter is read a little before or after its clock, and clocks drift, so it may seem to have counted
/// for this many more seconds, and this share more.
const READ_SKEW: (f64, f64) = (0.1, 0.01);

impl Totals {
    /// The number of a group that was made from [`Totals::header`].
    pub fn measure(&self, group: &Group) -> Measured {
        self.measure_series(&group.members)
    }

    /// The same for the series of one event at these positions, of which there is at least one.
    pub(crate) fn measure_series(&self, members: &[usize]) -> Measured {
        let mut measured = Measured::nothing(self.header.series[members[0]].event.clone());
        // A place that was never there spoils no sum, but it says why there is none if no other was.
        let any_present = members.iter().any(|&position| !self.was_absent(position));
        for alike in members.chunk_by(|&a, &b| self.differ_only_in_count(a, b)) {
            if alike.len() > 2 && self.add_alike(alike, &mut measured) {
                continue;
            }
            for &position in alike.iter().filter(|&&position| !any_present || !self.was_absent(position)) {
                self.add_series(position, &mut measured);
            }
        }
        self.note_causes_of_range(&mut measured);
        measured
    }

    fn differ_only_in_count(&self, a: usize, b: usize) -> bool {
        let [(a, of_a), (b, of_b)] = [a, b].map(|at| (&self.sum.tallies[at], &self.header.series[at]));
        let is_plain = |it: &Tally, series: &Series| {
            let has_extras = it.extras.as_deref().is_some_and(|extras| *extras != Extras::NONE);
            series.kind == Kind::Counter && it.flags.is_empty() && !has_extras && series.caveat.is_none()
        };
        (is_plain(a, of_a) && is_plain(b, of_b))
            && (a.ticks, a.intervals, a.polled) == (b.ticks, b.intervals, b.polled)
            && (of_a.scale, of_a.backend, &of_a.quantity) == (of_b.scale, of_b.backend, &of_b.quantity)
    }

    /// Adds series that differ only in their counts, and returns true, if nothing is amiss with the one that counted
    /// most. Then nothing is amiss with any, which saves judging each.
    fn add_alike(&self, alike: &[usize], measured: &mut Measured) -> bool {
        let counts = || alike.iter().map(|&position| (self.sum.tallies[position].count, position));
        let Some((_, most)) = counts().max() else { return true };
        let series = &self.header.series[most];
        let mut one = Measured::nothing(series.event.clone());
        self.add_series(most, &mut one);
        let count = counts().fold(0, |sum: u128, (count, _)| sum.saturating_add(count));
        measured.add_places_like(&one, alike.len() as u64, count, series.scale)
    }

    /// How many sockets have a value among these series.
    pub(crate) fn sockets_counted(&self, members: &[usize]) -> usize {
        let valued = members.iter().filter(|&&position| self.sum.tallies[position].has_value());
        let mut sockets = Vec::new();
        for socket in valued.map(|&position| self.header.series[position].place.socket) {
            if !sockets.contains(&socket) {
                sockets.push(socket);
            }
        }
        sockets.len()
    }

    /// The CPUs that were offline from start to end.
    pub(crate) fn offline_cpus(&self) -> CpuList {
        let absent = (0..self.header.series.len()).filter(|&position| self.was_absent(position));
        absent.filter_map(|position| self.header.series[position].place.cpu_id()).collect()
    }

    /// In how many intervals a series had nothing to count. A CPU that a container hides looks offline to
    /// a source, but the inventory knows better.
    fn absent_intervals(&self, position: usize) -> u64 {
        let absent = self.sum.tallies[position].extras().absent_intervals;
        if absent > 0 && self.is_hidden_cpu(position) { 0 } else { absent }
    }

    fn is_hidden_cpu(&self, position: usize) -> bool {
        let (cpu, mut parts) =
            (self.header.series[position].place.cpu_id(), self.header.inventory.parts.iter());
        cpu.is_some() && parts.any(|it| it.presence == Presence::Hidden && it.place.cpu_id() == cpu)
    }

    fn was_absent(&self, position: usize) -> bool {
        let absent = self.absent_intervals(position);
        absent > 0 && absent >= self.sum.sampled_intervals()
    }

    fn note_causes_of_range(&self, measured: &mut Measured) {
        let Ends { is_lost, is_clipped, is_unfinished, is_expired, lateness } = self.ends;
        let causes = [
            (self.sum.intervals == 0 && !self.has_open_end(), Cause::Empty),
            (is_lost || self.sum.lost > 0, Cause::Lost),
            (self.sum.restarts + self.sum.reboots > 0, Cause::Restarted),
            (is_clipped, Cause::Clipped),
            (is_unfinished, Cause::Unfinished),
            (self.sum.is_interpolated, Cause::Interpolated),
            (is_expired, Cause::Expired),
        ];
        let mut note = |cause, detail| {
            let has_value = measured.value().is_some();
            measured.add_shortfall(Shortfall { has_value, ..Shortfall::new(cause, detail) });
        };
        causes.iter().filter(|(holds, _)| *holds).for_each(|&(_, cause)| note(cause, None));
        lateness.into_iter().for_each(|delay| note(Cause::Late, Some(explain(delay).into())));
    }

    /// Whether time of unknown length is missing at an end. It counts as one more interval.
    fn has_open_end(&self) -> bool {
        self.ends.is_lost || self.ends.is_clipped || self.ends.is_unfinished
    }

    fn add_series(&self, position: usize, measured: &mut Measured) {
        let (series, tally) = (&self.header.series[position], &self.sum.tallies[position]);
        let mut amount = Amount::of(series, tally, |ticks| self.in_seconds(ticks));
        let is_impossible = amount.as_ref().is_some_and(|amount| !is_possible(series, amount));
        if is_impossible {
            amount = None;
        }
        let amount = amount.as_ref();
        let (expected, counted) = self.coverage(position, amount);
        match amount.filter(|_| tally.extras().absent_intervals > 0 && comes_and_goes(series)) {
            Some(amount) => {
                measured.add_place(Some(&self.over_whole_range(tally, amount)), expected, counted)
            }
            None => measured.add_place(amount, expected, counted),
        }

        let mut note = |cause: Cause, detail: Option<Arc<str>>| {
            let is_scaled =
                matches!(cause, Cause::Flag(flag) if flag == Flag::ROTATED_OUT || flag.coverage().is_some());
            let share =
                amount.filter(|_| is_scaled).map(|it| Share { counted: counted.seconds, all: it.seconds });
            let (has_value, share) = (amount.is_some(), share.unwrap_or_default());
            let shortfall =
                measured.add_shortfall(Shortfall { has_value, share, ..Shortfall::new(cause, detail) });
            shortfall.places.insert((series.unit, series.place.clone()));
        };
        if !tally.flags.is_empty() || counted.intervals != expected.intervals {
            self.causes_of_flags(position).into_iter().for_each(|(cause, detail)| note(cause, detail));
        }
        if let Some(amount) = amount {
            self.note_doubts_about_value(series, tally, amount, &mut note);
        } else if is_impossible {
            note(Cause::Impossible, Some("it reads more or less than is physically possible".into()));
        }
    }

    /// A device adds nothing while it is not there, so its rate and its mean are over the whole range.
    fn over_whole_range(&self, tally: &Tally, amount: &Amount) -> Amount {
        // The intervals in which it was there, but was not counted, are taken to be of average length.
        let uncounted = self.sum.intervals.saturating_sub(tally.extras().absent_intervals + tally.intervals);
        let all = self.in_seconds(self.sum.ticks);
        amount.spread_over(all * (1.0 - uncounted as f64 / self.sum.intervals as f64))
    }

    /// What one series should cover, and what it does.
    fn coverage(&self, position: usize, amount: Option<&Amount>) -> (Coverage, Coverage) {
        let tally = &self.sum.tallies[position];
        let present = self.sum.intervals.saturating_sub(self.absent_intervals(position));
        let counted = amount.map_or(Coverage::default(), |_| Coverage {
            places: 1,
            // The turns of other event sets are made up for by scaling.
            intervals: (tally.intervals + tally.extras().rotated_intervals).min(present),
            seconds: self.in_seconds(tally.ticks.saturating_sub(tally.extras().multiplexed_out)),
        });
        let intervals = present.max(1) + u64::from(self.has_open_end());
        let seconds = match amount {
            Some(amount) if counted.intervals == intervals => amount.seconds,
            _ if self.has_open_end() => f64::NAN,
            _ => self.seconds().unwrap_or(f64::NAN) * (present as f64 / self.sum.intervals as f64),
        };
        (Coverage { places: 1, intervals, seconds }, counted)
    }

    /// Why a series was not counted exactly in every interval in which its place was there.
    fn causes_of_flags(&self, position: usize) -> Vec<(Cause, Option<Arc<str>>)> {
        let (series, tally) = (&self.header.series[position], &self.sum.tallies[position]);
        let absent = self.absent_intervals(position);
        let is_hidden = absent < tally.extras().absent_intervals;
        let in_truth = |flag| if is_hidden && flag == Flag::OFFLINE { Flag::HIDDEN } else { flag };
        let flags: Vec<Flag> = tally.flags.iter().map(in_truth).collect();
        let matters = |&flag: &Flag| match flag {
            _ if flags.len() == 1 && !tally.has_value() => true,
            Flag::OFFLINE => absent == 0,
            // A pause takes nothing from a series that is never measured.
            Flag::PAUSED => series.unavailable.is_none() || tally.has_value(),
            _ => true,
        };
        let cause = |flag: Flag| {
            let found = tally.extras().detail.as_ref().filter(|(explained, _)| *explained == flag);
            let unavailable = series.unavailable.as_deref().filter(|_| flag == Flag::NOT_MEASURED);
            (
                Cause::Flag(flag),
                found.map(|(_, detail)| detail.clone()).or_else(|| unavailable.map(Arc::from)),
            )
        };
        let mut causes: Vec<_> = flags.iter().copied().filter(matters).map(cause).collect();
        let accounted = tally.intervals + tally.extras().rotated_intervals + absent;
        let is_explained = flags.iter().any(|flag| {
            !flag.has_value() && *flag != Flag::ROTATED_OUT && (*flag != Flag::OFFLINE || absent == 0)
        });
        let was_never_there = flags.is_empty() && !tally.has_value() && absent > 0;
        if accounted < self.sum.sampled_intervals() && !is_explained || was_never_there {
            causes.push((Cause::NotRecorded, None));
        }
        causes
    }

    /// What makes a value that was counted no better than an estimate.
    fn note_doubts_about_value(
        &self,
        series: &Series,
        tally: &Tally,
        amount: &Amount,
        mut note: impl FnMut(Cause, Option<Arc<str>>),
    ) {
        if self.sum.is_unchecked && series.is_audited() {
            note(Cause::Unchecked, None);
        }
        if tally.polled.contains(&true) {
            note(Cause::Flag(Flag::POLLED), None);
        }
        if let Some(caveat) = series.caveat.as_deref() {
            note(Cause::Caveat, Some(caveat.into()));
        }
        // A simulated meter moves smoothly, but its kernel's files count whole ticks.
        let has_steps = self.header.simulated.is_none()
            || series.quantity.dimension == Dimension::Time && series.backend == Backend::Files;
        let step = series.quantity.step_seconds.filter(|_| has_steps);
        let seconds = amount.counted_seconds;
        if let Some(step) = step.filter(|step| seconds > 0.0 && seconds < FEWEST_STEPS * step) {
            let text =
                format!("it moves in steps of {:.0} ms, which are coarse for so short a time", step * 1e3);
            note(Cause::Coarse, Some(text.into()));
        }
    }
}

impl Numbers for Totals {
    fn measure_series(&self, members: &[usize]) -> Measured {
        self.measure_series(members)
    }

    fn sockets_counted(&self, members: &[usize]) -> usize {
        self.sockets_counted(members)
    }
}

fn explain(Delay { ns, cause }: Delay) -> String {
    let how_long = ns.map(|ns| format!(" ({:.3} s)", ns as f64 / 1e9)).unwrap_or_default();
    match cause {
        DelayCause::Disk => {
            format!("a mark waited for the disk{how_long}, and the window includes that wait")
        }
        DelayCause::ClientGone => format!("a mark was applied only after its client had given up{how_long}"),
        DelayCause::Stall | DelayCause::Marking => {
            format!("the daemon was held up, and applied a mark late{how_long}")
        }
    }
}

/// Whether physics allows one series its amount.
fn is_possible(series: &Series, amount: &Amount) -> bool {
    let bounds = series.quantity.bounds;
    match series.kind {
        _ if !amount.sum.is_finite() => false,
        Kind::Counter if amount.sum < 0.0 => false,
        Kind::Gauge => amount.range.iter().all(|&level| bounds.contains(level)),
        // If the TSC stood still, there is no rate to judge.
        Kind::Counter => bounds.most.filter(|_| amount.counted_seconds > 0.0).is_none_or(|most| {
            let steps = 2.0 * series.quantity.step_seconds.unwrap_or(0.0);
            amount.counted_value
                <= most * (amount.counted_seconds * (1.0 + READ_SKEW.1) + READ_SKEW.0 + steps)
        }),
        Kind::Bits => true,
    }
}
