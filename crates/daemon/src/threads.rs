//! Starts and stops the threads.

use std::{
    os::fd::{AsFd, BorrowedFd},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, mpsc},
    thread::{self, JoinHandle},
};

use anyhow::{Context, Result, anyhow, bail};
use hwtally_model::{CpuList, WindowId};
use hwtally_studies::findings::Rules;
use nix::{
    sys::eventfd::{EfdFlags, EventFd},
    unistd::Gid,
};
use tokio::sync::watch;

use crate::{
    clock::Clock,
    destination::Destination,
    flight,
    health::Health,
    paths::Trust,
    pipeline::Pipeline,
    plan::Plan,
    policy::Policy,
    queue::{Entry, Queue},
    sampling::SamplerHandle,
    server::{ReloadRequests, Server},
    socket::{Entrance, SocketClaim},
    storage::Storage,
};

/// The socket and the recording, locked. They are taken before any register is looked at, so that a
/// second daemon changes nothing.
pub struct Locks {
    socket: SocketClaim,
    destination: Destination,
}

impl Locks {
    pub fn take(socket: &Path, output: &Path, storage: Storage, trust: Trust) -> Result<Locks> {
        let listen = || {
            SocketClaim::take(socket, trust).with_context(|| format!("cannot listen at {}", socket.display()))
        };
        // The socket comes first, unless it is to lie among the recordings.
        let early = (socket.parent() != Some(output)).then(listen).transpose()?;
        let destination = Destination::claim(output, storage, trust)?;
        Ok(Locks { socket: early.map_or_else(listen, Ok)?, destination })
    }
}

/// A running daemon. Dropping it stops it.
pub struct Daemon {
    pub health: Arc<Health>,
    pub policy: Arc<Mutex<Policy>>,
    pub sampler: SamplerHandle,
    pub recording: PathBuf,
    pub event_sets: usize,
    /// The id of the first window that this daemon opens.
    pub first_window: WindowId,
    queue: Arc<Queue>,
    socket: Arc<SocketClaim>,
    ended: Arc<EventFd>,
    server: Option<(watch::Sender<()>, JoinHandle<Result<()>>)>,
    sampler_thread: Option<JoinHandle<Result<()>>>,
    writer_thread: Option<JoinHandle<Result<()>>>,
    flight: Option<(mpsc::Sender<()>, JoinHandle<Result<()>>)>,
}

impl Daemon {
    /// Returns once the first sample is in the recording and the socket accepts.
    pub fn start(
        mut plan: Plan,
        locks: Locks,
        policy: Policy,
        reloads: Option<Arc<ReloadRequests>>,
    ) -> Result<Daemon> {
        plan.choose_cpu()?;
        let (cpus, Locks { socket, destination }) = (plan.host_cpus()?, locks);
        let group = destination.storage.options.group.map(Gid::from_raw);
        let (rules, options) =
            (plan.flight.map(|_| Rules::load()).transpose()?, destination.storage.options.clone());
        let ended = Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?);
        let pipeline = Pipeline::build(plan, destination, policy, Clock::Host, &socket.ended_jobs())?;
        let Pipeline { health, queue, policy, dispatcher, sampler, commands, sampling, writer, .. } =
            pipeline;
        let mut daemon = Daemon {
            health,
            policy,
            sampler,
            recording: pipeline.recording,
            event_sets: pipeline.event_sets,
            first_window: pipeline.first_window,
            queue: queue.clone(),
            socket: Arc::new(socket),
            ended,
            server: None,
            sampler_thread: None,
            writer_thread: None,
            flight: None,
        };

        let ring = sampling.ring();
        let (started, first_sample) = mpsc::channel();
        let writer_thread = daemon.spawn("writer", &cpus, move || writer.run(&queue, started))?;
        daemon.queue.writer.get_or_init(|| writer_thread.thread().clone());
        daemon.writer_thread = Some(writer_thread);
        daemon.sampler_thread =
            Some(daemon.spawn("sampler", &cpus, move || sampling.start().run(&commands))?);
        let _ = first_sample.recv();
        if let Some(error) = daemon.health.disk_error() {
            bail!("cannot record: {error}");
        }
        daemon.socket.forget_ended_jobs();

        if let Some((ring, rules)) = ring.zip(rules) {
            let ((keep_watching, stop), path) = (mpsc::channel(), daemon.recording.clone());
            let watch = move || flight::watch(&path, &ring, rules, &options, &stop);
            daemon.flight = Some((keep_watching, daemon.spawn("flight", &cpus, watch)?));
        }

        let entrance = Entrance { claim: daemon.socket.clone(), operators: group };
        let server = Server::new(entrance, dispatcher, reloads)?;
        let (keep_serving, stop) = watch::channel(());
        let serve = move || {
            server.run(stop);
            Ok(())
        };
        daemon.server = Some((keep_serving, daemon.spawn("socket", &cpus, serve)?));
        Ok(daemon)
    }

    pub fn socket(&self) -> &Path {
        self.socket.path()
    }

    /// Becomes readable when any of the threads has ended.
    pub fn ended(&self) -> BorrowedFd<'_> {
        self.ended.as_fd()
    }

    /// Takes a last sample, restores the registers, and only then waits for the disk.
    pub fn stop(&mut self) -> Result<()> {
        let served = join(self.server.take().map(|(_, thread)| thread));
        self.sampler.stop();
        let sampled = join(self.sampler_thread.take());
        // The sampler says this too, if it lives to.
        self.queue.push(Entry::Close);
        self.queue.wake_writer();
        let written = join(self.writer_thread.take());
        sampled.and(written).and(served).and(join(self.flight.take().map(|(_, thread)| thread)))
    }

    fn spawn(
        &self,
        name: &str,
        cpus: &CpuList,
        work: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<JoinHandle<Result<()>>> {
        struct SignalOnDrop(Arc<EventFd>);
        impl Drop for SignalOnDrop {
            fn drop(&mut self) {
                let _ = self.0.write(1);
            }
        }
        let (cpus, ended) = (cpus.clone(), SignalOnDrop(self.ended.clone()));
        let thread = thread::Builder::new().name(name.to_owned()).spawn(move || {
            let _ended = ended;
            let _ = hwtally_hw::clock::confine_to(&cpus);
            work()
        });
        thread.with_context(|| format!("cannot start the {name} thread"))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}

fn join(thread: Option<JoinHandle<Result<()>>>) -> Result<()> {
    thread.map_or(Ok(()), |thread| thread.join().map_err(|_| anyhow!("a thread of the daemon panicked"))?)
}
