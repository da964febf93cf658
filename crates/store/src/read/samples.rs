//! A cursor over samples, which holds one block in memory.

use std::{ops::RangeBounds, sync::Arc};

use hwtally_model::{Header, RunId, Sample, Sequence, Tsc};

use super::{
    damage::{Damage, DamageKind},
    index::Index,
    open_segment::{DecodedBlock, OpenSegment},
    recording::{Recording, bounds},
};
use crate::{Result, content::Span, summary::Summary};

/// Gives samples in rising order of sequence. Those that are damaged, thinned or expired are left out.
pub struct Samples<'a> {
    recording: &'a Recording,
    /// The lowest sequence number still to give; `None` past the highest there can be.
    next: Option<Sequence>,
    last: Sequence,
    /// The open segment, with its position in the recording.
    open: Option<(usize, OpenSegment<'a>)>,
    block: DecodedBlock,
    /// The position in `block` of the sample that was given last.
    row: usize,
    /// The overviews that stand in for their samples, in order.
    pub(crate) overviews: Vec<Span>,
}

impl Recording {
    /// The samples with these sequence numbers.
    pub fn samples(&self, range: impl RangeBounds<Sequence>) -> Samples<'_> {
        let (next, last) = match bounds(range).zip(self.span()) {
            Some(((first, last), span)) => (Some(first), last.min(span.last)),
            None => (None, Sequence(0)),
        };
        Samples {
            recording: self,
            next,
            last,
            open: None,
            block: DecodedBlock::default(),
            row: 0,
            overviews: Vec::new(),
        }
    }
}

impl<'a> Samples<'a> {
    /// The next sample, and the header that describes it. Equal headers are mostly one allocation, so
    /// `Arc::ptr_eq` is a quick first test for a change.
    pub fn advance(&mut self) -> Result<Option<(&Arc<Header>, &Sample)>> {
        let Some(row) = self.find()? else { return Ok(None) };
        self.row = row;
        let sample = &self.block.rows[row];
        self.next = sample.sequence.0.checked_add(1).map(Sequence);
        Ok(Some((&self.block.header, sample)))
    }

    /// How many samples thinning left out just before the one that [`Samples::advance`] has just given.
    pub fn thinned(&self) -> u64 {
        self.summary().map_or(0, |summary| summary.thinned)
    }

    pub(crate) fn summary(&self) -> Option<&Summary> {
        self.block.summary_before(self.row)
    }

    /// The kept samples before and after `sequence`, if thinning left it out.
    pub(crate) fn kept_around(&mut self, sequence: Sequence) -> Result<Option<(Sequence, Sequence)>> {
        self.load(sequence)?;
        let row = self.block.rows.partition_point(|row| row.sequence < sequence);
        let Some((after, summary)) = self.block.rows.get(row).zip(self.block.summary_before(row)) else {
            return Ok(None);
        };
        let (before, after) = (after.sequence - summary.thinned - 1, after.sequence);
        Ok((before < sequence && sequence < after).then_some((before, after)))
    }

    /// The lowest sequence number that is still to be given, if there is one.
    pub(crate) fn next_wanted(&self) -> Option<Sequence> {
        self.next.filter(|&next| next <= self.last)
    }

    /// Moves the end of the range.
    pub(crate) fn end_at(&mut self, last: Sequence) {
        self.last = last;
    }

    /// Notes it as damage if the open segment was thinned after the recording was opened. It is for a reader
    /// that needs a sample which is gone with it.
    pub(crate) fn note_if_thinned_meanwhile(&self) {
        let Some((position, file)) = &self.open else { return };
        let segment = &self.recording.segments()[*position];
        if !Arc::ptr_eq(&file.index, &segment.index) && file.index.is_thinned() {
            self.recording.cache.note(Damage::new(&segment.path, DamageKind::Vanished));
        }
    }

    /// Makes the first sample at or after `sequence` the next.
    pub fn seek(&mut self, sequence: Sequence) {
        self.next = Some(sequence);
    }

    /// The sequence number and TSC of the last sample of `run` at or before `tsc`; if that one is damaged,
    /// of one in the hole. It is cheap when the TSC is near the one before.
    pub fn at_or_before(&mut self, run: RunId, tsc: Tsc) -> Result<Option<(Sequence, Tsc)>> {
        let has_begun = |span: Span| span.first_tsc <= tsc;
        let segments = self.recording.segments();
        let Some(position) =
            segments.iter().rposition(|it| it.run() == Some(run) && it.index.span().is_some_and(has_begun))
        else {
            return Ok(None);
        };
        let block_in = |index: &Index| {
            let begun = &index.blocks[..index.blocks.partition_point(|(span, _)| has_begun(*span))];
            begun.last().or(index.blocks.first()).map(|&(span, _)| span)
        };
        let Some(mut span) = block_in(&segments[position].index) else { return Ok(None) };
        if span.last_tsc > tsc {
            // A file that was thinned meanwhile has other blocks.
            span = self.open_at(position)?.and_then(|file| block_in(&file.index)).unwrap_or(span);
        }
        if span.last_tsc <= tsc {
            return Ok(Some((span.last, span.last_tsc)));
        }
        self.load(span.first)?;
        let is_before = |row: &&Sample| row.sequence <= span.last && row.tsc <= tsc;
        let found = self.block.rows.iter().take_while(is_before).last();
        Ok(Some(found.map_or((span.first, span.first_tsc), |row| (row.sequence, row.tsc))))
    }

    /// The position in the block of the next sample.
    fn find(&mut self) -> Result<Option<usize>> {
        let Some(next) = self.next_wanted() else { return Ok(None) };
        self.load(next)?;
        let row = self.block.rows.partition_point(|row| row.sequence < next);
        Ok(self.block.rows.get(row).filter(|sample| sample.sequence <= self.last).map(|_| row))
    }

    /// Opens the segment at this position of the recording, unless it is open already or has vanished.
    fn open_at(&mut self, position: usize) -> Result<Option<&OpenSegment<'a>>> {
        let recording = self.recording;
        if self.open.as_ref().is_none_or(|open| open.0 != position) {
            self.open = recording.open_segment(&recording.segments()[position])?.map(|file| (position, file));
        }
        Ok(self.open.as_ref().map(|(_, file)| file))
    }

    /// If the overview is gone or damaged, its samples are read as ever.
    fn load_overview(&mut self, span: Span) -> Result<()> {
        self.open_at(self.recording.reach.partition_point(|&reach| reach <= span.first))?;
        if let Some((_, file)) = &self.open
            && let Some(overview) = file.index.overviews.iter().find(|it| it.0 == span)
        {
            file.read_rows(overview, &mut self.block);
        }
        Ok(())
    }

    /// Decodes the first readable block that reaches `sequence`, if there is one.
    fn load(&mut self, sequence: Sequence) -> Result<()> {
        if let Ok(at) = self.overviews.binary_search_by_key(&sequence, |span| span.first) {
            self.load_overview(self.overviews[at])?;
        }
        if Span::of(&self.block.rows).is_some_and(|span| (span.first..=span.last).contains(&sequence)) {
            return Ok(());
        }
        let recording = self.recording;
        let first = recording.reach.partition_point(|&reach| reach <= sequence);
        for (position, segment) in recording.segments().iter().enumerate().skip(first) {
            if segment.index.span().is_none_or(|span| span.last < sequence) {
                continue;
            }
            self.open_at(position)?;
            let Some((_, file)) = &self.open else { continue };
            let blocks = &file.index.blocks;
            let mut reaching = blocks.partition_point(|(span, _)| span.last < sequence)..blocks.len();
            if reaching.any(|at| file.read_block(at, &mut self.block).is_some()) {
                return Ok(());
            }
        }
        self.block.rows.clear();
        Ok(())
    }
}
