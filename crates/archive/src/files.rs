//! Files that appear whole or not at all, with modes that do not depend on the umask.

use std::{
    fs::{self, File, Permissions},
    io::{self, ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

/// Folders pass their group, the operators, on to what is made in them.
pub const OPERATORS_FOLDER: u32 = 0o2750;
/// Others may pass through it, but not list it.
pub const PASSAGE: u32 = 0o2751;
/// Its folder decides who reaches it.
const FILE: u32 = 0o644;

pub fn make_folder(path: &Path, mode: u32) -> Result<()> {
    match fs::DirBuilder::new().mode(mode).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        made => made.and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode))),
    }
    .with_context(|| format!("cannot create {}", path.display()))
}

pub fn open_to_write(path: &Path) -> io::Result<File> {
    let file = File::options().write(true).create(true).truncate(false).mode(FILE).open(path)?;
    file.set_permissions(Permissions::from_mode(FILE)).map(|()| file)
}

/// Once it returns, `path` survives a crash. Only one process at a time may write to a path.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let (folder, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
    let unfinished = folder.join(format!(".{}.new", name.display()));
    let write = || {
        let mut file = open_to_write(&unfinished)?;
        file.set_len(0).and_then(|()| file.write_all(bytes)).and_then(|()| file.sync_all())?;
        fs::rename(&unfinished, path).and_then(|()| File::open(folder)?.sync_all())
    };
    write()
        .inspect_err(|_| _ = fs::remove_file(&unfinished))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// The finished entries of a folder, in order. One that is not there has none.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = unless_absent(fs::read_dir(folder), folder)?.into_iter().flatten();
    let paths = entries.map(|entry| entry.map(|entry| entry.path())).collect::<io::Result<Vec<_>>>();
    let mut paths = paths.with_context(|| format!("cannot list {}", folder.display()))?;
    paths.retain(|path| !name_of(path).starts_with('.'));
    paths.sort();
    Ok(paths)
}

pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub fn unless_absent<T>(result: io::Result<T>, path: &Path) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}
