//! One file of a recording, and its decoded frames.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use hwtally_model::{Header, Record, Sample};

use super::{
    damage::{Damage, Harm},
    index::{Entry, Index},
    source::Source,
};
use crate::{
    Result,
    block::{MOST_SERIES, decode_block},
    error::During,
    frame::{Content, Span},
};

/// What the segments of one recording share.
#[derive(Default)]
pub struct Findings {
    pub damage: BTreeSet<Damage>,
    /// The header parsed last, and its stored bytes: neighbouring segments mostly repeat it.
    header: Option<(Vec<u8>, Arc<Header>)>,
}

#[derive(Default)]
pub struct Shared(Mutex<Findings>);

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Findings> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Holds no descriptor, since a recording can have thousands of files.
#[derive(Clone)]
pub struct Segment {
    pub path: PathBuf,
    pub index: Arc<Index>,
    memory: Option<Source>,
}

impl Segment {
    /// `None` if the file has expired.
    pub fn load(path: PathBuf, earlier: Option<&Segment>) -> Result<Option<Segment>> {
        let Some(source) = Source::open(&path).during("open", &path)? else { return Ok(None) };
        let index = Index::load(&source, &path, earlier.map(|segment| &*segment.index), false)?;
        Ok(Some(Segment { path, index: Arc::new(index), memory: None }))
    }

    pub fn in_memory(bytes: &[u8]) -> Result<Segment> {
        let (path, source) = (PathBuf::from("(bytes)"), Source::Memory(bytes.into()));
        let index = Arc::new(Index::load(&source, &path, None, false)?);
        Ok(Segment { path, index, memory: Some(source) })
    }

    /// `None` if the file has expired. If it has been compacted, its frames are found anew.
    pub fn open<'a>(&'a self, shared: &'a Shared) -> Result<Option<Reader<'a>>> {
        let path = &self.path;
        let source = match &self.memory {
            Some(memory) => Some(memory.clone()),
            None => Source::open(path).during("open", path)?,
        };
        let Some(source) = source else { return Ok(None) };
        let index = if source.stamp().during("read", path)?.inode == self.index.stamp.inode {
            self.index.clone()
        } else {
            Arc::new(Index::load(&source, path, None, false)?)
        };
        Ok(Some(Reader { path, source, index, shared }))
    }
}

/// An open segment. What it cannot decode it leaves out, and notes as damage.
pub struct Reader<'a> {
    path: &'a Path,
    source: Source,
    pub index: Arc<Index>,
    shared: &'a Shared,
}

impl Reader<'_> {
    /// Finds the frames by checking each, whatever the file's index says.
    pub fn rescan(&mut self) -> Result<()> {
        self.index = Arc::new(Index::load(&self.source, self.path, None, true)?);
        self.shared.lock().damage.extend(self.index.damage.iter().cloned());
        Ok(())
    }

    fn or_note<T>(&self, found: Option<T>, entry: &Entry, harm: Harm) -> Option<T> {
        if found.is_none() {
            let (file, offset, bytes) = (self.path.to_owned(), entry.offset, entry.head.frame_size());
            self.shared.lock().damage.insert(Damage { file, offset, bytes, harm });
        }
        found
    }

    fn stored(&self, entry: &Entry) -> Option<Vec<u8>> {
        self.or_note(entry.stored(&self.source), entry, Harm::BadChecksum)
    }

    fn decode<T>(&self, entry: &Entry, stored: Vec<u8>, parse: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        self.or_note(entry.head.expand(stored).and_then(|payload| parse(&payload)), entry, Harm::Malformed)
    }

    pub fn header(&self) -> Option<Arc<Header>> {
        let copies = self.index.others.iter().filter(|it| matches!(it.head.content, Content::Header(_)));
        copies.take(2).find_map(|entry| {
            let stored = self.stored(entry)?;
            if let Some((_, header)) = self.shared.lock().header.as_ref().filter(|last| last.0 == stored) {
                return Some(header.clone());
            }
            let header = Arc::new(self.decode(entry, stored.clone(), |json| {
                serde_json::from_slice::<Header>(json).ok().filter(|it| it.series.len() <= MOST_SERIES)
            })?);
            self.shared.lock().header = Some((stored, header.clone()));
            Some(header)
        })
    }

    /// Decodes the block at `position` in the index into `rows`, which end up empty if it is damaged.
    pub fn block(&self, position: usize, header: &Header, rows: &mut Vec<Sample>) {
        let (span, entry) = &self.index.blocks[position];
        let decoded = self.stored(entry).and_then(|stored| {
            self.decode(entry, stored, |bytes| {
                decode_block(bytes, header.series.len(), rows)?;
                let rising = rows.is_sorted_by(|a, b| a.sequence < b.sequence);
                (rising && Span::of(rows) == Some(*span)).then_some(())
            })
        });
        if decoded.is_none() {
            rows.clear();
        }
    }

    /// The records in the frames that are `wanted`, in the order written.
    pub fn records(&self, wanted: impl Fn(Content) -> bool) -> impl Iterator<Item = Record> {
        let holds_records = |it| matches!(it, Content::Marks { .. } | Content::Doubts | Content::Remarks);
        let entries = self.index.others.iter();
        let frames = entries.filter(move |it| holds_records(it.head.content) && wanted(it.head.content));
        let decoded = frames.filter_map(|entry| {
            self.decode(entry, self.stored(entry)?, |lines| {
                serde_json::Deserializer::from_slice(lines).into_iter().collect::<Result<Vec<_>, _>>().ok()
            })
        });
        decoded.flatten()
    }
}
