//! The kinds of thing that count.

use std::str::FromStr;

use crate::name::open_enum;

open_enum! {
    /// A family of counters. Reports list them in this order.
    Unit {
        Core = "core",
        Cha = "cha",
        Imc = "imc",
        Hbm = "hbm",
        Upi = "upi",
        Pcu = "pcu",
        Ubox = "ubox",
        Iio = "iio",
        Rapl = "rapl",
        Package = "package",
        L3 = "l3",
        Df = "df",
        Umc = "umc",
        Software = "software",
        Os = "os",
        Cgroup = "cgroup",
        Memory = "memory",
        Disk = "disk",
        Nfs = "nfs",
        Lustre = "lustre",
        Ethernet = "ethernet",
        Net = "net",
        Power = "power",
        Gpu = "gpu",
    }
}

impl Unit {
    /// Whether its instances, where it has several, are CPUs.
    pub fn is_per_cpu(self) -> bool {
        matches!(self, Unit::Core | Unit::Software | Unit::Os)
    }
}

/// Takes only the units that this version can count, as a user types them.
impl FromStr for Unit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Unit::KNOWN.iter().copied().find(|unit| unit.name().eq_ignore_ascii_case(text)).ok_or_else(|| {
            let units: Vec<_> = Unit::KNOWN.iter().map(Unit::name).collect();
            format!("there is no unit {text:?}; the units are {}", units.join(", "))
        })
    }
}
