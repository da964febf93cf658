//! The intervals between samples, with later doubts applied to them.

use std::{collections::HashMap, ops::RangeBounds, sync::Arc};

use hwtally_model::{Flag, Header, Kind, Sample, Sequence, Series, Unit};

use crate::{
    Result,
    content::Span,
    doubt_cursor::DoubtCursor,
    read::{Recording, Samples, bounds},
    shape::{Shape, outlines, ticks_between},
    tally::Tally,
};

/// Why an interval has no counts at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hole {
    /// Samples in between were never written, or are damaged.
    Lost,
    Restart,
    /// As a restart, and the time in between is unknown too.
    Reboot,
}

/// What happened between two samples that follow one another, or that are left on both sides of a summary.
pub struct Interval<'a> {
    /// It describes `after`, and `before` too unless there is a `hole`.
    pub header: &'a Arc<Header>,
    /// The header under which `before` was recorded, if the run changed its header in between.
    pub earlier_header: Option<&'a Header>,
    pub before: &'a Sample,
    pub after: &'a Sample,
    /// The flags of `after`, with doubts applied. Across a summary, each is the worst that was met in it.
    pub flags: &'a [Flag],
    pub hole: Option<Hole>,
    /// No later re-reading of the control registers vouches for it.
    pub is_unchecked: bool,
    /// How many samples within it were thinned to a summary. Only [`crate::Sum`] can tell its counts then.
    pub thinned: u64,
    /// If samples were thinned: the position and tally of each series that its outline does not describe.
    pub(crate) summary: Option<&'a [(usize, Tally)]>,
    pub(crate) shapes: &'a [Shape],
    doubts: Option<&'a DoubtCursor>,
}

impl<'a> Interval<'a> {
    /// Between two samples that follow one another, as their writer sees it. `header` needs no series.
    pub(crate) fn undoubted(
        header: &'a Arc<Header>,
        shapes: &'a [Shape],
        [before, after]: [&'a Sample; 2],
    ) -> Self {
        let (earlier_header, hole, summary, doubts) = (None, None, None, None);
        let flags = &after.flags;
        Interval {
            header,
            earlier_header,
            before,
            after,
            flags,
            hole,
            is_unchecked: false,
            thinned: 0,
            summary,
            shapes,
            doubts,
        }
    }

    /// Its length by the TSC, unless the node rebooted in it.
    pub fn ticks(&self) -> Option<u64> {
        (self.hole != Some(Hole::Reboot)).then(|| self.after.tsc.since(self.before.tsc))
    }

    /// Its length, if that is known.
    pub fn seconds(&self) -> Option<f64> {
        self.in_seconds(self.ticks()?)
    }

    /// The time between the two reads of `unit`, by which its rates divide.
    pub fn seconds_of(&self, unit: Unit) -> Option<f64> {
        let timed = self.header.timed_units.iter().position(|&timed| timed == unit);
        timed.filter(|_| self.hole.is_none()).map_or(self.seconds(), |at| self.in_seconds(self.ticks_of(at)))
    }

    /// The ticks between the two reads of the unit at this position of `timed_units`.
    pub(crate) fn ticks_of(&self, timed_unit: usize) -> u64 {
        if self.after.tsc > self.before.tsc { ticks_between(self.before, self.after, timed_unit) } else { 0 }
    }

    /// What was found in the register, if a doubt explains the flag of `series`.
    pub(crate) fn detail(&self, series: usize) -> Option<&Arc<str>> {
        let latest = self.doubts?.latest.get(series)?.as_ref();
        latest.filter(|(flag, _)| *flag == self.flags[series]).map(|(_, detail)| detail)
    }

    fn in_seconds(&self, ticks: u64) -> Option<f64> {
        (self.header.tsc_hz > 0.0).then(|| ticks as f64 / self.header.tsc_hz)
    }
}

/// A cursor that holds two samples, whatever the length of the recording.
pub struct Intervals<'a> {
    recording: &'a Recording,
    samples: Samples<'a>,
    /// The header of `after`. It is `None` until a sample has been read.
    header: Option<Arc<Header>>,
    earlier_header: Option<Arc<Header>>,
    /// Whether `after` is where the next interval starts.
    is_primed: bool,
    before: Sample,
    after: Sample,
    flags: Vec<Flag>,
    shapes: Vec<Shape>,
    doubts: DoubtCursor,
    /// The tallies of the summary that was read last.
    tallies: Vec<(usize, Tally)>,
    /// The end of the range, until it is known whether that lies within a summary.
    unwidened_last: Option<Sequence>,
}

impl<'a> Intervals<'a> {
    /// The intervals between the samples with these sequence numbers. A summary that the range cuts into
    /// is given whole.
    pub fn new(recording: &'a Recording, samples: impl RangeBounds<Sequence>) -> Self {
        let last = bounds((samples.start_bound(), samples.end_bound())).map(|(_, last)| last);
        Intervals {
            recording,
            unwidened_last: last,
            tallies: Vec::new(),
            samples: recording.samples(samples),
            header: None,
            earlier_header: None,
            is_primed: false,
            before: Sample::default(),
            after: Sample::default(),
            flags: Vec::new(),
            shapes: Vec::new(),
            doubts: DoubtCursor::default(),
        }
    }

    /// Gives each of these [`Recording::overviews`] as one interval, like a summary.
    pub fn with_overviews(mut self, overviews: Vec<Span>) -> Self {
        self.samples.overviews = overviews;
        self
    }

    pub fn advance(&mut self) -> Result<Option<Interval<'_>>> {
        if !self.is_primed {
            self.widen_start()?;
            self.is_primed = self.read()?.is_some();
        }
        let mut read = self.read()?;
        if read.is_none() && self.is_primed && self.widen_end()? {
            read = self.read()?;
        }
        let Some(hole) = read else { return Ok(None) };
        self.doubts.apply(self.after.sequence, &mut self.flags);
        let Intervals {
            recording,
            samples,
            header: Some(header),
            earlier_header,
            before,
            after,
            flags,
            shapes,
            doubts,
            tallies,
            ..
        } = self
        else {
            return Ok(None);
        };
        let summary = samples.summary().filter(|_| hole.is_none());
        if let Some(summary) = summary {
            tallies.clear();
            tallies.extend(summary.tallies(outlines(shapes, before, after), doubts.has_late(summary)));
            doubts.apply_to_summary(summary, tallies);
            for (at, tally) in &*tallies {
                flags[*at] = tally.flags.iter().min_by_key(|flag| flag.has_value()).unwrap_or(flags[*at]);
            }
        }
        // Only samples that were checked are ever thinned, or passed over.
        let is_unchecked = summary.is_none() && !recording.is_checked(header.run, after)?;
        let (thinned, summary) = (summary.map_or(0, |it| it.thinned), summary.map(|_| &tallies[..]));
        Ok(Some(Interval {
            header,
            earlier_header: earlier_header.as_deref(),
            before,
            after,
            flags,
            hole,
            is_unchecked,
            thinned,
            summary,
            shapes,
            doubts: Some(doubts),
        }))
    }

    /// If the range ends within a summary, moves its end out to the sample that was kept, and says so. That is
    /// found out last, because the samples may be thinned while they are read.
    fn widen_end(&mut self) -> Result<bool> {
        let Some(last) = self.unwidened_last.take_if(|last| self.after.sequence < *last) else {
            return Ok(false);
        };
        Ok(self.samples.kept_around(last)?.map(|(_, after)| self.samples.end_at(after)).is_some())
    }

    /// If the range begins within a summary, moves its start back to the sample that was kept.
    fn widen_start(&mut self) -> Result<()> {
        if let Some(first) = self.samples.next_wanted()
            && let Some((before, _)) = self.samples.kept_around(first)?
        {
            self.samples.seek(before);
        }
        Ok(())
    }

    /// Passes over the intervals that end at or before the sample `sequence`.
    pub fn skip_to(&mut self, sequence: Sequence) {
        if !self.is_primed || sequence > self.after.sequence {
            self.samples.seek(sequence);
            self.is_primed = false;
        }
    }

    /// Moves on by one sample, if there is one, and tells what parts it from the one before.
    fn read(&mut self) -> Result<Option<Option<Hole>>> {
        let Some((header, sample)) = self.samples.advance()? else { return Ok(None) };
        std::mem::swap(&mut self.before, &mut self.after);
        self.after.copy_from(sample);
        self.flags.clone_from(&sample.flags);
        let (header, thinned) = (&header.clone(), self.samples.thinned());
        let (sample, earlier) = (&self.after, self.header.replace(header.clone()));
        self.earlier_header = None;
        let hole = match &earlier {
            Some(earlier) if earlier.run == header.run => {
                let follows = self.before.sequence + thinned + 1 == sample.sequence;
                // A summary needs the very sample before it, which a reader that came upon it midway lacks.
                if !follows && thinned > 0 && self.is_primed {
                    self.samples.note_if_thinned_meanwhile();
                }
                (!follows).then_some(Hole::Lost)
            }
            Some(earlier) if earlier.boot_id == header.boot_id && self.before.tsc <= sample.tsc => {
                Some(Hole::Restart)
            }
            _ => Some(Hole::Reboot),
        };
        if earlier.as_ref().is_some_and(|earlier| Arc::ptr_eq(earlier, header)) {
            return Ok(Some(hole));
        }
        if let Some(earlier) = earlier.filter(|_| hole.is_none()) {
            carry_over(&mut self.before, &earlier, header, &mut self.flags);
            self.earlier_header = Some(earlier);
        }
        self.shapes = Shape::of_each(header);
        self.doubts = DoubtCursor::new(self.recording.doubts(header.run)?.under(header), header.series.len());
        Ok(Some(hole))
    }
}

/// Puts `sample`, which `earlier` describes, in the order of `later`. A counter that is new there has no
/// baseline, so its place in the next sample's `flags` is marked.
fn carry_over(sample: &mut Sample, earlier: &Header, later: &Header, flags: &mut [Flag]) {
    let key = |series: &Series| (series.key(), series.scale.to_bits());
    let mut positions: HashMap<_, Vec<usize>> = HashMap::new();
    for (position, series) in earlier.series.iter().enumerate().rev() {
        positions.entry(key(series)).or_default().push(position);
    }
    let old = sample.clone();
    let delay = |&unit| old.tsc_of(earlier, unit).since(old.tsc) as u32;
    sample.unit_delays = later.timed_units.iter().map(delay).collect();
    let reading = |(series, flag): (&Series, &mut Flag)| {
        let position = positions.get_mut(&key(series)).and_then(Vec::pop);
        if position.is_none() && series.kind == Kind::Counter && flag.has_value() && !series.starts_at_zero()
        {
            *flag = Flag::ADDED;
        }
        position.map_or((0, Flag::ADDED), |at| (old.values[at], old.flags[at]))
    };
    (sample.values, sample.flags) = later.series.iter().zip(flags).map(reading).unzip();
}
