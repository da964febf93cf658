//! Ranks and regions, from the accounts that processes left on their windows.

use hwtally_model::{Header, Tsc, Window};
use hwtally_store::Recording;

use super::{Inside, Rank, Region, add_region};
use crate::{Across, Digest, ScopeKind, Totals, totals::header_of};

const NO_COUNTS: &str = "Some regions have times but no counts, since perf opened no event for their threads; `hwtally doctor` gives the fix.";

/// Processes of one rank that ran one after another.
struct Lane<'a> {
    rank: Option<&'a String>,
    free_from: Tsc,
    regions: Vec<Region>,
}

impl Digest {
    /// What the command of `window` counted, if it has an account.
    pub fn of_command(recording: &Recording, window: &Window) -> Option<Digest> {
        command(recording.header(), window).map(|(digest, _)| digest)
    }
}

fn command(header: &Header, window: &Window) -> Option<(Digest, f64)> {
    let accounts = window.accounts.as_deref()?;
    let row = accounts.rows.iter().find(|row| row.path.is_empty())?;
    Some((Digest::of(&Totals::of_account(&header_of(accounts, header), row)), row.times.most))
}

pub(super) fn read(header: &Header, windows: &[&Window]) -> Inside {
    let (mut inside, mut lanes) = (Inside::default(), Vec::<Lane>::new());
    let mut lacks_counts = false;
    for &window in windows {
        let (Some(accounts), Some(end)) = (window.accounts.as_deref(), &window.end) else { continue };
        let number = |label| window.labels.get(label)?.parse().ok();
        if let Some((rank, (digest, seconds))) = number(Window::RANK).zip(command(header, window)) {
            let program = window.name.strip_suffix(Window::RANK_SUFFIX).unwrap_or(&window.name).to_owned();
            inside.ranks.push(Rank { rank, of: number(Window::RANKS), program, seconds, digest });
        }
        let (rank, own_header) = (window.labels.get(Window::RANK), header_of(accounts, header));
        let free =
            (0..lanes.len()).filter(|&at| lanes[at].rank == rank && lanes[at].free_from <= window.start.tsc);
        // A process that flushes goes on where it left off.
        let at = free.max_by_key(|&at| lanes[at].free_from).unwrap_or_else(|| {
            lanes.push(Lane { rank, free_from: end.tsc, regions: Vec::new() });
            lanes.len() - 1
        });
        for row in accounts.rows.iter().filter(|row| !row.path.is_empty()) {
            let (path, digest) = (row.path.clone(), Some(Digest::of(&Totals::of_account(&own_header, row))));
            let region = Region {
                path,
                scope: ScopeKind::Thread,
                calls: row.calls,
                times: row.times,
                processes: 1,
                digest,
            };
            add_region(&mut lanes[at].regions, region, Across::Time);
            lanes[at].free_from = end.tsc;
            lacks_counts |= accounts.series.is_empty();
        }
    }
    for region in lanes.into_iter().flat_map(|lane| lane.regions) {
        add_region(&mut inside.regions, region, Across::Places);
    }
    inside.notes.extend(lacks_counts.then(|| NO_COUNTS.into()));
    inside
}
