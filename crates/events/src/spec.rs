//! Events as users write them: `NAME`, `NAME:k`, `unit/event=0x3d,umask=2,name=LABEL/` or `r01c2`.

use hwtally_model::Unit;

use crate::{
    Catalog, Encoding, Error, Event, Programmable,
    catalog::Refusal,
    draft::{Draft, as_programmable},
    fields::{KERNEL, USER},
};

const MAX_BYTES: usize = 512;

/// The kernel's names for our units, where they differ by more than `uncore_` or `amd_` in front.
const PMU_NAMES: [(&str, Unit); 3] = [("cpu", Unit::Core), ("cpu_core", Unit::Core), ("msr", Unit::Core)];

/// The events of a comma-separated list. Commas between slashes belong to a raw event.
pub(crate) fn split_list(list: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let is_separator = move |character| {
        inside ^= character == '/';
        character == ',' && !inside
    };
    list.split(is_separator).map(str::trim).filter(|spec| !spec.is_empty())
}

/// A number in decimal, or in hexadecimal after `0x`.
pub fn parse_number(text: &str) -> Option<u64> {
    match text.trim().split_at_checked(2) {
        Some(("0x" | "0X", digits)) => u64::from_str_radix(digits, 16).ok(),
        _ => text.trim().parse().ok(),
    }
}

fn unit_of(pmu: &str) -> Result<Unit, String> {
    let known = PMU_NAMES.iter().find(|(name, _)| *name == pmu).map(|&(_, unit)| unit);
    known.map_or_else(|| pmu.trim_start_matches("uncore_").trim_start_matches("amd_").parse(), Ok)
}

/// Splits `name=value`; a bare name is a flag that is set.
fn term(text: &str) -> Result<(&str, u64), String> {
    let (name, value) = text.split_once('=').unwrap_or((text, "1"));
    Ok((name.trim(), parse_number(value).ok_or_else(|| format!("{} is not a number", value.trim()))?))
}

/// Applies one of perf's mode letters, a field, or one of the short forms in Intel's metric files.
fn modify(draft: &mut Draft, unit: Unit, modifier: &str) -> Result<(), String> {
    let modifier = modifier.trim().to_ascii_lowercase();
    let modes = match modifier.as_str() {
        "u" | "user" => USER,
        "k" | "sup" => KERNEL,
        "uk" | "ku" => USER | KERNEL,
        _ => 0,
    };
    if modes != 0 && unit != Unit::Core {
        return Err(format!("{unit} counters cannot tell user code from the kernel"));
    } else if modes != 0 {
        draft.selector = draft.selector & !(USER | KERNEL) | modes;
        return Ok(());
    }
    let short = modifier.split_at_checked(1).and_then(|(letter, value)| Some((letter, parse_number(value)?)));
    let (name, value) = match short {
        Some(("c", value)) => (if unit == Unit::Core { "cmask" } else { "thresh" }, value),
        Some(("e", value)) => ("edge", value),
        Some(("i", value)) => ("inv", value),
        Some(("u", value)) => ("umask", value),
        _ => term(&modifier)?,
    };
    draft.set(if name == "ocr_msr_val" { "offcore_rsp" } else { name }, value)
}

impl Catalog<'_> {
    /// The event that `spec` names or encodes.
    pub fn event(&self, spec: &str) -> Result<Event, Error> {
        Ok(self.resolve(spec)?)
    }

    pub(crate) fn resolve(&self, spec: &str) -> Result<Event, Refusal> {
        self.resolve_or(spec, |name| self.unknown(name))
    }

    /// The event, if there is one, without the cost of saying why not.
    pub(crate) fn try_resolve(&self, spec: &str) -> Option<Event> {
        self.resolve_or(spec, |_| Refusal::Wrong(String::new())).ok()
    }

    fn resolve_or(&self, spec: &str, unknown: impl Fn(&str) -> Refusal) -> Result<Event, Refusal> {
        let spec = spec.trim();
        if spec.len() > MAX_BYTES || spec.contains(|c: char| c.is_control() && c != '\t' || c == '"') {
            let start: String = spec.chars().take(40).collect();
            let limits = format!("at most {MAX_BYTES} bytes, without double quotes or control characters");
            return Err(format!("the event that starts {start:?} must be {limits}").into());
        }
        if let Some(found) = self.find(spec) {
            return found;
        }
        let in_spec = |cause| Refusal::Wrong(format!("event {spec}: {cause}"));
        if let Some((pmu, rest)) = spec.split_once('/') {
            let (terms, modifiers) =
                rest.split_once('/').ok_or_else(|| in_spec("it lacks its closing /".into()))?;
            return self.raw(spec, &pmu.trim().to_ascii_lowercase(), terms, modifiers).map_err(in_spec);
        }
        let (name, modifiers) = spec.split_once(':').unwrap_or((spec, ""));
        if let Some(digits) = name.strip_prefix('r').filter(|digits| u64::from_str_radix(digits, 16).is_ok())
        {
            return self.raw(spec, "cpu", &format!("config=0x{digits}"), modifiers).map_err(in_spec);
        }
        let event = self.find(name).unwrap_or_else(|| Err(unknown(name)))?;
        if modifiers.is_empty() { Ok(event) } else { self.modified(event, modifiers).map_err(in_spec) }
    }

    fn modified(&self, event: Event, modifiers: &str) -> Result<Event, String> {
        let base =
            self.model.and_then(|model| Some((model, as_programmable(model, event.unit, &event.encoding)?)));
        let (model, base) =
            base.ok_or("only events for programmable counters of known CPUs take modifiers")?;
        let mut draft = Draft::from_event(model, event.unit, &base);
        modifiers.split(':').try_for_each(|modifier| modify(&mut draft, event.unit, modifier))?;
        let Programmable { selector, extra, .. } = draft.finish()?;
        Ok(Event {
            name: format!("{}:{modifiers}", event.name),
            standard_name: None,
            encoding: Encoding::Programmable(Programmable { selector, extra, ..base }),
            ..event
        })
    }

    fn raw(&self, spec: &str, pmu: &str, terms: &str, modifiers: &str) -> Result<Event, String> {
        let terms = terms.split(',').map(str::trim).filter(|term| !term.is_empty());
        let value_of_name = |term: &'_ str| {
            let (key, value) = term.split_once('=')?;
            key.trim().eq_ignore_ascii_case("name").then(|| value.trim().trim_matches('\'').to_owned())
        };
        let label = terms.clone().filter_map(value_of_name).next_back().filter(|label| !label.is_empty());
        let terms: Vec<_> = terms.filter(|term| value_of_name(term).is_none()).collect();
        let mut modifiers = modifiers.split(':').filter(|modifier| !modifier.trim().is_empty()).peekable();

        if let [name] = terms[..]
            && modifiers.peek().is_none()
            && let Some(event) = self.in_pmu(pmu, name)
        {
            let standard_name = label.as_ref().map(|_| event.standard_name().to_owned());
            return Ok(match label {
                Some(name) => Event { name, standard_name, ..event },
                None => event,
            });
        }
        let unit = unit_of(pmu)?;
        if terms.is_empty() {
            return Err(format!("it has no fields; write {unit}/event=0x3c,umask=0/"));
        }
        let encoding = match self.model {
            Some(model) if pmu != "msr" => {
                let mut draft = Draft::new(model, unit, 0)?;
                terms
                    .iter()
                    .try_for_each(|text| term(text).and_then(|(name, value)| draft.set(name, value)))?;
                modifiers.try_for_each(|modifier| modify(&mut draft, unit, modifier))?;
                Encoding::Programmable(draft.finish()?)
            }
            _ if modifiers.peek().is_some() => return Err("modifiers need a CPU with built-in tables".into()),
            _ => Encoding::Kernel {
                pmu: if pmu == unit.name() { kernel_pmu(unit) } else { pmu.into() },
                terms: terms.join(","),
            },
        };
        Ok(self.labelled(unit, label.unwrap_or_else(|| spec.to_owned()), encoding))
    }

    /// The event that `pmu/name/` stands for.
    fn in_pmu(&self, pmu: &str, name: &str) -> Option<Event> {
        let of_kernel = self.kernel.iter().find(|event| {
            matches!(&event.encoding, Encoding::Kernel { pmu: own, terms } if own == pmu && terms.eq_ignore_ascii_case(name))
        });
        of_kernel.cloned().or_else(|| self.find(name)?.ok().filter(|event| Ok(event.unit) == unit_of(pmu)))
    }

    /// An event under the user's label, which metrics also know by its standard name, if it has one.
    pub(crate) fn labelled(&self, unit: Unit, name: String, encoding: Encoding) -> Event {
        match self.same_as(unit, &encoding) {
            Some(known) => Event { standard_name: Some(known.name).filter(|it| *it != name), name, ..known },
            None => Event { unit, name, standard_name: None, encoding, caveat: None },
        }
    }
}

/// The kernel's name for a unit's programmable counters.
pub(crate) fn kernel_pmu(unit: Unit) -> String {
    match unit {
        Unit::Core => "cpu".into(),
        Unit::L3 | Unit::Df | Unit::Umc => format!("amd_{unit}"),
        _ => format!("uncore_{unit}"),
    }
}
