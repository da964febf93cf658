//! One column of a recording.

use serde::{Deserialize, Serialize};

use crate::Unit;

/// What the values of a series mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

/// One event on one instance of a unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub unit: Unit,
    pub event: String,
    /// `None` for what belongs to the node or to a process, and where the socket is unknown.
    pub socket: Option<u32>,
    /// The CPU, CHA, channel, link or stack. `None` where a socket or node has just one.
    pub index: Option<u32>,
    pub kind: Kind,
    /// Bits in the source's counter. At 64 the modulus is unknown, so a backward step is invalid.
    pub width: u8,
    /// A count or level times `scale` is a quantity in `units`.
    pub scale: f64,
    /// `J`, `B`, `s`, `W`, `Cel`; empty for plain events.
    pub units: String,
    pub backend: Backend,
    /// The selector, register or file behind the series, for people to read.
    pub encoding: String,
    /// The standard name of an event that keeps a label of its own. Metrics look for either.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standard_name: Option<String>,
    /// Why it could not be counted at the start, and the fix. It explains `Flag::NOT_MEASURED`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
    /// Why even a good reading is no better than an estimate, such as an unpublished encoding.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caveat: Option<String>,
}

impl Series {
    /// A plain 64-bit counter of the whole node; set other fields with struct update syntax.
    pub fn counter(unit: Unit, event: impl Into<String>, backend: Backend) -> Self {
        Series {
            unit,
            event: event.into(),
            socket: None,
            index: None,
            kind: Kind::Counter,
            width: 64,
            scale: 1.0,
            units: String::new(),
            backend,
            encoding: String::new(),
            standard_name: None,
            unavailable: None,
            caveat: None,
        }
    }
}
