//! What the kernel offers: its drivers, and the events that it names, which are all that an unknown CPU has.

use std::{collections::BTreeSet, slice};

use hwtally_events::Event;
use hwtally_hw::{Machine, perf::PMU_DIR};
use hwtally_model::Unit;

use super::{cores, pmu::split_name, quirks};

/// The name that stands for all of the core's PMUs.
pub const CORE: &str = "cpu";

/// The unit of each family of PMUs. Of a unit's families that have counters, the usual one comes first.
pub const FAMILIES: &[(&str, Unit)] = &[
    (CORE, Unit::Core),
    ("uncore_cha", Unit::Cha),
    ("uncore_imc", Unit::Imc),
    ("uncore_hbm", Unit::Hbm),
    // Older kernels name Xeon Max's HBM by its type in the discovery table.
    ("uncore_type_14", Unit::Hbm),
    ("uncore_upi", Unit::Upi),
    ("uncore_pcu", Unit::Pcu),
    ("uncore_ubox", Unit::Ubox),
    ("uncore_iio", Unit::Iio),
    ("amd_l3", Unit::L3),
    ("amd_df", Unit::Df),
    ("amd_umc", Unit::Umc),
    ("power", Unit::Rapl),
    ("cstate_pkg", Unit::Package),
    ("msr", Unit::Core),
    ("uncore_cbox", Unit::Cha),
    ("uncore_qpi", Unit::Upi),
    ("uncore_imc_free_running", Unit::Imc),
    ("uncore_iio_free_running", Unit::Iio),
    ("arm_cmn", Unit::Cha),
    ("nvidia_scf_pmu", Unit::Df),
    ("nvidia_nvlink_c2c0_pmu", Unit::Upi),
    ("nvidia_nvlink_c2c1_pmu", Unit::Upi),
    ("nvidia_cnvlink_pmu", Unit::Upi),
    ("nvidia_pcie_pmu", Unit::Iio),
];

/// Whether the events of a PMU need no counter.
pub fn runs_free(pmu: &str) -> bool {
    ["msr", "power", "cstate", "software"].iter().any(|start| pmu.starts_with(start))
        || pmu.contains("free_running")
}

/// The families that may have the counters of `unit`.
pub fn families_of(unit: Unit) -> impl Iterator<Item = &'static str> {
    FAMILIES.iter().filter(move |(family, of)| *of == unit && !runs_free(family)).map(|(family, _)| *family)
}

/// Whether the NMI watchdog is on, and so holds a counter of cycles on each CPU.
pub fn has_watchdog(machine: &dyn Machine) -> bool {
    machine.text("proc/sys/kernel/nmi_watchdog").is_ok_and(|on| on == "1")
}

/// The names of the kernel's PMUs.
#[derive(Clone, Default)]
pub struct Pmus {
    pub(super) all: Vec<String>,
    /// Those of the cores: `cpu`, or any that lists its CPUs.
    pub of_cores: Vec<String>,
}

impl Pmus {
    pub fn list(machine: &dyn Machine) -> Pmus {
        let all = machine.list(PMU_DIR).unwrap_or_default();
        let of_cores = match all.iter().any(|pmu| pmu == CORE) {
            true => vec![CORE.to_owned()],
            false => cores::names(machine, &all).into_iter().cloned().collect(),
        };
        Pmus { all, of_cores }
    }

    /// Whether the kernel has a driver that programs the counters of `unit`.
    pub fn has_driver(&self, unit: Unit) -> bool {
        match unit {
            Unit::Core => !self.of_cores.is_empty(),
            _ => self.all.iter().any(|pmu| families_of(unit).any(|family| split_name(pmu).0 == family)),
        }
    }

    /// The events in the `events` folders of the PMUs that belong to a unit.
    pub fn events(&self, machine: &dyn Machine) -> Vec<Event> {
        let mut events = Vec::new();
        for &(family, unit) in FAMILIES {
            let members = match family {
                CORE => &self.of_cores[..],
                _ => self.all.iter().find(|pmu| split_name(pmu).0 == family).map_or(&[][..], slice::from_ref),
            };
            let names: BTreeSet<String> = members.iter().flat_map(|pmu| event_names(machine, pmu)).collect();
            events.extend(names.iter().map(|name| Event::of_kernel(unit, family, name)));
        }
        events
    }
}

fn event_names(machine: &dyn Machine, pmu: &str) -> Vec<String> {
    let files = machine.list(&format!("{PMU_DIR}/{pmu}/events")).unwrap_or_default();
    // A level such as the thermal margin cannot be summed over intervals as a count is.
    let is_level = |name: &str| files.contains(&format!("{name}.snapshot"));
    // A mesh's watchpoints count nothing until they are given terms.
    let is_count = |name: &&String| !name.contains('.') && !name.starts_with("watchpoint") && !is_level(name);
    let mut names: Vec<String> = files.iter().filter(is_count).cloned().collect();
    if quirks::counts_one_sub_channel(machine, pmu) {
        names.retain(|name| !quirks::HALF_EVENTS.contains(&name.as_str()));
        names.extend(quirks::SUB_CHANNEL_EVENTS.map(|(name, _)| name.to_owned()));
    }
    names
}
