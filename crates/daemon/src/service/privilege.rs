//! Gives up what sampling, hotplug and restoring do not need.
//!
//! Capabilities belong to a thread, so all of this happens before the second thread starts.

use std::sync::Arc;

use anyhow::{Context, Result};
use caps::{CapSet, Capability, CapsHashSet};
use hwtally_hw::{Machine, Origin};
use hwtally_sampler::may_count_system_wide;
use nix::unistd::{Gid, getegid, geteuid, getgroups, setgroups};

use super::{kept_open::KeptOpen, syscalls};

/// A member of a group can hand its files to that group without any capability.
pub fn join(group: Gid) -> Result<()> {
    let mut groups = getgroups()?;
    if getegid() != group && !groups.contains(&group) {
        groups.push(group);
        setgroups(&groups).with_context(|| format!("cannot share files with group {group}: not a member"))?;
    }
    Ok(())
}

/// Returns the machine to use from now on.
pub fn confine(mut machine: Arc<dyn Machine>) -> Result<Arc<dyn Machine>> {
    let held = caps::read(None, CapSet::Effective)?;
    let mut needed = CapsHashSet::new();
    if !matches!(machine.origin(), Origin::Simulated(_)) {
        // The msr driver asks for it at each open, as when a CPU comes back online.
        needed.insert(Capability::CAP_SYS_RAWIO);
    }
    if !geteuid().is_root() {
        // The devices belong to root.
        needed.insert(Capability::CAP_DAC_OVERRIDE);
    }
    if machine.origin() == Origin::Live {
        needed.insert(Capability::CAP_PERFMON);
        if held.contains(&Capability::CAP_SYS_ADMIN) {
            machine = Arc::new(KeptOpen::pci_config(machine));
            if perf_needs_admin(&*machine, &(&held & &needed), &held)? {
                tracing::info!("keeping CAP_SYS_ADMIN: this kernel opens no perf event without it");
                needed.insert(Capability::CAP_SYS_ADMIN);
            }
        }
    }
    keep_only(&(&held & &needed), &held).context("cannot drop capabilities")?;
    syscalls::restrict().context("cannot install the system-call filter")?;
    Ok(machine)
}

/// True before Linux 5.8, and at Debian's `perf_event_paranoid` of 3.
fn perf_needs_admin(machine: &dyn Machine, fewer: &CapsHashSet, held: &CapsHashSet) -> Result<bool> {
    caps::set(None, CapSet::Effective, fewer)?;
    let refused = may_count_system_wide(machine).is_err();
    caps::set(None, CapSet::Effective, held)?;
    Ok(refused && may_count_system_wide(machine).is_ok())
}

fn keep_only(kept: &CapsHashSet, held: &CapsHashSet) -> Result<()> {
    if held.contains(&Capability::CAP_SETPCAP) {
        for &capability in caps::runtime::thread_all_supported().difference(kept) {
            caps::drop(None, CapSet::Bounding, capability)?;
        }
    }
    // Emptying the inheritable set empties the ambient one too.
    caps::clear(None, CapSet::Inheritable)?;
    caps::set(None, CapSet::Effective, kept)?;
    Ok(caps::set(None, CapSet::Permitted, kept)?)
}
