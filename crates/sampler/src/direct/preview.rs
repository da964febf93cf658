//! Who holds which counter, and what a sample would cost, with nothing programmed.

use std::time::Instant;

use hwtally_events::Event;

use super::{audit::Watch, bus::Register, plan::Plan, probe::Probe};
use crate::Survey;

/// Fills in the direct back end's part of `survey`.
pub fn preview(probe: &mut Probe, events: &[Event], sets: &[Vec<usize>], survey: &mut Survey) {
    let plan = Plan::new(probe, events, sets, false);
    let bus = &mut probe.discovery.bus;
    let counters = plan.banks.iter().flat_map(|bank| {
        let first_set =
            bank.counters.iter().filter(|counter| counter.column.is_some() && counter.sets.contains(&0));
        first_set.filter_map(|counter| Some(bank.site.counter(counter.placement.as_ref()?).0))
    });
    let taps = plan.taps.iter().map(|(_, tap)| tap.register);
    let registers: Vec<Register> =
        counters.chain(taps).filter(|register| bus.reaches(register.port)).collect();
    let sweep = |_| {
        let start = Instant::now();
        bus.read_all(&registers, |_, _| {});
        start.elapsed()
    };
    survey.direct_sweep = (0..3).map(sweep).min().unwrap_or_default();
    let checks =
        if plan.banks.is_empty() { 0 } else { Watch::budget(registers.len()) + 4 * plan.sentinels.len() };
    survey.msr_reads = registers.iter().filter(|register| register.is_msr()).count() + checks;
    survey.direct_series = registers.len();
    survey.batched = bus.batches();
    survey.held = plan.held;
}
