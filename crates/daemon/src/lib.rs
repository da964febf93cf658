//! The daemon: `hwtallyd`, and the same thing inside another process as a [`PrivateDaemon`].
//!
//! ```text
//! clients --> server --> requests --commands--> sampling --queue--> writing --> recording
//!    ^  ^------------------------ answers to marks --------------------'           |
//!    '--------------------------- a job's slice -----------------------------------'
//! ```
//!
//! `server` speaks to clients, `requests` decides who may do what, `sampling` gives marks their edges, and
//! `writing` answers them once they can be read. `threads` runs these on three threads, and a
//! [`SteppedDaemon`] runs them on one, by a simulated clock.

mod args;
mod bucket;
mod clock;
mod config;
mod config_values;
mod delay;
mod destination;
mod flight;
mod health;
mod lateness;
mod lock;
mod marks;
mod paths;
mod pipeline;
mod plan;
mod policy;
mod private;
mod queue;
mod requests;
mod sampling;
mod server;
mod service;
mod slice;
mod socket;
mod stepped;
mod storage;
mod threads;
mod writing;

pub use args::SamplingArgs;
pub use flight::FlightPlan;
pub use plan::{Plan, UnusableCpu};
pub use private::{PrivateDaemon, Recorded};
pub use service::{command, main};
pub use stepped::SteppedDaemon;
