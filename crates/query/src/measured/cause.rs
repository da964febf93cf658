//! Why a number may not be right, and how that is put in words.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use hwtally_events::metrics::NoValue;
use hwtally_model::{CpuList, Flag, Place, PlaceKind, Quality, Unit};
use serde::{Deserialize, Serialize};

/// A reason names this many hosts or devices, and counts the rest.
const MOST_NAMED: usize = 8;

/// Reasons are given in this order. Those up to `Late` hold for every series of a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Cause {
    Empty,
    Lost,
    Restarted,
    Clipped,
    Unfinished,
    Interpolated,
    Expired,
    Late,
    Unchecked,
    Flag(Flag),
    /// Some header in the range did not have the series.
    NotRecorded,
    /// A host, a rank or a call that belongs in the sum has no number.
    Missing,
    /// The series or the formula gives no more than an estimate.
    Caveat,
    /// The counter moves in steps, and too few fit in the time.
    Coarse,
    /// The value is outside the bounds of its quantity.
    Impossible,
    Formula(NoValue),
}

impl Cause {
    pub fn touches_every_series(self) -> bool {
        self < Cause::Unchecked
    }

    /// Whether counts are left out for it, and not just in doubt. It sorts the notes of a report.
    fn leaves_counts_out(self) -> bool {
        match self {
            Cause::Flag(flag) => !flag.has_value() && flag != Flag::ROTATED_OUT,
            _ => self < Cause::Interpolated || matches!(self, Cause::NotRecorded | Cause::Missing),
        }
    }
}

/// For how much of some time a counter was counting.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Share {
    pub counted: f64,
    pub all: f64,
}

/// One cause, with the places that it touches.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Shortfall {
    pub cause: Cause,
    /// What the recording says of it, such as what a register held. The first place's stands for all.
    pub detail: Option<Arc<str>>,
    /// Empty if it touches the number as a whole.
    pub places: BTreeSet<(Unit, Place)>,
    /// Whether any of those places has a value.
    pub has_value: bool,
    /// Set if counts were scaled up for it.
    pub share: Share,
    /// In a formula's value: the label of the input that it touches, and how many places that has.
    pub input: Option<Arc<str>>,
    pub places_of_input: Option<u64>,
}

impl Shortfall {
    pub fn new(cause: Cause, detail: Option<Arc<str>>) -> Shortfall {
        let (places, share) = Default::default();
        Shortfall { cause, detail, places, has_value: true, share, input: None, places_of_input: None }
    }

    /// Shortfalls are kept in this order, and those that are equal in it are one. Places that are not
    /// measured for different reasons are told apart.
    pub(super) fn order(&self) -> (Cause, Option<&str>) {
        (
            self.cause,
            self.detail
                .as_deref()
                .filter(|_| matches!(self.cause, Cause::Flag(Flag::NOT_MEASURED) | Cause::Missing))
                .map(reason_kind),
        )
    }

    pub(super) fn merge(&mut self, other: Shortfall) {
        self.detail = self.detail.take().or(other.detail);
        self.places.extend(other.places);
        self.has_value |= other.has_value;
        self.share = Share {
            counted: self.share.counted + other.share.counted,
            all: self.share.all + other.share.all,
        };
    }

    /// What it makes of the places that it touches.
    pub fn quality(&self) -> Quality {
        match self.has_value {
            false => Quality::Invalid,
            true if self.cause.leaves_counts_out() => Quality::Partial,
            true => Quality::Estimated,
        }
    }

    pub fn text(&self) -> String {
        let detail = self.detail.as_deref().filter(|detail| !detail.is_empty());
        let general = match self.cause {
            Cause::Empty => "it starts and ends at one sample",
            Cause::Lost => "samples were lost",
            Cause::Restarted => "recording stopped and started again",
            Cause::Clipped => "it reaches beyond the samples of the recording",
            Cause::Unfinished => "the window is unfinished",
            Cause::Interpolated => "an edge lies between two samples, and is interpolated",
            Cause::Expired => "nobody ended the window, so it runs until it expired",
            Cause::Unchecked => {
                "the control registers have not been re-read since, so a takeover is not ruled out"
            }
            Cause::NotRecorded => "it was recorded for only a part of the time",
            Cause::Late | Cause::Missing | Cause::Caveat | Cause::Coarse | Cause::Impossible => {
                return detail.unwrap_or_default().into();
            }
            Cause::Formula(no_value) => return no_value.to_string(),
            Cause::Flag(flag) => return self.explain(flag, detail),
        };
        detail.map_or(general.into(), |detail| format!("{general} ({detail})"))
    }

    fn explain(&self, flag: Flag, detail: Option<&str>) -> String {
        let Share { counted, all } = self.share;
        let how = if flag.coverage().is_some() { "multiplexed".into() } else { flag.reason() };
        match detail {
            _ if all > 0.0 => {
                format!("{how}: counted {:.0}% of the time, and scaled up", 100.0 * counted / all)
            }
            Some(why) if flag == Flag::NOT_MEASURED => why.into(),
            Some(detail) => format!("{how} ({detail})"),
            None => how.into(),
        }
    }

    /// Such as `CPU 0-3,8` or `socket 1 cha 4`.
    pub(super) fn name_places(&self) -> String {
        /// What places share that are named together.
        type Kin<'a> = (Option<u32>, PlaceKind, Unit, &'a Option<Arc<str>>);
        let mut numbered: BTreeMap<_, CpuList> = BTreeMap::new();
        for (unit, place) in &self.places {
            let socket = place.socket.filter(|_| place.kind != PlaceKind::Cpu);
            numbered.entry((socket, place.kind, *unit, &place.name)).or_default().0.extend(place.index);
        }
        let name = |((socket, kind, unit, name), indexes): (Kin, CpuList)| {
            let what = match kind {
                PlaceKind::Cpu => "CPU",
                PlaceKind::Die => "die",
                PlaceKind::Numa => "NUMA node",
                _ => unit.name(),
            };
            match (name, socket, indexes.0.is_empty()) {
                (Some(name), ..) => name.to_string(),
                (None, Some(socket), true) => format!("socket {socket}"),
                (None, Some(socket), false) => format!("socket {socket} {what} {indexes}"),
                (None, None, false) => format!("{what} {indexes}"),
                (None, None, true) if kind == PlaceKind::Node => "the node".into(),
                (None, None, true) if kind == PlaceKind::Cgroup => "the cgroup".into(),
                (None, None, true) => "a part of the node".into(),
            }
        };
        let unnamed = numbered.keys().filter(|(.., name)| name.is_some()).count().saturating_sub(MOST_NAMED);
        let shown = numbered.len() - unnamed;
        let names = numbered.into_iter().take(shown).map(name).collect::<Vec<_>>().join(", ");
        if unnamed > 0 { format!("{names} and {unnamed} more") } else { names }
    }
}

/// The words before the first number. Reasons that differ only in the register or box that they name share them.
fn reason_kind(reason: &str) -> &str {
    reason.split(|character: char| character.is_ascii_digit()).next().unwrap_or_default()
}
