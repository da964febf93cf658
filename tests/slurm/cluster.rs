//! A Slurm with its own configuration, key, state and loopback interface. Each node has a host name and a `/run`
//! of its own.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use hwtally_testkit::{Run, tier, wait_until};
use nix::sched::{CloneFlags, unshare};
use tempfile::TempDir;

use crate::{shipped, write_script};

/// A process that is killed on drop.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Running {
        Running(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Cluster {
    /// They differ between clusters, which share the host's cgroups.
    pub nodes: Vec<String>,
    daemons: Vec<Running>,
    folder: TempDir,
}

impl Cluster {
    /// Moves this thread, and all that it starts, to a network of its own. `None` if the test must be skipped.
    pub fn start(nodes: usize) -> Option<Cluster> {
        tier::root()?;
        for program in ["ip", "munged", "mungekey", "slurmctld", "slurmd", "srun", "unshare", "setpriv"] {
            tier::program(program)?;
        }
        unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWUTS).unwrap();
        nix::unistd::sethostname("localhost").unwrap();
        Command::new("ip").args(["link", "set", "lo", "up"]).succeeds();
        // With 127.0.0.1 alone, getaddrinfo tells Slurm that there is no IPv4.
        Command::new("ip").args(["address", "add", "127.0.0.2/8", "dev", "lo"]).succeeds();

        let nodes = (1..=nodes).map(|number| format!("t{}n{number}", nix::unistd::gettid())).collect();
        let mut cluster = Cluster { nodes, daemons: Vec::new(), folder: TempDir::new().unwrap() };
        fs::set_permissions(cluster.folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
        // Other users may not be able to reach the checkout.
        for folder in ["bin", "work"] {
            fs::create_dir(cluster.path(folder)).unwrap();
        }
        fs::set_permissions(cluster.path("work"), fs::Permissions::from_mode(0o1777)).unwrap();
        fs::copy(env!("CARGO_BIN_EXE_hwtally"), cluster.path("bin/hwtally")).unwrap();
        cluster.configure();
        cluster.start_munge();
        cluster.daemons.push(Running::start(cluster.command("slurmctld").arg("-D")));
        for node in cluster.nodes.clone() {
            cluster.daemons.push(Running::start(cluster.on_node(&node).args(["slurmd", "-D", "-N", &node])));
        }
        wait_until("the nodes are idle", || cluster.node_states() == "idle");
        Some(cluster)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let path = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap());
        command.env("SLURM_CONF", self.path("slurm.conf")).env("PATH", path).env_remove("HWTALLY_SOCKET");
        command.current_dir(self.path("work"));
        command
    }

    /// A command that runs its arguments as this user.
    pub fn as_user(&self, uid: u32) -> Command {
        let mut command = self.command("setpriv");
        command
            .args([format!("--reuid={uid}"), format!("--regid={uid}"), "--clear-groups".into()])
            .env("HOME", self.path("work"));
        command
    }

    /// A command that runs its arguments on a node.
    pub fn on_node(&self, node: &str) -> Command {
        let run = self.path(&format!("run-{node}"));
        fs::create_dir_all(run.join("tmp")).unwrap();
        fs::set_permissions(run.join("tmp"), fs::Permissions::from_mode(0o1777)).unwrap();
        let mut command = self.command("unshare");
        let enter = r#"hostname "$0" && mount --bind "$1" /run && shift && exec "$@""#;
        command.args(["--uts", "--mount", "sh", "-c", enter, node]).arg(run);
        command
    }

    fn node_states(&self) -> String {
        self.command("sinfo").args(["--noheader", "--format=%T"]).finish().stdout.trim().to_owned()
    }

    /// Waits for every epilog, and asserts that the nodes still take jobs.
    #[track_caller]
    pub fn assert_idle_after_jobs(&self) {
        wait_until("no job is left", || {
            self.command("squeue").arg("--noheader").succeeds().stdout.is_empty()
        });
        assert_eq!(self.node_states(), "idle");
    }

    fn configure(&self) {
        let folder = self.folder.path().display();
        for script in ["prolog", "epilog"] {
            write_script(
                &self.path(script),
                &format!("export PATH='{folder}/bin'\nexec '{}'", shipped(script).display()),
            );
        }
        let hardware = Command::new("slurmd").arg("-C").succeeds().stdout;
        let hardware = hardware.lines().next().unwrap().split_once(' ').unwrap().1;
        let node = |(port, name): (u32, &String)| {
            format!(
                "NodeName={name} NodeAddr=127.0.0.1 NodeHostname={name} Port={port} Features=hwperf {hardware}\n"
            )
        };
        let settings = format!(
            "ClusterName=test\nSlurmctldHost=localhost(127.0.0.1)\nSlurmUser=root\n\
             AuthInfo=socket={folder}/munge.sock\nMailProg=/bin/true\nTmpFS=/run/tmp\n\
             StateSaveLocation={folder}/state\nSlurmdSpoolDir={folder}/spool-%n\n\
             SlurmctldPidFile={folder}/slurmctld.pid\nSlurmdPidFile={folder}/slurmd-%n.pid\n\
             SlurmctldLogFile={folder}/slurmctld.log\nSlurmdLogFile={folder}/slurmd-%n.log\n\
             ProctrackType=proctrack/cgroup\nTaskPlugin=task/cgroup\nJobAcctGatherType=jobacct_gather/cgroup\n\
             SelectType=select/cons_tres\nSelectTypeParameters=CR_Core\nSchedulerParameters=batch_sched_delay=0\n\
             Prolog={folder}/prolog\nEpilog={folder}/epilog\nPrologFlags=Alloc\n\
             {}PartitionName=all Nodes=ALL Default=YES\n",
            (17001..).zip(&self.nodes).map(node).collect::<String>()
        );
        fs::write(self.path("slurm.conf"), settings).unwrap();
        let version = if Path::new("/sys/fs/cgroup/cgroup.controllers").exists() {
            "v2\nIgnoreSystemd=yes"
        } else {
            "v1"
        };
        fs::write(self.path("cgroup.conf"), format!("CgroupPlugin=cgroup/{version}\nConstrainCores=yes\n"))
            .unwrap();
    }

    fn start_munge(&mut self) {
        let option = |name: &str, file: &str| format!("--{name}={}", self.path(file).display());
        Command::new("mungekey").arg(option("keyfile", "munge.key")).succeeds();
        let files = [
            ("socket", "munge.sock"),
            ("key-file", "munge.key"),
            ("pid-file", "munge.pid"),
            ("seed-file", "munge.seed"),
        ];
        let munged = Running::start(
            Command::new("munged").arg("--foreground").args(files.map(|(name, file)| option(name, file))),
        );
        self.daemons.push(munged);
        wait_until("munge listens", || self.path("munge.sock").exists());
    }
}

impl Drop for Cluster {
    // The test harness captures only this macro.
    #[allow(clippy::disallowed_macros)]
    fn drop(&mut self) {
        if std::thread::panicking() {
            for log in
                self.nodes.iter().map(|node| format!("slurmd-{node}.log")).chain(["slurmctld.log".into()])
            {
                eprintln!("{log}:\n{}", fs::read_to_string(self.path(&log)).unwrap_or_default());
            }
            let cancel =
                "scancel --partition=all; for _ in $(seq 50); do [ -n \"$(squeue -h)\" ] && sleep 0.1; done";
            self.command("sh").args(["-c", cancel]).finish();
        }
        self.daemons.clear();
        for node in &self.nodes {
            let ours = format!("*[/_]{node}*");
            Command::new("find")
                .args(["/sys/fs/cgroup", "-depth", "-type", "d", "-path", &ours, "-delete"])
                .finish();
        }
    }
}
