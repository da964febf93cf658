use std::fs;

use hwtally_model::{
    Flag, Header, MarkKind, Record, RunId, Sample, Sequence, Tsc, WallTime, WindowId, WindowState,
};
use hwtally_store::{Effort, Error, Options, Recording, Verification, Writer, decode_block, encode_block};
use hwtally_testkit::seeded_cases;
use proptest::{collection::vec, prelude::*};
use tempfile::tempdir;

use crate::fixture::*;

/// The clocks, the delays, each value with its flag, and how far the values are shifted.
type DrawnRow = ([u64; 3], [u32; 5], [(u64, u8); 3], u32);

proptest! {
    #![proptest_config(seeded_cases(200))]

    #[test]
    fn any_values_survive_the_codec(
        rows in vec((any::<[u64; 3]>(), any::<[u32; 5]>(), any::<[(u64, u8); 3]>(), 0..64u32), 1..20),
    ) {
        let row = |([sequence, tsc, wall], unit_delays, series, shift): DrawnRow| Sample {
            sequence: Sequence(sequence),
            tsc: Tsc(tsc),
            wall: WallTime(wall as i64),
            checked_through: Sequence(!sequence),
            unit_delays: unit_delays.into(),
            values: series.map(|(value, _)| value >> shift).into(),
            flags: series.map(|(_, flag)| Flag(flag)).into(),
        };
        let (rows, mut decoded): (Vec<_>, _) = (rows.into_iter().map(row).collect(), vec![Sample::zeroed(9)]);
        for effort in [None, Some(Effort::Quick)] {
            prop_assert!(decode_block(&encode_block(&rows, effort).unwrap(), 3, &mut decoded).is_some());
            prop_assert_eq!(&decoded, &rows);
        }
    }

    #[test]
    fn a_changed_block_never_panics(changes in vec((0..400usize, any::<u8>()), 1..6)) {
        let mut bytes = encode_block(&[sample(1, 3), sample(2, 3), sample(3, 3)], None).unwrap();
        let (length, mut rows) = (bytes.len(), Vec::new());
        changes.into_iter().for_each(|(at, byte)| bytes[at % length] = byte);
        decode_block(&bytes, 3, &mut rows);
        prop_assert!(rows.len() <= 3);
    }
}

#[test]
fn siblings_of_a_noisy_counter_take_little_room() {
    let (rows, mut decoded) = (Vec::from_iter((0..200).map(sibling_sample)), Vec::new());
    let block = encode_block(&rows, Some(Effort::Tight)).unwrap();
    decode_block(&block, 8, &mut decoded).unwrap();
    assert_eq!(decoded, rows);
    // Each of the five has 19 bits of noise in a step.
    assert!(block.len() < 2 * 200 * 19 / 8, "{}", block.len());
}

#[test]
fn ranges_and_tscs_find_their_samples() {
    let directory = tempdir().unwrap();
    let mut writer = writer(directory.path(), 2, short_segments());
    write(&mut writer, 0..35, 2);
    let recording = Recording::open(directory.path()).unwrap();
    let mut cursor = recording.samples(Sequence(18)..=Sequence(31));
    let seen: Vec<u64> = std::iter::from_fn(|| Some(cursor.advance().unwrap()?.1.sequence.0)).collect();
    assert_eq!(seen, Vec::from_iter(18..=31));
    for at in [34, 0, 9, 10, 25, 31] {
        let tsc = sample(at, 0).tsc;
        assert_eq!(cursor.at_or_before(RUN, tsc).unwrap(), Some((Sequence(at), tsc)));
        assert_eq!(cursor.at_or_before(RUN, tsc - 1).unwrap().map(|found| found.0.0), at.checked_sub(1));
    }
    assert_eq!(cursor.at_or_before(RunId(2), Tsc::MAX).unwrap(), None);
}

#[test]
fn a_reader_outlives_compaction_and_expiry() {
    let directory = tempdir().unwrap();
    let mut writer = writer(directory.path(), 2, short_segments());
    write(&mut writer, 0..25, 2);
    writer.record(&start(1, "job", 24)).unwrap();
    writer.flush().unwrap();
    let mut recording = Recording::open(directory.path()).unwrap();
    write(&mut writer, 25..33, 2);
    fs::remove_file(&files(directory.path())[0]).unwrap();

    assert_eq!(sequences(&recording), Vec::from_iter(10..25));
    assert_eq!(recording.windows().unwrap().len(), 1);
    for last in [33, 34, 35] {
        recording.refresh().unwrap();
        assert_eq!(sequences(&recording), Vec::from_iter(10..last));
        write(&mut writer, last..last + 1, 2);
    }
    assert_eq!(recording.damage(), []);
}

#[test]
fn each_segment_knows_the_windows_that_are_open() {
    let directory = tempdir().unwrap();
    let mut writer = writer(directory.path(), 2, short_segments());
    writer.record(&start(1, "job", 0)).unwrap();
    write(&mut writer, 0..5, 2);
    writer.record(&start(2, "job", 3)).unwrap();
    writer.record(&end(2, 4)).unwrap();
    write(&mut writer, 5..25, 2);
    writer.record(&end(1, 24)).unwrap();
    writer.close().unwrap();

    let states = |path| {
        let windows = Recording::open(path).unwrap().windows().unwrap();
        windows.iter().map(|window| (window.id.0, window.state)).collect::<Vec<_>>()
    };
    assert_eq!(states(files(directory.path())[1].clone()), [(1, WindowState::Open)]);
    assert_eq!(states(files(directory.path())[2].clone()), [(1, WindowState::Closed)]);
    assert_eq!(states(directory.path().into()), [(1, WindowState::Closed), (2, WindowState::Closed)]);
    let recording = Recording::open(directory.path()).unwrap();
    assert_eq!(recording.latest_window("job").unwrap().unwrap().id.0, 2);
    assert_eq!(recording.latest_window("other").unwrap(), None);
}

#[test]
fn a_window_inside_a_job_shadows_only_its_own_users() {
    let directory = tempdir().unwrap();
    let mut writer = writer(directory.path(), 1, Options::default());
    let mut latest_after = |id, uid, label: &str| {
        let mut start = mark(id, MarkKind::Start { name: "job".into(), uid }, 0);
        start.labels.insert(label.into(), "1".into());
        writer.record(&Record::Mark(start)).and_then(|()| writer.flush()).unwrap();
        Recording::open(directory.path()).unwrap().latest_window("job").unwrap().unwrap().id.0
    };
    assert_eq!(latest_after(1, 1000, "job_window"), 1);
    assert_eq!(latest_after(2, 0, "job"), 2);
    assert_eq!(latest_after(3, 1000, "job_window"), 2);
    assert_eq!(latest_after(4, 0, "job_window"), 4);
}

#[test]
fn one_of_a_hundred_thousand_windows_is_found() {
    let directory = tempdir().unwrap();
    let mut writer = writer(directory.path(), 1, Options { segment_bytes: 4 << 20, ..Options::default() });
    for id in 1..=100_000 {
        if id % 1000 == 1 {
            write(&mut writer, id / 1000..id / 1000 + 1, 1);
        }
        writer.record(&start(id, "call", id / 1000)).unwrap();
        writer.record(&end(id, id / 1000)).unwrap();
    }
    writer.close().unwrap();
    let recording = Recording::open(directory.path()).unwrap();
    assert_eq!(recording.window(WindowId(54_321)).unwrap().unwrap().end.unwrap().sample, Some(Sequence(54)));
    assert_eq!(recording.latest_window("call").unwrap().unwrap().id.0, 100_000);
    assert!(recording.bytes() < 2_000_000, "{}", recording.bytes());
}

#[test]
fn runs_with_other_series_share_a_directory() {
    let directory = tempdir().unwrap();
    for (run, series) in [(7, 2), (3, 5)] {
        let mut writer = Writer::open(directory.path(), Options::default()).unwrap();
        writer.begin(&header(run, series)).unwrap();
        let first = writer.next_sequence().0;
        write(&mut writer, first..first + 3, series);
        writer.close().unwrap();
    }
    let recording = Recording::open(directory.path()).unwrap();
    let runs: Vec<_> =
        recording.runs().iter().map(|run| (run.id.0, run.span.first.0, run.span.last.0)).collect();
    assert_eq!(runs, [(7, 0, 2), (3, 3, 5)]);
    assert_eq!(recording.header_of(RunId(7)).unwrap().unwrap().series.len(), 2);
    assert_eq!(samples(&recording).iter().map(|it| it.values.len()).collect::<Vec<_>>(), [2, 2, 2, 5, 5, 5]);
}

#[test]
fn gathered_files_of_two_hosts_are_never_mixed() {
    let gathered = tempdir().unwrap();
    for host in ["compute-01", "compute-02"] {
        let directory = tempdir().unwrap();
        let mut writer = Writer::open(directory.path(), Options::default()).unwrap();
        writer.begin(&Header { host: host.into(), ..header(1, 1) }).unwrap();
        write(&mut writer, 0..2, 1);
        writer.close().unwrap();
        copy_into(gathered.path(), &files(directory.path())[0]);
    }
    assert!(matches!(Recording::open(gathered.path()), Err(Error::Several { .. })));
    let each = Recording::open_each_host(gathered.path()).unwrap();
    assert_eq!(each.iter().map(|it| &it.header().host).collect::<Vec<_>>(), ["compute-01", "compute-02"]);
    assert_eq!(Verification::of(gathered.path(), |_, _| {}).unwrap().samples, 4);
}
