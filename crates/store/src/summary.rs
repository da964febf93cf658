//! What thinning keeps of the samples between two that it leaves: the tally of each series.
//!
//! Most tallies follow from those two samples: a counter that was good throughout counted their difference.
//! So a tally is stored as the words in which it differs from that, and most take one byte.

use std::sync::Arc;

use hwtally_model::{Flag, Sample, Sequence};

use crate::{
    content::Revision,
    shape::Outline,
    tally::{Extras, Flags, Levels, Tally},
    varint::{put, take},
};

/// How many 64-bit words make up a tally. A reader passes over any that a later version adds.
const WORDS: usize = 18;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    /// How many samples it stands for. They come just before the sample that it is stored with.
    pub thinned: u64,
    /// It takes account of every doubt that reaches no further than this sample.
    pub doubts_through: Sequence,
    /// The texts of the doubts that the tallies name.
    details: Vec<Arc<str>>,
    /// For each series, a mask of the words that differ from its outline, and then those differences.
    differences: Vec<u8>,
}

fn put_piece(bytes: &mut Vec<u8>, piece: &[u8]) {
    put(bytes, piece.len());
    bytes.extend(piece);
}

fn take_piece<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length: usize = take(bytes)?;
    bytes.split_off(..length)
}

/// Passes over the series that have no differences, and counts them.
fn skip_plain(bytes: &mut &[u8]) -> usize {
    let count = bytes.iter().take_while(|&&mask| mask == 0).count();
    *bytes = &bytes[count..];
    count
}

/// Adds the differences of the next series to `words`.
fn take_differences(bytes: &mut &[u8], mut words: [u64; WORDS]) -> Option<[u64; WORDS]> {
    let mut mask: u64 = take(bytes)?;
    while mask != 0 {
        let difference: i64 = take(bytes)?;
        if let Some(word) = words.get_mut(mask.trailing_zeros() as usize) {
            *word = word.wrapping_add_signed(difference);
        }
        mask &= mask - 1;
    }
    Some(words)
}

impl Outline {
    fn words(self, intervals: u64) -> [u64; WORDS] {
        let mut words = [0; WORDS];
        if let Some(count) = self.count {
            words[..3].copy_from_slice(&[count, self.ticks, intervals]);
        }
        words
    }
}

impl Summary {
    /// The `tallies` of the intervals across this many `thinned` samples. `outline` gives that of a series.
    pub fn of(
        tallies: &[Tally],
        thinned: u64,
        doubts_through: Sequence,
        outline: impl Fn(usize) -> Outline,
    ) -> Summary {
        let mut summary = Summary { thinned, doubts_through, details: Vec::new(), differences: Vec::new() };
        for (series, tally) in tallies.iter().enumerate() {
            let (words, expected) = (summary.words_of(tally), outline(series).words(thinned + 1));
            let differing = || (0..WORDS).filter(|&at| words[at] != expected[at]);
            let bytes = &mut summary.differences;
            put(bytes, if words == expected { 0 } else { differing().map(|at| 1u64 << at).sum() });
            differing().for_each(|at| put(bytes, words[at].wrapping_sub(expected[at]).cast_signed()));
        }
        summary
    }

    /// The position and tally of each series that differs from its `outline`, or of `all`.
    pub fn tallies(
        &self,
        outline: impl Fn(usize) -> Outline,
        all: bool,
    ) -> impl Iterator<Item = (usize, Tally)> {
        let (mut bytes, mut next) = (&self.differences[..], 0);
        std::iter::from_fn(move || {
            let plain = if all { 0 } else { skip_plain(&mut bytes) };
            let series = next + plain;
            next = series + 1;
            bytes.first()?;
            Some((
                series,
                self.tally_of(take_differences(&mut bytes, outline(series).words(self.thinned + 1))?),
            ))
        })
    }

    /// The order of the words is part of the format.
    fn words_of(&mut self, tally: &Tally) -> [u64; WORDS] {
        let extras = tally.extras();
        let (flag, detail) = extras.detail.as_ref().map_or((0, 0), |(flag, text)| {
            let known = self.details.iter().rposition(|known| known == text);
            self.details.extend(known.is_none().then(|| text.clone()));
            (flag.0.into(), known.map_or(self.details.len(), |at| at + 1) as u64)
        });
        let levels = extras.levels.unwrap_or(Levels { weighted: 0, weight: 0, min: 0, max: 0 });
        [
            tally.count as u64,
            tally.ticks,
            tally.intervals,
            tally.flags.0,
            extras.multiplexed_out,
            extras.rotated_out,
            extras.rotated_intervals,
            extras.absent_intervals,
            u64::from(tally.polled[0]) | u64::from(tally.polled[1]) << 1,
            flag,
            detail,
            levels.weight,
            levels.min.cast_unsigned(),
            levels.max.cast_unsigned(),
            levels.weighted as u64,
            (levels.weighted >> 64) as u64,
            extras.bits,
            (tally.count >> 64) as u64,
        ]
    }

    /// A damaged file can hold any words, so those that are added up are kept within what is possible.
    fn tally_of(&self, words: [u64; WORDS]) -> Tally {
        let [count, ticks, intervals, flags, multiplexed_out, rotated_out, rotated, absent, rest @ ..] =
            words;
        let [polled, flag, detail, weight, min, max, weighted, weighted_high, bits, count_high] = rest;
        let wide = |high: u64, low: u64| u128::from(high) << 64 | u128::from(low);
        let most = self.thinned + 1;
        let text = (detail as usize).checked_sub(1).and_then(|at| self.details.get(at));
        let (weighted, min, max) =
            (wide(weighted_high, weighted).cast_signed(), min.cast_signed(), max.cast_signed());
        let extras = Extras {
            detail: text.map(|text| (Flag(flag as u8), text.clone())),
            absent_intervals: absent.min(most),
            multiplexed_out,
            rotated_out,
            rotated_intervals: rotated.min(most),
            slack: [0; 2],
            levels: (weight > 0).then_some(Levels { weighted, weight, min, max }),
            bits,
        };
        Tally {
            count: wide(count_high.min(self.thinned), count),
            ticks,
            intervals: intervals.min(most),
            polled: [polled & 1 != 0, polled & 2 != 0],
            flags: Flags(flags),
            extras: extras.boxed(),
        }
    }
}

/// The payload of a frame of summaries: a `block`, and for each of its rows the summary before it, if any.
pub fn encode(revision: Revision, block: &[u8], summaries: &[Option<Summary>]) -> Vec<u8> {
    let mut bytes = revision.0.to_le_bytes().to_vec();
    put_piece(&mut bytes, block);
    for summary in summaries {
        put(&mut bytes, summary.as_ref().map_or(0, |summary| summary.thinned));
        let Some(Summary { doubts_through, details, differences, .. }) = summary else { continue };
        put(&mut bytes, doubts_through.0);
        put(&mut bytes, details.len());
        details.iter().for_each(|text| put_piece(&mut bytes, text.as_bytes()));
        put_piece(&mut bytes, differences);
    }
    bytes
}

/// Splits what follows the revision in such a payload into the block and the summaries.
pub fn split(mut payload: &[u8]) -> Option<(&[u8], &[u8])> {
    Some((take_piece(&mut payload)?, payload))
}

/// The summary before each of `rows`. `None` if they are malformed.
pub fn decode(mut bytes: &[u8], rows: &[Sample]) -> Option<Vec<Option<Summary>>> {
    let bytes = &mut bytes;
    let summary_before = |row: &Sample| {
        let thinned = take::<u64>(bytes).filter(|&thinned| thinned == 0 || thinned < row.sequence.0)?;
        if thinned == 0 {
            return Some(None);
        }
        let doubts_through = Sequence(take(bytes)?);
        let count = take::<usize>(bytes).filter(|&count| count <= row.values.len())?;
        let text = |_| str::from_utf8(take_piece(bytes)?).ok().map(Arc::from);
        let details = (0..count).map(text).collect::<Option<_>>()?;
        let differences = take_piece(bytes)?;
        let mut unread = differences;
        let mut series = skip_plain(&mut unread);
        while !unread.is_empty() {
            take_differences(&mut unread, [0; WORDS])?;
            series += 1 + skip_plain(&mut unread);
        }
        let summary = Summary { thinned, doubts_through, details, differences: differences.into() };
        (series == row.values.len()).then_some(Some(summary))
    };
    rows.iter().map(summary_before).collect()
}
