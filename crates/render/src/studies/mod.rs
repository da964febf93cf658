//! Ensembles and comparisons, as text and as HTML. Both forms are made from one list of [`Block`]s.

mod charts;
mod compare;
mod ensemble;
mod phrases;
mod summary;

use std::io::{self, Write};

use hwtally_model::printable;

pub use phrases::group_name;

use crate::{
    html::{Chart, Page},
    terminal::write_table,
};

const SIMULATED: &str = "These counts are simulated.";
/// Unless all are asked for, a table on a terminal ends after this many rows.
const SHORT_TABLE: usize = 12;

enum Block {
    Heading(String),
    Sentences(Vec<String>),
    /// A title that starts with `>` marks a column of figures.
    Table(&'static [&'static str], Vec<Vec<String>>),
    /// Left out of text.
    Figure(String, Box<Chart>),
}

/// A study's result, ready to be written.
pub struct Document {
    title: String,
    subtitle: String,
    simulated: bool,
    blocks: Vec<Block>,
}

impl Document {
    fn heading(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Heading(text.into()));
    }

    fn sentences(&mut self, sentences: Vec<String>) {
        if !sentences.is_empty() {
            self.blocks.push(Block::Sentences(sentences));
        }
    }

    fn table(&mut self, titles: &'static [&'static str], rows: impl IntoIterator<Item = Vec<String>>) {
        self.blocks.push(Block::Table(titles, rows.into_iter().collect()));
    }

    fn figure(&mut self, caption: impl Into<String>, chart: Chart) {
        self.blocks.push(Block::Figure(caption.into(), Box::new(chart)));
    }

    /// A heading and its sentences, if there are any.
    fn section(&mut self, heading: &str, sentences: Vec<String>) {
        if !sentences.is_empty() {
            self.heading(heading);
            self.sentences(sentences);
        }
    }

    pub fn write_text(&self, all_rows: bool, mut out: impl Write) -> io::Result<()> {
        writeln!(out, "{}: {}", printable(&self.title), printable(&self.subtitle))?;
        if self.simulated {
            writeln!(out, "{SIMULATED}")?;
        }
        let mut under_heading = false;
        for block in self.blocks.iter().filter(|block| !matches!(block, Block::Figure(..))) {
            if !under_heading {
                writeln!(out)?;
            }
            under_heading = matches!(block, Block::Heading(_));
            match block {
                Block::Heading(text) => writeln!(out, "{}", printable(text))?,
                Block::Sentences(lines) => {
                    lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line)))?
                }
                Block::Table(titles, rows) => {
                    let shown = if all_rows { rows.len() } else { rows.len().min(SHORT_TABLE) };
                    let heading = titles.iter().map(|title| title.trim_start_matches('>').into()).collect();
                    let rows_shown = [heading].into_iter().chain(rows[..shown].iter().cloned()).collect();
                    write_table(&mut out, rows_shown, |column| !titles[column].starts_with('>'))?;
                    if shown < rows.len() {
                        writeln!(out, "and {} more (--all shows them)", rows.len() - shown)?;
                    }
                }
                Block::Figure(..) => {}
            }
        }
        out.flush()
    }

    pub fn write_html(&self, out: impl Write) -> io::Result<()> {
        let mut page = Page::new(&self.title, &self.subtitle);
        if self.simulated {
            page.banner(SIMULATED);
        }
        for block in &self.blocks {
            match block {
                Block::Heading(text) => page.heading(text),
                Block::Sentences(lines) => page.list(lines),
                Block::Table(titles, rows) => {
                    let (first, rest) = rows.split_at(rows.len().min(SHORT_TABLE));
                    page.table(titles, first);
                    if !rest.is_empty() {
                        page.folded(&format!("{} more", rest.len()), |page| page.table(titles, rest));
                    }
                }
                Block::Figure(caption, chart) => page.figure(caption, chart),
            }
        }
        page.write(out)
    }
}
