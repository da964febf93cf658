//! The reference node: a register-level Skylake-SP, written apart from hwtally, that replays real counts.

use std::{fs, path::PathBuf, process::Command};

use serde_json::Value;
use tempfile::TempDir;

use crate::{Run, tier};

/// A running node, unmounted on drop.
pub struct Refnode {
    pub tool: PathBuf,
    pub root: PathBuf,
    /// Has room for the test's own files.
    pub scratch: TempDir,
}

impl Refnode {
    /// `None` if the test must be skipped.
    pub fn start(scenario: Value) -> Option<Refnode> {
        let tool = tier::shared("tools/refnode")?;
        tier::root()?;
        let scratch = TempDir::new().unwrap();
        let file = scratch.path().join("scenario.json");
        fs::write(&file, scenario.to_string()).unwrap();
        let node = Refnode { tool, root: scratch.path().join("node"), scratch };
        node.command("start").arg("--scenario").arg(file).succeeds();
        Some(node)
    }

    pub fn command(&self, verb: &str) -> Command {
        let mut command = Command::new(&self.tool);
        command.arg(verb).arg(&self.root);
        command
    }

    pub fn step(&self, intervals: u32) {
        self.command("step").arg(intervals.to_string()).succeeds();
    }

    pub fn poke(&self, words: &[&str]) {
        self.command("poke").args(words).succeeds();
    }

    pub fn state(&self) -> Value {
        self.command("state").succeeds().json()
    }

    /// Asserts that every control is as it was at the start, and that no access was refused.
    #[track_caller]
    pub fn assert_untouched(&self) {
        let state = self.state();
        for key in ["changed_controls", "rejected", "frozen_sockets"] {
            assert_eq!(state[key], Value::Array(vec![]), "{key}");
        }
    }
}

impl Drop for Refnode {
    fn drop(&mut self) {
        let _ = self.command("stop").output();
    }
}
