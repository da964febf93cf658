//! Skylake-SP and Cascade Lake: MSRs and PCI configuration space.

use super::{intel::*, *};

const CHA: Boxes = Boxes {
    unit: Unit::Cha,
    find: Find::Counted {
        sources: &[Count::PciBits { id: 0x2083, bits: 28 }, Count::Msr { address: 0x702, mask: 0x3F }],
        limit: 28,
        base: |cha| 0xE00 + 0x10 * cha,
    },
    registers: Registers {
        freeze: freeze(0, 0),
        filters: &[
            Filter { offset: 5, bits: bits(8, 0) | bits(26, 17), needed_by: (&[0x34], 0x01E2_0000) },
            Filter {
                offset: 6,
                bits: bits(1, 0) | bits(5, 3) | bits(31, 9),
                needed_by: (&[0x35, 0x36], 0x3B),
            },
        ],
        ..Registers::four(stride(1, 1), stride(8, 1), SELECTOR | 1 << 19)
    },
};

const IMC: Boxes = Boxes {
    unit: Unit::Imc,
    find: Find::Pci {
        functions: &[
            (10, 2, 0x2042),
            (10, 6, 0x2046),
            (11, 2, 0x204A),
            (12, 2, 0x2042),
            (12, 6, 0x2046),
            (13, 2, 0x204A),
        ],
        all: true,
    },
    registers: Registers {
        fixed: &[clock_counter(0xF0, 0xD0)],
        freeze: freeze(0xF4, WRITE_AS_ONE),
        ..Registers::four(stride(0xD8, 4), stride(0xA0, 8), SELECTOR)
    },
};

const UPI: Boxes = Boxes {
    unit: Unit::Upi,
    // Only Cooper Lake has the last three.
    find: Find::Pci {
        functions: &[
            (14, 0, 0x2058),
            (15, 0, 0x2058),
            (16, 0, 0x2058),
            (14, 4, 0x2058),
            (15, 4, 0x2058),
            (16, 4, 0x2058),
        ],
        all: false,
    },
    registers: Registers {
        freeze: freeze(0x378, WRITE_AS_ONE),
        ..Registers::four(stride(0x350, 8), stride(0x318, 8), SELECTOR | bits(55, 45) | bits(43, 32))
    },
};

const IIO: Boxes = Boxes {
    unit: Unit::Iio,
    find: Find::Msrs(&[0xA40, 0xA60, 0xA80, 0xAA0, 0xAC0, 0xAE0]),
    registers: Registers {
        freeze: freeze(0, WRITE_AS_ONE),
        ..Registers::four(stride(8, 1), stride(1, 1), SELECTOR | bits(46, 32))
    },
};

const FREE_RUNNING: &[FreeRunning] = &[
    FIXED_UNIT_DRAM,
    FreeRunning::new(Unit::Package, "CORE_LIMIT_REASONS", MsrScope::Die(0x64F), MsrValue::Bits),
    FreeRunning::new(Unit::Package, "RING_LIMIT_REASONS", MsrScope::Die(0x6B1), MsrValue::Bits),
    iio_traffic(
        IIO_IN,
        MsrScope::Stack { ports: 4, address: |stack, port| Some(0xB00 + 0x10 * stack + port) },
        4.0,
        16e9,
    ),
    iio_traffic(
        IIO_OUT,
        MsrScope::Stack { ports: 4, address: |stack, port| Some(0xB04 + 0x10 * stack + port) },
        4.0,
        16e9,
    ),
    FreeRunning::clock(
        Unit::Iio,
        IIO_CLOCK,
        MsrScope::Stack { ports: 1, address: |stack, _| Some(0xA45 + 0x20 * stack) },
        36,
    ),
];

pub const LAYOUT: Layout = Layout {
    units: &[core(0x3F_FFFF_8FFF), CHA, IMC, UPI, PCU, UBOX, IIO],
    free_running: &[COMMON, FREE_RUNNING],
    uboxes: Some(Uboxes { id: 0x2014, first: true, bus_list: Some(0x300) }),
    socket_freeze: UNREADABLE_FREEZE,
    doubtful: &[],
    channels: &[6],
};
