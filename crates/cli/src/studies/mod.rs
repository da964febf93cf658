//! `ensemble`, `compare` and `job`.

mod compare;
mod ensemble;
mod job;

use std::{fs::File, io::BufWriter, path::PathBuf, process::ExitCode};

use anyhow::Context;
use hwtally_render::studies::Document;
use hwtally_studies::ensemble::{Choice, Runs};
use serde::Serialize;

use crate::{
    reading::{
        print,
        scope::{PeriodArgs, ScopeArgs},
    },
    recording::parse_label,
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Find the slow runs among many, and the counters that explain them
    Ensemble(ensemble::Args),
    /// Say what changed between two sets of runs, with confidence intervals
    Compare(compare::Args),
    /// Show one job over all its nodes: totals, ranks, imbalance and outliers
    Job(job::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Command::Ensemble(args) => args.run(),
            Command::Compare(args) => args.run(),
            Command::Job(args) => args.run(),
        }
    }
}

#[derive(clap::Args)]
struct ChoiceArgs {
    /// Take only the windows of this name
    #[arg(long, value_name = "NAME")]
    window: Option<String>,
    /// Take only the windows with this label (repeatable)
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = parse_label)]
    labels: Vec<(String, String)>,
    /// Sum counters over this CPU socket alone, and not over the node
    #[arg(long, value_name = "N")]
    only_socket: Option<u32>,
    /// Take the metrics that match, such as 'dram_*', beside the events (repeatable) [default for compare: all]
    #[arg(long = "metric", value_name = "GLOB")]
    metrics: Vec<String>,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    period: PeriodArgs,
}

impl From<ChoiceArgs> for Choice {
    fn from(ChoiceArgs { window, labels, only_socket, metrics, scope, period }: ChoiceArgs) -> Choice {
        Choice {
            window,
            labels,
            socket: only_socket,
            metrics,
            scope: scope.choice(),
            period: period.period(),
        }
    }
}

#[derive(clap::Args)]
struct OutputArgs {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// Also write a self-contained page with plots
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print every row of long tables
    #[arg(long, conflicts_with = "json")]
    all: bool,
}

impl OutputArgs {
    fn write(&self, result: &impl Serialize, document: &Document) -> anyhow::Result<()> {
        if let Some(path) = &self.html {
            File::create(path)
                .and_then(|file| document.write_html(BufWriter::new(file)))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(print(result, self.json, |out, _| document.write_text(self.all, out))?)
    }
}

/// Reads the runs behind a progress bar.
fn read_runs(paths: &[PathBuf], choice: &Choice) -> anyhow::Result<Runs> {
    let bar = crate::reading::progress::bar("reading");
    Ok(Runs::read(paths, choice, |share| bar((share * 1000.0) as u64, 1000))?)
}

/// Reads `10` or `10%` as 0.1.
fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').trim().parse::<f64>().ok();
    let percent = number.filter(|percent| percent.is_finite() && *percent >= 0.0);
    Ok(percent.ok_or("expected a percentage of 0 or more, such as 10%")? / 100.0)
}
