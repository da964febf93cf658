//! `hwtally archive`.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::ExitCode,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::ValueHint;
use hwtally_archive::{Archive, Settings, Shipped, Verification, compact, ship};
use hwtally_model::printable;
use hwtally_protocol::SYSTEM_OUTPUT;
use hwtally_store::Recording;
use hwtally_studies::findings::Rules;
use nix::unistd::{Gid, Uid, geteuid, setgid, setgroups, setuid};

use crate::{messages::warn, reading::print};

/// A node looks at its own recording this often, and at the archive only when it has something for it.
const LOOK_EVERY: Duration = Duration::from_secs(10);
const SHIP_HOURS_EVERY: Duration = Duration::from_secs(1200);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make an archive. Its folder's owner ships to it, and its group are the operators
    Init(Place),
    /// Send this node's ended jobs and past hours, and compact
    Ship {
        /// A recording, or a folder of them
        #[arg(value_name = "REC", default_value = SYSTEM_OUTPUT)]
        recording: PathBuf,
        #[command(flatten)]
        place: Place,
        /// Go on until stopped, through any outage
        #[arg(long)]
        follow: bool,
        /// Print JSON
        #[arg(long, conflicts_with = "follow")]
        json: bool,
    },
    /// Take in what was shipped, and remove what is older than keep_age
    Compact(Place),
    /// Read all of it, and check that its parts agree
    Verify {
        #[command(flatten)]
        place: Place,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(clap::Args)]
pub struct Place {
    /// The archive [default: as /etc/hwtally/archive.toml says, or else /var/lib/hwtally-archive]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    archive: Option<PathBuf>,
}

impl Place {
    fn settings(self) -> Result<Settings> {
        let settings = Settings::load()?;
        Ok(Settings { path: self.archive.unwrap_or(settings.path), ..settings })
    }
}

/// Root acts as the archive's owner. Its own files would lock the shippers out, and root-squash refuses it anyway.
fn become_owner(path: &Path) -> Result<()> {
    let Some(folder) = path.metadata().ok().filter(|it| geteuid().is_root() && it.uid() != 0) else {
        return Ok(());
    };
    let become_it = || {
        setgroups(&[])
            .and_then(|()| setgid(Gid::from_raw(folder.gid())))
            .and_then(|()| setuid(Uid::from_raw(folder.uid())))
    };
    become_it().with_context(|| format!("cannot act as the owner of {}", path.display()))
}

fn open_to_write(path: &Path) -> Result<Archive> {
    become_owner(path)?;
    if path == Path::new(Settings::LOCAL) { Archive::init(path) } else { Archive::open(path) }
}

/// Whether it could, or another process was at it.
fn try_compact(archive: &Archive, settings: &Settings, rules: &Rules) -> Result<bool> {
    Ok(compact(archive, settings.keep_age, rules)?
        .inspect(|warnings| warnings.iter().for_each(warn))
        .is_some())
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Command::Init(place) => {
                let path = place.settings()?.path;
                become_owner(&path).and_then(|()| Archive::init(&path))?;
            }
            Command::Ship { recording, place, follow: true, .. } => {
                follow(&recording, &place.settings()?, &Rules::load()?)
            }
            Command::Ship { recording, place, json, .. } => {
                let (settings, rules, mut all) = (place.settings()?, Rules::load()?, Shipped::default());
                let archive = open_to_write(&settings.path)?;
                for recording in Recording::open_each_host(recording)? {
                    let Shipped { jobs, hours, .. } = ship(&recording, &archive, &rules)?;
                    (all.jobs, all.hours) = (all.jobs + jobs, all.hours + hours);
                }
                try_compact(&archive, &settings, &rules)?;
                print(&all, json, |out, all| {
                    writeln!(out, "Shipped {} parts of jobs and {} hours.", all.jobs, all.hours)
                })?;
            }
            Command::Compact(place) => {
                let settings = place.settings()?;
                let is_done = try_compact(&open_to_write(&settings.path)?, &settings, &Rules::load()?)?;
                ensure!(
                    is_done,
                    "another process is compacting {}; try again later",
                    settings.path.display()
                );
            }
            Command::Verify { place, json } => return verify(&place.settings()?.path, json),
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// What a shipper remembers between looks. It can do without any of it.
#[derive(Default)]
struct Follower {
    recording: Option<Recording>,
    /// The latest job that had ended at the last shipment, and the time of that.
    shipped: Option<(Option<i64>, Instant)>,
    waiting: Option<PathBuf>,
}

impl Follower {
    fn look(&mut self, path: &Path, settings: &Settings, rules: &Rules) -> Result<()> {
        let recording = match &mut self.recording {
            Some(recording) => recording.refresh().map(|()| recording)?,
            none => none.insert(Recording::open_latest(path)?),
        };
        let recent = recording.span().map(|span| recording.windows_during(span.last - 1000..)).transpose()?;
        let ends = recent
            .iter()
            .flatten()
            .filter(|it| recording.referee().is_job(it))
            .filter_map(|it| it.end.as_ref());
        let last_tsc = recording.span().map(|span| span.last_tsc);
        let latest =
            ends.filter(|end| end.sample.is_some() || Some(end.tsc) <= last_tsc).map(|end| end.wall.0).max();
        let is_due = self
            .shipped
            .is_none_or(|(known, at)| latest.is_some() && known != latest || at.elapsed() > SHIP_HOURS_EVERY);
        if is_due {
            self.waiting =
                ship(recording, &open_to_write(&settings.path)?, rules)?.last.or(self.waiting.take());
        }
        if self.shipped.is_none() || self.waiting.as_ref().is_some_and(|file| file.exists()) {
            try_compact(&Archive::open(&settings.path)?, settings, rules)?;
        } else {
            self.waiting = None;
        }
        self.shipped = self.shipped.filter(|_| !is_due).or(Some((latest, Instant::now())));
        Ok(())
    }
}

fn follow(path: &Path, settings: &Settings, rules: &Rules) -> ! {
    let (mut follower, mut last_failure) = (Follower::default(), None);
    loop {
        let failure = follower.look(path, settings, rules).err().map(|error| format!("{error:#}"));
        if failure != last_failure {
            warn(failure.as_deref().unwrap_or("shipping goes on"));
        }
        if failure.is_some() {
            follower = Follower::default();
        }
        last_failure = failure;
        thread::sleep(LOOK_EVERY);
    }
}

pub fn verify(path: &Path, json: bool) -> Result<ExitCode> {
    let found = Verification::of(&Archive::open(path)?)?;
    let printed = print(
        &found,
        json,
        |out, Verification { ok, jobs, parts, node_hours, waiting, damage }| {
            damage.iter().try_for_each(|damage| writeln!(out, "{}", printable(damage)))?;
            let state = if *ok { "ok" } else { "damaged" };
            writeln!(
                out,
                "{state}: {jobs} jobs in {parts} parts, and {node_hours} hours of nodes; {waiting} files wait in the inbox"
            )
        },
    );
    if found.ok { Ok(printed.map(|()| ExitCode::SUCCESS)?) } else { Ok(ExitCode::FAILURE) }
}
