//! From recordings and logs to a table of runs. One path is open at a time, so there may be any number.

mod columns;
mod cut;
mod error;
mod source;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    path::PathBuf,
};

use hwtally_model::{Header, Tsc, Window, WindowState};
use hwtally_store::{Namesakes, Recording, Referee};

use super::table::{Apart, ListedRun, Run, RunOrigin, Runs, SetApart};
use columns::Columns;
pub(super) use columns::in_socket;
pub use error::ReadError;
use hwtally_query::{
    Edges, Enclosures, Period, ScopeChoice, WindowRows, damage_note, each_window, inherit_warmups,
};
use source::RunSource;
use wildmatch::WildMatch;

/// Which windows and series to read.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    pub window: Option<String>,
    pub labels: Vec<(String, String)>,
    pub socket: Option<u32>,
    /// Patterns for the metrics that get a column beside the events.
    pub metrics: Vec<String>,
    pub scope: ScopeChoice,
    /// When the windows began.
    pub period: Period,
}

impl Choice {
    fn admits(&self, run: &Run) -> bool {
        self.window.as_ref().is_none_or(|name| *name == run.name)
            && run.origin.as_ref().is_none_or(|origin| self.period.contains(origin.window.start.wall))
            && self.labels.iter().all(|(key, value)| run.labels.get(key) == Some(value))
    }

    /// Unless a name is chosen, picks that of the most good runs. Gives a note if there were others.
    pub fn narrow_to_one_name(&mut self, paths: &[PathBuf]) -> Result<Option<String>, ReadError> {
        if self.window.is_some() {
            return Ok(None);
        }
        let mut good_runs: BTreeMap<String, usize> = BTreeMap::new();
        for path in paths {
            let RunSource::Recordings(recordings) = RunSource::open(path)? else { return Ok(None) };
            for recording in &recordings {
                for ListedRun { run, apart, .. } in
                    entries(recording)?.into_iter().filter(|it| self.admits(&it.run))
                {
                    *good_runs.entry(run.name).or_default() += usize::from(apart.is_none());
                }
            }
        }
        self.window = good_runs.iter().rev().max_by_key(|&(_, runs)| runs).map(|(name, _)| name.clone());
        let others = some_of(good_runs.keys().filter(|&name| Some(name) != self.window.as_ref()));
        Ok((!others.is_empty())
            .then(|| format!("Windows of other names are left out; --window picks one: {others}.")))
    }

    fn describe(&self) -> String {
        let name = self.window.iter().map(|name| format!("the name {name}"));
        let labels = self.labels.iter().map(|(key, value)| format!("the label {key}={value}"));
        let period = (self.period != Period::default()).then(|| "a start in that time".to_owned());
        name.chain(labels).chain(period).collect::<Vec<_>>().join(" and ")
    }
}

/// The first few of `names`.
fn some_of<'a>(mut names: impl Iterator<Item = &'a String>) -> String {
    let first: Vec<_> = names.by_ref().take(8).map(String::as_str).collect();
    format!("{}{}", first.join(", "), if names.next().is_some() { ", ..." } else { "" })
}

fn entries(recording: &Recording) -> Result<Vec<ListedRun>, ReadError> {
    let (mut rows, mut seen) = (WindowRows::new(recording), HashMap::<String, u64>::new());
    let mut windows = recording.windows()?;
    let [warmups, failures] = [Window::WARMUP, Window::FAILED].map(|it| Enclosures::labelled(it, &windows));
    windows.retain(|window| !window.is_part());
    inherit_warmups(&mut windows, &warmups);
    let entry = |mut window: Window| {
        let within_failed_run = failures.hold(&window);
        let row = rows.row(&window)?;
        let seconds = row.seconds.unwrap_or(0.0);
        let reasons = [
            (window.labels.contains_key(Window::FAILED), Apart::Failed),
            (window.labels.contains_key(Window::WARMUP), Apart::Warmup),
            (window.state != WindowState::Closed, Apart::Unfinished),
            (!seconds.is_normal(), Apart::Untimed),
            (row.edges == Edges::Late, Apart::Late),
        ];
        let earlier = *seen.entry(window.name.clone()).and_modify(|seen| *seen += 1).or_insert(0);
        let run = Run {
            host: recording.header().host.clone(),
            id: window.id.0,
            source: recording.path().display().to_string(),
            name: std::mem::take(&mut window.name),
            trial: window.labels.get(Window::TRIAL).and_then(|trial| trial.parse().ok()).unwrap_or(earlier),
            seconds,
            labels: window.labels.clone(),
            values: std::mem::take(&mut window.values),
            origin: Some(RunOrigin { recording: recording.path().into(), window }),
        };
        let apart = reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason));
        Ok(ListedRun { run, apart, within_failed_run })
    };
    windows.into_iter().map(entry).collect()
}

struct RunReader<'a> {
    choice: &'a Choice,
    table: Runs,
    /// Every window name, chosen or not.
    names: BTreeSet<String>,
    /// The host, id and start of each window so far.
    seen: HashSet<(String, u64, Tsc)>,
    /// The users of each name whose windows were taken so far.
    namesakes: BTreeMap<String, Namesakes>,
    /// Some series is on the chosen socket.
    has_socket: bool,
}

impl Runs {
    /// With logs among `paths`, their calls are the runs, and the recordings only give them counts.
    /// `progress` is told the share that is done.
    pub fn read(
        paths: &[PathBuf],
        choice: &Choice,
        mut progress: impl FnMut(f64),
    ) -> Result<Runs, ReadError> {
        let mut reader = RunReader {
            choice,
            table: Runs::default(),
            names: Default::default(),
            seen: HashSet::new(),
            namesakes: BTreeMap::new(),
            has_socket: false,
        };
        let mut calls = cut::calls_by_recording(paths, &mut reader.table)?;
        for (done, path) in paths.iter().enumerate() {
            let RunSource::Recordings(recordings) = RunSource::open(path)? else { continue };
            for (nth, recording) in recordings.iter().enumerate() {
                let entries = match &mut calls {
                    Some(calls) => calls.remove(&Some((done, nth))).unwrap_or_default(),
                    None => reader.without_strangers(entries(recording)?, recording.referee()),
                };
                let overall = |share| {
                    (done as f64 + (nth as f64 + share) / recordings.len() as f64) / paths.len() as f64
                };
                reader.count(recording, entries, |share| progress(overall(share)))?;
            }
        }
        for run in reader.admit(calls.and_then(|mut calls| calls.remove(&None)).unwrap_or_default()) {
            reader.table.push(run, []);
        }
        reader.finish()
    }

    /// What became of the windows of a table that has no runs.
    pub fn why_empty(&self) -> String {
        format!("there are only {}", SetApart::in_words(&self.set_apart))
    }
}

impl RunReader<'_> {
    /// Leaves out the chosen windows whose name belongs to another user.
    fn without_strangers(&mut self, mut entries: Vec<ListedRun>, referee: Referee) -> Vec<ListedRun> {
        let choice = self.choice;
        let claim = |run: &Run| {
            let window = &run.origin.as_ref().filter(|_| choice.admits(run))?.window;
            Some((window.uid, referee.standing(window.uid, &run.labels), window.id))
        };
        let mut here: BTreeMap<String, Namesakes> = BTreeMap::new();
        for ListedRun { run, .. } in &entries {
            if let Some((uid, standing, id)) = claim(run) {
                here.entry(run.name.clone()).or_default().note(uid, standing, id);
            }
        }
        entries.retain(|ListedRun { run, .. }| {
            let Some((uid, standing, id)) = claim(run) else { return true };
            let is_owner = here[&run.name].is_owner(uid);
            if is_owner {
                self.namesakes.entry(run.name.clone()).or_default().note(uid, standing, id);
            } else {
                self.table.note("Windows that other users gave the same name are left out.".into());
            }
            is_owner
        });
        entries
    }

    /// The chosen runs that count. The other chosen ones are set apart.
    fn admit(&mut self, entries: Vec<ListedRun>) -> Vec<Run> {
        let mut runs = Vec::new();
        for ListedRun { run, apart, within_failed_run } in entries {
            self.names.insert(run.name.clone());
            if !self.choice.admits(&run) {
                continue;
            }
            let start = run.origin.as_ref().map(|origin| origin.window.start.tsc);
            if start.is_some_and(|tsc| !self.seen.insert((run.host.clone(), run.id, tsc))) {
                self.table.note("Windows that were given more than once count once.".into());
            } else if let Some(reason) = apart {
                let is_abandoned =
                    run.origin.as_ref().is_some_and(|it| it.window.state == WindowState::Abandoned);
                let has_crashed = reason == Apart::Failed || is_abandoned;
                self.table.set_apart.push(SetApart {
                    reason,
                    host: run.host,
                    id: run.id,
                    name: run.name,
                    has_crashed,
                });
            } else {
                if within_failed_run {
                    self.table.note("Some windows lie within runs that later failed; they count.".into());
                }
                runs.push(run);
            }
        }
        runs
    }

    fn count(
        &mut self,
        recording: &Recording,
        entries: Vec<ListedRun>,
        mut progress: impl FnMut(f64),
    ) -> Result<(), ReadError> {
        let mut runs = self.admit(entries);
        let windows: Vec<_> =
            runs.iter().filter_map(|run| Some(run.origin.as_ref()?.window.clone())).collect();
        if windows.is_empty() {
            self.describe(recording.header());
            return Ok(());
        }
        let (mut columns, mut done) = (None, 0.0);
        each_window(recording, &windows, &self.choice.scope, |position, totals| {
            let columns = match columns.take().filter(|columns: &Columns| columns.fit(&totals)) {
                Some(fitting) => columns.insert(fitting),
                None => {
                    self.describe(totals.header());
                    columns.insert(Columns::new(
                        &totals,
                        self.choice.socket,
                        &self.choice.metrics,
                        &mut self.table,
                    ))
                }
            };
            self.table.push(std::mem::take(&mut runs[position]), columns.readings(&totals));
            done += 1.0;
            progress(done / windows.len() as f64);
            Ok::<_, ReadError>(())
        })?;
        self.table.notes.extend(damage_note(recording));
        self.table.has_holes |= !recording.damage_within(..).is_empty();
        Ok(())
    }

    fn describe(&mut self, header: &Header) {
        let own = [
            ("host", header.host.clone()),
            ("cpu", header.cpu.brand.clone()),
            ("cpus", header.topology.cpus.len().to_string()),
            ("profile", header.profile.clone()),
            ("interval_ns", header.interval_ns.to_string()),
        ];
        let simulated = header.simulated.clone().map(|node| ("simulated", node));
        let own = own.into_iter().chain(simulated).map(|(key, value)| (key.to_owned(), value));
        for (key, value) in own.chain(header.environment.clone()) {
            self.table.environment.entry(key).or_default().insert(value);
        }
        self.has_socket |= header.series.iter().any(|series| series.place.socket == self.choice.socket);
        self.table.simulated |= header.simulated.is_some();
        header.notes.iter().for_each(|note| self.table.note(note.clone()));
    }

    fn finish(self) -> Result<Runs, ReadError> {
        if self.names.is_empty() {
            return Err(ReadError::NoWindows);
        }
        if self.table.runs.is_empty() && self.table.set_apart.is_empty() {
            return Err(ReadError::NoMatch {
                wanted: self.choice.describe(),
                names: some_of(self.names.iter()),
            });
        }
        if let Some((name, _)) = self.namesakes.iter().find(|(_, users)| users.is_contested()) {
            return Err(ReadError::SharedName(name.clone()));
        }
        let is_given = |pattern: &&String| {
            let pattern = WildMatch::new_case_insensitive(pattern);
            self.table.columns.iter().any(|column| pattern.matches(&column.counter.event))
        };
        if let Some(pattern) =
            self.choice.metrics.iter().find(|it| *it != "*" && !self.table.runs.is_empty() && !is_given(it))
        {
            return Err(ReadError::NoSuchMetric(pattern.clone()));
        }
        if let Some(socket) = self.choice.socket.filter(|_| !self.has_socket) {
            return Err(ReadError::NoSuchSocket(socket));
        }
        Ok(self.table)
    }
}
