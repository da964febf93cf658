//! `hwtally job`.

use std::{
    fs::File,
    io::BufWriter,
    path::PathBuf,
    process::ExitCode,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use hwtally_archive::{Archive, Settings};
use hwtally_render::{export::cluster_cockpit, html, terminal};
use hwtally_studies::{
    findings::Rules,
    job::{JobReport, parts_of},
};

use crate::{
    messages::warn,
    reading::{holes, print, progress},
    recording::readable::Readable,
};

const LOOK_EVERY: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// The job's id, as its label `job` has it
    id: String,
    /// An archive, the recordings of its nodes, or a folder of them [default: the site's archive, and then this
    /// node's daemon]
    #[arg(value_name = "REC")]
    paths: Vec<PathBuf>,
    /// Wait up to this long for the archive to have all its nodes, such as 5m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    /// Print only the findings and the main totals
    #[arg(long, conflicts_with = "json")]
    short: bool,
    /// Also write a page with a heat map of the nodes through time
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write ClusterCockpit's meta.json and data.json into this folder
    #[arg(long, value_name = "DIR")]
    cluster_cockpit: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (job, has_holes) = self.find(&Rules::load()?)?;
        if let Some(path) = &self.html {
            let written = File::create(path).and_then(|file| html::write_job(BufWriter::new(file), &job));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        if let Some(folder) = &self.cluster_cockpit {
            let tags = cluster_cockpit::write_job(folder, &job)
                .with_context(|| format!("cannot write {}", folder.display()))?;
            (!tags.is_empty()).then(|| {
                warn(format_args!("ClusterCockpit has no marks, so these are tags: {}", tags.join("; ")))
            });
        }
        holes::conclude(
            print(&job, self.json, if self.short { terminal::write_short_job } else { terminal::write_job }),
            has_holes,
        )
    }

    /// The job, and whether its recordings have holes.
    fn find(&self, rules: &Rules) -> Result<(JobReport, bool)> {
        let archive = match &self.paths[..] {
            [] => Some(Settings::load()?.path),
            [path] => Some(path.clone()),
            _ => None,
        };
        let Some(archive) =
            archive.filter(|path| Archive::is_at(path)).map(|path| Archive::open(&path)).transpose()?
        else {
            return self.in_recordings(rules);
        };
        let began = Instant::now();
        let mut job = JobReport::of(archive.parts_of(&self.id)?, rules);
        while job.as_ref().is_none_or(|job| job.missing_nodes > 0) && Some(began.elapsed()) < self.wait {
            thread::sleep(LOOK_EVERY);
            job = JobReport::of(archive.parts_of(&self.id)?, rules);
        }
        // A job that still runs is only on its nodes.
        let here = || self.paths.is_empty().then(|| self.in_recordings(rules).ok()).flatten();
        job.map(|job| (job, false)).or_else(here).with_context(|| {
            let (id, path) = (&self.id, archive.root.display());
            match archive.is_operator() {
                true => format!("{path} has no job {id}; a job arrives within a minute of its end"),
                false => format!(
                    "{path} has no job {id} of yours; only its owner and the operators may read a job"
                ),
            }
        })
    }

    fn in_recordings(&self, rules: &Rules) -> Result<(JobReport, bool)> {
        let paths = self.paths.iter().cloned().map(Some).chain(self.paths.is_empty().then_some(None));
        let (mut parts, mut has_holes, bar) = (Vec::new(), false, progress::bar("reading"));
        for (done, readable) in (0..).zip(paths.map(Readable::at)) {
            bar(done, self.paths.len() as u64);
            for recording in readable.open_each_host()? {
                let found = parts_of(&recording, &self.id, rules)?;
                has_holes |= !found.is_empty() && holes::has_holes(&recording, ..);
                parts.extend(found);
            }
        }
        let missing = || format!("no window has the label job={}; `hwtally windows` lists them", self.id);
        Ok((JobReport::of(parts, rules).with_context(missing)?, has_holes))
    }
}
