//! Every event that can be named on one machine.

use std::path::Path;

use hwtally_model::{CpuIdentity, MetricDefinition};

use crate::{
    Error, Event, builtin,
    identity::Processor,
    metrics::{BUILTIN, Builtin},
    names::Names,
    perfmon::Perfmon,
    spec,
};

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
    pub(crate) names: Names<'a>,
}

impl<'a> Catalog<'a> {
    pub fn new(
        cpu: &CpuIdentity,
        kernel_events: &'a [Event],
        event_files: Option<&Path>,
    ) -> Result<Self, Error> {
        let files = event_files.map(|folder| Perfmon::load(folder, cpu)).transpose()?.unwrap_or_default();
        Ok(Catalog { names: Names::new(Processor::new(cpu), kernel_events, files) })
    }

    /// The CPU, for messages.
    pub fn cpu_name(&self) -> &'static str {
        self.names.cpu_name()
    }

    /// The event that `spec` names or encodes.
    pub fn event(&self, spec: &str) -> Result<Event, Error> {
        spec::parse(&self.names, spec, |name| self.names.unknown(name))
    }

    /// The built-in events, the kernel's and those of the files. One name can be in several.
    pub fn entries(&self) -> Vec<Entry> {
        let Names { processor, files, .. } = &self.names;
        let built_in =
            builtin::entries(processor).into_iter().map(|(event, about)| Entry::of(event, about, "built-in"));
        let kernel = self.names.kernel_events().map(|event| Entry::of(event, "", "kernel"));
        let published = files.events.values().map(|event| Entry {
            name: event.event_name.clone(),
            unit: event.unit_name(),
            about: event.brief_description.clone().unwrap_or_default(),
            source: "file",
            deprecated: event.is_deprecated(),
            event: event.encode(processor),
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
        let published = self.names.files.metrics.iter().map(|metric| MetricEntry {
            name: metric.metric_name.clone(),
            units: metric.unit_of_measure.clone(),
            about: metric.brief_description.clone(),
            source: "file",
            groups: metric.groups().collect(),
            formula: metric
                .definition(&self.names.files.latencies)
                .map(|MetricDefinition { formula, .. }| formula),
        });
        built_in.chain(published).collect()
    }

    /// The formula of a built-in metric whose events this CPU has, and can count at once.
    pub(crate) fn formula_for(&self, metric: &Builtin) -> Result<String, String> {
        let is_known = |name: &String| match Builtin::part(name) {
            Some(part) => self.formula_for(part).is_ok(),
            None => self.names.find(name).is_some_and(|event| event.is_ok()),
        };
        let has_all =
            |text: &String| crate::Formula::parse(text).is_ok_and(|it| it.events().iter().all(is_known));
        let found = metric.texts_that_fit_first(self.names.processor.arm_core).find(has_all);
        found.ok_or_else(|| {
            format!("hwtally knows no events that give {} on {}", metric.name, self.cpu_name())
        })
    }
}
