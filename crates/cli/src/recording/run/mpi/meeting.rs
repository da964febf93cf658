//! The folder, on a file system that the nodes share, where their parts of a report come together.
//!
//! The collector leaves the file `collector` there. Each leader rewrites `N.running` while its ranks run, and at
//! the end leaves `N.COUNT.part`, where N is its rank and COUNT is how many ranks its node had.

use std::{
    collections::HashMap,
    env,
    fs::{self, DirBuilder, File},
    io::{BufReader, BufWriter, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use hwtally_model::WindowId;
use hwtally_store::Recording;
use hwtally_studies::job::JobPart;
use nix::unistd::geteuid;

use super::{
    Launch,
    waiting::{Outlook, wait_until},
};
use crate::{messages::warn, recording::Interrupts};

const FOLDER_VARIABLE: &str = "HWTALLY_SHARED_DIR";
const COLLECTOR: &str = "collector";
/// How long to wait for a node that has left no sign, as one does that does not share the folder.
const PATIENCE: Duration = Duration::from_secs(5);
const HEARTBEAT: Duration = Duration::from_secs(10);
/// A node whose file has not changed for this long is dead.
const DEATH: Duration = Duration::from_secs(90);

pub struct Meeting {
    pub folder: PathBuf,
}

/// A leader's sign that its node is at work.
pub struct Presence<'a> {
    meeting: &'a Meeting,
    rank: u32,
    heartbeat: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Meeting {
    pub fn at(folder: PathBuf) -> Meeting {
        Meeting { folder }
    }

    pub fn named(id: u64) -> Meeting {
        let parent = env::var_os(FOLDER_VARIABLE)
            .map_or_else(|| env::current_dir().unwrap_or_default(), PathBuf::from);
        Meeting::at(parent.join(format!(".hwtally-{id:016x}")))
    }

    pub fn for_launch(launch: &Launch) -> Meeting {
        Meeting::named(launch.id)
    }

    /// Whether the folder is there now, and is this user's.
    fn make(&self) -> bool {
        let _ = DirBuilder::new().mode(0o700).create(&self.folder);
        self.folder.symlink_metadata().is_ok_and(|it| it.is_dir() && it.uid() == geteuid().as_raw())
    }

    pub fn announce_collector(&self) {
        if self.make() {
            let _ = File::create(self.folder.join(COLLECTOR));
        }
    }

    /// `None` if the folder cannot be written, so that this node must report alone.
    pub fn arrive(&self, launch: &Launch) -> Option<Presence<'_>> {
        let file = self.make().then(|| self.folder.join(format!("{}.running", launch.rank)))?;
        fs::write(&file, "").ok()?;
        let (stop, stopped) = mpsc::channel();
        let beat = move || {
            for count in
                (1u64..).take_while(|_| stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout))
            {
                let _ = fs::write(&file, count.to_string());
            }
            let _ = fs::remove_file(file);
        };
        let thread = thread::Builder::new().name("heartbeat".into()).spawn(beat).ok()?;
        Some(Presence { meeting: self, rank: launch.rank, heartbeat: Some((stop, thread)) })
    }

    /// A listing shows what another node has just made, where a look at one name may come from a cache.
    fn files(&self, extension: &str) -> Vec<PathBuf> {
        let paths = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        paths.filter(|path| path.extension().or(path.file_name()).is_some_and(|it| it == extension)).collect()
    }

    /// Takes the parts that have been left, and removes the folder.
    pub fn take_parts(&self) -> Vec<JobPart> {
        let _ = fs::remove_file(self.folder.join(COLLECTOR));
        let take = |path: PathBuf| {
            let part = File::open(&path).and_then(|file| JobPart::read(BufReader::new(file)));
            let _ = fs::remove_file(&path);
            part.inspect_err(|error| warn(format_args!("cannot read {}: {error}", path.display()))).ok()
        };
        let parts = self.files("part").into_iter().filter_map(take).collect();
        let _ = fs::remove_dir(&self.folder);
        parts
    }
}

fn ranks_in(part: &Path) -> usize {
    part.file_stem().and_then(|stem| Path::new(stem).extension()?.to_str()?.parse().ok()).unwrap_or(0)
}

impl Presence<'_> {
    /// Leaves this node's part for the collector. Returns whether there is one.
    pub fn hand_over(self, recording: &Recording, window: WindowId, ranks: usize) -> Result<bool> {
        let has_collector = || !self.meeting.files(COLLECTOR).is_empty();
        wait_until(PATIENCE, || if has_collector() { Outlook::Done } else { Outlook::Silent });
        if !has_collector() {
            return Ok(false);
        }
        let part = JobPart::of(
            recording,
            &recording.window(window)?.context("the run is not in the recording")?,
            &hwtally_studies::findings::Rules::load()?,
        )?;
        let [unfinished, path] =
            ["new", "part"].map(|end| self.meeting.folder.join(format!("{}.{ranks}.{end}", self.rank)));
        let written = File::create(&unfinished).map(BufWriter::new).and_then(|mut file| {
            part.write(&mut file)?;
            file.flush()
        });
        written
            .and_then(|()| fs::rename(unfinished, &path))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(true)
    }

    /// Waits for the nodes that have the `other_ranks`, for as long as they are seen to be at work.
    pub fn collect(self, other_ranks: usize, interrupts: &Interrupts) -> Vec<JobPart> {
        let meeting = self.meeting;
        drop(self);
        let mut beats = HashMap::<PathBuf, (Vec<u8>, Instant)>::new();
        wait_until(PATIENCE, || {
            if meeting.files("part").iter().map(|part| ranks_in(part)).sum::<usize>() >= other_ranks {
                return Outlook::Done;
            }
            // This looks at a file server, which others use too.
            thread::sleep(Duration::from_millis(100));
            let mut is_alive = |path: &PathBuf| {
                let beat = fs::read(path).unwrap_or_default();
                let last = beats.entry(path.clone()).or_insert_with(|| (beat.clone(), Instant::now()));
                if last.0 != beat {
                    *last = (beat, Instant::now());
                }
                last.1.elapsed() < DEATH
            };
            let is_any_alive = meeting.files("running").iter().any(&mut is_alive);
            if is_any_alive && interrupts.received().is_none() { Outlook::Working } else { Outlook::Silent }
        });
        meeting.files("running").into_iter().for_each(|file| drop(fs::remove_file(file)));
        meeting.take_parts()
    }
}

impl Drop for Presence<'_> {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.heartbeat.take() {
            drop(stop);
            let _ = thread.join();
        }
        // It stays while it holds anything.
        let _ = fs::remove_dir(&self.meeting.folder);
    }
}
