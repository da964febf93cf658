//! `hwtally nodes`.

use std::{io, process::ExitCode};

use anyhow::Result;
use hwtally_archive::{
    Kind,
    fleet::{self, HOUR_COLUMNS, JOB_COLUMNS, NodeFinding, NodeStanding},
};
use hwtally_render::{
    export::{TableCell, TableFormat, Type},
    grid::Grid,
};
use serde::Serialize;

use super::{
    Answer, OutputArgs,
    source::{SourceArgs, is_simulated},
};
use crate::reading::{holes, print, scope::PeriodArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    period: PeriodArgs,
    /// List the nodes that have no finding too, as JSON and CSV always do
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Serialize)]
struct Fleet {
    simulated: bool,
    nodes: Vec<NodeStanding>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let period = self.period.period();
        let source = self.source.open(period, true)?;
        let (jobs, hours) = (
            source.read(Kind::JobNodes, &JOB_COLUMNS, period)?,
            source.read(Kind::NodeHours, &HOUR_COLUMNS, period)?,
        );
        let fleet = Fleet {
            simulated: is_simulated(&jobs) || is_simulated(&hours),
            nodes: fleet::nodes(&jobs, &hours),
        };
        let written = self.output.show(|| answer(&fleet, self.all)).and_then(|()| match self.output.csv {
            true => Ok(write_csv(&fleet)?),
            false => Ok(print(&fleet, self.output.json, |_, _| Ok(()))?),
        });
        holes::conclude(written, source.has_holes())
    }
}

fn in_words(NodeFinding { kind, since, gap }: &NodeFinding) -> String {
    let what = match *kind {
        "slow" => format!("{:.1}% slow", 100.0 * gap),
        "throttled" => format!("throttled by {:.1}%", 100.0 * gap),
        "hot" => format!("{gap:.0} °C too hot"),
        "missing_channel" => format!("{gap} memory channel{} missing", if *gap == 1.0 { "" } else { "s" }),
        _ => "silent".into(),
    };
    format!("{what} since {}", format!("{since:.16}").replace('T', " "))
}

fn findings(node: &NodeStanding) -> String {
    Vec::from_iter(node.findings.iter().map(in_words)).join("; ")
}

fn answer(Fleet { simulated, nodes }: &Fleet, all: bool) -> Answer {
    let row = |node: &NodeStanding| {
        let [speed, clock] =
            [node.speed, node.clock].map(|it| it.map_or("-".into(), |ratio| format!("{ratio:.3}")));
        let temperature = node.temperature.map_or("-".into(), |degrees| format!("{degrees:+.1} °C"));
        vec![node.host.clone(), findings(node), node.jobs.to_string(), speed, clock, temperature]
    };
    let flagged = nodes.iter().filter(|node| !node.findings.is_empty()).count();
    let unjudged = match nodes.iter().filter(|node| node.jobs < 4).count() {
        0 => String::new(),
        some => {
            format!(
                " {some} cannot be judged for speed: that takes 4 jobs, each beside two other nodes of the same model."
            )
        }
    };
    Answer {
        summary: format!("{flagged} of {} nodes stand out from their peers.{unjudged}", nodes.len()),
        is_simulated: *simulated,
        grid: Grid {
            title: "Nodes",
            headings: ["node", "findings (UTC)", "jobs", "speed", "clock", "temperature"]
                .map(Into::into)
                .into(),
            text_columns: 2,
            rows: nodes
                .iter()
                .filter(|node| all || flagged == 0 && nodes.len() <= 64 || !node.findings.is_empty())
                .map(row)
                .collect(),
        },
    }
}

fn write_csv(fleet: &Fleet) -> io::Result<()> {
    let columns = ["host", "model", "jobs", "speed", "clock", "temperature", "findings", "simulated"]
        .map(|name| (name, Type::Text));
    let mut sink = TableFormat::Csv.sink(Box::new(io::stdout()), &columns)?;
    for node in &fleet.nodes {
        let [speed, clock, temperature] =
            [node.speed, node.clock, node.temperature].map(|it| it.map_or(TableCell::Null, TableCell::Real));
        let (model, findings) =
            (node.model.as_deref().map_or(TableCell::Null, TableCell::Text), findings(node));
        let (host, jobs) = (TableCell::Text(&node.host), TableCell::Integer(node.jobs as u128));
        sink.row(&[
            host,
            model,
            jobs,
            speed,
            clock,
            temperature,
            TableCell::Text(&findings),
            TableCell::Boolean(fleet.simulated),
        ])?;
    }
    sink.finish()
}
