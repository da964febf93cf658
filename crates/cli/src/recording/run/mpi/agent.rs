//! `hwtally run -- mpirun app`: Open MPI is told to start each rank through `hwtally rank`.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::{Args, FromArgMatches};
use serde::{Deserialize, Serialize};

use super::{
    Launch, Meeting,
    launch::node_name,
    team::{Invitation, hash},
};
use crate::recording::run::{Arguments, counting::Chosen};

const FORK_AGENT: &str = "OMPI_MCA_orte_fork_agent";
/// Open MPI passes each variable that begins with `OMPI_` to every rank.
const VARIABLE: &str = "OMPI_HWTALLY_RUN";

/// What the `hwtally run` around the launcher tells the ranks.
#[derive(Serialize, Deserialize)]
pub struct Agent {
    /// Its flags, which hold on the other nodes too.
    flags: Vec<String>,
    pub(super) node: String,
    pub(super) invitation: Invitation,
    pub(super) meeting: PathBuf,
}

impl Agent {
    /// The folder for other nodes' parts, if `command` is a launcher that can be given an agent.
    pub fn meeting_for(command: &[OsString]) -> Option<Meeting> {
        let program = Path::new(command.first()?).file_name()?.to_str()?;
        let is_launcher = ["mpirun", "mpiexec", "orterun"].contains(&program.split('.').next()?);
        (is_launcher && env::var_os(FORK_AGENT).is_none())
            .then(|| Meeting::named(hash(&(node_name(), std::process::id()))))
    }

    /// The variables for a launcher that is given `words` words of our command line.
    pub fn variables(
        mut invitation: Invitation,
        meeting: &Meeting,
        words: usize,
    ) -> Option<[(&'static str, OsString); 2]> {
        // Open MPI splits the agent's command at spaces, and passes it through a shell.
        let is_plain =
            |path: &&str| path.chars().all(|it| it.is_ascii_alphanumeric() || "/._-+".contains(it));
        let agent = format!("{} rank", env::current_exe().ok()?.to_str().filter(is_plain)?);
        let arguments: Vec<_> = env::args_os().skip(2).collect();
        let flags = arguments.get(..arguments.len().checked_sub(words)?)?.iter().filter(|flag| *flag != "--");
        // The counts of the launcher's children include the ranks on its node, which so need no more than the least.
        invitation.chosen =
            if invitation.chosen == Chosen::Threads { Chosen::Threads } else { Chosen::Daemon };
        let own = Agent {
            flags: flags.map(|flag| flag.to_str().map(String::from)).collect::<Option<_>>()?,
            node: node_name(),
            meeting: meeting.folder.clone(),
            invitation,
        };
        let text = serde_json::to_string(&own).ok()?;
        meeting.announce_collector();
        Some([(FORK_AGENT, agent.into()), (VARIABLE, text.into())])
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
