//! Takes samples when it is told to, and queues them with their headers, doubts and gaps.

use std::{
    sync::{Arc, Mutex, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use hwtally_model::{Edge, Flag, Gap, GapCause, Header, Record, RunId, Sample, Sequence, Tsc};
use hwtally_sampler::{Occasion, Sampler};

use crate::{
    clock::nanoseconds,
    flight::Ring,
    health::Health,
    lock::locked,
    plan::Plan,
    queue::{Entry, Pushed, Queue},
};

pub struct Recorder {
    plan: Plan,
    pub sampler: Sampler,
    health: Arc<Health>,
    queue: Arc<Queue>,
    run: RunId,
    tsc_hz: f64,
    /// The latest sample, which is also the buffer for the next.
    sample: Sample,
    next_sequence: Sequence,
    /// When the counters were last read, for a sample or only to see wraps.
    last_read: Instant,
    /// The pause that is under way, whose end is not known yet.
    pause: Option<Gap>,
    /// The TSC of the last sample of the run before, until the gap since then has been recorded.
    restarted_from: Option<Tsc>,
    is_finished: bool,
    /// Whether the node's time passes by itself. That of a model under a sysroot may move only in steps.
    pub time_passes: bool,
    /// The flight recorder's readings, and a buffer for them.
    pub ring: Option<Arc<Mutex<Ring>>>,
    reading: Sample,
}

/// Where a recording left off.
#[derive(Default)]
pub struct Continuation {
    pub next_sequence: Sequence,
    /// The TSC of its last sample, if that was taken in this boot.
    pub last_tsc: Option<Tsc>,
}

impl Recorder {
    pub fn new(
        plan: Plan,
        sampler: Sampler,
        health: Arc<Health>,
        queue: Arc<Queue>,
        from: Continuation,
    ) -> Self {
        let tsc = || plan.machine.tsc().ok();
        Recorder {
            time_passes: plan.machine.origin().has_free_clock() || tsc() != tsc(),
            ring: plan.flight.map(|flight| Arc::new(Mutex::new(Ring::new(flight)))),
            reading: Sample::default(),
            last_read: health.clock.now(),
            plan,
            sampler,
            health,
            queue,
            run: RunId::default(),
            tsc_hz: 0.0,
            sample: Sample::default(),
            next_sequence: from.next_sequence,
            pause: None,
            restarted_from: from.last_tsc,
            is_finished: false,
        }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Whether the last sample has been taken.
    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    pub fn last_read(&self) -> Instant {
        self.last_read
    }

    /// The longest time between two reads in which no wrap goes unseen.
    pub fn longest_wait(&self) -> Option<Duration> {
        self.sampler.longest_wait()
    }

    pub fn refresh(&mut self) {
        self.last_read = self.health.clock.now();
        self.sampler.refresh();
    }

    /// Takes a reading for the flight recorder alone.
    pub fn peek(&mut self) {
        self.last_read = self.health.clock.now();
        if let Some(ring) = self.ring.as_ref().filter(|_| self.sampler.peek(&mut self.reading)) {
            (self.reading.sequence, self.reading.wall) =
                (self.next_sequence, self.health.clock.wall(self.reading.wall));
            locked(ring).push(&self.reading, false);
        }
    }

    pub fn begin_run(&mut self) {
        // JSON readers keep 53 bits of a number.
        self.run = RunId(fastrand::u64(1..1 << 53));
        let header = self.sampler.header();
        self.sample = Sample::zeroed(header.series.len());
        self.queue_header(header);
        self.take_sample(Occasion::Mark);
        if let Some(from_tsc) = self.restarted_from.take().filter(|&tsc| tsc <= self.sample.tsc) {
            self.record_gap(GapCause::Restarted, from_tsc, "sampling was started again".into());
        }
    }

    pub fn take_sample(&mut self, occasion: Occasion) {
        if self.is_finished {
            return;
        }
        let is_last = self.plan.samples == Some(self.health.samples.load(Relaxed) + 1);
        let occasion = if is_last { Occasion::Mark } else { occasion };
        let previous_tsc = self.sample.tsc;
        self.last_read = self.health.clock.now();
        self.sample.sequence = self.next_sequence;
        self.next_sequence += 1;
        self.sampler.sample(&mut self.sample, occasion);
        self.sample.wall = self.health.clock.wall(self.sample.wall);
        if let Some(header) = self.sampler.take_new_header() {
            self.queue_header(header);
        }
        let doubts = self.sampler.take_doubts();
        if let Some(mut ring) = self.ring.as_deref().map(locked) {
            ring.push(&self.sample, true);
            doubts.iter().for_each(|doubt| ring.doubt(doubt));
        }
        // Doubts go first, so that no reader finds a sample without them.
        for doubt in doubts {
            self.queue.push_record(Record::Doubt(doubt));
        }
        match self.queue.push_sample(&self.sample, occasion) {
            Pushed::Quietly => {}
            // A mark wakes the writer when it has joined its sample.
            Pushed::Plenty if occasion == Occasion::Mark => {}
            Pushed::Plenty => self.queue.wake_writer(),
            Pushed::NoRoom => drop(self.health.unwritten.fetch_add(1, Relaxed)),
        }
        if self.sample.flags.iter().fold(false, |found, &flag| found | (flag == Flag::SUSPENDED)) {
            self.record_gap(GapCause::Suspended, previous_tsc, "the node was suspended".into());
        }
        self.health.samples.fetch_add(1, Relaxed);
        self.is_finished = is_last;
    }

    /// Takes a sample, and gives the edge that lies on it.
    pub fn exact_edge(&mut self) -> Edge {
        self.take_sample(Occasion::Mark);
        self.follow_growth();
        Edge { sample: Some(self.sample.sequence), ..self.edge_at(self.sample.tsc) }
    }

    pub fn present_edge(&self) -> Edge {
        self.edge_at(self.plan.machine.tsc().map_or(self.sample.tsc, Tsc))
    }

    pub fn edge_at(&self, tsc: Tsc) -> Edge {
        let seconds = (i128::from(tsc.0) - i128::from(self.sample.tsc.0)) as f64 / self.tsc_hz;
        Edge { tsc, wall: self.sample.wall.plus_seconds(seconds), sample: None, run: self.run, delay: None }
    }

    /// Returns once the programmable counters are free. Ticks go on, and flag what they do not count.
    pub fn pause(&mut self, detail: String) -> Result<()> {
        if self.pause.is_none() {
            self.take_sample(Occasion::Mark);
            let tsc = self.sample.tsc;
            self.pause = Some(Gap { cause: GapCause::Paused, from_tsc: tsc, to_tsc: tsc, detail });
            *locked(&self.health.paused_since) = Some(self.last_read);
        }
        self.sampler.pause().map_err(anyhow::Error::msg)
    }

    pub fn resume(&mut self) {
        if self.pause.is_some() {
            self.sampler.resume();
            self.take_sample(Occasion::Mark);
            self.record_pause();
        }
    }

    /// The old set gets a last sample, whose audit vouches for it before its controls are rewritten.
    pub fn select_set(&mut self, set: usize) {
        if set % self.sampler.set_count() != self.sampler.set() {
            self.take_sample(Occasion::Mark);
        }
        self.sampler.select_set(set);
    }

    /// Goes on by a new plan. If that cannot be opened, it goes on by the old one.
    pub fn reload(&mut self, plan: Plan) -> Result<()> {
        if !plan.counts_as(&self.plan) {
            self.reopen(Some(plan), "the config was reloaded")?;
        } else if (plan.interval, plan.cpu) != (self.plan.interval, self.plan.cpu) {
            self.plan = plan;
            self.queue_header(self.sampler.header());
        }
        Ok(())
    }

    /// Takes in a socket that has come online. During a pause, that waits.
    pub fn follow_growth(&mut self) {
        if self.plan.grows
            && self.pause.is_none()
            && !self.is_finished
            && self.sampler.take_needs_reopening()
            && let Err(error) = self.reopen(None, "a socket came online")
        {
            tracing::error!("cannot count the uncore that came online; restart the daemon: {error:#}");
        }
    }

    pub fn take_last_sample(&mut self) {
        self.take_sample(Occasion::Mark);
        self.is_finished = true;
    }

    /// Tells the writer that nothing follows, and restores the registers.
    pub fn close(mut self) -> Result<()> {
        self.record_pause();
        self.queue.push(Entry::Close);
        self.queue.wake_writer();
        Ok(self.sampler.close()?)
    }

    /// The old sampler only pauses until the new one is open, so there is always a way back.
    fn reopen(&mut self, new_plan: Option<Plan>, why: &str) -> Result<()> {
        ensure!(self.pause.is_none(), "the events cannot change during a pause; resume first");
        let freed = self.pause(why.to_owned());
        let plan = new_plan.as_ref().unwrap_or(&self.plan);
        let opened = freed.and_then(|()| Ok(Sampler::open(plan.machine.clone(), &plan.settings)?));
        let mut sampler = opened.inspect_err(|_| self.resume())?;
        match new_plan {
            Some(plan) => self.plan = plan,
            None => sampler.select_set(self.sampler.set()),
        }
        let earlier = std::mem::replace(&mut self.sampler, sampler);
        self.sampler.take_jobs_of(earlier);
        self.restarted_from = self.take_pause().map(|gap| gap.from_tsc);
        self.begin_run();
        self.queue.wake_writer();
        Ok(())
    }

    fn take_pause(&mut self) -> Option<Gap> {
        *locked(&self.health.paused_since) = None;
        self.pause.take()
    }

    fn record_pause(&mut self) {
        if let Some(Gap { cause, from_tsc, detail, .. }) = self.take_pause() {
            self.record_gap(cause, from_tsc, detail);
        }
    }

    /// Records a gap that ends at the latest sample.
    fn record_gap(&self, cause: GapCause, from_tsc: Tsc, detail: String) {
        self.queue.push_record(Record::Gap(Gap { cause, from_tsc, to_tsc: self.sample.tsc, detail }));
    }

    fn queue_header(&mut self, mut header: Header) {
        (header.run, header.interval_ns) = (self.run, nanoseconds(self.plan.interval));
        self.tsc_hz = header.tsc_hz;
        self.ring.iter().for_each(|ring| locked(ring).begin(&header));
        let measured = header.series.iter().filter(|series| series.unavailable.is_none()).count();
        let mut status = locked(&self.health.description);
        (status.host, status.simulated) = (header.host.clone(), header.simulated.clone());
        (status.profile, status.series) = (header.profile.clone(), measured as u64);
        (status.interval_ns, status.cpu) = (header.interval_ns, self.plan.cpu);
        status.spares_core_counters = self.sampler.spares_core_counters();
        self.queue.push_header(header);
    }
}
