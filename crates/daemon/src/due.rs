//! Moments that threads share without a lock.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

/// When a thread ought to be heard from next. It tells a stuck thread from an idle one.
pub struct Due {
    origin: Instant,
    after_ns: AtomicU64,
}

impl Default for Due {
    fn default() -> Self {
        Due { origin: Instant::now(), after_ns: AtomicU64::new(u64::MAX) }
    }
}

impl Due {
    pub fn set(&self, moment: Instant) {
        self.after_ns.store(nanoseconds(moment.saturating_duration_since(self.origin)), Relaxed);
    }

    pub fn clear(&self) {
        self.after_ns.store(u64::MAX, Relaxed);
    }

    pub fn overdue_by(&self) -> Duration {
        self.origin.elapsed().saturating_sub(Duration::from_nanos(self.after_ns.load(Relaxed)))
    }
}

pub fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
