//! Cgroups for a test.

use std::{
    fs,
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use crate::tier;

/// A cgroup below this process's own, in the unified hierarchy. It is removed on drop.
pub struct Cgroup(pub PathBuf);

impl Cgroup {
    /// `None` if the test must be skipped.
    pub fn create() -> Option<Cgroup> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let own = fs::read_to_string("/proc/self/cgroup").unwrap();
        let own = own.lines().find_map(|line| line.strip_prefix("0::"));
        let folders = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"]
            .map(|root| PathBuf::from(format!("{root}{}", own.unwrap_or(""))));
        let parent = folders.into_iter().find(|folder| folder.join("cgroup.controllers").exists());
        let name = format!("hwtally-test-{}-{}", std::process::id(), MADE.fetch_add(1, Relaxed));
        let folder = parent.map(|parent| parent.join(name));
        tier::or_skip(folder.filter(|folder| fs::create_dir(folder).is_ok()), "a writable cgroup").map(Cgroup)
    }

    /// A command that runs its arguments inside the cgroup.
    pub fn enter(&self) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"echo $$ >"$0/cgroup.procs" && exec "$@""#]).arg(&self.0);
        shell
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}
