//! What there is to count, as data: CPU models, event names, profiles and formulas.
//!
//! A [`Request`] is resolved against a model's [`Catalog`] into a [`Selection`] of [`Event`]s, each with its
//! canonical id. [`layout`] says where each model keeps its counters, and [`fit`] which event goes on which.
//! When a recording is read, [`metrics`] binds each [`Formula`] to the series that it has.

mod arm;
mod builtin;
mod catalog;
mod draft;
mod encoding;
mod error;
mod event;
mod fields;
pub mod fit;
mod formula;
mod identity;
mod lacking;
pub mod layout;
mod list;
pub mod metrics;
mod model;
mod model_set;
mod modifiers;
mod names;
mod number;
mod perfmon;
mod profile;
mod recorded;
mod select;
mod spec;
mod tables;
mod text_file;

pub use arm::ArmCore;
pub use catalog::{Catalog, Entry, MetricEntry};
pub use encoding::{Encoding, Extra, Mode, Programmable};
pub use error::Error;
pub use event::{Event, Selection, Wanted};
pub use formula::{Formula, FormulaError, Term};
pub use model::Model;
pub use number::parse_number;
pub use profile::Profile;
pub use recorded::identify_recorded;
pub use select::{Request, select, select_for};
pub use tables::{EVICTION_WITNESS, LEGACY_LABELS};
pub use text_file::read_text;
