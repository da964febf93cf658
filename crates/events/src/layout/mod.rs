//! Where each model keeps its counters. A new model is a new [`Layout`], not new code in the sampler.

mod amd;
mod ice_lake;
mod intel;
mod sapphire_rapids;
mod skylake;

use hwtally_model::{Dimension, Unit};

use crate::Model;

pub struct Layout {
    /// The core first, then each kind of box.
    pub units: &'static [Boxes],
    pub free_running: &'static [&'static [FreeRunning]],
    pub uboxes: Option<Uboxes>,
    pub socket_freeze: SocketFreeze,
    /// Units whose facts rest on one source or on sources that disagree. Perf is preferred for them.
    pub doubtful: &'static [Unit],
    /// The numbers of IMC channels that a die of this model is built with, in rising order.
    pub channels: &'static [u32],
}

/// All boxes of one unit.
#[derive(Clone, Copy)]
pub struct Boxes {
    pub unit: Unit,
    pub find: Find,
    pub registers: Registers,
}

/// How to find the boxes of a unit.
#[derive(Clone, Copy)]
pub enum Find {
    /// One in each CPU, with as many counters as CPUID leaf 0xA says.
    IntelCore,
    /// One in each CPU, gated by the global control if CPUID says that there is one.
    AmdCore,
    /// One for the CPUs that share an L3 cache.
    AmdL3,
    /// One a die, with as many counters as CPUID says, or else the table.
    AmdFabric,
    /// One for each memory controller that CPUID lists as active.
    AmdUmc,
    /// One a die, at absolute MSR addresses.
    Socket,
    /// One at each of these MSRs.
    Msrs(&'static [u32]),
    /// Numbered without gaps. The first source that gives a count is used, and the others check it.
    Counted { sources: &'static [Count], limit: u32, base: fn(u32) -> u32 },
    /// Intel PCI functions: device, function and ID. If `all`, one that is missing makes totals partial.
    Pci { functions: &'static [(u8, u8, u16)], all: bool },
    /// Memory controllers whose addresses are in the function with this ID.
    MemoryBars { id: u16, controllers: u32, channels: &'static [u64] },
    /// The discovery table's boxes of this type.
    Discovery(u16),
}

/// A place that tells how many CHAs a socket has.
pub enum Count {
    Msr {
        address: u32,
        mask: u64,
    },
    /// A bit for each, from offset 0x9C of the function with this ID.
    PciBits {
        id: u16,
        bits: u8,
    },
    /// The number of type-0 records.
    Discovery,
}

/// Evenly spaced registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stride {
    pub first: u32,
    pub step: u32,
}

impl Stride {
    pub const fn at(self, index: u8) -> u32 {
        self.first + self.step * index as u32
    }
}

const fn stride(first: u32, step: u32) -> Stride {
    Stride { first, step }
}

/// One box. Addresses are offsets from its base.
#[derive(Clone, Copy)]
pub struct Registers {
    pub count: u8,
    pub selectors: Stride,
    pub counters: Stride,
    /// Where a counter takes a write of all its bits, if not at its own address.
    pub full_width_writes: Option<Stride>,
    /// Without an enable bit, any selector but 0 counts.
    pub enable: u64,
    /// The only bits that an event may set.
    pub selector_bits: u64,
    /// Set for an event that sets none of them.
    pub implied_bits: u64,
    pub fixed: &'static [Fixed],
    /// A register whose bit n must be set for counter n, and bit 32 + n for fixed counter n.
    pub gate: Option<u32>,
    pub freeze: Option<Freeze>,
    pub filters: &'static [Filter],
    /// The valid bits of the offcore-response MSRs.
    pub offcore_bits: u64,
    pub width: u8,
    pub overflow: Overflow,
    /// The most that any event adds to a counter in a second.
    pub max_rate: f64,
}

/// What comes of a counter that passes its top.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overflow {
    Wraps,
    /// It stays at the top, with the next bit set.
    Sticks,
    /// It wraps, and sets a status bit at which the kernel's interrupt handler warns.
    SetsStatus,
}

impl Registers {
    /// Four plain 48-bit counters. Occupancy events add up to 64 in each cycle of a 5 GHz clock.
    const fn four(selectors: Stride, counters: Stride, selector_bits: u64) -> Self {
        Registers {
            count: 4,
            selectors,
            counters,
            full_width_writes: None,
            enable: 1 << 22,
            selector_bits,
            implied_bits: 0,
            fixed: &[],
            gate: None,
            freeze: None,
            filters: &[],
            offcore_bits: 0,
            width: 48,
            overflow: Overflow::Wraps,
            max_rate: 3.2e11,
        }
    }
}

/// A fixed counter, which runs while the `mask` bits of `control` hold `on`.
#[derive(Clone, Copy)]
pub struct Fixed {
    pub control: u32,
    pub mask: u64,
    pub on: u64,
    pub counter: u32,
}

#[derive(Clone, Copy)]
pub struct Freeze {
    pub control: u32,
    pub bit: u64,
    /// Bits to set in every write. They need not read back.
    pub always: u64,
}

#[derive(Clone, Copy)]
pub struct Filter {
    pub offset: u32,
    pub bits: u64,
    /// Event codes that count nothing with an empty filter, and the value that lets everything through.
    pub needed_by: (&'static [u8], u64),
}

/// The PCI function that says to which socket a bus belongs.
pub struct Uboxes {
    pub id: u16,
    /// It is on the first bus of its socket, not the last.
    pub first: bool,
    /// An MSR that lists the socket's root buses.
    pub bus_list: Option<u32>,
}

/// The switch that stops all of a socket's boxes.
pub enum SocketFreeze {
    None,
    /// It cannot be read back, so only a stopped uncore clock shows it. Writing `thaw` lifts it.
    Unreadable {
        msr: u32,
        thaw: u64,
    },
    /// Bit 0 of this MSR.
    Msr(u32),
    /// Bit 0 of the global control in each discovery table.
    Discovery,
}

/// An MSR that needs no programming.
pub struct FreeRunning {
    pub unit: Unit,
    pub name: &'static str,
    pub scope: MsrScope,
    pub value: MsrValue,
    pub caveat: Option<&'static str>,
}

pub enum MsrScope {
    Cpu(u32),
    /// One for each die, which on most processors is the whole socket.
    Die(u32),
    /// One in each IIO stack, at `address(stack, port)`, for each of `ports` ports. `#` in the name stands for the port.
    Stack {
        ports: u32,
        address: fn(u32, u32) -> Option<u32>,
    },
}

pub enum MsrValue {
    /// `max_rate` is in the units of `dimension` a second.
    Counter {
        width: u8,
        scale: Scale,
        dimension: Dimension,
        max_rate: f64,
    },
    /// Bits 22:16 are degrees below the limit in bits 23:16 of this MSR.
    Temperature {
        limit: u32,
    },
    Bits,
}

#[derive(Clone, Copy)]
pub enum Scale {
    Fixed(f64),
    /// 2^-n, where n is the `mask` bits of `msr`, from bit `shift` on.
    FromMsr {
        msr: u32,
        shift: u8,
        mask: u64,
    },
}

pub const OFFCORE_MSRS: [u32; 2] = [0x1A6, 0x1A7];
pub const FRONTEND_MSR: u32 = 0x3F7;
pub const FRONTEND_BITS: u64 = 0x7F_FF1F;
pub const PERF_METRICS_MSR: u32 = 0x329;
/// The fixed counter of top-down slots.
pub const SLOTS: u8 = 3;

impl Layout {
    pub fn of(model: Model) -> &'static Layout {
        match model {
            Model::SkylakeSp | Model::CascadeLake => &skylake::LAYOUT,
            Model::IceLakeSp => &ice_lake::LAYOUT,
            Model::SapphireRapids | Model::EmeraldRapids => &sapphire_rapids::LAYOUT,
            Model::GraniteRapids => &sapphire_rapids::GRANITE_RAPIDS,
            Model::Zen2 => &amd::ZEN2,
            Model::Zen3 => &amd::ZEN3,
            Model::Zen4 | Model::Zen5 => &amd::ZEN4,
        }
    }

    pub fn boxes(&self, unit: Unit) -> Option<&'static Boxes> {
        self.units.iter().find(|boxes| boxes.unit == unit)
    }

    /// The numbers of the IMC channels that a die lacks, if it shows `shown` and the node's fullest die shows `most`.
    /// Firmware may hide a channel that is in use.
    pub fn lacking_channels(&self, shown: &[u32], most: usize) -> Vec<u32> {
        let built = self.channels.iter().map(|&count| count as usize).find(|&count| count >= most);
        let lacking = built.unwrap_or(most).saturating_sub(shown.len());
        (0..).filter(|number| !shown.contains(number)).take(lacking).collect()
    }

    /// The register of this name, and the port that the name picks.
    pub fn free_running(&self, unit: Unit, name: &str) -> Option<(&'static FreeRunning, u32)> {
        let registers = self.free_running.iter().copied().flatten();
        registers.filter(|register| register.unit == unit).find_map(|register| {
            let ports = if let MsrScope::Stack { ports, .. } = register.scope { ports } else { 1 };
            let named = |port: &u32| register.name.replace('#', &port.to_string()).eq_ignore_ascii_case(name);
            Some((register, (0..ports).find(named)?))
        })
    }
}

pub fn has_free_running(model: Model, unit: Unit, name: &str) -> bool {
    Layout::of(model).free_running(unit, name).is_some()
}

/// Bits `high` to `low`.
const fn bits(high: u32, low: u32) -> u64 {
    u64::MAX >> (63 - high) & u64::MAX << low
}

impl FreeRunning {
    const fn new(unit: Unit, name: &'static str, scope: MsrScope, value: MsrValue) -> Self {
        FreeRunning { unit, name, scope, value, caveat: None }
    }

    /// Cycles of a clock that stays below 10 GHz.
    const fn clock(unit: Unit, name: &'static str, scope: MsrScope, width: u8) -> Self {
        Self::new(
            unit,
            name,
            scope,
            MsrValue::Counter {
                width,
                scale: Scale::Fixed(1.0),
                dimension: Dimension::Count,
                max_rate: 1e10,
            },
        )
    }

    const fn energy(name: &'static str, msr: u32, scale: Scale, most_watts: f64) -> Self {
        let value =
            MsrValue::Counter { width: 32, scale, dimension: Dimension::Energy, max_rate: most_watts };
        Self::new(Unit::Rapl, name, MsrScope::Die(msr), value)
    }
}
