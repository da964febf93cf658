//! Keeps the counters in the state that pause, hotplug and the active event set call for, under the journal.

use std::io;

use hwtally_model::Flag;

use super::{
    box_counters::ClaimRule,
    bus::Bus,
    counter::CounterState,
    handback,
    journal::{Change, Journal},
    plan::CounterPlan,
    read_list::absence,
};
use crate::source::NodeContext;

pub struct Claims {
    pub node: NodeContext,
    pub bus: Bus,
    pub plan: CounterPlan,
    pub journal: Journal,
    pub rule: ClaimRule,
    /// Whether we hold the journal's lock, without which we write nothing.
    pub is_locked: bool,
    /// Whether any counter was waiting when the counters last changed hands.
    pub has_waiting: bool,
    /// Whether some counter must not reach its top.
    pub has_limited_counters: bool,
    /// Changes of earlier runs that we can neither undo nor use. They stay in the journal.
    pub stranded: Vec<Change>,
}

/// A box, by its position in the plan, whose registers could not be set.
pub struct BoxFailure {
    pub at: usize,
    pub error: io::Error,
}

impl Claims {
    /// Claims the counters of event set `active` and frees all others. With `None` it frees them all.
    pub fn reconcile(&mut self, active: Option<usize>) -> Vec<BoxFailure> {
        let (mut failures, mut given_back) = (Vec::new(), Vec::new());
        for (at, ours) in self.plan.boxes.iter_mut().enumerate() {
            let absent = absence(&self.bus, ours.pmu_box.port);
            let mut is_newly_wanted = false;
            for counter in &mut ours.counters {
                let why_idle = match active {
                    None => Some(Flag::PAUSED),
                    Some(set) => absent.or((!counter.sets.contains(&set)).then_some(Flag::ROTATED_OUT)),
                };
                if let Some(flag) = why_idle {
                    counter.state = CounterState::Idle(flag);
                } else if counter.is_idle() {
                    let is_explained =
                        counter.column.is_none_or(|it| self.plan.series[it].series.unavailable.is_some());
                    counter.state = CounterState::Waiting(if is_explained {
                        Flag::NOT_MEASURED
                    } else {
                        Flag::TAKEN_OVER
                    });
                    is_newly_wanted = true;
                }
            }
            if absent.is_none() && self.is_locked {
                let mut outcome =
                    ours.release(&self.bus).map(|cleared| given_back.push((ours.pmu_box, cleared)));
                if is_newly_wanted {
                    outcome =
                        outcome.and_then(|()| ours.claim(&self.bus, &mut self.journal, self.rule).map(drop));
                }
                failures.extend(outcome.err().map(|error| BoxFailure { at, error }));
            }
        }
        if active.is_none() && self.node.machine.perf().is_some() {
            given_back.retain(|(_, cleared)| !cleared.is_empty());
            handback::restart_kernel_events(&self.node, &self.bus, &given_back);
        }
        failures
    }

    /// Lifts a freeze that an earlier tool left behind, unless one still counts on that die.
    pub fn thaw(&mut self) {
        self.plan.freezes.reset();
        for switch in self.plan.freezes.switches.iter().filter(|_| self.is_locked && self.plan.may_thaw) {
            let mut boxes = self.plan.boxes.iter().filter(|ours| switch.stops(ours.pmu_box.id));
            if self.rule == ClaimRule::Force || boxes.all(|ours| ours.is_unshared(&self.bus)) {
                switch.thaw(&self.bus);
            }
        }
    }

    /// Restores every control within reach, and then frees the lock.
    pub fn let_go(&mut self) -> Result<(), String> {
        let failure = self.reconcile(None).into_iter().next();
        if std::mem::take(&mut self.is_locked) {
            let ours = self.plan.boxes.iter().flat_map(|ours| &ours.changes.0);
            if let Some(Change { place, .. }) = ours.clone().next().filter(|_| failure.is_none()) {
                tracing::warn!(
                    "{place} is offline; its controls will be restored when it is back, or by the next start"
                );
            }
            let left: Vec<Change> = ours.chain(&self.stranded).copied().collect();
            let saved = self.journal.rewrite(&left).and_then(|()| self.journal.unlock());
            saved.map_err(|error| format!("cannot update the state file: {error}"))?;
        }
        failure.map_or(Ok(()), |failure| Err(failure.error.to_string()))
    }

    /// Takes the lock again after a pause. Another copy may have it, and then we wait.
    pub fn relock(&mut self) {
        if !self.is_locked
            && let Ok(leftovers) = self.journal.lock()
        {
            self.adopt(leftovers);
            self.is_locked = true;
        }
    }

    pub fn adopt(&mut self, mut leftovers: Vec<Change>) {
        leftovers.retain(|&change| !self.plan.boxes.iter_mut().any(|ours| ours.adopt(change)));
        self.stranded = leftovers;
    }
}
