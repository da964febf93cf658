//! The open groups, and the rules by which the kernel admits an event.

use std::collections::{BTreeMap, BTreeSet};

use hwtally_hw::perf::{Attributes, HARDWARE, RAW, Target};
use nix::errno::Errno;

use super::{
    event::{self, Event, FIXED, SLOTS},
    pmu::{self, Pmu},
    schedule::{self, Group, Member, Status, Tally},
};
use crate::{board::Board, design::bit};

pub struct Ledger {
    pub pmus: Vec<Pmu>,
    pub unloaded: Vec<String>,
    pub groups: BTreeMap<u64, Group>,
    /// The groups that take counters of each bank, oldest first.
    rivals: BTreeMap<usize, BTreeSet<u64>>,
    /// How many counters another program has pinned, by the name of the banks.
    held: BTreeMap<&'static str, usize>,
    next_id: u64,
    pub descriptors_left: usize,
}

impl Ledger {
    pub fn new(board: &Board) -> Ledger {
        Ledger {
            pmus: pmu::register_all(board),
            unloaded: Vec::new(),
            groups: BTreeMap::new(),
            rivals: BTreeMap::new(),
            held: BTreeMap::new(),
            next_id: 0,
            descriptors_left: usize::MAX >> 1,
        }
    }

    pub fn loaded(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus.iter().filter(|pmu| !self.unloaded.iter().any(|family| family == pmu.driver.name))
    }

    /// An event, and its CPU. A process runs on CPU 0, and `perf_event_paranoid` is 2.
    fn admit(&self, board: &Board, attributes: &Attributes, target: Target) -> Result<(Member, u32), Errno> {
        let (cpu, is_allowed) = match target {
            Target::Cpu(cpu) => (cpu, false),
            Target::Process(_) => (0, attributes.exclude_kernel),
        };
        let kind = if attributes.kind == HARDWARE { RAW } else { attributes.kind };
        let pmu = match self.pmus.iter().position(|pmu| pmu.kind == kind) {
            _ if !is_allowed && !board.spec.root => return Err(Errno::EACCES),
            _ if self.descriptors_left == 0 => return Err(Errno::EMFILE),
            _ if !board.seats.get(cpu as usize).ok_or(Errno::EINVAL)?.online => return Err(Errno::ENODEV),
            found => found.filter(|_| self.loaded().any(|pmu| pmu.kind == kind)).ok_or(Errno::ENOENT)?,
        };
        let event = Event::new(board, &self.pmus[pmu], cpu, attributes)?;
        Ok((
            Member { pmu, attributes: *attributes, tally: Tally::new(event.signal, &board.meter), event },
            cpu,
        ))
    }

    pub fn open(
        &mut self,
        board: &Board,
        leader: &Attributes,
        target: Target,
        pinned: bool,
    ) -> Result<u64, Errno> {
        let (leader, cpu) = self.admit(board, leader, target)?;
        let mut group = Group::new(cpu, pinned, &board.meter);
        self.join(&mut group, leader)?;
        self.next_id += 1;
        self.groups.insert(self.next_id, group);
        Ok(self.next_id)
    }

    pub fn add(&mut self, board: &Board, id: u64, member: &Attributes, target: Target) -> Result<(), Errno> {
        let (member, _) = self.admit(board, member, target)?;
        let mut group = self.groups.remove(&id).ok_or(Errno::EBADF)?;
        let joined = self.join(&mut group, member);
        self.groups.insert(id, group);
        joined
    }

    /// A group has one hardware PMU, must fit it when it is otherwise idle, and has its shares led by slots.
    fn join(&mut self, group: &mut Group, member: Member) -> Result<(), Errno> {
        let is_hardware = |member: &Member| !matches!(self.pmus[member.pmu].driver.name, "software" | "msr");
        let mixes = is_hardware(&member)
            && group.members.iter().any(|other| is_hardware(other) && other.pmu != member.pmu);
        let is_led_by_slots =
            group.members.first().is_some_and(|leader| leader.attributes.config[0] == SLOTS);
        if mixes
            || (member.event.is_top_down && !is_led_by_slots)
            || !schedule::fits(group.demands().chain(member.event.demands.clone()))
        {
            return Err(Errno::EINVAL);
        }
        group.members.push(member);
        self.descriptors_left -= 1;
        Ok(())
    }

    pub fn set_status(&mut self, board: &Board, id: u64, status: Status) -> Result<(), Errno> {
        let group = self.groups.get_mut(&id).ok_or(Errno::EBADF)?;
        if group.status != Status::Dead {
            group.change(status, f64::from(status == Status::Enabled), &board.meter);
        }
        if let Some(bank) = group.bank() {
            let rivals = self.rivals.entry(bank).or_default();
            if group.status == Status::Enabled {
                rivals.insert(id)
            } else {
                rivals.remove(&id)
            };
            self.reschedule(board, bank);
        }
        Ok(())
    }

    pub fn close(&mut self, board: &Board, id: u64) {
        if self.set_status(board, id, Status::Dead).is_ok() {
            self.descriptors_left += self.groups.remove(&id).map_or(0, |group| group.members.len());
        }
    }

    fn reschedule(&mut self, board: &Board, bank: usize) {
        let (name, programmable) = (board.banks[bank].design.name, event::programmable(&board.banks[bank]));
        let mut taken = vec![programmable; self.held.get(name).copied().unwrap_or(0)];
        if name == "core" && board.spec.nmi_watchdog {
            taken.push(programmable | if board.spec.chip.is_amd() { 0 } else { bit(FIXED + 1) });
        }
        let ids = self.rivals.get(&bank).into_iter().flatten();
        let mut groups: Vec<_> = ids.filter_map(|id| self.groups.remove_entry(id)).collect();
        let enabled =
            groups.iter_mut().map(|(_, group)| group).filter(|group| group.status == Status::Enabled);
        schedule::share_out(taken, enabled.collect(), &board.meter);
        self.groups.extend(groups);
    }

    pub fn hold(&mut self, board: &Board, family: &str, counters: usize) {
        let driver = self.pmus.iter().map(|pmu| pmu.driver).find(|driver| driver.name == family);
        self.held.insert(driver.and_then(|driver| driver.bank).unwrap_or("core"), counters);
        for bank in Vec::from_iter(self.rivals.keys().copied()) {
            self.reschedule(board, bank);
        }
    }

    /// An offline CPU's groups die, but for those that another CPU of the socket or cache can take over.
    pub fn hotplug(&mut self, board: &Board) {
        let dies = |group: &Group| !self.pmus[group.members[0].pmu].is_reachable(board, group.cpu);
        let dead: Vec<u64> = self.groups.iter().filter(|(_, group)| dies(group)).map(|(id, _)| *id).collect();
        for id in dead {
            let _ = self.set_status(board, id, Status::Dead);
        }
    }
}
