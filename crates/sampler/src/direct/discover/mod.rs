//! Finds every CPU and box of a unit. It writes no register.

mod cpuid;
mod sockets;
mod tables;

use std::{cell::OnceCell, collections::BTreeSet};

use hwtally_events::layout::{Boxes, Count, Find, Layout};
use hwtally_hw::{
    Access,
    firmware::{discovery::Table, ecam::Ecam, memory_map::MemoryMap},
    pci::{self, Function},
    space::Space,
};
use hwtally_model::{CpuList, Unit};

pub use self::cpuid::{TSX_FORCE_ABORT, counters, umc_bases};
use self::sockets::Sockets;
use super::{
    bus::{Bus, Port, Register},
    site::{Place, Site},
};
use crate::source::Node;

const INTEL: u16 = 0x8086;

/// The instances of one unit.
#[derive(Clone, Default)]
pub struct Found {
    pub sites: Vec<Site>,
    /// Those that should be there, with the reason that they cannot be used.
    pub missing: Vec<(Place, String)>,
}

impl Found {
    fn add(&mut self, place: Place, site: Result<Site, String>) {
        match site {
            Ok(site) => self.sites.push(site),
            Err(reason) => self.missing.push((place, reason)),
        }
    }

    /// Firmware leaves out hidden and empty channels alike, so a socket that shows fewer may be missing traffic.
    fn expect_alike(&mut self, unit: Unit, sockets: &BTreeSet<u32>) {
        let shown =
            |socket| self.sites.iter().filter(|site| site.place.socket == Some(socket)).count() as u32;
        let most = sockets.iter().map(|&socket| shown(socket)).max().unwrap_or(0);
        for &socket in sockets {
            let shown = shown(socket);
            let reason = format!(
                "socket {socket} shows {shown} memory channels and another {most}; the rest are empty, or hidden by the firmware"
            );
            let absent = |index| (Place { unit, socket: Some(socket), index: Some(index) }, reason.clone());
            self.missing.extend((shown..most).map(absent));
        }
    }
}

pub struct Discovery {
    pub node: Node,
    pub layout: &'static Layout,
    pub bus: Bus,
    /// How PCI space is reached, and why.
    pub choices: BTreeSet<String>,
    /// What a reader of the counts should know.
    pub notes: BTreeSet<String>,
    functions: OnceCell<Vec<Function>>,
    sockets: OnceCell<Result<Sockets, String>>,
    tables: OnceCell<Result<Vec<(u32, Table)>, String>>,
    memory: OnceCell<MemoryMap>,
    ecam: OnceCell<Result<Ecam, String>>,
}

impl Discovery {
    pub fn new(node: Node, layout: &'static Layout, bus: Bus) -> Self {
        let (choices, notes, functions, sockets, tables, memory, ecam) = Default::default();
        Discovery { node, layout, bus, choices, notes, functions, sockets, tables, memory, ecam }
    }

    /// An error if the unit has no usable instance at all.
    pub fn find(&mut self, unit: Unit) -> Result<Found, String> {
        let boxes = self.layout.boxes(unit).ok_or_else(|| format!("this CPU has no {unit} counters"))?;
        let counters = counters(&self.node, &self.bus, boxes)?;
        let mut found = Found::default();
        if unit == Unit::Core {
            let site = |place: Place| Some(Site { place, port: Port::Cpu(place.index?), base: 0, counters });
            found.sites.extend(self.cpus().into_iter().filter_map(site));
        } else {
            let boxes = Boxes { registers: counters.registers, ..*boxes };
            for socket in self.node.topology.sockets() {
                if let Err(reason) = self.find_on(socket, &boxes, &mut found) {
                    found.missing.push((Place { unit, socket: Some(socket), index: None }, reason));
                }
            }
        }
        if unit == Unit::Imc && found.missing.is_empty() {
            found.expect_alike(unit, &self.node.topology.sockets());
        }
        match found.missing.first() {
            _ if !found.sites.is_empty() => Ok(found),
            Some((_, reason)) => Err(reason.clone()),
            None => Err(format!("the node shows no {unit} unit; if it has one, have the firmware unhide it")),
        }
    }

    /// Every CPU that is not excluded, online or not.
    pub fn cpus(&self) -> Vec<Place> {
        self.node
            .counted_cpus()
            .map(|(cpu, socket)| Place { unit: Unit::Core, socket, index: Some(cpu) })
            .collect()
    }

    fn shared_by(&mut self, cpus: CpuList) -> Result<Port, String> {
        let reason = format!("its MSRs are reached only through CPUs {cpus}, which are excluded");
        Some(self.bus.domain(cpus)).filter(|&port| self.bus.reaches(port)).ok_or(reason)
    }

    pub fn socket_port(&mut self, socket: u32) -> Result<Port, String> {
        self.shared_by(self.node.topology.cpus_of(socket).map(|cpu| cpu.id).collect())
    }

    fn find_on(&mut self, socket: u32, boxes: &Boxes, found: &mut Found) -> Result<(), String> {
        let Boxes { unit, ref find, registers } = *boxes;
        let place = |index: usize| Place { unit, socket: Some(socket), index: Some(index as u32) };
        let bases: Vec<u32> = match *find {
            Find::Socket | Find::AmdFabric | Find::IntelCore | Find::AmdCore => {
                found.sites.push(Site::new(
                    Place { index: None, ..place(0) },
                    self.socket_port(socket)?,
                    0,
                    registers,
                ));
                return Ok(());
            }
            Find::AmdL3 => {
                for (index, cpus) in self.l3_domains(socket)?.into_iter().enumerate() {
                    found.add(
                        place(index),
                        self.shared_by(cpus).map(|port| Site::new(place(index), port, 0, registers)),
                    );
                }
                return Ok(());
            }
            Find::Pci { functions, all } => {
                for (index, &(device, function, id)) in functions.iter().enumerate() {
                    let fits = |found: &Function| {
                        (found.address.device, found.address.function) == (device, function)
                    };
                    match self.functions_of(socket, id)?.into_iter().find(fits) {
                        Some(function) => found.add(
                            place(index),
                            self.config(&function).map(|port| Site::new(place(index), port, 0, registers)),
                        ),
                        None if all => found.missing.push((
                            place(index),
                            "its PCI function is absent, or hidden by the firmware".to_owned(),
                        )),
                        None => {}
                    }
                }
                return Ok(());
            }
            Find::MemoryBars { id, controllers, channels } => {
                let bars = self.memory_bars(socket, id, controllers)?;
                for (index, physical) in
                    bars.iter().flat_map(|bar| channels.iter().map(move |offset| bar + offset)).enumerate()
                {
                    found.add(
                        place(index),
                        self.memory(physical).map(|port| Site::new(place(index), port, 0, registers)),
                    );
                }
                return Ok(());
            }
            Find::Discovery(kind) => return self.listed_boxes(socket, kind, boxes, found),
            Find::AmdUmc => umc_bases(&self.node)?,
            Find::Msrs(bases) => bases.to_vec(),
            Find::Counted { sources, limit, base } => {
                (0..self.count(socket, sources, limit)?).map(base).collect()
            }
        };
        let port = self.socket_port(socket)?;
        found.sites.extend(
            bases.into_iter().enumerate().map(|(index, base)| Site::new(place(index), port, base, registers)),
        );
        Ok(())
    }

    fn l3_domains(&self, socket: u32) -> Result<Vec<CpuList>, String> {
        let cpus = || self.node.topology.cpus_of(socket);
        let caches: Option<BTreeSet<u32>> = cpus().map(|cpu| cpu.l3).collect();
        let sharers = |cache| cpus().filter(|cpu| cpu.l3 == Some(cache)).map(|cpu| cpu.id).collect();
        Ok(caches
            .ok_or("sysfs does not say which CPUs share an L3 cache")?
            .into_iter()
            .map(sharers)
            .collect())
    }

    /// Boxes past the last take writes and read as zero, so their number cannot be found by probing.
    fn count(&mut self, socket: u32, sources: &[Count], limit: u32) -> Result<u32, String> {
        let port = self.socket_port(socket)?;
        let ask = |source: &Count| match *source {
            Count::Msr { address, mask } => {
                Some((self.bus.read(Register::msr(port, address)).ok()? & mask) as u32)
            }
            Count::PciBits { id, bits } => {
                let config = self
                    .functions_of(socket, id)
                    .ok()?
                    .first()?
                    .config_file(&*self.node.machine, Access::Read)
                    .ok()?;
                let words = if bits > 32 { u64::from(config.read32(0xA0).ok()?) << 32 } else { 0 }
                    | u64::from(config.read32(0x9C).ok()?);
                Some((words & hwtally_model::wrap::mask(bits)).count_ones())
            }
            Count::Discovery => Some(self.records(socket, 0).ok()?.len() as u32),
        };
        let counts: Vec<u32> =
            sources.iter().filter_map(ask).filter(|count| (1..=limit).contains(count)).collect();
        let &count = counts.first().ok_or("no register says how many CHAs there are")?;
        if let Some(other) = counts.iter().find(|&&other| other != count) {
            self.notes.insert(format!(
                "socket {socket} has {count} CHAs by the more reliable source, but {other} by another"
            ));
        }
        Ok(count)
    }

    fn intel_functions(&self) -> impl Iterator<Item = &Function> {
        self.functions
            .get_or_init(|| pci::functions(&*self.node.machine))
            .iter()
            .filter(|function| function.vendor == INTEL)
    }

    /// Mapped where the kernel allows it, and else through sysfs.
    fn config(&mut self, function: &Function) -> Result<Port, String> {
        let machine = &*self.node.machine;
        let ecam = self.ecam.get_or_init(|| Ecam::discover(machine).map_err(|error| error.to_string()));
        let access = self.bus.access();
        let mapped = ecam.as_ref().map_err(String::clone).and_then(|ecam| {
            function.config_mapped(machine, ecam, access).map_err(|error| error.to_string())
        });
        let space = match mapped {
            Ok(space) => {
                self.choices.insert("PCI configuration space: mapped".to_owned());
                space
            }
            Err(reason) => {
                const BY_FILE: &str = "PCI configuration space: through sysfs";
                if !self.choices.iter().any(|choice| choice.starts_with(BY_FILE)) {
                    self.choices.insert(format!("{BY_FILE} ({reason})"));
                }
                function.config_file(machine, access).map_err(|error| error.to_string())?
            }
        };
        Ok(self.bus.attach(space, Port::Pci))
    }

    fn memory_map(&self) -> &MemoryMap {
        self.memory.get_or_init(|| MemoryMap::read(&*self.node.machine))
    }

    fn memory(&mut self, physical: u64) -> Result<Port, String> {
        const BOX_SIZE: usize = 0x100;
        self.memory_map()
            .check_device(physical, BOX_SIZE as u64)
            .map_err(|how| format!("the firmware gives a wrong address: {how}"))?;
        let space = Space::map(&*self.node.machine, physical, BOX_SIZE, self.bus.access())
            .map_err(|error| error.to_string())?;
        Ok(self.bus.attach(space, Port::Mmio))
    }

    fn memory_bars(&self, socket: u32, id: u16, controllers: u32) -> Result<Vec<u64>, String> {
        let function = *self
            .functions_of(socket, id)?
            .first()
            .ok_or(format!("PCI function 8086:{id:04x} is hidden by the firmware"))?;
        let bars = function.config_file(&*self.node.machine, Access::Read).and_then(|config| {
            let region = u64::from(config.read32(0xD0)? & 0x1FFF_FFFF) << 23;
            (0..controllers)
                .map(|at| Ok(region | u64::from(config.read32(0xD8 + 4 * at)? & 0x7FF) << 12))
                .collect()
        });
        bars.map_err(|error| error.to_string())
    }
}
