//! Every open perf event, as one source.

use std::collections::BTreeMap;

use hwtally_hw::{
    perf::{Attributes, Perf},
    topology,
};
use hwtally_model::{CpuList, Flag};
use nix::errno::Errno;

use super::{
    recipe::Recipe,
    refusal,
    site::{Site, instances},
    station::{Member, Station},
};
use crate::source::{Column, Node, Opened, Readings, Source};

pub struct Counters {
    node: Node,
    columns: Vec<Column>,
    /// The columns that could not be opened at the start.
    unavailable: Vec<usize>,
    stations: Vec<Station>,
    paused: bool,
    /// Whether the last read found events that would not open again.
    failing: bool,
}

/// Opens each recipe, given with its event's position, wherever it counts.
pub fn open(node: &Node, perf: &dyn Perf, child: Option<i32>, recipes: &[(usize, Recipe)]) -> Opened {
    let machine = &*node.machine;
    let online =
        topology::online(machine).unwrap_or_else(|_| node.topology.cpus.iter().map(|cpu| cpu.id).collect());
    let mut stations = BTreeMap::<Site, Station>::new();
    // Each column with its event, and whether it can be tried now.
    let mut columns = Vec::<(usize, Column, bool)>::new();
    for (event, recipe) in recipes {
        for instance in instances(node, &online, child, recipe) {
            if instance.unavailable.is_none() {
                let attributes = Attributes { kind: instance.kind, ..recipe.attributes };
                let station = stations.entry(instance.site.clone());
                let members =
                    &mut station.or_insert_with(|| Station::new(instance.site, instance.target)).members;
                members.push(Member {
                    event: *event,
                    column: columns.len(),
                    attributes,
                    need: recipe.need,
                    active: true,
                });
            }
            let mut column = recipe.column.clone();
            let series = &mut column.series;
            (series.socket, series.index, series.unavailable) =
                (instance.socket, instance.index, instance.unavailable);
            columns.push((*event, column, instance.target.is_some()));
        }
    }

    let mut reasons = BTreeMap::new();
    for failure in stations.values_mut().flat_map(|station| station.open(perf)) {
        let (event, column, _) = &mut columns[failure.column];
        let errno = refusal::errno(&failure.error);
        if errno == Errno::EMFILE {
            let reason = refusal::too_many_descriptors(columns.len());
            return super::refuse_all(recipes.iter().map(|(event, _)| *event), &reason);
        }
        let explain = || refusal::explain(machine, &failure.attributes, &failure.error);
        column.series.unavailable =
            Some(reasons.entry((*event, errno as i32)).or_insert_with(explain).clone());
    }

    let mut refused = BTreeMap::new();
    for (event, _) in recipes {
        let of_event =
            &columns[columns.partition_point(|c| c.0 < *event)..columns.partition_point(|c| c.0 <= *event)];
        let mut reasons =
            of_event.iter().filter(|(.., tried)| *tried).map(|(_, column, _)| &column.series.unavailable);
        if reasons.clone().all(Option::is_some) {
            let reason = reasons.next().cloned().flatten();
            refused.insert(
                *event,
                reason.unwrap_or_else(|| "every CPU that could count it is offline or excluded".into()),
            );
        }
    }

    let (mut kept, mut unavailable, mut renumbered) = (Vec::new(), Vec::new(), vec![None; columns.len()]);
    for (old, (_, column, _)) in
        columns.into_iter().enumerate().filter(|(_, (event, ..))| !refused.contains_key(event))
    {
        match column.series.unavailable {
            Some(_) => unavailable.push(kept.len()),
            None => renumbered[old] = Some(kept.len()),
        }
        kept.push(column);
    }
    let mut stations: Vec<Station> = stations.into_values().collect();
    stations.iter_mut().for_each(|station| station.renumber(&renumbered));
    stations.retain(|station| !station.members.is_empty());
    let counters =
        Counters { node: node.clone(), columns: kept, unavailable, stations, paused: false, failing: false };
    Opened {
        source: (!counters.columns.is_empty()).then(|| Box::new(counters) as Box<dyn Source>),
        refused: refused.into_iter().collect(),
    }
}

impl Counters {
    /// Opens what is wanted and not yet open, and starts it. What fails is tried again by `read`.
    fn start(&mut self) {
        let Some(perf) = self.node.machine.perf().filter(|_| !self.paused) else { return };
        for station in &mut self.stations {
            // A group that will not start reads as not scheduled or as dead.
            let _ = station.set_enabled(true);
            station.open(perf);
        }
    }
}

impl Source for Counters {
    fn columns(&self) -> Vec<Column> {
        self.columns.clone()
    }

    fn read(&mut self, mut readings: Readings<'_>) {
        let machine = &*self.node.machine;
        match machine.perf() {
            Some(perf) if !self.paused => {
                let failure =
                    self.stations.iter_mut().filter_map(|station| station.read(perf, &mut readings)).last();
                match (&failure, self.failing) {
                    (Some(failure), false) => tracing::warn!(
                        "cannot open {} again: {}",
                        self.columns[failure.column].series.event,
                        refusal::explain(machine, &failure.attributes, &failure.error)
                    ),
                    (None, true) => tracing::info!("all perf events are open again"),
                    _ => {}
                }
                self.failing = failure.is_some();
            }
            _ => readings.flags.fill(Flag::PAUSED),
        }
        self.unavailable.iter().for_each(|&column| readings.flags[column] = Flag::NOT_MEASURED);
    }

    fn hotplug(&mut self, node: &Node, online: &CpuList) {
        let Some(perf) = node.machine.perf() else { return };
        for station in &mut self.stations {
            station.move_to(perf, station.site.target(node, online), self.paused);
        }
    }

    /// Disabling frees the counters as closing would, and starting again needs no privilege.
    fn pause(&mut self) -> Result<(), String> {
        self.paused = true;
        let stopped = self.stations.iter_mut().try_for_each(|station| station.set_enabled(false));
        stopped.map_err(|error| format!("cannot stop a perf event: {error}"))
    }

    fn resume(&mut self) {
        self.paused = false;
        self.start();
    }

    fn activate(&mut self, events: &[usize]) {
        self.stations.iter_mut().for_each(|station| station.activate(events));
        self.start();
    }
}
