//! Which series feed which column of the table.

use std::sync::Arc;

use hwtally_model::{Dimension, Header, Kind, Quality, Unit};
use hwtally_query::{By, Group, Measured, MetricRow, Metrics, NoValue, Totals, groups};

use wildmatch::WildMatch;

use crate::ensemble::table::{Counter, Reading, Runs};

/// A throttled run raises no count, so the clock rate always has a column.
const FREQUENCY: &str = "frequency";

/// The groups of `header` that hold quantities, cut down to `socket`. What belongs to the node stays.
pub fn in_socket(header: &Header, by: By, socket: Option<u32>) -> impl Iterator<Item = Group> {
    let quantities = groups(header, by).into_iter().filter(|group| group.kind != Kind::Bits);
    quantities.filter_map(move |group| match socket {
        Some(socket) => group.within_socket(header, socket),
        None => Some(group),
    })
}

/// The events that count a CPU's unhalted time at the rate of the TSC.
const REFERENCE_CYCLES: [&str; 3] = ["CPU_CLK_UNHALTED.REF_TSC", "MPERF", "ref-cycles"];

enum ColumnFeed {
    /// The total of this group.
    Sum(Group),
    /// The least time for which sibling threads must have run at once, from the reference cycles of each core.
    Overlap(Vec<Group>),
}

pub struct Columns {
    header: Arc<Header>,
    /// With the place of its column.
    feeds: Vec<(usize, ColumnFeed)>,
    metrics: Metrics,
    /// The place of the column of each of their rows.
    of_metrics: Vec<usize>,
}

impl Columns {
    /// For all totals that have the header of `totals`.
    pub fn new(totals: &Totals, socket: Option<u32>, metrics: &[String], table: &mut Runs) -> Columns {
        let header = totals.header();
        let patterns: Vec<_> = metrics.iter().map(|it| WildMatch::new_case_insensitive(it)).collect();
        let mut metrics = Metrics::new(header, if socket.is_some() { By::Socket } else { By::Node })
            .named(|name| name == FREQUENCY || patterns.iter().any(|pattern| pattern.matches(name)));
        let mut wanted = metrics.evaluate(totals).into_iter().map(|row| row.socket == socket);
        metrics.retain(|| wanted.next() == Some(true));
        let counter = |row: &MetricRow| match row.name == FREQUENCY {
            true => Counter {
                dimension: Dimension::Frequency,
                level: true,
                ..Counter::events(Unit::Core, FREQUENCY)
            },
            false => Counter::of_metric(row),
        };
        let sums =
            in_socket(header, By::Node, socket).map(|group| (Counter::of(&group), ColumnFeed::Sum(group)));
        let feeds = sums.chain(overlap(header, socket));
        Columns {
            header: header.clone(),
            feeds: feeds.map(|(counter, feed)| (table.column(&counter), feed)).collect(),
            of_metrics: metrics.evaluate(totals).iter().map(|row| table.column(&counter(row))).collect(),
            metrics,
        }
    }

    pub fn fit(&self, totals: &Totals) -> bool {
        Arc::ptr_eq(&self.header, totals.header())
    }

    pub fn readings(&self, totals: &Totals) -> impl Iterator<Item = (usize, Reading)> {
        let metrics = self
            .metrics
            .evaluate(totals)
            .into_iter()
            .map(|row| reading(row.value, row.quality, || row.reason));
        self.feeds
            .iter()
            .map(|(place, feed)| (*place, feed.read(totals)))
            .chain(self.of_metrics.iter().copied().zip(metrics))
    }
}

fn overlap(header: &Header, socket: Option<u32>) -> Option<(Counter, ColumnFeed)> {
    let cores_of = |event: &str| {
        let has_siblings = |core: &Group| core.index.is_some() && core.series(header).count() == 2;
        let is_wanted = |core: &Group| core.standard_name.as_deref() == Some(event) && has_siblings(core);
        let cores: Vec<_> = in_socket(header, By::Core, socket).filter(is_wanted).collect();
        (!cores.is_empty()).then_some(cores)
    };
    let counter = Counter { dimension: Dimension::Time, ..Counter::events(Unit::Core, "sibling_overlap") };
    Some((counter, ColumnFeed::Overlap(REFERENCE_CYCLES.into_iter().find_map(cores_of)?)))
}

impl ColumnFeed {
    fn read(&self, totals: &Totals) -> Reading {
        let measured = match self {
            ColumnFeed::Sum(group) => totals.measure(group),
            ColumnFeed::Overlap(cores) => {
                let measured = cores.iter().map(|core| (core.label.as_str(), totals.measure(core)));
                let measured: Vec<_> = measured.filter(|(_, core)| !core.was_absent()).collect();
                let at_once = |(_, core): &(_, Measured)| {
                    let busy = core.rate()? / totals.header().tsc_hz;
                    Some((busy - 1.0).max(0.0) * totals.seconds()?)
                };
                let overlap = measured.iter().map(at_once).sum::<Option<f64>>().ok_or(NoValue::MissingInput);
                Measured::derived(overlap, measured.iter().map(|(label, core)| (*label, core)))
            }
        };
        reading(measured.value(), measured.quality(), || measured.reason())
    }
}

fn reading(value: Option<f64>, quality: Quality, reason: impl FnOnce() -> Option<String>) -> Reading {
    match (quality, value) {
        (Quality::Ok, Some(value)) => Reading::Exact(value),
        (Quality::Estimated, Some(value)) => Reading::Estimated(value),
        _ => Reading::Unusable(reason().unwrap_or_else(|| "no value".into())),
    }
}
