//! A board through time, in one pass and in bounded memory.

use std::{collections::HashMap, sync::Arc};

use hwtally_model::{Header, Sequence, Tsc, Unit, WallTime, wrap::READ_SKEW_SECONDS};
use hwtally_store::{Interval, Intervals, Recording};

use super::{Dashboard, Panel, TimeSlice, Topic, TraceCell, WindowSpan, clock::Axis, thin::Thinner};
use hwtally_query::{Result, Scoper, Selection, Totals};

/// For each topic, the most panels and the most cells. The cells decide the size of an HTML report.
const BUDGETS: [(Topic, usize, usize); 9] = [
    (Topic::Sockets, 32, 56_000),
    (Topic::Throttling, 4, 12_000),
    (Topic::StatusBits, 3, 14_000),
    (Topic::Cpus, 2, 70_000),
    (Topic::Chas, 1, 22_000),
    (Topic::Channels, 1, 10_000),
    (Topic::Devices, 24, 16_000),
    (Topic::Events, 96, 26_000),
    (Topic::Node, 24, 12_000),
];
const MOST_COLUMNS: usize = 4096;
/// Marks can leave microseconds between samples. Counters that move in steps, as energy does each
/// millisecond, would show false spikes there, so such an interval joins a neighbour.
const SHORTEST_CELL: f64 = 0.05;

/// Beyond this many samples, cells are as long as columns, so a band no longer shows single intervals.
/// A day at 1 s, with its marks, stays below it.
const MOST_CELLS: u64 = 130_000;
/// With this many overviews, each is a cell, and their samples are not read.
const FEWEST_OVERVIEWS: usize = 96;

/// No doubt; a trace that some run lacks; and what stands for any reason past the last that fits.
const FIRST_REASONS: [&str; 3] =
    ["", "not recorded at this time", "in doubt; a report on this time says why"];
const NOT_RECORDED: u8 = 1;
const OTHER_REASON: u8 = 2;

/// The panels of one topic. Each column has a cell for each of their traces, in order.
pub struct Section {
    pub topic: Topic,
    pub panels: Vec<Panel>,
    pub columns: Vec<TimeSlice>,
}

pub struct Timeline {
    /// The wall clock at second 0.
    pub wall: WallTime,
    pub seconds: f64,
    /// Some cells had to be joined to fit.
    pub is_thinned: bool,
    /// Each cell is the mean of many intervals, whose own extremes are not known.
    pub is_coarse: bool,
    pub sections: Vec<Section>,
    /// What [`TraceCell::reason`] points into.
    pub reasons: Vec<String>,
    /// By their starts. If there are too many, the longest.
    pub windows: Vec<WindowSpan>,
    pub windows_left_out: usize,
}

fn board(totals: &Totals) -> Dashboard {
    let most = |topic| BUDGETS.iter().find(|budget| budget.0 == topic).map_or(0, |budget| budget.1);
    // Where the cores count nothing, events head the page.
    let has_counters =
        totals.header().series.iter().any(|it| it.unit == Unit::Core && it.unavailable.is_none());
    let has_tile = |panel: &Panel| match panel.is_of_event() {
        true => !has_counters,
        false => super::HEADLINES.iter().any(|(name, _)| *name == panel.name),
    };
    Dashboard::new(totals, most, &|_| false, has_tile)
}

impl Timeline {
    /// Draws the series of `totals`, which are the selection's.
    /// Calls `progress` with the sequence number of each sample that it reaches.
    pub fn of(
        recording: &Recording,
        selection: &Selection,
        totals: &Totals,
        mut progress: impl FnMut(Sequence),
    ) -> Result<Timeline> {
        let mut scoper = Scoper::new(recording, selection)?;
        // A window's accounts have no timeline, so that of the node stands in.
        let of_node = selection.is_of_accounts().then(|| Totals::new(recording.header().clone()));
        let panels = board(of_node.as_ref().unwrap_or(totals)).panels;

        let section = |&(topic, _, cells): &(Topic, usize, usize)| {
            let panels: Vec<_> = panels.iter().filter(|panel| panel.topic == topic).cloned().collect();
            let traces: usize = panels.iter().map(|panel| panel.traces.len()).sum();
            let thinner = Thinner::new(cells.checked_div(traces)?.min(MOST_COLUMNS));
            Some((Section { topic, panels, columns: Vec::new() }, thinner))
        };
        let (mut sections, mut thinners): (Vec<_>, Vec<_>) = BUDGETS.iter().filter_map(section).unzip();
        let mut reasons = Reasons((0..).zip(FIRST_REASONS).map(|(at, reason)| (reason.into(), at)).collect());
        let (mut clock, mut reader) = (Axis::default(), None::<CellMaker>);
        let last = *selection.samples().end();
        let last_tsc = recording.samples(last..).advance()?.map_or(Tsc::MAX, |(_, sample)| sample.tsc);

        let samples = last.since(*selection.samples().start());
        let least = if samples > MOST_CELLS { samples / MOST_COLUMNS as u64 } else { 1 };
        let mut overviews = recording.overviews(selection.samples())?;
        overviews.retain(|span| !scoper.has_change_between(span.first, span.last));
        if least == 1 || overviews.len() < FEWEST_OVERVIEWS {
            overviews.clear();
        }

        let mut intervals = Intervals::new(recording, selection.samples()).with_overviews(overviews);
        while let Some(interval) = intervals.advance()? {
            progress(interval.after.sequence);
            if let Some(reader) = reader.as_mut().filter(|it| {
                it.is_due(&interval, last_tsc, least)
                    || scoper.has_change_between(interval.before.sequence - 1, interval.before.sequence + 1)
            }) {
                reader.empty_into(&mut scoper, &sections, &mut thinners, &mut reasons);
            }
            reader.take_if(|reader| !reader.totals.is_under(interval.header));
            let reader = reader.get_or_insert_with(|| CellMaker::new(interval.header));
            reader.add(&interval, clock.advance(&interval));
        }
        reader
            .iter_mut()
            .for_each(|reader| reader.empty_into(&mut scoper, &sections, &mut thinners, &mut reasons));

        let (is_thinned, is_coarse) = (least > 1 || thinners.iter().any(Thinner::has_joined), least > 1);
        sections.iter_mut().zip(thinners).for_each(|(section, thinner)| section.columns = thinner.columns);
        let (windows, windows_left_out) = clock.place(recording.windows_open_during(selection.samples())?);
        let Axis { wall, seconds, .. } = clock;
        Ok(Timeline {
            wall,
            seconds,
            is_thinned,
            is_coarse,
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
struct CellMaker {
    /// Of the intervals that are in no cell yet, and the sample at which they begin.
    totals: Totals,
    first: Option<Sequence>,
    seconds: f64,
    is_hole: bool,
    fitted: Option<FittedBoard>,
}

/// A board for the totals that have one header.
struct FittedBoard {
    header: Arc<Header>,
    board: Dashboard,
    /// For each trace of each section, its panel and trace on this board.
    places: Vec<Vec<Option<(usize, usize)>>>,
}

impl FittedBoard {
    fn new(totals: &Totals, sections: &[Section]) -> FittedBoard {
        let board = board(totals);
        let places_of = |wanted: &Panel| {
            let mut known = HashMap::new();
            if let Some(panel) = board.panels.iter().position(|panel| panel.is_same(wanted)) {
                let traces = board.panels[panel].traces.iter().enumerate();
                known.extend(traces.map(|(at, trace)| (trace.key(), (panel, at))));
            }
            wanted.traces.iter().map(|trace| known.get(&trace.key()).copied()).collect::<Vec<_>>()
        };
        let places =
            sections.iter().map(|section| section.panels.iter().flat_map(places_of).collect()).collect();
        FittedBoard { header: totals.header().clone(), board, places }
    }
}

impl CellMaker {
    fn new(header: &Arc<Header>) -> CellMaker {
        CellMaker {
            totals: Totals::new(header.clone()),
            first: None,
            seconds: 0.0,
            is_hole: false,
            fitted: None,
        }
    }

    fn add(&mut self, interval: &Interval, seconds: f64) {
        self.totals.add(interval);
        self.first.get_or_insert(interval.before.sequence);
        self.seconds += seconds;
        self.is_hole = interval.hole.is_some();
    }

    /// Whether what it holds makes a cell apart from `next`. Only a break ends one of under `least` intervals.
    fn is_due(&self, next: &Interval, last_tsc: Tsc, least: u64) -> bool {
        let header = self.totals.header();
        let nominal = header.interval_ns as f64 / 1e9;
        let shortest = (nominal / 2.0).clamp(1e-9, SHORTEST_CELL);
        // A sweep that stalled read some counters long after its clock, and made the next sample late.
        // A short cell that ended there would get counts that belong to the time after it.
        let outweighs_stall =
            self.seconds >= (8.0 * (next.seconds().unwrap_or(0.0) - nominal)).min(READ_SKEW_SECONDS);
        let remaining = last_tsc.0.abs_diff(next.before.tsc.0) as f64 / header.tsc_hz;
        let is_break = self.is_hole || next.hole.is_some() || !self.totals.is_under(next.header);
        let is_long = self.first.is_some_and(|first| next.before.sequence.since(first) >= least);
        is_break || (is_long && outweighs_stall && self.seconds.min(remaining) >= shortest)
    }

    fn empty_into(
        &mut self,
        scoper: &mut Scoper,
        sections: &[Section],
        thinners: &mut [Thinner],
        reasons: &mut Reasons,
    ) {
        let own = scoper.narrow(&self.totals, self.first.take().unwrap_or_default());
        let totals = own.as_ref().unwrap_or(&self.totals);
        self.fitted.take_if(|fitted| !Arc::ptr_eq(&fitted.header, totals.header()));
        let FittedBoard { board, places, .. } =
            self.fitted.get_or_insert_with(|| FittedBoard::new(totals, sections));
        board.read(totals);
        self.totals.clear();
        let seconds = std::mem::take(&mut self.seconds);
        if !seconds.is_normal() {
            return;
        }
        let mut cell = |place: &Option<(usize, usize)>| match *place {
            Some((panel, trace)) => {
                let reading = &board.panels[panel].traces[trace].reading;
                TraceCell::new(reading.value, seconds, reasons.position(reading.reason.as_deref()))
            }
            None => TraceCell::new(None, seconds, NOT_RECORDED),
        };
        for (thinner, places) in thinners.iter_mut().zip(&*places) {
            thinner.push(seconds, &places.iter().map(&mut cell).collect::<Vec<_>>());
        }
    }
}
