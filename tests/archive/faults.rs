//! Kills, outages, a full disk and damage. No job is lost, and none is counted twice.

use std::{
    fs,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use hwtally_sim::Load;
use hwtally_testkit::{Run, need, tier};
use serde_json::json;

use crate::site::Site;

fn assert_whole(site: &Site, jobs: u32, nodes: u32) {
    site.command("archive ship recordings").succeeds();
    let verified = site.ask("archive verify");
    assert_eq!(
        json!([verified["jobs"], verified["parts"], verified["waiting"]]),
        json!([jobs, jobs * nodes, 0])
    );
    assert_eq!(site.ask("jobs --sort job"), site.ask("jobs recordings --sort job"));
}

#[test]
fn shippers_and_compactions_that_are_killed_at_random_lose_and_double_nothing() {
    let (mut site, mut rng) = (Site::of(2), fastrand::Rng::with_seed(15));
    site.command("archive init").succeeds();
    let rounds = std::env::var("ARCHIVE_KILLS").map_or(12, |text| text.parse().unwrap());
    let mut usual = Duration::ZERO;
    for round in 0..rounds {
        site.run(9995 + round, 1 + round % 3, 1, |_| Load::dgemm());
        let start =
            |what: &str| site.command(what).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let (began, mut all) = (
            Instant::now(),
            ["archive ship recordings/n1", "archive ship recordings/n2", "archive compact"].map(start),
        );
        // The first round shows how long the work takes, so that the kills fall within it.
        for child in all.iter_mut().filter(|_| round > 0) {
            thread::sleep(usual.mul_f64(rng.f64() * 0.6));
            child.kill().unwrap();
        }
        all.iter_mut().for_each(|child| drop(child.wait()));
        usual = if round == 0 { began.elapsed() } else { usual };
    }
    assert_whole(&site, rounds, 2);
    // With its cursor lost, a node ships everything again.
    fs::remove_file(site.path(&format!("archive/nodes/{}.json", hwtally_store::spell_host("sim-n1"))))
        .unwrap();
    assert_whole(&site, rounds, 2);
}

struct Mount<'a>(&'a Site);

impl Drop for Mount<'_> {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(self.0.path("archive")).status();
    }
}

#[test]
fn an_archive_that_is_away_or_full_for_a_while_catches_up() {
    need!(tier::root());
    let mut site = Site::of(1);
    (1..=3).for_each(|id| site.run(id, 1, 1, |_| Load::dgemm()));
    fs::create_dir(site.path("archive")).unwrap();
    assert!(site.command("archive ship recordings").exits(1).stderr.contains("mount it"));
    assert_eq!(fs::read_dir(site.path("archive")).unwrap().count(), 0);

    Command::new("mount")
        .args(["-t", "tmpfs", "-o", "size=512k", "tmpfs"])
        .arg(site.path("archive"))
        .succeeds();
    let _mount = Mount(&site);
    site.command("archive init").succeeds();
    // Each try has a little more room, and so fails at a later step.
    let mut failures = 0;
    for kibibytes in (400..=508).rev().step_by(12) {
        let _ = fs::write(site.path("archive/.ballast"), vec![1; kibibytes << 10]);
        failures += u32::from(site.command("archive ship recordings").finish().code != Some(0));
    }
    fs::remove_file(site.path("archive/.ballast")).unwrap();
    assert!(failures >= 3, "{failures}");
    assert_whole(&site, 3, 1);
}

#[test]
fn verify_finds_damage_and_a_later_version_is_refused() {
    let mut site = Site::of(1);
    site.run(1, 1, 1, |_| Load::dgemm());
    site.command("archive init").succeeds();
    fs::write(site.path("archive/inbox/stray.part"), "no part").unwrap();
    assert!(site.command("archive ship recordings").succeeds().stderr.contains("stray.part cannot be read"));
    let pack = site.path("archive/users/1/0.pack");
    let mut bytes = fs::read(&pack).unwrap();
    bytes[900] ^= 1;
    fs::write(pack, bytes).unwrap();
    let found = site.command("archive verify").exits(1).stdout;
    assert!(found.contains("cannot read job 1") && found.contains("stray.part could not"), "{found}");
    site.command("job 1").exits(1);
    fs::write(site.path("archive/hwtally-archive"), "2").unwrap();
    assert!(site.command("jobs").exits(1).stderr.contains("upgrade"));
}
