//! What lies inside a window: its command's own counts, its ranks and its regions.

mod accounts;
mod marks;

use hwtally_model::{ThreadTimes, Window};
use hwtally_store::Recording;
use serde::{Deserialize, Serialize};

use crate::{Across, Digest, Result, Rows, ScopeKind, Selection, Totals};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inside {
    pub command: Option<Digest>,
    pub ranks: Vec<Rank>,
    /// Each comes after its parent.
    pub regions: Vec<Region>,
    pub notes: Vec<String>,
}

/// What the processes of one MPI rank counted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rank {
    pub rank: u32,
    /// How many ranks its run had, on all nodes.
    pub of: Option<u32>,
    pub program: String,
    pub seconds: f64,
    pub digest: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Region {
    /// The names of its ancestors, and then its own.
    pub path: Vec<String>,
    /// `Thread` if threads counted themselves. Otherwise it is made of windows, and this is their scope.
    pub scope: ScopeKind,
    pub calls: u64,
    pub times: ThreadTimes,
    /// How many processes it ran in at once.
    pub processes: u64,
    /// `None` if it has too many windows to total.
    pub digest: Option<Digest>,
}

#[derive(Clone, Debug, Serialize)]
pub struct RankRow {
    pub rank: u32,
    pub host: String,
    pub program: String,
    pub seconds: f64,
    #[serde(flatten)]
    pub rows: Rows,
}

#[derive(Clone, Debug, Serialize)]
pub struct RegionRow {
    pub name: String,
    pub path: Vec<String>,
    pub scope: ScopeKind,
    pub calls: u64,
    /// The time of the thread that spent the most in it.
    pub seconds: f64,
    pub self_seconds: f64,
    pub least_seconds: f64,
    pub mean_seconds: f64,
    pub threads: u64,
    pub processes: u64,
    #[serde(flatten)]
    pub rows: Rows,
}

impl Inside {
    /// `totals` are those of `selection`.
    pub fn of(recording: &Recording, selection: &Selection, totals: &Totals) -> Result<Inside> {
        let (own, referee) = (selection.window.as_ref(), recording.referee());
        let mut windows = selection.windows_near(recording)?;
        // A job holds all that was opened in it. Any other window holds only what its own user opened there, and
        // so does a job that nothing can be inside, since it names neither an owner nor a cgroup.
        let has_inside = |it: &Window| {
            referee.is_job(it)
                && [Window::USER, Window::UID, Window::CGROUP].iter().any(|&key| it.labels.contains_key(key))
        };
        windows.retain(|(it, _)| match own {
            Some(own) if has_inside(own) => it.job_window() == Some(own.id),
            Some(own) => {
                it.id != own.id
                    && (it.uid, it.job_window()) == (own.uid, own.job_window())
                    && !referee.is_job(it)
            }
            None => it.job_window().is_none() && !referee.is_job(it),
        });
        let is_held = |(it, is_within): &&(Window, bool)| match (it.labels.get(Window::WITHIN), own) {
            (Some(outer), Some(own)) if !has_inside(own) => outer.parse() == Ok(own.id),
            (_, own) => *is_within || own.is_some_and(has_inside),
        };
        let parts: Vec<&Window> =
            windows.iter().filter(is_held).map(|(it, _)| it).filter(|it| it.is_part()).chain(own).collect();
        let mut inside = accounts::read(recording.header(), &parts);
        inside.command =
            own.and_then(|it| Digest::of_command(recording, it)).or_else(|| Digest::of_processes(totals));
        inside.command = inside.command.or_else(|| Rank::sum(&inside.ranks));

        let marked =
            windows.into_iter().filter(|(it, is_within)| *is_within && !it.is_part() && it.end.is_some());
        marks::add_regions(&mut inside, recording, marked.map(|(it, _)| it).collect(), &selection.scope)?;
        Ok(inside)
    }

    /// Adds what was inside the same job on another node.
    pub fn add_node(&mut self, other: Inside) {
        self.ranks.extend(other.ranks);
        self.command = Rank::sum(&self.ranks);
        other.regions.into_iter().for_each(|region| add_region(&mut self.regions, region, Across::Places));
        self.notes.extend(Vec::from_iter(other.notes.into_iter().filter(|note| !self.notes.contains(note))));
    }

    pub fn rank_rows(&self) -> Vec<RankRow> {
        let row = |Rank { rank, program, seconds, digest, .. }: &Rank| RankRow {
            rank: *rank,
            host: digest.header().host.clone(),
            program: program.clone(),
            seconds: *seconds,
            rows: digest.rows(),
        };
        let mut rows: Vec<RankRow> = self.ranks.iter().map(row).collect();
        rows.sort_by_key(|row| row.rank);
        rows
    }

    pub fn region_rows(&self) -> Vec<RegionRow> {
        let row = |Region { path, scope, calls, times, processes, digest }: &Region| RegionRow {
            name: path.last().cloned().unwrap_or_default(),
            path: path.clone(),
            scope: *scope,
            calls: *calls,
            seconds: times.most,
            self_seconds: times.most_self,
            least_seconds: times.least,
            mean_seconds: times.sum / times.threads.max(1) as f64,
            threads: times.threads,
            processes: *processes,
            rows: digest.as_ref().map(Digest::rows).unwrap_or_default(),
        };
        self.regions.iter().map(row).collect()
    }
}

impl Rank {
    /// The counts of all ranks, if they are of one run.
    fn sum(ranks: &[Rank]) -> Option<Digest> {
        let numbers: std::collections::BTreeSet<u32> = ranks.iter().map(|it| it.rank).collect();
        let longest = ranks.iter().map(|it| it.seconds).fold(0.0, f64::max);
        let digests =
            ranks.iter().map(|it| it.digest.clone().spread_over(longest).named(&format!("rank {}", it.rank)));
        Digest::sum(digests, Across::Places).filter(|_| numbers.len() == ranks.len())
    }
}

/// Adds `region` to its namesake, or else puts it after the last of its parent's descendants.
fn add_region(regions: &mut Vec<Region>, region: Region, across: Across) {
    let is_kin = |it: &Region| (it.scope == ScopeKind::Thread) == (region.scope == ScopeKind::Thread);
    let Some(known) = regions.iter_mut().find(|it| is_kin(it) && it.path == region.path) else {
        let parent = &region.path[..region.path.len().saturating_sub(1)];
        let last = regions.iter().rposition(|it| is_kin(it) && it.path.starts_with(parent));
        return regions.insert(last.map_or(regions.len(), |last| last + 1), region);
    };
    let (a, b) = (known.times, region.times);
    known.calls = known.calls.saturating_add(region.calls);
    (known.times, known.processes) = match across {
        Across::Places => (a.with(b), known.processes + region.processes),
        Across::Time => {
            let (least, most, most_self) = (a.least + b.least, a.most + b.most, a.most_self + b.most_self);
            (ThreadTimes { threads: a.threads.max(b.threads), least, most, sum: a.sum + b.sum, most_self }, 1)
        }
    };
    let seconds = if across == Across::Places { known.times.most } else { 0.0 };
    let both = known.digest.take().zip(region.digest).map(|(a, b)| [a, b].map(|it| it.spread_over(seconds)));
    known.digest = both.and_then(|both| Digest::sum(both, across));
}
