//! Finds a daemon to mark windows in, or starts a private one.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::Result;
use hwtally_daemon::{Plan, PrivateDaemon, Recorded, SamplingArgs};
use hwtally_model::WindowId;
use hwtally_protocol::{Client, Code, DEFAULT_TIMEOUT, Error, SYSTEM_SOCKET, Status};
use tempfile::TempDir;

use super::{slice, socket::Socket};
use crate::messages::warn;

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
        self.join_noting(self.sampling.any_given(), &mut Vec::new())
    }

    /// The same. A daemon that is named makes the sampling flags useless if any `are_for_the_daemon`.
    pub fn join_noting(&self, are_for_the_daemon: bool, notes: &mut Vec<String>) -> Result<Option<Session>> {
        match self.socket.named() {
            Some(socket) => {
                if are_for_the_daemon {
                    let socket = socket.display();
                    warn(format_args!(
                        "the daemon at {socket} samples by its own config, so the sampling flags do nothing"
                    ));
                }
                Session::join(&socket).map(Some)
            }
            None if self.sampling.any_given() => Ok(None),
            None => {
                let joined = Session::join(Path::new(SYSTEM_SOCKET));
                if let Err(error) = &joined
                    && error.downcast_ref().is_some_and(is_denied)
                {
                    notes.push(format!("Counted without the system's daemon: {error}."));
                }
                Ok(joined.ok())
            }
        }
    }
}

fn is_denied(error: &Error) -> bool {
    match error {
        Error::Unreachable { cause, .. } => cause.kind() == ErrorKind::PermissionDenied,
        Error::Refused(refusal) => refusal.code == Code::NotPermitted,
        Error::TimedOut { .. } | Error::Lost { .. } => false,
    }
}

/// A connection to a daemon, and that daemon itself if it is private.
pub struct Session {
    pub client: Client,
    pub private: Option<PrivateDaemon>,
    pub recording: PathBuf,
    /// As it was at the start. A user who may see only their job gets a slice in place of the files.
    pub status: Status,
    first_window: Option<WindowId>,
}

/// A recording that holds all that a session marked. A temporary one is removed on drop.
pub struct Finished {
    pub recording: PathBuf,
    _private: Option<Recorded>,
    _slice: Option<TempDir>,
}

impl Session {
    pub fn private(plan: Plan) -> Result<Session> {
        let daemon = PrivateDaemon::start(plan)?;
        let (client, status, recording) = (daemon.connect()?, daemon.status(), daemon.recording().to_owned());
        Ok(Session { client, recording, private: Some(daemon), status, first_window: None })
    }

    pub fn note_on_earlier_windows(&self) -> Option<String> {
        let earlier = self.private.as_ref().map(PrivateDaemon::earlier_windows).filter(|&count| count > 0)?;
        let (path, first) = (self.recording.display(), earlier + 1);
        Some(format!(
            "Added to {path}, from window {first} on. `ensemble` and `compare` pool all windows of one name."
        ))
    }

    fn join(socket: &Path) -> Result<Session> {
        let mut client = Client::connect(socket, DEFAULT_TIMEOUT)?;
        let status = client.status()?;
        Ok(Session { recording: status.recording.clone(), client, private: None, status, first_window: None })
    }

    /// Says that nothing from before this window will be read, which keeps a job's slice short.
    pub fn report_from(&mut self, window: WindowId) {
        self.first_window = Some(window);
    }

    /// Stops a private daemon, which restores the registers.
    pub fn finish(mut self) -> Result<Finished> {
        let slice = self
            .status
            .job
            .is_some()
            .then(|| slice::fetch(&mut self.client, self.first_window))
            .transpose()?;
        drop(self.client);
        Ok(Finished {
            recording: slice.as_ref().map_or(self.recording, |folder| folder.path().to_owned()),
            _slice: slice,
            _private: self.private.map(PrivateDaemon::stop).transpose()?,
        })
    }
}
