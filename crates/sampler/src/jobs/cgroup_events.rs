//! Perf events of one cgroup. The kernel counts them on each CPU, and they are recorded for each socket.

use std::{fs::File, os::fd::AsRawFd};

use hwtally_events::Event;
use hwtally_hw::{cgroup::Cgroup, topology};
use hwtally_model::{CpuList, Flag, Place, Quantity, Series};

use crate::{
    perf::{self, PerfSource},
    source::{NodeContext, RawSeries, Readings, Source},
};

pub struct CgroupEvents {
    on_cpus: PerfSource,
    series: Vec<RawSeries>,
    /// For each series of `on_cpus`, the position of its sum.
    sums: Vec<usize>,
    raw: Vec<u64>,
    flags: Vec<Flag>,
    /// Whether the CPU of each was offline at the last read.
    is_offline: Vec<bool>,
    /// Events that are opened later name the cgroup by this descriptor too.
    _folder: File,
}

impl CgroupEvents {
    /// The events stay stopped until `resume`. The error says why none could be opened.
    pub fn open(
        node: &NodeContext,
        cgroup: &Cgroup,
        events: &[Event],
        place: &Place,
    ) -> Result<Self, String> {
        let mut why_not = format!("cannot open {}", cgroup.path().display());
        // Only one of the hierarchies has the controller for perf.
        for folder in cgroup.folders().iter().filter_map(|folder| File::open(folder).ok()) {
            let opened = perf::open_for_cgroup(node, folder.as_raw_fd(), events);
            match opened.source {
                Some(on_cpus) => return Ok(CgroupEvents::summing(node, on_cpus, place, folder)),
                None => why_not = opened.refused.into_iter().next().map_or(why_not, |(_, why)| why),
            }
        }
        Err(why_not)
    }

    fn summing(node: &NodeContext, on_cpus: PerfSource, place: &Place, folder: File) -> CgroupEvents {
        let mut series = Vec::<RawSeries>::new();
        let position = |RawSeries { series: of_cpu, .. }| {
            let place = Place { socket: of_cpu.place.socket, ..place.clone() };
            let known =
                series.iter().position(|it| it.series.is_same_event(&of_cpu) && it.series.place == place);
            known.unwrap_or_else(|| {
                let quantity = Quantity::of(of_cpu.quantity.dimension);
                let sum = Series { place, quantity, unavailable: None, ..of_cpu };
                series.push(RawSeries { series: sum, max_rate: f64::INFINITY });
                series.len() - 1
            })
        };
        let sums: Vec<usize> = on_cpus.raw_series().into_iter().map(position).collect();
        let online = topology::online(&*node.machine).unwrap_or_default();
        let is_offline = |it: &RawSeries| it.series.place.cpu_id().is_some_and(|cpu| !online.contains(cpu));
        let is_offline = on_cpus.raw_series().iter().map(is_offline).collect();
        let (raw, flags) = (vec![0; sums.len()], vec![Flag::OK; sums.len()]);
        CgroupEvents { on_cpus, series, sums, raw, flags, is_offline, _folder: folder }
    }
}

impl Source for CgroupEvents {
    fn raw_series(&self) -> Vec<RawSeries> {
        self.series.clone()
    }

    fn read(&mut self, Readings { raw, flags, exact }: Readings<'_>) {
        self.flags.fill(Flag::OK);
        self.on_cpus.read(Readings { raw: &mut self.raw, flags: &mut self.flags, exact });
        raw.fill(0);
        for (at, &sum) in self.sums.iter().enumerate() {
            raw[sum] = raw[sum].wrapping_add(self.raw[at]);
            let was_offline = std::mem::replace(&mut self.is_offline[at], self.flags[at] == Flag::OFFLINE);
            flags[sum] = flags[sum].worse(match (was_offline, self.flags[at]) {
                (true, Flag::OFFLINE) => Flag::OK,
                (true, _) | (_, Flag::OFFLINE) => Flag::HOTPLUG,
                (_, flag) => flag,
            });
        }
    }

    fn hotplug(&mut self, node: &NodeContext, online: &CpuList) {
        self.on_cpus.hotplug(node, online);
    }

    fn pause(&mut self) -> Result<(), String> {
        self.on_cpus.pause()
    }

    fn resume(&mut self) {
        self.on_cpus.resume();
    }
}
