//! What to sample, and how.

use std::path::PathBuf;

use hwtally_events::{Request, Selection};
use hwtally_model::CpuList;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive, parse_err_ty = String, parse_err_fn = no_such_back_end)]
pub enum BackendChoice {
    /// For each unit, direct where that works and else perf.
    #[default]
    Auto,
    Direct,
    Perf,
}

fn no_such_back_end(text: &str) -> String {
    format!("there is no back end {text:?}; use auto, direct or perf")
}

/// What to do with more events than counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rotation {
    /// Refuse them.
    #[default]
    Off,
    /// Move to the next set at each tick.
    OverTime,
    /// Count one set until `Sampler::select_set` picks another.
    OnRequest,
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub request: Request,
    /// Events that the caller has already resolved, in place of `request`.
    pub selection: Option<Selection>,
    pub backend: BackendChoice,
    /// Take counters that others are using.
    pub force: bool,
    pub rotation: Rotation,
    /// CPUs that must not be disturbed.
    pub excluded: CpuList,
    /// The CPU to which the sampling thread is pinned.
    pub home_cpu: Option<u32>,
    /// Have perf count only this task and its descendants.
    pub child: Option<i32>,
    /// Leave out the events that follow tasks, because tasks are going to count those themselves.
    pub leaves_tasks_events: bool,
    /// Where to save the registers' original state, and to lock out a second copy.
    pub state_dir: Option<PathBuf>,
}
