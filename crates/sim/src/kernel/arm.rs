//! What the events of Arm's PMUs count. One that a part does not implement opens, and counts nothing.

use hwtally_hw::perf::{Attributes, HARDWARE};
use nix::errno::Errno;

use super::signal::Signal;
use crate::{
    Chip,
    Quantity::{self, *},
    bank::rings,
    board::Board,
    meter::{Portion, Tap},
};

pub const CPU_CYCLES: u64 = 0x11;

fn tap(place: u32, quantities: &[Quantity]) -> Tap {
    Tap {
        place,
        slots: quantities.iter().fold(0, |slots, it| slots | 1 << it.slot()),
        portion: Portion::Whole,
    }
}

/// The number of a core event, which may be one of perf's generic ones.
pub fn core_code(attributes: &Attributes) -> Result<u64, Errno> {
    let generic = [CPU_CYCLES, 0x08, 0x04, 0x03, 0x21, 0x10];
    match attributes.kind {
        HARDWARE => generic.get(attributes.config[0] as u32 as usize).copied().ok_or(Errno::ENOENT),
        _ => Ok(attributes.config[0] & 0xFFFF),
    }
}

pub fn core(board: &Board, cpu: usize, code: u64, attributes: &Attributes) -> Signal {
    let chip = board.spec.chip;
    let has_slots = !matches!(chip, Chip::NeoverseN1 | Chip::A64fx);
    // Before r0p3, Neoverse N2 counts one stalled front-end slot too many in each cycle.
    let too_many = chip == Chip::NeoverseN2;
    let vector_share = 1.0 / f64::from(chip.sve_bits().max(128) / 128);
    let (quantities, factor): (&[Quantity], f64) = match code {
        CPU_CYCLES => (&[Cycles], 1.0),
        0x08 | 0x1B => (&[Instructions], 1.0),
        0x04 => (&[Instructions], 0.25),
        0x03 | 0x16 => (&[L1Fills], 1.0),
        0x10 | 0x22 => (&[BranchMisses], 1.0),
        0x12 | 0x21 => (&[Branches], 1.0),
        // A64FX has no third level, and lines of 256 bytes.
        0x17 if chip == Chip::A64fx => (&[L3Misses], 0.25),
        0x18 if chip == Chip::A64fx => (&[WriteBacks], 0.25),
        0x325 | 0x326 if chip == Chip::A64fx => (&[L3Misses], 1.0 / 1024.0),
        0x17 => (&[L2Fills], 1.0),
        0x18 => (&[WriteBacks], 1.0),
        0x23 => (&[Cycles], 0.03125),
        0x24 => (&[Stalls], 1.0),
        0x36 if chip != Chip::A64fx => (&[L3Hits, L3Misses], 1.0),
        0x37 if chip != Chip::A64fx => (&[L3Misses], 1.0),
        0x3A if has_slots => (&[RetiringSlots], 1.0),
        0x3B if has_slots => (&[RetiringSlots, BadSpeculationSlots], 1.0),
        0x3D if has_slots => (&[BackendSlots], 1.0),
        0x3E if too_many => (&[FrontendSlots, Cycles], 1.0),
        0x3F if too_many => (&[FrontendSlots, BackendSlots, Cycles], 1.0),
        0x3E if has_slots => (&[FrontendSlots], 1.0),
        0x3F if has_slots => (&[FrontendSlots, BackendSlots], 1.0),
        0x4004 if has_slots => (&[ReferenceCycles], 1.0),
        0x4005 if has_slots => (&[MemoryStalls], 1.0),
        0x8162 if chip == Chip::NeoverseV3 => (&[BranchMisses], 4.0),
        // Three quarters of the flops are SVE's, which count as if a vector had 128 bits.
        0x80C0 | 0x80C6 if chip.sve_bits() > 0 => (&[Flops], 0.75 * vector_share),
        0x80C1 | 0x80C7 if chip.sve_bits() > 0 => (&[Flops], 0.25),
        _ => return Signal::NOTHING,
    };
    let counted = tap(board.banks[cpu].place, quantities);
    let portion = rings(!attributes.exclude_user, !attributes.exclude_kernel);
    portion.map_or(Signal::NOTHING, |portion| Signal::Tap(Tap { portion, ..counted }, factor))
}

/// An event of a socket's CMN mesh, or of Grace's fabric.
pub fn uncore(board: &Board, socket: u32, config: u64) -> Result<Signal, Errno> {
    let home_nodes = if board.spec.chip == Chip::NeoverseV2 { 0x200 } else { 0x5 };
    let (quantities, factor): (&[Quantity], u64) = match (board.spec.chip, config >> 16 & 0x7FF) {
        (Chip::Grace, _) => match config {
            // Reads are counted in beats of 32 bytes, and writes in bytes.
            0x1A5 => (&[DramReads], 2),
            0x1DB => (&[DramWrites], 64),
            0x1A6 => (&[DramReads], 1),
            0x1A7 => (&[DramReads], 300),
            0x1_0000_0000 => (&[UncoreCycles], 1),
            _ => return Ok(Signal::NOTHING),
        },
        _ if config & 0xFFFF != home_nodes => return Err(Errno::EINVAL),
        (_, 0x1) => (&[SliceMisses], 1),
        (_, 0x2) => (&[SliceHits, SliceMisses], 1),
        (_, 0x7) => (&[ModifiedEvictions, ExclusiveEvictions, SharedEvictions], 1),
        (_, 0xD) => (&[DramReads, DramWrites], 1),
        _ => return Ok(Signal::NOTHING),
    };
    let site = quantities[0].site();
    let first = tap(board.meter.place(site, socket, 0), quantities);
    Ok(Signal::Sum { first, places: board.meter.places(site), factor })
}
