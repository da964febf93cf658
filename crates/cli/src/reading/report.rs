//! `hwtally report`.

use std::process::ExitCode;

use hwtally_analysis::{By, Report, Selection, Totals};
use hwtally_render::terminal;
use hwtally_store::Recording;

use super::{SelectorArgs, print, progress, selector};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    part: SelectorArgs,
    /// How finely to split the totals
    #[arg(long, value_name = "LEVEL", default_value = "socket", value_parser = selector::level(), ignore_case = true)]
    by: By,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let selector = self.part.selector()?;
        let recording = Recording::open(&self.part.recording)?;
        let selection = Selection::of(&recording, &selector)?;
        let ((first, last), bar) = (selection.samples().into_inner(), progress::bar("reading"));
        let advance = move |at: u64| bar(at.saturating_sub(first), last.saturating_sub(first));
        let totals = Totals::with_progress(&recording, &selection, advance)?;
        let report = Report::of_totals(&recording, &selection, &totals, self.by)?;
        print(&report, self.json, terminal::write_report)?;
        Ok(ExitCode::SUCCESS)
    }
}
