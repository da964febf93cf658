//! One column of a recording.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Dimension, Place, Quantity, Unit};

/// What the values of a series mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A running total: only differences have meaning.
    Counter,
    /// A level, such as a temperature, stored as an `i64`.
    Gauge,
    /// A status word, such as limit reasons.
    Bits,
}

/// How a series was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    Direct,
    Perf,
    Files,
    Import,
}

/// What is counted, as `PMU/ENCODING/`. Equal ids are the same event, whatever it is called and however it
/// was read, and different ids are never added.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct EventId(Arc<str>);

impl EventId {
    /// `pmu` includes the CPU model wherever the meaning of `encoding` depends on it.
    pub fn new(pmu: impl fmt::Display, encoding: impl fmt::Display) -> EventId {
        EventId(format!("{pmu}/{encoding}/").into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// What makes two series of different headers the same.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SeriesKey {
    pub event: EventId,
    pub place: Place,
}

/// One event in one place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub unit: Unit,
    pub event: EventId,
    /// What reports call the event. It is only shown, and a user may choose it.
    pub label: String,
    /// The catalog's name for `event`, if it has one. Built-in metrics find their inputs by this alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standard_name: Option<String>,
    pub place: Place,
    pub kind: Kind,
    /// Bits in the source's counter. At 64 the modulus is unknown, so a backward step is invalid.
    pub width: u8,
    /// A count or level times `scale` is in the units of `quantity`.
    pub scale: f64,
    pub quantity: Quantity,
    pub backend: Backend,
    /// The selector, register or file behind the series, for people to read.
    pub encoding: String,
    /// Why it could not be counted at the start, and the fix. It explains `Flag::NOT_MEASURED`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
    /// Why even a good reading is no better than an estimate, such as an unpublished encoding.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caveat: Option<String>,
}

impl Series {
    /// A plain 64-bit counter of the whole node, of an event that its standard name identifies. Set other
    /// fields with struct update syntax.
    pub fn counter(unit: Unit, name: impl Into<String>, backend: Backend) -> Self {
        let label = name.into();
        Series {
            unit,
            event: EventId::new(unit, &label),
            standard_name: Some(label.clone()),
            label,
            place: Place::NODE,
            kind: Kind::Counter,
            width: 64,
            scale: 1.0,
            quantity: Quantity::EVENTS,
            backend,
            encoding: String::new(),
            unavailable: None,
            caveat: None,
        }
    }

    /// Whether a later re-reading of the control registers can withdraw its counts.
    pub fn is_audited(&self) -> bool {
        let has_controls = !matches!(self.unit, Unit::Software | Unit::Rapl | Unit::Package);
        self.backend == Backend::Direct || self.backend == Backend::Perf && has_controls
    }

    /// Whether its total is 0 when it first appears, so that its first interval is whole. A job's files are so.
    pub fn starts_at_zero(&self) -> bool {
        self.place.window.is_some() && self.backend == Backend::Files
    }

    /// Whether it is of one CPU, and also counts the other threads of that CPU's core.
    pub fn counts_whole_core(&self) -> bool {
        const ANY_THREAD: u64 = 1 << 21;
        let config = self.event.as_str().split(['/', ',']).find_map(|term| term.strip_prefix("config=0x"));
        let config = config.and_then(|hex| u64::from_str_radix(hex, 16).ok());
        config.is_some_and(|it| it & ANY_THREAD != 0)
            || !self.unit.is_per_cpu()
            || self.quantity.dimension == Dimension::Energy
    }

    /// Whether both may be in one sum. Two counters of one event have different labels, and stay apart.
    pub fn is_same_event(&self, other: &Series) -> bool {
        self.event_key() == other.event_key()
    }

    /// Equal for the series of which [`Series::is_same_event`] holds.
    pub fn event_key(&self) -> (&EventId, &str, Kind, Dimension) {
        (&self.event, &self.label, self.kind, self.quantity.dimension)
    }

    pub fn key(&self) -> SeriesKey {
        SeriesKey { event: self.event.clone(), place: self.place.key() }
    }
}
