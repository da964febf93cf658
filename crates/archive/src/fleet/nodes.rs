//! Each node beside its peers: the nodes of its model that had as many cores in the same job.
//!
//! A node's score is a cumulative sum (Page's test) over its jobs, from the latest back. Where it peaks is when the
//! trouble began. One job adds only so much, so a node is not blamed for an uneven workload.

use std::collections::BTreeMap;

use hwtally_query::timestamp;
use serde::Serialize;

use crate::{Column, Table, table::wall_time};

pub const JOB_COLUMNS: [&str; 8] =
    ["job", "host", "model", "cores", "speed", "clock", "temperature", "simulated"];
pub const HOUR_COLUMNS: [&str; 4] = ["host", "model", "channels", "simulated"];

const LEAST_PEERS: usize = 3;
/// What one job can take from a score and add to it, in allowances.
const STEP: (f64, f64) = (-3.0, 2.0);
/// A score must pass this, which takes four jobs, and this many times the fleet's variance. The second makes a
/// false alarm one in 100,000 where the scatter is normal.
const LEAST_SCORE: f64 = 6.5;
const VARIANCES: f64 = 5.75;
const NORMAL_SCALE: f64 = 1.4826;
const HOUR: f64 = 3.6e9;
/// A node has stopped when its last hour is further than this behind the fleet's.
const SILENCE: f64 = 3.0 * HOUR;

/// A trouble that shows against peers, the column that shows it, and the gap that is allowed.
struct Sign {
    kind: &'static str,
    column: &'static str,
    /// A ratio is bad below 1, and a difference above 0.
    is_ratio: bool,
    allowance: f64,
}

const SIGNS: [Sign; 3] = [
    Sign { kind: "slow", column: "speed", is_ratio: true, allowance: 0.025 },
    Sign { kind: "throttled", column: "clock", is_ratio: true, allowance: 0.025 },
    Sign { kind: "hot", column: "temperature", is_ratio: false, allowance: 5.0 },
];

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NodeFinding {
    /// `slow`, `throttled`, `hot`, `missing_channel` or `silent`.
    pub kind: &'static str,
    pub since: String,
    /// Since then: the mean shortfall as a share, the degrees too many, the channels too few, or the hours of silence.
    pub gap: f64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct NodeStanding {
    pub host: String,
    pub model: Option<String>,
    /// In how many jobs its speed was set against peers.
    pub jobs: usize,
    /// The medians over those jobs: two ratios to its peers, and a difference in degrees.
    pub speed: Option<f64>,
    pub clock: Option<f64>,
    pub temperature: Option<f64>,
    pub findings: Vec<NodeFinding>,
}

type Standings<'a> = BTreeMap<&'a str, NodeStanding>;

fn median(values: &mut [f64]) -> Option<f64> {
    let (is_even, middle) = (values.len().is_multiple_of(2), values.len().checked_sub(1)? / 2);
    let (_, &mut low, above) = values.select_nth_unstable_by(middle, f64::total_cmp);
    Some(if is_even { low.midpoint(above.iter().copied().fold(f64::INFINITY, f64::min)) } else { low })
}

fn finding(kind: &'static str, since: f64, gap: f64) -> NodeFinding {
    NodeFinding { kind, since: format!("{:.19}Z", timestamp(wall_time(since))), gap }
}

/// The nodes with findings first, and then by name.
pub fn nodes(job_nodes: &Table, node_hours: &Table) -> Vec<NodeStanding> {
    let mut standings = Standings::new();
    for table in [job_nodes, node_hours] {
        let (host, model) = (table.column("host"), table.column("model"));
        let mut latest = vec![None; host.words().len()];
        table.rows().for_each(|row| host.code(row).into_iter().for_each(|code| latest[code] = Some(row)));
        for (host, row) in host.words().iter().zip(latest).filter_map(|(host, row)| Some((host, row?))) {
            standings.insert(
                host,
                NodeStanding {
                    host: host.clone(),
                    model: model.text(row).map(Into::into),
                    ..NodeStanding::default()
                },
            );
        }
    }
    compare_in_jobs(job_nodes, &mut standings);
    compare_hours(node_hours, &mut standings);
    let mut standings = Vec::from_iter(standings.into_values());
    standings.sort_by_key(|node| node.findings.is_empty());
    standings
}

fn compare_in_jobs<'a>(table: &'a Table, standings: &mut Standings<'a>) {
    let [host, start] = ["host", "start"].map(|name| table.column(name));
    let keys = ["job", "model", "cores"].map(|name| table.column(name));
    let bits = |column: &Column, row| column.number(row).map_or(0, |it| it.to_bits() + 1);
    let mut rows = Vec::from_iter(
        table.rows().map(|row| ([start, keys[0], keys[1], keys[2]].map(|it| bits(it, row)), row)),
    );
    rows.sort_unstable();
    for (at, sign) in SIGNS.iter().enumerate() {
        // For each host, the start of each job and its gap there, in the order of time.
        let (column, mut gaps) = (table.column(sign.column), vec![Vec::new(); host.words().len()]);
        let mut values = Vec::new();
        for peers in rows.chunk_by(|a, b| a.0 == b.0) {
            values.clear();
            values.extend(peers.iter().filter_map(|&(_, row)| column.number(row)));
            let enough = values.len() >= LEAST_PEERS;
            let Some(usual) = median(&mut values).filter(|&usual| enough && (usual > 0.0 || !sign.is_ratio))
            else {
                continue;
            };
            for &(_, row) in peers {
                let (Some(code), Some(start), Some(value)) =
                    (host.code(row), start.number(row), column.number(row))
                else {
                    continue;
                };
                gaps[code].push((start, if sign.is_ratio { 1.0 - value / usual } else { value - usual }));
            }
        }
        let scatter =
            median(&mut Vec::from_iter(gaps.iter().flatten().map(|(_, gap)| gap.abs()))).unwrap_or(0.0);
        let limit = LEAST_SCORE.max(VARIANCES * (NORMAL_SCALE * scatter / sign.allowance).powi(2));
        for (host, gaps) in host.words().iter().zip(&gaps) {
            let Some(node) = standings.get_mut(host.as_str()) else { continue };
            let usual = median(&mut Vec::from_iter(gaps.iter().map(|(_, gap)| *gap)));
            *[&mut node.speed, &mut node.clock, &mut node.temperature][at] =
                usual.map(|gap| if sign.is_ratio { 1.0 - gap } else { gap });
            node.jobs = if at == 0 { gaps.len() } else { node.jobs };
            node.findings.extend(sign.judge(gaps, limit));
        }
    }
}

impl Sign {
    fn judge(&self, gaps: &[(f64, f64)], limit: f64) -> Option<NodeFinding> {
        let (mut score, mut sum, mut jobs, mut best) = (0.0, 0.0, 0.0, (limit, None));
        for at_once in gaps.chunk_by(|a, b| a.0 == b.0).rev() {
            for (_, gap) in at_once {
                (score, sum, jobs) =
                    (score + (gap / self.allowance - 1.0).clamp(STEP.0, STEP.1), sum + gap, jobs + 1.0);
            }
            if score > best.0 {
                best = (score, Some((at_once[0].0, sum / jobs)));
            }
        }
        let (since, gap) = best.1?;
        // A node that has been mended keeps its score for long, so its last jobs must agree.
        let last = &gaps[gaps.len().saturating_sub(10)..];
        (last.iter().map(|(_, gap)| gap).sum::<f64>() / last.len() as f64 > self.allowance / 2.0)
            .then(|| finding(self.kind, since, gap))
    }
}

fn compare_hours<'a>(table: &'a Table, standings: &mut Standings<'a>) {
    let [host, model, start, channels] =
        ["host", "model", "start", "channels"].map(|name| table.column(name));
    let rows = || table.rows().filter_map(|row| Some((host.code(row)?, start.number(row)?, row)));
    // For each host, its last hour, and the last in which its channels were counted.
    let (mut last, mut counted) =
        (vec![f64::NAN; host.words().len()], vec![None::<(f64, usize)>; host.words().len()]);
    for (code, time, row) in rows() {
        last[code] = last[code].max(time);
        if channels.number(row).is_some() && counted[code].is_none_or(|(before, _)| before < time) {
            counted[code] = Some((time, row));
        }
    }
    let mut by_model = BTreeMap::<_, Vec<f64>>::new();
    counted
        .iter()
        .flatten()
        .for_each(|&(_, row)| by_model.entry(model.code(row)).or_default().extend(channels.number(row)));
    let usual_of: BTreeMap<_, _> =
        by_model.into_iter().filter_map(|(model, mut all)| Some((model, median(&mut all)?))).collect();
    let lack = |code: usize| {
        counted[code]
            .and_then(|(_, row)| Some((usual_of[&model.code(row)], channels.number(row)?)))
            .filter(|(usual, own)| own < usual)
    };
    let lacks = Vec::from_iter((0..counted.len()).map(lack));
    let mut hours = BTreeMap::<usize, Vec<_>>::new();
    for (code, time, row) in rows().filter(|&(code, ..)| lacks[code].is_some()) {
        hours.entry(code).or_default().extend(channels.number(row).map(|own| (time, own)));
    }
    let newest = last.iter().copied().fold(f64::NAN, f64::max);
    for (code, host) in host.words().iter().enumerate() {
        let Some(node) = standings.get_mut(host.as_str()) else { continue };
        if let Some(((usual, own), hours)) = lacks[code].zip(hours.get(&code)) {
            let last_whole = hours
                .iter()
                .filter(|(_, then)| *then >= usual)
                .map(|(time, _)| *time)
                .fold(f64::MIN, f64::max);
            let since = hours
                .iter()
                .map(|(time, _)| *time)
                .filter(|&time| time > last_whole)
                .fold(f64::MAX, f64::min);
            node.findings.push(finding("missing_channel", since, usual - own));
        }
        node.findings.extend(
            (newest - last[code] > SILENCE)
                .then(|| finding("silent", last[code] + HOUR, (newest - last[code]) / HOUR)),
        );
    }
}
