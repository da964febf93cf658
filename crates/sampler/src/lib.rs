//! Discovers, claims, programs, reads, checks and restores counters.
//!
//! [`Sampler::open`] gives each event to a back end (direct, [`perf`] or [`files`]), each of which is a
//! [`source::Source`] of raw readings. For each sample, `hotplug` follows the CPUs, `reader` sweeps the
//! sources, [`accumulator`] removes wraps by the rules of `judge`, `ownership` and `witness` check that the
//! counts are ours and whole, and `rotation` changes the event set.
//! Pacing and threads are the caller's.

pub mod accumulator;
mod assignment;
mod box_id;
mod cross_check;
mod direct;
mod error;
mod explanation;
pub mod files;
mod hotplug;
mod inventory;
mod jobs;
mod judge;
mod latecomers;
mod open;
mod outcome;
mod own;
mod ownership;
pub mod peaks;
pub mod perf;
mod reader;
mod rotation;
mod sampler;
mod sets;
mod settings;
pub mod source;
mod sources;
mod spare;
mod survey;
mod witness;

pub use direct::{Held, Holder, Preview, write_ban as msr_write_ban};
pub use error::Error;
pub use jobs::JobWatch;
pub use own::{OwnCounters, OwnEvents, Subject};
pub use perf::{Pmus, may_count_system_wide};
pub use sampler::{Occasion, Sampler};
pub use settings::{BackendChoice, Rotation, Settings};
pub use survey::{EventOutcome, Survey, check, survey};
