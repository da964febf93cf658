//! A node with the default series of the simulated Granite Rapids, and made-up, noisy counts.

use std::{path::Path, process::Command, sync::Arc};

use hwtally_model::{Edge, Flag, Header, Kind, Mark, MarkKind, Record, Sample, Tsc, WindowId};
use hwtally_store::{Intervals, Options, Recording, Writer};
use hwtally_testkit::Run;

pub const SECONDS_A_DAY: u64 = 86_400;
/// Summaries are the same size however often the node is sampled, and a year at 1 s would take hours.
const INTERVAL_SECONDS: u64 = 60;

pub struct Node {
    pub writer: Writer,
    header: Arc<Header>,
    sample: Sample,
    seconds: u64,
    /// What each series counts in a second on the simulator, and in the current job.
    full_rates: Vec<f64>,
    rates: Vec<f64>,
    random: fastrand::Rng,
}

impl Node {
    /// Takes the series and their rates from a short run of the daemon in `scratch`.
    pub fn granite_rapids(scratch: &Path, output: &Path, options: Options) -> Node {
        let (socket, short) = (scratch.join("socket"), scratch.join("short"));
        let mut daemon = Command::new(env!("CARGO_BIN_EXE_hwtallyd"));
        daemon.args(["--simulate", "granite-rapids", "--samples", "2", "--socket"]).arg(socket);
        daemon.arg("--output").arg(&short).succeeds();
        let short = Recording::open(short).unwrap();
        let mut intervals = Intervals::new(&short, ..);
        let first = intervals.advance().unwrap().unwrap();
        let counts =
            first.after.values.iter().zip(&first.before.values).map(|(now, then)| now.wrapping_sub(*then));
        let full_rates =
            counts.map(|count| (count as f64 / first.seconds().unwrap()).clamp(1.0, 1e11)).collect();
        let (header, mut sample) = (first.header.clone(), first.before.clone());
        (sample.tsc, sample.flags) = (Tsc(0), vec![Flag::OK; header.series.len()]);

        let mut writer = Writer::open(output, options).unwrap();
        writer.begin(&header).and_then(|()| writer.sample(&sample)).unwrap();
        let random = fastrand::Rng::with_seed(1);
        let mut node = Node { writer, header, sample, seconds: 0, full_rates, rates: Vec::new(), random };
        node.draw_rates();
        node
    }

    /// Samples up to `start`, and then a job until `end`, both in seconds.
    pub fn run_job(&mut self, start: u64, end: u64) -> WindowId {
        let window = self.writer.next_window_id();
        let kind = MarkKind::Start { name: format!("job-{window}"), uid: self.random.u32(1000..1050) };
        self.mark_at(start, window, kind);
        self.mark_at(end, window, MarkKind::End);
        window
    }

    fn draw_rates(&mut self) {
        self.rates = self.full_rates.iter().map(|rate| rate * (0.1 + 0.7 * self.random.f64())).collect();
    }

    fn mark_at(&mut self, seconds: u64, window: WindowId, kind: MarkKind) {
        while self.seconds < seconds {
            self.sample_at(seconds.min((self.seconds + 1).next_multiple_of(INTERVAL_SECONDS)));
        }
        let Sample { tsc, wall, sequence, .. } = self.sample;
        let edge = Edge { tsc, wall, sample: Some(sequence), run: self.header.run, delay: None };
        let labels = [("job".to_owned(), window.to_string()), ("nodes".to_owned(), "1".to_owned())].into();
        let mark = Mark {
            window,
            kind,
            edge,
            start_delay: None,
            accounts: None,
            labels,
            values: Default::default(),
        };
        self.writer.record(&Record::Mark(mark)).and_then(|()| self.writer.flush()).unwrap();
        while self.writer.tidy() {}
        self.draw_rates();
    }

    fn sample_at(&mut self, seconds: u64) {
        let (sample, passed) = (&mut self.sample, (seconds - self.seconds) as f64);
        sample.sequence += 1;
        sample.checked_through = sample.sequence;
        sample.tsc = Tsc((seconds as f64 * self.header.tsc_hz) as u64 + self.random.u64(..100_000));
        sample.wall = sample.wall.plus_seconds(passed);
        sample.unit_delays.iter_mut().for_each(|delay| *delay = self.random.u32(..1_000_000));
        for ((value, rate), series) in sample.values.iter_mut().zip(&self.rates).zip(&self.header.series) {
            *value = match series.kind {
                Kind::Counter => {
                    value.wrapping_add((rate * passed * (0.75 + self.random.f64() / 2.0)) as u64)
                }
                Kind::Gauge | Kind::Bits => self.random.u64(40..90),
            };
        }
        self.seconds = seconds;
        self.writer.sample(sample).unwrap();
    }
}
