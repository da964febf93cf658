//! The direct back end as a source.

use std::collections::BTreeMap;

use hwtally_events::{Event, layout::Overflow};
use hwtally_hw::environment;
use hwtally_model::{CpuList, Doubt, Flag, Sequence, Tsc, Unit};

use super::{
    audit,
    box_counters::ClaimRule,
    claims::{BoxFailure, Claims},
    counter::CounterState,
    journal::Journal,
    plan::CounterPlan,
    probe::Probe,
    read_list::ReadList,
    recovery,
    rounds::{self, Rounds},
};
use crate::{
    BackendChoice, Error, Settings,
    source::{Audit, NodeContext, RawSeries, Readings, Source},
};

/// Units on which no box would take its programming, with the reason.
pub type Barred = BTreeMap<Unit, String>;

pub struct DirectSource {
    claims: Claims,
    clock_is_free: bool,
    read_list: ReadList,
    rounds: Rounds,
    sets: Vec<Vec<usize>>,
    /// The event set that has the counters, or that will have them after the pause.
    set: usize,
    is_paused: bool,
    /// Doubts that were raised outside an audit. The next one hands them over, to reach up to its own sample.
    doubts: Vec<Doubt>,
}

impl DirectSource {
    /// Locks the state file in `settings`, cleans up after an earlier run, and programs the first set. With
    /// anything barred, it should be dropped.
    pub fn start(
        mut probe: Probe,
        events: &[Event],
        sets: Vec<Vec<usize>>,
        settings: &Settings,
    ) -> Result<(DirectSource, Barred), Error> {
        let node = probe.discovery.node.clone();
        let (mut journal, leftovers) =
            Journal::open(settings.state_dir.as_deref(), environment::boot_id(&*node.machine))?;
        let leftovers = recovery::undo(&mut probe, leftovers);
        journal.rewrite(&leftovers).map_err(Error::Machine)?;
        let rule = if settings.force { ClaimRule::Force } else { ClaimRule::Free };
        let mut plan = CounterPlan::new(&mut probe, events, &sets, rule);
        // These controls act on every box of a die, so `auto` leaves them to a kernel that drives the uncore.
        let drives = |unit| node.pmus.has_driver(unit);
        if settings.backend == BackendChoice::Direct || ![Unit::Ubox, Unit::Cha].into_iter().any(drives) {
            plan.claim_freeze_controls(sets.len());
        }
        let fix = probe.with_fix(String::new());
        let bus = probe.discovery.bus;
        let has_limited_counters =
            plan.boxes.iter().any(|it| it.pmu_box.counters.registers.overflow != Overflow::Wraps);
        let mut claims = Claims {
            node,
            bus,
            plan,
            journal,
            rule,
            is_locked: true,
            has_waiting: false,
            has_limited_counters,
            stranded: Vec::new(),
        };
        claims.adopt(leftovers);
        let failures = claims.reconcile(Some(0));
        let barred = drop_failed(&mut claims, failures, &fix);
        claims.thaw();
        let mut source = DirectSource {
            clock_is_free: claims.node.machine.origin().has_free_clock(),
            read_list: ReadList::default(),
            rounds: Rounds::new(claims.plan.boxes.len(), claims.plan.series.len()),
            claims,
            sets,
            set: 0,
            is_paused: false,
            doubts: Vec::new(),
        };
        source.update_reads();
        Ok((source, barred))
    }

    fn update_reads(&mut self) {
        let mut counters = self.claims.plan.boxes.iter().flat_map(|ours| &ours.counters);
        self.claims.has_waiting = counters.any(|counter| counter.is_waiting());
        self.read_list = ReadList::new(&self.claims.plan, &self.claims.bus);
        for (at, ours) in self.claims.plan.boxes.iter().enumerate() {
            self.rounds.watch(at, ours.watched(), ours.counting_columns());
        }
    }

    fn reconcile(&mut self) {
        rounds::warn(self.claims.reconcile(Some(self.set)).into_iter().map(|failure| failure.error));
        self.update_reads();
    }

    fn let_go(&mut self) -> Result<(), String> {
        let outcome = self.claims.let_go();
        self.update_reads();
        outcome
    }

    /// Says which registers keep counters from us after a pause.
    fn name_obstacles(&mut self) {
        let flag = Flag::TAKEN_OVER;
        for ours in &self.claims.plan.boxes {
            for counter in ours.counters.iter().filter(|counter| counter.state == CounterState::Waiting(flag))
            {
                if let (Some(column), Some(field)) = (counter.column, counter.obstacle)
                    && let Ok(held) = self.claims.bus.read(field.register)
                {
                    let detail =
                        format!("another program left the {field} of {} set to {held:#x}", ours.pmu_box.id);
                    let (after, through) = (Sequence::MAX, Sequence::MAX);
                    self.doubts.push(Doubt { series: vec![column as u32], after, through, flag, detail });
                }
            }
        }
    }
}

/// A box that does not take its programming at the start is not really there.
fn drop_failed(claims: &mut Claims, failures: Vec<BoxFailure>, fix: &str) -> Barred {
    let mut barred = Barred::new();
    for BoxFailure { at, error } in failures.into_iter().rev() {
        let (mut ours, reason) = (claims.plan.boxes.remove(at), format!("{error}{fix}"));
        for counter in &mut ours.counters {
            counter.state = CounterState::Idle(Flag::NOT_MEASURED);
            if let Some(column) = counter.column {
                claims.plan.series[column].series.unavailable = Some(reason.clone());
                barred.insert(ours.pmu_box.id.unit, reason.clone());
            }
        }
        // What would not be written needs no restoring.
        let _ = ours.release(&claims.bus);
    }
    for ours in claims.plan.boxes.iter().filter(|ours| claims.bus.reaches(ours.pmu_box.port)) {
        barred.remove(&ours.pmu_box.id.unit);
    }
    barred
}

impl Source for DirectSource {
    fn raw_series(&self) -> Vec<RawSeries> {
        self.claims.plan.series.clone()
    }

    fn read(&mut self, readings: Readings<'_>) {
        let clock = self.clock_is_free.then_some(&*self.claims.node.machine);
        self.read_list.run(&mut self.claims.bus, clock, readings);
    }

    fn time_of(&self, unit: Unit) -> Option<Tsc> {
        self.read_list.time_of(unit)
    }

    fn audit(&mut self, mut audit: Audit<'_>) -> Sequence {
        let (sequence, earlier_doubts) = (audit.sequence, audit.doubts.len());
        if self.claims.plan.boxes.is_empty() && self.claims.is_locked {
            return sequence;
        }
        self.claims.relock();
        let reach_up =
            |doubt: Doubt| Doubt { after: doubt.after.min(sequence - 1), through: sequence, ..doubt };
        audit.doubts.extend(self.doubts.drain(..).map(reach_up));
        if audit::check(&mut self.claims, &mut self.rounds, &mut audit) {
            self.update_reads();
        }
        rounds::warn(audit.doubts[earlier_doubts..].iter().map(|doubt| &doubt.detail));
        let watched =
            self.claims.plan.boxes.iter().enumerate().filter(|&(at, _)| self.rounds.is_watching(at));
        watched.map(|(_, ours)| ours.checked).min().unwrap_or(sequence)
    }

    fn hotplug(&mut self, node: &NodeContext, online: &CpuList) {
        rounds::warn(self.claims.bus.follow(node, online).err().into_iter());
        for ours in self.claims.plan.boxes.iter().filter(|ours| !self.claims.bus.reaches(ours.pmu_box.port)) {
            let series: Vec<u32> = ours.counting_columns().collect();
            if !series.is_empty() {
                let (after, detail) = (ours.checked, format!("{} went offline", ours.pmu_box.id));
                self.doubts.push(Doubt { series, after, through: after, flag: Flag::HOTPLUG, detail });
            }
        }
        if !self.is_paused {
            return self.reconcile();
        }
        // A CPU that was offline when the pause began may have come back with our settings.
        self.claims.relock();
        rounds::warn(self.let_go().err().into_iter());
    }

    fn pause(&mut self) -> Result<(), String> {
        if std::mem::replace(&mut self.is_paused, true) { Ok(()) } else { self.let_go() }
    }

    fn resume(&mut self) {
        if std::mem::take(&mut self.is_paused) {
            self.claims.relock();
            self.reconcile();
            self.name_obstacles();
            self.claims.thaw();
            self.update_reads();
        }
    }

    fn activate(&mut self, events: &[usize]) {
        if let Some(set) = self.sets.iter().position(|set| set == events) {
            self.set = set;
            if !self.is_paused {
                self.reconcile();
            }
        }
    }
}

impl Drop for DirectSource {
    fn drop(&mut self) {
        if let Err(error) = self.pause() {
            tracing::error!("{error}");
        }
    }
}
