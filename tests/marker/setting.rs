//! An installed library, and a daemon to mark.

use std::{
    env,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use hwtally_protocol::{Client, DEFAULT_TIMEOUT};
use hwtally_testkit::{Run, hwtally, tier, wait_until};
use serde_json::Value;
use tempfile::TempDir;

/// Where Cargo put the libraries that it built for this test.
pub fn built() -> PathBuf {
    env::current_exe().unwrap().parent().unwrap().to_owned()
}

pub fn marker(path: &str) -> PathBuf {
    tier::checkout().join("crates/marker").join(path)
}

/// A prefix into which `make install` has run.
pub struct Prefix(TempDir);

impl Prefix {
    pub fn installed() -> Option<Prefix> {
        tier::program("make").and(tier::program("pkg-config")).and(tier::program("cc"))?;
        let prefix = Prefix(TempDir::new().unwrap());
        prefix.make("install");
        Some(prefix)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn make(&self, goal: &str) {
        let mut make = Command::new("make");
        make.arg(goal).current_dir(marker("")).env("PREFIX", self.path()).env("BUILT", built()).succeeds();
    }

    /// Runs a compiler's command line, in which `$1` is `source`, and gives the program.
    pub fn compile(&self, line: &str, source: &Path) -> PathBuf {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{line} -o program"), "sh"]).arg(source).current_dir(self.path());
        shell.env("PKG_CONFIG_PATH", self.path().join("lib/pkgconfig")).succeeds();
        self.path().join("program")
    }
}

/// A live daemon that counts page faults, which any user may ask of it.
pub struct Daemon {
    child: Child,
    folder: TempDir,
}

impl Daemon {
    pub fn start() -> Daemon {
        Daemon::counting("vm.page_faults")
    }

    pub fn counting(events: &str) -> Daemon {
        let folder = TempDir::new().unwrap();
        let child = Command::new(env!("CARGO_BIN_EXE_hwtallyd"))
            .args(["-e", events, "--interval", "100ms", "--socket", "socket", "--output", "rec"])
            .current_dir(folder.path())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut daemon = Daemon { child, folder };
        wait_until("the daemon listens", || {
            assert!(daemon.child.try_wait().unwrap().is_none(), "the daemon stopped");
            Client::connect(daemon.socket(), DEFAULT_TIMEOUT).is_ok()
        });
        daemon
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    pub fn recording(&self) -> PathBuf {
        self.folder.path().join("rec")
    }

    /// Points `command` here, with the patience that a busy machine needs.
    pub fn serving<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command
            .env("HWTALLY_SOCKET", self.socket())
            .env("HWTALLY_TIMEOUT_MS", "100000")
            .env("HWTALLY_VERBOSE", "1")
    }

    pub fn windows(&self, name: &str) -> Vec<Value> {
        let listed = hwtally!("windows", self.recording(), "--json").succeeds().json();
        listed["windows"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|window| window["name"] == name)
            .cloned()
            .collect()
    }

    /// Asserts that there are `count` windows of this name, all closed and with such `edges`. Gives the last.
    #[track_caller]
    pub fn expect(&self, name: &str, count: usize, edges: &str) -> Value {
        let mut windows = self.windows(name);
        assert_eq!(windows.len(), count, "windows named {name}");
        for window in &windows {
            assert!(window["state"] == "closed" && window["edges"] == edges, "{window}");
        }
        windows.pop().unwrap()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
