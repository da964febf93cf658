//! `hwtally compare` on recordings whose every window is dictated.

use std::{
    fs,
    path::{Path, PathBuf},
};

use hwtally_model::{Backend, Quantity, Series, Unit, Window};
use hwtally_testkit::{Run, hwtally};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::{
    ensemble::{each, faulting_node},
    node::{self, Node},
};

/// Ten runs at each of two sizes, which spread by 1% around `slowdown` for the small size and 1 for the large.
fn sweep(path: &Path, kernel: &str, pages: &str, slowdown: f64, extra_event: &str) -> PathBuf {
    let energy = Series {
        scale: 0.5,
        quantity: Quantity::ENERGY,
        ..Series::counter(Unit::Rapl, "PKG_ENERGY", Backend::Direct)
    };
    let counters =
        ["context-switches", extra_event].map(|event| Series::counter(Unit::Software, event, Backend::Perf));
    let mut header = node::header("n1", [energy].into_iter().chain(counters).collect());
    header.environment.extend([("kernel".into(), kernel.into()), ("smt".into(), "on".into())]);
    let mut node = Node::new(path, header);
    for (size, usual) in [("2", 2.0 * slowdown), ("10", 10.0)] {
        node.window("app", &[("size", size), (Window::WARMUP, "true")], 99.0, [0.0; 3]);
        for trial in 0..10 {
            let (seconds, trial) = (usual * [0.99, 1.01][trial % 2], trial.to_string());
            node.values.insert("gflops".into(), 100.0 / seconds);
            let labels = [("size", size), ("pages", pages), ("trial", &trial)];
            node.window("app", &labels, seconds, [2000.0 * seconds, 7.0, 1.0]);
        }
    }
    node.close()
}

fn runs_of(path: &Path, name: &str, labels: &[(&str, &str)], seconds: &[f64]) -> PathBuf {
    let mut node = faulting_node(path);
    seconds.iter().for_each(|&seconds| node.window(name, labels, seconds, [0.0, 0.0]));
    node.close()
}

fn near(value: &Value, expected: f64) -> bool {
    (value.as_f64().unwrap() - expected).abs() < 1e-6
}

#[test]
fn gives_ratios_for_each_label_group_and_lists_what_differs() {
    let folder = tempdir().unwrap();
    let a = sweep(&folder.path().join("a"), "4.14", "4k", 1.0, "cpu-migrations");
    let b = sweep(&folder.path().join("b"), "4.15", "2m", 1.2, "major-faults");
    let page = folder.path().join("page.html");
    let found = hwtally!("compare", &a, &b, "--json", "--html", &page).succeeds().json();
    assert_eq!(each(&found["windows"], "labels"), [json!({"size": "2"}), json!({"size": "10"})]);
    let (small, large) = (&found["windows"][0], &found["windows"][1]);
    let seconds = &small["seconds"];
    assert!(
        near(&seconds["a"], 2.0) && near(&seconds["b"], 2.4) && near(&seconds["ratio"], 1.2),
        "{seconds}"
    );
    assert!(
        seconds["significant"] == true
            && seconds["low"].as_f64() > Some(1.15)
            && seconds["high"].as_f64() < Some(1.25)
    );
    assert!(near(&small["energy"]["package_energy"]["b"], 2400.0));
    assert!(near(&small["values"]["gflops"]["ratio"], 1.0 / 1.2));
    assert_eq!(small["values"]["gflops"]["verdict"], "lower");
    assert_eq!(large["seconds"]["verdict"], "no_difference");
    assert_eq!(
        each(&small["counters"], "reason"),
        ["no run-to-run variation, so no interval", "not measured in B", "not measured in A"]
    );
    assert_eq!(
        found["environment_changes"],
        json!([{"key": "kernel", "a": "4.14", "b": "4.15"}, {"key": "label.pages", "a": "4k", "b": "2m"}])
    );
    assert_eq!(fs::read_to_string(page).unwrap().matches("<svg").count(), 3);

    let text = hwtally!("compare", &a, &b).succeeds().stdout;
    assert!(
        text.contains("app size=2: B is slower: it takes 20% longer") && text.contains("2 warm-up runs"),
        "{text}"
    );
    let pooled = hwtally!("compare", &a, &b, "--ignore-label", "size", "--json").succeeds().json();
    assert_eq!(pooled["windows"][0]["seconds"]["runs_a"], 20);
}

#[test]
fn the_gate_fails_on_a_slowdown_on_lost_runs_and_on_no_evidence() {
    let folder = tempdir().unwrap();
    let side = |name: &str, labels, seconds| runs_of(&folder.path().join(name), "app", labels, seconds);
    let before = side("before", &[], &[1.0, 1.01, 0.99, 1.0]);
    let gate = |after: &Path, limit: &str, code| {
        hwtally!("compare", &before, after, "--fail-above", limit).exits(code).stderr
    };
    let slower = side("slower", &[], &[1.2, 1.21, 1.19, 1.2]);
    assert!(gate(&slower, "5", 1).contains("more than 5% longer"));
    assert_eq!(gate(&slower, "25%", 0), "");
    assert!(gate(&side("noisy", &[], &[0.7, 1.6, 1.0]), "5", 0).contains("too few runs to rule out"));
    assert!(gate(&side("crashed", &[(Window::FAILED, "139")], &[0.1; 4]), "5", 1).contains("no good run"));
    assert!(gate(&side("once", &[], &[1.0]), "5", 1).contains("enough runs"));
    hwtally!("compare", &slower, &before, "--fail-above", "0").succeeds();
}

#[test]
fn too_few_runs_and_no_variance_give_plain_words() {
    let folder = tempdir().unwrap();
    let one = runs_of(&folder.path().join("one"), "app", &[], &[1.0]);
    let same = runs_of(&folder.path().join("same"), "app", &[], &[1.0; 5]);
    for (a, words) in [(&one, "too few runs"), (&same, "no run-to-run variation")] {
        let text = hwtally!("compare", a, &same).succeeds().stdout;
        assert!(text.contains(words) && !text.contains("NaN") && !text.contains("inf"), "{text}");
        let seconds = &hwtally!("compare", a, &same, "--json").succeeds().json()["windows"][0]["seconds"];
        assert_eq!(
            [&seconds["ratio"], &seconds["low"], &seconds["significant"]],
            [&json!(1.0), &json!(null), &json!(false)]
        );
    }
}

#[test]
fn a_cured_tail_shows_though_the_mean_hardly_moves() {
    let folder = tempdir().unwrap();
    let a = runs_of(&folder.path().join("a"), "app", &[], &[1.0, 1.01, 1.3, 0.99, 1.0, 1.0]);
    let b = runs_of(&folder.path().join("b"), "app", &[], &[1.0, 1.01, 1.0, 0.99, 1.0, 1.0]);
    let window = &hwtally!("compare", a, b, "--json").succeeds().json()["windows"][0];
    assert_eq!([&window["slow_runs"], &window["seconds"]["significant"]], [&json!([1, 0]), &json!(false)]);
}

#[test]
fn two_programs_of_different_names_are_set_against_each_other() {
    let folder = tempdir().unwrap();
    let old = runs_of(&folder.path().join("a"), "old", &[], &[2.0, 2.1, 1.9]);
    let new = runs_of(&folder.path().join("b"), "new", &[], &[1.0, 1.1, 0.9]);
    let found = hwtally!("compare", &old, &new, "--json").succeeds().json();
    assert!(near(&found["windows"][0]["seconds"]["ratio"], 0.5));
    assert_eq!(found["environment_changes"], json!([{"key": "window", "a": "old", "b": "new"}]));
}

#[test]
fn a_label_that_changes_its_meaning_is_not_taken_for_one_event() {
    let folder = tempfile::tempdir().unwrap();
    let ask = |words: &str| {
        let mut words = words.split(' ');
        let mut command = hwtally!(words.next().unwrap());
        command.args(words).current_dir(&folder);
        command
    };
    for (output, umask) in [("a", 3), ("b", 5), ("both", 3), ("both", 5)] {
        let event = format!("cha/event=0x3d,umask={umask},name=SF/");
        ask(&format!("run --simulate skylake-sp --repeat 2 -e {event} --output {output} sleep 0.01"))
            .succeeds();
    }
    let comparison = ask("compare a b --json").succeeds().json();
    let counters = comparison["windows"][0]["counters"].as_array().unwrap();
    assert!(counters.len() == 2 && counters.iter().all(|it| it["ratio"].is_null()), "{comparison}");
    assert!(comparison["notes"].to_string().contains("kept apart: SF"), "{comparison}");
    assert!(
        ask("ensemble both")
            .succeeds()
            .stdout
            .contains("Not the same event in every run, and so kept apart: SF")
    );
    let total = ask("report both --by node --json").succeeds().json()["counters"][0].take();
    assert!(total["reason"].as_str().unwrap().contains("only a part of the time"), "{total}");
    assert!(ask("ensemble a --only-socket 5").exits(1).stderr.contains("nothing was counted on socket 5"));
}

#[test]
fn one_event_is_compared_across_labels_and_cpu_models() {
    let folder = tempfile::tempdir().unwrap();
    let sides = [("skylake-sp", "imc/event=4,umask=3,name=reads/"), ("ice-lake-sp", "UNC_M_CAS_COUNT.RD")];
    for (model, event) in sides {
        let flags = ["--simulate", model, "--output", model, "-e", event, "--repeat", "3", "true"];
        hwtally!("run").args(flags).current_dir(&folder).succeeds();
    }
    let comparison =
        hwtally!("compare", sides[0].0, sides[1].0, "--json").current_dir(&folder).succeeds().json();
    let counters = comparison["windows"][0]["counters"].as_array().unwrap();
    assert_eq!((counters.len(), &counters[0]["event"]), (1, &"UNC_M_CAS_COUNT.RD".into()), "{comparison}");
    assert!(counters[0]["a"].is_f64() && counters[0]["b"].is_f64(), "{comparison}");
}

#[test]
fn the_gate_takes_any_metric_and_fails_when_more_runs_crash() {
    let folder = tempdir().unwrap();
    let a = sweep(&folder.path().join("a"), "4.14", "4k", 1.0, "cpu-migrations");
    let b = sweep(&folder.path().join("b"), "4.14", "4k", 1.2, "cpu-migrations");
    let gate = |flag: &str, limit: &str, code| hwtally!("compare", &a, &b, flag, limit).exits(code).stderr;
    assert!(gate("--fail-below", "GFLOPS=5%", 1).contains("GFLOPS is more than 5% below"));
    assert!(gate("--fail-above", "package_energy=5%", 1).contains("size=2"));
    assert!(gate("--fail-above", "no_such_metric=5%", 1).contains("with no_such_metric"));
    assert_eq!(gate("--fail-above", "package_power=5%", 0), "");

    let steady = runs_of(&folder.path().join("steady"), "app", &[], &[1.0, 1.01, 0.99, 1.0]);
    let mut node = faulting_node(&folder.path().join("crashing"));
    [1.0, 1.01, 0.99].into_iter().for_each(|seconds| node.window("app", &[], seconds, [0.0; 2]));
    node.window("app", &[(Window::FAILED, "139")], 1.0, [0.0; 2]);
    let crashing = node.close();
    assert!(
        hwtally!("compare", &steady, &crashing, "--fail-above", "20")
            .exits(1)
            .stderr
            .contains("1 of B's 4 runs")
    );
    hwtally!("compare", &crashing, &crashing, "--fail-above", "20").succeeds();
}

#[test]
fn a_label_that_differs_in_every_window_makes_no_groups() {
    let folder = tempdir().unwrap();
    let mut node = faulting_node(&folder.path().join("steps"));
    for step in 0..12 {
        node.window("app", &[("step", &step.to_string()), ("size", ["1", "2"][step % 2])], 1.0, [0.0; 2]);
    }
    let steps = node.close();
    let found = hwtally!("compare", &steps, &steps, "--json").succeeds().json();
    assert_eq!(each(&found["windows"], "labels"), [json!({"size": "1"}), json!({"size": "2"})]);
}
