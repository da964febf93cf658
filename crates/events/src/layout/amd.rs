//! Zen 2 to Zen 5: each selector is followed by its counter.

use super::*;

const fn pairs(base: u32, count: u8, selector_bits: u64) -> Registers {
    Registers { count, ..Registers::four(stride(base, 2), stride(base + 1, 2), selector_bits) }
}

/// Event, umask, user, kernel, edge, invert, threshold and the event's high bits.
const CORE: Boxes = Boxes {
    unit: Unit::Core,
    find: Find::AmdCore,
    registers: Registers { gate: Some(0xC000_0301), ..pairs(0xC001_0200, 6, bits(18, 0) | bits(35, 23)) },
};

/// An L3 event counts only the threads and slices that its high bits name.
const fn l3(everything: u64) -> Boxes {
    let registers =
        Registers { implied_bits: everything, ..pairs(0xC001_0230, 6, bits(15, 0) | bits(63, 42)) };
    Boxes { unit: Unit::L3, find: Find::AmdL3, registers }
}

const L3: Boxes = l3(0x0300_C000_0000_0000);

const fn fabric(high_bits: u64) -> Boxes {
    Boxes { unit: Unit::Df, find: Find::AmdFabric, registers: pairs(0xC001_0240, 4, bits(15, 0) | high_bits) }
}

const OLD_FABRIC: Boxes = fabric(bits(35, 32) | bits(60, 59));

const UMC: Boxes = Boxes {
    unit: Unit::Umc,
    find: Find::AmdUmc,
    registers: Registers {
        enable: 1 << 31,
        overflow: Overflow::Sticks,
        max_rate: 1e10,
        ..pairs(0xC001_0800, 4, bits(9, 0))
    },
};

const FREE_RUNNING: &[FreeRunning] = &[
    FreeRunning::clock(Unit::Core, "MPERF", MsrScope::Cpu(0xC000_00E7), 64),
    FreeRunning::clock(Unit::Core, "APERF", MsrScope::Cpu(0xC000_00E8), 64),
    FreeRunning::energy(
        "PKG_ENERGY",
        0xC001_029B,
        Scale::FromMsr { msr: 0xC001_0299, shift: 8, mask: 0x1F },
        1000.0,
    ),
];

pub const ZEN2: Layout = Layout {
    units: &[CORE, l3(0xFF0F_0000_0000_0000), OLD_FABRIC],
    free_running: &[FREE_RUNNING],
    uboxes: None,
    socket_freeze: SocketFreeze::None,
    doubtful: &[],
    channels: &[],
};

pub const ZEN3: Layout = Layout { units: &[CORE, L3, OLD_FABRIC], ..ZEN2 };

/// Only the kernel says that UMC counters saturate, and LIKWID gives the package energy MSR another meaning.
pub const ZEN4: Layout = Layout {
    units: &[CORE, L3, fabric(bits(27, 24) | bits(37, 32)), UMC],
    doubtful: &[Unit::Umc, Unit::Rapl],
    ..ZEN2
};
