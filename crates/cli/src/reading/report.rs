//! `hwtally report`.

use std::{fs::File, path::PathBuf, process::ExitCode};

use anyhow::Context;
use hwtally_model::Sequence;
use hwtally_query::{By, Selector};
use hwtally_render::timeline::Timeline;
use hwtally_render::{html, terminal};
use hwtally_studies::findings::{AssessedReport, Rules};

use super::{
    holes, print, progress,
    selector::{self, SelectorArgs},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    part: SelectorArgs,
    /// How finely to split the totals
    #[arg(long, value_name = "LEVEL", default_value = "socket", value_parser = selector::level(), ignore_case = true)]
    by: By,
    /// Also write a page with timelines and heat maps, which needs no network
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let selector = self.part.selector()?;
        let recording = self.part.open()?;
        let selection = self.part.selection(&recording)?;
        let (first, last) = selection.samples().into_inner();
        let advance = |what| {
            let bar = progress::bar(what);
            move |at: Sequence| bar(at.since(first), last.since(first))
        };
        let (mut assessed, totals) =
            AssessedReport::of(&recording, &selection, self.by, &Rules::load()?, advance("reading"))?;
        let report = &mut assessed.report;
        if let Selector::Window(name) = &selector
            && report.window.name.as_ref() == Some(name)
            && let alike @ 2.. = recording.count_named(name)?
        {
            report.notes.push(format!(
                "This is the latest of {alike} windows of that name. An id picks another, and `hwtally ensemble` takes all."
            ).into());
        }
        if let Some(path) = &self.html {
            let timeline = Timeline::of(&recording, &selection, &totals, advance("drawing"))?;
            let written = File::create(path).and_then(|file| html::write_report(file, &assessed, &timeline));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        let has_holes = !recording.damage_within(selection.touched_samples()).is_empty();
        holes::conclude(print(&assessed, self.json, terminal::write_report), has_holes)
    }
}
