//! The commands that follow a recording as it grows.

mod freshness;
mod serve;
mod source;
mod top;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
#[command(defer = true)]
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
