//! The kinds of thing that count.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A family of counters. The order is part of the recording format: add at the end only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Core,
    Cha,
    Imc,
    Upi,
    Pcu,
    Ubox,
    Iio,
    Rapl,
    Package,
    L3,
    Df,
    Umc,
    Software,
    Os,
    Net,
    Power,
}

impl Unit {
    pub const COUNT: usize = 16;

    #[rustfmt::skip]
    pub const ALL: [Unit; Unit::COUNT] = [
        Unit::Core, Unit::Cha, Unit::Imc, Unit::Upi, Unit::Pcu, Unit::Ubox, Unit::Iio, Unit::Rapl,
        Unit::Package, Unit::L3, Unit::Df, Unit::Umc, Unit::Software, Unit::Os, Unit::Net, Unit::Power,
    ];

    pub fn name(self) -> &'static str {
        const NAMES: [&str; Unit::COUNT] = [
            "core", "cha", "imc", "upi", "pcu", "ubox", "iio", "rapl", "package", "l3", "df", "umc",
            "software", "os", "net", "power",
        ];
        NAMES[self as usize]
    }

    /// Whether a series' `index`, where it has one, is a CPU number.
    pub fn is_per_cpu(self) -> bool {
        matches!(self, Unit::Core | Unit::Software | Unit::Os)
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Unit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Unit::ALL.into_iter().find(|unit| unit.name().eq_ignore_ascii_case(text)).ok_or_else(|| {
            format!("there is no unit {text:?}; the units are {}", Unit::ALL.map(Unit::name).join(", "))
        })
    }
}
