//! Finds the calls of DGEMM logs in recordings, by their TSC values.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
};

use hwtally_interop::dgemm_log::LoggedCall;
use hwtally_model::{Edge, RunId, Tsc, WallTime, Window, WindowId, WindowState};

use super::{
    error::ReadError,
    source::{Log, RunSource},
};
use crate::ensemble::table::{Apart, ListedRun, Run, RunOrigin, Runs};

/// The name of a logged call.
const NAME: &str = "dgemm";
/// A log whose TSC rate is further than this from a recording's comes from another node.
const RATE_TOLERANCE: f64 = 0.1;

/// The position of a path, and of a host's recording in it.
type RecordingPosition = (usize, usize);
/// `None` holds the calls that no recording covers.
type CallsByRecording = HashMap<Option<RecordingPosition>, Vec<ListedRun>>;

/// One unbroken spell of a recording.
struct RecordedRun {
    place: RecordingPosition,
    host: String,
    tsc_hz: f64,
    run: hwtally_store::RunSpan,
}

impl RecordedRun {
    fn covers(&self, call: &LoggedCall) -> bool {
        call.tsc.is_some_and(|(start, end)| {
            let rate = end.saturating_sub(start) as f64 / call.seconds;
            let inside = self.run.span.first_tsc <= Tsc(start) && end <= self.run.span.last_tsc.0;
            inside && (rate / self.tsc_hz - 1.0).abs() < RATE_TOLERANCE
        })
    }
}

/// `None` if there is no log among `paths`.
pub(super) fn calls_by_recording(
    paths: &[PathBuf],
    table: &mut Runs,
) -> Result<Option<CallsByRecording>, ReadError> {
    let (mut logs, mut spells) = (Vec::new(), Vec::new());
    for (position, path) in paths.iter().enumerate() {
        match RunSource::open(path)? {
            RunSource::Logs(found) => logs.extend(found),
            RunSource::Recordings(recordings) => {
                for (nth, recording) in recordings.iter().enumerate() {
                    let (place, header) = ((position, nth), recording.header());
                    let spell =
                        |run| RecordedRun { place, host: header.host.clone(), tsc_hz: header.tsc_hz, run };
                    spells.extend(recording.runs().into_iter().map(spell));
                }
            }
        }
    }
    if logs.is_empty() {
        return Ok(None);
    }
    let mut seen = HashSet::new();
    logs.retain(|log| seen.insert(log.path.canonicalize().ok()));
    let mut calls = CallsByRecording::new();
    for log in &logs {
        for (place, entry) in cut(log, &spells, paths)? {
            calls.entry(place).or_default().push(entry);
        }
    }
    let uncovered = calls.get(&None).into_iter().flatten().filter(|entry| entry.apart.is_none()).count();
    if spells.is_empty() {
        table.note(
            "Logs hold times alone. Add a recording of the node, and each call is cut from it by its TSC."
                .into(),
        );
    } else if uncovered > 0 {
        table.note(format!(
            "No recording covers the TSC values of {uncovered} calls, so they have times alone."
        ));
    }
    Ok(Some(calls))
}

/// Whether `host` stands in `path` as a word of its own.
fn names_host(path: &Path, host: &str) -> bool {
    let path = path.to_string_lossy();
    let is_word = |(at, _): (usize, &str)| {
        !path[..at].ends_with(char::is_alphanumeric)
            && !path[at + host.len()..].starts_with(char::is_alphanumeric)
    };
    path.match_indices(host).any(is_word)
}

fn cut(
    log: &Log,
    spells: &[RecordedRun],
    paths: &[PathBuf],
) -> Result<Vec<(Option<RecordingPosition>, ListedRun)>, ReadError> {
    let named: Vec<_> = spells.iter().filter(|spell| names_host(&log.path, &spell.host)).collect();
    let candidates = if named.is_empty() { spells.iter().collect() } else { named.clone() };
    let covering: Vec<_> =
        candidates.into_iter().filter(|spell| log.calls.iter().any(|call| spell.covers(call))).collect();
    let host = match covering.iter().chain(&named).next() {
        Some(spell) => spell.host.clone(),
        None => folder_name(&log.path),
    };
    let entry = |call: &LoggedCall| {
        let mut fitting = covering.iter().filter(|spell| spell.covers(call));
        let spell = fitting.next();
        if spell.is_some_and(|first| {
            first.host != host || fitting.any(|other| other.run.id != first.run.id || other.host != host)
        }) {
            let hosts: BTreeSet<_> = covering.iter().map(|spell| spell.host.as_str()).collect();
            let hosts = if hosts.len() > 1 {
                Vec::from_iter(hosts).join(" and ")
            } else {
                format!("two boots of {host}")
            };
            return Err(ReadError::Ambiguous { log: log.path.clone(), hosts });
        }
        let origin = spell.zip(call.tsc).map(|(spell, span)| RunOrigin {
            recording: paths[spell.place.0].clone(),
            window: window(spell.run.id, span),
        });
        let run = Run {
            host: host.clone(),
            id: call.trial,
            source: log.path.display().to_string(),
            name: NAME.into(),
            trial: call.trial,
            seconds: call.seconds,
            labels: call.order.map(|order| ("n".into(), order.to_string())).into_iter().collect(),
            values: [("gflops".into(), call.gflops)].into(),
            origin,
        };
        // The first call pays for setting up the library.
        Ok((
            spell.map(|spell| spell.place),
            ListedRun { run, apart: (call.trial == 0).then_some(Apart::Warmup), within_failed_run: false },
        ))
    };
    log.calls.iter().map(entry).collect()
}

/// A log does not say where it ran, so the logs of one folder are taken to be of one host.
fn folder_name(log: &Path) -> String {
    let log = log.canonicalize().unwrap_or_default();
    log.parent().and_then(Path::file_name).map_or("/".into(), |name| name.to_string_lossy().into())
}

fn window(run: RunId, (start, end): (u64, u64)) -> Window {
    let edge = |tsc| Edge { tsc, wall: WallTime(0), sample: None, run, delay: None };
    Window {
        accounts: None,
        id: WindowId(0),
        name: NAME.into(),
        uid: 0,
        state: WindowState::Closed,
        start: edge(Tsc(start)),
        end: Some(edge(Tsc(end))),
        labels: Default::default(),
        values: Default::default(),
    }
}
