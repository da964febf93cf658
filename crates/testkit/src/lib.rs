//! What the tests share: tiers, programs, the reference node and the guest.
#![allow(clippy::unwrap_used)]

mod cgroup;
mod guest;
mod program;
mod refnode;
mod row;
pub mod tier;

pub use cgroup::Cgroup;
pub use guest::Guest;
pub use program::{Finished, Run, seeded_cases, wait_until};
pub use refnode::Refnode;
pub use row::Row;
