//! Ice Lake-SP: as Skylake-SP, but with memory controllers in MMIO.

use super::{intel::*, *};

const CHA: Boxes = Boxes {
    unit: Unit::Cha,
    find: Find::Counted {
        sources: &[Count::PciBits { id: 0x345B, bits: 64 }, Count::Msr { address: 0x702, mask: 0x3F }],
        limit: 40,
        base: |cha| match cha {
            0..18 => 0xE00 + 0x0E * cha,
            18..34 => 0xF0A + 0x0E * (cha - 18),
            _ => 0xB60 + 0x0E * (cha - 34),
        },
    },
    registers: Registers {
        freeze: freeze(0, 0),
        filters: &[Filter { offset: 5, bits: bits(8, 0), needed_by: (&[], 0) }],
        ..Registers::four(stride(1, 1), stride(8, 1), SELECTOR | 1 << 19 | bits(57, 32))
    },
};

const IMC: Boxes = Boxes {
    unit: Unit::Imc,
    find: Find::MemoryBars { id: 0x3451, controllers: 4, channels: &[0x22800, 0x26800] },
    registers: MMIO_CHANNEL,
};

const UPI: Boxes = Boxes {
    unit: Unit::Upi,
    find: Find::Pci { functions: &[(2, 1, 0x3441), (3, 1, 0x3441), (4, 1, 0x3441)], all: false },
    registers: UPI_LINK,
};

const STACKS: [u32; 6] = [0xA50, 0xA70, 0xA90, 0xAE0, 0xB00, 0xB20];
const INBOUND: [u32; 6] = [0xAA0, 0xAB0, 0xAC0, 0xB30, 0xB40, 0xB50];

const IIO: Boxes = Boxes {
    unit: Unit::Iio,
    find: Find::Msrs(&STACKS),
    registers: Registers {
        freeze: freeze(0, 0),
        ..Registers::four(stride(8, 1), stride(1, 1), SELECTOR | bits(50, 32))
    },
};

const FREE_RUNNING: &[FreeRunning] = &[
    FIXED_UNIT_DRAM,
    iio_traffic(
        IIO_IN,
        MsrScope::Stack { ports: 8, address: |stack, port| Some(INBOUND.get(stack as usize)? + port) },
        32.0,
        32e9,
    ),
    FreeRunning::clock(
        Unit::Iio,
        IIO_CLOCK,
        MsrScope::Stack { ports: 1, address: |stack, _| Some(STACKS.get(stack as usize)? + 5) },
        48,
    ),
];

pub const LAYOUT: Layout = Layout {
    units: &[core(0x3F_FFFF_BFFF), CHA, IMC, UPI, PCU, UBOX, IIO],
    free_running: &[COMMON, FREE_RUNNING],
    uboxes: Some(Uboxes { id: 0x3450, first: false, bus_list: None }),
    socket_freeze: UNREADABLE_FREEZE,
    doubtful: &[],
    channels: &[8],
};
