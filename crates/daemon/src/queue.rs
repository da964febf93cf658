//! The bounded queue from the sampler to the writer.
//!
//! The sampler appends to one [`Buffer`] while the writer works through the other. The writer holds the
//! lock only to swap them, never while it waits for the disk. Both are allocated in advance, and only the
//! part that is used becomes resident.

use std::{
    mem,
    ops::Range,
    sync::{Mutex, OnceLock},
    thread::Thread,
    time::Duration,
};

use hwtally_model::{Flag, Header, Labels, Record, Sample, Sequence, Tsc, WallTime, WindowId};
use hwtally_sampler::Occasion;

use crate::{
    lock::locked,
    marks::{Batch, PlacedMark},
    storage::Storage,
};

/// A buffer has room for this long a stall of the disk, unless that takes more than `LARGEST_BUFFER` bytes.
const STALL: Duration = Duration::from_secs(30);
const LARGEST_BUFFER: usize = 8 << 20;
const FEWEST_SAMPLES: usize = 64;
/// This many bytes are worth waking the writer for.
const WORTHWHILE: usize = 128 << 10;

pub enum Entry {
    Header(Box<Header>),
    Sample(QueuedSample),
    Record(Box<Record>),
    Marks(Batch<PlacedMark>),
    /// Labels to add to an open window.
    Relabel(WindowId, Labels),
    Storage(Box<Storage>),
    /// The sampler has stopped.
    Close,
}

/// A sample whose readings lie in the [`Readings`] of its buffer.
pub struct QueuedSample {
    sequence: Sequence,
    tsc: Tsc,
    wall: WallTime,
    checked_through: Sequence,
    series: Range<usize>,
    units: Range<usize>,
}

/// The readings of many samples, end to end.
#[derive(Default)]
pub struct Readings {
    values: Vec<u64>,
    flags: Vec<Flag>,
    unit_delays: Vec<u32>,
}

impl Readings {
    /// Makes `sample` whole again, in the memory that it already has.
    pub fn restore(&self, queued: QueuedSample, sample: &mut Sample) {
        (sample.sequence, sample.tsc, sample.wall) = (queued.sequence, queued.tsc, queued.wall);
        sample.checked_through = queued.checked_through;
        self.values[queued.series.clone()].clone_into(&mut sample.values);
        self.flags[queued.series].clone_into(&mut sample.flags);
        self.unit_delays[queued.units].clone_into(&mut sample.unit_delays);
    }
}

#[derive(Default)]
pub struct Buffer {
    pub entries: Vec<Entry>,
    pub readings: Readings,
    samples: usize,
}

/// How much a buffer can hold under one header.
#[derive(Clone, Copy, Default)]
pub struct Capacity {
    pub samples: usize,
    series: usize,
    units: usize,
}

impl Capacity {
    pub fn under(header: &Header) -> Capacity {
        let shape = Capacity { samples: 0, series: header.series.len(), units: header.timed_units.len() };
        let ticks = (STALL.as_nanos() / u128::from(header.interval_ns.max(1))) as usize;
        Capacity {
            samples: ticks.min(LARGEST_BUFFER / shape.bytes_per_sample()).max(FEWEST_SAMPLES),
            ..shape
        }
    }

    fn bytes_per_sample(self) -> usize {
        size_of::<Entry>()
            + self.series * (size_of::<u64>() + size_of::<Flag>())
            + self.units * size_of::<u32>()
    }

    fn reserve_in(self, buffer: &mut Buffer) {
        buffer.entries.reserve_exact(self.samples);
        buffer.readings.values.reserve_exact(self.samples * self.series);
        buffer.readings.flags.reserve_exact(self.samples * self.series);
        buffer.readings.unit_delays.reserve_exact(self.samples * self.units);
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Pushed {
    Quietly,
    /// It is time to wake the writer.
    Plenty,
    /// The queue is full, and the sample is lost.
    NoRoom,
}

#[derive(Default)]
pub struct Queue {
    filling: Mutex<(Buffer, Capacity)>,
    /// The thread that empties the queue, once there is one.
    pub writer: OnceLock<Thread>,
}

impl Queue {
    pub fn push_header(&self, header: Header) {
        let (buffer, capacity) = &mut *locked(&self.filling);
        *capacity = Capacity::under(&header);
        buffer.entries.push(Entry::Header(Box::new(header)));
        capacity.reserve_in(buffer);
    }

    /// For a tick it allocates nothing. A mark's sample is never refused, just as the mark is not.
    pub fn push_sample(&self, sample: &Sample, occasion: Occasion) -> Pushed {
        let (Buffer { entries, readings, samples }, capacity) = &mut *locked(&self.filling);
        if *samples >= capacity.samples && occasion == Occasion::Tick {
            return Pushed::NoRoom;
        }
        let &Sample { sequence, tsc, wall, checked_through, .. } = sample;
        let series = append(&mut readings.values, &sample.values);
        append(&mut readings.flags, &sample.flags);
        let units = append(&mut readings.unit_delays, &sample.unit_delays);
        entries.push(Entry::Sample(QueuedSample { sequence, tsc, wall, checked_through, series, units }));
        *samples += 1;
        if *samples * capacity.bytes_per_sample() >= WORTHWHILE { Pushed::Plenty } else { Pushed::Quietly }
    }

    /// It never refuses: the socket's limits bound the marks, and other records are rare.
    pub fn push(&self, entry: Entry) {
        locked(&self.filling).0.entries.push(entry);
    }

    pub fn push_record(&self, record: Record) {
        self.push(Entry::Record(Box::new(record)));
    }

    pub fn wake_writer(&self) {
        self.writer.get().into_iter().for_each(Thread::unpark);
    }

    /// Replaces `spent` with all that is queued.
    pub fn take(&self, spent: &mut Buffer) {
        spent.entries.clear();
        spent.readings.values.clear();
        spent.readings.flags.clear();
        spent.readings.unit_delays.clear();
        spent.samples = 0;
        let capacity = locked(&self.filling).1;
        capacity.reserve_in(spent);
        mem::swap(&mut locked(&self.filling).0, spent);
    }
}

/// Returns where the items now lie.
fn append<T: Copy>(all: &mut Vec<T>, items: &[T]) -> Range<usize> {
    all.extend_from_slice(items);
    all.len() - items.len()..all.len()
}

#[cfg(test)]
mod tests {
    use hwtally_model::{Backend, Series, Unit};

    use super::*;

    #[test]
    fn a_stalled_writer_costs_samples_but_no_memory() {
        let queue = Queue::default();
        let series = vec![Series::counter(Unit::Core, "e", Backend::Direct); 1200];
        queue.push_header(Header { series, interval_ns: 1_000_000, ..Header::default() });
        let capacities = || {
            let Buffer { entries, readings, .. } = &locked(&queue.filling).0;
            (entries.capacity(), readings.values.capacity(), readings.flags.capacity())
        };
        let (before, sample) = (capacities(), Sample::zeroed(1200));
        let kept = (0..2000).filter(|_| queue.push_sample(&sample, Occasion::Tick) != Pushed::NoRoom).count();
        assert_eq!(kept, LARGEST_BUFFER / (size_of::<Entry>() + 1200 * 9));
        assert_eq!(capacities(), before);
        queue.take(&mut Buffer::default());
        assert_eq!(queue.push_sample(&sample, Occasion::Tick), Pushed::Quietly);
    }
}
