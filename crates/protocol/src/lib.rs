//! The daemon's socket: one JSON object a line each way, and a blocking [`Client`].
//!
//! ```no_run
//! let mut client = Client::from_env(DEFAULT_TIMEOUT)?;
//! let opened = client.start(Start::named("dgemm"))?;
//! client.end(End::of(opened.id))?;
//! ```

mod client;
pub mod limits;
mod operators;
mod rank;
mod regions;
mod reply;
mod request;
mod sent;
mod slice;
mod timed;

pub use client::{
    Client, DEFAULT_TIMEOUT, Error, SOCKET_VARIABLE, SYSTEM_OUTPUT, SYSTEM_SOCKET, socket_from_env,
};
pub use limits::excerpt;
pub use operators::Operators;
pub use rank::rank_from_env;
pub use regions::{REGION_EVENTS_VARIABLE, RegionEvent, WINDOW_VARIABLE, in_lines};
pub use reply::{Code, GpuProcess, Lateness, Marked, Refusal, Reply, Status};
pub use request::{End, Request, Start};
pub use sent::SentAt;
pub use slice::{Part, SliceSample, is_metered};
