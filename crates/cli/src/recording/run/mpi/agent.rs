//! `hwtally run -- mpirun app`: Open MPI is told to start each rank through `hwtally rank`.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    Meeting,
    launch::{hash, node_name},
    team::Invitation,
};
use crate::recording::run::counting::Chosen;

const FORK_AGENT: &str = "OMPI_MCA_orte_fork_agent";
/// Open MPI passes each variable that begins with `OMPI_` to every rank.
pub(super) const VARIABLE: &str = "OMPI_HWTALLY_RUN";

/// What the `hwtally run` around the launcher tells the ranks.
#[derive(Serialize, Deserialize)]
pub struct Agent {
    /// Its flags, which hold on the other nodes too.
    pub(super) flags: Vec<String>,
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
