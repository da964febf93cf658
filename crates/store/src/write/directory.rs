//! The output directory. Files are made, renamed and removed through its descriptor, never through a link.

use std::{
    fs::{DirBuilder, File, Permissions},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
    time::Duration,
};

use nix::{
    errno::Errno,
    fcntl::{Flock, FlockArg, OFlag, openat, renameat},
    sys::stat::Mode,
    unistd::{UnlinkatFlags, unlinkat},
};

use crate::{
    Error, Result,
    error::During,
    names::{self, Name, UNFINISHED},
};

const FILE_MODE: u32 = 0o640;
const LOCK: &str = ".lock";

pub struct Directory {
    pub path: PathBuf,
    handle: File,
    group: Option<u32>,
    _lock: Flock<File>,
}

impl Directory {
    /// Creates it if need be, locks it, and removes what a killed writer left unfinished.
    pub fn claim(path: &Path, group: Option<u32>) -> Result<Directory> {
        // With a trailing slash, the kernel would follow a link.
        let path: PathBuf = path.components().collect();
        let refuse = |why| Err(Error::Unsafe { path: path.clone(), why });
        if path.is_symlink() {
            return refuse("it is a symbolic link; give the path that it points to");
        }
        let is_new = !path.exists();
        DirBuilder::new().recursive(true).mode(0o750).create(&path).during("create the directory", &path)?;
        let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW;
        let handle =
            File::options().read(true).custom_flags(flags.bits()).open(&path).during("open", &path)?;
        if handle.metadata().during("open", &path)?.mode() & 0o002 != 0 {
            return refuse("anyone may write to it; use a directory inside it, or run chmod o-w on it");
        }
        if is_new && group.is_some() {
            fchown(&handle, None, group).during("set the group of", &path)?;
        }
        let lock = open_in(&handle, LOCK, OFlag::empty()).during("create a file in", &path)?;
        let _lock = match Flock::lock(lock, FlockArg::LockExclusiveNonblock) {
            Err((_, Errno::EWOULDBLOCK)) => return Err(Error::Locked(path)),
            other => other.map_err(|(_, errno)| errno).during("lock", &path)?,
        };
        let directory = Directory { path, handle, group, _lock };
        for entry in directory.path.read_dir().during("list", &directory.path)?.flatten() {
            let name = entry.file_name();
            if let Some(name) = name.to_str().and_then(|it| Name::parse(it.strip_suffix(UNFINISHED)?)) {
                directory.remove(&name.unfinished());
            }
        }
        Ok(directory)
    }

    pub fn path_of(&self, name: &Name) -> PathBuf {
        self.path.join(name.to_string())
    }

    pub fn segments(&self) -> Result<Vec<Name>> {
        names::list(&self.path).during("list", &self.path)
    }

    /// Creates the file that [`Directory::publish`] will give `name`.
    pub fn create(&self, name: &Name) -> Result<File> {
        self.remove(&name.unfinished());
        let file = open_in(&self.handle, &name.unfinished(), OFlag::O_EXCL)
            .during("create a file in", &self.path)?;
        if let Some(group) = self.group {
            let path = self.path_of(name);
            if file.metadata().during("create", &path)?.gid() != group {
                fchown(&file, None, Some(group)).during("set the group of", &path)?;
            }
            file.set_permissions(Permissions::from_mode(FILE_MODE)).during("set the mode of", &path)?;
        }
        Ok(file)
    }

    pub fn publish(&self, name: &Name) -> Result<()> {
        renameat(&self.handle, &*name.unfinished(), &self.handle, &*name.to_string())
            .during("create", &self.path_of(name))
    }

    /// A file that cannot be removed does no harm, and is tried again later.
    pub fn remove(&self, file_name: &str) {
        let _ = unlinkat(&self.handle, file_name, UnlinkatFlags::NoRemoveDir);
    }

    pub fn sync(&self) -> Result<()> {
        self.handle.sync_all().during("sync", &self.path)
    }

    /// Removes the oldest segments of the host of `current` until those before it fit in `bytes` and `age`.
    pub fn expire(&self, current: &Name, bytes: Option<u64>, age: Option<Duration>) -> Result<()> {
        let (mut total, mut expired) = (0, false);
        let earlier = |name: &&Name| name.host == current.host && name.number < current.number;
        for name in self.segments()?.iter().rev().filter(earlier) {
            let Ok(file) = self.path_of(name).symlink_metadata() else { continue };
            total += file.len();
            let idle = file.modified().ok().and_then(|time| time.elapsed().ok());
            expired |= bytes.is_some_and(|bytes| total > bytes);
            if expired || age.zip(idle).is_some_and(|(age, idle)| idle > age) {
                self.remove(&name.to_string());
            }
        }
        Ok(())
    }
}

fn open_in(directory: &File, name: &str, more: OFlag) -> nix::Result<File> {
    let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK;
    openat(directory, name, flags | more, Mode::from_bits_truncate(FILE_MODE)).map(File::from)
}
