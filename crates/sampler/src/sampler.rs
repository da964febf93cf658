//! The order of the steps that make a sample. Each step has a module of its own.

use std::{collections::BTreeMap, time::Duration};

use hwtally_hw::{clock, unseen};
use hwtally_model::{Doubt, Flag, Header, PlaceKind, Sample, WindowId};

use crate::{
    Error,
    accumulator::{Accumulator, Pass},
    cross_check::CrossCheck,
    hotplug::HotplugWatch,
    inventory,
    jobs::{JobSource, JobWatch},
    latecomers::Latecomers,
    ownership::{Auditor, Depth},
    reader::SourceReader,
    rotation::Rotator,
    source::NodeContext,
    sources::Sources,
    spare::SpareCounters,
    witness::Witness,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    Tick,
    /// The edge of a window or of the recording: every control is re-read.
    Mark,
}

/// Reads a node. While nothing is amiss, a tick allocates nothing, writes no register and touches no disk.
/// Dropping it restores the registers.
pub struct Sampler {
    node: NodeContext,
    header: Header,
    sources: Sources,
    reader: SourceReader,
    totals: Accumulator,
    rotator: Rotator,
    hotplug: HotplugWatch,
    auditor: Auditor,
    witness: Option<Witness>,
    cross_check: CrossCheck,
    latecomers: Latecomers,
    spare: SpareCounters,
    jobs: BTreeMap<WindowId, JobWatch>,
    is_paused: bool,
    has_new_header: bool,
    needs_reopening: bool,
}

impl Sampler {
    /// `header` says all that does not change while the sampler runs.
    pub(crate) fn new(
        node: NodeContext,
        header: Header,
        mut sources: Sources,
        rotator: Rotator,
        witness: Option<Witness>,
        spare: SpareCounters,
    ) -> Result<Self, Error> {
        let series = sources.lay_out();
        let totals = Accumulator::new(&series);
        let series: Vec<_> = series.into_iter().map(|raw| raw.series).collect();
        let mut sampler = Sampler {
            reader: SourceReader::new(node.machine.clone(), header.tsc_hz),
            totals,
            hotplug: HotplugWatch::new(&*node.machine, &node.topology)?,
            auditor: Auditor::new(header.tsc_hz),
            latecomers: Latecomers::new(&node, &series),
            header: Header { series, ..header },
            node,
            sources,
            rotator,
            witness,
            cross_check: CrossCheck::default(),
            spare,
            jobs: BTreeMap::new(),
            is_paused: false,
            has_new_header: false,
            needs_reopening: false,
        };
        sampler.prepare();
        if sampler.set_count() > 1 {
            sampler.rotator.activate(0, &mut sampler.sources, &mut sampler.totals);
        }
        Ok(sampler)
    }

    /// The caller fills in `run` and `interval_ns`.
    pub fn header(&self) -> Header {
        self.header.clone()
    }

    /// Fills `sample`, whose `sequence` the caller has set. It may be the first under a new header.
    pub fn sample(&mut self, sample: &mut Sample, occasion: Occasion) {
        let pass = if occasion == Occasion::Mark { Pass::Mark } else { Pass::Tick };
        self.follow_changes(pass);
        let woke = self.hotplug.woke_from_suspend();
        if woke {
            (0..self.header.series.len())
                .for_each(|series| self.totals.drop_baseline(series, Flag::SUSPENDED));
        }

        sample.wall = clock::wall();
        self.reader.read_for(sample, &mut self.sources, &mut self.totals, pass);
        self.rotator.make_up_for_changeover(sample.tsc, &mut self.totals);
        let jumped = self.totals.finish(sample);
        sample.checked_through = sample.sequence;
        if let Some(witness) = self.witness.as_mut().filter(|_| pass == Pass::Mark) {
            self.auditor.doubts.extend(witness.check(sample));
        }
        self.cross_check.check(sample);
        self.reader.log_failures(sample, &self.header);
        if self.is_paused {
            return;
        }

        let turns = self.rotator.turns_at_each_tick() && pass == Pass::Tick;
        let depth = if pass == Pass::Mark || jumped || woke || turns { Depth::All } else { Depth::NextFew };
        let restarted = self.auditor.audit(sample, &mut self.sources, &mut self.totals, depth);
        if turns {
            self.rotator.activate(self.rotator.set + 1, &mut self.sources, &mut self.totals);
            let resumed = self.reader.read(&mut self.sources, &mut self.totals, Pass::Baseline);
            self.rotator.note_changeover(sample, resumed);
        } else if restarted {
            self.reader.read(&mut self.sources, &mut self.totals, Pass::Baseline);
        }
    }

    /// Takes in the CPUs and devices that came or went.
    fn follow_changes(&mut self, pass: Pass) {
        let (cpus_changed, devices_changed) = (self.hotplug.look(pass), self.sources.follow_devices());
        if !cpus_changed && !devices_changed {
            return;
        }
        let before = self.header.clone();
        if cpus_changed {
            self.hotplug.place_new_cpus(&*self.node.machine, &mut self.node.topology);
            self.needs_reopening |=
                self.node.topology != before.topology && !self.latecomers.parts(&self.node).is_empty();
            self.sources.each().for_each(|source| source.hotplug(&self.node, &self.hotplug.online));
        }
        if devices_changed {
            let series = self.sources.lay_out();
            self.totals.change_series(&before.series, &series);
            self.header.series = series.into_iter().map(|raw| raw.series).collect();
        }
        self.prepare();
        self.has_new_header |= self.header != before;
    }

    /// Brings the header and each step up to date with the series and the online CPUs.
    fn prepare(&mut self) {
        let (header, topology, online) = (&mut self.header, &self.node.topology, &self.hotplug.online);
        let numa_is_unsure = unseen::has_unplaced_numa_node(&*self.node.machine, topology);
        for place in header.series.iter_mut().map(|series| &mut series.place) {
            place.socket = place.cpu_id().and_then(|id| Some(topology.cpu(id)?.socket)).or(place.socket);
            if numa_is_unsure && matches!(place.kind, PlaceKind::Socket | PlaceKind::Die | PlaceKind::Box) {
                place.numa = None;
            }
        }
        header.topology = topology.clone();
        header.inventory.parts = inventory::uncounted_parts(&self.node, online);
        header.inventory.parts.extend(self.latecomers.parts(&self.node));
        header.inventory.parts.extend(self.sources.parts());
        header.timed_units = self.reader.prepare(header, online);
        self.rotator.prepare(&mut header.series);
        self.cross_check = CrossCheck::new(&header.series);
        self.witness.iter_mut().for_each(|witness| witness.prepare(&header.series));
    }

    /// An extra read between samples, so that no wrap goes unseen.
    pub fn refresh(&mut self) {
        self.follow_changes(Pass::Tick);
        self.reader.read(&mut self.sources, &mut self.totals, Pass::Tick);
    }

    /// A `refresh` that also fills `reading` with the interval so far. It gives false if that is under a header
    /// which only the next sample will bring.
    pub fn peek(&mut self, reading: &mut Sample) -> bool {
        self.follow_changes(Pass::Tick);
        reading.wall = clock::wall();
        self.reader.read_for(reading, &mut self.sources, &mut self.totals, Pass::Tick);
        self.totals.so_far(reading);
        !self.has_new_header
    }

    /// The longest time that may pass without a sample or a `refresh`.
    pub fn longest_wait(&self) -> Option<Duration> {
        self.totals.longest_wait().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
    }

    /// The header of the last sample, if it is not that of the sample before. The run goes on under it.
    pub fn take_new_header(&mut self) -> Option<Header> {
        std::mem::take(&mut self.has_new_header).then(|| self.header())
    }

    /// Whether a die or an L3 cache has come within reach, whose boxes only a new sampler can find.
    pub fn take_needs_reopening(&mut self) -> bool {
        std::mem::take(&mut self.needs_reopening)
    }

    /// Doubts about intervals that were already handed out, up to the last sample.
    pub fn take_doubts(&mut self) -> Vec<Doubt> {
        std::mem::take(&mut self.auditor.doubts)
    }

    /// Returns once every programmable and fixed counter is free for other programs. Until `resume` their
    /// series are flagged `PAUSED`, and all others go on.
    pub fn pause(&mut self) -> Result<(), String> {
        self.is_paused = true;
        let freed = self.sources.pause();
        // This read shows which series stopped, even if the pause is over before the next sample.
        self.refresh();
        freed
    }

    pub fn resume(&mut self) {
        if std::mem::take(&mut self.is_paused) {
            self.sources.each().for_each(|source| source.resume());
        }
    }

    /// Whether tasks can count their cycles and instructions without disturbing these counts.
    pub fn spares_core_counters(&self) -> bool {
        self.spare.has_core_counters
    }

    /// Counts what `job` needs from the next sample on, and leaves all other series undisturbed.
    pub fn watch(&mut self, mut job: JobWatch) {
        let before = self.jobs.get(&job.window);
        for role in job.changes(before) {
            // The old source goes first, since both may want one resctrl group.
            self.sources.set_for_job((job.window, role), None, self.rotator.set_count);
            let mut source = job.open(role, &self.node, &self.spare.cgroup_events);
            source.iter_mut().filter(|_| !self.is_paused).for_each(|source| source.resume());
            self.sources.set_for_job((job.window, role), source, self.rotator.set_count);
        }
        job.shares_cpus |= before.is_some_and(|it| it.shares_cpus && it.cgroup.is_some());
        self.jobs.insert(job.window, job);
    }

    pub fn unwatch(&mut self, job: WindowId) {
        self.jobs.remove(&job);
        for role in [JobSource::Files, JobSource::Events, JobSource::Resctrl] {
            self.sources.set_for_job((job, role), None, 0);
        }
    }

    /// Watches the jobs of the sampler whose place it takes.
    pub fn take_jobs_of(&mut self, mut earlier: Sampler) {
        let jobs = std::mem::take(&mut earlier.jobs);
        drop(earlier);
        jobs.into_values().for_each(|job| self.watch(job));
    }

    /// How many sets the events were split into.
    pub fn set_count(&self) -> usize {
        self.rotator.set_count
    }

    /// The set that has the counters.
    pub fn set(&self) -> usize {
        self.rotator.set
    }

    /// Counts set `number`, modulo their number, from the next sample on.
    pub fn select_set(&mut self, number: usize) {
        if number % self.set_count() != self.set() {
            self.rotator.activate(number, &mut self.sources, &mut self.totals);
        }
    }

    /// Restores the registers. Unlike a drop, it says if it could not.
    pub fn close(mut self) -> Result<(), Error> {
        self.sources.pause().map_err(Error::NotRestored)
    }
}
