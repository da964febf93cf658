//! How often `compare` calls a difference, on simulated nodes whose speed drifts.

use fastrand::Rng;
use hwtally_model::Unit;
use hwtally_studies::{
    compare::{Comparison, Ratio},
    ensemble::{Counter, Reading, Run, Runs},
};

use crate::cluster::noise;

const TRIALS: usize = 400;

/// Two sittings of `runs` each, with thirty counters. The second takes `factor` times as long.
fn compare(rng: &mut Rng, runs: usize, [scatter, wander, between]: [f64; 3], factor: f64) -> Comparison {
    let mut level = 1.0;
    let [a, b] = [1.0, factor].map(|factor| {
        let (mut table, sitting) = (Runs::default(), noise(rng, between));
        let columns: Vec<_> =
            (0..30).map(|at| table.column(&Counter::events(Unit::Core, &format!("E{at}")))).collect();
        for _ in 0..runs {
            level *= noise(rng, wander);
            let seconds = factor * sitting * level * noise(rng, scatter);
            let count =
                |&at: &usize| (at, Reading::Exact(if at < 10 { seconds } else { 1.0 } * noise(rng, scatter)));
            table.push(Run { seconds, ..Run::default() }, Vec::from_iter(columns.iter().map(count)));
        }
        table
    });
    Comparison::of(&a, &b, &[], &[])
}

fn ratios(comparison: &Comparison) -> impl Iterator<Item = &Ratio> {
    let window = &comparison.windows[0];
    window.counters.iter().map(|it| &it.ratio).chain([&window.seconds])
}

#[test]
fn like_runs_differ_one_time_in_twenty_at_most_and_five_percent_shows() {
    let rng = &mut Rng::with_seed(20);
    for (runs, spread) in [
        (10, [0.01, 0.0, 0.0]),
        (10, [0.01, 0.002, 0.005]),
        (30, [0.01, 0.002, 0.0]),
        (30, [0.02, 0.0, 0.005]),
    ] {
        let (mut alarms, mut seen) = (0, 0);
        for _ in 0..TRIALS {
            let (same, slower) = (compare(rng, runs, spread, 1.0), compare(rng, runs, spread, 1.05));
            alarms += usize::from(ratios(&same).any(|it| it.significant));
            seen += usize::from(slower.windows[0].seconds.significant);
            for ratio in ratios(&same).chain(ratios(&slower)) {
                assert_eq!(
                    ratio.significant,
                    !(ratio.low.unwrap()..ratio.high.unwrap()).contains(&1.0),
                    "{ratio:?}"
                );
            }
        }
        eprintln!("{runs} runs, {spread:?}: {alarms} false alarms, and 5% seen {seen} times, in {TRIALS}");
        assert!(20 * alarms <= TRIALS && 100 * seen >= 85 * TRIALS);
    }
}
