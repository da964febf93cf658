//! The socket: one thread, and one task for each connection.

mod admission;
mod connection;
mod desk;
mod peer;
mod windows;

use std::{cell::RefCell, io, os::unix::net, rc::Rc, sync::Arc, time::Duration};

use tokio::{
    net::{UnixListener, UnixStream},
    runtime::{self, Runtime},
    sync::watch,
    task::{self, LocalSet},
};

use self::{admission::Admission, connection::Connection, desk::Desk, peer::Peer};
pub use self::{peer::Receipt, windows::Windows};
use crate::{locked, sampling::Remote, shared::Shared};

const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// Who is at the other end of a connection, as the kernel tells it.
#[derive(Clone, Copy)]
pub struct Caller {
    uid: u32,
    gid: u32,
    connection: u64,
}

pub struct Server {
    runtime: Runtime,
    listener: UnixListener,
    desk: Desk,
}

/// What the tasks share. Nothing stays borrowed across an `await`.
struct Common {
    shared: Arc<Shared>,
    desk: RefCell<Desk>,
    admission: RefCell<Admission>,
}

impl Server {
    pub fn new(
        listener: net::UnixListener,
        shared: Arc<Shared>,
        sampler: Remote,
        windows: Windows,
    ) -> io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
        let listener = runtime.block_on(async { UnixListener::from_std(listener) })?;
        Ok(Server { runtime, listener, desk: Desk::new(shared, sampler, windows) })
    }

    /// Serves until the sender of `stop` is dropped.
    pub fn run(self, mut stop: watch::Receiver<()>) {
        let Server { runtime, listener, desk } = self;
        let shared = desk.shared.clone();
        let common = Rc::new(Common { shared, desk: desk.into(), admission: Admission::new().into() });
        LocalSet::new().block_on(&runtime, async {
            for connection in 0.. {
                let accepted = tokio::select! {
                    accepted = listener.accept() => accepted,
                    _ = stop.changed() => break,
                };
                if let Err(error) = accepted.and_then(|(stream, _)| welcome(&common, stream, connection)) {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(AFTER_FAILED_ACCEPT).await;
                }
                task::yield_now().await;
            }
            // One more turn, in which connections that have just dropped give up the windows they held.
            task::yield_now().await;
            task::yield_now().await;
        });
    }
}

fn welcome(common: &Rc<Common>, stream: UnixStream, connection: u64) -> io::Result<()> {
    let credentials = stream.peer_cred()?;
    let caller = Caller { uid: credentials.uid(), gid: credentials.gid(), connection };
    let peer = Peer::new(stream);
    let limits = locked(&common.shared.policy).limits;
    let mut admission = common.admission.borrow_mut();
    match admission.make_room(caller.uid, &limits) {
        Ok(()) => {
            let task = task::spawn_local(Connection::new(common.clone(), caller, peer).serve());
            admission.enter(caller, task.abort_handle());
        }
        Err(refusal) => {
            tracing::warn!("turned a connection away: {refusal}");
            peer.send_last_words(refusal);
        }
    }
    Ok(())
}
