//! The kinds of frame, and the keys by which a reader passes a frame by without reading it.

use hwtally_model::{RunId, Sample, Sequence, Tsc, WindowId};

use crate::names::Numbers;

/// The first and last of some samples. The TSCs compare only within one boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub first: Sequence,
    pub last: Sequence,
    pub first_tsc: Tsc,
    pub last_tsc: Tsc,
}

impl Span {
    pub(crate) fn of(rows: &[Sample]) -> Option<Span> {
        let (first, last) = (rows.first()?, rows.last()?);
        Some(Span { first: first.sequence, last: last.sequence, first_tsc: first.tsc, last_tsc: last.tsc })
    }

    /// From the start of `self` to the end of `later`.
    pub(crate) fn join(self, later: Span) -> Span {
        Span { last: later.last, last_tsc: later.last_tsc, ..self }
    }
}

/// Names one life of one host's recording. It is drawn at random when a host begins to record into a
/// directory, and sample numbers and window ids have meaning only with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordingId(pub(crate) u64);

/// Where a file belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentLink {
    pub recording: RecordingId,
    pub numbers: Numbers,
    /// How long the journal of the segment before grew. A shorter journal with that number is cut short.
    pub previous_bytes: u64,
}

/// Where the recording stood when a segment began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Opening {
    pub run: RunId,
    pub next_sequence: Sequence,
    pub next_window: WindowId,
}

/// Counts the headers of one file, from 0. Each block names the header that describes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Revision(pub u32);

/// The lowest and highest id among the windows of some marks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WindowRange {
    pub lowest: WindowId,
    pub highest: WindowId,
}

impl WindowRange {
    pub fn only(id: WindowId) -> WindowRange {
        WindowRange { lowest: id, highest: id }
    }

    pub fn with(self, other: WindowRange) -> WindowRange {
        WindowRange { lowest: self.lowest.min(other.lowest), highest: self.highest.max(other.highest) }
    }
}

/// What a frame holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameContent {
    /// Its payload is the host, for people to read.
    Link(SegmentLink),
    /// The first header of a file.
    Header(Opening),
    /// A later header of the same run.
    Revision(Revision),
    Samples(Span),
    /// The samples that thinning kept, each with the summary of what it left out before that sample.
    Summaries(Span),
    /// The first and last of many samples that the file also has, and the summary of those between.
    Overview(Span),
    Marks(WindowRange),
    /// The windows that start in the file, for the names that fall in one bucket of several.
    Names {
        bucket: u64,
        buckets: u64,
    },
    /// For each frame of marks, the time that its windows span. It also says that the names are complete.
    Extents,
    Doubt,
    /// Gaps, and perhaps costs.
    Remarks,
    /// Costs alone.
    Costs,
    /// How much of a thinned file each user's windows take.
    Usage,
    /// The heads of all frames before it.
    Index,
    /// The last frame of a compacted file.
    Trailer {
        index_offset: u64,
    },
    /// A kind that a later version added.
    Unknown,
}

impl FrameContent {
    pub fn to_keys(self) -> (u8, [u64; 4]) {
        let keys_of = |span: Span| [span.first.0, span.last.0, span.first_tsc.0, span.last_tsc.0];
        match self {
            FrameContent::Unknown => (0, [0; 4]),
            FrameContent::Header(at) => (1, [at.run.0, at.next_sequence.0, at.next_window.0, 0]),
            FrameContent::Samples(span) => (2, keys_of(span)),
            FrameContent::Marks(windows) => (3, [windows.lowest.0, windows.highest.0, 0, 0]),
            FrameContent::Doubt => (4, [0; 4]),
            FrameContent::Remarks => (5, [0; 4]),
            FrameContent::Index => (6, [0; 4]),
            FrameContent::Trailer { index_offset } => (7, [index_offset, 0, 0, 0]),
            FrameContent::Link(SegmentLink { recording, numbers, previous_bytes }) => {
                (8, [recording.0, numbers.first, numbers.last, previous_bytes])
            }
            FrameContent::Revision(revision) => (9, [revision.0.into(), 0, 0, 0]),
            FrameContent::Summaries(span) => (10, keys_of(span)),
            FrameContent::Usage => (11, [0; 4]),
            FrameContent::Overview(span) => (12, keys_of(span)),
            FrameContent::Names { bucket, buckets } => (13, [bucket, buckets, 0, 0]),
            FrameContent::Extents => (14, [0; 4]),
            FrameContent::Costs => (15, [0; 4]),
        }
    }

    pub fn from_keys(kind: u8, [a, b, c, d]: [u64; 4]) -> FrameContent {
        let span = Span { first: Sequence(a), last: Sequence(b), first_tsc: Tsc(c), last_tsc: Tsc(d) };
        match kind {
            1 => FrameContent::Header(Opening {
                run: RunId(a),
                next_sequence: Sequence(b),
                next_window: WindowId(c),
            }),
            2 => FrameContent::Samples(span),
            3 => FrameContent::Marks(WindowRange { lowest: WindowId(a), highest: WindowId(b) }),
            4 => FrameContent::Doubt,
            5 => FrameContent::Remarks,
            6 => FrameContent::Index,
            7 => FrameContent::Trailer { index_offset: a },
            8 => {
                let numbers = Numbers { first: b, last: c };
                FrameContent::Link(SegmentLink { recording: RecordingId(a), numbers, previous_bytes: d })
            }
            9 => FrameContent::Revision(Revision(a as u32)),
            10 => FrameContent::Summaries(span),
            11 => FrameContent::Usage,
            12 => FrameContent::Overview(span),
            13 => FrameContent::Names { bucket: a, buckets: b },
            14 => FrameContent::Extents,
            15 => FrameContent::Costs,
            _ => FrameContent::Unknown,
        }
    }

    /// Losing one of these would lose much more, or let a wrong number pass, so they are written twice.
    pub fn is_vital(self) -> bool {
        matches!(
            self,
            FrameContent::Link(_) | FrameContent::Header(_) | FrameContent::Revision(_) | FrameContent::Doubt
        )
    }

    pub fn is_remarks(self) -> bool {
        matches!(self, FrameContent::Remarks | FrameContent::Costs)
    }

    pub fn is_marks(self) -> bool {
        matches!(self, FrameContent::Marks(_))
    }
}
