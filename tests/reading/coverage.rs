//! A sum knows which event it is of, and which places it should cover.

use hwtally_model::{
    Backend, Bounds, EventId, Flag, Header, Inventory, Kind, MetricDefinition, Part, Place, PlaceKind,
    Presence, Series, Unit,
};
use hwtally_query::{Across, By, Selection, Selector, Totals, groups};
use hwtally_render::timeline::Timeline;
use hwtally_testkit::{Run, hwtally};
use serde_json::{Value, json};

use crate::script::*;

fn node_with(parts: Vec<Part>, series: Vec<Series>) -> Script {
    let mut script =
        Script::new(Header { topology: four_cpus(), inventory: Inventory { parts }, ..header(series) });
    script.step(&[10; 8]);
    script
}

fn part(unit: Option<Unit>, place: Place, presence: Presence) -> Part {
    Part { unit, place, presence, why: "out of reach".into() }
}

/// Each row as `SOCKET/INDEX=COUNT QUALITY`.
fn rows(script: &mut Script, by: By) -> Vec<String> {
    let row = |row: &Value| format!("{}/{}={} {}", row["socket"], row["index"], row["count"], row["quality"]);
    let report = script.report(Selector::All, by);
    report["counters"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| row(it).replace("null", "").replace('"', ""))
        .collect()
}

#[test]
fn an_excluded_cpu_is_missed_and_an_offline_one_is_not() {
    let three = || Vec::from([0, 1, 2].map(|cpu| on_cpu("E", cpu)));
    let mut excluded = node_with(vec![part(None, Place::cpu(3, Some(1)), Presence::Excluded)], three());
    assert_eq!(rows(&mut excluded, By::Socket), ["0/=20 ok", "1/=10 partial"]);
    assert_counter(&excluded.whole()["counters"][0], Some(30), "partial", "CPU 3: out of reach");
    assert_eq!(excluded.whole()["counters"][0]["coverage"], 0.75);

    let mut offline = node_with(vec![part(None, Place::cpu(3, Some(1)), Presence::Offline)], three());
    assert_eq!(rows(&mut offline, By::Socket), ["0/=20 ok", "1/=10 ok"]);
    let exported = hwtally!("export", offline.path()).succeeds().stdout;
    assert!(exported.ends_with(",core/E/,,\n"), "there is no coverage of nothing: {exported}");
}

#[test]
fn an_excluded_cpu_is_missed_until_it_has_been_offline_for_a_whole_interval() {
    let three = || Vec::from([0, 1, 2].map(|cpu| on_cpu("E", cpu)));
    let mut script = node_with(vec![part(None, Place::cpu(3, Some(1)), Presence::Excluded)], three());
    script.header.inventory.parts[0].presence = Presence::Offline;
    script.change_series(three());
    (0..2).for_each(|_| script.step(&[10; 3]));
    let mut counter = |from, to| script.report(samples(from, to), By::Node)["counters"][0].clone();
    assert_counter(&counter(1, 3), Some(60), "partial", "CPU 3: the CPU went offline");
    assert_counter(&counter(2, 3), Some(30), "ok", "");
}

#[test]
fn a_source_that_finds_too_little_cannot_hide_it() {
    let mut script =
        node_with(Vec::new(), vec![on_cpu("E", 0), on(Unit::Imc, "M", 0, Some(0)), temperature(1)]);
    assert_eq!(rows(&mut script, By::Node), ["/=10 partial", "/=10 partial", "/= partial"]);
}

#[test]
fn a_cpu_of_unknown_socket_may_be_missing_from_any_socket() {
    let hidden = part(None, Place::cpu(9, None), Presence::Hidden);
    let mut script = node_with(vec![hidden], (0..4).map(|cpu| on_cpu("E", cpu)).collect());
    assert_eq!(rows(&mut script, By::Socket), ["/= invalid", "0/=20 partial", "1/=20 partial"]);
    assert_eq!(rows(&mut script, By::Instance)[..2], ["/9= invalid", "0/0=10 ok"]);
}

#[test]
fn a_socket_that_was_never_seen_is_missing_from_the_node_alone() {
    let unseen = part(None, Place::of_kind(PlaceKind::Socket), Presence::Unknown);
    let energy = [0, 1].map(|socket| on(Unit::Rapl, "PKG_ENERGY", socket, None));
    let mut script = node_with(vec![unseen], (0..4).map(|cpu| on_cpu("E", cpu)).chain(energy).collect());
    assert_eq!(rows(&mut script, By::Node), ["/=40 ok", "/=20 partial"]);
    assert_eq!(rows(&mut script, By::Socket)[2..], ["/= invalid", "0/=10 ok", "1/=10 ok"]);
    assert_eq!(metric(&script.whole(), "package_power", None)["quality"], "partial");
}

#[test]
fn a_hidden_channel_spoils_its_socket_and_numa_node() {
    let hidden = part(Some(Unit::Imc), Place::of(Unit::Imc, Some(1), Some(1)), Presence::Hidden);
    let mut script = node_with(vec![hidden], [0, 1].map(|socket| on(Unit::Imc, "M", socket, Some(0))).into());
    assert_eq!(rows(&mut script, By::Numa), ["0/0=10 ok", "1/1=10 partial"]);
}

#[test]
fn boxes_go_by_socket_unless_each_is_known_to_lie_in_one_numa_node() {
    let cha = |event, index, numa| {
        let series = on(Unit::Cha, event, 0, Some(index));
        Series { place: Place { numa, ..series.place.clone() }, ..series }
    };
    let chas = [cha("A", 0, Some(0)), cha("A", 1, Some(1)), cha("B", 0, Some(0)), cha("B", 1, None)];
    let mut header = header([on_cpu("E", 0), on_cpu("E", 1)].into_iter().chain(chas).collect());
    header.topology.cpus[1].numa_node = Some(1);
    let mut script = Script::new(header);
    script.step(&[1, 2, 4, 8, 16, 32]);
    assert_eq!(rows(&mut script, By::Numa), ["0/0=1 ok", "0/1=2 ok", "0/0=4 ok", "0/1=8 ok", "0/=48 ok"]);
}

#[test]
fn cores_of_two_dies_stay_apart_though_their_ids_repeat() {
    let mut header = header(vec![on_cpu("E", 0), on_cpu("E", 1)]);
    header.topology.cpus[1].die = 1;
    let mut script = Script::new(header);
    script.step(&[1, 2]);
    assert_eq!(rows(&mut script, By::Core), ["0/0=1 ok", "0/1000=2 ok"]);
}

#[test]
fn sockets_in_a_formula_are_whole() {
    let formula = "sockets(E)".into();
    let metrics = vec![MetricDefinition { name: "n".into(), formula, units: "".into(), bounds: Bounds::ANY }];
    let mut script = Script::new(Header { metrics, ..header((0..4).map(|cpu| on_cpu("E", cpu)).collect()) });
    script.step_with(SECOND, &[1; 4], &[(3, Flag::OFFLINE)]);
    assert_eq!(metric(&script.whole(), "n", None)["value"], 2.0);
}

fn labelled(label: &str, encoding: &str) -> Series {
    Series { event: EventId::new("cpu", encoding), standard_name: None, ..on_cpu(label, 0) }
}

#[test]
fn a_label_that_is_free_again_needs_no_id() {
    let mut script = Script::of([labelled("x", "config=0x1")]);
    for later in [labelled("x", "config=0x2"), labelled("y", "config=0x2")] {
        (0..3).for_each(|_| script.step(&[1]));
        script.header.series = vec![later];
        script.restart();
    }
    script.step(&[1]);
    let report = script.whole();
    let counts = report["counters"].as_array().unwrap().iter().map(|row| json!([row["event"], row["count"]]));
    assert_eq!(Value::from_iter(counts), json!([["y", 4], ["x", 3]]));
}

#[test]
fn events_are_matched_by_what_they_count_and_never_by_label() {
    let mut script = Script::of([labelled("x", "config=0x1"), labelled("y", "config=0x2")]);
    script.step(&[1, 10]);
    script.header.series = vec![labelled("x", "config=0x3"), labelled("z", "config=0x2")];
    script.restart();
    script.step(&[100, 1000]);
    let report = script.whole();
    let counts = report["counters"].as_array().unwrap().iter().map(|row| json!([row["event"], row["count"]]));
    assert_eq!(Value::from_iter(counts), json!([["x", 100], ["z", 1010], ["x [cpu/config=0x1/]", 1]]));

    // Nor does a line of a plot run from one event into another.
    let recording = script.recording();
    let selection = Selection::of(&recording, &Selector::All).unwrap();
    let totals = Totals::of(&recording, &selection).unwrap();
    let section = Timeline::of(&recording, &selection, &totals, |_| {}).unwrap().sections.remove(0);
    let rates = |column: usize| {
        let means = section.columns[column].cells.iter().map(|cell| cell.low_mean_high()[1]);
        Value::from_iter(means)
    };
    assert_eq!(json!([rates(0), rates(2)]), json!([[null, 10.0], [100.0, 1000.0]]));
    let trace = tempfile::NamedTempFile::with_suffix(".pftrace").unwrap();
    hwtally!("export", script.path(), "-o", trace.path()).succeeds();
    assert!(
        String::from_utf8_lossy(&std::fs::read(&trace).unwrap()).contains("x [cpu/config=0x3/] socket 0")
    );
}

#[test]
fn a_label_feeds_no_built_in_metric() {
    let mut script = Script::of([on_cpu("cycles", 0), labelled("instructions", "config=0xc4")]);
    script.step(&[1, 1]);
    assert_eq!(script.whole()["metrics"], json!([]));
}

#[test]
fn a_device_that_comes_and_goes_interrupts_no_other_series() {
    let port = |name: &str| Series {
        place: Place { name: Some(name.into()), ..Place::of_kind(PlaceKind::Device) },
        ..Series::counter(Unit::Net, "sent", Backend::Files)
    };
    let mut script = Script::of([port("a"), on_cpu("E", 0)]);
    script.step(&[1, 100]);
    script.change_series(vec![port("b"), port("a"), on_cpu("E", 0)]);
    (0..2).for_each(|_| script.step(&[10, 1, 100]));
    script.change_series(vec![on_cpu("E", 0), port("b")]);
    script.step(&[100, 10]);
    let mut counters = |from, to| script.report(samples(from, to), By::Node)["counters"].clone();
    assert_counter(&counters(0, 4)[0], Some(400), "ok", "");
    assert_counter(&counters(0, 4)[1], Some(23), "partial", "b: the device had only just appeared");
    assert_counter(&counters(2, 4)[1], Some(21), "ok", "");

    // Each view tells the devices apart by name.
    let page = tempfile::NamedTempFile::new().unwrap();
    let mut shown =
        |arguments: &str| hwtally!().args(arguments.split(' ')).arg(script.path()).succeeds().stdout;
    let report = shown(&format!("report --by instance --html {}", page.path().display()));
    assert!(report.contains(" a     3\n") && report.contains(" b    20*\n"), "{report}");
    assert!(std::fs::read_to_string(&page).unwrap().contains("sent, by device"));
    assert!(shown("top --page devices --at 3").contains("highest 10.0 /s (b)"));
    assert!(shown("export --samples 2..3 --event sent").ends_with(",net/sent/,1.0,b\n"));
}

#[test]
fn numbers_of_one_event_merge_and_others_are_refused() {
    let mut script = Script::of([on_cpu("E", 0), on_cpu("E", 2), on_cpu("F", 0), on_cpu("F", 2)]);
    script.step_with(SECOND, &[1, 2, 4, 8], &[]);
    script.step_with(SECOND, &[16, 32, 64, 128], &[(1, Flag::READ_FAILED)]);
    let recording = script.recording();
    let measured = |from, to, row: usize| {
        let totals = Totals::of(&recording, &Selection::of(&recording, &samples(from, to)).unwrap()).unwrap();
        totals.measure(&groups(totals.header(), By::Socket)[row])
    };
    let mut sum = measured(0, 1, 0);
    sum.merge(measured(1, 2, 0), Across::Time).unwrap();
    assert_eq!(sum.figure(), measured(0, 2, 0).figure());
    assert!(sum.merge(measured(0, 2, 2), Across::Places).is_err());
    sum.merge(measured(0, 2, 1), Across::Places).unwrap();
    assert_eq!((sum.count(), sum.quality().name(), sum.coverage()), (Some(19), "partial", Some(0.75)));
}

#[test]
fn a_device_adds_to_a_rate_or_a_level_only_while_it_is_there() {
    let on_device = |event, kind, name: &str| Series {
        place: Place { name: Some(name.into()), ..Place::of_kind(PlaceKind::Device) },
        kind,
        ..Series::counter(Unit::Net, event, Backend::Files)
    };
    let of = |name| vec![on_device("sent", Kind::Counter, name), on_device("held", Kind::Gauge, name)];
    let metrics = vec![MetricDefinition {
        name: "speed".into(),
        formula: "sent / seconds".into(),
        units: "1/s".into(),
        bounds: Bounds::ANY,
    }];
    let mut script = Script::new(Header { metrics, ..header([of("a"), of("b")].concat()) });
    script.step(&[10, 1, 400, 8]);
    script.change_series(of("a"));
    (0..3).for_each(|_| script.step(&[10, 1]));
    let report = script.whole();
    let (sent, held) = (&report["counters"][0], &report["counters"][1]);
    assert_eq!(
        json!([sent["count"], sent["rate"], held["value"], held["min"]]),
        json!([440, 110.0, 3.0, 1.0])
    );
    assert_eq!(metric(&report, "speed", None)["value"], 110.0);
}

#[test]
fn a_cpu_of_unknown_core_may_be_missing_from_any_core_or_numa_node_of_its_socket() {
    let hidden = part(None, Place::cpu(9, Some(1)), Presence::Hidden);
    let mut script = node_with(vec![hidden], (0..4).map(|cpu| on_cpu("E", cpu)).collect());
    assert_eq!(rows(&mut script, By::Numa), ["0/0=20 ok", "1/= invalid", "1/1=20 partial"]);
    assert_eq!(rows(&mut script, By::Core), ["0/0=20 ok", "1/= invalid", "1/0=10 partial", "1/4=10 partial"]);
}

#[test]
fn a_hidden_cpu_that_looked_offline_for_a_while_has_a_reason() {
    let hidden = part(None, Place::cpu(3, Some(1)), Presence::Hidden);
    let mut script = node_with(vec![hidden], (0..4).map(|cpu| on_cpu("E", cpu)).collect());
    script.step_with(SECOND, &[10; 4], &[(3, Flag::OFFLINE)]);
    assert_counter(&script.whole()["counters"][0], Some(70), "partial", "CPU 3: a container hides");
}

#[test]
fn cpus_of_unknown_sockets_are_not_taken_for_one_socket() {
    let header = header(vec![Series { place: Place::cpu(7, None), ..on_cpu("E", 0) }]);
    assert_eq!(groups(&header, By::Node).remove(0).within_socket(&header, 0), None);
}
