//! The real kernels. They run in a child, as a user's command would, and so need no privilege to be counted.

use std::{
    io::{self, BufRead, BufReader, Write},
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use hwtally_daemon::Plan;
use hwtally_hw::{Host, arch::page_bytes, clock};
use hwtally_sampler::{Settings, may_count_system_wide};
use hwtally_workloads::known::{Traffic, run_instructions};
use strum::IntoEnumIterator;

use super::kernel::{Bench, Kernel};

const ITERATIONS: u64 = 200_000_000;
const PAGES: usize = 20_000;
const TRAFFIC_BYTES: usize = 256 << 20;
const PREPARE: &str = "prepare ";

/// Answers each line that names a kernel with its true count.
pub fn serve_kernels(cpu: u32) -> Result<()> {
    clock::pin_to(cpu).with_context(|| format!("cannot run on CPU {cpu}"))?;
    let mut traffic = None;
    for line in io::stdin().lines() {
        let line = line?;
        let name = line.trim_start_matches(PREPARE);
        let kernel =
            Kernel::iter().find(|kernel| kernel.name() == name).context("there is no such kernel")?;
        let is_memory = matches!(kernel, Kernel::DramReads | Kernel::DramWrites);
        if is_memory && traffic.is_none() {
            traffic = Some(Traffic::new(TRAFFIC_BYTES)?);
        }
        let count = match (kernel, traffic.as_mut().filter(|_| is_memory)) {
            (_, traffic) if line.starts_with(PREPARE) => {
                traffic.map(Traffic::flush);
                0
            }
            (Kernel::DramReads, Some(traffic)) => traffic.read(),
            (_, Some(traffic)) => traffic.write(),
            (Kernel::Instructions, _) => run_instructions(ITERATIONS).instructions,
            (Kernel::Branches, _) => run_instructions(ITERATIONS).branches,
            _ => Traffic::new(PAGES * page_bytes()).map(|_| PAGES as u64)?,
        };
        writeln!(io::stdout(), "{count}")?;
    }
    Ok(())
}

/// The child that runs [`serve_kernels`].
pub struct Worker {
    child: Child,
    questions: ChildStdin,
    answers: BufReader<ChildStdout>,
    cpu: u32,
    last_run: Duration,
}

impl Worker {
    /// It keeps off the excluded CPUs, if they are the host's.
    pub fn start(settings: &Settings, is_host: bool) -> Result<Worker> {
        let usable = clock::allowed_cpus()?.iter().find(|&cpu| !(is_host && settings.excluded.contains(cpu)));
        let cpu = usable.context("every CPU that this process may use is excluded")?;
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(["doctor", "--serve-kernels", &cpu.to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.spawn().context("cannot start the self-test's kernels")?;
        let (questions, answers) =
            child.stdin.take().zip(child.stdout.take()).context("the kernels have no pipes")?;
        Ok(Worker { child, questions, answers: BufReader::new(answers), cpu, last_run: Duration::ZERO })
    }

    fn ask(&mut self, prefix: &str, kernel: Kernel) -> Result<u64> {
        let mut answer = String::new();
        let asked = self.questions.write_all(format!("{prefix}{}\n", kernel.name()).as_bytes());
        let answered = asked.and_then(|()| self.answers.read_line(&mut answer));
        answered
            .ok()
            .and_then(|_| answer.trim().parse().ok())
            .context("the process that runs the kernels has ended")
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Bench for Worker {
    /// Faults are counted in the child alone, since every other process has them too.
    fn plan(&self, kernel: Kernel, settings: Settings) -> Plan {
        let host = Host::live();
        let child_only = kernel == Kernel::PageFaults || may_count_system_wide(&host).is_err();
        let child = child_only.then_some(self.child.id() as i32);
        Plan { settings: Settings { child, ..settings }, ..Plan::on(Arc::new(host)) }
    }

    fn cpu(&self) -> u32 {
        self.cpu
    }

    fn prepare(&mut self, kernel: Kernel) -> Result<()> {
        self.ask(PREPARE, kernel).map(drop)
    }

    fn run(&mut self, kernel: Kernel) -> Result<u64> {
        let start = Instant::now();
        let count = self.ask("", kernel)?;
        self.last_run = start.elapsed();
        Ok(count)
    }

    fn rest(&mut self) {
        std::thread::sleep(self.last_run);
    }
}
