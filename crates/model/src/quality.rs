//! The verdict on a total or a metric.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Ordered from best to worst, so the quality of a result is the `max` of its inputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
        ["ok", "estimated", "partial", "invalid"][self as usize]
    }
}

impl fmt::Display for Quality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
