//! `hwtally run` as one of the ranks of an MPI program, or around Open MPI's launcher.
//!
//! The ranks of a node form a team, whose leader has the one sampler and opens the window. Where there are
//! several nodes, each leader leaves its node's part in a shared folder, and one process prints the report.

mod agent;
mod launch;
mod meeting;
mod rank;
mod team;
mod waiting;

pub use agent::Agent;
pub use launch::Launch;
pub use meeting::Meeting;
pub use rank::AgentArguments;
pub use team::Invitation;
