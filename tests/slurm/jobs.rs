//! Real jobs, with the daemons present, absent and stuck.

use std::{fs, process::Command};

use hwtally_testkit::{Run, hwtally, need, tier, wait_until};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};

use crate::cluster::{Cluster, Running};

/// Two accounts that every Debian has.
const USERS: [(u32, &str); 2] = [(1, "daemon"), (2, "bin")];

fn status(cluster: &Cluster, node: &str) -> Option<Value> {
    serde_json::from_str(&cluster.on_node(node).args(["hwtally", "status", "--json"]).finish().stdout).ok()
}

fn start_daemons(cluster: &Cluster) -> Vec<Running> {
    fs::create_dir(cluster.path("recordings")).unwrap();
    let start = |node: &String| {
        let mut command = cluster.on_node(node);
        command.args([
            env!("CARGO_BIN_EXE_hwtallyd"),
            "-e",
            "cpu-clock,page-faults",
            "--interval",
            "200ms",
            "--output",
        ]);
        let daemon = Running::start(command.arg(cluster.path("recordings").join(node)));
        wait_until("the daemon answers", || status(cluster, node).is_some());
        daemon
    };
    cluster.nodes.iter().map(start).collect()
}

fn value(rows: &Value, event: &str) -> f64 {
    let row = rows.as_array().unwrap().iter().find(|row| row["event"] == event && row["quality"] == "ok");
    row.unwrap_or_else(|| panic!("{event} is not ok in {rows}"))["value"].as_f64().unwrap()
}

fn column(rows: &Value, key: &str) -> Vec<Value> {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn two_users_overlapping_mpi_jobs_get_their_own_cpus_owners_ranks_and_totals() {
    need!(tier::or_skip(std::thread::available_parallelism().ok().filter(|cpus| cpus.get() > 1), "two CPUs"));
    need!(tier::program("mpirun").and(tier::program("mpicc")));
    let cluster = need!(Cluster::start(4));
    let _daemons = start_daemons(&cluster);
    Command::new("mpicc")
        .args(["-Wall", "-Werror", "-o"])
        .arg(cluster.path("bin/ranks"))
        .arg(tier::checkout().join("tests/slurm/ranks.c"))
        .succeeds();
    let launches = ["srun --mpi=pmix RUN", "RUN mpirun --bind-to none", "mpirun --bind-to none RUN"];
    for (at, (uid, _)) in USERS.into_iter().enumerate() {
        // The first user launches in one way, and the second in the two others.
        let launch = |(number, launch): (usize, &&str)| {
            launch.replace("RUN", &format!("hwtally run --json --report report-{number} --")) + " ranks; "
        };
        let script: String =
            launches.iter().enumerate().filter(|(number, _)| (*number).min(1) == at).map(launch).collect();
        let mut sbatch = cluster.as_user(uid);
        sbatch.envs(
            ["btl_tcp_if_include", "oob_tcp_if_include"].map(|name| (format!("OMPI_MCA_{name}"), "lo")),
        );
        sbatch.envs([
            ("OMPI_MCA_btl", "self,tcp"),
            ("OMPI_MCA_pml", "ob1"),
            ("OMPI_MCA_mpi_yield_when_idle", "1"),
        ]);
        sbatch
            .env("TMPDIR", "/run/tmp")
            .args(["sbatch", "--nodes=4", "--ntasks-per-node=1", "--wrap", &script])
            .succeeds();
    }
    cluster.assert_idle_after_jobs();
    let printed = |job: usize| fs::read_to_string(cluster.path(&format!("work/slurm-{job}.out"))).unwrap();

    for (number, launch) in launches.iter().enumerate() {
        let text = fs::read_to_string(cluster.path(&format!("work/report-{number}"))).unwrap_or_default();
        let report: Value =
            serde_json::from_str(&text).unwrap_or_else(|_| panic!("{launch}: {}{}", printed(1), printed(2)));
        assert_eq!(
            json!([column(&report["ranks"], "rank"), column(&report["ranks"], "host")]),
            json!([[0, 1, 2, 3], cluster.nodes]),
            "{launch}"
        );
    }
    let jobs = [1, 2].map(|id: usize| {
        let job = hwtally!("job", id.to_string(), cluster.path("recordings"), "--json").succeeds().json();
        assert_eq!(
            json!([job["user"], job["missing_nodes"], job["labels"]["nodes"], column(&job["nodes"], "host")]),
            json!([USERS[id - 1].1, 0, "4", cluster.nodes])
        );
        assert_eq!(job["ranks"].as_array().unwrap().len(), 4 * id);
        let mut faults = 0.0;
        for (rank, node) in job["nodes"].as_array().unwrap().iter().enumerate() {
            let (host, cpus) = (node["host"].as_str().unwrap(), node["scope"]["cpus"].as_str().unwrap());
            assert!(
                printed(id).contains(&format!("rank {rank} on {host} has CPU {cpus}\n")),
                "{cpus} in {}",
                printed(id)
            );
            let mut whole =
                hwtally!("report", cluster.path("recordings").join(host), "--window", format!("job-{id}"));
            let mut whole = whole.args(["--scope", "node", "--by", "instance", "--json"]).succeeds().json();
            whole["counters"]
                .as_array_mut()
                .unwrap()
                .retain(|row| cpus.split([',', '-']).any(|cpu| row["index"].as_u64() == cpu.parse().ok()));
            let of_cpus = whole["counters"].as_array().unwrap().iter().map(|row| json!([row]));
            let own: f64 = of_cpus
                .filter(|row| row[0]["event"] == "page-faults")
                .map(|row| value(&row, "page-faults"))
                .sum();
            assert_eq!(value(&node["counters"], "page-faults"), own);
            faults += own;
        }
        assert_eq!(value(&job["counters"], "page-faults"), faults);
        job
    });
    assert_ne!(jobs[0]["nodes"][0]["scope"]["cpus"], jobs[1]["nodes"][0]["scope"]["cpus"]);
}

#[test]
fn a_job_with_the_constraint_hwperf_has_the_counters_until_it_ends() {
    let cluster = need!(Cluster::start(1));
    let _daemons = start_daemons(&cluster);
    for (constraint, is_paused) in [("--constraint=hwperf", true), ("--quiet", false)] {
        let inside =
            cluster.as_user(1).args(["srun", constraint, "hwtally", "status", "--json"]).succeeds().json();
        assert_eq!(inside["paused"], is_paused);
        cluster.assert_idle_after_jobs();
        assert_eq!(status(&cluster, &cluster.nodes[0]).unwrap()["paused"], false);
    }
}

#[test]
fn jobs_run_and_the_node_stays_up_with_the_daemon_absent_or_stuck() {
    let cluster = need!(Cluster::start(1));
    cluster.command("srun").arg("true").succeeds();
    cluster.assert_idle_after_jobs();

    let daemons = start_daemons(&cluster);
    kill(Pid::from_raw(daemons[0].0.id() as i32), Signal::SIGSTOP).unwrap();
    cluster.command("srun").arg("true").succeeds();
    cluster.assert_idle_after_jobs();
}

#[test]
fn after_the_recordings_are_wiped_a_user_reads_their_own_job_and_not_the_others() {
    let cluster = need!(Cluster::start(2));
    let (daemons, settings) = (start_daemons(&cluster), cluster.path("archive.toml"));
    fs::write(&settings, "path = 'archive'").unwrap();
    let exports = format!(
        "export PATH='{}' HWTALLY_ARCHIVE_CONFIG='{}'",
        cluster.path("bin").display(),
        settings.display()
    );
    crate::write_script(
        &cluster.path("epilog"),
        &format!("{exports}\nexec '{}'", crate::shipped("epilog-with-report").display()),
    );
    hwtally!("archive", "init").env("HWTALLY_ARCHIVE_CONFIG", &settings).succeeds();
    let ship = |node: &String| {
        let recording = cluster.path("recordings").join(node);
        Running::start(
            hwtally!("archive", "ship", "--follow", recording).env("HWTALLY_ARCHIVE_CONFIG", &settings),
        )
    };
    let shippers: Vec<_> = cluster.nodes.iter().map(ship).collect();
    for (uid, _) in USERS {
        cluster.as_user(uid).args(["srun", "--nodes=2", "sleep", "0.5"]).succeeds();
    }
    cluster.assert_idle_after_jobs();
    for (id, (uid, user)) in (1..).zip(USERS) {
        let report = cluster.path(&format!("work/slurm-{id}.hwtally"));
        wait_until("the report is beside the output", || {
            fs::read_to_string(&report).is_ok_and(|text| text.contains(user))
        });
        assert_eq!(std::os::unix::fs::MetadataExt::uid(&report.metadata().unwrap()), uid);
    }
    drop((shippers, daemons));
    fs::remove_dir_all(cluster.path("recordings")).unwrap();

    let job = |id: &str| {
        cluster
            .as_user(USERS[0].0)
            .args(["hwtally", "job", id, "--json"])
            .env("HWTALLY_ARCHIVE_CONFIG", &settings)
            .finish()
    };
    assert_eq!(json!(column(&job("1").json()["nodes"], "host")), json!(cluster.nodes));
    assert!(value(&job("1").json()["counters"], "page-faults") > 0.0);
    assert!(job("2").stdout.is_empty() && job("2").stderr.contains("no job 2 of yours"));
}
