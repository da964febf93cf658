//! Checks a header's series against the places that the node should have.

use std::collections::BTreeSet;

use hwtally_model::{Backend, Header, Part, Place, PlaceKind, Presence, Series};

use crate::group::events;

const NO_SERIES: &str = "no source counts it there";

/// A series that stands in for a place where its event was not recorded.
pub(super) struct StandIn {
    /// Its `unavailable` says why.
    pub series: Series,
    /// Whether it is a CPU that runs nothing, so that no sum misses it.
    pub is_offline: bool,
}

/// A stand-in for each place that some event of `header` should have, and lacks.
pub(super) fn stand_ins(header: &Header) -> Vec<StandIn> {
    let mut stand_ins = Vec::new();
    // Events of one unit mostly have the same places, so what held of the last event holds of the next.
    let mut last_whole: Vec<usize> = Vec::new();
    for members in events(header) {
        let is_alike = |(&a, &b): (&usize, &usize)| {
            let [a, b] = [a, b].map(|at| &header.series[at]);
            (a.unit, a.backend, &a.place, a.unavailable.is_none())
                == (b.unit, b.backend, &b.place, b.unavailable.is_none())
        };
        if members.len() == last_whole.len() && members.iter().zip(&last_whole).all(is_alike) {
            continue;
        }
        let found_before = stand_ins.len();
        let recorded = || members.iter().map(|&position| &header.series[position]);
        let mut kinds = BTreeSet::new();
        // Counters that were all in use at the start still count once they have been claimed.
        let has_any = recorded().any(|series| series.unavailable.is_none());
        let may_count = |it: &Series| it.unavailable.is_none() || !has_any && it.backend == Backend::Direct;
        for like in recorded().filter(|series| may_count(series) && kinds.insert(series.place.kind)) {
            let kind = like.place.kind;
            let mut known: BTreeSet<Place> =
                recorded().flat_map(|series| vouched_for(&series.place)).collect();
            for Part { place, presence, why, .. } in expected(header, like) {
                // A box without a number is one of those that were never seen, whatever else its die has.
                let is_unseen_box = place.kind == PlaceKind::Box && place.index.is_none();
                if known.contains(&comparable(&place)) && !is_unseen_box {
                    continue;
                }
                known.extend(vouched_for(&place));
                let index = place.index.filter(|_| place.kind == kind);
                let series = Series {
                    place: Place { kind, index, ..place },
                    unavailable: Some(if why.is_empty() { NO_SERIES.into() } else { why }),
                    caveat: None,
                    ..like.clone()
                };
                stand_ins.push(StandIn {
                    series,
                    is_offline: kind == PlaceKind::Cpu && presence == Presence::Offline,
                });
            }
        }
        if stand_ins.len() == found_before {
            last_whole = members;
        }
    }
    stand_ins
}

/// Whether `header` has the CPU at `place` as offline.
pub(super) fn is_offline(header: &Header, place: &Place) -> bool {
    let listed = header.inventory.parts.iter().find(|part| part.place.cpu_id() == place.cpu_id());
    let is_unplaced = || place.cpu_id().is_some_and(|id| header.topology.unplaced.contains(&id));
    listed.map_or_else(is_unplaced, |part| part.presence == Presence::Offline)
}

/// The places where an event that has the series `like` should be counted. The inventory's come first,
/// since they say why they are not.
fn expected(header: &Header, like: &Series) -> Vec<Part> {
    let (kind, topology) = (like.place.kind, &header.topology);
    let is_uncore = matches!(kind, PlaceKind::Socket | PlaceKind::Die | PlaceKind::Box);
    let matters = |part: &&Part| {
        let holds_uncore = matches!(part.place.kind, PlaceKind::Socket | PlaceKind::Die);
        part.unit.is_none_or(|unit| unit == like.unit)
            && (part.place.kind == kind || is_uncore && holds_uncore)
    };
    let mut parts: Vec<Part> = header.inventory.parts.iter().filter(matters).cloned().collect();
    let part = |place, presence| Part { unit: None, place, presence, why: String::new() };
    match kind {
        PlaceKind::Cpu => {
            let placed = topology.cpus.iter().map(|cpu| Place::cpu(cpu.id, Some(cpu.socket)));
            parts.extend(placed.map(|place| part(place, Presence::Counted)));
            parts.extend(topology.unplaced.iter().map(|&id| part(Place::cpu(id, None), Presence::Offline)));
        }
        PlaceKind::Socket => {
            parts.extend(
                topology.sockets().into_iter().map(|socket| part(Place::socket(socket), Presence::Counted)),
            );
        }
        PlaceKind::Die | PlaceKind::Box => {
            let die = |(socket, die)| part(topology.die_place(socket, die), Presence::Counted);
            parts.extend(topology.dies().into_iter().map(die));
        }
        _ => {}
    }
    parts
}

/// `place` without the facts that the inventory and a source may not both know.
fn comparable(place: &Place) -> Place {
    let Place { kind, socket, die, index, .. } = *place;
    match kind {
        PlaceKind::Socket => Place { socket, ..Place::of_kind(kind) },
        PlaceKind::Die => Place { socket, die, ..Place::of_kind(kind) },
        PlaceKind::Box => Place { socket, index, ..Place::of_kind(kind) },
        _ => place.key(),
    }
}

/// The places that a series at `place` shows not to have been overlooked: it, its die and its socket.
fn vouched_for(place: &Place) -> Vec<Place> {
    let around = [PlaceKind::Die, PlaceKind::Socket].map(|kind| comparable(&Place { kind, ..place.clone() }));
    let is_uncore = matches!(place.kind, PlaceKind::Die | PlaceKind::Box);
    around.into_iter().filter(|_| is_uncore).chain([comparable(place)]).collect()
}
