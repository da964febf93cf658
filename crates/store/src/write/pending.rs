//! Samples and records on their way into frames.
//!
//! The journal takes whatever is new at each flush. The same data stays here until there is enough for a
//! frame that compresses well.

use hwtally_model::{Mark, Record, Sample, Sequence};

use super::file::SegmentFile;
use crate::{
    Error, Result,
    block::{encode_block, rows_in_full_block},
    content::{FrameContent, Revision, Span, WindowRange},
    frame::{Effort, Frame},
};

const FULL_LINES: usize = 64 << 10;
const FULL_DOUBTS: usize = 64;
const LARGEST_RECORD: usize = 4 << 20;

/// Records of one kind, as JSON lines.
#[derive(Default)]
struct Lines {
    bytes: Vec<u8>,
    /// For each piece of one or more lines, where it starts and which windows it is about.
    pieces: Vec<(usize, WindowRange)>,
    journalled: usize,
}

impl Lines {
    fn push(&mut self, lines: &[u8], windows: WindowRange) {
        self.pieces.push((self.bytes.len(), windows));
        self.bytes.extend(lines);
    }

    /// The pieces from `first` on.
    fn since(&self, first: usize) -> Option<(&[u8], WindowRange)> {
        let pieces = &self.pieces[first..];
        Some((
            &self.bytes[pieces.first()?.0..],
            pieces.iter().map(|piece| piece.1).reduce(WindowRange::with)?,
        ))
    }

    fn drop_journalled(&mut self) {
        let start = self.pieces.get(self.journalled).map_or(self.bytes.len(), |piece| piece.0);
        self.bytes.drain(..start);
        self.pieces.drain(..std::mem::take(&mut self.journalled));
        self.pieces.iter_mut().for_each(|piece| piece.0 -= start);
    }
}

/// Frames that repeat the `starts` of open windows.
pub fn restate<'a>(starts: impl Iterator<Item = &'a Mark>) -> Result<Vec<Frame>> {
    let (mut frames, mut pending) = (Vec::new(), Pending::default());
    let mut starts = starts.peekable();
    while let Some(start) = starts.next() {
        pending.push_record(&Record::Mark(start.clone()))?;
        if (starts.peek().is_none() || pending.is_full_of_records())
            && let Some((lines, windows)) = std::mem::take(&mut pending).marks.since(0)
        {
            frames.push(Frame::plain(FrameContent::Marks(windows), lines));
        }
    }
    Ok(frames)
}

#[derive(Default)]
pub struct Pending {
    /// The header of the rows.
    pub revision: Revision,
    /// The first `filled` are in use; the rest keep their memory for later.
    rows: Vec<Sample>,
    filled: usize,
    journalled_rows: usize,
    /// One frame each, so that a reader can tell the second copy of a frame from another doubt.
    doubts: Vec<Frame>,
    journalled_doubts: usize,
    marks: Lines,
    remarks: Lines,
    /// Whether some of the `remarks` may be gaps.
    has_gaps: bool,
}

impl Pending {
    /// Keeps exactly this many of the sample's `delays`. One that it lacks is 0.
    pub fn push_sample(&mut self, sample: &Sample, delays: usize) {
        if self.filled == self.rows.len() {
            self.rows.push(Sample::default());
        }
        let row = &mut self.rows[self.filled];
        row.copy_from(sample);
        row.unit_delays.resize(delays, 0);
        self.filled += 1;
    }

    pub fn push_doubt(&mut self, frame: Frame) {
        self.doubts.push(frame);
    }

    /// Takes a mark, a gap or a cost, and gives its size.
    pub fn push_record(&mut self, record: &Record) -> Result<usize> {
        let mut line = Vec::with_capacity(512);
        if serde_json::to_writer(&mut line, record).is_err() || line.len() > LARGEST_RECORD {
            return Err(Error::Refused("a mark of more than 4 MiB"));
        }
        line.push(b'\n');
        match record {
            Record::Mark(mark) if !mark.values.values().all(|value| value.is_finite()) => {
                return Err(Error::Refused("a mark with a value that is no finite number"));
            }
            Record::Mark(mark) => self.push_lines(FrameContent::Marks(WindowRange::only(mark.window)), &line),
            Record::Cost(_) => self.push_lines(FrameContent::Costs, &line),
            _ => self.push_lines(FrameContent::Remarks, &line),
        }
        Ok(line.len())
    }

    /// Takes the payload of a frame of marks or remarks as it is.
    pub fn push_lines(&mut self, content: FrameContent, lines: &[u8]) {
        match content {
            FrameContent::Marks(windows) => self.marks.push(lines, windows),
            _ => self.remarks.push(lines, WindowRange::default()),
        }
        self.has_gaps |= content == FrameContent::Remarks;
    }

    fn kind_of_remarks(&self) -> FrameContent {
        if self.has_gaps { FrameContent::Remarks } else { FrameContent::Costs }
    }

    pub fn rows(&self) -> &[Sample] {
        &self.rows[..self.filled]
    }

    /// A writer that flushes as it goes is a daemon, whose memory counts for more than a few percent of
    /// disk: its blocks are half as long.
    pub fn is_full_of_samples(&self) -> bool {
        let divisor = if self.journalled_rows > 0 { 2 } else { 1 };
        self.rows[..self.filled].first().is_some_and(|row| self.filled >= rows_in_full_block(row) / divisor)
    }

    pub fn is_full_of_records(&self) -> bool {
        self.marks.bytes.len().max(self.remarks.bytes.len()) >= FULL_LINES || self.doubts.len() >= FULL_DOUBTS
    }

    pub fn is_empty(&self) -> bool {
        self.filled == 0
            && self.doubts.is_empty()
            && self.marks.bytes.is_empty()
            && self.remarks.bytes.is_empty()
    }

    /// The sequence number of the first sample that is in no journal.
    pub fn first_unwritten(&self) -> Option<Sequence> {
        self.rows[self.journalled_rows..self.filled].first().map(|row| row.sequence)
    }

    fn block(&self, rows: &[Sample], effort: Option<Effort>) -> Result<Option<Frame>> {
        let Some(span) = Span::of(rows) else { return Ok(None) };
        let payload = [&self.revision.0.to_le_bytes()[..], &encode_block(rows, effort)?].concat();
        Ok(Some(Frame::plain(FrameContent::Samples(span), &payload)))
    }

    /// Writes what is new. Doubts go before the samples that they qualify, and marks after the samples
    /// that they name, so a file that is cut anywhere claims nothing false.
    pub fn write_journal(&mut self, journal: &mut SegmentFile) -> Result<()> {
        while let Some(doubt) = self.doubts.get(self.journalled_doubts) {
            journal.append(doubt)?;
            self.journalled_doubts += 1;
        }
        let block = self.block(&self.rows[self.journalled_rows..self.filled], None)?;
        let marks = self.marks.since(self.marks.journalled);
        let marks = marks.map(|(lines, windows)| Frame::plain(FrameContent::Marks(windows), lines));
        let remarks = self.remarks.since(self.remarks.journalled);
        let remarks = remarks.map(|(lines, _)| Frame::plain(self.kind_of_remarks(), lines));
        journal.append_to_journal([block, marks, remarks].into_iter().flatten())?;
        self.journalled_rows = self.filled;
        [&mut self.marks, &mut self.remarks].into_iter().for_each(|it| it.journalled = it.pieces.len());
        Ok(())
    }

    /// Writes everything, in the same order.
    pub fn write_compacted(&self, compacted: &mut SegmentFile, effort: Effort) -> Result<()> {
        self.doubts.iter().try_for_each(|doubt| compacted.append(doubt))?;
        self.block(self.rows(), Some(effort))?.map_or(Ok(()), |block| compacted.append(&block))?;
        if let Some((lines, windows)) = self.marks.since(0) {
            compacted.compress_and_append(FrameContent::Marks(windows), lines, effort)?;
        }
        if let Some((lines, _)) = self.remarks.since(0) {
            compacted.compress_and_append(self.kind_of_remarks(), lines, effort)?;
        }
        Ok(())
    }

    /// Writes everything to a file that has no journal, and forgets it.
    pub fn drain_into(&mut self, compacted: &mut SegmentFile) -> Result<()> {
        self.write_compacted(compacted, Effort::Quick)?;
        *self =
            Pending { revision: self.revision, rows: std::mem::take(&mut self.rows), ..Pending::default() };
        Ok(())
    }

    pub fn drop_journalled(&mut self) {
        self.rows[..self.filled].rotate_left(self.journalled_rows);
        self.filled -= std::mem::take(&mut self.journalled_rows);
        self.doubts.drain(..std::mem::take(&mut self.journalled_doubts));
        [&mut self.marks, &mut self.remarks].into_iter().for_each(Lines::drop_journalled);
        self.has_gaps &= !self.remarks.bytes.is_empty();
    }

    pub fn drop_samples(&mut self) {
        (self.filled, self.journalled_rows) = (0, 0);
    }
}
