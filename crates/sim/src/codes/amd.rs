//! AMD's event codes.

use super::{Code, Codes, LOCAL, REMOTE, exactly, with_bits};
use crate::{
    Quantity::{self, *},
    mask::{bit, bits},
    meter::Portion,
};

/// The upper bits of the event are 0, and it is not for guests alone.
const fn core(code: Code) -> Code {
    code.and(bits(35, 32) | bit(40), 0)
}

/// The same for an event above 0xFF.
const fn high(code: Code) -> Code {
    code.and(bits(35, 32) | bit(40), bit(32))
}

pub const CORE: Codes = Codes {
    // The flop event needs its odd neighbour.
    counters: |selector| if selector & (bits(35, 32) | 0xFF) == 0x03 { 0b01_0101 } else { u32::MAX },
    ..Codes::of(&[&[
        core(exactly(0xC0, 0, Instructions)),
        core(exactly(0x76, 0, Cycles)),
        core(exactly(0xC2, 0, Branches)),
        core(exactly(0xC3, 0, BranchMisses)),
        core(exactly(0xA9, 0, FrontendSlots)),
        core(exactly(0xC1, 0, RetiringSlots)),
        core(exactly(0xAA, 0x07, RetiringSlots)),
        core(exactly(0xAA, 0x07, BadSpeculationSlots)),
        high(exactly(0xA0, 0x01, FrontendSlots)),
        high(exactly(0xA0, 0x01, StarvedCycles)).threshold(6),
        high(exactly(0xA0, 0x01, StarvedCycles)).threshold(8),
        high(exactly(0xA0, 0x1E, BackendSlots)),
        core(exactly(0xD6, 0x02, Stalls)),
        core(exactly(0xD6, 0xA2, MemoryStalls)),
        core(with_bits(0x03, 0x0F, Flops)),
        core(with_bits(0x60, 0x80, L1Fills)),
        core(with_bits(0x64, 0x08, L2Fills)),
    ]])
};

/// Lookups, and misses by `miss_event`. Nothing counts unless every thread and slice is chosen.
const fn l3(everything: u64, miss_event: u64) -> [Code; 3] {
    [
        exactly(0x04, 0xFF, SliceHits).and(everything, everything),
        exactly(0x04, 0xFF, SliceMisses).and(everything, everything),
        exactly(miss_event, 0x01, SliceMisses).and(everything, everything),
    ]
}

pub const ZEN2_L3: Codes = Codes::of(&[&l3(0xFF0F << 48, 0x06)]);
pub const ZEN3_L3: Codes = Codes::of(&[&l3(0x0300_C000 << 32, 0x04)]);

/// One event for each of `N` channels, 0x40 apart.
const fn channels<const N: usize>(first: u64, umask: u64, quantity: Quantity, portion: Portion) -> [Code; N] {
    let mut codes = [exactly(0, 0, quantity); N];
    let mut channel = 0;
    while channel < N {
        let event = first + 0x40 * channel as u64;
        let upper = (event >> 8) << 32 | (umask >> 8) << 24;
        let code = exactly(event & 0xFF, umask & 0xFF, quantity).and(bits(63, 24), upper);
        codes[channel] = Code { skip: channel as u8, ..code.only(portion) };
        channel += 1;
    }
    codes
}

pub const ZEN2_FABRIC: Codes = Codes::of(&[
    &channels::<8>(0x07, 0x38, DramReads, Portion::Whole),
    &channels::<8>(0x07, 0x38, DramWrites, Portion::Whole),
]);

pub const ZEN4_FABRIC: Codes = Codes::of(&[
    &channels::<12>(0x1F, 0x7FE, DramReads, LOCAL),
    &channels::<12>(0x1F, 0x7FF, DramWrites, LOCAL),
    &channels::<12>(0x1F, 0xBFE, DramReads, REMOTE),
    &channels::<12>(0x1F, 0xBFF, DramWrites, REMOTE),
    &channels::<12>(0x1F, 0xFFE, DramReads, Portion::Whole),
    &channels::<12>(0x1F, 0xFFF, DramWrites, Portion::Whole),
]);

/// `direction` is 1 for reads, 2 for writes and 0 for both.
const fn umc(event: u64, direction: u64, quantity: Quantity) -> Code {
    exactly(event, direction, quantity).and(bit(31), bit(31))
}

pub const UMC: Codes = Codes::of(&[&[
    umc(0x00, 0, DramCycles),
    umc(0x05, 0, Activates),
    umc(0x0A, 0, DramReads),
    umc(0x0A, 0, DramWrites),
    umc(0x0A, 1, DramReads),
    umc(0x0A, 2, DramWrites),
]]);
