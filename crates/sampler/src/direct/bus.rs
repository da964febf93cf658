//! One way to read and write a register, wherever it is.

use std::io;

use hwtally_hw::{
    Access, Device, MsrOperation,
    msr::{self, Driver, Msrs},
    space::Space,
};
use hwtally_model::{CpuList, Flag, Topology};
use nix::errno::Errno;

use crate::{box_id::Die, source::NodeContext};

/// The way to a box's registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Port {
    Cpu(u32),
    /// MSRs that several CPUs share, reached through whichever of them is online.
    Domain(u32),
    Pci(u32),
    Mmio(u32),
}

/// How much to read in PCI or MMIO space; an MSR is always whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Size {
    Word,
    TwoWords,
    /// Two words that may change between accesses.
    Counter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Register {
    pub port: Port,
    pub address: u32,
    pub size: Size,
}

impl Register {
    pub fn msr(port: Port, address: u32) -> Self {
        Register { port, address, size: Size::TwoWords }
    }

    pub fn is_msr(&self) -> bool {
        matches!(self.port, Port::Cpu(_) | Port::Domain(_))
    }
}

struct Domain {
    /// It is `None` for an L3 cache.
    die: Option<Die>,
    cpus: CpuList,
    through: Option<u32>,
}

impl Domain {
    /// Adds the CPUs that were offline at the start.
    fn take_in_late_cpus(&mut self, topology: &Topology) {
        if let Some(die) = self.die {
            return self.cpus.0.extend(die.cpus(topology).map(|cpu| cpu.id));
        }
        let members = self.cpus.iter().filter_map(|id| topology.cpu(id));
        let caches: CpuList = members.filter_map(|cpu| cpu.l3).collect();
        let sharers = topology.cpus.iter().filter(|cpu| cpu.l3.is_some_and(|first| caches.contains(first)));
        self.cpus.0.extend(sharers.map(|cpu| cpu.id));
    }
}

pub struct Bus {
    access: Access,
    /// By CPU number. A descriptor works again when its CPU returns, so it is kept meanwhile.
    msrs: Vec<Option<Msrs>>,
    online: CpuList,
    home: Option<u32>,
    domains: Vec<Domain>,
    spaces: Vec<Space>,
    batch: Option<Box<dyn Device>>,
    operations: Vec<MsrOperation>,
}

impl Bus {
    pub fn open(node: &NodeContext, access: Access) -> io::Result<Bus> {
        let mut bus = Bus {
            access,
            msrs: Vec::new(),
            online: CpuList::default(),
            home: node.home,
            domains: Vec::new(),
            spaces: Vec::new(),
            batch: None,
            operations: Vec::new(),
        };
        bus.follow(node, &node.topology.cpus.iter().map(|cpu| cpu.id).collect())?;
        if bus.driver() == Driver::MsrSafe {
            bus.batch = msr::open_batch(&*node.machine);
        }
        Ok(bus)
    }

    /// Opens the CPUs that are new, and picks a CPU for each domain. The error is that of one that would not open.
    pub fn follow(&mut self, node: &NodeContext, online: &CpuList) -> io::Result<()> {
        self.online = online.iter().filter(|&cpu| !node.excluded.contains(cpu)).collect();
        let mut outcome = Ok(());
        for cpu in self.online.iter().map(|cpu| cpu as usize) {
            self.msrs.resize_with(self.msrs.len().max(cpu + 1), || None);
            if self.msrs[cpu].is_none() {
                match Msrs::open(&*node.machine, cpu as u32, self.access) {
                    Ok(device) => self.msrs[cpu] = Some(device),
                    Err(error) => outcome = outcome.and(Err(error)),
                }
            }
        }
        for at in 0..self.domains.len() {
            self.domains[at].take_in_late_cpus(&node.topology);
            self.domains[at].through = self.choose(&self.domains[at].cpus);
        }
        outcome
    }

    /// Our own CPU if it is one of them, since reading there interrupts nobody.
    fn choose(&self, cpus: &CpuList) -> Option<u32> {
        self.home.into_iter().chain(cpus.iter()).find(|&cpu| cpus.contains(cpu) && self.online.contains(cpu))
    }

    pub fn driver(&self) -> Driver {
        self.msrs.iter().flatten().next().map_or(Driver::Msr, |device| device.driver)
    }

    pub fn access(&self) -> Access {
        self.access
    }

    pub fn batches(&self) -> bool {
        self.batch.is_some()
    }

    /// The port of the MSRs that `cpus` share, which are those of `die` or else of an L3 cache.
    pub fn domain(&mut self, die: Option<Die>, cpus: CpuList) -> Port {
        let at = self.domains.iter().position(|it| it.die == die && it.cpus == cpus).unwrap_or_else(|| {
            self.domains.push(Domain { die, through: self.choose(&cpus), cpus });
            self.domains.len() - 1
        });
        Port::Domain(at as u32)
    }

    /// `kind` is `Port::Pci` or `Port::Mmio`.
    pub fn attach(&mut self, space: Space, kind: fn(u32) -> Port) -> Port {
        self.spaces.push(space);
        kind(self.spaces.len() as u32 - 1)
    }

    /// The CPU that an access through `port` runs on, if it is an MSR port with one online.
    pub fn cpu(&self, port: Port) -> Option<u32> {
        match port {
            Port::Cpu(cpu) => Some(cpu),
            Port::Domain(at) => self.domains[at as usize].through,
            Port::Pci(_) | Port::Mmio(_) => None,
        }
    }

    pub fn reaches(&self, port: Port) -> bool {
        match port {
            Port::Cpu(_) | Port::Domain(_) => self.cpu(port).is_some_and(|cpu| self.online.contains(cpu)),
            Port::Pci(_) | Port::Mmio(_) => true,
        }
    }

    fn msrs(&self, port: Port) -> io::Result<&Msrs> {
        self.cpu(port)
            .and_then(|cpu| self.msrs.get(cpu as usize)?.as_ref())
            .ok_or_else(|| Errno::ENODEV.into())
    }

    pub fn read(&self, register: Register) -> io::Result<u64> {
        let Register { port, address, size } = register;
        let (Port::Pci(at) | Port::Mmio(at)) = port else { return self.msrs(port)?.read(address) };
        let space = &self.spaces[at as usize];
        let value = match (size, port) {
            (Size::Word, _) => space.read32(address)?.into(),
            (Size::TwoWords, _) => space.read_pair(address)?,
            (Size::Counter, Port::Mmio(_)) => space.read64(address)?,
            (Size::Counter, _) => space.read_untorn(address)?,
        };
        // All ones is the bus's answer when no device gives one.
        let nobody = if size == Size::Word { u32::MAX.into() } else { u64::MAX };
        if value == nobody { Err(Errno::ENODEV.into()) } else { Ok(value) }
    }

    pub fn write(&self, register: Register, value: u64) -> io::Result<()> {
        let Register { port, address, size } = register;
        let (Port::Pci(at) | Port::Mmio(at)) = port else { return self.msrs(port)?.write(address, value) };
        let space = &self.spaces[at as usize];
        if size != Size::Word {
            space.write32(address + 4, (value >> 32) as u32)?;
        }
        space.write32(address, value as u32)
    }

    /// Reads `registers` in order, handing each result to `each` with its position. With msr-safe, all the
    /// MSRs among them take one system call.
    pub fn read_all(&mut self, registers: &[Register], mut each: impl FnMut(usize, Result<u64, Flag>)) {
        let mut batched = self.run_batch(registers).then_some(self.operations.iter());
        for (at, &register) in registers.iter().enumerate() {
            let operation = batched.as_mut().filter(|_| register.is_msr()).and_then(Iterator::next);
            let result = match operation {
                Some(operation) if operation.error == 0 => Ok(operation.value),
                Some(_) => Err(Flag::READ_FAILED),
                None => self.read(register).map_err(|error| match register.port {
                    Port::Cpu(_) if error.raw_os_error() == Some(Errno::ENXIO as i32) => Flag::OFFLINE,
                    _ => Flag::READ_FAILED,
                }),
            };
            each(at, result);
        }
    }

    /// Whether `operations` now holds a result for each MSR among `registers`.
    fn run_batch(&mut self, registers: &[Register]) -> bool {
        let Some(batch) = &self.batch else { return false };
        self.operations.clear();
        for register in registers.iter().filter(|register| register.is_msr()) {
            let cpu = self.cpu(register.port).map_or(u16::MAX, |cpu| cpu as u16);
            self.operations.push(MsrOperation {
                cpu,
                is_read: 1,
                msr: register.address,
                ..MsrOperation::default()
            });
        }
        // A fault spoils only its own entry; any other error cancels them all.
        !self.operations.is_empty()
            && match batch.batch(&mut self.operations) {
                Ok(()) => true,
                Err(error) => {
                    error.raw_os_error() == Some(Errno::EIO as i32)
                        && self.operations.iter().any(|operation| operation.error != 0)
                }
            }
    }
}
