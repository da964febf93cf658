//! Every event that can be named on one machine.

mod cores;
mod portable;
mod row;
mod uncore;

use hwtally_model::{CpuIdentity, Unit};
pub use portable::LEGACY_LABELS;
use row::Row;
pub(crate) use row::{Models, models};

use crate::{Encoding, Error, Event, Model, error::did_you_mean};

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
fn builtin(name: &str, model: Option<Model>) -> Option<Event> {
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

/// One line of `hwtally events`.
#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    /// The unit that counts it, in the vendor's word if hwtally has none.
    pub unit: String,
    pub about: String,
    pub source: &'static str,
    /// The event, or why it cannot be counted.
    pub event: Result<Event, String>,
}

impl Entry {
    fn of(event: Event, about: &str, source: &'static str) -> Entry {
        let (name, unit) = (event.name.clone(), event.unit.to_string());
        Entry { name, unit, about: about.into(), source, event: Ok(event) }
    }
}

/// The built-in tables for one CPU, and what its kernel names.
pub struct Catalog<'a> {
    pub(crate) model: Option<Model>,
    pub(crate) kernel: &'a [Event],
}

impl<'a> Catalog<'a> {
    pub fn new(cpu: &CpuIdentity, kernel_events: &'a [Event]) -> Self {
        Catalog { model: Model::identify(cpu), kernel: kernel_events }
    }

    /// The CPU, for messages.
    pub fn cpu_name(&self) -> &'static str {
        self.model.map_or("this CPU", Model::name)
    }

    pub fn entries(&self) -> Vec<Entry> {
        let builtin = rows().filter_map(|row| Some(Entry::of(row.on(self.model)?, row.about, "built-in")));
        let kernel = self.kernel.iter().filter(|event| self::builtin(&event.name, self.model).is_none());
        builtin.chain(kernel.map(|event| Entry::of(event.clone(), "", "kernel"))).collect()
    }

    /// The event of this name, if there is one.
    pub(crate) fn find(&self, name: &str) -> Option<Result<Event, Refusal>> {
        let kernel = || self.kernel.iter().find(|event| event.name.eq_ignore_ascii_case(name)).cloned();
        builtin(name, self.model).or_else(kernel).map(Ok)
    }

    pub(crate) fn named(&self, name: &str) -> Result<Event, Refusal> {
        self.find(name).unwrap_or_else(|| Err(self.unknown(name)))
    }

    fn unknown(&self, name: &str) -> Refusal {
        let cpu = self.cpu_name();
        let has_it = Model::ALL.into_iter().filter(|&model| builtin(name, Some(model)).is_some());
        let others: Vec<_> = has_it.map(Model::name).collect();
        if !others.is_empty() {
            let others = others.join(", ");
            return Refusal::Absent(format!("{name} is an event of {others}, not of {cpu}"));
        }
        if builtin(name, None).is_some() {
            return Refusal::Absent(format!("{name} is a generic event that {cpu} does not have"));
        }
        let entries = self.entries();
        let known = entries.iter().map(|entry| entry.name.as_str()).chain(rows().map(|row| row.name));
        let hint = Some(did_you_mean(name, known)).filter(|hint| !hint.is_empty()).unwrap_or(".".into());
        Refusal::Wrong(format!(
            "there is no event {name}{hint} `hwtally events` lists them, and --event-files DIR adds all of Intel's"
        ))
    }

    /// The built-in event that `encoding` counts, so that metrics know it under any label.
    pub(crate) fn same_as(&self, unit: Unit, encoding: &Encoding) -> Option<Event> {
        let Encoding::Programmable(raw) = encoding else { return None };
        rows().filter(|row| row.unit == unit).filter_map(|row| row.on(self.model)).find(|known| {
            matches!(known.encoding, Encoding::Programmable(it) if (it.selector, it.extra) == (raw.selector, raw.extra))
        })
    }
}
