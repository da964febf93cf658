//! The gate: every number is right or marked, on random nodes with random histories.
//!
//! A seed is drawn into a [`history::History`], which is played to the real daemon on a simulated node and
//! clock. The simulator tells the [`truth`], and [`excuses`] says what each fault may have touched. The
//! [`judge`] then holds each of the [`views`] to both.
//!
//! `GATE_HISTORIES` sets the number of histories, and `GATE_SEED` the first seed.
#![allow(clippy::unwrap_used, clippy::disallowed_macros)]

mod coverage;
mod damage;
mod draw;
mod events;
mod excuses;
mod hardware;
mod history;
mod judge;
mod metrics;
mod play;
mod row;
mod truth;
mod views;

use std::{env, panic};

use hwtally_store::Recording;
use tempfile::TempDir;

use crate::{coverage::Coverage, history::History, judge::Judge};

/// Enough for every kind of fault to come about.
const QUICK_SHARE: u64 = 128;
/// Histories with what the quick share lacks: a label that is free again, a takeover just after a set's first start,
/// a relabelled event on a CPU that is placed later, a pause of a counter that was taken back, a freeze
/// beside a first channel that is hidden, dies and L3 caches whose CPUs come online one by one,
/// a sample that vouches for less than the one before, and an offline socket beside counters that were in use.
const RARE_SEEDS: [u64; 12] = [
    100_982, 104_334, 105_857, 119_889, 113_842, 110_795, 113_236, 116_193, 201_024, 214_830, 215_673,
    216_690,
];

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn check(history: &History) -> Coverage {
    // The writer syncs its files, which costs nothing in memory.
    let folder = TempDir::new_in("/dev/shm").unwrap();
    let mut judge = Judge::new(history);
    let path = play::play(history, &mut judge, folder.path());
    judge.learn_samples(&Recording::open(&path).unwrap());
    if history.keep_bytes.is_some() {
        judge.excuse_expiry();
        damage::note_thinning(&path, &mut judge);
    }
    history.damage.iter().for_each(|&damage| damage::apply(damage, &path, &mut judge));
    views::check(history, &path, folder.path(), &mut judge);
    judge.coverage.note_history(history);
    judge.coverage
}

#[test]
fn every_number_is_right_or_marked() {
    let (first, histories) = (setting("GATE_SEED", 0), setting("GATE_HISTORIES", QUICK_SHARE));
    let (mut coverage, mut failed) = (Coverage::default(), Vec::new());
    let rare = RARE_SEEDS.into_iter().filter(|_| first == 0);
    for seed in (first..first + histories).chain(rare) {
        let history = draw::history(seed);
        match panic::catch_unwind(|| check(&history)) {
            Ok(covered) => coverage.merge(covered),
            Err(_) => {
                eprintln!(
                    "That was seed {seed}. Rerun it with GATE_SEED={seed} GATE_HISTORIES=1.\n{history}"
                );
                failed.push(seed);
            }
        }
    }
    coverage.print();
    assert!(failed.is_empty(), "{} of {histories} histories failed: {failed:?}", failed.len());
    if first == 0 && histories >= QUICK_SHARE {
        coverage.assert_complete();
    }
}
