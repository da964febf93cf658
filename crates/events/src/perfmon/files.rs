//! Reads event files, and says what is wrong with them.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;

use super::map::{self, MapRow};
use crate::{Error, error::shortened, read_text};

/// Over ten times Intel's largest file.
pub(super) const MAX_BYTES: u64 = 32 << 20;

pub(super) fn damaged(path: &Path, cause: &dyn std::error::Error) -> Error {
    Error::File(format!(
        "{} is damaged: {}; fetch it again",
        path.display(),
        shortened(&cause.to_string(), 300)
    ))
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    serde_json::from_str(&read_text(path, MAX_BYTES)?).map_err(|cause| damaged(path, &cause))
}

pub(super) fn json_files(folder: &Path) -> Result<BTreeSet<PathBuf>, Error> {
    let paths = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: BTreeSet<PathBuf> =
        paths.map_err(|cause| Error::File(format!("cannot read {}: {cause}", folder.display())))?;
    paths.retain(|path| path.extension().is_some_and(|it| it == "json"));
    Ok(paths)
}

pub(super) fn read_map(path: &Path) -> Result<Vec<MapRow>, Error> {
    let text = read_text(path, MAX_BYTES).map_err(|error| {
        let folders = "a copy of Intel's perfmon repository, or of tools/perf/pmu-events/arch/x86 in Linux";
        Error::File(format!("{error}; --event-files takes {folders}"))
    })?;
    map::parse(&text).map_err(|cause| damaged(path, &cause))
}
