//! Questions about many runs: why some are slow, whether a change made a difference, and what a job did.
//!
//! Studies see the totals that `hwtally_query` measures, never samples. Nothing here prints.

pub mod compare;
pub mod ensemble;
pub mod findings;
mod imbalance;
pub mod job;
pub mod stats;
