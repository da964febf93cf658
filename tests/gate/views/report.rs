//! `hwtally report`, for every window and grouping. The other outputs are compared with it.

use std::collections::BTreeMap;

use fastrand::Rng;
use hwtally_model::{Quality, Sequence, Window, WindowState};
use hwtally_query::{By, ScopeChoice, Selection, Selector, Totals};
use hwtally_store::Recording;
use serde::Deserialize;

use super::through_json;
use crate::{
    events::Event,
    history::Timing,
    judge::{Judge, Subject},
    row::{GROUPINGS, MetricRow, Row, close},
    truth::Span,
};

#[derive(Deserialize)]
pub struct Report {
    pub window: WindowRow,
    pub counters: Vec<Row>,
    pub metrics: Vec<MetricRow>,
}

#[derive(Deserialize)]
pub struct WindowRow {
    pub seconds: Option<f64>,
}

/// A window of the history, with its report for each of [`GROUPINGS`].
pub struct Reported {
    pub window: Window,
    pub span: Span,
    pub timing: Timing,
    reports: [Report; 5],
}

impl Reported {
    pub fn by(&self, by: By) -> &Report {
        &self.reports[GROUPINGS.iter().position(|&it| it == by).unwrap()]
    }
}

/// Of the whole node. Jobs' own scopes are judged apart.
pub fn read(recording: &Recording, selector: &Selector, by: By) -> Report {
    read_in(recording, selector, by, ScopeChoice::Node)
}

pub fn read_in(recording: &Recording, selector: &Selector, by: By, scope: ScopeChoice) -> Report {
    let selection = Selection::of(recording, selector).unwrap().in_scope(recording, scope).unwrap();
    let totals = Totals::of(recording, &selection).unwrap();
    through_json(&hwtally_query::Report::of_totals(recording, &selection, &totals, by).unwrap())
}

/// Overviews must change no word of a report.
pub fn check_overviews(recording: &Recording, judge: &mut Judge) {
    if recording.overviews(Sequence(0)..=Sequence::MAX).unwrap().is_empty() {
        return;
    }
    let mut of_samples = Recording::open(recording.path()).unwrap();
    of_samples.overviews_from = u64::MAX;
    let windows = recording.windows().unwrap().into_iter().map(|window| Selector::WindowId(window.id));
    for selector in windows.chain([Selector::All]) {
        let reports = [recording, &of_samples]
            .map(|it| hwtally_query::Report::new(it, &selector, By::Instance).unwrap());
        reports[0].counters.iter().for_each(|row| judge.coverage.note("overviews", row.figure.quality));
        let [quick, slow] = reports.map(|report| through_json::<serde_json::Value>(&report));
        assert_eq!(quick, slow, "overviews changed the report on {selector:?}");
    }
}

/// Reads a report and judges all its numbers.
pub fn judged(recording: &Recording, selector: &Selector, subject: Subject, judge: &mut Judge) -> Report {
    let report = read(recording, selector, subject.by);
    judge.rows(subject, &report.counters);
    judge.metrics(subject, &report.metrics);
    report
}

pub fn of_samples(recording: &Recording, [first, last]: [Sequence; 2], by: By, judge: &mut Judge) -> Report {
    let subject =
        Subject { view: "report", span: judge.truth.between(first, last), timing: Timing::Exact, by };
    judged(recording, &Selector::Samples(first, last), subject, judge)
}

pub fn check(recording: &Recording, judge: &mut Judge, rng: &mut Rng) -> Vec<Reported> {
    let samples: Vec<Sequence> = judge.truth.samples.keys().copied().collect();
    let whole = judge.truth.sampled_span();
    let by = rng.choice(GROUPINGS).unwrap();
    judged(
        recording,
        &Selector::All,
        Subject { view: "report", span: whole, timing: Timing::Exact, by },
        judge,
    );
    // Short ranges lie between the faults, where everything must be `ok`.
    for _ in 0..3 {
        let first = rng.usize(..samples.len());
        let last = (first + rng.usize(1..6)).min(samples.len() - 1);
        of_samples(recording, [samples[first], samples[last]], rng.choice(GROUPINGS).unwrap(), judge);
    }
    windows(recording, judge)
}

fn windows(recording: &Recording, judge: &mut Judge) -> Vec<Reported> {
    let (recorded, mut reported) = (recording.windows().unwrap(), Vec::new());
    for (id, bracket) in judge.truth.windows.clone() {
        let at = |moment| judge.truth.widened_to_samples(Span { from: moment, to: moment });
        let may_be_lost = |moment| judge.has_quota || judge.excuses.cover_everything(at(moment));
        let Some(window) = recorded.iter().find(|window| window.id == id) else {
            assert!(may_be_lost(bracket.from), "window {id} is not in the recording");
            continue;
        };
        // A window that is not closed may have any quality, and is judged on the time that it claims.
        let (to, timing) = match (bracket.to, window.state) {
            (Some(to), WindowState::Closed) => (to, bracket.timing),
            (to, state) => {
                assert!(to.is_none_or(may_be_lost), "window {id} was closed, but is {state:?}");
                let claimed = window.end.as_ref().and_then(|end| judge.truth.moment_at(end.tsc));
                (claimed.unwrap_or(judge.truth.now()).max(bracket.from), Timing::Late)
            }
        };
        let (span, selector) = (Span { from: bracket.from, to }, Selector::Window(id.to_string()));
        let reports = GROUPINGS
            .map(|by| judged(recording, &selector, Subject { view: "report", span, timing, by }, judge));
        if let Some(seconds) = reports[0].window.seconds.filter(|_| timing != Timing::Late) {
            let truth = judge.truth.seconds(span);
            assert!(close(seconds, truth), "window {id} lasted {truth} s, not {seconds} s");
        }
        for (report, by) in reports.iter().zip(GROUPINGS) {
            let what = format!("the rows of window {id} by {by:?}");
            assert_same_sums(&what, &reports[0].counters, &report.counters, span, judge);
        }
        reported.push(Reported { window: window.clone(), span, timing, reports });
    }
    reported
}

/// Cuts a range of TSC values in two, between samples or at one. The pieces must add up to the range.
pub fn check_split(recording: &Recording, by: By, judge: &mut Judge, rng: &mut Rng) {
    let whole = judge.truth.sampled_span();
    let clock = &judge.truth.clock;
    if whole.to - whole.from < 2 || !clock.is_sorted_by_key(|reading| reading.tsc) {
        return;
    }
    let middle = rng.usize(whole.from + 1..whole.to);
    let spans = [whole, Span { to: middle, ..whole }, Span { from: middle, ..whole }];
    let selector = |span: Span, judge: &Judge| {
        let [from, to] = [span.from, span.to].map(|moment| Some(judge.truth.clock[moment].tsc));
        Selector::Tsc { from, to }
    };
    // A piece that lies wholly between two runs is refused.
    let is_refused = |span| Selection::of(recording, &selector(span, judge)).is_err();
    if spans.into_iter().any(|span| is_refused(span) && judge.excuses.cover_everything(span)) {
        return;
    }
    let [all, mut pieces, second] = spans.map(|span| {
        let subject = Subject { view: "report", span, timing: Timing::Stamped, by };
        judged(recording, &selector(span, judge), subject, judge).counters
    });
    pieces.extend(second);
    if !judge.truth.meanings_vary(whole) {
        let is_unscaled = |row: &Row| judge.truth.is_plain_sum(&row.event, whole);
        let [all, pieces] = [all, pieces].map(|rows| Vec::from_iter(rows.into_iter().filter(is_unscaled)));
        assert_same_sums(
            &format!("the pieces on either side of moment {middle}"),
            &all,
            &pieces,
            whole,
            judge,
        );
    }
}

/// Asserts that each event adds up to the same in both sets of rows.
fn assert_same_sums(what: &str, whole: &[Row], parts: &[Row], span: Span, judge: &Judge) {
    let [whole, parts] = [whole, parts].map(|rows| {
        let mut sums = BTreeMap::new();
        for row in rows.iter().filter(|row| row.quality != Quality::Invalid) {
            *sums.entry(&row.event).or_insert(0.0) += row.value.unwrap();
        }
        sums.retain(|name, _| !Event::Temperature.names(judge.truth.chip()).contains(&name.as_str()));
        sums
    });
    for name in whole.keys().chain(parts.keys()) {
        let [whole, parts] = [&whole, &parts].map(|sums| sums.get(name).copied().unwrap_or(0.0));
        assert!(close(whole, parts), "{what} add up to {parts} {name}, not to {whole}, in {span:?}");
    }
}
