//! Finds every CPU and box of a unit. It writes no register.

mod cpuid;
mod pci;
mod spaces;
mod tables;
mod unit_boxes;

use std::{cell::OnceCell, collections::BTreeSet};

use hwtally_events::{
    fit::FillOrder,
    layout::{Boxes, Count, Find, Freeze, Layout, Registers},
};
use hwtally_hw::{Access, firmware::discovery::BoxRecord, pci::Function};
use hwtally_model::{CpuList, Unit};

pub use self::{
    cpuid::{TSX_FORCE_ABORT, counters, umc_bases},
    unit_boxes::UnitBoxes,
};
use self::{
    pci::PciMap,
    spaces::Spaces,
    tables::{DiscoveryTables, ListedBox},
};
use super::{
    bus::{Bus, Port, Register},
    pmu_box::PmuBox,
};
use crate::{
    box_id::{BoxId, Die},
    source::NodeContext,
};

pub struct Discovery {
    pub node: NodeContext,
    pub layout: &'static Layout,
    pub bus: Bus,
    pub spaces: Spaces,
    /// What a reader of the counts should know.
    pub notes: BTreeSet<String>,
    pci: OnceCell<PciMap>,
    tables: OnceCell<Result<DiscoveryTables, String>>,
}

impl Discovery {
    pub fn new(node: NodeContext, layout: &'static Layout, bus: Bus) -> Self {
        let (spaces, notes, pci, tables) = Default::default();
        Discovery { node, layout, bus, spaces, notes, pci, tables }
    }

    /// An error if the unit has no usable instance at all.
    pub fn find(&mut self, unit: Unit) -> Result<UnitBoxes, String> {
        let boxes = self.layout.boxes(unit).ok_or_else(|| format!("this CPU has no {unit} counters"))?;
        let counters = counters(&self.node, &self.bus, boxes)?;
        let (mut found, dies) = (UnitBoxes::default(), Die::all(&self.node.topology));
        if unit == Unit::Core {
            let on_cpu = |(cpu, socket)| PmuBox {
                id: BoxId::cpu(cpu, socket),
                port: Port::Cpu(cpu),
                base: 0,
                counters,
            };
            found.boxes.extend(self.node.counted_cpus().map(on_cpu));
        } else {
            let boxes = Boxes { registers: counters.registers, ..*boxes };
            for &die in &dies {
                if let Err(reason) = self.find_on(die, &boxes, &mut found) {
                    found.missing.push((BoxId::on(die, unit, None), reason));
                }
            }
        }
        if unit == Unit::Imc && found.missing.is_empty() {
            found.expect_all_channels(&dies, self.layout);
        }
        if self.node.pmus.has_driver(unit) {
            found.boxes.iter_mut().for_each(|pmu_box| pmu_box.counters.order = FillOrder::HighestFirst);
        }
        match found.missing.first() {
            _ if !found.boxes.is_empty() => Ok(found),
            Some((_, reason)) => Err(reason.clone()),
            None => Err(format!("the node shows no {unit} unit; if it has one, have the firmware unhide it")),
        }
    }

    fn shared_by(&mut self, die: Option<Die>, cpus: CpuList) -> Result<Port, String> {
        let reason = format!("its MSRs are reached only through CPUs {cpus}, which are excluded");
        Some(self.bus.domain(die, cpus)).filter(|&port| self.bus.reaches(port)).ok_or(reason)
    }

    /// The way to the MSRs that the CPUs of a die share.
    pub fn die_port(&mut self, die: Die) -> Result<Port, String> {
        self.shared_by(Some(die), die.cpus(&self.node.topology).map(|cpu| cpu.id).collect())
    }

    fn find_on(&mut self, die: Die, boxes: &Boxes, found: &mut UnitBoxes) -> Result<(), String> {
        let Boxes { unit, find, registers } = *boxes;
        let mut add = |index: Option<u32>, port: Result<Port, String>, base: u32| {
            let id = BoxId::on(die, unit, index);
            found.add(id, port.map(|port| PmuBox::new(id, port, base, registers)));
        };
        let mut add_msrs = |port: Port, bases: Vec<u32>| {
            (0..).zip(bases).for_each(|(index, base)| add(Some(index), Ok(port), base))
        };
        match find {
            Find::AmdUmc => add_msrs(self.die_port(die)?, umc_bases(&self.node, die)?),
            Find::Msrs(bases) => add_msrs(self.die_port(die)?, bases.to_vec()),
            Find::Counted { sources, limit, base } => {
                add_msrs(self.die_port(die)?, (0..self.count(die, sources, limit)?).map(base).collect())
            }
            Find::Socket | Find::AmdFabric | Find::IntelCore | Find::AmdCore => {
                add(None, self.die_port(die), 0)
            }
            Find::AmdL3 => (0..)
                .zip(self.l3_domains(die)?)
                .for_each(|(index, cpus)| add(Some(index), self.shared_by(None, cpus), 0)),
            Find::Pci { functions, all } => {
                for (index, &(device, function, id)) in (0..).zip(functions) {
                    let fits = |it: &Function| (it.address.device, it.address.function) == (device, function);
                    let absent = "its PCI function is absent, or hidden by the firmware";
                    match self.functions_of(die, id)?.into_iter().find(fits) {
                        Some(function) => add(Some(index), self.config(&function), 0),
                        None if all => add(Some(index), Err(absent.to_owned()), 0),
                        None => {}
                    }
                }
            }
            Find::MemoryBars { id, controllers, channels } => {
                let bars = self.memory_bars(die, id, controllers)?;
                let addresses = bars.iter().flat_map(|bar| channels.iter().map(move |offset| bar + offset));
                (0..).zip(addresses).for_each(|(index, physical)| add(Some(index), self.memory(physical), 0));
            }
            Find::Discovery(kind) => {
                let records = self.tables()?.records(die, kind);
                if records.is_empty() && unit != Unit::Upi {
                    return Err(format!("the uncore discovery table lists no {unit} box"));
                }
                // The kernel numbers its PMUs by these IDs too, and an IIO box's ID is its stack.
                for record in records {
                    let id = BoxId::on(die, unit, Some(record.id.into()));
                    found.add(id, self.listed_box(id, die, &record, registers));
                }
            }
        }
        Ok(())
    }

    fn listed_box(
        &mut self,
        id: BoxId,
        die: Die,
        record: &BoxRecord,
        known: Registers,
    ) -> Result<PmuBox, String> {
        let damaged = |how| {
            format!("the uncore discovery table is damaged: its record for {id} {how}; update the firmware")
        };
        let memory = self.spaces.memory_map(&*self.node.machine);
        Ok(match tables::check(record, known, self.pci(), memory).map_err(damaged)? {
            ListedBox::Msrs { base, registers } => PmuBox::new(id, self.die_port(die)?, base, registers),
            ListedBox::Memory(physical) => PmuBox::new(id, self.memory(physical)?, 0, known),
            ListedBox::Pci(function) => PmuBox::new(id, self.config(&function)?, 0, known),
        })
    }

    /// The MSRs that freeze all of a die's boxes, by its discovery tables.
    pub fn global_controls(&self, die: Die) -> Vec<u32> {
        self.tables().map(|tables| tables.global_controls(die)).unwrap_or_default()
    }

    /// A global control, as a box without counters.
    pub fn global_box(&self, die: Die, port: Port, msr: u32) -> Option<PmuBox> {
        let freeze = Some(Freeze { control: 0, bit: 1, always: 0 });
        let registers =
            Registers { count: 0, fixed: &[], freeze, ..self.layout.boxes(Unit::Ubox)?.registers };
        Some(PmuBox::new(BoxId::on(die, Unit::Package, None), port, msr, registers))
    }

    fn l3_domains(&self, die: Die) -> Result<Vec<CpuList>, String> {
        let cpus = || die.cpus(&self.node.topology);
        let caches: Option<BTreeSet<u32>> = cpus().map(|cpu| cpu.l3).collect();
        let sharers = |cache| cpus().filter(|cpu| cpu.l3 == Some(cache)).map(|cpu| cpu.id).collect();
        Ok(caches
            .ok_or("sysfs does not say which CPUs share an L3 cache")?
            .into_iter()
            .map(sharers)
            .collect())
    }

    /// Boxes past the last take writes and read as zero, so their number cannot be found by probing.
    fn count(&mut self, die: Die, sources: &[Count], limit: u32) -> Result<u32, String> {
        let port = self.die_port(die)?;
        let ask = |source: &Count| match *source {
            Count::Msr { address, mask } => {
                Some((self.bus.read(Register::msr(port, address)).ok()? & mask) as u32)
            }
            Count::PciBits { id, bits } => {
                let function = *self.functions_of(die, id).ok()?.first()?;
                let config = function.config_file(&*self.node.machine, Access::Read).ok()?;
                let high = if bits > 32 { config.read32(0xA0).ok()? } else { 0 };
                let words = u64::from(high) << 32 | u64::from(config.read32(0x9C).ok()?);
                Some((words & hwtally_model::wrap::mask(bits)).count_ones())
            }
            Count::Discovery => Some(self.tables().ok()?.records(die, 0).len() as u32),
        };
        let counts: Vec<u32> =
            sources.iter().filter_map(ask).filter(|count| (1..=limit).contains(count)).collect();
        let &count = counts.first().ok_or("no register says how many CHAs there are")?;
        if let Some(other) = counts.iter().find(|&&other| other != count) {
            self.notes.insert(format!(
                "{die} has {count} CHAs by the more reliable source, but {other} by another"
            ));
        }
        Ok(count)
    }

    fn memory_bars(&self, die: Die, id: u16, controllers: u32) -> Result<Vec<u64>, String> {
        let hidden = format!("PCI function 8086:{id:04x} is hidden by the firmware");
        let function = *self.functions_of(die, id)?.first().ok_or(hidden)?;
        let bars = function.config_file(&*self.node.machine, Access::Read).and_then(|config| {
            let region = u64::from(config.read32(0xD0)? & 0x1FFF_FFFF) << 23;
            (0..controllers)
                .map(|at| Ok(region | u64::from(config.read32(0xD8 + 4 * at)? & 0x7FF) << 12))
                .collect()
        });
        bars.map_err(|error| error.to_string())
    }

    fn pci(&self) -> &PciMap {
        self.pci.get_or_init(|| PciMap::read(&self.node, &self.bus, self.layout.uboxes.as_ref()))
    }

    fn functions_of(&self, die: Die, id: u16) -> Result<Vec<Function>, String> {
        self.pci().functions_of(&self.node, die, id)
    }

    fn tables(&self) -> Result<&DiscoveryTables, String> {
        let read =
            || DiscoveryTables::read(&self.node, self.pci(), self.spaces.memory_map(&*self.node.machine));
        self.tables.get_or_init(read).as_ref().map_err(String::clone)
    }

    fn config(&mut self, function: &Function) -> Result<Port, String> {
        self.spaces.config(&*self.node.machine, &mut self.bus, function)
    }

    fn memory(&mut self, physical: u64) -> Result<Port, String> {
        self.spaces.memory(&*self.node.machine, &mut self.bus, physical)
    }
}
