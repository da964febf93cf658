//! The workloads that time a call again and again.

use std::{env, num::NonZero, path::PathBuf, process::ExitCode, str::FromStr};

use anyhow::Result;
use clap::value_parser;
use hwtally_daemon::{Plan, SamplingArgs};
use hwtally_sampler::may_count_system_wide;
use hwtally_workloads::{Error, Marker, dgemm::Dgemm, pipe::Pipe, sum::Sum, syscall::Syscall};

use super::{
    Common, Memory,
    journal::Journal,
    results::{Results, Subject},
    sweep::Sweep,
};
use crate::recording::{Interrupts, Launcher, Session, warn};

#[derive(clap::Args)]
struct Timing {
    /// Timed calls after the first, which is set apart
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u32).range(1..=1_000_000))]
    repeat: u32,
    /// The parent process has acted on the sampling flags
    #[arg(long, hide = true)]
    as_child: bool,
    #[command(flatten)]
    common: Common,
}

impl Timing {
    fn run(
        mut self,
        subject: Subject,
        cases: usize,
        workload: impl FnOnce(&mut dyn Marker) -> Result<(), Error>,
    ) -> Result<ExitCode> {
        let daemon = &mut self.common.daemon;
        if self.as_child {
            daemon.sampling = SamplingArgs::default();
        }
        let joined = daemon.join()?;
        let is_private = joined.is_none() && daemon.sampling.any_given();
        let mut plan = is_private.then(|| daemon.sampling.plan()).transpose()?;
        if let Some(plan) = plan.take_if(|plan| may_count_system_wide(&*plan.machine).is_err()) {
            return run_as_child(plan);
        }
        let connect = || plan.map_or(Ok(joined), |plan| Session::private(plan).map(Some));
        let mut journal = Journal::open(&self.common, cases as u64 * u64::from(self.repeat + 1), connect)?;
        let recorded = journal.session.is_some();
        let outcome = workload(&mut journal);
        let closed = journal.close(outcome)?;
        Results::of(subject, closed.calls).print(self.common.json)?;
        if !recorded {
            warn("no daemon answers, so no counters were recorded; --output DIR starts a private one");
        }
        Ok(closed.status)
    }
}

/// Without the right to count the node, only a child can be counted, so the same call is made again in one.
fn run_as_child(mut plan: Plan) -> Result<ExitCode> {
    let mut command = vec![env::current_exe()?.into_os_string()];
    command.extend(env::args_os().skip(1).chain(["--as-child".into()]));
    let interrupts = Interrupts::watch()?;
    let launcher = Launcher::new(&command, &interrupts)?;
    plan.settings.child = Some(launcher.thread_id.as_raw());
    let session = Session::private(plan)?;
    let exit = launcher.run(Some(session.client.socket()));
    session.finish()?;
    Ok(exit?.status().into())
}

fn at_least_one<T: FromStr>(text: &str) -> Result<T, &'static str> {
    text.parse().map_err(|_| "give a whole number, from 1 up")
}

#[derive(clap::Args)]
pub struct DgemmArgs {
    /// The order of the matrices
    #[arg(short = 'n', long, value_name = "N", default_value = "2000", value_parser = at_least_one::<NonZero<usize>>)]
    order: NonZero<usize>,
    /// How many threads to pin [default: one for each of --cpus]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Call dgemm_ in this shared library, such as libopenblas.so.0
    #[arg(long, value_name = "LIB")]
    blas: Option<PathBuf>,
    #[command(flatten)]
    memory: Memory,
    #[command(flatten)]
    timing: Timing,
}

impl DgemmArgs {
    pub fn run(self) -> Result<ExitCode> {
        let DgemmArgs { order, threads, blas, memory: Memory { pages }, timing } = self;
        let cpus = timing.common.cpus()?;
        let threads = threads.unwrap_or(cpus.default_threads.min(order.get()));
        let dgemm = Dgemm { n: order.get(), threads, pages, blas, repeat: timing.repeat };
        timing.run(Subject::new("dgemm", "gflops", "GFLOPS"), 1, |marker| dgemm.run(&cpus, marker))
    }
}

#[derive(clap::Args)]
pub struct SumArgs {
    /// Thread counts to run through, such as 1-24 [default: one for each of --cpus]
    #[arg(long, value_name = "LIST")]
    threads: Option<Sweep>,
    /// Offsets of the array from the start of a page, such as 0-1g:64m
    #[arg(long, value_name = "LIST", default_value = "0")]
    offsets: Sweep,
    /// Doubles for each thread [default: 95% of its L2 cache]
    #[arg(long, value_name = "N", value_parser = at_least_one::<NonZero<usize>>)]
    doubles: Option<NonZero<usize>>,
    /// How often each call sums the array
    #[arg(long, value_name = "N", default_value = "1000", value_parser = at_least_one::<NonZero<u32>>)]
    passes: NonZero<u32>,
    #[command(flatten)]
    memory: Memory,
    #[command(flatten)]
    timing: Timing,
}

impl SumArgs {
    pub fn run(self) -> Result<ExitCode> {
        let SumArgs { threads, offsets: Sweep(offsets), doubles, passes, memory: Memory { pages }, timing } =
            self;
        let cpus = timing.common.cpus()?;
        let threads = threads.map_or(vec![cpus.default_threads], |sweep| sweep.0);
        let (cases, doubles) = (threads.len() * offsets.len(), doubles.map(NonZero::get));
        let sum = Sum { doubles, passes: passes.get(), threads, offsets, pages, repeat: timing.repeat };
        timing.run(Subject::new("sum", "gb_per_second", "GB/s"), cases, |marker| sum.run(&cpus, marker))
    }
}

#[derive(clap::Args)]
pub struct SyscallArgs {
    /// Calls of getppid in each window
    #[arg(long, value_name = "N", default_value = "1000000", value_parser = at_least_one::<NonZero<u64>>)]
    count: NonZero<u64>,
    #[command(flatten)]
    timing: Timing,
}

impl SyscallArgs {
    pub fn run(self) -> Result<ExitCode> {
        let cpus = self.timing.common.cpus()?;
        let syscall = Syscall { count: self.count.get(), repeat: self.timing.repeat };
        let subject = Subject { shows_kernel: true, ..Subject::new("syscall", "ns_per_call", "ns a call") };
        self.timing.run(subject, 1, |marker| syscall.run(&cpus, marker))
    }
}

#[derive(clap::Args)]
pub struct PipeArgs {
    /// Messages in each window
    #[arg(long, value_name = "N", default_value = "50000", value_parser = at_least_one::<NonZero<u64>>)]
    count: NonZero<u64>,
    /// The size of a message
    #[arg(long, value_name = "N", default_value_t = 512, value_parser = value_parser!(u32).range(1..=1 << 24))]
    bytes: u32,
    #[command(flatten)]
    timing: Timing,
}

impl PipeArgs {
    pub fn run(self) -> Result<ExitCode> {
        let cpus = self.timing.common.cpus()?;
        let pipe = Pipe { bytes: self.bytes as usize, count: self.count.get(), repeat: self.timing.repeat };
        let mut subject =
            Subject { shows_kernel: true, ..Subject::new("pipe", "ns_per_transfer", "ns a transfer") };
        if cpus.siblings().is_none() {
            subject.notes.push("siblings: not measured, since no two of these CPUs share a core");
        }
        self.timing.run(subject, 3, |marker| pipe.run(&cpus, marker))
    }
}
