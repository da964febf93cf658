//! A cgroup's own accounts: CPU time, memory, I/O and stalls.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use hwtally_hw::cgroup::Cgroup;
use hwtally_model::{Backend, Flag, Kind, Place, Quantity, Series, Unit};

use crate::source::{RawSeries, Readings, Source};

const PEAK: &str = "cgroup.memory_peak";
/// `io.stat` has a line for each disk, and is the longest.
const LONGEST_FILE: usize = 32 << 10;

/// A file, how to find the figure in it, and why that is only an estimate.
type Origin = (&'static str, fn(&str) -> Option<u64>, Option<&'static str>);

/// Each with its files in cgroup v2 and in v1. Times are in nanoseconds.
#[rustfmt::skip]
const FIGURES: [(&str, Kind, Quantity, &[Origin]); 9] = [
    ("cgroup.cpu_time", Kind::Counter, Quantity::SUMMED_TIME, &[
        ("cpu.stat", |text| keyed(text, "usage_usec")?.checked_mul(1000), None),
        ("cpuacct.usage", plain, None),
    ]),
    ("cgroup.memory_used", Kind::Gauge, Quantity::BYTES, &[
        ("memory.stat", |text| keyed(text, "anon")?.checked_add(keyed(text, "shmem")?), None),
        ("memory.stat", |text| keyed(text, "total_rss")?.checked_add(keyed(text, "total_shmem")?), None),
    ]),
    (PEAK, Kind::Gauge, Quantity::BYTES, &[("memory.peak", plain, None), ("memory.max_usage_in_bytes", plain, None)]),
    ("cgroup.oom_kills", Kind::Counter, Quantity::EVENTS, &[
        ("memory.events", |text| keyed(text, "oom_kill"), None),
        ("memory.oom_control", |text| keyed(text, "oom_kill"), Some("cgroup v1 leaves out the cgroups within it")),
    ]),
    ("cgroup.read", Kind::Counter, Quantity::BYTES, &[
        ("io.stat", |text| of_disks(text, "rbytes="), None),
        (BLKIO, |text| of_disks(text, "Read "), None),
    ]),
    ("cgroup.written", Kind::Counter, Quantity::BYTES, &[
        ("io.stat", |text| of_disks(text, "wbytes="), None),
        (BLKIO, |text| of_disks(text, "Write "), Some("cgroup v1 leaves out writes through the page cache")),
    ]),
    ("cgroup.cpu_pressure", Kind::Counter, STALLS, &[("cpu.pressure", stalled, None)]),
    ("cgroup.memory_pressure", Kind::Counter, STALLS, &[("memory.pressure", stalled, None)]),
    ("cgroup.io_pressure", Kind::Counter, STALLS, &[("io.pressure", stalled, None)]),
];
const BLKIO: &str = "blkio.throttle.io_service_bytes_recursive";
/// The kernel weighs stalls by timer ticks.
const STALLS: Quantity = Quantity::SUMMED_TIME.in_steps_of(0.01);

fn plain(text: &str) -> Option<u64> {
    text.split_ascii_whitespace().next()?.parse().ok()
}

fn keyed(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| plain(line.strip_prefix(key)?.strip_prefix(' ')?))
}

/// The first line is that of `some` task.
fn stalled(text: &str) -> Option<u64> {
    plain(text.split_once("total=")?.1)?.checked_mul(1000)
}

/// The sum over the real disks. A RAID or a volume would count the same bytes again.
fn of_disks(text: &str, key: &str) -> Option<u64> {
    let bytes = text.lines().filter_map(|line| {
        let (disk, figures) = line.split_once(' ')?;
        let bytes = plain(figures.split_once(key)?.1)?;
        Path::new("/sys/dev/block").join(disk).join("device").exists().then_some(bytes)
    });
    Some(bytes.fold(0, u64::wrapping_add))
}

struct Figure {
    series: Series,
    path: PathBuf,
    find: fn(&str) -> Option<u64>,
    /// `None` while the cgroup is gone.
    file: Option<File>,
    /// What the file said last, or before the window. Only what it rises by is the window's.
    last: u64,
}

impl Figure {
    fn look(&mut self, buffer: &mut [u8]) -> Option<u64> {
        let file = self.file.take().or_else(|| File::open(&self.path).ok())?;
        let length = file.read_at(buffer, 0).ok()?;
        self.file = Some(file);
        (self.find)(str::from_utf8(&buffer[..length]).ok()?)
    }
}

pub struct CgroupFiles {
    figures: Vec<Figure>,
    /// It says whether a cgroup of v2 has any process.
    events: PathBuf,
    /// The last reading found no process in it, and so was final.
    was_empty: bool,
    totals: Vec<u64>,
    buffer: Vec<u8>,
}

impl CgroupFiles {
    /// All of the accounts of a cgroup that `is_new` are counted; of another, what they rise by from now on.
    pub fn open(cgroup: &Cgroup, is_new: bool, place: &Place) -> CgroupFiles {
        let mut buffer = vec![0; LONGEST_FILE];
        let figure = |(name, kind, quantity, origins): (&str, Kind, Quantity, &[Origin])| {
            let mut files =
                origins.iter().flat_map(|it| cgroup.folders().iter().map(move |folder| (folder, it)));
            files.find_map(|(folder, &(file, find, caveat))| {
                let series = Series {
                    kind,
                    quantity,
                    place: place.clone(),
                    scale: if quantity.dimension == Quantity::SUMMED_TIME.dimension { 1e-9 } else { 1.0 },
                    encoding: file.into(),
                    caveat: caveat.map(String::from),
                    ..Series::counter(Unit::Cgroup, name, Backend::Files)
                };
                let mut figure = Figure { series, path: folder.join(file), find, file: None, last: 0 };
                let now = figure.look(&mut buffer)?;
                Some(Figure { last: if is_new { 0 } else { now }, ..figure })
            })
        };
        let figures: Vec<Figure> = FIGURES.into_iter().filter_map(figure).collect();
        let (events, totals) = (cgroup.path().join("cgroup.events"), vec![0; figures.len()]);
        CgroupFiles { figures, events, was_empty: false, totals, buffer }
    }
}

impl Source for CgroupFiles {
    fn raw_series(&self) -> Vec<RawSeries> {
        self.figures
            .iter()
            .map(|it| RawSeries { series: it.series.clone(), max_rate: f64::INFINITY })
            .collect()
    }

    fn read(&mut self, readings: Readings<'_>) {
        // This comes first, so that the figures of an empty cgroup are its last.
        if let Ok(events) = fs::read_to_string(&self.events) {
            self.was_empty = keyed(&events, "populated") == Some(0);
        }
        for ((figure, total), flag) in self.figures.iter_mut().zip(&mut self.totals).zip(readings.flags) {
            let (kind, is_peak) = (figure.series.kind, figure.series.label == PEAK);
            match figure.look(&mut self.buffer) {
                // A peak that has not risen was reached before the window.
                Some(now) if is_peak => *total = if now > figure.last { now.max(*total) } else { *total },
                Some(now) if kind == Kind::Gauge => *total = now,
                Some(now) => {
                    *total = total.wrapping_add(now.saturating_sub(std::mem::replace(&mut figure.last, now)))
                }
                None if figure.file.is_some() => *flag = Flag::READ_FAILED,
                None if kind == Kind::Gauge && !is_peak => *total = 0,
                // A scheduler makes the cgroup anew for the job's next step.
                None => (figure.last, *flag) = (0, if self.was_empty { Flag::OK } else { Flag::CGROUP_GONE }),
            }
        }
        readings.raw.copy_from_slice(&self.totals);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_found_by_their_whole_keys() {
        assert_eq!(keyed("anon_thp 2\nanon 7\n", "anon"), Some(7));
        assert_eq!(keyed("oom_kill_disable 0\nunder_oom 0\noom_kill 3\n", "oom_kill"), Some(3));
        assert_eq!(keyed("nr_periods 0\n", "usage_usec"), None);
        assert_eq!(stalled("some avg10=0.00 total=12\nfull avg10=0.00 total=5\n"), Some(12_000));
        assert_eq!(of_disks("4095:99 rbytes=8 wbytes=1\nTotal 9\n", "rbytes="), Some(0));
    }
}
