//! The report: headline metrics, then counters, then notes.

use std::{
    collections::{BTreeSet, HashMap},
    io::{self, Write},
};

use hwtally_model::{Quality, WindowState, printable};
use hwtally_query::{By, CounterRow, Note, Report, ScopeKind};
use hwtally_studies::findings::AssessedReport;

use super::{
    cells::{counter_cell, mark_of, metric_cell, trend_cell},
    details::write_details,
    number::quantity,
    table::{FIGURES, WIDTH, write_grid, write_table},
    windows::{attachments, start_time},
};
use crate::{findings, grid};

/// With more sockets than this, each gets a row in the place of a column.
const MOST_SOCKET_COLUMNS: usize = 2;

pub fn write_report(
    out: &mut dyn Write,
    AssessedReport { report, assessment }: &AssessedReport,
) -> io::Result<()> {
    write_heading(out, report)?;
    write_sentences(out, "Findings", &findings::sentences(assessment))?;
    let sockets: BTreeSet<u32> = report.summary.iter().filter_map(|row| row.group.socket).collect();
    let has_columns = (2..=MOST_SOCKET_COLUMNS).contains(&sockets.len());
    let columns: Vec<Option<u32>> =
        sockets.iter().filter(|_| has_columns).copied().map(Some).chain([None]).collect();
    grid::inside(report, FIGURES).into_iter().try_for_each(|table| write_grid(out, table))?;
    write_metrics(out, report, &columns)?;
    write_counters(out, report, &columns)?;
    if sockets.len() > MOST_SOCKET_COLUMNS {
        write_details(out, report, &report.summary, By::Socket)?;
    }
    if report.by.is_finer_than_sockets() {
        write_details(out, report, &report.counters, report.by)?;
    }
    write_notes(out, &report.notes)
}

fn write_heading(
    out: &mut dyn Write,
    Report { host, window, header, samples, scope, .. }: &Report,
) -> io::Result<()> {
    let what = match (&window.name, window.id) {
        (Some(name), Some(id)) => format!("{name} (window {id})"),
        _ => format!("samples {}..{}", samples[0], samples[1]),
    };
    let simulated = if header.simulated.is_some() { " (simulated)" } else { "" };
    let seconds = window.seconds.map_or("length unknown".into(), |seconds| quantity(seconds, "s"));
    let unfinished = match window.state {
        WindowState::Closed => String::new(),
        _ => format!(", {}", window.state),
    };
    writeln!(out, "{} on {}{simulated}: {seconds}{unfinished}", printable(&what), printable(host))?;
    let counted = if scope.kind == ScopeKind::Node { String::new() } else { format!("for {scope}") };
    let facts = [
        &counted,
        &format!("from {}", start_time(window)),
        &format!("{} edges", window.edges.name()),
        header.cpu.brand.trim(),
    ];
    let facts: Vec<&str> = facts.into_iter().filter(|fact| !fact.is_empty()).collect();
    let mut lines = [facts.join(", "), attachments(window)].into_iter().filter(|line| !line.is_empty());
    lines.try_for_each(|line| writeln!(out, "{}", printable(&line)))
}

fn titles(first: &str, report: &Report, columns: &[Option<u32>]) -> Vec<String> {
    let title = |socket: &Option<u32>| {
        socket.map_or(format!("{} ", report.scope.total_name()), |socket| format!("socket {socket} "))
    };
    [first.to_owned()].into_iter().chain(columns.iter().map(title)).collect()
}

fn write_metrics(out: &mut dyn Write, report: &Report, columns: &[Option<u32>]) -> io::Result<()> {
    let mut rows = vec![titles("Metrics", report, columns)];
    for metric in report.metrics.chunk_by(|a, b| a.name == b.name) {
        let cell = |socket: &Option<u32>| {
            metric
                .iter()
                .find(|row| (row.socket, row.index) == (*socket, None))
                .map(metric_cell)
                .unwrap_or_default()
        };
        if metric.iter().any(|row| row.value.is_some()) {
            rows.push(
                [format!("  {}", metric[0].name)].into_iter().chain(columns.iter().map(cell)).collect(),
            );
        }
    }
    write_section(out, rows)
}

fn write_counters(out: &mut dyn Write, report: &Report, columns: &[Option<u32>]) -> io::Result<()> {
    let cells: HashMap<_, _> = report
        .summary
        .iter()
        .map(|row| ((row.group.unit, &row.group.label, row.group.socket), row))
        .collect();
    let mut rows = vec![[titles("Counters", report, columns), vec!["rate ".into()]].concat()];
    let mut unit = None;
    let is_shown = |row: &&CounterRow| row.group.socket.is_none() && row.figure.quality != Quality::Invalid;
    for node in report.summary.iter().filter(is_shown) {
        let group = &node.group;
        if unit.replace(group.unit) != Some(group.unit) {
            rows.push(vec![format!("  {}", group.unit)]);
        }
        let cell = |socket: &Option<u32>| {
            cells.get(&(group.unit, &group.label, *socket)).map(|row| counter_cell(row))
        };
        let figures = columns.iter().map(|socket| cell(socket).unwrap_or_default());
        rows.push(
            [format!("    {}", group.label)].into_iter().chain(figures).chain([trend_cell(node)]).collect(),
        );
    }
    write_section(out, rows)
}

/// Writes nothing if there is only a heading.
fn write_section(out: &mut dyn Write, rows: Vec<Vec<String>>) -> io::Result<()> {
    if rows.len() > 1 {
        writeln!(out)?;
        write_table(out, rows, |column| column == 0)?;
    }
    Ok(())
}

pub fn write_notes(out: &mut dyn Write, notes: &[Note]) -> io::Result<()> {
    write_sentences(out, "Notes", notes)
}

pub fn write_sentences(out: &mut dyn Write, heading: &str, notes: &[Note]) -> io::Result<()> {
    if !notes.is_empty() {
        writeln!(out, "\n{heading}")?;
    }
    for note in notes {
        let mut line = format!("  {}", mark_of(note.quality).unwrap_or('-'));
        for word in printable(&note.text).split(' ') {
            if line.len() > 4 && line.len() + word.len() >= WIDTH {
                writeln!(out, "{}", std::mem::replace(&mut line, "   ".into()))?;
            }
            line = format!("{line} {word}");
        }
        writeln!(out, "{line}")?;
    }
    Ok(())
}
