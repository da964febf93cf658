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
    By, CounterRow, Digest, Group, Inside, MetricRow, Metrics, RankRow, RegionRow, Result, Rows, Scope,
    ScopeKind, Selection, Selector, Totals, groups,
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
        let row = |group: Group| {
            let measured = totals.measure(&group);
            CounterRow { group, figure: measured.figure(), reason: measured.reason() }
        };
        let sockets =
            groups(header, By::Socket).into_iter().filter(|it| by != By::Node && it.socket.is_some());
        let planned = Metrics::new(header, by);
        let metrics = planned.evaluate(totals);

        let window = WindowRows::new(recording).of_selection(selection, totals)?;
        let mut notes: Vec<Note> =
            notes::on_selection(header, selection, by).into_iter().map(Note::from).collect();
        notes.extend(marking_note(&window).map(Note::from));
        notes.extend(notes::on_neighbours(recording, selection, totals)?.into_iter().map(Note::from));
        notes.extend(notes::on_counters(totals));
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
            counters: groups(header, by).into_iter().map(row).collect(),
            metrics,
            notes,
            summary: groups(header, By::Node).into_iter().chain(sockets).map(row).collect(),
            header: header.clone(),
        })
    }
}
