//! `perf_event_open`, behind a trait so that a scripted kernel can stand in.

mod kernel;
mod thread;

use std::{io, os::fd::RawFd};

pub use kernel::Kernel;
pub use thread::ThreadGroup;

/// The folder that holds a folder for each PMU.
pub const PMU_DIR: &str = "sys/bus/event_source/devices";

/// `PERF_TYPE_HARDWARE`, `PERF_TYPE_SOFTWARE` and `PERF_TYPE_RAW`. Other PMUs give theirs in sysfs.
pub const HARDWARE: u32 = 0;
pub const SOFTWARE: u32 = 1;
pub const RAW: u32 = 4;

/// The words that start a group's reading: the number of members, time enabled and time running.
pub const READING_HEAD: usize = 3;

/// What to count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    pub kind: u32,
    /// `config`, `config1` and `config2`.
    pub config: [u64; 3],
    pub exclude_user: bool,
    pub exclude_kernel: bool,
}

impl Attributes {
    /// A software event that counts nothing.
    pub const DUMMY: Attributes = Attributes::new(SOFTWARE, 9);

    pub const fn new(kind: u32, config: u64) -> Self {
        Attributes { kind, config: [config, 0, 0], exclude_user: false, exclude_kernel: false }
    }
}

/// Where to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// Whatever runs on this CPU or, for an uncore PMU, happens in its part of the node.
    Cpu(u32),
    /// A process, and the threads and processes that it starts from now on.
    Process(i32),
    /// What runs on this CPU in the cgroup whose folder is open as this descriptor, or in one within it.
    Cgroup { folder: RawFd, cpu: u32 },
}

/// Each call of this trait and of [`Group`] stands for one system call, and errors carry the kernel's errno.
pub trait Perf: Send + Sync {
    /// Starts a group, disabled. A pinned group has its counters all the time, or fails.
    fn open(&self, leader: &Attributes, target: Target, pinned: bool) -> io::Result<Box<dyn Group>>;
}

/// Events that count at the same times and are read at once. Dropping it closes them.
pub trait Group: Send {
    fn add(&mut self, member: &Attributes) -> io::Result<()>;

    /// Starts counting, or stops and frees the counters.
    fn set_enabled(&mut self, enabled: bool) -> io::Result<()>;

    /// Fills in [`READING_HEAD`] words and each member's count, and returns how many words that makes:
    /// none if a pinned group has lost its counters, and too few if its CPU has been offline.
    fn read(&mut self, words: &mut [u64]) -> io::Result<usize>;
}
