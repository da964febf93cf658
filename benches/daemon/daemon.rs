//! The programs that are measured.

use std::{
    fs,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use hwtally_protocol::{Client, DEFAULT_TIMEOUT, Status};
use hwtally_testkit::wait_until;
use tempfile::TempDir;

/// The kernel's software events 0 and 2 to 8. Number 1 is `task-clock`, which the daemon takes from procfs.
pub const SOFTWARE_EVENTS: &str = "cpu-clock,page-faults,context-switches,cpu-migrations,minor-faults,major-faults,alignment-faults,emulation-faults";

/// Killed on drop.
pub struct Process(Child);

impl Process {
    pub fn spawn(command: &mut Command) -> Process {
        Process(
            command
                .stderr(Stdio::null())
                .spawn()
                .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")),
        )
    }

    pub fn entries(&self, folder: &str) -> Vec<PathBuf> {
        fs::read_dir(format!("/proc/{}/{folder}", self.0.id()))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect()
    }

    /// Of all its threads.
    pub fn cpu_ns(&self) -> f64 {
        let run_time = |task: PathBuf| {
            fs::read_to_string(task.join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok()
        };
        self.entries("task").into_iter().filter_map(run_time).sum()
    }

    /// A size such as `VmRSS`.
    pub fn mebibytes(&self, key: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(key)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn perf_stat() -> Process {
    Process::spawn(Command::new("perf").args(["stat", "-a", "-A", "-I", "10", "-e", SOFTWARE_EVENTS]))
}

pub struct Daemon {
    pub process: Process,
    pub socket: PathBuf,
    folder: TempDir,
}

impl Daemon {
    pub fn start(config: &str) -> Daemon {
        let folder = TempDir::new().unwrap();
        let (file, socket) = (folder.path().join("config.toml"), folder.path().join("socket"));
        fs::write(&file, format!("output = 'recording'\n{config}")).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_hwtallyd"));
        let process = Process::spawn(command.arg("--config").arg(file).arg("--socket").arg(&socket));
        wait_until("the daemon listens", || Client::connect(&socket, DEFAULT_TIMEOUT).is_ok());
        Daemon { process, socket, folder }
    }

    pub fn on_software_events(interval: &str) -> Daemon {
        Daemon::start(&format!("events = ['{SOFTWARE_EVENTS}']\ninterval = '{interval}'"))
    }

    pub fn status(&self) -> Status {
        Client::connect(&self.socket, DEFAULT_TIMEOUT).unwrap().status().unwrap()
    }

    pub fn recording(&self) -> PathBuf {
        self.folder.path().join("recording")
    }
}
