//! From what the user asked for to the events of one machine.

use std::{collections::HashMap, path::PathBuf};

use hwtally_model::{CpuIdentity, MetricDefinition, Topology, Unit};

use crate::{
    Catalog, EVICTION_WITNESS, Encoding, Error, Event, Formula, Model, Profile, Selection, Wanted,
    error::{did_you_mean, excerpt},
    formula,
    identity::tell_copies_apart,
    lacking::Lacking,
    list::{members, split_list},
    metrics::{BUILTIN, Builtin, threads_per_core},
    spec,
};

/// Far more than can be rotated through any unit's counters to good purpose.
const MAX_EVENTS: usize = 1024;
const CHA_COUNTERS: usize = 4;
/// The levels of top-down where no event files have their own. Each of the second brings its other half and its parent.
const TOP_DOWN: [(&str, [&str; 4]); 2] = [
    ("TopdownL1", ["retiring", "bad_speculation", "frontend_bound", "backend_bound"]),
    ("TopdownL2", ["light_operations", "machine_clears", "fetch_bandwidth", "core_bound"]),
];
const GENERAL_PROFILES: [&str; 2] = ["default", "basic"];

/// What to record, before the CPU is known. An empty request means the `default` profile.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub profile: Option<Profile>,
    /// Each is a comma-separated list.
    pub events: Vec<String>,
    /// Each is a comma-separated list of metrics, which bring their events.
    pub metrics: Vec<String>,
    /// A folder of Intel's perfmon files, or of perf's own.
    pub event_files: Option<PathBuf>,
}

/// [`select_for`] a node of unknown topology.
pub fn select(request: &Request, cpu: &CpuIdentity, kernel_events: &[Event]) -> Result<Selection, Error> {
    select_for(request, cpu, &Topology::default(), kernel_events)
}

/// The events that `request` means on a node, most important first. The topology says whether SMT is on,
/// which decides what many of Intel's metrics need.
pub fn select_for(
    request: &Request,
    cpu: &CpuIdentity,
    topology: &Topology,
    kernel_events: &[Event],
) -> Result<Selection, Error> {
    let mut builder = Builder {
        catalog: Catalog::new(cpu, kernel_events, request.event_files.as_deref())?,
        threads_per_core: threads_per_core(topology),
        selection: Selection::default(),
        lacking: Lacking::default(),
    };
    for item in request.events.iter().flat_map(|list| split_list(list)) {
        let events = builder.resolve_item(item)?;
        builder.add_item(events, Need::Required)?;
    }
    for name in request.metrics.iter().flat_map(|list| split_list(list)) {
        builder.add_named_metric(name)?;
    }
    let wants_default = request.events.is_empty() && request.metrics.is_empty();
    match &request.profile {
        Some(profile) => builder.add_profile(profile)?,
        None if wants_default => builder.add_profile(&Profile::load("default")?)?,
        None => {}
    }
    builder.finish()
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Required,
    Usual,
    Optional,
}

struct Builder<'a> {
    catalog: Catalog<'a>,
    threads_per_core: Option<f64>,
    selection: Selection,
    lacking: Lacking,
}

impl Builder<'_> {
    /// The position of `event`, which is added unless it is there already.
    fn add(&mut self, event: Event, need: Need) -> Result<usize, Error> {
        if matches!(event.encoding, Encoding::TopDown(_)) {
            self.add(self.catalog.event("TOPDOWN.SLOTS")?, need)?;
        }
        let (optional, required) = (need == Need::Optional, need == Need::Required);
        let events = &mut self.selection.events;
        let has_name = |known: &Wanted| known.event.name.eq_ignore_ascii_case(&event.name);
        // An event is counted twice if the user asks for two labels, or for both a fixed counter and its twin.
        let is_selected = |event: &Event| matches!(event.encoding, Encoding::Programmable(_));
        let serves = |Wanted { event: known, .. }: &Wanted| {
            known.id == event.id
                && is_selected(known) == is_selected(&event)
                && !(required && is_selected(&event))
        };
        let label = excerpt(&event.name);
        match events.iter().position(has_name).or_else(|| events.iter().position(serves)) {
            Some(at) if events[at].event.id == event.id => {
                events[at].optional &= optional;
                events[at].required |= required;
                Ok(at)
            }
            Some(_) => {
                Err(Error::Wrong(format!("two different events are called {label}; rename one with name=")))
            }
            None if events.len() == MAX_EVENTS => {
                Err(Error::Wrong(format!("there are more than {MAX_EVENTS} events")))
            }
            None if poses_as_another(&self.catalog, &event) => Err(Error::Wrong(format!(
                "{label} is the name of another event than {}; give another name=",
                event.id
            ))),
            None => {
                events.push(Wanted { event, optional, required });
                Ok(events.len() - 1)
            }
        }
    }

    /// The event that an item of a list names, or the events of a group.
    fn resolve_item(&self, item: &str) -> Result<Vec<Event>, Error> {
        members(item)?.take(MAX_EVENTS + 1).map(|spec| self.catalog.event(&spec)).collect()
    }

    fn add_item(&mut self, events: Vec<Event>, need: Need) -> Result<(), Error> {
        match <[Event; 1]>::try_from(events) {
            Ok([event]) => self.add(event, need).map(drop),
            Err(group) => self.add_together(group, need).map(drop),
        }
    }

    fn add_together(&mut self, events: Vec<Event>, need: Need) -> Result<Vec<usize>, Error> {
        let positions =
            events.into_iter().map(|event| self.add(event, need)).collect::<Result<Vec<_>, _>>()?;
        self.selection.together.push(positions.clone());
        Ok(positions)
    }

    /// The events of a built-in metric, and of the metrics that it is made of.
    fn events_of(&self, metric: &Builtin) -> Result<Vec<Event>, Error> {
        let formula =
            Formula::parse(&self.catalog.formula_for(metric).map_err(Error::Absent)?).map_err(wrong)?;
        let of_name = |name: &String| match Builtin::part(name) {
            Some(part) => self.events_of(part),
            None => Ok(vec![self.catalog.event(name)?]),
        };
        Ok(formula.events().iter().map(of_name).collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Intel's own top-down has more levels, which build on its first. Arm's files lack the errata.
    fn wins_over_published(&self, metric: &Builtin) -> bool {
        (self.catalog.names.processor.is_arm || !metric.may_be_redefined())
            && self.catalog.formula_for(metric).is_ok()
    }

    /// Adds a built-in metric's events, or a metric or group of metrics from Intel's files.
    fn add_named_metric(&mut self, name: &str) -> Result<(), Error> {
        let files = &self.catalog.names.files;
        let is_published = files.metrics.iter().any(|it| it.metric_name.eq_ignore_ascii_case(name));
        let builtin = Builtin::named(name).filter(|it| !is_published || self.wins_over_published(it));
        if let Some(metric) = builtin {
            let events = self.events_of(metric)?;
            self.add_together(events, Need::Required)?;
            // Only the node can say which files it has, so those of every formula are tried.
            let others = metric.texts_that_fit_first(None).chain(metric.of_parts.map(str::to_owned));
            let others =
                others.map(|text| Formula::parse(&text)).collect::<Result<Vec<_>, _>>().map_err(wrong)?;
            let names = others.iter().flat_map(Formula::events);
            let mut files: Vec<_> =
                names.filter_map(|name| spec::try_parse(&self.catalog.names, name)).collect();
            files.retain(|it| it.encoding == Encoding::File && matches!(it.unit, Unit::Power | Unit::Memory));
            return files.into_iter().try_for_each(|event| self.add(event, Need::Optional).map(drop));
        }
        let mut chosen: Vec<_> =
            files.metrics.iter().filter(|it| it.metric_name.eq_ignore_ascii_case(name)).collect();
        let is_group = chosen.is_empty();
        if is_group {
            chosen.extend(files.metrics.iter().filter(|metric| metric.is_in_group(name)));
        }
        if let Some((_, members)) =
            TOP_DOWN.iter().find(|(level, _)| chosen.is_empty() && level.eq_ignore_ascii_case(name))
        {
            let mut offered = Vec::from_iter(members.iter().copied());
            offered.retain(|name| Builtin::part(name).is_some_and(|it| self.catalog.formula_for(it).is_ok()));
            // With none, the first says why.
            return offered
                .iter()
                .chain(members.iter().take(usize::from(offered.is_empty())))
                .try_for_each(|name| self.add_named_metric(name));
        }
        if chosen.is_empty() {
            let published = files.metrics.iter().map(|metric| metric.metric_name.as_str());
            let groups: Vec<_> = files.metrics.iter().flat_map(|metric| metric.groups()).collect();
            let known = BUILTIN.iter().map(|metric| metric.name).chain(published);
            let hint = did_you_mean(name, known.chain(groups.iter().map(String::as_str)));
            let more = if files.metrics.is_empty() { " (--event-files DIR adds the vendor's)" } else { "" };
            return Err(Error::Wrong(format!("there is no metric {}{hint}{more}", excerpt(name))));
        }
        let typical: Vec<_> =
            chosen.iter().flat_map(|it| it.events_of_typical_cost()).map(str::to_owned).collect();
        let definitions: Vec<_> =
            chosen.iter().map(|it| (it.metric_name.clone(), it.definition(&files.latencies))).collect();
        for (name, definition) in definitions {
            // The same holds in a group.
            if Builtin::named(&name).is_some_and(|it| self.wins_over_published(it)) {
                self.add_named_metric(&name)?;
                continue;
            }
            let added = definition.map_err(Error::Wrong).and_then(|it| self.add_metric(it, Need::Required));
            match added {
                Err(cause) if is_group => self.selection.notes.push(format!("no metric {name}: {cause}")),
                added => added.map_err(|cause| wrong(format_args!("metric {}: {cause}", excerpt(&name))))?,
            }
        }
        for wanted in self.selection.events.iter_mut().filter(|wanted| typical.contains(&wanted.event.name)) {
            wanted.event.caveat =
                Some("a metric weighs it by Intel's typical latency, not a measured one".into());
        }
        Ok(())
    }

    /// Adds a formula's events, and spells them in it as they will be recorded.
    fn add_metric(&mut self, metric: MetricDefinition, need: Need) -> Result<(), Error> {
        if self.selection.metrics.iter().any(|known| known.name == metric.name) {
            return Ok(());
        }
        let formula = Formula::parse(&metric.formula).map_err(wrong)?;
        let formula = formula.given_threads(self.threads_per_core);
        let labelled = |name: &str| {
            let mut chosen = self.selection.events.iter().map(|wanted| &wanted.event);
            chosen.find(|event| event.name.eq_ignore_ascii_case(name)).cloned()
        };
        let (mut names, mut events, mut of_parts) = (Vec::new(), Vec::new(), Vec::new());
        for name in formula.events() {
            match (labelled(name).map_or_else(|| self.catalog.event(name), Ok), Builtin::named(name)) {
                (Err(_), Some(part)) => of_parts.extend(self.events_of(part)?),
                (event, _) => {
                    names.push(name);
                    events.push(event?);
                }
            }
        }
        let positions = self.add_together([events, of_parts].concat(), need)?;
        let recorded = positions.iter().map(|&at| formula::quote(&self.selection.events[at].event.name));
        let spellings: HashMap<_, _> = names.iter().map(|it| it.to_ascii_lowercase()).zip(recorded).collect();
        let formula =
            formula::substitute(&metric.formula, |name| spellings.get(&name.to_ascii_lowercase()).cloned());
        let formula = formula.map_err(wrong)?;
        self.selection.metrics.push(MetricDefinition { formula, ..metric });
        Ok(())
    }

    /// Adds the first of the lists between bars that the CPU has in full.
    fn add_choice(&mut self, choice: &str, need: Need) -> Result<(), Error> {
        let try_item =
            |item| members(item).ok()?.map(|spec| spec::try_parse(&self.catalog.names, &spec)).collect();
        let has_all = |list| split_list(list).map(try_item).collect();
        let names = &self.catalog.names;
        let parse = |spec: &str| spec::parse(names, spec, |name| names.unknown_or_absent(name));
        let resolve = |item| members(item)?.take(MAX_EVENTS + 1).map(|spec| parse(&spec)).collect();
        let why_not = || first_list(choice).map(resolve).collect();
        let items: Vec<Vec<Event>> = choice.split('|').find_map(has_all).map_or_else(why_not, Ok)?;
        items.into_iter().try_for_each(|events| self.add_item(events, need))
    }

    fn add_profile(&mut self, profile: &Profile) -> Result<(), Error> {
        let contents = &profile.contents;
        // The built-in profiles name x86 events first, which tell a user of Arm nothing. The general ones ask
        // for no more than what each CPU has.
        let is_general = GENERAL_PROFILES.contains(&profile.name());
        let names_what_lacks = !is_general
            && (!self.catalog.names.processor.is_arm || !Profile::builtin_names().contains(&profile.name()));
        let usual = contents.events.iter().map(|choice| (choice, Need::Usual));
        for (choice, need) in usual.chain(contents.optional.iter().map(|choice| (choice, Need::Optional))) {
            if need == Need::Usual && !is_general {
                self.lacking.preferred.extend(first_list(choice.get_ref()).map(str::to_owned));
            }
            match self.add_choice(choice.get_ref(), need) {
                Err(Error::Wrong(cause) | Error::File(cause)) => {
                    return Err(profile.error_at(choice.span(), &cause));
                }
                Err(Error::Absent(_)) if need == Need::Usual && names_what_lacks => {
                    self.lacking.events.extend(first_list(choice.get_ref()).map(str::to_owned));
                }
                _ => {}
            }
        }
        for (name, entry) in &contents.metrics {
            let is_event = |name: &str| {
                self.selection.events.iter().any(|it| it.event.name.eq_ignore_ascii_case(name))
                    || spec::try_parse(&self.catalog.names, name).is_some()
            };
            let (name, formula) = (name.get_ref().clone(), profile.spelt_out(entry, is_event)?);
            let metric = MetricDefinition {
                name: name.clone(),
                formula,
                units: entry.units.clone(),
                bounds: entry.bounds(),
            };
            match self.add_metric(metric, Need::Usual) {
                Err(Error::Wrong(cause) | Error::File(cause)) => {
                    return Err(profile.error_at(entry.formula.span(), &cause));
                }
                Err(Error::Absent(cause)) => self.selection.notes.push(format!("no metric {name}: {cause}")),
                Ok(()) => {}
            }
        }
        profile.included.iter().try_for_each(|included| self.add_profile(included))?;
        self.selection.profile = profile.name().to_owned();
        Ok(())
    }

    /// Reports give every built-in metric whose events were recorded, so these must share a set too.
    fn keep_builtin_metrics_together(&mut self) {
        let Selection { events, together, .. } = &mut self.selection;
        let position = |name: &str| {
            events.iter().position(|wanted| wanted.event.standard_name().eq_ignore_ascii_case(name))
        };
        let groups = BUILTIN
            .iter()
            .filter_map(|metric| metric.find_events(self.catalog.names.processor.arm_core, position));
        together.extend(groups.filter(|group| group.len() > 1));
    }

    /// Gives unpublished evictions a witness where a counter is free, and says which are only experimental. The
    /// default profile leaves that counter to other users of perf.
    fn vouch_for_evictions(&mut self) -> Result<(), Error> {
        let of_cha = || self.selection.events.iter().map(|it| &it.event).filter(|it| it.unit == Unit::Cha);
        let has = |states: &[&str]| {
            let mut counted =
                of_cha().filter_map(|it| it.standard_name().strip_prefix("UNC_CHA_SF_EVICTION."));
            counted.any(|state| states.contains(&state))
        };
        let has_room = of_cha().count() < CHA_COUNTERS && self.selection.profile != "default";
        if self.catalog.names.processor.model == Some(Model::GraniteRapids) && has(&["E_STATE", "S_STATE"]) {
            let note = "Intel lists this CPU's evictions in the E and S states as experimental events";
            self.selection.notes.push(note.into());
        } else if has_room
            && has(&["M_STATE", "E_STATE", "S_STATE"])
            && let Some(witness) = spec::try_parse(&self.catalog.names, EVICTION_WITNESS)
        {
            self.add(witness, Need::Optional)?;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Selection, Error> {
        self.vouch_for_evictions()?;
        tell_copies_apart(self.selection.events.iter_mut().map(|wanted| &mut wanted.event));
        self.keep_builtin_metrics_together();
        self.selection.notes.extend(self.lacking.note(&self.catalog));
        if self.selection.events.is_empty() {
            let why =
                self.selection.notes.last().map_or("name events with -e or in a profile", String::as_str);
            return Err(Error::Wrong(format!("there is nothing to count: {why}")));
        }
        Ok(self.selection)
    }
}

fn wrong(cause: impl ToString) -> Error {
    Error::Wrong(cause.to_string())
}

/// Whether a reader who saw the label of `event` would take it for another event.
fn poses_as_another(catalog: &Catalog, event: &Event) -> bool {
    event.name != event.standard_name()
        && spec::try_parse(&catalog.names, &event.name).is_some_and(|named| named.id != event.id)
}

/// The events before the first bar.
fn first_list(choice: &str) -> impl Iterator<Item = &str> {
    choice.split('|').take(1).flat_map(split_list)
}
