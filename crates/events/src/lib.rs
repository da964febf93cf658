//! What there is to count, as data: CPU models, event names, profiles and formulas.
//!
//! A profile is resolved against a model's catalog into a [`Selection`] of [`Event`]s. [`layout`] says
//! where each model keeps its counters, and [`fit`] which event goes on which.

mod event;
pub mod fit;
pub mod layout;
mod model;

pub use event::{Encoding, Event, Extra, Programmable, Selection, Wanted};
pub use model::Model;
