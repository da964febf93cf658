//! `bench slices`: the one workload that reads its own counters back.

use std::{
    io::{self, Write},
    iter,
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use clap::value_parser;
use hwtally_hw::Origin;
use hwtally_model::{Header, Quality, Series, Unit};
use hwtally_query::{By, Group, Totals, each_window, groups};
use hwtally_render::terminal::write_table;
use hwtally_sim::{Load, Node, Quantity};
use hwtally_store::Recording;
use hwtally_workloads::slices::{Cha, Counters, Counts, HostMemory, Line, Memory, Slices, lines_by_cha};
use serde_json::json;

use super::{Common, journal::Journal};
use crate::recording::Session;

const EVENT: &str = "UNC_CHA_REQUESTS.READS";

#[derive(clap::Args)]
pub struct Arguments {
    /// How many consecutive cache lines to map
    #[arg(long, value_name = "N", default_value_t = 512, value_parser = value_parser!(u32).range(1..=1 << 16))]
    lines: u32,
    /// How often to flush and load each line; more stand out better on a busy node
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = value_parser!(u32).range(100..))]
    loads: u32,
    /// List every line
    #[arg(long)]
    map: bool,
    #[command(flatten)]
    memory: super::Memory,
    #[command(flatten)]
    common: Common,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let slices = Slices { lines: self.lines as usize, loads: self.loads };
        let cpus = self.common.cpus()?;
        let mut simulated = None;
        let mut journal =
            Journal::open(&self.common, self.lines.into(), || self.connect(&mut simulated).map(Some))?;
        let header = journal.recording()?.header().clone();
        check_countable(&header, simulated.is_some())?;
        let outcome = match simulated {
            Some(node) => slices.run(&mut SimulatedMemory(node), &mut journal),
            None => slices.run(&mut HostMemory::new(slices.lines, self.memory.pages, &cpus)?, &mut journal),
        };
        let closed = journal.close(outcome)?;
        let Some(lines) = closed.result else { return Ok(closed.status) };
        self.print(&lines, header.simulated.is_some())?;
        let unmapped = lines.iter().filter(|line| line.cha.is_none()).count();
        ensure!(
            unmapped == 0,
            "no CHA stood out with exact counts for {unmapped} of the lines; try a quieter node, more --loads or a private daemon"
        );
        Ok(closed.status)
    }

    /// A private daemon counts our event as well as what it was asked to.
    fn connect(&self, simulated: &mut Option<Arc<Node>>) -> Result<Session> {
        if let Some(session) = self.common.daemon.join()? {
            return Ok(session);
        }
        let mut plan = self.common.daemon.sampling.plan()?;
        plan.settings.request.events.push(EVENT.to_owned());
        if let Origin::Simulated(name) = plan.machine.origin() {
            let node = Node::named(&name)?;
            node.set_load(Load { exact: vec![(Quantity::SliceMisses, 0.0)], ..Load::idle() });
            plan.machine = simulated.insert(node).clone();
        }
        // The user did not name the event, so a CPU that lacks it is no wrong call.
        Session::private(plan).map_err(|cause| {
            anyhow::anyhow!("`bench slices` needs the CHA counters of an Intel Xeon: {cause:#}")
        })
    }

    fn print(&self, lines: &[Line], simulated: bool) -> Result<()> {
        let (out, chas) = (&mut io::stdout().lock(), lines_by_cha(lines));
        let address = |line: &Line| line.physical_address.map(|address| format!("{address:#x}"));
        if self.common.json {
            let chas = chas
                .iter()
                .map(|(cha, lines)| json!({"socket": cha.socket, "cha": cha.index, "lines": lines}));
            let lines = lines.iter().map(|line| {
                let (socket, cha) = line.cha.map(|cha| (cha.socket, cha.index)).unzip();
                json!({"offset": line.offset, "physical_address": address(line), "socket": socket, "cha": cha})
            });
            let (chas, lines): (Vec<_>, Vec<_>) = (chas.collect(), lines.collect());
            let map = json!({"workload": "slices", "simulated": simulated, "chas": chas, "lines": lines});
            return Ok(hwtally_render::json::write_line(out, &map)?);
        }
        let mapped: usize = chas.values().sum();
        let origin = if simulated { " (simulated)" } else { "" };
        writeln!(out, "slices  {mapped} of {} lines mapped{origin}\n", lines.len())?;
        if self.map {
            let row = |line: &Line| {
                let (socket, cha) =
                    line.cha.map(|cha| (cha.socket.to_string(), cha.index.to_string())).unzip();
                [Some(line.offset.to_string()), address(line), socket, cha]
                    .map(|cell| cell.unwrap_or("-".into()))
            };
            write_figures(out, ["offset", "physical address", "socket", "CHA"], lines.iter().map(row))?;
            writeln!(out)?;
        }
        let row =
            |(cha, lines): (&Cha, &usize)| [cha.socket.to_string(), cha.index.to_string(), lines.to_string()];
        Ok(write_figures(out, ["socket", "CHA", "lines"], chas.iter().map(row))?)
    }
}

fn write_figures<const N: usize>(
    out: &mut dyn Write,
    titles: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    write_table(out, iter::once(titles.map(str::to_owned)).chain(rows).map(Vec::from).collect(), |_| false)
}

fn counts_reads(series: &Series) -> bool {
    series.unit == Unit::Cha && series.standard_name.as_ref().unwrap_or(&series.label) == EVENT
}

fn check_countable(header: &Header, touches_simulation: bool) -> Result<()> {
    ensure!(
        header.simulated.is_some() == touches_simulation,
        "that daemon's node is simulated, so it cannot see this program's loads"
    );
    let mut reads = header.series.iter().filter(|series| counts_reads(series)).peekable();
    ensure!(
        reads.peek().is_some(),
        "the daemon does not count {EVENT}; run `hwtally pause -- hwtally bench slices --output DIR`"
    );
    if let Some(reason) = reads.find_map(|series| series.unavailable.as_ref()) {
        bail!("cannot count {EVENT}: {reason}");
    }
    Ok(())
}

impl Journal {
    fn recording(&self) -> Result<Recording> {
        Ok(Recording::open(&self.session.as_ref().context("no daemon is recording")?.recording)?)
    }

    fn read_back(&self, ids: &[u64]) -> Result<Vec<Counts>> {
        let recording = self.recording()?;
        let mut windows = recording.windows()?;
        windows.retain(|window| ids.binary_search(&window.id.0).is_ok());
        ensure!(
            windows.iter().map(|window| &window.id.0).eq(ids),
            "some of our windows are not in the recording"
        );
        let mut counts = vec![Counts::new(); ids.len()];
        each_window(&recording, &windows, &hwtally_query::ScopeChoice::Node, |position, totals| {
            counts[position] = exact_counts(&totals).unwrap_or_default();
            anyhow::Ok(())
        })?;
        Ok(counts)
    }
}

impl Counters for Journal {
    fn counts(&mut self, windows: &[u64]) -> io::Result<Vec<Counts>> {
        self.read_back(windows).map_err(io::Error::other)
    }
}

fn exact_counts(totals: &Totals) -> Option<Counts> {
    let count = |cha: &Group| {
        let measured = Some(totals.measure(cha)).filter(|measured| measured.quality() == Quality::Ok)?;
        Some((Cha { socket: cha.socket?, index: cha.index? }, measured.count()?.try_into().ok()?))
    };
    let chas = groups(totals.header(), By::Instance);
    chas.iter().filter(|cha| cha.series(totals.header()).all(counts_reads)).map(count).collect()
}

/// Lines from the start of a 1 GiB page of a simulated node.
struct SimulatedMemory(Arc<Node>);

impl SimulatedMemory {
    fn address(line: usize) -> u64 {
        (4 << 30) + 64 * line as u64
    }
}

impl Memory for SimulatedMemory {
    fn miss(&mut self, line: usize, times: u32) {
        self.0.touch_line(Self::address(line), times.into());
    }

    fn physical_address(&mut self, line: usize) -> Option<u64> {
        Some(Self::address(line))
    }
}
