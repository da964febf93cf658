//! A job over all its nodes.

use std::io::{self, Write};

use hwtally_model::printable;
use hwtally_query::Note;
use hwtally_studies::job::JobReport;

use super::{
    number::quantity,
    report::{write_notes, write_sentences},
    table::{FIGURES, write_grid},
};
use crate::{findings, grid};

fn write_opening(out: &mut dyn Write, job: &JobReport) -> io::Result<()> {
    let seconds = job.seconds.map_or("length unknown".into(), |seconds| quantity(seconds, "s"));
    writeln!(out, "{}: {seconds}\nfrom {:.19}Z", printable(&grid::job_title(job)), job.start_time)?;
    write_sentences(out, "Findings", &findings::sentences(&job.assessment))
}

/// The findings and the most telling totals.
pub fn write_short_job(out: &mut dyn Write, job: &JobReport) -> io::Result<()> {
    write_opening(out, job)?;
    let mut totals = grid::metrics(job);
    totals.rows.retain(|row| grid::TELLING.contains(&&*row[0]) || row[0].ends_with("_energy"));
    write_grid(out, totals)?;
    let simulated = if job.simulated { "Simulated. " } else { "" };
    let id = printable(job.job.as_deref().unwrap_or_default());
    writeln!(
        out,
        "\n{simulated}~ is estimated, and * partial. `hwtally job {id}` says why, and gives the rest."
    )
}

pub fn write_job(out: &mut dyn Write, job: &JobReport) -> io::Result<()> {
    write_opening(out, job)?;
    write_sentences(
        out,
        "Outliers and imbalance",
        &Vec::from_iter(grid::spread(job).into_iter().map(Note::from)),
    )?;
    let command = job.command.as_ref().map(|command| grid::command(command, &job.total, "job"));
    let tables =
        [Some(grid::metrics(job)), grid::nodes(job, FIGURES), command, grid::ranks(&job.ranks, FIGURES)];
    tables
        .into_iter()
        .flatten()
        .chain(grid::regions(&job.regions, FIGURES))
        .try_for_each(|it| write_grid(out, it))?;
    let alignment = (job.nodes.len() > 1).then(|| Note::from(job.alignment.clone()));
    write_notes(out, &Vec::from_iter(job.notes.iter().cloned().chain(alignment)))
}
