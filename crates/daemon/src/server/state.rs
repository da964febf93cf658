//! What the tasks of the socket's thread have in common.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
};

use tokio::net::UnixListener;

use super::{admission::Admission, heartbeat::Heartbeat, reload::ReloadRequests, slices::Slices};
use crate::{requests::Dispatcher, socket::Entrance};

/// Nothing here stays borrowed across an `await`.
pub struct ServerState {
    pub dispatcher: RefCell<Dispatcher>,
    pub admission: RefCell<Admission>,
    pub heartbeat: Heartbeat,
    pub slices: Slices,
    /// All connections read through it, so that an idle one holds no buffer.
    pub read_buffer: RefCell<Vec<u8>>,
    /// This is `None` for a daemon that has no config to read again.
    pub reloads: Option<Arc<ReloadRequests>>,
    pub socket: Entrance,
    pub is_open_to_all: Cell<bool>,
}

impl ServerState {
    /// Gives a new socket, if the old one has left its path, as when its directory was moved.
    pub fn follow_path(&self) -> anyhow::Result<Option<UnixListener>> {
        let Some(listener) = self.socket.listen_again()? else { return Ok(None) };
        tracing::warn!("the socket was moved or removed, so it was made anew");
        self.is_open_to_all.set(false);
        self.follow_jobs();
        Ok(Some(UnixListener::from_std(listener)?))
    }

    /// Only while a job runs may those who are no operators connect at all.
    pub fn follow_jobs(&self) {
        let has_jobs = self.dispatcher.borrow().has_jobs();
        if self.is_open_to_all.replace(has_jobs) != has_jobs {
            let set = if has_jobs { self.socket.open_to_all() } else { self.socket.open_to_operators() };
            let _ = set.inspect_err(|error| tracing::warn!("cannot set the mode of the socket: {error}"));
        }
    }
}
