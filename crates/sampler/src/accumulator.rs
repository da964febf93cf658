//! Turns raw readings into running totals, with a verdict on each interval.

use std::{
    collections::{BTreeSet, HashMap},
    ops::Range,
};

use hwtally_model::{Flag, Kind, Place, Sample, Series, Unit, wrap};

pub use crate::judge::Elapsed;
use crate::{
    judge::{Allowance, Rules},
    source::{RawSeries, Readings},
};

/// Why the sources are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// For a tick, or between samples.
    Tick,
    /// For a mark, which is worth a short wait for a slow source.
    Mark,
    /// Straight after a sample, so a series that gets its baseline now misses nothing of the next interval.
    Baseline,
}

/// Neighbouring series that have the same rules, so that the usual case is one tight loop.
struct SeriesBatch {
    series: Range<usize>,
    rules: Rules,
    /// The last reading of each was plainly good.
    is_settled: bool,
}

/// Each of its lists has an entry for each series, but for `batches` and `jumped`.
pub struct Accumulator {
    batches: Vec<SeriesBatch>,
    /// The CPU or box to which each counter belongs.
    instances: Vec<(Unit, Place)>,
    raw: Vec<u64>,
    flags: Vec<Flag>,
    previous: Vec<u64>,
    /// Why a series has no baseline; `OK` if it has one.
    lost_baseline: Vec<Flag>,
    /// Whether the last reading was polled apart from its sample.
    was_polled: Vec<bool>,
    totals: Vec<u64>,
    /// The verdict on the interval so far, which extra reads may split.
    verdicts: Vec<Flag>,
    /// The series that were reset or reloaded in this interval.
    jumped: Vec<usize>,
}

impl Accumulator {
    pub fn new(series: &[RawSeries]) -> Self {
        let mut batches: Vec<SeriesBatch> = Vec::new();
        for (at, rules) in series.iter().map(Rules::of).enumerate() {
            match batches.last_mut() {
                Some(batch) if batch.rules == rules => batch.series.end += 1,
                _ => batches.push(SeriesBatch { series: at..at + 1, rules, is_settled: false }),
            }
        }
        let (numbers, flags) = (vec![0; series.len()], vec![Flag::OK; series.len()]);
        Accumulator {
            batches,
            instances: series.iter().map(|it| (it.series.unit, it.series.place.clone())).collect(),
            raw: numbers.clone(),
            previous: numbers.clone(),
            totals: numbers,
            lost_baseline: flags.clone(),
            was_polled: vec![false; series.len()],
            verdicts: flags.clone(),
            flags,
            jumped: Vec::new(),
        }
    }

    /// Goes over from the series `before` to those `after`. A series that is in both runs on undisturbed.
    pub(crate) fn change_series(&mut self, before: &[Series], after: &[RawSeries]) {
        let old = std::mem::replace(self, Accumulator::new(after));
        let positions: HashMap<_, _> = before.iter().map(Series::key).zip(0..).collect();
        for (at, RawSeries { series, .. }) in after.iter().enumerate() {
            let Some(&was) = positions.get(&series.key()) else {
                self.lost_baseline[at] = if series.starts_at_zero() { Flag::OK } else { Flag::ADDED };
                continue;
            };
            (self.raw[at], self.previous[at], self.totals[at]) =
                (old.raw[was], old.previous[was], old.totals[was]);
            (self.lost_baseline[at], self.verdicts[at]) = (old.lost_baseline[was], old.verdicts[was]);
            self.was_polled[at] = old.was_polled[was];
            self.jumped.extend(old.jumped.contains(&was).then_some(at));
        }
    }

    /// The longest time between reads, in seconds, that leaves no wrap unseen, with room for a late tick.
    pub(crate) fn longest_wait(&self) -> Option<f64> {
        let laps = self.batches.iter().filter_map(|batch| batch.rules.seconds_to_wrap());
        laps.min_by(f64::total_cmp).map(|seconds| seconds / 3.0)
    }

    pub fn readings(&mut self, series: Range<usize>, pass: Pass) -> Readings<'_> {
        self.flags[series.clone()].fill(Flag::OK);
        Readings {
            raw: &mut self.raw[series.clone()],
            flags: &mut self.flags[series],
            exact: pass == Pass::Mark,
        }
    }

    pub(crate) fn raw(&self) -> &[u64] {
        &self.raw
    }

    /// Says why the CPU of a series that has just been read is out of reach. That outweighs what a source says
    /// of its counters: an offline CPU misses nothing while they are paused or with another event set.
    pub(crate) fn note_absence(&mut self, series: usize, why: Flag) {
        if matches!(self.flags[series], Flag::ROTATED_OUT | Flag::PAUSED | Flag::OFFLINE) {
            self.flags[series] = why;
        }
    }

    /// Drops the baseline of a series, so that its next reading ends an interval flagged `why`.
    pub(crate) fn drop_baseline(&mut self, series: usize, why: Flag) {
        if self.lost_baseline[series] != Flag::OFFLINE {
            self.lost_baseline[series] = why;
            let batch = self.batches.partition_point(|batch| batch.series.end <= series);
            self.batches[batch].is_settled = false;
        }
    }

    /// Takes in the readings. `elapsed` is `None` for the first.
    pub fn absorb(&mut self, elapsed: Option<Elapsed>, pass: Pass) {
        let jumped_before = self.jumped.len();
        for at in 0..self.batches.len() {
            let SeriesBatch { series, rules, is_settled } = &self.batches[at];
            let (raw, totals) = (&self.raw[series.clone()], &mut self.totals[series.clone()]);
            let allowance = elapsed.filter(|_| rules.kind == Kind::Counter).map(|it| rules.allowance(it));
            let mut is_usual = *is_settled && rules.allow_any_small_step();
            if rules.kind == Kind::Counter {
                let limit = allowance.map_or(0, |allowance| allowance.largest_step);
                is_usual &= wrap::add_steps(
                    totals,
                    &self.previous[series.clone()],
                    raw,
                    wrap::mask(rules.width),
                    limit,
                );
            } else {
                totals.copy_from_slice(raw);
            }
            is_usual &= self.flags[series.clone()].iter().fold(0, |any, flag| any | flag.0) == 0;
            if !is_usual || allowance.is_some_and(|allowance| allowance.may_have_wrapped) {
                self.judge(at, allowance, pass);
            }
        }
        if let Some(elapsed) = elapsed.filter(|_| self.jumped.len() > jumped_before) {
            self.suspect_neighbours(elapsed);
        }
        self.previous.copy_from_slice(&self.raw);
    }

    /// Looks at each series of a batch. `allowance` is `None` where there is no step to judge.
    fn judge(&mut self, batch: usize, allowance: Option<Allowance>, pass: Pass) {
        let SeriesBatch { series, rules, is_settled } = &mut self.batches[batch];
        *is_settled = true;
        for at in series.clone() {
            let (flag, lost) = (self.flags[at], self.lost_baseline[at]);
            let step = wrap::step(self.previous[at], self.raw[at], rules.width);
            let was_polled = std::mem::replace(&mut self.was_polled[at], flag == Flag::POLLED);
            let is_untimed = was_polled || flag == Flag::POLLED;
            let verdict = match allowance.map(|it| if is_untimed { it.of_unknown_time() } else { it }) {
                None => rules.judge_level(self.raw[at], flag),
                Some(_) if (flag == Flag::OFFLINE) != (lost == Flag::OFFLINE) => Flag::HOTPLUG,
                Some(_) if !flag.has_value() || lost != Flag::OK && pass == Pass::Baseline => flag,
                Some(_) if lost != Flag::OK => lost,
                Some(allowance) => {
                    let verdict = allowance.judge_step(step, flag);
                    self.jumped.extend((verdict == Flag::IMPLAUSIBLE).then_some(at));
                    verdict
                }
            };
            if lost != Flag::OK && rules.kind == Kind::Counter {
                // Without a baseline the step that was added means nothing.
                self.totals[at] = self.totals[at].wrapping_sub(step);
            }
            let so_far = &mut self.verdicts[at];
            // Levels and polling concern only the last reading; any other doubt lasts the interval.
            let is_momentary = rules.kind != Kind::Counter || *so_far == Flag::POLLED;
            if is_momentary || verdict == Flag::HOTPLUG || verdict != Flag::OK && so_far.has_value() {
                *so_far = verdict;
            }
            self.lost_baseline[at] = if flag.has_value() { Flag::OK } else { flag };
            *is_settled &= flag == Flag::OK;
        }
    }

    /// A tool that reloads one counter of a box reloads others too, and some of those steps look ordinary.
    fn suspect_neighbours(&mut self, elapsed: Elapsed) {
        let reloaded: BTreeSet<_> = self.jumped.iter().map(|&at| &self.instances[at]).collect();
        let is_programmable =
            |batch: &&SeriesBatch| batch.rules.kind == Kind::Counter && batch.rules.width == 48;
        for SeriesBatch { series, rules, .. } in self.batches.iter().filter(is_programmable) {
            let limit = rules.allowance(elapsed).register_step;
            for at in series.clone().filter(|&at| reloaded.contains(&self.instances[at])) {
                if self.verdicts[at].has_value() && wrap::near_a_fresh_start(self.raw[at], rules.width, limit)
                {
                    self.verdicts[at] = Flag::IMPLAUSIBLE;
                }
            }
        }
    }

    /// Scales up what a series has counted since its total was `base`, for time in which it was not counting.
    pub(crate) fn stretch(&mut self, series: usize, base: u64, factor: f64) {
        let counted = self.totals[series].wrapping_sub(base);
        self.totals[series] = base.wrapping_add((counted as f64 * factor).round() as u64);
    }

    /// The totals, and the verdict on the interval up to now.
    pub(crate) fn so_far(&self, sample: &mut Sample) {
        sample.values.clone_from(&self.totals);
        sample.flags.clone_from(&self.verdicts);
    }

    /// Ends the interval, and says whether any counter was reset or reloaded in it.
    pub fn finish(&mut self, sample: &mut Sample) -> bool {
        self.so_far(sample);
        self.verdicts.fill(Flag::OK);
        self.jumped.drain(..).count() > 0
    }
}
