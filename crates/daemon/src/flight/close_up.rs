//! Writes the ring as a recording of its own, in a folder inside the daemon's.

use std::{
    fs::{self, DirBuilder},
    os::unix::fs::{DirBuilderExt, chown},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use hwtally_model::{Edge, Header, Record, Sample, Sequence};
use hwtally_store::{Options, Recording, Writer};

use super::{ring::Frame, trigger::Cause};

const FOLDER: &str = "close-ups";
/// The oldest go to make room for more.
const MOST_KEPT: usize = 32;

pub fn write(
    recording: &Recording,
    frames: &[Arc<Frame>],
    cause: &Cause,
    options: &Options,
) -> Result<PathBuf> {
    let (first, last) =
        frames.first().zip(frames.last()).context("the flight recorder has no readings yet")?;
    let (all, options) =
        (recording.path().join(FOLDER), Options { keep_bytes: None, keep_age: None, ..options.clone() });
    let folder = all.join(&cause.name);
    let _ = fs::remove_dir_all(&folder);
    for path in [&all, &folder] {
        let made = DirBuilder::new()
            .recursive(true)
            .mode(0o750)
            .create(path)
            .and_then(|()| chown(path, None, options.group));
        made.with_context(|| format!("cannot create {}", path.display()))?;
    }
    remove_oldest(&all)?;

    let mut writer = Writer::open(&folder, options)?;
    let checked = frames.partition_point(|frame| frame.sample.sequence <= last.sample.checked_through);
    for (at, frame) in frames.iter().enumerate() {
        if at == 0 || !Arc::ptr_eq(&frames[at - 1].header, &frame.header) {
            let mut header = Header::clone(&frame.header);
            header.notes.push(format!("This is a close-up, written because {}.", cause.why));
            writer.begin(&header)?;
        }
        let [sequence, checked_through] =
            [at, at.min(checked.saturating_sub(1))].map(|it| Sequence(it as u64));
        writer.sample(&Sample { sequence, checked_through, ..frame.sample.clone() })?;
    }
    let renumber = |edge: &mut Edge| {
        let after = frames.partition_point(|frame| Some(frame.sample.sequence) <= edge.sample);
        let own = after.checked_sub(1).filter(|&at| Some(frames[at].sample.sequence) == edge.sample);
        edge.sample = own.map(|at| Sequence(at as u64));
    };
    for mut window in recording.windows_during(first.sample.sequence..=last.sample.sequence)? {
        [&mut window.start].into_iter().chain(&mut window.end).for_each(renumber);
        for mark in [window.start_mark()].into_iter().chain(window.end_mark()) {
            writer.record(&Record::Mark(mark))?;
        }
    }
    writer.close()?;
    Ok(folder)
}

fn remove_oldest(all: &Path) -> Result<()> {
    let age = |entry: fs::DirEntry| Some((entry.metadata().and_then(|it| it.modified()).ok()?, entry.path()));
    let mut kept: Vec<_> = fs::read_dir(all)?.flatten().filter_map(age).collect();
    kept.sort();
    Ok(kept.iter().rev().skip(MOST_KEPT).try_for_each(|(_, path)| fs::remove_dir_all(path))?)
}
