//! All that differs in format 1. Its frames, blocks, marks and remarks are those of format 2, but it has no
//! links, one header in each file, and doubts that name series by position.

use std::collections::BTreeMap;

use hwtally_model::{
    Backend, CpuIdentity, CpuList, Dimension, Header, Inventory, Kind, MetricDefinition, Part, Place,
    PlaceKind, Presence, Quantity, Record, RunId, Series, Topology, Unit,
};
use serde::Deserialize;

use crate::{
    block::MOST_SERIES,
    content::{RecordingId, SegmentLink},
    doubt::KeyedDoubt,
    names::FileName,
};

/// Every block has a delay for each of these.
const TIMED_UNITS: [Unit; 16] = {
    use Unit::*;
    [Core, Cha, Imc, Upi, Pcu, Ubox, Iio, Rapl, Package, L3, Df, Umc, Software, Os, Net, Power]
};

#[derive(Deserialize)]
struct OldHeader {
    run: RunId,
    host: String,
    boot_id: String,
    simulated: Option<String>,
    cpu: CpuIdentity,
    environment: BTreeMap<String, String>,
    topology: Topology,
    tsc_hz: f64,
    interval_ns: u64,
    profile: String,
    series: Vec<OldSeries>,
    metrics: Vec<MetricDefinition>,
    choices: Vec<String>,
    notes: Vec<String>,
}

#[derive(Deserialize)]
struct OldSeries {
    unit: Unit,
    event: String,
    socket: Option<u32>,
    index: Option<u32>,
    kind: Kind,
    width: u8,
    scale: f64,
    units: String,
    backend: Backend,
    encoding: String,
    standard_name: Option<String>,
    unavailable: Option<String>,
    caveat: Option<String>,
}

/// All files of one host count as one recording, in the order of their names.
pub fn link(name: Option<&FileName>) -> SegmentLink {
    let recording = RecordingId(name.map_or(0, |name| crc32c::crc32c(name.host.as_bytes()).into()));
    SegmentLink { recording, numbers: name.map(|name| name.numbers).unwrap_or_default(), previous_bytes: 0 }
}

/// `None` if `json` is malformed.
pub fn header(json: &[u8]) -> Option<Header> {
    let old = serde_json::from_slice::<OldHeader>(json).ok().filter(|it| it.series.len() <= MOST_SERIES)?;
    let mut header = Header {
        peaks: None,
        inventory: inventory(&old),
        timed_units: TIMED_UNITS.into(),
        series: old.series.into_iter().map(OldSeries::upgraded).collect(),
        run: old.run,
        host: old.host,
        boot_id: old.boot_id,
        simulated: old.simulated,
        cpu: old.cpu,
        environment: old.environment,
        topology: old.topology,
        tsc_hz: old.tsc_hz,
        interval_ns: old.interval_ns,
        profile: old.profile,
        metrics: old.metrics,
        choices: old.choices,
        notes: old.notes,
    };
    // A simulated node's counters move smoothly.
    if header.simulated.is_some() {
        header.series.iter_mut().for_each(|series| series.quantity.step_seconds = None);
    }
    hwtally_events::identify_recorded(&mut header);
    Some(header)
}

/// A doubt of the file that has this `header`. `None` if `json` is malformed.
pub fn doubt(json: &[u8], header: &Header) -> Option<KeyedDoubt> {
    let Record::Doubt(mut doubt) = serde_json::from_slice(json).ok()? else { return None };
    doubt.series.retain(|&at| (at as usize) < header.series.len());
    let keys: Vec<_> = doubt.series.iter().map(|&at| header.series[at as usize].key()).collect();
    Some(KeyedDoubt::new(doubt, keys))
}

impl OldSeries {
    fn upgraded(self) -> Series {
        Series {
            place: self.place(),
            quantity: self.quantity(),
            kind: self.kind,
            width: self.width,
            scale: self.scale,
            encoding: self.encoding,
            standard_name: self.standard_name,
            unavailable: self.unavailable,
            caveat: self.caveat,
            ..Series::counter(self.unit, self.event, self.backend)
        }
    }

    fn place(&self) -> Place {
        let kind = match (self.unit, self.socket, self.index) {
            (Unit::Core | Unit::Software | Unit::Os, _, Some(_)) => PlaceKind::Cpu,
            (Unit::Core | Unit::Software, None, None) if self.unavailable.is_none() => PlaceKind::Process,
            (_, None, None) => PlaceKind::Node,
            (Unit::Net, ..) | (_, None, Some(_)) => PlaceKind::Device,
            (_, Some(_), None) => PlaceKind::Socket,
            (Unit::Rapl, Some(_), Some(_)) if self.backend == Backend::Files => PlaceKind::Die,
            (_, Some(_), Some(_)) => PlaceKind::Box,
        };
        let die = self.index.filter(|_| kind == PlaceKind::Die);
        Place { socket: self.socket, die, index: self.index, ..Place::of_kind(kind) }
    }

    fn quantity(&self) -> Quantity {
        let dimension = Dimension::named(&self.units).unwrap_or(Dimension::Count);
        let is_time = dimension == Dimension::Time;
        let quantity = match self.place().kind {
            PlaceKind::Cpu if is_time => Quantity::OWN_TIME,
            _ => Quantity::of(dimension),
        };
        match self.unit {
            Unit::Rapl => quantity.in_steps_of(1e-3),
            // The kernel counts CPU times in ticks.
            Unit::Os if is_time => quantity.in_steps_of(self.scale),
            _ => quantity,
        }
    }
}

/// Format 1 told only in its notes what its series leave out.
fn inventory(old: &OldHeader) -> Inventory {
    let part = |place, presence, why: &str| Part { unit: None, place, presence, why: why.to_owned() };
    let cpu = |id| Place::cpu(id, old.topology.cpu(id).map(|cpu| cpu.socket));
    let between = |before: &'static str, after: &'static str| {
        old.notes.iter().filter_map(move |note| Some(note.strip_prefix(before)?.split_once(after)?.0))
    };
    let excluded: CpuList =
        between("CPUs ", " are excluded").next().and_then(|list| list.parse().ok()).unwrap_or_default();
    let offline = old.topology.unplaced.iter().copied().filter(|&id| !excluded.contains(id));
    let mut parts: Vec<Part> =
        excluded.iter().map(|id| part(cpu(id), Presence::Excluded, "excluded by --exclude-cpus")).collect();
    parts.extend(offline.map(|id| part(cpu(id), Presence::Offline, "offline at the start")));
    let late = between("socket ", " came online late").filter_map(|socket| socket.parse().ok());
    parts.extend(late.map(|socket| part(Place::socket(socket), Presence::Hidden, "it came online late")));
    if between("CPUs ", " were offline at the start").next().is_some() {
        let why = "enough CPUs to make up a socket were offline at the start";
        parts.push(part(Place::of_kind(PlaceKind::Socket), Presence::Unknown, why));
    }
    Inventory { parts }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn upgraded(simulated: Option<&str>, notes: &[&str], series: &[(&str, Value, Value, &str)]) -> Header {
        let series = series.iter().map(|(unit, socket, index, units)| {
            json!({"unit": unit, "event": "e", "socket": socket, "index": index, "kind": "counter", "width": 64,
                "scale": 0.01, "units": units, "backend": "files", "encoding": "",
                "unavailable": (*unit == "core").then_some("no counters")})
        });
        let old = json!({"run": 1, "host": "n", "boot_id": "b", "simulated": simulated,
            "cpu": {"vendor": "", "family": 0, "model": 0, "stepping": 0, "brand": ""}, "environment": {},
            "topology": {"cpus": [{"id": 0, "socket": 0, "core": 0, "l3": null, "numa_node": 0}], "unplaced": [1]},
            "tsc_hz": 1e9, "interval_ns": 1, "profile": "", "series": Vec::from_iter(series), "metrics": [],
            "choices": [], "notes": notes});
        header(&serde_json::to_vec(&old).unwrap()).unwrap()
    }

    #[test]
    fn old_series_get_their_places_and_steps() {
        let series = [
            ("rapl", json!(0), Value::Null, "J"),
            ("os", json!(0), json!(0), "s"),
            ("imc", json!(0), json!(3), ""),
            ("software", Value::Null, Value::Null, "s"),
            ("core", Value::Null, Value::Null, ""),
        ];
        let found = |simulated| -> Vec<_> {
            upgraded(simulated, &[], &series).series.iter().map(|it| (it.place.kind, it.quantity)).collect()
        };
        let expected = [
            (PlaceKind::Socket, Quantity::ENERGY.in_steps_of(0.001)),
            (PlaceKind::Cpu, Quantity::OWN_TIME.in_steps_of(0.01)),
            (PlaceKind::Box, Quantity::EVENTS),
            (PlaceKind::Process, Quantity::SUMMED_TIME),
            (PlaceKind::Node, Quantity::EVENTS),
        ];
        assert_eq!(found(None), expected);
        assert_eq!(found(Some("skylake-sp"))[0].1, Quantity::ENERGY);
    }

    #[test]
    fn old_notes_become_an_inventory() {
        let notes = [
            "CPUs 0 are excluded, so no per-CPU total includes them",
            "CPUs 1 were offline at the start; if they make up a socket, its memory traffic and energy are in no total",
            "socket 1 came online late, so only its per-CPU counts are in the totals",
        ];
        let parts = upgraded(None, &notes, &[]).inventory.parts;
        let expected = [
            (Place::cpu(0, Some(0)), Presence::Excluded),
            (Place::cpu(1, None), Presence::Offline),
            (Place::socket(1), Presence::Hidden),
            (Place::of_kind(PlaceKind::Socket), Presence::Unknown),
        ];
        assert_eq!(Vec::from_iter(parts.into_iter().map(|part| (part.place, part.presence))), expected);
    }
}
