//! What a reader of a report should know, each thing said once.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use hwtally_model::{CpuList, Flag, GapCause, Header, Quality, Unit, Window, WindowState};
use hwtally_store::Recording;

use super::{note::Note, window::WindowRow};
use crate::{
    By, CounterRow, Group, Measured, MetricRow, Result, Rows, ScopeKind, Selection, Totals, measured::Cause,
};

/// How many things of one kind are named before the rest are only counted.
const NAMED: usize = 4;
/// The share of a window above which the cost of its marks gets a note.
const NOTICEABLE_MARKING: f64 = 0.05;

fn some_of(names: &[String]) -> String {
    match names.split_at_checked(NAMED) {
        Some((named, rest)) if rest.len() > 1 => format!("{} and {} more", named.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

pub fn on_selection(header: &Header, selection: &Selection, by: By) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(model) = &header.simulated {
        notes.push(format!("These counts are simulated ({model}): no hardware was measured."));
    }
    match selection.window.as_ref().map(|window| window.state) {
        Some(WindowState::Open) => notes.push("The window is still open: totals run to the last sample.".into()),
        Some(WindowState::Abandoned) => notes.push(
            "The window is unfinished: it was abandoned when its owner's connection dropped, and totals run to then."
                .into(),
        ),
        Some(WindowState::Closed | WindowState::Expired) | None => {}
    }
    notes.extend(by.shortfall(header).map(String::from));
    notes.extend(header.notes.iter().cloned());
    notes
}

/// Says so if the marks themselves took much of the window.
pub fn marking_note(window: &WindowRow) -> Option<String> {
    let (cost, seconds) = window.marking_seconds.zip(window.seconds)?;
    (cost > NOTICEABLE_MARKING * seconds && seconds > 0.0).then(|| {
        let share = (100.0 * cost / seconds).min(100.0);
        format!(
            "Marking took {:.0} µs, {share:.0}% of the window; bracket a longer piece of work.",
            cost * 1e6
        )
    })
}

/// Each sentence of a reason once, with the events that it touches; the worst and the widest first.
pub fn on_counters(totals: &Totals, of_node: &[(Measured, Group)]) -> Vec<Note> {
    let events = Vec::from_iter(of_node.iter().map(|(_, event)| event));
    let mut general = BTreeMap::new();
    let mut touched: BTreeMap<_, (usize, BTreeSet<usize>)> = BTreeMap::new();
    for (position, (measured, _)) in of_node.iter().enumerate() {
        for shortfall in measured.shortfalls() {
            let (cause, quality, text) = (shortfall.cause, shortfall.quality(), shortfall.text());
            if cause.touches_every_series() {
                general
                    .entry(text)
                    .and_modify(|best: &mut Quality| *best = quality.min(*best))
                    .or_insert(quality);
                continue;
            }
            let instances = measured.instances(shortfall);
            // Why a series is unavailable is told back end by back end, and events share some of the story.
            let parts = if cause == Cause::Flag(Flag::NOT_MEASURED) { usize::MAX } else { 1 };
            for sentence in text.trim_end_matches('.').splitn(parts, ". ") {
                let order = touched.len();
                let key = (quality, instances.clone(), sentence.to_owned());
                touched.entry(key).or_insert((order, BTreeSet::new())).1.insert(position);
            }
        }
    }
    let mut stories: BTreeMap<_, BTreeMap<usize, String>> = BTreeMap::new();
    for ((quality, instances, sentence), (order, some)) in touched {
        stories.entry((Reverse((quality, some.len())), some, instances)).or_default().insert(order, sentence);
    }
    let general =
        general.into_iter().map(|(text, quality)| Note::explaining(quality, "every counter", &text));
    let particular = stories.into_iter().map(|((Reverse((quality, _)), some, instances), sentences)| {
        let names = name_events(&Vec::from_iter(some.into_iter().map(|position| events[position])), &events);
        let place = instances.map(|instances| format!(" on {instances}")).unwrap_or_default();
        Note::explaining(quality, &(names + &place), &Vec::from_iter(sentences.into_values()).join(". "))
    });
    let offline = Some(totals.offline_cpus()).filter(|cpus| !cpus.0.is_empty());
    let offline = offline.map(|cpus| format!("Offline throughout, and so in no sum: CPU {cpus}.").into());
    general.chain(particular).chain(offline).collect()
}

/// Names a unit in the place of all its events.
fn name_events(some: &[&Group], all: &[&Group]) -> String {
    let count_of = |unit: Unit| all.iter().filter(|event| event.unit == unit).count();
    let (mut units, mut events) = (Vec::new(), Vec::new());
    for of_unit in some.chunk_by(|a, b| a.unit == b.unit) {
        match of_unit[0].unit {
            unit if of_unit.len() > 1 && of_unit.len() == count_of(unit) => units.push(unit.to_string()),
            _ => events.extend(of_unit.iter().map(|event| event.label.clone())),
        }
    }
    let units = (!units.is_empty()).then(|| format!("all {} events", units.join(", ")));
    let events = (!events.is_empty()).then(|| some_of(&events));
    units.into_iter().chain(events).collect::<Vec<_>>().join(" and ")
}

/// The reasons that are a metric's own, and why one that was asked for has no value.
pub fn on_metrics(header: &Header, rows: &[MetricRow], refused: &[(String, String)]) -> Vec<Note> {
    let mut names: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for row in rows.iter().filter(|row| row.socket.is_none() && row.index.is_none()) {
        let is_missed = row.value.is_none() && header.metrics.iter().any(|metric| metric.name == row.name);
        if let Some(reason) = row.reason.as_ref().filter(|_| row.is_own_reason || is_missed) {
            names.entry((row.quality, reason)).or_default().push(row.name.clone());
        }
    }
    for (name, reason) in refused {
        names.entry((Quality::Invalid, reason)).or_default().push(name.clone());
    }
    let note = |((quality, reason), names): ((Quality, &String), Vec<String>)| match quality {
        Quality::Invalid => Note { quality, text: format!("No value: {}: {reason}.", some_of(&names)) },
        _ => Note::explaining(quality, &some_of(&names), reason),
    };
    names.into_iter().map(note).collect()
}

pub fn on_gaps(recording: &Recording, selection: &Selection, totals: &Totals) -> Result<Vec<String>> {
    let Some((start, end)) = totals.extent() else { return Ok(Vec::new()) };
    let mut gaps = BTreeMap::new();
    for gap in recording.gaps(selection.samples())? {
        let ticks = gap.to_tsc.min(end.tsc).since(gap.from_tsc.max(start.tsc));
        let what = match gap.cause {
            GapCause::Paused => "Counting was paused",
            GapCause::NotWritten => "Samples could not be written",
            GapCause::Suspended => "The node was suspended",
            GapCause::Restarted => "Nothing was recording",
        };
        if ticks > 0 && totals.header().tsc_hz > 0.0 {
            gaps.entry(what).or_insert((0.0, gap.detail)).0 += ticks as f64 / totals.header().tsc_hz;
        }
    }
    let note = |(what, (seconds, detail)): (&str, (f64, String))| match detail.is_empty() {
        true => format!("{what} for {seconds:.3} s."),
        false => format!("{what} for {seconds:.3} s ({detail})."),
    };
    Ok(gaps.into_iter().map(note).collect())
}

/// Each reason why some counter of these tables has a value that is not `ok`, once.
pub fn notes_on_rows<'a>(whose: &str, tables: impl Iterator<Item = &'a Rows>) -> Vec<Note> {
    let mut events: BTreeMap<_, Vec<String>> = BTreeMap::new();
    let mut all = BTreeSet::new();
    for CounterRow { group, figure, reason } in
        tables.flat_map(|rows| &rows.counters).filter(|it| it.figure.value.is_some())
    {
        all.insert(&group.label);
        let Some(reason) = reason else { continue };
        let labels = events.entry((Reverse(figure.quality), reason)).or_default();
        labels.extend((!labels.contains(&group.label)).then(|| group.label.clone()));
    }
    let note = |((Reverse(quality), reason), labels): ((_, &String), Vec<String>)| {
        let names = if labels.len() == all.len() && labels.len() > 1 {
            "every counter".into()
        } else {
            some_of(&labels)
        };
        Note::explaining(quality, &format!("{names} of {whose}"), reason.trim_end_matches('.'))
    };
    events.into_iter().take(2 * NAMED).map(note).collect()
}

/// Names the other jobs that ran on a socket of the selected one, or that its numbers hold.
pub fn on_neighbours(recording: &Recording, selection: &Selection, totals: &Totals) -> Result<Vec<String>> {
    let is_of_job = |it: &&Window| it.labels.contains_key(Window::JOB) || it.cpus().is_some();
    let Some(own) = selection.window.as_ref().filter(is_of_job) else { return Ok(Vec::new()) };
    let (topology, scope, referee) = (&totals.header().topology, totals.scope(), recording.referee());
    let sockets_of = |cpus: Option<CpuList>| -> BTreeSet<u32> {
        let has = |cpu: u32| cpus.as_ref().is_none_or(|cpus| cpus.contains(cpu));
        topology.cpus.iter().filter(|cpu| has(cpu.id)).map(|cpu| cpu.socket).collect()
    };
    let (own_sockets, mut neighbours) = (sockets_of(scope.cpus.clone()), BTreeMap::<u32, Vec<String>>::new());
    let is_neighbour = |it: &Window| {
        let job = it.labels.get(Window::JOB);
        let is_own = it.id == own.id || job.is_some() && job == own.labels.get(Window::JOB);
        !is_own && (referee.is_job(it) || it.cpus().is_some() && it.job_window().is_none())
    };
    for other in selection.windows_overlapping(recording)?.into_iter().filter(is_neighbour) {
        let cpus = other.cpus().map_or("any CPU".into(), |cpus| format!("CPU {cpus}"));
        for &socket in own_sockets.intersection(&sockets_of(other.cpus())) {
            neighbours
                .entry(socket)
                .or_default()
                .push(format!("{} (window {}, {cpus})", other.name, other.id));
        }
    }
    let note = |(socket, jobs): (u32, Vec<String>)| {
        let effect = if scope.kind == ScopeKind::Node { ": its figures include that work" } else { "" };
        format!("Socket {socket} was shared with {}{effect}.", some_of(&jobs))
    };
    Ok(neighbours.into_iter().map(note).collect())
}

/// A sentence on the damage that has been met, if any.
pub fn damage_note(recording: &Recording) -> Option<String> {
    let damage = recording.damage();
    let more = if damage.len() > 1 { format!(", and {} more", damage.len() - 1) } else { String::new() };
    Some(format!("The recording is damaged ({}{more}); `hwtally verify` lists all damage.", damage.first()?))
}
