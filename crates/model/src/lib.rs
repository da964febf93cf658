//! The words that every other crate shares: topology, series, samples, windows and quality. No I/O.
//!
//! A [`Header`] describes a node and its [`Series`]. Each [`Sample`] holds one running total and one
//! [`Flag`] per series. [`Mark`]s make [`Window`]s, and a [`Doubt`] withdraws trust after the fact.

mod flag;
mod header;
mod quality;
mod record;
mod sample;
mod series;
mod text;
mod topology;
pub mod tsc_text;
mod unit;
mod window;
pub mod wrap;

pub use flag::Flag;
pub use header::{CpuIdentity, Header, MetricDefinition};
pub use quality::Quality;
pub use record::{Cost, Doubt, Gap, GapCause, Record};
pub use sample::Sample;
pub use series::{Backend, Kind, Series};
pub use text::{printable, printable_lines};
pub use topology::{Cpu, CpuList, Topology};
pub use unit::Unit;
pub use window::{Edge, Labels, Mark, MarkKind, Values, Window, WindowState};
