//! The segment that is being written: its journal, and beside it the compacted form.

use super::{
    directory::LockedDirectory, file::SegmentFile, options::Options, overview::Overview, pending::Pending,
};
use crate::{
    Result,
    content::{Revision, SegmentLink},
    frame::{Effort, Frame},
    header::{HeaderFrames, PackedHeader},
    names::FileName,
};

pub struct CurrentSegment {
    pub name: FileName,
    pub link: SegmentLink,
    pub file: SegmentFile,
    /// `None` if compaction is off, or has failed.
    compacted: Option<SegmentFile>,
    pub headers: HeaderFrames,
    overview: Overview,
    /// The length of the journal before anything new was in it.
    restated: u64,
    name_is_synced: bool,
}

impl CurrentSegment {
    /// Starts a file with its link, its header and the `starts` of the windows that are open.
    pub fn begin(
        directory: &LockedDirectory,
        options: &Options,
        name: FileName,
        link: SegmentLink,
        (header, headers): (&PackedHeader, HeaderFrames),
        starts: Vec<Frame>,
    ) -> Result<CurrentSegment> {
        let mut first = vec![Frame::link(link, &name), headers.first.clone()];
        first.extend(starts);
        let file = SegmentFile::journal(directory, &name, &first)?;
        let compacted =
            options.compact.then(|| SegmentFile::compacted(directory, &name, &first).ok()).flatten();
        Ok(CurrentSegment {
            name,
            link,
            restated: file.length,
            file,
            compacted,
            headers,
            overview: Overview::new(header, Revision(0), options.shortest_overview),
            name_is_synced: false,
        })
    }

    /// The bytes that are in no earlier segment.
    pub fn new_bytes(&self) -> u64 {
        self.file.length - self.restated
    }

    /// Makes `header` that of the samples to come.
    pub fn revise(&mut self, directory: &LockedDirectory, header: &PackedHeader) -> Result<()> {
        let frame = self.headers.revise(header)?;
        self.file.append(&frame)?;
        self.add_to_compacted(directory, |file, overview| {
            overview.finish(file).and_then(|()| file.append(&frame))
        });
        self.overview = Overview::new(header, self.headers.latest, self.overview.shortest);
        Ok(())
    }

    /// Adds what is `pending`, all of which is in the journal, to the compacted form.
    pub fn pack(&mut self, directory: &LockedDirectory, pending: &Pending, effort: Effort) {
        self.add_to_compacted(directory, |file, overview| {
            pending.write_compacted(file, effort)?;
            overview.add(pending.rows(), file)
        });
    }

    fn add_to_compacted(
        &mut self,
        directory: &LockedDirectory,
        add: impl FnOnce(&mut SegmentFile, &mut Overview) -> Result<()>,
    ) {
        if let Some(Err(error)) = self.compacted.as_mut().map(|file| add(file, &mut self.overview)) {
            tracing::warn!("compaction is put off: {error}");
            directory.remove(&self.name.unfinished());
            self.compacted = None;
        }
    }

    pub fn sync(&mut self, directory: &LockedDirectory) -> Result<()> {
        self.file.sync()?;
        if !self.name_is_synced {
            directory.sync()?;
            self.name_is_synced = true;
        }
        Ok(())
    }

    /// Puts the compacted form in the place of the journal, and tells whether that was done.
    pub fn replace(&mut self, directory: &LockedDirectory) -> bool {
        self.add_to_compacted(directory, |file, overview| overview.finish(file));
        let is_done =
            self.compacted.take().is_some_and(|mut it| it.publish(directory, &self.name, None).is_ok());
        if !is_done {
            directory.remove(&self.name.unfinished());
        }
        is_done
    }
}
