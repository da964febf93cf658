//! How other threads ask things of the sampler thread.

use std::sync::mpsc::{self, Receiver, SendError, Sender};

use anyhow::{Context, Result};
use hwtally_protocol::{Code, Reply};
use tokio::sync::oneshot;

use super::Sampling;
use crate::marks::{Batch, Unplaced};

const STOPPING: &str = "the daemon is stopping";

pub enum Command {
    Mark(Batch<Unplaced>),
    Call(Box<dyn FnOnce(&mut Sampling) + Send>),
    Stop,
}

#[derive(Clone)]
pub struct Remote(Sender<Command>);

/// The result of a call that the sampler thread has yet to make. Dropping it does not cancel the call.
pub struct Pending(oneshot::Receiver<Result<()>>);

impl Remote {
    pub fn new() -> (Remote, Receiver<Command>) {
        let (sender, commands) = mpsc::channel();
        (Remote(sender), commands)
    }

    pub fn mark(&self, batch: Batch<Unplaced>) {
        if let Err(SendError(Command::Mark(Batch { steps, receipt: Some(receipt) }))) =
            self.0.send(Command::Mark(batch))
        {
            receipt.answer(steps.iter().map(|_| Reply::Refused(Code::Failed.because(STOPPING))));
        }
    }

    pub fn call(&self, work: impl FnOnce(&mut Sampling) -> Result<()> + Send + 'static) -> Pending {
        let (result, pending) = oneshot::channel();
        let _ = self.0.send(Command::Call(Box::new(|sampling| drop(result.send(work(sampling))))));
        Pending(pending)
    }

    pub fn stop(&self) {
        let _ = self.0.send(Command::Stop);
    }
}

impl Pending {
    pub async fn done(self) -> Result<()> {
        self.0.await.ok().context(STOPPING)?
    }

    pub fn wait(self) -> Result<()> {
        self.0.blocking_recv().ok().context(STOPPING)?
    }
}
