//! How repeated runs vary.

use std::io::{self, Write};

use anyhow::{Context, Result};
use hwtally_model::{Kind, Quality, Unit, Window, WindowId, printable};
use hwtally_query::{
    CounterRow, Digest, Edges, Note, Rows, ScopeChoice, WindowRow, WindowRows, each_window, marking_note,
};
use hwtally_render::terminal::{grouped, quantity, write_notes};
use hwtally_store::Recording;
use hwtally_studies::stats;
use serde::Serialize;

use super::runner::Runs;

const LATE: &str = "a mark was held up, so a window holds more than its run";

#[derive(Serialize)]
pub struct Summary {
    host: String,
    simulated: bool,
    name: String,
    planned: u64,
    /// The ids of the windows that the figures are of.
    runs: Vec<WindowId>,
    failed: Vec<WindowId>,
    warmups: Vec<WindowId>,
    seconds: Row,
    #[serde(flatten)]
    figures: Figures,
    /// What the command counted of itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<Figures>,
    /// Whether that is other than the figures above.
    #[serde(skip)]
    is_command_apart: bool,
    pub notes: Vec<String>,
}

#[derive(Default, Serialize)]
struct Figures {
    metrics: Vec<Row>,
    counters: Vec<Row>,
}

impl Figures {
    fn add(&mut self, Rows { counters, metrics }: Rows) {
        for metric in metrics {
            let row = Row::among(&mut self.metrics, &metric.name, None, &metric.units);
            row.repeats_a_reason |= metric.reason.is_some() && !metric.is_own_reason;
            row.add(metric.value, metric.quality, metric.reason);
        }
        for CounterRow { group, figure, reason } in
            counters.into_iter().filter(|row| row.group.kind != Kind::Bits)
        {
            let row = Row::among(&mut self.counters, &group.label, Some(group.unit), group.dimension.name());
            row.add(figure.value, figure.quality, reason);
        }
    }

    fn rows(&self) -> impl Iterator<Item = &Row> {
        self.metrics.iter().chain(&self.counters)
    }

    fn conclude(&mut self, expected: usize) {
        self.metrics.iter_mut().chain(&mut self.counters).for_each(|row| row.conclude(expected));
    }
}

/// One figure of the whole node, over the runs.
#[derive(Default, Serialize)]
struct Row {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<Unit>,
    units: String,
    /// In how many it was measured.
    runs: usize,
    #[serde(flatten)]
    spread: Option<stats::Summary>,
    quality: Quality,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip)]
    values: Vec<f64>,
    #[serde(skip)]
    why_missing: Option<String>,
    /// A metric whose reason is that of its counters.
    #[serde(skip)]
    repeats_a_reason: bool,
}

impl Row {
    fn among<'a>(rows: &'a mut Vec<Row>, name: &str, unit: Option<Unit>, units: &str) -> &'a mut Row {
        let at =
            rows.iter().position(|row| (row.name.as_str(), row.unit) == (name, unit)).unwrap_or_else(|| {
                rows.push(Row { name: name.to_owned(), unit, units: units.to_owned(), ..Row::default() });
                rows.len() - 1
            });
        &mut rows[at]
    }

    fn add(&mut self, value: Option<f64>, quality: Quality, reason: Option<String>) {
        self.values.extend(value);
        match value {
            None => self.why_missing = reason,
            Some(_) if quality > self.quality => (self.quality, self.reason) = (quality, reason),
            Some(_) => {}
        }
    }

    fn conclude(&mut self, expected: usize) {
        (self.runs, self.spread) = (self.values.len(), stats::Summary::of(&self.values));
        if self.runs < expected.max(1) {
            self.quality = if self.runs == 0 { Quality::Invalid } else { Quality::Partial };
            self.reason = self.why_missing.take().or(Some("not measured in every run".to_owned()));
        }
    }

    /// The name, median, least, most and relative deviation.
    fn cells(&self) -> Option<[String; 5]> {
        let stats::Summary { median, min, max, mean, deviation } = *self.spread.as_ref()?;
        let is_count = self.unit.is_some() && self.units.is_empty();
        let show =
            |value: f64| if is_count { grouped(value.round() as u128) } else { quantity(value, &self.units) };
        let mark = ["", " ~", " *", ""][self.quality as usize];
        let deviation =
            deviation.filter(|_| mean > 0.0).map(|deviation| format!("{:.1}%", 100.0 * deviation / mean));
        let name = format!("{}{mark}", printable(&self.name));
        Some([name, show(median), show(min), show(max), deviation.unwrap_or_default()])
    }
}

impl Summary {
    pub fn of(recording: &Recording, runs: &Runs) -> Result<Summary> {
        let mut windows = recording.windows()?;
        windows.retain(|window| runs.windows.binary_search(&window.id).is_ok());
        let name = windows.first().context("the runs have expired from the recording")?.name.clone();
        let mut set_apart =
            |label| windows.extract_if(.., |it| it.labels.contains_key(label)).map(|it| it.id).collect();
        let (warmups, failed) = (set_apart(Window::WARMUP), set_apart(Window::FAILED));
        let header = recording.header();
        let mut summary = Summary {
            host: header.host.clone(),
            simulated: header.simulated.is_some(),
            name,
            planned: runs.planned,
            runs: windows.iter().map(|window| window.id).collect(),
            failed,
            warmups,
            seconds: Row { name: "time".to_owned(), units: "s".to_owned(), ..Row::default() },
            figures: Figures::default(),
            command: None,
            is_command_apart: false,
            notes: header.notes.clone(),
        };
        let mut rows = WindowRows::new(recording);
        summary.add_times(windows.iter().map(|window| rows.row(window)).collect::<Result<_, _>>()?);
        each_window(recording, &windows, &ScopeChoice::Own, |position, totals| {
            summary.figures.add(Digest::of(&totals).rows());
            let own = Digest::of_command(recording, &windows[position]);
            summary.is_command_apart |=
                own.is_some() && !windows[position].labels.contains_key(Window::SCOPE);
            if let Some(own) = own.or_else(|| Digest::of_processes(&totals)) {
                summary.command.get_or_insert_default().add(own.rows());
            }
            anyhow::Ok(())
        })?;
        summary.seconds.conclude(windows.len());
        // With one set for each run, an event is due only in the runs of its set.
        summary
            .command
            .iter_mut()
            .chain([&mut summary.figures])
            .for_each(|it| it.conclude(windows.len() / runs.event_sets));
        Ok(summary)
    }

    fn add_times(&mut self, mut runs: Vec<WindowRow>) {
        for run in &runs {
            match run.edges {
                Edges::Late => self.seconds.add(run.seconds, Quality::Estimated, Some(LATE.to_owned())),
                Edges::Exact | Edges::Interpolated => self.seconds.add(run.seconds, Quality::Ok, None),
            }
        }
        // The run of median length speaks for what the marks cost.
        runs.sort_by(|a, b| a.seconds.unwrap_or(0.0).total_cmp(&b.seconds.unwrap_or(0.0)));
        self.notes.extend(runs.get(runs.len() / 2).and_then(marking_note));
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.write_heading(out)?;
        let of_command = || self.command.iter().filter(|_| self.is_command_apart).flat_map(Figures::rows);
        let of_window = || [&self.seconds].into_iter().chain(self.figures.rows());
        let rows = || of_window().chain(of_command());
        let own = |[name, median, least, most, deviation]: [String; 5]| {
            [format!("command's {name}"), median, least, most, deviation]
        };
        let titles = ["", "median", "least", "most", "deviation"].map(String::from);
        let table: Vec<[String; 5]> = [titles]
            .into_iter()
            .chain(of_window().filter_map(Row::cells))
            .chain(of_command().filter_map(Row::cells).map(own))
            .collect();
        if table.len() == 1 {
            return Ok(());
        }
        let [first, widths @ ..] =
            [0, 1, 2, 3, 4].map(|at| table.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
        writeln!(out)?;
        for [name, figures @ ..] in &table {
            let figures: String =
                figures.iter().zip(widths).map(|(text, width)| format!("  {text:>width$}")).collect();
            writeln!(out, "  {name:first$}{}", figures.trim_end())?;
        }

        let says_more = |row: &&Row| !row.repeats_a_reason || row.quality == Quality::Partial;
        let mut doubtful: Vec<&Row> = rows().filter(|row| row.reason.is_some()).filter(says_more).collect();
        doubtful.sort_by_key(|row| (row.quality, &row.reason));
        let explanations =
            doubtful.chunk_by(|a, b| (a.quality, &a.reason) == (b.quality, &b.reason)).map(|alike| {
                let names: Vec<&str> = alike.iter().map(|row| row.name.as_str()).collect();
                let reason = alike[0].reason.as_deref().unwrap_or_default();
                Note::explaining(alike[0].quality, &names.join(", "), reason.trim_end_matches('.'))
            });
        write_notes(out, &Vec::from_iter(self.notes.iter().cloned().map(Note::from).chain(explanations)))
    }

    fn write_heading(&self, out: &mut dyn Write) -> io::Result<()> {
        let simulated = if self.simulated { " (simulated)" } else { "" };
        let (name, host, good) = (printable(&self.name), printable(&self.host), self.runs.len());
        let runs = if good as u64 == self.planned {
            good.to_string()
        } else {
            format!("{good} of {}", self.planned)
        };
        write!(out, "{name} on {host}{simulated}: {runs} runs")?;
        if !self.warmups.is_empty() {
            write!(out, ", after {} to warm up", self.warmups.len())?;
        }
        if !self.failed.is_empty() {
            write!(out, "; {} failed, left out", self.failed.len())?;
        }
        writeln!(out)
    }
}
