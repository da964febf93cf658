//! A verdict on every counter, and their order.

use hwtally_model::Unit;
use serde::Serialize;

use super::{
    evidence::{Association, CounterEvidence, LEAST_R, Weight},
    nature::{EventRole, Nature},
    table::{Counter, CounterColumn, Runs},
    timing::RunTimes,
};
use crate::stats::{finite, holm};

const SIGNIFICANCE: f64 = 0.05;
/// A counter is tested only if it has this many normal runs to go by.
const LEAST_NORMAL_RUNS: usize = 4;
/// A counter that always stays within this share of its usual count did not vary.
const STEADY: f64 = 0.001;
/// A hardware event is minor if its excess is under this share of the largest one's.
const MINOR: f64 = 0.05;
/// Where perf and procfs count the same thing, perf's count comes first: it is exact, and by CPU.
const PROCFS_HANDICAP: f64 = 0.03;

/// Suspects come first, in the order in which they are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It moves with run time, and is large enough to explain it.
    Likely,
    /// Far outside its normal range in the slow runs, but these are too few to rule out chance.
    Unconfirmed,
    /// It moves with run time, but is small beside other suspects.
    Minor,
    /// It shows where the time went and not why: stalls, system time, a level.
    Symptom,
    /// It moves with run time, but too few events happened to cost that much.
    TooSmall,
    FollowsTime,
    Unrelated,
    Constant,
    /// It leans one way, but no more than chance allows. From here on, counters are not cleared.
    Inconclusive,
    /// Its counts are estimates, which can hide a burst: interpolated ones only follow the time.
    Estimated,
    /// Counted in no slow run that could be used.
    NotInSlowRuns,
    TooFewRuns,
}

impl Verdict {
    pub fn is_suspect(self) -> bool {
        self <= Verdict::Symptom
    }

    pub fn is_open(self) -> bool {
        self >= Verdict::Inconclusive
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub counter: Counter,
    pub verdict: Verdict,
    /// The runs with a usable count, and how many of them are slow.
    pub runs: usize,
    pub slow_runs: usize,
    /// Pearson's correlation with run time, once the differences between nodes are out of both.
    pub r: Option<f64>,
    /// From -1 to 1: whether the slow runs lie under or over the normal ones, by more than their length explains.
    pub separation: Option<f64>,
    /// The chance of a link this clear by luck, corrected for the number of counters tested.
    pub p: Option<f64>,
    /// The slope of run time on the count, in nanoseconds per event.
    pub slope_ns: Option<f64>,
    /// The mean in normal runs.
    pub normal: Option<f64>,
    /// The mean in slow runs, each weighed by the time that it lost.
    pub slow: Option<f64>,
}

impl Finding {
    fn strength(&self) -> f64 {
        let r = self.r.unwrap_or(0.0);
        let handicap = if self.counter.unit == Unit::Os { PROCFS_HANDICAP } else { 0.0 };
        r.abs() + self.separation.unwrap_or(0.0) * r.signum() - handicap
    }
}

/// A finding whose verdict waits for the tests of all other counters.
struct Suspect {
    finding: Finding,
    nature: Nature,
    is_estimated: bool,
    link: Option<Association>,
}

fn examine(column: &CounterColumn, timing: &RunTimes) -> Suspect {
    let any_slow = timing.paces.first().is_some_and(|pace| pace.slow);
    let nature = Nature::of(column.counter.unit, &column.counter.event);
    let evidence = CounterEvidence::gather(column, nature, timing);
    let testable = evidence.counts.len() - evidence.slow >= LEAST_NORMAL_RUNS;
    let line = Some(evidence.line()).filter(|_| testable);
    let (r, normal) = (line.and_then(|line| line.r()), evidence.normal_mean());

    let steady = evidence.excess.iter().all(|excess| excess.abs() <= STEADY * normal.unwrap_or(0.0).abs());
    let tested = testable && !steady && nature.role != EventRole::Clock;
    let Weight { separation, link } = tested.then(|| evidence.weigh()).flatten().unwrap_or_default();
    let is_estimated = rests_on_estimates(column, timing);
    let verdict = if !testable {
        Verdict::TooFewRuns
    } else if nature.role == EventRole::Clock && !steady {
        Verdict::FollowsTime
    } else if any_slow && evidence.slow == 0 {
        Verdict::NotInSlowRuns
    } else if link.is_none() && is_estimated {
        Verdict::Estimated
    } else if steady {
        Verdict::Constant
    } else if link.is_none() && r.is_some_and(|r| r >= LEAST_R) {
        Verdict::FollowsTime
    } else {
        Verdict::Unrelated
    };

    let finding = Finding {
        counter: column.counter.clone(),
        verdict,
        runs: evidence.counts.len(),
        slow_runs: evidence.slow,
        r,
        separation,
        p: tested.then(|| link.map_or(1.0, |link| link.p)),
        slope_ns: line.and_then(|line| finite(line.transposed().slope()? * timing.median * 1e9)),
        normal,
        slow: evidence.slow_mean(),
    };
    Suspect { finding, nature, is_estimated, link }
}

/// Whether the count of some slow run is an estimate, or those of most runs are.
fn rests_on_estimates(column: &CounterColumn, timing: &RunTimes) -> bool {
    let estimated = || timing.paces.iter().filter(|pace| column.is_estimated(pace.run));
    estimated().any(|pace| pace.slow) || 2 * estimated().count() > timing.paces.len()
}

impl Suspect {
    fn judge(&mut self, median_seconds: f64) {
        let Some(Association { growth, stands_out, .. }) = self.link else { return };
        let confirmed = self.finding.p.is_some_and(|p| p < SIGNIFICANCE);
        self.finding.verdict = if !confirmed && !stands_out {
            Verdict::Inconclusive
        } else if !self.nature.can_explain(growth, median_seconds) {
            if self.is_estimated { Verdict::Estimated } else { Verdict::TooSmall }
        } else if self.nature.role == EventRole::Symptom || self.finding.counter.level {
            Verdict::Symptom
        } else if confirmed {
            Verdict::Likely
        } else {
            Verdict::Unconfirmed
        };
    }

    /// Cache, memory and link events cost about alike, so their numbers can be compared.
    fn hardware_growth(&self) -> Option<f64> {
        self.link.filter(|_| self.nature.max_ns.is_some() && !self.nature.os).map(|link| link.growth)
    }
}

/// Among the hardware events with `verdict`, marks those that are small beside the largest.
fn mark_minor(candidates: &mut [Suspect], verdict: Verdict) {
    let alike = candidates.iter_mut().filter(|candidate| candidate.finding.verdict == verdict);
    let sized: Vec<_> =
        alike.filter_map(|candidate| Some((candidate.hardware_growth()?, candidate))).collect();
    let largest = sized.iter().map(|&(growth, _)| growth).fold(0.0, f64::max);
    for (_, candidate) in sized.into_iter().filter(|&(growth, _)| growth < MINOR * largest) {
        candidate.finding.verdict = Verdict::Minor;
    }
}

/// By verdict, and then strongest first.
pub(super) fn rank(table: &Runs, timing: &RunTimes) -> Vec<Finding> {
    let mut candidates: Vec<_> = table.measured().map(|column| examine(column, timing)).collect();
    holm(candidates.iter_mut().filter_map(|candidate| candidate.finding.p.as_mut()));
    candidates.iter_mut().for_each(|candidate| candidate.judge(timing.median));
    mark_minor(&mut candidates, Verdict::Likely);
    mark_minor(&mut candidates, Verdict::Unconfirmed);
    let mut findings: Vec<_> = candidates.into_iter().map(|candidate| candidate.finding).collect();
    findings.sort_by(|a, b| a.verdict.cmp(&b.verdict).then(b.strength().total_cmp(&a.strength())));
    findings
}
