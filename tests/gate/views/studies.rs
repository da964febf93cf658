//! `hwtally ensemble` and `hwtally compare`. They use a window's total just when its report calls it `ok` or
//! `estimated`, and they say so when it is an estimate.

use std::{collections::BTreeMap, path::Path};

use fastrand::Rng;
use hwtally_model::{Labels, Quality};
use hwtally_query::By;
use hwtally_studies::{
    compare::Comparison,
    ensemble::{Choice, Ensemble, Runs, Settings},
};
use serde::Deserialize;

use super::{report::Reported, through_json};
use crate::{
    events::Event,
    history::Timing,
    judge::Judge,
    play::{NUMBER, WORK},
    row::{Row, both, close},
    truth::Truth,
};

#[derive(Deserialize)]
struct Compared {
    windows: Vec<Group>,
    notes: Vec<String>,
}

#[derive(Deserialize)]
struct Group {
    labels: Labels,
    energy: BTreeMap<String, Ratio>,
    counters: Vec<Ratio>,
}

#[derive(Debug, Deserialize)]
struct Ratio {
    #[serde(default)]
    event: String,
    event_id: Option<String>,
    a: Option<f64>,
    b: Option<f64>,
}

#[derive(Deserialize)]
struct Studied {
    runs: usize,
    suspects: Vec<Finding>,
    ruled_out: Vec<Finding>,
    undecided: Vec<Finding>,
}

#[derive(Debug, Deserialize)]
struct Finding {
    event_id: Option<String>,
    runs: usize,
    normal: Option<f64>,
}

/// The rows of a window that a study should use, by event.
fn usable<'a>(reported: &'a Reported, socket: Option<u32>, truth: &Truth) -> BTreeMap<Event, &'a Row> {
    let rows = reported.by(if socket.is_some() { By::Socket } else { By::Node }).counters.iter();
    let rows = rows
        .filter(|row| row.quality <= Quality::Estimated && (row.socket.is_none() || row.socket == socket));
    rows.filter_map(|row| Some((truth.meanings(&row.event, reported.span).pop_first()?, row))).collect()
}

pub fn check(path: &Path, windows: &[Reported], judge: &mut Judge, rng: &mut Rng) {
    let is_run = |it: &&Reported| {
        // A window that is not closed, or was closed late, is no run.
        it.timing != Timing::Late && it.by(By::Node).window.seconds.is_some_and(|time| time > 0.0)
    };
    let runs: Vec<&Reported> = windows.iter().filter(is_run).collect();
    if runs.is_empty() {
        return;
    }
    let socket = (rng.u32(..3) == 0).then_some(0);
    let choice = Choice {
        window: Some(WORK.into()),
        socket,
        scope: hwtally_query::ScopeChoice::Node,
        ..Choice::default()
    };
    let table = Runs::read(&[path.to_owned()], &choice, |_| {}).unwrap();
    let truth = &judge.truth;
    let expected: Vec<_> = runs.iter().map(|run| usable(run, socket, truth)).collect();
    let events: Vec<Event> = truth.spells[0].amounts.keys().copied().collect();
    // Studies match events by id, so that labels neither join runs nor keep them apart.
    let rows = runs.iter().flat_map(|run| run.by(By::Node).counters.iter().map(|row| (row, run.span)));
    let meanings: BTreeMap<_, _> = rows
        .map(|(row, span)| (&row.event_id, truth.meanings(&row.event, span)))
        .filter(|(_, meanings)| meanings.len() == 1)
        .collect();
    let is_of = |id: &Option<String>, event: Event| meanings.get(id).is_some_and(|it| it.contains(&event));
    let mut judged = Vec::new();

    let compared: Compared = through_json(&Comparison::of(&table, &table, &[], &[NUMBER.into()]));
    for (run, expected) in runs.iter().zip(&expected) {
        let is_its = |group: &&Group| group.labels.get(NUMBER) == run.window.labels.get(NUMBER);
        let group = compared.windows.iter().find(is_its);
        let group = group.unwrap_or_else(|| panic!("compare leaves out window {}", run.window.id));
        for &event in &events {
            let mut named = group.counters.iter().filter(|it| is_of(&it.event_id, event) && it.a.is_some());
            let ratio =
                if event == Event::Energy { group.energy.get("package_energy") } else { named.next() };
            let (row, (a, b)) = (expected.get(&event), ratio.map_or((None, None), |it| (it.a, it.b)));
            assert!(
                a == b && both(a, row.and_then(|row| row.value), close),
                "on socket {socket:?}, compare has {ratio:?} for {event:?} of window {}, and its report {row:?}",
                run.window.id
            );
            let quality = row.map_or(Quality::Partial, |row| row.quality);
            let name = ratio.filter(|_| event != Event::Energy).map_or("PKG_ENERGY", |it| &it.event);
            let tells = |note: &String| note.contains("estimate") && note.contains(name);
            assert!(
                quality != Quality::Estimated || compared.notes.iter().any(tells),
                "compare hides {row:?}"
            );
            judged.push(("compare", quality));
        }
    }

    // With no slow run, a finding gives the mean of all that it used.
    let studied: Studied =
        through_json(&Ensemble::of(&table, &Settings { slow: 1e9, by: Vec::new() }).unwrap());
    assert_eq!(studied.runs, runs.len(), "ensemble takes other windows than the closed ones");
    let findings = || studied.suspects.iter().chain(&studied.ruled_out).chain(&studied.undecided);
    for &event in &events {
        let values: Vec<f64> = expected.iter().filter_map(|rows| rows.get(&event)?.value).collect();
        let mean = (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64);
        let finding = findings().find(|finding| is_of(&finding.event_id, event) && finding.runs > 0);
        assert!(
            finding.map_or(0, |it| it.runs) == values.len()
                && both(finding.and_then(|it| it.normal), mean, close),
            "on socket {socket:?}, ensemble has {finding:?} for {event:?}, and the reports {values:?}"
        );
        judged.push(("ensemble", if values.len() == runs.len() { Quality::Ok } else { Quality::Partial }));
    }
    judged.into_iter().for_each(|(view, quality)| judge.coverage.note(view, quality));
}
