//! Standing in for periodic-performance-counters: its results, its input files and its program.
#![allow(clippy::unwrap_used)]

mod export;
mod faults;
mod published;
mod stand_in;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
};

use hwtally_testkit::{Finished, Run, hwtally, tier};
use serde_json::Value;
use tempfile::TempDir;

/// The text of the real recording.
fn original() -> Option<&'static str> {
    static TEXT: OnceLock<String> = OnceLock::new();
    let (packed, xz) = (tier::shared("data/c591-803.perfcounts.lua.xz")?, tier::program("xz")?);
    Some(TEXT.get_or_init(|| Command::new(xz).arg("-dc").arg(packed).succeeds().stdout))
}

/// A short text in the original's format: one socket and CPU, and a sample each second.
fn small(samples: u64) -> String {
    let sample = |at: u64| {
        let (tsc, energy, reads) =
            (2_100_000_000 * (at + 1), (4_294_000_000 + 1_638_400 * at) % (1 << 32), 1000 * at);
        format!(
            "tsc[{at}] = {tsc}\nwalltime[0][{at}] = {}\nwalltime[1][{at}] = 5\n\
             rapl_pkg_energy[0][{at}] = {energy}\npkg_therm_status[0][{at}] = 0x88390800\n\
             aperf[0][{at}] = {tsc}\nimc_counts[0][0][\"CAS_COUNT.READS\"][{at}] = {reads}\n",
            1_532_379_481 + at
        )
    };
    format!(
        "TSC_ratio = 21\nRAPL_PKG_ENERGY_UNIT = 0.000061035\n{}",
        (0..samples).map(sample).collect::<String>()
    )
}

/// A text and the place for its recording.
struct Scratch {
    folder: TempDir,
    recording: PathBuf,
}

impl Scratch {
    fn new(text: impl AsRef<[u8]>) -> Scratch {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("c591-803.perfcounts.lua"), text).unwrap();
        Scratch { recording: folder.path().join("recording"), folder }
    }

    fn imported(text: &str) -> Scratch {
        let scratch = Scratch::new(text);
        scratch.import().succeeds();
        scratch
    }

    fn import(&self) -> Command {
        let mut command = hwtally!("import", "c591-803.perfcounts.lua", "--output", &self.recording);
        command.current_dir(&self.folder);
        command
    }

    fn report(&self, flags: &[&str]) -> Value {
        hwtally!("report", &self.recording, "--json").args(flags).succeeds().json()
    }

    fn export(&self) -> String {
        hwtally!("export", &self.recording, "--format", "lua").succeeds().stdout
    }
}

/// The lines that assign a number.
fn assignments(text: &str) -> BTreeSet<&str> {
    text.lines().filter(|line| line.contains(" = ") && !line.ends_with("{}")).collect()
}

/// The rows of a report's `counters` or `metrics` that have this event or name.
fn rows<'a>(report: &'a Value, name: &'a str) -> impl Iterator<Item = &'a Value> {
    let all = ["counters", "metrics"].into_iter().flat_map(|key| report[key].as_array().unwrap());
    all.filter(move |row| row["event"] == name || row["name"] == name)
}

/// Loads a file in real Lua, then runs `script`.
fn in_lua(lua: &Path, file: &Path, script: &str) -> Finished {
    Command::new(lua)
        .env("RESULTS", file)
        .arg("-e")
        .arg(format!("dofile(os.getenv('RESULTS')) {script}"))
        .succeeds()
}

#[track_caller]
fn assert_mentions(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "wanted {parts:?} in:\n{message}");
}
