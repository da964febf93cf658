//! Made-up counts under the header of a simulated two-socket node: steady rates with noise, about two bytes a
//! value on disk.

use std::path::Path;

use hwtally_model::{Edge, Header, Kind, Mark, MarkKind, Record, Sample, WindowId};
use hwtally_store::{Options, Recording, Writer};
use hwtally_testkit::{Run, hwtally};

pub const SERIES: usize = 1192;

pub struct Node {
    pub header: Header,
    sample: Sample,
    /// The seconds from one sample to the next.
    tick: f64,
    random: fastrand::Rng,
}

impl Node {
    /// It has the first `most` series of the profile `ppc`.
    pub fn new(most: usize) -> Node {
        let folder = tempfile::tempdir().unwrap();
        hwtally!(
            "run",
            "--simulate",
            "skylake-sp",
            "--profile",
            "ppc",
            "--output",
            folder.path(),
            "--",
            "true"
        )
        .succeeds();
        let mut header = Header::clone(Recording::open(&folder).unwrap().header());
        header.series.truncate(most);
        header.interval_ns = 1_000_000_000;
        Node {
            sample: Sample::zeroed(header.series.len()),
            header,
            tick: 1.0,
            random: fastrand::Rng::with_seed(1),
        }
    }

    pub fn next_sample(&mut self) -> &Sample {
        let sample = &mut self.sample;
        sample.sequence += 1;
        sample.checked_through = sample.sequence;
        sample.tsc.0 += (self.header.tsc_hz * self.tick) as u64;
        sample.wall = sample.wall.plus_seconds(self.tick);
        for (at, (value, series)) in sample.values.iter_mut().zip(&self.header.series).enumerate() {
            let (bits, noise) = (at * 7 % 24, self.random.u64(..));
            *value = match series.kind {
                Kind::Counter => *value + (1 << bits) + (noise >> 40 >> (24 - bits)),
                Kind::Gauge => 50 + noise % 4,
                Kind::Bits => 0,
            };
        }
        sample
    }

    /// Adds this many seconds to the recording in `directory`.
    pub fn record(&mut self, directory: &Path, seconds: u64) {
        let mut writer = Writer::open(directory, Options::default()).unwrap();
        writer.begin(&self.header).unwrap();
        (0..seconds).for_each(|_| writer.sample(self.next_sample()).unwrap());
        writer.close().unwrap();
    }

    /// Records this many windows of one interval each.
    pub fn record_windows(&mut self, directory: &Path, windows: u64, name: fn(u64) -> String) {
        self.tick = 0.005;
        let (mut writer, run) = (Writer::open(directory, Options::default()).unwrap(), self.header.run);
        writer.begin(&self.header).unwrap();
        for id in 1..=windows {
            for kind in [MarkKind::Start { name: name(id), uid: 1000 }, MarkKind::End] {
                let sample = self.next_sample();
                let edge = Edge {
                    tsc: sample.tsc,
                    wall: sample.wall,
                    sample: Some(sample.sequence),
                    run,
                    delay: None,
                };
                writer.sample(sample).unwrap();
                writer.record(&Record::Mark(Mark::bare(WindowId(id), kind, edge))).unwrap();
            }
        }
        writer.close().unwrap();
    }
}
