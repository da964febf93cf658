//! Self-contained HTML: a [`Page`] of sections, tables and SVG [`Chart`]s. Every `&str` that these
//! take is plain text, and is escaped.

mod chart;
mod job;
mod page;
mod report;
mod roofline;
mod scale;
mod timelines;

pub use chart::{Chart, Ink};
pub use job::write_job;
pub use page::{Page, Tile};
pub use report::write_report;
pub use scale::AxisScale;

/// `text`, fit to stand between tags or in a quoted attribute.
fn escaped(text: &str) -> String {
    html_escape::encode_quoted_attribute(&hwtally_model::printable(text)).into_owned()
}
