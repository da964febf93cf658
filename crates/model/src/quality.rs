//! The verdict on a total or a metric.

use serde::{Deserialize, Serialize};

/// Ordered from best to worst, so the quality of a result is the `max` of its inputs.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "lowercase")]
pub enum Quality {
    #[default]
    Ok,
    /// Multiplexed, rotated or interpolated.
    Estimated,
    /// Some intervals or instances are left out.
    Partial,
    /// Nothing valid was measured.
    Invalid,
}

impl Quality {
    pub fn name(self) -> &'static str {
        self.into()
    }
}
