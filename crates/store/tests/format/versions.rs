//! Files of every released format open whole. The golden files never change.

use std::fs;

use hwtally_model::{Flag, Sequence, Unit, WindowState};
use hwtally_store::{DamageKind, Error, Fraction, Intervals, Options, Recording, Sum, Verification, Writer};
use tempfile::tempdir;

use crate::fixture::*;

const V1_JOURNAL: &[u8] = include_bytes!("v1-journal.hwt");
const V1_COMPACTED: &[u8] = include_bytes!("v1-compacted.hwt");

fn assert_is_the_small_file(bytes: &[u8]) -> Recording {
    let recording = Recording::from_bytes(bytes).unwrap();
    let header = recording.header();
    assert_eq!(header.series.iter().map(|it| &it.label).collect::<Vec<_>>(), ["e0", "e1", "e2"]);
    assert_eq!(sequences(&recording), [0, 1, 2, 3, 4, 5]);
    assert_eq!(samples(&recording)[0].tsc_of(header, Unit::Cha), sample(0, 0).tsc + 100);
    assert_eq!(doubts(&recording), [doubt(3)]);
    assert_eq!(recording.checked_through(RUN, Sequence(1)).unwrap(), Sequence(4));
    assert_eq!(recording.latest_window("job").unwrap().unwrap().end.unwrap().sample, Some(Sequence(4)));
    assert_eq!(Verification::of_recording(&recording).unwrap().damage, []);
    recording
}

#[test]
fn format_1_stays_readable() {
    for golden in [V1_JOURNAL, V1_COMPACTED] {
        let recording = assert_is_the_small_file(golden);
        let first = &samples(&recording)[0];
        assert_eq!(first.tsc_of(recording.header(), Unit::Power), first.tsc + 1500);
    }
}

#[test]
fn format_2_stays_readable() {
    for golden in [&include_bytes!("v2-journal.hwt")[..], include_bytes!("v2-compacted.hwt")] {
        let recording = assert_is_the_small_file(golden);
        assert_eq!(recording.header().series, header(1, 3).series);
        assert_eq!(recording.header().notes, ["revised"]);
    }
}

#[test]
fn a_thinned_file_of_format_2_stays_readable() {
    let recording = Recording::from_bytes(include_bytes!("v2-thinned.hwt")).unwrap();
    assert_eq!(sequences(&recording), [0, 10, 150, 399]);
    let (mut intervals, mut job) = (Intervals::new(&recording, Sequence(10)..=Sequence(150)), Sum::new(20));
    job.add(&intervals.advance().unwrap().unwrap(), Fraction::WHOLE);
    for series in [3, 15] {
        let counted = (11..=150).filter(|&at| sample(at, 20).flags[series].has_value());
        let steps = counted.map(|at| sample(at, 20).values[series] - sample(at - 1, 20).values[series]);
        let (intervals, count) = (steps.clone().count() as u64, steps.sum::<u64>().into());
        let tally = &job.tallies[series];
        assert_eq!(
            (tally.count, tally.intervals, tally.ticks),
            (count, intervals, intervals * 1_000_000_000)
        );
    }
    assert_eq!((job.intervals, Vec::from_iter(job.tallies[3].flags.iter())), (140, vec![Flag::PAUSED]));
}

#[test]
fn a_file_of_format_2_with_predictors_and_indexes_stays_readable() {
    let recording = Recording::from_bytes(include_bytes!("v2-indexed.hwt")).unwrap();
    assert_eq!(samples(&recording), Vec::from_iter((0..61).map(sibling_sample)));
    assert_eq!(recording.count_named("call").unwrap(), 20);
    assert!(crate::indexes::assert_overviews_are_exact(recording) < 0.1);
}

#[test]
fn a_newer_format_is_named() {
    let mut preamble = b"hwtally\0\x03\0\0\0".to_vec();
    preamble.extend(crc32c::crc32c(&preamble).to_le_bytes());
    assert!(matches!(Recording::from_bytes(&preamble), Err(Error::NewerFormat { version: 3, .. })));
}

#[test]
fn a_writer_continues_a_folder_in_which_format_1_was_killed() {
    let directory = tempdir().unwrap();
    let old = directory.path().join("node-1.00000000.hwt");
    let end_mark = V1_JOURNAL.windows(5).rposition(|five| five == b"\xF5HW\xF7\x03").unwrap();
    fs::write(&old, &V1_JOURNAL[..end_mark]).unwrap();

    let mut writer = Writer::open(directory.path(), Options::default()).unwrap();
    assert_eq!((writer.next_sequence().0, writer.open_windows().len()), (6, 1));
    writer.begin(&header(2, 3)).unwrap();
    write(&mut writer, 6..9, 3);
    writer.record(&end(1, 8)).unwrap();
    writer.close().unwrap();

    assert_eq!(fs::read(&old).unwrap()[8..11], [1, 0, 0], "it stays a journal of format 1");
    let recording = Recording::open(directory.path()).unwrap();
    assert_eq!(sequences(&recording), Vec::from_iter(0..9));
    assert_eq!(recording.windows().unwrap()[0].state, WindowState::Closed);
    assert_eq!(recording.doubts(RUN).unwrap().under(&recording.header_of(RUN).unwrap().unwrap()), [doubt(3)]);
    assert_eq!(damage_in(directory.path()), []);
}

#[test]
fn files_of_format_1_are_kept_apart_by_host() {
    let directory = tempdir().unwrap();
    for name in ["a.00000000.hwt", "b.00000000.hwt"] {
        fs::write(directory.path().join(name), V1_COMPACTED).unwrap();
    }
    assert_eq!(Recording::open_each_host(directory.path()).unwrap().len(), 2);
    fs::write(directory.path().join("a.00000001.hwt"), V1_JOURNAL).unwrap();
    assert_eq!(damage_in(directory.path()), [DamageKind::Duplicate]);
}
