//! The page of `hwtally report --html`.

use std::io::{self, Write};

use crate::timeline::{HEADLINES, Timeline, shown_units};
use hwtally_events::metrics::NodeFacts;
use hwtally_model::{Dimension, Header, Quality, WallTime, Window};
use hwtally_query::{CounterRow, MetricRow, Report, ScopeKind};
use hwtally_studies::findings::AssessedReport;

use super::{Page, Tile, roofline, timelines};
use crate::{
    grid,
    terminal::{grouped, quantity},
};

/// How many columns of metrics a table has room for.
pub(super) const FIGURES: usize = 8;
const MOST_TILES: usize = 13;
const MOST_ROWS: usize = 1500;

pub fn write_report(
    out: impl Write,
    AssessedReport { report, assessment }: &AssessedReport,
    timeline: &Timeline,
) -> io::Result<()> {
    let Report { host, window, header, samples: [first, last], .. } = report;
    let title = window.name.as_ref().map_or_else(|| host.clone(), |name| format!("{name} on {host}"));
    let began = (timeline.wall > WallTime(0)).then(|| window.start_time.get(..19)).flatten();
    let facts = [
        if report.scope.kind == ScopeKind::Node { String::new() } else { format!("for {}", report.scope) },
        header.cpu.brand.clone(),
        began.map(|time| format!("{} UTC", time.replace('T', " "))).unwrap_or_default(),
        format!("samples {first} to {last}"),
    ];
    let labels = window
        .labels
        .iter()
        .filter(|(key, _)| *key != Window::CGROUP_AT)
        .map(|(key, text)| format!("{key}={text}"));
    let facts: Vec<_> = facts.into_iter().chain(labels).filter(|fact| !fact.is_empty()).collect();
    let mut page = Page::new(&title, &facts.join(" · "));
    if let Some(model) = &header.simulated {
        page.banner(&format!("Simulated node ({model}): no hardware was measured."));
    }
    page.findings(assessment);
    page.tiles(&tiles(report));
    grid::inside(report, FIGURES).into_iter().for_each(|table| page.grid(table));
    timelines::add(&mut page, timeline)?;
    roofline::add(&mut page, window.name.as_deref().unwrap_or("all of it"), &report.total(), &report.regions);
    if !report.notes.is_empty() {
        page.heading("Notes");
        page.list(&Vec::from_iter(report.notes.iter().map(ToString::to_string)));
    }
    page.heading("Totals");
    let titles = ["Metric", "Place", ">Value", "Quality"];
    long_table(&mut page, "Metrics", &titles, report.metrics.iter().map(metric_row));
    let titles = ["Event", "Place", ">Count", ">Rate or level", "Quality"];
    long_table(&mut page, "Counters", &titles, report.counters.iter().map(counter_row));
    page.heading("The node's settings");
    page.table(&["Setting", "Value"], &settings(header));
    page.write(out)
}

fn tiles(report: &Report) -> Vec<Tile> {
    let window = &report.window;
    let time = Tile {
        label: "Time".into(),
        value: optional(window.seconds, "s"),
        detail: format!("{} edges", window.edges.name()),
        doubt: None,
        follows: "time".into(),
    };
    let own = window.values.iter().map(|(key, value)| Tile {
        label: key.clone(),
        value: quantity(*value, ""),
        detail: "given by the program".into(),
        ..Tile::default()
    });
    let mut metrics = headline_tiles(&report.metrics);
    // One thread on each core keeps all cores busy, and half of the threads.
    if let Some(threads) = NodeFacts::of(&report.header).threads_per_core.filter(|&threads| threads > 1.0)
        && let Some(at) = metrics.iter().position(|tile| tile.follows == "utilization")
        && let Some(busy) = report.total().metric("utilization").and_then(|row| row.value)
    {
        metrics[at].label = "Hardware threads busy".into();
        let cores = Tile {
            label: "Cores busy, at most".into(),
            value: quantity((busy * threads).min(1.0) * 100.0, "%"),
            detail: format!("{threads:.0} threads to a core"),
            doubt: metrics[at].doubt.clone(),
            follows: format!("cores of {threads}"),
        };
        metrics.insert(at + 1, cores);
    }
    // With few metrics, as in a virtual machine, the counts themselves are the news.
    let counts = report.summary.iter().filter(|row| metrics.len() < 3 && row.group.socket.is_none());
    let counts: Vec<_> = counts.filter_map(counter_tile).collect();
    [time].into_iter().chain(own.take(3)).chain(metrics).chain(counts).take(MOST_TILES).collect()
}

fn shown(row: &MetricRow) -> String {
    match shown_units(&row.name, &row.units) {
        "%" => optional(row.value.map(|fraction| fraction * 100.0), "%"),
        _ => optional(row.value, &row.units),
    }
}

fn optional(value: Option<f64>, units: &str) -> String {
    value.map_or("-".into(), |value| quantity(value, units))
}

fn rate(CounterRow { group, figure, .. }: &CounterRow) -> String {
    match group.dimension {
        Dimension::Count => optional(figure.rate, "1/s"),
        Dimension::Energy => optional(figure.rate, "W"),
        units => optional(figure.rate, &format!("{units}/s")),
    }
}

pub(super) fn headline_tiles(metrics: &[MetricRow]) -> Vec<Tile> {
    HEADLINES.iter().filter_map(|(name, label)| metric_tile(metrics, name, label)).collect()
}

fn metric_tile(metrics: &[MetricRow], name: &str, label: &str) -> Option<Tile> {
    let rows = || metrics.iter().filter(|row| row.name == name && row.index.is_none());
    let node = rows().find(|row| row.socket.is_none() && row.value.is_some())?;
    let sockets: Vec<_> = rows().filter(|row| row.socket.is_some()).map(shown).collect();
    let detail = if sockets.len() > 1 { sockets.join(" | ") } else { String::new() };
    Some(Tile {
        label: label.into(),
        value: shown(node),
        detail,
        doubt: doubt(node.quality),
        follows: name.into(),
    })
}

fn counter_tile(row @ CounterRow { group, figure, .. }: &CounterRow) -> Option<Tile> {
    figure.count.map(|count| Tile {
        label: group.label.clone(),
        value: if group.dimension == Dimension::Count {
            grouped(count)
        } else {
            optional(figure.value, group.dimension.name())
        },
        detail: rate(row),
        doubt: doubt(figure.quality),
        follows: format!("count of {}", group.label),
    })
}

fn doubt(quality: Quality) -> Option<String> {
    (quality != Quality::Ok).then(|| format!("{quality}: see the notes"))
}

fn place(socket: Option<u32>, index: Option<u32>, device: Option<&str>) -> String {
    let socket = socket.map_or("node".into(), |socket| format!("socket {socket}"));
    device
        .map_or_else(|| index.map_or(socket.clone(), |index| format!("{socket}, no. {index}")), String::from)
}

fn verdict(quality: Quality, reason: &Option<String>) -> String {
    reason.as_ref().map_or(quality.to_string(), |reason| format!("{quality}: {reason:.160}"))
}

fn metric_row(row: &MetricRow) -> Vec<String> {
    vec![
        row.name.clone(),
        place(row.socket, row.index, row.device.as_deref()),
        shown(row),
        verdict(row.quality, &row.reason),
    ]
}

fn counter_row(row @ CounterRow { group, figure, reason }: &CounterRow) -> Vec<String> {
    let level = match (figure.bits, figure.count) {
        (Some(bits), _) => format!("{bits:#x}"),
        (None, Some(_)) => rate(row),
        (None, None) => optional(figure.value, group.dimension.name()),
    };
    let count = figure.count.map(grouped).unwrap_or_default();
    vec![
        group.label.clone(),
        place(group.socket, group.index, group.device.as_deref()),
        count,
        level,
        verdict(figure.quality, reason),
    ]
}

fn long_table(
    page: &mut Page,
    what: &str,
    titles: &[&str],
    rows: impl ExactSizeIterator<Item = Vec<String>>,
) {
    let summary = match rows.len() {
        0 => return,
        all @ ..=MOST_ROWS => format!("{what} ({all})"),
        all => format!("{what} (the first {MOST_ROWS} of {all}; --json gives all)"),
    };
    page.folded(&summary, |page| page.table(titles, &rows.take(MOST_ROWS).collect::<Vec<_>>()));
}

fn settings(header: &Header) -> Vec<Vec<String>> {
    let Header { cpu, topology, .. } = header;
    let known = |is_known: bool, text: String| if is_known { text } else { String::new() };
    let own = [
        ("processor", cpu.brand.clone()),
        (
            "model",
            known(
                cpu.family > 0,
                format!("{} family {} model {} stepping {}", cpu.vendor, cpu.family, cpu.model, cpu.stepping),
            ),
        ),
        (
            "CPUs",
            known(
                !topology.cpus.is_empty(),
                format!("{} on {} socket(s)", topology.cpus.len(), topology.sockets().len()),
            ),
        ),
        ("TSC rate", quantity(header.tsc_hz, "Hz")),
        ("profile", header.profile.clone()),
        ("interval", known(header.interval_ns > 0, format!("{} s", header.interval_ns as f64 / 1e9))),
        ("boot id", header.boot_id.clone()),
    ];
    let environment = header.environment.iter().map(|(key, text)| (key.as_str(), text.clone()));
    let choices = header.choices.iter().map(|choice| ("back end", choice.clone()));
    let all = own.into_iter().chain(environment).chain(choices);
    all.filter(|(_, text)| !text.is_empty()).map(|(key, text)| vec![key.into(), text]).collect()
}
