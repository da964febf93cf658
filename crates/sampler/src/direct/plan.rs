//! Decides which event goes on which counter of each box, around those that others hold. It writes nothing.

use std::collections::BTreeMap;

use hwtally_events::{
    Encoding, Event,
    fit::{Counters, Placement},
    layout::SLOTS,
};
use hwtally_model::{Backend, Unit};

use super::{
    box_counters::{BoxCounters, ClaimRule},
    counter::Counter,
    free_running::{self, Readout},
    freeze::{self, FreezeWatch},
    holder::{Held, Holder},
    probe::Probe,
};
use crate::{box_id::BoxId, perf, source::RawSeries};

/// Reading the shares means clearing them, and the few slots in between are lost.
const TOP_DOWN_CAVEAT: &str = "top-down shares come in 255ths, and their counter is cleared at each sample";
const ERRATUM: &str =
    "no counter is left for it, since this CPU's TSX erratum spoils counter 3; use --rotate";

#[derive(Default)]
pub struct CounterPlan {
    /// A position here is called a column.
    pub series: Vec<RawSeries>,
    /// The column and register of each series that needs no programming.
    pub readouts: Vec<(usize, Readout)>,
    pub boxes: Vec<BoxCounters>,
    pub freezes: FreezeWatch,
    /// Whether the controls of freezes are ours to write. Otherwise they are only read.
    pub may_thaw: bool,
    pub held: Vec<Held>,
}

/// The column of each of a box's events, by the event's position.
type ColumnsByEvent = BTreeMap<usize, usize>;

impl CounterPlan {
    /// `sets` lists positions in `events`, all of which `probe` has accepted.
    pub fn new(probe: &mut Probe, events: &[Event], sets: &[Vec<usize>], rule: ClaimRule) -> CounterPlan {
        let mut plan = CounterPlan::default();
        let mut wanted: BTreeMap<BoxId, (BoxCounters, ColumnsByEvent)> = BTreeMap::new();
        let has_shares = events.iter().any(|event| matches!(event.encoding, Encoding::TopDown(_)));
        let topology = probe.discovery.node.topology.clone();
        for (position, event) in events.iter().enumerate() {
            if event.encoding == Encoding::FreeRunning {
                for (raw_series, readout) in free_running::instances(probe, event) {
                    plan.readouts.extend(readout.map(|readout| (plan.series.len(), readout)));
                    plan.series.push(raw_series);
                }
            } else if let Ok(found) = probe.found(event.unit) {
                let is_cleared = has_shares
                    && event.unit == Unit::Core
                    && matches!(
                        event.encoding,
                        Encoding::TopDown(_) | Encoding::Fixed { counter: SLOTS, .. }
                    );
                let registers = found.boxes[0].counters.registers;
                let (ids, outcomes): (Vec<BoxId>, Vec<_>) = found.all().unzip();
                for (place, outcome) in BoxId::places(&ids, &topology).into_iter().zip(outcomes) {
                    let RawSeries { mut series, .. } = RawSeries::new(event, place, Backend::Direct, "");
                    series.width = registers.width;
                    series.caveat = series.caveat.or(is_cleared.then(|| TOP_DOWN_CAVEAT.to_owned()));
                    match outcome {
                        Ok(pmu_box) => {
                            let new = || (BoxCounters::new(pmu_box), ColumnsByEvent::new());
                            wanted
                                .entry(pmu_box.id)
                                .or_insert_with(new)
                                .1
                                .insert(position, plan.series.len());
                        }
                        Err(reason) => series.unavailable = Some(reason),
                    }
                    plan.series.push(RawSeries { series, max_rate: registers.max_rate });
                }
            }
        }
        for (counters, columns) in wanted.into_values() {
            plan.fill(probe, counters, &columns, events, sets, rule);
        }
        plan.watch_for_freezes(probe);
        plan
    }

    fn fill(
        &mut self,
        probe: &Probe,
        mut ours: BoxCounters,
        columns: &ColumnsByEvent,
        events: &[Event],
        sets: &[Vec<usize>],
        rule: ClaimRule,
    ) {
        let (pmu_box, bus, machine) = (ours.pmu_box, &probe.discovery.bus, &*probe.discovery.node.machine);
        let look = |ours: &BoxCounters| {
            (rule != ClaimRule::Force && bus.reaches(pmu_box.port)).then(|| ours.controls(bus).ok()).flatten()
        };
        let (mut free, mut why_not) = (pmu_box.counters, None);
        let position = if free.fixed == 0 { 0 } else { usize::from(free.registers.count) + 1 };
        let is_watched =
            rule != ClaimRule::Force && pmu_box.id.unit == Unit::Core && perf::has_watchdog(machine);
        let watchdogs = pmu_box.selectors().nth(position).filter(|_| is_watched);
        // The watchdog will take its counter as soon as the CPU comes online.
        if let Some((field, counter)) = watchdogs.as_ref().filter(|_| !bus.reaches(pmu_box.port)) {
            (free, why_not) = (free.without(counter), Some(Holder::Watchdog.explain(field)));
        }
        if let Some(controls) = look(&ours) {
            for (field, counter) in
                pmu_box.selectors().filter(|(field, _)| field.in_use(controls[&field.register]))
            {
                free = free.without(&counter);
                let contents = controls[&field.register];
                let holder = Holder::of(machine, pmu_box.id.unit, &counter, contents);
                why_not.get_or_insert_with(|| holder.explain(&field));
                self.held.push(Held {
                    instance: pmu_box.id.to_string(),
                    register: field.to_string(),
                    contents,
                    holder,
                });
            }
        }
        for (number, set) in sets.iter().enumerate() {
            let here: Vec<(&Event, usize)> = set
                .iter()
                .filter_map(|position| Some((&events[*position], *columns.get(position)?)))
                .collect();
            let lasting = watchdogs.as_ref().map(|(_, counter)| counter);
            for Arranged { column, placement, is_free } in arrange(pmu_box.counters, free, lasting, here) {
                let series = &mut self.series[column].series;
                if !is_free {
                    series.unavailable = Some(why_not.clone().unwrap_or_else(|| ERRATUM.to_owned()));
                }
                let Some(placement) = placement else { continue };
                series.encoding = spell(&placement);
                let is_same = |other: &&mut Counter| {
                    other.column == Some(column) && other.placement.as_ref() == Some(&placement)
                };
                match ours.counters.iter_mut().find(is_same) {
                    Some(same) => same.sets.push(number),
                    None => {
                        let fields = pmu_box.fields(&placement);
                        ours.counters.push(Counter::new(Some(column), Some(placement), fields, vec![number]));
                    }
                }
            }
        }
        if let Some(controls) = why_not.and_then(|_| look(&ours)) {
            for counter in &ours.counters {
                if let (Some(column), Some(field)) = (counter.column, ours.obstacle(counter, &controls, rule))
                {
                    self.series[column]
                        .series
                        .unavailable
                        .get_or_insert_with(|| Holder::Program.explain(&field));
                }
            }
        }
        self.boxes.push(ours);
    }

    /// Watches each die on which a box is counted.
    fn watch_for_freezes(&mut self, probe: &mut Probe) {
        let is_counted =
            |id: BoxId| self.boxes.iter().any(|ours| ours.pmu_box.id.uncore_die() == id.uncore_die());
        let mut switches = freeze::switches(probe);
        switches.retain(|switch| probe.read_only.is_none() && is_counted(switch.pmu_box.id));
        self.freezes = FreezeWatch::new(switches);
    }

    /// Claims, in each of so many `sets`, the clocks that show a freeze or the switches that make one.
    pub fn claim_freeze_controls(&mut self, sets: usize) {
        self.may_thaw = true;
        for switch in &self.freezes.switches {
            let is_it = |ours: &BoxCounters| {
                (ours.pmu_box.id, ours.pmu_box.base) == (switch.pmu_box.id, switch.pmu_box.base)
            };
            let at = self.boxes.iter().position(is_it).unwrap_or_else(|| {
                self.boxes.push(BoxCounters::new(switch.pmu_box));
                self.boxes.len() - 1
            });
            let (placement, counters) = (switch.clock_placement(), &mut self.boxes[at].counters);
            if !counters.iter().any(|counter| counter.placement == placement) {
                counters.push(Counter::new(None, placement, vec![switch.control], (0..sets).collect()));
            }
        }
    }
}

struct Arranged {
    column: usize,
    placement: Option<Placement>,
    /// If it is not, `placement` is a held counter to wait for, if one is left.
    is_free: bool,
}

/// Places as many events as can be on the `free` counters, in order of importance. The others wait for a held
/// counter, and for the `lasting` one only if no other will do.
fn arrange(
    all: Counters,
    free: Counters,
    lasting: Option<&Placement>,
    mut events: Vec<(&Event, usize)>,
) -> Vec<Arranged> {
    // An event whose fixed counter is held takes a programmable one only if nothing else needs it.
    events.sort_by_key(|(event, _)| matches!(event.encoding, Encoding::Fixed { counter, .. } if free.fixed >> (counter % 32) & 1 == 0));
    let (mut placed, mut placements, mut waiting) = (Vec::new(), Vec::new(), Vec::new());
    for candidate in events {
        let trial: Vec<&Event> = placed.iter().chain([&candidate]).map(|&(event, _)| event).collect();
        match free.place(&trial) {
            Some(all_placed) => (placements, placed) = (all_placed, [placed, vec![candidate]].concat()),
            None => waiting.push(candidate),
        }
    }
    let mut left = placements.iter().fold(all, Counters::without);
    let mut arranged: Vec<_> = placed
        .into_iter()
        .zip(placements)
        .map(|((_, column), placement)| Arranged { column, placement: Some(placement), is_free: true })
        .collect();
    for (event, column) in waiting {
        // Placed alone, it could pick an offcore register that one of the others has.
        let independent = |placement: &Placement| {
            event.unit != Unit::Core
                || !matches!(placement, Placement::Programmable { shared, .. } if !shared.is_empty())
        };
        let passing = lasting.into_iter().fold(left, Counters::without);
        let placement = passing
            .place(&[event])
            .or_else(|| left.place(&[event]))
            .and_then(|mut one| one.pop())
            .filter(independent);
        left = placement.iter().fold(left, Counters::without);
        arranged.push(Arranged { column, placement, is_free: false });
    }
    arranged
}

fn spell(placement: &Placement) -> String {
    match placement {
        Placement::Fixed(counter) => format!("fixed counter {counter}"),
        Placement::TopDown(byte) => format!("PERF_METRICS byte {byte}"),
        Placement::Programmable { counter, selector, shared, .. } => {
            let filters: String =
                shared.iter().map(|(register, value)| format!(", {register:#x}={value:#x}")).collect();
            format!("{selector:#x} on counter {counter}{filters}")
        }
    }
}
