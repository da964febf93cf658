//! How other threads ask things of the sampler thread.

use std::{
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver, Sender},
    },
    thread::{self, Thread},
    time::Instant,
};

use anyhow::{Context, Result};
use hwtally_model::{Labels, WindowId};
use hwtally_protocol::{Code, Reply};
use hwtally_sampler::JobWatch;
use tokio::sync::oneshot;

use crate::{
    lock::locked,
    marks::{Batch, PendingMark},
    plan::Plan,
    storage::Storage,
};

const STOPPING: &str = "the daemon is stopping";

pub enum Command {
    Mark(Batch<PendingMark>),
    Control(Control, oneshot::Sender<Result<()>>),
    Stop,
}

pub enum Control {
    Pause {
        uid: u32,
    },
    Resume,
    SelectSet(usize),
    Watch(Box<JobWatch>),
    Unwatch(WindowId),
    /// Adds labels to an open window.
    Relabel(WindowId, Labels),
    Reload(Box<(Plan, Storage)>),
}

#[derive(Clone)]
pub struct SamplerHandle {
    sender: Sender<Command>,
    sleeper: Arc<Mutex<Option<Thread>>>,
}

/// The sampler's end. It parks instead of waiting in the channel, which would wake it while holding a lock that it
/// needs. Whenever both threads run on one CPU, that costs a mark two more switches.
pub struct Commands {
    receiver: Receiver<Command>,
    sleeper: Arc<Mutex<Option<Thread>>>,
}

impl Commands {
    /// Makes the calling thread the one that commands wake.
    pub fn adopt(&self) {
        *locked(&self.sleeper) = Some(thread::current());
    }

    /// Those that have come.
    pub fn take(&self) -> Vec<Command> {
        self.receiver.try_iter().collect()
    }

    /// The same, after sleeping until one comes or until `deadline`. It may return early.
    pub fn take_by(&self, deadline: Instant) -> Vec<Command> {
        let commands = self.take();
        if !commands.is_empty() {
            return commands;
        }
        thread::park_timeout(deadline - Instant::now());
        self.take()
    }
}

/// The result of a control that has yet to be applied. Dropping it does not cancel the control.
pub struct Outcome(oneshot::Receiver<Result<()>>);

impl SamplerHandle {
    pub fn new() -> (SamplerHandle, Commands) {
        let ((sender, receiver), sleeper) = (mpsc::channel(), Arc::<Mutex<_>>::default());
        (SamplerHandle { sender, sleeper: sleeper.clone() }, Commands { receiver, sleeper })
    }

    /// Gives the command back if the sampler has stopped.
    fn send(&self, command: Command) -> Option<Command> {
        let unsent = self.sender.send(command).err().map(|error| error.0);
        let sleeper = locked(&self.sleeper).clone();
        sleeper.iter().for_each(Thread::unpark);
        unsent
    }

    pub fn mark(&self, batch: Batch<PendingMark>) {
        if let Some(Command::Mark(Batch { marks, responder: Some(responder) })) =
            self.send(Command::Mark(batch))
        {
            responder.answer(vec![Reply::Refused(Code::Failed.because(STOPPING)); marks.len()]);
        }
    }

    pub fn control(&self, control: Control) -> Outcome {
        let (result, outcome) = Outcome::channel();
        self.send(Command::Control(control, result));
        outcome
    }

    pub fn stop(&self) {
        self.send(Command::Stop);
    }
}

impl Outcome {
    pub fn channel() -> (oneshot::Sender<Result<()>>, Outcome) {
        let (result, outcome) = oneshot::channel();
        (result, Outcome(outcome))
    }

    pub async fn done(self) -> Result<()> {
        self.0.await.ok().context(STOPPING)?
    }

    pub fn wait(self) -> Result<()> {
        self.0.blocking_recv().ok().context(STOPPING)?
    }
}
