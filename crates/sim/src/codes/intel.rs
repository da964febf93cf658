//! Intel's event codes, as its perfmon files give them.

use super::{Code, Codes, LOCAL, REMOTE, exactly, with_bits};
use crate::{
    Quantity::*,
    mask::{bit, bits},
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
    exactly(0x9C, 0x01, StarvedCycles).threshold(4),
    exactly(0x9C, 0x01, StarvedCycles).threshold(5),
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
    ..Codes::of(&[
        CORE,
        EARLY_CORE,
        &[
            exactly(0xA2, 0x01, Stalls),
            exactly(0x0E, 0x01, RetiringSlots),
            exactly(0x0E, 0x01, BadSpeculationSlots),
        ],
    ])
};

const CHA: &[Code] = &[
    with_bits(0x50, 0x03, SliceMisses),
    exactly(0x50, 0x01, SliceMisses).only(LOCAL),
    exactly(0x50, 0x02, SliceMisses).only(REMOTE),
    with_bits(0x50, 0x0C, SliceWrites),
];

const EVICTIONS: &[Code] = &[
    with_bits(0x3D, 0x01, ModifiedEvictions),
    with_bits(0x3D, 0x02, ExclusiveEvictions),
    with_bits(0x3D, 0x04, SharedEvictions),
];

const SNOOPS: &[Code] = &[with_bits(0x33, 0x83, SnoopsOfEvictions)];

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

/// Of the `CYCLE_ACTIVITY` events, only the total and the memory stalls run on counters 4 to 7.
fn late_core_counters(selector: u64) -> u32 {
    match (event(selector), event(selector >> 8)) {
        (0x2E | 0x3C, _) | (0xA3, 0x04 | 0x10 | 0x14) => 0xFF,
        (0x03..=0x56 | 0x60..=0x61 | 0x79..=0x87 | 0xA3 | 0xD0..=0xD4 | 0xEF..=0xF4, _) => 0x0F,
        _ => 0xFF,
    }
}

const SLOTS: &[Code] = &[exactly(0xA4, 0x01, Slots), exactly(0xA4, 0x02, BackendSlots)];

pub const ICE_LAKE_CORE: Codes = Codes {
    counters: |selector| {
        if matches!(event(selector), 0xB0..=0xBD) { 0x0F } else { late_core_counters(selector) }
    },
    ..Codes::of(&[CORE, EARLY_CORE, SLOTS])
};

pub const LATE_CORE: Codes = Codes {
    counters: late_core_counters,
    ..Codes::of(&[
        CORE,
        SLOTS,
        &[
            exactly(0x3C, 0x01, ReferenceCycles),
            exactly(0x25, 0x1F, L2Fills),
            exactly(0x21, 0x10, L3Misses),
            with_bits(0x27, 0x02, EvictionSnoops),
            exactly(0x47, 0x03, L1MissStalls).threshold(3),
            exactly(0x47, 0x05, L2MissStalls).threshold(5),
            exactly(0x47, 0x09, L3MissStalls).threshold(9),
        ],
    ])
};

/// Requests from cores that miss: all of them, and demand reads.
const TOR: &[Code] = &[
    exactly(0x35, 0x01, SliceMisses).extended(0xC0_01FE),
    exactly(0x35, 0x01, SliceMisses).extended(0xC8_17FE),
    exactly(0x36, 0x01, MissOccupancy).extended(0xC0_01FE),
    exactly(0x36, 0x01, MissOccupancy).extended(0xC8_17FE),
];

const fn cha(lists: &'static [&'static [Code]]) -> Codes {
    Codes { counters: cha_counters, ..Codes::of(lists) }
}

pub const ICE_LAKE_CHA: Codes = cha(&[CHA, TOR, EVICTIONS, &[exactly(0x00, 0x00, SliceCycles)]]);
/// Intel publishes no eviction event for it; these are the codes of the generations on either side.
pub const SAPPHIRE_CHA: Codes = cha(&[CHA, TOR, EVICTIONS, SNOOPS, &[exactly(0x01, 0x00, SliceCycles)]]);
pub const GRANITE_CHA: Codes = cha(&[CHA, TOR, EVICTIONS, &[exactly(0x01, 0x00, SliceCycles)]]);

pub const ICE_LAKE_IMC: Codes = Codes::of(&[&[
    exactly(0x00, 0x00, DramCycles),
    with_bits(0x04, 0x0F, DramReads),
    with_bits(0x04, 0x30, DramWrites),
    with_bits(0x01, 0x0B, Activates),
    with_bits(0x02, 0x0C, PageConflicts),
    with_bits(0x02, 0x10, PageCloses),
]]);

const LATE_IMC: &[Code] = &[
    exactly(0x01, 0x01, DramCycles),
    exactly(0x01, 0x00, DramCycles).only(Portion::HALF),
    with_bits(0x02, 0xF7, Activates),
    with_bits(0x03, 0x77, PageConflicts),
    with_bits(0x03, 0x88, PageCloses),
];

pub const SAPPHIRE_IMC: Codes =
    Codes::of(&[LATE_IMC, &[with_bits(0x05, 0xCF, DramReads), with_bits(0x05, 0xF0, DramWrites)]]);

/// The two sub-channels carry unequal shares, so that doubling one of them shows.
pub const GRANITE_IMC: Codes = Codes::of(&[
    LATE_IMC,
    &[
        with_bits(0x05, 0xCF, DramReads).only(Portion::Below(31)),
        with_bits(0x05, 0xF0, DramWrites).only(Portion::Below(31)),
        with_bits(0x06, 0xCF, DramReads).only(Portion::Above(31)),
        with_bits(0x06, 0xF0, DramWrites).only(Portion::Above(31)),
    ],
]);

pub const LATE_PCU: Codes = Codes::of(&[PCU, &[exactly(0x01, 0x00, PcuCycles)]]);

pub const HBM: Codes = Codes::of(&[&[exactly(0x05, 0xCF, HbmReads), exactly(0x05, 0xF0, HbmWrites)]]);
