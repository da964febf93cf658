//! `hwtally run`: one window for each run of a command.

mod counting;
mod mpi;
mod report;
mod runner;
mod schedule;
mod summary;

use std::{ffi::OsString, path::Path, process::ExitCode, thread};

use anyhow::{Result, anyhow};
use hwtally_protocol::{Request, Start, limits};
use hwtally_sampler::{OwnEvents, Rotation, Subject};
use hwtally_studies::findings::Rules;

pub use self::mpi::AgentArguments;
use self::{
    counting::{Chosen, Counting, CountingArgs},
    mpi::{Agent, Launch},
    report::ReportArgs,
    runner::Runner,
    schedule::Schedule,
};
use super::{
    interrupts::Interrupts,
    label::parse_label,
    launcher::Launcher,
    session::{DaemonArgs, Session},
};
use crate::{failure::WrongCall, messages::warn};

#[derive(clap::Args)]
pub struct Arguments {
    /// The window's name [default: the command's]
    #[arg(long)]
    name: Option<String>,
    /// Attach text to the window (repeatable)
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = parse_label)]
    labels: Vec<(String, String)>,
    #[command(flatten)]
    counting: CountingArgs,
    #[command(flatten)]
    schedule: Schedule,
    #[command(flatten)]
    report: ReportArgs,
    /// The command and its arguments
    #[arg(value_name = "COMMAND", required_unless_present_any = ["pid", "cgroup"], trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    daemon: DaemonArgs,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let (attached, is_once) = (self.counting.attached()?, self.schedule.is_once());
        if let Some(launch) = Launch::from_env().filter(|_| is_once && attached.is_none()) {
            return self.run_as_rank(launch, None);
        }
        let mut start = self.start()?;
        let (added, destination) = (Rules::added()?, self.report.open()?);
        let interrupts = Interrupts::watch()?;
        let launcher = Launcher::new(&self.command, &interrupts)?;
        let (opened, prepared) = thread::scope(|scope| {
            let prepared = thread::Builder::new().spawn_scoped(scope, prepare);
            (self.open_session(Some(&launcher)), prepared.map(|thread| thread.join()))
        });
        let (mut session, mut notes, chosen) = opened?;
        if self.schedule.set_per_run
            && (session.private.is_none() || matches!(chosen, Chosen::Command | Chosen::Threads))
        {
            let why = "--set-per-run needs a private daemon that counts the events: give sampling flags and no socket";
            return Err(WrongCall(why.into()).into());
        }
        let (modest, builtin) =
            prepared?.map_err(|_| anyhow!("choosing the command's events panicked"))??;
        let rules = builtin.with(added);
        let request = if chosen == Chosen::Daemon { None } else { self.daemon.sampling.request()? };
        start.labels.extend(self.counting.scope_label(chosen));
        let meeting = Agent::meeting_for(&self.command).filter(|_| is_once && attached.is_none());
        let runs = Runner {
            schedule: &self.schedule,
            counting: &Counting::new(chosen, request.as_ref(), modest, session.status.spares_core_counters)?,
            subject: &attached.unwrap_or(Subject::Launcher(launcher.thread_id.as_raw())),
            session: &mut session,
            launcher: Some(&launcher).filter(|_| !self.command.is_empty()),
            interrupts: &interrupts,
            agent: meeting.as_ref().map(|meeting| (meeting, self.command.len())),
        }
        .run_all(&start);
        let other_nodes = meeting.map(|meeting| meeting.take_parts()).filter(|parts| !parts.is_empty());
        if runs.overlapped {
            notes.push(
                "A run left a process running. Later runs' counters hold its work, but not their `command`."
                    .into(),
            );
        }
        if let Some(&first) = runs.windows.first() {
            session.report_from(first);
        }
        // A temporary recording is gone before the first byte is written, so no slow reader can keep it on disk.
        let report = session.finish().and_then(|finished| match runs.windows.is_empty() {
            true => Ok(Vec::new()),
            false => self.report.render(
                &runs.open_recording(&finished.recording)?,
                &runs,
                &rules,
                notes,
                other_nodes,
            ),
        });
        interrupts.wind_up();

        let reported = report.and_then(|text| report::deliver(&text, destination));
        Ok(conclude(runs.status, runs.error.iter().chain(reported.as_ref().err())))
    }

    fn start(&self) -> Result<Start, WrongCall> {
        let program = self.command.first().and_then(|program| Path::new(program).file_name());
        let program = program.map_or("run".into(), |name| name.to_string_lossy());
        let name = self.name.as_deref().unwrap_or(&program[..program.floor_char_boundary(limits::NAME)]);
        let start = Start { labels: self.labels.iter().cloned().collect(), hold: true, ..Start::named(name) };
        Request::Start(start.clone()).to_line().map_err(|refusal| WrongCall(refusal.error))?;
        Ok(start)
    }

    /// Joins a daemon or starts one, and settles who counts the events that the flags choose. The notes say what
    /// the user may not expect.
    fn open_session(&self, launcher: Option<&Launcher>) -> Result<(Session, Vec<String>, Chosen)> {
        let mut notes = Vec::new();
        if let Some(session) = self.daemon.join_noting(self.daemon.sampling.says_how(), &mut notes)? {
            let chosen = self.counting.under_another_daemon(self.daemon.sampling.request()?.is_some());
            return Ok((session, notes, chosen));
        }
        let mut plan = self.daemon.sampling.plan()?;
        if self.schedule.set_per_run {
            plan.settings.rotation = Rotation::OnRequest;
        }
        let chosen = self.counting.adjust(&mut plan, launcher)?;
        let request = &mut plan.settings.request;
        if request.profile.is_none() && request.events.is_empty() && request.metrics.is_empty() {
            request.profile = Some(hwtally_events::Profile::default_for_one_run()?);
        }
        let session = Session::private(plan)?;
        notes.extend(session.note_on_earlier_windows());
        Ok((session, notes, chosen))
    }
}

/// What needs no daemon, and so is done while that starts.
fn prepare() -> Result<(OwnEvents, Rules)> {
    Ok((OwnEvents::modest()?, Rules::builtin()))
}

/// The command's own failure matters more to the caller than ours.
fn conclude<'a>(status: u8, errors: impl Iterator<Item = &'a anyhow::Error>) -> ExitCode {
    let has_failed = errors.inspect(|error| warn(error)).count() > 0;
    if status == 0 && has_failed { ExitCode::FAILURE } else { status.into() }
}
