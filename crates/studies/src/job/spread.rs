//! Which of a job's nodes stand out.

use hwtally_model::Quality;
use serde::Serialize;

use super::part::{COMPARED, NodeRow};
use crate::{imbalance::values, stats::median};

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
