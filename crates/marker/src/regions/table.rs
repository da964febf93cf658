//! Adds up the threads' trees, and sends the table to the daemon.

use std::{
    collections::HashMap,
    env,
    mem::take,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use hwtally_hw::{clock::tsc, perf::READING_HEAD};
use hwtally_model::{Account, Accounts, Flag, Labels, ThreadTimes, Tsc, Window};
use hwtally_protocol::{End, RegionEvent, Start, WINDOW_VARIABLE, in_lines, rank_from_env};

use super::tree::{Node, Tree};
use crate::{link::Link, lock::lock};

/// The name of the window that holds a process's regions.
const WINDOW: &str = "hwtally.regions";

/// The regions of a process.
#[derive(Default)]
pub struct Regions {
    pub(super) events: OnceLock<Vec<RegionEvent>>,
    /// A tree for each thread. One whose thread has ended goes to the next that needs one.
    pub(super) trees: Mutex<Vec<Arc<Mutex<Tree>>>>,
    /// The TSC from which on nothing has been sent.
    pub(super) since: AtomicU64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    /// A call that is under way is sent once it has ended.
    Flush,
    Exit,
}

pub fn send(regions: &Regions, link: &Link, occasion: Occasion) {
    let Some(events) = regions.events.get() else { return };
    let (mut main, mut workers) = (Vec::new(), Vec::new());
    for tree in lock(&regions.trees).iter() {
        let tree = &mut *lock(tree);
        if tree.is_main { &mut main } else { &mut workers }.extend(take_rows(tree, events.len(), occasion));
    }
    let rows = join(main, workers);
    if rows.iter().all(|row| row.times.threads == 0) {
        return;
    }
    let now = Tsc(tsc());
    let since = Tsc(regions.since.swap(now.0, Relaxed));
    let Some(mut client) = link.connect() else { return };
    let labels = [
        Some((Window::SCOPE, "thread".to_owned())),
        env::var(WINDOW_VARIABLE).ok().map(|id| (Window::WITHIN, id)),
        rank_from_env().map(|rank| (Window::RANK, rank.to_string())),
    ];
    let labels: Labels = labels.into_iter().flatten().map(|(key, text)| (key.to_owned(), text)).collect();
    let accounts = Accounts { series: events.iter().map(|event| event.series.clone()).collect(), rows };
    link.attempt(|| {
        // Stamps force no sample, so a thousand ranks can end at once.
        let is_live = client.status()?.live;
        for accounts in in_lines(accounts) {
            let start = Start {
                labels: labels.clone(),
                tsc: is_live.then_some(since),
                hold: true,
                ..Start::named(WINDOW)
            };
            let id = client.start(start)?.id;
            client.end(End {
                tsc: is_live.then_some(now),
                accounts: Some(Box::new(accounts)),
                ..End::of(id)
            })?;
        }
        Ok(())
    });
}

/// A row for each region of `tree`, which then counts from 0 again.
fn take_rows(tree: &mut Tree, events: usize, occasion: Occasion) -> Vec<Account> {
    let now = Instant::now();
    let unfinished =
        |node: &Node| node.entered.filter(|_| occasion == Occasion::Exit).map(|entered| now - entered);
    for at in 1..tree.nodes.len() {
        let (time, parent) = (unfinished(&tree.nodes[at]).unwrap_or_default(), tree.nodes[at].parent);
        tree.nodes[at].time += time;
        tree.nodes[parent].time_in_children += time;
    }
    let last = tree.nodes.len();
    let row = |at: usize| {
        let mut path: Vec<_> =
            tree.lineage(at).map(|it| String::from_utf8_lossy(&tree.nodes[it].name).into()).collect();
        path.reverse();
        let node = &mut tree.nodes[at];
        let (time, sums) = (take(&mut node.time), Vec::from_iter(node.sums.iter_mut().map(take)));
        // The children of a call that is under way are taken off once that has its own time.
        let in_children = node.time_in_children.min(time);
        node.time_in_children -= in_children;
        let (enabled, running) = (u128::from(sums[1]), u128::from(sums[2]));
        let flag = match () {
            () if take(&mut node.has_unread_call) => Flag::READ_FAILED,
            () if unfinished(node).is_some() => Flag::UNFINISHED,
            () if running >= enabled => Flag::OK,
            () if running == 0 => Flag::NOT_SCHEDULED,
            () => Flag::multiplexed((100 * running / enabled) as u8),
        };
        let scaled = |&count: &u64| {
            (u128::from(count) * enabled.max(running)).checked_div(running).map_or(count, |it| it as u64)
        };
        let count =
            |event: usize| sums.get(READING_HEAD + event).filter(|_| flag != Flag::NOT_SCHEDULED).map(scaled);
        let times = (node.calls > 0 || !time.is_zero())
            .then(|| ThreadTimes::of_one(time.as_secs_f64(), (time - in_children).as_secs_f64()));
        Account {
            path,
            calls: take(&mut node.calls),
            times: times.unwrap_or_default(),
            counts: (0..events).map(count).collect(),
            flags: (0..events)
                .map(|event| if event < tree.counted { flag } else { Flag::NOT_SCHEDULED })
                .collect(),
        }
    };
    (1..last).map(row).collect()
}

/// One row for each path. A worker's outermost region goes where the main thread has the same name, as it does
/// in a parallel loop. Its counts then also go to the regions around it, which the worker never entered.
fn join(main: Vec<Account>, workers: Vec<Account>) -> Vec<Account> {
    let mut homes = HashMap::<String, Option<Vec<String>>>::new();
    for (name, outer) in main.iter().filter_map(|row| row.path.split_last()) {
        homes.entry(name.clone()).and_modify(|home| *home = None).or_insert_with(|| Some(outer.to_vec()));
    }
    let mut positions: HashMap<Vec<String>, usize> =
        main.iter().map(|row| row.path.clone()).zip(0..).collect();
    let mut rows = main;
    for mut row in workers {
        let home = homes.get(&row.path[0]).cloned().flatten().unwrap_or_default();
        for depth in (1..=home.len()).filter(|_| row.path.len() == 1) {
            add_counts(&mut rows[positions[&home[..depth]]], &row);
        }
        row.path.splice(0..0, home);
        match positions.get(&row.path) {
            Some(&at) => {
                add_counts(&mut rows[at], &row);
                (rows[at].calls, rows[at].times) =
                    (rows[at].calls + row.calls, rows[at].times.with(row.times));
            }
            None => {
                positions.insert(row.path.clone(), rows.len());
                rows.push(row);
            }
        }
    }
    rows
}

fn add_counts(sum: &mut Account, more: &Account) {
    for (count, more) in sum.counts.iter_mut().zip(&more.counts) {
        *count = [*count, *more].into_iter().flatten().reduce(u64::saturating_add);
    }
    sum.flags.iter_mut().zip(&more.flags).for_each(|(flag, more)| *flag = flag.worse(*more));
}
