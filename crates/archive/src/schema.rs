//! The archive's tables. Besides these columns, each has three for every metric that any of its rows has:
//! `NAME`, `NAME_quality` and `NAME_coverage`.

use hwtally_events::metrics::BUILTIN;
use hwtally_render::export::Type;
use strum::IntoEnumIterator;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::EnumIter)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Jobs,
    JobNodes,
    NodeHours,
}

impl Kind {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The columns that every file has, even where they are all null.
    #[rustfmt::skip]
    pub fn columns(self) -> &'static [&'static str] {
        match self {
            Kind::Jobs => &[
                "job", "user", "uid", "account", "name", "start", "seconds", "nodes", "missing_nodes", "core_hours",
                "idle_core_hours", "gpu_hours", "idle_gpu_hours", "wasted_core_hours", "energy", "energy_quality",
                "energy_coverage", "findings", "reason", "reason_quality", "simulated",
            ],
            Kind::JobNodes => &[
                "job", "uid", "job_start", "host", "model", "start", "seconds", "cores", "speed", "speed_metric", "clock",
                "temperature", "simulated",
            ],
            Kind::NodeHours => &["host", "model", "start", "seconds", "temperature", "channels", "simulated"],
        }
    }
}

pub fn type_of(column: &str) -> Type {
    match column {
        "job" | "user" | "account" | "name" | "findings" | "reason" | "host" | "model" | "speed_metric" => {
            Type::Text
        }
        "start" | "job_start" => Type::Time,
        "uid" | "nodes" | "missing_nodes" | "channels" | "jobs" | "jobs_without_energy" => Type::Integer,
        "simulated" => Type::Boolean,
        _ if column.ends_with("_quality") => Type::Text,
        _ => Type::Real,
    }
}

/// Whether a metric can have columns: a profile may give its own any name.
pub fn is_column_name(metric: &str) -> bool {
    let is_plain = |letter: u8| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == b'_';
    let is_taken = Kind::iter().any(|kind| kind.columns().contains(&metric)) || metric == "date";
    metric.len() <= 64
        && metric.starts_with(|it: char| it.is_ascii_lowercase())
        && metric.bytes().all(is_plain)
        && type_of(metric) == Type::Real
        && !(is_taken || metric.ends_with("_coverage"))
}

pub fn units_of(column: &str) -> &'static str {
    match column {
        "seconds" => "s",
        "energy" => "J",
        _ => BUILTIN.iter().find(|metric| metric.name == column).map_or("", |metric| metric.units),
    }
}
