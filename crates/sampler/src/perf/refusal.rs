//! Why the kernel said no, and what to do about it.

use std::io;

use hwtally_hw::{
    Machine, Origin, midr,
    perf::{Attributes, PMU_DIR, SOFTWARE},
};
use nix::{
    errno::Errno,
    sys::resource::{Resource, getrlimit},
    unistd::geteuid,
};

use crate::source::NodeContext;

pub const NO_PERF: &str = "a sysroot has no perf events";
const NO_COUNTERS: &str =
    "the kernel offers no hardware counters here; in a virtual machine, turn on its virtual PMU";

pub fn errno(error: &io::Error) -> Errno {
    Errno::from_raw(error.raw_os_error().unwrap_or(0))
}

pub fn no_pmu(node: &NodeContext, family: &str) -> String {
    let (machine, is_uncore) = (&*node.machine, |pmu: &str| pmu.starts_with("uncore"));
    let fix = match family {
        "cpu" => return NO_COUNTERS.to_owned(),
        _ if is_uncore(family) && node.pmus.all.iter().any(|pmu| is_uncore(pmu)) => {
            return format!(
                "this kernel's uncore driver has no PMU {family} for this CPU; use --backend direct"
            );
        }
        "power" | "msr" if !midr::core_kinds(machine).is_empty() => {
            return "Arm has no such register".to_owned();
        }
        "power" => "run `modprobe rapl`",
        _ if is_uncore(family) => "run `modprobe intel_uncore`",
        "arm_cmn" => "run `modprobe arm-cmn`",
        _ if family.starts_with("nvidia") => "run `modprobe nvidia_cspmu`",
        _ if family.starts_with("amd") => "run `modprobe amd_uncore`",
        _ => return format!("{} has no PMU {family}", machine.shown(PMU_DIR)),
    };
    format!(
        "the kernel has no PMU {family}; {fix} (virtual machines have none, and old kernels none for new CPUs)"
    )
}

/// What stops a user from counting more than their own processes in user mode.
pub fn forbidden(machine: &dyn Machine) -> String {
    let paranoid =
        machine.text("proc/sys/kernel/perf_event_paranoid").ok().and_then(|text| text.parse().ok());
    match paranoid {
        Some(level @ 1..) if machine.origin() != Origin::Live || !geteuid().is_root() => {
            let capability = if level > 2_i32 { "CAP_SYS_ADMIN" } else { "CAP_PERFMON" };
            format!(
                "kernel.perf_event_paranoid is {level}; run `sudo sysctl kernel.perf_event_paranoid=0`, \
                 or run as root or with {capability}"
            )
        }
        _ => "perf_event_open is forbidden; in a container, add CAP_PERFMON and allow the call in its seccomp profile"
            .to_owned(),
    }
}

pub fn explain(node: &NodeContext, event: &Attributes, error: &io::Error) -> String {
    match errno(error) {
        Errno::ENOENT if event.kind != SOFTWARE && node.pmus.of_cores.is_empty() => NO_COUNTERS.to_owned(),
        _ => explain_any(&*node.machine, error),
    }
}

/// The reasons that hold for any event.
pub fn explain_any(machine: &dyn Machine, error: &io::Error) -> String {
    match errno(error) {
        Errno::EACCES | Errno::EPERM => forbidden(machine),
        Errno::ENOSYS => "the kernel was built without CONFIG_PERF_EVENTS".to_owned(),
        Errno::EBUSY => "another program has the PMU to itself; stop it".to_owned(),
        Errno::ENOENT | Errno::EINVAL | Errno::EOPNOTSUPP | Errno::ENODEV => {
            format!("the kernel cannot count this event on this hardware ({})", errno(error).desc())
        }
        _ => format!("perf_event_open failed: {error}"),
    }
}

pub fn too_many_descriptors(needed: usize) -> String {
    let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or_default();
    format!(
        "these perf events need {needed} file descriptors, and the limit for the whole process is {limit}; \
         raise it with `ulimit -n` or LimitNOFILE=, or count fewer events"
    )
}
