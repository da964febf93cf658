//! Intel's event codes, as its perfmon files give them.

use super::{Code, Codes, exactly, with_bits};
use crate::{
    Quantity::*,
    design::{bit, bits},
    meter::Portion,
};

const CORE: &[Code] = &[
    exactly(0xC0, 0x00, Instructions),
    exactly(0x3C, 0x00, Cycles),
    exactly(0xC4, 0x00, Branches),
    exactly(0xC5, 0x00, BranchMisses),
    exactly(0xC2, 0x02, RetiringSlots),
    exactly(0x9C, 0x01, FrontendSlots),
    exactly(0x51, 0x01, L1Fills),
    exactly(0x24, 0xFF, L1Fills),
    exactly(0x24, 0x3F, L2Fills),
    exactly(0x2E, 0x4F, L2Fills),
    exactly(0x2E, 0x41, L3Misses),
    with_bits(0xD1, 0x04, L3Hits),
    with_bits(0xD1, 0x08, L1Fills),
    with_bits(0xD1, 0x10, L2Fills),
    with_bits(0xD1, 0x20, L3Misses),
    exactly(0xA3, 0x04, Stalls).threshold(4),
    exactly(0xA3, 0x0C, L1MissStalls).threshold(12),
    exactly(0xA3, 0x05, L2MissStalls).threshold(5),
    exactly(0xA3, 0x06, L3MissStalls).threshold(6),
    with_bits(0xC7, 0x01, ScalarDouble),
    with_bits(0xC7, 0x02, ScalarSingle),
    with_bits(0xC7, 0x04, Double128),
    with_bits(0xC7, 0x08, Single128),
    with_bits(0xC7, 0x10, Double256),
    with_bits(0xC7, 0x20, Single256),
    with_bits(0xC7, 0x40, Double512),
    with_bits(0xC7, 0x80, Single512),
];

const EARLY_CORE: &[Code] = &[
    exactly(0x3C, 0x01, CrystalCycles),
    exactly(0xF1, 0x1F, L2Fills),
    exactly(0xB0, 0x10, L3Misses),
    exactly(0xA3, 0x14, MemoryStalls).threshold(20),
    with_bits(0xEF, 0x02, EvictionSnoops),
];

fn event(selector: u64) -> u8 {
    selector as u8
}

pub const SKYLAKE_CORE: Codes = Codes {
    counters: |selector| match event(selector) {
        0xB7 | 0xBB | 0xC6 | 0xCD | 0xD0..=0xD4 => 0x0F,
        _ => 0xFF,
    },
    ..Codes::of(&[CORE, EARLY_CORE, &[exactly(0xA2, 0x01, Stalls), exactly(0x0E, 0x01, RetiringSlots)]])
};

const CHA: &[Code] = &[with_bits(0x50, 0x03, SliceMisses), with_bits(0x50, 0x0C, SliceWrites)];

const EVICTIONS: &[Code] = &[
    with_bits(0x3D, 0x01, ModifiedEvictions),
    with_bits(0x3D, 0x02, ExclusiveEvictions),
    with_bits(0x3D, 0x04, SharedEvictions),
];

/// Occupancy is counted on counter 0 alone.
fn cha_counters(selector: u64) -> u32 {
    if matches!(event(selector), 0x11 | 0x36) { 1 } else { 0xF }
}

pub const SKYLAKE_CHA: Codes = Codes {
    counters: cha_counters,
    passes: |selector, [states, requests]| match event(selector) {
        0x34 => states & bits(26, 17) != 0,
        // Local or remote, near memory or not, and all opcodes or one.
        0x35 | 0x36 => {
            [bits(1, 0), bits(5, 4), bit(3) | bits(28, 9)].iter().all(|field| requests & field != 0)
        }
        _ => true,
    },
    ..Codes::of(&[
        CHA,
        EVICTIONS,
        &[
            exactly(0x00, 0x00, SliceCycles),
            exactly(0x32, 0x81, ExclusiveEvictions),
            with_bits(0x34, 0x03, SliceHits),
            with_bits(0x34, 0x03, SliceMisses),
            with_bits(0x35, 0x11, SliceHits),
            with_bits(0x35, 0x21, SliceMisses),
            with_bits(0x36, 0x21, MissOccupancy),
        ],
    ])
};

pub const SKYLAKE_IMC: Codes = Codes::of(&[&[
    exactly(0x00, 0x00, DramCycles),
    with_bits(0x04, 0x03, DramReads),
    with_bits(0x04, 0x0C, DramWrites),
    with_bits(0x01, 0x0B, Activates),
    exactly(0x01, 0x01, Activates).only(Portion::Below(40)),
    exactly(0x01, 0x02, Activates).only(Portion::Above(40)),
    with_bits(0x02, 0x01, PageConflicts),
    with_bits(0x02, 0x02, PageCloses),
]]);

pub const UPI: Codes = Codes::of(&[&[
    exactly(0x01, 0x00, LinkCycles),
    exactly(0x02, 0x0F, FlitsSent),
    exactly(0x03, 0x0F, FlitsReceived),
]]);

const PCU: &[Code] = &[exactly(0x05, 0x00, PowerLimitCycles), exactly(0x74, 0x00, TransitionCycles)];

pub const EARLY_PCU: Codes = Codes::of(&[PCU, &[exactly(0x00, 0x00, PcuCycles)]]);

pub const IIO: Codes = Codes {
    counters: |selector| match event(selector) {
        0x83 => 0b0011,
        0xC0 | 0xD5 => 0b1100,
        _ => 0b1111,
    },
    ..Codes::of(&[&[exactly(0x01, 0x00, StackCycles)]])
};
