//! Reports and lists as plain text.

mod cells;
mod details;
mod job;
mod number;
mod report;
mod table;
mod windows;

pub use cells::marked;
pub(crate) use cells::{counter_cell, metric_cell};
pub use job::{write_job, write_short_job};
pub use number::{grouped, quantity};
pub use report::{write_notes, write_report, write_sentences};
pub use table::write_table;
pub use windows::write_windows;
