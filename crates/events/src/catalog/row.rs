//! The shape of the built-in tables.

use hwtally_model::Unit;

use crate::{Encoding, Event, Model, Programmable, fields, layout};

/// A set of CPU models: bit n stands for `Model::ALL[n]`.
pub(crate) type Models = u16;

pub(crate) mod models {
    use super::{Model, Models};

    const fn only(model: Model) -> Models {
        1 << model as u16
    }

    /// With Cascade Lake.
    pub const SKX: Models = only(Model::SkylakeSp) | only(Model::CascadeLake);
    pub const ICX: Models = only(Model::IceLakeSp);
    /// With Emerald Rapids.
    pub const SPR: Models = only(Model::SapphireRapids) | only(Model::EmeraldRapids);
    pub const GNR: Models = only(Model::GraniteRapids);
    pub const INTEL: Models = SKX | ICX | SPR | GNR;
    pub const ZEN2: Models = only(Model::Zen2);
    pub const ZEN3: Models = only(Model::Zen3);
    pub const ZEN4: Models = only(Model::Zen4);
    pub const ZEN5: Models = only(Model::Zen5);
    pub const AMD: Models = ZEN2 | ZEN3 | ZEN4 | ZEN5;
    /// Any CPU without tables.
    pub const OTHER: Models = 1 << Model::ALL.len();
    pub const ANY: Models = INTEL | AMD | OTHER;

    pub fn has(models: Models, model: Option<Model>) -> bool {
        models & model.map_or(OTHER, only) != 0
    }
}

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
    File,
}

pub(super) struct Row {
    pub name: &'static str,
    pub unit: Unit,
    pub about: &'static str,
    pub codes: &'static [(Models, Code)],
}

pub(super) const fn row(
    unit: Unit,
    name: &'static str,
    about: &'static str,
    codes: &'static [(Models, Code)],
) -> Row {
    Row { name, unit, about, codes }
}

impl Row {
    /// The event as `model` counts it, if it does.
    pub fn on(&self, model: Option<Model>) -> Option<Event> {
        let &(_, code) = self.codes.iter().find(|&&(set, _)| models::has(set, model))?;
        let programmable = |selector| Some(fields::programmable(model?, self.unit, selector));
        let encoding = match code {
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
            Code::File => Encoding::File,
        };
        let caveat = matches!(code, Code::Unpublished(_))
            .then(|| "the encoding is that of other generations; none is published for this CPU".into());
        Some(Event { unit: self.unit, name: self.name.into(), standard_name: None, encoding, caveat })
    }
}
