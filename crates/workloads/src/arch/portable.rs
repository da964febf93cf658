//! What the kernels of both architectures are built from.

use std::{iter, ops::Range};

use crate::pages::CACHE_LINE;

pub type Line = [f64; CACHE_LINE / size_of::<f64>()];

/// Where the lines start and end. The assembly loops test for the end last, so there must be a line.
pub fn bounds(lines: &[Line]) -> Range<*const Line> {
    assert!(!lines.is_empty());
    lines.as_ptr_range()
}

/// As [`bounds`], for loops that store.
pub fn bounds_mut(lines: &mut [Line]) -> Range<*mut Line> {
    assert!(!lines.is_empty());
    lines.as_mut_ptr_range()
}

/// Sums in independent lanes, which the compiler keeps in eight vector registers.
#[inline(always)]
pub fn sum_in_lanes<const LANES: usize>(values: &[f64]) -> f64 {
    let (blocks, rest) = values.as_chunks::<LANES>();
    let mut lanes = [0.0; LANES];
    for block in blocks {
        for (lane, value) in iter::zip(&mut lanes, block) {
            *lane += value;
        }
    }
    lanes.iter().chain(rest).sum()
}

/// `c = a b`, where `b` is square and `a` and `c` are the same rows of their matrices. The library chooses
/// among AVX2, SSE2 and NEON.
pub fn multiply(n: usize, a: &[f64], b: &[f64], c: &mut [f64]) {
    assert!(b.len() == n * n && a.len() == c.len());
    let (rows, stride) = (a.len() / n, n as isize);
    let (a, b, c) = (a.as_ptr(), b.as_ptr(), c.as_mut_ptr());
    // SAFETY: the slices have these shapes, and `c` is borrowed mutably, so it overlaps nothing.
    unsafe { matrixmultiply::dgemm(rows, n, n, 1.0, a, stride, 1, b, stride, 1, 0.0, c, stride, 1) }
}
