//! The commands that talk to a daemon: `run`, `mark`, `status`, `pause` and `resume`.

mod control;
pub mod interrupts;
mod launcher;
mod mark;
mod run;
mod session;
mod status;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use hwtally_protocol::{Client, Error, SYSTEM_SOCKET, socket_from_env};

pub use self::{
    interrupts::Interrupts,
    launcher::Launcher,
    session::{DaemonArgs, Session},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a command and report what the node did meanwhile
    Run(Box<run::Arguments>),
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
            Command::Mark(command) => command.run(),
            Command::Status(arguments) => arguments.show(),
            Command::Pause(arguments) => arguments.run(),
            Command::Resume(arguments) => control::resume(&arguments),
        }
    }
}

#[derive(clap::Args)]
struct Socket {
    /// The daemon's socket [default: $HWTALLY_SOCKET, or /run/hwtally/hwtally.sock]
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
}

impl Socket {
    fn named(&self) -> Option<PathBuf> {
        self.socket.clone().or_else(socket_from_env)
    }

    fn connect(&self, timeout: Duration) -> Result<Client, Error> {
        Client::connect(self.named().unwrap_or_else(|| SYSTEM_SOCKET.into()), timeout)
    }
}

pub fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

/// A message that does not end the command.
pub fn warn(message: impl std::fmt::Display) {
    use std::io::Write;
    let _ =
        writeln!(std::io::stderr(), "hwtally: {}", hwtally_model::printable_lines(&format!("{message:#}")));
}
