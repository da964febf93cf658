//! How other threads ask things of the sampler thread.

use std::sync::mpsc::{self, Receiver, SendError, Sender};

use anyhow::{Context, Result};
use hwtally_model::{Labels, WindowId};
use hwtally_protocol::{Code, Reply};
use hwtally_sampler::JobWatch;
use tokio::sync::oneshot;

use crate::{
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
pub struct SamplerHandle(Sender<Command>);

/// The result of a control that has yet to be applied. Dropping it does not cancel the control.
pub struct Outcome(oneshot::Receiver<Result<()>>);

impl SamplerHandle {
    pub fn new() -> (SamplerHandle, Receiver<Command>) {
        let (sender, commands) = mpsc::channel();
        (SamplerHandle(sender), commands)
    }

    pub fn mark(&self, batch: Batch<PendingMark>) {
        if let Err(SendError(Command::Mark(Batch { marks, responder: Some(responder) }))) =
            self.0.send(Command::Mark(batch))
        {
            responder.answer(vec![Reply::Refused(Code::Failed.because(STOPPING)); marks.len()]);
        }
    }

    pub fn control(&self, control: Control) -> Outcome {
        let (result, outcome) = Outcome::channel();
        let _ = self.0.send(Command::Control(control, result));
        outcome
    }

    pub fn stop(&self) {
        let _ = self.0.send(Command::Stop);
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
