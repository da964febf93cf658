//! `hwtally doctor`: what can be counted here, why the rest cannot, and whether to trust the counts.

mod access;
mod bundle;
mod cost;
mod diagnosis;
mod gpus;
mod holders;
mod self_test;
mod text;
mod units;

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Result, ensure};
use hwtally_daemon::SamplingArgs;

use self::diagnosis::Diagnosis;
use crate::recording::Interrupts;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Say which counters work here, why the others do not, and what fixes them
    Doctor(Arguments),
}

#[derive(clap::Args)]
pub struct Arguments {
    /// Also run kernels whose counts are known, and compare; this programs the counters
    #[arg(long)]
    self_test: bool,
    /// Print only the msr-safe allowlist that these events need
    #[arg(long, conflicts_with_all = ["self_test", "bundle"])]
    allowlist: bool,
    /// Also save the facts that a bug report needs, in a new file
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "hwtally-doctor.json")]
    bundle: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Run the self-test's kernels on this CPU, as standard input asks
    #[arg(long, hide = true, value_name = "CPU")]
    serve_kernels: Option<u32>,
    #[command(flatten)]
    sampling: SamplingArgs,
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        let Command::Doctor(arguments) = self;
        if let Some(cpu) = arguments.serve_kernels {
            return self_test::serve_kernels(cpu).map(|()| ExitCode::SUCCESS);
        }
        let interrupts = arguments.self_test.then(Interrupts::watch).transpose()?;
        let plan = arguments.sampling.plan()?;
        let mut diagnosis = Diagnosis::of(&plan)?;
        if let Some(interrupts) = interrupts {
            diagnosis.self_test = Some(self_test::run(&plan, diagnosis.daemon.as_ref(), &interrupts)?);
            if let Some(signal) = interrupts.received() {
                return Ok(ExitCode::from(128 + signal as u8));
            }
            interrupts.wind_up();
        }
        let mut out = io::stdout().lock();
        if arguments.allowlist {
            ensure!(
                !diagnosis.allowlist.is_empty(),
                "there is no allowlist to print: these events need no MSR on this CPU"
            );
            match arguments.json {
                true => writeln!(out, "{}", serde_json::json!({ "allowlist": diagnosis.allowlist }))?,
                false => text::write_allowlist(&mut out, &diagnosis)?,
            }
            return Ok(ExitCode::SUCCESS);
        }
        if let Some(path) = &arguments.bundle {
            bundle::save(path, &*plan.machine, &diagnosis)?;
            crate::messages::warn(format_args!(
                "saved {}; it names this host and its kernel command line",
                path.display()
            ));
        }
        match arguments.json {
            true => hwtally_render::json::write_line(&mut out, &diagnosis)?,
            false => text::write(&mut out, &diagnosis)?,
        }
        Ok(if diagnosis.is_healthy() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
