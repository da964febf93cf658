//! Discovers, claims, programs, reads, checks and restores counters.
//!
//! [`Sampler::open`] gives each event to a back end (direct, [`perf`] or [`files`]), each of which is a
//! [`source::Source`] of raw readings. The sampler removes wraps, judges every step, and hands out samples.
//! Pacing and threads are the caller's.

mod assignment;
mod direct;
mod error;
pub mod files;
mod online;
mod open;
pub mod perf;
mod sampler;
mod sets;
mod settings;
pub mod source;
mod survey;
pub mod tally;

pub use direct::write_ban as msr_write_ban;
pub use error::Error;
pub use perf::may_count_system_wide;
pub use sampler::{Occasion, Sampler};
pub use settings::{BackendChoice, Rotation, Settings};
pub use survey::{EventOutcome, Held, Survey, check, survey};
