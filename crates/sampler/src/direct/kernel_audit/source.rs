//! The perf back end with its counters audited, as one source.

use std::collections::BTreeMap;

use hwtally_hw::perf::Perf;
use hwtally_model::{CpuList, Doubt, Flag, Sequence, Unit};

use super::{
    occupancy::{Occupancy, Occupant},
    watched_box::WatchedBox,
};
use crate::{
    Settings,
    direct::{
        bus::Bus,
        freeze::{self, FreezeWatch},
        probe::Probe,
        rounds::{self, Rounds},
    },
    perf::{CounterNeed, PerfSource},
    source::{Audit, NodeContext, RawSeries, Readings, Source},
};

pub struct AuditedPerf {
    node: NodeContext,
    perf: PerfSource,
    bus: Bus,
    boxes: Vec<WatchedBox>,
    rounds: Rounds,
    freezes: FreezeWatch,
    /// The columns whose counts are not their events' for now.
    spoilt: Vec<usize>,
    /// Whether events start even in boxes that another program is using.
    forces: bool,
    /// Why boxes were held back at the last start, or went out of reach. The next audit hands these over.
    doubts: Vec<Doubt>,
    /// For each unit whose counters the kernel programs, whether its controls can be read, or why not.
    pub units: BTreeMap<Unit, Result<(), String>>,
}

impl AuditedPerf {
    /// `probe` should be unable to write.
    pub fn new(mut probe: Probe, perf: PerfSource, settings: &Settings) -> AuditedPerf {
        let (mut boxes, mut units) = (Vec::new(), BTreeMap::new());
        for (position, context) in perf.contexts.iter().enumerate() {
            let competes = context.events.iter().any(|event| event.need != CounterNeed::Nothing);
            let Some(id) = context.box_id.filter(|_| competes) else { continue };
            if units.entry(id.unit).or_insert_with(|| probe.check_readable(id.unit)).is_ok() {
                let found =
                    probe.found(id.unit).into_iter().flat_map(|found| &found.boxes).find(|it| it.id == id);
                boxes.extend(found.map(|pmu_box| WatchedBox::new(*pmu_box, position, context)));
            }
        }
        let has_uncore = boxes.iter().any(|watched| watched.pmu_box.id.uncore_die().is_some());
        let switches = if has_uncore { freeze::switches(&mut probe) } else { Vec::new() };
        AuditedPerf {
            rounds: Rounds::new(boxes.len(), perf.raw_series().len()),
            freezes: FreezeWatch::new(switches),
            node: probe.discovery.node,
            bus: probe.discovery.bus,
            spoilt: Vec::new(),
            forces: settings.force,
            doubts: Vec::new(),
            perf,
            boxes,
            units,
        }
    }

    /// The most registers that it reads in a tick while nothing is amiss.
    pub fn reads(&self) -> usize {
        if self.boxes.is_empty() { 0 } else { self.rounds.budget + self.freezes.reads() }
    }

    /// Judges the controls that were just read. It adds the positions of the boxes that it had to search to
    /// `searched`, and returns whether any has lost an event.
    fn judge(&mut self, audit: &mut Audit<'_>, searched: &mut Vec<usize>) -> bool {
        let mut has_lost = false;
        for (at, registers, contents) in self.rounds.findings() {
            let watched = &mut self.boxes[at];
            let context = &mut self.perf.contexts[watched.context];
            if !searched.contains(&at) && !watched.is_as_before(context, registers, contents) {
                has_lost |= watched.search(&self.bus, context, audit);
                searched.push(at);
            }
            watched.checked = audit.sequence;
        }
        has_lost
    }

    /// Why the events of each of these boxes must not start now, if they must not. Where a tool shows on the
    /// cores, the uncore counters that are in use are taken to be its too.
    fn obstacles(&self, boxes: &[usize]) -> Vec<Option<String>> {
        let look = |&at: &usize| {
            let watched = Some(&self.boxes[at]).filter(|_| !self.forces)?;
            Occupancy::of(&self.bus, &watched.pmu_box, self.perf.contexts[watched.context].competing())
        };
        let found: Vec<Option<Occupancy>> = boxes.iter().map(look).collect();
        let has_tool = found.iter().flatten().any(|it| it.occupant == Occupant::Tool);
        let obstacle = |it: Occupancy| (has_tool || it.occupant == Occupant::Crowding).then_some(it.detail);
        found.into_iter().map(|it| it.and_then(obstacle)).collect()
    }

    /// Starts the events that were held back in boxes that are free now, and returns whether there were any.
    fn start_held_back(&mut self, perf: &dyn Perf, audit: &mut Audit<'_>) -> bool {
        let is_due = |it: &mut WatchedBox| it.is_held_back && it.backoff.take_turn(audit.elapsed, audit.full);
        let due: Vec<usize> = (0..self.boxes.len()).filter(|&at| is_due(&mut self.boxes[at])).collect();
        let free = due.iter().zip(self.obstacles(&due)).filter(|(_, obstacle)| obstacle.is_none());
        let started = free.map(|(&at, _)| {
            let watched = &mut self.boxes[at];
            (watched.is_held_back, watched.checked) = (false, audit.sequence);
            self.perf.contexts[watched.context].resume(perf);
            audit.restarted.extend(watched.columns());
        });
        started.count() > 0
    }

    /// Every step that can start an event ends with this.
    fn watch_new_events(&mut self) {
        let find = |it: &mut WatchedBox| it.find_new(&self.bus, &self.perf.contexts[it.context]);
        if self.boxes.iter_mut().map(find).filter(|&has_new| has_new).count() > 0 {
            self.update_watch();
        }
    }

    fn update_watch(&mut self) {
        self.spoilt.clear();
        for (at, watched) in self.boxes.iter().enumerate() {
            self.rounds.watch(at, watched.watched(), watched.columns());
            match watched.is_held_back || self.freezes.is_frozen(watched.pmu_box.id) {
                true => self.spoilt.extend(watched.columns().map(|column| column as usize)),
                false => self.spoilt.extend(watched.lost_columns()),
            }
        }
    }
}

impl Source for AuditedPerf {
    fn raw_series(&self) -> Vec<RawSeries> {
        self.perf.raw_series()
    }

    fn read(&mut self, Readings { raw, flags, exact }: Readings<'_>) {
        self.perf.read(Readings { raw, flags, exact });
        for &column in &self.spoilt {
            if flags[column].has_value() || flags[column] == Flag::PAUSED {
                flags[column] = Flag::TAKEN_OVER;
            }
        }
    }

    fn audit(&mut self, mut audit: Audit<'_>) -> Sequence {
        let (sequence, earlier_doubts, machine) =
            (audit.sequence, audit.doubts.len(), self.node.machine.clone());
        audit.doubts.extend(self.doubts.drain(..).map(|it| Doubt {
            after: it.after.min(sequence - 1),
            through: sequence,
            ..it
        }));
        self.freezes.look(&mut self.bus, &*machine);
        self.rounds.read(&mut self.bus, audit.raw, audit.full);
        self.freezes.look(&mut self.bus, &*machine);
        let mut searched = Vec::new();
        if self.judge(&mut audit, &mut searched) && !audit.full {
            self.rounds.read_all(&mut self.bus);
            self.judge(&mut audit, &mut searched);
        }
        let mut changed = !searched.is_empty();
        if let Some(perf) = machine.perf() {
            changed |= self.start_held_back(perf, &mut audit);
            // A program that has only just taken a counter may be half way through setting it up.
            for (_, watched) in self.boxes.iter_mut().enumerate().filter(|(at, _)| !searched.contains(at)) {
                changed |=
                    watched.recover(&self.bus, perf, &mut self.perf.contexts[watched.context], &mut audit);
            }
        }
        changed |= self.freezes.judge(&mut audit, |switch| {
            self.boxes.iter().filter(|it| switch.stops(it.pmu_box.id)).flat_map(WatchedBox::columns).collect()
        });
        if changed {
            self.update_watch();
        }
        rounds::warn(audit.doubts[earlier_doubts..].iter().map(|doubt| &doubt.detail));
        self.perf.audit(audit);
        self.watch_new_events();
        let watched = self.boxes.iter().enumerate().filter(|&(at, _)| self.rounds.is_watching(at));
        watched.map(|(_, watched)| watched.checked).min().unwrap_or(sequence)
    }

    fn hotplug(&mut self, node: &NodeContext, online: &CpuList) {
        let reached: Vec<&WatchedBox> =
            self.boxes.iter().filter(|it| self.bus.reaches(it.pmu_box.port)).collect();
        rounds::warn(self.bus.follow(node, online).err().into_iter());
        // The controls of a CPU that has gone can never vouch for what it counted since they were last read.
        for watched in reached.into_iter().filter(|it| !self.bus.reaches(it.pmu_box.port)) {
            let (series, after) = (watched.columns().collect(), watched.checked);
            let detail = format!("{} went offline", watched.pmu_box.id);
            self.doubts.push(Doubt { series, after, through: after, flag: Flag::HOTPLUG, detail });
        }
        self.perf.hotplug(node, online);
        self.watch_new_events();
    }

    fn pause(&mut self) -> Result<(), String> {
        for watched in &mut self.boxes {
            watched.forget_losses();
            watched.is_held_back = false;
        }
        self.freezes.reset();
        self.update_watch();
        self.perf.pause()
    }

    fn resume(&mut self) {
        let Some(perf) = self.node.machine.perf() else { return };
        let obstacles = self.obstacles(&Vec::from_iter(0..self.boxes.len()));
        let mut starts = vec![true; self.perf.contexts.len()];
        for (watched, detail) in self.boxes.iter_mut().zip(obstacles).filter_map(|(it, why)| Some((it, why?)))
        {
            (watched.is_held_back, starts[watched.context]) = (true, false);
            let (series, after, through) = (watched.columns().collect(), Sequence::MAX, Sequence::MAX);
            self.doubts.push(Doubt { series, after, through, flag: Flag::TAKEN_OVER, detail });
        }
        for (context, starts) in self.perf.contexts.iter_mut().zip(starts) {
            if starts { context.resume(perf) } else { context.hold_back(perf) }
        }
        self.watch_new_events();
        self.update_watch();
    }

    fn activate(&mut self, events: &[usize]) {
        if !self.spoilt.is_empty() {
            // The kernel programs afresh only the boxes whose events change.
            for watched in &mut self.boxes {
                if !self.perf.contexts[watched.context].counts_just(events) {
                    watched.forget_losses();
                }
            }
            self.update_watch();
        }
        self.perf.activate(events);
        self.watch_new_events();
    }
}
