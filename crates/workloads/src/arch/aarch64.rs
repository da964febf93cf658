//! Kernels for aarch64.

use std::{arch::asm, num::NonZeroU64};

use super::{
    portable::{self, Line, bounds, bounds_mut, sum_in_lanes},
    sve::Sve,
};

/// Runs a loop of ten instructions, one of them a branch.
pub fn ten_instructions(iterations: NonZeroU64) {
    // SAFETY: it touches only the two registers that it declares, and the flags.
    unsafe {
        asm!(
            "2:",
            ".rept 8", "add {sum}, {sum}, {left}", ".endr",
            "subs {left}, {left}, 1",
            "b.ne 2b",
            left = inout(reg) iterations.get() => _,
            sum = inout(reg) 0u64 => _,
            options(nomem, nostack),
        );
    }
}

/// Takes each line out of the caches.
pub fn flush(lines: &[Line]) {
    let lines = bounds(lines);
    // SAFETY: it cleans and invalidates the lines, of which there is at least one, and changes no byte.
    // Linux allows that in user mode.
    unsafe {
        asm!(
            "2:",
            "dc civac, {at}",
            "add {at}, {at}, 64", "cmp {at}, {end}", "b.lo 2b",
            "dsb sy",
            at = inout(reg) lines.start => _,
            end = in(reg) lines.end,
            options(nostack),
        );
    }
}

/// Loads the first word of each line.
pub fn load(lines: &[Line]) {
    let lines = bounds(lines);
    // SAFETY: it loads from the lines, of which there is at least one.
    unsafe {
        asm!(
            "2:",
            "ldr {word}, [{at}], 64",
            "cmp {at}, {end}", "b.lo 2b",
            at = inout(reg) lines.start => _,
            end = in(reg) lines.end,
            word = out(reg) _,
            options(readonly, nostack),
        );
    }
}

/// Stores each word's address in it, and leaves none of them waiting in a cache.
pub fn stream(lines: &mut [Line]) {
    let words = bounds_mut(lines);
    // SAFETY: it stores to the lines, which we borrow mutably and of which there is at least one.
    unsafe {
        asm!(
            "2:",
            "add {next}, {at}, 8",
            "stnp {at}, {next}, [{at}]",
            "add {at}, {at}, 16", "cmp {at}, {end}", "b.lo 2b",
            at = inout(reg) words.start => _,
            end = in(reg) words.end,
            next = out(reg) _,
            options(nostack),
        );
    }
    // On Arm a non-temporal store is only a hint, so a cache may still hold the data.
    flush(lines);
}

/// Flushes the word's line, and then loads it.
pub fn miss(word: &f64) {
    // SAFETY: it flushes and loads a word that we borrow, and changes none.
    unsafe {
        asm!(
            "dc civac, {at}", "dsb sy", "ldr {word}, [{at}]", "dsb ld",
            at = in(reg) word,
            word = out(reg) _,
            options(nostack, preserves_flags),
        );
    }
}

/// A sum in the widest vectors that the processor has.
pub fn widest_sum() -> impl Fn(&[f64]) -> f64 + Sync {
    let sve = Sve::if_wider_than_neon();
    move |values| sve.map_or_else(|| sum_in_lanes::<16>(values), |sve| sve.sum(values))
}

/// `c = a b` in the widest vectors that the processor has. The shapes are those of [`portable::multiply`].
pub fn multiply(n: usize, a: &[f64], b: &[f64], c: &mut [f64]) {
    match Sve::if_wider_than_neon() {
        Some(sve) => sve.multiply(n, a, b, c),
        None => portable::multiply(n, a, b, c),
    }
}

/// Runs a loop of twenty independent multiply-adds in the widest vectors, and gives the flops that it did.
pub fn multiply_and_add(turns: NonZeroU64) -> f64 {
    macro_rules! run {
        ($setup:literal, $step:literal) => {
            // SAFETY: the caller has found the instructions in this processor, and all that they touch is declared.
            unsafe {
                asm!(
                    $setup,
                    ".irp n, 0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28", r"movi v\n\().2d, 0", ".endr",
                    "2:", ".irp n, 0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27", $step, ".endr",
                    "subs x0, x0, 1", "b.ne 2b",
                    inout("x0") turns.get() => _,
                    clobber_abi("C"),
                    options(nomem, nostack),
                )
            }
        };
    }
    let lanes = Sve::if_wider_than_neon().map(Sve::lanes);
    match lanes {
        Some(_) => run!(".arch_extension sve\nptrue p0.d", r"fmla z\n\().d, p0/m, z28.d, z28.d"),
        None => run!("", r"fmla v\n\().2d, v28.2d, v28.2d"),
    }
    40.0 * lanes.unwrap_or(2) as f64 * turns.get() as f64
}
