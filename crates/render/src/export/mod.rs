//! Recordings as tables and traces for other tools, streamed in bounded memory.

pub mod cluster_cockpit;
mod columnar;
mod perfetto;
mod rows;
mod text;
mod trace_packet;

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    path::Path,
    sync::Arc,
};

use hwtally_interop::legacy::{self, ExportError, LuaSlot};
use hwtally_model::{Header, Series, Window};
use hwtally_query::{
    By, Group, MetricRow, Metrics, ScopeChoice, Scoper, Selection, Totals, WindowRows, each_window, groups,
    timestamp,
};
use hwtally_store::{Interval, Intervals, Recording};
pub use rows::{ColumnSpec, Sink, TableCell, Type};
use rows::{INTERVAL_COLUMNS, WINDOW_COLUMNS};
use wildmatch::WildMatch;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Query(#[from] hwtally_query::Error),
    #[error("cannot write the export")]
    Io(#[from] io::Error),
    #[error(
        "no event or metric of the recording matches {0:?}; `hwtally report` lists them, and * stands for any text"
    )]
    NoSuchEvent(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableFormat {
    Csv,
    JsonLines,
    Parquet,
}

/// Where a table goes.
pub type Out<'a> = Box<dyn Write + Send + 'a>;

impl TableFormat {
    pub fn sink<'a>(self, out: Out<'a>, columns: &[ColumnSpec]) -> io::Result<Box<dyn Sink + 'a>> {
        Ok(match self {
            TableFormat::Csv => Box::new(text::Csv::new(out, columns)?),
            TableFormat::JsonLines => Box::new(text::JsonLines::new(out, columns)),
            TableFormat::Parquet => Box::new(columnar::Parquet::new(out, columns)?),
        })
    }
}

/// Which events to take from a recording, and how finely.
pub struct Export<'a> {
    recording: &'a Recording,
    by: By,
    /// The scope of windows' totals.
    pub scope: ScopeChoice,
    patterns: Vec<WildMatch>,
    metric_patterns: Vec<WildMatch>,
    /// Called with the steps done and the steps in all.
    progress: &'a dyn Fn(u64, u64),
}

impl<'a> Export<'a> {
    /// Each of `patterns` must match some `EVENT` or `UNIT/EVENT`, in any letter case. With none, all events are taken.
    /// A pattern that matches no event, or begins with `metric/`, is for metrics.
    pub fn new(
        recording: &'a Recording,
        by: By,
        patterns: &[String],
        progress: &'a dyn Fn(u64, u64),
    ) -> Result<Self, Error> {
        let mut export = Export {
            recording,
            by,
            scope: ScopeChoice::Own,
            patterns: Vec::new(),
            metric_patterns: Vec::new(),
            progress,
        };
        for text in patterns {
            let pattern = WildMatch::new_case_insensitive(text);
            let has_match = |header: &Header| header.series.iter().any(|series| matches(&pattern, series));
            let headers =
                || recording.runs().into_iter().rev().filter_map(|run| recording.header_of(run.id).ok()?);
            // A job's own series come and go, and so are not in the headers that runs begin with.
            let is_of_jobs =
                text.to_ascii_lowercase().contains("cgroup") || text.to_ascii_lowercase().contains("resctrl");
            if is_of_jobs || headers().any(|header| has_match(&header)) {
                export.patterns.push(pattern);
                continue;
            }
            let pattern = WildMatch::new_case_insensitive(text.strip_prefix("metric/").unwrap_or(text));
            if headers()
                .all(|header| Metrics::new(&header, By::Node).named(|name| pattern.matches(name)).is_empty())
            {
                return Err(Error::NoSuchEvent(text.clone()));
            }
            export.metric_patterns.push(pattern);
        }
        Ok(export)
    }

    pub fn has_metrics(&self) -> bool {
        !self.metric_patterns.is_empty()
    }

    fn takes_all(&self) -> bool {
        self.patterns.is_empty() && !self.has_metrics()
    }

    fn takes_metric(&self, name: &str) -> bool {
        self.metric_patterns.iter().any(|pattern| pattern.matches(name))
    }

    /// The text of periodic-performance-counters, which has every instance and no sums.
    /// Returns how many values it left out because they are not `ok`.
    pub fn lua(&self, selection: &Selection, out: Out) -> Result<u64, ExportError> {
        let slots = |series: &Series| {
            let is_wanted = self.patterns.is_empty() || self.patterns.iter().any(|it| matches(it, series));
            Vec::from_iter(is_wanted.then(|| LuaSlot::of(series)))
        };
        legacy::export(out, self.recording, selection, slots, Vec::new(), self.progress)
    }

    /// A row for each group and interval.
    pub fn intervals(&self, selection: &Selection, format: TableFormat, out: Out) -> Result<(), Error> {
        let mut sink = format.sink(out, INTERVAL_COLUMNS)?;
        self.each_interval(selection, |interval, totals, chosen| {
            rows::of_interval(&mut *sink, interval, totals, &chosen.groups, &chosen.metric_rows(totals))
        })?;
        Ok(sink.finish()?)
    }

    /// A row for each group and window, in one table for the windows of several recordings.
    pub fn totals(parts: &[(Export, Vec<Window>)], format: TableFormat, out: Out) -> Result<(), Error> {
        let (mut sink, mut done) = (format.sink(out, WINDOW_COLUMNS)?, 0);
        let all = parts.iter().map(|(_, windows)| windows.len()).sum();
        for (export, windows) in parts {
            export.write_totals(windows, &mut *sink, (done, all))?;
            done += windows.len();
        }
        Ok(sink.finish()?)
    }

    /// The totals of the windows that have ended, as Parquet files in `root/date=DATE/host=HOST`.
    pub fn partitioned_totals(&self, windows: Vec<Window>, root: &Path) -> Result<(), Error> {
        let (all, mut done) = (windows.len(), 0);
        let mut days: BTreeMap<String, Vec<Window>> = BTreeMap::new();
        for window in windows {
            days.entry(format!("{:.10}", timestamp(window.start.wall))).or_default().push(window);
        }
        let host = hwtally_store::spell_host(&self.recording.header().host);
        for (date, mut windows) in days {
            // The name is the same each time, so that exporting again replaces the day and never doubles it.
            // So it is that of the day's first window, even while that is open.
            let name = format!("{:016x}-{}.parquet", windows[0].start.run.0, windows[0].id);
            windows.retain(|window| window.end.is_some());
            if windows.is_empty() {
                continue;
            }
            let folder = root.join(format!("date={date}")).join(format!("host={host}"));
            fs::create_dir_all(&folder)?;
            let unfinished = folder.join(format!(".{name}"));
            let mut sink = rows::without_host(|columns| {
                TableFormat::Parquet.sink(Box::new(File::create(&unfinished)?), columns)
            })?;
            self.write_totals(&windows, &mut *sink, (done, all))?;
            sink.finish()?;
            fs::rename(unfinished, folder.join(name))?;
            done += windows.len();
        }
        Ok(())
    }

    fn write_totals(
        &self,
        windows: &[Window],
        sink: &mut dyn Sink,
        (mut done, all): (usize, usize),
    ) -> Result<(), Error> {
        let mut described = WindowRows::new(self.recording);
        let mut chosen = Chosen::default();
        each_window(self.recording, windows, &self.scope, |position, totals| {
            let (window, chosen) = (&windows[position], chosen.of(self, totals.header()));
            rows::of_window(
                sink,
                window,
                &described.row(window)?,
                &totals,
                &chosen.groups,
                &chosen.metric_rows(&totals),
            )?;
            done += 1;
            (self.progress)(done as u64, all as u64);
            Ok(())
        })
    }

    fn each_interval(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(&Interval, &Totals, &Chosen) -> io::Result<()>,
    ) -> Result<(), Error> {
        let (first, last) = selection.samples().into_inner();
        let mut intervals = Intervals::new(self.recording, first..=last);
        let mut scoper = Scoper::new(self.recording, selection)?;
        let (mut totals, mut chosen) = (Totals::new(self.recording.header().clone()), Chosen::default());
        while let Some(interval) = intervals.advance().map_err(hwtally_query::Error::from)? {
            if totals.is_under(interval.header) {
                totals.clear();
            } else {
                totals = Totals::new(interval.header.clone());
            }
            totals.add(&interval);
            let own = scoper.narrow(&totals, interval.before.sequence);
            let totals = own.as_ref().unwrap_or(&totals);
            visit(&interval, totals, chosen.of(self, totals.header()))?;
            (self.progress)(interval.after.sequence.since(first), last.since(first));
        }
        Ok(())
    }
}

fn matches(pattern: &WildMatch, series: &Series) -> bool {
    let mut names = [&series.label].into_iter().chain(&series.standard_name);
    names.any(|name| pattern.matches(name) || pattern.matches(&format!("{}/{name}", series.unit)))
}

/// The groups and metrics to export, worked out once for each header.
#[derive(Default)]
struct Chosen {
    header: Arc<Header>,
    groups: Vec<Group>,
    metrics: Option<Metrics>,
}

impl Chosen {
    fn metric_rows(&self, totals: &Totals) -> Vec<MetricRow> {
        self.metrics.iter().flat_map(|metrics| metrics.evaluate(totals)).collect()
    }

    fn of(&mut self, export @ Export { by, patterns, .. }: &Export, header: &Arc<Header>) -> &Chosen {
        if !Arc::ptr_eq(&self.header, header) {
            (self.header, self.groups) = (header.clone(), groups(header, *by));
            let is_wanted = |group: &Group| {
                group.series(header).take(1).any(|series| patterns.iter().any(|it| matches(it, series)))
            };
            self.groups.retain(|group| export.takes_all() || is_wanted(group));
            self.metrics = export
                .has_metrics()
                .then(|| Metrics::new(header, *by).named(|name| export.takes_metric(name)));
        }
        self
    }
}
