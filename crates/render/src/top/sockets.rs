//! A row for each panel, a column for each socket, and the recent trend.

use std::collections::{BTreeSet, VecDeque};

use crate::timeline::{Panel, Snapshot, TraceValue};
use hwtally_model::printable;
use ratatui::{
    style::Stylize,
    text::{Line, Span},
};

use super::{block, quantity, sign};

const COLUMN: usize = 13;
const SHORTEST_TITLE: usize = 22;
/// Leaves a gap between the trends of neighbouring rows.
const TALLEST: f64 = 0.75;

pub fn lines(panels: &[&Panel], history: &VecDeque<Snapshot>, width: usize) -> Vec<Line<'static>> {
    let traces = panels.iter().flat_map(|panel| &panel.traces);
    let mut sockets = Vec::from_iter(traces.map(|trace| trace.socket).chain([None]).collect::<BTreeSet<_>>());
    sockets.sort_by_key(Option::is_none);
    // More sockets than fit side by side get another table below.
    let across = (width.saturating_sub(SHORTEST_TITLE) / COLUMN).max(1);
    sockets.chunks(across).flat_map(|sockets| table(panels, sockets, history, width)).collect()
}

fn table(
    panels: &[&Panel],
    sockets: &[Option<u32>],
    history: &VecDeque<Snapshot>,
    width: usize,
) -> Vec<Line<'static>> {
    let room = width.saturating_sub(sockets.len() * COLUMN);
    let titles =
        panels.iter().map(|panel| printable(&panel.title).chars().count()).max().unwrap_or(0).min(room);
    let trend_width = room.saturating_sub(titles + 1);
    let name = |socket: &Option<u32>| socket.map_or("node".into(), |socket| format!("socket {socket}"));
    let head: String = sockets.iter().map(|socket| format!("{:>1$} ", name(socket), COLUMN - 1)).collect();

    let row = |panel: &&Panel| {
        let figure = |socket: &Option<u32>| match reading(panel, *socket) {
            Some(reading) => {
                let figure = quantity(reading.value, &panel.units);
                Span::from(format!("{figure:>0$}{1}", COLUMN - 1, sign(reading)))
            }
            None => " ".repeat(COLUMN).into(),
        };
        let title = Span::from(format!("{:titles$.titles$}", printable(&panel.title)));
        let trend = format!(" {}", trend(panel, sockets, history, trend_width)).cyan();
        [title].into_iter().chain(sockets.iter().map(figure)).chain([trend]).collect()
    };
    [Line::from(format!("{:titles$}{head}", "")).bold()].into_iter().chain(panels.iter().map(row)).collect()
}

fn reading(panel: &Panel, socket: Option<u32>) -> Option<&TraceValue> {
    let own = panel.traces.iter().find(|trace| trace.socket == socket).map(|trace| &trace.reading);
    own.or(panel.node.as_ref().filter(|_| socket.is_none()))
}

/// The sum over `sockets`, from zero up to its highest. It is blank where any of them has no value.
fn trend(panel: &Panel, sockets: &[Option<u32>], history: &VecDeque<Snapshot>, width: usize) -> String {
    let sum = |snapshot: &Snapshot| -> Option<f64> {
        let then = snapshot.panels.iter().find(|it| (it.topic, &it.name) == (panel.topic, &panel.name))?;
        then.traces
            .iter()
            .filter(|trace| sockets.contains(&trace.socket))
            .map(|trace| trace.reading.value)
            .sum()
    };
    let sums: Vec<_> = history.iter().skip(history.len().saturating_sub(width)).map(sum).collect();
    let highest = sums.iter().flatten().copied().fold(0.0, f64::max);
    if sums.len() < 2 {
        String::new()
    } else {
        sums.iter().map(|sum| sum.map_or(' ', |sum| block(TALLEST * sum / highest))).collect()
    }
}
