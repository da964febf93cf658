//! The last moments before a sample, for the views that follow a recording.

use std::sync::Arc;

use hwtally_model::{Edge, Header, Sequence, Tsc, WallTime, Window, WindowState};
use hwtally_store::{Recording, RunSpan};
use serde::Serialize;
use wildmatch::WildMatch;

use super::{Dashboard, Panel, Topic};
use hwtally_query::{
    By, MetricRow, Metrics, Result, ScopeChoice, Selection, Selector, Totals, WindowRow, WindowRows,
    each_window, timestamp,
};
use hwtally_studies::job::{COMPARED, jobs_among};

/// The newest sample whose counts no later finding of a takeover can withdraw.
pub fn last_checked(recording: &Recording) -> Result<Option<Sequence>> {
    let Some(RunSpan { span, .. }) = recording.runs().pop() else { return Ok(None) };
    let mut samples = recording.samples(span.last..);
    Ok(samples.advance()?.map(|(_, last)| last.checked_through.clamp(span.first, span.last)))
}

/// The last sample that is at most `seconds` later than the sample `from`, in its run; `seconds` may be
/// negative. It is at least one sample away, if the recording has one there.
pub fn sample_after(recording: &Recording, from: Sequence, seconds: f64) -> Result<Sequence> {
    let (mut samples, Some(all)) = (recording.samples(from..), recording.span()) else { return Ok(from) };
    let Some((header, sample)) = samples.advance()? else { return Ok(from) };
    // The margin takes in a sample that came a little late, or early.
    let margin = (header.interval_ns as f64 / 4e9).min(seconds.abs() / 4.0);
    let (run, tsc) =
        (header.run, Tsc(sample.tsc.0.saturating_add_signed(((seconds + margin) * header.tsc_hz) as i64)));
    let first_of_run = recording.runs().iter().find(|it| it.id == run).map_or(from, |run| run.span.first);
    let found = samples.at_or_before(run, tsc)?.map_or(first_of_run, |(sequence, _)| sequence);
    let moved = if seconds < 0.0 { found.min(from - 1) } else { found.max(from + 1) };
    Ok(moved.clamp(all.first, all.last))
}

/// The totals of about `seconds` that end at the sample `last`.
pub fn totals_before(recording: &Recording, last: Sequence, seconds: f64) -> Result<Totals> {
    let first = sample_after(recording, last, -seconds)?.min(last);
    Totals::of(recording, &Selection::of(recording, &Selector::Samples(first, last))?)
}

/// The jobs that ran for all of about `seconds` before the sample `last`, each with its most telling metrics over
/// that time. They are the oldest few, so that a scraper's series stay bounded.
pub fn running_jobs(
    recording: &Recording,
    last: Sequence,
    seconds: f64,
) -> Result<Vec<(Window, Vec<MetricRow>)>> {
    const MOST_JOBS: usize = 64;
    let edge = |at: Sequence| -> Result<Option<Edge>> {
        let mut samples = recording.samples(at..);
        Ok(samples.advance()?.map(|(header, it)| Edge {
            tsc: it.tsc,
            wall: it.wall,
            sample: Some(it.sequence),
            run: header.run,
            delay: None,
        }))
    };
    let mut jobs = jobs_among(recording.windows_during(last..)?, recording.referee());
    jobs.retain(|job| job.end.is_none());
    let first =
        if jobs.is_empty() { None } else { edge(sample_after(recording, last, -seconds)?.min(last))? };
    let (Some(start), Some(end)) = (first, edge(last)?) else { return Ok(Vec::new()) };
    jobs.retain(|job| job.start.wall <= start.wall);
    let recent =
        |job| Window { start: start.clone(), end: Some(end.clone()), state: WindowState::Closed, ..job };
    let (jobs, mut found) = (Vec::from_iter(jobs.into_iter().take(MOST_JOBS).map(recent)), Vec::new());
    each_window(recording, &jobs, &ScopeChoice::Own, |at, totals| {
        let metrics = Metrics::new(totals.header(), By::Node).named(|name| COMPARED.contains(&name));
        found.push((jobs[at].clone(), metrics.evaluate(&totals)));
        Ok::<_, hwtally_query::Error>(())
    })?;
    Ok(found)
}

/// Every panel's readings over a short time, and the windows that were open at its end.
#[derive(Serialize)]
pub struct Snapshot {
    pub host: String,
    pub simulated: bool,
    pub sample: Sequence,
    pub time: String,
    /// `None` across a reboot.
    pub seconds: Option<f64>,
    pub panels: Vec<Panel>,
    /// Each with its `seconds` so far.
    pub windows: Vec<WindowRow>,
    #[serde(skip)]
    pub header: Arc<Header>,
    #[serde(skip)]
    pub wall: WallTime,
}

impl Snapshot {
    pub fn take(recording: &Recording, sample: Sequence, seconds: f64) -> Result<Snapshot> {
        Snapshot::of_matching(recording, sample, seconds, &[])
    }

    /// With any `patterns`, it has only the events and metrics that match one.
    pub fn of_matching(
        recording: &Recording,
        sample: Sequence,
        seconds: f64,
        patterns: &[String],
    ) -> Result<Snapshot> {
        let patterns: Vec<_> = patterns.iter().map(|it| WildMatch::new_case_insensitive(it)).collect();
        let matches = |name: &str| patterns.iter().any(|pattern| pattern.matches(name));
        let totals = totals_before(recording, sample, seconds)?;
        let header = totals.header().clone();
        let mut board = Dashboard::new(&totals, |_| usize::MAX, &matches, |_| true);
        board.read(&totals);
        let wanted = board.panels.into_iter().filter(|panel| patterns.is_empty() || matches(&panel.name));
        let (of_node, mut panels): (Vec<_>, Vec<_>) = wanted.partition(|panel| panel.topic == Topic::Node);
        for panel in panels.iter_mut().filter(|panel| panel.traces.iter().all(|trace| trace.socket.is_some()))
        {
            panel.node =
                of_node.iter().find(|it| it.is_node_of(panel)).map(|it| it.traces[0].reading.clone());
        }

        let (tsc, wall) =
            recording.samples(sample..).advance()?.map_or(Default::default(), |(_, it)| (it.tsc, it.wall));
        let is_past = |edge: &Edge| match edge.sample {
            Some(sequence) => sequence <= sample,
            None if edge.run == header.run => edge.tsc <= tsc,
            None => edge.wall <= wall,
        };
        let (mut rows, mut windows) = (WindowRows::new(recording), Vec::new());
        for mut window in recording.windows_during(sample..=sample)? {
            if is_past(&window.start) && !window.end.as_ref().is_some_and(is_past) {
                let whole = rows.row(&window)?;
                window.end = Some(Edge { tsc, wall, sample: Some(sample), run: header.run, delay: None });
                windows.push(WindowRow { seconds: rows.row(&window)?.seconds, ..whole });
            }
        }
        Ok(Snapshot {
            host: header.host.clone(),
            simulated: header.simulated.is_some(),
            sample,
            time: timestamp(wall),
            seconds: totals.seconds(),
            panels,
            windows,
            header,
            wall,
        })
    }
}
