//! The socket's place in the file system.

use std::{
    fs::{self, File, Permissions, TryLockError},
    os::{
        fd::AsRawFd,
        unix::{
            fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt, chown},
            net::UnixListener,
        },
    },
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use hwtally_protocol::{Client, Error};
use nix::{
    libc,
    sys::{
        socket::{self, AddressFamily, Backlog, SockFlag, SockType, UnixAddr},
        stat::{Mode, fchmod},
    },
    unistd::{Gid, geteuid},
};

use crate::paths::Trust;

/// The sole right to a socket's path. The socket is removed on drop.
pub struct SocketClaim {
    path: PathBuf,
    address: UnixAddr,
    _lock: File,
}

impl SocketClaim {
    /// Locks `PATH.lock`, and clears away the socket of a daemon that was killed.
    pub fn take(path: &Path, trust: Trust) -> Result<SocketClaim> {
        let absolute = std::path::absolute(path)?;
        let (directory, name) = absolute.parent().zip(absolute.file_name()).context("it names no file")?;
        let real = trust.shared_directory(directory)?.join(name);
        // A relative path may fit an address where the absolute one does not.
        let address = UnixAddr::new(&real).or_else(|_| UnixAddr::new(path));
        let address = address.ok().context("a socket's path may be at most 107 bytes long")?;
        let leftover = fs::symlink_metadata(&real).ok();
        if let Some(found) = &leftover {
            ensure!(!found.is_symlink(), "it is a symbolic link; name the real path");
            ensure!(found.file_type().is_socket(), "it exists and is not a socket");
        }
        let lock = lock(&real.with_added_extension("lock"))?;
        if leftover.is_some() {
            let dead =
                matches!(Client::connect(path, Duration::from_secs(1)), Err(Error::Unreachable { .. }));
            ensure!(dead, "another program is listening there");
            fs::remove_file(&real).context("cannot remove the old socket")?;
        }
        Ok(SocketClaim { path: real, address, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The socket is never open to more than its owner and `group`, whatever the umask.
    pub fn listen(&self, group: Option<Gid>) -> Result<UnixListener> {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let socket = socket::socket(AddressFamily::Unix, SockType::Stream, flags, None)?;
        fchmod(&socket, Mode::S_IRUSR | Mode::S_IWUSR)?;
        socket::bind(socket.as_raw_fd(), &self.address)?;
        socket::listen(&socket, Backlog::MAXCONN)?;
        if let Some(group) = group {
            chown(&self.path, None, Some(group.as_raw()))?;
            fs::set_permissions(&self.path, Permissions::from_mode(0o660))?;
        }
        Ok(socket.into())
    }
}

impl Drop for SocketClaim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn lock(path: &Path) -> Result<File> {
    let shown = path.display();
    ensure!(!path.is_symlink(), "its lock {shown} is a symbolic link; remove that");
    let mut options = File::options();
    options.write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let file = options.open(path).with_context(|| format!("cannot open its lock {shown}"))?;
    let owner = file.metadata()?.uid();
    ensure!(owner == geteuid().as_raw(), "its lock {shown} belongs to uid {owner}");
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            bail!("another hwtallyd is already running there; stop that one first")
        }
        Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {shown}")),
    }
}
