//! Memory in use, in each NUMA node and in all.

use std::io;

use hwtally_hw::{Machine, topology::value};
use hwtally_model::{Place, PlaceKind, Topology};

use super::look::{Look, Subsystem, nth_number};

const NUMA_NODES: &str = "sys/devices/system/node";
const POOLS: &str = "sys/kernel/mm/hugepages";
const KIB: f64 = 1024.0;

pub const MEMORY: Subsystem = Subsystem {
    path: NUMA_NODES,
    lacks: "and /proc/meminfo do not have this figure",
    events: &[("memory.used", KIB), ("numa.used", KIB), ("thp.used", KIB), ("hugepages.used", KIB)],
    look,
};

/// The text of a `meminfo`. A NUMA node's has `Node N` before each name.
struct Meminfo(String);

impl Meminfo {
    fn kib(&self, name: &str) -> Option<u64> {
        let is_whole_word = |at: usize| {
            self.0[at + name.len()..].starts_with(':') && (at == 0 || self.0[..at].ends_with([' ', '\n']))
        };
        let (at, _) = self.0.match_indices(name).find(|&(at, _)| is_whole_word(at))?;
        nth_number(self.0[at + name.len() + 1..].lines().next()?, 0)
    }

    /// All that is neither free nor a cache that the kernel can drop. Shared memory and tmpfs are in the
    /// page cache, but cannot be dropped.
    fn used(&self) -> Option<u64> {
        let sum =
            |names: &[&str]| names.iter().filter_map(|name| self.kib(name)).fold(0, u64::saturating_add);
        let page_cache = self.kib("FilePages").unwrap_or_else(|| sum(&["Buffers", "Cached", "SwapCached"]));
        let caches = page_cache.saturating_sub(sum(&["Shmem"])).saturating_add(sum(&["SReclaimable"]));
        Some(self.kib("MemTotal")?.checked_sub(self.kib("MemFree")?)?.saturating_sub(caches))
    }
}

fn look(look: &mut Look<'_>) -> io::Result<()> {
    let mut total = Some(0_u64);
    let tables = tables(look.machine)?;
    for (numa, table) in &tables {
        let (place, used) = (numa_place(look.topology, *numa), table.used());
        look.report("numa.used", &place, used);
        // A table that lacks only this line is from a kernel without transparent huge pages.
        if used.is_none() || table.kib("AnonHugePages").is_some() {
            look.report("thp.used", &place, table.kib("AnonHugePages"));
        }
        total = total.zip(used).and_then(|(total, used)| total.checked_add(used));
    }
    if !tables.is_empty() {
        look.report("memory.used", &Place::NODE, total);
    }
    if let Some(pools) = look.machine.list(POOLS).ok().filter(|pools| !pools.is_empty()) {
        let add = |sum: u64, pool: &String| sum.checked_add(used_of_pool(look.machine, pool)?);
        let used = pools.iter().try_fold(0, add);
        look.report("hugepages.used", &Place::NODE, used);
    }
    Ok(())
}

/// The number and table of each NUMA node that has memory. Without NUMA, the whole node is number 0.
fn tables(machine: &dyn Machine) -> io::Result<Vec<(u32, Meminfo)>> {
    let names = machine.list(NUMA_NODES).unwrap_or_default();
    let read = |name: &String| {
        let numa = name.strip_prefix("node")?.parse().ok()?;
        Some((numa, Meminfo(machine.text(&format!("{NUMA_NODES}/{name}/meminfo")).unwrap_or_default())))
    };
    let mut tables: Vec<_> = names.iter().filter_map(read).collect();
    if tables.iter().all(|(_, table)| table.0.is_empty()) {
        let whole = Meminfo(machine.text("proc/meminfo")?);
        tables = Vec::from_iter(whole.used().map(|_| (0, whole)));
    }
    tables.retain(|(_, table)| table.kib("MemTotal") != Some(0));
    Ok(tables)
}

/// A NUMA node has a socket if it has CPUs, and all are on one.
fn numa_place(topology: &Topology, numa: u32) -> Place {
    let mut sockets = topology.cpus.iter().filter(|cpu| cpu.numa_node == Some(numa)).map(|cpu| cpu.socket);
    let socket = sockets.next().filter(|&first| sockets.all(|socket| socket == first));
    Place { socket, numa: Some(numa), index: Some(numa), ..Place::of_kind(PlaceKind::Numa) }
}

/// The KiB in use of a pool such as `hugepages-2048kB`.
fn used_of_pool(machine: &dyn Machine, pool: &str) -> Option<u64> {
    let size: u64 = pool.strip_prefix("hugepages-")?.strip_suffix("kB")?.parse().ok()?;
    let pages = |file| value::<u64>(machine, &format!("{POOLS}/{pool}/{file}")).ok();
    match pages("nr_hugepages")? {
        0 => Some(0),
        all => all.saturating_sub(pages("free_hugepages")?).checked_mul(size),
    }
}
