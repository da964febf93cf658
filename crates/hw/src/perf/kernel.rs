//! The running kernel's perf events.
#![allow(unsafe_code)]

use std::{
    io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
};

use nix::{errno::Errno, libc};
use perf_event_open_sys::{
    bindings::{
        PERF_FLAG_FD_CLOEXEC, PERF_FLAG_PID_CGROUP, PERF_FORMAT_GROUP, PERF_FORMAT_TOTAL_TIME_ENABLED,
        PERF_FORMAT_TOTAL_TIME_RUNNING, perf_event_attr,
    },
    ioctls, perf_event_open,
};

use super::{Attributes, Group, Perf, Target};

/// The running kernel.
pub struct Kernel;

struct Descriptors {
    target: Target,
    // Members close first, or the kernel would start each of them as a group of its own.
    members: Vec<OwnedFd>,
    leader: OwnedFd,
}

pub(super) fn describe(event: &Attributes) -> perf_event_attr {
    let mut attr = perf_event_attr {
        type_: event.kind,
        size: size_of::<perf_event_attr>() as u32,
        config: event.config[0],
        read_format: (PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)
            .into(),
        ..Default::default()
    };
    attr.__bindgen_anon_3.config1 = event.config[1];
    attr.__bindgen_anon_4.config2 = event.config[2];
    attr.set_exclude_user(event.exclude_user.into());
    attr.set_exclude_kernel(event.exclude_kernel.into());
    attr
}

/// The process 0 is the calling thread alone.
pub(super) fn open(
    mut attr: perf_event_attr,
    target: Target,
    leader: Option<&OwnedFd>,
) -> io::Result<OwnedFd> {
    let (pid, cpu, flags) = match target {
        Target::Cpu(cpu) => (-1, cpu as i32, 0),
        Target::Process(pid) => (pid, -1, 0),
        Target::Cgroup { folder, cpu } => (folder, cpu as i32, PERF_FLAG_PID_CGROUP),
    };
    let flags = flags | PERF_FLAG_FD_CLOEXEC;
    attr.set_inherit((cpu < 0 && pid != 0).into());
    let leader = leader.map_or(-1, AsRawFd::as_raw_fd);
    // SAFETY: `attr` is a whole, initialised structure of the size that it states.
    let descriptor = Errno::result(unsafe { perf_event_open(&mut attr, pid, cpu, leader, flags.into()) })?;
    // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}

impl Perf for Kernel {
    fn open(&self, leader: &Attributes, target: Target, pinned: bool) -> io::Result<Box<dyn Group>> {
        let mut attr = describe(leader);
        attr.set_disabled(1);
        // Arm's driver leaves a disabled leader out when it checks that a group fits, and so accepts a group
        // that can never run. It counts the leader if this bit is set, which does nothing else on a CPU.
        attr.set_enable_on_exec((!matches!(target, Target::Process(_))).into());
        attr.set_pinned(pinned.into());
        Ok(Box::new(Descriptors { target, members: Vec::new(), leader: open(attr, target, None)? }))
    }
}

impl Group for Descriptors {
    fn add(&mut self, member: &Attributes) -> io::Result<()> {
        self.members.push(open(describe(member), self.target, Some(&self.leader))?);
        Ok(())
    }

    fn set_enabled(&mut self, enabled: bool) -> io::Result<()> {
        let switch = if enabled { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: both requests take a perf descriptor and a plain number, and touch none of our memory.
        Errno::result(unsafe { switch(self.leader.as_raw_fd(), 0) })?;
        Ok(())
    }

    fn read(&mut self, words: &mut [u64]) -> io::Result<usize> {
        read(&self.leader, words)
    }
}

pub(super) fn read(leader: &OwnedFd, words: &mut [u64]) -> io::Result<usize> {
    // SAFETY: the kernel writes no more bytes than `words` has, and any bytes make valid words.
    let bytes = unsafe { libc::read(leader.as_raw_fd(), words.as_mut_ptr().cast(), size_of_val(words)) };
    Ok(Errno::result(bytes)? as usize / size_of::<u64>())
}
