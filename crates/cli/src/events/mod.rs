//! `hwtally events`: what can be counted, and under which names.

mod listing;

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, bail};
use hwtally_events::Catalog;
use hwtally_hw::{Host, Machine, identity};
use listing::{Listing, Pattern};

use crate::failure::WrongCall;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List the events, metrics and profiles of this CPU
    Events(Arguments),
}

#[derive(clap::Args)]
pub struct Arguments {
    /// Text to find in names, descriptions and metric groups, or a glob such as 'UNC_M_*' for whole names
    pattern: Option<String>,
    /// Also search Intel's, Arm's or perf's event files in this folder
    #[arg(long, value_name = "DIR")]
    event_files: Option<PathBuf>,
    /// List for the node whose files are under this folder
    #[arg(long, value_name = "DIR", conflicts_with = "simulate")]
    sysroot: Option<PathBuf>,
    /// List for a simulated node, such as skylake-sp or zen4
    #[arg(long, value_name = "MODEL")]
    simulate: Option<String>,
    /// Add each event's encoding and each metric's formula and groups
    #[arg(short, long)]
    verbose: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let Command::Events(arguments) = self;
        let machine: Arc<dyn Machine> = match (&arguments.simulate, arguments.sysroot) {
            (Some(name), _) => {
                hwtally_sim::Node::named(name).map_err(|error| WrongCall(error.to_string()))?
            }
            (None, Some(root)) => Arc::new(Host::sysroot(root)),
            (None, None) => Arc::new(Host::live()),
        };
        let cpu = identity::identify(&*machine).context("cannot identify the CPU")?;
        let kernel_events = hwtally_sampler::Pmus::list(&*machine).events(&*machine);
        let catalog = Catalog::new(&cpu, &kernel_events, arguments.event_files.as_deref())?;
        let pattern = arguments.pattern.unwrap_or_default();
        let listing = Listing::new(&catalog, &Pattern::new(&pattern))?;

        let mut out = io::BufWriter::new(io::stdout().lock());
        if arguments.json {
            hwtally_render::json::write_line(&mut out, &listing)?;
        } else if listing.is_empty() {
            let why = catalog.event(&pattern).err().map(|error| format!(": {error}")).unwrap_or_default();
            bail!("nothing matches {pattern}{why}");
        } else {
            listing.write(&mut out, arguments.verbose)?;
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}
