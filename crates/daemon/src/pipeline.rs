//! Builds the three stages of a daemon and joins them, ready to be run.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use hwtally_model::{Mark, Record, Tsc, WindowId};
use hwtally_protocol::{Operators, Status};
use hwtally_sampler::Sampler;

use crate::{
    clock::Clock,
    destination::{Destination, Handover},
    flight::Ring,
    health::Health,
    plan::Plan,
    policy::Policy,
    queue::Queue,
    requests::{Dispatcher, OpenWindows},
    sampling::{Commands, Pacer, Recorder, SamplerHandle},
    writing::QueueWriter,
};

pub struct Pipeline {
    pub health: Arc<Health>,
    pub queue: Arc<Queue>,
    pub policy: Arc<Mutex<Policy>>,
    pub dispatcher: Dispatcher,
    pub sampler: SamplerHandle,
    pub commands: Commands,
    pub sampling: UnstartedSampling,
    pub writer: QueueWriter,
    pub recording: PathBuf,
    pub event_sets: usize,
    /// The id that the first new window will get.
    pub first_window: WindowId,
}

/// Sampling that waits for the thread that is to do it.
pub struct UnstartedSampling {
    recorder: Recorder,
    health: Arc<Health>,
    queue: Arc<Queue>,
    expiries: Vec<Mark>,
}

impl Pipeline {
    /// Programs the counters. `ended_jobs` names the jobs' windows whose ends found no daemon.
    pub fn build(
        plan: Plan,
        destination: Destination,
        policy: Policy,
        clock: Clock,
        ended_jobs: &[String],
    ) -> Result<Self> {
        let latest = destination.latest_file(plan.machine.origin().simulated())?;
        let sampler = Sampler::open(plan.machine.clone(), &plan.settings)?;
        let Handover { continuation, inherited, expiries } =
            destination.handover(latest.as_ref(), &sampler.header(), Tsc(plan.machine.tsc()?), ended_jobs);
        let Destination { writer, mut directory, storage } = destination;
        directory.is_discarded = false;
        let description = Status {
            recording: directory.path.clone(),
            live: plan.is_live(),
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            operators: Operators { uid: nix::unistd::geteuid().as_raw(), group: storage.options.group },
            ..Status::default()
        };
        let first_window = writer.next_window_id();
        let windows = OpenWindows::continuing(first_window, inherited, clock.now());
        let (health, queue) = (Arc::new(Health::new(clock, description)), Arc::new(Queue::default()));
        let (policy, (handle, commands)) = (Arc::new(Mutex::new(policy)), SamplerHandle::new());
        let event_sets = sampler.set_count();
        let recorder = Recorder::new(plan, sampler, health.clone(), queue.clone(), continuation);
        Ok(Pipeline {
            dispatcher: Dispatcher::new(health.clone(), policy.clone(), handle.clone(), windows),
            sampling: UnstartedSampling { recorder, health: health.clone(), queue: queue.clone(), expiries },
            writer: QueueWriter::new(writer, health.clone(), storage),
            recording: directory.path.clone(),
            sampler: handle,
            health,
            queue,
            policy,
            commands,
            event_sets,
            first_window,
        })
    }
}

impl UnstartedSampling {
    pub fn ring(&self) -> Option<Arc<Mutex<Ring>>> {
        self.recorder.ring.clone()
    }

    /// Takes the first sample on the calling thread, and wakes the writer.
    pub fn start(self) -> Pacer {
        let pacer = Pacer::start(self.recorder, self.health, self.queue.clone());
        self.expiries.into_iter().for_each(|mark| self.queue.push_record(Record::Mark(mark)));
        self.queue.wake_writer();
        pacer
    }
}
