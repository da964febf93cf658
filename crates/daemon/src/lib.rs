//! The daemon: `hwtallyd`, and the same thing inside another process as a [`PrivateDaemon`].
//!
//! ```text
//! clients --> server (tokio) --commands--> sampling (pinned) --queue--> writing --> recording
//!    ^--------------------------- answers to marks ------------------------'
//! ```
//!
//! The server decides each request, the sampler gives marks their edges, and the writer answers them once
//! they can be read. Between marks only the sampler wakes for every tick.

mod args;
mod bucket;
mod config;
mod due;
mod engine;
mod lateness;
mod marks;
mod paths;
mod plan;
mod policy;
mod private;
mod queue;
mod sampling;
mod server;
mod service;
mod shared;
mod socket;
mod writing;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use args::SamplingArgs;
pub use plan::Plan;
pub use private::{PrivateDaemon, Recorded};
pub use service::{command, main};

/// After one thread has panicked, the others must still be able to restore the registers and close.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
