//! From recordings to the archive, and who may read it.

use std::{
    fs,
    os::unix::{fs::chown, process::CommandExt},
    process::Command,
};

use hwtally_sim::Load;
use hwtally_testkit::{Run, need, tier};
use serde_json::json;

use crate::{
    column,
    site::{CORES, Site},
};

fn half_idle(_: usize) -> Load {
    Load { busy: 0.5, evictions: 0.0, ..Load::dgemm() }
}

#[test]
fn the_archive_gives_what_the_recordings_gave_after_they_are_wiped() {
    let mut site = Site::of(2);
    site.run(7, 1, 40, half_idle);
    site.run(8, 2, 30, |_| Load::dgemm());
    assert!(site.command("archive ship recordings").exits(1).stderr.contains("archive init"));
    site.command("archive init").succeeds();
    let questions = ["job 7", "jobs --metric ipc", "jobs --total-by user"];
    let before = questions.map(|question| site.ask(&format!("{question} recordings")));

    // One node is late, and the job says so until it comes.
    assert_eq!(site.ask("archive ship recordings/n1")["jobs"], 2);
    assert_eq!(column(&site.ask("jobs")["jobs"], "energy_quality"), json!(["partial", "partial"]));
    let shipped = site.ask("archive ship recordings");
    assert!(shipped["jobs"] == 2 && shipped["hours"].as_u64() >= Some(1), "{shipped}");
    assert_eq!(site.ask("archive ship recordings"), json!({"jobs": 0, "hours": 0}));
    fs::remove_dir_all(site.path("recordings")).unwrap();
    assert_eq!(questions.map(|question| site.ask(question)), before);

    let wasteful = site.ask("jobs --wasteful");
    let (job, core_hours) = (&wasteful["jobs"][0], f64::from(2 * 2 * CORES) * 40.0 / 60.0);
    assert_eq!(json!([wasteful["matching"], job["job"], job["findings"]]), json!([1, "7", "idle_cpus"]));
    assert!((job["core_hours"].as_f64().unwrap() - core_hours).abs() < 1e-6, "{job}");
    assert!((job["idle_core_hours"].as_f64().unwrap() / core_hours - 0.5).abs() < 0.01, "{job}");
    for (flags, jobs) in [
        ("--user u2", &["8"][..]),
        ("--finding IDLE_CPUS", &["7"]),
        ("--where utilization<0.6&seconds>60", &["7"]),
        ("--since 1d", &[]),
        ("--sort seconds --reverse", &["8", "7"]),
    ] {
        assert_eq!(column(&site.ask(&format!("jobs {flags}"))["jobs"], "job"), json!(jobs), "{flags}");
    }
    assert!(
        site.command("jobs --sort flosp").exits(1).stderr.contains("no job has a column or metric flosp")
    );
    let text = site.command("jobs --wasteful --html page.html").succeeds().stdout;
    assert!(
        text.contains("Cores stood idle")
            && text.contains("Simulated")
            && fs::read_to_string(site.path("page.html")).unwrap().contains("<td>u1")
    );
    assert_eq!(site.command("jobs --csv").succeeds().stdout.lines().count(), 3);
    assert_eq!(site.ask("verify archive")["jobs"], 2);
    let hours = hwtally_archive::Archive::open(&site.path("archive")).unwrap();
    let hours = hours.read(hwtally_archive::Kind::NodeHours, &["channels"], Default::default()).unwrap();
    assert_eq!(hours.column("channels").number(0), Some(12.0));
}

#[test]
fn a_requeued_job_has_one_row_and_old_dates_expire() {
    let mut site = Site::of(1);
    site.command("archive init").succeeds();
    for minutes in [2, 3] {
        site.run(7, 1, minutes, half_idle);
        site.command("archive ship recordings").succeeds();
    }
    assert_eq!(column(&site.ask("jobs")["jobs"], "seconds"), json!([180.0]));
    fs::write(site.path("archive.toml"), "\u{feff}path = 'archive'\r\nkeep_age = '1Day'\r\n").unwrap();
    fs::remove_file(site.path("archive/nodes/.expired")).unwrap();
    site.command("archive compact").succeeds();
    assert_eq!(site.ask("jobs")["matching"], 0);
    fs::write(site.path("archive.toml"), "keep_age = '6m'").unwrap();
    assert!(site.command("archive compact").exits(1).stderr.contains("a day or more"));
}

#[test]
fn nodes_finds_the_one_that_became_slow_hot_and_throttled() {
    let mut site = Site::of(3);
    for id in 1..=8 {
        let sick = Load { core_hz: 1.8e9, dram_read: 14e9, celsius: 90, ..Load::dgemm() };
        site.run(id, 1, 1, |node| if node == 1 && id > 3 { sick.clone() } else { Load::dgemm() });
    }
    let (nodes, since) =
        (site.ask("nodes recordings")["nodes"].clone(), site.ask("job 4 recordings")["start_time"].clone());
    assert_eq!(
        json!([nodes[0]["host"], column(&nodes[0]["findings"], "kind"), nodes[1]["findings"]]),
        json!(["sim-n2", ["slow", "throttled", "hot"], []])
    );
    assert_eq!(nodes[0]["findings"][0]["since"].as_str().unwrap()[..19], since.as_str().unwrap()[..19]);
    assert!(site.command("nodes recordings").succeeds().stdout.contains("throttled by 10.0%"));
}

#[test]
fn an_account_that_is_not_root_ships_and_each_user_reads_only_their_own() {
    need!(tier::root());
    let (shipper, operators) = (4001, 4002);
    let mut site = Site::of(1);
    site.run(7, 1, 1, half_idle);
    site.run(8, 2, 1, half_idle);
    fs::create_dir(site.path("archive")).unwrap();
    chown(site.path("archive"), Some(shipper), Some(operators)).unwrap();
    Command::new("chmod").args(["-R", "a+rX"]).arg(site.path("recordings")).succeeds();
    site.command("archive init").succeeds();
    site.command("archive ship recordings").succeeds();
    assert_eq!(Command::new("find").arg(site.path("archive")).args(["-user", "root"]).succeeds().stdout, "");

    // Others may not be able to reach the checkout.
    fs::copy(env!("CARGO_BIN_EXE_hwtally"), site.path("hwtally")).unwrap();
    let as_user = |program: &str, uid: u32, gid: u32, arguments: &str| {
        let mut command = Command::new(program);
        command
            .args(arguments.split(' '))
            .uid(uid)
            .gid(gid)
            .env("HWTALLY_ARCHIVE_CONFIG", site.path("archive.toml"));
        command.current_dir(site.folder.path());
        command
    };
    let hwtally = site.path("hwtally").display().to_string();
    assert!(as_user(&hwtally, 1, 1, "job 7 --short").succeeds().stdout.contains("Cores stood idle"));
    assert!(as_user(&hwtally, 1, 1, "job 8").exits(1).stderr.contains("no job 8 of yours"));
    assert!(as_user(&hwtally, 1, 1, "nodes").exits(1).stderr.contains("only the operators"));
    assert_eq!(
        column(&as_user(&hwtally, 2, 2, "jobs --json").succeeds().json()["jobs"], "job"),
        json!(["8"])
    );
    assert_eq!(as_user(&hwtally, 9, operators, "job 8 --json").succeeds().json()["user"], "u2");

    let all = Command::new("find")
        .args(["archive", "-mindepth", "1"])
        .current_dir(site.folder.path())
        .succeeds()
        .stdout;
    let is_open = |access: &str, path: &str| {
        as_user("test", 1, 1, &format!("{access} {path}")).status().unwrap().success()
    };
    let mut readable = Vec::from_iter(all.lines().filter(|path| is_open("-r", path)));
    readable.sort();
    assert_eq!(
        readable,
        ["archive/hwtally-archive", "archive/users/1", "archive/users/1/0.index", "archive/users/1/0.pack"]
    );
    assert!(all.lines().all(|path| !is_open("-w", path)));
}
