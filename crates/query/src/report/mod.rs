//! Everything that is known about one range of a recording.

mod note;
mod notes;
mod window;

use std::sync::Arc;

use hwtally_model::{Header, Sequence};
use hwtally_store::Recording;
pub use note::Note;
pub use notes::{damage_note, marking_note, notes_on_rows};
use serde::Serialize;
pub use window::{Edges, WindowRow, WindowRows, timestamp};

use crate::{
    By, CounterRow, Digest, Group, Inside, Measured, MetricRow, Metrics, RankRow, RegionRow, Result, Rows,
    Scope, ScopeKind, Selection, Selector, Totals, groups,
};

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub host: String,
    pub simulated: bool,
    pub window: WindowRow,
    pub scope: Scope,
    pub by: By,
    /// The sequence numbers of the samples that enclose it.
    pub samples: [Sequence; 2],
    pub counters: Vec<CounterRow>,
    pub metrics: Vec<MetricRow>,
    /// What the window's command counted of itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Rows>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<RankRow>,
    pub regions: Vec<RegionRow>,
    pub notes: Vec<Note>,
    /// The counters of the node, and of each socket unless `by` is the node.
    #[serde(skip)]
    pub summary: Vec<CounterRow>,
    #[serde(skip)]
    pub header: Arc<Header>,
}

impl Report {
    /// The figures of the whole scope.
    pub fn total(&self) -> Rows {
        Rows {
            counters: self.summary.iter().filter(|row| row.group.socket.is_none()).cloned().collect(),
            metrics: self.metrics.iter().filter(|row| row.socket.or(row.index).is_none()).cloned().collect(),
        }
    }

    pub fn new(recording: &Recording, selector: &Selector, by: By) -> Result<Report> {
        let selection = Selection::of(recording, selector)?;
        Report::of_totals(recording, &selection, &Totals::of(recording, &selection)?, by)
    }

    /// The same, from the totals of `selection`.
    pub fn of_totals(
        recording: &Recording,
        selection: &Selection,
        totals: &Totals,
        by: By,
    ) -> Result<Report> {
        let header = totals.header();
        let measure =
            |by| Vec::from_iter(groups(header, by).into_iter().map(|group| (totals.measure(&group), group)));
        let rows = |measured: Vec<(Measured, Group)>| {
            let row =
                |(it, group): (Measured, _)| CounterRow { group, figure: it.figure(), reason: it.reason() };
            Vec::from_iter(measured.into_iter().map(row))
        };
        let events = measure(By::Node);
        let counters = rows(if by == By::Node { events.clone() } else { measure(by) });
        let sockets = match by {
            By::Node => Vec::new(),
            By::Socket => counters.clone(),
            _ => rows(measure(By::Socket)),
        };
        let planned = Metrics::new(header, by);
        let metrics = planned.evaluate(totals);

        let window = WindowRows::new(recording).of_selection(selection, totals)?;
        let mut notes: Vec<Note> =
            notes::on_selection(header, selection, by).into_iter().map(Note::from).collect();
        notes.extend(marking_note(&window).map(Note::from));
        notes.extend(notes::on_neighbours(recording, selection, totals)?.into_iter().map(Note::from));
        notes.extend(notes::on_counters(totals, &events));
        notes.extend(notes::on_metrics(header, &metrics, &planned.refused));
        notes.extend(notes::on_gaps(recording, selection, totals)?.into_iter().map(Note::from));
        let inside = Inside::of(recording, selection, totals)?;
        let (command, ranks, regions) =
            (inside.command.as_ref().map(Digest::rows), inside.rank_rows(), inside.region_rows());
        let own_command = command.iter().filter(|_| totals.scope().kind != ScopeKind::Process);
        notes.extend(notes_on_rows("the command", own_command));
        notes.extend(notes_on_rows("regions", regions.iter().map(|region| &region.rows)));
        notes.extend(inside.notes.into_iter().map(Note::from));
        notes.extend(damage_note(recording).map(Note::from));
        Ok(Report {
            host: header.host.clone(),
            simulated: header.simulated.is_some(),
            window,
            scope: totals.scope(),
            command,
            ranks,
            regions,
            by,
            samples: selection.samples().into_inner().into(),
            counters,
            metrics,
            notes,
            summary: rows(events)
                .into_iter()
                .chain(sockets.into_iter().filter(|it| it.group.socket.is_some()))
                .collect(),
            header: header.clone(),
        })
    }
}
