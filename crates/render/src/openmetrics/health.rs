//! Whether the node is being recorded, which the alerts on the daemon ask.

use std::time::Duration;

use hwtally_store::Space;

use super::family::{Family, Labels, gauge};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "snake_case")]
pub enum DaemonState {
    Recording,
    /// It samples, but its disk is full or failing.
    NotWriting,
    /// It runs, but does not answer or does not sample.
    Stalled,
    /// Its socket cannot be reached.
    Down,
}

/// Whatever is not known is `None`, and is left out of the page.
#[derive(Default)]
pub struct Health {
    /// The age of the newest sample.
    pub age_seconds: Option<f64>,
    /// The recording cannot be read, or is not known to grow.
    pub is_stale: bool,
    pub daemon: Option<DaemonState>,
    /// How long the present pause has lasted; zero if there is none.
    pub paused: Option<Duration>,
    pub space: Option<Space>,
}

impl Health {
    pub(super) fn families(&self) -> [Family; 6] {
        let alone = |value: Option<f64>| value.map(|value| (Labels::new(), value));
        let states = self.daemon.into_iter().flat_map(|present| {
            <DaemonState as strum::IntoEnumIterator>::iter()
                .map(move |state| (vec![("state", state.to_string())], u8::from(state == present).into()))
        });
        [
            gauge("hwtally_sample_age_seconds", "Time since the newest sample.", alone(self.age_seconds)),
            gauge(
                "hwtally_stale",
                "1 if the recording has stopped growing or cannot be read; recent values are then left out.",
                alone(Some(u8::from(self.is_stale).into())),
            ),
            gauge(
                "hwtally_daemon_state",
                "1 for the state that the daemon is in, and 0 for the others.",
                states,
            ),
            gauge(
                "hwtally_paused_seconds",
                "How long the present pause has lasted; 0 if there is none.",
                alone(self.paused.map(|time| time.as_secs_f64())),
            ),
            gauge(
                "hwtally_disk_free_bytes",
                "The free space on the recording's file system.",
                alone(self.space.as_ref().map(|space| space.free as f64)),
            ),
            gauge(
                "hwtally_disk_floor_bytes",
                "The free space that the daemon keeps there, at the cost of its history.",
                alone(self.space.as_ref().map(|space| space.floor as f64)),
            ),
        ]
    }
}
