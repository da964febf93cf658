//! Which groups get a bank's counters, and for what share of the time.

use hwtally_hw::perf::Attributes;

use super::event::{Event, Signal};
use crate::meter::Meter;

const NANOSECONDS: Signal = Signal::Clock(1e9);

/// A count that follows a signal for a share of the time.
pub struct Tally {
    signal: Signal,
    count: u64,
    /// The signal's total when the share last changed.
    since: u64,
}

impl Tally {
    pub fn new(signal: Signal, meter: &Meter) -> Tally {
        Tally { signal, count: 0, since: signal.total(meter) }
    }

    fn now(&self, share: f64, meter: &Meter) -> u64 {
        let step = self.signal.total(meter).wrapping_sub(self.since);
        self.count + if share == 1.0 { step } else { (step as f64 * share) as u64 }
    }

    fn settle(&mut self, share: f64, meter: &Meter) {
        (self.count, self.since) = (self.now(share, meter), self.signal.total(meter));
    }
}

pub struct Member {
    /// A position among the kernel's PMUs.
    pub pmu: usize,
    pub attributes: Attributes,
    pub event: Event,
    pub tally: Tally,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Disabled,
    Enabled,
    /// Pinned, and without counters.
    Failed,
    /// Its CPU has been offline.
    Dead,
}

pub struct Group {
    pub cpu: u32,
    pub pinned: bool,
    pub status: Status,
    pub members: Vec<Member>,
    share: f64,
    enabled: Tally,
    running: Tally,
}

impl Group {
    pub fn new(cpu: u32, pinned: bool, meter: &Meter) -> Group {
        let [enabled, running] = [(); 2].map(|()| Tally::new(NANOSECONDS, meter));
        Group { cpu, pinned, status: Status::Disabled, members: Vec::new(), share: 0.0, enabled, running }
    }

    pub fn bank(&self) -> Option<usize> {
        self.members.iter().find_map(|member| member.event.bank)
    }

    pub fn demands(&self) -> impl Iterator<Item = u64> + '_ {
        self.members.iter().flat_map(|member| member.event.demands.iter().copied())
    }

    fn enabled_share(&self) -> f64 {
        f64::from(self.status == Status::Enabled)
    }

    pub fn change(&mut self, status: Status, share: f64, meter: &Meter) {
        self.enabled.settle(self.enabled_share(), meter);
        let tallies = self.members.iter_mut().map(|member| &mut member.tally);
        tallies.chain([&mut self.running]).for_each(|tally| tally.settle(self.share, meter));
        (self.status, self.share) = (status, share);
    }

    /// The words that a read gives.
    pub fn reading<'a>(&'a self, meter: &'a Meter) -> impl Iterator<Item = u64> + 'a {
        let members = if self.status == Status::Dead { &self.members[..1] } else { &self.members };
        let head = [
            members.len() as u64,
            self.enabled.now(self.enabled_share(), meter),
            self.running.now(self.share, meter),
        ];
        head.into_iter().chain(members.iter().map(|member| member.tally.now(self.share, meter)))
    }
}

/// Whether each demand can have a counter of its own. As in the kernel, the choosiest goes first.
pub fn fits(demands: impl Iterator<Item = u64>) -> bool {
    let mut demands: Vec<u64> = demands.collect();
    demands.sort_by_key(|mask| mask.count_ones());
    demands
        .into_iter()
        .try_fold(0, |taken, mask| Some(taken | 1 << (mask & !taken).checked_ilog2()?))
        .is_some()
}

/// Shares out what others have not `taken` of one bank: pinned groups first, then the rest in turns.
pub fn share_out(mut taken: Vec<u64>, mut groups: Vec<&mut Group>, meter: &Meter) {
    let admit = |taken: &mut Vec<u64>, group: &Group| {
        let admitted = fits(taken.iter().copied().chain(group.demands()));
        taken.extend(group.demands().filter(|_| admitted));
        admitted
    };
    for group in groups.extract_if(.., |group| group.pinned) {
        let (status, share) =
            if admit(&mut taken, group) { (Status::Enabled, 1.0) } else { (Status::Failed, 0.0) };
        group.change(status, share, meter);
    }
    // At each turn the list starts one later, and ends at the first group that does not fit.
    let count = groups.len();
    let mut turns = vec![0; count];
    for first in 0..count {
        let mut taken = taken.clone();
        let order = (first..first + count).map(|at| at % count);
        order.take_while(|&at| admit(&mut taken, groups[at])).for_each(|at| turns[at] += 1);
    }
    for (group, turns) in groups.into_iter().zip(turns) {
        group.change(Status::Enabled, f64::from(turns) / count as f64, meter);
    }
}
