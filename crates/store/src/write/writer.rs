//! Takes samples and records, and decides when a segment ends.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use hwtally_model::{Doubt, Header, Record, Sample, Sequence, WallTime, Window, WindowId};

use super::{
    current::CurrentSegment,
    directory::LockedDirectory,
    keeper::Keeper,
    options::Options,
    pending::{self, Pending},
    recover,
    retention::Holdings,
    room,
    space::Space,
    tail::Tail,
};
use crate::{
    Error, Result,
    content::Opening,
    doubt::KeyedDoubt,
    frame::Frame,
    header::{HeaderFrames, PackedHeader},
    names::FileName,
};

/// Appends to a recording, and keeps out any other writer.
///
/// An error from [`Writer::sample`] or [`Writer::record`] means that just that item was not taken. What was
/// taken waits in a bounded buffer until a write succeeds, so after any error simply go on calling.
/// Record a sample's doubts before the next flush or sample.
pub struct Writer {
    directory: Arc<LockedDirectory>,
    options: Options,
    tail: Tail,
    header: Option<PackedHeader>,
    journal: Option<CurrentSegment>,
    /// The wall time of the segment's first sample.
    began: Option<WallTime>,
    pending: Pending,
    /// Journals that ended without their compacted form.
    leftovers: Vec<FileName>,
    last_file: Option<PathBuf>,
    keeper: Keeper,
}

impl Writer {
    /// Creates or continues the recording in `directory`.
    pub fn open(directory: impl AsRef<Path>, options: Options) -> Result<Writer> {
        let directory = LockedDirectory::claim(directory.as_ref(), options.group)?;
        if options.keeps_floor {
            room::check(&directory)?;
        }
        let names = directory.segments()?;
        let mut writer = Writer {
            keeper: Keeper::default(),
            tail: Tail::of(&directory, &names)?,
            leftovers: names.last().cloned().into_iter().collect(),
            last_file: names.last().map(|name| directory.path_of(name)),
            directory: Arc::new(directory),
            options,
            header: None,
            journal: None,
            began: None,
            pending: Pending::default(),
        };
        writer.compact_leftovers();
        Ok(writer)
    }

    /// One more than the sequence number of the last sample; 0 in a new recording.
    pub fn next_sequence(&self) -> Sequence {
        self.tail.next_sequence
    }

    /// One more than the highest id of a window; 1 in a new recording.
    pub fn next_window_id(&self) -> WindowId {
        self.tail.next_window
    }

    /// The windows that have not ended, those of earlier runs included.
    pub fn open_windows(&self) -> Vec<Window> {
        self.tail.open.values().cloned().filter_map(Window::opened_by).collect()
    }

    /// The last file that the directory held when it was opened.
    pub fn last_file(&self) -> Option<PathBuf> {
        self.last_file.clone()
    }

    pub fn space(&self) -> Result<Space> {
        Space::of(&self.directory.path)
    }

    pub fn set_options(&mut self, options: Options) {
        self.options = options;
        // Work under the old options stops at once.
        self.keeper.here(|retention| retention.look_again());
    }

    /// Makes this the header of the samples to come. Another run starts a segment; within a run, only what
    /// has changed is written. The header holds even after an error, but then the samples that were still
    /// waiting are lost.
    pub fn begin(&mut self, header: &Header) -> Result<()> {
        let packed = PackedHeader::of(header)?;
        if self.header.as_ref() == Some(&packed) {
            return self.flush();
        }
        let is_same_run =
            |it: &Header| (it.run, &it.host, &it.boot_id) == (header.run, &header.host, &header.boot_id);
        let mut written = match &self.header {
            Some(earlier) if is_same_run(&earlier.node) => self.pack_pending(),
            _ => self.end_segment(),
        };
        self.pending.drop_samples();
        self.tail.continue_as(&header.host);
        if let Some(mut journal) = self.journal.take() {
            written = journal.revise(&self.directory, &packed);
            self.go_on_unless_failed(journal, &written);
        }
        self.header = Some(packed);
        written.and(self.flush())
    }

    /// Takes a sample, whose sequence number is at least [`Writer::next_sequence`].
    pub fn sample(&mut self, sample: &Sample) -> Result<()> {
        let (series, delays) = self.header().map(|it| (it.series_count(), it.node.timed_units.len()))?;
        if sample.values.len() != series || sample.flags.len() != series {
            return Err(Error::Refused("a sample whose series are not those of the header"));
        }
        if sample.sequence < self.tail.next_sequence {
            return Err(Error::Refused("a sample out of sequence"));
        }
        if self.is_due(sample.wall) {
            self.next_segment()?;
        } else if self.pending.is_full_of_samples() {
            self.pack_pending()?;
        }
        self.pending.push_sample(sample, delays);
        self.began.get_or_insert(sample.wall);
        self.tail.next_sequence = sample.sequence + 1;
        Ok(())
    }

    /// Takes a record. A doubt names its series by their positions in the current header.
    pub fn record(&mut self, record: &Record) -> Result<()> {
        self.header()?;
        if self.pending.is_full_of_records() {
            if self.is_full() { self.next_segment() } else { self.pack_pending() }?;
        }
        match record {
            Record::Doubt(doubt) => self.pending.push_doubt(self.doubt_frame(doubt)?),
            _ => _ = self.pending.push_record(record)?,
        }
        self.tail.note(record);
        Ok(())
    }

    /// Makes all that was taken readable at the directory's path, and safe from the death of this process.
    pub fn flush(&mut self) -> Result<()> {
        if self.header.is_none() {
            return Ok(());
        }
        if let Some(journal) = self.journal.take_if(|journal| journal.file.is_astray()) {
            tracing::warn!(
                "{} was moved or removed while it was written, so a new file begins",
                journal.name
            );
            self.leave(&journal);
        }
        let mut journal = match self.journal.take() {
            Some(journal) => journal,
            None => self.start_segment()?,
        };
        self.pending.revision = journal.headers.latest;
        let written = self.pending.write_journal(&mut journal.file);
        self.go_on_unless_failed(journal, &written);
        written
    }

    /// Makes all that was taken safe from a power cut, and notices if the disk has filled.
    pub fn sync(&mut self) -> Result<()> {
        self.flush()?;
        if self.options.keeps_floor && self.space().is_ok_and(|space| space.free < space.floor) {
            self.keeper.look_again();
        }
        self.journal.as_mut().map_or(Ok(()), |journal| journal.sync(&self.directory))
    }

    /// Does a few milliseconds of thinning, and tells whether there is more to do. Without this or
    /// [`Writer::tidy_aside`], the work is done when a segment begins.
    pub fn tidy(&mut self) -> bool {
        let Some(journal) = &self.journal else { return false };
        let holdings = holdings(&self.directory, &self.options, &self.tail, &journal.name);
        self.keeper.here(|retention| retention.step(&holdings))
    }

    /// Has any thinning done on another thread. Call it after each flush.
    pub fn tidy_aside(&mut self) {
        if let Some(journal) = &self.journal {
            self.keeper.aside(|| holdings(&self.directory, &self.options, &self.tail, &journal.name));
        }
    }

    /// Ends the segment; the next flush starts another. The work does not grow with the recording: it
    /// compresses one block.
    pub fn end_segment(&mut self) -> Result<()> {
        self.began = None;
        if self.journal.is_none() && self.pending.is_empty() {
            return Ok(());
        }
        self.pack_pending()?;
        let Some(mut journal) = self.journal.take() else { return Ok(()) };
        self.tail.previous_bytes = journal.file.length;
        if !self.options.compact {
            return Ok(());
        }
        if !journal.replace(&self.directory) {
            self.leftovers.push(journal.name);
            journal.file.sync()?;
        }
        self.directory.sync()
    }

    /// Ends the segment, and leaves any thinning to the next writer.
    pub fn close(mut self) -> Result<()> {
        self.cancel_thinning();
        self.end_segment()
    }

    fn cancel_thinning(&mut self) {
        self.keeper.here(|retention| retention.cancel(&self.directory));
    }

    fn header(&self) -> Result<&PackedHeader> {
        self.header.as_ref().ok_or(Error::Refused("anything before a header"))
    }

    fn doubt_frame(&self, doubt: &Doubt) -> Result<Frame> {
        let keys = self.header()?.keys(&doubt.series);
        let keys = keys.ok_or(Error::Refused("a doubt about a series that the header lacks"))?;
        KeyedDoubt::new(doubt.clone(), keys).to_frame()
    }

    fn is_full(&self) -> bool {
        self.journal.as_ref().is_some_and(|it| it.new_bytes() >= self.keeper.journal_bytes)
    }

    fn is_due(&self, now: WallTime) -> bool {
        let Some(began) = self.began.filter(|_| self.journal.is_some()) else { return false };
        let age = self.options.segment_age.min(self.options.keep_age.unwrap_or(Duration::MAX));
        self.is_full() || Duration::from_nanos(now.0.abs_diff(began.0)) >= age
    }

    fn next_segment(&mut self) -> Result<()> {
        self.end_segment()?;
        self.compact_leftovers();
        self.flush()
    }

    fn start_segment(&mut self) -> Result<CurrentSegment> {
        self.follow_directory()?;
        let (name, link) = self.tail.next_segment();
        let holdings = holdings(&self.directory, &self.options, &self.tail, &name);
        self.keeper.make_room(&Holdings { current: None, ..holdings })?;
        let (header, tail) = (self.header()?, &self.tail);
        let next_sequence = self.pending.first_unwritten().unwrap_or(tail.next_sequence);
        let opening = Opening { run: header.node.run, next_sequence, next_window: tail.next_window };
        let headers = HeaderFrames::begin(header, opening, self.options.effort)?;
        let starts = pending::restate(tail.open.values())?;
        let journal =
            CurrentSegment::begin(&self.directory, &self.options, name, link, (header, headers), starts)?;
        self.tail.next_number = link.numbers.next();
        Ok(journal)
    }

    /// Moves to whatever directory now has the path.
    fn follow_directory(&mut self) -> Result<()> {
        let Some(directory) = self.directory.successor()? else { return Ok(()) };
        tracing::warn!(
            "{} was moved or removed, so recording goes on in a new one",
            directory.path.display()
        );
        self.tail.continue_among(&directory.segments()?);
        self.cancel_thinning();
        (self.directory, self.keeper) = (Arc::new(directory), Keeper::default());
        self.leftovers.clear();
        Ok(())
    }

    /// After a failed write the segment is given up. That frees the room of its compacted form, and the next
    /// flush starts afresh.
    fn go_on_unless_failed(&mut self, mut journal: CurrentSegment, written: &Result<()>) {
        if written.is_ok() {
            self.journal = Some(journal);
            return;
        }
        self.leave(&journal);
        if journal.new_bytes() == 0 {
            self.directory.remove(&journal.name.to_string());
            (self.tail.next_number, self.tail.previous_bytes) =
                (journal.link.numbers.first, journal.link.previous_bytes);
        } else {
            let _ = journal.sync(&self.directory);
            self.leftovers.push(journal.name);
        }
    }

    /// Leaves `journal` as it is, without a compacted form.
    fn leave(&mut self, journal: &CurrentSegment) {
        self.pending.drop_journalled();
        self.directory.remove(&journal.name.unfinished());
        self.tail.previous_bytes = journal.file.length;
    }

    fn pack_pending(&mut self) -> Result<()> {
        self.flush()?;
        if let Some(journal) = &mut self.journal {
            journal.pack(&self.directory, &self.pending, self.options.effort);
        }
        self.pending.drop_journalled();
        Ok(())
    }

    fn compact_leftovers(&mut self) {
        let compact = self.options.compact;
        for name in std::mem::take(&mut self.leftovers).iter().filter(|_| compact) {
            self.cancel_thinning();
            if let Err(error) = recover::compact(&self.directory, name) {
                tracing::warn!("{name} stays uncompacted: {error}");
            }
            self.directory.remove(&name.unfinished());
        }
    }
}

fn holdings(
    directory: &Arc<LockedDirectory>,
    options: &Options,
    tail: &Tail,
    current: &FileName,
) -> Holdings {
    let (directory, options, host) = (directory.clone(), options.clone(), current.host.clone());
    Holdings { directory, options, host, tag: tail.tag, current: Some(current.clone()) }
}
