//! Opens what the user may read: a recording's files, or else their own job's slice of them.

use std::{cell::OnceCell, fmt, fs, io::ErrorKind, path::PathBuf, thread};

use anyhow::Result;
use hwtally_protocol::{Client, DEFAULT_TIMEOUT, Status};
use hwtally_store::{Error, Recording};
use signal_hook::{iterator::Signals, low_level::emulate_default_handler};
use tempfile::TempDir;

use super::{interrupts::ending_signals, slice};
use crate::failure::WrongCall;

#[derive(clap::Args)]
pub struct Readable {
    /// An --output directory, one file in it, or a folder of such directories; it may still be growing [default: the daemon's recording, or
    /// inside a job that job]
    #[arg(value_name = "REC")]
    path: Option<PathBuf>,
    /// The temporary folder of a job's slice, once that has been fetched.
    #[arg(skip)]
    slice: OnceCell<TempDir>,
}

impl Readable {
    pub fn at(path: Option<PathBuf>) -> Readable {
        Readable { path, slice: OnceCell::new() }
    }

    /// One recording for each host. A user inside a job, who may not read the daemon's files, gets that job.
    pub fn open_each_host(&self) -> Result<Vec<Recording>> {
        let Some(path) = &self.path else {
            let (client, status) =
                ask_daemon().map_err(|error| WrongCall(format!("no REC is named, and {error}")))?;
            return match status.job {
                Some(_) => self.open_job(client),
                None => Ok(vec![Recording::open_latest(status.recording)?]),
            };
        };
        let opened = Recording::open_each_host(path);
        if matches!(&opened, Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::PermissionDenied)
            && let Ok((client, status)) = ask_daemon()
            && status.job.is_some()
            && path.canonicalize().or_else(|_| std::path::absolute(path))? == status.recording
        {
            return self.open_job(client);
        }
        Ok(opened?)
    }

    fn open_job(&self, mut client: Client) -> Result<Vec<Recording>> {
        if let Some(folder) = self.slice.get() {
            return Ok(vec![Recording::open(folder)?]);
        }
        let signals = Signals::new(ending_signals().iter().map(|signal| signal as i32))?;
        let folder = slice::temporary_folder()?;
        remove_on(signals, folder.path().to_owned())?;
        slice::fetch_into(&mut client, None, folder.path())?;
        Ok(vec![Recording::open(self.slice.get_or_init(|| folder))?])
    }
}

impl fmt::Display for Readable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.path {
            Some(path) => path.display().fmt(f),
            None => f.write_str("the daemon's recording"),
        }
    }
}

fn ask_daemon() -> Result<(Client, Status), hwtally_protocol::Error> {
    let mut client = Client::from_env(DEFAULT_TIMEOUT)?;
    client.status().map(|status| (client, status))
}

/// The signals still end the process, but leave no copy of the job behind.
fn remove_on(mut signals: Signals, folder: PathBuf) -> Result<()> {
    thread::Builder::new().name("signals".to_owned()).spawn(move || {
        if let Some(signal) = signals.forever().next() {
            let _ = fs::remove_dir_all(folder);
            let _ = emulate_default_handler(signal);
        }
    })?;
    Ok(())
}
