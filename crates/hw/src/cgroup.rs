//! A control group of the host, under cgroup v2 or in each hierarchy of v1.

use std::{
    fs,
    path::{Path, PathBuf},
};

use hwtally_model::{CpuList, Window};

/// Bounds the search of a cgroup in which its user may make folders.
const MOST_FOLDERS: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cgroup {
    /// The folder that was named, and then those of the same name in the other hierarchies of v1.
    folders: Vec<PathBuf>,
}

impl Cgroup {
    /// The cgroup whose folder is `path`, which may be relative to `/sys/fs/cgroup`.
    pub fn at(path: &Path) -> Option<Cgroup> {
        let root = Path::new(Window::CGROUP_ROOT);
        let folder = root.join(path).canonicalize().ok().filter(|it| it.join("cgroup.procs").exists())?;
        let below_hierarchy: PathBuf = folder.strip_prefix(root).ok()?.iter().skip(1).collect();
        let mut folders = Vec::new();
        if !root.join("cgroup.controllers").exists() {
            folders.extend(subfolders(root).map(|hierarchy| hierarchy.join(&below_hierarchy)));
            folders.retain(|other| *other != folder && other.is_dir());
            folders.sort();
        }
        folders.insert(0, folder);
        Some(Cgroup { folders })
    }

    pub fn path(&self) -> &Path {
        &self.folders[0]
    }

    pub fn folders(&self) -> &[PathBuf] {
        &self.folders
    }

    /// The CPUs that were set aside for it. A cgroup that has merely inherited them all has none.
    pub fn own_cpus(&self) -> Option<CpuList> {
        self.folders.iter().find_map(|folder| {
            let list = |file| fs::read_to_string(folder.join(file)).ok()?.parse::<CpuList>().ok();
            let given = list("cpuset.cpus").filter(|cpus| !cpus.0.is_empty())?;
            Some(list("cpuset.cpus.effective").or_else(|| list("cpuset.effective_cpus")).unwrap_or(given))
        })
    }

    /// It reads the cgroup's own lists, because `hidepid` may keep the daemon out of `/proc/PID`.
    pub fn holds(&self, pid: i32) -> bool {
        let pid = pid.to_string();
        self.folders.iter().any(|folder| has_process(folder, |listed| listed == pid))
    }

    pub fn has_processes(&self) -> bool {
        self.folders.iter().any(|folder| has_process(folder, |_| true))
    }
}

fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path())
}

fn has_process(top: &Path, is_meant: impl Fn(&str) -> bool) -> bool {
    let mut folders = vec![top.to_owned()];
    for _ in 0..MOST_FOLDERS {
        let Some(folder) = folders.pop() else { break };
        if fs::read_to_string(folder.join("cgroup.procs")).is_ok_and(|list| list.lines().any(&is_meant)) {
            return true;
        }
        folders.extend(subfolders(&folder));
    }
    false
}
