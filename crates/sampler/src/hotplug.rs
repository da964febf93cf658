//! Notices CPUs that go offline or come online, and a node that was suspended.

use std::{
    collections::BTreeMap,
    io,
    time::{Duration, Instant},
};

use hwtally_hw::{Access, Device, Machine, Origin, clock, topology};
use hwtally_model::{CpuList, Topology};

use crate::accumulator::Pass;

/// The kernel's list of CPUs fits in a page.
const PAGE: usize = 4096;
/// On the live machine, fast ticks look for hotplug no more often than this.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);
const SHORTEST_SUSPEND: Duration = Duration::from_millis(200);

pub struct HotplugWatch {
    is_live: bool,
    online_file: Box<dyn Device>,
    buffer: Vec<u8>,
    /// The text of `online_file` when it was last read.
    seen: Vec<u8>,
    last_look: Instant,
    pub online: CpuList,
    time_suspended: Duration,
}

impl HotplugWatch {
    pub fn new(machine: &dyn Machine, topology: &Topology) -> io::Result<Self> {
        let online: CpuList = topology.cpus.iter().map(|cpu| cpu.id).collect();
        Ok(HotplugWatch {
            is_live: machine.origin() == Origin::Live,
            online_file: machine.open(&format!("{}/online", topology::CPU_DIR), Access::Read)?,
            buffer: vec![0; PAGE],
            seen: format!("{online}\n").into_bytes(),
            last_look: Instant::now(),
            online,
            time_suspended: clock::time_suspended(),
        })
    }

    /// Updates `online`, and returns whether it changed. At most one system call, and no allocation unless it did.
    pub fn look(&mut self, pass: Pass) -> bool {
        if self.is_live && pass != Pass::Mark && self.last_look.elapsed() < LOOK_INTERVAL {
            return false;
        }
        self.last_look = Instant::now();
        let Ok(length) = self.online_file.read_at(&mut self.buffer, 0) else { return false };
        if self.buffer[..length] == self.seen {
            return false;
        }
        self.seen = self.buffer[..length].to_vec();
        let online: CpuList = String::from_utf8_lossy(&self.seen).parse().unwrap_or_default();
        let has_changed = !online.0.is_empty() && online != self.online;
        if has_changed {
            tracing::info!("the online CPUs are now {online}");
            self.online = online;
        }
        has_changed
    }

    /// Whether the node has been suspended since the last call, which resets its registers.
    pub fn woke_from_suspend(&mut self) -> bool {
        let now = if self.is_live { clock::time_suspended() } else { self.time_suspended };
        now.saturating_sub(std::mem::replace(&mut self.time_suspended, now)) > SHORTEST_SUSPEND
    }

    /// Gives their places to the CPUs that are online for the first time. An offline CPU keeps its own.
    pub fn place_new_cpus(&self, machine: &dyn Machine, known: &mut Topology) {
        if self.online.iter().any(|cpu| known.cpu(cpu).is_none())
            && let Ok(mut now) = topology::discover(machine)
        {
            // An L3 cache keeps its first number, although a lower CPU of it may have come online.
            let numbers: BTreeMap<_, _> =
                known.cpus.iter().filter_map(|cpu| Some((now.cpu(cpu.id)?.l3?, cpu.l3?))).collect();
            for l3 in now.cpus.iter_mut().filter_map(|cpu| cpu.l3.as_mut()) {
                *l3 = numbers.get(l3).copied().unwrap_or(*l3);
            }
            let offline: Vec<_> =
                known.cpus.iter().filter(|cpu| now.cpu(cpu.id).is_none()).copied().collect();
            now.cpus.extend(offline);
            now.cpus.sort_by_key(|cpu| cpu.id);
            now.unplaced.retain(|&id| known.cpu(id).is_none());
            *known = now;
        }
    }
}
