//! Finds a job in a recording, and tells the attempts of a requeued job apart.

use std::collections::BTreeMap;

use hwtally_model::Window;
use hwtally_query::Error;
use hwtally_store::{Recording, Referee};

use super::JobPart;
use crate::findings::Rules;

/// The windows that are whole jobs, in order.
pub fn jobs_among(mut windows: Vec<Window>, referee: Referee) -> Vec<Window> {
    windows.retain(|it| referee.is_job(it));
    without_steps(windows)
}

/// A step begins while its job's window is open, and has a name of its own.
fn without_steps(mut windows: Vec<Window>) -> Vec<Window> {
    let mut latest = BTreeMap::<Option<String>, Window>::new();
    windows.retain(|window| {
        let id = window.labels.get(Window::JOB).cloned();
        let is_within = |job: &Window| {
            window.name != job.name && job.end.as_ref().is_none_or(|end| window.start.wall < end.wall)
        };
        let is_job = !latest.get(&id).is_some_and(is_within);
        latest.extend(is_job.then(|| (id, window.clone())));
        is_job
    });
    windows
}

/// A part for each time that the job with this id ran on the node of `recording`.
pub fn parts_of(recording: &Recording, id: &str, rules: &Rules) -> Result<Vec<JobPart>, Error> {
    let (mut windows, referee) = (recording.windows()?, recording.referee());
    windows.retain(|it| it.labels.get(Window::JOB).is_some_and(|job| job == id) && it.job_window().is_none());
    // Files that were copied no longer show who the daemon's user was.
    if windows.iter().any(|it| referee.is_job(it)) {
        windows.retain(|it| referee.is_job(it));
    }
    without_steps(windows).iter().map(|window| JobPart::of(recording, window, rules)).collect()
}

/// The parts of the last attempt, one for each host, and how many attempts there were.
pub(super) fn last(mut parts: Vec<JobPart>) -> (Vec<JobPart>, usize) {
    let restarts =
        |part: &JobPart| part.labels.get(Window::RESTART).and_then(|it| it.parse().ok()).unwrap_or(0usize);
    let most_restarts = parts.iter().map(restarts).max().unwrap_or(0);
    parts.retain(|part| restarts(part) == most_restarts);
    parts.sort_by_key(|part| part.start);
    // The same recording may have been named twice.
    let mut by_host = BTreeMap::<String, Vec<JobPart>>::new();
    parts.into_iter().for_each(|part| by_host.entry(part.host.clone()).or_default().push(part));
    by_host.values_mut().for_each(|parts| parts.dedup_by_key(|part| part.start));

    // Without a count of restarts, a host that ran the job twice shows where the last attempt begins. Clocks
    // may differ, so a start belongs to the attempt whose start it is nearer to.
    let between =
        |parts: &Vec<JobPart>| Some(parts.last_chunk::<2>()?.iter().map(|it| it.start.0 / 2).sum::<i64>());
    let boundary = by_host.values().filter_map(between).max();
    let (hosts, most_runs) = (by_host.len(), by_host.values().map(Vec::len).max().unwrap_or(0));
    let mut latest: Vec<JobPart> = by_host.into_values().filter_map(|mut parts| parts.pop()).collect();
    latest.sort_by_key(|part| std::cmp::Reverse(part.start));
    let stated = latest.first().and_then(JobPart::stated_nodes).filter(|&stated| stated > 0);
    match stated.filter(|&stated| stated <= latest.len()) {
        Some(stated) if most_runs < 2 || stated == 1 => latest.truncate(stated),
        _ => latest.retain(|part| boundary.is_none_or(|boundary| part.start.0 >= boundary)),
    }
    let attempts = most_runs.max(1 + usize::from(latest.len() < hosts));
    (latest, most_restarts.saturating_add(attempts))
}
