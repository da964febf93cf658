//! A scripted kernel: the PMUs in sysfs, and `perf_event_open` with its groups, pinning and multiplexing.
//!
//! Its events follow the node's true totals, and leave the registers alone.

mod drivers;
mod event;
mod ledger;
mod pmu;
mod schedule;

use std::{
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use hwtally_hw::perf::{Attributes, Group, PMU_DIR, Perf, Target};
use nix::errno::Errno;

use self::{ledger::Ledger, schedule::Status};
use crate::{board::Board, devices::Shared};

/// An event that the program under test holds open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenEvent {
    pub pmu: String,
    pub cpu: u32,
    pub attributes: Attributes,
    pub pinned: bool,
    pub enabled: bool,
}

/// A node's kernel. Families of PMUs have names such as `cpu` and `uncore_imc`.
#[derive(Clone)]
pub struct Kernel {
    node: Shared,
    ledger: Arc<Mutex<Ledger>>,
}

impl Kernel {
    pub(crate) fn new(node: &Shared) -> Kernel {
        Kernel { node: node.clone(), ledger: Arc::new(Mutex::new(Ledger::new(&node.now().board))) }
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, act: impl FnOnce(&mut Ledger, &Board) -> T) -> T {
        act(&mut self.ledger(), &self.node.now().board)
    }

    fn system_call<T>(&self, act: impl FnOnce(&mut Ledger, &Board) -> Result<T, Errno>) -> io::Result<T> {
        self.node.now().accesses.system_calls += 1;
        Ok(self.with(act)?)
    }

    pub fn open_events(&self) -> Vec<OpenEvent> {
        let ledger = &self.ledger();
        let members =
            ledger.groups.values().flat_map(|group| group.members.iter().map(move |member| (group, member)));
        let show = |(group, member): (&schedule::Group, &schedule::Member)| OpenEvent {
            pmu: ledger.pmus[member.pmu].name.clone(),
            cpu: group.cpu,
            attributes: member.attributes,
            pinned: group.pinned,
            enabled: group.status == Status::Enabled,
        };
        members.map(show).collect()
    }

    /// Another program pins so many programmable counters of each PMU of a family, ahead of all others.
    pub fn hold(&self, family: &'static str, counters: usize) {
        self.with(|ledger, board| ledger.hold(board, family, counters));
    }

    /// Takes a family out of sysfs, as if its driver had never been loaded.
    pub fn unload(&self, family: &str) {
        self.ledger().unloaded.push(family.to_owned());
    }

    /// Opens fail with EMFILE while so many events are open.
    pub fn limit_descriptors(&self, most: usize) {
        self.ledger().descriptors_left = most;
    }

    pub(crate) fn hotplug(&self) {
        self.with(Ledger::hotplug);
    }

    pub(crate) fn file(&self, path: &str) -> Option<String> {
        let (name, rest) = path.strip_prefix(PMU_DIR)?.strip_prefix('/')?.split_once('/')?;
        self.with(|ledger, board| ledger.loaded().find(|pmu| pmu.name == name)?.file(board, rest))
    }

    pub(crate) fn list(&self, path: &str) -> Option<Vec<String>> {
        let path = path.strip_prefix(PMU_DIR)?.trim_matches('/');
        let (name, rest) = path.split_once('/').unwrap_or((path, ""));
        let mut names = self.with(|ledger, board| match name {
            "" => Some(ledger.loaded().map(|pmu| pmu.name.clone()).collect()),
            _ => ledger.loaded().find(|pmu| pmu.name == name)?.list(board, rest),
        })?;
        names.sort();
        Some(names)
    }
}

struct Descriptor {
    kernel: Kernel,
    id: u64,
    target: Target,
}

impl Perf for Kernel {
    fn open(&self, leader: &Attributes, target: Target, pinned: bool) -> io::Result<Box<dyn Group>> {
        let id = self.system_call(|ledger, board| ledger.open(board, leader, target, pinned))?;
        Ok(Box::new(Descriptor { kernel: self.clone(), id, target }))
    }
}

impl Group for Descriptor {
    fn add(&mut self, member: &Attributes) -> io::Result<()> {
        self.kernel.system_call(|ledger, board| ledger.add(board, self.id, member, self.target))
    }

    fn set_enabled(&mut self, enabled: bool) -> io::Result<()> {
        let status = if enabled { Status::Enabled } else { Status::Disabled };
        self.kernel.system_call(|ledger, board| ledger.set_status(board, self.id, status))
    }

    fn read(&mut self, words: &mut [u64]) -> io::Result<usize> {
        self.kernel.system_call(|ledger, board| match ledger.groups.get(&self.id).ok_or(Errno::EBADF)? {
            group if group.status == Status::Failed => Ok(0),
            group => group.reading(&board.meter).try_fold(0, |filled, word| {
                *words.get_mut(filled).ok_or(Errno::ENOSPC)? = word;
                Ok(filled + 1)
            }),
        })
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        self.kernel.with(|ledger, board| ledger.close(board, self.id));
    }
}
