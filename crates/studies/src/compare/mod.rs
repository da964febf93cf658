//! What changed between two sets of runs.

mod gate;
mod ratio;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use hwtally_model::Labels;
use serde::Serialize;

pub use gate::{Gate, Limit};
pub use ratio::{Ratio, Verdict};

use crate::{
    ensemble::{
        Counter, Run, Runs, SetApart, Settings,
        table::{gather, label_values, labels_among, note_on_namesakes},
    },
    stats::median,
};

/// The names under which energy is given, and the events that count it.
const ENERGY: [(&str, &str); 2] = [("package_energy", "PKG_ENERGY"), ("dram_energy", "DRAM_ENERGY")];

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub simulated: bool,
    pub windows: Vec<Compared>,
    pub environment_changes: Vec<SettingChange>,
    /// False if a side is only logs, which say nothing of their node.
    pub environments_compared: bool,
    pub set_apart: BTreeMap<&'static str, Vec<SetApart>>,
    /// The names of which a larger share of the runs crashed in B than in A.
    pub crashes: Vec<Crashes>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Crashes {
    pub name: String,
    /// In A and in B.
    pub crashed: [usize; 2],
    pub runs: [usize; 2],
}

/// A name that A lacks is set against all of A's runs.
fn crashes(a: &Runs, b: &Runs) -> Vec<Crashes> {
    let count = |side: &Runs, name: Option<&str>| {
        let is_named = |own: &str| name.is_none_or(|name| name == own);
        let crashed = side.set_apart.iter().filter(|run| run.has_crashed && is_named(&run.name)).count();
        (crashed, crashed + side.runs.iter().filter(|run| is_named(&run.name)).count())
    };
    let names: BTreeSet<&str> =
        b.set_apart.iter().filter(|run| run.has_crashed).map(|run| &*run.name).collect();
    let of_name = |name: &str| {
        let in_a = Some(count(a, Some(name))).filter(|(_, runs)| *runs > 0).unwrap_or_else(|| count(a, None));
        let in_b = count(b, Some(name));
        (in_b.0 * in_a.1 > in_a.0 * in_b.1).then(|| Crashes {
            name: name.into(),
            crashed: [in_a.0, in_b.0],
            runs: [in_a.1, in_b.1],
        })
    };
    names.into_iter().filter_map(of_name).collect()
}

/// The runs of one window name and label group.
#[derive(Debug, Serialize)]
pub struct Compared {
    pub name: String,
    pub labels: Labels,
    pub seconds: Ratio,
    /// The runs of A and of B that are over 10% slower than their side's median. Rare ones hardly move a mean.
    pub slow_runs: [usize; 2],
    pub energy: BTreeMap<&'static str, Ratio>,
    pub values: BTreeMap<String, Ratio>,
    /// Both have the greatest significant change first.
    pub metrics: Vec<ComparedCounter>,
    pub counters: Vec<ComparedCounter>,
    /// The times of each side, fastest first.
    #[serde(skip)]
    pub sorted: [Vec<f64>; 2],
}

#[derive(Debug, Serialize)]
pub struct ComparedCounter {
    #[serde(flatten)]
    pub counter: Counter,
    #[serde(flatten)]
    pub ratio: Ratio,
}

/// A setting or a label that is not the same on both sides.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct SettingChange {
    pub key: String,
    pub a: Option<String>,
    pub b: Option<String>,
}

/// Some runs of one table.
struct Side<'a> {
    table: &'a Runs,
    members: Vec<usize>,
}

impl<'a> Side<'a> {
    fn runs(&self) -> impl Iterator<Item = &'a Run> {
        self.members.iter().map(|&at| &self.table.runs[at])
    }

    fn counts(&self, counter: &Counter) -> Vec<f64> {
        let Some(column) = self.table.find(counter) else { return Vec::new() };
        self.members.iter().filter_map(|&at| column.get(at)).collect()
    }
}

/// Splits the runs of both sides by `key`.
fn split<'a, K: Ord>(sides: &[Side<'a>; 2], key: impl Fn(&Run) -> K) -> BTreeMap<K, [Side<'a>; 2]> {
    let mut parts = BTreeMap::new();
    for (which, side) in sides.iter().enumerate() {
        for (key, members) in gather(side.members.iter().map(|&at| (key(&side.table.runs[at]), at))) {
            let empty = || sides.each_ref().map(|side| Side { table: side.table, members: Vec::new() });
            parts.entry(key).or_insert_with(empty)[which].members = members;
        }
    }
    parts
}

impl Comparison {
    /// Runs are grouped by name and by their labels, except those in `ignored`. A label that differs in every run
    /// makes groups only if it is among `forced`.
    pub fn of(a: &Runs, b: &Runs, ignored: &[String], forced: &[String]) -> Comparison {
        let sides = [a, b].map(|table| Side { table, members: (0..table.runs.len()).collect() });
        let environments_compared = !a.environment.is_empty() && !b.environment.is_empty();
        let mut changes = match environments_compared {
            true => changes_between("", &a.environment, &b.environment),
            false => Vec::new(),
        };
        let mut names = split(&sides, |run| run.name.clone());
        let lone = |which: usize| names.iter().find(|(_, sides)| sides[1 - which].members.is_empty());
        if let (2, Some((in_a, _)), Some((in_b, _))) = (names.len(), lone(0), lone(1)) {
            // As when `./old` is set against `./new`.
            changes.push(SettingChange {
                key: "window".into(),
                a: Some(in_a.clone()),
                b: Some(in_b.clone()),
            });
            names = BTreeMap::from([(in_a.clone(), sides)]);
        }
        let mut all = Vec::new();
        for (name, sides) in names {
            let (keys, changed) = sort_labels(&sides, ignored, forced);
            let new: Vec<_> = changed.into_iter().filter(|change| !changes.contains(change)).collect();
            changes.extend(new);
            let groups = split(&sides, |run| labels_among(run, &keys));
            let mut groups: Vec<_> = groups.into_iter().collect();
            // In the order of the sweep, and not with 10 before 2.
            groups.sort_by_key(|(_, sides)| {
                sides.each_ref().map(|side| *side.members.first().unwrap_or(&usize::MAX))
            });
            all.extend(groups.into_iter().map(|(labels, sides)| (name.clone(), labels, sides)));
        }
        let risk = ratio::SIGNIFICANCE / all.len() as f64;
        let windows =
            all.into_iter().map(|(name, labels, sides)| Compared::of(&name, labels, &sides, risk)).collect();
        let mut notes = notes_by_side(&a.caveats(), &b.caveats());
        notes.extend(note_on_namesakes(a.measured().chain(b.measured()).map(|column| &column.counter)));
        Comparison {
            simulated: a.simulated || b.simulated,
            windows,
            environment_changes: changes,
            environments_compared,
            set_apart: BTreeMap::from([("a", a.set_apart.clone()), ("b", b.set_apart.clone())]),
            crashes: crashes(a, b),
            notes,
        }
    }
}

/// Each note once, after the sides that it holds for.
fn notes_by_side(a: &[String], b: &[String]) -> Vec<String> {
    let of_a = a.iter().map(|note| format!("{}: {note}", if b.contains(note) { "A and B" } else { "A" }));
    of_a.chain(b.iter().filter(|note| !a.contains(note)).map(|note| format!("B: {note}"))).collect()
}

/// Tells the labels that group runs from those that tell the sides apart, like `pages=4k` against
/// `pages=2m`: these have no value in common and at most one on each side.
fn sort_labels(
    sides: &[Side; 2],
    ignored: &[String],
    forced: &[String],
) -> (Vec<String>, Vec<SettingChange>) {
    let [mut a, mut b] = sides.each_ref().map(|side| label_values(side.runs()));
    let keys: BTreeSet<_> = a.keys().chain(b.keys()).copied().collect();
    let both_ran = sides.iter().all(|side| !side.members.is_empty());
    let groups = |key: &&str| {
        let count = |side: &BTreeMap<&str, BTreeSet<&str>>| side.get(key).map_or(0, BTreeSet::len);
        !both_ran || count(&a) > 1 || count(&b) > 1 || a.get(key) == b.get(key)
    };
    let mut grouping: Vec<_> = keys.into_iter().filter(groups).collect();
    for side in [&mut a, &mut b] {
        side.retain(|key, _| !grouping.contains(key));
    }
    grouping.retain(|key| {
        !ignored.iter().any(|ignored| ignored == key)
            && (forced.iter().any(|forced| forced == key) || !numbers_runs(sides, key))
    });
    (grouping.into_iter().map(String::from).collect(), changes_between("label.", &a, &b))
}

/// Whether no two runs of a side have the same value of this label, as with `step=N`.
fn numbers_runs(sides: &[Side; 2], key: &str) -> bool {
    let is_unique = |side: &Side| {
        let mut seen = HashSet::new();
        side.runs().filter_map(|run| run.labels.get(key)).all(|value| seen.insert(value))
    };
    sides.iter().all(is_unique)
        && sides.iter().any(|side| side.runs().filter(|run| run.labels.contains_key(key)).count() > 1)
}

fn changes_between<T: Ord + AsRef<str>>(
    prefix: &str,
    a: &BTreeMap<T, BTreeSet<T>>,
    b: &BTreeMap<T, BTreeSet<T>>,
) -> Vec<SettingChange> {
    let joined = |values: &BTreeSet<T>| values.iter().map(T::as_ref).collect::<Vec<_>>().join(" | ");
    let keys: BTreeSet<_> = a.keys().chain(b.keys()).filter(|&key| a.get(key) != b.get(key)).collect();
    let change = |key: &T| SettingChange {
        key: format!("{prefix}{}", key.as_ref()),
        a: a.get(key).map(joined),
        b: b.get(key).map(joined),
    };
    keys.into_iter().map(change).collect()
}

impl Compared {
    /// Half of the `risk` of a false alarm goes to the time, and all other ratios share the rest.
    fn of(name: &str, labels: Labels, sides: &[Side; 2], risk: f64) -> Compared {
        let [a, b] = sides;
        let keys: BTreeSet<_> = a.runs().chain(b.runs()).flat_map(|run| run.values.keys()).collect();
        let in_a: HashSet<_> = a.table.measured().map(|column| &column.counter).collect();
        let only_in_b = b.table.measured().filter(|column| !in_a.contains(&column.counter));
        let columns: Vec<_> = a.table.measured().chain(only_in_b).map(|column| &column.counter).collect();
        let small_risk = risk / 2.0 / (keys.len() + columns.len()) as f64;
        let times = sides.each_ref().map(|side| Vec::from_iter(side.runs().map(|run| run.seconds)));
        let sorted = times.clone().map(|mut seconds| {
            seconds.sort_by(f64::total_cmp);
            seconds
        });
        let attached = |key: &String| {
            let values =
                |side: &Side| side.runs().filter_map(|run| run.values.get(key).copied()).collect::<Vec<_>>();
            (key.clone(), Ratio::of(&values(a), &values(b), small_risk))
        };
        let (mut energy, mut counters) = (BTreeMap::new(), Vec::new());
        for counter in columns {
            let ratio = Ratio::of(&a.counts(counter), &b.counts(counter), small_risk);
            match ENERGY.iter().find(|(_, event)| counter.is_standard && *event == counter.event) {
                Some(&(metric, _)) => drop(energy.insert(metric, ratio)),
                None if counter.is_metric() && ENERGY.iter().any(|(metric, _)| *metric == counter.event) => {}
                None => counters.push(ComparedCounter { counter: counter.clone(), ratio }),
            }
        }
        // The second sort is stable, so what never counted ends up last.
        counters.sort_by_key(|counter| counter.ratio.a == Some(0.0) && counter.ratio.b == Some(0.0));
        counters.sort_by(|x, y| y.ratio.clear_change().total_cmp(&x.ratio.clear_change()));
        let slow_runs = sorted.each_ref().map(|seconds| {
            let limit = median(seconds).unwrap_or(0.0) * (1.0 + Settings::default().slow);
            seconds.iter().filter(|&&time| time > limit).count()
        });
        let (metrics, counters) = counters.into_iter().partition(|it| it.counter.is_metric());
        Compared {
            metrics,
            name: name.into(),
            labels,
            seconds: Ratio::of(&times[0], &times[1], risk / 2.0),
            slow_runs,
            energy,
            values: keys.into_iter().map(attached).collect(),
            counters,
            sorted,
        }
    }
}
