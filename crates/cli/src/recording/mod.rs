//! The commands that talk to a daemon: `run`, `mark`, `status`, `pause` and `resume`.

mod control;
pub mod interrupts;
mod label;
mod launcher;
mod mark;
pub mod readable;
mod run;
mod session;
pub mod slice;
mod socket;
mod status;

use std::process::ExitCode;

pub use self::{
    interrupts::Interrupts,
    label::parse_label,
    launcher::Launcher,
    session::{DaemonArgs, Session},
};
pub use crate::messages::warn;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run a command and report what it and the node did
    Run(Box<run::Arguments>),
    /// Run one rank for the `hwtally run` around Open MPI's launcher
    #[command(hide = true)]
    Rank(run::AgentArguments),
    /// Open or close a window from a script
    #[command(subcommand)]
    Mark(mark::Command),
    /// Show the state of a daemon
    Status(status::Arguments),
    /// Free the counters for perf, LIKWID or VTune
    Pause(control::Pause),
    /// Take the counters back after a pause
    Resume(status::Arguments),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Command::Run(arguments) => arguments.run(),
            Command::Rank(arguments) => arguments.run(),
            Command::Mark(command) => command.run(),
            Command::Status(arguments) => arguments.show(),
            Command::Pause(arguments) => arguments.run(),
            Command::Resume(arguments) => control::resume(&arguments),
        }
    }
}
