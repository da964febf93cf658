//! The result of the study, put together from its parts.

use serde::Serialize;

use super::{
    findings::{self, Finding},
    pair::Pair,
    plots::Plots,
    read::{Choice, ReadError},
    table::{Run, Runs, SetApart, label_values},
    timing::{HostTimes, LabelGroup, Pace, RUNS_FOR_A_MEDIAN, RunTimes, Settings, TrialTimes},
};
use crate::stats::Summary;

#[derive(Clone, Debug, Serialize)]
pub struct SlowRun {
    #[serde(flatten)]
    pub run: Run,
    pub scaled_seconds: f64,
    /// The share by which it is over the median.
    pub over: f64,
    /// The events by which the OS disturbed it. If there are any, it is no evidence against the hardware.
    pub disturbed_by: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Ensemble {
    pub window: String,
    pub simulated: bool,
    pub runs: usize,
    pub median_seconds: f64,
    pub slow_above: f64,
    pub seconds: Summary,
    /// Slowest first.
    pub slow: Vec<SlowRun>,
    /// Strongest first.
    pub suspects: Vec<Finding>,
    pub ruled_out: Vec<Finding>,
    pub undecided: Vec<Finding>,
    pub nodes: Vec<HostTimes>,
    pub trials: Vec<TrialTimes>,
    pub groups: Vec<LabelGroup>,
    pub pair: Option<Pair>,
    pub set_apart: Vec<SetApart>,
    pub notes: Vec<String>,
    #[serde(skip)]
    pub plots: Plots,
}

impl Ensemble {
    /// `None` if the table has no runs. The pair is chosen; [`Ensemble::count_pair`] reads its counts.
    pub fn of(table: &Runs, settings: &Settings) -> Option<Ensemble> {
        let (runs, timing) = (&table.runs, RunTimes::of(table, settings)?);
        let slow_run = |pace: &Pace| SlowRun {
            run: runs[pace.run].clone(),
            scaled_seconds: timing.scaled(pace),
            over: pace.ratio - 1.0,
            disturbed_by: pace.disturbed_by.clone(),
        };
        let nodes = timing.nodes(runs, settings.slow);
        let (suspects, others): (Vec<_>, Vec<_>) =
            findings::rank(table, &timing).into_iter().partition(|finding| finding.verdict.is_suspect());
        let (undecided, ruled_out) = others.into_iter().partition(|finding| finding.verdict.is_open());
        Some(Ensemble {
            window: runs.first()?.name.clone(),
            simulated: table.simulated,
            runs: runs.len(),
            median_seconds: timing.median,
            slow_above: settings.slow,
            seconds: Summary::of(&runs.iter().map(|run| run.seconds).collect::<Vec<_>>())?,
            slow: timing.paces.iter().take_while(|pace| pace.slow).map(slow_run).collect(),
            trials: timing.trials(runs),
            groups: timing.groups(runs),
            pair: Pair::choose(table, &timing, suspects.first()),
            set_apart: table.set_apart.clone(),
            notes: cautions(table, &nodes, settings).into_iter().chain(table.caveats()).collect(),
            plots: Plots::of(table, &timing, &suspects),
            nodes,
            suspects,
            ruled_out,
            undecided,
        })
    }

    /// Reads the pair again, to give its first suspects by physical core, CHA and channel.
    pub fn count_pair(&mut self, choice: &Choice) -> Result<(), ReadError> {
        let others: Vec<_> = self.undecided.iter().chain(&self.ruled_out).collect();
        self.pair.as_mut().map_or(Ok(()), |pair| pair.count(&self.suspects, &others, choice))
    }
}

/// What may make the slow tail mean less than it seems to.
fn cautions(table: &Runs, nodes: &[HostTimes], settings: &Settings) -> Vec<String> {
    let labels = label_values(&table.runs);
    let mixed = labels.iter().filter(|(key, values)| {
        (2..table.runs.len()).contains(&values.len()) && !settings.by.iter().any(|by| by == *key)
    });
    let mut notes: Vec<_> = mixed
        .map(|(key, values)| {
            format!(
                "The runs have {} values of the label {key} and are taken as alike. If they are not, add --by {key}.",
                values.len()
            )
        })
        .collect();
    let unscaled = nodes.iter().filter(|node| node.factor.is_none()).count();
    if unscaled > 0 && nodes.len() > 1 {
        notes.push(format!(
            "{unscaled} of {} hosts have fewer than {RUNS_FOR_A_MEDIAN} runs, so their times are not scaled: \
             a slow run there may be a slow node.",
            nodes.len()
        ));
    }
    let unknown = settings.by.iter().filter(|by| !table.runs.iter().any(|run| run.labels.contains_key(*by)));
    notes.extend(unknown.map(|by| format!("No run has the label {by}, so --by {by} does nothing.")));
    notes
}
