//! The config file.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use hwtally_events::Profile;
use hwtally_model::CpuList;
use hwtally_protocol::excerpt;
use hwtally_sampler::BackendChoice;
use hwtally_store::Options;
use nix::unistd::Gid;
use serde::Deserialize;

use crate::{
    config_values::{Period, Size, parsed, some_parsed, unless_unlimited},
    policy::{Grant, Limits, Policy},
    storage::Storage,
};

const LARGEST_FILE: u64 = 1 << 20;

/// Keys are spelt as the flags that override them.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub profile: Option<String>,
    pub events: Vec<String>,
    pub metrics: Vec<String>,
    pub event_files: Option<PathBuf>,
    #[serde(deserialize_with = "some_parsed")]
    pub interval: Option<Period>,
    #[serde(deserialize_with = "some_parsed")]
    pub close_ups: Option<Period>,
    #[serde(deserialize_with = "some_parsed")]
    pub close_up_length: Option<Period>,
    pub cpu: Option<u32>,
    pub exclude_cpus: Option<CpuList>,
    #[serde(deserialize_with = "some_parsed")]
    pub backend: Option<BackendChoice>,
    pub rotate: bool,
    pub force: bool,
    pub sysroot: Option<PathBuf>,
    pub simulate: Option<String>,
    pub output: Option<PathBuf>,
    pub state_dir: Option<PathBuf>,
    pub socket: Option<PathBuf>,
    pub group: Option<String>,
    may_pause: Vec<String>,
    recording: RecordingTable,
    limits: Limits,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RecordingTable {
    #[serde(deserialize_with = "parsed")]
    sync_period: Period,
    #[serde(deserialize_with = "parsed")]
    segment_size: Size,
    #[serde(deserialize_with = "parsed")]
    segment_age: Period,
    #[serde(deserialize_with = "unless_unlimited")]
    keep_size: Option<Size>,
    #[serde(deserialize_with = "unless_unlimited")]
    keep_age: Option<Period>,
}

impl Default for RecordingTable {
    fn default() -> Self {
        let Options { segment_bytes, segment_age, .. } = Options::default();
        RecordingTable {
            sync_period: Period(Storage::SYNC_PERIOD),
            segment_size: Size(segment_bytes),
            segment_age: Period(segment_age),
            keep_size: Some(Size(ByteSize::gib(4).0)),
            keep_age: None,
        }
    }
}

impl Config {
    /// Relative paths in the file start from its directory.
    pub fn load(path: &Path) -> Result<Config> {
        let (text, shown) = (hwtally_events::read_text(path, LARGEST_FILE)?, path.display());
        let file = path.metadata()?;
        ensure!(
            !file.is_file() || file.mode() & 0o002 == 0,
            "{shown} is writable by others; run `chmod o-w` on it"
        );
        let mut config: Config =
            toml::from_str(&text).map_err(|error| anyhow!("{shown}: {}", explain(&error, &text)))?;
        let directory = path.parent().unwrap_or(path);
        let Config { event_files, sysroot, output, state_dir, socket, profile, .. } = &mut config;
        for path in [event_files, sysroot, output, state_dir, socket].into_iter().flatten() {
            *path = directory.join(&path);
        }
        let is_builtin =
            |name: &str| Profile::builtin_names().iter().any(|known| known.eq_ignore_ascii_case(name));
        if let Some(name) = profile.as_mut().filter(|name| !is_builtin(name) && name.contains(['/', '.'])) {
            *name = directory.join(&name).display().to_string();
        }
        Ok(config)
    }

    pub fn policy(&self) -> Result<Policy> {
        let grants = self.may_pause.iter().map(|name| Grant::named(name)).collect::<Result<Vec<_>>>();
        Ok(Policy { limits: self.limits, may_pause: grants.context("may_pause")?.concat() })
    }

    pub fn storage(&self, group: Option<Gid>) -> Storage {
        let RecordingTable { sync_period, segment_size, segment_age, keep_size, keep_age } = self.recording;
        let options = Options {
            segment_bytes: segment_size.0,
            segment_age: segment_age.0,
            keep_bytes: keep_size.map(|size| size.0),
            keep_age: keep_age.map(|age| age.0),
            keeps_floor: true,
            group: group.map(Gid::as_raw),
            ..Options::default()
        };
        Storage { options, sync_period: Some(sync_period.0) }
    }
}

/// Says where the fault is and what it is, and quotes a bounded piece of its line.
fn explain(error: &toml::de::Error, text: &str) -> String {
    let message = excerpt(error.message().trim());
    let Some(before) = error.span().and_then(|span| text.get(..span.start)) else { return message };
    let number = before.matches('\n').count();
    let line = text.lines().nth(number).unwrap_or_default();
    format!("line {}: {message}\n    {}", number + 1, excerpt(line))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn load(text: &str) -> Result<Config> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Config::load(file.path())
    }

    #[test]
    fn a_fault_is_shown_with_its_line() {
        for (line, cause) in [
            ("intervall = '1s'", "unknown field `intervall`"),
            ("interval = '0s'", "between 10us"),
            ("interval = '5'", "like 250ms"),
            ("interval = 5", "like 250ms"),
            ("recording.keep_size = '10'", "at least 64"),
            ("limits.conections = 1", "unknown field `conections`"),
            ("exclude_cpus = '3-1'", "0-3,8"),
        ] {
            let message = load(&format!("# first\n\n{line}\n")).unwrap_err().to_string();
            assert!(message.contains("line 3") && message.contains(cause), "{message}");
        }
    }

    #[test]
    fn a_fault_quotes_a_bounded_piece_of_a_long_line() {
        let long = "é".repeat(400_000);
        for line in [format!("'{long}' = 1"), format!("backend = '{long}'"), format!("cpu = '{long}")] {
            let message = load(&line).unwrap_err().to_string();
            assert!(message.contains("line 1") && message.len() < 1500, "{}", message.len());
        }
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let config =
            load("\u{feff}interval\t= \"1.5s\"\r\n\r\n[recording]\r\nkeep_size = \"Unlimited\"\r\n").unwrap();
        assert_eq!(config.interval.unwrap().0, Duration::from_millis(1500));
        assert_eq!(config.storage(None).options.keep_bytes, None);
    }

    #[test]
    fn relative_paths_start_at_the_file() {
        let config = load("output = 'rec'\nprofile = 'mine.toml'\nsocket = '/s'").unwrap();
        assert_eq!(config.output.unwrap(), std::env::temp_dir().join("rec"));
        assert_eq!(Path::new(&config.profile.unwrap()), std::env::temp_dir().join("mine.toml"));
        assert_eq!(config.socket.unwrap(), Path::new("/s"));
    }

    #[test]
    fn the_sample_shows_the_true_defaults() {
        let sample = include_str!("../../../config/hwtally.toml");
        let tables = &sample[sample.find("[recording]").unwrap()..];
        // The default of this key is not a constant.
        let tables = tables.replace("#marks_per_user", "# ");
        let shown = load(&tables.replace("\n#", "\n").replace("\n ", "\n#")).unwrap();
        assert_eq!(format!("{shown:?}"), format!("{:?}", Config::default()));
        load(&sample.replace("\n#", "\n").replace("\n ", "\n#")).unwrap();
    }
}
