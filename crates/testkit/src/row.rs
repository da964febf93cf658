//! A line of the side-by-side benchmark table.

use std::fmt;

/// Prints as a Markdown row.
pub struct Row<'a> {
    pub measure: &'a str,
    /// Our figure and the peer's, from the same run, and their ratio.
    pub result: String,
    pub target: &'a str,
    pub met: bool,
    /// `live`, `simulated`, `reference node` or `recording`.
    pub ran_on: &'a str,
}

impl Row<'_> {
    /// Whether the benchmark was asked for its rows alone, without criterion's inner loops.
    pub fn only() -> bool {
        std::env::args().any(|argument| argument == "--table")
    }
}

impl fmt::Display for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Row { measure, result, target, met, ran_on } = self;
        write!(
            f,
            "| {measure} | {result} | {target} | {} | {ran_on} |",
            if *met { "met" } else { "**missed**" }
        )
    }
}
