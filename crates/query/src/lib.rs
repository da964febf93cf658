//! From a recording to numbers that know what they cover. Nothing here prints.
//!
//! A [`Selection`] picks a range of a recording, whose intervals add up to [`Totals`].
//! [`Totals::measure`] is the only way from those to a number: it gives a [`Measured`] for a [`Group`] of
//! series, checked against the node's inventory. [`Metrics`] and the [`Report`] are made of those.

mod digest;
mod error;
mod group;
mod inside;
mod measured;
mod metrics;
mod nesting;
mod report;
mod scope;
mod selection;
mod totals;

pub use digest::{CounterRow, Digest, Rows};
pub use error::{Error, Result};
pub use group::{By, Group, groups};
pub use hwtally_events::metrics::NoValue;
pub use inside::{Inside, Rank, RankRow, Region, RegionRow};
pub use measured::{Across, Figure, Measured, OtherEvent};
pub use metrics::{MetricRow, Metrics, Numbers};
pub use nesting::{Enclosures, inherit_warmups};
pub use report::{
    Edges, Note, Report, WindowRow, WindowRows, damage_note, marking_note, notes_on_rows, timestamp,
};
pub use scope::{Scope, ScopeChoice, ScopeKind};
pub use selection::{Period, Selection, Selector};
pub use totals::{Scoper, Totals, each_window};
