//! Findings as sentences, for the terminal and for pages.

use hwtally_query::Note;
use hwtally_studies::findings::{Assessment, Evidence, Finding, Unjudged};

use crate::terminal::quantity;

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

fn sentence(finding: &Finding) -> Note {
    let Finding { summary, evidence, advice, quality, reason, warning, during, at_stake, .. } = finding;
    let figure =
        |Evidence { metric, value, units, .. }: &Evidence| format!("{metric} {}", quantity(*value, units));
    let evidence = Vec::from_iter(evidence.iter().map(figure)).join(", ");
    let during =
        if *during < 0.95 { format!(" for {} of the time", percent(*during)) } else { String::new() };
    let doubt = reason.as_ref().map(|reason| format!("; {quality}: {reason:.200}")).unwrap_or_default();
    let stake = if *warning {
        format!(" About {} of the time is at stake.", percent(*at_stake))
    } else {
        String::new()
    };
    Note { quality: *quality, text: format!("{summary}{during} ({evidence}{doubt}).{stake} {advice}") }
}

/// Such as `scalar_code, compute_bound (--profile flops)`.
fn unjudged(kinds: &[Unjudged]) -> String {
    let mut kinds = Vec::from_iter(kinds);
    kinds.sort_by_key(|it| (it.profile.is_none(), &it.profile));
    let group = |alike: &[&Unjudged]| {
        let cure = alike[0]
            .profile
            .as_ref()
            .map_or("their metrics have no value here".into(), |name| format!("--profile {name}"));
        format!("{} ({cure})", Vec::from_iter(alike.iter().map(|it| it.kind.as_str())).join(", "))
    };
    Vec::from_iter(kinds.chunk_by(|a, b| a.profile == b.profile).map(group)).join("; ")
}

/// Nothing, if the run was too short to judge.
pub fn sentences(Assessment { findings, unjudged: kinds, judged, is_partial }: &Assessment) -> Vec<Note> {
    let mut notes: Vec<Note> = findings.iter().map(sentence).collect();
    let healthy = if *is_partial {
        "Nothing stands out on the nodes that left a record."
    } else {
        "Nothing stands out."
    };
    let healthy = (findings.is_empty() && *judged > 0).then(|| healthy.to_owned());
    let lacking = (!kinds.is_empty()).then(|| format!("Not judged: {}.", unjudged(kinds)));
    let last = Vec::from_iter(healthy.into_iter().chain(lacking)).join(" ");
    notes.extend((!last.is_empty()).then(|| last.into()));
    notes
}
