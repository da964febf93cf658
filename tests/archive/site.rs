//! A few simulated nodes, whose daemons record the same jobs.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf, process::Command, sync::Arc, time::Duration};

use hwtally_daemon::{Plan, SteppedDaemon};
use hwtally_model::WallTime;
use hwtally_protocol::{End, Start};
use hwtally_sim::{Chip, Load, Node, Spec};
use hwtally_store::Options;
use hwtally_testkit::{Run, hwtally};
use serde_json::Value;
use tempfile::TempDir;

/// Shorter than the time in which any counter wraps.
const STEP: Duration = Duration::from_secs(30);
const HOUR_NS: i64 = 3_600_000_000_000;
pub const CORES: u32 = 2;

pub struct Site {
    nodes: Vec<(Arc<Node>, SteppedDaemon)>,
    pub folder: TempDir,
}

impl Site {
    /// It began two days ago, and its archive is empty.
    pub fn of(nodes: usize) -> Site {
        let folder =
            tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o755)).tempdir().unwrap();
        fs::create_dir(folder.path().join("recordings")).unwrap();
        // The archive cuts at whole hours, so the minute of the start must not vary.
        let hour = hwtally_hw::clock::wall().0 / HOUR_NS * HOUR_NS;
        let began = WallTime(hour).plus_seconds(600.0 - 2.0 * 86_400.0);
        let start = |number| {
            let node = Node::new(Spec {
                name: format!("n{number}"),
                cores: CORES,
                slices: 2,
                smt: false,
                ..Spec::of(Chip::SkylakeSp)
            });
            let output = Some(folder.path().join(format!("recordings/n{number}")));
            let plan = Plan { interval: STEP, output, ..Plan::on(node.clone()) };
            (node, SteppedDaemon::start(plan, Options::default(), began).unwrap())
        };
        let site = Site { nodes: (1..=nodes).map(start).collect(), folder };
        fs::write(site.path("archive.toml"), "path = 'archive'\n").unwrap();
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = hwtally!();
        command
            .args(arguments.split(' '))
            .env("HWTALLY_ARCHIVE_CONFIG", self.path("archive.toml"))
            .current_dir(self.folder.path());
        command
    }

    pub fn ask(&self, arguments: &str) -> Value {
        self.command(arguments).arg("--json").succeeds().json()
    }

    /// Runs a job on every node. The user `uN` has the uid N.
    pub fn run(&mut self, id: u32, uid: u32, minutes: u32, load_of: impl Fn(usize) -> Load) {
        let labels = [
            ("job", id.to_string()),
            ("uid", uid.to_string()),
            ("user", format!("u{uid}")),
            ("nodes", self.nodes.len().to_string()),
        ];
        for (at, (node, daemon)) in self.nodes.iter_mut().enumerate() {
            let start = Start {
                labels: labels.clone().map(|(key, text)| (key.into(), text)).into(),
                ..Start::named(format!("job-{id}"))
            };
            let window = daemon.start_window(start, Duration::ZERO).unwrap();
            node.set_load(load_of(at));
            for step in 0..2 * minutes {
                (step > 0).then(|| daemon.tick());
                node.advance(STEP);
                daemon.advance(STEP);
            }
            daemon.end_window(End::of(window.id), Duration::ZERO).unwrap();
        }
    }
}
