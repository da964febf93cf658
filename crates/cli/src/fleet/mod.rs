//! `archive`, `jobs` and `nodes`: the commands about a whole site.

mod archive;
mod jobs;
mod nodes;
mod source;

use std::{
    fs::File,
    io::{self, BufWriter},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, Result};
pub use archive::verify;
use hwtally_render::{grid::Grid, html::Page, terminal};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List, filter and total many jobs, such as this week's most wasteful
    Jobs(jobs::Args),
    /// Set each node beside its peers, and find the slow, hot, throttled and silent
    Nodes(nodes::Args),
    /// Make, fill and check the archive, which keeps jobs after their nodes have forgotten them
    #[command(subcommand)]
    Archive(archive::Command),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Command::Jobs(args) => args.run(),
            Command::Nodes(args) => args.run(),
            Command::Archive(command) => command.run(),
        }
    }
}

#[derive(clap::Args)]
struct OutputArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Also write a page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

/// A table for people, under a sentence that sums it up.
struct Answer {
    summary: String,
    is_simulated: bool,
    grid: Grid,
}

impl OutputArgs {
    /// Writes the page, and the text unless JSON or CSV is to take its place.
    fn show(&self, answer: impl Fn() -> Answer) -> Result<()> {
        if let Some(path) = &self.html {
            let Answer { summary, is_simulated, grid } = answer();
            let mut page = Page::new(grid.title, &summary);
            is_simulated.then(|| page.banner("Simulated nodes: no hardware was measured."));
            page.grid(grid);
            let written = File::create(path).and_then(|file| page.write(BufWriter::new(file)));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        if !self.json && !self.csv {
            let (Answer { summary, is_simulated, grid }, out) = (answer(), &mut io::stdout().lock());
            io::Write::write_all(
                out,
                format!("{summary}{}\n", if is_simulated { " (Simulated.)" } else { "" }).as_bytes(),
            )?;
            if !grid.rows.is_empty() {
                terminal::write_table(
                    out,
                    [vec![Vec::new(), grid.headings], grid.rows].concat(),
                    |column| column < grid.text_columns,
                )?;
            }
        }
        Ok(())
    }
}
