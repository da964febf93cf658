//! `hwtally export`.

use std::{
    fs::File,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context;
use clap::ValueEnum;
use hwtally_model::Window;
use hwtally_query::{By, Enclosures, Period, ScopeChoice, Selection, Selector, inherit_warmups};
use hwtally_render::export::{Export, Out, TableFormat};
use hwtally_store::Recording;

use super::{
    holes, progress,
    selector::{self, SelectorArgs},
};
use crate::{failure::WrongCall, messages::warn};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Csv,
    #[value(alias = "json", alias = "ndjson")]
    Jsonl,
    #[value(alias = "pq")]
    Parquet,
    #[value(alias = "pftrace", alias = "perfetto-trace")]
    Perfetto,
    Lua,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    part: SelectorArgs,
    /// A table, a Perfetto trace, or the Lua text of periodic-performance-counters [default: by the
    /// extension of --output, or else csv]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// The same as --format jsonl
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Take only events that match, such as '*SF_EVICTION*' or 'imc/*', or else metrics; repeatable
    #[arg(long, value_name = "GLOB")]
    event: Vec<String>,
    /// Take only metrics that match, such as 'dram_*'; repeatable
    #[arg(long, value_name = "GLOB")]
    metric: Vec<String>,
    /// How finely to split the counts [default: instance; socket for --totals and perfetto]
    #[arg(long, value_name = "LEVEL", value_parser = selector::level(), ignore_case = true)]
    by: Option<By>,
    /// Write each window's totals in the place of intervals; --window NAME then takes all of that name
    #[arg(long)]
    totals: bool,
    /// Write the totals as Parquet files under PATH/date=DATE/host=HOST
    #[arg(long, requires = "output", conflicts_with = "json")]
    partition: bool,
    /// Write to this file, not to standard output
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (format, selector) = (self.format()?, self.part.selector()?);
        if self.partition && selector != Selector::All {
            let why = "--partition writes whole days, so that no window is there twice; pick windows when you read it";
            return Err(WrongCall(why.into()).into());
        }
        let is_of_windows = self.totals || self.partition;
        let recordings = if is_of_windows { self.part.open_all()? } else { vec![self.part.open()?] };
        let selections =
            recordings.iter().map(|it| self.part.selection(it)).collect::<Result<Vec<_>, _>>()?;
        let chosen: Vec<_> = recordings.iter().zip(&selections).collect();
        let written = self.export(&chosen, format, &selector);
        let has_holes = |(recording, selection): &&(&Recording, &Selection)| match selector {
            Selector::Window(_) if is_of_windows => holes::has_holes(recording, ..),
            _ => holes::has_holes(recording, selection.touched_samples()),
        };
        holes::conclude(written, chosen.iter().filter(has_holes).count() > 0)
    }

    fn file(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| *path != "-")
    }

    fn format(&self) -> Result<Format, WrongCall> {
        let extension = self.file().and_then(|path| path.extension()?.to_str());
        let implied = self.json.then_some(Format::Jsonl).or(self.partition.then_some(Format::Parquet));
        let named = self.format.or(implied).or_else(|| Format::from_str(extension?, true).ok());
        let format = named.unwrap_or(Format::Csv);
        let is_binary = matches!(format, Format::Parquet | Format::Perfetto);
        let wrong = match format {
            _ if extension == Some("hwt") => "--output names a recording's file; choose another name",
            _ if self.partition && format != Format::Parquet => {
                "--partition writes Parquet; leave out --format"
            }
            _ if self.partition && self.file().is_none() => "--partition needs a directory for --output",
            Format::Perfetto | Format::Lua if self.totals => "--totals needs a table: csv, jsonl or parquet",
            Format::Lua if self.by.is_some_and(|by| by != By::Instance) => {
                "Lua text has no sums; leave out --by"
            }
            Format::Lua if matches!(self.part.scope.choice(), ScopeChoice::Cpus(_)) => {
                "Lua text is of the whole node; leave out --cpus"
            }
            _ if is_binary && self.is_to_terminal() => {
                "this format is not text; give --output PATH, or a pipe"
            }
            _ => {
                if let (None, Some(extension)) = (named, extension) {
                    warn(format_args!(".{extension} names no format, so this is plain CSV; see --format"));
                }
                return Ok(format);
            }
        };
        Err(WrongCall(wrong.into()))
    }

    fn is_to_terminal(&self) -> bool {
        self.file().is_none() && io::stdout().is_terminal()
    }

    /// Called last, so that a wrong selector leaves an existing file alone.
    fn out(&self) -> anyhow::Result<Out<'static>> {
        let Some(path) = self.file() else { return Ok(Box::new(io::stdout())) };
        Ok(Box::new(File::create(path).with_context(|| format!("cannot create {}", path.display()))?))
    }

    /// Only totals are given more than one recording.
    fn export(
        &self,
        chosen: &[(&Recording, &Selection)],
        format: Format,
        selector: &Selector,
    ) -> anyhow::Result<()> {
        let (bar, is_quiet) = (progress::bar("exporting"), self.is_to_terminal());
        let advance = |done, all| _ = (!is_quiet).then(|| bar(done, all));
        let is_coarse = self.totals || self.partition || format == Format::Perfetto;
        let by = self.by.unwrap_or(if is_coarse { By::Socket } else { By::Instance });
        let table = match format {
            Format::Jsonl => TableFormat::JsonLines,
            Format::Parquet => TableFormat::Parquet,
            _ => TableFormat::Csv,
        };
        let mut totals = Vec::new();
        let patterns: Vec<_> =
            self.event.iter().cloned().chain(self.metric.iter().map(|it| format!("metric/{it}"))).collect();
        for &(recording, selection) in chosen {
            let mut export = Export::new(recording, by, &patterns, &advance)?;
            export.scope = selection.scope.clone();
            let windows = || windows(recording, selector, selection, self.part.period.period());
            by.shortfall(recording.header()).into_iter().for_each(warn);
            match (format, self.file().filter(|_| self.partition)) {
                (Format::Perfetto, _) => export.perfetto(selection, self.out()?)?,
                (Format::Lua, _) if export.has_metrics() => {
                    return Err(WrongCall("Lua text has no metrics".into()).into());
                }
                (Format::Lua, _) => holes::warn_of_withheld(export.lua(selection, self.out()?)?),
                (_, Some(root)) => export
                    .partitioned_totals(windows()?, root)
                    .with_context(|| format!("in {}", root.display()))?,
                _ if self.totals => totals.push((export, windows()?)),
                _ => export.intervals(selection, table, self.out()?)?,
            }
        }
        if !totals.is_empty() {
            Export::totals(&totals, table, self.out()?)?;
        }
        Ok(())
    }
}

/// The windows whose totals are wanted.
fn windows(
    recording: &Recording,
    selector: &Selector,
    selection: &Selection,
    period: Period,
) -> anyhow::Result<Vec<Window>> {
    let all = recording.windows()?;
    let warmups = Enclosures::labelled(Window::WARMUP, &all);
    let mut windows = match (selector, &selection.window) {
        (Selector::Window(id), Some(window)) if id.parse() == Ok(window.id) => vec![window.clone()],
        (Selector::Window(name), _) => recording.windows_named(name)?,
        (Selector::All, _) => all,
        _ => selection.windows_within(recording)?,
    };
    // The counts of ranks and regions are in their run's already.
    windows.retain(|it| period.contains(it.start.wall) && (!it.is_part() || selection.window.is_some()));
    inherit_warmups(&mut windows, &warmups);
    if windows.is_empty() {
        warn("there are no windows to total in this part; `hwtally report --json` totals any range");
    }
    Ok(windows)
}
