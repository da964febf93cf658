//! The ways into the machine, each tried without a write.

use hwtally_events::Model;
use hwtally_hw::{
    Access, Machine, Origin,
    firmware::ecam::Ecam,
    identity,
    msr::{self, Driver, Msrs},
    pci,
    perf::{Attributes, Target},
};
use hwtally_model::Topology;
use serde::Serialize;

const INTEL: u16 = 0x8086;

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub works: bool,
    /// How it works, or the cause and the fix.
    pub detail: String,
}

type Finding = Result<String, String>;

/// `tables` names the CPU, if hwtally has tables for it.
pub fn checks(
    machine: &dyn Machine,
    model: Option<Model>,
    tables: Option<&str>,
    topology: &Topology,
) -> Vec<Check> {
    let cpu = topology.cpus.first().map_or(0, |cpu| cpu.id);
    let mut findings = vec![("cpu_tables", has_tables(tables))];
    // Only x86 has CPUID to ask. Arm's generic timer has one rate by its architecture.
    if identity::leaf(machine, 0).is_ok() {
        findings.extend([("bare_metal", bare_metal(machine)), ("tsc", tsc(machine))]);
    }
    if model.is_some() {
        findings.extend([("msr_read", msr_read(machine, cpu)), ("msr_write", msr_write(machine, cpu))]);
    }
    if model.is_some_and(|model| !model.is_amd()) {
        findings.extend(pci_mapping(machine).map(|finding| ("pci_mapping", finding)));
    }
    findings.extend([
        ("perf_node", perf_node(machine)),
        ("perf_command", perf_command(machine)),
        ("nmi_watchdog", watchdog(machine)),
    ]);
    let check = |(name, finding): (_, Finding)| Check {
        name,
        works: finding.is_ok(),
        detail: finding.unwrap_or_else(|cause| cause),
    };
    findings.into_iter().map(check).collect()
}

fn has_tables(name: Option<&str>) -> Finding {
    let unknown =
        "hwtally has no tables for this CPU, so it uses perf and the kernel's names; see `hwtally events`";
    name.map(|name| format!("built in for {name}")).ok_or(unknown.to_owned())
}

fn bare_metal(machine: &dyn Machine) -> Finding {
    let limits = "this is a virtual machine: it has no uncore or energy counters, and core counters only if \
                  the host turns on its virtual PMU";
    if identity::is_virtual(machine) { Err(limits.to_owned()) } else { Ok("no hypervisor".to_owned()) }
}

fn tsc(machine: &dyn Machine) -> Finding {
    match identity::leaf(machine, 0x8000_0007) {
        Ok([.., flags]) if flags >> 8 & 1 == 1 => Ok("runs at one rate in every power state".to_owned()),
        _ => {
            Err("CPUID does not promise an invariant TSC, so durations and rates may be wrong; in a virtual \
                  machine, give the CPU the invtsc flag"
                .to_owned())
        }
    }
}

fn msr_read(machine: &dyn Machine, cpu: u32) -> Finding {
    let msrs = Msrs::open(machine, cpu, Access::Read).map_err(|error| error.to_string())?;
    match (msrs.read(msr::TSC), msrs.driver) {
        (Ok(0), _) => Err("the MSRs are not real: even the time-stamp counter reads 0".to_owned()),
        (Ok(_), Driver::Msr) => Ok("through the msr driver".to_owned()),
        (Ok(_), Driver::MsrSafe) if msr::open_batch(machine).is_some() => {
            Ok("through msr-safe, in batches".to_owned())
        }
        (Ok(_), Driver::MsrSafe) => Ok("through msr-safe, one at a time".to_owned()),
        (Err(error), Driver::Msr) => {
            Err(format!("the msr driver cannot read the time-stamp counter: {error}"))
        }
        (Err(error), Driver::MsrSafe) => Err(format!(
            "msr-safe will not read the time-stamp counter: {error}; as root, run \
             `hwtally doctor --allowlist > allowlist && cat allowlist > /dev/cpu/msr_allowlist`"
        )),
    }
}

fn msr_write(machine: &dyn Machine, cpu: u32) -> Finding {
    match Msrs::open(machine, cpu, Access::ReadWrite).map_err(|error| error.to_string())?.driver {
        Driver::MsrSafe => Ok("within msr-safe's allowlist".to_owned()),
        Driver::Msr => hwtally_sampler::msr_write_ban(machine)
            .map_or(Ok("nothing forbids it; the first write, to a unit that hwtally programs itself, taints the kernel".to_owned()), Err),
    }
}

/// `None` where there is no function to try.
fn pci_mapping(machine: &dyn Machine) -> Option<Finding> {
    let function = pci::functions(machine).into_iter().find(|function| function.vendor == INTEL)?;
    let mapped =
        Ecam::discover(machine).and_then(|ecam| function.config_mapped(machine, &ecam, Access::Read));
    Some(match (mapped, function.config_file(machine, Access::Read)) {
        (Ok(_), _) => Ok("configuration space is mapped, so its counters cost no system call".to_owned()),
        (Err(error), Ok(_)) => Err(format!("{error}; sysfs serves instead, at a system call a read")),
        (Err(_), Err(error)) => Err(error.to_string()),
    })
}

fn perf_node(machine: &dyn Machine) -> Finding {
    hwtally_sampler::may_count_system_wide(machine)?;
    Ok(match &hwtally_sampler::Pmus::list(machine).of_cores[..] {
        [] => "may count the whole node, but the kernel has software events only".to_owned(),
        pmus => format!("may count the whole node; core PMUs: {}", pmus.join(", ")),
    })
}

fn perf_command(machine: &dyn Machine) -> Finding {
    let perf = machine.perf().ok_or("a sysroot has no perf events")?;
    let pid = if machine.origin() == Origin::Live { std::process::id() as i32 } else { 1 };
    let opens = |exclude_kernel| {
        perf.open(&Attributes { exclude_kernel, ..Attributes::DUMMY }, Target::Process(pid), false).is_ok()
    };
    if opens(false) {
        Ok("may count a command, in user and kernel mode".to_owned())
    } else if opens(true) {
        Ok("may count a command in user mode; for kernel mode too, run `sudo sysctl kernel.perf_event_paranoid=1`".to_owned())
    } else {
        Err("may count nothing, so `hwtally run` takes a command's time, faults and context switches from getrusage; \
             run `sudo sysctl kernel.perf_event_paranoid=2`"
            .to_owned())
    }
}

fn watchdog(machine: &dyn Machine) -> Finding {
    match machine.text("proc/sys/kernel/nmi_watchdog").as_deref() {
        Ok("1") => {
            Err("it holds one core counter on each CPU; run `sudo sysctl kernel.nmi_watchdog=0`".to_owned())
        }
        _ => Ok("off, so it holds no counter".to_owned()),
    }
}
