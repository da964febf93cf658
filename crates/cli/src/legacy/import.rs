//! `hwtally import`.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::ValueHint;
use hwtally_interop::{
    cluster_cockpit,
    legacy::{Import, Placement},
};
use hwtally_model::{CpuList, Sequence, printable};
use hwtally_store::{Options, Writer};
use serde_json::json;

use super::RESULTS_SUFFIX;
use crate::messages::warn;
use crate::{failure::WrongCall, reading::print};

#[derive(clap::Args)]
pub struct Arguments {
    /// A HOST.perfcounts.lua file, - for standard input, or the folder of a ClusterCockpit job
    file: PathBuf,
    /// A new directory for the recording
    #[arg(short, long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    output: PathBuf,
    /// What `lscpu -p` prints on the recorded node
    #[arg(long, value_name = "FILE", conflicts_with = "socket_cpus")]
    topology: Option<PathBuf>,
    /// The CPUs of socket 0, such as 0-23,48-71; repeat it for each further socket
    #[arg(long, value_name = "LIST")]
    socket_cpus: Vec<CpuList>,
    /// The recorded node [default: from the file's name]
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        if self.file.is_dir() {
            return self.import_job();
        }
        let import = self.read()?;
        let output = self.output.display();
        let writer = Writer::open(
            &self.output,
            Options { effort: hwtally_store::Effort::Tight, shortest_overview: 1000, ..Options::default() },
        )?;
        ensure!(
            writer.next_sequence() == Sequence(0),
            "{output} holds a recording already; import into a new directory"
        );
        let reloads = import.write(writer)?;

        import.warnings.iter().for_each(warn);
        if let Some((first, counters)) = reloads.first_key_value() {
            let later = reloads.values().sum::<usize>() - counters;
            warn(format_args!(
                "{counters} counters were reset or reloaded just before sample {first}, and {later} later on; reports mark them"
            ));
        }
        let (host, series, samples) = (&import.header.host, import.header.series.len(), import.samples());
        let (first, last) = (samples.start(), samples.end());
        let summary = json!({"recording": output.to_string(), "host": host, "series": series,
            "first_sample": first, "last_sample": last, "reloads": reloads, "notes": import.warnings});
        let line = format!("{output}: samples {first}..{last} of {series} series from {host}");
        Ok(print(&summary, self.json, |out, _| writeln!(out, "{}", printable(&line)))?)
    }

    fn import_job(&self) -> Result<()> {
        let import = cluster_cockpit::Import::read(&self.file)?;
        import.write(&self.output)?;
        let (output, job, nodes) = (self.output.display(), import.job(), import.nodes());
        let summary = json!({"recording": output.to_string(), "job": job.to_string(), "nodes": nodes});
        let line = format!("{output}: job {job} on {nodes} nodes; see it with `hwtally job {job} {output}`");
        Ok(print(&summary, self.json, |out, _| writeln!(out, "{}", printable(&line)))?)
    }

    fn read(&self) -> Result<Import> {
        let placement = match &self.topology {
            Some(file) => Placement::of_lscpu(file)?,
            None => Placement::of_sockets(&self.socket_cpus).map_err(|fault| WrongCall(fault.to_string()))?,
        };
        let name = self.file.file_name().unwrap_or_default().to_string_lossy();
        let named_host = name.strip_suffix(RESULTS_SUFFIX).filter(|host| !host.is_empty());
        let host = self.host.as_deref().or(named_host).unwrap_or("unknown");
        let (input, name): (Box<dyn BufRead>, &str) = if self.file == Path::new("-") {
            (Box::new(io::stdin().lock()), "standard input")
        } else {
            let file =
                File::open(&self.file).with_context(|| format!("cannot read {}", self.file.display()))?;
            (Box::new(BufReader::new(file)), &name)
        };
        Ok(Import::read(input, name, host, placement)?)
    }
}
