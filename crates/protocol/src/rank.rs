//! A process's MPI rank, as its launcher tells it.

/// Slurm's comes last: under `mpirun` it is inherited, and is not the rank.
const VARIABLES: [&str; 7] = [
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "MV2_COMM_WORLD_RANK",
    "PALS_RANKID",
    "FLUX_TASK_RANK",
    "SLURM_PROCID",
];

pub fn rank_from_env() -> Option<u32> {
    // A batch script has a `SLURM_PROCID` too, but is no step.
    let applies = |name: &&str| *name != "SLURM_PROCID" || std::env::var_os("SLURM_STEP_NUM_TASKS").is_some();
    VARIABLES.into_iter().filter(applies).find_map(|name| std::env::var(name).ok()?.trim().parse().ok())
}
