//! The sampling flags, which are the same on `hwtallyd` and `hwtally run`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use clap::ValueHint;
use hwtally_events::{Profile, Request};
use hwtally_hw::{Host, Machine};
use hwtally_model::CpuList;
use hwtally_sampler::{BackendChoice, Rotation, Settings};

use crate::{
    config::Config,
    config_values::Period,
    flight::FlightPlan,
    plan::{Plan, UnusableCpu},
};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Sampling")]
pub struct SamplingArgs {
    /// Read settings from this TOML file; flags override it
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// A built-in profile or a profile file [default: default]
    #[arg(long, value_name = "NAME|FILE", value_parser = existing_profile)]
    profile: Option<String>,
    /// Count these events; with no --profile, only these (repeatable)
    #[arg(short = 'e', long = "event", value_name = "EVENT[,EVENT]")]
    events: Vec<String>,
    /// Count the events that this metric needs (repeatable)
    #[arg(long = "metric", value_name = "NAME")]
    metrics: Vec<String>,
    /// A folder of Intel's perfmon event files
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    event_files: Option<PathBuf>,
    /// The time between samples [default: 1s]
    #[arg(long, value_name = "DURATION")]
    interval: Option<Period>,
    /// Also keep readings this far apart in memory, and write them when a window runs slow or a finding begins
    #[arg(long, value_name = "DURATION", conflicts_with = "rotate")]
    close_ups: Option<Period>,
    /// How far a close-up reaches back at least [default: 10s]
    #[arg(long, value_name = "DURATION")]
    close_up_length: Option<Period>,
    /// Pin the sampler to this CPU [default: the last one allowed]
    #[arg(long, value_name = "N")]
    cpu: Option<u32>,
    /// Neither read nor run on these CPUs, such as 0-3,8
    #[arg(long, value_name = "LIST")]
    exclude_cpus: Option<CpuList>,
    /// How to reach the counters [default: auto]
    #[arg(long, value_name = "auto|direct|perf")]
    backend: Option<BackendChoice>,
    /// Let events that do not fit the counters take turns; their totals are estimates
    #[arg(long)]
    rotate: bool,
    /// Take counters that another program is using
    #[arg(long)]
    force: bool,
    /// Sample the machine that the files under DIR describe
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    sysroot: Option<PathBuf>,
    /// Sample a simulated node, such as skylake-sp
    #[arg(long, value_name = "MODEL", value_parser = existing_model, conflicts_with = "sysroot")]
    simulate: Option<String>,
    /// Record into this directory
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    output: Option<PathBuf>,
}

/// A name that means nothing is a wrong call. What a file holds is judged each time that it is read.
fn existing_profile(name: &str) -> Result<String> {
    if !Path::new(name).exists() {
        Profile::load(name)?;
    }
    Ok(name.to_owned())
}

fn existing_model(name: &str) -> Result<String> {
    Ok(hwtally_sim::Node::named(name).map(|_| name.to_owned())?)
}

impl SamplingArgs {
    pub fn any_given(&self) -> bool {
        format!("{self:?}") != format!("{:?}", SamplingArgs::default())
    }

    /// The events that the flags or their config file choose, if they choose any.
    pub fn request(&self) -> Result<Option<Request>> {
        let request = self.config()?.request()?;
        let is_chosen =
            request.profile.is_some() || !request.events.is_empty() || !request.metrics.is_empty();
        Ok(is_chosen.then_some(request))
    }

    fn config(&self) -> Result<Config> {
        Ok(self.over(self.config.as_deref().map(Config::load).transpose()?.unwrap_or_default()))
    }

    /// Whether any flag is given that says more than which events to count.
    pub fn says_how(&self) -> bool {
        let (events, metrics) = Default::default();
        SamplingArgs { profile: None, events, metrics, event_files: None, ..self.clone() }.any_given()
    }

    /// Whether these flags, and not a file or the node, are the cause of `error`.
    pub fn is_wrong_call(&self, error: &anyhow::Error) -> bool {
        let is_wrong = |cause: &(dyn std::error::Error + 'static)| {
            cause.downcast_ref().is_some_and(hwtally_sampler::Error::is_wrong_call)
                || cause.downcast_ref().is_some_and(hwtally_events::Error::is_wrong_call)
        };
        !(self.events.is_empty() && self.metrics.is_empty()) && error.chain().any(is_wrong)
            || self.cpu.is_some() && error.is::<UnusableCpu>()
    }

    /// What the flags, and the config file that they name, ask for.
    pub fn plan(&self) -> Result<Plan> {
        let config = self.config()?;
        config.plan(config.machine()?)
    }

    /// Flags that choose events, or the machine, replace the file's whole choice.
    pub(crate) fn over(&self, mut config: Config) -> Config {
        let flags = self.clone();
        if flags.profile.is_some() || !flags.events.is_empty() || !flags.metrics.is_empty() {
            (config.profile, config.events, config.metrics) = (flags.profile, flags.events, flags.metrics);
        }
        if flags.sysroot.is_some() || flags.simulate.is_some() {
            (config.sysroot, config.simulate) = (flags.sysroot, flags.simulate);
        }
        config.event_files = flags.event_files.or(config.event_files);
        config.interval = flags.interval.or(config.interval);
        config.close_ups = flags.close_ups.or(config.close_ups);
        config.close_up_length = flags.close_up_length.or(config.close_up_length);
        config.cpu = flags.cpu.or(config.cpu);
        config.exclude_cpus = flags.exclude_cpus.or(config.exclude_cpus);
        config.backend = flags.backend.or(config.backend);
        config.output = flags.output.or(config.output);
        config.rotate |= flags.rotate;
        config.force |= flags.force;
        config
    }
}

impl Config {
    pub fn machine(&self) -> Result<Arc<dyn Machine>> {
        Ok(match (&self.sysroot, &self.simulate) {
            (None, None) => Arc::new(Host::live()),
            (Some(root), None) => {
                ensure!(root.is_dir(), "the sysroot {} is not a directory", root.display());
                Arc::new(Host::sysroot(root.canonicalize()?))
            }
            (None, Some(model)) => hwtally_sim::Node::named(model)?,
            (Some(_), Some(_)) => bail!("the config sets both `sysroot` and `simulate`; keep one"),
        })
    }

    fn request(&self) -> Result<Request> {
        Ok(Request {
            profile: self.profile.as_deref().map(Profile::load).transpose()?,
            events: self.events.clone(),
            metrics: self.metrics.clone(),
            event_files: self.event_files.clone(),
        })
    }

    pub(crate) fn flight(&self) -> Option<FlightPlan> {
        let length = self.close_up_length.map_or(Duration::from_secs(10), |period| period.0);
        self.close_ups.map(|period| FlightPlan { interval: period.0, length })
    }

    pub fn plan(&self, machine: Arc<dyn Machine>) -> Result<Plan> {
        let settings = Settings {
            request: self.request()?,
            backend: self.backend.unwrap_or_default(),
            force: self.force,
            rotation: if self.rotate { Rotation::OverTime } else { Rotation::Off },
            excluded: self.exclude_cpus.clone().unwrap_or_default(),
            state_dir: self.state_dir.clone(),
            ..Settings::default()
        };
        let usual = Plan::on(machine);
        let interval = self.interval.map_or(usual.interval, |period| period.0);
        let flight = self.flight();
        ensure!(
            flight.is_none() || !self.rotate,
            "close-ups need events that count all the time; leave out `rotate`"
        );
        Ok(Plan { settings, interval, flight, cpu: self.cpu, output: self.output.clone(), ..usual })
    }
}
