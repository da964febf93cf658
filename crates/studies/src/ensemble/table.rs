//! The table that both studies work on: a row for each run, a column for each event summed over the node.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::{Hash, Hasher},
    path::PathBuf,
};

use hwtally_model::{Dimension, EventId, Kind, Labels, Unit, Values, Window};
use hwtally_query::{Group, MetricRow};
use serde::Serialize;

/// One window.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Run {
    pub host: String,
    pub id: u64,
    /// The recording or log that holds it.
    pub source: String,
    #[serde(skip)]
    pub name: String,
    /// Its `trial` label, or else how many windows of its name came before it in its source.
    pub trial: u64,
    pub seconds: f64,
    pub labels: Labels,
    #[serde(skip)]
    pub values: Values,
    #[serde(skip)]
    pub origin: Option<RunOrigin>,
}

/// Where the counts of a run can be read again.
#[derive(Clone, Debug, PartialEq)]
pub struct RunOrigin {
    pub(super) recording: PathBuf,
    pub(super) window: Window,
}

/// Why a window is in no statistic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Apart {
    Failed,
    Warmup,
    /// Still open, abandoned or expired.
    Unfinished,
    /// No time passed, or the node rebooted.
    Untimed,
    /// A mark was held up, so the window is longer than the run.
    Late,
}

/// A window or a logged call, before its counts are read.
pub(super) struct ListedRun {
    pub run: Run,
    pub apart: Option<Apart>,
    pub within_failed_run: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SetApart {
    pub reason: Apart,
    pub host: String,
    pub id: u64,
    pub name: String,
    /// It failed, or its program died inside it.
    #[serde(skip)]
    pub has_crashed: bool,
}

impl SetApart {
    /// As in `2 failed, 20 warm-up runs`.
    pub fn in_words(windows: &[SetApart]) -> String {
        let phrase = |(reason, windows): (Apart, Vec<()>)| {
            let what = match reason {
                Apart::Failed => "failed",
                Apart::Warmup => "warm-up",
                Apart::Unfinished => "unfinished",
                Apart::Untimed => "untimed",
                Apart::Late => "late-marked",
            };
            format!("{} {what}", windows.len())
        };
        let phrases: Vec<_> =
            gather(windows.iter().map(|window| (window.reason, ()))).into_iter().map(phrase).collect();
        format!("{} {}", phrases.join(", "), if windows.len() == 1 { "run" } else { "runs" })
    }
}

/// What a column holds. Two are equal if they are of the same event, whatever each is labelled: they have one
/// id, or the catalog gives their ids one name, as it does for an event that CPU models encode differently.
#[derive(Clone, Debug, Serialize)]
pub struct Counter {
    pub unit: Unit,
    /// The catalog's name for the event, or else its label.
    pub event: String,
    pub event_id: EventId,
    /// Whether `event` is the catalog's name.
    #[serde(skip)]
    pub is_standard: bool,
    #[serde(rename = "units")]
    pub dimension: Dimension,
    /// A mean level, such as a temperature, and not a total.
    #[serde(skip)]
    pub level: bool,
}

impl Counter {
    /// A count that its name identifies.
    pub fn events(unit: Unit, event: &str) -> Counter {
        let event_id = EventId::new(unit, event);
        Counter {
            unit,
            event: event.into(),
            event_id,
            is_standard: true,
            dimension: Dimension::Count,
            level: false,
        }
    }

    pub(super) fn of_metric(row: &MetricRow) -> Counter {
        let dimension = row.units.as_str().into();
        Counter {
            dimension,
            level: !row.grows_with_time,
            ..Counter::events(Unit::named(MetricRow::UNIT).unwrap_or(Unit::Core), &row.name)
        }
    }

    pub fn is_metric(&self) -> bool {
        self.unit.name() == MetricRow::UNIT
    }

    pub(super) fn of(group: &Group) -> Counter {
        let (event, event_id) = (group.name().into(), group.event.clone());
        Counter {
            unit: group.unit,
            event,
            event_id,
            is_standard: group.standard_name.is_some(),
            dimension: group.dimension,
            level: group.kind == Kind::Gauge,
        }
    }

    fn identity(&self) -> (Unit, &str, Dimension) {
        (self.unit, if self.is_standard { &self.event } else { self.event_id.as_str() }, self.dimension)
    }
}

impl PartialEq for Counter {
    fn eq(&self, other: &Counter) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Counter {}

impl Hash for Counter {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

/// A note on the names that stand for more than one event among `counters`.
pub(crate) fn note_on_namesakes<'a>(counters: impl IntoIterator<Item = &'a Counter>) -> Option<String> {
    let ids =
        gather(counters.into_iter().map(|counter| ((counter.unit, &*counter.event), counter.identity().1)));
    let shared = ids.into_iter().filter(|(_, ids)| ids.iter().any(|id| *id != ids[0]));
    let names: Vec<_> = shared.map(|((_, name), _)| name).collect();
    (!names.is_empty())
        .then(|| format!("Not the same event in every run, and so kept apart: {}.", names.join(", ")))
}

/// What one run says of one counter.
#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    Exact(f64),
    Estimated(f64),
    /// Partial or invalid, for this reason.
    Unusable(String),
}

#[derive(Debug)]
pub(crate) struct CounterColumn {
    pub counter: Counter,
    /// NaN, or past the end, where a run has no usable value.
    values: Vec<f64>,
    /// The runs whose value is an estimate, in order.
    estimated: Vec<usize>,
    unusable: BTreeMap<String, usize>,
}

impl CounterColumn {
    pub fn is_estimated(&self, run: usize) -> bool {
        self.estimated.binary_search(&run).is_ok()
    }

    pub fn get(&self, run: usize) -> Option<f64> {
        self.values.get(run).copied().filter(|value| value.is_finite())
    }
}

/// Each setting of the nodes, with every value that it had.
pub type Environment = BTreeMap<String, BTreeSet<String>>;

#[derive(Debug, Default)]
pub struct Runs {
    pub(crate) runs: Vec<Run>,
    pub(crate) columns: Vec<CounterColumn>,
    places: HashMap<Counter, usize>,
    pub set_apart: Vec<SetApart>,
    pub environment: Environment,
    pub simulated: bool,
    /// Files of some recording are missing or damaged, so runs may be too.
    pub has_holes: bool,
    pub notes: Vec<String>,
}

impl Runs {
    /// The place of the column for `counter`, which is added if it is new.
    pub fn column(&mut self, counter: &Counter) -> usize {
        *self.places.entry(counter.clone()).or_insert_with(|| {
            let counter = counter.clone();
            self.columns.push(CounterColumn {
                counter,
                values: Vec::new(),
                estimated: Vec::new(),
                unusable: BTreeMap::new(),
            });
            self.columns.len() - 1
        })
    }

    pub(crate) fn find(&self, counter: &Counter) -> Option<&CounterColumn> {
        self.places.get(counter).map(|&place| &self.columns[place])
    }

    /// Adds a run of positive length, with readings for places that [`Runs::column`] gave.
    pub fn push(&mut self, run: Run, readings: impl IntoIterator<Item = (usize, Reading)>) {
        for (place, reading) in readings {
            let column = &mut self.columns[place];
            column.estimated.extend(matches!(reading, Reading::Estimated(_)).then_some(self.runs.len()));
            match reading {
                Reading::Exact(value) | Reading::Estimated(value) => {
                    column.values.resize(self.runs.len(), f64::NAN);
                    column.values.push(value);
                }
                Reading::Unusable(reason) => *column.unusable.entry(reason).or_default() += 1,
            }
        }
        self.runs.push(run);
    }

    pub(super) fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// The columns that have a usable value in some run.
    pub(crate) fn measured(&self) -> impl Iterator<Item = &CounterColumn> {
        self.columns.iter().filter(|column| !column.values.is_empty())
    }

    /// The notes, and then which counts were left out or are estimates.
    pub(crate) fn caveats(&self) -> Vec<String> {
        let mut events_by_fate: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for CounterColumn { counter, values, estimated, unusable } in &self.columns {
            let mut add = |fate| events_by_fate.entry(fate).or_default().push(&counter.event);
            let total = self.runs.len();
            if values.is_empty() {
                add("No run has a usable count of these, and `hwtally report` says why".into());
            } else if let Some((reason, _)) = unusable.iter().max_by_key(|&(_, runs)| runs) {
                let runs: usize = unusable.values().sum();
                let chiefly = if unusable.len() > 1 { "chiefly: " } else { "" };
                add(format!("Counts are left out in {runs} of {total} runs ({chiefly}{reason})"));
            }
            if let estimated @ 1.. = estimated.len() {
                add(format!("Counts are estimates in {estimated} of {total} runs"));
            }
        }
        let namesakes = note_on_namesakes(self.measured().map(|column| &column.counter));
        let fates =
            events_by_fate.into_iter().map(|(fate, events)| format!("{fate}: {}.", events.join(", ")));
        self.notes.iter().cloned().chain(namesakes).chain(fates).collect()
    }
}

/// Labels that number or name single runs, and so never make runs unlike.
pub(crate) fn is_bookkeeping(label: &str) -> bool {
    [Window::TRIAL, "repeat", "set", Window::JOB, Window::JOB_WINDOW, Window::CGROUP].contains(&label)
}

/// The labels of `run` that are among `keys`.
pub(crate) fn labels_among(run: &Run, keys: &[String]) -> Labels {
    keys.iter().filter_map(|key| Some((key.clone(), run.labels.get(key)?.clone()))).collect()
}

/// Every value that each label has among `runs`, but for bookkeeping.
pub(crate) fn label_values<'a>(
    runs: impl IntoIterator<Item = &'a Run>,
) -> BTreeMap<&'a str, BTreeSet<&'a str>> {
    let mut values: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (key, value) in runs.into_iter().flat_map(|run| &run.labels).filter(|(key, _)| !is_bookkeeping(key)) {
        values.entry(key.as_str()).or_default().insert(value.as_str());
    }
    values
}

/// The values of `pairs`, gathered by key.
pub(crate) fn gather<K: Ord, V>(pairs: impl IntoIterator<Item = (K, V)>) -> BTreeMap<K, Vec<V>> {
    let mut gathered: BTreeMap<K, Vec<V>> = BTreeMap::new();
    for (key, value) in pairs {
        gathered.entry(key).or_default().push(value);
    }
    gathered
}
