//! Checks every byte of a recording, with the code that the readers use.

use std::path::Path;

use hwtally_model::Sequence;
use serde::Serialize;

use super::{
    damage::{Damage, DamageKind},
    open_segment::DecodedBlock,
    recording::Recording,
};
use crate::Result;

/// What is intact, and what is not.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Verification {
    /// Each host, and each life of a host, has a recording of its own.
    pub recordings: u64,
    pub files: u64,
    pub bytes: u64,
    pub samples: u64,
    /// The samples that summaries stand for.
    pub thinned_samples: u64,
    /// The other sequence numbers between the first and last sample that no intact sample has.
    pub missing_samples: u64,
    /// Journals: files still being written, or never closed.
    pub uncompacted_files: u64,
    pub simulated: bool,
    pub damage: Vec<Damage>,
}

impl Verification {
    /// Checks every checksum under `path`, and decodes every frame. Calls `progress` with the bytes done
    /// and the bytes in all.
    pub fn of(path: &Path, mut progress: impl FnMut(u64, u64)) -> Result<Verification> {
        let recordings = Recording::each_unread(path)?;
        let total = recordings.iter().map(Recording::bytes).sum();
        let mut found = Verification::default();
        for recording in &recordings {
            found.add(recording, |done| progress(done, total))?;
        }
        // A file that expired meanwhile was older than all that are left of its recording.
        if found.damage.iter().any(|damage| damage.kind == DamageKind::Vanished) {
            let now = Recording::each_unread(path)?;
            for then in &recordings {
                let oldest = now.iter().find(|it| it.id() == then.id()).map(|it| it.segments()[0].numbers());
                let expired = then.segments().iter().take_while(|it| Some(it.numbers()) < oldest);
                expired.for_each(|segment| found.damage.retain(|damage| damage.file != segment.path));
            }
        }
        Ok(found)
    }

    /// The same for a recording that is open.
    pub fn of_recording(recording: &Recording) -> Result<Verification> {
        let mut found = Verification::default();
        found.add(recording, |_| {})?;
        Ok(found)
    }

    fn add(&mut self, recording: &Recording, mut progress: impl FnMut(u64)) -> Result<()> {
        let (mut block, mut previous, mut last_read) = (DecodedBlock::default(), None::<Sequence>, None);
        for segment in recording.segments() {
            let Some(mut file) = recording.open_segment(segment)? else { continue };
            // Segments that were thinned meanwhile lead to one file.
            if last_read.replace(file.index.stamp) == Some(file.index.stamp) && file.index.is_thinned() {
                continue;
            }
            file.rescan()?;
            file.records(|_| true).for_each(drop);
            file.doubts().for_each(drop);
            file.extents();
            file.index.overviews.iter().for_each(|overview| _ = file.read_rows(overview, &mut block));
            self.simulated |= file.latest_header().is_some_and(|header| header.simulated.is_some());
            for position in 0..file.index.blocks.len() {
                file.read_block(position, &mut block);
                for (at, row) in block.rows.iter().enumerate() {
                    let thinned = block.summary_before(at).map_or(0, |summary| summary.thinned);
                    let step = previous.replace(row.sequence).map_or(1, |it| row.sequence.since(it));
                    self.missing_samples =
                        self.missing_samples.saturating_add(step.saturating_sub(thinned + 1));
                    self.thinned_samples = self.thinned_samples.saturating_add(thinned);
                    self.samples += 1;
                }
            }
            self.files += 1;
            self.bytes += file.index.stamp.length;
            self.uncompacted_files += u64::from(!file.index.is_compacted());
            progress(self.bytes);
        }
        self.recordings += 1;
        self.damage.extend(recording.damage());
        Ok(())
    }
}
