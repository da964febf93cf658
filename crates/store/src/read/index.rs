//! Where the frames of one file are: from its own index, or else by a scan.

use std::{path::Path, sync::OnceLock};

use hwtally_model::Sequence;

use super::{
    damage::{Damage, DamageKind},
    medium::{Medium, Stamp},
};
use crate::{
    Error, Result,
    content::{FrameContent, Opening, SegmentLink, Span},
    error::During,
    frame::{FRAME_MAGIC, Head, Preamble, VERSION},
    window_index::Named,
};

/// A frame, and where it starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct IndexEntry {
    pub offset: u64,
    pub head: Head,
}

impl IndexEntry {
    /// The payload as stored, if the frame is intact.
    pub fn stored(&self, medium: &Medium) -> Option<Vec<u8>> {
        let stored = medium.read(self.offset + Head::SIZE as u64, self.head.length as usize);
        self.head.vouches_for(&stored).then_some(stored)
    }

    pub fn end(&self) -> u64 {
        self.offset + self.head.frame_size()
    }

    fn at(medium: &Medium, offset: u64) -> Option<IndexEntry> {
        Some(IndexEntry { offset, head: Head::parse(&medium.read(offset, Head::SIZE))? })
    }
}

#[derive(Clone, Default)]
pub struct Index {
    pub stamp: Stamp,
    pub preamble: Option<Preamble>,
    /// `None` if the file has lost its header.
    pub opening: Option<Opening>,
    /// `None` in format 1.
    pub link: Option<SegmentLink>,
    /// The frames of samples, in rising order.
    pub blocks: Vec<(Span, IndexEntry)>,
    pub overviews: Vec<(Span, IndexEntry)>,
    pub others: Vec<IndexEntry>,
    pub damage: Vec<Damage>,
    /// The first name that was looked up in its frames of names, with what they say. A report asks twice.
    pub first_named: OnceLock<(String, Vec<Named>)>,
    /// One more than the sequence number of the last sample.
    reach: Sequence,
    last_intact: Option<IndexEntry>,
}

impl Index {
    /// Trusts the index of a compacted file. A scan of a journal goes on from where `earlier` ended.
    pub fn load(medium: &Medium, path: &Path, earlier: Option<&Index>) -> Result<Index> {
        let (fresh, is_growing) = Index::begin(medium, path)?;
        if let Some(index) = fresh.clone().with_listed_frames(medium) {
            return Ok(index);
        }
        let earlier = earlier.filter(|it| it.damage.is_empty() && it.still_holds(medium, fresh.stamp));
        let mut index = Index { stamp: fresh.stamp, ..earlier.cloned().unwrap_or(fresh) };
        index.scan(medium, path, is_growing);
        Ok(index)
    }

    /// Finds the frames by checking each, whatever the file's index says.
    pub fn scanned(medium: &Medium, path: &Path) -> Result<Index> {
        let (mut index, is_growing) = Index::begin(medium, path)?;
        index.scan(medium, path, is_growing);
        Ok(index)
    }

    /// An index without frames, and whether the file is being written.
    fn begin(medium: &Medium, path: &Path) -> Result<(Index, bool)> {
        let preamble = Preamble::parse(&medium.read(0, Preamble::SIZE));
        if let Some(Preamble { version, .. }) = preamble.filter(|preamble| preamble.version > VERSION) {
            return Err(Error::NewerFormat { path: path.to_owned(), version });
        }
        let is_growing = !preamble.is_some_and(|it| it.compacted) && medium.is_being_written();
        let stamp = medium.stamp().during("read", path)?;
        Ok((Index { stamp, preamble, ..Index::default() }, is_growing))
    }

    /// Whether the file that now has `stamp` is the one that was indexed, and has at most grown since.
    pub fn still_holds(&self, medium: &Medium, stamp: Stamp) -> bool {
        let is_in_place = |entry: &IndexEntry| IndexEntry::at(medium, entry.offset) == Some(*entry);
        let has_grown =
            !self.is_compacted() && stamp.inode == self.stamp.inode && stamp.length > self.stamp.length;
        stamp == self.stamp
            || has_grown && self.others.first().into_iter().chain(&self.last_intact).all(is_in_place)
    }

    /// Whether the preamble or some frame is ours.
    pub fn is_recognised(&self) -> bool {
        self.preamble.is_some() || self.last_intact.is_some()
    }

    pub fn is_compacted(&self) -> bool {
        self.preamble.is_some_and(|preamble| preamble.compacted)
    }

    pub fn is_format_1(&self) -> bool {
        self.link.is_none() && self.preamble.is_none_or(|preamble| preamble.version == 1)
    }

    pub fn is_thinned(&self) -> bool {
        self.blocks.first().is_some_and(|(_, entry)| matches!(entry.head.content, FrameContent::Summaries(_)))
    }

    pub fn span(&self) -> Option<Span> {
        Some(self.blocks.first()?.0.join(self.blocks.last()?.0))
    }

    /// Where the recording stood at the end of this file.
    pub fn closing(&self) -> Opening {
        let mut at = self.opening.unwrap_or_default();
        at.next_sequence = at.next_sequence.max(self.reach);
        for entry in &self.others {
            if let FrameContent::Marks(windows) = entry.head.content {
                at.next_window = at.next_window.max(windows.highest.next());
            }
        }
        at
    }

    /// The end of the last intact frame.
    fn intact_bytes(&self) -> u64 {
        self.last_intact.map_or(self.preamble.map_or(0, |_| Preamble::SIZE as u64), |entry| entry.end())
    }

    /// `None` for samples out of order.
    fn add(&mut self, entry: IndexEntry) -> Option<()> {
        self.last_intact = Some(entry);
        match entry.head.content {
            FrameContent::Samples(span) | FrameContent::Summaries(span) => {
                let follows = self.blocks.last().is_none_or(|(before, _)| before.last < span.first);
                self.reach = self.reach.max(span.last + 1);
                return (follows && span.first <= span.last).then(|| self.blocks.push((span, entry)));
            }
            FrameContent::Overview(span) => {
                return (span.first < span.last).then(|| self.overviews.push((span, entry)));
            }
            FrameContent::Header(opening) => self.opening = Some(opening),
            FrameContent::Link(link) => self.link = Some(link),
            _ => {}
        }
        self.others.push(entry);
        Some(())
    }

    /// Whether the file says what its samples are, and whose.
    fn is_described(&self) -> bool {
        self.opening.is_some() && (self.link.is_some() || self.is_format_1())
    }

    fn with_listed_frames(mut self, medium: &Medium) -> Option<Index> {
        let last = self.stamp.length.checked_sub(Head::SIZE as u64).filter(|_| self.is_compacted())?;
        let FrameContent::Trailer { index_offset } = IndexEntry::at(medium, last)?.head.content else {
            return None;
        };
        let list =
            IndexEntry::at(medium, index_offset).filter(|list| list.head.content == FrameContent::Index)?;
        for head in list.stored(medium)?.chunks(Head::SIZE) {
            self.add(IndexEntry { offset: self.intact_bytes(), head: Head::parse(head)? })?;
        }
        (self.intact_bytes() == index_offset && self.is_described()).then_some(self)
    }

    fn scan(&mut self, medium: &Medium, path: &Path, is_growing: bool) {
        let length = self.stamp.length;
        let mut file = Lookahead { medium, length, start: 0, bytes: Vec::new() };
        let mut offset = self.intact_bytes();
        let mut found = Vec::new();
        let mut note = |kind, offset, end: u64| found.push(Damage::new(path, kind).at(offset, end - offset));
        let mut is_torn = false;
        while offset < length {
            let Some(head) = Head::parse(file.get(offset, Head::SIZE)) else {
                is_torn = length - offset < Head::SIZE as u64;
                offset = file.next_magic(offset + 1);
                continue;
            };
            let end = offset + head.frame_size();
            if end > length {
                is_torn = true;
                break;
            }
            if head.vouches_for(file.get(offset + Head::SIZE as u64, head.length as usize)) {
                if self.intact_bytes() < offset {
                    note(DamageKind::BadChecksum, self.intact_bytes(), offset);
                }
                if self.add(IndexEntry { offset, head }).is_none() {
                    note(DamageKind::Malformed, offset, end);
                }
            }
            offset = end;
        }
        let has_ended =
            self.others.last().is_some_and(|it| matches!(it.head.content, FrameContent::Trailer { .. }));
        let intact = self.intact_bytes();
        match (intact < length, is_torn) {
            _ if length == 0 => note(DamageKind::Empty, 0, 0),
            (true, true) if is_growing => {}
            (true, true) => note(DamageKind::CutShort, intact, length),
            (true, false) => note(DamageKind::BadChecksum, intact, length),
            (false, _) if self.is_compacted() && !has_ended => note(DamageKind::CutShort, length, length),
            (false, _) => {}
        }
        if !self.is_described() && length > 0 {
            note(DamageKind::NoHeader, 0, length);
            (self.opening, self.blocks, self.overviews) = Default::default();
        }
        self.damage = found.into_iter().map(|damage| self.between_blocks(damage)).collect();
    }

    /// Narrows `damage` down to the samples between the intact blocks around it. A compacted file keeps
    /// records some way behind their samples, so there it can touch any.
    fn between_blocks(&self, damage: Damage) -> Damage {
        if self.is_compacted() {
            return damage;
        }
        let (before, after) =
            self.blocks.split_at(self.blocks.partition_point(|it| it.1.offset < damage.offset));
        let first = before.last().map_or(Sequence(0), |(span, _)| span.last + 1);
        damage.within(first, after.first().map_or(Sequence::MAX, |(span, _)| span.first - 1))
    }
}

/// Reads a file from front to back in large pieces.
struct Lookahead<'a> {
    medium: &'a Medium,
    length: u64,
    start: u64,
    bytes: Vec<u8>,
}

impl Lookahead<'_> {
    const PIECE: usize = 64 << 10;

    /// Up to `size` bytes at `offset`, which is at most the file's length.
    fn get(&mut self, offset: u64, size: usize) -> &[u8] {
        let left = (self.length - offset) as usize;
        let size = size.min(left);
        if offset < self.start || offset + size as u64 > self.start + self.bytes.len() as u64 {
            (self.start, self.bytes) = (offset, self.medium.read(offset, size.max(Self::PIECE).min(left)));
        }
        let rest = &self.bytes[(offset - self.start) as usize..];
        &rest[..size.min(rest.len())]
    }

    /// Where the next frame may start, or the end of the file.
    fn next_magic(&mut self, mut offset: u64) -> u64 {
        const STRIDE: usize = 4096;
        while offset < self.length {
            let bytes = self.get(offset, STRIDE + FRAME_MAGIC.len() - 1);
            match bytes.windows(FRAME_MAGIC.len()).position(|four| four == FRAME_MAGIC) {
                Some(at) => return offset + at as u64,
                None => offset += STRIDE as u64,
            }
        }
        self.length
    }
}
