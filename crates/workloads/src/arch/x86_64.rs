//! Kernels for x86-64.

use std::{arch::asm, num::NonZeroU64};

use super::{
    avx512,
    portable::{self, Line, bounds, bounds_mut, sum_in_lanes},
};

/// Runs a loop of ten instructions, one of them a branch.
pub fn ten_instructions(iterations: NonZeroU64) {
    // SAFETY: it touches only the two registers that it declares, and the flags.
    unsafe {
        asm!(
            "2:",
            ".rept 8", "add {sum}, {left}", ".endr",
            "dec {left}",
            "jnz 2b",
            left = inout(reg) iterations.get() => _,
            sum = inout(reg) 0u64 => _,
            options(nomem, nostack),
        );
    }
}

/// Takes each line out of the caches.
pub fn flush(lines: &[Line]) {
    let lines = bounds(lines);
    // SAFETY: it flushes the lines, of which there is at least one, and changes no byte.
    unsafe {
        asm!(
            "2:",
            "clflush [{at}]",
            "add {at}, 64", "cmp {at}, {end}", "jb 2b",
            "mfence",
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
            "mov {word}, [{at}]",
            "add {at}, 64", "cmp {at}, {end}", "jb 2b",
            at = inout(reg) lines.start => _,
            end = in(reg) lines.end,
            word = out(reg) _,
            options(readonly, nostack),
        );
    }
}

/// Stores each word's address in it, and leaves none of them waiting in a cache.
pub fn stream(lines: &mut [Line]) {
    let lines = bounds_mut(lines);
    // SAFETY: it stores to the lines, which we borrow mutably and of which there is at least one; the fence
    // orders the stores before any later access.
    unsafe {
        asm!(
            "2:",
            "movnti [{at}], {at}",
            "add {at}, 8", "cmp {at}, {end}", "jb 2b",
            "sfence",
            at = inout(reg) lines.start => _,
            end = in(reg) lines.end,
            options(nostack),
        );
    }
}

/// Flushes the word's line, and then loads it.
pub fn miss(word: &f64) {
    // SAFETY: it flushes and loads a word that we borrow, and changes none.
    unsafe {
        asm!(
            "clflush [{at}]", "mfence", "lfence", "mov {word}, [{at}]", "lfence",
            at = in(reg) word,
            word = out(reg) _,
            options(nostack, preserves_flags),
        );
    }
}

#[target_feature(enable = "avx512f")]
fn sum_avx512(values: &[f64]) -> f64 {
    sum_in_lanes::<64>(values)
}

#[target_feature(enable = "avx")]
fn sum_avx(values: &[f64]) -> f64 {
    sum_in_lanes::<32>(values)
}

/// A sum in the widest vectors that the processor has.
pub fn widest_sum() -> fn(&[f64]) -> f64 {
    if is_x86_feature_detected!("avx512f") {
        // SAFETY: the processor has AVX-512F.
        |values| unsafe { sum_avx512(values) }
    } else if is_x86_feature_detected!("avx") {
        // SAFETY: the processor has AVX.
        |values| unsafe { sum_avx(values) }
    } else {
        sum_in_lanes::<16>
    }
}

/// `c = a b`, where `b` is square and `a` and `c` are the same rows of their matrices.
pub fn multiply(n: usize, a: &[f64], b: &[f64], c: &mut [f64]) {
    match is_x86_feature_detected!("avx512f") {
        // SAFETY: the processor has AVX-512F.
        true => unsafe { avx512::multiply(n, a, b, c) },
        false => portable::multiply(n, a, b, c),
    }
}

/// Runs a loop of twelve independent multiply-adds in the widest vectors, and gives the flops that it did.
pub fn multiply_and_add(turns: NonZeroU64) -> f64 {
    macro_rules! run {
        ($clear:literal, $step:literal, $end:literal) => {
            // SAFETY: the caller has found the instructions in this processor, and all that they touch is declared.
            unsafe {
                asm!(
                    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12", $clear, ".endr",
                    "2:", ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11", $step, ".endr",
                    "dec rax", "jnz 2b", $end,
                    inout("rax") turns.get() => _,
                    clobber_abi("C"),
                    options(nomem, nostack),
                )
            }
        };
    }
    let flops_each = if is_x86_feature_detected!("avx512f") {
        run!(r"vxorpd xmm\n, xmm\n, xmm\n", r"vfmadd231pd zmm\n, zmm12, zmm12", "vzeroupper");
        16.0
    } else if is_x86_feature_detected!("fma") {
        run!(r"vxorpd xmm\n, xmm\n, xmm\n", r"vfmadd231pd ymm\n, ymm12, ymm12", "vzeroupper");
        8.0
    } else {
        run!(r"xorpd xmm\n, xmm\n", r"mulpd xmm\n, xmm12; addpd xmm\n, xmm12", "");
        4.0
    };
    12.0 * flops_each * turns.get() as f64
}
