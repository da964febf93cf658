//! `hwtally job`, on nodes whose every count is dictated.

use std::{fs, path::Path, time::Duration};

use hwtally_daemon::{Plan, SteppedDaemon};
use hwtally_model::WallTime;
use hwtally_protocol::Start;
use hwtally_sim::{Chip, Spec};
use hwtally_store::Options;
use hwtally_testkit::{Run, hwtally};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{assert_near, row, shares::node, value};

/// A node whose clock is `late` seconds off, and which runs job 7 for 10 s at each of these powers.
fn run_on(folder: &Path, host: &str, late: f64, labels: &[(&str, &str)], attempts: &[f64]) {
    let mut node = node(&folder.join(host), host);
    node.advance(late + 1.0, []);
    for watts in attempts {
        let labels = [&[("job", "7"), ("user", "<ada>"), ("cpus", "0-3")], labels].concat();
        node.window("job-7", &labels, 10.0, [1.0, 1.0, 1.0, 1.0, 10.0 * watts]);
        node.advance(600.0, []);
    }
    node.close();
}

fn job(folder: &Path) -> Value {
    hwtally!("job", "7", folder, "--json").succeeds().json()
}

#[test]
fn nodes_add_up_whatever_their_clocks_say_and_the_odd_one_is_named() {
    let folder = TempDir::new().unwrap();
    for (host, late, watts) in
        [("n1", 0.0, 100.0), ("n2", 7200.0, 101.0), ("n3", 3.0, 80.0), ("n10", 0.0, 99.0)]
    {
        run_on(folder.path(), host, late, &[("nodes", "4")], &[watts]);
    }
    let job = job(folder.path());
    assert_eq!(
        [&job["job"], &job["user"], &job["seconds"], &job["missing_nodes"]],
        [&json!("7"), &json!("<ada>"), &json!(10.0), &json!(0)]
    );
    assert_eq!(
        [value(&job["metrics"], "package_energy", "ok"), value(&job["counters"], "cycles", "ok")],
        [3800.0, 16.0]
    );
    assert_near(value(&job["metrics"], "package_power", "ok"), 380.0, 1e-9);
    assert_eq!(
        (&job["nodes"][3]["host"], &job["nodes"][1]["start_offset_seconds"]),
        (&json!("n10"), &json!(7200.0))
    );
    let [outlier] = &job["outliers"].as_array().unwrap()[..] else { panic!("{}", job["outliers"]) };
    assert_eq!((&outlier["host"], &outlier["metric"]), (&json!("n3"), &json!("package_power")));
    assert_near(outlier["ratio"].as_f64().unwrap(), 80.0 / 99.5, 1e-9);

    let page = folder.path().join("job.html");
    let text = hwtally!("job", "7", folder.path(), "--html", &page).succeeds().stdout;
    assert!(
        text.starts_with("job 7 of <ada> on 4 nodes")
            && text.contains("n3 0.80")
            && text.contains("own start mark"),
        "{text}"
    );
    let page = fs::read_to_string(page).unwrap();
    assert!(page.contains("class=heat") && page.contains("80.0 W") && !page.contains("<ada>"));
    assert!(hwtally!("job", "8", folder.path()).exits(1).stderr.contains("job=8"));
}

#[test]
fn a_missing_node_makes_the_totals_partial() {
    let folder = TempDir::new().unwrap();
    ["n1", "n2", "n3"].iter().for_each(|host| run_on(folder.path(), host, 0.0, &[("nodes", "4")], &[100.0]));
    let job = job(folder.path());
    assert_eq!(
        (value(&job["metrics"], "package_energy", "partial"), &job["missing_nodes"]),
        (3000.0, &json!(1))
    );
    assert_eq!(row(&job["counters"], "cycles")["coverage"], 0.75);
    assert_eq!(value(&job["nodes"][0]["metrics"], "package_energy", "ok"), 1000.0);
}

#[test]
fn a_requeued_job_counts_once_wherever_it_ran_before() {
    // Each gives the hosts' clocks, labels and attempts. The last attempt is that of 1 W on two nodes.
    type Host<'a> = (f64, &'a [(&'a str, &'a str)], &'a [f64]);
    let (plain, two, again) = (&[][..], &[("nodes", "2")][..], &[("restart", "1")][..]);
    let cases: [&[Host]; 4] = [
        &[(0.0, plain, &[50.0, 1.0]), (0.0, plain, &[50.0, 1.0])],
        &[(0.0, plain, &[50.0]), (0.0, two, &[50.0, 1.0]), (615.0, two, &[1.0])],
        &[(0.0, two, &[50.0]), (0.0, two, &[50.0]), (900.0, two, &[1.0]), (900.0, two, &[1.0])],
        &[(900.0, plain, &[50.0]), (0.0, again, &[1.0]), (0.0, again, &[1.0])],
    ];
    for hosts in cases {
        let folder = TempDir::new().unwrap();
        for (number, (late, labels, attempts)) in hosts.iter().enumerate() {
            run_on(folder.path(), &format!("n{number}"), *late, labels, attempts);
        }
        let job = job(folder.path());
        assert_eq!(value(&job["metrics"], "package_energy", "ok"), 20.0, "{hosts:?}");
        assert!(job["notes"].to_string().contains("started 2 times"), "{hosts:?}");
    }
}

#[test]
fn a_node_that_rebooted_makes_the_totals_partial() {
    let folder = TempDir::new().unwrap();
    for boot in ["first", "second"] {
        let node = hwtally_sim::Node::new(Spec::of(Chip::SkylakeSp));
        node.set_file("proc/sys/kernel/random/boot_id", boot);
        let plan = Plan { output: Some(folder.path().into()), ..Plan::on(node.clone()) };
        let mut daemon = SteppedDaemon::start(plan, Options::default(), WallTime(0)).unwrap();
        if boot == "first" {
            let labels = [("job".into(), "7".into())].into();
            daemon.start_window(Start { labels, ..Start::named("job-7") }, Duration::ZERO).unwrap();
        }
        node.advance(Duration::from_secs(1));
        daemon.advance(Duration::from_secs(1));
        daemon.stop().unwrap();
    }
    let job = job(folder.path());
    assert!(value(&job["metrics"], "package_energy", "partial") > 0.0);
    assert!(job["notes"].to_string().contains("rebooted before the job ended"), "{}", job["notes"]);
}
