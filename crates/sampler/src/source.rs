//! What the sampler asks of a back end.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use hwtally_events::{Event, Model};
use hwtally_hw::Machine;
use hwtally_model::{
    Backend, CpuList, Dimension, Doubt, Flag, Part, Place, Quantity, Sequence, Series, Topology, Tsc, Unit,
};

/// What is known of a node before any back end opens.
#[derive(Clone)]
pub struct NodeContext {
    pub machine: Arc<dyn Machine>,
    pub model: Option<Model>,
    pub topology: Topology,
    pub pmus: crate::Pmus,
    /// CPUs that must not be disturbed: they get no series, and no socket is read through them.
    pub excluded: CpuList,
    /// The sampler's own CPU, through which its socket is read without an interrupt.
    pub home: Option<u32>,
}

impl NodeContext {
    /// Each CPU that gets series, online or not, with its socket where that is known.
    pub(crate) fn counted_cpus(&self) -> impl Iterator<Item = (u32, Option<u32>)> {
        let placed = self.topology.cpus.iter().map(|cpu| (cpu.id, Some(cpu.socket)));
        let cpus: BTreeMap<_, _> =
            placed.chain(self.topology.unplaced.iter().map(|&cpu| (cpu, None))).collect();
        cpus.into_iter().filter(|(cpu, _)| !self.excluded.contains(*cpu))
    }
}

/// A series as a source reads it, with its wraps still in it.
#[derive(Clone, Debug)]
pub struct RawSeries {
    pub series: Series,
    /// The most that the counter can rise in a second; infinite if unknown.
    pub max_rate: f64,
}

impl RawSeries {
    /// A 64-bit count of `event`. `encoding` names the selector, register or file, for people to read.
    pub fn new(event: &Event, place: Place, backend: Backend, encoding: impl Into<String>) -> RawSeries {
        let series = Series { encoding: encoding.into(), ..event.series(place, backend) };
        RawSeries { series, max_rate: f64::INFINITY }
    }

    /// Each count stands for `scale` in the units of `dimension`.
    pub fn scaled(mut self, scale: f64, dimension: Dimension) -> RawSeries {
        self.series.scale = scale;
        if self.series.quantity.dimension != dimension {
            self.series.quantity = Quantity::of(dimension).at(self.series.place.kind);
        }
        self
    }

    /// Gives a series of the whole node a narrower place.
    pub fn at(mut self, place: Place) -> RawSeries {
        self.series.quantity = self.series.quantity.at(place.kind);
        self.series.place = place;
        self
    }
}

/// A source's share of one sample: a value and a flag for each of its series.
pub struct Readings<'a> {
    /// Holds the last readings on entry. A counter need only be right in its low `width` bits.
    pub raw: &'a mut [u64],
    /// All `OK` on entry. After a flag without a value the sampler also flags the next interval,
    /// which has no baseline, so the source may start that counter anywhere.
    pub flags: &'a mut [Flag],
    /// The sample is for a mark, so a polled source is worth a short wait.
    pub exact: bool,
}

/// What a source needs to check its counters after a read.
pub struct Audit<'a> {
    pub sequence: Sequence,
    /// The node's time, by its TSC, since the first sample.
    pub elapsed: Duration,
    /// Re-read every control, not just the next few.
    pub full: bool,
    /// What `read` has just found.
    pub raw: &'a [u64],
    /// The sample's flags, for the series found to be spoilt.
    pub flags: &'a mut [Flag],
    /// Doubts about earlier intervals, which name series by their positions in the source.
    pub doubts: &'a mut Vec<Doubt>,
    /// Series whose counters the source has just started afresh. The sampler reads them again at once.
    pub restarted: &'a mut Vec<u32>,
}

/// An open back end. While nothing is amiss, `read` and `audit` allocate nothing and write no register.
pub trait Source: Send {
    /// Its series, with one for each CPU that may come online later. They change only in `follow_devices`.
    fn raw_series(&self) -> Vec<RawSeries>;

    /// The boxes that the node should have, and for which it has no series.
    fn parts(&self) -> Vec<Part> {
        Vec::new()
    }

    fn read(&mut self, readings: Readings<'_>);

    /// The TSC at which the last `read` read `unit`, from a source that spreads its units over time.
    fn time_of(&self, _unit: Unit) -> Option<Tsc> {
        None
    }

    /// Checks that the counters still count what they were told to, and returns the sequence number
    /// through which that is known of all of them. It is not called during a pause.
    fn audit(&mut self, audit: Audit<'_>) -> Sequence {
        audit.sequence
    }

    /// The set of online CPUs has changed. Called before the next `read`.
    fn hotplug(&mut self, _node: &NodeContext, _online: &CpuList) {}

    /// Adds and drops series for devices that came or went, and returns whether it did. It is called before
    /// each sample, so it must make no system call while nothing changes.
    fn follow_devices(&mut self) -> bool {
        false
    }

    /// Frees every counter that another program could want, before it returns. Reads go on: until `resume`
    /// they flag those counters `PAUSED`, and give all else as before.
    fn pause(&mut self) -> Result<(), String> {
        Ok(())
    }

    fn resume(&mut self) {}

    /// Counts only the events at these positions of those it was opened with, and flags the others
    /// `ROTATED_OUT`. The sampler takes a new baseline straight after.
    fn activate(&mut self, _events: &[usize]) {}
}

/// What a back end made of the events that it was offered.
#[derive(Default)]
pub struct Opened {
    /// `None` if it took none.
    pub source: Option<Box<dyn Source>>,
    /// The position of each event that it cannot count, with the cause and the fix.
    pub refused: Vec<(usize, String)>,
}
