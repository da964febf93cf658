//! The bytes of a segment. Files are read with `pread`: a mapped file that shrinks would raise SIGBUS.

use std::{
    fs::{File, TryLockError},
    io,
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    path::Path,
    sync::Arc,
};

#[derive(Clone)]
pub enum Source {
    File(Arc<File>),
    Memory(Arc<[u8]>),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp {
    /// Changes when compaction puts another file under the name.
    pub inode: u64,
    pub length: u64,
}

impl Source {
    /// `None` if the file has expired, or is no regular file.
    pub fn open(path: &Path) -> io::Result<Option<Source>> {
        // Without O_NONBLOCK, a FIFO under a segment's name would block the open.
        match File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path) {
            Ok(file) => Ok(file.metadata()?.is_file().then(|| Source::File(Arc::new(file)))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub fn stamp(&self) -> io::Result<Stamp> {
        match self {
            Source::File(file) => file.metadata().map(|it| Stamp { inode: it.ino(), length: it.len() }),
            Source::Memory(bytes) => Ok(Stamp { inode: 0, length: bytes.len() as u64 }),
        }
    }

    /// A writer holds a lock on its journal, whose last frame may then be on its way.
    pub fn is_being_written(&self) -> bool {
        let Source::File(file) = self else { return false };
        matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
    }

    /// Up to `length` bytes; fewer at the end, and where the disk cannot give them.
    pub fn read(&self, offset: u64, length: usize) -> Vec<u8> {
        match self {
            Source::Memory(bytes) => {
                let rest = bytes.get(offset as usize..).unwrap_or_default();
                rest[..length.min(rest.len())].to_vec()
            }
            Source::File(file) => {
                let (mut bytes, mut filled) = (vec![0; length], 0);
                while filled < length {
                    match file.read_at(&mut bytes[filled..], offset.saturating_add(filled as u64)) {
                        Ok(count @ 1..) => filled += count,
                        Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                        Ok(0) | Err(_) => break,
                    }
                }
                bytes.truncate(filled);
                bytes
            }
        }
    }
}
