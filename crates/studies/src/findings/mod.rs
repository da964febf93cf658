//! What limits a run, and what to do about it. [`Rules`] are tried on each phase of the run.

mod advice;
mod judge;
mod phase;
mod rules;
mod span;

use hwtally_model::{Quality, Sequence};
use hwtally_query::{By, Error, Report, Selection, Totals};
use hwtally_store::Recording;
pub(crate) use phase::Cores;
pub use phase::Evidence;
pub use rules::{Rules, RulesError};
use serde::{Deserialize, Serialize};

use self::judge::Judge;
use crate::imbalance::imbalance;

/// How many phases a run is cut into.
const PHASES: u64 = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: String,
    pub summary: String,
    /// Over the phases in which the rule held.
    pub evidence: Vec<Evidence>,
    pub advice: String,
    /// The worst of the evidence's.
    pub quality: Quality,
    pub reason: Option<String>,
    /// False for what is no fault, such as running at the peak.
    pub warning: bool,
    /// The share of the time in which the rule held.
    pub during: f64,
    /// Roughly the share of the time that it cost.
    pub at_stake: f64,
}

/// A kind of finding for which the counts were lacking.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unjudged {
    pub kind: String,
    /// The profile that has its events, unless that was tried or the node cannot count them.
    pub profile: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Assessment {
    /// Warnings first, and the most time at stake first.
    pub findings: Vec<Finding>,
    pub unjudged: Vec<Unjudged>,
    /// How many kinds were looked for. It is 0 for a run that is too short to judge.
    pub judged: usize,
    /// Some nodes of the job were not judged.
    #[serde(skip)]
    pub is_partial: bool,
}

impl Assessment {
    fn rank(&mut self) {
        self.findings.sort_by(|a, b| b.warning.cmp(&a.warning).then(b.at_stake.total_cmp(&a.at_stake)));
    }

    /// Marks what was found as of only some nodes.
    pub(crate) fn add_missing(&mut self, why: &str) {
        self.is_partial = true;
        for finding in &mut self.findings {
            (finding.quality, finding.reason) = (Quality::Partial, Some(why.into()));
        }
    }

    /// That of a job, from each node's. A finding takes its evidence from the node on which it cost most.
    pub fn of_nodes(nodes: &[(&str, &Assessment)]) -> Assessment {
        let mut all = Assessment {
            judged: nodes.iter().map(|(_, it)| it.judged).max().unwrap_or(0),
            ..Assessment::default()
        };
        let found =
            nodes.iter().flat_map(|&(host, node)| node.findings.iter().map(move |it| (&it.kind, (host, it))));
        for alike in crate::ensemble::table::gather(found).into_values() {
            let Some(&(host, worst)) = alike.iter().max_by(|a, b| a.1.at_stake.total_cmp(&b.1.at_stake))
            else {
                continue;
            };
            let summary = match (alike.len(), nodes.len()) {
                (_, 1) => worst.summary.clone(),
                (1, _) => format!("{} on {host}", worst.summary),
                (some, all) => format!("{} on {some} of {all} nodes, most on {host}", worst.summary),
            };
            let at_stake = alike.iter().map(|(_, it)| it.at_stake).sum::<f64>() / nodes.len() as f64;
            all.findings.push(Finding { summary, at_stake, ..worst.clone() });
        }
        for unjudged in nodes.iter().flat_map(|(_, node)| &node.unjudged) {
            if all.unjudged.iter().all(|known| known.kind != unjudged.kind) {
                all.unjudged.push(unjudged.clone());
            }
        }
        all.rank();
        all
    }
}

/// A report, with the findings that open it.
#[derive(Clone, Debug, Serialize)]
pub struct AssessedReport {
    #[serde(flatten)]
    pub report: Report,
    #[serde(flatten)]
    pub assessment: Assessment,
}

impl AssessedReport {
    /// Also gives the totals of `selection`. Calls `progress` with each sample that it reaches.
    pub fn of(
        recording: &Recording,
        selection: &Selection,
        by: By,
        rules: &Rules,
        progress: impl FnMut(Sequence),
    ) -> Result<(AssessedReport, Totals), Error> {
        let mut judge = Judge::new(rules);
        let totals = Totals::by_stretches(recording, selection, PHASES, progress, |it| judge.add(it))?;
        let report = Report::of_totals(recording, selection, &totals, by)?;
        let mut assessment = judge.finish(&totals);
        rules.add_imbalance(&mut assessment, &imbalance(&[], &report.ranks));
        Ok((AssessedReport { report, assessment }, totals))
    }
}
