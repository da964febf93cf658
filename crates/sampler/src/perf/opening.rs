//! Opens every instance of every event, and sorts out those that the kernel refuses.

use std::collections::BTreeMap;

use hwtally_hw::{
    perf::{Attributes, Perf},
    topology,
};
use nix::errno::Errno;

use super::{
    counters::Counters,
    recipe::Recipe,
    refusal,
    site::{Site, instances},
    station::{Member, Station},
};
use crate::source::{Column, Node, Opened, Source};

/// A column, which is kept unless every instance of its event that can be tried fails.
struct Candidate {
    event: usize,
    column: Column,
    is_reachable: bool,
}

/// `recipes` come in order, each with its event's position.
pub fn open(
    node: &Node,
    perf: &dyn Perf,
    child: Option<i32>,
    recipes: &[(usize, Recipe)],
    paused: bool,
) -> Opened {
    let (mut candidates, mut stations) = place(node, child, recipes, paused);
    let mut reasons = BTreeMap::new();
    for failure in stations.iter_mut().flat_map(|station| station.open(perf)) {
        let errno = refusal::errno(&failure.error);
        if errno == Errno::EMFILE {
            let reason = refusal::too_many_descriptors(candidates.len());
            return super::refuse_all(recipes.iter().map(|(event, _)| *event), &reason);
        }
        let Candidate { event, column, .. } = &mut candidates[failure.column];
        let explain = || refusal::explain(&*node.machine, &failure.attributes, &failure.error);
        column.series.unavailable =
            Some(reasons.entry((*event, errno as i32)).or_insert_with(explain).clone());
    }

    let unreachable = || "every CPU that could count it is offline or excluded".to_owned();
    let mut refused: BTreeMap<_, _> = recipes.iter().map(|(event, _)| (*event, unreachable())).collect();
    for Candidate { event, column, .. } in candidates.iter().filter(|candidate| candidate.is_reachable) {
        match (&column.series.unavailable, refused.get_mut(event)) {
            (Some(reason), Some(refusal)) => refusal.clone_from(reason),
            _ => drop(refused.remove(event)),
        }
    }

    let (mut columns, mut renumbered) = (Vec::new(), Vec::new());
    for Candidate { event, column, .. } in candidates {
        let is_kept = !refused.contains_key(&event);
        renumbered.push((is_kept && column.series.unavailable.is_none()).then_some(columns.len()));
        columns.extend(is_kept.then_some(column));
    }
    stations.iter_mut().for_each(|station| station.renumber(&renumbered));
    stations.retain(|station| !station.members.is_empty());
    let source = (!columns.is_empty())
        .then(|| Box::new(Counters::new(node, columns, stations, paused)) as Box<dyn Source>);
    Opened { source, refused: refused.into_iter().collect() }
}

fn place(
    node: &Node,
    child: Option<i32>,
    recipes: &[(usize, Recipe)],
    paused: bool,
) -> (Vec<Candidate>, Vec<Station>) {
    let known = |_| node.topology.cpus.iter().map(|cpu| cpu.id).collect();
    let online = topology::online(&*node.machine).unwrap_or_else(known);
    let (mut candidates, mut stations) = (Vec::new(), BTreeMap::<Site, Station>::new());
    for &(event, ref recipe) in recipes {
        for instance in instances(node, &online, child, recipe) {
            if instance.unavailable.is_none() {
                let attributes = Attributes { kind: instance.kind, ..recipe.attributes };
                let new = |site: &Site| Station::new(site.clone(), instance.target, !paused);
                let members = &mut stations.entry(instance.site).or_insert_with_key(new).members;
                members.push(Member {
                    event,
                    column: candidates.len(),
                    attributes,
                    need: recipe.need,
                    active: true,
                });
            }
            let mut column = recipe.column.clone().placed(instance.socket, instance.index);
            column.series.unavailable = instance.unavailable;
            candidates.push(Candidate { event, column, is_reachable: instance.target.is_some() });
        }
    }
    (candidates, stations.into_values().collect())
}
