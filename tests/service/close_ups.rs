//! The flight recorder.

use std::{path::Path, thread, time::Duration};

use hwtally_daemon::{FlightPlan, Plan, PrivateDaemon};
use hwtally_protocol::{End, Start};
use hwtally_sim::{Chip, Load, Node, Spec};
use hwtally_store::Recording;
use hwtally_testkit::{Run, hwtally, wait_until};
use serde_json::Value;

/// The node's time moves only when it is told to, so the windows' lengths are exact.
fn start(output: &Path) -> (std::sync::Arc<Node>, PrivateDaemon) {
    let node = Node::new(Spec { cores: 4, ..Spec::of(Chip::SkylakeSp) });
    node.set_load(Load::dgemm());
    let flight = Some(FlightPlan { interval: Duration::from_millis(2), length: Duration::from_secs(600) });
    let plan = Plan {
        interval: Duration::from_secs(3600),
        output: Some(output.into()),
        flight,
        ..Plan::on(node.clone())
    };
    (node, PrivateDaemon::start(plan).unwrap())
}

fn step(node: &Node, daemon: &PrivateDaemon, name: &str, tenths: u32) {
    let mut client = daemon.connect().unwrap();
    let window = client.start(Start::named(name)).unwrap();
    for _ in 0..tenths {
        node.advance(Duration::from_millis(100));
        thread::sleep(Duration::from_millis(10));
    }
    client.end(End::of(window.id)).unwrap();
}

fn close_ups(output: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(output.join("close-ups")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn only_the_slow_window_gets_a_close_up_and_it_has_the_same_counts() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("recording");
    let (node, daemon) = start(&output);
    [3, 3, 3, 3, 3, 3, 30, 3].into_iter().for_each(|tenths| step(&node, &daemon, "step", tenths));
    daemon.stop().unwrap();
    assert_eq!(close_ups(&output), ["window-7"]);

    let close_up = output.join("close-ups/window-7");
    let [coarse, fine] = [&output, &close_up]
        .map(|path| hwtally!("report", path, "--window", "7", "--json").succeeds().json());
    let samples =
        |report: &Value| report["samples"][1].as_u64().unwrap() - report["samples"][0].as_u64().unwrap();
    assert!(samples(&coarse) == 1 && samples(&fine) > 1, "{}", fine["samples"]);
    let counts = |report: &Value| {
        let of_hardware = report["counters"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| ["core", "imc", "cha"].contains(&row["unit"].as_str().unwrap()));
        Vec::from_iter(of_hardware.map(|row| [row["count"].clone(), row["quality"].clone()]))
    };
    assert!(counts(&coarse).len() > 10 && counts(&coarse) == counts(&fine));
    hwtally!("verify", &close_up).succeeds();
    hwtally!("verify", &output).succeeds();
}

#[test]
fn a_finding_that_begins_gets_one_close_up() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("recording");
    let (node, daemon) = start(&output);
    node.set_load(Load::snoop_conflict());
    step(&node, &daemon, "first", 5);
    wait_until("there is a close-up", || !close_ups(&output).is_empty());
    step(&node, &daemon, "second", 5);
    daemon.stop().unwrap();
    let [name] = &close_ups(&output)[..] else { panic!("{:?}", close_ups(&output)) };
    let notes = Recording::open(output.join("close-ups").join(name)).unwrap().header().notes.concat();
    assert!(notes.contains("snoop_filter_conflicts began"), "{notes}");
}
