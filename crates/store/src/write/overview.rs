//! Sums up samples as they are compacted, so that a reader of a long time can pass over them.

use std::sync::Arc;

use hwtally_model::{Header, Sample, Sequence};

use super::file::SegmentFile;
use crate::{
    Result,
    block::encode_block,
    content::{FrameContent, Revision, Span},
    fraction::Fraction,
    frame::Frame,
    header::PackedHeader,
    intervals::Interval,
    shape::{Shape, outlines},
    sum::Sum,
    summary::{self, Summary},
};

/// The sum of the latest samples that follow one another under one header. It knows of no doubt.
pub struct Overview {
    /// The header without its series.
    node: Arc<Header>,
    shapes: Vec<Shape>,
    revision: Revision,
    /// One of fewer intervals is not written.
    pub shortest: u64,
    /// The first and the latest sample.
    ends: Option<[Sample; 2]>,
    sum: Sum,
}

impl Overview {
    pub fn new(header: &PackedHeader, revision: Revision, shortest: u64) -> Overview {
        let (node, shapes) = (Arc::new(header.node.clone()), header.shapes.clone());
        Overview { node, shapes, revision, shortest, ends: None, sum: Sum::default() }
    }

    /// Takes the next samples. A break among them ends one overview and begins another.
    pub fn add(&mut self, rows: &[Sample], file: &mut SegmentFile) -> Result<()> {
        for row in rows {
            match &mut self.ends {
                Some([_, latest]) if latest.sequence + 1 == row.sequence && latest.tsc <= row.tsc => {
                    self.sum
                        .add(&Interval::undoubted(&self.node, &self.shapes, [latest, row]), Fraction::WHOLE);
                    latest.copy_from(row);
                }
                _ => {
                    self.finish(file)?;
                    (self.ends, self.sum) = (Some([row.clone(), row.clone()]), Sum::new(self.shapes.len()));
                }
            }
        }
        Ok(())
    }

    pub fn finish(&mut self, file: &mut SegmentFile) -> Result<()> {
        let (ends, sum) = (self.ends.take(), std::mem::take(&mut self.sum));
        let Some(ends) = ends.filter(|_| sum.intervals >= self.shortest.max(2)) else { return Ok(()) };
        let summary = Summary::of(
            &sum.tallies,
            sum.intervals - 1,
            Sequence(0),
            outlines(&self.shapes, &ends[0], &ends[1]),
        );
        let payload = summary::encode(self.revision, &encode_block(&ends, None)?, &[None, Some(summary)]);
        Span::of(&ends)
            .map_or(Ok(()), |span| file.append(&Frame::plain(FrameContent::Overview(span), &payload)))
    }
}
