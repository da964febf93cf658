//! `hwtally bench peaks`.

use std::{collections::BTreeSet, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use hwtally_hw::{Host, topology};
use hwtally_model::Peaks;
use hwtally_render::terminal::quantity;
use hwtally_workloads::{Cpus, peaks};
use serde::Serialize;

use crate::reading::print;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Results {
    threads: usize,
    flops: f64,
    bandwidth: f64,
    /// `None` if only some of the node's cores could be used.
    kept_in: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let (host, measured) = (Host::live(), peaks::measure(&Cpus::choose(None)?)?);
        let topology = topology::discover(&host)?;
        let cores = topology.cpus.iter().map(|cpu| (cpu.socket, cpu.core)).collect::<BTreeSet<_>>().len();
        let peaks = Peaks {
            flops_per_core: measured.flops / cores as f64,
            bytes_per_socket: measured.bytes / topology.sockets().len() as f64,
        };
        let kept =
            (measured.threads == cores).then(|| hwtally_sampler::peaks::keep(&host, peaks)).transpose();
        let kept_in = kept.context("cannot keep the peaks")?;
        let results =
            Results { threads: measured.threads, flops: measured.flops, bandwidth: measured.bytes, kept_in };
        print(&results, self.json, |out, Results { threads, flops, bandwidth, kept_in }| {
            let (flops, bandwidth) = (quantity(*flops, "flop/s"), quantity(*bandwidth, "B/s"));
            writeln!(
                out,
                "{threads} cores reach {flops} in double precision, and read memory at {bandwidth}."
            )?;
            match kept_in {
                Some(path) => writeln!(
                    out,
                    "Kept in {}. A running daemon takes them at its next start.",
                    path.display()
                ),
                None => {
                    writeln!(out, "Not kept, since the node has {cores} cores. Run this with all of them.")
                }
            }
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
