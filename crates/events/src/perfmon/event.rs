//! From one record of an event file to an encoding.

use hwtally_model::Unit;
use serde::Deserialize;

use crate::{
    Event, Model, Programmable, builtin,
    draft::{Draft, SKX_TOR_EVENTS},
    error::excerpt,
    identity::{Processor, kernel_pmu},
    layout::{FRONTEND_MSR, OFFCORE_MSRS},
    number::{parse_number, parse_term},
    tables,
};

const LOAD_LATENCY_MSR: u64 = 0x3F6;
const CORE_FIXED: [&str; 4] = ["instructions", "cycles", "ref-cycles", "TOPDOWN.SLOTS"];

/// Every value is text, and fields come and go between generations.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct PublishedEvent {
    pub event_name: String,
    pub brief_description: Option<String>,
    unit: Option<String>,
    /// perf's files leave it out for a fixed counter.
    event_code: Option<String>,
    /// A ninth bit of the event code, on the uncores of Sandy Bridge-EP to Broadwell-EP.
    ext_sel: Option<String>,
    u_mask: Option<String>,
    u_mask_ext: Option<String>,
    #[serde(default)]
    counter: String,
    #[serde(rename = "CounterHTOff")]
    counter_without_smt: Option<String>,
    counter_type: Option<String>,
    counter_mask: Option<String>,
    invert: Option<String>,
    edge_detect: Option<String>,
    any_thread: Option<String>,
    #[serde(rename = "MSRIndex")]
    msr_index: Option<String>,
    #[serde(rename = "MSRValue")]
    msr_value: Option<String>,
    port_mask: Option<String>,
    #[serde(rename = "FCMask")]
    fc_mask: Option<String>,
    filter: Option<String>,
    #[serde(rename = "FILTER_VALUE")]
    filter_value: Option<String>,
    taken_alone: Option<String>,
    deprecated: Option<String>,
    equal: Option<String>,
    rd_wr_mask: Option<String>,
    slice_id: Option<String>,
    thread_mask: Option<String>,
    en_all_cores: Option<String>,
    en_all_slices: Option<String>,
    /// The map lists it for one kind of core of a hybrid CPU.
    #[serde(skip)]
    pub is_hybrid: bool,
    #[serde(skip)]
    mesh_node: Option<MeshNode>,
}

/// A kind of node of Arm's mesh.
#[derive(Clone)]
pub(super) struct MeshNode {
    /// The model of mesh that the file describes.
    pub mesh: String,
    pub kind: u64,
}

/// The numbers of a comma list. "Nothing" has several spellings.
fn numbers(text: Option<&str>) -> Result<Vec<u64>, String> {
    let parts = text.into_iter().flat_map(|text| text.split(',')).map(str::trim);
    let given = parts.filter(|part| !["", "na", "null"].contains(part));
    given
        .map(|part| {
            parse_number(part).ok_or_else(|| format!("its file has {:?} for a number", excerpt(part)))
        })
        .collect()
}

/// The first of [`numbers`], or 0.
fn number<'a>(text: impl Into<Option<&'a String>>) -> Result<u64, String> {
    Ok(numbers(text.into().map(String::as_str))?.first().copied().unwrap_or(0))
}

fn counter_mask(list: &str) -> Result<u32, String> {
    let bit = |counter: u64| 1u32.checked_shl(counter.try_into().ok()?);
    let mask = numbers(Some(list))?.into_iter().try_fold(0, |mask, counter| Some(mask | bit(counter)?));
    mask.filter(|&mask| mask != 0).ok_or_else(|| format!("its file has {:?} for its counters", excerpt(list)))
}

impl PublishedEvent {
    /// An event of a core or of a mesh that is just a number.
    pub(super) fn of_number(
        event_name: String,
        code: String,
        about: String,
        mesh_node: Option<MeshNode>,
    ) -> PublishedEvent {
        PublishedEvent {
            event_name,
            event_code: Some(code),
            brief_description: Some(about),
            unit: mesh_node.as_ref().map(|_| Unit::Cha.to_string()),
            mesh_node,
            ..Self::default()
        }
    }

    pub fn is_deprecated(&self) -> bool {
        self.deprecated.as_deref() == Some("1")
    }

    /// Our name for its unit, or the vendor's if we have none.
    pub fn unit_name(&self) -> String {
        let name = self.unit.as_deref().unwrap_or("core").to_ascii_lowercase();
        match name.as_str() {
            "mchbm" => Unit::Hbm.to_string(),
            name => name.strip_suffix(" ll").or(name.strip_suffix("pmc")).unwrap_or(name).to_owned(),
        }
    }

    /// With no model, the kernel's formats place the fields and check them.
    pub fn encode(&self, processor: &Processor) -> Result<Event, String> {
        let (unit_name, name, model) = (self.unit_name(), &self.event_name, processor.model);
        if self.is_hybrid || unit_name.starts_with("cpu_") {
            return Err(
                "it belongs to one kind of core of a hybrid CPU, so write it raw for cpu_core or cpu_atom"
                    .into(),
            );
        }
        let unit: Unit =
            unit_name.parse().map_err(|_| format!("hwtally does not drive {} units", excerpt(&unit_name)))?;
        if let Some(MeshNode { mesh, kind }) = &self.mesh_node {
            let terms = format!("type={kind:#x},eventid={:#x}", number(&self.event_code)?);
            let caveat =
                Some(format!("its number is that of a {mesh}, and the node's mesh may be another model"));
            let event = processor.event_of_terms(unit, name, "arm_cmn", &terms);
            return Ok(Event { standard_name: Some(name.clone()), caveat, ..event });
        }
        if self.counter_type.as_deref() == Some("FREERUN") {
            return tables::named(name, model)
                .ok_or("no address is known for this free-running counter".into());
        }
        if self.is_fixed() && number(&self.any_thread)? == 0 {
            let known = self.fixed_counter(unit).and_then(|name| tables::named(name, model));
            return Ok(Event {
                name: name.clone(),
                ..known.ok_or("hwtally does not know this fixed counter")?
            });
        }
        let terms = self.terms(unit)?;
        let event = match model {
            Some(model) => tables::selected(model, unit, name, self.programmable(model, unit, &terms)?)?,
            None => {
                let terms: Vec<_> = terms.iter().map(|(name, value)| format!("{name}={value:#x}")).collect();
                builtin::of_terms(processor, unit, name, &kernel_pmu(unit), &terms.join(","))
            }
        };
        Ok(Event { standard_name: event.standard_name.clone().or(Some(name.clone())), ..event })
    }

    fn is_fixed(&self) -> bool {
        self.counter.to_ascii_lowercase().starts_with("fixed")
            || self.counter.is_empty() && self.event_code.is_none() && self.unit.is_none()
    }

    /// The built-in event of the same fixed counter.
    fn fixed_counter(&self, unit: Unit) -> Option<&'static str> {
        match unit {
            Unit::Core => {
                let by_mask = usize::try_from(number(&self.u_mask).ok()?).ok()?.checked_sub(1);
                CORE_FIXED.get(by_mask.or_else(|| self.counter.rsplit(' ').next()?.parse().ok())?).copied()
            }
            Unit::Imc => Some("UNC_M_CLOCKTICKS_F"),
            Unit::Ubox => Some("UNC_U_CLOCKTICKS"),
            _ => None,
        }
    }

    fn programmable(&self, model: Model, unit: Unit, terms: &[(&str, u64)]) -> Result<Programmable, String> {
        let mut draft = Draft::new(model, unit, 0)?;
        terms.iter().try_for_each(|&(name, value)| draft.set(name, value))?;
        if self.is_fixed() || self.counter.is_empty() {
            return draft.finish();
        }
        Ok(Programmable {
            counters: counter_mask(&self.counter)?,
            counters_without_smt: self.counter_without_smt.as_deref().map(counter_mask).transpose()?,
            alone: number(&self.taken_alone)? != 0,
            ..draft.finish()?
        })
    }

    /// Its fields that are not zero, under perf's names.
    fn terms(&self, unit: Unit) -> Result<Vec<(&str, u64)>, String> {
        if self.is_fixed() {
            // Fixed counters are set up for one thread, so cycles of both go on a programmable one.
            return match self.fixed_counter(unit) {
                Some("cycles") => Ok(vec![("event", 0x3C), ("any", 1)]),
                _ => Err("of the fixed counters, only cycles can be counted for a whole core".into()),
            };
        }
        let (mut ports, mut flows) = (number(&self.port_mask)?, number(&self.fc_mask)?);
        // perf's files have the extension in the unit mask's upper bits.
        let umask = number(&self.u_mask)?;
        let (umask, mut extension) = (umask & 0xFF, umask >> 8 | number(&self.u_mask_ext)?);
        if self.unit_name() == Unit::Iio.name() {
            // Here the extension is the port and flow masks again, and where both are given it can be wrong.
            if ports | flows == 0 {
                (ports, flows) = (extension >> 4 & 0xFFF, extension >> 16);
            }
            extension = 0;
        }
        if extension > u32::MAX.into() {
            return Err("its file has too wide a unit mask".into());
        }
        let mut terms = vec![
            ("umask", extension << 8 | umask),
            (if self.unit.is_none() { "cmask" } else { "thresh" }, number(&self.counter_mask)?),
            ("inv", number(&self.invert)?),
            ("edge", number(&self.edge_detect)?),
            ("any", number(&self.any_thread)?),
            ("ch_mask", ports),
            ("fc_mask", flows),
            ("eq", number(&self.equal)?),
            ("rdwrmask", number(&self.rd_wr_mask)?),
            ("sliceid", number(&self.slice_id)?),
            ("threadmask", number(&self.thread_mask)?),
            ("enallcores", number(&self.en_all_cores)?),
            ("enallslices", number(&self.en_all_slices)?),
        ];
        if self.filter.as_deref() == Some("Filter1") {
            terms.push(("filter1", number(&self.filter_value)?));
        }
        let is_of_requests =
            unit == Unit::Cha && SKX_TOR_EVENTS.map(u64::from).contains(&number(&self.event_code)?);
        for term in self.filter.iter().filter(|text| text.contains('=')).flat_map(|text| text.split(',')) {
            terms.push(match parse_term(term)? {
                // Skylake's opcode filters are the upper half of config1, but older files give them unshifted.
                ("config1", value @ ..=0xFFFF_FFFF) if is_of_requests => ("filter1", value),
                term => term,
            });
        }
        terms.extend(self.extra_register()?.zip(Some(number(&self.msr_value)?)));
        terms.retain(|&(_, value)| value != 0);
        terms.insert(0, ("event", number(&self.event_code)? | number(&self.ext_sel)? << 8));
        Ok(terms)
    }

    /// Only these MSRs can be named: a file must not choose what gets written.
    fn extra_register(&self) -> Result<Option<&'static str>, String> {
        let is_offcore = |msr: &u64| OFFCORE_MSRS.map(u64::from).contains(msr);
        let index = self.msr_index.as_deref();
        match numbers(index)?[..] {
            [] | [0] => Ok(None),
            [msr] if msr == u64::from(FRONTEND_MSR) => Ok(Some("frontend")),
            [LOAD_LATENCY_MSR] => {
                Err("it counts only while PEBS samples loads, and hwtally does not sample".into())
            }
            ref all if all.iter().all(is_offcore) => Ok(Some("offcore_rsp")),
            _ => Err(format!(
                "its file names MSR {}, which is no event register",
                excerpt(index.unwrap_or_default())
            )),
        }
    }
}
