//! The memory traffic of a job's own CPUs, from a monitor group of resctrl.
//!
//! The group is given CPUs and no tasks, so it takes none from another tool. A task in another tool's group
//! counts there wherever it runs, so beside such a group ours has no value.

use std::{
    collections::BTreeMap,
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use hwtally_hw::{Origin, topology::value};
use hwtally_model::{Backend, CpuList, Flag, Place, Quantity, Series, Unit};

use crate::source::{NodeContext, RawSeries, Readings, Source};

const MOUNT: &str = "sys/fs/resctrl";
const OURS: &str = "hwtally-";

pub struct Monitor {
    mount: PathBuf,
    group: PathBuf,
    cpus: CpuList,
    /// A series and a file for each L3 cache of those CPUs.
    caches: Vec<(Series, PathBuf)>,
}

impl Monitor {
    /// `None` where resctrl is not mounted, has no monitor to spare, or is in use for these CPUs.
    pub fn open(node: &NodeContext, cpus: &CpuList, place: &Place) -> Option<Monitor> {
        let machine = &*node.machine;
        let mount = PathBuf::from(machine.shown(MOUNT));
        let is_mounted =
            !matches!(machine.origin(), Origin::Simulated(_)) && mount.join("mon_groups").is_dir();
        if !is_mounted || has_rival(&mount, cpus) {
            return None;
        }
        let cache_of = |cpu: u32| {
            let cache: u32 =
                value(machine, &format!("sys/devices/system/cpu/cpu{cpu}/cache/index3/id")).ok()?;
            Some((cache, node.topology.cpu(cpu)?.socket))
        };
        let sockets: BTreeMap<u32, u32> = cpus.iter().map(cache_of).collect::<Option<_>>()?;
        let group = mount.join("mon_groups").join(format!("{OURS}{}", place.window?));
        let cache = |(cache, socket): (u32, u32)| {
            let series = Series {
                place: Place { socket: Some(socket), index: Some(cache), ..place.clone() },
                quantity: Quantity::BYTES,
                encoding: "mbm_total_bytes".into(),
                ..Series::counter(Unit::Cgroup, "resctrl.traffic", Backend::Files)
            };
            (series, group.join(format!("mon_data/mon_L3_{cache:02}/mbm_total_bytes")))
        };
        let caches = sockets.into_iter().map(cache).collect();
        // A daemon that was killed leaves its group behind.
        if fs::create_dir(&group).is_err_and(|error| error.kind() != ErrorKind::AlreadyExists) {
            return None;
        }
        let monitor = Monitor { mount, group, cpus: cpus.clone(), caches };
        fs::write(monitor.group.join("cpus_list"), format!("{cpus}\n")).ok()?;
        monitor.caches.iter().all(|(_, file)| file.exists()).then_some(monitor)
    }
}

/// Whether a group of another tool has any task, or one of these CPUs.
fn has_rival(mount: &Path, cpus: &CpuList) -> bool {
    let groups =
        [mount.to_owned(), mount.join("mon_groups")].into_iter().flat_map(fs::read_dir).flatten().flatten();
    groups.filter(|group| !group.file_name().to_string_lossy().starts_with(OURS)).any(|group| {
        let text = |file| fs::read_to_string(group.path().join(file)).unwrap_or_default();
        !text("tasks").trim().is_empty()
            || text("cpus_list").parse().is_ok_and(|theirs: CpuList| !theirs.0.is_disjoint(&cpus.0))
    })
}

impl Source for Monitor {
    fn raw_series(&self) -> Vec<RawSeries> {
        self.caches
            .iter()
            .map(|(series, _)| RawSeries { series: series.clone(), max_rate: f64::INFINITY })
            .collect()
    }

    fn read(&mut self, readings: Readings<'_>) {
        if has_rival(&self.mount, &self.cpus) {
            return readings.flags.fill(Flag::TAKEN_OVER);
        }
        for (((_, file), raw), flag) in self.caches.iter().zip(readings.raw).zip(readings.flags) {
            // The file says `Unavailable` or `Unassigned` while no counter follows the group.
            match fs::read_to_string(file).map(|text| text.trim().parse()) {
                Ok(Ok(bytes)) => *raw = bytes,
                Ok(Err(_)) => *flag = Flag::NOT_SCHEDULED,
                Err(_) => *flag = Flag::READ_FAILED,
            }
        }
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.group);
    }
}
