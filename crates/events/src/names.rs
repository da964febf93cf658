//! The names of events on one machine: the built-in ones, those of Intel's files and the kernel's.

use std::{collections::HashMap, sync::OnceLock};

use hwtally_model::{EventId, Unit};

use crate::{
    Encoding, Error, Event, Model, arm, builtin,
    error::{did_you_mean, excerpt},
    identity::Processor,
    perfmon::Perfmon,
    tables,
};

pub(crate) struct Names<'a> {
    pub processor: Processor,
    pub files: Perfmon,
    kernel: &'a [Event],
    /// The standard name of each event of the files. It is worked out when a raw event first needs it.
    published: OnceLock<HashMap<EventId, String>>,
}

impl<'a> Names<'a> {
    pub fn new(processor: Processor, kernel: &'a [Event], files: Perfmon) -> Self {
        Names { processor, files, kernel, published: OnceLock::new() }
    }

    /// The CPU, for messages.
    pub fn cpu_name(&self) -> &'static str {
        self.processor
            .model
            .map(Model::name)
            .or(self.processor.arm_core.map(|core| core.name))
            .unwrap_or("this CPU")
    }

    pub fn kernel_events(&self) -> impl Iterator<Item = Event> {
        self.kernel.iter().map(|event| builtin::identify_kernel_event(&self.processor, event))
    }

    fn events_of_kernel_pmu(&self, pmu: &str) -> impl Iterator<Item = &Event> {
        self.kernel
            .iter()
            .filter(move |it| matches!(&it.encoding, Encoding::Kernel { pmu: own, .. } if own == pmu))
    }

    pub fn kernel_event(&self, pmu: &str, name: &str) -> Option<Event> {
        let event = self.events_of_kernel_pmu(pmu).find(|event| event.name.eq_ignore_ascii_case(name))?;
        Some(builtin::identify_kernel_event(&self.processor, event))
    }

    pub fn unit_of_kernel_pmu(&self, pmu: &str) -> Option<Unit> {
        Some(self.events_of_kernel_pmu(pmu).next()?.unit)
    }

    /// The event of this name, if there is one.
    pub fn find(&self, name: &str) -> Option<Result<Event, Error>> {
        let published = || {
            let encoded = self.files.event(name)?.encode(&self.processor);
            Some(
                encoded
                    .map_err(|cause| Error::Wrong(format!("{} cannot be counted: {cause}", excerpt(name)))),
            )
        };
        let of_kernel = || {
            let event = self.kernel.iter().find(|event| event.name.eq_ignore_ascii_case(name))?;
            Some(Ok(builtin::identify_kernel_event(&self.processor, event)))
        };
        builtin::named(&self.processor, name).map(Ok).or_else(published).or_else(of_kernel)
    }

    /// A raw event, with the standard name that the files have for it if the tables have none.
    pub fn with_published_name(&self, event: Event) -> Event {
        let encode_all = || {
            let records = self.files.events.values().filter(|record| !record.is_deprecated());
            let events = records.rev().filter_map(|record| record.encode(&self.processor).ok());
            events.filter_map(|event| Some((event.id, event.standard_name?))).collect()
        };
        let published = || self.published.get_or_init(encode_all).get(&event.id).cloned();
        Event { standard_name: event.standard_name.clone().or_else(published), ..event }
    }

    /// The same as `unknown`, but quick and with no hint where the tables have the name for another CPU.
    pub fn unknown_or_absent(&self, name: &str) -> Error {
        match tables::rows().any(|row| row.name.eq_ignore_ascii_case(name)) {
            true => Error::Absent(format!("{name} is no event of {}", self.cpu_name())),
            false => self.unknown(name),
        }
    }

    /// Why no event has this name. It searches far, so ask only when there is nothing else to try.
    pub fn unknown(&self, name: &str) -> Error {
        let cpu = self.cpu_name();
        let entries = builtin::entries(&self.processor);
        let ours = || entries.iter().map(|(event, _)| event.name.as_str());
        let has_it = Model::ALL.into_iter().filter(|&model| tables::named(name, Some(model)).is_some());
        let others: Vec<_> = has_it.map(Model::name).chain(arm::cores_with(name)).collect();
        if !others.is_empty() {
            let others = others.join(", ");
            let same_end = ours().filter(|ours| ours.rsplit('.').next() == name.rsplit('.').next());
            let hint = did_you_mean(name, same_end);
            return Error::Absent(format!("{name} is an event of {others}, not of {cpu}{hint}"));
        }
        if tables::named(name, None).is_some() {
            return Error::Absent(format!("{name} is a generic event that {cpu} does not have"));
        }
        let shown = excerpt(name);
        if let Some(file) = self.files.other_cpu_with(name) {
            return Error::Absent(format!("{shown} is an event of {}, not of {cpu}", file.display()));
        }
        let published = self.files.events.values().map(|event| event.event_name.as_str());
        let kernel = self.kernel.iter().map(|event| event.name.as_str());
        let hint = did_you_mean(
            name,
            tables::rows().map(|row| row.name).chain(ours()).chain(published).chain(kernel),
        );
        let more = if self.files.events.is_empty() {
            ", and --event-files DIR adds all of the vendor's"
        } else {
            ""
        };
        Error::Wrong(format!("there is no event {shown}{hint} (`hwtally events` lists them{more})"))
    }
}
