//! `hwtally job`.

use std::{fs::File, io::BufWriter, path::PathBuf, process::ExitCode};

use anyhow::Context;
use hwtally_render::{html, terminal};
use hwtally_studies::{
    findings::Rules,
    job::{JobReport, parts_of},
};

use crate::{
    reading::{holes, print, progress},
    recording::readable::Readable,
};

#[derive(clap::Args)]
pub struct Args {
    /// The job's id, as its label `job` has it
    id: String,
    /// The recordings of its nodes, or a folder of them [default: that of this node's daemon]
    #[arg(value_name = "REC")]
    paths: Vec<PathBuf>,
    /// Also write a page with a heat map of the nodes through time
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let rules = Rules::load()?;
        let paths = self.paths.iter().cloned().map(Some).chain(self.paths.is_empty().then_some(None));
        let (mut parts, mut has_holes, bar) = (Vec::new(), false, progress::bar("reading"));
        for (done, readable) in (0..).zip(paths.map(Readable::at)) {
            bar(done, self.paths.len() as u64);
            for recording in readable.open_each_host()? {
                let found = parts_of(&recording, &self.id, &rules)?;
                has_holes |= !found.is_empty() && holes::has_holes(&recording, ..);
                parts.extend(found);
            }
        }
        drop(bar);
        let job = JobReport::of(parts, &rules);
        let job = job.with_context(|| {
            format!("no window has the label job={}; `hwtally windows` lists them", self.id)
        })?;
        if let Some(path) = &self.html {
            let written = File::create(path).and_then(|file| html::write_job(BufWriter::new(file), &job));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        holes::conclude(print(&job, self.json, terminal::write_job), has_holes)
    }
}
