//! `hwtally bench`: the built-in workloads.

mod journal;
mod peaks;
mod results;
mod slices;
mod sweep;
mod timed;

use std::process::ExitCode;

use anyhow::Result;
use hwtally_model::CpuList;
use hwtally_workloads::{Cpus, Error, Pages};

use crate::{
    failure::WrongCall,
    recording::{DaemonArgs, parse_label},
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run a built-in workload that marks its own windows
    #[command(subcommand)]
    Bench(Box<Workload>),
}

#[derive(clap::Subcommand)]
pub enum Workload {
    /// Multiply two matrices, with the built-in kernel or your BLAS
    Dgemm(timed::DgemmArgs),
    /// Sum an array that fits the L2 caches
    Sum(timed::SumArgs),
    /// Measure the node's peak flops and memory bandwidth, and keep them for findings and rooflines
    Peaks(peaks::Arguments),
    /// Find the CHA that each cache line belongs to
    Slices(slices::Arguments),
    /// Time a system call that does nothing
    Syscall(timed::SyscallArgs),
    /// Time messages through a pipe between two processes
    Pipe(timed::PipeArgs),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        let Command::Bench(workload) = self;
        let outcome = match *workload {
            Workload::Dgemm(arguments) => arguments.run(),
            Workload::Sum(arguments) => arguments.run(),
            Workload::Peaks(arguments) => arguments.run(),
            Workload::Slices(arguments) => arguments.run(),
            Workload::Syscall(arguments) => arguments.run(),
            Workload::Pipe(arguments) => arguments.run(),
        };
        outcome.map_err(|error| match error.downcast_ref() {
            Some(Error::Options(message)) => WrongCall(message.clone()).into(),
            _ => error,
        })
    }
}

#[derive(clap::Args)]
struct Common {
    /// Run on these CPUs, such as 0-3,8 [default: one thread of each allowed core]
    #[arg(long, value_name = "LIST")]
    cpus: Option<CpuList>,
    /// Add a label to every window (repeatable)
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = parse_label)]
    labels: Vec<(String, String)>,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    daemon: DaemonArgs,
}

impl Common {
    fn cpus(&self) -> Result<Cpus, Error> {
        Cpus::choose(self.cpus.as_ref())
    }
}

#[derive(clap::Args)]
struct Memory {
    /// The pages to run on; it is an error if the kernel gives others
    #[arg(long, value_name = "4k|thp|2m|1g", default_value_t = Pages::Small)]
    pages: Pages,
}
