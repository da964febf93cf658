//! Where the archive is and how long it keeps things, which is the same on all of a site's machines.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Deserializer, de::Error};

const FILE: &str = "/etc/hwtally/archive.toml";
const LARGEST_FILE: u64 = 64 << 10;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub path: PathBuf,
    /// `None` keeps all.
    #[serde(deserialize_with = "age")]
    pub keep_age: Option<Duration>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings { path: Settings::LOCAL.into(), keep_age: Some(Duration::from_secs(2 * 366 * 24 * 3600)) }
    }
}

fn age<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let text = String::deserialize(deserializer)?.trim().to_ascii_lowercase();
    let age = (text != "unlimited").then(|| humantime::parse_duration(&text)).transpose().ok();
    // `6m` is minutes, and would empty the archive.
    age.filter(|age| age.is_none_or(|age| age.as_secs() >= 24 * 3600)).ok_or_else(|| {
        D::Error::custom("give an age of a day or more, such as \"90days\" or \"2years\", or \"unlimited\"")
    })
}

impl Settings {
    /// The archive of a machine that has no settings.
    pub const LOCAL: &str = "/var/lib/hwtally-archive";

    /// From the file that `HWTALLY_ARCHIVE_CONFIG` names, or else the system's if there is one.
    pub fn load() -> Result<Settings> {
        let named = std::env::var_os("HWTALLY_ARCHIVE_CONFIG").map(PathBuf::from);
        let Some(path) = named.or(Path::new(FILE).exists().then(|| FILE.into())) else {
            return Ok(Settings::default());
        };
        let text = hwtally_events::read_text(&path, LARGEST_FILE)?;
        let settings = toml::from_str(&text).map_err(|error| anyhow!("{:.300}", error.message()));
        let settings: Settings = settings.with_context(|| format!("in {}", path.display()))?;
        Ok(Settings { path: path.parent().unwrap_or(&path).join(settings.path), ..settings })
    }
}
