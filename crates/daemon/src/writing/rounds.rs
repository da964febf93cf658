//! The writer thread. In each round it takes all that is queued, writes it, and answers the marks.

use std::{
    mem,
    sync::{Arc, atomic::Ordering::Relaxed, mpsc::Sender},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use hwtally_model::{Cost, Header, Record, RunId, Sample};
use hwtally_store::{Space, Writer};
use nix::sys::statvfs::statvfs;

use super::{answers::Answers, backlog::Backlog};
use crate::{
    health::{self, Health},
    lock::locked,
    queue::{Buffer, Entry, Queue},
    storage::Storage,
};

const COST_PERIOD: Duration = Duration::from_secs(60);
const SPACE_PERIOD: Duration = Duration::from_secs(5);
const RETRY_PERIOD: Duration = Duration::from_secs(1);
const IDLE: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Continuing,
    /// The sampler has stopped, so no round follows.
    Finished,
}

pub struct QueueWriter {
    backlog: Backlog,
    answers: Answers,
    health: Arc<Health>,
    storage: Storage,
    /// The latest sample, which is also the buffer for the next.
    sample: Sample,
    unsynced_since: Option<Instant>,
    /// The present run, and what the daemon had cost when it began.
    run: Option<(RunId, Cost)>,
    costed_at: Instant,
    space_measured_at: Option<Instant>,
    /// How long the round before this one took. A mark may have waited for that, too.
    last_round: Duration,
}

impl QueueWriter {
    pub fn new(writer: Writer, health: Arc<Health>, storage: Storage) -> Self {
        QueueWriter {
            answers: Answers::continuing(&writer.open_windows()),
            backlog: Backlog::new(writer, health.clone()),
            costed_at: health.clock.now(),
            health,
            storage,
            sample: Sample::default(),
            unsynced_since: None,
            run: None,
            space_measured_at: None,
            last_round: Duration::ZERO,
        }
    }

    /// Writes until the sampler has stopped. `started` is dropped once the first sample has been tried.
    pub fn run(mut self, queue: &Queue, started: Sender<()>) -> Result<()> {
        let (mut buffer, mut started) = (Buffer::default(), Some(started));
        loop {
            thread::park_timeout(self.time_to_spare());
            self.health.writer_deadline.set(Instant::now());
            queue.take(&mut buffer);
            if self.round(&mut buffer) == Progress::Finished {
                return self.close();
            }
            self.backlog.writer.tidy_aside();
            started.take_if(|_| self.backlog.has_kept(self.sample.sequence));
            self.health.writer_deadline.clear();
        }
    }

    pub fn round(&mut self, buffer: &mut Buffer) -> Progress {
        let began = self.health.clock.now();
        self.backlog.begin_round();
        if !buffer.entries.is_empty() {
            self.unsynced_since.get_or_insert(began);
        }
        let progress = self.write(buffer);
        if progress == Progress::Finished || began >= self.costed_at + COST_PERIOD {
            self.record_cost();
        }
        self.backlog.attempt(Writer::flush);
        self.publish_failure();
        let now = self.health.clock.now();
        self.answers.send(now, self.last_round + (now - began), &mut self.backlog);
        if progress == Progress::Continuing {
            self.sync_if_due(now);
            self.measure_space_if_due(now);
            self.publish_failure();
        }
        self.last_round = self.health.clock.now() - began;
        progress
    }

    /// Does on this thread all the thinning that [`QueueWriter::run`] leaves to another.
    pub fn tidy(&mut self) {
        while self.backlog.writer.tidy() {}
    }

    pub fn close(self) -> Result<()> {
        let failure = self.backlog.failure().cloned();
        self.backlog.writer.close()?;
        match failure {
            Some(error) => bail!("the end of the recording is lost: {error}"),
            None => Ok(()),
        }
    }

    fn time_to_spare(&self) -> Duration {
        match (self.backlog.failure(), self.sync_deadline()) {
            (Some(_), _) => RETRY_PERIOD,
            (None, Some(deadline)) => deadline - Instant::now(),
            (None, None) => IDLE,
        }
    }

    fn write(&mut self, buffer: &mut Buffer) -> Progress {
        for entry in buffer.entries.drain(..) {
            match entry {
                Entry::Header(header) => self.begin(header),
                Entry::Sample(queued) => {
                    buffer.readings.restore(queued, &mut self.sample);
                    self.backlog.push_sample(&self.sample);
                }
                Entry::Record(record) => match *record {
                    Record::Mark(mark) => drop(self.answers.record_mark(mark, &mut self.backlog)),
                    record => self.backlog.push_record(record),
                },
                Entry::Marks(batch) => self.answers.record(batch, &mut self.backlog),
                Entry::Relabel(id, labels) => {
                    if let Some(mut window) =
                        self.backlog.writer.open_windows().into_iter().find(|it| it.id == id)
                    {
                        window.labels.extend(labels);
                        self.backlog.push_record(Record::Mark(window.start_mark()));
                    }
                }
                Entry::Storage(storage) => {
                    self.backlog.writer.set_options(storage.options.clone());
                    (self.storage, self.space_measured_at) = (*storage, None);
                }
                Entry::Close => return Progress::Finished,
            }
        }
        Progress::Continuing
    }

    fn begin(&mut self, header: Box<Header>) {
        if self.run.as_ref().is_none_or(|(run, _)| *run != header.run) {
            self.record_cost();
            let so_far = if self.run.is_some() { self.cost() } else { Cost::default() };
            self.run = Some((header.run, so_far));
            log_start(&header);
        }
        self.backlog.push_header(header);
    }

    fn sync_deadline(&self) -> Option<Instant> {
        self.unsynced_since?.checked_add(self.storage.sync_period?)
    }

    fn sync_if_due(&mut self, now: Instant) {
        if self.sync_deadline().is_some_and(|deadline| now >= deadline) && self.backlog.attempt(Writer::sync)
        {
            self.unsynced_since = None;
        }
    }

    /// This thread asks, because a disk that hangs must not hold up the status.
    fn measure_space_if_due(&mut self, now: Instant) {
        if self.space_measured_at.is_some_and(|at| now < at + SPACE_PERIOD) {
            return;
        }
        self.space_measured_at = Some(now);
        let Ok(Space { free, floor }) = self.backlog.writer.space() else { return };
        let recording = locked(&self.health.description).recording.clone();
        let size = statvfs(&recording).ok().map(|disk| disk.blocks().saturating_mul(disk.fragment_size()));
        let limits = [size.filter(|&size| size > 0), self.storage.options.keep_bytes];
        self.health.capacity.store(limits.into_iter().flatten().min().unwrap_or(u64::MAX), Relaxed);
        let mut status = locked(&self.health.description);
        (status.free_bytes, status.floor_bytes) = Some((free, floor)).filter(|_| floor > 0).unzip();
    }

    fn cost(&self) -> Cost {
        Cost {
            tsc: self.sample.tsc,
            samples: self.health.samples.load(Relaxed),
            missed: self.health.missed.load(Relaxed),
            cpu_ns: health::cpu_ns(),
            resident_bytes: health::resident_bytes(),
        }
    }

    fn record_cost(&mut self) {
        self.costed_at = self.health.clock.now();
        if let (Some((_, before)), None) = (&self.run, self.backlog.failure()) {
            let now = self.cost();
            let (samples, missed, cpu_ns) =
                (now.samples - before.samples, now.missed - before.missed, now.cpu_ns - before.cpu_ns);
            self.backlog.push_record(Record::Cost(Cost { samples, missed, cpu_ns, ..now }));
        }
    }

    /// A lasting failure is logged once, and once more when it ends.
    fn publish_failure(&self) {
        let failure = self.backlog.failure();
        let before = mem::replace(&mut *locked(&self.health.write_error), failure.cloned());
        match (before, failure) {
            (None, Some(error)) => {
                tracing::error!("{error}; sampling goes on, and writing will resume by itself")
            }
            (Some(_), None) => tracing::info!("writing has resumed"),
            _ => {}
        }
    }
}

fn log_start(header: &Header) {
    let mut reasons: Vec<&String> =
        header.series.iter().filter_map(|series| series.unavailable.as_ref()).collect();
    let measured = header.series.len() - reasons.len();
    reasons.sort();
    reasons.dedup();
    tracing::info!("sampling {measured} series every {:?}", Duration::from_nanos(header.interval_ns));
    header.notes.iter().for_each(|note| tracing::info!("{note}"));
    reasons.iter().for_each(|reason| tracing::warn!("not measured: {reason}"));
}
