//! Refuses paths through which another user could redirect what we write.

use std::{
    fs::{self, DirBuilder, Metadata, Permissions},
    io::ErrorKind,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use nix::{sys::stat::Mode, unistd::geteuid};

const MOST_LINKS: usize = 40;

/// Which directories and links may lie on a path. By default, only root's and ours.
#[derive(Clone, Copy, Default)]
pub struct Trust {
    also: Option<u32>,
    open_ancestors: bool,
}

/// A directory that was checked, with no symbolic link left in its path.
pub struct Directory {
    pub path: PathBuf,
    pub created: bool,
}

impl Trust {
    /// For a command that runs whatever its user says. That user gains nothing by redirecting it, even
    /// through `sudo`, and may well keep results under an open scratch directory.
    pub fn for_a_command() -> Trust {
        let is_root = geteuid().is_root();
        let sudo_user = std::env::var("SUDO_UID").ok().filter(|_| is_root);
        Trust { also: sudo_user.and_then(|uid| uid.parse().ok()), open_ancestors: !is_root }
    }

    /// A directory that only its owner can write, created with `mode` if it is missing.
    pub fn own_directory(self, path: &Path, mode: u32) -> Result<Directory> {
        // Collecting the components drops a trailing slash, which would hide a link.
        let path: PathBuf = std::path::absolute(path)?.components().collect();
        ensure!(!path.is_symlink(), "{} is a symbolic link; name the real directory", path.display());
        let directory = self.walk(&path, mode)?;
        let (found, shown) = (fs::metadata(&directory.path)?, directory.path.display());
        ensure!(self.owns(&found), "{shown} belongs to uid {}; choose a directory of your own", found.uid());
        ensure!(!self.others_can_write(&found), "{shown} is writable by others; run `chmod go-w` on it");
        Ok(directory)
    }

    /// A directory in which nobody else can replace our files, which a sticky one like `/tmp` is.
    pub fn shared_directory(self, path: &Path) -> Result<PathBuf> {
        Ok(self.walk(&std::path::absolute(path)?, 0o755)?.path)
    }

    /// Follows `path` from the root, checking each step before the next is taken or created.
    fn walk(self, path: &Path, mode: u32) -> Result<Directory> {
        let mut reached = Directory { path: PathBuf::from("/"), created: false };
        let mut rest = path.to_owned();
        let mut links = 0;
        loop {
            let mut components = rest.components();
            let Some(component) = components.next() else { return Ok(reached) };
            let mut after = components.as_path().to_owned();
            match component {
                Component::ParentDir => drop(reached.path.pop()),
                Component::CurDir => {}
                _ => reached.path.push(component),
            }
            let shown = reached.path.display();
            let mode = if after.as_os_str().is_empty() { mode } else { 0o755 };
            reached.created = create_if_missing(&reached.path, mode)?;
            let found = fs::symlink_metadata(&reached.path).with_context(|| format!("cannot use {shown}"))?;
            self.check_step(&reached.path, &found)?;
            if found.is_symlink() {
                links += 1;
                ensure!(links <= MOST_LINKS, "{shown} is a loop of symbolic links");
                after = fs::read_link(&reached.path)?.join(after);
                reached.path.pop();
            }
            rest = after;
        }
    }

    /// Shared project directories are normal for ordinary users, so only root is strict about owners.
    fn check_step(self, path: &Path, found: &Metadata) -> Result<()> {
        let (shown, owner) = (path.display(), found.uid());
        if found.is_symlink() {
            ensure!(self.owns(found), "{shown} is a symbolic link of uid {owner}; name the real directory");
        } else if !found.is_dir() {
            bail!("{shown} is not a directory");
        } else if geteuid().is_root() && !self.owns(found) {
            bail!("{shown} belongs to uid {owner}, who could redirect root's writes; choose another place");
        } else if !self.open_ancestors
            && self.others_can_write(found)
            && found.mode() & Mode::S_ISVTX.bits() == 0
        {
            bail!("{shown} is writable by others; run `chmod go-w` on it, or choose another place");
        }
        Ok(())
    }

    fn owns(self, found: &Metadata) -> bool {
        found.uid() == 0 || found.uid() == geteuid().as_raw() || Some(found.uid()) == self.also
    }

    fn others_can_write(self, found: &Metadata) -> bool {
        let mode = Mode::from_bits_truncate(found.mode());
        let group_matters = geteuid().is_root() && Some(found.uid()) != self.also;
        mode.contains(Mode::S_IWOTH) || (group_matters && mode.contains(Mode::S_IWGRP))
    }
}

/// The mode holds whatever the umask, so that the group can always pass through to the socket.
fn create_if_missing(path: &Path, mode: u32) -> Result<bool> {
    let set_mode = |()| fs::set_permissions(path, Permissions::from_mode(mode));
    match DirBuilder::new().mode(mode).create(path).and_then(set_mode) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(error).with_context(|| format!("cannot create {}", path.display())),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn scratch() -> tempfile::TempDir {
        tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempdir().unwrap()
    }

    fn refusal(path: &Path) -> String {
        Trust::default().own_directory(path, 0o700).err().unwrap().to_string()
    }

    #[test]
    fn a_trusted_link_may_be_passed_through_but_not_named() {
        let scratch = scratch();
        let root = scratch.path().canonicalize().unwrap();
        Trust::default().own_directory(&root.join("run"), 0o700).unwrap();
        symlink("run/../run", root.join("link")).unwrap();
        let made = Trust::default().own_directory(&root.join("link/new"), 0o700).unwrap();
        assert_eq!((made.path, made.created), (root.join("run/new"), true));
        for spelling in ["link", "link/", "link/."] {
            assert!(refusal(&root.join(spelling)).contains("symbolic link"), "{spelling}");
        }
        symlink("loop", root.join("loop")).unwrap();
        assert!(refusal(&root.join("loop/new")).contains("loop of"));
    }

    #[test]
    fn an_open_ancestor_must_be_sticky() {
        let scratch = scratch();
        let set_mode = |mode| fs::set_permissions(scratch.path(), fs::Permissions::from_mode(mode)).unwrap();
        set_mode(0o777);
        assert!(refusal(&scratch.path().join("new")).contains("writable by others"));
        assert!(!scratch.path().join("new").exists());
        set_mode(0o1777);
        assert!(Trust::default().own_directory(&scratch.path().join("new"), 0o700).is_ok());
        assert!(refusal(scratch.path()).contains("writable by others"));
    }
}
