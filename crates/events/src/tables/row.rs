//! The shape of the built-in tables.

use hwtally_model::{EventId, Unit};

use super::measures::measures;
use crate::{
    Encoding, Event, Model, Programmable, fields,
    identity::CounterConfig,
    layout,
    model_set::{self, ModelSet},
};

/// How some models count an event.
#[derive(Clone, Copy)]
pub(super) enum Code {
    /// A selector without its enable bit. On a core it counts in both modes unless it names one.
    Select(u64),
    /// The same, for an event that every core counter can count although others of its code cannot.
    SelectAnywhere(u64),
    /// A selector that the vendor has not published for these models.
    Unpublished(u64),
    /// A fixed counter, and the selector that counts the same.
    Fixed(u8, Option<u64>),
    /// Wherever the model's layout has it.
    FreeRunning,
    TopDown(u8),
    Software(u64),
    Hardware(u64),
    /// One of perf's generic cache events: from the low byte up, the cache, the operation, and 1 for a miss.
    Cache(u64),
    File,
}

pub(crate) struct Row {
    pub name: &'static str,
    pub unit: Unit,
    pub about: &'static str,
    codes: &'static [(ModelSet, Code)],
}

pub(super) const fn row(
    unit: Unit,
    name: &'static str,
    about: &'static str,
    codes: &'static [(ModelSet, Code)],
) -> Row {
    Row { name, unit, about, codes }
}

impl Row {
    fn code(&self, model: Option<Model>) -> Option<Code> {
        self.codes.iter().find(|&&(set, _)| model_set::has(set, model)).map(|&(_, code)| code)
    }

    /// How `model` counts it, if it does.
    pub(super) fn encoding(&self, model: Option<Model>) -> Option<Encoding> {
        let programmable = |selector| Some(fields::programmable(model?, self.unit, selector));
        Some(match self.code(model)? {
            Code::Select(selector) | Code::Unpublished(selector) => {
                Encoding::Programmable(programmable(selector)?)
            }
            Code::SelectAnywhere(selector) => {
                Encoding::Programmable(Programmable { counters: u32::MAX, ..programmable(selector)? })
            }
            Code::Fixed(counter, fallback) => {
                Encoding::Fixed { counter, fallback: fallback.and_then(programmable).map(|it| it.selector) }
            }
            Code::FreeRunning => {
                let exists = model.is_none_or(|model| layout::has_free_running(model, self.unit, self.name));
                exists.then_some(Encoding::FreeRunning)?
            }
            Code::TopDown(byte) => Encoding::TopDown(byte),
            Code::Hardware(config) => Encoding::Generic { kind: 0, config },
            Code::Software(config) => Encoding::Generic { kind: 1, config },
            Code::Cache(config) => Encoding::Generic { kind: 3, config },
            Code::File => Encoding::File,
        })
    }

    /// The event as `model` counts it, if it does, with this row's name as its standard name.
    pub(super) fn event(&self, model: Option<Model>) -> Option<Event> {
        let encoding = self.encoding(model)?;
        let id = match CounterConfig::of(self.unit, &encoding).zip(model) {
            Some((config, model)) => config.id(model),
            None => EventId::new(self.unit, self.name),
        };
        let caveat = matches!(self.code(model)?, Code::Unpublished(_))
            .then(|| "the encoding is that of other generations; none is published for this CPU".into());
        let (standard_name, (kind, quantity)) = (Some(self.name.into()), measures(self.unit, self.name));
        Some(Event {
            standard_name,
            kind,
            quantity,
            caveat,
            ..Event::new(self.unit, id, self.name, encoding)
        })
    }
}
