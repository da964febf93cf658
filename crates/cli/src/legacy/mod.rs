//! For those who come from periodic-performance-counters: `import` and `legacy`.

mod import;
mod stand_in;

use std::{env, ffi::OsString, path::Path, process::ExitCode};

/// The name of the original program, and the end of the name of its results.
const PROGRAM: &str = "perf_counters";
const RESULTS_SUFFIX: &str = ".perfcounts.lua";

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Turn the Lua text of periodic-performance-counters into a recording
    Import(import::Arguments),
    /// Stand in for perf_counters: read *.input, sample until SIGCONT, write Lua text
    Legacy(stand_in::Arguments),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Command::Import(arguments) => arguments.run()?,
            Command::Legacy(arguments) => arguments.run()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The command line. Under the original program's name, it is that of `hwtally legacy`.
pub fn arguments() -> impl Iterator<Item = OsString> {
    let mut arguments: Vec<_> = env::args_os().collect();
    if arguments.first().is_some_and(|program| Path::new(program).ends_with(PROGRAM)) {
        arguments.splice(..1, ["hwtally".into(), "legacy".into()]);
    }
    arguments.into_iter()
}
