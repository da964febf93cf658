//! Writes a recording step by step.

use std::path::{Path, PathBuf};

use hwtally_model::{
    Backend, Cpu, Delay, Edge, Flag, Header, Kind, Mark, MarkKind, Place, Quantity, Record, RunId, Sample,
    Sequence, Series, Topology, Tsc, Unit, WallTime, WindowId,
};
use hwtally_query::{By, Report, Selector};
use hwtally_store::{Options, Recording, Writer};
use serde_json::Value;
use tempfile::TempDir;

/// TSC ticks in a second.
pub const SECOND: u64 = 1_000_000_000;
/// Past 2^53, and odd, so that no float holds it.
pub const FIRST_TSC: u64 = 25_370_245_187_777_969;

/// CPUs 0 and 1 are one core of socket 0; CPUs 2 and 3 are two cores of socket 1. Each socket is a NUMA node.
pub fn four_cpus() -> Topology {
    let cpus = [(0, 0, 0), (1, 0, 0), (2, 1, 0), (3, 1, 4)];
    let cpus =
        cpus.map(|(id, socket, core)| Cpu { id, socket, die: 0, core, l3: None, numa_node: Some(socket) });
    Topology { cpus: cpus.into(), ..Topology::default() }
}

/// The node has those of [`four_cpus`] that some series is on.
pub fn header(series: Vec<Series>) -> Header {
    let mut topology = four_cpus();
    topology.cpus.retain(|cpu| series.iter().any(|series| series.place.cpu_id() == Some(cpu.id)));
    let (host, timed_units) = ("node-1".into(), vec![Unit::Imc]);
    Header { run: RunId(1), host, topology, tsc_hz: SECOND as f64, series, timed_units, ..Header::default() }
}

pub fn samples(from: u64, to: u64) -> Selector {
    Selector::Samples(Sequence(from), Sequence(to))
}

pub fn on(unit: Unit, event: &str, socket: u32, index: Option<u32>) -> Series {
    Series { place: Place::of(unit, Some(socket), index), ..Series::counter(unit, event, Backend::Direct) }
}

pub fn on_cpu(event: &str, cpu: u32) -> Series {
    on(Unit::Core, event, cpu / 2, Some(cpu))
}

pub fn temperature(socket: u32) -> Series {
    Series {
        kind: Kind::Gauge,
        quantity: Quantity::TEMPERATURE,
        ..on(Unit::Package, "TEMPERATURE", socket, None)
    }
}

pub struct Script {
    directory: TempDir,
    writer: Writer,
    pub header: Header,
    /// The latest; change it to change the next.
    pub sample: Sample,
    /// Each sample re-reads the controls.
    pub checks: bool,
    /// That of the next mark.
    pub delay: Option<Delay>,
}

impl Script {
    /// Starts with sample 0, a minute before midnight on 2027-01-14.
    pub fn new(header: Header) -> Script {
        let directory = tempfile::tempdir().unwrap();
        let options = Options { segment_age: std::time::Duration::from_secs(100), ..Options::default() };
        let writer = Writer::open(directory.path(), options).unwrap();
        let sample = Sample {
            tsc: Tsc(FIRST_TSC),
            wall: WallTime(1_799_971_140 * SECOND as i64),
            unit_delays: vec![0],
            ..Sample::default()
        };
        let mut script = Script { directory, writer, header, sample, checks: true, delay: None };
        script.begin();
        script
    }

    pub fn of(series: impl Into<Vec<Series>>) -> Script {
        Script::new(header(series.into()))
    }

    /// Totals start just below the wrap.
    fn begin(&mut self) {
        let series = self.header.series.len();
        (self.sample.values, self.sample.flags) = (vec![u64::MAX - 5; series], vec![Flag::OK; series]);
        self.writer.begin(&self.header).unwrap();
        self.writer.sample(&self.sample).unwrap();
    }

    /// The run goes on with other series. The totals of those that stay run on.
    pub fn change_series(&mut self, series: Vec<Series>) {
        let total = |new: &Series| self.header.series.iter().position(|old| old.key() == new.key());
        self.sample.values =
            series.iter().map(|new| total(new).map_or(777, |at| self.sample.values[at])).collect();
        self.sample.flags = vec![Flag::OK; series.len()];
        self.header.series = series;
        self.writer.begin(&self.header).unwrap();
    }

    /// Its files, oldest first.
    pub fn files(&mut self) -> Vec<PathBuf> {
        let all = self.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
        let mut files: Vec<_> = all.filter(|path| path.extension().is_some_and(|it| it == "hwt")).collect();
        files.sort();
        files
    }

    fn pass(&mut self, ticks: u64) {
        self.sample.sequence += 1;
        self.sample.tsc.0 += ticks;
        self.sample.wall.0 += ticks as i64;
        if self.checks {
            self.sample.checked_through = self.sample.sequence;
        }
    }

    /// A new run begins a second later, with `header` as it is now.
    pub fn restart(&mut self) {
        self.header.run.0 += 1;
        self.pass(SECOND);
        self.begin();
    }

    /// One second with these counts, or levels.
    pub fn step(&mut self, counts: &[u64]) {
        self.step_with(SECOND, counts, &[]);
    }

    pub fn step_with(&mut self, ticks: u64, counts: &[u64], flags: &[(usize, Flag)]) {
        self.pass(ticks);
        for ((value, series), &count) in self.sample.values.iter_mut().zip(&self.header.series).zip(counts) {
            *value = if series.kind == Kind::Counter { value.wrapping_add(count) } else { count };
        }
        self.sample.flags.fill(Flag::OK);
        flags.iter().for_each(|&(series, flag)| self.sample.flags[series] = flag);
        self.writer.sample(&self.sample).unwrap();
    }

    pub fn record(&mut self, record: Record) {
        self.writer.record(&record).unwrap();
    }

    /// At the latest sample, or else this many ticks after the first.
    pub fn mark(&mut self, window: WindowId, kind: MarkKind, at: Option<u64>, labels: &[(&str, &str)]) {
        let Sample { sequence, tsc, wall, .. } = self.sample;
        let (sample, run) = (at.is_none().then_some(sequence), self.header.run);
        let edge = Edge {
            tsc: at.map_or(tsc, |ticks| Tsc(FIRST_TSC + ticks)),
            wall,
            sample,
            run,
            delay: self.delay.take(),
        };
        let labels = labels.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        self.record(Record::Mark(Mark {
            window,
            kind,
            edge,
            start_delay: None,
            accounts: None,
            labels,
            values: Default::default(),
        }));
    }

    pub fn start(&mut self, name: &str, at: Option<u64>, labels: &[(&str, &str)]) -> WindowId {
        let id = self.writer.next_window_id();
        self.mark(id, MarkKind::Start { name: name.into(), uid: 1000 }, at, labels);
        id
    }

    pub fn end(&mut self, window: WindowId, at: Option<u64>) {
        self.mark(window, MarkKind::End, at, &[]);
    }

    pub fn path(&mut self) -> &Path {
        self.writer.flush().unwrap();
        self.directory.path()
    }

    pub fn recording(&mut self) -> Recording {
        Recording::open(self.path()).unwrap()
    }

    pub fn report(&mut self, selector: Selector, by: By) -> Value {
        serde_json::to_value(Report::new(&self.recording(), &selector, by).unwrap()).unwrap()
    }

    /// Everything, by node.
    pub fn whole(&mut self) -> Value {
        self.report(Selector::All, By::Node)
    }

    pub fn window(&mut self, name: &str) -> Value {
        self.report(Selector::Window(name.into()), By::Node)
    }
}

/// Asserts the count and quality of a counter, and a part of its reason.
#[track_caller]
pub fn assert_counter(row: &Value, count: Option<u64>, quality: &str, reason: &str) {
    assert_eq!((row["count"].as_u64(), row["quality"].as_str().unwrap()), (count, quality), "{row}");
    assert_eq!(row["reason"].is_null(), quality == "ok", "{row}");
    assert!(row["reason"].as_str().unwrap_or_default().contains(reason), "{row}");
}

pub fn metric<'a>(report: &'a Value, name: &str, socket: Option<u64>) -> &'a Value {
    let mut rows = report["metrics"].as_array().unwrap().iter();
    rows.find(|row| row["name"] == name && row["socket"].as_u64() == socket)
        .unwrap_or_else(|| panic!("{report}"))
}

/// How many notes hold `text`.
pub fn notes_with(report: &Value, text: &str) -> usize {
    report["notes"].as_array().unwrap().iter().filter(|note| note.as_str().unwrap().contains(text)).count()
}
