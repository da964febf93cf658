//! A segment file that is being written, in any form.

use std::{fs::File, os::unix::fs::FileExt, path::PathBuf, time::SystemTime};

use super::directory::{FileId, LockedDirectory};
use crate::{
    Result,
    content::FrameContent,
    error::During,
    frame::{Effort, Frame, Head, Preamble, VERSION},
    names::FileName,
    window_index::WindowIndexer,
};

pub struct SegmentFile {
    file: File,
    id: FileId,
    /// Where it is once it is published.
    path: PathBuf,
    pub length: u64,
    /// The heads of the frames so far, if the file is to be a compacted one.
    index: Option<Vec<u8>>,
    /// `None` in a journal.
    windows: Option<WindowIndexer>,
}

impl SegmentFile {
    /// Starts the journal `name`. Readers see it only once its `first` frames are there.
    pub fn journal(directory: &LockedDirectory, name: &FileName, first: &[Frame]) -> Result<SegmentFile> {
        let preamble = Preamble { version: VERSION, compacted: false };
        let journal = SegmentFile::create(directory, name, preamble, first)?;
        // Tells readers that a half-written last frame is no damage.
        let _ = journal.file.try_lock();
        directory.publish(name)?;
        Ok(journal)
    }

    /// Starts the file to which [`SegmentFile::publish`] will give `name`.
    pub fn compacted(directory: &LockedDirectory, name: &FileName, first: &[Frame]) -> Result<SegmentFile> {
        SegmentFile::create(directory, name, Preamble { version: VERSION, compacted: true }, first)
    }

    /// The vital ones of the `first` frames are repeated after all of those, so that their copies lie apart.
    fn create(
        directory: &LockedDirectory,
        name: &FileName,
        preamble: Preamble,
        first: &[Frame],
    ) -> Result<SegmentFile> {
        let (file, path) = (directory.create(name)?, directory.path_of(name));
        let id = FileId::of(&file.metadata().during("create", &path)?);
        let windows = preamble.compacted.then(WindowIndexer::default);
        let mut new =
            SegmentFile { file, id, path, length: 0, index: preamble.compacted.then(Vec::new), windows };
        let (vital, rest): (Vec<_>, Vec<_>) = first.iter().partition(|frame| frame.content.is_vital());
        let mut frames = vital.iter().chain(&vital).chain(&rest);
        let begun =
            new.write(&preamble.to_bytes()).and_then(|()| frames.try_for_each(|it| new.append_once(it)));
        begun.inspect_err(|_| directory.remove(&name.unfinished()))?;
        Ok(new)
    }

    /// Writes all of `bytes` or, as far as the file system allows, none.
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let written = self.file.write_all_at(bytes, self.length);
        written.inspect_err(|_| _ = self.file.set_len(self.length)).during("write", &self.path)?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    pub fn append_once(&mut self, frame: &Frame) -> Result<()> {
        self.write(&frame.bytes)?;
        if let Some(index) = &mut self.index {
            index.extend(&frame.bytes[..Head::SIZE]);
        }
        let Some(windows) = &mut self.windows else { return Ok(()) };
        windows.note(frame)?.iter().try_for_each(|names| self.append_once(names))
    }

    /// A vital frame is written twice.
    pub fn append(&mut self, frame: &Frame) -> Result<()> {
        self.append_once(frame)?;
        if frame.content.is_vital() { self.append_once(frame) } else { Ok(()) }
    }

    /// Appends frames that are not vital in one write, since a mark waits for it.
    pub fn append_to_journal(&mut self, frames: impl Iterator<Item = Frame>) -> Result<()> {
        let joined = frames.map(|frame| frame.bytes).reduce(|mut all, next| {
            all.extend(next);
            all
        });
        joined.map_or(Ok(()), |bytes| self.write(&bytes))
    }

    pub fn compress_and_append(
        &mut self,
        content: FrameContent,
        payload: &[u8],
        effort: Effort,
    ) -> Result<()> {
        self.append(&Frame::compressed(content, payload, effort)?)
    }

    /// Whether it was moved, removed or replaced, alone or with its directory.
    pub fn is_astray(&self) -> bool {
        self.id.has_left(&self.path)
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().during("sync", &self.path)
    }

    /// Ends a compacted file. It is on the disk before it takes the name, so a power cut leaves it whole or
    /// not at all. If it holds older data, `modified` keeps the date by which that expires.
    pub fn publish(
        &mut self,
        directory: &LockedDirectory,
        name: &FileName,
        modified: Option<SystemTime>,
    ) -> Result<()> {
        let last_frames = self.windows.take().map(WindowIndexer::finish).transpose()?;
        last_frames.iter().flatten().try_for_each(|frame| self.append(frame))?;
        let (index, index_offset) = (self.index.take().unwrap_or_default(), self.length);
        self.append(&Frame::plain(FrameContent::Index, &index))?;
        self.append(&Frame::plain(FrameContent::Trailer { index_offset }, &[]))?;
        modified.map_or(Ok(()), |time| self.file.set_modified(time)).during("date", &self.path)?;
        self.sync()?;
        directory.publish(name)
    }
}
