//! Writes recordings whose every window is dictated.

use std::path::{Path, PathBuf};

use hwtally_model::{
    Cpu, Edge, Header, Mark, MarkKind, Record, RunId, Sample, Series, Topology, Tsc, Values, WallTime,
    WindowId,
};
use hwtally_store::{Options, Writer};

pub const TSC_HZ: f64 = 2.1e9;

/// A simulated node with two cores of two threads, less any CPU that a count for each CPU leaves out.
pub fn header(host: &str, series: Vec<Series>) -> Header {
    let cpu = |id| Cpu { id, socket: 0, core: id % 2, l3: None, numa_node: None, die: 0 };
    let counted: Vec<u32> = series.iter().filter_map(|series| series.place.cpu_id()).collect();
    let cpus = (0..4).filter(|id| counted.is_empty() || counted.contains(id)).map(cpu).collect();
    Header {
        run: RunId(1),
        host: host.into(),
        boot_id: format!("boot of {host}"),
        simulated: Some("dictated".into()),
        topology: Topology { cpus, ..Topology::default() },
        tsc_hz: TSC_HZ,
        interval_ns: 1_000_000_000,
        series,
        ..Header::default()
    }
}

pub struct Node {
    path: PathBuf,
    writer: Writer,
    /// The latest sample. Its flags hold for the intervals to come.
    pub sample: Sample,
    /// What the windows to come attach at their end.
    pub values: Values,
    /// The user of the windows to come.
    pub uid: u32,
}

impl Node {
    pub fn new(path: &Path, header: Header) -> Node {
        Node::starting_at(1_000_000, path, header)
    }

    pub fn starting_at(tsc: u64, path: &Path, header: Header) -> Node {
        let mut writer = Writer::open(path, Options::default()).unwrap();
        // A minute before midnight, so that the windows fall on two dates.
        let sample = Sample {
            tsc: Tsc(tsc),
            wall: WallTime(1_767_225_540_000_000_000),
            ..Sample::zeroed(header.series.len())
        };
        writer.begin(&header).unwrap();
        writer.sample(&sample).unwrap();
        Node { path: path.into(), writer, sample, values: Values::new(), uid: 1000 }
    }

    /// Takes a sample after `seconds` in which the series counted `counts`.
    pub fn advance(&mut self, seconds: f64, counts: impl IntoIterator<Item = f64>) {
        let sample = &mut self.sample;
        sample.sequence += 1;
        sample.checked_through = sample.sequence;
        sample.tsc.0 += (seconds * TSC_HZ).round() as u64;
        sample.wall.0 += (seconds * 1e9) as i64;
        sample.values.iter_mut().zip(counts).for_each(|(total, count)| *total += count.round() as u64);
        self.writer.sample(sample).unwrap();
    }

    pub fn mark(&mut self, window: WindowId, kind: MarkKind, labels: &[(&str, &str)]) {
        let Sample { tsc, wall, sequence, .. } = self.sample;
        let edge = Edge { tsc, wall, sample: Some(sequence), run: RunId(1), delay: None };
        let labels = labels.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let values = if kind == MarkKind::End { self.values.clone() } else { Values::new() };
        self.writer.record(&Record::Mark(Mark { labels, values, ..Mark::bare(window, kind, edge) })).unwrap();
    }

    pub fn start(&mut self, name: &str, labels: &[(&str, &str)]) -> WindowId {
        let id = self.writer.next_window_id();
        self.mark(id, MarkKind::Start { name: name.into(), uid: self.uid }, labels);
        id
    }

    pub fn window(
        &mut self,
        name: &str,
        labels: &[(&str, &str)],
        seconds: f64,
        counts: impl IntoIterator<Item = f64>,
    ) {
        let id = self.start(name, labels);
        self.advance(seconds, counts);
        self.mark(id, MarkKind::End, &[]);
        self.writer.flush().unwrap();
    }

    pub fn close(self) -> PathBuf {
        self.writer.close().unwrap();
        self.path
    }
}
