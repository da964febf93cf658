//! The index of a compacted file's windows, by name and by time. It is made from the file's frames of marks, and a
//! reader that lacks it reads those.

use std::collections::{BTreeMap, HashMap};

use hwtally_model::{Labels, Mark, MarkKind, Record, RunId, Tsc, Window, WindowId};
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    content::FrameContent,
    frame::{Effort, Frame},
};

/// A file with fewer marks needs no index.
const FEWEST_MARKS: usize = 32;
/// Names are written out once this many runs of ids wait, which bounds the writer's memory.
const MOST_RUNS: usize = 4096;
/// They are shared out among frames of about this many, of which a reader expands one.
const RUNS_IN_BUCKET: usize = 256;

/// What a window's start says of its place in a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Plain,
    Job,
    InsideJob,
}

impl Role {
    pub fn of(labels: &Labels) -> Role {
        match (labels.contains_key(Window::JOB_WINDOW), labels.contains_key(Window::JOB)) {
            (true, _) => Role::InsideJob,
            (false, true) => Role::Job,
            (false, false) => Role::Plain,
        }
    }
}

/// A line of a frame of names: a name, a uid, a role, and the first and last id of each run of such windows.
#[derive(Clone, Serialize, Deserialize)]
pub struct Named(pub String, pub u32, pub Role, pub Vec<[WindowId; 2]>);

impl Named {
    /// The lines of `name` in the payload of a frame. No other line is parsed.
    pub fn find(name: &str, lines: &[u8]) -> Option<Vec<Named>> {
        let start = format!("[{},", serde_json::to_string(name).ok()?);
        let lines = str::from_utf8(lines).ok()?;
        // Most frames lack the name, which this search tells much sooner than one for each line's end.
        let found = lines.contains(&start).then(|| lines.lines().filter(|line| line.starts_with(&start)));
        found.into_iter().flatten().map(|line| serde_json::from_str(line).ok()).collect()
    }
}

pub fn bucket_of(name: &str, buckets: u64) -> u64 {
    u64::from(crc32c::crc32c(name.as_bytes())) % buckets.max(1)
}

/// For each frame of marks, the lowest and highest TSC at an edge of any of its windows. One that is still open, or
/// has an edge in another run than the file's, reaches as far as can be.
pub type Extents = Vec<[Tsc; 2]>;

const ALL_TIME: [Tsc; 2] = [Tsc(0), Tsc::MAX];

#[derive(Default)]
pub struct WindowIndexer {
    /// That of the file.
    run: RunId,
    names: BTreeMap<(String, u32, Role), Vec<[WindowId; 2]>>,
    waiting_runs: usize,
    extents: Extents,
    /// For each window that has not ended, the frames with its starts and the time that those span.
    open: HashMap<WindowId, (Vec<usize>, [Tsc; 2])>,
    marks: usize,
    is_incomplete: bool,
}

fn widen(extent: &mut [Tsc; 2], [from, to]: [Tsc; 2]) {
    *extent = [extent[0].min(from), extent[1].max(to)];
}

impl WindowIndexer {
    /// Takes the file's next frame, and gives any frames of names that are due.
    pub fn note(&mut self, frame: &Frame) -> Result<Vec<Frame>> {
        if let FrameContent::Header(opening) = frame.content {
            self.run = opening.run;
        }
        if !frame.content.is_marks() {
            return Ok(Vec::new());
        }
        self.extents.push([Tsc::MAX, Tsc(0)]);
        let payload = frame.payload();
        self.is_incomplete |= payload.is_none();
        for record in serde_json::Deserializer::from_slice(&payload.unwrap_or_default()).into_iter() {
            match record {
                Ok(Record::Mark(mark)) => self.note_mark(mark),
                _ => self.is_incomplete = true,
            }
        }
        if self.waiting_runs >= MOST_RUNS { self.names() } else { Ok(Vec::new()) }
    }

    fn note_mark(&mut self, Mark { window, kind, edge, labels, .. }: Mark) {
        self.marks += 1;
        let (frames, extent) = self.open.entry(window).or_insert((Vec::new(), [Tsc::MAX, Tsc(0)]));
        frames.push(self.extents.len() - 1);
        widen(extent, if edge.run == self.run { [edge.tsc; 2] } else { ALL_TIME });
        let MarkKind::Start { name, uid } = kind else {
            frames.iter().for_each(|&frame| widen(&mut self.extents[frame], *extent));
            self.open.remove(&window);
            return;
        };
        let runs = self.names.entry((name, uid, Role::of(&labels))).or_default();
        match runs.last_mut() {
            Some([_, last]) if last.next() == window => *last = window,
            _ => {
                runs.push([window; 2]);
                self.waiting_runs += 1;
            }
        }
    }

    fn names(&mut self) -> Result<Vec<Frame>> {
        let buckets = std::mem::take(&mut self.waiting_runs).div_ceil(RUNS_IN_BUCKET) as u64;
        let mut payloads = BTreeMap::<u64, Vec<u8>>::new();
        for ((name, uid, role), runs) in std::mem::take(&mut self.names) {
            let lines = payloads.entry(bucket_of(&name, buckets)).or_default();
            self.is_incomplete |= serde_json::to_writer(&mut *lines, &Named(name, uid, role, runs)).is_err();
            lines.push(b'\n');
        }
        let frame = |(bucket, lines): (u64, Vec<u8>)| {
            Frame::compressed(FrameContent::Names { bucket, buckets }, &lines, Effort::Quick)
        };
        payloads.into_iter().map(frame).collect()
    }

    /// The frames that complete the index.
    pub fn finish(mut self) -> Result<Vec<Frame>> {
        for (frames, [from, _]) in self.open.values() {
            frames.iter().for_each(|&frame| widen(&mut self.extents[frame], [*from, Tsc::MAX]));
        }
        let mut frames = self.names()?;
        if self.marks < FEWEST_MARKS || self.is_incomplete {
            return Ok(Vec::new());
        }
        let bytes: Vec<u8> = self.extents.as_flattened().iter().flat_map(|tsc| tsc.0.to_le_bytes()).collect();
        frames.push(Frame::plain(FrameContent::Extents, &bytes));
        Ok(frames)
    }
}

pub fn parse_extents(bytes: &[u8]) -> Extents {
    let tscs: Vec<Tsc> = bytes.as_chunks().0.iter().map(|&tsc| Tsc(u64::from_le_bytes(tsc))).collect();
    tscs.as_chunks().0.to_vec()
}
