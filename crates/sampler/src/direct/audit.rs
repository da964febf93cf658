//! Notices when another program reprograms or freezes a counter, and takes it back once it is free.

use hwtally_events::{fit::Placement, layout::Overflow};
use hwtally_model::{Doubt, Flag};

use super::{
    box_counters::{ClaimRule, Loss},
    claims::Claims,
    plan::CounterPlan,
    rounds::{Rounds, spoil},
};
use crate::source::Audit;

/// Half the range: time to restart a counter that must not reach the top.
const NEARLY_FULL: u64 = 1 << 47;
/// Far below where our counters start.
const NEARLY_EMPTY: u64 = 1 << 44;

/// Returns whether any counter changed hands.
pub fn check(claims: &mut Claims, rounds: &mut Rounds, audit: &mut Audit<'_>) -> bool {
    claims.plan.freezes.look(&mut claims.bus, &*claims.node.machine);
    rounds.read(&mut claims.bus, audit.raw, audit.full);
    claims.plan.freezes.look(&mut claims.bus, &*claims.node.machine);

    let mut losers = judge(claims, rounds, audit);
    if !losers.is_empty() && !audit.full {
        rounds.read_all(&mut claims.bus);
        losers.extend(judge(claims, rounds, audit));
    }
    let has_retaken = claims.is_locked && claims.has_waiting && retake(claims, &losers, audit);
    let CounterPlan { freezes, boxes, .. } = &mut claims.plan;
    let has_frozen_or_thawed = freezes.judge(audit, |switch| {
        let stopped = boxes.iter().filter(|ours| switch.stops(ours.pmu_box.id));
        stopped.flat_map(|ours| ours.counting_columns()).collect()
    });
    if claims.has_limited_counters || audit.flags.contains(&Flag::IMPLAUSIBLE) {
        restart_strays(claims, audit);
    }
    !losers.is_empty() || has_retaken || has_frozen_or_thawed
}

/// Judges the controls that were just read, and returns the positions of the boxes that have lost a counter.
fn judge(claims: &mut Claims, rounds: &Rounds, audit: &mut Audit<'_>) -> Vec<usize> {
    let mut losers = Vec::new();
    for (at, registers, contents) in rounds.findings() {
        let ours = &mut claims.plan.boxes[at];
        for (&register, &contents) in registers.iter().zip(contents) {
            let contents = contents.or_else(|| claims.bus.read(register).ok());
            if let Some(Loss { columns, flag, detail }) = ours.judge(&claims.bus, register, contents) {
                spoil(
                    audit,
                    Doubt { series: columns, after: ours.checked, through: audit.sequence, flag, detail },
                );
                ours.backoff.note_loss(audit.elapsed);
                losers.push(at);
            }
        }
        ours.checked = audit.sequence;
    }
    losers
}

/// Takes back the counters that are free again, and returns whether there were any. It passes over the `losers`
/// of this audit, since whoever took their counters may be half way through setting them up.
fn retake(claims: &mut Claims, losers: &[usize], audit: &mut Audit<'_>) -> bool {
    let mut has_retaken = false;
    for (at, ours) in claims.plan.boxes.iter_mut().enumerate() {
        if !ours.counters.iter().any(|counter| counter.is_waiting())
            || losers.contains(&at)
            || !ours.backoff.take_turn(audit.elapsed, audit.full)
            || !ours.may_be_free(&claims.bus)
        {
            continue;
        }
        let rule =
            if ours.backoff.is_fresh(audit.elapsed) { ClaimRule::Undisturbed } else { ClaimRule::Free };
        let was_idle = ours.watched().next().is_none();
        for counter in ours.claim(&claims.bus, &mut claims.journal, rule).unwrap_or_default() {
            audit.restarted.extend(ours.counters[counter].column.map(|column| column as u32));
            has_retaken = true;
        }
        if was_idle {
            ours.checked = audit.sequence;
        }
    }
    has_retaken
}

/// Restarts the counters that must not reach the top and are near it, and those that another program has reset,
/// where a second reset might not show.
fn restart_strays(claims: &Claims, audit: &mut Audit<'_>) {
    for ours in &claims.plan.boxes {
        let wraps = ours.pmu_box.counters.registers.overflow == Overflow::Wraps;
        for (at, counter) in ours.counters.iter().enumerate().filter(|(_, counter)| counter.is_counting()) {
            let Some(column) = counter.column else { continue };
            let count = audit.raw[column];
            // Whoever has reset a fixed counter may be using it too, with the very same controls.
            let was_reset = count < NEARLY_EMPTY
                && audit.flags[column] == Flag::IMPLAUSIBLE
                && matches!(counter.placement, Some(Placement::Programmable { .. }));
            if !was_reset && (wraps || count < NEARLY_FULL) {
                continue;
            }
            // The kernel starts its counters this high, so the counter may be no longer ours.
            if !counter.selectors().all(|it| claims.bus.read(it.register).is_ok_and(|held| it.holds(held))) {
                continue;
            }
            if count >= 2 * NEARLY_FULL {
                audit.flags[column] = Flag::STUCK;
            }
            ours.start_far_from_zero(&claims.bus, at);
            audit.restarted.push(column as u32);
        }
    }
}
