//! The tables of a simulated month, with troubles planted in some nodes.

use std::{collections::BTreeMap, path::Path};

use fastrand::Rng;
use hwtally_archive::{Archive, Cell, Kind, Row, Table};
use hwtally_model::WallTime;

const HOUR: f64 = 3.6e9;
const DAYS: usize = 30;

/// Each node's number, its trouble, and the day on which that begins.
#[rustfmt::skip]
pub const PLANTED: [(usize, &str, usize); 9] = [
    (3, "slow", 0), (17, "slow", 0), (42, "slow", 0), (58, "slow", 10), (71, "slow", 20),
    (80, "hot", 15), (81, "throttled", 15), (82, "missing_channel", 12), (83, "silent", 25),
];

pub fn host(number: usize) -> String {
    format!("n{number:04}")
}

fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

/// With as many metrics as the default profile gives, so that files are as wide as real ones.
fn row(texts: &[(&str, &str)], numbers: &[(&str, f64)], metrics: usize, rng: &mut Rng) -> Row {
    let texts = texts.iter().map(|&(name, text)| (name.into(), Cell::Text(text.into())));
    let numbers = numbers
        .iter()
        .chain(&[("simulated", 1.0)])
        .map(|&(name, number)| (name.into(), Cell::Number(number)));
    let mut row: Row = texts.chain(numbers).collect();
    for metric in hwtally_events::metrics::BUILTIN.iter().take(metrics) {
        let cells = [
            ("", Cell::Number(rng.f64())),
            ("_quality", Cell::Text("ok".into())),
            ("_coverage", Cell::Number(1.0)),
        ];
        row.extend(cells.map(|(end, cell)| (format!("{}{end}", metric.name), cell)));
    }
    row
}

/// Writes a month that ended an hour ago, and gives its start in microseconds. Jobs differ a hundredfold in speed;
/// nodes of one job scatter by 2%, and in one job of ten a node has up to 40% less to do.
pub fn write(path: &Path, nodes: usize, jobs: usize, metrics: usize, seed: u64) -> f64 {
    let (archive, rng) = (Archive::init(path).unwrap(), &mut Rng::with_seed(seed));
    let began =
        ((hwtally_hw::clock::wall().0 / 1000) as f64 / HOUR).floor() * HOUR - (24 * DAYS) as f64 * HOUR;
    let own_speed = Vec::from_iter((0..nodes).map(|_| 1.0 + 0.005 * normal(rng)));
    let model = |node: usize| if node < nodes * 9 / 10 { "Xeon, 72 CPUs" } else { "EPYC, 192 CPUs" };
    let mut tables = BTreeMap::<(Kind, String), Table>::new();
    for hour in 0..24 * DAYS {
        let has = |node: usize, trouble: &str| {
            PLANTED.iter().any(|&(own, kind, day)| (own, kind) == (node, trouble) && hour >= 24 * day)
        };
        let start = began + hour as f64 * HOUR;
        let date = format!("{:.10}", hwtally_query::timestamp(WallTime(start as i64 * 1000)));
        for ((kind, date), table) in tables.extract_if(.., |(_, earlier), _| *earlier < date) {
            archive.write(kind, &date, &table).unwrap();
        }
        let mut push = |kind, row: Row| tables.entry((kind, date.clone())).or_default().push(&row);
        for node in (0..nodes).filter(|&node| !has(node, "silent")) {
            let numbers = [
                ("start", start),
                ("seconds", 3600.0),
                ("channels", if has(node, "missing_channel") { 15.0 } else { 16.0 }),
            ];
            push(
                Kind::NodeHours,
                row(&[("host", &host(node)), ("model", model(node))], &numbers, metrics, rng),
            );
        }
        for id in hour * jobs / (24 * DAYS)..(hour + 1) * jobs / (24 * DAYS) {
            let (size, job, start) = (
                [1, 1, 1, 1, 2, 2, 4, 4, 8, 16][rng.usize(..10)],
                id.to_string(),
                start + rng.u32(..3600) as f64 * 1e6,
            );
            let (first, speed, heat) =
                (rng.usize(..nodes), 1e10 * 100f64.powf(rng.f64()), 50.0 + 25.0 * rng.f64());
            let (uneven, uid, seconds) =
                (rng.usize(..10 * size), rng.u32(1..=300), 60.0 + 7200.0 * rng.f64());
            for (rank, node) in (first..first + size)
                .map(|node| node % nodes)
                .filter(|&node| !has(node, "silent"))
                .enumerate()
            {
                let factor = if has(node, "slow") { 0.95 } else { own_speed[node] }
                    * if rank == uneven { 1.0 - 0.4 * rng.f64() } else { 1.0 };
                let numbers = [
                    ("start", start),
                    ("cores", 72.0),
                    ("speed", speed * factor * (1.0 + 0.02 * normal(rng))),
                    (
                        "clock",
                        if has(node, "throttled") { 2.2e9 } else { 2.4e9 } * (1.0 + 0.01 * normal(rng)),
                    ),
                    ("temperature", heat + 2.0 * normal(rng) + if has(node, "hot") { 12.0 } else { 0.0 }),
                ];
                push(
                    Kind::JobNodes,
                    row(
                        &[("job", &job), ("host", &host(node)), ("model", model(node))],
                        &numbers,
                        metrics,
                        rng,
                    ),
                );
            }
            let (core_hours, idle) = (size as f64 * 72.0 * seconds / 3600.0, rng.f64().powi(4));
            let texts = [
                ("job", &*job),
                ("user", &format!("u{uid}")),
                ("account", &format!("a{}", uid / 10)),
                ("findings", "idle_cpus"),
                ("reason", "Cores stood idle"),
                ("energy_quality", if id % 977 == 0 { "partial" } else { "ok" }),
            ];
            let numbers = [
                ("uid", uid.into()),
                ("start", start),
                ("seconds", seconds),
                ("nodes", size as f64),
                ("core_hours", core_hours),
                ("idle_core_hours", idle * core_hours),
                ("wasted_core_hours", if idle > 0.35 { idle * core_hours } else { 0.0 }),
                ("energy", core_hours * 2e4),
            ];
            push(Kind::Jobs, row(&texts, &numbers, metrics, rng));
        }
    }
    tables.iter().for_each(|((kind, date), table)| archive.write(*kind, date, table).unwrap());
    began
}
