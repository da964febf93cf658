//! Our events on one CPU or box that the kernel programs: on which counter each is, and whether it still is.

use std::time::Duration;

use hwtally_hw::perf::Perf;
use hwtally_model::{Doubt, Flag, Sequence};

use super::expectation::{self, Slot};
use crate::{
    direct::{
        backoff::Backoff,
        bus::{Bus, Register},
        holder::is_kernels,
        pmu_box::{ControlField, Controls, PmuBox},
        rounds::spoil,
    },
    perf::{CounterNeed, EventContext},
    source::Audit,
};

/// A look at a box takes several reads, between which the kernel may move its events. So an event counts as
/// lost only if so many looks miss it.
const LOOKS: usize = 3;

#[derive(PartialEq)]
enum Whereabouts {
    /// It has not been looked for while it was counting.
    Unknown,
    /// It was not in the controls when it had just been started, so this kernel writes something else for it.
    Unrecognised,
    On(Slot),
    /// Another program has changed the controls of the counter that it was on.
    Lost(Slot),
}

struct WatchedEvent {
    /// Its position among the events of the context.
    position: usize,
    column: usize,
    whereabouts: Whereabouts,
}

pub struct WatchedBox {
    pub pmu_box: PmuBox,
    /// The position of its context in the perf source.
    pub context: usize,
    events: Vec<WatchedEvent>,
    /// The last sample after which the controls were found right.
    pub checked: Sequence,
    pub backoff: Backoff,
    /// Whether the events have not been started, since another program was using the box.
    pub is_held_back: bool,
}

fn holds(slot: &Slot, controls: &Controls) -> bool {
    slot.iter().all(|field| field.holds(controls[&field.register]))
}

/// What tells the slot's counter from the others of the box.
fn counter_of(slot: &Slot) -> Option<(Register, u64)> {
    slot.last().map(|selector| (selector.register, selector.mask))
}

impl WatchedBox {
    pub fn new(pmu_box: PmuBox, position: usize, context: &EventContext) -> WatchedBox {
        let competing =
            context.events.iter().enumerate().filter(|(_, event)| event.need != CounterNeed::Nothing);
        let events = competing
            .map(|(position, event)| WatchedEvent {
                position,
                column: event.column,
                whereabouts: Whereabouts::Unknown,
            })
            .collect();
        WatchedBox {
            pmu_box,
            context: position,
            events,
            checked: Sequence(0),
            backoff: Backoff::default(),
            is_held_back: false,
        }
    }

    pub fn columns(&self) -> impl Iterator<Item = u32> {
        self.events.iter().map(|event| event.column as u32)
    }

    pub fn lost_columns(&self) -> impl Iterator<Item = usize> {
        self.events.iter().filter(|it| matches!(it.whereabouts, Whereabouts::Lost(_))).map(|it| it.column)
    }

    /// The controls on which the events depended when they were last seen.
    pub fn watched(&self) -> impl Iterator<Item = Register> {
        let slots = self.events.iter().filter_map(|event| match &event.whereabouts {
            Whereabouts::On(slot) => Some(slot),
            _ => None,
        });
        slots.flatten().map(|field| field.register)
    }

    /// Whether each event that the kernel is counting is where it was last seen, by what `registers` held.
    pub fn is_as_before(
        &self,
        context: &EventContext,
        registers: &[Register],
        contents: &[Option<u64>],
    ) -> bool {
        let still_holds = |field: &ControlField| {
            let held = registers.binary_search(&field.register).ok().and_then(|at| contents[at]);
            held.is_some_and(|held| field.holds(held))
        };
        self.events.iter().all(|event| match &event.whereabouts {
            Whereabouts::Unrecognised | Whereabouts::Lost(_) => true,
            Whereabouts::On(slot) if slot.iter().all(still_holds) => true,
            Whereabouts::On(_) | Whereabouts::Unknown => !context.is_on_a_counter(event.column),
        })
    }

    /// The events that should be on a counter, by position, each with the slots that it may be in.
    fn sought(&self, context: &EventContext) -> Vec<(usize, Vec<Slot>)> {
        let is_sought = |(_, event): &(usize, &WatchedEvent)| {
            matches!(event.whereabouts, Whereabouts::Unknown | Whereabouts::On(_))
                && context.is_on_a_counter(event.column)
        };
        let slots = |(at, event): (usize, &WatchedEvent)| {
            (at, expectation::slots(&self.pmu_box, &context.events[event.position], context.has_watchdog()))
        };
        self.events.iter().enumerate().filter(is_sought).map(slots).collect()
    }

    /// Notes where the events are that have just been started for the first time, and returns whether there are
    /// any. By the next audit a tool may have replaced one, which would then pass for unrecognised.
    pub fn find_new(&mut self, bus: &Bus, context: &EventContext) -> bool {
        let is_new =
            |it: &WatchedEvent| it.whereabouts == Whereabouts::Unknown && context.is_on_a_counter(it.column);
        if !self.events.iter().any(is_new) {
            return false;
        }
        let sought = self.sought(context);
        let fields = sought.iter().flat_map(|(_, slots)| slots).flatten().copied();
        if let Ok(controls) = self.pmu_box.read_controls(bus, fields) {
            self.locate(context, &sought, &controls, true);
        }
        true
    }

    /// Looks for the events on all counters, and raises a doubt for each that is on none. Returns whether any is.
    pub fn search(&mut self, bus: &Bus, context: &mut EventContext, audit: &mut Audit<'_>) -> bool {
        let sought = self.sought(context);
        // The kernel never resets a counter under us, and only then can it be told from a tool that has put
        // our own events on other counters.
        let was_reset = self.events.iter().any(|event| audit.flags[event.column] == Flag::IMPLAUSIBLE);
        for look in 1..=LOOKS {
            let fields = sought.iter().flat_map(|(_, slots)| slots).flatten().copied();
            let Ok(controls) = self.pmu_box.read_controls(bus, fields) else {
                // Where the controls cannot be read, as under a short msr-safe allowlist, perf's word stands.
                sought.iter().for_each(|&(at, _)| self.give_up_if_unseen(at));
                return false;
            };
            let missing = self.locate(context, &sought, &controls, !was_reset);
            // An event that has had to wait for its counter is missing by the kernel's own doing.
            if missing.is_empty() || !context.has_kept_counters() {
                break;
            }
            if look == LOOKS {
                return self.declare_lost(&missing, &controls, audit);
            }
        }
        false
    }

    /// Notes where each of the `sought` events is, and returns those that are nowhere.
    fn locate(
        &mut self,
        context: &EventContext,
        sought: &[(usize, Vec<Slot>)],
        controls: &Controls,
        may_move: bool,
    ) -> Vec<usize> {
        let has_stayed = |event: &WatchedEvent| matches!(&event.whereabouts, Whereabouts::On(slot) if holds(slot, controls));
        let (stayed, elsewhere): (Vec<_>, Vec<_>) =
            sought.iter().partition(|(at, _)| has_stayed(&self.events[*at]));
        let counter = |&&(at, _): &&(usize, _)| match &self.events[at].whereabouts {
            Whereabouts::On(slot) => counter_of(slot),
            _ => None,
        };
        let (mut taken, mut missing): (Vec<_>, _) = (stayed.iter().map(counter).collect(), Vec::new());
        for (at, slots) in elsewhere {
            let event = &mut self.events[*at];
            let is_share = context.events[event.position].need == CounterNeed::Share;
            let is_there =
                |slot: &&Slot| holds(slot, controls) && (is_share || !taken.contains(&counter_of(slot)));
            match slots
                .iter()
                .find(is_there)
                .filter(|_| may_move || event.whereabouts == Whereabouts::Unknown)
            {
                Some(slot) => {
                    taken.extend((!is_share).then(|| counter_of(slot)));
                    event.whereabouts = Whereabouts::On(slot.clone());
                }
                None => missing.push(*at),
            }
        }
        missing
    }

    fn give_up_if_unseen(&mut self, at: usize) {
        if self.events[at].whereabouts == Whereabouts::Unknown {
            self.events[at].whereabouts = Whereabouts::Unrecognised;
        }
    }

    fn declare_lost(&mut self, missing: &[usize], controls: &Controls, audit: &mut Audit<'_>) -> bool {
        let mut has_lost = false;
        for &at in missing {
            self.give_up_if_unseen(at);
            let event = &mut self.events[at];
            let Whereabouts::On(slot) = &event.whereabouts else { continue };
            let wrong = slot.iter().rev().find(|field| !field.holds(controls[&field.register]));
            let detail = wrong.map(|field| self.pmu_box.describe_takeover(field, controls[&field.register]));
            let (series, detail) = (vec![event.column as u32], detail.unwrap_or_default());
            spoil(
                audit,
                Doubt {
                    series,
                    after: self.checked,
                    through: audit.sequence,
                    flag: Flag::TAKEN_OVER,
                    detail,
                },
            );
            event.whereabouts = Whereabouts::Lost(slot.clone());
            self.backoff.note_loss(audit.elapsed);
            has_lost = true;
        }
        has_lost
    }

    /// Starts the lost events again once the other program has left, and returns whether it did.
    pub fn recover(
        &mut self,
        bus: &Bus,
        perf: &dyn Perf,
        context: &mut EventContext,
        audit: &mut Audit<'_>,
    ) -> bool {
        if self.lost_columns().next().is_none() || !self.backoff.take_turn(audit.elapsed, audit.full) {
            return false;
        }
        let slots = |wants_lost: bool| {
            self.events.iter().filter_map(move |event| match &event.whereabouts {
                Whereabouts::Lost(slot) => Some(slot),
                Whereabouts::On(slot) if !wants_lost => Some(slot),
                _ => None,
            })
        };
        let Ok(controls) = self.pmu_box.read_controls(bus, slots(false).flatten().copied()) else {
            return false;
        };
        let lost: Vec<u32> = self.lost_columns().map(|column| column as u32).collect();
        if !slots(true).all(|slot| holds(slot, &controls)) {
            let selectors: Vec<ControlField> = slots(false).filter_map(|slot| slot.last().copied()).collect();
            let lost_selectors: Vec<ControlField> =
                slots(true).filter_map(|slot| slot.last().copied()).collect();
            if !self.is_abandoned(&controls, &selectors, &lost_selectors, audit.elapsed) {
                return false;
            }
            context.reopen(perf, &lost);
        }
        audit.restarted.extend(lost);
        self.checked = audit.sequence;
        self.forget_losses();
        true
    }

    /// Whether the kernel can program our counters again without stopping a program that is still at work.
    fn is_abandoned(
        &self,
        controls: &Controls,
        ours: &[ControlField],
        lost: &[ControlField],
        now: Duration,
    ) -> bool {
        let in_use = |selector: &ControlField| selector.in_use(controls[&selector.register]);
        let is_ours = |selector: &ControlField| {
            let is_same =
                |own: &&ControlField| own.register == selector.register && own.mask & selector.mask != 0;
            ours.iter().filter(is_same).any(|own| own.holds(controls[&own.register]))
        };
        let is_harmless = |(selector, counter): (ControlField, _)| {
            !in_use(&selector)
                || is_ours(&selector)
                || is_kernels(self.pmu_box.id.unit, &counter, controls[&selector.register])
        };
        // With our selectors in place, what was changed is a freeze, a filter or a global control.
        !lost.iter().any(in_use) || !self.backoff.is_fresh(now) && self.pmu_box.selectors().all(is_harmless)
    }

    /// The events are about to be programmed afresh, and will be looked for where they were.
    pub fn forget_losses(&mut self) {
        for event in &mut self.events {
            if let Whereabouts::Lost(slot) = &mut event.whereabouts {
                event.whereabouts = Whereabouts::On(std::mem::take(slot));
            }
        }
    }
}
