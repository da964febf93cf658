//! The words that every other crate shares: topology, series, samples, windows and quality. No I/O.
//!
//! A [`Header`] describes a node and its [`Series`]. Each [`Sample`] holds one running total and one
//! [`Flag`] per series. [`Mark`]s make [`Window`]s, and a [`Doubt`] withdraws trust after the fact.

mod accounts;
mod flag;
mod header;
mod ids;
mod inventory;
mod name;
mod place;
mod quality;
mod quantity;
mod record;
mod sample;
mod series;
mod text;
mod time;
mod topology;
pub mod tsc_text;
mod unit;
mod window;
pub mod wrap;

pub use accounts::{Account, Accounts, ThreadTimes};
pub use flag::Flag;
pub use header::{CpuIdentity, Header, MetricDefinition, Peaks};
pub use ids::{RunId, Sequence, WindowId};
pub use inventory::{Inventory, Part, Presence};
pub use name::Name;
pub use place::{Place, PlaceKind};
pub use quality::Quality;
pub use quantity::{Bounds, Dimension, Quantity};
pub use record::{Cost, Doubt, Gap, GapCause, Record};
pub use sample::Sample;
pub use series::{Backend, EventId, Kind, Series, SeriesKey};
pub use text::{printable, printable_lines};
pub use time::{Tsc, WallTime};
pub use topology::{Cpu, CpuList, Topology};
pub use unit::Unit;
pub use window::{Delay, DelayCause, Edge, Labels, Mark, MarkKind, Values, Window, WindowState};
