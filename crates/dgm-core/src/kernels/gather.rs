//! Adding up short runs of values by a table, as a convolution's adjoint does.

use super::vector::Vector;
use crate::Real;

/// An offset that stands for zeros.
pub const NOWHERE: usize = usize::MAX;

/// Each run of `width` values of `out` becomes the sum of `terms` runs of `from`, which start at the next `offsets`.
#[inline(always)]
pub fn gather_sums<T: Real, V: Vector<T>>(
    from: &[T],
    offsets: &[usize],
    terms: usize,
    width: usize,
    out: &mut [T],
) {
    for (run, offsets) in offsets.chunks_exact(terms).enumerate() {
        for start in (0..width).step_by(V::LANES) {
            let mut sum = V::of(0.0);
            for &offset in offsets {
                if offset != NOWHERE {
                    sum = sum + V::load(&from[offset + start..]);
                }
            }
            sum.store(&mut out[run * width + start..]);
        }
    }
}
