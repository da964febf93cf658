//! The `hwtallyd` program: start-up, signals, reloading and the service manager.

mod kept_open;
mod log;
mod privilege;
mod setup;
mod syscalls;

use std::{
    io::{self, Write},
    os::fd::AsFd,
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Result, ensure};
use clap::{CommandFactory, Parser};
use hwtally_hw::Machine;
use hwtally_model::printable_lines;
use hwtally_protocol::SOCKET_VARIABLE;
use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, ppoll},
    sys::{
        prctl,
        resource::{Resource, getrlimit, setrlimit},
        signal::{SigSet, Signal},
        signalfd::{SfdFlags, SignalFd},
        stat::{Mode, umask},
    },
};
use sd_notify::NotifyState;

use self::setup::{Fixed, Setup};
use crate::{
    SamplingArgs,
    engine::{Engine, Site},
    locked,
    paths::Trust,
};

const SEE_ALSO: &str = "It records into /var/lib/hwtally unless --output or the config names another place. \
    See hwtally(1): `hwtally status` shows its state, and `hwtally doctor` what it can count.";

/// Records every hardware counter of this node, until SIGTERM or SIGINT.
///
/// It reads /etc/hwtally/hwtally.toml if that exists, and again on SIGHUP. It stays in the foreground.
#[derive(Parser)]
#[command(name = "hwtallyd", version, max_term_width = 100, after_long_help = SEE_ALSO)]
struct Arguments {
    /// Listen here [default: /run/hwtally/hwtally.sock; for an ordinary user or a model, hwtally.sock
    /// in the output directory]
    #[arg(long, value_name = "PATH", env = SOCKET_VARIABLE, hide_env_values = true)]
    socket: Option<PathBuf>,
    /// Open the socket and the recordings to this group
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// Stop after this many samples
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    samples: Option<u64>,
    /// Check the config and its events, change nothing, and exit
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    sampling: SamplingArgs,
}

/// The command line of `hwtallyd`, for manuals and completions.
pub fn command() -> clap::Command {
    Arguments::command()
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    log::start();
    match if arguments.check { check(&arguments) } else { Service::start(arguments).and_then(Service::run) } {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "hwtallyd: {}", printable_lines(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn check(arguments: &Arguments) -> Result<()> {
    let setup = Setup::read(arguments, None)?;
    let events = setup.check_events()?;
    let (interval, output) = (setup.plan.interval, setup.fixed.output.display());
    let _ = writeln!(
        io::stderr(),
        "the config is sound: {events} events every {interval:?}, recorded into {output}"
    );
    Ok(())
}

struct Service {
    arguments: Arguments,
    fixed: Fixed,
    machine: Arc<dyn Machine>,
    state_dir: Option<PathBuf>,
    signals: SignalFd,
    engine: Engine,
}

impl Service {
    fn start(arguments: Arguments) -> Result<Service> {
        let Setup { mut plan, fixed, storage, policy } = Setup::read(&arguments, None)?;
        let signals = prepare_process()?;
        fixed.group.map(privilege::join).transpose()?;
        umask(Mode::from_bits_truncate(0o077));
        let site = Site::claim(&fixed.socket, &fixed.output, storage, Trust::default())?;
        plan.prepare_state_dir(Trust::default())?;
        plan.machine = privilege::confine(plan.machine)?;
        let (machine, state_dir) = (plan.machine.clone(), plan.settings.state_dir.clone());
        // Each stage of the start runs megabytes of code that sampling never needs.
        hwtally_hw::resident::release_code();
        let engine = Engine::start(plan, site, policy)?;
        hwtally_hw::resident::release_code();
        tracing::info!(
            "recording into {}; listening at {}",
            engine.recording.display(),
            engine.socket().display()
        );
        Ok(Service { arguments, fixed, machine, state_dir, signals, engine })
    }

    fn run(mut self) -> Result<()> {
        notify(&[NotifyState::Ready]);
        // Three pings fit the watchdog's period, so one that is withheld does no harm yet.
        let ping_period = sd_notify::watchdog_enabled().map(|period| period / 3);
        loop {
            let mut watched =
                [self.signals.as_fd(), self.engine.ended()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            match ppoll(&mut watched, ping_period.map(Into::into), None) {
                Ok(_) | Err(Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
            let ended = watched[1].any() == Some(true);
            match self.signals.read_signal()?.map(|signal| signal.ssi_signo == Signal::SIGHUP as u32) {
                Some(true) if !ended => self.reload(),
                None if !ended => {}
                _ => break,
            }
            if ping_period.is_some_and(|period| self.engine.shared.sampler_due.overdue_by() < period) {
                notify(&[NotifyState::Watchdog]);
            }
        }
        notify(&[NotifyState::Stopping]);
        self.engine.stop()
    }

    fn reload(&self) {
        if let Ok(now) = NotifyState::monotonic_usec_now() {
            notify(&[NotifyState::Reloading, now]);
        }
        let error = self.try_reload().err().map(|error| format!("{error:#}"));
        locked(&self.engine.shared.description).reload_error.clone_from(&error);
        match error {
            None => tracing::info!("reloaded the config"),
            Some(error) => tracing::error!("the old config stays in force: {}", printable_lines(&error)),
        }
        notify(&[NotifyState::Ready]);
    }

    fn try_reload(&self) -> Result<()> {
        let setup = Setup::read(&self.arguments, Some(self.machine.clone()))?;
        let changed = self.fixed.changed_in(&setup.fixed);
        ensure!(changed.is_empty(), "{} can change only at a restart", changed.join(" and "));
        setup.check_events()?;
        let Setup { mut plan, storage, policy, .. } = setup;
        plan.settings.state_dir.clone_from(&self.state_dir);
        self.engine.sampler.call(|sampling| sampling.reload(plan, storage)).wait()?;
        *locked(&self.engine.shared.policy) = policy;
        Ok(())
    }
}

/// Blocks the signals that we act on, for every thread to come, and returns where they arrive.
fn prepare_process() -> Result<SignalFd> {
    let wanted = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
    // Past a limit on file size, a write should fail like any other.
    (wanted | Signal::SIGXFSZ).thread_block()?;
    // Huge pages would make the unused part of the queue resident.
    let _ = prctl::set_thp_disable(true);
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    Ok(SignalFd::with_flags(&wanted, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?)
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("cannot reach the service manager: {error}");
    }
}
