//! One reading of every series.

use crate::{Flag, Unit};

/// One reading of every series of a [`crate::Header`].
///
/// A counter's value is a running total with wraps removed: its first raw reading plus every step
/// since, modulo 2^64. Between two samples of one run the count is `later.wrapping_sub(earlier)`, and
/// the later sample's flag says whether to trust it. Steps that are flagged may be in the total too, so
/// a window is summed over its good intervals.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    /// Rises by one with each sample taken, and goes on rising across runs in one recording.
    /// A hole means lost samples: the interval across it has no flags, so it has no valid counts.
    pub sequence: u64,
    pub tsc: u64,
    /// Nanoseconds since 1970. It can step, so durations never come from it.
    pub wall_ns: i64,
    /// Every control register was re-read at or after the sample with this sequence number.
    pub checked_through: u64,
    /// TSC ticks from `tsc` to the moment each unit was read, indexed by `Unit as usize`.
    pub unit_delays: [u32; Unit::COUNT],
    pub values: Vec<u64>,
    pub flags: Vec<Flag>,
}

impl Sample {
    pub fn zeroed(series: usize) -> Self {
        Sample { values: vec![0; series], flags: vec![Flag::OK; series], ..Sample::default() }
    }

    /// When `unit` was read. Rates divide by the time between two of these.
    pub fn tsc_of(&self, unit: Unit) -> u64 {
        self.tsc.wrapping_add(self.unit_delays[unit as usize].into())
    }
}
