//! Moving short runs of values by a table, as convolutions do.

use super::vector::{Vector, for_each_span};
use crate::Real;

/// An offset that stands for zeros.
pub const NOWHERE: usize = usize::MAX;

/// Run i of `out` becomes the `width` values of `from` at `offsets[i]`.
#[inline(always)]
pub fn gather<T: Real, V: Vector<T>>(from: &[T], offsets: &[usize], width: usize, out: &mut [T]) {
    let zero = V::of(0.0);
    if width <= V::LANES {
        // A whole vector is written each time, and the next run overwrites the excess.
        for (run, &offset) in offsets.iter().enumerate() {
            let values = if offset == NOWHERE { zero } else { V::load(&from[offset..]) };
            values.store(&mut out[run * width..]);
        }
        return;
    }
    for (&offset, out) in offsets.iter().zip(out.chunks_exact_mut(width)) {
        if offset == NOWHERE {
            out.fill(T::zero());
            continue;
        }
        let from = &from[offset..][..width];
        for_each_span(
            width,
            V::LANES,
            #[inline(always)]
            |start, end| V::load(&from[start..end]).store(&mut out[start..end]),
        );
    }
}

/// Like [`gather`], but each run of `out` is the sum of `terms` runs of `from`.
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
