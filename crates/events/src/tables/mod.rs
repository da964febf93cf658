//! The built-in events, found by name or by what they count.

mod caches;
mod cores;
mod gpu;
mod measures;
mod node;
mod portable;
mod row;
mod uncore;

use hwtally_model::Unit;
pub use portable::LEGACY_LABELS;
use row::Row;
pub use uncore::EVICTION_WITNESS;

use crate::{
    Encoding, Event, Model, Programmable,
    encoding::BOTH_MODES,
    fields,
    identity::{BOX_FIXED, CounterConfig, FIRST_SHARE},
    layout::Layout,
};

pub(crate) fn rows() -> impl Iterator<Item = &'static Row> {
    [cores::ROWS, uncore::ROWS, portable::ROWS, node::ROWS, gpu::ROWS, caches::ROWS].into_iter().flatten()
}

/// The names that a formula must not read as subtractions.
pub(crate) fn hyphenated_names() -> impl Iterator<Item = &'static str> {
    let spellings = portable::SPELLINGS.iter().map(|&(other, _)| other);
    portable::ROWS
        .iter()
        .chain(caches::ROWS)
        .map(|row| row.name)
        .chain(spellings)
        .filter(|name| name.contains('-'))
}

/// The event of a row, if `model` has it. Of rows that count the same, the first gives the standard name.
pub(crate) fn event_of(row: &Row, model: Option<Model>) -> Option<Event> {
    let event = row.event(model)?;
    let first = model.and_then(|model| twins(model, event.unit, &event.encoding).next());
    Some(Event { standard_name: Some(first.unwrap_or(row).name.into()), ..event })
}

/// The built-in event, under its own name or an alias that it then keeps as its label.
pub(crate) fn named(name: &str, model: Option<Model>) -> Option<Event> {
    let of_row = |name: &str| event_of(rows().find(|row| row.name.eq_ignore_ascii_case(name))?, model);
    let spelling = portable::SPELLINGS.iter().find(|(other, _)| other.eq_ignore_ascii_case(name));
    let name = spelling.map_or(name, |&(_, usual)| usual);
    of_row(name).or_else(|| {
        let aliases = portable::GENERIC.iter().chain(LEGACY_LABELS);
        let mut aliases = aliases.filter(|(alias, _)| alias.eq_ignore_ascii_case(name));
        aliases.find_map(|&(alias, standard)| Some(Event { name: alias.into(), ..of_row(standard)? }))
    })
}

/// The tables' name for an event that the kernel names otherwise.
pub(crate) fn own_name(pmu: &str, name: &str) -> Option<&'static str> {
    portable::KERNEL_NAMES.iter().find(|&&(of, own, _)| of == pmu && own == name).map(|&(.., ours)| ours)
}

/// The rows that count what `encoding` does.
fn twins(model: Model, unit: Unit, encoding: &Encoding) -> impl Iterator<Item = &'static Row> + use<> {
    let config = CounterConfig::of(unit, encoding);
    let candidates = rows().filter(move |row| config.is_some() && row.unit == unit);
    candidates
        .filter(move |row| row.encoding(Some(model)).and_then(|own| CounterConfig::of(unit, &own)) == config)
}

/// The event with the counters that the tables allow it, which may be more than its code alone would get.
pub(crate) fn with_known_counters(model: Model, unit: Unit, raw: Programmable) -> Programmable {
    let mut known =
        twins(model, unit, &Encoding::Programmable(raw)).filter_map(|row| row.encoding(Some(model)));
    known.find_map(|it| if let Encoding::Programmable(it) = it { Some(it) } else { None }).unwrap_or(raw)
}

/// The event that a selector stands for, under `label`. Its standard name comes from the selector alone.
pub(crate) fn selected(model: Model, unit: Unit, label: &str, raw: Programmable) -> Result<Event, String> {
    let encoding = decode_pseudo_event(model, unit, raw)?;
    let config = CounterConfig::of(unit, &encoding).ok_or("it takes no counter")?;
    Ok(match twins(model, unit, &encoding).find_map(|row| row.event(Some(model))) {
        Some(known) => Event { name: label.into(), encoding, ..known },
        None => Event::new(unit, config.id(model), label, encoding),
    })
}

/// perf and Intel's files have codes for counters that take no selector. On a programmable counter those
/// would count nothing.
fn decode_pseudo_event(model: Model, unit: Unit, raw: Programmable) -> Result<Encoding, String> {
    let [code, umask, ..] = raw.selector.to_le_bytes();
    let no_such_counter = || format!("it is perf's code for a counter that {} does not have", model.name());
    match (unit, code, umask) {
        _ if model.is_amd() => Ok(Encoding::Programmable(raw)),
        (Unit::Core, 0, 1..) => {
            let is_meant = |encoding: &Encoding| match *encoding {
                Encoding::Fixed { counter, .. } => umask == counter + 1,
                Encoding::TopDown(byte) => umask == FIRST_SHARE | byte,
                _ => false,
            };
            let meant = cores::ROWS.iter().filter_map(|row| row.encoding(Some(model))).find(is_meant);
            match (meant.ok_or_else(no_such_counter)?, raw.selector & !0xFFFF) {
                (encoding, BOTH_MODES) => Ok(encoding),
                (Encoding::Fixed { fallback: Some(twin), .. }, flags) => {
                    Ok(Encoding::Programmable(fields::programmable(model, unit, twin & 0xFFFF | flags)))
                }
                _ => Err("it is perf's code for a fixed counter, which takes no other field or mode".into()),
            }
        }
        (Unit::Core, ..) => Ok(Encoding::Programmable(raw)),
        _ if raw.selector == BOX_FIXED => {
            let has_one =
                Layout::of(model).boxes(unit).is_some_and(|boxes| !boxes.registers.fixed.is_empty());
            has_one.then_some(Encoding::Fixed { counter: 0, fallback: None }).ok_or_else(no_such_counter)
        }
        (Unit::Iio | Unit::Imc, 0xFF, 0x10..) => {
            Err("it is perf's code for a free-running counter; `hwtally events freerun` lists those".into())
        }
        _ => Ok(Encoding::Programmable(raw)),
    }
}
