//! Puts the events of one CPU or box into as few groups as the kernel will run.

use std::{io, os::fd::RawFd};

use hwtally_hw::perf::{Attributes, HARDWARE, Perf, Target};
use nix::errno::Errno;

use super::{
    config::{CounterNeed, SLOTS},
    group::{EventGroup, Sibling},
    refusal,
    split_group::SplitGroup,
};

/// The event of the NMI watchdog.
const CYCLES: Attributes = Attributes::new(HARDWARE, 0);

/// Who goes first when our events and those of other perf users do not fit together.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Precedence {
    /// Our groups are pinned, and the others get what is left.
    Ours,
    /// Our events leave their counters as soon as they are seen to be in another user's way.
    Theirs,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrangement {
    /// One group, which takes one read and gives exact counts.
    Whole,
    /// Groups of at most so many events, which take turns.
    Turns(usize),
    /// A group for each event that finds a counter beside other users'. The rest wait.
    Leftovers,
}

/// A column whose event the kernel would not open.
pub struct OpenFailure {
    pub column: usize,
    pub attributes: Attributes,
    pub error: io::Error,
}

impl OpenFailure {
    /// The kernel can find a CPU offline before the sampler does.
    pub fn is_offline(&self) -> bool {
        refusal::errno(&self.error) == Errno::ENODEV
    }
}

pub struct Grouping {
    pub precedence: Precedence,
    pub arrangement: Arrangement,
    /// Whether events that need no counter may join a pinned group, which saves a read.
    pub mixes: bool,
    /// Whether the groups die when their CPU goes offline, or a box's when the last CPU of its die does.
    pub watches_cpu: bool,
    pub has_watchdog: bool,
    /// The open folder of the cgroup whose work alone is counted on a CPU.
    pub cgroup: Option<RawFd>,
    /// For a process, the events that must be opened on several core PMUs, each as its list of attributes.
    pub splits: Vec<Vec<Attributes>>,
}

impl Grouping {
    /// Whether a group that has had to wait for its counters must be closed.
    pub fn yields(&self) -> bool {
        self.precedence == Precedence::Theirs && !matches!(self.arrangement, Arrangement::Turns(_))
    }

    /// Makes the next groups of so many competing `events` smaller, and returns whether they can be.
    pub fn halve(&mut self, events: usize) -> bool {
        let size = if let Arrangement::Turns(size) = self.arrangement { size.min(events) } else { events };
        let halved = Arrangement::Turns(size.div_ceil(2).max(1));
        std::mem::replace(&mut self.arrangement, halved) != halved
    }

    /// Opens `events`, and starts them if `enabled`. Under `Leftovers`, some may be in no group and no failure.
    pub fn open(
        &mut self,
        perf: &dyn Perf,
        target: Target,
        events: &[Sibling],
        enabled: bool,
    ) -> (Vec<EventGroup>, Vec<OpenFailure>) {
        let competing = events.iter().filter(|event| event.need != CounterNeed::Nothing).count();
        let target = match (target, self.cgroup) {
            (Target::Cpu(cpu), Some(folder)) => Target::Cgroup { folder, cpu },
            _ => target,
        };
        'anew: loop {
            let (gathered, mut failures) = self.gather(perf, target, events);
            if self.arrangement == Arrangement::Whole
                && gathered.iter().filter(|it| it.competes()).count() > 1
            {
                self.arrangement = Arrangement::Turns(usize::MAX);
                continue;
            }
            let mut groups = Vec::new();
            for mut group in gathered {
                if let Err(error) = self.launch(&mut group, enabled) {
                    let error =
                        || error.raw_os_error().map_or(error.kind().into(), io::Error::from_raw_os_error);
                    let attributes = Attributes::DUMMY;
                    failures.extend(group.columns().map(|column| OpenFailure {
                        column,
                        attributes,
                        error: error(),
                    }));
                } else if !enabled || self.is_served(&mut group) {
                    groups.push(group);
                } else if self.arrangement == Arrangement::Whole {
                    if self.precedence == Precedence::Theirs && self.fits_beside_watchdog(group) {
                        self.arrangement = Arrangement::Leftovers;
                    } else {
                        self.halve(competing);
                    }
                    continue 'anew;
                }
            }
            return (groups, failures);
        }
    }

    /// Whether a group that has just been enabled may stay. One that would make others take turns is closed
    /// long before the kernel's first turn.
    pub fn is_served(&self, group: &mut EventGroup) -> bool {
        match self.arrangement {
            Arrangement::Turns(_) => true,
            _ if !group.competes() => true,
            _ if self.precedence == Precedence::Ours => !group.has_lost_its_pin(),
            _ => group.got_counters(),
        }
    }

    /// If the group does not, waiting for other users to leave is no use. The kernel refuses a group that could
    /// never run, so adding the watchdog's event puts the question.
    fn fits_beside_watchdog(&self, mut group: EventGroup) -> bool {
        let watchdog = Sibling { attributes: CYCLES, need: CounterNeed::Counter, column: None };
        !self.has_watchdog || group.set_enabled(false).and_then(|()| group.add(watchdog)).is_ok()
    }

    fn gather(
        &self,
        perf: &dyn Perf,
        target: Target,
        events: &[Sibling],
    ) -> (Vec<EventGroup>, Vec<OpenFailure>) {
        let mut events = events.to_vec();
        events.sort_by_key(|event| event.need);
        if let Some(share) = events.first().filter(|first| first.need == CounterNeed::Share) {
            let attributes = Attributes { config: [SLOTS, 0, 0], ..share.attributes };
            events.insert(0, Sibling { attributes, need: CounterNeed::Slots, column: None });
        }
        let pinned = (self.precedence, self.arrangement) == (Precedence::Ours, Arrangement::Whole);
        let (mut groups, mut failures) = (Vec::<EventGroup>::new(), Vec::new());
        for event in events {
            let has_room = |group: &EventGroup| match (event.need, self.arrangement) {
                (CounterNeed::Share, _) => true,
                // A read of a process's group fails while one of its children starts or ends.
                _ if matches!(target, Target::Process(_)) => false,
                // What needs no counter must not wait for one.
                (CounterNeed::Nothing, _) => !group.competes() || pinned && self.mixes,
                (_, Arrangement::Whole) => true,
                (_, Arrangement::Turns(size)) => group.size() < size,
                (_, Arrangement::Leftovers) => false,
            };
            if groups.last_mut().is_some_and(|last| has_room(last) && last.add(event).is_ok()) {
                continue;
            }
            let Sibling { attributes, column, .. } = event;
            let opened = match self.splits.iter().find(|parts| parts.first() == Some(&attributes)) {
                Some(parts) => SplitGroup::open(perf, parts, target),
                None => perf.open(&attributes, target, pinned && event.need != CounterNeed::Nothing),
            };
            match opened {
                Ok(handle) => groups.push(EventGroup::new(handle, event)),
                Err(error) => failures.extend(column.map(|column| OpenFailure { column, attributes, error })),
            }
        }
        (groups, failures)
    }

    fn launch(&self, group: &mut EventGroup, enabled: bool) -> io::Result<()> {
        // The one sure sign that a CPU has been offline is that its groups shrink to their leaders.
        if group.size() == 1 && self.watches_cpu {
            group.add(Sibling { attributes: Attributes::DUMMY, need: CounterNeed::Nothing, column: None })?;
        }
        if enabled { group.set_enabled(true) } else { Ok(()) }
    }
}
