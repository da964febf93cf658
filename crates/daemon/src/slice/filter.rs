//! Turns the node's samples into what a job sees of them.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use anyhow::Result;
use hwtally_model::{Flag, Header, Kind, Record, Sample, Sequence, Series};
use hwtally_protocol::{Part, SliceSample, is_metered};
use hwtally_store::Interval;

use super::{
    energy::EnergySteps,
    view::{Claims, View},
};

/// What a job has been told of one series.
#[derive(Clone, Copy, Default)]
struct Told {
    /// The first total. It is taken off, since it holds what was counted before the job.
    base: Option<u64>,
    value: u64,
    /// The worst flag of the hidden samples since the last one that was sent.
    untold: Flag,
}

pub struct Filter<'a> {
    claims: &'a Claims,
    energy: &'a EnergySteps,
    hidden: &'a BTreeSet<Sequence>,
    /// The node's header of the latest sample.
    whole: Option<Arc<Header>>,
    view: View,
    told: Vec<Told>,
    /// Whether a check of the control registers vouches for all of this run so far.
    is_checked: bool,
    /// Each sample that is hidden or follows thinned ones, and how many were left out up to it. A slice numbers
    /// on without them.
    left_out: Vec<(Sequence, u64)>,
}

impl<'a> Filter<'a> {
    pub fn new(claims: &'a Claims, energy: &'a EnergySteps, hidden: &'a BTreeSet<Sequence>) -> Self {
        let (view, told, left_out) = Default::default();
        Filter { claims, energy, hidden, whole: None, view, told, is_checked: true, left_out }
    }

    pub fn pass_first(
        &mut self,
        header: &Arc<Header>,
        sample: &Sample,
        send: &mut dyn FnMut(Part) -> Result<()>,
    ) -> Result<()> {
        self.follow(header, send)?;
        send(Part::Sample(self.seen(sample, |_, position| sample.flags[position])))
    }

    /// Doubts reach the job only as flags, because their details may describe another user's counters.
    pub fn pass(&mut self, interval: &Interval, send: &mut dyn FnMut(Part) -> Result<()>) -> Result<()> {
        self.follow(interval.header, send)?;
        self.is_checked &= interval.hole.is_some() || !interval.is_unchecked;
        let sample = interval.after.sequence;
        let is_hidden =
            self.hidden.contains(&sample) && interval.hole.is_none() && !self.energy.contains(sample);
        if let count @ 1.. = interval.thinned + u64::from(is_hidden) {
            let so_far = self.left_out.last().map_or(0, |&(_, count)| count);
            self.left_out.push((sample, so_far + count));
        }
        // The two samples around a summary tell only of the counters that were good throughout.
        let flag = |series: &Series, position: usize| match interval.flags[position] {
            flag if interval.thinned == 0 || series.unavailable.is_some() => flag,
            Flag::OK if series.kind == Kind::Counter => Flag::OK,
            _ => Flag::STALE,
        };
        if !is_hidden {
            return send(Part::Sample(self.seen(interval.after, flag)));
        }
        let series = self.view.header.series.iter().zip(&self.view.positions);
        for ((series, &position), told) in series.zip(&mut self.told) {
            if let Some(position) = position.filter(|_| series.kind == Kind::Counter) {
                told.untold = told.untold.worse(flag(series, position));
            }
        }
        Ok(())
    }

    /// A record, with the number that its sample has in the slice.
    pub fn renumbered(&self, mut record: Record) -> Record {
        if let Record::Mark(mark) = &mut record {
            mark.edge.sample = mark.edge.sample.map(|sample| self.number_of(sample));
        }
        record
    }

    fn number_of(&self, sample: Sequence) -> Sequence {
        let before = &self.left_out[..self.left_out.partition_point(|&(after, _)| after <= sample)];
        sample - before.last().map_or(0, |&(_, count)| count)
    }

    /// Sends the job's view of `header`, if that is new. Within a run, totals run on.
    fn follow(&mut self, header: &Arc<Header>, send: &mut dyn FnMut(Part) -> Result<()>) -> Result<()> {
        let earlier = self.whole.replace(header.clone());
        if earlier.as_ref().is_some_and(|it| Arc::ptr_eq(it, header) || it == header) {
            return Ok(());
        }
        let mut known = HashMap::new();
        if earlier.is_some_and(|it| it.run == header.run) {
            known.extend(self.view.header.series.iter().map(Series::key).zip(self.told.iter().copied()));
        } else {
            self.is_checked = true;
        }
        self.view = self.claims.view(header);
        self.told =
            self.view.header.series.iter().map(|it| known.remove(&it.key()).unwrap_or_default()).collect();
        send(Part::Header(Box::new(self.view.header.clone())))
    }

    fn seen(&mut self, sample: &Sample, flag: impl Fn(&Series, usize) -> Flag) -> SliceSample {
        let is_energy_step = self.energy.contains(sample.sequence);
        let reading = |((series, &position), told): ((&Series, &Option<usize>), &mut Told)| {
            let Some(position) = position else { return (0, Flag::NOT_MEASURED) };
            if is_energy_step || !is_metered(series) {
                let value = sample.values[position];
                let base = *told.base.get_or_insert(if series.starts_at_zero() { 0 } else { value });
                told.value = if series.kind == Kind::Counter { value.wrapping_sub(base) } else { value };
            }
            let flag = std::mem::take(&mut told.untold).worse(flag(series, position));
            (told.value, if told.base.is_some() { flag } else { Flag::STALE })
        };
        let series = self.view.header.series.iter().zip(&self.view.positions);
        let (values, flags) = series.zip(&mut self.told).map(reading).unzip();
        let sequence = self.number_of(sample.sequence);
        let checked_through = if self.is_checked { sequence } else { Sequence(0) };
        let (tsc, wall, unit_delays) = (sample.tsc, sample.wall, sample.unit_delays.clone());
        SliceSample { sequence, tsc, wall, checked_through, unit_delays, values, flags, is_energy_step }
    }
}
