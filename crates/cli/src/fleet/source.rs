//! Where `jobs` and `nodes` get their tables: from the archive, or from recordings.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Result, ensure};
use hwtally_archive::{Archive, Kind, Settings, Summaries, Table};
use hwtally_model::{Sequence, Window};
use hwtally_query::Period;
use hwtally_store::Recording;
use hwtally_studies::{
    findings::Rules,
    job::{JobPart, jobs_among},
};

use crate::reading::holes;

#[derive(clap::Args)]
pub struct SourceArgs {
    /// An archive, or recordings and folders of them [default: the site's archive]
    #[arg(value_name = "REC")]
    paths: Vec<PathBuf>,
}

pub enum Source {
    Archive(Archive),
    /// And whether the recordings have holes.
    Summaries(Summaries, bool),
}

impl SourceArgs {
    /// A user who is no operator gets their own jobs, unless the question is `about_nodes`.
    pub fn open(&self, period: Period, about_nodes: bool) -> Result<Source> {
        let archive = match &self.paths[..] {
            [] => Archive::open(&Settings::load()?.path)?,
            [path] if Archive::is_at(path) => Archive::open(path)?,
            _ => return self.summarise(about_nodes),
        };
        if archive.is_operator() {
            return Ok(Source::Archive(archive));
        }
        ensure!(
            !about_nodes,
            "nodes are compared by everybody's jobs, which only the operators of {} may read",
            archive.root.display()
        );
        Ok(Source::Summaries(Summaries::of_own_jobs(&archive, period, &Rules::load()?)?, false))
    }

    fn summarise(&self, with_hours: bool) -> Result<Source> {
        let (rules, mut summaries, mut has_holes) = (Rules::load()?, Summaries::default(), false);
        let mut jobs = BTreeMap::<_, Vec<JobPart>>::new();
        for path in &self.paths {
            for recording in Recording::open_each_host(path)? {
                for job in jobs_among(recording.windows()?, recording.referee())
                    .iter()
                    .filter(|job| job.end.is_some())
                {
                    jobs.entry(job.labels.get(Window::JOB).cloned())
                        .or_default()
                        .push(JobPart::of(&recording, job, &rules)?);
                }
                let mut from = with_hours.then_some(Sequence(0));
                while let Some(first) = from {
                    from = summaries.add_hour(&recording, first, false)?;
                }
                has_holes |= holes::has_holes(&recording, ..);
            }
        }
        jobs.into_values().for_each(|parts| summaries.add_job(parts, &rules));
        Ok(Source::Summaries(summaries, has_holes))
    }
}

impl Source {
    pub fn read(&self, kind: Kind, columns: &[&str], period: Period) -> Result<Table> {
        match self {
            Source::Archive(archive) => archive.read(kind, columns, period),
            Source::Summaries(summaries, _) => Ok(summaries.table(kind).within(period)),
        }
    }

    pub fn has_holes(&self) -> bool {
        matches!(self, Source::Summaries(_, true))
    }
}

pub fn is_simulated(table: &Table) -> bool {
    let column = table.column("simulated");
    table.rows().any(|row| column.number(row) == Some(1.0))
}
