//! `hwtally demo`: a normal and a snoop-filter-conflicted run on a simulated node.

mod text;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::Result;
use hwtally_daemon::{Plan, SteppedDaemon};
use hwtally_events::Profile;
use hwtally_protocol::{End, Start};
use hwtally_query::{By, Report, Selection, Selector};
use hwtally_sim::{Chip, Load, Node, Spec};
use hwtally_store::{Options, Recording};
use hwtally_studies::findings::{AssessedReport, Rules};
use serde::Serialize;

/// Each socket multiplies two square matrices of this order.
const ORDER: u32 = 20_000;
const INTERVAL: Duration = Duration::from_millis(500);
/// The seconds for which the node idles around each run, and more than the whole takes.
const REST: f64 = 2.0;
const SPAN: f64 = 60.0;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show a normal and a snoop-filter-conflicted DGEMM side by side, on a simulated Xeon
    Demo {
        /// Keep the recording in this directory
        #[arg(long, short, value_name = "DIR")]
        output: Option<PathBuf>,
        /// Print both reports as JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Serialize)]
struct Demo {
    simulated: bool,
    normal: AssessedReport,
    conflicted: AssessedReport,
    /// The CHAs of socket 0.
    evictions_by_cha: Vec<ChaEvictions>,
    recording: Option<PathBuf>,
}

#[derive(Serialize)]
struct ChaEvictions {
    cha: u32,
    normal_rate: f64,
    conflicted_rate: f64,
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        let Command::Demo { output, json } = self;
        let (interrupts, scratch) = (crate::recording::Interrupts::watch()?, tempfile::tempdir()?);
        let path = output.clone().unwrap_or_else(|| scratch.path().join("recording"));
        record(&path)?;
        let (recording, rules) = (Recording::open(path)?, Rules::load()?);
        let assessed = |name: &str| -> Result<AssessedReport> {
            let selection = Selection::of(&recording, &Selector::Window(name.to_owned()))?;
            Ok(AssessedReport::of(&recording, &selection, By::Node, &rules, |_| {})?.0)
        };
        let report = |name: &str, by| Report::new(&recording, &Selector::Window(name.to_owned()), by);
        let by_cha = |name| report(name, By::Instance).map(|report| eviction_rates(&report));
        let chas = by_cha("normal")?.into_iter().zip(by_cha("conflicted")?).zip(0..);
        let demo = Demo {
            simulated: true,
            normal: assessed("normal")?,
            conflicted: assessed("conflicted")?,
            evictions_by_cha: chas
                .map(|((normal_rate, conflicted_rate), cha)| ChaEvictions {
                    cha,
                    normal_rate,
                    conflicted_rate,
                })
                .collect(),
            recording: output,
        };
        drop((scratch, interrupts));
        crate::reading::print(&demo, json, text::write)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Runs the same work under both loads, through the daemon's own stages. Time is stepped, so this is quick.
fn record(output: &Path) -> Result<()> {
    let spec = Spec::of(Chip::SkylakeSp);
    let node = Node::new(spec.clone());
    let mut plan = Plan { interval: INTERVAL, output: Some(output.into()), ..Plan::on(node.clone()) };
    plan.settings.request.profile = Some(Profile::load("snoop-filter")?);
    let mut daemon =
        SteppedDaemon::start(plan, Options::default(), hwtally_hw::clock::wall().plus_seconds(-SPAN))?;
    // The last step of each stretch ends at a mark, or at the daemon's last sample.
    let pass = |daemon: &mut SteppedDaemon, load: Load, seconds: f64| {
        node.set_load(load);
        let steps = (seconds / INTERVAL.as_secs_f64()).ceil();
        for step in 0..steps as u32 {
            if step > 0 {
                daemon.tick();
            }
            node.advance(Duration::from_secs_f64(seconds / steps));
            daemon.advance(Duration::from_secs_f64(seconds / steps));
        }
    };
    for (name, load) in [("normal", Load::dgemm()), ("conflicted", Load::snoop_conflict())] {
        let flops = f64::from(spec.cores) * load.core_hz * load.flops_per_cycle;
        pass(&mut daemon, Load::idle(), REST);
        let window = daemon.start_window(Start::named(name), Duration::ZERO)?;
        pass(&mut daemon, load, 2.0 * f64::from(ORDER).powi(3) / flops);
        daemon.end_window(End::of(window.id), Duration::ZERO)?;
    }
    pass(&mut daemon, Load::idle(), REST);
    daemon.stop()
}

fn eviction_rates(report: &Report) -> Vec<f64> {
    let rows = report.metrics.iter().filter(|row| row.name == "sf_eviction_rate");
    rows.filter(|row| row.socket == Some(0) && row.index.is_some()).filter_map(|row| row.value).collect()
}
