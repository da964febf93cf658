//! Metrics, bound to the series that one recording has.

mod builtin;
mod derived;
mod node;

pub use builtin::{BUILTIN, Builtin};
use foldhash::{HashMap, HashMapExt};
use hwtally_model::{Bounds, Dimension, Header, Kind, MetricDefinition, PlaceKind, Series, Unit};

pub use node::NodeFacts;
pub(crate) use node::threads_per_core;

pub use crate::formula::NoValue;
use crate::{ArmCore, Formula, Term};

/// How a metric depends on the length of the time that it is taken over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// It is an amount a second, such as a power.
    Rate,
    /// It grows with the time, as an energy does.
    Total,
    /// It does not, being a ratio or a level.
    Neither,
}

#[derive(Clone, Debug)]
pub struct Metric {
    pub name: String,
    pub units: String,
    pub timing: Timing,
    pub bounds: Bounds,
    /// It comes from the recording's header, so somebody asked for it.
    pub is_custom: bool,
}

impl Metric {
    fn new(name: &str, units: &str, bounds: Bounds, is_custom: bool) -> Metric {
        let timing = match Dimension::from(units) {
            Dimension::Energy => Timing::Total,
            Dimension::Power => Timing::Rate,
            _ if units.ends_with("/s") => Timing::Rate,
            _ => Timing::Neither,
        };
        Metric { name: name.into(), units: units.into(), timing, bounds, is_custom }
    }
}

/// An event that a metric reads.
#[derive(Clone, Debug, PartialEq)]
pub struct Input {
    pub unit: Unit,
    pub label: String,
    pub place_kind: PlaceKind,
    /// Positions in the header's series.
    pub series: Vec<usize>,
    is_counter: bool,
}

/// An [`Input`] over some time and some of its series.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    /// Counts times their scale, summed. For a gauge, mean levels times their scale, summed.
    pub sum: f64,
    /// For a gauge, the highest levels times their scale, summed.
    pub peak: Option<f64>,
    /// The time for which those series were valid, on average.
    pub seconds: f64,
    /// How many series are in the sum.
    pub instances: usize,
    /// How many sockets those are on.
    pub sockets: usize,
}

/// A formula whose events are all in the recording.
#[derive(Clone, Debug)]
pub struct Bound {
    pub inputs: Vec<Input>,
    /// Why the value is no better than an estimate, whatever its inputs.
    pub caveat: Option<&'static str>,
    /// The formula for the parts of the node, if this one is for the whole alone.
    pub of_parts: Option<Box<Bound>>,
    formula: Formula,
    node: NodeFacts,
}

impl Bound {
    /// The metric as a ratio of sums. Counters that cover unequal times are cut down to the shortest,
    /// so that each rate is a count over the time in which it was counted. `read` takes a position in `inputs`.
    pub fn evaluate(&self, read: impl FnMut(usize) -> Option<Reading>) -> Result<f64, NoValue> {
        let readings: Vec<_> = (0..self.inputs.len()).map(read).collect();
        let counters = readings.iter().zip(&self.inputs).filter(|(_, input)| input.is_counter);
        let shortest = counters.filter_map(|(reading, _)| Some((*reading)?.seconds)).reduce(f64::min);
        let seconds = shortest.or_else(|| Some(readings.iter().flatten().next()?.seconds));
        let instances = |at: usize| Some(readings[at]?.instances as f64);
        let sum = |at: usize| {
            let (reading, seconds) = (readings[at]?, seconds?);
            let is_longer = self.inputs[at].is_counter && seconds > 0.0 && reading.seconds > seconds;
            Some(if is_longer { reading.sum * seconds / reading.seconds } else { reading.sum })
        };
        self.formula.evaluate(|term| match term {
            Term::Sum(at) => sum(at),
            Term::Mean(at) => Some(sum(at)? / instances(at)?),
            Term::Peak(at) => readings[at]?.peak,
            Term::Instances(at) => instances(at),
            Term::Sockets(at) => Some(readings[at]?.sockets as f64),
            Term::Seconds => seconds,
            Term::TscHz => self.node.tsc_hz,
            Term::ThreadsPerCore => self.node.threads_per_core,
            Term::CoresPerSocket => self.node.cores_per_socket,
            Term::SlotsPerCycle => self.node.slots_per_cycle,
            Term::PeakFlops => Some(self.node.flops_per_core? * instances(0)? / self.node.threads_per_core?),
            Term::PeakBandwidth => {
                Some(self.node.bytes_per_socket? * readings.first().copied()??.sockets as f64)
            }
        })
    }
}

/// The built-in metrics that the header can give, then its own: each with how to work it out, or why not.
pub fn available(header: &Header) -> Vec<(Metric, Result<Bound, String>)> {
    let mut recorded = Recorded::new(header);
    let is_redefined =
        |metric: &Builtin| header.metrics.iter().any(|own| own.name.eq_ignore_ascii_case(metric.name));
    let mut all = Vec::new();
    for builtin in BUILTIN.iter().filter(|metric| !is_redefined(metric)) {
        let Some(bound) = recorded.bind_builtin(builtin) else { continue };
        recorded.metrics.insert(builtin.name, bound.clone());
        all.push((Metric::new(builtin.name, builtin.units, builtin.bounds, false), Ok(bound)));
    }
    all.extend(header.metrics.iter().map(|metric| recorded.bind_custom(metric)));
    all
}

/// A header's events, as the positions of their series, by names in lower case.
struct Recorded<'a> {
    header: &'a Header,
    by_label: HashMap<String, Vec<usize>>,
    by_standard_name: HashMap<String, Vec<usize>>,
    node: NodeFacts,
    arm_core: Option<&'static ArmCore>,
    /// The built-in metrics that have been bound so far.
    metrics: HashMap<&'static str, Bound>,
}

impl<'a> Recorded<'a> {
    fn new(header: &'a Header) -> Self {
        let events = header.events();
        let by = |name_of: fn(&Series) -> Option<&String>| {
            let named = |positions: &Vec<usize>| {
                Some((name_of(&header.series[positions[0]])?.to_ascii_lowercase(), positions.clone()))
            };
            // Where several events answer to a name, the first has it.
            events.iter().rev().filter_map(named).collect()
        };
        Recorded {
            header,
            by_label: by(|series| Some(&series.label)),
            by_standard_name: by(|series| series.standard_name.as_ref()),
            node: NodeFacts::of(header),
            arm_core: ArmCore::identify(&header.cpu),
            metrics: HashMap::new(),
        }
    }

    /// A user's formula may name an event by the user's label. A built-in one never takes a label for an event.
    fn input(&self, name: &str, heeds_labels: bool) -> Option<Input> {
        let name = name.to_ascii_lowercase();
        let positions =
            self.by_label.get(&name).filter(|_| heeds_labels).or(self.by_standard_name.get(&name))?;
        let Series { unit, label, kind, place, .. } = &self.header.series[positions[0]];
        Some(Input {
            unit: *unit,
            label: label.clone(),
            place_kind: place.kind,
            series: positions.clone(),
            is_counter: *kind == Kind::Counter,
        })
    }

    /// The formula with its inputs, or else the events that are missing.
    fn bind(
        &self,
        formula: Formula,
        caveat: Option<&'static str>,
        heeds_labels: bool,
    ) -> Result<Bound, Vec<String>> {
        let formula = formula.given_threads(self.node.threads_per_core);
        let metric = |name: &str| {
            self.metrics.get(&*name.to_ascii_lowercase()).filter(|_| self.input(name, heeds_labels).is_none())
        };
        let parts: Vec<&Bound> = formula.events().iter().filter_map(|name| metric(name)).collect();
        let formula = formula.inline(|name| Some(&metric(name)?.formula));
        // What a built-in part reads is never taken for a label.
        let is_of_part = |name: &String| parts.iter().any(|part| part.formula.events().contains(name));
        let input = |name: &String| self.input(name, heeds_labels && !is_of_part(name));
        let has_peak = formula.uses(Term::PeakFlops) || formula.uses(Term::PeakBandwidth);
        let nominal = (has_peak && self.header.peaks.is_none()).then_some(node::NOMINAL);
        let caveat = caveat.or(parts.iter().find_map(|part| part.caveat)).or(nominal);
        match formula.events().iter().map(input).collect::<Option<Vec<_>>>() {
            Some(inputs) if formula.counted_places().any(|at| self.moves_among_cpus(&inputs[at])) => {
                Err(formula.counted_places().map(|at| format!("{} for each CPU", inputs[at].label)).collect())
            }
            Some(inputs) if !self.knows_peaks(&formula, &inputs) => Err(vec!["peak for its place".into()]),
            Some(inputs) => Ok(Bound { inputs, caveat, of_parts: None, formula, node: self.node }),
            None => Err(formula.events().iter().filter(|name| input(name).is_none()).cloned().collect()),
        }
    }

    /// Whether the peaks that `formula` uses are known for the places of its first input.
    fn knows_peaks(&self, formula: &Formula, inputs: &[Input]) -> bool {
        let is_per_cpu =
            inputs.first().is_some_and(|it| it.place_kind == PlaceKind::Cpu && !self.moves_among_cpus(it));
        let knows_flops = is_per_cpu && self.node.flops_per_core.and(self.node.threads_per_core).is_some();
        let is_on_socket = |input: &Input| self.header.series[input.series[0]].place.socket.is_some();
        let knows_bandwidth =
            inputs.first().is_some_and(is_on_socket) && self.node.bytes_per_socket.is_some();
        (knows_flops || !formula.uses(Term::PeakFlops))
            && (knows_bandwidth || !formula.uses(Term::PeakBandwidth))
    }

    /// Whether it follows tasks from CPU to CPU, so that the number of its series says nothing.
    fn moves_among_cpus(&self, input: &Input) -> bool {
        let kinds = input.series.iter().map(|&at| self.header.series[at].place.kind);
        kinds
            .into_iter()
            .any(|kind| matches!(kind, PlaceKind::Cgroup | PlaceKind::Process | PlaceKind::Thread))
    }

    fn is_counting(&self, input: &Input) -> bool {
        input.series.iter().any(|&at| self.header.series[at].unavailable.is_none())
    }

    /// Takes the first formula whose events all count; failing that, one whose series say why not.
    fn bind_builtin(&self, metric: &Builtin) -> Option<Bound> {
        let is_known = |name: &str| {
            self.metrics.contains_key(name) || self.by_standard_name.contains_key(&name.to_ascii_lowercase())
        };
        let candidates = metric.formulas(self.arm_core).iter();
        let bound =
            candidates.filter_map(|it| self.bind(it.formula_if(is_known)?.clone(), it.caveat, false).ok());
        let whole = bound.min_by_key(|bound| !bound.inputs.iter().all(|input| self.is_counting(input)))?;
        let bind = |text| self.bind(Formula::parse(text).ok()?, whole.caveat, false).ok();
        let of_parts = metric.of_parts.filter(|_| whole.inputs.iter().all(|it| it.unit != Unit::Cgroup));
        Some(Bound { of_parts: of_parts.and_then(bind).map(Box::new), ..whole })
    }

    fn bind_custom(&self, metric: &MetricDefinition) -> (Metric, Result<Bound, String>) {
        let lacks = |events: Vec<String>| format!("the recording has no {}", events.join(", "));
        let binding = Formula::parse(&metric.formula)
            .map_err(|error| error.to_string())
            .and_then(|formula| self.bind(formula, None, true).map_err(lacks));
        (Metric::new(&metric.name, &metric.units, metric.bounds, true), binding)
    }
}
