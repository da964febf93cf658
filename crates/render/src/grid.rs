//! Tables of commands, ranks, regions and nodes, as cells that the terminal and a page both show.

use hwtally_model::{Kind, Quality};
use hwtally_query::{MetricRow, RankRow, RegionRow, Report, Rows, ScopeKind};
use hwtally_studies::job::JobReport;

use crate::terminal::{counter_cell, grouped, marked, metric_cell, quantity};

/// The metrics that get a column, the most telling first.
pub(crate) const TELLING: [&str; 10] = [
    "flops",
    "dram_bandwidth",
    "ipc",
    "cpus_used",
    "gpu_utilization",
    "frequency",
    "package_power",
    "memory_peak",
    "l3_miss_rate",
    "utilization",
];

/// A table whose first `text_columns` hold names, and whose others hold figures.
pub struct Grid {
    pub title: &'static str,
    pub headings: Vec<String>,
    pub text_columns: usize,
    pub rows: Vec<Vec<String>>,
}

enum Column<'a> {
    Metric(&'a str),
    Counter(&'a str),
}

impl Column<'_> {
    fn cell(&self, rows: &Rows) -> String {
        match self {
            Column::Metric(name) => rows.metric(name).map(metric_cell),
            Column::Counter(label) => {
                rows.counters.iter().find(|row| row.group.label == *label).map(counter_cell)
            }
        }
        .unwrap_or_default()
    }
}

/// Adds to each of `rows` a few figures from its table: metrics, and counts where there is room left.
fn with_figures(
    title: &'static str,
    headings: &[&str],
    text_columns: usize,
    rows: Vec<(Vec<String>, &Rows)>,
    room: usize,
) -> Option<Grid> {
    let has_value =
        |name: &&str| rows.iter().any(|(_, it)| it.metric(name).is_some_and(|row| row.value.is_some()));
    let mut labels: Vec<&str> = Vec::new();
    for row in rows
        .iter()
        .flat_map(|(_, it)| &it.counters)
        .filter(|it| it.figure.value.is_some() && it.group.kind == Kind::Counter)
    {
        labels.extend((!labels.contains(&&*row.group.label)).then_some(&*row.group.label));
    }
    let metrics = TELLING.into_iter().filter(has_value).map(Column::Metric);
    let columns: Vec<Column> = metrics.chain(labels.into_iter().map(Column::Counter)).take(room).collect();
    let names = columns.iter().map(|(Column::Metric(name) | Column::Counter(name))| *name);
    let row = |(first, figures): &(Vec<String>, &Rows)| {
        first.iter().cloned().chain(columns.iter().map(|it| it.cell(figures))).collect()
    };
    let headings = headings.iter().copied().chain(names).map(String::from).collect();
    (!rows.is_empty()).then(|| Grid { title, headings, text_columns, rows: rows.iter().map(row).collect() })
}

fn seconds(seconds: f64) -> String {
    marked(Some(quantity(seconds, "s")), Quality::Ok)
}

fn count(count: u64) -> String {
    marked(Some(grouped(count.into())), Quality::Ok)
}

/// The tables of what lies inside a report's window. `room` is for columns of figures.
pub fn inside(report: &Report, room: usize) -> Vec<Grid> {
    // A report on processes has the command's figures already.
    let own = report.command.as_ref().filter(|_| report.scope.kind != ScopeKind::Process);
    let own = own.map(|own| command(own, &report.total(), report.scope.total_name()));
    own.into_iter().chain(ranks(&report.ranks, room)).chain(regions(&report.regions, room)).collect()
}

/// The command's own figures, beside the same ones of all that is `around` it.
pub fn command(own: &Rows, around: &Rows, name_of_around: &str) -> Grid {
    let metric = |row: &MetricRow| {
        let beside = around.metric(&row.name).filter(|it| it.value.is_some());
        vec![row.name.clone(), metric_cell(row), beside.map(metric_cell).unwrap_or_default()]
    };
    let counters = own.counters.iter().map(|row| {
        let is_same = |it: &&hwtally_query::CounterRow| {
            it.group.name() == row.group.name() && it.figure.value.is_some()
        };
        vec![
            row.group.label.clone(),
            counter_cell(row),
            around.counters.iter().find(is_same).map(counter_cell).unwrap_or_default(),
        ]
    });
    Grid {
        title: "Command",
        headings: ["", "its own", name_of_around].map(String::from).into(),
        text_columns: 1,
        rows: own.metrics.iter().filter(|row| row.value.is_some()).map(metric).chain(counters).collect(),
    }
}

/// Regions of threads and of windows count differently, so each have a table.
pub fn regions(regions: &[RegionRow], room: usize) -> Vec<Grid> {
    let row = |region: &RegionRow| {
        let name = format!("{}{}", "  ".repeat(region.path.len().saturating_sub(1)), region.name);
        vec![name, count(region.calls), seconds(region.seconds), seconds(region.self_seconds)]
    };
    let with_spread = |region: &RegionRow| {
        [row(region), vec![count(region.threads), seconds(region.least_seconds)]].concat()
    };
    let (of_threads, of_windows): (Vec<_>, Vec<_>) =
        regions.iter().partition(|it| it.scope == ScopeKind::Thread);
    let headings = ["", "calls", "time", "self", "threads", "least"];
    let of_threads = of_threads.into_iter().map(|it| (with_spread(it), &it.rows)).collect();
    let of_windows = of_windows.into_iter().map(|it| (row(it), &it.rows)).collect();
    let tables = [
        with_figures("Regions", &headings, 1, of_threads, room - 1),
        with_figures("Windows", &headings[..4], 1, of_windows, room),
    ];
    tables.into_iter().flatten().collect()
}

pub fn ranks(ranks: &[RankRow], room: usize) -> Option<Grid> {
    let rows = ranks.iter().map(|it| {
        (vec![format!("{} {}", it.program, it.rank), it.host.clone(), seconds(it.seconds)], &it.rows)
    });
    with_figures("Ranks", &["", "host", "time"], 2, rows.collect(), room)
}

pub fn nodes(job: &JobReport, room: usize) -> Option<Grid> {
    let rows = job.nodes.iter().map(|node| {
        let cpus = node.scope.cpus.as_ref().map_or("all".into(), ToString::to_string);
        (vec![node.host.clone(), cpus, node.seconds.map(seconds).unwrap_or_default()], &node.rows)
    });
    with_figures("Nodes", &["", "CPUs", "time"], 2, rows.collect(), room)
}

/// The job's totals that have a value.
pub fn metrics(job: &JobReport) -> Grid {
    let rows = job
        .total
        .metrics
        .iter()
        .filter(|row| row.value.is_some())
        .map(|row| vec![row.name.clone(), metric_cell(row)]);
    Grid {
        title: "Metrics",
        headings: vec![String::new(), "job".into()],
        text_columns: 1,
        rows: rows.collect(),
    }
}

/// Sentences on the nodes that stand out, and on work that was shared unevenly.
pub fn spread(job: &JobReport) -> Vec<String> {
    const MOST_HOSTS: usize = 8;
    const NOTICEABLE: f64 = 0.05;
    let doubt = |quality| if quality == Quality::Ok { String::new() } else { format!(" ({quality})") };
    let outliers = job.outliers.chunk_by(|a, b| a.metric == b.metric).map(|found| {
        let named = found
            .iter()
            .take(MOST_HOSTS)
            .map(|it| format!("{} {:.2}{}", it.host, it.ratio, doubt(it.quality)));
        let more = (found.len() > MOST_HOSTS).then(|| format!("{} more", found.len() - MOST_HOSTS));
        format!(
            "{} against the median node: {}.",
            found[0].metric,
            Vec::from_iter(named.chain(more)).join(", ")
        )
    });
    let uneven = job.imbalance.iter().filter(|it| it.value >= NOTICEABLE).map(|it| {
        format!(
            "{}: the mean of the {} is {:.0}% below the highest{}.",
            it.metric,
            it.over,
            100.0 * it.value,
            doubt(it.quality)
        )
    });
    outliers.chain(uneven).collect()
}

/// Such as `job 4711 of ada on 4 nodes`.
pub fn job_title(job: &JobReport) -> String {
    let what = match &job.job {
        Some(id) if job.name.starts_with("job") => format!("job {id}"),
        Some(id) => format!("job {id} ({})", job.name),
        None => job.name.clone(),
    };
    let user = job.user.as_ref().map(|user| format!(" of {user}")).unwrap_or_default();
    let nodes = match (job.nodes.len(), job.missing_nodes) {
        (1, 0) => job.nodes[0].host.clone(),
        (known, 0) => format!("{known} nodes"),
        (known, missing) => format!("{known} of its {} nodes", known.saturating_add(missing)),
    };
    format!("{what}{user} on {nodes}{}", if job.simulated { " (simulated)" } else { "" })
}
