//! The totals of windows, each in its own scope.

use std::{
    collections::{BTreeSet, HashMap},
    ops::RangeInclusive,
};

use hwtally_model::{Sequence, Window};
use hwtally_store::Recording;

use super::{
    Totals,
    narrow::{Narrower, Sight},
    pass::each_range,
    share::own_job,
    tenants::Tenancy,
};
use crate::{
    error::{Error, Result},
    scope::{Scope, ScopeChoice, ScopeKind},
    selection::{Locator, Point, Range, Selection},
};

impl Totals {
    pub fn of(recording: &Recording, selection: &Selection) -> Result<Totals> {
        Totals::by_stretches(recording, selection, 0, |_| {}, drop)
    }

    /// The totals of `selection`. In the same pass, `visit` gets those of up to `most` stretches of about equal length
    /// that make it up. A window's accounts have no stretches. Calls `progress` with each sample that it reaches.
    pub fn by_stretches(
        recording: &Recording,
        selection: &Selection,
        most: u64,
        progress: impl FnMut(Sequence),
        mut visit: impl FnMut(Totals),
    ) -> Result<Totals> {
        let (first, last) = selection.samples().into_inner();
        let step = last.since(first).div_ceil(most.max(1)).max(1);
        // A cut within an overview would have all its samples read, so it moves to the end if that is near.
        let overviews = if most > 0 { recording.overviews(first..=last)? } else { Vec::new() };
        let aligned = |cut: Sequence| {
            let around = overviews.get(overviews.partition_point(|span| span.last < cut));
            around
                .filter(|span| span.first < cut && span.last.since(span.first) <= 2 * step)
                .map_or(cut, |span| span.last)
        };
        let cuts = (1..most).map(|number| aligned(first + number.saturating_mul(step)));
        let cuts: BTreeSet<Sequence> = cuts.take_while(|&cut| cut < last).collect();
        let mut ranges = vec![selection.range];
        ranges.extend(
            selection
                .range
                .cut_at(cuts.into_iter())
                .into_iter()
                .filter(|_| most > 0 && !selection.is_of_accounts()),
        );
        let wanted: Vec<_> = ranges.into_iter().map(|range| (range, selection.window.as_ref())).collect();
        let mut whole = None;
        each_scoped(recording, &wanted, &selection.scope, progress, |position, totals| {
            match position {
                0 => whole = Some(totals),
                _ => visit(totals),
            }
            Ok::<_, Error>(())
        })?;
        Ok(whole.unwrap_or_else(|| Totals::new(recording.header().clone())))
    }
}

/// Gives `visit` the position and totals of each window, mostly in the order in which they end.
///
/// Only the totals of windows that span a sample together are in memory together, and samples that lie in
/// no window are passed over.
pub fn each_window<E: From<Error>>(
    recording: &Recording,
    windows: &[Window],
    scope: &ScopeChoice,
    visit: impl FnMut(usize, Totals) -> Result<(), E>,
) -> Result<(), E> {
    let ranges = Locator::new(recording)?.of_windows(windows)?;
    each_scoped(
        recording,
        &Vec::from_iter(ranges.into_iter().zip(windows.iter().map(Some))),
        scope,
        |_| {},
        visit,
    )
}

fn each_scoped<E: From<Error>>(
    recording: &Recording,
    wanted: &[(Range, Option<&Window>)],
    choice: &ScopeChoice,
    progress: impl FnMut(Sequence),
    mut visit: impl FnMut(usize, Totals) -> Result<(), E>,
) -> Result<(), E> {
    let scoped = wanted.iter().filter(|(_, window)| Scope::of(*window, choice).kind != ScopeKind::Node);
    let spans = scoped.map(|(range, _)| (range.start.sequence, range.end.ceiling()));
    let span = spans.reduce(|(first, last), (start, end)| (first.min(start), last.max(end)));
    let mut scoper = Scoper::over(recording, span.map(|(first, last)| first..=last), choice)?;

    // A range is cut wherever a job comes or goes, since shares change there.
    let (mut pieces, mut owners, mut unfinished) = (Vec::new(), Vec::new(), HashMap::new());
    for (position, &(range, window)) in wanted.iter().enumerate() {
        let own =
            window.filter(|_| *choice == ScopeChoice::Own).and_then(|it| Totals::of_accounts(recording, it));
        match (own, Scope::of(window, choice).kind) {
            (Some(own), _) => visit(position, own)?,
            (None, ScopeKind::Node) => pieces.push(range),
            (None, _) => {
                pieces.extend(range.cut_at(scoper.tenancy.changes(range.start.sequence, range.end.ceiling())))
            }
        }
        owners.resize(pieces.len(), position);
    }
    each_range(recording, &pieces, progress, |piece, mut totals| {
        let (position, (range, window)) = (owners[piece], wanted[owners[piece]]);
        let Some(mut sight) = scoper.keep_share(&mut totals, window, pieces[piece].start.sequence) else {
            return visit(position, totals);
        };
        if let Some((mut earlier, seen)) = unfinished.remove(&position) {
            let seen: Sight = seen;
            Totals::append(&mut earlier, &totals);
            sight.has_neighbours |= seen.has_neighbours;
            (totals, sight.has_own_sockets) = (earlier, sight.has_own_sockets && seen.has_own_sockets);
        }
        if owners.get(piece + 1) == Some(&position) {
            unfinished.insert(position, (totals, sight));
            return Ok(());
        }
        let is_whole_job = window.is_some_and(|it| Some(it.id) == sight.job) && range.is_of_whole_window;
        sight.has_peak = sight.job.is_some_and(|job| totals.has_peak_of(job, is_whole_job));
        visit(position, scoper.narrower.narrow(&totals, sight, window))
    })
}

/// Turns totals of the whole node into those of a scope.
pub struct Scoper<'a> {
    choice: &'a ScopeChoice,
    /// The selected window.
    window: Option<&'a Window>,
    tenancy: Tenancy,
    narrower: Narrower,
}

impl<'a> Scoper<'a> {
    /// For short stretches of `selection`, such as its intervals.
    pub fn new(recording: &Recording, selection: &'a Selection) -> Result<Scoper<'a>> {
        let is_scoped = Scope::of(selection.window.as_ref(), &selection.scope).kind != ScopeKind::Node;
        let scoper = Scoper::over(recording, is_scoped.then(|| selection.samples()), &selection.scope)?;
        Ok(Scoper { window: selection.window.as_ref(), ..scoper })
    }

    fn over(
        recording: &Recording,
        samples: Option<RangeInclusive<Sequence>>,
        choice: &'a ScopeChoice,
    ) -> Result<Self> {
        let tenancy = samples.map(|samples| Tenancy::during(recording, samples)).transpose()?;
        Ok(Scoper {
            choice,
            window: None,
            tenancy: tenancy.unwrap_or_default(),
            narrower: Narrower::default(),
        })
    }

    /// Whether a job came or went after one sample and before the other. No stretch may reach across that.
    pub fn has_change_between(&self, first: Sequence, last: Sequence) -> bool {
        self.tenancy.changes(first, last).next().is_some()
    }

    /// The part of `totals`, which begin at sample `first`, that is in the selected scope. `None` if all is.
    pub fn narrow(&mut self, totals: &Totals, first: Sequence) -> Option<Totals> {
        let window = self.window;
        let mut share = (Scope::of(window, self.choice).kind != ScopeKind::Node).then(|| totals.clone())?;
        let sight = self.keep_share(&mut share, window, first)?;
        Some(self.narrower.narrow(&share, sight, window))
    }

    fn keep_share(&self, totals: &mut Totals, window: Option<&Window>, first: Sequence) -> Option<Sight> {
        let scope = Some(Scope::of(window, self.choice)).filter(|scope| scope.kind != ScopeKind::Node)?;
        let (tenants, job) =
            (self.tenancy.after(first), own_job(&scope, window, *self.choice != ScopeChoice::Own));
        Some(Sight {
            has_own_sockets: totals.keep_share(&scope, window, job, &tenants),
            has_neighbours: window.is_some_and(|window| tenants.iter().any(|it| !it.is_job_of(window))),
            gpus: window.and_then(|window| window.labels.get(Window::GPUS).cloned()),
            has_peak: false,
            scope,
            job,
        })
    }
}

impl Range {
    /// Its parts between these rising samples, which lie within it.
    fn cut_at(self, samples: impl Iterator<Item = Sequence>) -> Vec<Range> {
        let mut parts = vec![self];
        for cut in samples.map(Point::at) {
            let last = parts.len() - 1;
            parts[last] = Range { end: cut, is_of_whole_window: false, ..parts[last] };
            parts.push(Range { start: cut, is_of_whole_window: false, ..self });
        }
        parts
    }
}
