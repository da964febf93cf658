//! The systemd units: as `systemd-analyze` judges them, and under a real systemd in the guest.

use std::{fs, path::PathBuf, process::Command};

use hwtally_testkit::{Guest, Run, need, tier};
use tempfile::TempDir;

fn config() -> PathBuf {
    tier::checkout().join("config")
}

#[test]
fn the_units_are_valid_and_hardened() {
    need!(tier::program("systemd-analyze"));
    let folder = TempDir::new().unwrap();
    let programs = env!("CARGO_BIN_EXE_hwtally");
    // Exposure runs from 0 to 100; a unit with no hardening has 96.
    let units = [("hwtallyd.service", 35), ("hwtally-serve.service", 20), ("hwtally-ship.service", 20)];
    for (unit, _) in units {
        let text = fs::read_to_string(config().join("systemd").join(unit)).unwrap();
        fs::write(folder.path().join(unit), text.replace("/usr/bin/hwtally", programs)).unwrap();
    }
    for (unit, exposure) in units {
        let analyze = |arguments: &[&str]| {
            Command::new("systemd-analyze").args(arguments).arg(folder.path().join(unit)).succeeds()
        };
        let verdict = analyze(&["verify", "--man=no"]);
        assert!(!verdict.stderr.contains("hwtally"), "{verdict:?}");
        analyze(&["security", "--offline=yes", &format!("--threshold={exposure}")]);
    }
}

#[test]
fn systemd_starts_reloads_revives_and_stops_the_services() {
    let [systemctl, sysusers] = ["systemctl", "systemd-sysusers"].map(tier::program);
    let (systemctl, sysusers) = (need!(systemctl), need!(sysusers));
    let (config, script) = (config(), tier::checkout().join("tests/packaging/under-systemd.sh"));
    let [systemctl, sysusers, config, script] =
        [&systemctl, &sysusers, &config, &script].map(|path| path.to_str().unwrap());
    let programs = [env!("CARGO_BIN_EXE_hwtally"), env!("CARGO_BIN_EXE_hwtallyd"), "/lib/systemd/systemd"];
    let guest = need!(Guest::with(&[&programs[..], &[systemctl, sysusers, config, script]].concat()));
    guest.run(&format!("sh '{script}' '{config}'"));
}
