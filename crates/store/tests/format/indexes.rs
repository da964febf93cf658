//! Overviews and the index of windows change no answer.

use std::{fs, path::Path};

use hwtally_model::{MarkKind, Record, Sequence, Window};
use hwtally_store::{Intervals, Options, Recording, Writer};
use tempfile::tempdir;

use crate::{
    fixture::*,
    thinning::{sums_of, write_history},
};

/// Gives the share of the intervals that were still read.
pub fn assert_overviews_are_exact(mut recording: Recording) -> f64 {
    recording.overviews_from = 0;
    let overviews = recording.overviews(Sequence(0)..=Sequence::MAX).unwrap();
    let (quick, few) = sums_of(Intervals::new(&recording, ..).with_overviews(overviews));
    let (slow, all) = sums_of(Intervals::new(&recording, ..));
    assert_eq!(quick, slow);
    few as f64 / all as f64
}

#[test]
fn overviews_give_the_sums_of_their_samples() {
    let shares = (0..6).map(|seed| {
        let directory = tempdir().unwrap();
        let options = Options { segment_bytes: 16 << 10, shortest_overview: 2, ..Options::default() };
        let mut writer = Writer::open(directory.path(), options).unwrap();
        write_history(&mut writer, &mut fastrand::Rng::with_seed(seed));
        writer.close().unwrap();
        assert_overviews_are_exact(Recording::open(directory.path()).unwrap())
    });
    assert!(shares.sum::<f64>() / 6.0 < 0.95, "hardly any overview was used");
}

#[test]
fn a_damaged_overview_is_reported_and_its_samples_are_read() {
    let directory = tempdir().unwrap();
    let mut writer = writer(directory.path(), 3, Options::default());
    write(&mut writer, 0..101, 3);
    writer.close().unwrap();
    let mut bytes = fs::read(&files(directory.path())[0]).unwrap();
    assert!(assert_overviews_are_exact(Recording::from_bytes(&bytes).unwrap()) < 0.1);
    let overview = bytes.windows(5).position(|five| five == b"\xF5HW\xF7\x0C").unwrap();
    bytes[overview + 60] ^= 1;
    fs::write(&files(directory.path())[0], &bytes).unwrap();
    assert_eq!(assert_overviews_are_exact(Recording::from_bytes(&bytes).unwrap()), 1.0);
    assert_eq!(damage_in(directory.path()).len(), 1);
}

/// 12,000 windows of three users: most short and of their own name, some long, and some stamped in the past.
fn write_windows(directory: &Path, compact: bool) -> Recording {
    let mut random = fastrand::Rng::with_seed(1);
    let mut writer = writer(directory, 1, Options { compact, segment_bytes: 3 << 20, ..Options::default() });
    let mut open = Vec::new();
    for id in 1..=12_000 {
        writer.sample(&sample(id, 1)).unwrap();
        let name = if id % 3 == 0 { format!("shared \"{}\"", id % 2) } else { format!("own-{id}") };
        let mut start = mark(id, MarkKind::Start { name, uid: random.u32(..3) }, id);
        if random.u32(..500) == 0 {
            (start.edge.sample, start.edge.tsc) = (None, sample(random.u64(1..=id), 0).tsc);
        }
        start.labels.extend(random.bool().then(|| (Window::JOB_WINDOW.into(), "1".into())));
        writer.record(&Record::Mark(start)).unwrap();
        open.push((id + if random.u32(..500) == 0 { random.u64(..8000) } else { random.u64(..4) }, id));
        for (_, ended) in open.extract_if(.., |(until, _)| *until <= id) {
            writer.record(&Record::Mark(mark(ended, MarkKind::End, id))).unwrap();
        }
    }
    writer.close().unwrap();
    Recording::open(directory).unwrap()
}

#[test]
fn the_index_of_windows_finds_what_the_marks_hold() {
    let folders = [(); 2].map(|()| tempdir().unwrap());
    let [indexed, plain] = [0, 1].map(|at| write_windows(folders[at].path(), at == 0));
    for name in ["own-1", "own-7001", "shared \"0\"", "shared \"1\"", "own", "own-3"] {
        let named = plain.windows_named(name).unwrap();
        assert_eq!(indexed.count_named(name).unwrap(), named.len() as u64, "{name}");
        assert_eq!(indexed.latest_window(name).unwrap().as_ref(), named.last(), "{name}");
    }
    let mut fewer = 0;
    for first in (1..12_000).step_by(1499) {
        let [some, all] = [&indexed, &plain]
            .map(|it| it.windows_open_during(Sequence(first)..=Sequence(first + 5)).unwrap());
        let [from, to] = [first, first + 5].map(|at| sample(at, 0).tsc);
        let was_open = |it: &&Window| it.start.tsc <= to && it.end.as_ref().is_none_or(|end| end.tsc >= from);
        assert!(some.iter().filter(was_open).eq(all.iter().filter(was_open)), "at {first}");
        fewer += usize::from(some.len() < all.len());
    }
    assert!(fewer > 0, "the index saved nothing");
}
