//! One job over all its nodes: totals, a row for each node, and which nodes stand out.

mod attempt;
mod hardware;
mod part;
mod spread;

pub use attempt::{jobs_among, parts_of};
pub use hardware::Hardware;
use hwtally_model::{Labels, Quality, Window};
use hwtally_query::{Across, Digest, Inside, Note, RankRow, RegionRow, Rows, notes_on_rows, timestamp};
pub use part::{COMPARED, JobPart, NodeRow, Trend, TrendCell};
use serde::Serialize;
pub use spread::Outlier;

pub use crate::imbalance::Imbalance;
use crate::{
    findings::{Assessment, Rules},
    imbalance::imbalance,
};

const ALIGNMENT: &str =
    "Each node's time counts from its own start mark, so the nodes' clocks need not agree.";

#[derive(Debug, Serialize)]
pub struct JobReport {
    /// `None` for a run outside any job.
    pub job: Option<String>,
    pub name: String,
    pub user: Option<String>,
    pub simulated: bool,
    pub start_time: String,
    #[serde(skip)]
    pub start: hwtally_model::WallTime,
    /// The longest of its nodes' times.
    pub seconds: Option<f64>,
    pub missing_nodes: usize,
    pub labels: Labels,
    #[serde(flatten)]
    pub total: Rows,
    #[serde(flatten)]
    pub assessment: Assessment,
    pub nodes: Vec<NodeRow>,
    pub outliers: Vec<Outlier>,
    pub imbalance: Vec<Imbalance>,
    /// What its ranks counted of themselves, if they are of one run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Rows>,
    pub ranks: Vec<RankRow>,
    pub regions: Vec<RegionRow>,
    pub alignment: String,
    pub notes: Vec<Note>,
}

impl JobReport {
    /// Of a requeued job's `parts`, only those of its last attempt count. `None` if there are none.
    pub fn of(parts: Vec<JobPart>, rules: &Rules) -> Option<JobReport> {
        let (parts, attempts) = attempt::last(parts);
        let stated = parts.iter().filter_map(JobPart::stated_nodes).max().unwrap_or(0);
        let mut report = JobReport::joining(parts, stated, rules)?;
        let note = format!("The job was started {attempts} times, and only its last attempt is counted.");
        report.notes.extend((attempts > 1).then(|| note.into()));
        Some(report)
    }

    /// One run of an MPI program, which may have had only some of its job's nodes. Its ranks tell whether
    /// any are missing.
    pub fn of_run(parts: Vec<JobPart>, rules: &Rules) -> Option<JobReport> {
        let ranks = || parts.iter().flat_map(|part| &part.inside.ranks);
        let (known, all) =
            (ranks().count().max(1), ranks().filter_map(|rank| rank.of).max().unwrap_or(0) as usize);
        let stated = all.saturating_mul(parts.len()).div_ceil(known);
        let mut report = JobReport::joining(parts, stated, rules)?;
        let note = "Some ranks left no counts. Nodes meet in the working directory, or in $HWTALLY_SHARED_DIR, which they must share.";
        report.notes.extend((known < all).then(|| note.to_owned().into()));
        Some(report)
    }

    fn joining(mut parts: Vec<JobPart>, stated: usize, rules: &Rules) -> Option<JobReport> {
        parts.sort_by(|a, b| (a.host.len(), &a.host).cmp(&(b.host.len(), &b.host)));
        let first = parts.iter().min_by_key(|part| part.start)?;
        let (start, name, mut labels) = (first.start, first.name.clone(), first.labels.clone());
        labels.retain(|key, text| {
            parts.iter().all(|part| part.labels.get(key) == Some(text)) && key != Window::CGROUP_AT
        });
        let missing_nodes = stated.saturating_sub(parts.len());

        let nodes: Vec<NodeRow> = parts.iter().map(|part| part.row(start)).collect();
        let mut total =
            Digest::sum(parts.iter().map(|part| part.digest.clone().named(&part.host)), Across::Places)?;
        let lack = format!("{missing_nodes} of the job's {stated} nodes left no record");
        total.add_missing(missing_nodes, parts.len(), &lack);
        let (mut inside, mut remarks) = (Inside::default(), Vec::new());
        for part in &mut parts {
            inside.add_node(std::mem::take(&mut part.inside));
            remarks.append(&mut part.notes);
        }
        let all_ranks = inside.ranks.iter().filter_map(|rank| rank.of).max().unwrap_or(0) as usize;
        let (known_ranks, missing_ranks) = (inside.ranks.len(), all_ranks.saturating_sub(inside.ranks.len()));
        let why = format!("{missing_ranks} of the {all_ranks} ranks left no counts");
        inside.command.iter_mut().for_each(|command| command.add_missing(missing_ranks, known_ranks, &why));
        for digest in inside.regions.iter_mut().filter_map(|region| region.digest.as_mut()) {
            digest.add_missing(missing_nodes, parts.len(), "some of the job's nodes left no record");
            digest.add_missing(missing_ranks, known_ranks, &why);
        }

        let spread = nodes.iter().map(|node| node.start_offset_seconds).fold(0.0, f64::max);
        let mut report = JobReport {
            job: labels.get(Window::JOB).cloned(),
            user: labels.get(Window::USER).cloned(),
            simulated: total.header().simulated.is_some(),
            start_time: timestamp(start),
            start,
            seconds: nodes.iter().filter_map(|node| node.seconds).reduce(f64::max),
            total: total.rows(),
            assessment: Assessment::of_nodes(&Vec::from_iter(
                parts.iter().map(|it| (&*it.host, &it.assessment)),
            )),
            outliers: spread::outliers(&nodes),
            imbalance: Vec::new(),
            command: inside.command.as_ref().map(Digest::rows),
            ranks: inside.rank_rows(),
            regions: inside.region_rows(),
            alignment: format!("{ALIGNMENT} By those clocks the marks lie within {spread:.3} s."),
            notes: Vec::new(),
            name,
            missing_nodes,
            labels,
            nodes,
        };
        report.imbalance =
            imbalance(&Vec::from_iter(report.nodes.iter().map(|node| &node.rows)), &report.ranks);
        rules.add_imbalance(&mut report.assessment, &report.imbalance);
        if missing_nodes > 0 {
            report.assessment.add_missing(&lack);
        }
        remarks.append(&mut inside.notes);
        report.add_notes(remarks);
        Some(report)
    }

    fn add_notes(&mut self, mut remarks: Vec<String>) {
        remarks.sort();
        remarks.dedup();
        self.notes.extend(remarks.into_iter().map(Note::from));
        self.notes.extend(notes_on_rows("the job", [&self.total].into_iter()));
        self.notes.extend(notes_on_rows("the ranks", self.command.iter()));
        self.notes.extend(notes_on_rows("regions", self.regions.iter().map(|region| &region.rows)));
        let lacking: Vec<&str> = self
            .total
            .counters
            .iter()
            .filter(|it| it.figure.value.is_none())
            .map(|it| &*it.group.label)
            .collect();
        if !lacking.is_empty() {
            self.notes.push(Note::explaining(
                Quality::Invalid,
                &format!("{} events", lacking.len()),
                "--json says why",
            ));
        }
    }
}
