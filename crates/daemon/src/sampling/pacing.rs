//! The sampler thread, which sleeps until a deadline or a command.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::Result;
use hwtally_sampler::Occasion;

use super::{
    command::{Command, Commands, Control},
    edges::Placer,
    recorder::Recorder,
    schedule::Schedule,
};
use crate::{
    health::Health,
    queue::{Entry, Queue},
};

/// The longest that a sample waits for the writer. It leaves that thread the rest of the promised second.
const HAND_OVER: Duration = Duration::from_millis(500);
/// Hotplug undoes the pinning when it takes our CPU away.
const PIN_AGAIN: Duration = Duration::from_secs(10);

pub struct Pacer {
    pub recorder: Recorder,
    health: Arc<Health>,
    queue: Arc<Queue>,
    schedule: Schedule,
    /// When the oldest sample was taken of which the writer has not been told.
    waiting_since: Option<Instant>,
    pinned_at: Instant,
}

impl Pacer {
    /// Pins the calling thread, and takes the first sample.
    pub fn start(recorder: Recorder, health: Arc<Health>, queue: Arc<Queue>) -> Self {
        let now = health.clock.now();
        let schedule = Schedule::starting(now, recorder.plan().interval);
        let mut pacer = Pacer { recorder, health, queue, schedule, waiting_since: None, pinned_at: now };
        pacer.pin(now);
        pacer.recorder.begin_run();
        pacer
    }

    /// Samples until told to stop or the planned number is reached, and then restores the registers.
    pub fn run(mut self, commands: &Commands) -> Result<()> {
        // The default lets the kernel wake us 50 µs late.
        let _ = nix::sys::prctl::set_timerslack(1);
        commands.adopt();
        while !self.recorder.is_finished() {
            let wake_at = self.wake_at();
            self.health.sampler_deadline.set(wake_at);
            let commands = commands.take_by(wake_at);
            if !commands.is_empty() {
                self.health.sampler_deadline.set(Instant::now());
                self.obey(commands);
            }
            self.read_if_due(wake_at);
        }
        self.close()
    }

    /// When the counters must be read next.
    fn wake_at(&self) -> Instant {
        let between_peeks = self.recorder.plan().flight.map(|flight| flight.interval);
        let refresh_at = self
            .recorder
            .longest_wait()
            .into_iter()
            .chain(between_peeks)
            .min()
            .and_then(|wait| self.recorder.last_read().checked_add(wait));
        refresh_at.map_or(self.schedule.deadline(), |at| at.min(self.schedule.deadline()))
    }

    /// Takes a tick, or else the extra read for which `wake_at` was planned, if its time has come.
    fn read_if_due(&mut self, wake_at: Instant) {
        let now = self.health.clock.now();
        if now >= self.schedule.deadline() {
            self.tick(now);
        } else if now >= wake_at && self.recorder.ring.is_some() {
            self.recorder.peek();
        } else if now >= wake_at {
            self.recorder.refresh();
        }
    }

    pub fn obey(&mut self, commands: Vec<Command>) {
        let mut placer = Placer::default();
        for command in commands {
            match command {
                Command::Mark(batch) if !self.recorder.is_finished() || placer.has_sampled() => {
                    self.queue.push(Entry::Marks(placer.place_all(
                        batch,
                        &mut self.recorder,
                        &self.health.clock,
                    )));
                }
                Command::Control(control, result) if !self.recorder.is_finished() => {
                    placer = Placer::default();
                    let _ = result.send(self.apply(control));
                }
                Command::Stop => self.recorder.take_last_sample(),
                // The connection is closed without an answer.
                Command::Mark(_) | Command::Control(..) => {}
            }
        }
        self.wake_writer();
    }

    pub fn close(self) -> Result<()> {
        self.recorder.close()
    }

    pub fn tick(&mut self, now: Instant) {
        self.health.lateness.add(now - self.schedule.deadline());
        self.recorder.take_sample(Occasion::Tick);
        let missed = self.schedule.advance(self.health.clock.now());
        self.health.missed.fetch_add(missed, Relaxed);
        if self.schedule.deadline() >= *self.waiting_since.get_or_insert(now) + HAND_OVER {
            self.wake_writer();
        }
        if now >= self.pinned_at + PIN_AGAIN {
            self.pin(now);
        }
        self.recorder.follow_growth();
    }

    fn apply(&mut self, control: Control) -> Result<()> {
        match control {
            Control::Pause { uid } => self.recorder.pause(format!("paused by uid {uid}"))?,
            Control::Resume => self.recorder.resume(),
            Control::SelectSet(set) => self.recorder.select_set(set),
            Control::Watch(job) => self.recorder.sampler.watch(*job),
            Control::Unwatch(job) => self.recorder.sampler.unwatch(job),
            Control::Relabel(window, labels) => self.queue.push(Entry::Relabel(window, labels)),
            Control::Reload(setup) => {
                let ((plan, storage), old_interval) = (*setup, self.recorder.plan().interval);
                self.recorder.reload(plan)?;
                let (now, interval) = (self.health.clock.now(), self.recorder.plan().interval);
                if interval != old_interval {
                    self.schedule = Schedule::starting(now, interval);
                }
                self.pin(now);
                self.queue.push(Entry::Storage(Box::new(storage)));
            }
        }
        Ok(())
    }

    fn pin(&mut self, now: Instant) {
        // It fails while that CPU is offline.
        let _ = self.recorder.plan().cpu.map(hwtally_hw::clock::pin_to);
        self.pinned_at = now;
    }

    fn wake_writer(&mut self) {
        self.waiting_since = None;
        self.queue.wake_writer();
    }
}
