//! The settings that can change how fast a node runs, as text.

use std::collections::BTreeMap;

use crate::{Machine, identity, topology::CPU_DIR};

const FILES: [(&str, &str); 13] = [
    ("kernel", "proc/sys/kernel/osrelease"),
    ("cmdline", "proc/cmdline"),
    ("nmi_watchdog", "proc/sys/kernel/nmi_watchdog"),
    ("numa_balancing", "proc/sys/kernel/numa_balancing"),
    ("lockdown", "sys/kernel/security/lockdown"),
    ("smt", crate::topology::SMT_CONTROL),
    ("governor", "sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
    ("no_turbo", "sys/devices/system/cpu/intel_pstate/no_turbo"),
    ("boost", "sys/devices/system/cpu/cpufreq/boost"),
    ("hugepages.transparent", "sys/kernel/mm/transparent_hugepage/enabled"),
    ("hugepages.defrag", "sys/kernel/mm/transparent_hugepage/defrag"),
    ("hugepages.2m", "sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages"),
    ("hugepages.1g", "sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages"),
];

/// What the machine does not say is left out. Mitigation states have keys like `mitigation.meltdown`.
pub fn describe(machine: &dyn Machine) -> BTreeMap<String, String> {
    let directory = format!("{CPU_DIR}/vulnerabilities");
    let mitigations = machine.list(&directory).unwrap_or_default().into_iter();
    FILES
        .into_iter()
        .map(|(key, path)| (key.to_owned(), path.to_owned()))
        .chain(mitigations.map(|name| (format!("mitigation.{name}"), format!("{directory}/{name}"))))
        .filter_map(|(key, path)| Some((key, machine.text(&path).ok()?)))
        .chain(identity::cpuinfo(machine, "microcode").map(|revision| ("microcode".to_owned(), revision)))
        .collect()
}

pub fn host_name(machine: &dyn Machine) -> String {
    machine.text("proc/sys/kernel/hostname").unwrap_or_else(|_| "unknown".to_owned())
}

/// Empty where the machine does not say.
pub fn boot_id(machine: &dyn Machine) -> String {
    machine.text("proc/sys/kernel/random/boot_id").unwrap_or_default()
}
