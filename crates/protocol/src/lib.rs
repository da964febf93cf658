//! The daemon's socket: one JSON object a line each way, and a blocking [`Client`].
//!
//! ```no_run
//! let mut client = Client::from_env(DEFAULT_TIMEOUT)?;
//! let opened = client.start(Start::named("dgemm"))?;
//! client.end(End::of(opened.id))?;
//! ```

mod client;
pub mod limits;
mod reply;
mod request;
mod timed;

pub use client::{Client, DEFAULT_TIMEOUT, Error, socket_from_env};
pub use reply::{Code, Lateness, Marked, Refusal, Reply, Status};
pub use request::{End, Request, Start};

/// Where the system's daemon listens.
pub const SYSTEM_SOCKET: &str = "/run/hwtally/hwtally.sock";
/// The environment variable that names another daemon's socket.
pub const SOCKET_VARIABLE: &str = "HWTALLY_SOCKET";
