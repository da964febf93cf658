//! The axis of a timeline, and where windows lie on it.

use std::collections::HashMap;

use hwtally_model::{Edge, RunId, Tsc, WallTime, Window, WindowState};

use hwtally_store::Interval;

const MOST_WINDOWS: usize = 2000;

/// A window, in seconds on the timeline. It may reach past either end.
pub struct WindowSpan {
    pub id: hwtally_model::WindowId,
    pub name: String,
    pub state: WindowState,
    pub from: f64,
    pub to: f64,
}

/// Lays runs end to end on one axis of seconds.
#[derive(Default)]
pub struct Axis {
    pub wall: WallTime,
    pub seconds: f64,
    /// For each run: a TSC value, its place on the axis, and the TSC's rate.
    anchors: HashMap<RunId, (Tsc, f64, f64)>,
}

impl Axis {
    /// The length of `interval` on the axis.
    pub fn advance(&mut self, interval: &Interval) -> f64 {
        let Interval { header, before, after, .. } = interval;
        // Across a reboot the TSC cannot tell. No rate is drawn there, so the wall clock is good enough.
        let seconds = interval.seconds().unwrap_or_else(|| after.wall.seconds_since(before.wall).max(1.0));
        if self.anchors.is_empty() {
            self.wall = before.wall;
        }
        self.seconds += seconds;
        self.anchors.entry(header.run).or_insert((after.tsc, self.seconds, header.tsc_hz));
        seconds
    }

    fn seconds_at(&self, edge: &Edge) -> f64 {
        match self.anchors.get(&edge.run) {
            Some(&(tsc, seconds, hz)) => seconds + edge.tsc.0.wrapping_sub(tsc.0).cast_signed() as f64 / hz,
            None => edge.wall.seconds_since(self.wall),
        }
    }

    /// The spans of the windows that reach into the axis, and how many more there are.
    pub fn place(&self, windows: Vec<Window>) -> (Vec<WindowSpan>, usize) {
        let span = |Window { id, name, state, start, end, .. }| {
            let (from, to) = (self.seconds_at(&start), end.map_or(self.seconds, |end| self.seconds_at(&end)));
            (to > 1e-9 && from < self.seconds - 1e-9).then_some(WindowSpan { id, name, state, from, to })
        };
        let mut spans: Vec<_> = windows.into_iter().filter_map(span).collect();
        let left_out = spans.len().saturating_sub(MOST_WINDOWS);
        spans.sort_by(|a, b| (b.to - b.from).total_cmp(&(a.to - a.from)));
        spans.truncate(MOST_WINDOWS);
        spans.sort_by(|a, b| a.from.total_cmp(&b.from));
        (spans, left_out)
    }
}
