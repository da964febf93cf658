use std::{
    fs,
    ops::Range,
    path::{Path, PathBuf},
};

use hwtally_model::{
    Backend, Doubt, Edge, Flag, Header, Mark, MarkKind, Record, RunId, Sample, Sequence, Series, Tsc, Unit,
    WallTime, WindowId,
};
use hwtally_store::{DamageKind, Options, Recording, Verification, Writer};

pub const RUN: RunId = RunId(1);

pub fn header(run: u64, series: usize) -> Header {
    let series = (0..series).map(|at| Series::counter(Unit::Core, format!("e{at}"), Backend::Direct));
    Header {
        run: RunId(run),
        host: "node-1".into(),
        tsc_hz: 1e9,
        series: series.collect(),
        timed_units: vec![Unit::Core, Unit::Cha],
        ..Header::default()
    }
}

/// Always the same for the same arguments.
pub fn sample(sequence: u64, series: usize) -> Sample {
    let value = |at: u64| (at << 40) + sequence * 1000 * at + (sequence * 7919 + at * 104_729) % 997;
    let flag = |at: u64| if sequence % 9 == at { Flag::PAUSED } else { Flag::OK };
    Sample {
        sequence: Sequence(sequence),
        tsc: Tsc((1 << 60) + sequence * 1_000_000_000),
        wall: WallTime(1_800_000_000_000_000_000 + sequence as i64 * 1_000_000_000),
        checked_through: Sequence(sequence / 4 * 4),
        unit_delays: vec![0, 100],
        values: (0..series as u64).map(value).collect(),
        flags: (0..series as u64).map(flag).collect(),
    }
}

/// Eight series, of which most follow one noisy counter: as a copy, with an offset, in proportion, or in pages.
pub fn sibling_sample(sequence: u64) -> Sample {
    let noise: u64 = (0..=sequence).map(|at| 1_000_000 + at * at * 7919 % 500_009).sum();
    let values = vec![
        noise,
        noise + 5,
        noise + sequence * 70_000_001,
        noise * 3 + sequence % 2,
        noise * 4096,
        0,
        7,
        !sequence,
    ];
    Sample { values, ..sample(sequence, 8) }
}

pub fn mark(window: u64, kind: MarkKind, at: u64) -> Mark {
    let edge =
        Edge { tsc: sample(at, 0).tsc, wall: WallTime(0), sample: Some(Sequence(at)), run: RUN, delay: None };
    let (labels, values) = Default::default();
    Mark { window: WindowId(window), kind, edge, start_delay: None, accounts: None, labels, values }
}

pub fn start(window: u64, name: &str, at: u64) -> Record {
    Record::Mark(mark(window, MarkKind::Start { name: name.into(), uid: 1000 }, at))
}

pub fn end(window: u64, at: u64) -> Record {
    Record::Mark(mark(window, MarkKind::End, at))
}

pub fn doubt(through: u64) -> Doubt {
    let (after, through) = (Sequence(0), Sequence(through));
    Doubt { series: vec![1], after, through, flag: Flag::TAKEN_OVER, detail: "MSR 0x186".into() }
}

pub fn doubts(recording: &Recording) -> Vec<Doubt> {
    recording.doubts(RUN).unwrap().under(recording.header())
}

/// A writer of [`RUN`].
pub fn writer(directory: &Path, series: usize, options: Options) -> Writer {
    let mut writer = Writer::open(directory, options).unwrap();
    writer.begin(&header(1, series)).unwrap();
    writer
}

/// Flushes each sample, as the daemon does at 1 Hz.
pub fn write(writer: &mut Writer, sequences: Range<u64>, series: usize) {
    for sequence in sequences {
        writer.sample(&sample(sequence, series)).unwrap();
        writer.flush().unwrap();
    }
}

/// Segments of ten samples.
pub fn short_segments() -> Options {
    Options { segment_age: std::time::Duration::from_secs(10), ..Options::default() }
}

pub fn samples(recording: &Recording) -> Vec<Sample> {
    let (mut cursor, mut all) = (recording.samples(..), Vec::new());
    while let Some((_, sample)) = cursor.advance().unwrap() {
        all.push(sample.clone());
    }
    all
}

/// The sequence numbers that can be read, after a check that each sample is as it was written.
pub fn sequences(recording: &Recording) -> Vec<u64> {
    let checked = |mut read: Sample| {
        // Format 1 has a delay for each of sixteen units.
        read.unit_delays.truncate(2);
        assert_eq!(read, sample(read.sequence.0, read.values.len()));
        read.sequence.0
    };
    samples(recording).into_iter().map(checked).collect()
}

/// What `verify` finds in a file or a folder.
pub fn damage_in(path: &Path) -> Vec<DamageKind> {
    Verification::of(path, |_, _| {}).unwrap().damage.iter().map(|damage| damage.kind).collect()
}

/// All files but the lock, in order.
pub fn files(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.filter(|path| !path.ends_with(".lock")).collect();
    files.sort();
    files
}

pub fn copy_into(directory: &Path, file: &Path) {
    fs::copy(file, directory.join(file.file_name().unwrap())).unwrap();
}

/// One file with six samples, a window and a doubt; and its length after each sample was flushed.
pub fn small_file(compact: bool) -> (Vec<u8>, Vec<usize>) {
    let directory = tempfile::tempdir().unwrap();
    let mut writer = writer(directory.path(), 3, Options { compact, ..Options::default() });
    let mut lengths = Vec::new();
    for sequence in 0..6 {
        match sequence {
            1 => writer.record(&start(1, "job", 0)).unwrap(),
            3 => writer.record(&Record::Doubt(doubt(3))).unwrap(),
            4 => writer.begin(&Header { notes: vec!["revised".into()], ..header(1, 3) }).unwrap(),
            5 => writer.record(&end(1, 4)).unwrap(),
            _ => {}
        }
        write(&mut writer, sequence..sequence + 1, 3);
        lengths.push(files(directory.path())[0].metadata().unwrap().len() as usize);
    }
    writer.close().unwrap();
    (fs::read(&files(directory.path())[0]).unwrap(), lengths)
}
