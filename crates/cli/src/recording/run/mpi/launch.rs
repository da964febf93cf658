//! What a launcher tells each rank through its environment.

use std::{
    env,
    hash::{DefaultHasher, Hash, Hasher},
};

use hwtally_hw::{Host, environment::host_name};
use hwtally_protocol::rank_from_env;

/// It is set for the command of a rank, in which another `hwtally run` is no rank.
pub const IN_RANK_VARIABLE: &str = "HWTALLY_IN_RANK";
/// For each launcher, the variables of the number of ranks and of those on this node. Slurm's come last,
/// since other launchers inherit them.
const SIZES: [(&str, &str); 6] = [
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE"),
    ("PMI_SIZE", "MPI_LOCALNRANKS"),
    ("PALS_NRANKS", "PALS_LOCAL_SIZE"),
    ("FLUX_JOB_SIZE", ""),
    ("SLURM_STEP_NUM_TASKS", ""),
];
/// Between them, these tell one launch from another.
const IDS: [&str; 8] = [
    "PMIX_NAMESPACE",
    "OMPI_MCA_ess_base_jobid",
    "PMI_JOBID",
    "PALS_APID",
    "FLUX_JOB_ID",
    "PBS_JOBID",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
];

pub struct Launch {
    pub rank: u32,
    pub size: u32,
    /// How many of the ranks are on this node, if the launcher says.
    pub local_size: Option<u32>,
    /// It is the same for all ranks.
    pub id: u64,
    pub node: String,
}

fn number(variable: &str) -> Option<u32> {
    env::var(variable).ok()?.trim().parse().ok()
}

/// It is the same in every process of one build.
pub fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Several of Slurm's nodes can be one host.
pub fn node_name() -> String {
    env::var("SLURMD_NODENAME").unwrap_or_default() + "@" + &host_name(&Host::live())
}

impl Launch {
    /// `None` unless this process is one of several ranks.
    pub fn from_env() -> Option<Launch> {
        let rank = rank_from_env().filter(|_| env::var_os(IN_RANK_VARIABLE).is_none())?;
        let (size, local) = SIZES.into_iter().find_map(|(size, local)| Some((number(size)?, local)))?;
        let of_srun = || {
            let tasks = env::var("SLURM_STEP_TASKS_PER_NODE")
                .ok()
                .filter(|_| number("SLURM_STEP_NUM_TASKS") == Some(size))?;
            tasks_on_node(&tasks, number("SLURM_NODEID")?)
        };
        let own_local_size = (!local.is_empty()).then(|| number(local)).flatten();
        let local_size = own_local_size.or_else(of_srun);
        // Under mpirun, only the ranks on other nodes are in a step of Slurm's.
        let is_common = |name: &&str| *name != "SLURM_STEP_ID" || own_local_size.is_none();
        let ids: Vec<_> = IDS.into_iter().filter(is_common).map(env::var_os).collect();
        (size > 1).then(|| Launch { rank, size, local_size, id: hash(&(ids, size)), node: node_name() })
    }

    /// Whether some ranks may be on other nodes.
    pub fn spans_nodes(&self) -> bool {
        self.local_size != Some(self.size)
    }
}

/// From Slurm's list, in which `2(x3),1` means three nodes with two tasks each and one with one.
fn tasks_on_node(list: &str, node: u32) -> Option<u32> {
    let mut nodes = 0u32;
    list.split(',').find_map(|item| {
        let (tasks, repeats) = item.trim_end_matches(')').split_once("(x").unwrap_or((item, "1"));
        nodes = nodes.saturating_add(repeats.parse().ok()?);
        tasks.parse().ok().filter(|_| node < nodes)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn slurms_list_gives_each_nodes_tasks() {
        let tasks = [0, 2, 3, 4].map(|node| super::tasks_on_node("2(x3),1", node));
        assert_eq!(tasks, [Some(2), Some(2), Some(1), None]);
    }
}
