//! The commands that read a recording: `report`, `windows`, `verify` and `export`.

mod export;
pub(crate) mod holes;
pub(crate) mod progress;
mod report;
pub(crate) mod scope;
mod selector;
mod verify;
mod windows;

use std::{
    io::{self, BufWriter, Write},
    process::ExitCode,
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show the metrics and counter totals of a window, or of a whole recording
    Report(report::Args),
    /// List the windows of a recording
    Windows(windows::Args),
    /// Write a recording as CSV, JSON Lines, Parquet, a Perfetto trace or Lua
    Export(export::Args),
    /// Check every checksum of a recording, and exit 1 if any is damaged
    Verify(verify::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Command::Report(args) => args.run(),
            Command::Windows(args) => args.run(),
            Command::Export(args) => args.run(),
            Command::Verify(args) => args.run(),
        }
    }
}

/// Prints `result` as JSON, or else as `write_text` has it.
pub(crate) fn print<T: serde::Serialize>(
    result: &T,
    json: bool,
    write_text: impl FnOnce(&mut dyn Write, &T) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    if json {
        hwtally_render::json::write_line(&mut out, result)?;
    } else {
        write_text(&mut out, result)?;
    }
    out.flush()
}
