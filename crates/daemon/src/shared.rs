//! What the daemon's threads tell one another about themselves.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use hwtally_protocol::Status;
use nix::time::{ClockId, clock_gettime};

use crate::{
    due::{Due, nanoseconds},
    lateness::Histogram,
    locked,
    policy::Policy,
    queue::Queue,
};

/// A write that has taken this long means that the disk hangs.
const HUNG: Duration = Duration::from_secs(10);

pub struct Shared {
    pub queue: Queue,
    pub policy: Mutex<Policy>,
    /// The parts of the status that seldom change.
    pub description: Mutex<Status>,
    pub samples: AtomicU64,
    pub missed: AtomicU64,
    pub unwritten: AtomicU64,
    pub paused: AtomicBool,
    pub lateness: Histogram,
    pub sampler_due: Due,
    pub writer_due: Due,
    pub write_error: Mutex<Option<String>>,
    started: Instant,
}

impl Shared {
    pub fn new(policy: Policy, description: Status) -> Self {
        Shared {
            queue: Queue::default(),
            policy: Mutex::new(policy),
            description: Mutex::new(description),
            samples: AtomicU64::new(0),
            missed: AtomicU64::new(0),
            unwritten: AtomicU64::new(0),
            paused: AtomicBool::new(false),
            lateness: Histogram::default(),
            sampler_due: Due::default(),
            writer_due: Due::default(),
            write_error: Mutex::new(None),
            started: Instant::now(),
        }
    }

    /// Why nothing can be recorded at present.
    pub fn disk_error(&self) -> Option<String> {
        let waited = self.writer_due.overdue_by();
        if waited > HUNG {
            return Some(format!("the disk has not answered for {} s", waited.as_secs()));
        }
        locked(&self.write_error).clone()
    }

    pub fn status(&self, open_windows: usize) -> Status {
        let description = locked(&self.description).clone();
        Status {
            samples: self.samples.load(Relaxed),
            missed: self.missed.load(Relaxed),
            unwritten: self.unwritten.load(Relaxed),
            lateness: self.lateness.summary(),
            paused: self.paused.load(Relaxed),
            open_windows: open_windows as u64,
            disk_error: self.disk_error(),
            uptime_ns: nanoseconds(self.started.elapsed()),
            cpu_ns: cpu_ns(),
            resident_bytes: resident_bytes(),
            ..description
        }
    }
}

pub fn cpu_ns() -> u64 {
    clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID).map_or(0, |time| nanoseconds(time.into()))
}

pub fn resident_bytes() -> u64 {
    const PAGE: u64 = 4096;
    let sizes = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    sizes.split(' ').nth(1).and_then(|pages| pages.parse::<u64>().ok()).unwrap_or(0) * PAGE
}
