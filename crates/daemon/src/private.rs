//! A daemon inside the process that wants it.

use std::{
    fs::Permissions,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use hwtally_protocol::{Client, DEFAULT_TIMEOUT, Status};
use hwtally_store::Options;
use tempfile::TempDir;

use crate::{
    lock::locked,
    paths::Trust,
    plan::Plan,
    policy::Policy,
    sampling::Control,
    storage::Storage,
    threads::{Daemon, Locks},
};

/// Samples on threads of this process until it is stopped or dropped, and then restores the registers.
/// Only its own user can reach it, and no rate limits that user's exact marks.
pub struct PrivateDaemon {
    daemon: Daemon,
    scratch: TempDir,
}

/// A finished recording. A temporary one is removed on drop.
pub struct Recorded {
    path: PathBuf,
    _scratch: TempDir,
}

impl PrivateDaemon {
    /// Returns once the first sample is in the recording.
    pub fn start(mut plan: Plan) -> Result<PrivateDaemon> {
        let scratch =
            tempfile::Builder::new().prefix("hwtally-").permissions(Permissions::from_mode(0o700)).tempdir();
        let scratch = scratch.context("cannot make a temporary directory; set TMPDIR")?;
        let trust = Trust::for_a_command();
        let lasting = plan.output.is_some();
        anyhow::ensure!(lasting || plan.flight.is_none(), "close-ups go with a recording; give --output DIR");
        let options = Options { compact: lasting, ..Options::default() };
        let storage = Storage { options, sync_period: lasting.then_some(Storage::SYNC_PERIOD) };
        let output = plan.output.take().unwrap_or_else(|| scratch.path().join("recording"));
        let locks = Locks::take(&scratch.path().join("socket"), &output, storage, trust)?;
        plan.prepare_state_dir(trust)?;
        Ok(PrivateDaemon { daemon: Daemon::start(plan, locks, Policy::default(), None)?, scratch })
    }

    pub fn socket(&self) -> &Path {
        self.daemon.socket()
    }

    pub fn connect(&self) -> Result<Client> {
        Ok(Client::connect(self.socket(), DEFAULT_TIMEOUT)?)
    }

    pub fn recording(&self) -> &Path {
        &self.daemon.recording
    }

    /// What does not change while it runs. The counts are 0.
    pub fn status(&self) -> Status {
        locked(&self.daemon.health.description).clone()
    }

    /// How many windows the recording had before this daemon.
    pub fn earlier_windows(&self) -> u64 {
        self.daemon.first_window.0.saturating_sub(1)
    }

    /// Into how many sets the events were split to fit the counters.
    pub fn event_sets(&self) -> usize {
        self.daemon.event_sets
    }

    /// Under `Rotation::OnRequest`, gives the counters to this set.
    pub fn select_set(&self, set: usize) -> Result<()> {
        self.daemon.sampler.control(Control::SelectSet(set)).wait()
    }

    pub fn stop(mut self) -> Result<Recorded> {
        self.daemon.stop()?;
        Ok(Recorded { path: self.daemon.recording.clone(), _scratch: self.scratch })
    }
}

impl Recorded {
    pub fn path(&self) -> &Path {
        &self.path
    }
}
