//! The events of one CPU or box, kept in as few groups as the kernel will run.
//!
//! Events that fit are one pinned group: one read, and exact counts. Where they do not fit, or another
//! program holds a counter, they are split into groups that take turns, and halved until each gets one.

use std::io;

use hwtally_hw::perf::{Attributes, Perf, Target};
use hwtally_model::{CpuList, Flag};
use nix::errno::Errno;

use super::{
    group::{Group, Health},
    recipe::{Need, SLOTS},
    refusal,
    site::Site,
};
use crate::source::{Node, Readings};

pub struct Member {
    /// Its event's position among those offered.
    pub event: usize,
    pub column: usize,
    pub attributes: Attributes,
    pub need: Need,
    pub active: bool,
}

/// A column whose event the kernel would not open.
pub struct Failure {
    pub column: usize,
    pub attributes: Attributes,
    pub error: io::Error,
}

impl Failure {
    /// The kernel can find a CPU offline before the sampler does.
    fn is_offline(&self) -> bool {
        refusal::errno(&self.error) == Errno::ENODEV
    }
}

pub struct Station {
    site: Site,
    target: Option<Target>,
    pub members: Vec<Member>,
    groups: Vec<Group>,
    /// Whether groups count once they are open.
    enabled: bool,
    /// The most events in a group that takes turns; `None` while one pinned group will do.
    turn_size: Option<usize>,
    /// Every member is active and in a group.
    settled: bool,
    /// Why an active member is in no group.
    absence: Flag,
    /// The kernel has moved the groups to another CPU since the last read.
    moved: bool,
}

impl Station {
    pub fn new(site: Site, target: Option<Target>, enabled: bool) -> Self {
        // A read of a process's group fails while one of its children starts or ends, so it gets none.
        let turn_size = matches!(site, Site::Process(_)).then_some(1);
        Station {
            site,
            target,
            members: Vec::new(),
            groups: Vec::new(),
            enabled,
            turn_size,
            settled: false,
            absence: Flag::OFFLINE,
            moved: false,
        }
    }

    /// Opens the active members that are in no group yet.
    pub fn open(&mut self, perf: &dyn Perf) -> Vec<Failure> {
        let Some(target) = self.target else { return Vec::new() };
        loop {
            let (mut groups, mut failures) = self.gather(perf, target);
            let pinned = self.turn_size.is_none();
            if pinned && groups.iter().filter(|group| group.competes).count() > 1 {
                self.turn_size = Some(usize::MAX);
                continue;
            }
            groups.retain_mut(|group| {
                let Err(error) = self.launch(group) else { return true };
                let error = || error.raw_os_error().map_or(error.kind().into(), io::Error::from_raw_os_error);
                let attributes = Attributes::DUMMY;
                failures.extend(group.columns().map(|column| Failure { column, attributes, error: error() }));
                false
            });
            if pinned && groups.iter_mut().any(|group| group.competes && group.has_lost_its_pin()) {
                self.halve();
                continue;
            }
            self.groups.append(&mut groups);
            self.settled = failures.is_empty() && self.members.iter().all(|member| member.active);
            self.absence =
                if failures.iter().all(Failure::is_offline) { Flag::OFFLINE } else { Flag::READ_FAILED };
            return failures;
        }
    }

    fn gather(&self, perf: &dyn Perf, target: Target) -> (Vec<Group>, Vec<Failure>) {
        let mut waiting: Vec<_> =
            self.waiting().map(|member| (member.need, member.attributes, Some(member.column))).collect();
        waiting.sort_by_key(|(need, ..)| *need);
        if let Some(&(Need::Share, share, _)) = waiting.first() {
            waiting.insert(0, (Need::Slots, Attributes { config: [SLOTS, 0, 0], ..share }, None));
        }
        let (mut groups, mut failures) = (Vec::<Group>::new(), Vec::new());
        for (need, attributes, column) in waiting {
            let seat = (&attributes, column);
            if groups.last_mut().is_some_and(|last| self.has_room(last, need) && last.add(seat).is_ok()) {
                continue;
            }
            match Group::open(perf, seat, target, need != Need::Nothing, self.turn_size.is_none()) {
                Ok(group) => groups.push(group),
                Err(error) => failures.extend(column.map(|column| Failure { column, attributes, error })),
            }
        }
        (groups, failures)
    }

    fn waiting(&self) -> impl Iterator<Item = &Member> {
        let is_open = |column| self.groups.iter().flat_map(Group::columns).any(|open| open == column);
        self.members.iter().filter(move |member| member.active && !is_open(member.column))
    }

    fn has_room(&self, group: &Group, need: Need) -> bool {
        match (need, self.turn_size) {
            (Need::Share, _) | (_, None) => true,
            // What needs no counter must not wait for one.
            (Need::Nothing, _) => !group.competes && !matches!(self.site, Site::Process(_)),
            (_, Some(size)) => group.size() < size,
        }
    }

    fn launch(&self, group: &mut Group) -> io::Result<()> {
        // The one sure sign that a CPU has been offline is that its groups shrink to their leaders.
        if group.size() == 1 && matches!(self.site, Site::Cpu(_) | Site::Socket(_)) {
            group.add((&Attributes::DUMMY, None))?;
        }
        if self.enabled { group.set_enabled(true) } else { Ok(()) }
    }

    /// Makes the next groups smaller, and returns whether they can be.
    fn halve(&mut self) -> bool {
        let competing = self.members.iter().filter(|member| member.active && member.need != Need::Nothing);
        let before = self.turn_size;
        self.turn_size = Some(before.unwrap_or(usize::MAX).min(competing.count()).div_ceil(2).max(1));
        self.turn_size != before
    }

    /// Keeps only the members that have a new column number.
    pub fn renumber(&mut self, new: &[Option<usize>]) {
        self.members
            .retain_mut(|member| new[member.column].inspect(|&column| member.column = column).is_some());
        self.groups.iter_mut().for_each(|group| group.renumber(new));
        let settled = self.waiting().next().is_none();
        self.settled = settled;
    }

    /// Returns why an event could not be opened again, if one could not.
    pub fn read(&mut self, perf: &dyn Perf, readings: &mut Readings<'_>) -> Option<Failure> {
        if std::mem::take(&mut self.moved) {
            self.members.iter().for_each(|member| readings.flags[member.column] = Flag::MOVED);
        }
        let (mut starved, mut dead) = (false, false);
        for group in &mut self.groups {
            let health = group.read(readings);
            starved |= health == Health::Starved;
            dead |= health == Health::Dead;
        }
        if self.settled && !starved && !dead {
            return None;
        }
        if dead || (starved && self.halve()) {
            // Their successors start later, so the next interval has no baseline.
            let flag = if dead { Flag::OFFLINE } else { Flag::NOT_SCHEDULED };
            let closed = self.groups.extract_if(.., |group| dead || group.competes);
            closed.for_each(|group| group.columns().for_each(|column| readings.flags[column] = flag));
        }
        for member in self.members.iter().filter(|member| !member.active) {
            readings.flags[member.column] = Flag::ROTATED_OUT;
        }
        let mut any_waiting = false;
        for member in self.waiting() {
            any_waiting = true;
            if readings.flags[member.column].has_value() {
                readings.flags[member.column] = self.absence;
            }
        }
        if any_waiting { self.open(perf).pop().filter(|failure| !failure.is_offline()) } else { None }
    }

    /// Follows the site to another CPU, or to none.
    pub fn hotplug(&mut self, perf: &dyn Perf, node: &Node, online: &CpuList) {
        if matches!(self.target, Some(Target::Cpu(cpu)) if online.contains(cpu)) {
            return;
        }
        let target = self.site.target(node, online);
        match (std::mem::replace(&mut self.target, target), target, &self.site) {
            (None, ..) => drop(self.open(perf)),
            (_, _, Site::Process(_)) => {}
            (_, Some(_), Site::Box { .. }) => self.moved = true,
            // The next read opens them, and flags the counts that were lost.
            _ => (self.groups, self.settled, self.absence) = (Vec::new(), false, Flag::OFFLINE),
        }
    }

    pub fn stop(&mut self) -> io::Result<()> {
        self.enabled = false;
        self.groups.iter_mut().try_for_each(|group| group.set_enabled(false))
    }

    pub fn start(&mut self) {
        self.enabled = true;
        self.switch_groups();
    }

    /// Runs just the groups that have an active member. One that does not obey is closed, and `read`
    /// opens it anew.
    fn switch_groups(&mut self) {
        let is_active = |column| self.members.iter().any(|member| member.active && member.column == column);
        self.groups.retain_mut(|group| {
            let wanted = self.enabled && group.columns().any(is_active);
            group.set_enabled(wanted).inspect_err(|_| self.settled = false).is_ok()
        });
    }

    /// Counts only these events.
    pub fn activate(&mut self, perf: &dyn Perf, events: &[usize]) {
        let mut changed = false;
        for member in &mut self.members {
            let active = events.contains(&member.event);
            changed |= std::mem::replace(&mut member.active, active) != active;
        }
        if !changed {
            return;
        }
        self.settled = false;
        // A process's events stay open, since new ones would miss the children that it has already.
        if !matches!(self.site, Site::Process(_)) {
            self.groups.retain(|group| !group.competes);
            self.turn_size = None;
        }
        self.switch_groups();
        self.open(perf);
    }
}
