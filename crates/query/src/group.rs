//! Which series are summed at each level of detail.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use hwtally_model::{Dimension, EventId, Header, Kind, Part, Place, PlaceKind, Presence, Series, Unit};
use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
#[serde(rename_all = "lowercase")]
pub enum By {
    Node,
    #[default]
    Socket,
    /// NUMA nodes. What is not known to lie within one goes by socket.
    Numa,
    /// The CPUs of each physical core. Other units go by socket.
    Core,
    Instance,
}

impl By {
    /// Whether its groups have an index.
    pub fn is_finer_than_sockets(self) -> bool {
        !matches!(self, By::Node | By::Socket)
    }

    /// Why the recording cannot be split as finely as this.
    pub fn shortfall(self, header: &Header) -> Option<&'static str> {
        let cpus = &header.topology.cpus;
        match self {
            By::Core if cpus.is_empty() => {
                Some("The recording does not say which CPUs share a core; --by instance shows each CPU.")
            }
            By::Numa if cpus.iter().all(|cpu| cpu.numa_node.is_none()) => {
                Some("The recording does not say which NUMA node each CPU is in, so totals are by socket.")
            }
            _ => None,
        }
    }
}

/// Where a row of a report or an export stands. All are `None` for the node.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RowPlace {
    pub socket: Option<u32>,
    pub index: Option<u32>,
    /// The name of a device. Its index may have been another's before.
    pub device: Option<Arc<str>>,
}

/// Core ids repeat across dies, so each die adds this to them.
const CORES_PER_DIE: u32 = 1000;

/// Sorts series into the locations of one level.
pub(crate) struct Splitter<'a> {
    header: &'a Header,
    by: By,
    /// The NUMA node of each socket and die whose CPUs are all in one.
    numa_nodes: HashMap<(u32, Option<u32>), Option<u32>>,
}

impl<'a> Splitter<'a> {
    pub fn new(header: &'a Header, by: By) -> Self {
        let mut numa_nodes = HashMap::new();
        // A CPU that was never online may be in a NUMA node that no other CPU shows.
        let is_known = by == By::Numa && header.topology.unplaced.is_empty();
        for cpu in header.topology.cpus.iter().filter(|_| is_known) {
            for die in [None, Some(cpu.die)] {
                let sole = numa_nodes.entry((cpu.socket, die)).or_insert(cpu.numa_node);
                *sole = sole.filter(|_| *sole == cpu.numa_node);
            }
        }
        Splitter { header, by, numa_nodes }
    }

    fn locate(&self, place: &Place) -> RowPlace {
        let cpu = place.cpu_id().and_then(|id| self.header.topology.cpu(id));
        let index = match self.by {
            By::Node => return RowPlace::default(),
            By::Socket => None,
            By::Numa if place.kind == PlaceKind::Cpu => cpu.and_then(|cpu| cpu.numa_node),
            By::Numa => place.numa.or_else(|| *self.numa_nodes.get(&(place.socket?, place.die))?),
            By::Core => cpu.map(|cpu| cpu.core.saturating_add(cpu.die.saturating_mul(CORES_PER_DIE))),
            By::Instance => place.index.or(place.name.as_ref().map(|_| 0)),
        };
        RowPlace {
            socket: place.socket,
            index,
            device: place.name.clone().filter(|_| self.by == By::Instance),
        }
    }

    /// Splits the series of one event, given by their positions in the header.
    pub fn split(&self, members: &[usize]) -> BTreeMap<RowPlace, Vec<usize>> {
        let series = |position: usize| &self.header.series[position];
        let mut located: Vec<_> = members.iter().map(|&at| (self.locate(&series(at).place), at)).collect();
        if self.by == By::Numa {
            // If one box of a socket may lie in any of its NUMA nodes, none of them has a whole sum.
            let is_vague = |(location, at): &&(RowPlace, usize)| {
                location.index.is_none() && series(*at).place.kind != PlaceKind::Cpu
            };
            let vague: BTreeSet<_> = located.iter().filter(is_vague).map(|it| it.0.socket).collect();
            located.iter_mut().filter(|it| vague.contains(&it.0.socket)).for_each(|it| it.0.index = None);
        }
        let mut split: BTreeMap<RowPlace, Vec<usize>> = BTreeMap::new();
        for alike in located.chunk_by(|a, b| a.0 == b.0) {
            split.entry(alike[0].0.clone()).or_default().extend(alike.iter().map(|it| it.1));
        }

        // A CPU that is not counted, and whose location is not wholly known, may be missing from any sum
        // that it could belong to.
        let is_vague = |location: &RowPlace| {
            location.socket.is_none() || self.by.is_finer_than_sockets() && location.index.is_none()
        };
        let vague = split.iter().filter(|it| is_vague(it.0) && !matches!(self.by, By::Node | By::Instance));
        let strays: Vec<(RowPlace, usize)> = vague
            .flat_map(|(location, members)| members.iter().map(move |&at| (location.clone(), at)))
            .filter(|&(_, at)| self.is_uncounted_cpu(series(at)))
            .collect();
        for (location, members) in split.iter_mut().filter(|it| it.0.socket.is_some()) {
            let may_hold = |(own, _): &&(RowPlace, usize)| {
                own != location && own.socket.is_none_or(|socket| location.socket == Some(socket))
            };
            members.extend(strays.iter().filter(may_hold).map(|&(_, at)| at));
        }
        split
    }

    fn is_uncounted_cpu(&self, Series { place, unavailable, .. }: &Series) -> bool {
        let is_out_of_reach =
            |part: &Part| part.presence != Presence::Offline && part.place.cpu_id() == place.index;
        place.kind == PlaceKind::Cpu
            && (unavailable.is_some() || self.header.inventory.parts.iter().any(is_out_of_reach))
    }
}

/// The series of one event in one location.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Group {
    pub unit: Unit,
    #[serde(rename = "event")]
    pub label: String,
    #[serde(rename = "event_id")]
    pub event: EventId,
    #[serde(skip)]
    pub standard_name: Option<String>,
    pub socket: Option<u32>,
    /// The NUMA node under [`By::Numa`], the core under [`By::Core`], and the CPU, CHA or channel under
    /// [`By::Instance`].
    pub index: Option<u32>,
    /// The name of a device, under [`By::Instance`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<Arc<str>>,
    /// What each of its series counts over.
    #[serde(skip)]
    pub place_kind: PlaceKind,
    pub kind: Kind,
    #[serde(rename = "units")]
    pub dimension: Dimension,
    /// Positions in the series of the header that it was made from.
    #[serde(skip)]
    pub(crate) members: Vec<usize>,
}

impl Group {
    /// The catalog's name for the event, or else its label.
    pub fn name(&self) -> &str {
        self.standard_name.as_deref().unwrap_or(&self.label)
    }

    /// Whether both are of one event, in whatever location.
    pub fn is_same_event(&self, other: &Group) -> bool {
        (&self.event, &self.label, self.dimension) == (&other.event, &other.label, other.dimension)
    }

    /// Its series, in the header that it was made from.
    pub fn series<'a>(&'a self, header: &'a Header) -> impl Iterator<Item = &'a Series> {
        self.members.iter().map(|&position| &header.series[position])
    }

    /// A group for each of its series, with the position of that series in the header.
    pub fn into_singles(self) -> impl Iterator<Item = (Group, usize)> {
        self.members.clone().into_iter().map(move |at| (Group { members: vec![at], ..self.clone() }, at))
    }

    /// What is left of it without the series of other sockets, if anything is.
    pub fn within_socket(mut self, header: &Header, socket: u32) -> Option<Group> {
        // If no CPU's socket is known, as in an import without a topology, no part of the sum is this one's.
        if self.place_kind == PlaceKind::Cpu && self.series(header).all(|it| it.place.socket.is_none()) {
            return None;
        }
        self.members.retain(|&position| {
            let place = &header.series[position].place;
            // A socket, die or box with no number stands for a socket that was never seen.
            let is_unseen = matches!(place.kind, PlaceKind::Socket | PlaceKind::Die | PlaceKind::Box);
            place.socket.map_or(!is_unseen, |its| its == socket)
        });
        (!self.members.is_empty()).then_some(self)
    }
}

/// The positions of each event's series, ordered by unit and then as in the header. A job's own are left out.
pub(crate) fn events(header: &Header) -> Vec<Vec<usize>> {
    let mut events = header.events();
    events.sort_by_key(|members| header.series[members[0]].unit);
    events
}

/// The groups of the series of some [`crate::Totals`]' header: by event, and then by socket and index.
pub fn groups(header: &Header, by: By) -> Vec<Group> {
    let splitter = Splitter::new(header, by);
    let of_event = |members: Vec<usize>| {
        let first = &header.series[members[0]];
        splitter.split(&members).into_iter().map(|(RowPlace { socket, index, device }, members)| Group {
            unit: first.unit,
            label: first.label.clone(),
            event: first.event.clone(),
            standard_name: first.standard_name.clone(),
            socket,
            index,
            device,
            place_kind: first.place.kind,
            kind: first.kind,
            dimension: first.quantity.dimension,
            members,
        })
    };
    events(header).into_iter().flat_map(of_event).collect()
}
