//! Regions from windows: those of one name are its calls, and one that lies within another is its child.

use std::{cmp::Reverse, collections::HashMap};

use hwtally_model::{ThreadTimes, Window};
use hwtally_store::Recording;

use super::{Inside, Region, add_region};
use crate::{Across, Digest, Error, Result, ScopeChoice, Totals, WindowRows, each_window, scope::Scope};

/// More windows than this would hold up a report, and more names would drown it.
const MOST_CALLS: usize = 20_000;
const MOST_REGIONS: usize = 256;

struct Node {
    parent: Option<usize>,
    path: Vec<String>,
    calls: u64,
    /// Calls that overlap, as those of threads do, are one spell, so that nothing is counted twice.
    spells: Vec<Window>,
}

/// Whether `inner`, which starts no earlier than `outer`, also ends no later.
fn ends_within(inner: &Window, outer: &Window) -> bool {
    let ends = inner.end.as_ref().zip(outer.end.as_ref());
    ends.is_some_and(|(inner, outer)| inner.tsc <= outer.tsc) && inner.start.run == outer.start.run
}

/// Puts `windows` into a tree. `None` if that has too many regions.
fn tree(mut windows: Vec<Window>) -> Option<Vec<Node>> {
    let first_ids = windows.iter().rev().map(|it| (it.start.run, it.id)).collect::<HashMap<_, _>>();
    windows.sort_by_key(|it| {
        (first_ids[&it.start.run], it.start.tsc, Reverse(it.end.as_ref().map(|end| end.tsc)), it.id)
    });
    let (mut nodes, mut open) = (Vec::<Node>::new(), Vec::<usize>::new());
    for window in windows {
        open.retain(|&at| nodes[at].spells.last().is_some_and(|outer| ends_within(&window, outer)));
        let parent = open.last().copied();
        let namesake = open.iter().copied().find(|&at| nodes[at].path.last() == Some(&window.name));
        let known = namesake.or_else(|| {
            nodes.iter().position(|it| it.parent == parent && it.path.last() == Some(&window.name))
        });
        let at = known.unwrap_or_else(|| {
            let path =
                parent.iter().flat_map(|&at| nodes[at].path.clone()).chain([window.name.clone()]).collect();
            nodes.push(Node { parent, path, calls: 0, spells: Vec::new() });
            nodes.len() - 1
        });
        (nodes.len() <= MOST_REGIONS).then_some(())?;
        open.extend(namesake.is_none().then_some(at));
        nodes[at].calls += 1;
        let overlaps = |last: &&mut Window| {
            last.end.as_ref().is_some_and(|end| end.run == window.start.run && end.tsc > window.start.tsc)
        };
        match nodes[at].spells.last_mut().filter(overlaps) {
            Some(last) if ends_within(&window, last) => {}
            Some(last) => last.end = window.end,
            None => nodes[at].spells.push(window),
        }
    }
    Some(nodes)
}

pub(super) fn add_regions(
    inside: &mut Inside,
    recording: &Recording,
    windows: Vec<Window>,
    scope: &ScopeChoice,
) -> Result<()> {
    let Some(nodes) = tree(windows) else {
        inside.notes.push(format!("Its windows make more than {MOST_REGIONS} regions, which are not shown."));
        return Ok(());
    };
    let mut totals: Vec<Option<Totals>> = vec![None; nodes.len()];
    let spells =
        || nodes.iter().enumerate().flat_map(|(at, node)| node.spells.iter().map(move |spell| (at, spell)));
    if spells().count() > MOST_CALLS {
        inside.notes.push(format!(
            "With over {MOST_CALLS} windows, regions have only times; `hwtally ensemble` counts them."
        ));
    } else if !nodes.is_empty() {
        let (owners, spells): (Vec<usize>, Vec<Window>) =
            spells().map(|(at, spell)| (at, spell.clone())).unzip();
        each_window(recording, &spells, scope, |position, later| {
            match &mut totals[owners[position]] {
                Some(so_far) => so_far.append(&later),
                first => *first = Some(later),
            }
            Ok::<_, Error>(())
        })?;
    }
    let (mut rows, mut seconds) = (WindowRows::new(recording), vec![0.0; nodes.len()]);
    for (at, spell) in spells() {
        seconds[at] += rows.seconds_of(spell)?.unwrap_or(0.0);
    }
    for (at, (node, totals)) in nodes.iter().zip(totals).enumerate() {
        let children = nodes.iter().zip(&seconds).filter(|(it, _)| it.parent == Some(at));
        let own = (seconds[at] - children.map(|(_, seconds)| seconds).sum::<f64>()).max(0.0);
        let region = Region {
            path: node.path.clone(),
            scope: totals.as_ref().map_or_else(|| Scope::of(node.spells.first(), scope), Totals::scope).kind,
            calls: node.calls,
            times: ThreadTimes::of_one(seconds[at], own),
            processes: 1,
            digest: totals.as_ref().map(Digest::of),
        };
        add_region(&mut inside.regions, region, Across::Time);
    }
    Ok(())
}
