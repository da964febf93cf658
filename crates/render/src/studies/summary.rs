//! What an ensemble shows, in plain words.

use std::collections::BTreeSet;

use hwtally_studies::ensemble::{Ensemble, Finding, Verdict};

use super::phrases::{count_of, listed, percent, set_apart};
use crate::terminal::quantity;

/// The most names in one sentence of the summary.
const NAMED: usize = 4;

pub fn sentences(ensemble: &Ensemble) -> Vec<String> {
    let apart = set_apart(&ensemble.set_apart);
    [
        Some(tail(ensemble)),
        Some(cause(ensemble)),
        accomplices(ensemble),
        disturbed(ensemble),
        nodes(ensemble),
        apart,
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn tail(ensemble: &Ensemble) -> String {
    let limit = percent(ensemble.slow_above);
    let Some(slowest) = ensemble.slow.first() else {
        return match ensemble.runs {
            ..3 => "Too few runs to tell a slow one from the rest. Repeat the run, as with `hwtally run --repeat 30`.".into(),
            _ => format!("No run is slow: none is more than {limit} over the median."),
        };
    };
    let slow = ensemble.slow.len();
    format!(
        "{slow} of {} runs ({}) {} slow: more than {limit} over the median. The slowest is {} over.",
        ensemble.runs,
        percent(slow as f64 / ensemble.runs as f64),
        if slow == 1 { "is" } else { "are" },
        percent(slowest.over)
    )
}

fn cause(ensemble: &Ensemble) -> String {
    let Some(first) = ensemble.suspects.first() else {
        let leans = ensemble.undecided.iter().any(|finding| finding.verdict == Verdict::Inconclusive);
        let tested = leans || !ensemble.ruled_out.is_empty();
        return match (tested, ensemble.undecided.is_empty()) {
            (false, true) => "No counter was measured, so no cause can be named.",
            _ if ensemble.undecided.iter().any(|finding| finding.verdict == Verdict::Estimated) => {
                "Found no cause, but estimated counts can hide one. Take exact edges, and events that fit the counters."
            }
            (false, false) => "Found no cause: the counters cover too few runs to test.",
            _ if ensemble.slow.is_empty() => {
                "Found nothing: no counter explains the differences in run time."
            }
            _ if leans => "Found no cause that stands out from chance. More runs may tell, or other events.",
            _ => "Found no cause: none of the recorded counters explains the slow runs. Try other events.",
        }
        .into();
    };
    let (event, evidence) = (&first.counter.event, evidence(first));
    match first.verdict {
        Verdict::Unconfirmed => {
            format!("The best lead is {event}: {evidence}. The slow runs are too few to rule out chance.")
        }
        Verdict::Symptom => format!("Found no cause, but the lost time shows in {event}: {evidence}."),
        _ => format!("The likeliest cause is {event}: {evidence}."),
    }
}

fn evidence(finding: &Finding) -> String {
    let (units, r) = (finding.counter.dimension.name(), finding.r.unwrap_or(0.0));
    match finding.slow.zip(finding.normal) {
        Some((slow, normal)) => {
            format!(
                "{} in slow runs, weighted by the time that each lost, against {} in the others (r = {r:.2})",
                quantity(slow, units),
                quantity(normal, units)
            )
        }
        None => format!("it {} as run time grows (r = {r:.2})", if r > 0.0 { "rises" } else { "falls" }),
    }
}

fn accomplices(ensemble: &Ensemble) -> Option<String> {
    let (first, others) = ensemble.suspects.split_first()?;
    let alike = others.iter().filter(|other| other.verdict == first.verdict);
    let names = listed(alike.map(|other| other.counter.event.as_str()), NAMED);
    (!names.is_empty()).then(|| format!("Also moving with run time: {names}."))
}

fn disturbed(ensemble: &Ensemble) -> Option<String> {
    let runs = ensemble.slow.iter().filter(|run| !run.disturbed_by.is_empty()).count();
    let events: BTreeSet<_> =
        ensemble.slow.iter().flat_map(|run| &run.disturbed_by).map(String::as_str).collect();
    (runs > 0).then(|| {
        let (runs, events) = (count_of(runs, "slow run"), listed(events, NAMED));
        format!("The OS was busy in {runs} ({events}); hardware counters are judged on the other runs.")
    })
}

fn nodes(ensemble: &Ensemble) -> Option<String> {
    let factors: Vec<_> = ensemble.nodes.iter().filter_map(|node| node.factor).collect();
    let (least, most) =
        (factors.iter().copied().reduce(f64::min)?, factors.iter().copied().reduce(f64::max)?);
    let slow = ensemble.nodes.iter().filter(|node| node.slow).map(|node| node.host.as_str());
    let verdict = match listed(slow, NAMED) {
        hosts if hosts.is_empty() => "No node is slow as a whole.".into(),
        hosts => format!("Slow as a whole: {hosts}."),
    };
    let span = percent(most / least - 1.0);
    (factors.len() > 1)
        .then(|| format!("Node medians differ by {span}; each run is judged against its own node. {verdict}"))
}
