//! Made-up recordings, whose right answers are known.

use std::path::{Path, PathBuf};

use hwtally_model::{
    Backend, Bounds, Cpu, Dimension, Doubt, Edge, Flag, Header, Kind, Mark, MarkKind, MetricDefinition,
    Place, Quantity, Record, RunId, Sample, Series, Tsc, Unit, WindowId,
};
use hwtally_store::{Options, Writer};
use tempfile::TempDir;

/// Text that would act in a page, a spreadsheet, Lua, a metric's labels or a terminal.
pub const HOSTILE: &str =
    "</script><img src=x onerror=\"document.title='hit'\"><!--=cmd()\"]=os.exit()--\\\n\x1b]2;hit\x07\x1b[2J";

const TSC_HZ: u64 = 2_000_000_000;
const CHANNELS: u32 = 2;
const CHAS: u32 = 4;

/// What each socket does in a second.
#[derive(Clone, Copy)]
pub struct Load {
    pub read_bytes: u64,
    pub evictions: u64,
    pub throttled_ms: u64,
    pub celsius: u64,
    /// The state of the counters of DRAM reads.
    pub reads_flag: Flag,
}

pub const CALM: Load =
    Load { read_bytes: 1_280_000_000, evictions: 4000, throttled_ms: 0, celsius: 50, reads_flag: Flag::OK };

pub struct Node {
    folder: TempDir,
    writer: Writer,
    header: Header,
    pub sample: Sample,
}

/// Two sockets. CPU 5 alone is fully busy; the others are busy a quarter of the time.
pub fn header(cpus: u32) -> Header {
    let socket_of = |cpu| cpu * 2 / cpus;
    let placed = |unit, event: &str, socket, index| Series {
        place: Place::of(unit, Some(socket), index),
        ..Series::counter(unit, event, Backend::Direct)
    };
    let mut series = Vec::new();
    for event in ["INST_RETIRED.ANY", "CPU_CLK_UNHALTED.THREAD", "CPU_CLK_UNHALTED.REF_TSC"] {
        series.extend((0..cpus).map(|cpu| placed(Unit::Core, event, socket_of(cpu), Some(cpu))));
    }
    for socket in 0..2 {
        for event in ["UNC_M_CAS_COUNT.RD", "UNC_M_CAS_COUNT.WR"] {
            series.extend((0..CHANNELS).map(|channel| placed(Unit::Imc, event, socket, Some(channel))));
        }
        for state in ["M", "E", "S"] {
            let event = format!("UNC_CHA_SF_EVICTION.{state}_STATE");
            series.extend((0..CHAS).map(|cha| placed(Unit::Cha, &event, socket, Some(cha))));
        }
        let scaled = |event, units: &str| Series {
            scale: 1e-3,
            quantity: Quantity::of(units.into()),
            ..placed(Unit::Rapl, event, socket, None)
        };
        let temperature = Series {
            kind: Kind::Gauge,
            quantity: Quantity::TEMPERATURE,
            ..placed(Unit::Package, "TEMPERATURE", socket, None)
        };
        series.extend([scaled("PKG_ENERGY", "J"), scaled("PKG_THROTTLED", "s"), temperature]);
    }
    let mut header = Header {
        run: RunId(1),
        host: "n1".into(),
        tsc_hz: TSC_HZ as f64,
        interval_ns: 1_000_000_000,
        series,
        ..Header::default()
    };
    header.topology.cpus = (0..cpus)
        .map(|id| Cpu { id, socket: socket_of(id), core: id, l3: None, numa_node: None, die: 0 })
        .collect();
    header
}

/// A header with [`HOSTILE`] wherever text can stand.
pub fn hostile_header() -> Header {
    let text = || HOSTILE.to_owned();
    let mut header =
        Header { host: text(), profile: text(), notes: vec![text()], simulated: Some(text()), ..header(8) };
    header.cpu.brand = text();
    header.environment.insert(text(), text());
    header.metrics.push(MetricDefinition {
        name: text(),
        formula: "PKG_ENERGY".into(),
        units: text(),
        bounds: Bounds::ANY,
    });
    let event = Series::counter(Unit::Core, HOSTILE, Backend::Direct);
    header.series.push(Series {
        place: Place::cpu(0, Some(0)),
        quantity: Quantity::of(Dimension::named("</script><b>\x1b[2J\"").unwrap()),
        caveat: Some(text()),
        ..event
    });
    header
}

impl Node {
    /// Takes the first sample. The wall clock of each is that at which it is written.
    pub fn new(header: Header) -> Node {
        let folder = TempDir::new().unwrap();
        let mut writer =
            Writer::open(folder.path().join("rec"), Options { compact: false, ..Options::default() })
                .unwrap();
        writer.begin(&header).unwrap();
        // Totals that are about to wrap, and a TSC that no double can hold.
        let sample = Sample {
            tsc: Tsc(1 << 60),
            values: vec![u64::MAX - 5; header.series.len()],
            ..Sample::zeroed(header.series.len())
        };
        let mut node = Node { folder, writer, header, sample };
        node.sample.wall = hwtally_hw::clock::wall();
        node.writer.sample(&node.sample).unwrap();
        node
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn recording(&self) -> PathBuf {
        self.folder().join("rec")
    }

    pub fn run(&mut self, seconds: u64, load: Load) {
        self.run_with(seconds, load, |sample| sample.checked_through = sample.sequence);
    }

    /// `alter` has the last word on each sample.
    pub fn run_with(&mut self, seconds: u64, load: Load, alter: impl Fn(&mut Sample)) {
        let Node { header, sample, writer, .. } = self;
        let step = |series: &Series| {
            let busy = if series.place.index == Some(5) { TSC_HZ } else { TSC_HZ / 4 };
            match series.label.as_str() {
                "INST_RETIRED.ANY" => 3 * busy,
                "CPU_CLK_UNHALTED.THREAD" => busy * 3 / 2,
                "CPU_CLK_UNHALTED.REF_TSC" => busy,
                "UNC_M_CAS_COUNT.RD" => load.read_bytes / 64 / u64::from(CHANNELS),
                "UNC_M_CAS_COUNT.WR" => 1_000_000,
                "UNC_CHA_SF_EVICTION.E_STATE" => load.evictions / u64::from(CHAS),
                "PKG_ENERGY" => 120_000,
                "PKG_THROTTLED" => load.throttled_ms,
                _ => 0,
            }
        };
        let steps: Vec<_> = header.series.iter().map(step).collect();
        for (at, series) in header.series.iter().enumerate() {
            match series.label.as_str() {
                "UNC_M_CAS_COUNT.RD" => sample.flags[at] = load.reads_flag,
                "TEMPERATURE" => sample.values[at] = load.celsius,
                _ => {}
            }
        }
        for _ in 0..seconds {
            sample.values.iter_mut().zip(&steps).for_each(|(value, step)| *value = value.wrapping_add(*step));
            (sample.sequence, sample.tsc) = (sample.sequence + 1, sample.tsc + TSC_HZ);
            sample.wall = hwtally_hw::clock::wall();
            alter(sample);
            writer.sample(sample).unwrap();
        }
        writer.flush().unwrap();
    }

    /// Begins another run, a minute later, with other series.
    pub fn restart(&mut self, header: Header) {
        self.header = Header { run: RunId(self.header.run.0 + 1), ..header };
        let (sequence, tsc) = (self.sample.sequence + 1, self.sample.tsc + 60 * TSC_HZ);
        self.sample =
            Sample { sequence, tsc, checked_through: sequence, ..Sample::zeroed(self.header.series.len()) };
        self.writer.begin(&self.header).unwrap();
        self.writer.sample(&self.sample).unwrap();
    }

    /// Withdraws the DRAM reads of the last `seconds`.
    pub fn find_takeover(&mut self, seconds: u64) {
        let reads = (0..).zip(&self.header.series).filter(|(_, series)| series.label == "UNC_M_CAS_COUNT.RD");
        let (series, through) = (reads.map(|(at, _)| at).collect(), self.sample.sequence);
        let doubt = Doubt {
            series,
            after: through - seconds,
            through,
            flag: Flag::TAKEN_OVER,
            detail: String::new(),
        };
        self.writer.record(&Record::Doubt(doubt)).unwrap();
    }

    pub fn start(&mut self, window: WindowId, name: &str) {
        self.mark(
            window,
            MarkKind::Start { name: name.into(), uid: 1000 },
            [(name.into(), name.into())].into(),
        );
    }

    pub fn start_job(&mut self, window: WindowId, id: &str) {
        self.mark(
            window,
            MarkKind::Start { name: format!("job-{id}"), uid: 0 },
            [("job".into(), id.into())].into(),
        );
    }

    pub fn end(&mut self, window: WindowId) {
        self.mark(window, MarkKind::End, Default::default());
    }

    fn mark(&mut self, window: WindowId, kind: MarkKind, labels: hwtally_model::Labels) {
        let Sample { tsc, wall, sequence, .. } = self.sample;
        let edge = Edge { tsc, wall, sample: Some(sequence), run: self.header.run, delay: None };
        self.writer
            .record(&Record::Mark(Mark {
                window,
                kind,
                edge,
                labels,
                values: Default::default(),
                start_delay: None,
                accounts: None,
            }))
            .unwrap();
    }
}
