//! Decodes the frames of one file. What cannot be decoded is left out, and noted as damage.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use hwtally_model::{Header, Record, Sample};

use super::{
    damage::{Damage, DamageKind},
    index::{Index, IndexEntry},
    medium::Medium,
    segment::Segment,
};
use crate::{
    Result,
    block::{decode_block, format_1},
    content::{FrameContent, Revision, Span},
    doubt::KeyedDoubt,
    frame::decompress,
    header,
    summary::{self, Summary},
    upgrade,
};

/// What the readers of one recording have found so far.
#[derive(Default)]
pub struct Cache {
    damage: Mutex<BTreeSet<Damage>>,
    /// The header that was parsed last, and its stored bytes: neighbouring segments mostly repeat it.
    header: Mutex<Option<(Vec<u8>, Arc<Header>)>>,
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Cache {
    pub fn note(&self, damage: Damage) {
        locked(&self.damage).insert(damage);
    }

    pub fn damage(&self) -> BTreeSet<Damage> {
        locked(&self.damage).clone()
    }

    pub fn keep_damage(&self, is_kept: impl Fn(&Damage) -> bool) {
        locked(&self.damage).retain(is_kept);
    }
}

/// Some samples, decoded. It is empty if their frame is damaged.
#[derive(Default)]
pub struct DecodedBlock {
    pub header: Arc<Header>,
    pub rows: Vec<Sample>,
    /// The summary before each row. It is empty unless the file is thinned.
    pub summaries: Vec<Option<Summary>>,
}

impl DecodedBlock {
    pub fn summary_before(&self, row: usize) -> Option<&Summary> {
        self.summaries.get(row)?.as_ref()
    }
}

pub struct OpenSegment<'a> {
    path: &'a Path,
    medium: Medium,
    pub index: Arc<Index>,
    cache: &'a Cache,
    /// The header that was asked for last.
    header: RefCell<Option<(Revision, Arc<Header>)>>,
}

impl<'a> OpenSegment<'a> {
    /// `None` if the file has vanished, which is noted as damage.
    pub fn of(segment: &'a Segment, cache: &'a Cache) -> Result<Option<OpenSegment<'a>>> {
        let Some((medium, index)) = segment.find()? else {
            cache.note(Damage::new(&segment.path, DamageKind::Vanished));
            return Ok(None);
        };
        Ok(Some(OpenSegment { path: &segment.path, medium, index, cache, header: RefCell::default() }))
    }

    /// Finds the frames by checking each, whatever the file's index says.
    pub fn rescan(&mut self) -> Result<()> {
        self.index = Arc::new(Index::scanned(&self.medium, self.path)?);
        self.index.damage.iter().for_each(|damage| self.cache.note(damage.clone()));
        Ok(())
    }

    fn or_note<T>(&self, found: Option<T>, entry: &IndexEntry, kind: DamageKind) -> Option<T> {
        if found.is_none() {
            let damage = Damage::new(self.path, kind).at(entry.offset, entry.head.frame_size());
            self.cache.note(match entry.head.content {
                FrameContent::Samples(span) | FrameContent::Overview(span) => {
                    damage.within(span.first, span.last)
                }
                _ => damage,
            });
        }
        found
    }

    /// The payload of a frame as it is stored.
    pub fn stored(&self, entry: &IndexEntry) -> Option<Vec<u8>> {
        self.or_note(entry.stored(&self.medium), entry, DamageKind::BadChecksum)
    }

    pub fn decode<T>(&self, entry: &IndexEntry, parse: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        let payload = entry.head.expand(self.stored(entry)?);
        self.or_note(payload.and_then(|payload| parse(&payload)), entry, DamageKind::Malformed)
    }

    pub fn entries(&self, wanted: impl Fn(FrameContent) -> bool) -> impl Iterator<Item = &IndexEntry> {
        self.index.others.iter().filter(move |entry| wanted(entry.head.content))
    }

    /// The first intact copy of a frame that is written twice.
    fn either_copy(&self, wanted: impl Fn(FrameContent) -> bool) -> Option<(&IndexEntry, Vec<u8>)> {
        self.entries(wanted).take(2).find_map(|entry| Some((entry, self.stored(entry)?)))
    }

    /// The last header that can be read.
    pub fn latest_header(&self) -> Option<Arc<Header>> {
        let revisions = self.index.others.iter().rev().filter_map(|entry| match entry.head.content {
            FrameContent::Revision(revision) => Some(revision),
            _ => None,
        });
        revisions.chain([Revision(0)]).find_map(|revision| self.header(revision))
    }

    pub fn header(&self, revision: Revision) -> Option<Arc<Header>> {
        if let Some((_, header)) = self.header.borrow().as_ref().filter(|last| last.0 == revision) {
            return Some(header.clone());
        }
        let (first, base) = self.either_copy(|content| matches!(content, FrameContent::Header(_)))?;
        let change = match revision {
            Revision(0) => None,
            _ => Some(self.either_copy(|content| content == FrameContent::Revision(revision))?),
        };
        let stored = [&base[..], change.as_ref().map_or(&[], |(_, stored)| stored)].concat();
        let mut parsed = locked(&self.cache.header);
        if parsed.as_ref().is_none_or(|last| last.0 != stored) {
            let header = first.head.expand(base).and_then(|json| match &change {
                Some((_, stored)) => header::unpack(&decompress(stored, &json)?),
                None if self.index.is_format_1() => upgrade::header(&json),
                None => header::unpack(&json),
            });
            let entry = change.map_or(first, |(entry, _)| entry);
            *parsed = Some((stored, Arc::new(self.or_note(header, entry, DamageKind::Malformed)?)));
        }
        let header = parsed.as_ref()?.1.clone();
        self.header.replace(Some((revision, header.clone())));
        Some(header)
    }

    /// Splits the payload of a block into the revision of its header and the rest.
    fn revision_of<'b>(&self, payload: &'b [u8]) -> Option<(Revision, &'b [u8])> {
        if self.index.is_format_1() {
            return Some((Revision(0), payload));
        }
        payload.split_first_chunk().map(|(revision, rest)| (Revision(u32::from_le_bytes(*revision)), rest))
    }

    /// Decodes the block at `position` in the index, in the memory that `block` has.
    pub fn read_block(&self, position: usize, block: &mut DecodedBlock) -> Option<Revision> {
        self.read_rows(&self.index.blocks[position], block)
    }

    /// The same for any frame of samples, an overview included.
    pub fn read_rows(
        &self,
        (span, entry): &(Span, IndexEntry),
        block: &mut DecodedBlock,
    ) -> Option<Revision> {
        let decoded = self.decode(entry, |payload| {
            let (revision, bytes) = self.revision_of(payload)?;
            let (header, rows) = (self.header(revision)?, &mut block.rows);
            let is_thinned = !matches!(entry.head.content, FrameContent::Samples(_));
            let (bytes, summaries) = if is_thinned { summary::split(bytes)? } else { (bytes, &[][..]) };
            let decode = if self.index.is_format_1() { format_1::decode } else { decode_block };
            decode(bytes, header.series.len(), rows)?;
            block.summaries = if is_thinned { summary::decode(summaries, rows)? } else { Vec::new() };
            let is_sound = rows.is_sorted_by(|a, b| a.sequence < b.sequence)
                && Span::of(rows) == Some(*span)
                && rows[0].unit_delays.len() == header.timed_units.len();
            block.header = header;
            is_sound.then_some(revision)
        });
        if decoded.is_none() {
            block.rows.clear();
        }
        decoded
    }

    /// The marks, gaps and costs in the frames that are `wanted`, in the order written.
    pub fn records(&self, wanted: impl Fn(FrameContent) -> bool) -> impl Iterator<Item = Record> {
        let frames = self.entries(move |it| (it.is_marks() || it.is_remarks()) && wanted(it));
        frames.flat_map(|entry| self.records_in(entry))
    }

    pub fn records_in(&self, entry: &IndexEntry) -> Vec<Record> {
        let parse =
            |lines: &[u8]| serde_json::Deserializer::from_slice(lines).into_iter().map(Result::ok).collect();
        self.decode(entry, parse).unwrap_or_default()
    }

    /// Each doubt with its offset, or `None` where both of its copies are damaged.
    pub fn doubts(&self) -> impl Iterator<Item = (u64, Option<KeyedDoubt>)> {
        let parse = |json: &[u8]| match self.index.is_format_1() {
            true => upgrade::doubt(json, &*self.header(Revision(0))?),
            false => serde_json::from_slice(json).ok(),
        };
        let frames = self.index.others.chunk_by(|a, b| a.head == b.head);
        frames
            .filter(|copies| copies[0].head.content == FrameContent::Doubt)
            .map(move |copies| (copies[0].offset, copies.iter().find_map(|entry| self.decode(entry, parse))))
    }
}
