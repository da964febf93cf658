//! The files of one life of one host, read as a whole.

use std::{
    collections::HashMap,
    ops::{Bound, RangeBounds},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use hwtally_model::{Gap, Header, Record, RunId, Sequence};

use super::{
    damage::{Damage, DamageKind},
    folder::{self, Chain},
    open_segment::{Cache, OpenSegment},
    segment::Segment,
};
use crate::{
    Error, Result,
    content::{FrameContent, RecordingId, Span},
};

/// The samples of one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunSpan {
    pub id: RunId,
    pub span: Span,
}

/// Which recording is meant, if a folder holds several.
#[derive(Clone, Copy)]
enum Pick {
    Only,
    Latest,
    Same,
}

/// Samples between which no record can be missing, and how far the last of them vouches for the others.
#[derive(Clone, Copy)]
pub(super) struct Unbroken {
    pub run: RunId,
    pub first: Sequence,
    /// It is `None` if a record about `first` itself can be missing.
    pub last: Option<Sequence>,
    /// It is read when it is first needed.
    pub checked_through: Option<Sequence>,
}

/// The samples that a directory or one file held when it was opened or last refreshed.
///
/// Opening reads only indexes and one header; all else is read when it is asked for.
pub struct Recording {
    path: PathBuf,
    pick: Pick,
    chain: Chain,
    /// For each segment, one more than the highest sequence number in it or before it.
    pub(super) reach: Vec<Sequence>,
    header: Arc<Header>,
    pub(super) cache: Cache,
    /// The samples about which [`Recording::checked_through`] was asked last.
    pub(super) unbroken: Mutex<Option<Unbroken>>,
    /// Overviews stand in for samples only in a read of at least this many. A shorter one is quick anyway,
    /// and checks every frame.
    pub overviews_from: u64,
}

impl Recording {
    /// Opens a directory or one file in it, closed or still growing. It must hold just one recording.
    pub fn open(path: impl AsRef<Path>) -> Result<Recording> {
        let mut recording = Recording::unread(path.as_ref(), Pick::Only, Chain::default());
        recording.refresh().map(|()| recording)
    }

    /// Opens the recording that a writer in the directory continues, even if there are others.
    pub fn open_latest(path: impl AsRef<Path>) -> Result<Recording> {
        let mut recording = Recording::unread(path.as_ref(), Pick::Latest, Chain::default());
        recording.refresh().map(|()| recording)
    }

    /// Every readable recording in `path`, or else in the folders there, by host. A host has several if it started again with an empty disk.
    pub fn open_each_host(path: impl AsRef<Path>) -> Result<Vec<Recording>> {
        let mut recordings = match Recording::each_unread(path.as_ref()) {
            Err(none @ Error::NoRecording(_)) => Recording::each_unread_below(path.as_ref())?.ok_or(none)?,
            found => found?,
        };
        recordings.retain(|it| it.chain.is_readable());
        if recordings.is_empty() {
            return Err(Error::Unreadable(path.as_ref().to_owned()));
        }
        recordings.iter_mut().try_for_each(Recording::settle)?;
        Ok(recordings)
    }

    fn each_unread_below(path: &Path) -> Result<Option<Vec<Recording>>> {
        let mut folders: Vec<_> =
            path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        folders.sort();
        let mut recordings = Vec::new();
        for folder in folders.iter().filter(|it| it.is_dir() && !it.ends_with("lost+found")) {
            match Recording::each_unread(folder) {
                Err(Error::NoRecording(_)) => {}
                found => recordings.extend(found?),
            }
        }
        Ok((!recordings.is_empty()).then_some(recordings))
    }

    /// Reads the bytes of one file. No input can make this, or any use of its result, panic.
    pub fn from_bytes(bytes: &[u8]) -> Result<Recording> {
        let segment = Segment::in_memory(bytes)?;
        Recording::of_segments(&segment.path.clone(), vec![segment])
    }

    /// The recording of the first of `segments`, as far as they hold it.
    pub(crate) fn of_segments(path: &Path, segments: Vec<Segment>) -> Result<Recording> {
        let first = segments.first().map(|segment| segment.path.clone());
        let has_first = |chain: &Chain| chain.segments.iter().any(|it| Some(&it.path) == first.as_ref());
        let chain = folder::sort(segments).into_iter().find(has_first).unwrap_or_default();
        let mut recording = Recording::unread(path, Pick::Same, chain);
        recording.settle().map(|()| recording)
    }

    fn unread(path: &Path, pick: Pick, chain: Chain) -> Recording {
        let (reach, header, cache, unbroken) = Default::default();
        Recording {
            path: path.to_owned(),
            pick,
            chain,
            reach,
            header,
            cache,
            unbroken,
            overviews_from: 10_000,
        }
    }

    /// Each recording in `path`, with only its indexes read.
    pub(super) fn each_unread(path: &Path) -> Result<Vec<Recording>> {
        let chains = folder::load(path, None, &[])?.into_iter();
        Ok(chains.map(|chain| Recording::unread(path, Pick::Same, chain)).collect())
    }

    /// Catches up with a growing recording, without reading again what has not changed. If another
    /// recording has taken its place, [`Recording::id`] changes. After an error, all is as before.
    pub fn refresh(&mut self) -> Result<()> {
        let host = self.chain.host().filter(|_| matches!(self.pick, Pick::Same));
        let mut chains = folder::load(&self.path, host, self.segments())?;
        chains.retain(Chain::is_readable);
        let chain = match self.pick {
            Pick::Only if chains.len() > 1 => return Err(self.several(&chains)),
            Pick::Only | Pick::Latest => chains.into_iter().max_by_key(Chain::last_number),
            Pick::Same => chains.into_iter().find(|chain| chain.id == self.id()),
        };
        let chain = chain.ok_or_else(|| Error::Unreadable(self.path.clone()))?;
        let stamps: HashMap<_, _> = chain.segments.iter().map(|it| (&it.path, it.index.stamp)).collect();
        let is_unchanged = |it: &&Segment| stamps.get(&it.path) == Some(&it.index.stamp);
        let unchanged: Vec<PathBuf> =
            self.segments().iter().filter(is_unchanged).map(|it| it.path.clone()).collect();
        let earlier = std::mem::replace(&mut self.chain, chain);
        self.settle().inspect_err(|_| self.chain = earlier)?;
        self.cache.keep_damage(|it| it.kind != DamageKind::Vanished && unchanged.contains(&it.file));
        Ok(())
    }

    fn several(&self, chains: &[Chain]) -> Error {
        let first_files = chains.iter().filter_map(|chain| chain.segments.first()?.name.as_ref());
        let mut which: Vec<String> = first_files.take(3).map(|name| format!("one from {name}")).collect();
        which.extend((chains.len() > 3).then(|| format!("{} more", chains.len() - 3)));
        Error::Several { path: self.path.clone(), which: which.join(", ") }
    }

    /// Checks that the segments follow one another, and reads the latest header.
    fn settle(&mut self) -> Result<()> {
        if let Some(Damage { file, .. }) =
            self.chain.damage.iter().find(|it| it.kind == DamageKind::Duplicate)
        {
            let earlier = self.segments().iter().take_while(|it| it.path != *file);
            let other =
                earlier.max_by_key(|it| it.index.span().map(|span| span.last)).map(|it| it.path.clone());
            return Err(Error::Duplicate { file: file.clone(), other: other.unwrap_or_default() });
        }
        self.header = self.last_header(|_| true)?.ok_or_else(|| Error::Unreadable(self.path.clone()))?;
        let reach_on = |reach: &mut Sequence, segment: &Segment| {
            *reach = segment.index.span().map_or(*reach, |span| span.last + 1);
            Some(*reach)
        };
        self.reach = self.segments().iter().scan(Sequence(0), reach_on).collect();
        self.unbroken = Mutex::default();
        Ok(())
    }

    fn last_header(&self, wanted: impl Fn(&Segment) -> bool) -> Result<Option<Arc<Header>>> {
        for segment in self.segments().iter().rev().filter(|it| it.index.opening.is_some() && wanted(it)) {
            if let Some(header) = self.open_segment(segment)?.and_then(|it| it.latest_header()) {
                return Ok(Some(header));
            }
        }
        Ok(None)
    }

    pub(crate) fn segments(&self) -> &[Segment] {
        &self.chain.segments
    }

    pub(crate) fn open_segment<'a>(&'a self, segment: &'a Segment) -> Result<Option<OpenSegment<'a>>> {
        OpenSegment::of(segment, &self.cache)
    }

    pub fn id(&self) -> RecordingId {
        self.chain.id
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The size of its files.
    pub fn bytes(&self) -> u64 {
        self.segments().iter().map(|segment| segment.index.stamp.length).sum()
    }

    /// The latest header.
    pub fn header(&self) -> &Arc<Header> {
        &self.header
    }

    /// The latest header of `run`.
    pub fn header_of(&self, run: RunId) -> Result<Option<Arc<Header>>> {
        self.last_header(|segment| segment.run() == Some(run))
    }

    /// The runs that have samples, oldest first.
    pub fn runs(&self) -> Vec<RunSpan> {
        let mut runs: Vec<RunSpan> = Vec::new();
        for (id, span) in self.segments().iter().filter_map(|it| it.run().zip(it.index.span())) {
            match runs.last_mut() {
                Some(run) if run.id == id => run.span = run.span.join(span),
                _ => runs.push(RunSpan { id, span }),
            }
        }
        runs
    }

    /// The first and last sample, if there are any.
    pub fn span(&self) -> Option<Span> {
        let mut spans = self.segments().iter().filter_map(|segment| segment.index.span());
        let first = spans.next()?;
        Some(spans.next_back().map_or(first, |last| first.join(last)))
    }

    /// The gaps and costs in the segments that hold these samples, each with its run.
    pub fn remarks(&self, samples: impl RangeBounds<Sequence>) -> Result<Vec<(RunId, Record)>> {
        self.remarks_in(samples, FrameContent::is_remarks)
    }

    /// The gaps alone, which are far fewer.
    pub fn gaps(&self, samples: impl RangeBounds<Sequence>) -> Result<Vec<Gap>> {
        let gap = |(_, record)| if let Record::Gap(gap) = record { Some(gap) } else { None };
        Ok(self.remarks_in(samples, |it| it == FrameContent::Remarks)?.into_iter().filter_map(gap).collect())
    }

    fn remarks_in(
        &self,
        samples: impl RangeBounds<Sequence>,
        wanted: fn(FrameContent) -> bool,
    ) -> Result<Vec<(RunId, Record)>> {
        let (mut remarks, mut last_read) = (Vec::new(), None);
        for segment in self.segments_during(samples).iter().filter(|it| it.has(wanted)) {
            let (Some(run), Some(file)) = (segment.run(), self.open_segment(segment)?) else { continue };
            // Segments that were thinned during the read lead to one file.
            if last_read.replace(file.index.stamp) != Some(file.index.stamp) {
                remarks.extend(file.records(wanted).map(|record| (run, record)));
            }
        }
        Ok(remarks)
    }

    /// The damage met so far: between files, in indexes and journals, and in the frames that have been read.
    pub fn damage(&self) -> Vec<Damage> {
        let mut found = self.cache.damage();
        found.extend(self.segments().iter().flat_map(|segment| segment.index.damage.iter().cloned()));
        let positions: HashMap<_, _> = self.segments().iter().map(|it| &it.path).zip(0..).collect();
        let within_its_file = |damage: Damage| {
            let Some(&at) = positions.get(&damage.file) else { return damage };
            let (before, rest): (&[Segment], _) = self.segments().split_at(at);
            let next = rest[1..].iter().find_map(|it| it.index.opening).map(|it| it.next_sequence - 1);
            let first = before.iter().rev().find_map(|it| it.index.span()).map(|span| span.last + 1);
            let first = first.or(rest[0].index.opening.map(|it| it.next_sequence)).unwrap_or_default();
            damage.within(first, next.unwrap_or(Sequence::MAX))
        };
        let mut damage: Vec<Damage> = found.into_iter().map(within_its_file).collect();
        damage.extend(self.chain.damage.iter().cloned());
        damage.sort();
        damage.dedup_by(|a, b| (&a.file, a.offset, a.kind) == (&b.file, b.offset, b.kind));
        damage
    }

    /// The part of [`Recording::damage`] that touches these samples. Ask after reading them.
    pub fn damage_within(&self, samples: impl RangeBounds<Sequence>) -> Vec<Damage> {
        let Some((first, last)) = bounds(samples) else { return Vec::new() };
        self.damage().into_iter().filter(|damage| damage.first <= last && first <= damage.last).collect()
    }

    /// Includes the segments without samples that lie between or beside them.
    pub(super) fn segments_during(&self, samples: impl RangeBounds<Sequence>) -> &[Segment] {
        let Some((first, last)) = bounds(samples) else { return &[] };
        let rest = &self.segments()[self.reach.partition_point(|&reach| reach < first)..];
        let is_later = |it: &Segment| it.index.opening.is_some_and(|at| at.next_sequence - 1 > last);
        &rest[..rest.iter().position(is_later).unwrap_or(rest.len())]
    }
}

/// The first and last number in `range`.
pub(crate) fn bounds(range: impl RangeBounds<Sequence>) -> Option<(Sequence, Sequence)> {
    let first = match range.start_bound() {
        Bound::Included(&first) => first,
        Bound::Excluded(before) => Sequence(before.0.checked_add(1)?),
        Bound::Unbounded => Sequence(0),
    };
    let last = match range.end_bound() {
        Bound::Included(&last) => last,
        Bound::Excluded(after) => Sequence(after.0.checked_sub(1)?),
        Bound::Unbounded => Sequence::MAX,
    };
    Some((first, last))
}
