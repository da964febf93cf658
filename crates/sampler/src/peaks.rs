//! The file in which `hwtally bench peaks` keeps a node's peaks, for the headers of later recordings.

use std::{env, fs, io, path::PathBuf};

use hwtally_hw::{Machine, Origin, environment, identity, topology};
use hwtally_model::Peaks;
use serde::{Deserialize, Serialize};

const OF_SYSTEM: &str = "var/cache/hwtally/peaks.json";

#[derive(Serialize, Deserialize)]
struct Kept {
    /// The peaks hold only while this stays the same.
    node: String,
    #[serde(flatten)]
    peaks: Peaks,
}

fn describe(machine: &dyn Machine) -> Option<String> {
    let (cpu, topology) = (identity::identify(machine).ok()?, topology::discover(machine).ok()?);
    Some(format!(
        "{} {}-{}, {} CPUs on {} sockets",
        cpu.brand,
        cpu.family,
        cpu.model,
        topology.cpus.len(),
        topology.sockets().len()
    ))
}

/// Nodes share home directories, so the name has the host's.
fn of_user(machine: &dyn Machine) -> Option<PathBuf> {
    let cache =
        env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")))?;
    let name = format!("hwtally/peaks-{}.json", environment::host_name(machine));
    (machine.origin() == Origin::Live).then(|| cache.join(name))
}

/// The system's peaks for this node, or else the user's.
pub fn kept(machine: &dyn Machine) -> Option<Peaks> {
    let read = |text: String| {
        let Kept { node, peaks } = serde_json::from_str(&text).ok()?;
        (Some(node) == describe(machine) && peaks.flops_per_core.min(peaks.bytes_per_socket) > 0.0)
            .then_some(peaks)
    };
    machine.text(OF_SYSTEM).ok().and_then(read).or_else(|| read(fs::read_to_string(of_user(machine)?).ok()?))
}

/// Keeps the higher of `measured` and what was kept, since other work can only lower a peak. Root keeps them for all.
pub fn keep(machine: &dyn Machine, measured: Peaks) -> io::Result<PathBuf> {
    let before = kept(machine).unwrap_or(measured);
    let peaks = Peaks {
        flops_per_core: measured.flops_per_core.max(before.flops_per_core),
        bytes_per_socket: measured.bytes_per_socket.max(before.bytes_per_socket),
    };
    let is_for_all = nix::unistd::geteuid().is_root() && env::var_os("XDG_CACHE_HOME").is_none();
    let path = if is_for_all { Some(PathBuf::from("/").join(OF_SYSTEM)) } else { of_user(machine) };
    let (path, node) = path
        .zip(describe(machine))
        .ok_or_else(|| io::Error::other("there is no home; set XDG_CACHE_HOME"))?;
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::write(&path, serde_json::to_vec_pretty(&Kept { node, peaks })?)?;
    Ok(path)
}
