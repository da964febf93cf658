//! CPU times, context switches, and huge-page and NUMA counters, from the tables in procfs.

use std::io;

use hwtally_events::Event;
use hwtally_hw::{Access, Device};
use hwtally_model::{Backend, Dimension, Flag, Place};

use super::{file::unreadable, offer::Offer};
use crate::source::{NodeContext, RawSeries, Readings, Source};

const STAT: &str = "proc/stat";
const VMSTAT: &str = "proc/vmstat";
const MEMINFO: &str = "proc/meminfo";

/// Each CPU time, and a bit for each number of a `cpuN` line that it adds up.
const CPU_TIMES: [(&str, u8); 7] = [
    ("task-clock", 0b110_0111),
    ("cpu.user", 0b11),
    ("cpu.system", 1 << 2),
    ("cpu.idle", 1 << 3),
    ("cpu.iowait", 1 << 4),
    ("cpu.irq", 0b11 << 5),
    ("cpu.steal", 1 << 7),
];
/// `USER_HZ` is 100.
const SECONDS_A_TICK: f64 = 0.01;
/// The kernel moves time between idle and iowait after the fact, so either can dip by a tick or two.
const ROUNDING_TICKS: u64 = 2;

/// Each figure of the whole node, its file, and the first word of its line.
const FIGURES: [(&str, &str, &str); 12] = [
    ("context_switches", STAT, "ctxt"),
    ("interrupts", STAT, "intr"),
    ("vm.page_faults", VMSTAT, "pgfault"),
    ("vm.major_faults", VMSTAT, "pgmajfault"),
    ("vm.oom_kills", VMSTAT, "oom_kill"),
    ("thp.fault_alloc", VMSTAT, "thp_fault_alloc"),
    ("thp.fault_fallback", VMSTAT, "thp_fault_fallback"),
    ("thp.collapse_alloc", VMSTAT, "thp_collapse_alloc"),
    ("numa.hit", VMSTAT, "numa_hit"),
    ("numa.miss", VMSTAT, "numa_miss"),
    ("numa.migrated", VMSTAT, "numa_pages_migrated"),
    ("hugepages.free", MEMINFO, "HugePages_Free:"),
];

pub fn open(offer: &mut Offer<'_>) -> Vec<Box<dyn Source>> {
    [STAT, VMSTAT, MEMINFO].into_iter().filter_map(|path| open_table(offer, path)).collect()
}

fn open_table(offer: &mut Offer<'_>, path: &str) -> Option<Box<dyn Source>> {
    let node = offer.node;
    let mut file = None;
    let mut has_line = |word: &str| {
        let file = file.get_or_insert_with(|| TextFile::open(node, path)).as_ref().map_err(String::clone)?;
        let found = file.lines().any(|(first, _)| first == word);
        found.then_some(()).ok_or_else(|| format!("this kernel's {} has no {word}", node.machine.shown(path)))
    };
    let mut figures = Vec::new();
    for (name, numbers) in CPU_TIMES.into_iter().filter(|_| path == STAT) {
        figures.extend(offer.claim(name, |event| has_line("cpu").map(|()| cpu_times(node, event, numbers))));
    }
    for (name, _, word) in FIGURES.into_iter().filter(|&(_, file, _)| file == path) {
        figures.extend(offer.claim(name, |event| {
            has_line(word)?;
            let series = RawSeries::new(event, Place::NODE, Backend::Files, format!("/{path} {word}"));
            Ok(vec![(word.to_owned(), Figure { series, numbers: 1 })])
        }));
    }
    let (series, absences, by_cpu, by_word) = Default::default();
    let mut table = Table { file: file?.ok()?, series, absences, by_cpu, by_word };
    figures.into_iter().for_each(|(word, figure)| table.add(word, figure));
    (!table.series.is_empty()).then(|| Box::new(table) as Box<dyn Source>)
}

fn cpu_times(node: &NodeContext, event: &Event, numbers: u8) -> Vec<(String, Figure)> {
    let figure = |(cpu, socket)| {
        let series = RawSeries::new(event, Place::cpu(cpu, socket), Backend::Files, format!("/{STAT}"));
        (format!("cpu{cpu}"), Figure { series: series.scaled(SECONDS_A_TICK, Dimension::Time), numbers })
    };
    node.counted_cpus().map(figure).collect()
}

/// A file that is read whole, again and again, into one buffer.
struct TextFile {
    device: Box<dyn Device>,
    buffer: Vec<u8>,
    length: usize,
}

impl TextFile {
    fn open(node: &NodeContext, path: &str) -> Result<TextFile, String> {
        let opened = node.machine.open(path, Access::Read).and_then(|device| {
            let mut file = TextFile { device, buffer: vec![0; 16 << 10], length: 0 };
            file.refresh().map(|()| file)
        });
        opened.map_err(|error| unreadable(&*node.machine, path, &error))
    }

    fn refresh(&mut self) -> io::Result<()> {
        self.length = 0;
        loop {
            match self.device.read_at(&mut self.buffer[self.length..], self.length as u64)? {
                0 => return Ok(()),
                more => self.length += more,
            }
            match self.length {
                0x400_0000.. => return Err(io::ErrorKind::FileTooLarge.into()),
                full if full == self.buffer.len() => self.buffer.resize(2 * full, 0),
                _ => {}
            }
        }
    }

    /// The first word of each line, and the rest.
    fn lines(&self) -> impl Iterator<Item = (&str, &str)> {
        let text = str::from_utf8(&self.buffer[..self.length]).unwrap_or_default();
        text.lines().filter_map(|line| line.split_once(' '))
    }
}

/// A series whose value is the sum of some numbers of one line.
struct Figure {
    series: RawSeries,
    /// A bit for each number of the line that goes into it.
    numbers: u8,
}

/// The position of a figure's series, and its `numbers`.
type Sum = (usize, u8);

struct Table {
    file: TextFile,
    series: Vec<RawSeries>,
    /// The flag of each series whose line is not in the file.
    absences: Vec<Flag>,
    /// The figures of the lines of CPUs, by number, and those of other lines, by first word.
    by_cpu: Vec<Vec<Sum>>,
    by_word: Vec<(String, Vec<Sum>)>,
}

impl Table {
    fn add(&mut self, word: String, Figure { series, numbers }: Figure) {
        let sum = (self.series.len(), numbers);
        match series.series.place.cpu_id().map(|id| id as usize) {
            Some(cpu) => {
                self.by_cpu.resize_with(self.by_cpu.len().max(cpu + 1), Vec::new);
                self.by_cpu[cpu].push(sum);
                self.absences.push(Flag::OFFLINE);
            }
            None => {
                self.by_word.push((word, vec![sum]));
                self.absences.push(Flag::READ_FAILED);
            }
        }
        self.series.push(series);
    }
}

impl Source for Table {
    fn raw_series(&self) -> Vec<RawSeries> {
        self.series.clone()
    }

    fn read(&mut self, Readings { raw, flags, .. }: Readings<'_>) {
        if self.file.refresh().is_err() {
            return flags.fill(Flag::READ_FAILED);
        }
        flags.copy_from_slice(&self.absences);
        for (word, line) in self.file.lines() {
            let cpu = word.strip_prefix("cpu").and_then(|number| number.parse::<usize>().ok());
            let named = || self.by_word.iter().find(|(own, _)| own == word).map(|(_, sums)| sums);
            let Some(sums) = cpu.map_or_else(named, |cpu| self.by_cpu.get(cpu)) else { continue };
            let mut words = line.split_ascii_whitespace();
            let parsed: [Option<u64>; 8] = std::array::from_fn(|_| words.next()?.parse().ok());
            for &(at, numbers) in sums {
                let mut chosen = (0..8).filter(|bit| numbers >> bit & 1 == 1).map(|bit| parsed[bit]);
                (raw[at], flags[at]) = match chosen.try_fold(0_u64, |sum, number| sum.checked_add(number?)) {
                    // After a larger fall the sampler starts a new baseline.
                    Some(value) if cpu.is_some() && value.abs_diff(raw[at]) <= ROUNDING_TICKS => {
                        (value.max(raw[at]), Flag::OK)
                    }
                    Some(value) => (value, Flag::OK),
                    None => (raw[at], Flag::READ_FAILED),
                };
            }
        }
    }
}
