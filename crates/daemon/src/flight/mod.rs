//! The flight recorder. The sampler keeps the last seconds in a [`Ring`] at a high rate, and a thread of its own
//! writes them as a close-up when a window runs slow or a rule for findings begins to hold.

mod close_up;
mod ring;
mod trigger;

use std::{
    path::Path,
    sync::{
        Mutex,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::Duration,
};

use anyhow::Result;
use hwtally_store::{Options, Recording};
use hwtally_studies::findings::Rules;
pub use ring::{FlightPlan, Ring};
use trigger::Trigger;

use crate::lock::locked;

const LOOK_EVERY: Duration = Duration::from_millis(500);

/// Follows the recording at `path` until `stop` hangs up, and then looks once more.
pub fn watch(
    path: &Path,
    ring: &Mutex<Ring>,
    rules: Rules,
    options: &Options,
    stop: &Receiver<()>,
) -> Result<()> {
    let mut recording = Recording::open_latest(path)?;
    let (mut trigger, mut has_failed) = (Trigger::new(rules, &recording), false);
    loop {
        let is_last = stop.recv_timeout(LOOK_EVERY) != Err(RecvTimeoutError::Timeout);
        let mut look = || -> Result<()> {
            recording.refresh()?;
            let Some(cause) = trigger.look(&recording)? else { return Ok(()) };
            let frames = locked(ring).frames();
            let folder = close_up::write(&recording, &frames, &cause, options)?;
            tracing::info!("{}; its close-up is {}", cause.why, folder.display());
            Ok(())
        };
        let failure = look().err();
        if let Some(error) = failure.as_ref().filter(|_| !has_failed) {
            tracing::error!("no close-up was written: {error:#}");
        }
        has_failed = failure.is_some();
        if is_last {
            return Ok(());
        }
    }
}
