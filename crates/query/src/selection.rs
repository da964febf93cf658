//! From what a user asks for to places in a recording.

use std::ops::RangeInclusive;

use hwtally_model::{Delay, Edge, Sequence, Tsc, WallTime, Window, WindowId, WindowState};
use hwtally_store::{Recording, RunSpan, Samples, Span, Standing};

use crate::{Error, Result, Scope, ScopeChoice};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Selector {
    #[default]
    All,
    /// What a user typed: an id; or else a name, which selects its latest window.
    Window(String),
    WindowId(WindowId),
    /// The second sample minus the first.
    Samples(Sequence, Sequence),
    /// In the latest boot that has samples in the range.
    Tsc {
        from: Option<Tsc>,
        to: Option<Tsc>,
    },
    /// The samples that were taken in this time.
    Period(Period),
}

/// A time by the wall clock. An end that is `None` is open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Period {
    pub since: Option<WallTime>,
    pub until: Option<WallTime>,
}

impl Period {
    pub fn contains(self, time: WallTime) -> bool {
        self.since.is_none_or(|since| since <= time) && self.until.is_none_or(|until| time <= until)
    }
}

/// A moment in a recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Point {
    pub sequence: Sequence,
    /// Unless the moment is that of the sample: its TSC, which lies in the interval that follows.
    pub tsc: Option<Tsc>,
}

impl Point {
    pub fn at(sequence: Sequence) -> Point {
        Point { sequence, tsc: None }
    }

    /// The first sample at or after the moment.
    pub fn ceiling(self) -> Sequence {
        self.sequence + u64::from(self.tsc.is_some())
    }
}

/// What is amiss at the ends of a range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ends {
    /// The samples at one end are lost.
    pub is_lost: bool,
    /// What was asked for reaches beyond the samples.
    pub is_clipped: bool,
    /// The window has no end yet.
    pub is_unfinished: bool,
    /// Nobody ended the window, so its end is not that of the work.
    pub is_expired: bool,
    /// What kept a mark from being the edge of its client's work.
    pub lateness: Option<Delay>,
}

impl Ends {
    /// What is amiss at these ends or at the `others`.
    pub fn with(self, others: Ends) -> Ends {
        Ends {
            is_lost: self.is_lost || others.is_lost,
            is_clipped: self.is_clipped || others.is_clipped,
            is_unfinished: self.is_unfinished || others.is_unfinished,
            is_expired: self.is_expired || others.is_expired,
            lateness: self.lateness.or(others.lateness),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Range {
    pub start: Point,
    pub end: Point,
    pub ends: Ends,
    /// It is not a part that was cut from a longer range.
    pub is_of_whole_window: bool,
}

/// Finds edges among the samples.
pub(crate) struct Locator<'a> {
    recording: &'a Recording,
    samples: Samples<'a>,
    runs: Vec<RunSpan>,
    span: Span,
}

impl<'a> Locator<'a> {
    pub fn new(recording: &'a Recording) -> Result<Self> {
        let span = recording.span().ok_or_else(|| Error::no_samples(recording))?;
        Ok(Locator { recording, samples: recording.samples(..), runs: recording.runs(), span })
    }

    /// The point of `edge`, and whether it had to be moved there. That of a run with no samples is `otherwise`.
    fn edge(&mut self, edge: &Edge, otherwise: Sequence) -> Result<(Point, bool)> {
        let (point, moved) = match (edge.sample, self.runs.iter().find(|run| run.id == edge.run)) {
            // If the sample of a mark was never written, the next run may have taken its number.
            (Some(sequence), Some(run)) if sequence > run.span.last => (Point::at(run.span.last), true),
            (Some(sequence), run) => (Point::at(sequence), run.is_none()),
            (None, Some(&run)) => self.tsc(self.run_at(edge.tsc, run)?, edge.tsc)?,
            (None, None) => (Point::at(otherwise), true),
        };
        Ok(match point {
            _ if point.sequence < self.span.first => (Point::at(self.span.first), true),
            _ if point.ceiling() > self.span.last => (Point::at(self.span.last), true),
            _ => (point, moved),
        })
    }

    /// The run in which `tsc` lies: `latest`, or else an earlier one of its boot, as when a client's stamp
    /// arrives after a restart.
    fn run_at(&self, tsc: Tsc, latest: RunSpan) -> Result<RunSpan> {
        let boot_of =
            |run: RunSpan| Ok::<_, Error>(self.recording.header_of(run.id)?.map(|it| it.boot_id.clone()));
        let mut found = latest;
        for &run in self.runs.iter().rev().skip_while(|&&run| run != latest).skip(1) {
            let Span { first_tsc, .. } = found.span;
            if tsc >= first_tsc || run.span.last_tsc > first_tsc || boot_of(run)? != boot_of(latest)? {
                break;
            }
            found = run;
        }
        Ok(found)
    }

    /// The range of a window, from the points of its edges.
    fn range(&self, start: (Point, bool), end: Option<(Point, bool)>) -> Range {
        let (last, clipped) = end.unwrap_or((Point::at(self.span.last), false));
        let ends = Ends { is_clipped: clipped || start.1, is_unfinished: end.is_none(), ..Ends::default() };
        Range { start: start.0, end: last, ends, is_of_whole_window: true }
    }

    fn tsc(&mut self, run: RunSpan, tsc: Tsc) -> Result<(Point, bool)> {
        Ok(match self.samples.at_or_before(run.id, tsc)? {
            Some((sequence, at)) => (Point { sequence, tsc: (at != tsc).then_some(tsc) }, false),
            None => (Point::at(run.span.first), true),
        })
    }

    pub fn of_windows(&mut self, windows: &[Window]) -> Result<Vec<Range>> {
        let mut edges = Vec::new();
        for (position, window) in windows.iter().enumerate() {
            edges.push((&window.start, position, 0));
            edges.extend(window.end.as_ref().map(|end| (end, position, 1)));
        }
        // In order of time, each block is decoded once.
        edges.sort_by_key(|(edge, ..)| (edge.run, edge.tsc));
        let mut points = vec![[None; 2]; windows.len()];
        for (edge, position, side) in edges {
            points[position][side] = Some(self.edge(edge, [self.span.first, self.span.last][side])?);
        }
        let range = |([start, end], window): ([_; 2], &Window)| {
            let mut range = self.range(start?, end);
            range.ends.lateness = window.start.lateness().or_else(|| window.end.as_ref()?.lateness());
            range.ends.is_expired = window.state == WindowState::Expired;
            Some(range)
        };
        Ok(points.into_iter().zip(windows).filter_map(range).collect())
    }

    /// The `window` that was asked for as `name`, with its range.
    fn found(&mut self, window: Option<Window>, name: &str) -> Result<(Option<Window>, Range)> {
        let recording = self.recording.path().display().to_string();
        let window = window.ok_or_else(|| Error::NoSuchWindow { name: name.into(), recording })?;
        let range = self.of_windows(std::slice::from_ref(&window))?[0];
        Ok((Some(window), range))
    }

    /// The first sample whose wall clock is past `time`, or the number after the last.
    fn first_after(&self, time: WallTime) -> Result<Sequence> {
        let (mut low, mut high) = (self.span.first, self.span.last + 1);
        while low < high {
            let middle = low + high.since(low) / 2;
            match self.recording.samples(middle..).advance()? {
                Some((_, sample)) if sample.wall <= time => low = (sample.sequence + 1).min(high),
                _ => high = middle,
            }
        }
        Ok(low)
    }

    fn between_times(&self, Period { since, until }: Period) -> Result<Range> {
        let before = |time: WallTime| WallTime(time.0.saturating_sub(1));
        let first = since.map_or(Ok(self.span.first), |since| self.first_after(before(since)))?;
        let end = until.map_or(Ok(self.span.last + 1), |until| self.first_after(until))?;
        // Thinning leaves numbers that no sample has.
        let first = self.recording.samples(first..).advance()?.map_or(end, |(_, sample)| sample.sequence);
        if first + 1 >= end {
            return Err(Error::NoSuchTime);
        }
        Ok(self.range((Point::at(first), false), Some((Point::at(end - 1), false))))
    }

    fn between_tscs(&mut self, from: Option<Tsc>, to: Option<Tsc>) -> Result<Range> {
        let overlaps = |run: &&RunSpan| {
            from.is_none_or(|from| from < run.span.last_tsc) && to.is_none_or(|to| to > run.span.first_tsc)
        };
        let Some(&last) = self.runs.iter().rev().find(overlaps) else {
            let span = self.runs.last().map_or(self.span, |run| run.span);
            return Err(Error::NoSuchTsc { first: span.first_tsc, last: span.last_tsc });
        };
        let first = self.run_at(from.unwrap_or(Tsc(0)), last)?;
        let start = match from {
            Some(from) => self.tsc(first, from)?,
            None => (Point::at(first.span.first), false),
        };
        let end = match to {
            Some(to) if to <= last.span.last_tsc => self.tsc(last, to)?,
            _ => (Point::at(last.span.last), to.is_some()),
        };
        Ok(self.range(start, Some(end)))
    }
}

/// The part of a recording that a [`Selector`] picks.
#[derive(Clone, Debug)]
pub struct Selection {
    pub window: Option<Window>,
    pub scope: ScopeChoice,
    pub(crate) range: Range,
    is_whole: bool,
}

impl Selection {
    pub fn of(recording: &Recording, selector: &Selector) -> Result<Selection> {
        let mut locator = Locator::new(recording)?;
        let Span { first, last, .. } = locator.span;
        let samples = |from, to| locator.range((Point::at(from), false), Some((Point::at(to), false)));
        let (window, range) = match *selector {
            Selector::All => (None, samples(first, last)),
            Selector::Samples(from, to) if first <= from && from <= to && to <= last => {
                (None, samples(from, to))
            }
            Selector::Samples(from, to) => return Err(Error::NoSuchSamples { from, to, first, last }),
            Selector::Tsc { from, to } => (None, locator.between_tscs(from, to)?),
            Selector::Period(period) => (None, locator.between_times(period)?),
            Selector::Window(ref name) => locator.found(find_window(recording, name)?, name)?,
            Selector::WindowId(id) => locator.found(recording.window(id)?, &id.to_string())?,
        };
        Ok(Selection { window, scope: ScopeChoice::Own, range, is_whole: *selector == Selector::All })
    }

    /// The same time in another scope.
    pub fn in_scope(self, recording: &Recording, scope: ScopeChoice) -> Result<Selection> {
        if let ScopeChoice::Cpus(wanted) = &scope {
            let topology = &recording.header().topology;
            let of_node =
                || topology.cpus.iter().map(|cpu| cpu.id).chain(topology.unplaced.iter().copied()).collect();
            let own = self.window.as_ref().and_then(Window::cpus).unwrap_or_else(of_node);
            if own.0.is_disjoint(&wanted.0) {
                return Err(Error::NoSuchCpus { wanted: wanted.clone(), own });
            }
        }
        Ok(Selection { scope, ..self })
    }

    /// Whether its totals are its window's accounts, and not from the samples.
    pub fn is_of_accounts(&self) -> bool {
        self.scope == ScopeChoice::Own && self.window.as_ref().and_then(Scope::of_accounts).is_some()
    }

    /// The sequence numbers of the samples that enclose it.
    pub fn samples(&self) -> RangeInclusive<Sequence> {
        self.range.start.sequence..=self.range.end.ceiling()
    }

    /// The samples whose loss would change it. For a whole recording those include any beyond its ends.
    pub fn touched_samples(&self) -> RangeInclusive<Sequence> {
        let Ends { is_clipped, is_unfinished, .. } = self.range.ends;
        if self.is_whole || is_clipped || is_unfinished {
            Sequence(0)..=Sequence::MAX
        } else {
            self.samples()
        }
    }

    /// The windows that lie wholly within it.
    pub fn windows_within(&self, recording: &Recording) -> Result<Vec<Window>> {
        let own = self.range;
        self.windows_where(recording, |it| own.start <= it.start && it.end <= own.end)
    }

    /// The windows of the segments that it touches, each with whether it lies wholly within it.
    pub(crate) fn windows_near(&self, recording: &Recording) -> Result<Vec<(Window, bool)>> {
        let (own, windows) = (self.range, recording.windows_open_during(self.samples())?);
        let ranges = Locator::new(recording)?.of_windows(&windows)?;
        let is_within = |it: Range| own.start <= it.start && it.end <= own.end;
        Ok(windows.into_iter().zip(ranges.into_iter().map(is_within)).collect())
    }

    /// The windows that share some time with it.
    pub fn windows_overlapping(&self, recording: &Recording) -> Result<Vec<Window>> {
        let own = self.range;
        self.windows_where(recording, |it| it.start < own.end && own.start < it.end)
    }

    fn windows_where(&self, recording: &Recording, wanted: impl Fn(Range) -> bool) -> Result<Vec<Window>> {
        let mut windows = recording.windows_open_during(self.samples())?;
        let mut ranges = Locator::new(recording)?.of_windows(&windows)?.into_iter();
        windows.retain(|_| ranges.next().is_some_and(&wanted));
        for window in windows.iter_mut().filter(|window| window.end.is_none()) {
            if let Some(ended_later) = recording.window(window.id)? {
                *window = ended_later;
            }
        }
        Ok(windows)
    }
}

/// An id comes before a name, except that a job which is named by a number never gives way to a user's window.
fn find_window(recording: &Recording, name: &str) -> Result<Option<Window>> {
    if let Ok(id) = name.parse()
        && let Some(window) = recording.window(id)?
        && (recording.referee().is_admin(window.uid)
            || recording.namesakes(name)?.best() != Some(Standing::Job))
    {
        return Ok(Some(window));
    }
    Ok(recording.latest_window(name)?)
}
