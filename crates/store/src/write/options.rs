//! What a writer may use.

use std::time::Duration;

use crate::frame::Effort;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// A segment ends when its journal reaches this size, or an eighth of the recording's room.
    pub segment_bytes: u64,
    /// A segment ends when its samples span this much wall time, or `keep_age`.
    pub segment_age: Duration,
    /// The host's files stay within this size: old samples are thinned, and then the oldest files go.
    pub keep_bytes: Option<u64>,
    /// Files that ended longer ago are removed.
    pub keep_age: Option<Duration>,
    /// The same keeps the floor of [`crate::Space`] free, whatever `keep_bytes` is.
    pub keeps_floor: bool,
    /// Without it, journals stay as they are and closing never waits for the disk: for a throwaway recording.
    pub compact: bool,
    pub effort: Effort,
    /// Samples that follow one another get an overview if they span this many intervals, and at least two.
    pub shortest_overview: u64,
    /// The group that may read the files.
    pub group: Option<u32>,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            segment_bytes: 16 << 20,
            segment_age: Duration::from_secs(3600),
            keep_bytes: None,
            keep_age: None,
            keeps_floor: false,
            compact: true,
            effort: Effort::Quick,
            shortest_overview: 48,
            group: None,
        }
    }
}
