//! Windows of every shape.

use hwtally_model::{Delay, DelayCause, MarkKind, Quality, Quantity, Series, Tsc, Unit};
use hwtally_query::{By, Error, Selector, each_window, groups};
use hwtally_testkit::{Run, hwtally, seeded_cases};
use proptest::{collection::vec, prelude::*};
use serde_json::json;

use crate::script::*;

#[test]
fn a_name_selects_its_latest_window_and_an_id_any() {
    let mut script = Script::of([on_cpu("E", 0)]);
    for count in [10, 20] {
        let id = script.start("dgemm", None, &[("n", "20000")]);
        script.step(&[count]);
        script.end(id, None);
        script.step(&[1000]);
    }
    assert_counter(&script.window("dgemm")["counters"][0], Some(20), "ok", "");
    let first = script.window("1");
    assert_counter(&first["counters"][0], Some(10), "ok", "");
    let expected = json!({
        "id": 1, "name": "dgemm", "state": "closed", "seconds": 1.0, "edges": "exact",
        "start_tsc": "25370245187777969", "end_tsc": "25370246187777969",
        "labels": {"n": "20000"}, "values": {}, "uid": 1000, "start_time": "2027-01-14T23:59:00.000000Z",
    });
    assert_eq!(first["window"], expected);
}

#[test]
fn stamped_edges_are_interpolated_within_bounds() {
    let mut script = Script::of([on_cpu("E", 0)]);
    [1000, 2000, 4000].into_iter().for_each(|count| script.step(&[count]));
    for (name, from, to) in [("short", 1300, 1700), ("long", 500, 2250), ("aligned", 1000, 2000)] {
        let id = script.start(name, Some(from * SECOND / 1000), &[]);
        script.end(id, Some(to * SECOND / 1000));
    }
    for (name, count, bounds) in [("short", 800, [0, 2000]), ("long", 3500, [2000, 7000])] {
        let report = script.window(name);
        assert_counter(&report["counters"][0], Some(count), "estimated", "interpolated");
        assert_eq!(["low", "high"].map(|key| report["counters"][0][key].as_u64().unwrap()), bounds);
        assert_eq!(report["window"]["edges"], "interpolated");
    }
    assert_eq!(script.window("short")["window"]["seconds"], 0.4);
    assert_counter(&script.window("aligned")["counters"][0], Some(2000), "ok", "");
}

#[test]
fn a_range_of_the_tsc_is_exact_on_samples_and_partial_beyond_them() {
    let mut script = Script::of([on_cpu("E", 0)]);
    [1000, 2000, 4000].into_iter().for_each(|count| script.step(&[count]));
    let at = |tenths: u64| Some(Tsc(FIRST_TSC + tenths * SECOND / 10));
    let mut counter = |from, to| script.report(Selector::Tsc { from, to }, By::Node)["counters"][0].clone();
    assert_counter(&counter(at(10), at(30)), Some(6000), "ok", "");
    assert_counter(&counter(at(25), None), Some(2000), "estimated", "interpolated");
    assert_counter(&counter(at(20), at(45)), Some(4000), "partial", "beyond the samples");
    assert_counter(&counter(Some(Tsc(5)), at(10)), Some(1000), "partial", "beyond the samples");
}

#[test]
fn a_window_across_a_restart_is_partial_and_joins_the_series_of_both_runs() {
    let mut script = Script::of([on_cpu("OLD", 0), on_cpu("BOTH", 0)]);
    let job = script.start("job", None, &[]);
    (0..3).for_each(|_| script.step(&[1, 10]));
    script.header.series = vec![on_cpu("BOTH", 0), on_cpu("NEW", 0)];
    script.restart();
    let step = script.start("step", None, &[]);
    (0..3).for_each(|_| script.step(&[100, 1000]));
    [job, step].into_iter().for_each(|id| script.end(id, None));

    let report = script.window("job");
    assert_counter(&report["counters"][0], Some(330), "partial", "started again");
    assert_counter(&report["counters"][1], Some(3000), "partial", "only a part of the time");
    assert_counter(&report["counters"][2], Some(3), "partial", "only a part of the time");
    assert_eq!(report["window"]["seconds"], 7.0);
    assert_counter(&script.window("step")["counters"][0], Some(300), "ok", "");
    let before = script.report(samples(0, 3), By::Node);
    assert_eq!(
        (&before["counters"][0]["event"], before["counters"].as_array().unwrap().len()),
        (&json!("OLD"), 2)
    );
}

#[test]
fn an_edge_whose_sample_was_never_written_takes_nothing_from_the_next_run() {
    let mut script = Script::of([on_cpu("E", 0)]);
    let job = script.start("job", None, &[]);
    script.step(&[1]);
    script.sample.sequence += 2;
    script.end(job, None);
    script.sample.sequence.0 -= 2;
    script.restart();
    script.step(&[1000]);
    assert_counter(&script.window("job")["counters"][0], Some(1), "partial", "beyond the samples");
}

#[test]
fn no_time_is_taken_across_a_reboot() {
    let mut script = Script::of([on_cpu("E", 0)]);
    let job = script.start("job", None, &[]);
    script.step(&[1]);
    (script.header.boot_id, script.sample.tsc) = ("second".into(), Tsc(FIRST_TSC + 1000 * SECOND));
    script.restart();
    script.step(&[1]);
    script.end(job, None);
    assert_eq!(
        [&script.window("job")["window"]["seconds"], &script.whole()["window"]["seconds"]],
        [&json!(null); 2]
    );
    assert!(hwtally!("report", script.path()).succeeds().stdout.contains("node-1: length unknown"));
    let intervals = hwtally!("export", script.path(), "--json").succeeds().stdout;
    assert_eq!(
        intervals.lines().map(|row| row.contains("\"seconds\":null")).collect::<Vec<_>>(),
        [false, true, false]
    );
    let latest_boot = script.report(Selector::Tsc { from: Some(Tsc(FIRST_TSC)), to: None }, By::Node);
    assert_eq!(latest_boot["samples"], json!([2, 3]));
}

#[test]
fn unfinished_and_empty_windows_say_so() {
    let mut script = Script::of([on_cpu("E", 0)]);
    script.start("open", None, &[]);
    let (killed, empty) = (script.start("killed", None, &[]), script.start("empty", None, &[]));
    script.end(empty, None);
    script.step(&[5]);
    script.mark(killed, MarkKind::Abandon, None, &[]);
    script.step(&[5]);
    script.start("fresh", None, &[]);

    let open = script.window("open");
    assert_counter(&open["counters"][0], Some(10), "partial", "unfinished");
    assert_eq!((&open["window"]["state"], &open["window"]["end_tsc"]), (&json!("open"), &json!(null)));
    assert_counter(&script.window("killed")["counters"][0], Some(5), "ok", "");
    assert_eq!(notes_with(&script.window("killed"), "unfinished: it was abandoned"), 1);
    assert_counter(&script.window("empty")["counters"][0], None, "invalid", "at one sample");
    assert_counter(&script.window("fresh")["counters"][0], None, "invalid", "unfinished");
}

#[test]
fn a_window_whose_start_has_expired_is_partial() {
    let mut script = Script::of([on_cpu("E", 0)]);
    let job = script.start("job", None, &[]);
    (0..150).for_each(|_| script.step(&[1]));
    script.end(job, None);
    std::fs::remove_file(&script.files()[0]).unwrap();
    let report = script.window("job");
    assert_counter(&report["counters"][0], Some(50), "partial", "beyond the samples");
    assert_eq!(report["window"]["seconds"], 150.0);
}

#[test]
fn a_shared_socket_is_reported() {
    let mut script = Script::of([0, 1, 2, 3].map(|cpu| on_cpu("E", cpu)));
    let earlier = script.start("earlier", None, &[("cpus", "0-3")]);
    script.step(&[1]);
    script.end(earlier, None);
    let mine = script.start("mine", None, &[("cpus", "0"), ("job", "7")]);
    script.start("my-step", None, &[("cpus", "0"), ("job", "7")]);
    script.start("far", None, &[("cpus", "2-3")]);
    script.step(&[1]);
    script.start("near", None, &[("cpus", "1-2")]);
    script.step(&[1]);
    script.end(mine, None);
    let note = "Socket 0 was shared with near (window 5, CPU 1-2).";
    assert_eq!(script.window("mine")["notes"], json!([note]));
    assert_eq!(script.window("earlier")["notes"], json!([]));
}

proptest! {
    #![proptest_config(seeded_cases(25))]

    /// Edges fall on quarters of a second, and counts are multiples of four, so the answers are whole.
    #[test]
    fn one_pass_gives_each_window_its_own_sum(
        counts in vec(0..1u64 << 40, 130),
        edges in vec((0..520usize, 1..200usize), 1..30),
    ) {
        let mut script = Script::of([on_cpu("E", 0)]);
        counts.iter().for_each(|count| script.step(&[4 * count]));
        let edges: Vec<_> = edges.into_iter().map(|(from, length)| (from, 520.min(from + length))).collect();
        for &(from, to) in &edges {
            let id = script.start("w", Some(from as u64 * SECOND / 4), &[]);
            script.end(id, Some(to as u64 * SECOND / 4));
        }
        let (recording, mut found) = (script.recording(), vec![None; edges.len()]);
        each_window(&recording, &recording.windows().unwrap(), &Default::default(), |position, totals| {
            let figure = totals.measure(&groups(totals.header(), By::Node)[0]).figure();
            assert_eq!(found[position].replace((figure.count, figure.quality)), None);
            Ok::<_, Error>(())
        })
        .unwrap();
        for ((from, to), found) in edges.into_iter().zip(found) {
            let quality = if from % 4 + to % 4 == 0 { Quality::Ok } else { Quality::Estimated };
            let count = (from..to).map(|quarter| u128::from(counts[quarter / 4])).sum();
            prop_assert_eq!(found, Some((Some(count), quality)));
        }
    }
}

#[test]
fn a_window_of_few_steps_makes_a_stepping_counter_an_estimate() {
    let energy =
        Series { quantity: Quantity::ENERGY.in_steps_of(1e-3), ..on(Unit::Rapl, "PKG_ENERGY", 0, None) };
    let user = Series {
        scale: 0.01,
        quantity: Quantity::OWN_TIME.in_steps_of(0.01),
        ..on(Unit::Os, "cpu.user", 0, Some(0))
    };
    let mut script = Script::of([on_cpu("E", 0), energy, user]);
    let (ok, estimated) = ("ok", "estimated");
    for (ms, expected) in [(2, [ok, estimated, estimated]), (50, [ok, ok, estimated]), (500, [ok; 3])] {
        let id = script.start("call", None, &[]);
        script.step_with(ms * SECOND / 1000, &[1, 1, 1], &[]);
        script.end(id, None);
        for (row, quality) in script.window("call")["counters"].as_array().unwrap().iter().zip(expected) {
            assert_counter(row, Some(1), quality, if quality == ok { "" } else { "moves in steps of 1" });
        }
    }
}

#[test]
fn stamps_that_arrive_after_a_restart_fall_where_they_were_made() {
    let mut script = Script::of([on_cpu("E", 0)]);
    let early = script.start("early", None, &[]);
    (0..4).for_each(|_| script.step(&[100]));
    script.restart();
    script.end(early, Some(3 * SECOND / 2));
    let before = script.start("before", Some(SECOND), &[]);
    script.end(before, Some(3 * SECOND));
    let across = script.start("across", Some(3 * SECOND), &[]);
    script.step(&[7]);
    script.end(across, None);
    assert_counter(&script.window("early")["counters"][0], Some(150), "estimated", "interpolated");
    assert_counter(&script.window("before")["counters"][0], Some(200), "ok", "");
    assert_counter(&script.window("across")["counters"][0], Some(107), "partial", "started again");
}

#[test]
fn a_late_mark_is_no_exact_edge_and_its_window_is_no_run() {
    let mut script = Script::of([on_cpu("E", 0)]);
    for delay in [None, None, Some(Delay { ns: Some(2 * SECOND), cause: DelayCause::Disk })] {
        script.delay = delay;
        let id = script.start("call", None, &[]);
        script.step(&[5]);
        script.end(id, None);
    }
    let report = script.window("call");
    assert_counter(&report["counters"][0], Some(5), "estimated", "waited for the disk (2.000 s)");
    assert_eq!((&report["window"]["edges"], &report["counters"][0]["low"]), (&json!("late"), &json!(null)));
    let ensemble = hwtally!("ensemble", script.path(), "--json").succeeds().json();
    assert_eq!((&ensemble["runs"], &ensemble["set_apart"][0]["reason"]), (&json!(2), &json!("late")));
}

#[test]
fn marks_that_take_over_a_twentieth_of_their_window_get_a_note() {
    let mut script = Script::of([on_cpu("E", 0)]);
    for (microseconds, notes) in [(49, 0), (51, 1)] {
        let id = script.start("call", None, &[]);
        script.step_with(SECOND / 1000, &[5], &[]);
        script.delay = Some(Delay { ns: Some(microseconds * 1000), cause: DelayCause::Marking });
        script.end(id, None);
        let report = script.window("call");
        assert_counter(&report["counters"][0], Some(5), "ok", "");
        assert_eq!(notes_with(&report, "Marking took 51 µs, 5% of the window"), notes);
    }
}

#[test]
fn a_window_that_nobody_ended_is_an_estimate() {
    let mut script = Script::of([on_cpu("E", 0)]);
    let id = script.start("leaked", None, &[]);
    script.step(&[5]);
    script.mark(id, hwtally_model::MarkKind::Expire, None, &[]);
    assert_counter(&script.window("leaked")["counters"][0], Some(5), "estimated", "nobody ended the window");
}
