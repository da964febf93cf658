//! Old samples give way to summaries, and no window reads differently for it.

use std::{fs, path::Path, sync::Arc};

use hwtally_model::{Doubt, Edge, Flag, Header, Kind, Mark, MarkKind, Record, RunId, Sequence, Window};
use hwtally_store::{DamageKind, Fraction, Intervals, Options, Recording, Sum, Verification, Writer};
use tempfile::tempdir;

use crate::fixture::*;

fn is_thinned(file: &Path) -> bool {
    file.file_name().unwrap().to_str().unwrap().matches('-').count() == 3
}

/// Thins the oldest segments until the files take `percent` of what they took.
fn shrink(writer: &mut Writer, directory: &Path, percent: u64) {
    let room = Recording::open(directory).unwrap().bytes() * percent / 100;
    writer.set_options(Options { keep_bytes: Some(room * 8 / 7), segment_bytes: 1, ..Options::default() });
    while writer.tidy() {}
}

/// The sums from one sample to another, one for each header in turn.
fn sums(recording: &Recording, first: Sequence, last: Sequence) -> Vec<Sum> {
    sums_of(Intervals::new(recording, first..=last)).0
}

/// Also gives how many intervals were read.
pub fn sums_of(mut intervals: Intervals) -> (Vec<Sum>, u64) {
    let (mut sums, mut read) = (Vec::<(Arc<Header>, Sum)>::new(), 0);
    while let Some(interval) = intervals.advance().unwrap() {
        if sums.last().is_none_or(|(header, _)| header != interval.header) {
            sums.push((interval.header.clone(), Sum::new(interval.header.series.len())));
        }
        sums.last_mut().unwrap().1.add(&interval, Fraction::WHOLE);
        read += 1;
    }
    (sums.into_iter().map(|(_, sum)| sum).collect(), read)
}

/// All that a window's totals are made from: the sums of the intervals at its edges and of those between.
fn readings(recording: &Recording) -> Vec<(Window, [Vec<Sum>; 3])> {
    let around = |edge: &Edge| match edge.sample {
        Some(sample) => (sample, sample),
        None => recording
            .samples(..)
            .at_or_before(edge.run, edge.tsc)
            .unwrap()
            .map(|it| (it.0, it.0 + 1))
            .unwrap(),
    };
    let reading = |window: Window| {
        let (start, last) = (around(&window.start), recording.span().unwrap().last);
        let end = window.end.as_ref().map_or((last, last), around);
        (window, [start, (start.1, end.0), end].map(|(first, last)| sums(recording, first, last)))
    };
    recording.windows().unwrap().into_iter().map(reading).collect()
}

/// Writes 3,000 samples with every kind of series, flag, hole, doubt and edge.
pub fn write_history(writer: &mut Writer, random: &mut fastrand::Rng) {
    let header_with = |run, series| {
        let mut header = header(run, series);
        (header.series[0].kind, header.series[1].kind) = (Kind::Gauge, Kind::Bits);
        header
    };
    let flags =
        [Flag::OK, Flag::OK, Flag::POLLED, Flag::ROTATED_OUT, Flag::multiplexed(37), Flag::TAKEN_OVER];
    let (mut run, mut series, mut run_began, mut begun) = (1, 30, 0, None);
    let (mut open, mut totals, mut checked) = (Vec::new(), vec![u64::MAX - 1_000_000; 40], 0);
    for sequence in 0..3000u64 {
        match random.u32(..600) {
            _ if sequence < 2 => {}
            0 => (run, run_began) = (run + 1, sequence),
            1 | 2 => series = random.usize(20..40),
            3 | 4 => continue,
            _ => {}
        }
        if begun.replace((run, series)) != Some((run, series)) {
            writer.begin(&header_with(run, series)).unwrap();
        }
        if random.u32(..150) == 0 {
            let (after, through) =
                (Sequence(sequence.saturating_sub(random.u64(1..400))), Sequence(sequence));
            let (series, detail) = (vec![random.u32(..20)], format!("found at {sequence}"));
            writer.record(&Record::Doubt(Doubt { series, after, through, detail, ..doubt(0) })).unwrap();
        }
        let mut next = sample(sequence, series);
        totals.iter_mut().for_each(|total| *total = total.wrapping_add(random.u64(..1 << 40)));
        next.values.copy_from_slice(&totals[..series]);
        next.values[0] = random.i64(-50..100).cast_unsigned();
        next.unit_delays = vec![random.u32(..1000), random.u32(..1000)];
        next.flags[2..8].iter_mut().for_each(|flag| *flag = flags[random.usize(..flags.len())]);
        checked = if random.u32(..10) == 0 { sequence } else { checked };
        next.checked_through = Sequence(checked);
        writer.sample(&next).unwrap();
        if random.u32(..100) == 0 {
            let (window, kind) = match open.pop_if(|_| random.bool()) {
                Some(window) => (window, MarkKind::End),
                None => (writer.next_window_id().0, MarkKind::Start { name: "job".into(), uid: 0 }),
            };
            open.extend((kind != MarkKind::End).then_some(window));
            // A buffered mark comes long after its time.
            let stamped = mark(window, kind.clone(), random.u64(run_began..=sequence));
            let mut mark = mark(window, kind, sequence);
            if random.bool() {
                mark.edge = Edge { sample: None, tsc: stamped.edge.tsc + 5, ..mark.edge };
            }
            mark.edge.run = RunId(run);
            writer.record(&Record::Mark(mark)).unwrap();
        }
        if random.u32(..60) == 0 {
            writer.end_segment().unwrap();
        }
    }
    writer.flush().unwrap();
}

#[test]
fn every_window_reads_the_same_after_thinning() {
    for seed in 0..4 {
        let directory = tempdir().unwrap();
        let mut writer = Writer::open(directory.path(), Options::default()).unwrap();
        write_history(&mut writer, &mut fastrand::Rng::with_seed(seed));
        let whole =
            |recording: &Recording| (readings(recording), sums(recording, Sequence(0), Sequence::MAX));
        let before = whole(&Recording::open(directory.path()).unwrap());
        let missing = Verification::of(directory.path(), |_, _| {}).unwrap().missing_samples;
        shrink(&mut writer, directory.path(), 50);

        let thinned = Recording::open(directory.path()).unwrap();
        assert!(before.0.len() > 5 && thinned.span().unwrap().first.0 == 0, "{seed}");
        let after = whole(&thinned);
        assert_eq!((after.0.len(), after.1), (before.0.len(), before.1), "{seed}");
        after.0.iter().zip(&before.0).for_each(|(after, before)| assert_eq!(after, before, "{seed}"));
        let found = Verification::of(directory.path(), |_, _| {}).unwrap();
        assert!(found.thinned_samples > 1500, "{found:?}");
        assert_eq!((found.missing_samples, found.damage), (missing, vec![]));
    }
}

/// 64 segments of 100 samples of 20 series, with a window over the first two.
fn long_history(directory: &Path) -> Writer {
    let mut writer = writer(directory, 20, Options::default());
    for sequence in 0..6400 {
        writer.sample(&sample(sequence, 20)).unwrap();
        match sequence {
            10 => writer.record(&start(1, "job", 10)).unwrap(),
            150 => writer.record(&end(1, 150)).unwrap(),
            _ if sequence % 100 == 99 => writer.end_segment().unwrap(),
            _ => {}
        }
    }
    writer.flush().unwrap();
    writer
}

#[test]
fn a_crash_at_any_step_of_thinning_loses_nothing() {
    let directory = tempdir().unwrap();
    let mut writer = long_history(directory.path());
    let whole = |path| sums(&Recording::open(path).unwrap(), Sequence(0), Sequence::MAX);
    let (before, detailed) = (whole(directory.path()), tempdir().unwrap());
    files(directory.path()).iter().for_each(|file| copy_into(detailed.path(), file));
    let room = Recording::open(directory.path()).unwrap().bytes() * 5 / 4;
    writer.set_options(Options { keep_bytes: Some(room), ..Options::default() });
    while !files(directory.path()).iter().any(|file| is_thinned(file) && file.extension().unwrap() == "hwt") {
        assert!(writer.tidy());
        assert_eq!(whole(directory.path()), before);
    }
    drop(writer);

    // The new file has its name, and none or some of the old ones are removed.
    let thinned = files(directory.path()).into_iter().find(|file| is_thinned(file)).unwrap();
    copy_into(detailed.path(), &thinned);
    assert_eq!(sequences(&Recording::open(detailed.path()).unwrap()).len(), 6400);
    fs::remove_file(files(detailed.path()).iter().find(|file| !is_thinned(file)).unwrap()).unwrap();
    assert_eq!((whole(detailed.path()), damage_in(detailed.path())), (before, vec![]));
    let options = Options { keep_bytes: Some(1 << 30), ..Options::default() };
    crate::fixture::writer(detailed.path(), 20, options).close().unwrap();
    let names =
        |path| -> Vec<_> { files(path)[..10].iter().map(|it| it.file_name().unwrap().to_owned()).collect() };
    assert_eq!(names(detailed.path()), names(directory.path()));
}

#[test]
fn a_reader_outlives_thinning() {
    let directory = tempdir().unwrap();
    let mut writer = long_history(directory.path());
    let recording = Recording::open(directory.path()).unwrap();
    let (before, whole) = (readings(&recording), sums(&recording, Sequence(0), Sequence(299)));
    let (mut midway, mut sum) = (Intervals::new(&recording, ..=Sequence(250)), Sum::new(20));
    sum.add(&midway.advance().unwrap().unwrap(), Fraction::WHOLE);
    shrink(&mut writer, directory.path(), 90);
    assert!(is_thinned(&files(directory.path())[0]));
    assert!(readings(&recording) == before);

    // The range now ends within a summary, which is given whole.
    while let Some(interval) = midway.advance().unwrap() {
        sum.add(&interval, Fraction::WHOLE);
    }
    assert_eq!(vec![sum], whole);
    let found = recording.samples(..).at_or_before(RUN, sample(170, 0).tsc).unwrap();
    assert_eq!(found, Some((Sequence(150), sample(150, 0).tsc)));
    assert_eq!(recording.damage(), []);
}

#[test]
fn another_thread_thins_while_the_writer_goes_on() {
    let directory = tempdir().unwrap();
    let mut writer = long_history(directory.path());
    let recording = || Recording::open(directory.path()).unwrap();
    let (before, room) = (readings(&recording()), recording().bytes());
    writer.set_options(Options { keep_bytes: Some(room), ..Options::default() });
    // No segment begins, so the writer itself does none of the work.
    writer.record(&start(2, "meanwhile", 6399)).unwrap();
    hwtally_testkit::wait_until("the files have shrunk", || {
        writer.tidy_aside();
        writer.flush().unwrap();
        recording().bytes() < room * 3 / 4
    });
    for sequence in 6400..9000 {
        write(&mut writer, sequence..sequence + 1, 20);
        writer.tidy_aside();
    }
    writer.close().unwrap();
    assert!(recording().bytes() <= room && readings(&recording())[0] == before[0]);
    assert_eq!(sums(&recording(), Sequence(0), Sequence::MAX)[0].intervals, 8999);
    assert_eq!(damage_in(directory.path()), []);
}

#[test]
fn a_damaged_file_is_not_thinned_and_a_missing_one_stays_missing() {
    let directory = tempdir().unwrap();
    let mut writer = long_history(directory.path());
    let (damaged, missing) = (&files(directory.path())[1], &files(directory.path())[5]);
    let mut bytes = fs::read(damaged).unwrap();
    let block = bytes.windows(5).position(|five| five == b"\xF5HW\xF7\x02").unwrap();
    bytes[block + 60] ^= 1;
    fs::write(damaged, bytes).and_then(|()| fs::remove_file(missing)).unwrap();
    let whole = || sums(&Recording::open(directory.path()).unwrap(), Sequence(0), Sequence::MAX);
    let before = whole();
    shrink(&mut writer, directory.path(), 70);
    assert_eq!(
        Vec::from_iter(files(directory.path())[..4].iter().map(|it| is_thinned(it))),
        [true, false, true, true]
    );
    assert_eq!(damage_in(directory.path()), [DamageKind::BadChecksum, DamageKind::FollowsMissing]);
    assert_eq!(whole(), before);
}

#[test]
fn a_doubt_that_comes_after_thinning_spoils_the_summary() {
    let directory = tempdir().unwrap();
    let mut writer = long_history(directory.path());
    shrink(&mut writer, directory.path(), 90);
    writer.set_options(Options::default());
    let late = Doubt { series: vec![15], after: Sequence(100), ..doubt(6400) };
    writer.record(&Record::Doubt(late)).and_then(|()| writer.flush()).unwrap();
    let job = &sums(&Recording::open(directory.path()).unwrap(), Sequence(10), Sequence(150))[0];
    // The summary that ends with the first segment, at sample 99, lies before the doubt.
    assert_eq!((job.tallies[14].intervals, job.tallies[15].intervals), (140, 89));
    assert_eq!(job.tallies[15].extras().detail, Some((Flag::TAKEN_OVER, "MSR 0x186".into())));
}

#[test]
fn a_changed_summary_never_panics() {
    let directory = tempdir().unwrap();
    let mut writer = long_history(directory.path());
    shrink(&mut writer, directory.path(), 90);
    let bytes = fs::read(&files(directory.path())[0]).unwrap();
    let frame = bytes.windows(5).position(|five| five == b"\xF5HW\xF7\x0A").unwrap();
    let length = u32::from_le_bytes(bytes[frame + 6..frame + 10].try_into().unwrap()) as usize;
    let payload = zstd::bulk::decompress(&bytes[frame + 50..][..length], 1 << 20).unwrap();
    let (mut random, mut malformed) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..500 {
        let mut changed = payload.clone();
        (0..3).for_each(|_| changed[random.usize(..payload.len())] = random.u8(..));
        let sizes = [changed.len() as u32, crc32c::crc32c(&changed)].map(u32::to_le_bytes);
        let mut head =
            [&bytes[frame..frame + 5], &[0], sizes.as_flattened(), &bytes[frame + 14..frame + 46]].concat();
        head.extend(crc32c::crc32c(&head).to_le_bytes());
        let recording = Recording::from_bytes(&[&bytes[..frame], &head, &changed].concat()).unwrap();
        sums(&recording, Sequence(0), Sequence::MAX);
        malformed += recording.damage().iter().filter(|it| it.kind == DamageKind::Malformed).count();
    }
    assert!((1..500).contains(&malformed), "{malformed}");
}

#[test]
fn one_users_marks_cost_nobody_else_their_history() {
    assert_history_outlasts_the_marks_of(1);
}

#[test]
fn neither_do_those_of_many_users_who_are_each_within_their_quota() {
    assert_history_outlasts_the_marks_of(12);
}

fn assert_history_outlasts_the_marks_of(users: u64) {
    let directory = tempdir().unwrap();
    let mut writer =
        writer(directory.path(), 20, Options { keep_bytes: Some(1 << 20), ..Options::default() });
    let mut random = fastrand::Rng::with_seed(1);
    for sequence in 0..800 {
        write(&mut writer, sequence..sequence + 1, 20);
        let uid = 666 + (sequence % users) as u32;
        let (window, flood) = (writer.next_window_id().0, MarkKind::Start { name: "big".into(), uid });
        let labels = [("x".to_owned(), (0..4000).map(|_| random.alphanumeric()).collect())].into();
        let marks = match sequence {
            1 => vec![start(1, "precious", 1)],
            9 => vec![end(1, 9)],
            10.. => {
                vec![Record::Mark(Mark { labels, ..mark(window, flood, sequence) }), end(window, sequence)]
            }
            _ => vec![],
        };
        marks.iter().for_each(|mark| writer.record(mark).unwrap());
        while users > 1 && writer.tidy() {}
    }
    writer.close().unwrap();
    let recording = Recording::open(directory.path()).unwrap();
    let windows = recording.windows().unwrap();
    assert!(recording.bytes() <= 1 << 20 && windows.len() < 400, "{}", windows.len());
    assert_eq!((&*windows[0].name, windows.last().unwrap().id.0), ("precious", 791));
    assert_eq!(sums(&recording, Sequence(0), Sequence::MAX)[0].tallies[15].intervals, 799);
    assert_eq!(sums(&recording, Sequence(1), Sequence(9))[0].intervals, 8);
}
