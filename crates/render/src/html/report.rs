//! The page of `hwtally report --html`.

use std::io::{self, Write};

use crate::timeline::{Timeline, shown_units};
use hwtally_model::{Dimension, Header, Quality, WallTime, Window};
use hwtally_query::{CounterRow, MetricRow, Report, ScopeKind};

use super::{Page, Tile, timelines};
use crate::{
    grid,
    terminal::{grouped, quantity},
};

/// The metrics that may head the page, the most telling first.
const HEADLINES: [(&str, &str); 12] = [
    ("dram_read_bandwidth", "DRAM read"),
    ("dram_write_bandwidth", "DRAM write"),
    ("utilization", "CPUs busy"),
    ("frequency", "Core clock"),
    ("ipc", "Instructions per cycle"),
    ("flops", "Floating-point rate"),
    ("sf_eviction_rate", "Snoop-filter evictions"),
    ("package_power", "Package power"),
    ("dram_power", "DRAM power"),
    ("package_energy", "Package energy"),
    ("throttled_ratio", "Slowed by power limit"),
    ("dram_page_hit_ratio", "DRAM page hits"),
];
/// How many columns of metrics a table has room for.
pub(super) const FIGURES: usize = 8;
const MOST_TILES: usize = 12;
const MOST_ROWS: usize = 1500;

pub fn write_report(out: impl Write, report: &Report, timeline: &Timeline) -> io::Result<()> {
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
    page.tiles(&tiles(report));
    grid::inside(report, FIGURES).into_iter().for_each(|table| page.grid(table));
    timelines::add(&mut page, timeline)?;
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
    };
    let own = window.values.iter().map(|(key, value)| Tile {
        label: key.clone(),
        value: quantity(*value, ""),
        detail: "given by the program".into(),
        doubt: None,
    });
    let metrics = headline_tiles(&report.metrics);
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
    Some(Tile { label: label.into(), value: shown(node), detail, doubt: doubt(node.quality) })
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
