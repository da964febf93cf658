//! The prolog and epilog in `config/slurm`: under a real one-node Slurm, and beside stand-in programs.
#![allow(clippy::unwrap_used)]

mod cluster;
mod jobs;
mod scripts;

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

fn shipped(script: &str) -> PathBuf {
    hwtally_testkit::tier::checkout().join("config/slurm").join(script)
}

fn write_script(path: &Path, body: &str) {
    fs::write(path, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}
