//! The preamble of a file, and the frames that follow it.

use std::cell::RefCell;

use crc32c::crc32c;
use zstd::bulk::{Compressor, Decompressor};

use crate::{
    Error, Result,
    content::{FrameContent, SegmentLink},
    names::FileName,
};

pub const VERSION: u16 = 2;
const FILE_MAGIC: &[u8; 8] = b"hwtally\0";
/// Not UTF-8, so no name or label can imitate the start of a frame.
pub const FRAME_MAGIC: &[u8; 4] = b"\xF5HW\xF7";
/// No payload is larger, stored or expanded.
pub const LARGEST_PAYLOAD: usize = 32 << 20;

/// How hard to compress. Its number is a zstd level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    Quick = 1,
    /// Needs megabytes of tables and many times as long, and gains about a tenth on counts.
    Tight = 19,
}

/// Appends the checksum of `parts` to them.
fn checksummed(parts: &[&[u8]]) -> Vec<u8> {
    let mut bytes = parts.concat();
    bytes.extend(crc32c(&bytes).to_le_bytes());
    bytes
}

/// What lies between `magic` and the checksum in the first `size` bytes, if both are right.
fn checked<'a>(bytes: &'a [u8], size: usize, magic: &[u8]) -> Option<&'a [u8]> {
    let (body, checksum) = bytes.get(..size)?.split_last_chunk()?;
    body.strip_prefix(magic).filter(|_| crc32c(body) == u32::from_le_bytes(*checksum))
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

#[derive(Clone, Copy)]
pub struct Preamble {
    pub version: u16,
    /// The file is complete, and ends with an index.
    pub compacted: bool,
}

impl Preamble {
    pub const SIZE: usize = 16;

    pub fn to_bytes(self) -> Vec<u8> {
        checksummed(&[FILE_MAGIC, &self.version.to_le_bytes(), &[self.compacted.into(), 0]])
    }

    pub fn parse(bytes: &[u8]) -> Option<Preamble> {
        let mut body = checked(bytes, Self::SIZE, FILE_MAGIC)?;
        Some(Preamble { version: u16::from_le_bytes(take(&mut body)?), compacted: *body.first()? == 1 })
    }
}

/// The start of a frame. It has its own checksum, so a length is believed before it is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    pub content: FrameContent,
    compressed: bool,
    pub length: u32,
    checksum: u32,
}

impl Head {
    pub const SIZE: usize = 50;

    pub fn parse(bytes: &[u8]) -> Option<Head> {
        let body = &mut checked(bytes, Self::SIZE, FRAME_MAGIC)?;
        let [kind, compressed] = take(body)?;
        let (length, checksum) = (u32::from_le_bytes(take(body)?), u32::from_le_bytes(take(body)?));
        let keys: [[u8; 8]; 4] = body.as_chunks().0.try_into().ok()?;
        let content = FrameContent::from_keys(kind, keys.map(u64::from_le_bytes));
        let head = Head { content, compressed: compressed == 1, length, checksum };
        (length as usize <= LARGEST_PAYLOAD).then_some(head)
    }

    pub fn frame_size(&self) -> u64 {
        Self::SIZE as u64 + u64::from(self.length)
    }

    pub fn vouches_for(&self, stored: &[u8]) -> bool {
        stored.len() == self.length as usize && crc32c(stored) == self.checksum
    }

    /// The payload, from its `stored` bytes.
    pub fn expand(&self, stored: Vec<u8>) -> Option<Vec<u8>> {
        if self.compressed { decompress(&stored, &[]) } else { Some(stored) }
    }
}

pub fn compress(payload: &[u8], effort: Effort) -> Result<Vec<u8>> {
    zstd::bulk::compress(payload, effort as i32).map_err(Error::Compression)
}

thread_local! {
    /// To make one costs more than to expand a small frame.
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// Expands a payload that was compressed against `base`. It must declare its size, and keep to it.
pub fn decompress(stored: &[u8], base: &[u8]) -> Option<Vec<u8>> {
    let size = usize::try_from(zstd::zstd_safe::get_frame_content_size(stored).ok()??).ok()?;
    let mut payload = Vec::with_capacity(Some(size).filter(|&size| size <= LARGEST_PAYLOAD)?);
    let mut expand =
        |decompressor: &mut Decompressor| decompressor.decompress_to_buffer(stored, &mut payload).ok();
    match base {
        [] => DECOMPRESSOR.with_borrow_mut(expand)?,
        _ => expand(&mut Decompressor::with_dictionary(base).ok()?)?,
    };
    Some(payload)
}

/// A whole frame, ready to be written.
#[derive(Clone)]
pub struct Frame {
    pub content: FrameContent,
    pub bytes: Vec<u8>,
}

impl Frame {
    pub fn plain(content: FrameContent, payload: &[u8]) -> Frame {
        Frame::new(content, false, payload)
    }

    pub fn compressed(content: FrameContent, payload: &[u8], effort: Effort) -> Result<Frame> {
        Ok(Frame::new(content, true, &compress(payload, effort)?))
    }

    /// Stores little more than how `payload` differs from `base`, which a reader needs too.
    pub fn against(content: FrameContent, payload: &[u8], base: &[u8]) -> Result<Frame> {
        let stored = Compressor::with_dictionary(zstd::DEFAULT_COMPRESSION_LEVEL, base)
            .and_then(|mut it| it.compress(payload))
            .map_err(Error::Compression)?;
        Ok(Frame::new(content, true, &stored))
    }

    pub fn link(link: SegmentLink, name: &FileName) -> Frame {
        Frame::plain(FrameContent::Link(link), name.host.as_bytes())
    }

    /// The frame that a reader found.
    pub fn copied(head: Head, stored: &[u8]) -> Frame {
        Frame::new(head.content, head.compressed, stored)
    }

    pub fn payload(&self) -> Option<Vec<u8>> {
        Head::parse(&self.bytes)?.expand(self.stored().to_vec())
    }

    pub fn stored(&self) -> &[u8] {
        &self.bytes[Head::SIZE..]
    }

    fn new(content: FrameContent, compressed: bool, stored: &[u8]) -> Frame {
        let (kind, keys) = content.to_keys();
        let mut bytes = checksummed(&[
            FRAME_MAGIC,
            &[kind, compressed.into()],
            &(stored.len() as u32).to_le_bytes(),
            &crc32c(stored).to_le_bytes(),
            keys.map(u64::to_le_bytes).as_flattened(),
        ]);
        bytes.extend(stored);
        Frame { content, bytes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bomb_is_not_expanded() {
        let frame = |size| Frame::compressed(FrameContent::Remarks, &vec![0; size], Effort::Quick).unwrap();
        assert_eq!(frame(1000).payload(), Some(vec![0; 1000]));
        assert_eq!(frame(LARGEST_PAYLOAD + 1).payload(), None);

        let small = zstd::bulk::compress(&[0; 10], 1).unwrap();
        let hidden = zstd::bulk::compress(&vec![0; 1 << 20], 1).unwrap();
        assert_eq!(Frame::new(FrameContent::Remarks, true, &[small, hidden].concat()).payload(), None);
    }

    #[test]
    fn a_huge_length_is_not_believed_even_with_a_right_checksum() {
        let head = |length: u32| checksummed(&[FRAME_MAGIC, &[5, 0], &length.to_le_bytes(), &[0; 36]]);
        assert!(Head::parse(&head(1_700)).is_some());
        assert!(Head::parse(&head(1_700_000_000)).is_none());
    }
}
