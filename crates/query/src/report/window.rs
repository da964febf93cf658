//! How a window, or any other range, is shown.

use std::{
    collections::HashMap,
    time::{Duration, UNIX_EPOCH},
};

use hwtally_model::{Labels, RunId, Tsc, Values, WallTime, Window, WindowId, WindowState, tsc_text};
use hwtally_store::Recording;
use serde::Serialize;

use crate::{Error, Result, Selection, Totals};

/// RFC 3339, in UTC, to the microsecond.
pub fn timestamp(wall: WallTime) -> String {
    let time = UNIX_EPOCH + Duration::from_nanos(wall.0.max(0).cast_unsigned());
    humantime::format_rfc3339_micros(time).to_string()
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WindowRow {
    /// `None`, like `name` and `uid`, for a range that is no window.
    pub id: Option<WindowId>,
    pub name: Option<String>,
    pub state: WindowState,
    #[serde(with = "tsc_text")]
    pub start_tsc: Tsc,
    #[serde(with = "tsc_text::optional")]
    pub end_tsc: Option<Tsc>,
    /// For an open window, the time so far. `None` if the edges lie in different boots.
    pub seconds: Option<f64>,
    pub edges: Edges,
    /// The part of `seconds` that its own marks took, where the daemon measured that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub marking_seconds: Option<f64>,
    pub labels: Labels,
    pub values: Values,
    pub uid: Option<u32>,
    pub start_time: String,
}

/// How well the edges of a range match what was meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "lowercase")]
pub enum Edges {
    /// A sample was taken at each.
    Exact,
    /// One lies between two samples.
    Interpolated,
    /// A mark was held up, so the window holds more than its client's work.
    Late,
}

impl Edges {
    fn of(window: &Window) -> Edges {
        let edges = || window.end.iter().chain([&window.start]);
        match edges().all(|edge| edge.sample.is_some()) {
            _ if edges().any(|edge| edge.lateness().is_some()) => Edges::Late,
            true => Edges::Exact,
            false => Edges::Interpolated,
        }
    }

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// Makes the rows of one recording's windows.
pub struct WindowRows<'a> {
    recording: &'a Recording,
    /// The boot id and TSC rate of each run met so far.
    clocks: HashMap<RunId, Option<(String, f64)>>,
    /// The run and TSC of the last sample.
    latest: Option<(RunId, Tsc)>,
}

impl<'a> WindowRows<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        let latest = recording.runs().last().map(|run| (run.id, run.span.last_tsc));
        WindowRows { recording, clocks: HashMap::new(), latest }
    }

    pub fn row(&mut self, window: &Window) -> Result<WindowRow> {
        let Window { start, end, .. } = window;
        let delays = end.iter().chain([start]).filter_map(|edge| edge.delay?.ns);
        Ok(WindowRow {
            id: Some(window.id),
            name: Some(window.name.clone()),
            state: window.state,
            start_tsc: start.tsc,
            end_tsc: end.as_ref().map(|end| end.tsc),
            seconds: self.seconds_of(window)?,
            edges: Edges::of(window),
            marking_seconds: delays.reduce(u64::saturating_add).map(|ns| ns as f64 / 1e9),
            labels: window.labels.clone(),
            values: window.values.clone(),
            uid: Some(window.uid),
            start_time: timestamp(start.wall),
        })
    }

    pub(crate) fn seconds_of(&mut self, Window { start, end, .. }: &Window) -> Result<Option<f64>> {
        let until = end.as_ref().map(|end| (end.run, end.tsc)).or(self.latest);
        until.map_or(Ok(None), |until| self.seconds((start.run, start.tsc), until))
    }

    /// The time between two pairs of a run and a TSC.
    fn seconds(&mut self, from: (RunId, Tsc), to: (RunId, Tsc)) -> Result<Option<f64>> {
        for run in [from.0, to.0] {
            if !self.clocks.contains_key(&run) {
                let header = self.recording.header_of(run)?;
                self.clocks.insert(run, header.map(|header| (header.boot_id.clone(), header.tsc_hz)));
            }
        }
        Ok(match (&self.clocks[&from.0], &self.clocks[&to.0]) {
            (Some((boot, hz)), Some((later_boot, _))) if boot == later_boot && *hz > 0.0 => {
                (from.1 <= to.1).then(|| to.1.since(from.1) as f64 / hz)
            }
            _ => None,
        })
    }

    pub(super) fn of_selection(&mut self, selection: &Selection, totals: &Totals) -> Result<WindowRow> {
        if let Some(window) = &selection.window {
            return self.row(window);
        }
        let (start, end) = (selection.range.start, selection.range.end);
        let (start_tsc, wall, end_tsc) = match totals.extent() {
            Some((first, last)) => (first.tsc, first.wall, last.tsc),
            None => {
                let (from, to) = selection.samples().into_inner();
                let mut samples = self.recording.samples(from..=to);
                let (_, only) = samples.advance()?.ok_or(Error::Unreadable { from, to })?;
                (only.tsc, only.wall, only.tsc)
            }
        };
        Ok(WindowRow {
            id: None,
            name: None,
            state: WindowState::Closed,
            start_tsc: start.tsc.unwrap_or(start_tsc),
            end_tsc: Some(end.tsc.unwrap_or(end_tsc)),
            seconds: totals.seconds(),
            edges: if start.tsc.or(end.tsc).is_some() || totals.is_interpolated() {
                Edges::Interpolated
            } else {
                Edges::Exact
            },
            marking_seconds: None,
            labels: Labels::new(),
            values: Values::new(),
            uid: None,
            start_time: timestamp(wall),
        })
    }
}
