//! What one node knows of a job. It stands alone, so it can travel to where the job is put together.

use std::io::{self, Read, Write};

use hwtally_model::{Backend, Labels, Quality, WallTime, Window, WindowState};
use hwtally_query::{
    By, Digest, Error, Inside, Metrics, Rows, Scope, Selection, Selector, Totals, WindowRows, damage_note,
};
use hwtally_store::Recording;
use serde::{Deserialize, Serialize};

use super::Hardware;
use crate::findings::{Assessment, Rules};

/// How many steps a node's time is divided into for the heat map.
const STEPS: u64 = 48;
/// The metrics that have a trend besides those by which nodes are compared.
#[rustfmt::skip]
const EXPORTED: [&str; 10] = [
    "double_flops", "single_flops", "dram_power", "fabric_receive_bandwidth", "ethernet_send_bandwidth",
    "ethernet_receive_bandwidth", "lustre_read_bandwidth", "lustre_write_bandwidth", "nfs_read_bandwidth", "nfs_write_bandwidth",
];

/// The metrics by which nodes are compared, the most telling first.
pub const COMPARED: [&str; 10] = [
    "flops",
    "dram_bandwidth",
    "utilization",
    "cpus_used",
    "ipc",
    "frequency",
    "gpu_utilization",
    "package_power",
    "memory_used",
    "fabric_send_bandwidth",
];

#[derive(Debug, Serialize)]
pub struct NodeRow {
    pub host: String,
    pub seconds: Option<f64>,
    /// How much later than the first node's its start mark was, by the two wall clocks.
    pub start_offset_seconds: f64,
    pub scope: Scope,
    #[serde(flatten)]
    pub rows: Rows,
    #[serde(skip)]
    pub trends: Vec<Trend>,
    #[serde(skip)]
    pub hardware: Hardware,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobPart {
    pub host: String,
    pub name: String,
    pub labels: Labels,
    pub start: WallTime,
    pub seconds: Option<f64>,
    pub scope: Scope,
    pub hardware: Hardware,
    pub digest: Digest,
    pub inside: Inside,
    pub trends: Vec<Trend>,
    pub assessment: Assessment,
    pub notes: Vec<String>,
}

/// One metric of one node through time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trend {
    pub metric: String,
    pub units: String,
    pub cells: Vec<TrendCell>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TrendCell {
    /// Seconds since the node's start mark.
    pub from: f32,
    pub to: f32,
    pub value: f32,
    pub quality: Quality,
}

impl JobPart {
    pub fn of(recording: &Recording, window: &Window, rules: &Rules) -> Result<JobPart, Error> {
        let selection = Selection::of(recording, &Selector::WindowId(window.id))?;
        let mut stretches = Vec::new();
        let totals = Totals::by_stretches(recording, &selection, STEPS, |_| {}, |it| stretches.push(it))?;
        let (mut digest, header) = (Digest::of(&totals), totals.header());
        if ended_in_reboot(recording, window)? {
            digest.add_missing(1, 0, &format!("{} was rebooted before the job ended", header.host));
        }
        let simulated = header
            .simulated
            .iter()
            .map(|model| format!("These counts are simulated ({model}): no hardware was measured."));
        let imported = header
            .notes
            .iter()
            .filter(|_| header.series.first().is_some_and(|it| it.backend == Backend::Import));
        Ok(JobPart {
            host: header.host.clone(),
            name: window.name.clone(),
            labels: window.labels.clone(),
            start: window.start.wall,
            seconds: WindowRows::new(recording).row(window)?.seconds.or(totals.seconds()),
            scope: totals.scope(),
            hardware: Hardware::of(&totals),
            inside: Inside::of(recording, &selection, &totals)?,
            trends: trends(&stretches, window.start.wall),
            assessment: rules.assess(&totals, stretches),
            notes: simulated
                .chain(imported.cloned())
                .chain(damage_note(recording).map(|note| format!("{}: {note}", header.host)))
                .collect(),
            digest,
        })
    }

    /// Without what a job's user may not see: power over less than a second.
    pub fn for_its_owner(mut self) -> JobPart {
        for trend in self.trends.iter_mut().filter(|trend| trend.units == "W") {
            trend.cells.retain(|cell| cell.to - cell.from > 0.99);
        }
        self
    }

    pub fn write(&self, out: impl Write) -> io::Result<()> {
        ciborium::into_writer(self, out).map_err(io::Error::other)
    }

    pub fn read(input: impl Read) -> io::Result<JobPart> {
        let part: JobPart = ciborium::from_reader(input).map_err(io::Error::other)?;
        let Inside { command, ranks, regions, .. } = &part.inside;
        let of_regions = regions.iter().filter_map(|region| region.digest.as_ref());
        let is_whole = ranks
            .iter()
            .map(|rank| &rank.digest)
            .chain(of_regions)
            .chain(command)
            .chain([&part.digest])
            .all(Digest::is_whole);
        is_whole.then_some(part).ok_or_else(|| io::Error::other("it lacks the numbers of some events"))
    }

    pub(super) fn stated_nodes(&self) -> Option<usize> {
        self.labels.get(Window::NODES)?.trim().parse().ok()
    }

    pub(super) fn row(&self, first_start: WallTime) -> NodeRow {
        NodeRow {
            host: self.host.clone(),
            seconds: self.seconds,
            start_offset_seconds: self.start.0.abs_diff(first_start.0) as f64 / 1e9,
            scope: self.scope.clone(),
            rows: self.digest.rows(),
            trends: self.trends.clone(),
            hardware: self.hardware.clone(),
        }
    }
}

/// A window that a reboot cut short expires at the last sample of its boot.
fn ended_in_reboot(recording: &Recording, window: &Window) -> Result<bool, Error> {
    let Some(end) = window.end.as_ref().filter(|_| window.state == WindowState::Expired) else {
        return Ok(false);
    };
    let runs = recording.runs();
    let Some(at) = runs.iter().position(|run| run.id == end.run && run.span.last_tsc <= end.tsc) else {
        return Ok(false);
    };
    let boot = |at: usize| runs.get(at).map_or(Ok(None), |run| recording.header_of(run.id));
    Ok(boot(at)?.zip(boot(at + 1)?).is_some_and(|(before, after)| before.boot_id != after.boot_id))
}

fn trends(stretches: &[Totals], start: WallTime) -> Vec<Trend> {
    let mut trends = Vec::<Trend>::new();
    let mut planned: Option<(&Totals, Metrics)> = None;
    for totals in stretches {
        let Some((from, to)) = totals.extent() else { continue };
        let [from, to] =
            [from, to].map(|moment| (moment.wall.0.saturating_sub(start.0) as f64 / 1e9).max(0.0) as f32);
        planned.take_if(|(earlier, _)| !std::sync::Arc::ptr_eq(earlier.header(), totals.header()));
        let (_, metrics) = planned.get_or_insert_with(|| (totals, Metrics::new(totals.header(), By::Node)));
        for row in metrics
            .evaluate(totals)
            .into_iter()
            .filter(|row| COMPARED.iter().chain(&EXPORTED).any(|name| *name == row.name))
        {
            let Some(value) = row.value else { continue };
            let cell = TrendCell { from, to, value: value as f32, quality: row.quality };
            match trends.iter_mut().find(|trend| trend.metric == row.name) {
                Some(trend) => trend.cells.push(cell),
                None => trends.push(Trend { metric: row.name, units: row.units, cells: vec![cell] }),
            }
        }
    }
    trends.sort_by_key(|trend| COMPARED.iter().position(|name| *name == trend.metric));
    trends
}
