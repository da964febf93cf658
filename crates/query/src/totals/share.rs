//! Gives a scope its share of what it used together with others, over a time in which no job came or went.
//!
//! Each share is a part of a whole that is the same for every job, so the shares never add up to more.

use std::collections::{BTreeMap, HashMap};

use hwtally_model::{CpuList, Dimension, Flag, Kind, PlaceKind, Series, Unit, Window, WindowId};
use hwtally_store::Tally;

use super::{Totals, tenants::Tenant};
use crate::scope::{Scope, ScopeKind};

/// The rules for a socket's counts, best first: the events that weigh each CPU, and the flag that names the rule.
const BY_MISSES: [(&[&str], Flag); 2] =
    [(&["LONGEST_LAT_CACHE.MISS"], Flag::SHARE_BY_MISSES), (&["cache-misses"], Flag::SHARE_BY_MISSES)];
const BY_WORK: [(&[&str], Flag); 5] = [
    (&["CPU_CLK_UNHALTED.THREAD"], Flag::SHARE_BY_CYCLES),
    (&["LS_NOT_HALTED_CYC"], Flag::SHARE_BY_CYCLES),
    (&["cycles"], Flag::SHARE_BY_CYCLES),
    (&["APERF"], Flag::SHARE_BY_CYCLES),
    (BUSY_TIMES, Flag::SHARE_BY_BUSY_TIME),
];
const BUSY_TIMES: &[&str] = &["cpu.user", "cpu.system", "cpu.irq"];

/// The part of each of a scope's CPUs that was its own, and the rule if that is not all of it.
type CpuShares = BTreeMap<u32, (f64, Option<Flag>)>;

/// Whether a series of a socket or the node adds up what jobs used. Clocks, temperatures and limits hold for all.
pub(super) fn is_divisible(series: &Series) -> bool {
    let name = series.standard_name.as_deref().unwrap_or_default().to_ascii_uppercase();
    match (series.kind, series.quantity.dimension) {
        (_, Dimension::Energy | Dimension::Power) => true,
        (Kind::Counter, Dimension::Count | Dimension::Data) => {
            !matches!(series.unit, Unit::Pcu | Unit::Ubox | Unit::Package)
                && !["CLOCKTICKS", "CYCLES"]
                    .iter()
                    .any(|clock| name.ends_with(clock) || name.contains("_CLOCKTICKS"))
        }
        _ => false,
    }
}

/// The window of the job whose own series are those of `scope`.
pub(super) fn own_job(scope: &Scope, window: Option<&Window>, is_narrowed: bool) -> Option<WindowId> {
    let window = window.filter(|_| scope.kind != ScopeKind::Node && !is_narrowed)?;
    Some(window.job_window().unwrap_or(window.id))
}

impl Totals {
    /// Cuts the tallies down to the share of `scope`, which is that of `window` or a part of it. Returns whether
    /// it had each of its sockets to itself.
    pub(super) fn keep_share(
        &mut self,
        scope: &Scope,
        window: Option<&Window>,
        job: Option<WindowId>,
        tenants: &[&Tenant],
    ) -> bool {
        let (header, offline) = (self.header.clone(), self.offline_cpus());
        let cpus = self.cpu_shares(scope, window, tenants, &offline);
        let is_crowded = cpus.values().any(|(_, rule)| rule.is_some());
        let mut socket_shares = HashMap::new();
        let mut kept: Vec<(usize, f64, Flag)> = Vec::new();
        for (at, series) in header.series.iter().enumerate().filter(|(_, it)| it.place.window.is_none()) {
            let gpu_holders = || tenants.iter().filter(|it| it.window.has_gpu(series) == Some(true)).count();
            match series.place.cpu_id() {
                Some(cpu) => {
                    let rule = cpus.get(&cpu).and_then(|&(share, rule)| Some((share, rule?)));
                    let is_core_shared =
                        || series.counts_whole_core() && self.shares_core(cpu, &cpus, &offline);
                    let rule = rule.or_else(|| is_core_shared().then_some((1.0, Flag::CORE_SHARED)));
                    kept.extend(rule.map(|(share, rule)| (at, share, rule)));
                }
                None if !is_divisible(series) && series.unit != Unit::Gpu => {}
                None if window.and_then(|it| it.has_gpu(series)).is_some() => {
                    let share = if is_divisible(series) { 1.0 / gpu_holders() as f64 } else { 1.0 };
                    kept.extend((gpu_holders() > 1).then_some((at, share, Flag::EQUAL_SHARE)));
                }
                None if matches!(series.place.kind, PlaceKind::Process | PlaceKind::Thread) => {}
                None => {
                    let (socket, is_traffic) = (series.place.socket, is_traffic(series));
                    let find = || self.socket_share(socket, is_traffic, &cpus, &offline);
                    let share = *socket_shares.entry((socket, is_traffic)).or_insert_with(find);
                    kept.extend(share.map(|(share, rule)| (at, share, rule)));
                }
            }
        }
        kept.into_iter().for_each(|(at, share, rule)| self.sum.tallies[at].keep_share(share, rule));
        job.into_iter().for_each(|job| self.choose_cpus_or_cgroup(job, is_crowded));
        let mut sockets = cpus.keys().filter_map(|&cpu| Some(header.topology.cpu(cpu)?.socket));
        sockets.all(|socket| socket_shares.get(&(Some(socket), true)).is_some_and(Option::is_none))
    }

    fn cpu_shares(
        &self,
        scope: &Scope,
        window: Option<&Window>,
        tenants: &[&Tenant],
        offline: &CpuList,
    ) -> CpuShares {
        let topology = &self.header.topology;
        let all = topology.cpus.iter().map(|cpu| cpu.id).chain(topology.unplaced.iter().copied());
        let all: Vec<u32> = all.filter(|&cpu| !offline.contains(cpu)).collect();
        let own = tenants.iter().position(|it| window.is_some_and(|window| it.is_job_of(window)));
        let times: Vec<Option<f64>> = tenants.iter().map(|it| self.cpu_time_of(it.window.id)).collect();
        // The CPU time that each job spent on one of its CPUs, if it spread that evenly.
        let load =
            |at: usize| Some(times[at]? / all.iter().filter(|&&cpu| tenants[at].has_cpu(cpu)).count() as f64);
        let loads: Vec<Option<f64>> = (0..tenants.len()).map(load).collect();
        // A job that may run anywhere is also beside all that runs outside any job.
        let busy = self.weights(None, BUSY_TIMES).map(|busy| busy.values().sum::<f64>());
        let outside =
            busy.map(|busy| (busy - times.iter().flatten().sum::<f64>()).max(0.0) / all.len() as f64);
        let share = |cpu: u32| {
            let there = || (0..tenants.len()).filter(|&at| tenants[at].has_cpu(cpu));
            let is_open_to_all = there().any(|at| tenants[at].cpus.is_none());
            let Some(own) = own.filter(|&own| tenants[own].has_cpu(cpu)) else {
                return (1.0, scope.cpus.is_none().then_some(Flag::EQUAL_SHARE));
            };
            if there().count() == 1 && !is_open_to_all {
                return (1.0, None);
            }
            let whole =
                there().map(|at| loads[at]).chain(is_open_to_all.then_some(outside)).sum::<Option<f64>>();
            match loads[own].zip(whole.filter(|&whole| whole > 0.0)) {
                Some((own, whole)) => (own / whole, Some(Flag::SHARE_BY_CPU_TIME)),
                None => (1.0 / there().count() as f64, Some(Flag::EQUAL_SHARE)),
            }
        };
        all.iter().filter(|&&cpu| scope.has_cpu(cpu)).map(|&cpu| (cpu, share(cpu))).collect()
    }

    fn cpu_time_of(&self, job: WindowId) -> Option<f64> {
        let is_it = |it: &Series| it.place.window == Some(job) && it.label == "cgroup.cpu_time";
        let at = self.header.series.iter().position(is_it).filter(|&at| self.sum.tallies[at].has_value())?;
        Some(self.sum.tallies[at].count as f64 * self.header.series[at].scale)
    }

    fn shares_core(&self, cpu: u32, own: &CpuShares, offline: &CpuList) -> bool {
        let topology = &self.header.topology;
        let core = |cpu: &hwtally_model::Cpu| (cpu.socket, cpu.die, cpu.core);
        let mut siblings = topology.cpus.iter().filter(|it| Some(core(it)) == topology.cpu(cpu).map(core));
        siblings.any(|it| !offline.contains(it.id) && own.get(&it.id).is_none_or(|(_, rule)| rule.is_some()))
    }

    /// The share of a socket, or of the node, and its rule. `None` if the scope had it all to itself.
    fn socket_share(
        &self,
        socket: Option<u32>,
        is_traffic: bool,
        own: &CpuShares,
        offline: &CpuList,
    ) -> Option<(f64, Flag)> {
        let topology = &self.header.topology;
        let placed =
            topology.cpus.iter().filter(|cpu| socket.is_none_or(|it| it == cpu.socket)).map(|cpu| cpu.id);
        let mut present =
            placed.clone().chain(topology.unplaced.iter().copied()).filter(|&cpu| !offline.contains(cpu));
        if present.all(|cpu| own.get(&cpu).is_some_and(|(_, rule)| rule.is_none())) {
            return None;
        }
        let mut rules = BY_MISSES.iter().filter(|_| is_traffic).chain(&BY_WORK);
        let (weights, rule) = rules
            .find_map(|&(events, rule)| Some((self.weights(socket, events)?, rule)))
            .unwrap_or_else(|| {
                (
                    placed.filter(|&cpu| !offline.contains(cpu)).map(|cpu| (cpu, 1.0)).collect(),
                    Flag::SHARE_BY_CPUS,
                )
            });
        let own_weight: f64 = weights.iter().filter_map(|(cpu, weight)| Some(own.get(cpu)?.0 * weight)).sum();
        Some((own_weight / weights.values().sum::<f64>().max(f64::MIN_POSITIVE), rule))
    }

    /// The sum of `events` on each CPU of a socket, unless some CPU lacks a count or all are 0.
    fn weights(&self, socket: Option<u32>, events: &[&str]) -> Option<BTreeMap<u32, f64>> {
        let mut weights = BTreeMap::new();
        for (series, tally) in self.header.series.iter().zip(&self.sum.tallies) {
            let is_wanted = socket.is_none_or(|socket| series.place.socket == Some(socket))
                && series.standard_name.as_deref().is_some_and(|name| events.contains(&name));
            let Some(cpu) = series.place.cpu_id().filter(|_| is_wanted) else { continue };
            let accounted =
                tally.intervals + tally.extras().rotated_intervals + tally.extras().absent_intervals;
            let is_whole =
                accounted >= self.sum.sampled_intervals() || tally.flags.iter().any(|it| it == Flag::HOTPLUG);
            is_whole.then_some(())?;
            *weights.entry(cpu).or_insert(0.0) += tally.count as f64 * series.scale;
        }
        (weights.values().sum::<f64>() > 0.0).then_some(weights)
    }

    /// Where an event was counted both on the CPUs and for the job's cgroup, leaves one count and makes the
    /// other 0. The CPUs' share makes up for any time before the cgroup's count began.
    fn choose_cpus_or_cgroup(&mut self, job: WindowId, is_crowded: bool) {
        let (header, intervals) = (self.header.clone(), self.sum.sampled_intervals());
        let zero = Tally { ticks: self.sum.ticks, intervals, ..Tally::default() };
        let of_cgroup = |(_, it): &(usize, &Series)| it.place.window == Some(job) && it.unit != Unit::Cgroup;
        for (at, copy) in header.series.iter().enumerate().filter(of_cgroup) {
            let is_original = |it: &Series| {
                it.place.kind == PlaceKind::Cpu
                    && it.place.socket == copy.place.socket
                    && it.unavailable.is_none()
                    && it.is_same_event(copy)
            };
            let originals: Vec<usize> =
                (0..header.series.len()).filter(|&at| is_original(&header.series[at])).collect();
            let tally = &mut self.sum.tallies[at];
            if originals.is_empty() {
                continue;
            } else if !is_crowded {
                *tally = zero.clone();
                continue;
            }
            tally.extras_mut().absent_intervals += u64::from(tally.flags.remove(Flag::ADDED));
            let uncounted = tally.extras().absent_intervals as f64 / intervals.max(1) as f64;
            for original in originals {
                match &mut self.sum.tallies[original] {
                    tally if uncounted == 0.0 => *tally = zero.clone(),
                    tally => tally.count = (tally.count as f64 * uncounted) as u128,
                }
            }
        }
    }
}

/// Whether it follows the traffic beyond the cores' caches more than the cores' work.
fn is_traffic(series: &Series) -> bool {
    !matches!(series.unit, Unit::Rapl | Unit::Power) || series.standard_name.as_deref() == Some("DRAM_ENERGY")
}
