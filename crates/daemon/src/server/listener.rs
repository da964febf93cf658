//! Accepts connections, and keeps time for what expires.

use std::{
    io,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{
    net::{UnixListener, UnixStream},
    runtime::{self, Runtime},
    sync::{mpsc, watch},
    task::{self, LocalSet},
};

use super::{
    admission::Admission, connection::Connection, heartbeat::Heartbeat, peer::Peer, reload::ReloadRequests,
    slices::Slices, state::ServerState,
};
use crate::{
    requests::{ConnectionId, Credentials, Dispatcher},
    socket::Entrance,
};

const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);
const EXPIRY_PERIOD: Duration = Duration::from_secs(1);

pub struct Server {
    runtime: Runtime,
    listener: UnixListener,
    socket: Entrance,
    dispatcher: Dispatcher,
    reloads: Option<Arc<ReloadRequests>>,
}

impl Server {
    pub fn new(
        socket: Entrance,
        dispatcher: Dispatcher,
        reloads: Option<Arc<ReloadRequests>>,
    ) -> anyhow::Result<Self> {
        let listener = socket.listen()?;
        let runtime = runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
        let listener = runtime.block_on(async { UnixListener::from_std(listener) })?;
        if dispatcher.has_jobs() {
            socket.open_to_all()?;
        }
        Ok(Server { runtime, listener, socket, dispatcher, reloads })
    }

    /// Serves until the sender of `stop` is dropped.
    pub fn run(self, mut stop: watch::Receiver<()>) {
        let Server { runtime, mut listener, socket, dispatcher, reloads } = self;
        let state = Rc::new(ServerState {
            is_open_to_all: dispatcher.has_jobs().into(),
            dispatcher: dispatcher.into(),
            admission: Admission::new().into(),
            read_buffer: vec![0; hwtally_protocol::limits::LINE].into(),
            heartbeat: Heartbeat::new(),
            slices: Slices::default(),
            reloads,
            socket,
        });
        LocalSet::new().block_on(&runtime, async {
            let (renew, mut renewed) = mpsc::unbounded_channel();
            task::spawn_local(keep_time(state.clone(), renew));
            for connection in (0..).map(ConnectionId) {
                let accepted = tokio::select! {
                    accepted = listener.accept() => accepted,
                    Some(new) = renewed.recv() => {
                        listener = new;
                        continue;
                    }
                    _ = stop.changed() => break,
                };
                if let Err(error) = accepted.and_then(|(stream, _)| welcome(&state, stream, connection)) {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(AFTER_FAILED_ACCEPT).await;
                }
                task::yield_now().await;
            }
            // One more turn, in which connections that have just dropped give up the windows they held.
            task::yield_now().await;
            task::yield_now().await;
        });
        // A slice that is still being read must not keep the registers from being restored.
        drop(state);
        runtime.shutdown_background();
    }
}

async fn keep_time(state: Rc<ServerState>, renew: mpsc::UnboundedSender<UnixListener>) {
    let mut expire_at = Instant::now();
    loop {
        if Instant::now() >= expire_at {
            expire_at = Instant::now() + EXPIRY_PERIOD;
            state.dispatcher.borrow_mut().expire();
            match state.follow_path() {
                Ok(Some(listener)) => drop(renew.send(listener)),
                Ok(None) => state.follow_jobs(),
                Err(error) => tracing::warn!("{error:#}"),
            }
            state.slices.forget_ended_jobs(&state.dispatcher.borrow());
        }
        state.heartbeat.beat().await;
        // Beats are quickest just after a window has opened, which is when a job's cgroup appears.
        state.dispatcher.borrow_mut().look_for_cgroups();
    }
}

fn welcome(state: &Rc<ServerState>, stream: UnixStream, connection: ConnectionId) -> io::Result<()> {
    let peer = stream.peer_cred()?;
    let mut groups = vec![peer.gid()];
    groups.extend(hwtally_hw::peer::groups(&stream).unwrap_or_default());
    let process = Credentials { uid: peer.uid(), groups, pid: peer.pid().filter(|&pid| pid > 0) };
    state.dispatcher.borrow_mut().look_for_cgroups();
    let (dispatcher, mut admission, peer) =
        (state.dispatcher.borrow(), state.admission.borrow_mut(), Peer::new(stream));
    let admitted = dispatcher.admit(&process, connection);
    match admitted.and_then(|caller| admission.make_room(caller, &dispatcher.limits()).map(|()| caller)) {
        Ok(caller) => {
            let task = task::spawn_local(Connection::new(state.clone(), caller, peer).serve());
            admission.enter(caller, task.abort_handle());
        }
        Err(refusal) => {
            tracing::warn!("turned a connection away: {refusal}");
            peer.send_last_words(refusal);
        }
    }
    Ok(())
}
