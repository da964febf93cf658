//! DGEMM and sums in SVE vectors of any length. Stable Rust has no SVE intrinsics, so the inner loops are
//! assembly.

use std::arch::{asm, is_aarch64_feature_detected};

use super::tiled::{self, TILE_ROWS, TILE_VECTORS};

const NEON_LANES: usize = 2;

/// Proof that the processor has SVE.
#[derive(Clone, Copy)]
pub struct Sve(());

impl Sve {
    fn detect() -> Option<Sve> {
        is_aarch64_feature_detected!("sve").then_some(Sve(()))
    }

    /// Vectors of 128 bits, as on Grace, do no more than NEON's.
    pub fn if_wider_than_neon() -> Option<Sve> {
        Sve::detect().filter(|sve| sve.lanes() > NEON_LANES)
    }

    /// The doubles in one vector. Each thread can have a length of its own.
    pub fn lanes(self) -> usize {
        let lanes;
        // SAFETY: the processor has SVE, and the instruction writes only its register.
        unsafe { asm!(".arch_extension sve", "cntd {}", out(reg) lanes, options(nomem, nostack)) };
        lanes
    }

    pub fn sum(self, values: &[f64]) -> f64 {
        let block = 8 * self.lanes();
        let (blocks, rest) = values.split_at(values.len() / block * block);
        let total: f64;
        // SAFETY: the processor has SVE. Each turn loads one whole block, and the loop ends with the last.
        unsafe {
            asm!(
                ".arch_extension sve",
                "ptrue p0.d",
                ".irp sum, 0,1,2,3,4,5,6,7", r"dup z\sum\().d, 0", ".endr",
                "b 3f",
                "2:",
                ".irp sum, 0,1,2,3,4,5,6,7",
                r"ldr z2\sum, [x0, \sum, mul vl]",
                r"fadd z\sum\().d, z\sum\().d, z2\sum\().d",
                ".endr",
                "addvl x0, x0, 8",
                "3:",
                "cmp x0, x1", "b.lo 2b",
                ".irp sum, 1,2,3,4,5,6,7", r"fadd z0.d, z0.d, z\sum\().d", ".endr",
                "faddv d0, p0, z0.d",
                in("x0") blocks.as_ptr(),
                in("x1") blocks.as_ptr_range().end,
                lateout("v0") total,
                clobber_abi("C"),
                options(readonly, nostack),
            );
        }
        total + rest.iter().sum::<f64>()
    }

    /// `c = a b`, where `b` is square and `a` and `c` are the same rows of their matrices.
    pub fn multiply(self, n: usize, a: &[f64], b: &[f64], c: &mut [f64]) {
        tiled::multiply(n, a, b, c, self.lanes(), |left, right, tile| self.multiply_tile(left, right, tile));
    }

    /// Sets `tile` to the product of one packed strip of each factor.
    fn multiply_tile(self, left: &[[f64; TILE_ROWS]], right: &[f64], tile: &mut [f64]) {
        let width = TILE_VECTORS * self.lanes();
        assert!(!left.is_empty() && right.len() == left.len() * width && tile.len() == TILE_ROWS * width);
        // SAFETY: the processor has SVE. Each of the `left.len()` turns loads 8 doubles of `left` and 3 vectors
        // of `right`, and 24 vectors are stored in `tile`. The lengths were just checked.
        unsafe {
            // Row R of the tile is in z(R), z(10 + R) and z(20 + R). z29 to z31 hold a row of `right`.
            asm!(
                ".arch_extension sve",
                "ptrue p0.d",
                ".irp row, 0,1,2,3,4,5,6,7",
                r"dup z\row\().d, 0", r"dup z1\row\().d, 0", r"dup z2\row\().d, 0",
                ".endr",
                "2:",
                "ldr z29, [x1]", "ldr z30, [x1, 1, mul vl]", "ldr z31, [x1, 2, mul vl]",
                ".irp row, 0,1,2,3,4,5,6,7",
                r"ld1rd z28.d, p0/z, [x0, 8 * \row]",
                r"fmla z\row\().d, p0/m, z28.d, z29.d",
                r"fmla z1\row\().d, p0/m, z28.d, z30.d",
                r"fmla z2\row\().d, p0/m, z28.d, z31.d",
                ".endr",
                "add x0, x0, 64", "addvl x1, x1, 3",
                "subs x2, x2, 1", "b.ne 2b",
                ".irp row, 0,1,2,3,4,5,6,7",
                r"str z\row, [x3]", r"str z1\row, [x3, 1, mul vl]", r"str z2\row, [x3, 2, mul vl]",
                "addvl x3, x3, 3",
                ".endr",
                in("x0") left.as_ptr(),
                in("x1") right.as_ptr(),
                in("x2") left.len(),
                in("x3") tile.as_mut_ptr(),
                clobber_abi("C"),
                options(nostack),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use hwtally_testkit::{need, tier};
    use nix::libc;

    use super::{super::portable, *};

    #[test]
    fn every_vector_length_agrees_with_neon() {
        const PR_SVE_SET_VL: i32 = 50;
        let sve = need!(tier::or_skip(Sve::detect(), "a processor with SVE"));
        let mut random = fastrand::Rng::with_seed(8160);
        // Small whole numbers multiply and sum exactly in any order.
        let mut numbers = |count| Vec::from_iter((0..count).map(|_| f64::from(random.i8(..))));
        let mut tried = BTreeSet::new();
        for bytes in [16_usize, 32, 64] {
            // SAFETY: it sets this thread's vector length, or the next below, and no vector is live across it.
            assert!(unsafe { libc::prctl(PR_SVE_SET_VL, bytes) } > 0);
            if !tried.insert(sve.lanes()) {
                continue;
            }
            // These cross the edge of a tile, and of a block's depth and columns.
            for (rows, n) in [(1, 1), (8, 24), (9, 25), (131, 13), (3, 390)] {
                let (a, b) = (numbers(rows * n), numbers(n * n));
                let (mut got, mut expected) = (vec![f64::NAN; rows * n], vec![0.0; rows * n]);
                sve.multiply(n, &a, &b, &mut got);
                portable::multiply(n, &a, &b, &mut expected);
                assert!(got == expected, "{rows} rows of order {n}, {} lanes", sve.lanes());
                assert_eq!(sve.sum(&a), a.iter().sum::<f64>());
            }
        }
    }
}
