//! What `hwtally run` prints at the end.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};
use hwtally_query::{By, Selection, Selector};
use hwtally_render::{html, timeline::Timeline};
use hwtally_store::Recording;
use hwtally_studies::{
    findings::{AssessedReport, Rules},
    job::{JobPart, JobReport},
};

use super::{runner::Runs, summary::Summary};

#[derive(clap::Args)]
pub struct ReportArgs {
    /// Group the report of a single run by node, socket, numa, core or instance
    #[arg(long, value_name = "LEVEL", default_value = "socket")]
    by: By,
    /// Give the report as JSON
    #[arg(long)]
    json: bool,
    /// Write the report to this file instead of stderr
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Also write the report of a single run as a page with timelines
    #[arg(long, value_name = "FILE", conflicts_with_all = ["repeat", "set_per_run"])]
    html: Option<PathBuf>,
}

impl ReportArgs {
    /// Done before the runs, so that a bad path wastes none.
    pub fn open(&self) -> Result<Box<dyn Write>> {
        Ok(match &self.report {
            Some(path) => {
                Box::new(File::create(path).with_context(|| format!("cannot create {}", path.display()))?)
            }
            None => Box::new(io::stderr()),
        })
    }

    fn write_page(&self, write: impl FnOnce(BufWriter<File>) -> io::Result<()>) -> Result<()> {
        let Some(path) = &self.html else { return Ok(()) };
        File::create(path)
            .map(BufWriter::new)
            .and_then(write)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// A run that had `other_nodes` is reported as a job, even if they left no part.
    pub fn render(
        &self,
        recording: &Recording,
        runs: &Runs,
        rules: &Rules,
        notes: Vec<String>,
        other_nodes: Option<Vec<JobPart>>,
    ) -> Result<Vec<u8>> {
        let Some(last) = runs.windows.last() else { return Ok(Vec::new()) };
        let mut out = Vec::new();
        if let Some(mut parts) = other_nodes {
            let window = recording.window(*last)?.context("the run is not in the recording")?;
            parts.push(JobPart::of(recording, &window, rules)?);
            let mut job = JobReport::of_run(parts, rules).context("the run has no node")?;
            job.notes.extend(notes.into_iter().map(Into::into));
            self.write_page(|page| html::write_job(page, &job))?;
            if self.json {
                hwtally_render::json::write_line(&mut out, &job)
            } else {
                hwtally_render::terminal::write_job(&mut out, &job)
            }
        } else if runs.planned == 1 {
            let selection = Selection::of(recording, &Selector::WindowId(*last))?;
            let (mut report, totals) = AssessedReport::of(recording, &selection, self.by, rules, |_| {})?;
            report.report.notes.extend(notes.into_iter().map(Into::into));
            self.write_page(|page| {
                html::write_report(
                    page,
                    &report,
                    &Timeline::of(recording, &selection, &totals, |_| {}).map_err(io::Error::other)?,
                )
            })?;
            if self.json {
                hwtally_render::json::write_line(&mut out, &report)
            } else {
                hwtally_render::terminal::write_report(&mut out, &report)
            }
        } else {
            let mut summary = Summary::of(recording, runs)?;
            summary.notes.extend(notes);
            if self.json {
                hwtally_render::json::write_line(&mut out, &summary)
            } else {
                summary.write(&mut out)
            }
        }?;
        Ok(out)
    }
}

/// A reader who closed the pipe has all that they wanted.
pub fn deliver(report: &[u8], mut destination: impl Write) -> Result<()> {
    match destination.write_all(report) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the report"),
    }
}
