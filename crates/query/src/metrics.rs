//! Metrics for the node, each socket and, on request, each NUMA node, core or instance.

use std::{collections::BTreeMap, sync::Arc};

use hwtally_events::metrics::{Bound, Input, Metric, Timing, available};
use hwtally_model::{Header, PlaceKind, Quality, Unit};
use serde::Serialize;

use crate::{
    group::{By, RowPlace, Splitter},
    measured::Measured,
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MetricRow {
    pub name: String,
    /// `None` for the whole node.
    pub socket: Option<u32>,
    pub index: Option<u32>,
    /// What `index` numbers, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<Unit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<Arc<str>>,
    /// What the series of its first input count over.
    #[serde(skip)]
    pub place_kind: PlaceKind,
    /// Finite, or `None`.
    pub value: Option<f64>,
    pub units: String,
    pub quality: Quality,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The share of its inputs' places and time that was counted.
    #[serde(skip)]
    pub coverage: Option<f64>,
    /// It can be set against another node's: it lacks no place, and any time that it lacks does not make it smaller.
    #[serde(skip)]
    pub is_comparable: bool,
    /// The reason lies in the formula, not in a counter.
    #[serde(skip)]
    pub is_own_reason: bool,
    /// It is a total, such as an energy, and so says little without the length of its range.
    #[serde(skip)]
    pub grows_with_time: bool,
}

impl MetricRow {
    /// What tables of events have for a metric's unit.
    pub const UNIT: &str = "metric";
}

/// What has a number for the series at some positions of its header.
pub trait Numbers {
    fn measure_series(&self, members: &[usize]) -> Measured;
    fn sockets_counted(&self, members: &[usize]) -> usize;
}

/// The number of some series, and how many sockets have a value among them.
type Inputs<'a> = BTreeMap<&'a [usize], (Measured, usize)>;

struct Planned {
    metric: Metric,
    bound: Bound,
    /// For each location that has series of every input, those series by input.
    locations: Vec<(RowPlace, Vec<Vec<usize>>)>,
}

/// The metrics that one header can give, ready for any totals that have that header.
pub struct Metrics {
    planned: Vec<Planned>,
    /// The metrics that somebody asked for but that cannot be given, and why.
    pub(crate) refused: Vec<(String, String)>,
}

impl Metrics {
    /// Every level down to `by`.
    pub fn new(header: &Header, by: By) -> Metrics {
        let mut metrics = Metrics { planned: Vec::new(), refused: Vec::new() };
        let splitters = [By::Socket, by].map(|by| Splitter::new(header, by));
        for (metric, binding) in available(header) {
            match binding {
                Ok(bound) => {
                    let locations = locations(&splitters, &bound, by);
                    metrics.planned.push(Planned { metric, bound, locations });
                }
                Err(why) => metrics.refused.push((metric.name, why)),
            }
        }
        metrics
    }

    /// Keeps the metrics whose name passes.
    pub fn named(mut self, keep: impl Fn(&str) -> bool) -> Metrics {
        self.planned.retain(|planned| keep(&planned.metric.name));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.planned.is_empty()
    }

    /// Asks `keep` about each row, in the order of [`Metrics::evaluate`].
    pub fn retain(&mut self, mut keep: impl FnMut() -> bool) {
        self.planned.iter_mut().for_each(|metric| metric.locations.retain(|_| keep()));
    }

    /// Each metric in turn: for each socket, then for the node, then for each finer location.
    /// The rows are the same, in the same order, for all totals.
    pub fn evaluate(&self, totals: &impl Numbers) -> Vec<MetricRow> {
        // Many metrics share an input.
        let (mut inputs, mut rows) = (Inputs::new(), Vec::new());
        for metric in &self.planned {
            for (location, members) in &metric.locations {
                for members in members {
                    inputs
                        .entry(members)
                        .or_insert_with(|| (totals.measure_series(members), totals.sockets_counted(members)));
                }
                rows.push(metric.row(&inputs, location.clone(), members));
            }
        }
        rows
    }
}

fn locations([sockets, finest]: &[Splitter; 2], bound: &Bound, by: By) -> Vec<(RowPlace, Vec<Vec<usize>>)> {
    let inputs = &bound.of_parts.as_deref().unwrap_or(bound).inputs;
    let at_level = |splitter: &Splitter, is_wanted: fn(&RowPlace) -> bool| {
        let mut locations = BTreeMap::<_, Vec<_>>::new();
        for (location, members) in inputs.iter().flat_map(|input| splitter.split(&input.series)) {
            locations.entry(location).or_default().push(members);
        }
        locations
            .into_iter()
            .filter(move |(location, members)| is_wanted(location) && members.len() == inputs.len())
    };
    let mut locations = Vec::new();
    if by != By::Node {
        locations.extend(at_level(sockets, |location| location.socket.is_some()));
    }
    locations.push((RowPlace::default(), bound.inputs.iter().map(|input| input.series.clone()).collect()));
    // CHA 3 and CPU 3 are not one place, but NUMA node 3 is the same for both.
    let share_indexes = |a: &Input, b: &Input| {
        a.place_kind == b.place_kind && (a.unit == b.unit || a.place_kind == PlaceKind::Cpu)
    };
    if by == By::Numa || by.is_finer_than_sockets() && inputs.is_sorted_by(share_indexes) {
        locations.extend(at_level(finest, |location| location.index.is_some()));
    }
    locations
}

impl Planned {
    fn measure(&self, inputs: &Inputs, bound: &Bound, members: &[Vec<usize>]) -> Measured {
        let inputs: Vec<&(Measured, usize)> = members.iter().map(|members| &inputs[&members[..]]).collect();
        let is_rate = self.metric.timing == Timing::Rate;
        let value = bound.evaluate(|at| inputs[at].0.reading(inputs[at].1, is_rate));
        let labels = bound.inputs.iter().map(|input| input.label.as_str());
        Measured::derived(value, labels.zip(inputs.iter().map(|input| &input.0)))
            .with_caveat(bound.caveat)
            .checked_against(self.metric.bounds)
    }

    fn row(
        &self,
        inputs: &Inputs,
        RowPlace { socket, index, device }: RowPlace,
        members: &[Vec<usize>],
    ) -> MetricRow {
        let of_parts = self.bound.of_parts.as_deref().filter(|_| socket.or(index).is_some());
        let bound = of_parts.unwrap_or(&self.bound);
        let measured = self.measure(inputs, bound, members);
        MetricRow {
            name: self.metric.name.clone(),
            socket,
            index,
            unit: index.and(bound.inputs.first()).map(|input| input.unit),
            device,
            place_kind: self.bound.inputs.first().map_or(PlaceKind::Node, |input| input.place_kind),
            value: measured.value(),
            units: self.metric.units.clone(),
            quality: measured.quality(),
            reason: measured.reason(),
            coverage: measured.coverage(),
            is_comparable: measured.quality() <= Quality::Estimated
                || measured.has_every_place() && self.metric.timing != Timing::Total,
            is_own_reason: measured.has_own_reason(),
            grows_with_time: self.metric.timing == Timing::Total,
        }
    }
}
