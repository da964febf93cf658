//! Turns an event into what `perf_event_open` takes.

use std::{collections::HashMap, rc::Rc};

use hwtally_events::{Encoding, Event, Extra, Mode, Model, Programmable, layout::Layout};
use hwtally_hw::perf::{Attributes, RAW, SOFTWARE};
use hwtally_model::{Dimension, Unit};

use super::{
    config::{
        BOX_FIXED, CounterNeed, EventConfig, FIRST_SHARE, FIXED, KERNEL, KERNELS_OWN, PmuScope, SLOTS, USER,
        is_clock,
    },
    cores::{CoreEvent, CorePmu},
    named::{CORE, families_of, runs_free},
    pmu::{PmuFamily, split_name},
    quirks, refusal,
};
use crate::source::NodeContext;

/// Configures events, and reads each family's sysfs files once.
pub struct Encoder<'a> {
    node: &'a NodeContext,
    families: HashMap<String, Rc<PmuFamily>>,
    core_pmus: Option<Rc<[CorePmu]>>,
    /// Whether the events are for a process, which may run on any kind of core.
    follows_process: bool,
}

impl<'a> Encoder<'a> {
    pub fn new(node: &'a NodeContext, child: Option<i32>) -> Self {
        Encoder { node, families: HashMap::new(), core_pmus: None, follows_process: child.is_some() }
    }

    pub fn configure(&mut self, event: &Event) -> Result<EventConfig, String> {
        let mut configured = self.encode(event)?;
        configured.attributes.exclude_kernel |= event.mode == Some(Mode::User);
        configured.attributes.exclude_user |= event.mode == Some(Mode::Kernel);
        if configured.attributes.kind == RAW && !self.node.model.is_some_and(Model::is_amd) {
            configured.need = match configured.attributes.config[0] {
                SLOTS => CounterNeed::Slots,
                code if code & !0x0700 == FIRST_SHARE => CounterNeed::Share,
                _ => configured.need,
            };
        }
        if configured.need == CounterNeed::Share {
            configured
                .raw_series
                .series
                .caveat
                .get_or_insert_with(|| "top-down shares come in 255ths".to_owned());
        }
        if let Some(caveat) = quirks::caveat(self.node, event) {
            configured.raw_series.series.caveat = Some(caveat.to_owned());
        }
        let boxes = self.node.model.and_then(|model| Layout::of(model).boxes(event.unit));
        if let Some(boxes) = boxes.filter(|_| configured.need != CounterNeed::Nothing) {
            // The kernel takes another program's reset of the counter for a wrap, which this limit shows up.
            configured.raw_series.max_rate = boxes.registers.max_rate;
        }
        Ok(configured)
    }

    fn encode(&mut self, event: &Event) -> Result<EventConfig, String> {
        if let Some(on_cores) = self.on_listed_cores(event)? {
            return Ok(on_cores);
        }
        match &event.encoding {
            &Encoding::Generic { kind, config } => {
                let need = if kind == SOFTWARE { CounterNeed::Nothing } else { CounterNeed::Counter };
                let configured = EventConfig::new(event, Attributes::new(kind, config), need, PmuScope::Cpus);
                Ok(if is_clock(&configured.attributes) {
                    configured.scaled(1e-9, Dimension::Time)
                } else {
                    configured
                })
            }
            Encoding::Programmable(programmable) => self.programmable(event, programmable),
            Encoding::Fixed { counter, .. } if event.unit == Unit::Core => {
                let config = FIXED.get(usize::from(*counter)).ok_or("perf has no such fixed counter")?;
                self.on_own_unit(event, *config)
            }
            Encoding::Fixed { .. } => self.on_own_unit(event, BOX_FIXED),
            Encoding::TopDown(byte) => self.on_own_unit(event, FIRST_SHARE | u64::from(*byte) << 8),
            Encoding::Kernel { pmu, terms } => self.named(event, pmu, terms),
            Encoding::FreeRunning => match (event.unit, event.standard_name()) {
                (Unit::Core, "APERF") => self.named(event, "msr", "aperf"),
                (Unit::Core, "MPERF") => self.named(event, "msr", "mperf"),
                (Unit::Package, "SMI_COUNT") => self.named(event, "msr", "smi"),
                (Unit::Rapl, "PKG_ENERGY") => self.named(event, "power", "energy-pkg"),
                (Unit::Rapl, "DRAM_ENERGY") => self.named(event, "power", "energy-ram"),
                (Unit::Iio, name) => self.free_running_io(event, name),
                _ => Err("perf has no event for this register".to_owned()),
            },
            Encoding::File => Err("it comes from a file, not from perf".to_owned()),
        }
    }

    /// It is `None` unless the event is for core PMUs that list their CPUs.
    fn on_listed_cores(&mut self, event: &Event) -> Result<Option<EventConfig>, String> {
        let machine = &*self.node.machine;
        let wanted = match &event.encoding {
            Encoding::Generic { kind, .. } if *kind != SOFTWARE => CORE,
            Encoding::Kernel { pmu, .. } if !runs_free(pmu) => pmu,
            _ => return Ok(None),
        };
        if self.core_pmus.is_none() {
            let loaded = CorePmu::load_all(machine, &self.node.pmus.of_cores);
            self.core_pmus = Some(loaded.map_err(|error| error.to_string())?.into());
        }
        let all = self.core_pmus.as_deref().unwrap_or_default();
        let encode = |pmu: &CorePmu| match &event.encoding {
            // Arm's kernels before 6.6 cannot be told the PMU, but find that of a CPU themselves.
            &Encoding::Generic { kind, config } => Some(pmu.generic_event(
                kind,
                config,
                all.len() > 1 && (self.follows_process || !pmu.is_arm()),
            )),
            Encoding::Kernel { terms, .. } => Some(pmu.own_event(
                pmu.family.encode(pmu.family.event_file(machine, terms).as_ref().unwrap_or(terms)),
            )),
            _ => None,
        };
        let is_wanted = |pmu: &&CorePmu| [CORE, pmu.name(), split_name(pmu.name()).0].contains(&wanted);
        let events: Vec<CoreEvent> = all.iter().filter(is_wanted).filter_map(encode).collect();
        let Some(first) = events.iter().find(|it| it.encoding.is_ok()).or(events.first()) else {
            return Ok(None);
        };
        let (kind, config) = first.encoding.clone()?;
        let attributes = Attributes { kind, config, ..Attributes::default() };
        Ok(Some(EventConfig::new(event, attributes, CounterNeed::Counter, PmuScope::Cores(events))))
    }

    fn family(&mut self, name: &str) -> Result<Rc<PmuFamily>, String> {
        if let Some(family) = self.families.get(name) {
            return Ok(family.clone());
        }
        let machine = &*self.node.machine;
        let family =
            PmuFamily::load(machine, &self.node.pmus.all, name).map_err(|error| error.to_string())?;
        let family = Rc::new(family.ok_or_else(|| refusal::no_pmu(self.node, name))?);
        self.families.insert(name.to_owned(), family.clone());
        Ok(family)
    }

    pub fn family_of(&mut self, unit: Unit) -> Result<Rc<PmuFamily>, String> {
        // Where the kernel has none of them, the first says what is missing.
        let outcomes = families_of(unit).map(|name| self.family(name));
        outcomes
            .reduce(|first, next| first.or_else(|reason| next.map_err(|_| reason)))
            .ok_or_else(|| format!("perf has no PMU for the {unit} unit"))?
    }

    fn on_own_unit(&mut self, event: &Event, config: u64) -> Result<EventConfig, String> {
        Ok(EventConfig::on(event, self.family_of(event.unit)?, [config, 0, 0], CounterNeed::Counter))
    }

    fn programmable(&mut self, event: &Event, programmable: &Programmable) -> Result<EventConfig, String> {
        let family = self.family_of(event.unit)?;
        let Programmable { selector, extra, .. } = *programmable;
        let config1 = match extra {
            Extra::None => 0,
            Extra::Offcore { value, .. } | Extra::Frontend(value) => value,
            Extra::Filters([first, second]) => first.unwrap_or(0) | second.unwrap_or(0) << 32,
        };
        if event.unit != Unit::Core {
            // Skylake's driver sets the line-state filter, without which nothing counts, for these alone.
            let (code, umask) = (selector & 0xFF, selector >> 8 & 0xFF);
            let is_lookup = self.is_skylake() && event.unit == Unit::Cha && code == 0x34;
            if is_lookup && ![0x03, 0x05, 0x09, 0x11, 0x31, 0x91].contains(&umask) {
                return Err("the kernel sets no filter for this LLC lookup; use --backend direct".to_owned());
            }
            let config = family.check([selector, config1, 0])?;
            return Ok(EventConfig::on(event, family, config, CounterNeed::Counter));
        }
        let config = family.check([selector & !KERNELS_OWN, config1, 0])?;
        let mut configured = EventConfig::on(event, family, config, CounterNeed::Counter);
        configured.attributes.exclude_user = selector & USER == 0;
        configured.attributes.exclude_kernel = selector & KERNEL == 0;
        Ok(configured)
    }

    /// An event by its name in the PMU's `events` folder, with the scale given there, or by its terms.
    fn named(&mut self, event: &Event, pmu: &str, name: &str) -> Result<EventConfig, String> {
        let family = self.family(pmu)?;
        let is_of_sub_channels = name.starts_with("cas_count")
            && quirks::counts_one_sub_channel(&*self.node.machine, &family.pmus[0].name);
        if is_of_sub_channels {
            let half = || {
                format!("this kernel's {name} counts half of the traffic; use {name}_sch0 and {name}_sch1")
            };
            let (_, terms) =
                quirks::SUB_CHANNEL_EVENTS.iter().find(|(known, _)| *known == name).ok_or_else(half)?;
            let config = family.encode(terms)?;
            return Ok(
                EventConfig::on(event, family, config, CounterNeed::Counter).scaled(64.0, Dimension::Data)
            );
        }
        let file = |suffix| family.event_file(&*self.node.machine, &format!("{name}{suffix}"));
        let terms = file("");
        if terms.is_none() && event.encoding == Encoding::FreeRunning {
            return Err(format!("the kernel's PMU {pmu} does not offer this counter here"));
        }
        let config = family.encode(terms.as_deref().unwrap_or(name))?;
        let scale = file(".scale").and_then(|text| text.parse().ok()).filter(|scale: &f64| scale.is_normal());
        let (scale, dimension) = match (scale.unwrap_or(1.0), file(".unit").unwrap_or_default()) {
            (scale, units) if units == "Joules" => (scale, Dimension::Energy),
            // The kernel prints too few digits for a whole number of bytes.
            (scale, units) if units == "MiB" => ((scale * 1048576e3).round() / 1e3, Dimension::Data),
            (scale, units) => (scale, Dimension::named(&units).unwrap_or(Dimension::Count)),
        };
        let need = if runs_free(pmu) { CounterNeed::Nothing } else { CounterNeed::Counter };
        Ok(EventConfig::on(event, family, config, need).scaled(scale, dimension))
    }

    /// Goes by code, since some kernels lack the names of these events and others give a wrong scale.
    fn free_running_io(&mut self, event: &Event, name: &str) -> Result<EventConfig, String> {
        let family = self.family("uncore_iio_free_running")?;
        let (first_out, bytes) = if self.is_skylake() { (0x24, 4.0) } else { (0x30, 32.0) };
        let port = |start| name.strip_prefix(start)?.strip_suffix("_FREERUN")?.parse::<u64>().ok();
        let inbound = port("UNC_IIO_BANDWIDTH_IN.PART").map(|port| 0x20 + port);
        let traffic = inbound.or(port("UNC_IIO_BANDWIDTH_OUT.PART").map(|port| first_out + port));
        let config = BOX_FIXED | traffic.unwrap_or(0x10) << 8;
        let mut configured = EventConfig::on(event, family, [config, 0, 0], CounterNeed::Nothing);
        if self.is_skylake() {
            // These wrap in less than the minute between the kernel's own reads, so the sampler must know.
            configured.raw_series.series.width = 36;
            configured.raw_series.max_rate = 4e9;
        }
        Ok(if traffic.is_some() { configured.scaled(bytes, Dimension::Data) } else { configured })
    }

    fn is_skylake(&self) -> bool {
        matches!(self.node.model, Some(Model::SkylakeSp | Model::CascadeLake))
    }
}
