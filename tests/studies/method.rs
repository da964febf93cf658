//! The ensemble's method, on simulated tables where the truth is known.

use hwtally_studies::ensemble::{Ensemble, Finding, Settings, Verdict};

use crate::cluster::{self, DRAM_READS, EVICTIONS, Fate, L2_FILLS, Planned};

fn analyse(plan: &[Planned]) -> Ensemble {
    Ensemble::of(&cluster::table(plan, |_, _| true), &Settings::default()).unwrap()
}

fn finding<'a>(ensemble: &'a Ensemble, event: &str) -> &'a Finding {
    let all = [&ensemble.suspects, &ensemble.ruled_out, &ensemble.undecided];
    all.into_iter().flatten().find(|finding| finding.counter.event == event).unwrap()
}

fn top_three(ensemble: &Ensemble) -> Vec<&str> {
    let mut events: Vec<_> = ensemble.suspects[..3].iter().map(|it| it.counter.event.as_str()).collect();
    events.sort();
    events
}

fn slow_runs(ensemble: &Ensemble, only_disturbed: bool) -> Vec<(String, u64)> {
    let wanted = ensemble.slow.iter().filter(|slow| !only_disturbed || !slow.disturbed_by.is_empty());
    let mut runs: Vec<_> = wanted.map(|slow| (slow.run.host.clone(), slow.run.id)).collect();
    runs.sort();
    runs
}

#[test]
fn finds_the_planted_runs_and_their_cause_among_decoys() {
    for seed in 0..5 {
        let plan = cluster::plan(seed, 31, 3200, true);
        let ensemble = analyse(&plan);
        assert_eq!(slow_runs(&ensemble, false), cluster::fated(&plan, &[Fate::Evicted, Fate::Disturbed]));
        assert_eq!(slow_runs(&ensemble, true), cluster::fated(&plan, &[Fate::Disturbed]));
        assert_eq!(top_three(&ensemble), [L2_FILLS, EVICTIONS, DRAM_READS], "seed {seed}");
        for (event, verdict) in [
            ("UNC_CHA_CLOCKTICKS", Verdict::FollowsTime),
            ("PKG_ENERGY", Verdict::FollowsTime),
            ("cpu.idle", Verdict::FollowsTime),
            ("UNC_M_DRAM_REFRESH.HIGH", Verdict::FollowsTime),
            ("UNC_UPI_TxL_FLITS.NULL", Verdict::FollowsTime),
            ("CYCLE_ACTIVITY.STALLS_L2_MISS", Verdict::Symptom),
            ("MACHINE_CLEARS.COUNT", Verdict::TooSmall),
            ("MEM_LOAD_RETIRED.L3_MISS", Verdict::Minor),
            ("INST_RETIRED.ANY", Verdict::Constant),
            ("L1D.REPLACEMENT", Verdict::Unrelated),
        ] {
            assert_eq!(finding(&ensemble, event).verdict, verdict, "{event}, seed {seed}");
        }
        let fills = finding(&ensemble, L2_FILLS);
        assert!(fills.r.unwrap() < 0.6 && fills.separation.unwrap() > 0.9, "{fills:?}");
    }
}

#[test]
fn claims_nothing_where_nothing_is_planted() {
    for (nodes, runs, seeds) in [(31, 3200, 20), (1, 30, 200), (3, 12, 200)] {
        let claims = |&seed: &u64| {
            let ensemble = analyse(&cluster::plan(seed, nodes, runs, false));
            !ensemble.slow.is_empty() || !ensemble.suspects.is_empty()
        };
        let claiming = (0..seeds).filter(claims).count() as u64;
        assert!(claiming <= seeds / 20, "{claiming} of {seeds} seeds of {runs} runs");
    }
}

#[test]
fn blames_no_counter_for_slow_runs_that_none_explains() {
    let claims = |&seed: &u64| {
        let mut plan = cluster::plan(seed, 4, 400, false);
        plan.iter_mut().step_by(51).for_each(|run| run.seconds *= 1.3);
        let ensemble = analyse(&plan);
        assert_eq!(ensemble.slow.len(), 8);
        !ensemble.suspects.is_empty()
    };
    assert!((0..40).filter(claims).count() <= 2);
}

#[test]
fn a_count_that_rises_no_more_than_time_is_found_if_slow_nodes_do_not_share_it() {
    let (mut plan, rng) = (cluster::plan(5, 31, 3200, true), &mut fastrand::Rng::with_seed(5));
    for run in &mut plan {
        let rise = if run.fate == Fate::Evicted { 1.25 } else { 1.0 };
        *run.counts.last_mut().unwrap() = 3e10 * rise * cluster::noise(rng, 0.1);
    }
    assert_eq!(finding(&analyse(&plan), EVICTIONS).verdict, Verdict::Likely);
}

#[test]
fn a_slow_node_is_no_slow_run() {
    let mut plan = cluster::plan(1, 5, 200, false);
    plan.iter_mut().filter(|run| run.host == "003").for_each(|run| run.seconds *= 1.25);
    let ensemble = analyse(&plan);
    let slow_nodes: Vec<_> = ensemble.nodes.iter().filter(|node| node.slow).map(|node| &node.host).collect();
    assert_eq!((ensemble.slow.len(), slow_nodes), (0, vec![&"003".to_owned()]));
}

#[test]
fn of_two_runs_neither_is_the_slow_one() {
    let mut plan = cluster::plan(1, 1, 2, false);
    plan[1].seconds *= 2.0;
    assert!(analyse(&plan).slow.is_empty());
}

#[test]
fn one_slow_run_in_200_gives_leads_and_no_proof() {
    let mut plan = cluster::plan(3, 1, 200, true);
    plan.remove(plan.iter().position(|run| run.fate == Fate::Evicted).unwrap());
    let ensemble = analyse(&plan);
    assert_eq!(ensemble.slow.len(), 1);
    assert_eq!(finding(&ensemble, EVICTIONS).verdict, Verdict::Unconfirmed);
    assert!(ensemble.suspects.iter().all(|suspect| suspect.verdict != Verdict::Likely));
    assert!([EVICTIONS, DRAM_READS, L2_FILLS].contains(&ensemble.suspects[0].counter.event.as_str()));
}

#[test]
fn a_few_stray_events_in_a_slow_run_are_no_lead() {
    let mut plan = cluster::plan(1, 1, 12, false);
    plan.iter_mut().for_each(|run| *run.counts.last_mut().unwrap() = 0.0);
    plan[3].seconds *= 1.5;
    *plan[3].counts.last_mut().unwrap() = 3.0;
    assert_eq!(finding(&analyse(&plan), EVICTIONS).verdict, Verdict::Inconclusive);
}

#[test]
fn each_counter_is_judged_on_the_batches_that_counted_it() {
    let plan = cluster::plan(7, 31, 3200, true);
    let counted = |run: &Planned, event: &str| match event {
        L2_FILLS => run.id <= 50,
        DRAM_READS => run.id > 50,
        "UNC_M_CAS_COUNT.WR" => run.fate == Fate::Normal,
        "L1D.REPLACEMENT" => run.id == 1 && run.host == "000",
        _ => true,
    };
    let ensemble = Ensemble::of(&cluster::table(&plan, counted), &Settings::default()).unwrap();
    assert_eq!(top_three(&ensemble), [L2_FILLS, EVICTIONS, DRAM_READS]);
    let undisturbed = plan.iter().filter(|run| run.id <= 50 && run.fate != Fate::Disturbed).count();
    assert_eq!(finding(&ensemble, L2_FILLS).runs, undisturbed);
    assert_eq!(finding(&ensemble, "UNC_M_CAS_COUNT.WR").verdict, Verdict::NotInSlowRuns);
    assert_eq!(finding(&ensemble, "L1D.REPLACEMENT").verdict, Verdict::TooFewRuns);
}

#[test]
fn a_counter_that_falls_in_slow_runs_is_a_suspect_too() {
    let mut plan = cluster::plan(2, 2, 100, false);
    for run in plan.iter_mut().step_by(17) {
        run.seconds *= 1.3;
        *run.counts.last_mut().unwrap() = 0.0;
    }
    let first = &analyse(&plan).suspects[0];
    assert_eq!((first.counter.event.as_str(), first.separation), (EVICTIONS, Some(-1.0)));
    assert!(first.slope_ns.unwrap() < 0.0);
}

#[test]
fn estimated_counts_rule_no_cause_out() {
    use hwtally_studies::ensemble::{Counter, Reading, Run, Runs};
    let mut table = Runs::default();
    let [faults, switches] = ["page-faults", "context-switches"]
        .map(|it| table.column(&Counter::events(hwtally_model::Unit::Software, it)));
    for step in 0..200 {
        let seconds = if step % 20 == 7 { 3.0 } else { 1.0 + f64::from(step % 7) / 100.0 };
        // An interpolated count is a share of its interval's, and so follows the time.
        let readings =
            [(faults, Reading::Estimated(900.0 * seconds)), (switches, Reading::Exact(900.0 * seconds))];
        table.push(Run { seconds, ..Run::default() }, readings);
    }
    let ensemble = Ensemble::of(&table, &Settings::default()).unwrap();
    assert_eq!(
        [&ensemble.undecided, &ensemble.ruled_out].map(|it| it[0].verdict),
        [Verdict::Estimated, Verdict::FollowsTime]
    );
}
