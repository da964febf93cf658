//! What the sampler thread does on request: pause, resume, change event sets and reload.

use std::{sync::atomic::Ordering::Relaxed, time::Instant};

use anyhow::{Result, ensure};
use hwtally_model::{Gap, GapCause};
use hwtally_sampler::{Occasion, Sampler};

use super::{Sampling, Schedule};
use crate::{Plan, queue::Entry, writing::Storage};

impl Sampling {
    /// Returns once the counters are free. Ticks go on, and flag what they do not count.
    pub fn pause_because(&mut self, detail: String) -> Result<()> {
        if self.pause.is_none() {
            self.take(Occasion::Mark);
            let tsc = self.sample.tsc;
            self.pause = Some(Gap { cause: GapCause::Paused, from_tsc: tsc, to_tsc: tsc, detail });
            self.shared.paused.store(true, Relaxed);
        }
        self.sampler.pause().map_err(anyhow::Error::msg)
    }

    pub fn resume(&mut self) -> Result<()> {
        if self.pause.is_some() {
            self.sampler.resume();
            self.take(Occasion::Mark);
            self.end_pause();
        }
        Ok(())
    }

    pub(super) fn end_pause(&mut self) {
        if let Some(Gap { cause, from_tsc, detail, .. }) = self.pause.take() {
            self.record_gap(cause, from_tsc, &detail);
            self.shared.paused.store(false, Relaxed);
        }
    }

    pub fn select_set(&mut self, set: usize) -> Result<()> {
        self.sampler.select_set(set);
        Ok(())
    }

    /// Goes on by a new plan. If that cannot be opened, it goes on by the old one.
    pub fn reload(&mut self, plan: Plan, storage: Storage) -> Result<()> {
        if !plan.counts_as(&self.plan) {
            self.reopen(Some(plan), "the config was reloaded")?;
        } else if (plan.interval, plan.cpu) != (self.plan.interval, self.plan.cpu) {
            self.plan = plan;
            self.pin();
            self.schedule = Schedule::starting(Instant::now(), self.plan.interval);
            self.begin_segment();
        }
        self.send(Entry::Storage(storage));
        Ok(())
    }

    /// Takes in a socket that has come online. During a pause, that waits.
    pub(super) fn follow_growth(&mut self) {
        if self.plan.grows
            && self.pause.is_none()
            && !self.finished
            && self.sampler.take_outgrown()
            && let Err(error) = self.reopen(None, "a socket came online")
        {
            tracing::error!("cannot count the socket that came online; restart the daemon: {error:#}");
        }
    }

    /// The old sampler only pauses until the new one is open, so there is always a way back.
    fn reopen(&mut self, new_plan: Option<Plan>, why: &str) -> Result<()> {
        ensure!(self.pause.is_none(), "the events cannot change during a pause; resume first");
        let freed = self.pause_because(why.to_owned());
        let plan = new_plan.as_ref().unwrap_or(&self.plan);
        match freed.and_then(|()| Ok(Sampler::open(plan.machine.clone(), &plan.settings)?)) {
            Ok(mut sampler) => {
                if new_plan.is_none() {
                    sampler.select_set(self.sampler.set());
                }
                self.sampler = sampler;
                if let Some(plan) = new_plan {
                    self.plan = plan;
                }
                self.restarted_from = self.pause.take().map(|gap| gap.from_tsc);
                self.shared.paused.store(false, Relaxed);
                self.begin_run();
                Ok(())
            }
            Err(error) => self.resume().and(Err(error)),
        }
    }
}
