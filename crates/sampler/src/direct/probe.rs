//! What the direct back end can count here, found out without writing a register.

use std::collections::BTreeMap;

use hwtally_events::{fit::Counters, layout::Layout};
use hwtally_hw::{
    Access, Machine, identity,
    msr::{self, Driver},
};
use hwtally_model::Unit;

use super::{
    bus::{Bus, Port, Register},
    discover::{Discovery, UnitBoxes},
    pmu_box::PmuBox,
};
use crate::source::NodeContext;

pub struct Probe {
    pub discovery: Discovery,
    /// Why MSRs cannot be written, if they cannot.
    pub read_only: Option<String>,
    is_virtual: bool,
    found: BTreeMap<Unit, Result<UnitBoxes, String>>,
}

impl Probe {
    /// Where `access` is refused, it falls back on reading. With `Access::Read` no register can be written.
    pub fn open(node: &NodeContext, access: Access) -> Result<Probe, String> {
        let machine = &*node.machine;
        let model = node.model.ok_or("hwtally has no register tables for this CPU")?;
        let is_virtual = identity::is_virtual(machine);
        let hint = if is_virtual { " (but a virtual machine may have no counters)" } else { "" };
        let (bus, read_only) = match Bus::open(node, access) {
            Ok(bus) => (bus, write_ban(machine)),
            Err(refusal) => (
                Bus::open(node, Access::Read).map_err(|_| format!("{refusal}{hint}"))?,
                Some(refusal.to_string()),
            ),
        };
        let first = node.topology.cpus.iter().map(|cpu| Port::Cpu(cpu.id)).find(|&port| bus.reaches(port));
        if bus
            .read(Register::msr(first.ok_or("every online CPU is excluded")?, msr::TSC))
            .is_ok_and(|tsc| tsc == 0)
        {
            return Err(
                "the MSRs here are not real: even the time-stamp counter reads 0, as under an emulator"
                    .to_owned(),
            );
        }
        // msr-safe writes by its own rules.
        let read_only = read_only.filter(|_| bus.driver() == Driver::Msr || bus.access() == Access::Read);
        let discovery = Discovery::new(node.clone(), Layout::of(model), bus);
        Ok(Probe { discovery, read_only, is_virtual, found: BTreeMap::new() })
    }

    pub fn found(&mut self, unit: Unit) -> Result<&UnitBoxes, String> {
        self.found.entry(unit).or_insert_with(|| self.discovery.find(unit)).as_ref().map_err(String::clone)
    }

    /// The counters of a unit that has been found.
    pub fn counters(&self, unit: Unit) -> Option<Counters> {
        Some(self.found.get(&unit)?.as_ref().ok()?.boxes.first()?.counters)
    }

    /// An error if this is a virtual machine, and `unit` is none that a virtual machine can have.
    pub fn check_real(&self, unit: Unit) -> Result<(), String> {
        match self.is_virtual && unit != Unit::Core {
            true => Err("a virtual machine has no uncore, energy or thermal registers".to_owned()),
            false => Ok(()),
        }
    }

    /// Whether the unit's controls can be read. The error gives the cause and the fix.
    pub fn check_readable(&mut self, unit: Unit) -> Result<(), String> {
        let pmu_box = self.any_box(unit)?;
        let Err(error) = pmu_box.read_controls(&self.discovery.bus, []) else { return Ok(()) };
        // One box that the firmware hides says nothing about the others.
        let others = self.found(unit)?.boxes.clone();
        let bus = &self.discovery.bus;
        let is_readable =
            |it: &PmuBox| it.id != pmu_box.id && bus.reaches(it.port) && it.read_controls(bus, []).is_ok();
        if others.iter().any(is_readable) { Ok(()) } else { Err(self.with_fix(error.to_string())) }
    }

    /// Whether the unit's counters can be programmed. The error gives the cause and the fix.
    pub fn check_programmable(&mut self, unit: Unit) -> Result<(), String> {
        let port = self.any_box(unit)?.port;
        let bus = &self.discovery.bus;
        match &self.read_only {
            Some(reason) if bus.cpu(port).is_some() || bus.access() == Access::Read => Err(reason.clone()),
            _ if bus.cpu(port).is_none() => Ok(()),
            _ => self.check_readable(unit),
        }
    }

    /// A box of the unit, within reach if any is.
    fn any_box(&mut self, unit: Unit) -> Result<PmuBox, String> {
        self.check_real(unit)?;
        let boxes = self.found(unit)?.boxes.clone();
        Ok(*boxes.iter().find(|pmu_box| self.discovery.bus.reaches(pmu_box.port)).unwrap_or(&boxes[0]))
    }

    /// Adds the likely fix to the failure of an MSR access.
    pub fn with_fix(&self, failure: String) -> String {
        match self.discovery.bus.driver() {
            Driver::MsrSafe => {
                format!("{failure}; `hwtally doctor` prints the msr-safe allowlist that is needed")
            }
            Driver::Msr => failure,
        }
    }
}

/// Why the kernel would refuse MSR writes, and the fix. It logs a refused write, so ask first.
pub fn write_ban(machine: &dyn Machine) -> Option<String> {
    const ALLOW_WRITES: &str = "sys/module/msr/parameters/allow_writes";
    let locked_down = machine
        .text("sys/kernel/security/lockdown")
        .is_ok_and(|modes| modes.contains('[') && !modes.contains("[none]"));
    if locked_down {
        Some("kernel lockdown forbids MSR writes; boot without lockdown= and Secure Boot, or use the perf back end".to_owned())
    } else if machine.text(ALLOW_WRITES).is_ok_and(|setting| setting == "off") {
        Some(format!("the msr driver forbids writes; run `echo on > {}`", machine.shown(ALLOW_WRITES)))
    } else {
        None
    }
}
