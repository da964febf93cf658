//! Finds a daemon to mark windows in, or starts a private one.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::Result;
use hwtally_daemon::{Plan, PrivateDaemon, Recorded, SamplingArgs};
use hwtally_protocol::{Client, DEFAULT_TIMEOUT, Error, SYSTEM_SOCKET};

use super::{Socket, warn};

#[derive(clap::Args)]
pub struct DaemonArgs {
    #[command(flatten)]
    socket: Socket,
    #[command(flatten)]
    pub sampling: SamplingArgs,
}

impl DaemonArgs {
    /// The daemon that is named; else the system's, if it answers and no sampling flag is given.
    pub fn join(&self) -> Result<Option<Session>> {
        match self.socket.named() {
            Some(socket) => {
                if self.sampling.any_given() {
                    let socket = socket.display();
                    warn(format_args!(
                        "the daemon at {socket} samples by its own config, so the sampling flags do nothing"
                    ));
                }
                Session::join(&socket).map(Some)
            }
            None if self.sampling.any_given() => Ok(None),
            None => Ok(Session::join(Path::new(SYSTEM_SOCKET)).ok()),
        }
    }

    /// Joins a daemon, or else starts a private one, whose plan `adjust` may change.
    pub fn open(&self, adjust: impl FnOnce(&mut Plan)) -> Result<Session> {
        if let Some(session) = self.join()? {
            return Ok(session);
        }
        let mut plan = self.sampling.plan()?;
        adjust(&mut plan);
        Session::private(plan)
    }

    /// What the user may not expect of a private daemon.
    pub fn surprises(&self, daemon: &PrivateDaemon) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.sampling.any_given()
            && let Err(error) = Client::connect(SYSTEM_SOCKET, DEFAULT_TIMEOUT)
            && matches!(&error, Error::Unreachable { cause, .. } if cause.kind() == ErrorKind::PermissionDenied)
        {
            notes.push(format!("Counted without the system's daemon: {error}."));
        }
        if daemon.earlier_windows() > 0 {
            let (path, first) = (daemon.recording().display(), daemon.earlier_windows() + 1);
            notes.push(format!(
                "Added to {path}, from window {first} on. `ensemble` and `compare` pool all windows of one name."
            ));
        }
        notes
    }
}

/// A connection to a daemon, and that daemon itself if it is private.
pub struct Session {
    pub client: Client,
    pub private: Option<PrivateDaemon>,
    pub recording: PathBuf,
}

/// A recording that holds all that a session marked. A temporary one is removed on drop.
pub struct Finished {
    pub recording: PathBuf,
    _private: Option<Recorded>,
}

impl Session {
    pub fn private(plan: Plan) -> Result<Session> {
        let daemon = PrivateDaemon::start(plan)?;
        Ok(Session {
            client: daemon.connect()?,
            recording: daemon.recording().to_owned(),
            private: Some(daemon),
        })
    }

    fn join(socket: &Path) -> Result<Session> {
        let mut client = Client::connect(socket, DEFAULT_TIMEOUT)?;
        Ok(Session { recording: client.status()?.recording, client, private: None })
    }

    /// Stops a private daemon, which restores the registers.
    pub fn finish(self) -> Result<Finished> {
        drop(self.client);
        Ok(Finished {
            recording: self.recording,
            _private: self.private.map(PrivateDaemon::stop).transpose()?,
        })
    }
}
