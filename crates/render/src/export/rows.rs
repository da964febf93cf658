//! The columns of exported tables, and their rows, whatever the format.

use std::io;

use hwtally_model::{Header, Window};
use hwtally_query::{Group, Measured, MetricRow, Totals, WindowRow, timestamp};

use hwtally_store::Interval;

use crate::json;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Text,
    Json,
    Time,
    Tsc,
    Small,
    Integer,
    Real,
    Boolean,
}

pub type ColumnSpec<'a> = (&'a str, Type);

#[rustfmt::skip]
pub const INTERVAL_COLUMNS: &[ColumnSpec] = &[
    ("time", Type::Time), ("tsc", Type::Tsc), ("seconds", Type::Real), ("host", Type::Text),
    ("unit", Type::Text), ("event", Type::Text), ("socket", Type::Small), ("index", Type::Small),
    ("count", Type::Integer), ("value", Type::Real), ("quality", Type::Text), ("reason", Type::Text),
    ("units", Type::Text), ("simulated", Type::Boolean), ("event_id", Type::Text), ("coverage", Type::Real),
    ("device", Type::Text),
];

#[rustfmt::skip]
pub const WINDOW_COLUMNS: &[ColumnSpec] = &[
    ("window_id", Type::Integer), ("name", Type::Text), ("state", Type::Text), ("time", Type::Time),
    ("start_tsc", Type::Text), ("seconds", Type::Real), ("labels", Type::Json), ("values", Type::Json),
    ("unit", Type::Text), ("event", Type::Text), ("socket", Type::Small), ("index", Type::Small),
    ("count", Type::Integer), ("value", Type::Real), ("quality", Type::Text), ("reason", Type::Text),
    ("units", Type::Text), ("simulated", Type::Boolean), ("kind", Type::Text), ("host", Type::Text),
    ("event_id", Type::Text), ("coverage", Type::Real), ("standard_name", Type::Text), ("edges", Type::Text),
    ("device", Type::Text), ("scope", Type::Text),
];

#[derive(Clone, Copy)]
pub enum TableCell<'a> {
    Null,
    Text(&'a str),
    /// Nanoseconds since 1970, and the same as text.
    Time(i64, &'a str),
    Integer(u128),
    Real(f64),
    Boolean(bool),
}

/// Takes the rows of a table.
pub trait Sink {
    fn row(&mut self, cells: &[TableCell]) -> io::Result<()>;
    fn finish(self: Box<Self>) -> io::Result<()>;
}

fn integer(number: Option<impl Into<u128>>) -> TableCell<'static> {
    number.map_or(TableCell::Null, |number| TableCell::Integer(number.into()))
}

fn text(text: Option<&str>) -> TableCell<'_> {
    text.map_or(TableCell::Null, TableCell::Text)
}

fn real(number: Option<f64>) -> TableCell<'static> {
    number.map_or(TableCell::Null, TableCell::Real)
}

/// The cells that both tables have, from `unit` to `simulated`.
fn number_cells<'a>(
    header: &Header,
    group: &'a Group,
    measured: &Measured,
    reason: &'a Option<String>,
) -> [TableCell<'a>; 10] {
    [
        TableCell::Text(group.unit.name()),
        TableCell::Text(&group.label),
        integer(group.socket),
        integer(group.index),
        integer(measured.count()),
        real(measured.value()),
        TableCell::Text(measured.quality().name()),
        text(reason.as_deref()),
        TableCell::Text(group.dimension.name()),
        TableCell::Boolean(header.simulated.is_some()),
    ]
}

/// The same for a metric.
fn metric_cells<'a>(header: &Header, row: &'a MetricRow) -> [TableCell<'a>; 10] {
    [
        TableCell::Text(MetricRow::UNIT),
        TableCell::Text(&row.name),
        integer(row.socket),
        integer(row.index),
        TableCell::Null,
        real(row.value),
        TableCell::Text(row.quality.name()),
        text(row.reason.as_deref()),
        TableCell::Text(&row.units),
        TableCell::Boolean(header.simulated.is_some()),
    ]
}

pub fn of_interval(
    sink: &mut dyn Sink,
    interval: &Interval,
    totals: &Totals,
    groups: &[Group],
    metrics: &[MetricRow],
) -> io::Result<()> {
    let (end, header) = (interval.after, interval.header);
    let time = timestamp(end.wall);
    let first = |seconds| {
        [
            TableCell::Time(end.wall.0, &time),
            TableCell::Integer(end.tsc.0.into()),
            real(seconds),
            TableCell::Text(&header.host),
        ]
    };
    // Units are read one after another, so each has its own time for a rate to divide by.
    for of_unit in groups.chunk_by(|a, b| a.unit == b.unit) {
        let first = first(interval.seconds_of(of_unit[0].unit));
        for group in of_unit {
            let measured = totals.measure(group);
            let (reason, last) = (
                measured.reason(),
                [
                    TableCell::Text(group.event.as_str()),
                    real(measured.coverage()),
                    text(group.device.as_deref()),
                ],
            );
            sink.row(&[&first[..], &number_cells(header, group, &measured, &reason), &last].concat())?;
        }
    }
    metrics.iter().try_for_each(|row| {
        let last = [TableCell::Null, TableCell::Null, text(row.device.as_deref())];
        sink.row(&[&first(interval.seconds())[..], &metric_cells(header, row), &last].concat())
    })
}

pub fn of_window(
    sink: &mut dyn Sink,
    window: &Window,
    row: &WindowRow,
    totals: &Totals,
    groups: &[Group],
    metrics: &[MetricRow],
) -> io::Result<()> {
    let (labels, values) = (json::to_string(&window.labels)?, json::to_string(&window.values)?);
    let scope = totals.scope().kind.name();
    let (header, start_tsc) = (totals.header(), window.start.tsc.to_string());
    let first = [
        TableCell::Integer(window.id.0.into()),
        TableCell::Text(&window.name),
        TableCell::Text(row.state.into()),
        TableCell::Time(window.start.wall.0, &row.start_time),
        TableCell::Text(&start_tsc),
        real(row.seconds),
        TableCell::Text(&labels),
        TableCell::Text(&values),
    ];
    for group in groups {
        let measured = totals.measure(group);
        let last = [
            TableCell::Text(group.kind.into()),
            TableCell::Text(&header.host),
            TableCell::Text(group.event.as_str()),
            real(measured.coverage()),
            text(group.standard_name.as_deref()),
            TableCell::Text(row.edges.name()),
            text(group.device.as_deref()),
            TableCell::Text(scope),
        ];
        sink.row(&[&first[..], &number_cells(header, group, &measured, &measured.reason()), &last].concat())?;
    }
    metrics.iter().try_for_each(|metric| {
        let [kind, host, edges, scope] =
            [MetricRow::UNIT, &header.host, row.edges.name(), scope].map(TableCell::Text);
        let none = TableCell::Null;
        let last = [kind, host, none, none, none, edges, text(metric.device.as_deref()), scope];
        sink.row(&[&first[..], &metric_cells(header, metric), &last].concat())
    })
}

/// Leaves one column out of the rows that it passes on.
struct Without<'a> {
    column: usize,
    sink: Box<dyn Sink + 'a>,
}

impl Sink for Without<'_> {
    fn row(&mut self, cells: &[TableCell]) -> io::Result<()> {
        self.sink.row(&[&cells[..self.column], &cells[self.column + 1..]].concat())
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.sink.finish()
    }
}

/// A sink for the totals of a partition, whose host is in its path and not in a column.
pub fn without_host<'a>(
    sink_of: impl FnOnce(&[ColumnSpec]) -> io::Result<Box<dyn Sink + 'a>>,
) -> io::Result<Box<dyn Sink + 'a>> {
    let column = WINDOW_COLUMNS.iter().take_while(|(name, _)| *name != "host").count();
    let sink = sink_of(&[&WINDOW_COLUMNS[..column], &WINDOW_COLUMNS[column + 1..]].concat())?;
    Ok(Box::new(Without { column, sink }))
}
