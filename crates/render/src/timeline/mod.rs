//! What the views show. A [`Dashboard`] picks the quantities worth watching on a node. A [`Timeline`] follows
//! them through a stretch of any length in bounded memory, and a [`Snapshot`] gives them at one moment.

mod board;
mod catalogue;
mod clock;
mod history;
mod ledger;
mod recent;
mod thin;
mod topic;

pub use board::{Dashboard, Panel, Trace, TraceValue};
pub use catalogue::{HEADLINES, bit_name, shown_units};
pub use clock::WindowSpan;
pub use history::{Section, Timeline};
pub use ledger::{Ledger, RunningTotal, Scrape};
pub use recent::{Snapshot, sample_after};
pub use thin::{TimeSlice, TraceCell};
pub use topic::Topic;
