//! DGEMM in AVX-512 vectors.

use std::{arch::x86_64::*, iter};

use super::tiled::{self, TILE_ROWS, TILE_VECTORS};

const LANES: usize = 8;
/// The right factor is fetched from L2 this many doubles before its turn.
const AHEAD: usize = 8 * TILE_VECTORS * LANES;
type TileRow = [[f64; LANES]; TILE_VECTORS];

/// `c = a b`, where `b` is square and `a` and `c` are the same rows of their matrices.
#[target_feature(enable = "avx512f")]
pub fn multiply(n: usize, a: &[f64], b: &[f64], c: &mut [f64]) {
    tiled::multiply(n, a, b, c, LANES, |left, right, tile| {
        multiply_tile(left, right.as_chunks().0.as_chunks().0, tile.as_chunks_mut().0.as_chunks_mut().0)
    });
}

#[target_feature(enable = "avx512f")]
fn multiply_tile(left: &[[f64; TILE_ROWS]], right: &[TileRow], tile: &mut [TileRow]) {
    let mut sums = [[_mm512_setzero_pd(); TILE_VECTORS]; TILE_ROWS];
    for (column, row) in iter::zip(left, right) {
        for vector in row {
            _mm_prefetch::<_MM_HINT_T0>(vector.as_ptr().wrapping_add(AHEAD).cast());
        }
        for (&factor, sums) in iter::zip(column, &mut sums) {
            for (vector, sum) in iter::zip(row, sums) {
                // SAFETY: it loads the eight doubles of `vector`.
                let vector = unsafe { _mm512_loadu_pd(vector.as_ptr()) };
                *sum = _mm512_fmadd_pd(_mm512_set1_pd(factor), vector, *sum);
            }
        }
    }
    for (vector, &sum) in iter::zip(tile.as_flattened_mut(), sums.as_flattened()) {
        // SAFETY: it stores to the eight doubles of `vector`.
        unsafe { _mm512_storeu_pd(vector.as_mut_ptr(), sum) }
    }
}
