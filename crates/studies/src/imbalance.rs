//! How unevenly nodes and ranks worked.

use hwtally_model::Quality;
use hwtally_query::{RankRow, Rows};
use serde::Serialize;

use crate::stats::mean;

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
pub(crate) fn values<'a>(tables: impl Iterator<Item = &'a Rows>, metric: &str) -> Vec<(usize, f64, Quality)> {
    let value = |(at, rows): (usize, &Rows)| {
        let row = rows.metric(metric).filter(|row| row.is_comparable)?;
        Some((at, row.value?, row.quality))
    };
    tables.enumerate().filter_map(value).collect()
}

pub(crate) fn imbalance(nodes: &[&Rows], ranks: &[RankRow]) -> Vec<Imbalance> {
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
    let mut all = of("nodes", nodes.to_vec());
    all.extend(of("ranks", ranks.iter().map(|rank| &rank.rows).collect()));
    all
}
