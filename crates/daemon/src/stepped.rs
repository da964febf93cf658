//! A daemon with no threads and no socket, which its owner steps by a simulated clock.

use std::{
    sync::{
        Arc, Mutex,
        mpsc::{self, Sender},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use hwtally_model::WallTime;
use hwtally_protocol::{Code, End, Marked, Refusal, Reply, Start, Status};
use hwtally_store::Options;

use crate::{
    clock::{Clock, SimulatedTime},
    delay::Arrival,
    destination::Destination,
    health::Health,
    lock::locked,
    marks::{Batch, PendingMark, Responder},
    paths::Trust,
    pipeline::Pipeline,
    plan::Plan,
    policy::Policy,
    queue::{Buffer, Entry, Queue},
    requests::{Caller, ConnectionId, Dispatcher, Role},
    sampling::{Command, Commands, Control, Outcome, Pacer, SamplerHandle},
    storage::Storage,
    writing::QueueWriter,
};

/// The same stages as in `hwtallyd`, for tests that need an exact history. Each call leaves all that it did in
/// the recording. Dropping it is like `kill -9`, except that the registers are restored.
pub struct SteppedDaemon {
    time: Arc<Mutex<SimulatedTime>>,
    health: Arc<Health>,
    dispatcher: Dispatcher,
    sampler: SamplerHandle,
    commands: Commands,
    pacer: Pacer,
    queue: Arc<Queue>,
    buffer: Buffer,
    writer: QueueWriter,
    caller: Caller,
}

impl SteppedDaemon {
    /// Records the first sample into `plan.output`, with the wall clock at `wall`.
    pub fn start(mut plan: Plan, options: Options, wall: WallTime) -> Result<SteppedDaemon> {
        let output = plan.output.take().context("a stepped daemon needs an output directory")?;
        let destination =
            Destination::claim(&output, Storage { options, sync_period: None }, Trust::for_a_command())?;
        let time = Arc::new(Mutex::new(SimulatedTime { now: Instant::now(), wall }));
        let Pipeline { health, queue, dispatcher, sampler, commands, sampling, writer, .. } =
            Pipeline::build(plan, destination, Policy::default(), Clock::Simulated(time.clone()), &[])?;
        let uid = nix::unistd::geteuid().as_raw();
        let caller = Caller { uid, gid: 0, role: Role::Admin, connection: ConnectionId(0), job: None };
        let (pacer, buffer) = (sampling.start(), Buffer::default());
        let mut daemon = SteppedDaemon {
            time,
            health,
            dispatcher,
            sampler,
            commands,
            pacer,
            queue,
            buffer,
            writer,
            caller,
        };
        daemon.settle();
        Ok(daemon)
    }

    /// Moves the daemon's clocks, and not the node's. Nothing is read.
    pub fn advance(&mut self, time: Duration) {
        locked(&self.time).now += time;
        self.step_wall_clock(time.as_secs_f64());
    }

    pub fn step_wall_clock(&mut self, seconds: f64) {
        let wall = &mut locked(&self.time).wall;
        *wall = wall.plus_seconds(seconds);
    }

    pub fn tick(&mut self) {
        self.pacer.tick(self.health.clock.now());
        self.settle();
    }

    /// Takes a tick whose sample never reaches the writer, as when the queue is full.
    pub fn lose_tick(&mut self) {
        self.pacer.tick(self.health.clock.now());
        self.queue.take(&mut self.buffer);
        if let Some(at) = self.buffer.entries.iter().position(|entry| matches!(entry, Entry::Sample(_))) {
            self.buffer.entries.remove(at);
        }
        self.writer.round(&mut self.buffer);
    }

    /// Makes an extra read, so that no wrap goes unseen.
    pub fn refresh(&mut self) {
        self.pacer.recorder.refresh();
    }

    /// The longest time that may pass without a sample or a `refresh`.
    pub fn longest_wait(&self) -> Option<Duration> {
        self.pacer.recorder.longest_wait()
    }

    /// Ends what is overdue, as `hwtallyd` does each second.
    pub fn expire(&mut self) {
        self.dispatcher.expire();
        self.settle();
    }

    /// Applies a start that lay unread for `waited`.
    pub fn start_window(&mut self, start: Start, waited: Duration) -> Result<Marked, Refusal> {
        let mark = self.dispatcher.start(self.caller, start, self.arrival(waited))?;
        self.mark(mark)
    }

    /// Applies an end that lay unread for `waited`.
    pub fn end_window(&mut self, end: End, waited: Duration) -> Result<Marked, Refusal> {
        let mark = self.dispatcher.end(self.caller, end, self.arrival(waited))?;
        self.mark(mark)
    }

    pub fn pause(&mut self) -> Result<()> {
        let outcome = self.dispatcher.pause(self.caller, false)?;
        self.complete(outcome)
    }

    pub fn resume(&mut self) -> Result<()> {
        self.dispatcher.resume(self.caller)?.map_or(Ok(()), |outcome| self.complete(outcome))
    }

    pub fn select_set(&mut self, set: usize) -> Result<()> {
        self.complete(self.sampler.control(Control::SelectSet(set)))
    }

    pub fn reload(&mut self, plan: Plan, options: Options) -> Result<()> {
        let storage = Storage { options, sync_period: None };
        self.complete(self.sampler.control(Control::Reload(Box::new((plan, storage)))))
    }

    pub fn status(&self) -> Status {
        self.dispatcher.status(self.caller)
    }

    /// Takes a last sample, restores the registers and closes the recording.
    pub fn stop(mut self) -> Result<()> {
        self.pacer.obey(vec![Command::Stop]);
        let restored = self.pacer.close();
        self.queue.take(&mut self.buffer);
        self.writer.round(&mut self.buffer);
        restored.and(self.writer.close())
    }

    fn arrival(&self, deaf_for: Duration) -> Arrival {
        Arrival::Read { at: self.health.clock.now(), deaf_for }
    }

    fn mark(&mut self, mark: PendingMark) -> Result<Marked, Refusal> {
        let (responder, replies) = mpsc::channel();
        self.dispatcher.submit(Batch { marks: vec![Ok(mark)], responder: Some(Box::new(responder)) });
        self.settle();
        match replies.try_iter().flatten().next() {
            Some(Reply::Marked(marked)) => Ok(marked),
            Some(Reply::Refused(refusal)) => Err(refusal),
            _ => Err(Code::Failed.because("sampling has ended")),
        }
    }

    fn complete(&mut self, outcome: Outcome) -> Result<()> {
        self.settle();
        outcome.wait()
    }

    /// Gives the sampler and then the writer a turn.
    fn settle(&mut self) {
        self.pacer.obey(self.commands.take());
        self.queue.take(&mut self.buffer);
        self.writer.round(&mut self.buffer);
        self.writer.tidy();
    }
}

impl Responder for Sender<Vec<Reply>> {
    fn answer(self: Box<Self>, replies: Vec<Reply>) {
        let _ = self.send(replies);
    }

    fn is_gone(&self) -> bool {
        false
    }
}
