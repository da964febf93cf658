//! The kernel as the program under test and the test itself see it.

use std::{
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use hwtally_hw::perf::{Attributes, Group, PMU_DIR, Perf, Target};
use nix::errno::Errno;

use super::{
    group::{GroupMember, GroupStatus, KernelGroup, Opener, Priority},
    scheduler::GroupId,
    subsystem::Subsystem,
};
use crate::{devices::Shared, state::State};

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
    subsystem: Arc<Mutex<Subsystem>>,
}

impl Kernel {
    pub(crate) fn new(node: &Shared) -> Kernel {
        Kernel { node: node.clone(), subsystem: Arc::new(Mutex::new(Subsystem::new(&node.now().board))) }
    }

    fn subsystem(&self) -> MutexGuard<'_, Subsystem> {
        self.subsystem.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn with<T>(&self, act: impl FnOnce(&mut Subsystem, &mut State) -> T) -> T {
        act(&mut self.subsystem(), &mut self.node.now())
    }

    fn system_call<T>(
        &self,
        act: impl FnOnce(&mut Subsystem, &mut State) -> Result<T, Errno>,
    ) -> io::Result<T> {
        Ok(self.with(|subsystem, state| {
            state.accesses.system_calls += 1;
            act(subsystem, state)
        })?)
    }

    pub fn open_events(&self) -> Vec<OpenEvent> {
        let subsystem = &self.subsystem();
        let groups = subsystem.groups.values().filter(|group| group.opener == Opener::ProgramUnderTest);
        let members = groups.flat_map(|group| group.members.iter().map(move |member| (group, member)));
        let show = |(group, member): (&KernelGroup, &GroupMember)| OpenEvent {
            pmu: subsystem.pmus[member.pmu].name.clone(),
            cpu: group.cpu,
            attributes: member.attributes,
            pinned: group.priority == Priority::Pinned,
            enabled: group.status == GroupStatus::Enabled,
        };
        members.map(show).collect()
    }

    /// Another program pins so many programmable counters of each PMU of a family, ahead of all others.
    pub fn hold(&self, family: &'static str, counters: usize) {
        self.with(|subsystem, state| subsystem.hold(state, family, counters));
    }

    /// Takes a family out of sysfs, as if its driver had never been loaded.
    pub fn unload(&self, family: &str) {
        self.subsystem().unloaded.push(family.to_owned());
    }

    /// Takes out every family that programs counters, so that none but direct writers use them.
    pub fn unload_counter_drivers(&self) {
        let subsystem = &mut *self.subsystem();
        let drivers = subsystem.pmus.iter().map(|pmu| pmu.driver).filter(|driver| driver.unit().is_some());
        subsystem.unloaded.extend(drivers.map(|driver| driver.name.to_owned()));
    }

    /// The units whose counters the loaded drivers program, by the first word of their registers' names.
    pub fn driven_units(&self) -> std::collections::BTreeSet<&'static str> {
        self.subsystem().loaded().filter_map(|pmu| pmu.driver.unit()).collect()
    }

    /// Opens fail with EMFILE while so many events are open.
    pub fn limit_descriptors(&self, most: usize) {
        self.subsystem().descriptors_left = most;
    }

    pub(crate) fn hotplug(&self) {
        self.with(Subsystem::hotplug);
    }

    pub(crate) fn file(&self, path: &str) -> Option<String> {
        let (name, rest) = path.strip_prefix(PMU_DIR)?.strip_prefix('/')?.split_once('/')?;
        self.with(|subsystem, state| {
            subsystem.loaded().find(|pmu| pmu.name == name)?.file(&state.board, rest)
        })
    }

    pub(crate) fn list(&self, path: &str) -> Option<Vec<String>> {
        let path = path.strip_prefix(PMU_DIR)?.trim_matches('/');
        let (name, rest) = path.split_once('/').unwrap_or((path, ""));
        let mut names = self.with(|subsystem, state| match name {
            "" => Some(subsystem.loaded().map(|pmu| pmu.name.clone()).collect()),
            _ => subsystem.loaded().find(|pmu| pmu.name == name)?.list(&state.board, rest),
        })?;
        names.sort();
        Some(names)
    }
}

struct Descriptor {
    kernel: Kernel,
    id: GroupId,
}

impl Perf for Kernel {
    fn open(&self, leader: &Attributes, target: Target, pinned: bool) -> io::Result<Box<dyn Group>> {
        // A simulated node has no cgroups.
        if matches!(target, Target::Cgroup { .. }) {
            return Err(Errno::ENOENT.into());
        }
        let id = self.system_call(|subsystem, state| {
            subsystem.open(&state.board, leader, target, pinned, Opener::ProgramUnderTest)
        })?;
        Ok(Box::new(Descriptor { kernel: self.clone(), id }))
    }
}

impl Group for Descriptor {
    fn add(&mut self, member: &Attributes) -> io::Result<()> {
        self.kernel.system_call(|subsystem, state| subsystem.add(&state.board, self.id, member))
    }

    fn set_enabled(&mut self, enabled: bool) -> io::Result<()> {
        let status = if enabled { GroupStatus::Enabled } else { GroupStatus::Disabled };
        self.kernel.system_call(|subsystem, state| subsystem.set_status(state, self.id, status))
    }

    fn read(&mut self, words: &mut [u64]) -> io::Result<usize> {
        self.kernel.system_call(|subsystem, state| {
            subsystem.rotate(state, self.id);
            match subsystem.groups.get(&self.id).ok_or(Errno::EBADF)? {
                group if group.status == GroupStatus::Failed => Ok(0),
                group => group.reading(&state.board).try_fold(0, |filled, word| {
                    *words.get_mut(filled).ok_or(Errno::ENOSPC)? = word;
                    Ok(filled + 1)
                }),
            }
        })
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        self.kernel.with(|subsystem, state| subsystem.close(state, self.id));
    }
}
