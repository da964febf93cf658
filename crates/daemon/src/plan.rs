//! What a daemon samples, where and how often.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use hwtally_hw::{Machine, Origin, clock};
use hwtally_model::CpuList;
use hwtally_sampler::Settings;
use nix::unistd::{AccessFlags, eaccess, geteuid};

use crate::{flight::FlightPlan, paths::Trust};

const SYSTEM_STATE: &str = "run/hwtally";

#[derive(Debug, thiserror::Error)]
#[error("cannot pin the sampler to CPU {cpu}; choose one of {usable}")]
pub struct UnusableCpu {
    cpu: u32,
    usable: CpuList,
}

pub struct Plan {
    pub machine: Arc<dyn Machine>,
    /// The daemon fills in `home_cpu`, and `state_dir` if that is `None`.
    pub settings: Settings,
    pub interval: Duration,
    /// The host CPU for the sampler thread. By default, the last one that is allowed and not excluded.
    pub cpu: Option<u32>,
    /// For a private daemon, `None` means a temporary recording.
    pub output: Option<PathBuf>,
    /// Sampling ends after this many.
    pub samples: Option<u64>,
    /// Whether sampling starts afresh to take in a socket that comes online.
    pub grows: bool,
    pub flight: Option<FlightPlan>,
}

impl Plan {
    /// The default profile, once a second.
    pub fn on(machine: Arc<dyn Machine>) -> Plan {
        let interval = Duration::from_secs(1);
        Plan {
            machine,
            settings: Settings::default(),
            interval,
            cpu: None,
            output: None,
            samples: None,
            grows: true,
            flight: None,
        }
    }

    pub(crate) fn is_live(&self) -> bool {
        self.machine.origin() == Origin::Live
    }

    /// The host CPUs on which the daemon's threads may run.
    pub(crate) fn host_cpus(&self) -> Result<CpuList> {
        let allowed = clock::allowed_cpus().context("cannot tell which CPUs this process may use")?;
        let usable: CpuList =
            allowed.iter().filter(|&cpu| !(self.is_live() && self.settings.excluded.contains(cpu))).collect();
        ensure!(
            !usable.0.is_empty(),
            "every CPU that this process may use ({allowed}) is excluded; leave it one"
        );
        Ok(usable)
    }

    /// Settles on the sampler's CPU.
    pub(crate) fn choose_cpu(&mut self) -> Result<()> {
        let usable = self.host_cpus()?;
        let cpu = self.cpu.or(usable.iter().last());
        if let Some(cpu) = cpu.filter(|&cpu| !usable.contains(cpu)) {
            return Err(UnusableCpu { cpu, usable }.into());
        }
        (self.cpu, self.settings.home_cpu) = (cpu, cpu.filter(|_| self.is_live()));
        Ok(())
    }

    /// Settles on where the registers' original state is saved. All who may write the registers of one
    /// machine share that place and its lock, so they exclude each other.
    pub(crate) fn prepare_state_dir(&mut self, trust: Trust) -> Result<()> {
        if let Some(directory) = self.settings.state_dir.take().or_else(|| default_state_dir(&*self.machine))
        {
            let checked =
                trust.own_directory(&directory, 0o755).context("cannot keep the registers' state")?;
            self.settings.state_dir = Some(checked.path);
        }
        Ok(())
    }

    /// Whether the counters can stay as they are in going from one plan to the other.
    pub(crate) fn counts_as(&self, other: &Plan) -> bool {
        let [this, that] = [self, other].map(|plan| {
            let Settings { request, backend, force, rotation, excluded, home_cpu, .. } = &plan.settings;
            (request, backend, force, rotation, excluded, home_cpu)
        });
        this == that
    }
}

fn default_state_dir(machine: &dyn Machine) -> Option<PathBuf> {
    match machine.origin() {
        Origin::Simulated(_) => None,
        Origin::Sysroot(root) => may_write(&root).then(|| root.join(SYSTEM_STATE)),
        Origin::Live => {
            let may_write_registers = ["/dev/cpu/0/msr", "/dev/cpu/0/msr_safe"].iter().any(may_write);
            let own = || std::env::temp_dir().join(format!("hwtally-{}", geteuid()));
            may_write_registers
                .then(|| if is_system_user() { Path::new("/").join(SYSTEM_STATE) } else { own() })
        }
    }
}

/// Root, or the account to which `/run/hwtally` was given.
pub(crate) fn is_system_user() -> bool {
    geteuid().is_root() || may_write(Path::new("/").join(SYSTEM_STATE))
}

fn may_write(path: impl AsRef<Path>) -> bool {
    eaccess(path.as_ref(), AccessFlags::W_OK).is_ok()
}
