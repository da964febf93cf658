//! Thins one group of segments, step by step.

use std::{collections::VecDeque, ops::Range, path::PathBuf, sync::Arc};

use hwtally_model::{Header, Record, Sample, Sequence};

use super::{
    group::group_of,
    records::{Records, UserBytes},
    rows::Rows,
};
use crate::{
    Result,
    content::{FrameContent, Opening, SegmentLink, Span},
    error::During,
    frame::{Effort, Frame},
    header::{HeaderFrames, PackedHeader},
    intervals::Intervals,
    names::{FileName, Numbers, Tag},
    read::{Cache, Damage, DamageKind, OpenSegment, Recording, Segment},
    write::{directory::LockedDirectory, file::SegmentFile},
};

/// One step reads about this many values of samples, or this many records. Either takes a few milliseconds.
const STEP_VALUES: usize = 400_000;
const STEP_RECORDS: usize = 2000;
/// Opening a file, or reading a sample of no series, costs about as much as this many of those.
const FILE_RECORDS: usize = 100;
const ROW_VALUES: usize = 50;
/// Within this many samples every control register is re-read, so these vouch for the end of the group.
const LOOKAHEAD: u64 = 64;
/// Bounds the earlier files whose doubts are read.
const MOST_EARLIER: usize = 32;

pub enum ThinningState {
    Unfinished,
    Done,
    /// These files are damaged. They stay as they are, for `verify` to report.
    Damaged(Vec<PathBuf>),
}

pub struct Thinning {
    name: FileName,
    /// The `group`, and once its records are read also the `neighbours`.
    recording: Recording,
    group: Vec<Segment>,
    /// The other files that bear on the group: they vouch for its samples, or have doubts about them.
    neighbours: Vec<Segment>,
    /// The earlier files that are still to be searched for doubts.
    earlier: Vec<FileName>,
    /// The damage that was met among the records.
    damage: Vec<Damage>,
    /// The files whose records are still to be read: the group, and then all later ones.
    unread: VecDeque<FileName>,
    /// The file that is being read, and how many of its frames have been.
    reading: Option<(Segment, usize)>,
    /// The last sample of the files that were read.
    horizon: Sequence,
    file: SegmentFile,
    records: Records,
    /// The first header and the first sample wait here until the records are read.
    start: Option<(Arc<Header>, HeaderFrames, Sample)>,
    rows: Option<Rows>,
    /// The length of the file where the records begin, and where they end.
    record_offsets: [u64; 2],
}

impl Thinning {
    /// Begins to thin the first of the `candidates` among `files`, and as many more as belong with it and fit
    /// in `most_bytes`. A file that is thinned already is thinned again alone, without the windows of the uid
    /// that is `evicted`. `None` if the first file is damaged.
    pub fn begin(
        directory: &LockedDirectory,
        files: &[FileName],
        candidates: Range<usize>,
        most_bytes: u64,
        tag: Tag,
        evicted: Option<u32>,
    ) -> Result<Option<Thinning>> {
        let (earlier, files) = files.split_at(candidates.start);
        let Some(recording) = group_of(directory, files, candidates.len(), most_bytes)? else {
            return Ok(None);
        };
        let group = recording.segments().to_vec();
        let (oldest, newest) = (&group[0], &group[group.len() - 1]);
        let (Some(link), Some(opening)) = (oldest.link(), oldest.index.opening) else { return Ok(None) };
        let link = SegmentLink { numbers: Numbers { last: newest.numbers().last, ..link.numbers }, ..link };
        let opening = Opening { next_window: newest.index.closing().next_window, ..opening };
        let name = match files[0].is_thinned {
            true => files[0].clone(),
            false => FileName { numbers: link.numbers, is_thinned: true, tag: Some(tag), ..files[0].clone() },
        };
        let first = recording.samples(..).advance()?.map(|(header, sample)| (header.clone(), sample.clone()));
        let header = first.as_ref().map_or(recording.header(), |(header, _)| header);
        let headers = HeaderFrames::begin(&PackedHeader::of(header)?, opening, Effort::Quick)?;
        let file =
            SegmentFile::compacted(directory, &name, &[Frame::link(link, &name), headers.first.clone()])?;
        Ok(Some(Thinning {
            name,
            records: Records::new(opening.run, recording.span(), evicted),
            recording,
            group,
            neighbours: Vec::new(),
            earlier: earlier.to_vec(),
            damage: Vec::new(),
            unread: files.iter().cloned().collect(),
            reading: None,
            horizon: Sequence(0),
            record_offsets: [file.length; 2],
            file,
            start: first.map(|(header, sample)| (header, headers, sample)),
            rows: None,
        }))
    }

    /// The name that the new file will have.
    pub fn name(&self) -> &FileName {
        &self.name
    }

    /// After anything but [`ThinningState::Unfinished`], it is over.
    pub fn step(&mut self, directory: &LockedDirectory) -> Result<ThinningState> {
        if !self.earlier.is_empty() {
            self.find_earlier_doubts(directory)?;
            return Ok(ThinningState::Unfinished);
        }
        if self.reading.is_some() || !self.unread.is_empty() {
            self.read_records(directory)?;
            return Ok(ThinningState::Unfinished);
        }
        if self.read_samples()? {
            return Ok(ThinningState::Unfinished);
        }
        // The neighbours are only some of the files, so others seem to be missing.
        let found = self
            .damage
            .drain(..)
            .chain(self.recording.damage())
            .filter(|it| it.kind != DamageKind::FollowsMissing);
        let mut damaged: Vec<PathBuf> = found.map(|damage| damage.file).collect();
        damaged.retain(|file| self.group.iter().any(|segment| segment.path == *file));
        if !damaged.is_empty() {
            return Ok(ThinningState::Damaged(damaged));
        }
        self.publish(directory).map(|()| ThinningState::Done)
    }

    fn span(&self) -> Option<Span> {
        self.group.iter().filter_map(|segment| segment.index.span()).reduce(Span::join)
    }

    /// A doubt also explains its flag on the samples that follow it, so the latest ones of the run matter.
    fn find_earlier_doubts(&mut self, directory: &LockedDirectory) -> Result<()> {
        for _ in 0..STEP_RECORDS / FILE_RECORDS {
            let Some(name) = self.earlier.pop() else { break };
            let segment = Segment::load(directory.path_of(&name), None)?;
            match segment.filter(|it| it.run() == self.group[0].run() && self.neighbours.len() < MOST_EARLIER)
            {
                Some(segment) if segment.has(|content| content == FrameContent::Doubt) => {
                    self.neighbours.push(segment)
                }
                Some(_) => {}
                None => self.earlier.clear(),
            }
        }
        Ok(())
    }

    fn read_records(&mut self, directory: &LockedDirectory) -> Result<()> {
        let mut work = 0;
        while work < STEP_RECORDS {
            if let Some((segment, frame)) = self.reading.take() {
                self.reading = self.read_frames(&segment, frame, &mut work)?;
            } else if let Some(name) = self.unread.pop_front() {
                work += FILE_RECORDS;
                self.reading = self.open_next(directory.path_of(&name))?.map(|segment| (segment, 0));
            } else {
                break;
            }
        }
        if self.reading.is_none() && self.unread.is_empty() {
            self.records.finish(&mut self.file)?;
            // A reader that is in one of the segments reads it to its end, and then goes on in the new file.
            for span in self.group.iter().filter_map(|segment| segment.index.span()) {
                self.records.edges.entry(span.last).or_insert(0);
            }
            self.record_offsets[1] = self.file.length;
            self.damage = self.recording.damage();
            let segments = self.group.iter().cloned().chain(self.neighbours.drain(..)).collect();
            self.recording = Recording::of_segments(&directory.path, segments)?;
            let doubts_through = self.horizon;
            self.rows = self
                .start
                .take()
                .map(|(header, frames, first)| Rows::new(header, frames, first, doubts_through));
        }
        Ok(())
    }

    /// Copies the doubts of a file of the group, or notes whether a later file bears on the group. `None` if
    /// the file is gone or of another recording.
    fn open_next(&mut self, path: PathBuf) -> Result<Option<Segment>> {
        let known = self.group.iter().find(|segment| segment.path == path).cloned();
        let is_in_group = known.is_some();
        let segment = known.map_or_else(|| Segment::load(path, None), |known| Ok(Some(known)))?;
        let is_ours = |it: &Segment| it.link().is_some_and(|link| link.recording == self.recording.id());
        let Some(segment) = segment.filter(is_ours) else { return Ok(None) };
        self.horizon = self.horizon.max(segment.index.closing().next_sequence - 1);
        let (last, cache) = (self.span().map_or(Sequence(0), |span| span.last), Cache::default());
        if is_in_group {
            for (_, doubt) in self.recording.open_segment(&segment)?.iter().flat_map(OpenSegment::doubts) {
                doubt.map_or(Ok(()), |doubt| self.file.append(&doubt.to_frame()?))?;
            }
        } else if segment.run() == self.group[0].run() {
            let is_near =
                segment.index.opening.is_some_and(|opening| opening.next_sequence <= last + LOOKAHEAD);
            let file = OpenSegment::of(&segment, &cache)?;
            let mut doubts = file.iter().flat_map(OpenSegment::doubts).filter_map(|(_, doubt)| doubt);
            if is_near || doubts.any(|it| it.doubt.after < last) {
                self.neighbours.push(segment.clone());
            }
        }
        Ok(Some(segment))
    }

    /// Reads the records of `segment` from this `frame` on. Gives where to go on, if `work` ran out.
    fn read_frames(
        &mut self,
        segment: &Segment,
        frame: usize,
        work: &mut usize,
    ) -> Result<Option<(Segment, usize)>> {
        let (is_in_group, cache) = (self.group.iter().any(|it| it.path == segment.path), Cache::default());
        let file =
            if is_in_group { self.recording.open_segment(segment) } else { OpenSegment::of(segment, &cache) };
        let Some(file) = file? else { return Ok(None) };
        // A later journal that was compacted meanwhile has other frames now, so it is read again.
        let frame = if Arc::ptr_eq(&file.index, &segment.index) { frame } else { 0 };
        let mut samples = self.recording.samples(..);
        let entries = file.entries(|content| content.is_marks() || is_in_group && content.is_remarks());
        for (position, entry) in entries.enumerate().skip(frame) {
            if *work >= STEP_RECORDS {
                let mut segment = segment.clone();
                segment.index = file.index.clone();
                return Ok(Some((segment, position)));
            }
            for record in file.records_in(entry) {
                *work += 1;
                match &record {
                    _ if is_in_group => self.records.copy(&record, &mut samples, &mut self.file)?,
                    Record::Mark(mark) => _ = self.records.note(mark, &mut samples)?,
                    _ => {}
                }
            }
        }
        Ok(None)
    }

    /// Tells whether there are more.
    fn read_samples(&mut self) -> Result<bool> {
        let (Some(span), Some(rows)) = (self.span(), &mut self.rows) else { return Ok(false) };
        let mut intervals = Intervals::new(&self.recording, rows.latest.sequence..=span.last);
        let mut work = 0;
        while let Some(interval) = intervals.advance()? {
            let kept = rows.count;
            rows.add(&interval, &self.records.edges, &mut self.file)?;
            // To write a sample costs several times as much as to read it.
            work += (interval.after.values.len() + ROW_VALUES) * (1 + 4 * (rows.count - kept) as usize);
            if work >= STEP_VALUES {
                return Ok(true);
            }
        }
        rows.finish(&mut self.file).map(|()| false)
    }

    /// Shares out the bytes of the records and of the samples.
    fn usage(&self) -> UserBytes {
        let [start, end] = self.record_offsets;
        let share =
            |bytes: u64, part: u64, whole: u64| (bytes as f64 * part as f64 / whole as f64).ceil() as u64;
        let all_marks = self.records.mark_bytes.values().sum();
        let mut usage: UserBytes = self
            .records
            .mark_bytes
            .iter()
            .map(|(&uid, &own)| (uid, share(end - start, own, all_marks)))
            .collect();
        if let Some(rows) = &self.rows {
            for (&uid, &own) in &rows.of_users {
                *usage.entry(uid).or_default() += share(self.file.length - end, own, rows.count);
            }
        }
        usage
    }

    /// The segments go only when the new file has its name on the disk.
    fn publish(&mut self, directory: &LockedDirectory) -> Result<()> {
        let usage = serde_json::to_vec(&self.usage()).during("write", &directory.path_of(&self.name))?;
        self.file.append(&Frame::plain(FrameContent::Usage, &usage))?;
        let newest = &self.group[self.group.len() - 1].path;
        let modified = newest.metadata().and_then(|file| file.modified()).during("read", newest)?;
        self.file.publish(directory, &self.name, Some(modified))?;
        directory.sync()?;
        let replaced = self.group.iter().filter_map(|segment| segment.name.as_ref());
        replaced.filter(|name| **name != self.name).for_each(|name| directory.remove(&name.to_string()));
        Ok(())
    }
}
