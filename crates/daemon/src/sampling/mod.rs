//! Sampling, which never waits for the disk or a client.
//!
//! `recorder` turns readings into runs, samples and gaps. `edges` places marks among them. `pacing` decides
//! when, and `command` is how other threads reach it.

mod command;
mod edges;
mod pacing;
mod recorder;
mod schedule;

pub use command::{Command, Commands, Control, Outcome, SamplerHandle};
pub use pacing::Pacer;
pub use recorder::{Continuation, Recorder};

#[cfg(test)]
mod tests;
