//! A segment file that is being written, in either form.

use std::{
    fs::File,
    os::unix::fs::{FileExt, MetadataExt},
    path::PathBuf,
};

use super::directory::Directory;
use crate::{
    Result,
    error::During,
    frame::{Content, Effort, Frame, Head, Preamble, VERSION},
    names::Name,
};

pub struct Output {
    file: File,
    path: PathBuf,
    pub length: u64,
    /// The heads of the frames so far, if the file is to be a compacted one.
    index: Option<Vec<u8>>,
}

impl Output {
    /// Starts the journal `name`. Readers see it only once its `first` frames are there.
    pub fn journal(directory: &Directory, name: &Name, first: &[Frame]) -> Result<Output> {
        let journal = Output::create(directory, name, first, None)?;
        // Tells readers that a half-written last frame is no damage.
        let _ = journal.file.try_lock();
        directory.publish(name)?;
        Ok(journal)
    }

    /// Starts the file that [`Output::replace_journal`] will put in the place of `name`.
    pub fn compacted(directory: &Directory, name: &Name, first: &[Frame]) -> Result<Output> {
        Output::create(directory, name, first, Some(Vec::new()))
    }

    fn create(directory: &Directory, name: &Name, first: &[Frame], index: Option<Vec<u8>>) -> Result<Output> {
        let preamble = Preamble { version: VERSION, compacted: index.is_some() };
        let mut output =
            Output { file: directory.create(name)?, path: directory.path_of(name), length: 0, index };
        let begun = output
            .write(&preamble.to_bytes())
            .and_then(|()| first.iter().try_for_each(|frame| output.append(frame)));
        begun.inspect_err(|_| directory.remove(&name.unfinished()))?;
        Ok(output)
    }

    /// Writes all of `bytes` or, as far as the file system allows, none.
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let written = self.file.write_all_at(bytes, self.length);
        written.inspect_err(|_| _ = self.file.set_len(self.length)).during("write", &self.path)?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    pub fn append(&mut self, frame: &Frame) -> Result<()> {
        for _ in 0..if frame.content.is_vital() { 2 } else { 1 } {
            self.write(&frame.bytes)?;
            if let Some(index) = &mut self.index {
                index.extend(&frame.bytes[..Head::SIZE]);
            }
        }
        Ok(())
    }

    pub fn compress_and_append(&mut self, content: Content, payload: &[u8], effort: Effort) -> Result<()> {
        self.append(&Frame::compressed(content, payload, effort).during("compress", &self.path)?)
    }

    pub fn was_removed(&self) -> bool {
        self.file.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().during("sync", &self.path)
    }

    /// Ends a compacted file. It is on the disk before it takes the name, so a power cut leaves one or the other.
    pub fn replace_journal(mut self, directory: &Directory, name: &Name) -> Result<()> {
        let (index, index_offset) = (self.index.take().unwrap_or_default(), self.length);
        self.append(&Frame::plain(Content::Index, &index))?;
        self.append(&Frame::plain(Content::Trailer { index_offset }, &[]))?;
        self.sync()?;
        directory.publish(name)
    }
}
