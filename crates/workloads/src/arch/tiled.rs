//! DGEMM around an inner loop that keeps one tile of the product in registers.

use std::iter;

use crate::pages::CACHE_LINE;

/// A tile takes 24 of the 32 vector registers: 8 rows of 3 vectors.
pub const TILE_ROWS: usize = 8;
pub const TILE_VECTORS: usize = 3;
/// The right factor is copied in blocks of this many terms and tiles, which stay in L2.
const BLOCK_DEPTH: usize = 256;
const BLOCK_TILES: usize = 10;

/// `c = a b`, where `b` is square and `a` and `c` are the same rows of their matrices. `multiply_tile` sets a tile to
/// the product of one packed strip of each factor, in vectors of `lanes` doubles.
#[inline(always)]
pub fn multiply(
    n: usize,
    a: &[f64],
    b: &[f64],
    c: &mut [f64],
    lanes: usize,
    multiply_tile: impl Fn(&[[f64; TILE_ROWS]], &[f64], &mut [f64]),
) {
    let width = TILE_VECTORS * lanes;
    let (mut left, mut tile) = (Vec::new(), vec![0.0; TILE_ROWS * width]);
    let mut room = vec![0.0; BLOCK_DEPTH.min(n) * (BLOCK_TILES * width).min(n + width) + CACHE_LINE];
    // A vector that lies across two cache lines takes two loads.
    let aligned = room.as_ptr().align_offset(CACHE_LINE);
    let right = &mut room[aligned..];
    c.fill(0.0);
    for (first_term, b) in iter::zip((0..).step_by(BLOCK_DEPTH), b.chunks(BLOCK_DEPTH * n)) {
        let depth = b.len() / n;
        pack_rows(&mut left, a, n, first_term, depth);
        for first_column in (0..n).step_by(BLOCK_TILES * width) {
            let columns = (first_column..n).step_by(width).take(BLOCK_TILES);
            pack_columns(right, b, n, columns.clone(), width);
            // Going along the rows of `c` lets the hardware prefetch them.
            for (left, c) in iter::zip(left.chunks(depth), c.chunks_mut(TILE_ROWS * n)) {
                for (column, right) in iter::zip(columns.clone(), right.chunks(depth * width)) {
                    multiply_tile(left, right, &mut tile);
                    for (row, terms) in iter::zip(c.chunks_mut(n), tile.chunks(width)) {
                        iter::zip(&mut row[column..], terms).for_each(|(sum, term)| *sum += term);
                    }
                }
            }
        }
    }
}

/// Copies a strip of `width` columns from each of `starts`, row by row. Zeros fill what lies past the edge.
#[inline(always)]
fn pack_columns(
    packed: &mut [f64],
    rows: &[f64],
    n: usize,
    starts: impl Iterator<Item = usize>,
    width: usize,
) {
    for (start, strip) in iter::zip(starts, packed.chunks_mut(rows.len() / n * width)) {
        for (row, packed) in iter::zip(rows.chunks(n), strip.chunks_mut(width)) {
            let (inside, outside) = packed.split_at_mut(width.min(n - start));
            inside.copy_from_slice(&row[start..][..inside.len()]);
            outside.fill(0.0);
        }
    }
}

/// Copies `depth` columns of each tile's rows, column by column. Zeros fill what lies past the last row.
fn pack_rows(packed: &mut Vec<[f64; TILE_ROWS]>, rows: &[f64], n: usize, first: usize, depth: usize) {
    packed.clear();
    for strip in rows.chunks(TILE_ROWS * n) {
        let element = |row, column| strip.get(row * n + column).copied().unwrap_or(0.0);
        packed.extend((first..first + depth).map(|column| std::array::from_fn(|row| element(row, column))));
    }
}

#[cfg(test)]
mod tests {
    use crate::arch;

    #[test]
    fn this_processors_kernel_agrees_with_the_librarys() {
        let mut random = fastrand::Rng::with_seed(512);
        // Small whole numbers multiply and sum exactly in any order.
        let mut numbers = |count| Vec::from_iter((0..count).map(|_| f64::from(random.i8(..))));
        // These cross the edge of a tile, and of a block's depth and columns.
        for (rows, n) in [(1, 1), (8, 24), (9, 25), (17, 13), (9, 265)] {
            let (a, b) = (numbers(rows * n), numbers(n * n));
            let (mut got, mut expected) = (vec![f64::NAN; rows * n], vec![0.0; rows * n]);
            arch::multiply(n, &a, &b, &mut got);
            arch::portable::multiply(n, &a, &b, &mut expected);
            assert!(got == expected, "{rows} rows of order {n}");
        }
    }
}
