//! What the command and its threads count of themselves, beside the daemon's counts of the node.

use std::{ffi::OsString, path::PathBuf};

use anyhow::{Context, Result};
use hwtally_daemon::Plan;
use hwtally_events::{Profile, Request};
use hwtally_hw::{Host, Machine, cgroup::Cgroup, perf::Attributes};
use hwtally_model::{Accounts, Window};
use hwtally_protocol::{REGION_EVENTS_VARIABLE, RegionEvent, limits};
use hwtally_sampler::{OwnCounters, OwnEvents, Subject, may_count_system_wide};

use crate::{failure::WrongCall, recording::Launcher};

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Holder {
    #[default]
    Node,
    Process,
    Thread,
}

#[derive(clap::Args)]
pub struct CountingArgs {
    /// Who gets the core's counters: the whole node, the command's processes, or its threads' regions
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    scope: Holder,
    /// Count this process and its descendants, while COMMAND runs or else until it ends
    #[arg(long, value_name = "PID", conflicts_with = "cgroup", value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,
    /// The same for the cgroup with this folder under /sys/fs/cgroup
    #[arg(long, value_name = "PATH")]
    cgroup: Option<PathBuf>,
}

/// Who counts the events that the user has chosen.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Chosen {
    /// The daemon, on the whole node.
    Daemon,
    /// A private daemon, in the command's processes.
    DaemonInCommand,
    Command,
    Threads,
}

impl CountingArgs {
    /// What is attached to, if anything is.
    pub fn attached(&self) -> Result<Option<Subject>> {
        let wrong = |why: String| WrongCall(why).into();
        match (self.pid, &self.cgroup) {
            (Some(pid), _) if !is_running(pid) => Err(wrong(format!("there is no process {pid}"))),
            (Some(pid), _) => Ok(Some(Subject::Process(pid))),
            (_, Some(path)) => {
                Cgroup::at(path).map(|cgroup| Some(Subject::Cgroup(cgroup))).ok_or_else(|| {
                    wrong(format!(
                        "{} is no cgroup; give a folder under {}",
                        path.display(),
                        Window::CGROUP_ROOT
                    ))
                })
            }
            (None, None) => Ok(None),
        }
    }

    /// Under a daemon that runs already, by a config of its own.
    pub fn under_another_daemon(&self, has_request: bool) -> Chosen {
        match self.scope {
            Holder::Node if !has_request => Chosen::Daemon,
            Holder::Node | Holder::Process => Chosen::Command,
            Holder::Thread => Chosen::Threads,
        }
    }

    /// Fits the `plan` of a private daemon. It can follow the command only if that is its `launcher`'s child.
    pub fn adjust(&self, plan: &mut Plan, launcher: Option<&Launcher>) -> Result<Chosen> {
        let is_of_host = plan.machine.origin() == hwtally_hw::Origin::Live;
        let launcher = launcher.filter(|_| self.pid.is_none() && self.cgroup.is_none());
        let chosen = match (self.scope, launcher) {
            (Holder::Thread, _) => Chosen::Threads,
            (Holder::Node, _) if may_count_system_wide(&*plan.machine).is_ok() => return Ok(Chosen::Daemon),
            (Holder::Process, _) if !is_of_host => Chosen::Command,
            (_, Some(launcher)) => {
                plan.settings.child = Some(launcher.thread_id.as_raw());
                Launcher::adopt_orphans();
                return Ok(if is_of_host { Chosen::DaemonInCommand } else { Chosen::Daemon });
            }
            (Holder::Node, None) if !is_of_host => return Ok(Chosen::Daemon),
            (_, None) => Chosen::Command,
        };
        plan.settings.leaves_tasks_events = true;
        let request = &mut plan.settings.request;
        if request.profile.is_none() && !(request.events.is_empty() && request.metrics.is_empty()) {
            request.profile = Some(Profile::load("basic")?);
        }
        Ok(chosen)
    }

    /// The label that makes the command's counts the window's own numbers, if they are.
    pub fn scope_label(&self, chosen: Chosen) -> Option<(String, String)> {
        let kind = if self.cgroup.is_some() { "cgroup" } else { "process" };
        (self.scope == Holder::Process && chosen == Chosen::Command)
            .then(|| (Window::SCOPE.into(), kind.into()))
    }
}

/// A zombie has ended.
pub fn is_running(pid: i32) -> bool {
    let stat = Host::live().text(&format!("proc/{pid}/stat"));
    stat.is_ok_and(|stat| stat.rsplit(')').next().is_some_and(|rest| !rest.starts_with(" Z")))
}

pub struct Counting {
    pub chosen: Chosen,
    of_command: OwnEvents,
    /// The variable that tells threads what to count.
    pub for_threads: (&'static str, OsString),
}

impl Counting {
    /// `modest` are the events for whoever does not count the `request`. They take core counters only if
    /// `is_room_left` by whoever does.
    pub fn new(
        chosen: Chosen,
        request: Option<&Request>,
        modest: OwnEvents,
        is_room_left: bool,
    ) -> Result<Counting> {
        let requested = request
            .filter(|_| matches!(chosen, Chosen::Command | Chosen::Threads))
            .map(OwnEvents::of)
            .transpose()?;
        let is_room_left = match chosen {
            Chosen::Daemon | Chosen::DaemonInCommand => is_room_left,
            Chosen::Command | Chosen::Threads => requested.is_none(),
        };
        let spare = if is_room_left { modest.clone() } else { modest.clone().without_core_counters() };
        let (of_command, of_threads) = match chosen {
            Chosen::Command => (requested.unwrap_or(modest), spare),
            Chosen::Threads => (spare.without_core_counters(), requested.unwrap_or(modest)),
            Chosen::Daemon | Chosen::DaemonInCommand => (spare.clone(), spare),
        };
        let event = |(Attributes { kind, config, exclude_user, exclude_kernel }, series)| RegionEvent {
            kind,
            config,
            exclude_user,
            exclude_kernel,
            series,
        };
        let events = serde_json::to_string(&Vec::from_iter(of_threads.for_threads().into_iter().map(event)))?;
        Ok(Counting { chosen, of_command, for_threads: (REGION_EVENTS_VARIABLE, events.into()) })
    }

    /// Counters for one run. They are opened anew for each, so that none follows what an earlier run left
    /// behind. Only if the user asked for them is it an error to get none.
    pub fn open(&self, subject: &Subject) -> Result<Option<OwnCounters>> {
        if self.chosen == Chosen::DaemonInCommand && !hwtally_hw::children::exist() {
            return Ok(None);
        }
        match OwnCounters::open(subject, &self.of_command) {
            Err(_) if self.chosen != Chosen::Command && matches!(subject, Subject::Launcher(_)) => Ok(None),
            opened => opened.map(Some).context("cannot count the command"),
        }
    }
}

/// As many of the counts as one request can carry. The last events are the least important.
pub fn accounts_of(counters: OwnCounters) -> Box<Accounts> {
    let mut accounts = counters.finish();
    accounts.series.iter_mut().for_each(|series| series.encoding.clear());
    // This runs inside the window, so a few events, which always fit, are not encoded twice.
    let is_too_long = |it: &Accounts| {
        it.series.len() > 16 && serde_json::to_vec(it).is_ok_and(|text| text.len() > limits::LINE - 1024)
    };
    while is_too_long(&accounts) && accounts.series.pop().is_some() {
        accounts.rows.iter_mut().for_each(|row| _ = (row.counts.pop(), row.flags.pop()));
    }
    accounts.into()
}
