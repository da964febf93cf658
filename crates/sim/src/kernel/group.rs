//! An open group of events, and how far each has counted.

use hwtally_hw::perf::{Attributes, Target};

use super::{event::KernelEvent, signal::Signal};
use crate::{board::Board, design::COUNTER};

const NANOSECONDS: Signal = Signal::Clock(1e9);

/// A count that follows a signal for a share of the time.
pub struct Accumulator {
    signal: Signal,
    count: u64,
    /// The signal's total when the count was last brought up to date.
    since: u64,
}

impl Accumulator {
    fn new(signal: Signal, board: &Board) -> Accumulator {
        Accumulator { signal, count: 0, since: signal.total(board) }
    }

    pub fn now(&self, share: f64, board: &Board) -> u64 {
        let step = self.signal.total(board).wrapping_sub(self.since);
        // A register that another program has set back looks to the kernel as if it had wrapped.
        let step = if step > i64::MAX as u64 { step & COUNTER } else { step };
        self.count + if share == 1.0 { step } else { (step as f64 * share) as u64 }
    }

    fn settle(&mut self, share: f64, board: &Board) {
        (self.count, self.since) = (self.now(share, board), self.signal.total(board));
    }

    /// Follows `signal` from now on. The count must be up to date.
    pub fn follow(&mut self, signal: Signal, board: &Board) {
        (self.signal, self.since) = (signal, signal.total(board));
    }
}

/// What a read does not need is boxed, so that a group takes few cache lines.
pub struct GroupMember {
    /// A position among the kernel's PMUs.
    pub pmu: usize,
    pub attributes: Attributes,
    pub event: Box<KernelEvent>,
    /// The counter that it is on, as a bit number of [`super::event::Demand::counters`].
    pub counter: Option<u32>,
    pub count: Accumulator,
    /// What really happened while the event was enabled.
    pub truth: Box<Accumulator>,
}

impl GroupMember {
    pub fn new(pmu: usize, attributes: Attributes, event: KernelEvent, board: &Board) -> GroupMember {
        let [count, truth] = [(); 2].map(|()| Accumulator::new(event.signal, board));
        GroupMember { pmu, attributes, event: event.into(), counter: None, count, truth: truth.into() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GroupStatus {
    Disabled,
    Enabled,
    /// It is pinned, and found no counters.
    Failed,
    /// Its CPU has been offline.
    Dead,
}

/// The order in which the kernel serves groups.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    Pinned,
    Cpu,
    Task,
}

/// Who opened a group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Opener {
    ProgramUnderTest,
    PerfStat,
}

pub struct KernelGroup {
    pub cpu: u32,
    pub priority: Priority,
    pub opener: Opener,
    pub status: GroupStatus,
    pub members: Vec<GroupMember>,
    /// The part of the time for which it has its counters.
    pub share: f64,
    enabled: Accumulator,
    running: Accumulator,
}

impl KernelGroup {
    /// Process n runs on CPU n - 1, or on CPU 0 if there is no such CPU.
    pub fn new(target: Target, pinned: bool, opener: Opener, board: &Board) -> KernelGroup {
        let (cpu, flexible) = match target {
            Target::Cpu(cpu) | Target::Cgroup { cpu, .. } => (cpu, Priority::Cpu),
            Target::Process(pid) => (
                u32::try_from(pid - 1).ok().filter(|&cpu| (cpu as usize) < board.seats.len()).unwrap_or(0),
                Priority::Task,
            ),
        };
        let priority = if pinned { Priority::Pinned } else { flexible };
        let [enabled, running] = [(); 2].map(|()| Accumulator::new(NANOSECONDS, board));
        let (status, members) = (GroupStatus::Disabled, Vec::new());
        KernelGroup { cpu, priority, opener, status, members, share: 0.0, enabled, running }
    }

    pub fn bank(&self) -> Option<usize> {
        self.members.iter().find_map(|member| member.event.bank)
    }

    pub fn enabled_share(&self) -> f64 {
        f64::from(self.status == GroupStatus::Enabled)
    }

    /// Brings every count up to date, and goes on in another state.
    pub fn change(&mut self, status: GroupStatus, share: f64, board: &Board) {
        let enabled = self.enabled_share();
        self.enabled.settle(enabled, board);
        self.running.settle(self.share, board);
        for member in &mut self.members {
            member.count.settle(self.share, board);
            member.truth.settle(enabled, board);
        }
        (self.status, self.share) = (status, share);
    }

    /// Counts the nanosecond that the enabling call takes, so that a read shows at once whether the group
    /// got its counters, even on a node whose time stands still.
    pub fn count_enabling(&mut self) {
        self.enabled.count += 1;
        let has_counter = |member: &GroupMember| member.event.demand.is_none() || member.counter.is_some();
        self.running.count += u64::from(self.members.iter().all(has_counter));
        // An uncore box's clock ticks even in so short a time.
        for member in self.members.iter_mut().filter(|it| it.event.selector == 0xFF && it.counter.is_some()) {
            (member.count.count, member.truth.count) = (member.count.count + 1, member.truth.count + 1);
        }
    }

    /// The nanoseconds for which it has been enabled, and for which it has been running.
    pub fn times(&self, board: &Board) -> [u64; 2] {
        [self.enabled.now(self.enabled_share(), board), self.running.now(self.share, board)]
    }

    /// The words that a read gives.
    pub fn reading<'a>(&'a self, board: &'a Board) -> impl Iterator<Item = u64> + 'a {
        let members = if self.status == GroupStatus::Dead { &self.members[..1] } else { &self.members };
        let counts = members.iter().map(|member| member.count.now(self.share, board));
        [members.len() as u64].into_iter().chain(self.times(board)).chain(counts)
    }
}
