//! Panels of traces, chosen from what one header can give.

use std::sync::Arc;

use hwtally_model::{Dimension, EventId, Header, Kind, PlaceKind, Quality, printable};
use serde::Serialize;

use super::{catalogue, topic::Topic};
use hwtally_query::{By, Group, MetricRow, Metrics, Totals, groups};

/// One quantity in several places.
#[derive(Clone, Debug, Serialize)]
pub struct Panel {
    pub topic: Topic,
    /// That of the metric or event.
    pub name: String,
    /// `None` for a metric.
    #[serde(skip)]
    event: Option<EventId>,
    pub title: String,
    /// `%` stands for a fraction of one.
    pub units: String,
    pub traces: Vec<Trace>,
    /// In a snapshot, the whole node's figure, where the traces are by socket.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<TraceValue>,
}

impl Panel {
    pub fn is_of_event(&self) -> bool {
        self.event.is_some()
    }

    /// Whether this has the node's figure for `other`.
    pub(super) fn is_node_of(&self, other: &Panel) -> bool {
        (&self.event, &self.name) == (&other.event, &other.name) && other.topic.instance().is_none()
    }

    /// Whether `other`, of another header, shows the same thing. An event is known by its id, not its label.
    pub(super) fn is_same(&self, other: &Panel) -> bool {
        (self.topic, &self.event) == (other.topic, &other.event)
            && (self.event.is_some() || self.name == other.name)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Trace {
    pub socket: Option<u32>,
    pub index: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<Arc<str>>,
    /// As of the last [`Dashboard::read`].
    #[serde(flatten)]
    pub reading: TraceValue,
    #[serde(skip)]
    source: Feed,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct TraceValue {
    pub value: Option<f64>,
    pub quality: Quality,
    /// Why the counters are in doubt. A ratio of sound zeros has neither a value nor this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Debug)]
enum Feed {
    /// A position among the rows of the metrics.
    Metric(usize),
    Rate(Group),
    Level(Group),
    Bit(Group, u32),
}

impl Trace {
    fn new(socket: Option<u32>, index: Option<u32>, source: Feed) -> Trace {
        Trace { socket, index, device: None, reading: TraceValue::default(), source }
    }

    /// What makes it the same trace on another header's board.
    pub(super) fn key(&self) -> (Option<u32>, Option<u32>, Option<&str>) {
        (self.socket, self.index.filter(|_| self.device.is_none()), self.device.as_deref())
    }

    /// Such as `socket 1`, `CPU 17`, `S1 CHA 4` or `eth0`.
    pub fn label(&self, topic: Topic) -> String {
        if let Feed::Bit(word, bit) = &self.source
            && let Some(name) = catalogue::bit_name(word.name(), *bit)
        {
            return format!("S{} {name}", self.socket.unwrap_or_default());
        }
        if let Some(device) = &self.device {
            return printable(device).into();
        }
        match (self.socket, topic.instance().zip(self.index)) {
            (Some(socket), Some((what, index))) if topic != Topic::Cpus => {
                format!("S{socket} {what} {index}")
            }
            (_, Some((what, index))) => format!("{what} {index}"),
            (Some(socket), None) => format!("socket {socket}"),
            (None, None) => "node".into(),
        }
    }
}

pub struct Dashboard {
    pub panels: Vec<Panel>,
    metrics: Metrics,
}

impl Dashboard {
    /// For totals that have the header of `totals`. It has at most `most(topic)` panels of each topic. Metrics come before the events behind them.
    /// `is_asked_for` adds metrics that have no panel by default, and `needs_node` picks those of [`Topic::Node`].
    pub fn new(
        totals: &Totals,
        most: impl Fn(Topic) -> usize,
        is_asked_for: &dyn Fn(&str) -> bool,
        needs_node: impl Fn(&Panel) -> bool,
    ) -> Dashboard {
        let header = totals.header();
        let metrics = Metrics::new(header, By::Instance);
        let rows = metrics.evaluate(totals);
        let mut board = Dashboard { panels: Vec::new(), metrics };
        let mut panels = metric_panels(header, &rows, is_asked_for);
        panels.extend(event_panels(header));
        panels.retain(|panel| panel.topic != Topic::Node || needs_node(panel));
        for panel in panels {
            let kept = board.panels.iter().filter(|kept| kept.topic == panel.topic).count();
            if !panel.traces.is_empty() && kept < most(panel.topic) {
                board.panels.push(panel);
            }
        }
        board.drop_unused_metrics(rows.len());
        board
    }

    fn drop_unused_metrics(&mut self, rows: usize) {
        let mut used: Vec<&mut usize> = Vec::new();
        for trace in self.panels.iter_mut().flat_map(|panel| &mut panel.traces) {
            if let Feed::Metric(row) = &mut trace.source {
                used.push(row);
            }
        }
        let mut kept: Vec<usize> = used.iter().map(|row| **row).collect();
        kept.sort_unstable();
        kept.dedup();
        used.into_iter().for_each(|row| *row = kept.partition_point(|kept| kept < row));
        let mut keeps = (0..rows).map(|row| kept.binary_search(&row).is_ok());
        self.metrics.retain(|| keeps.next() == Some(true));
    }

    /// Sets every trace's reading. `totals` must have the series of the board's header.
    pub fn read(&mut self, totals: &Totals) {
        let rows = self.metrics.evaluate(totals);
        for trace in self.panels.iter_mut().flat_map(|panel| &mut panel.traces) {
            trace.reading = match &trace.source {
                Feed::Metric(row) => {
                    let MetricRow { value, quality, ref reason, is_own_reason, .. } = rows[*row];
                    TraceValue {
                        value,
                        quality,
                        reason: reason.clone().filter(|_| value.is_some() || !is_own_reason),
                    }
                }
                source @ (Feed::Rate(group) | Feed::Level(group) | Feed::Bit(group, _)) => {
                    let measured = totals.measure(group);
                    let value = match source {
                        Feed::Bit(_, bit) => measured.bits().map(|bits| (bits >> bit & 1) as f64),
                        Feed::Level(_) => measured.value(),
                        _ => measured.rate(),
                    };

                    TraceValue { value, quality: measured.quality(), reason: measured.reason() }
                }
            };
        }
    }
}

fn metric_panels(header: &Header, rows: &[MetricRow], is_asked_for: &dyn Fn(&str) -> bool) -> Vec<Panel> {
    let has = |name: &str| rows.iter().any(|row| row.name == name);
    let is_redundant = |name: &str| name == catalogue::TOTAL_BANDWIDTH && has("dram_read_bandwidth");
    let by_socket = catalogue::BY_SOCKET.iter().copied().filter(|(name, _)| !is_redundant(name));
    // The catalogue picks among the processor's many metrics. All others are shown, under their names.
    let is_shown = |row: &MetricRow| {
        let is_of_processor =
            matches!(row.place_kind, PlaceKind::Cpu | PlaceKind::Box | PlaceKind::Die | PlaceKind::Socket);
        let is_custom = header.metrics.iter().any(|metric| metric.name == row.name);
        let is_listed = catalogue::lists(&row.name) && !is_redundant(&row.name);
        is_custom
            || !is_listed && is_asked_for(&row.name)
            || !(is_of_processor || row.grows_with_time || catalogue::lists(&row.name))
    };
    let firsts = rows.chunk_by(|a, b| a.name == b.name).map(|rows| &rows[0]);
    let of_node = firsts.clone().map(|row| (Topic::Node, row.name.as_str(), row.name.as_str()));
    let others = firsts.filter(|row| is_shown(row)).map(|row| (row.name.as_str(), row.name.as_str()));
    let wanted = (by_socket.chain(others.clone()).map(|(name, title)| (Topic::Sockets, name, title)))
        .chain(catalogue::THROTTLING.iter().map(|&(name, title)| (Topic::Throttling, name, title)))
        .chain(catalogue::BY_INSTANCE.iter().copied())
        .chain(others.flat_map(|(name, title)| {
            [Topic::Cpus, Topic::Chas, Topic::Channels, Topic::Devices].map(|it| (it, name, title))
        }))
        .chain(of_node);

    let panel = |(topic, name, title): (Topic, &str, &str)| {
        let named = || rows.iter().enumerate().filter(|(_, row)| row.name == name);
        // Devices need not sit on a socket, so only the node's row is sure to hold them all.
        let is_by_socket = |row: &MetricRow| {
            row.socket.is_some() && row.index.is_none() && row.place_kind != PlaceKind::Device
        };
        let has_sockets = named().any(|(_, row)| is_by_socket(row));
        let belongs = |row: &MetricRow| match topic.instance() {
            Some(_) => row.unit.and_then(|unit| Topic::of_instances(unit, row.place_kind)) == Some(topic),
            None => row.index.is_none() && row.socket.is_some() == (has_sockets && topic != Topic::Node),
        };
        let traces = named().filter(|(_, row)| belongs(row));
        Some(Panel {
            topic,
            name: name.into(),
            event: None,
            node: None,
            title: title.into(),
            units: catalogue::shown_units(name, &named().next()?.1.units).into(),
            traces: traces
                .map(|(at, row)| Trace {
                    device: row.device.clone(),
                    ..Trace::new(row.socket, row.index, Feed::Metric(at))
                })
                .collect(),
        })
    };
    wanted.filter_map(panel).collect()
}

fn event_panels(header: &Header) -> Vec<Panel> {
    let mut panels = Vec::new();
    for places in groups(header, By::Socket).chunk_by(Group::is_same_event) {
        let first = &places[0];
        let standard = first.standard_name.as_deref().unwrap_or_default();
        if first.kind != Kind::Bits {
            let level = catalogue::LEVELS.iter().find(|(_, name, _)| standard.eq_ignore_ascii_case(name));
            let (topic, title) =
                level.map_or((Topic::Events, &*first.label), |&(topic, _, title)| (topic, title));
            panels.push(event_panel(topic, title, places));
        } else if let Some(&(_, title, live)) =
            catalogue::STATUS_WORDS.iter().find(|it| standard.eq_ignore_ascii_case(it.0))
        {
            let bits = |place: &Group| {
                let trace = |bit| Trace::new(place.socket, Some(bit), Feed::Bit(place.clone(), bit));
                (0..u64::BITS).filter(|bit| live >> bit & 1 == 1).map(trace).collect::<Vec<_>>()
            };
            let traces = places.iter().flat_map(bits).collect();
            panels.push(Panel { units: "%".into(), traces, ..event_panel(Topic::StatusBits, title, places) });
        }
    }
    let of_node = groups(header, By::Node).into_iter().filter(|group| group.kind != Kind::Bits);
    panels.extend(of_node.map(|group| event_panel(Topic::Node, &group.label.clone(), &[group])));
    for places in groups(header, By::Instance).chunk_by(Group::is_same_event) {
        let topic =
            Topic::of_instances(places[0].unit, places[0].place_kind).filter(|_| places[0].index.is_some());
        let topic = topic.filter(|&topic| topic != Topic::Devices || places[0].kind != Kind::Bits);
        panels.extend(topic.map(|topic| event_panel(topic, &places[0].label, places)));
    }
    panels
}

fn event_panel(topic: Topic, title: &str, places: &[Group]) -> Panel {
    let Group { label, event, kind, dimension, .. } = &places[0];
    let (source, units): (fn(_) -> _, _) = match (kind, dimension) {
        (Kind::Counter, Dimension::Energy) => (Feed::Rate, "W".into()),
        (Kind::Counter, _) => (Feed::Rate, format!("{dimension}/s")),
        (_, Dimension::Temperature) => (Feed::Level, "°C".into()),
        _ => (Feed::Level, dimension.to_string()),
    };
    let trace = |place: &Group| Trace {
        device: place.device.clone(),
        ..Trace::new(place.socket, place.index, source(place.clone()))
    };
    Panel {
        topic,
        name: label.clone(),
        event: Some(event.clone()),
        node: None,
        title: title.into(),
        units,
        traces: places.iter().map(trace).collect(),
    }
}
