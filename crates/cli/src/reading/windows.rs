//! `hwtally windows`.

use std::process::ExitCode;

use hwtally_model::printable;
use hwtally_query::{WindowRow, WindowRows};
use hwtally_render::terminal;
use hwtally_store::Recording;

use super::{holes, print, scope::PeriodArgs};
use crate::recording::readable::Readable;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    recording: Readable,
    /// List only the windows of this name
    #[arg(long, value_name = "NAME")]
    window: Option<String>,
    #[command(flatten)]
    period: PeriodArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(serde::Serialize)]
struct Listing<'a> {
    /// The host of the last recording. Each window names its own.
    host: &'a str,
    simulated: bool,
    windows: Vec<Listed<'a>>,
}

#[derive(serde::Serialize)]
struct Listed<'a> {
    #[serde(flatten)]
    row: &'a WindowRow,
    host: &'a str,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let recordings = self.recording.open_each_host()?;
        let tables = recordings.iter().map(|it| Ok((&**it.header(), self.rows_of(it)?)));
        let tables = tables.collect::<anyhow::Result<Vec<_>>>()?;
        let mut listing = Listing { host: "", simulated: false, windows: Vec::new() };
        for (header, rows) in &tables {
            listing.host = &header.host;
            listing.simulated |= header.simulated.is_some();
            listing.windows.extend(rows.iter().map(|row| Listed { row, host: &header.host }));
        }
        let written = print(&listing, self.json, |out, _| {
            tables.iter().try_for_each(|(header, rows)| {
                let simulated = if header.simulated.is_some() { " (simulated)" } else { "" };
                if tables.len() > 1 || header.simulated.is_some() {
                    writeln!(out, "{}{simulated}", printable(&header.host))?;
                }
                terminal::write_windows(out, rows)
            })
        });
        holes::conclude(written, recordings.iter().filter(|it| holes::has_holes(it, ..)).count() > 0)
    }

    fn rows_of(&self, recording: &Recording) -> anyhow::Result<Vec<WindowRow>> {
        let (mut rows, all) = (WindowRows::new(recording), recording.windows()?.into_iter());
        let wanted = all.filter(|window| self.window.as_ref().is_none_or(|name| *name == window.name));
        let wanted = wanted.filter(|window| self.period.period().contains(window.start.wall));
        Ok(wanted.map(|window| rows.row(&window)).collect::<Result<_, _>>()?)
    }
}
