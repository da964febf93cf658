//! From flags and the config file to checked settings.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use hwtally_hw::Machine;
use hwtally_protocol::{SYSTEM_OUTPUT, SYSTEM_SOCKET};
use nix::unistd::Gid;

use super::arguments::Arguments;
use crate::{
    config::Config,
    plan::{Plan, is_system_user},
    policy::{Policy, gid_of},
    storage::Storage,
};

const SYSTEM_CONFIG: &str = "/etc/hwtally/hwtally.toml";

pub struct Setup {
    pub plan: Plan,
    pub fixed: RestartOnly,
    pub storage: Storage,
    pub policy: Policy,
}

/// What a reload cannot change.
pub struct RestartOnly {
    pub socket: PathBuf,
    pub output: PathBuf,
    pub group: Option<Gid>,
    state_dir: Option<PathBuf>,
    sysroot: Option<PathBuf>,
    simulate: Option<String>,
    flight: Option<crate::FlightPlan>,
}

impl RestartOnly {
    /// The config keys in which `other` differs.
    pub fn changed_in(&self, other: &RestartOnly) -> Vec<&'static str> {
        let RestartOnly { socket, output, group, state_dir, sysroot, simulate, flight } = other;
        let keys = [
            ("output", *output != self.output),
            ("socket", *socket != self.socket),
            ("group", *group != self.group),
            ("state_dir", *state_dir != self.state_dir),
            ("sysroot", *sysroot != self.sysroot),
            ("simulate", *simulate != self.simulate),
            ("close_ups", *flight != self.flight),
        ];
        keys.into_iter().filter_map(|(key, changed)| changed.then_some(key)).collect()
    }
}

impl Setup {
    /// A reload passes the machine that is in use.
    pub fn read(arguments: &Arguments, machine: Option<Arc<dyn Machine>>) -> Result<Setup> {
        let system_config = Some(Path::new(SYSTEM_CONFIG)).filter(|path| is_system_user() && path.exists());
        let file = arguments.sampling.config.as_deref().or(system_config);
        let config = arguments.sampling.over(file.map(Config::load).transpose()?.unwrap_or_default());
        let mut plan = config.plan(machine.map_or_else(|| config.machine(), Ok)?)?;
        plan.samples = arguments.samples;
        plan.choose_cpu()?;

        let output = config.output.clone().unwrap_or_else(|| SYSTEM_OUTPUT.into());
        let serves_the_node = plan.is_live() && is_system_user();
        let usual_socket = if serves_the_node { SYSTEM_SOCKET.into() } else { output.join("hwtally.sock") };
        let socket = arguments.socket.clone().or(config.socket.clone()).unwrap_or(usual_socket);
        let group = arguments.group.as_deref().or(config.group.as_deref()).map(gid_of).transpose()?;
        let (storage, policy) = (config.storage(group), config.policy()?);
        let flight = plan.flight;
        let Config { state_dir, sysroot, simulate, .. } = config;
        Ok(Setup {
            plan,
            fixed: RestartOnly { socket, output, group, state_dir, sysroot, simulate, flight },
            storage,
            policy,
        })
    }

    /// Returns the number of events, if they exist and fit.
    pub fn check_events(&self) -> Result<usize> {
        Ok(hwtally_sampler::check(self.plan.machine.clone(), &self.plan.settings)?)
    }
}
