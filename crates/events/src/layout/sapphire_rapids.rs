//! Sapphire, Emerald and Granite Rapids, whose firmware lists the boxes in a discovery table.

use super::{intel::*, *};

/// Here a selector has no enable bit, and bit 0 freezes: bit 8 would wipe the selectors.
const fn discovered(registers: Registers, control: u32) -> Registers {
    Registers { enable: 0, freeze: Some(Freeze { control, bit: 1, always: 0 }), ..registers }
}

const fn msr_box(selector_bits: u64) -> Registers {
    discovered(Registers::four(stride(2, 1), stride(8, 1), selector_bits), 0)
}

const CORE: Boxes = core(0x3F_FFFF_FFFF);
const CHA: Registers = Registers {
    filters: &[Filter { offset: 0xE, bits: bits(9, 0), needed_by: (&[], 0) }],
    ..msr_box(SELECTOR | 1 << 16 | bits(63, 32))
};
const IMC: Boxes =
    Boxes { unit: Unit::Imc, find: Find::Discovery(6), registers: discovered(MMIO_CHANNEL, 0) };
/// Only Xeon Max has these.
const HBM: Boxes = Boxes {
    unit: Unit::Hbm,
    find: Find::Discovery(14),
    registers: Registers { fixed: &[], ..IMC.registers },
};
const UPI: Registers = discovered(UPI_LINK, 0x318);
const PCU: Boxes = Boxes { unit: Unit::Pcu, find: Find::Discovery(4), registers: msr_box(SELECTOR) };
const IIO: Boxes =
    Boxes { unit: Unit::Iio, find: Find::Discovery(1), registers: msr_box(SELECTOR | bits(50, 32)) };

/// Some firmware lists too few CHAs, so the table is the last to be asked.
const fn cha(sources: &'static [Count]) -> Boxes {
    Boxes {
        unit: Unit::Cha,
        find: Find::Counted { sources, limit: 144, base: |cha| 0x2000 + 0x10 * cha },
        registers: CHA,
    }
}

const fn ubox(base: u32, fixed: &'static [Fixed]) -> Boxes {
    let registers =
        Registers { count: 2, fixed, ..Registers::four(stride(base + 2, 1), stride(base + 8, 1), SELECTOR) };
    Boxes { unit: Unit::Ubox, find: Find::Socket, registers: discovered(registers, base) }
}

const DRAM: FreeRunning = FreeRunning::energy("DRAM_ENERGY", 0x619, ENERGY_UNIT, 1000.0);

const FREE_RUNNING: &[FreeRunning] = &[
    DRAM,
    iio_traffic(
        IIO_IN,
        MsrScope::Stack { ports: 8, address: |stack, port| Some(0x3800 + 0x10 * stack + port) },
        32.0,
        64e9,
    ),
    iio_traffic(
        IIO_OUT,
        MsrScope::Stack { ports: 8, address: |stack, port| Some(0x3808 + 0x10 * stack + port) },
        32.0,
        64e9,
    ),
    FreeRunning::clock(
        Unit::Iio,
        IIO_CLOCK,
        MsrScope::Stack { ports: 1, address: |stack, _| Some(0x340E + 0x10 * stack) },
        48,
    ),
];

/// Some firmware gets the table's UPI records wrong, so the links are found by their PCI ID.
pub const LAYOUT: Layout = Layout {
    units: &[
        CORE,
        cha(&[
            Count::Msr { address: 0x2FFE, mask: 0xFFFF },
            Count::PciBits { id: 0x325B, bits: 64 },
            Count::Discovery,
        ]),
        IMC,
        HBM,
        Boxes {
            unit: Unit::Upi,
            find: Find::Pci {
                functions: &[(1, 1, 0x3241), (2, 1, 0x3241), (3, 1, 0x3241), (4, 1, 0x3241)],
                all: false,
            },
            registers: UPI,
        },
        PCU,
        ubox(0x2FD0, &[clock_counter(0x2FDE, 0x2FDF)]),
        IIO,
    ],
    free_running: &[COMMON, FREE_RUNNING],
    uboxes: Some(Uboxes { id: 0x3250, first: false, bus_list: None }),
    socket_freeze: SocketFreeze::Msr(0x2FF0),
    doubtful: &[Unit::Hbm, Unit::Ubox, Unit::Iio],
    channels: &[8],
};

const GRANITE_FREE_RUNNING: &[FreeRunning] = &[
    FreeRunning {
        caveat: Some("Granite Rapids' DRAM energy MSR has given unlikely values; compare it with powercap"),
        ..DRAM
    },
    iio_traffic(
        IIO_IN,
        MsrScope::Stack { ports: 8, address: |stack, port| Some(0x360E + 0x80 * stack + 0x10 * port) },
        32.0,
        64e9,
    ),
    iio_traffic(
        IIO_OUT,
        MsrScope::Stack { ports: 8, address: |stack, port| Some(0x2E0E + 0x80 * stack + 0x10 * port) },
        32.0,
        64e9,
    ),
    FreeRunning::clock(
        Unit::Iio,
        IIO_CLOCK,
        MsrScope::Stack { ports: 1, address: |stack, _| Some(0x290E + 0x10 * stack) },
        48,
    ),
];

pub const GRANITE_RAPIDS: Layout = Layout {
    units: &[
        CORE,
        cha(&[Count::Msr { address: 0x3FED, mask: 0x1FF }, Count::Discovery]),
        IMC,
        Boxes { unit: Unit::Upi, find: Find::Discovery(8), registers: UPI },
        PCU,
        ubox(0x3FF0, &[clock_counter(0x3FFE, 0x3FFD)]),
        IIO,
    ],
    free_running: &[COMMON, GRANITE_FREE_RUNNING],
    uboxes: None,
    channels: &[8, 12],
    socket_freeze: SocketFreeze::Discovery,
    doubtful: &[Unit::Ubox, Unit::Iio, Unit::Pcu, Unit::Rapl],
};
