//! A Perfetto trace: a counter track for each metric and group, a slice for each window, and a slice
//! wherever a track is doubtful.

use std::{
    collections::HashMap,
    io::{self, BufWriter, Write},
    sync::Arc,
};

use hwtally_model::{Edge, EventId, Header, Kind, RunId, Tsc, Unit, Window};
use hwtally_query::{Group, Metrics, Selection, Totals};

use hwtally_store::Interval;
use prost::Message;

use super::{Error, Export, Out, trace_packet::*};

const ROOT: u64 = 1;
/// These stand above the folders of the units.
const TOP_FOLDERS: [&str; 3] = ["windows", "metrics", "doubtful"];

/// Turns one boot's TSC into nanoseconds since 1970, from the wall time of one sample.
#[derive(Clone, Copy)]
struct RunClock {
    tsc: Tsc,
    nanoseconds: u64,
    hz: f64,
}

impl RunClock {
    fn at(self, tsc: Tsc) -> u64 {
        let ticks = tsc.0.wrapping_sub(self.tsc.0).cast_signed();
        self.nanoseconds.saturating_add_signed((ticks as f64 * 1e9 / self.hz.max(1.0)) as i64)
    }
}

/// A counter track.
struct CounterTrack {
    uuid: u64,
    name: String,
    /// Why it is doubtful now, and since when.
    doubt: Option<(String, u64)>,
    /// The time up to which its latest value holds.
    until: u64,
}

struct TraceWriter<'a> {
    out: BufWriter<Out<'a>>,
    tracks: u64,
    folders: HashMap<String, u64>,
    lines: HashMap<(String, String), CounterTrack>,
    /// The event that each label of a unit was first given to. Any other has its id in its track's name.
    labels: HashMap<(Unit, String), EventId>,
    clocks: HashMap<RunId, RunClock>,
    /// The first and last time so far.
    extent: Option<(u64, u64)>,
}

impl TraceWriter<'_> {
    fn packet(&mut self, packet: TracePacket) -> io::Result<()> {
        let packet = Some(TracePacket { trusted_packet_sequence_id: 1, ..packet });
        self.out.write_all(&Trace { packet }.encode_to_vec())
    }

    fn track(&mut self, name: &str, parent_uuid: Option<u64>, units: Option<&str>) -> io::Result<u64> {
        self.tracks += 1;
        let rank = TOP_FOLDERS.iter().take_while(|top| **top != name).count() as i32 + 1;
        let track = TrackDescriptor {
            uuid: self.tracks,
            name: name.into(),
            parent_uuid,
            counter: units.map(|units| CounterDescriptor { unit_name: units.into() }),
            child_ordering: parent_uuid.is_none().then_some(ORDER_BY_RANK),
            sibling_order_rank: (parent_uuid == Some(ROOT)).then_some(rank),
        };
        self.packet(TracePacket { track_descriptor: Some(track), ..TracePacket::default() })?;
        Ok(self.tracks)
    }

    /// A new track in the folder of this name.
    fn track_in(&mut self, folder: &str, name: &str, units: Option<&str>) -> io::Result<u64> {
        if !self.folders.contains_key(folder) {
            let uuid = self.track(folder, Some(ROOT), None)?;
            self.folders.insert(folder.into(), uuid);
        }
        self.track(name, Some(self.folders[folder]), units)
    }

    fn event(&mut self, time: u64, track: u64, kind: i32, event: TrackEvent) -> io::Result<()> {
        let track_event = Some(TrackEvent { kind, track_uuid: track, ..event });
        self.packet(TracePacket { timestamp: Some(time), track_event, ..TracePacket::default() })
    }

    /// A track cannot have a hole, so where there is no value it gets "not a number".
    fn value(&mut self, time: u64, track: u64, value: Option<f64>) -> io::Result<()> {
        let event = TrackEvent { double_counter_value: value.or(Some(f64::NAN)), ..TrackEvent::default() };
        self.event(time, track, COUNTER_VALUE, event)
    }

    /// Each slice has a track of its own, as they overlap freely; Perfetto merges those of one name.
    fn slice(
        &mut self,
        [folder, track, name]: [&str; 3],
        (from, to): (u64, u64),
        debug_annotations: Vec<DebugAnnotation>,
    ) -> io::Result<()> {
        let track = self.track_in(folder, track, None)?;
        self.event(
            from,
            track,
            SLICE_BEGIN,
            TrackEvent { name: Some(name.into()), debug_annotations, ..TrackEvent::default() },
        )?;
        self.event(to.max(from), track, SLICE_END, TrackEvent::default())
    }

    fn end_doubt(&mut self, line: &mut CounterTrack) -> io::Result<()> {
        let Some((reason, since)) = line.doubt.take() else { return Ok(()) };
        self.slice(["doubtful", &line.name, &reason], (since, line.until), Vec::new())
    }

    fn point(&mut self, (from, to): (u64, u64), point: TrackPoint) -> io::Result<()> {
        let key = (point.folder.to_owned(), point.name);
        let mut line = match self.lines.remove(&key) {
            Some(line) => line,
            None => {
                let uuid = self.track_in(point.folder, &key.1, Some(&point.units))?;
                CounterTrack { uuid, name: key.1.clone(), doubt: None, until: from }
            }
        };
        if line.until < from {
            self.value(line.until, line.uuid, None)?;
        }
        if line.doubt.as_ref().map(|doubt| &doubt.0) != point.doubt.as_ref() {
            self.end_doubt(&mut line)?;
            line.doubt = point.doubt.map(|reason| (reason, from));
        }
        line.until = to;
        self.value(from, line.uuid, point.value)?;
        self.lines.insert(key, line);
        Ok(())
    }

    /// A name for the event of `group` that no other event of the trace has.
    fn name_of(&mut self, Group { unit, label, event, .. }: &Group) -> String {
        let first = self.labels.entry((*unit, label.clone())).or_insert_with(|| event.clone());
        if first == event { label.clone() } else { format!("{label} [{event}]") }
    }

    /// The times of the ends of `interval`. They never fall, whatever the wall clock does.
    fn times(&mut self, interval: &Interval) -> (u64, u64) {
        let (start, from) = self.extent.unwrap_or_else(|| {
            let wall = interval.before.wall.0.max(0).cast_unsigned();
            (wall, wall)
        });
        let hz = interval.header.tsc_hz;
        let clock = *self.clocks.entry(interval.header.run).or_insert_with(|| match interval.hole {
            None => RunClock { tsc: interval.before.tsc, nanoseconds: from, hz },
            Some(_) => RunClock {
                tsc: interval.after.tsc,
                nanoseconds: from.max(interval.after.wall.0.max(0).cast_unsigned()),
                hz,
            },
        });
        let to = clock.at(interval.after.tsc).max(from);
        self.extent = Some((start, to));
        (from, to)
    }

    fn window(&mut self, window: &Window, (first, last): (u64, u64)) -> io::Result<()> {
        let time = |edge: &Edge| Some(self.clocks.get(&edge.run)?.at(edge.tsc).clamp(first, last));
        let times =
            (time(&window.start).unwrap_or(first), window.end.as_ref().and_then(time).unwrap_or(last));
        let annotation = |name: &str, string_value, double_value| DebugAnnotation {
            name: name.into(),
            string_value,
            double_value,
        };
        let labels = window.labels.iter().map(|(key, label)| annotation(key, Some(label.clone()), None));
        let values = window.values.iter().map(|(key, &value)| annotation(key, None, Some(value)));
        let id = annotation("window", Some(window.id.to_string()), None);
        let is_closed = window.state == hwtally_model::WindowState::Closed;
        let name = if is_closed { window.name.clone() } else { format!("{} (unfinished)", window.name) };
        self.slice(["windows", &window.name, &name], times, labels.chain(values).chain([id]).collect())
    }
}

/// The value of one track over one interval.
struct TrackPoint<'a> {
    folder: &'a str,
    name: String,
    units: String,
    value: Option<f64>,
    doubt: Option<String>,
}

fn track_name(name: &str, socket: Option<u32>, index: Option<u32>, device: Option<&str>) -> String {
    let socket = socket.map(|socket| format!(" socket {socket}")).unwrap_or_default();
    let instance = device.map(|device| format!(" {device}")).or(index.map(|index| format!(" #{index}")));
    format!("{name}{socket}{}", instance.unwrap_or_default())
}

fn counter_point<'a>(totals: &Totals, group: &'a Group, name: &str) -> TrackPoint<'a> {
    let measured = totals.measure(group);
    let (value, units) = match group.kind {
        Kind::Counter => (measured.rate(), format!("{}/s", group.dimension)),
        Kind::Gauge | Kind::Bits => (measured.value(), group.dimension.to_string()),
    };
    let doubt = measured.reason().map(|reason| format!("{}: {reason}", measured.quality()));
    TrackPoint {
        folder: group.unit.name(),
        name: track_name(name, group.socket, group.index, group.device.as_deref()),
        units,
        value,
        doubt,
    }
}

impl Export<'_> {
    /// With no pattern, it has every metric too.
    pub fn perfetto(&self, selection: &Selection, out: Out) -> Result<(), Error> {
        let (folders, lines, labels, clocks) = Default::default();
        let mut trace =
            TraceWriter { out: BufWriter::new(out), tracks: 0, folders, lines, labels, clocks, extent: None };
        let header = self.recording.header();
        let simulated = if header.simulated.is_some() { " (simulated)" } else { "" };
        trace.track(&format!("{}{simulated}", header.host), None, None)?;

        let mut metrics: Option<(Arc<Header>, Metrics)> = None;
        self.each_interval(selection, |interval, totals, chosen| {
            let times = trace.times(interval);
            metrics.take_if(|(header, _)| !Arc::ptr_eq(header, totals.header()));
            let plan = || {
                (
                    totals.header().clone(),
                    Metrics::new(totals.header(), self.by)
                        .named(|name| self.takes_all() || self.takes_metric(name)),
                )
            };
            let rows = metrics.get_or_insert_with(plan).1.evaluate(totals);
            // Energy would only show how long each interval is; power has a track.
            for row in rows.into_iter().filter(|row| !row.grows_with_time) {
                let doubt = row.reason.map(|reason| format!("{}: {reason}", row.quality));
                let name = track_name(&row.name, row.socket, row.index, row.device.as_deref());
                trace.point(
                    times,
                    TrackPoint { folder: "metrics", name, units: row.units, value: row.value, doubt },
                )?;
            }
            chosen.groups.iter().try_for_each(|group| {
                let name = trace.name_of(group);
                trace.point(times, counter_point(totals, group, &name))
            })
        })?;

        let mut lines: Vec<CounterTrack> = std::mem::take(&mut trace.lines).into_values().collect();
        lines.sort_by_key(|line| line.uuid);
        for mut line in lines {
            trace.value(line.until, line.uuid, None)?;
            trace.end_doubt(&mut line)?;
        }
        if let Some(extent) = trace.extent {
            selection
                .windows_overlapping(self.recording)?
                .iter()
                .try_for_each(|window| trace.window(window, extent))?;
        }
        Ok(trace.out.flush()?)
    }
}
