//! Which CPUs a workload's threads get.

use std::collections::BTreeSet;

use hwtally_hw::{Host, clock, topology};
use hwtally_model::{Cpu, CpuList, Topology};

use crate::error::Error;

/// The CPUs that may be used, in the order in which threads take them: every core, socket by socket,
/// and only then their siblings.
#[derive(Clone, Debug)]
pub struct Cpus {
    order: Vec<Cpu>,
    /// One for each CPU that the user listed, or else one for each core.
    pub default_threads: usize,
}

impl Cpus {
    /// Those listed, or all on which this thread may run.
    pub fn choose(listed: Option<&CpuList>) -> Result<Cpus, Error> {
        Cpus::among(&topology::discover(&Host::live())?, &clock::allowed_cpus()?, listed)
    }

    fn among(topology: &Topology, allowed: &CpuList, listed: Option<&CpuList>) -> Result<Cpus, Error> {
        let wanted = listed.unwrap_or(allowed);
        let mut usable: Vec<Cpu> =
            topology.cpus.iter().filter(|cpu| wanted.contains(cpu.id)).copied().collect();
        if usable.is_empty() || !wanted.0.is_subset(&allowed.0) {
            return Err(Error::Options(format!("cannot run on CPUs `{wanted}`; choose from {allowed}")));
        }
        usable.sort_by_key(|cpu| (cpu.socket, cpu.id));
        let mut cores = BTreeSet::new();
        let (mut order, siblings): (Vec<_>, Vec<_>) =
            usable.into_iter().partition(|cpu| cores.insert((cpu.socket, cpu.core)));
        order.extend(siblings);
        Ok(Cpus { default_threads: if listed.is_some() { order.len() } else { cores.len() }, order })
    }

    pub(crate) fn first(&self) -> u32 {
        self.order[0].id
    }

    pub(crate) fn take(&self, threads: usize) -> Result<Vec<u32>, Error> {
        match self.order.get(..threads) {
            Some(cpus) if threads > 0 => Ok(cpus.iter().map(|cpu| cpu.id).collect()),
            _ => Err(Error::Options(format!(
                "cannot pin {threads} threads to a CPU each; choose from 1 to {}",
                self.order.len()
            ))),
        }
    }

    /// Two hardware threads of one core.
    pub fn siblings(&self) -> Option<(u32, u32)> {
        self.order.iter().enumerate().find_map(|(at, cpu)| {
            let shares_core = |other: &&Cpu| (other.socket, other.core) == (cpu.socket, cpu.core);
            Some((self.order[..at].iter().find(shares_core)?.id, cpu.id))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two interleaved sockets of two cores, each with two hardware threads.
    fn among(allowed: &str, listed: Option<&str>) -> Result<Cpus, Error> {
        let cpu = |id| Cpu { id, socket: id % 2, core: id / 2 % 2, l3: None, numa_node: None, die: 0 };
        let topology = Topology { cpus: (0..8).map(cpu).collect(), ..Topology::default() };
        Cpus::among(&topology, &allowed.parse().unwrap(), listed.map(|list| list.parse().unwrap()).as_ref())
    }

    #[test]
    fn cores_fill_socket_by_socket_before_any_sibling() {
        let cpus = among("0-7", None).unwrap();
        assert_eq!(cpus.take(8).unwrap(), [0, 2, 1, 3, 4, 6, 5, 7]);
        assert_eq!((cpus.default_threads, cpus.siblings()), (4, Some((0, 4))));
    }

    #[test]
    fn listed_cpus_all_get_a_thread() {
        let cpus = among("0-7", Some("1,3,7")).unwrap();
        assert_eq!((cpus.default_threads, cpus.siblings()), (3, Some((3, 7))));
        assert_eq!(among("0-3", None).unwrap().siblings(), None);
    }

    #[test]
    fn cpus_outside_the_cpuset_and_too_many_threads_are_refused() {
        assert!(among("0-3", Some("3-4")).is_err() && among("0-3", Some("")).is_err());
        let cpus = among("0-3", None).unwrap();
        assert!(cpus.take(5).is_err() && cpus.take(0).is_err());
    }
}
