//! The commands that follow a recording as it grows.

mod serve;
mod top;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::Context;
use hwtally_protocol::{Client, SOCKET_VARIABLE, SYSTEM_SOCKET, socket_from_env};
use hwtally_store::Recording;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Watch a node live, by socket, CPU, CHA and channel, or replay a recording
    Top(top::Top),
    /// Serve a node's counters to Prometheus
    Serve(serve::Serve),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Command::Top(top) => top.run(),
            Command::Serve(serve) => serve.run(),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(clap::Args)]
struct Source {
    /// A recording [default: the one that the daemon is writing]
    #[arg(value_name = "REC")]
    recording: Option<PathBuf>,
    #[arg(long, value_name = "PATH", conflicts_with = "recording")]
    #[arg(help = format!("The daemon's socket [default: ${SOCKET_VARIABLE}, or {SYSTEM_SOCKET}]"))]
    socket: Option<PathBuf>,
}

impl Source {
    fn open(&self) -> anyhow::Result<Recording> {
        if let Some(path) = &self.recording {
            return Ok(Recording::open(path)?);
        }
        let socket = self.socket.clone().or_else(socket_from_env).unwrap_or_else(|| SYSTEM_SOCKET.into());
        let status = Client::connect(socket, Duration::from_secs(10)).and_then(|mut client| client.status());
        Ok(Recording::open(status.context("no recording is named")?.recording)?)
    }
}

/// A length of time, such as `15s`, in seconds.
fn positive_seconds(text: &str) -> Result<f64, String> {
    match humantime::parse_duration(text) {
        Ok(Duration::ZERO) => Err("it must be longer than zero".into()),
        other => other.map(|time| time.as_secs_f64()).map_err(|error| error.to_string()),
    }
}
