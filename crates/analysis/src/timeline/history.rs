//! A board through time, in one pass and in bounded memory.

use std::{collections::HashMap, sync::Arc};

use hwtally_model::{Edge, Header, Window, WindowState};
use hwtally_store::Recording;

use super::{Board, Cell, Column, Panel, Topic, thin::Thinner};
use crate::{Break, Interval, Intervals, Result, Selection, Totals};

/// For each topic, the most panels and the most cells. The cells decide the size of an HTML report.
const BUDGETS: [(Topic, usize, usize); 7] = [
    (Topic::Sockets, 32, 56_000),
    (Topic::Throttling, 4, 12_000),
    (Topic::StatusBits, 3, 14_000),
    (Topic::Cpus, 2, 70_000),
    (Topic::Chas, 1, 22_000),
    (Topic::Channels, 1, 10_000),
    (Topic::Events, 96, 26_000),
];
const MOST_COLUMNS: usize = 4096;
const MOST_WINDOWS: usize = 2000;

/// No doubt; a trace that some run lacks; and what stands for any reason past the last that fits.
const FIRST_REASONS: [&str; 3] =
    ["", "not recorded at this time", "in doubt; a report on this time says why"];
const NOT_RECORDED: u8 = 1;
const OTHER_REASON: u8 = 2;

/// The panels of one topic. Each column has a cell for each of their traces, in order.
pub struct Section {
    pub topic: Topic,
    pub panels: Vec<Panel>,
    pub columns: Vec<Column>,
}

/// A window, in seconds on the timeline. It may reach past either end.
pub struct Span {
    pub name: String,
    pub state: WindowState,
    pub from: f64,
    pub to: f64,
}

pub struct Timeline {
    /// The wall clock at second 0.
    pub wall_ns: i64,
    pub seconds: f64,
    /// How many there were before thinning.
    pub intervals: usize,
    pub sections: Vec<Section>,
    /// What [`Cell::reason`] points into.
    pub reasons: Vec<String>,
    /// By their starts. If there are too many, the longest.
    pub windows: Vec<Span>,
    pub windows_left_out: usize,
}

fn board(header: &Arc<Header>) -> Board {
    Board::new(header, |topic| BUDGETS.iter().find(|budget| budget.0 == topic).map_or(0, |budget| budget.1))
}

impl Timeline {
    /// Draws the series of `header`, which is that of the selection's totals.
    /// Calls `progress` with the sequence number of each sample that it reaches.
    pub fn of(
        recording: &Recording,
        selection: &Selection,
        header: &Arc<Header>,
        mut progress: impl FnMut(u64),
    ) -> Result<Timeline> {
        let panels = board(header).panels;
        let section = |&(topic, _, cells): &(Topic, usize, usize)| {
            let panels: Vec<_> = panels.iter().filter(|panel| panel.topic == topic).cloned().collect();
            let traces: usize = panels.iter().map(|panel| panel.traces.len()).sum();
            let thinner = Thinner::new(cells.checked_div(traces)?.min(MOST_COLUMNS));
            Some((Section { topic, panels, columns: Vec::new() }, thinner))
        };
        let (mut sections, mut thinners): (Vec<_>, Vec<_>) = BUDGETS.iter().filter_map(section).unzip();
        let mut reasons = Reasons((0..).zip(FIRST_REASONS).map(|(at, reason)| (reason.into(), at)).collect());
        let (mut clock, mut reader) = (Clock::default(), None);

        let mut intervals = Intervals::new(recording, selection.samples());
        while let Some(interval) = intervals.advance()? {
            progress(interval.after.sequence);
            let Some(seconds) = clock.advance(&interval) else { continue };
            reader.take_if(|reader: &mut Reader| !Arc::ptr_eq(reader.totals.header(), interval.header));
            let reader = reader.get_or_insert_with(|| Reader::new(interval.header, &sections));
            reader.read(&interval, seconds, &mut reasons, &mut thinners);
        }

        sections.iter_mut().zip(thinners).for_each(|(section, thinner)| section.columns = thinner.columns);
        let (windows, windows_left_out) = clock.place(recording.windows_during(selection.samples())?);
        let Clock { wall_ns, seconds, intervals, .. } = clock;
        Ok(Timeline {
            wall_ns,
            seconds,
            intervals,
            sections,
            reasons: reasons.in_order(),
            windows,
            windows_left_out,
        })
    }
}

struct Reasons(HashMap<String, u8>);

impl Reasons {
    fn position(&mut self, reason: Option<&str>) -> u8 {
        let Some(reason) = reason else { return 0 };
        match (self.0.get(reason), u8::try_from(self.0.len())) {
            (Some(&known), _) => known,
            (None, Ok(next)) => *self.0.entry(reason.into()).or_insert(next),
            (None, Err(_)) => OTHER_REASON,
        }
    }

    fn in_order(self) -> Vec<String> {
        let mut reasons: Vec<_> = self.0.into_iter().collect();
        reasons.sort_by_key(|reason| reason.1);
        reasons.into_iter().map(|reason| reason.0).collect()
    }
}

/// Turns the intervals under one header into cells.
struct Reader {
    board: Board,
    totals: Totals,
    /// For each trace of each section, its panel and trace on this header's board.
    places: Vec<Vec<Option<(usize, usize)>>>,
}

impl Reader {
    fn new(header: &Arc<Header>, sections: &[Section]) -> Reader {
        let board = board(header);
        let places_of = |wanted: &Panel| {
            let same = |panel: &Panel| (panel.topic, &panel.name) == (wanted.topic, &wanted.name);
            let mut known = HashMap::new();
            if let Some(panel) = board.panels.iter().position(same) {
                let traces = board.panels[panel].traces.iter().enumerate();
                known.extend(traces.map(|(at, trace)| ((trace.socket, trace.index), (panel, at))));
            }
            wanted
                .traces
                .iter()
                .map(|trace| known.get(&(trace.socket, trace.index)).copied())
                .collect::<Vec<_>>()
        };
        let places =
            sections.iter().map(|section| section.panels.iter().flat_map(places_of).collect()).collect();
        Reader { board, totals: Totals::new(header.clone()), places }
    }

    fn read(&mut self, interval: &Interval, seconds: f64, reasons: &mut Reasons, thinners: &mut [Thinner]) {
        self.totals.clear();
        self.totals.add(interval);
        self.board.read(&self.totals);
        let mut cell = |place: &Option<(usize, usize)>| match *place {
            Some((panel, trace)) => {
                let reading = &self.board.panels[panel].traces[trace].reading;
                Cell::new(reading.value, seconds, reasons.position(reading.reason.as_deref()))
            }
            None => Cell::new(None, seconds, NOT_RECORDED),
        };
        for (thinner, places) in thinners.iter_mut().zip(&self.places) {
            thinner.push(seconds, &places.iter().map(&mut cell).collect::<Vec<_>>());
        }
    }
}

/// Lays runs end to end on one axis of seconds.
#[derive(Default)]
struct Clock {
    wall_ns: i64,
    seconds: f64,
    intervals: usize,
    /// For each run: a TSC value, its place on the axis, and the TSC's rate.
    anchors: HashMap<u64, (u64, f64, f64)>,
}

impl Clock {
    /// The length of `interval` on the axis, unless no time passed in it.
    fn advance(&mut self, interval: &Interval) -> Option<f64> {
        let Interval { header, before, after, gap, .. } = interval;
        let seconds = match gap {
            // The TSC cannot tell. No rate is drawn here, so the wall clock is good enough.
            Some(Break::Reboot) => (after.wall_ns.saturating_sub(before.wall_ns) as f64 / 1e9).max(1.0),
            _ => Some(interval.seconds()).filter(|seconds| seconds.is_normal())?,
        };
        if self.intervals == 0 {
            self.wall_ns = before.wall_ns;
        }
        self.intervals += 1;
        self.seconds += seconds;
        self.anchors.entry(header.run).or_insert((after.tsc, self.seconds, header.tsc_hz));
        Some(seconds)
    }

    fn seconds_at(&self, edge: &Edge) -> f64 {
        match self.anchors.get(&edge.run) {
            Some(&(tsc, seconds, hz)) => seconds + edge.tsc.wrapping_sub(tsc).cast_signed() as f64 / hz,
            None => edge.wall_ns.saturating_sub(self.wall_ns) as f64 / 1e9,
        }
    }

    /// The spans of the windows that reach into the axis, and how many more there are.
    fn place(&self, windows: Vec<Window>) -> (Vec<Span>, usize) {
        let span = |Window { name, state, start, end, .. }| {
            let (from, to) = (self.seconds_at(&start), end.map_or(self.seconds, |end| self.seconds_at(&end)));
            (to > 1e-9 && from < self.seconds - 1e-9).then_some(Span { name, state, from, to })
        };
        let mut spans: Vec<_> = windows.into_iter().filter_map(span).collect();
        let left_out = spans.len().saturating_sub(MOST_WINDOWS);
        spans.sort_by(|a, b| (b.to - b.from).total_cmp(&(a.to - a.from)));
        spans.truncate(MOST_WINDOWS);
        spans.sort_by(|a, b| a.from.total_cmp(&b.from));
        (spans, left_out)
    }
}
