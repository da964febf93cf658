//! Compacts what a writer that was killed, or whose disk failed, has left.

use super::{directory::LockedDirectory, file::SegmentFile, pending::Pending};
use crate::{
    Result,
    frame::Frame,
    names::FileName,
    read::{Cache, DecodedBlock, OpenSegment, Segment},
};

/// Compacts a journal that was never closed. One of format 1 stays as it is, and so does a damaged one, for
/// `verify` to report.
pub fn compact(directory: &LockedDirectory, name: &FileName) -> Result<()> {
    let (segment, cache) = (Segment::load(directory.path_of(name), None)?, Cache::default());
    let Some(segment) = segment
        .filter(|it| !it.index.is_compacted() && !it.index.is_format_1() && it.index.damage.is_empty())
    else {
        return Ok(());
    };
    let Some(journal) = OpenSegment::of(&segment, &cache)? else { return Ok(()) };
    let mut file = SegmentFile::compacted(directory, name, &[])?;
    let (mut pending, mut block) = (Pending::default(), DecodedBlock::default());
    let mut others = journal.index.others.iter().peekable();
    for position in 0..=journal.index.blocks.len() {
        let block_offset = journal.index.blocks.get(position).map(|(_, entry)| entry.offset);
        while let Some(entry) = others.next_if(|entry| block_offset.is_none_or(|it| entry.offset < it)) {
            if pending.is_full_of_records() {
                pending.drain_into(&mut file)?;
            }
            match entry.head.content {
                content if content.is_marks() || content.is_remarks() => {
                    journal
                        .decode(entry, |lines| Some(lines.to_vec()))
                        .inspect(|it| pending.push_lines(content, it));
                }
                _ => {
                    file.append_once(&Frame::copied(entry.head, &journal.stored(entry).unwrap_or_default()))?
                }
            }
        }
        let Some(revision) = block_offset.and_then(|_| journal.read_block(position, &mut block)) else {
            continue;
        };
        for row in &block.rows {
            if pending.is_full_of_samples() || pending.revision != revision {
                pending.drain_into(&mut file)?;
            }
            pending.revision = revision;
            pending.push_sample(row, row.unit_delays.len());
        }
    }
    pending.drain_into(&mut file)?;
    if cache.damage().is_empty() { file.publish(directory, name, None) } else { Ok(()) }
}
