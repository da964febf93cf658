//! What `hwtally serve` says to a scraper, as OpenMetrics or in Prometheus's older text format.

mod family;
mod health;

use std::fmt;

use hwtally_model::{Dimension, Header, Kind, Window};
use hwtally_query::{Group, Measured, MetricRow};
use prometheus_client::{
    encoding::{prometheus_text, text},
    registry::Registry,
};

use self::family::{Family, Labels, counter, gauge, labels};
pub use self::health::{DaemonState, Health};
use crate::timeline::{Ledger, RunningTotal, Scrape};

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// All that one scrape is told.
pub struct Exposition<'a> {
    pub health: Health,
    /// The header and the totals are absent until a recording has been read.
    pub header: Option<&'a Header>,
    pub ledger: Option<&'a Ledger>,
    /// It is absent while the recording is stale.
    pub recent: Option<&'a Scrape>,
}

impl Exposition<'_> {
    /// The content type and the body that suit a request's `Accept` header.
    pub fn encode(&self, accept: &str) -> Result<(&'static str, String), fmt::Error> {
        let (mut registry, mut body) = (Registry::default(), String::new());
        let families = self
            .header
            .map(node_info)
            .into_iter()
            .chain(self.health.families())
            .chain(self.ledger.into_iter().flat_map(totals))
            .chain(
                self.recent.zip(self.ledger).into_iter().flat_map(|(scrape, ledger)| recent(scrape, ledger)),
            );
        for family in families.filter(|family| !family.points.is_empty()) {
            registry.register_collector(Box::new(family));
        }
        if accept.contains("application/openmetrics-text") {
            text::encode(&mut body, &registry).map(|()| (OPENMETRICS, body))
        } else {
            prometheus_text::encode(&mut body, &registry).map(|()| (prometheus_text::CONTENT_TYPE, body))
        }
    }
}

/// A label can go to another event at a reload. So only the first event of each standard name goes without its id.
fn event_labels(group: &Group, ledger: &Ledger) -> Labels {
    let id = if ledger.is_known_by_label(group) { "" } else { group.event.as_str() };
    labels(
        &[
            ("unit", group.unit.name()),
            ("event", &group.label),
            ("event_id", id),
            ("device", group.device.as_deref().unwrap_or_default()),
        ],
        group.socket,
        group.index,
    )
}

fn node_info(header: &Header) -> Family {
    let simulated = header.simulated.is_some().to_string();
    let facts = [
        ("host", &*header.host),
        ("cpu", &header.cpu.brand),
        ("profile", &header.profile),
        ("simulated", &simulated),
    ];
    gauge("hwtally_node_info", "The node that the recording describes.", [(labels(&facts, None, None), 1.0)])
}

fn totals(ledger: &Ledger) -> [Family; 7] {
    let points = |wanted: &dyn Fn(Dimension) -> bool, figure: fn(&RunningTotal) -> Option<f64>| -> Vec<_> {
        let point = |row: &RunningTotal| {
            let place = event_labels(&row.group, ledger);
            Some((place, figure(row)?))
        };
        ledger.counters().filter(|row| wanted(row.group.dimension)).filter_map(point).collect()
    };
    let total =
        |wanted: &dyn Fn(Dimension) -> bool| points(wanted, |row| row.total.as_ref()?.counted_value());
    let cause = |(cause, readings): (&str, u64)| (labels(&[("cause", cause)], None, None), readings as f64);
    [
        counter(
            "hwtally_events",
            "Valid counts since serving began.",
            total(&|units| ![Dimension::Energy, Dimension::Data, Dimension::Time].contains(&units)),
        ),
        counter(
            "hwtally_energy_joules",
            "Valid counts of energy.",
            total(&|units| units == Dimension::Energy),
        ),
        counter("hwtally_data_bytes", "Valid counts of data.", total(&|units| units == Dimension::Data)),
        counter("hwtally_time_seconds", "Valid counts of time.", total(&|units| units == Dimension::Time)),
        counter(
            "hwtally_measured_seconds",
            "The time that each total covers, averaged over the instances that were counted.",
            points(&|_| true, |row| Some(row.total.as_ref().map_or(0.0, Measured::counted_seconds))),
        ),
        counter(
            "hwtally_doubtful_readings",
            "Readings that were left out of the totals.",
            ledger.doubts().map(cause),
        ),
        counter("hwtally_samples", "Samples since serving began.", [(vec![], ledger.samples() as f64)]),
    ]
}

fn recent(Scrape { seconds, metrics, events, jobs }: &Scrape, ledger: &Ledger) -> [Family; 7] {
    // Energy depends on the span, so it is served only as a counter.
    let metrics = metrics
        .iter()
        .filter(|row| !row.grows_with_time)
        .map(|row| (labels(&[("metric", &row.name), ("units", &row.units)], row.socket, row.index), row));
    let events = events.iter().map(|(group, figure)| (event_labels(group, ledger), group.kind, figure));
    let levels = events.clone().filter(|(_, kind, _)| *kind != Kind::Counter);
    let of_jobs = jobs.iter().flat_map(|(job, rows)| {
        let label = |key| job.labels.get(key).map_or("", |text| &text[..text.floor_char_boundary(64)]);
        let named = move |row: &MetricRow| {
            labels(
                &[
                    ("job_id", label(Window::JOB)),
                    ("user", label(Window::USER)),
                    ("metric", &row.name),
                    ("units", &row.units),
                ],
                None,
                None,
            )
        };
        rows.iter().map(move |row| (named(row), row))
    });
    [
        gauge(
            "hwtally_job_metric",
            "A metric of a running job's own scope on this node.",
            of_jobs.clone().filter_map(|(labels, row)| Some((labels, row.value?))),
        ),
        gauge(
            "hwtally_job_metric_quality",
            "Of a job's metric: 0 ok, 1 estimated, 2 partial, 3 invalid.",
            of_jobs.map(|(labels, row)| (labels, (row.quality as u8).into())),
        ),
        gauge(
            "hwtally_metric_span_seconds",
            "The time that metrics and levels cover.",
            seconds.map(|it| (vec![], it)),
        ),
        gauge(
            "hwtally_metric",
            "A metric over the last moments; absent if it has no valid value.",
            metrics.clone().filter_map(|(labels, row)| Some((labels, row.value?))),
        ),
        gauge(
            "hwtally_metric_quality",
            "Of a metric: 0 ok, 1 estimated, 2 partial, 3 invalid.",
            metrics.map(|(labels, row)| (labels, (row.quality as u8).into())),
        ),
        gauge(
            "hwtally_level",
            "The mean of a level, or the bits of a status word, over the last moments.",
            levels.filter_map(|(labels, _, figure)| Some((labels, figure.value()?))),
        ),
        gauge(
            "hwtally_event_quality",
            "Of an event over the last moments: 0 ok, 1 estimated, 2 partial, 3 invalid.",
            events.map(|(labels, _, figure)| (labels, (figure.quality() as u8).into())),
        ),
    ]
}
