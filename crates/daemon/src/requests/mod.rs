//! Decides each request: who may do what, how often, and for how long. Nothing here waits.

mod caller;
mod dispatcher;
mod jobs;
mod pauses;
mod quotas;
mod watches;
mod windows;

pub use caller::{Caller, ConnectionId, Credentials, Role};
pub use dispatcher::Dispatcher;
pub use windows::{Inherited, OpenWindows};
