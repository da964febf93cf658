//! The second half of thinning: writes the samples that are kept, and sums up the others.

use std::{collections::BTreeMap, sync::Arc};

use hwtally_model::{Header, Sample, Sequence};

use super::records::UserBytes;
use crate::{
    Result,
    block::{encode_block, rows_in_full_block},
    content::{FrameContent, Span},
    fraction::Fraction,
    frame::Effort,
    header::{HeaderFrames, PackedHeader},
    intervals::Interval,
    shape::{Shape, outlines},
    sum::Sum,
    summary::{self, Summary},
    write::file::SegmentFile,
};

/// No summary is much longer than this.
const LONGEST_SECONDS: f64 = 3600.0;

pub struct Rows {
    header: Arc<Header>,
    shapes: Vec<Shape>,
    headers: HeaderFrames,
    /// See [`Summary::doubts_through`].
    doubts_through: Sequence,
    /// The sample that was kept last.
    kept: Sample,
    /// The sample that was read last.
    pub latest: Sample,
    /// The sum of the intervals from `kept` to `latest`.
    sum: Sum,
    /// The kept samples that are not written yet, and the summary before each.
    rows: Vec<Sample>,
    summaries: Vec<Option<Summary>>,
    /// How many samples were kept in all, and how many for each uid.
    pub count: u64,
    pub of_users: UserBytes,
}

impl Rows {
    /// Keeps the `first` sample.
    pub fn new(header: Arc<Header>, headers: HeaderFrames, first: Sample, doubts_through: Sequence) -> Rows {
        Rows {
            sum: Sum::new(header.series.len()),
            shapes: Shape::of_each(&header),
            header,
            headers,
            doubts_through,
            kept: first.clone(),
            latest: first.clone(),
            rows: vec![first],
            summaries: vec![None],
            count: 1,
            of_users: UserBytes::new(),
        }
    }

    /// Takes the next interval. `edges` has the samples that windows need.
    pub fn add(
        &mut self,
        interval: &Interval,
        edges: &BTreeMap<Sequence, u32>,
        file: &mut SegmentFile,
    ) -> Result<()> {
        let Interval { header, before, after, .. } = *interval;
        let has_same_header = Arc::ptr_eq(header, &self.header) || *header == self.header;
        // What a reader has yet to judge stays as it is.
        let is_plain =
            has_same_header && interval.hole.is_none() && !interval.is_unchecked && before.tsc <= after.tsc;
        if is_plain {
            self.sum.add(interval, Fraction::WHOLE);
        } else {
            self.keep_latest(file)?;
        }
        if !has_same_header {
            self.write_block(file)?;
            file.append(&self.headers.revise(&PackedHeader::of(header)?)?)?;
            (self.sum, self.shapes) = (Sum::new(header.series.len()), Shape::of_each(header));
        }
        self.header = header.clone();
        self.latest.copy_from(after);
        let user = edges.range(before.sequence + 1..=after.sequence).next().map(|(_, &uid)| uid);
        if let Some(uid) = user {
            *self.of_users.entry(uid).or_default() += 1;
        }
        let is_long = after.tsc.since(self.kept.tsc) as f64 >= LONGEST_SECONDS * header.tsc_hz;
        if user.is_some() || is_long || !is_plain { self.keep_latest(file) } else { Ok(()) }
    }

    pub fn finish(&mut self, file: &mut SegmentFile) -> Result<()> {
        self.keep_latest(file)?;
        self.write_block(file)
    }

    fn keep_latest(&mut self, file: &mut SegmentFile) -> Result<()> {
        if self.latest.sequence == self.kept.sequence {
            return Ok(());
        }
        let thinned = self.sum.intervals.saturating_sub(1);
        let outline = outlines(&self.shapes, &self.kept, &self.latest);
        self.summaries.push(
            (thinned > 0).then(|| Summary::of(&self.sum.tallies, thinned, self.doubts_through, outline)),
        );
        self.rows.push(self.latest.clone());
        self.count += 1;
        self.kept.copy_from(&self.latest);
        self.sum.clear();
        if self.rows.len() >= rows_in_full_block(&self.latest) { self.write_block(file) } else { Ok(()) }
    }

    fn write_block(&mut self, file: &mut SegmentFile) -> Result<()> {
        let (rows, summaries) = (std::mem::take(&mut self.rows), std::mem::take(&mut self.summaries));
        let Some(span) = Span::of(&rows) else { return Ok(()) };
        let payload =
            summary::encode(self.headers.latest, &encode_block(&rows, Some(Effort::Quick))?, &summaries);
        file.compress_and_append(FrameContent::Summaries(span), &payload, Effort::Quick)
    }
}
