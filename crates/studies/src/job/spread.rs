//! How unevenly a job's nodes and ranks worked.

use hwtally_model::Quality;
use hwtally_query::{RankRow, Rows};
use serde::Serialize;

use super::NodeRow;
use crate::stats::{mean, median};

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
/// An outlier is at least this far from the median node, and this many robust standard deviations.
const LEAST_GAP: f64 = 0.05;
const DEVIATIONS: f64 = 4.0;
/// A normal distribution's standard deviation, in median absolute deviations.
const NORMAL_SCALE: f64 = 1.4826;

#[derive(Debug, Serialize)]
pub struct Outlier {
    pub host: String,
    pub metric: String,
    /// Against the median node.
    pub ratio: f64,
    pub quality: Quality,
}

#[derive(Debug, Serialize)]
pub struct Imbalance {
    pub metric: String,
    /// `nodes` or `ranks`.
    pub over: &'static str,
    /// How far the mean is below the highest, as a share of that.
    pub value: f64,
    pub quality: Quality,
}

/// The values of `metric` that can be compared, each with its position and quality.
fn values<'a>(tables: impl Iterator<Item = &'a Rows>, metric: &str) -> Vec<(usize, f64, Quality)> {
    let value = |(at, rows): (usize, &Rows)| {
        let row = rows.metric(metric).filter(|row| row.is_comparable)?;
        Some((at, row.value?, row.quality))
    };
    tables.enumerate().filter_map(value).collect()
}

pub(super) fn outliers(nodes: &[NodeRow]) -> Vec<Outlier> {
    let of_metric = |metric: &str| {
        let values = values(nodes.iter().map(|node| &node.rows), metric);
        let middle = median(&Vec::from_iter(values.iter().map(|it| it.1)))
            .filter(|&it| it > 0.0 && values.len() > 2)?;
        let scatter = median(&Vec::from_iter(values.iter().map(|it| (it.1 / middle - 1.0).abs())))?;
        let limit = LEAST_GAP.max(DEVIATIONS * NORMAL_SCALE * scatter);
        let outlier = |(at, value, quality): (usize, f64, Quality)| Outlier {
            host: nodes[at].host.clone(),
            metric: metric.into(),
            ratio: value / middle,
            quality,
        };
        let mut found: Vec<Outlier> =
            values.into_iter().map(outlier).filter(|it| (it.ratio - 1.0).abs() > limit).collect();
        found.sort_by(|a, b| a.ratio.total_cmp(&b.ratio));
        Some(found)
    };
    // Nodes with unequal numbers of CPUs are meant to differ in all that adds up.
    let has_equal_shares = nodes.is_sorted_by(|a, b| {
        a.scope.cpus.as_ref().map(|it| it.0.len()) == b.scope.cpus.as_ref().map(|it| it.0.len())
    });
    let is_ratio = |metric: &&str| matches!(*metric, "utilization" | "ipc" | "frequency" | "gpu_utilization");
    // The first rank commonly holds more memory and talks more, which is no fault of its node.
    let is_telling =
        |metric: &&str| !matches!(*metric, "cpus_used" | "memory_used" | "fabric_send_bandwidth");
    COMPARED
        .into_iter()
        .filter(is_telling)
        .filter(|it| has_equal_shares || is_ratio(it))
        .filter_map(of_metric)
        .flatten()
        .collect()
}

pub(crate) fn imbalance_of_ranks(ranks: &[RankRow]) -> Vec<Imbalance> {
    imbalance(&[], ranks)
}

pub(super) fn imbalance(nodes: &[NodeRow], ranks: &[RankRow]) -> Vec<Imbalance> {
    let of = |over: &'static str, tables: Vec<&Rows>| {
        let of_metric = |metric: &str| {
            let values = values(tables.iter().copied(), metric);
            let numbers: Vec<f64> = values.iter().map(|it| it.1).collect();
            let highest =
                numbers.iter().copied().reduce(f64::max).filter(|&it| it > 0.0 && numbers.len() > 1)?;
            let worst = values.iter().map(|it| it.2).max()?;
            let quality = if values.len() < tables.len() { Quality::Partial } else { worst };
            Some(Imbalance {
                metric: metric.into(),
                over,
                value: (1.0 - mean(&numbers)? / highest).max(0.0),
                quality,
            })
        };
        ["flops", "dram_bandwidth", "cpus_used", "gpu_utilization"]
            .into_iter()
            .filter_map(of_metric)
            .collect::<Vec<_>>()
    };
    let mut all = of("nodes", nodes.iter().map(|node| &node.rows).collect());
    all.extend(of("ranks", ranks.iter().map(|rank| &rank.rows).collect()));
    all
}
