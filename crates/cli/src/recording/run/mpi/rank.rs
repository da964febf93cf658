//! The part that one rank plays, as leader or member of its node's team.

use std::{env, ffi::OsString, path::Path, process::ExitCode};

use anyhow::{Context, Result};
use clap::{Args, FromArgMatches};
use hwtally_hw::clock::tsc;
use hwtally_model::{Labels, Tsc, Window};
use hwtally_protocol::{Client, DEFAULT_TIMEOUT, End, Start, limits};
use hwtally_sampler::{OwnEvents, Subject};
use hwtally_studies::findings::Rules;

use super::{
    Agent, Invitation, Launch, Meeting,
    agent::VARIABLE,
    launch::IN_RANK_VARIABLE,
    team::{Place, Team},
};
use crate::recording::run::{
    Arguments, conclude,
    counting::{Counting, accounts_of},
    report::deliver,
    runner::{Runs, end_window, variables},
};
use crate::{
    messages::warn,
    recording::{Interrupts, Launcher, launcher::Exit},
};

impl Arguments {
    /// `outer` is the `hwtally run` around the launcher, if there is one.
    pub(in crate::recording::run) fn run_as_rank(
        self,
        launch: Launch,
        outer: Option<Agent>,
    ) -> Result<ExitCode> {
        let (start, interrupts) = (self.start()?, Interrupts::watch()?);
        let launcher = Launcher::new(&self.command, &interrupts)?;
        let rank = Rank { arguments: &self, launch: &launch, launcher: &launcher, name: &start.name };
        if let Some(outer) = outer.as_ref().filter(|outer| outer.node == launch.node) {
            return Ok(rank.run(&outer.invitation)?.status().into());
        }
        let meeting = match &outer {
            Some(outer) => Some(Meeting::at(outer.meeting.clone())),
            None => launch.spans_nodes().then(|| Meeting::for_launch(&launch)),
        };
        meeting.iter().filter(|_| outer.is_none() && launch.rank == 0).for_each(Meeting::announce_collector);
        let team = match Team::find_place(&launch)? {
            Place::Member(invitation, _connection) => return Ok(rank.run(&invitation)?.status().into()),
            Place::Leader(team) => team,
        };

        let presence = meeting.as_ref().and_then(|meeting| meeting.arrive(&launch));
        let (mut session, notes, chosen) = self.open_session(None)?;
        let window = session.client.start(start.clone())?.id;
        let socket = std::path::absolute(session.client.socket())?;
        let invitation = Invitation {
            socket,
            window,
            chosen,
            is_room_left: session.status.spares_core_counters,
            is_live: session.status.live,
        };
        let members = team.invite(invitation.clone())?;
        let exit = rank.run(&invitation)?;
        let ranks = members.wait(&interrupts);

        let end = end_window(&mut session.client, window, exit, None)
            .context("the window of the run could not be closed")?;
        let runs = Runs {
            windows: vec![window],
            planned: 1,
            interpolated_end: (!end.exact).then_some(end.tsc),
            ..Runs::default()
        };
        session.report_from(window);
        let report = session.finish().and_then(|finished| {
            let recording = runs.open_recording(&finished.recording)?;
            let is_collector = outer.is_none() && ranks.contains(&0);
            let others = match presence {
                Some(presence) if is_collector => {
                    presence.collect((launch.size as usize).saturating_sub(ranks.len()), &interrupts)
                }
                Some(presence) => match presence.hand_over(&recording, window, ranks.len())? {
                    true => return Ok(Vec::new()),
                    false => Vec::new(),
                },
                None => Vec::new(),
            };
            let lacks_ranks = ranks.len() < launch.size as usize;
            self.report.render(&recording, &runs, &Rules::load()?, notes, lacks_ranks.then_some(others))
        });
        interrupts.wind_up();
        let delivered = report
            .and_then(|text| if text.is_empty() { Ok(()) } else { deliver(&text, self.report.open()?) });
        Ok(conclude(exit.status(), delivered.err().iter()))
    }
}

struct Rank<'a> {
    arguments: &'a Arguments,
    launch: &'a Launch,
    launcher: &'a Launcher,
    name: &'a str,
}

impl Rank<'_> {
    /// Runs the command, and leaves its counts in a window of their own.
    fn run(&self, invitation: &Invitation) -> Result<Exit> {
        let &Invitation { ref socket, window, chosen, is_room_left, is_live } = invitation;
        let request = self.arguments.daemon.sampling.request()?;
        let counting = Counting::new(chosen, request.as_ref(), OwnEvents::modest()?, is_room_left)?;
        let mut counters = counting.open(&Subject::Launcher(self.launcher.thread_id.as_raw()))?;
        let mut variables = variables(socket, window, &counting);
        variables.push((IN_RANK_VARIABLE, "1".into()));
        let began = Tsc(tsc());
        counters.iter_mut().for_each(|counters| counters.start());
        let exit = self.launcher.run_with(variables)?;
        let (accounts, ended) = (counters.map(accounts_of).unwrap_or_default(), Tsc(tsc()));

        let labels = [
            (Window::RANK, self.launch.rank.to_string()),
            (Window::RANKS, self.launch.size.to_string()),
            (Window::WITHIN, window.to_string()),
            (Window::SCOPE, "process".into()),
        ];
        let failure = (exit.status() != 0).then(|| (Window::FAILED, exit.status().to_string()));
        let labels: Labels =
            labels.into_iter().chain(failure).map(|(key, text)| (key.into(), text)).collect();
        let name = &self.name[..self.name.floor_char_boundary(limits::NAME - Window::RANK_SUFFIX.len())];
        // Stamps force no sample, so all ranks can end at once.
        let start = Start {
            labels,
            tsc: is_live.then_some(began),
            hold: true,
            ..Start::named(name.to_owned() + Window::RANK_SUFFIX)
        };
        let sent = Client::connect(socket, DEFAULT_TIMEOUT).and_then(|mut client| {
            let id = client.start(start)?.id;
            client.end(End { tsc: is_live.then_some(ended), accounts: Some(accounts), ..End::of(id) })
        });
        if let Err(error) = sent {
            warn(format_args!("the counts of rank {} are not recorded: {error}", self.launch.rank));
        }
        Ok(exit)
    }
}

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct AgentArguments {
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

impl AgentArguments {
    pub fn run(self) -> Result<ExitCode> {
        let agent: Option<Agent> = env::var(VARIABLE).ok().and_then(|text| serde_json::from_str(&text).ok());
        // A rank that is `hwtally run` already takes its own part, and a single rank needs none.
        let is_hwtally = Path::new(&self.command[0]).file_name().is_some_and(|name| name == "hwtally");
        let (Some(agent), Some(launch), false) = (agent, Launch::from_env(), is_hwtally) else {
            let error = std::os::unix::process::CommandExt::exec(
                std::process::Command::new(&self.command[0]).args(&self.command[1..]),
            );
            return Err(error).with_context(|| format!("cannot run {}", self.command[0].display()));
        };
        let words = ["run"]
            .into_iter()
            .chain(agent.flags.iter().map(String::as_str))
            .chain(["--"])
            .map(OsString::from);
        let matches = Arguments::augment_args(clap::Command::new("run"))
            .try_get_matches_from(words.chain(self.command))?;
        Arguments::from_arg_matches(&matches)?.run_as_rank(launch, Some(agent))
    }
}
