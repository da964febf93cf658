//! What there is to count, as data: CPU models, event names, profiles and formulas.
//!
//! A [`Request`] is resolved against a model's [`Catalog`] into a [`Selection`] of [`Event`]s. [`layout`]
//! says where each model keeps its counters, and [`fit`] which event goes on which. When a recording is
//! read, [`metrics`] binds each [`Formula`] to the series that it has.

mod catalog;
mod draft;
mod error;
mod event;
mod fields;
pub mod fit;
mod formula;
pub mod layout;
pub mod metrics;
mod model;
mod perfmon;
mod profile;
mod select;
mod spec;

pub use catalog::{Catalog, Entry, LEGACY_LABELS, MetricEntry};
pub use error::Error;
pub use event::{Encoding, Event, Extra, Programmable, Selection, Wanted};
pub use formula::{Formula, FormulaError, Term};
pub use model::Model;
pub use profile::{Profile, read_text};
pub use select::{Request, select, select_for};
pub use spec::parse_number;
