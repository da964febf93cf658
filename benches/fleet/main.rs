//! `jobs`, `nodes` and `job` on a simulated month of 1,000 nodes and 100,000 jobs, beside DuckDB.
#![allow(clippy::unwrap_used, clippy::disallowed_macros)]

#[path = "../../tests/archive/month.rs"]
mod month;
#[allow(dead_code)]
#[path = "../../tests/archive/site.rs"]
mod site;

use std::{
    path::Path,
    process::{Command, Stdio},
};

use hwtally_archive::{
    Archive,
    packs::{self, Entry, Packs},
};
use hwtally_sim::Load;
use hwtally_testkit::{Row, Run, tier};
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};

use crate::site::Site;

const NODES: usize = 1000;
const JOBS: usize = 100_000;
/// As many as the default profile gives.
const METRICS: usize = 30;

/// The least CPU seconds of several runs.
fn cost(command: &mut Command) -> f64 {
    let used = || {
        getrusage(UsageWho::RUSAGE_CHILDREN)
            .map(|it| (it.user_time() + it.system_time()).num_microseconds())
            .unwrap()
    };
    let once = |_| {
        let before = used();
        assert!(command.stdout(Stdio::null()).status().unwrap().success());
        (used() - before) as f64 / 1e6
    };
    (0..5).map(once).fold(f64::MAX, f64::min)
}

fn peak_mebibytes(archive: &Path, question: &[&str]) -> f64 {
    let mut time = Command::new("/usr/bin/time");
    time.args(["-f", "%M", env!("CARGO_BIN_EXE_hwtally")])
        .args(question)
        .arg(archive)
        .succeeds()
        .stderr
        .trim()
        .parse::<f64>()
        .unwrap()
        / 1024.0
}

fn beside_duckdb(site: &Site) {
    let archive = site.path("month");
    month::write(&archive, NODES, JOBS, METRICS, 3);
    let fleet = site.ask("nodes month");
    let is_slow = |node: &&serde_json::Value| {
        node["findings"].as_array().unwrap().iter().any(|it| it["kind"] == "slow")
    };
    let slow = Vec::from_iter(fleet["nodes"].as_array().unwrap().iter().filter(is_slow));
    let found = month::PLANTED
        .iter()
        .filter(|(node, kind, _)| *kind == "slow" && slow.iter().any(|it| it["host"] == month::host(*node)))
        .count();
    let result = format!("{found} found, and {} false alarms", slow.len() - found);
    let met = found == 5 && slow.len() <= 6;
    println!(
        "{}",
        Row {
            measure: "Five nodes that are 5% slow, among 1,000",
            result,
            target: "5, and at most 1",
            met,
            ran_on: "simulated"
        }
    );

    let questions = [
        ("nodes", "nodes --json"),
        ("wasteful", "jobs --wasteful --json"),
        ("users", "jobs --total-by user --json"),
    ];
    let Some(mut python) = tier::python("duckdb, pyarrow") else { return };
    python
        .arg(tier::checkout().join("tests/archive/ask.py"))
        .arg("duckdb")
        .arg(tier::checkout().join("config/sql"));
    // The second time that a query runs, DuckDB has its files' footers and its libraries in memory.
    let theirs =
        python.args(questions.iter().flat_map(|(name, _)| [name; 2])).current_dir(&archive).succeeds().json();
    for (name, question) in questions {
        let (ours, theirs) = (
            cost(&mut site.command(&format!("{question} month"))),
            theirs[name]["cpu_seconds"].as_f64().unwrap(),
        );
        let memory = peak_mebibytes(&archive, &Vec::from_iter(question.split(' ')));
        let result = format!(
            "{:.0} ms and {memory:.0} MiB; DuckDB {:.0} ms: {:.2}",
            1e3 * ours,
            1e3 * theirs,
            ours / theirs
        );
        let measure =
            &format!("CPU of `{}` on that month's 100,000 jobs", question.trim_end_matches(" --json"));
        println!(
            "{}",
            Row {
                measure,
                result,
                target: "2, and 500 MiB",
                met: ours <= 2.0 * theirs && memory < 500.0,
                ran_on: "simulated"
            }
        );
    }
}

fn one_job(site: &Site) {
    site.command("archive init").succeeds();
    site.command("archive ship recordings").succeeds();
    let mut part = Archive::open(&site.path("archive")).unwrap().parts_of("1").unwrap().remove(0);
    let [few, many] = [100, JOBS].map(|jobs| {
        let archive = Archive::init(&site.path(&format!("of-{jobs}"))).unwrap();
        // The other jobs are never read, so they share one part's bytes.
        part.labels.extend([("job".into(), "50".into()), ("uid".into(), "51".into())]);
        let bytes = packs::encode(&part).unwrap();
        let mut by_pack = std::collections::BTreeMap::<_, Vec<_>>::new();
        for id in 0..jobs {
            let entry = Entry(id.to_string(), part.host.clone(), part.start.0, 0, 0);
            by_pack
                .entry((packs::shard_of(&entry.0), 1 + id as u32 % 300))
                .or_default()
                .push((entry, bytes.clone()));
        }
        for ((shard, uid), parts) in by_pack {
            Packs::of(&archive, Some(uid)).add(shard, &parts).unwrap();
            archive.note_owners(shard, parts.into_iter().map(|(entry, _)| (entry.0, Some(uid)))).unwrap();
        }
        cost(&mut site.command(&format!("job 50 of-{jobs}")))
    });
    let result = format!("{:.1} ms; among 100, {:.1} ms: {:.2}", 1e3 * many, 1e3 * few, many / few);
    println!(
        "{}",
        Row {
            measure: "CPU of `job ID` among 100,000 jobs",
            result,
            target: "2",
            met: many <= 2.0 * few,
            ran_on: "simulated"
        }
    );
}

/// The bytes under a folder, and its files and folders.
fn size_of(path: &Path) -> [u64; 2] {
    let Ok(entries) = path.read_dir() else { return [path.metadata().unwrap().len(), 1] };
    entries
        .map(|entry| size_of(&entry.unwrap().path()))
        .fold([0, 1], |[bytes, files], [more, others]| [bytes + more, files + others])
}

/// Twelve times the month's tables and packs, with a real part for each node of each job.
fn a_year(site: &Site) {
    let month = Archive::open(&site.path("month")).unwrap();
    let parts =
        month.read(hwtally_archive::Kind::JobNodes, &[], Default::default()).unwrap().rows().count() as u64;
    let [[part, _], [tables, table_files], [_, pack_files]] =
        ["archive/users", "month/tables", &format!("of-{JOBS}")].map(|name| size_of(&site.path(name)));
    let (nodes, files) = (NODES as u64, 12 * (table_files + pack_files));
    let megabytes = (12 * (tables + parts * part) / nodes) as f64 / 1e6;
    let result = format!(
        "{megabytes:.0} MB a node, for {} parts of jobs; {} files in all",
        12 * parts / nodes,
        files + nodes
    );
    let measure = "A year of such months in the archive, worked out from one";
    println!(
        "{}",
        Row {
            measure,
            result,
            target: "under a million files",
            met: files + nodes < 1_000_000,
            ran_on: "simulated"
        }
    );
}

fn main() {
    let mut site = Site::of(1);
    site.run(1, 1, 60, |_| Load::dgemm());
    beside_duckdb(&site);
    one_job(&site);
    a_year(&site);
}
