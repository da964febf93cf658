//! From jobs and hours to the rows of the tables.

use anyhow::Result;
use hwtally_model::{Quality, Sequence, WallTime, Window};
use hwtally_query::{By, MetricRow, Metrics, Period, Rows, Selection, Selector, Totals};
use hwtally_store::Recording;
use hwtally_studies::{
    findings::Rules,
    job::{Hardware, JobPart, JobReport, NodeRow},
};

use crate::{
    Archive, Cell, Kind, Packs, Row, Table,
    packs::{id_of, owner_of},
    schema::is_column_name,
    table::microseconds,
};

const HOUR: f64 = 3600.0;
const HOUR_NS: i64 = 3600 * 1_000_000_000;
/// What tells best how fast a node works through a job. The first that the job has is taken.
const SPEEDS: [(&str, f64); 3] = [("flops", 1e8), ("dram_bandwidth", 1e9), ("ipc", 0.0)];
/// What limits a run without any time being lost to a fault.
const NO_WASTE: &str = "memory_bound";

#[derive(Default)]
struct RowMaker(Row);

impl RowMaker {
    fn number(&mut self, name: &str, number: impl Into<Option<f64>>) -> &mut Self {
        self.0.extend(number.into().filter(|it| it.is_finite()).map(|it| (name.into(), Cell::Number(it))));
        self
    }

    fn text<'a>(&mut self, name: &str, text: impl Into<Option<&'a str>>) -> &mut Self {
        self.0.extend(text.into().map(|it| (name.into(), Cell::Text(it.into()))));
        self
    }

    fn figure(&mut self, name: &str, value: f64, quality: Quality, coverage: Option<f64>) -> &mut Self {
        self.number(name, value)
            .text(&format!("{name}_quality"), quality.name())
            .number(&format!("{name}_coverage"), coverage)
    }

    fn with_metrics(&mut self, metrics: &[MetricRow]) -> Row {
        for row in metrics.iter().filter(|row| is_column_name(&row.name)) {
            row.value.map(|value| self.figure(&row.name, value, row.quality, row.coverage));
        }
        std::mem::take(&mut self.0)
    }
}

fn comparable(rows: &Rows, metric: &str) -> Option<f64> {
    rows.metric(metric).filter(|row| row.is_comparable)?.value
}

/// The node's own meter if there is one, or else the sum of its processors', memory's and GPUs'.
fn energy(job: &JobReport) -> Option<(f64, Quality, Option<f64>)> {
    let find = |[energy, power]: [&str; 2]| {
        let of = |name, factor: Option<f64>| {
            job.total.metric(name).and_then(|row| Some((row.value? * factor?, row.quality, row.coverage)))
        };
        of(energy, Some(1.0)).or_else(|| {
            of(power, job.seconds)
                .map(|(value, quality, coverage)| (value, quality.max(Quality::Estimated), coverage))
        })
    };
    let parts =
        [["package_energy", "package_power"], ["dram_energy", "dram_power"], ["gpu_energy", "gpu_power"]];
    let add = |a: (f64, Quality, Option<f64>), b: (f64, Quality, Option<f64>)| {
        (a.0 + b.0, a.1.max(b.1), a.2.zip(b.2).map(|(a, b)| a.min(b)))
    };
    find(["node_energy", "node_power"]).or_else(|| parts.into_iter().filter_map(find).reduce(add))
}

/// The hours of all nodes' cores or GPUs, and how many of them were idle. Each is `None` unless every node tells.
fn hours(
    job: &JobReport,
    count: fn(&NodeRow) -> Option<f64>,
    busy: fn(&NodeRow) -> Option<f64>,
) -> [Option<f64>; 2] {
    let held = |node: &NodeRow| Some(count(node)? * node.seconds? / HOUR);
    let idle = |node: &NodeRow| {
        held(node).filter(|&it| it == 0.0).or_else(|| Some(held(node)? * (1.0 - busy(node)?).max(0.0)))
    };
    [job.nodes.iter().map(held).sum(), job.nodes.iter().map(idle).sum()]
}

/// The tables' rows for some jobs and hours.
#[derive(Default)]
pub struct Summaries {
    pub(crate) rows: [Vec<Row>; 3],
}

impl Summaries {
    pub fn table(&self, kind: Kind) -> Table {
        let mut table = Table::default();
        self.rows[kind as usize].iter().for_each(|row| table.push(row));
        table
    }

    /// The jobs of the user who runs this, who cannot read the tables.
    pub fn of_own_jobs(archive: &Archive, period: Period, rules: &Rules) -> Result<Summaries> {
        let (mut summaries, packs) =
            (Summaries::default(), Packs::of(archive, Some(nix::unistd::geteuid().as_raw())));
        packs.each_job(period.since.map_or(i64::MIN, |it| it.0), |parts| summaries.add_job(parts, rules))?;
        Ok(summaries)
    }

    /// Takes the parts of one job. Only its last attempt counts.
    pub fn add_job(&mut self, parts: Vec<JobPart>, rules: &Rules) {
        let Some((id, uid)) =
            parts.first().map(|part| (id_of(part).to_owned(), owner_of(part).map(f64::from)))
        else {
            return;
        };
        let Some(job) = JobReport::of(parts, rules) else { return };
        let (start, simulated) = (microseconds(job.start), f64::from(job.simulated));
        // A job that shares its CPUs holds no cores, and is charged with what it used.
        let cores = |node: &NodeRow| node.hardware.cores.or_else(|| comparable(&node.rows, "cpus_used"));
        let busy = |node: &NodeRow| match node.hardware.cores {
            Some(_) => Some(comparable(&node.rows, "utilization")? * node.hardware.threads_per_core),
            None => Some(1.0),
        };
        let [core_hours, idle_core_hours] = hours(&job, cores, busy);
        let [gpu_hours, idle_gpu_hours] = hours(
            &job,
            |node| Some(node.hardware.gpus as f64),
            |node| comparable(&node.rows, "gpu_utilization"),
        );
        let findings = &job.assessment.findings;
        let waste = findings.iter().find(|finding| finding.warning && finding.kind != NO_WASTE);
        let wasted = core_hours
            .filter(|_| job.assessment.judged > 0)
            .map(|all| all * waste.map_or(0.0, |it| it.at_stake));
        let mut row = RowMaker::default();
        row.text("job", &*id).text("user", job.user.as_deref()).number("uid", uid).text("name", &*job.name);
        row.text("account", job.labels.get(Window::ACCOUNT).map(String::as_str))
            .number("simulated", simulated);
        row.number("start", start).number("seconds", job.seconds).number("wasted_core_hours", wasted);
        row.number("nodes", (job.nodes.len() + job.missing_nodes) as f64)
            .number("missing_nodes", job.missing_nodes as f64);
        row.number("core_hours", core_hours).number("idle_core_hours", idle_core_hours);
        row.number("gpu_hours", gpu_hours).number("idle_gpu_hours", idle_gpu_hours);
        row.text("findings", &*Vec::from_iter(findings.iter().map(|it| it.kind.as_str())).join(","));
        row.text("reason", waste.map(|it| it.summary.as_str()))
            .text("reason_quality", waste.map(|it| it.quality.name()));
        energy(&job).map(|(value, quality, coverage)| row.figure("energy", value, quality, coverage));
        self.rows[Kind::Jobs as usize].push(row.with_metrics(&job.total.metrics));

        let has = |(metric, least): &(&str, f64)| {
            job.nodes.iter().any(|node| comparable(&node.rows, metric) > Some(*least))
        };
        let speed = SPEEDS.into_iter().find(has).map(|(metric, _)| metric);
        for node in &job.nodes {
            row.text("job", &*id).number("uid", uid).number("job_start", start).text("host", &*node.host);
            row.text("model", &*node.hardware.model).number("start", start).number("seconds", node.seconds);
            row.number("cores", node.hardware.cores).number("temperature", node.hardware.temperature);
            row.text("speed_metric", speed).number("speed", speed.and_then(|it| comparable(&node.rows, it)));
            row.number("clock", comparable(&node.rows, "frequency")).number("simulated", simulated);
            self.rows[Kind::JobNodes as usize].push(row.with_metrics(&node.rows.metrics));
        }
    }

    /// Adds the hour that follows the sample `first`, and gives the sample at which it ends. Gives `None` if there
    /// is none, or if it `must_be_over` and is not.
    pub fn add_hour(
        &mut self,
        recording: &Recording,
        first: Sequence,
        must_be_over: bool,
    ) -> Result<Option<Sequence>> {
        let mut samples = recording.samples(first..);
        let mut next = || samples.advance().map(|it| it.map(|(_, sample)| (sample.sequence, sample.wall)));
        let (Some((first, _)), Some((second, time)), Some(span)) = (next()?, next()?, recording.span())
        else {
            return Ok(None);
        };
        let hour = (time.0 - 1).div_euclid(HOUR_NS) * HOUR_NS;
        let until =
            Selector::Period(Period { since: None, until: Some(WallTime(hour.saturating_add(HOUR_NS))) });
        let last = Selection::of(recording, &until).map_or(second, |it| second.max(*it.samples().end()));
        if must_be_over && last >= span.last {
            return Ok(None);
        }
        let totals = Totals::of(recording, &Selection::of(recording, &Selector::Samples(first, last))?)?;
        let (header, hardware, mut row) = (totals.header(), Hardware::of(&totals), RowMaker::default());
        row.text("host", &*header.host)
            .text("model", &*hardware.model)
            .number("simulated", f64::from(header.simulated.is_some()));
        row.number("start", microseconds(WallTime(hour))).number("seconds", totals.seconds());
        row.number("temperature", hardware.temperature)
            .number("channels", Hardware::channels(&totals).map(|it| it as f64));
        self.rows[Kind::NodeHours as usize]
            .push(row.with_metrics(&Metrics::new(header, By::Node).evaluate(&totals)));
        Ok(Some(last))
    }
}
