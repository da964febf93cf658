//! The runs, one after another.

use std::{path::Path, thread, time::Duration};

use anyhow::{Context, Result};
use hwtally_model::{Accounts, Tsc, Window, WindowId};
use hwtally_protocol::{
    Client, Code, DEFAULT_TIMEOUT, End, Error, Marked, SOCKET_VARIABLE, SentAt, Start, WINDOW_VARIABLE,
};
use hwtally_sampler::Subject;
use hwtally_store::Recording;
use indicatif::{ProgressBar, ProgressStyle};
use nix::sys::signal::Signal;

use super::{
    counting::{Counting, accounts_of, is_running},
    mpi::{Agent, Invitation, Meeting},
    schedule::Schedule,
};
use crate::recording::{
    interrupts::Interrupts,
    launcher::{Exit, Launcher, Variables},
    session::Session,
    warn,
};

pub struct Runner<'a> {
    pub schedule: &'a Schedule,
    pub session: &'a mut Session,
    pub counting: &'a Counting,
    pub subject: &'a Subject,
    /// `None` if there is no command.
    pub launcher: Option<&'a Launcher>,
    /// For an MPI launcher: where other nodes leave their parts, and how many words the command has.
    pub agent: Option<(&'a Meeting, usize)>,
    pub interrupts: &'a Interrupts,
}

/// What came of the runs.
#[derive(Default)]
pub struct Runs {
    /// The window of each run that started, warm-ups included.
    pub windows: Vec<WindowId>,
    /// How many runs were asked for, without the warm-ups.
    pub planned: u64,
    pub event_sets: usize,
    /// The TSC value of the last window's end, if no sample was taken for it.
    pub interpolated_end: Option<Tsc>,
    /// The exit status of the last run that failed, or of the interruption.
    pub status: u8,
    /// Some run began while a process of an earlier one still ran.
    pub overlapped: bool,
    /// What ended the runs early, if it was not the command or a signal.
    pub error: Option<anyhow::Error>,
}

impl Runner<'_> {
    pub fn run_all(mut self, start: &Start) -> Runs {
        let private = self.session.private.as_ref().filter(|_| self.schedule.set_per_run);
        let event_sets = private.map_or(1, |daemon| daemon.event_sets().max(1));
        let planned = u64::from(self.schedule.repeat) * event_sets as u64;
        let mut runs = Runs { planned, event_sets, ..Runs::default() };
        let bar = progress_bar(planned + u64::from(self.schedule.warmup));
        runs.error = self.take_turns(start, &mut runs, &bar).err();
        bar.finish_and_clear();
        runs
    }

    fn take_turns(&mut self, start: &Start, runs: &mut Runs, bar: &ProgressBar) -> Result<()> {
        for turn in self.schedule.turns(runs.event_sets) {
            bar.force_draw();
            if let Some(cooldown) = self.schedule.cooldown.filter(|_| !runs.windows.is_empty()) {
                self.interrupts.sleep(cooldown);
            }
            if let Some(signal) = self.interrupts.received() {
                runs.status = Exit::Killed(signal).status();
                break;
            }
            if let Some(daemon) = self.session.private.as_ref().filter(|_| runs.event_sets > 1) {
                daemon.select_set(turn.set)?;
            }
            runs.overlapped |= Launcher::has_orphans();
            let labels = turn.labels.into_iter().chain(start.labels.clone()).collect();
            let mut counters = self.counting.open(self.subject)?;
            let id = self.session.client.start(Start { labels, ..start.clone() })?.id;
            counters.iter_mut().for_each(|counters| counters.start());
            let exit = self.run(id)?;
            let accounts = counters.map(accounts_of);
            if exit.status() != 0 {
                runs.status = exit.status();
            }
            let end = end_window(&mut self.session.client, id, exit, accounts)
                .context("the window of the run could not be closed")?;
            runs.interpolated_end = (!end.exact).then_some(end.tsc);
            if matches!(exit, Exit::NotStarted(_)) {
                return Ok(());
            }
            runs.windows.push(id);
            bar.inc(1);
            if exit == Exit::Killed(Signal::SIGINT) {
                break;
            }
        }
        Ok(())
    }

    /// Runs the command, or with none waits for what is attached to.
    fn run(&self, window: WindowId) -> Result<Exit> {
        let Some(launcher) = self.launcher else {
            let is_there = || match self.subject {
                Subject::Process(pid) | Subject::Launcher(pid) => is_running(*pid),
                Subject::Cgroup(cgroup) => cgroup.has_processes(),
            };
            while is_there() && self.interrupts.received().is_none() {
                self.interrupts.sleep(Duration::from_millis(20));
            }
            return Ok(Exit::Status(0));
        };
        let (socket, status) = (std::path::absolute(self.session.client.socket())?, &self.session.status);
        let mut variables = variables(&socket, window, self.counting);
        let (chosen, is_room_left, is_live) =
            (self.counting.chosen, status.spares_core_counters, status.live);
        let invitation = Invitation { socket, window, chosen, is_room_left, is_live };
        variables.extend(
            self.agent
                .and_then(|(meeting, words)| Agent::variables(invitation, meeting, words))
                .into_iter()
                .flatten(),
        );
        launcher.run_with(variables)
    }
}

impl Runs {
    /// An edge can be interpolated only between two samples. After three seconds the report says that it is partial.
    pub fn open_recording(&self, path: &Path) -> Result<Recording> {
        let mut recording = Recording::open_latest(path)?;
        for _ in 0..60 {
            if self
                .interpolated_end
                .is_none_or(|tsc| recording.span().is_some_and(|span| span.last_tsc >= tsc))
            {
                break;
            }
            thread::sleep(Duration::from_millis(50));
            recording.refresh()?;
        }
        Ok(recording)
    }
}

/// What the marker library needs to know.
pub fn variables(socket: &Path, window: WindowId, counting: &Counting) -> Variables {
    vec![
        (SOCKET_VARIABLE, socket.into()),
        (WINDOW_VARIABLE, window.to_string().into()),
        counting.for_threads.clone(),
    ]
}

/// The window outlives a daemon that was restarted meanwhile. A second try still says when the command ended.
pub fn end_window(
    client: &mut Client,
    id: WindowId,
    exit: Exit,
    accounts: Option<Box<Accounts>>,
) -> Result<Marked, Error> {
    let failure = (exit.status() != 0).then(|| (Window::FAILED.to_owned(), exit.status().to_string()));
    let end =
        End { labels: failure.into_iter().collect(), sent: Some(SentAt::now()), accounts, ..End::of(id) };
    match client.end(end.clone()) {
        Err(Error::Lost { .. }) => {
            *client = Client::connect(client.socket(), DEFAULT_TIMEOUT)?;
            client.end(end)
        }
        Err(Error::Refused(refusal)) if end.accounts.is_some() && refusal.code != Code::NotRecorded => {
            warn(format_args!("the command's own counts are not recorded: {refusal}"));
            client.end(End { accounts: None, ..end })
        }
        answer => answer,
    }
}

/// It has no ticker, so it is drawn only between runs.
fn progress_bar(runs: u64) -> ProgressBar {
    match ProgressStyle::with_template("{pos}/{len} runs {wide_bar} {eta} left") {
        Ok(style) if runs > 1 => ProgressBar::new(runs).with_style(style),
        _ => ProgressBar::hidden(),
    }
}
