//! Every event that can be named on one machine.

mod cores;
mod portable;
mod row;
mod uncore;

use std::path::Path;

use hwtally_model::{CpuIdentity, MetricDefinition, Unit};
pub use portable::LEGACY_LABELS;
use row::Row;
pub(crate) use row::{Models, models};

use crate::{
    Encoding, Error, Event, Model,
    error::did_you_mean,
    metrics::{BUILTIN, Builtin},
    perfmon::Perfmon,
};

fn rows() -> impl Iterator<Item = &'static Row> {
    [cores::ROWS, uncore::ROWS, portable::ROWS].into_iter().flatten()
}

fn row_named(name: &str) -> Option<&'static Row> {
    rows().find(|row| row.name.eq_ignore_ascii_case(name))
}

/// The names that a formula must not read as subtractions.
pub(crate) fn hyphenated_names() -> impl Iterator<Item = &'static str> {
    let spellings = portable::SPELLINGS.iter().map(|&(other, _)| other);
    portable::ROWS.iter().map(|row| row.name).chain(spellings).filter(|name| name.contains('-'))
}

/// The built-in event, under its own name or an alias that it then keeps as its label.
pub(crate) fn builtin(name: &str, model: Option<Model>) -> Option<Event> {
    let spelling = portable::SPELLINGS.iter().find(|(other, _)| other.eq_ignore_ascii_case(name));
    let name = spelling.map_or(name, |&(_, usual)| usual);
    row_named(name).and_then(|row| row.on(model)).or_else(|| {
        let aliases = portable::GENERIC.iter().chain(LEGACY_LABELS);
        aliases.filter(|(alias, _)| alias.eq_ignore_ascii_case(name)).find_map(|&(alias, standard)| {
            let event = row_named(standard)?.on(model)?;
            Some(Event { name: alias.into(), standard_name: Some(event.name), ..event })
        })
    })
}

/// Why a name gives no event.
#[derive(Clone, Debug)]
pub(crate) enum Refusal {
    /// It is a good name, but for other CPUs.
    Absent(String),
    Wrong(String),
}

impl From<String> for Refusal {
    fn from(message: String) -> Self {
        Refusal::Wrong(message)
    }
}

impl From<Refusal> for Error {
    fn from((Refusal::Absent(message) | Refusal::Wrong(message)): Refusal) -> Self {
        Error(message)
    }
}

/// An event, as `hwtally events` lists it.
#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    /// The unit that counts it, in the vendor's word if hwtally has none.
    pub unit: String,
    pub about: String,
    pub source: &'static str,
    pub deprecated: bool,
    /// The event, or why it cannot be counted.
    pub event: Result<Event, String>,
}

impl Entry {
    fn of(event: Event, about: &str, source: &'static str) -> Entry {
        let (name, unit) = (event.name.clone(), event.unit.to_string());
        Entry { name, unit, about: about.into(), source, deprecated: false, event: Ok(event) }
    }
}

/// A metric, as `hwtally events` lists it.
#[derive(Clone, Debug)]
pub struct MetricEntry {
    pub name: String,
    pub units: String,
    pub about: String,
    pub source: &'static str,
    /// The names by which `--metric` takes it along with others.
    pub groups: Vec<String>,
    /// The formula for this CPU, or why there is none.
    pub formula: Result<String, String>,
}

/// The built-in tables for one CPU, what its kernel names, and what Intel's files add.
pub struct Catalog<'a> {
    pub(crate) model: Option<Model>,
    pub(crate) kernel: &'a [Event],
    pub(crate) files: Perfmon,
}

impl<'a> Catalog<'a> {
    pub fn new(
        cpu: &CpuIdentity,
        kernel_events: &'a [Event],
        event_files: Option<&Path>,
    ) -> Result<Self, Error> {
        let files = event_files.map(|folder| Perfmon::load(folder, cpu)).transpose()?.unwrap_or_default();
        Ok(Catalog { model: Model::identify(cpu), kernel: kernel_events, files })
    }

    /// The CPU, for messages.
    pub fn cpu_name(&self) -> &'static str {
        self.model.map_or("this CPU", Model::name)
    }

    /// The built-in events, the kernel's and those of the files. One name can be in several.
    pub fn entries(&self) -> Vec<Entry> {
        let built_in = rows().filter_map(|row| Some(Entry::of(row.on(self.model)?, row.about, "built-in")));
        let kernel = self.kernel.iter().map(|event| Entry::of(event.clone(), "", "kernel"));
        let published = self.files.events.values().map(|event| Entry {
            name: event.event_name.clone(),
            unit: event.unit_name(),
            about: event.brief_description.clone().unwrap_or_default(),
            source: "file",
            deprecated: event.is_deprecated(),
            event: event.encode(self.model),
        });
        built_in.chain(kernel).chain(published).collect()
    }

    pub fn metric_entries(&self) -> Vec<MetricEntry> {
        let built_in = BUILTIN.iter().map(|metric| MetricEntry {
            name: metric.name.into(),
            units: metric.units.into(),
            about: metric.about.into(),
            source: "built-in",
            groups: Vec::new(),
            formula: self
                .formula_for(metric)
                .map(|text| text.split_whitespace().collect::<Vec<_>>().join(" ")),
        });
        let published = self.files.metrics.iter().map(|metric| MetricEntry {
            name: metric.metric_name.clone(),
            units: metric.unit_of_measure.clone(),
            about: metric.brief_description.clone(),
            source: "file",
            groups: metric.groups().collect(),
            formula: metric.definition(&self.files).map(|MetricDefinition { formula, .. }| formula),
        });
        built_in.chain(published).collect()
    }

    /// The formula of a built-in metric whose events this CPU has, and can count at once.
    pub(crate) fn formula_for(&self, metric: &Builtin) -> Result<&'static str, String> {
        let is_known = |name: &String| self.find(name).is_some_and(|event| event.is_ok());
        let has_all =
            |text: &&str| crate::Formula::parse(text).is_ok_and(|it| it.events().iter().all(is_known));
        let found = metric.texts_that_fit_first().find(has_all);
        found.ok_or_else(|| {
            format!("hwtally knows no events that give {} on {}", metric.name, self.cpu_name())
        })
    }

    /// The event of this name, if there is one.
    pub(crate) fn find(&self, name: &str) -> Option<Result<Event, Refusal>> {
        let published = || {
            let encoded = self.files.event(name)?.encode(self.model);
            Some(encoded.map_err(|cause| format!("{name} cannot be counted: {cause}").into()))
        };
        let kernel =
            || self.kernel.iter().find(|event| event.name.eq_ignore_ascii_case(name)).cloned().map(Ok);
        builtin(name, self.model).map(Ok).or_else(published).or_else(kernel)
    }

    /// Why no event has this name. It searches far, so ask only when there is nothing else to try.
    pub(crate) fn unknown(&self, name: &str) -> Refusal {
        let cpu = self.cpu_name();
        let has_it = Model::ALL.into_iter().filter(|&model| builtin(name, Some(model)).is_some());
        let others: Vec<_> = has_it.map(Model::name).collect();
        if !others.is_empty() {
            let others = others.join(", ");
            let ours = rows().filter(|row| row.on(self.model).is_some()).map(|row| row.name);
            let same_end = ours.filter(|ours| ours.rsplit('.').next() == name.rsplit('.').next());
            let hint = did_you_mean(name, same_end);
            return Refusal::Absent(format!("{name} is an event of {others}, not of {cpu}{hint}"));
        }
        if builtin(name, None).is_some() {
            return Refusal::Absent(format!("{name} is a generic event that {cpu} does not have"));
        }
        if let Some(file) = self.files.other_cpu_with(name) {
            return Refusal::Absent(format!("{name} is an event of {}, not of {cpu}", file.display()));
        }
        let published = self.files.events.values().map(|event| event.event_name.as_str());
        let kernel = self.kernel.iter().map(|event| event.name.as_str());
        let hint = did_you_mean(name, rows().map(|row| row.name).chain(published).chain(kernel));
        let more =
            if self.files.events.is_empty() { ", and --event-files DIR adds all of Intel's" } else { "" };
        Refusal::Wrong(format!("there is no event {name}{hint} (`hwtally events` lists them{more})"))
    }

    /// The built-in event that `encoding` counts, so that metrics know it under any label.
    pub(crate) fn same_as(&self, unit: Unit, encoding: &Encoding) -> Option<Event> {
        let Encoding::Programmable(raw) = encoding else { return None };
        rows().filter(|row| row.unit == unit).filter_map(|row| row.on(self.model)).find(|known| {
            matches!(known.encoding, Encoding::Programmable(it) if (it.selector, it.extra) == (raw.selector, raw.extra))
        })
    }
}
