//! The product on one thread when most of A is zero, as binary units and rectified ones are.
//!
//! A block of B stays in the first-level cache. Each row of A becomes a bit mask over that block,
//! and adds up only the rows of B that it selects. The sums are the dense product's, in its order.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use ndarray::{ArrayView2, ArrayViewMut2};

use super::packing::{Strided, pack};
use super::tiled::Tiled;
use crate::Var;
use crate::kernels::Gemm;
use crate::kernels::vector::for_each_span;

/// The rows of a block of B, and its columns if eight vectors hold so many.
const SIDE: usize = 64;

/// The product's `a` must have contiguous rows and at least one column, and the product no mask.
#[inline(always)]
pub fn multiply<V: Tiled>(a: ArrayView2<f32>, product: &Gemm<f32>, mut c: ArrayViewMut2<f32>) {
    let ((m, n), k) = (c.dim(), a.ncols());
    assert!(a.nrows() == m && product.b.dim() == (k, n) && a.strides()[1] == 1);
    assert!(product.bias.is_none_or(|bias| bias.len() == n) && (n == 1 || c.strides()[1] == 1));
    let (a, b) = (Strided::of(&a), Strided::of(&product.b));
    let (c_stride, c) = (c.strides()[0], c.as_mut_ptr());
    let mut scratch = Var::<f32>::scratch([SIDE, SIDE]);
    let columns = SIDE.min(8 * V::LANES);
    for (left, top) in
        (0..n).step_by(columns).flat_map(|l| (0..k).step_by(SIDE).map(move |t| (l, t)))
    {
        let (width, depth, c) = (columns.min(n - left), SIDE.min(k - top), c.wrapping_add(left));
        let packed = &mut scratch.values_mut()[..depth * width.next_multiple_of(V::LANES)];
        // SAFETY: these rows and columns lie within B.
        unsafe { pack::<V>(b.from(top, left), depth, width, packed) };
        let start = if top > 0 || product.accumulate {
            Some(Strided { first: c, row: c_stride, column: 1 })
        } else {
            product.bias.map(|bias| Strided { first: bias[left..].as_ptr(), row: 0, column: 1 })
        };
        let next =
            if top + SIDE < k { b.from(top + SIDE, left) } else { b.from(0, left + columns) };
        let upcoming = next.in_memory_order();
        let block =
            Block { a: a.from(0, top), b: packed, c, c_stride, start, upcoming, depth, width };
        // SAFETY: the block lies within the views checked above.
        unsafe {
            match width.div_ceil(V::LANES) {
                1 => block.run::<V, 1>(m),
                2 => block.run::<V, 2>(m),
                3 => block.run::<V, 3>(m),
                4 => block.run::<V, 4>(m),
                5 if V::LANES < 16 => block.run::<V, 5>(m),
                6 if V::LANES < 16 => block.run::<V, 6>(m),
                7 if V::LANES < 16 => block.run::<V, 7>(m),
                8 if V::LANES < 16 => block.run::<V, 8>(m),
                _ => unreachable!("a block is at most eight vectors wide"),
            }
        }
    }
}

/// C ← start + A·B for one block.
struct Block<'a> {
    a: Strided,
    b: &'a [f32],
    c: *mut f32,
    c_stride: isize,
    start: Option<Strided>,
    /// What the next block will be packed from. It need not be readable.
    upcoming: Strided,
    depth: usize,
    width: usize,
}

impl Block<'_> {
    /// # Safety
    /// A and C must have `rows` rows, and the block must be `W` vectors wide.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)] // Indexed loops over constants unroll into registers.
    unsafe fn run<V: Tiled, const W: usize>(&self, rows: usize) {
        let length = |j: usize| if j + 1 < W { V::LANES } else { self.width - j * V::LANES };
        for row in 0..rows {
            if row < SIDE / 2 {
                for line in 0..8 {
                    self.upcoming.from(2 * row + line / 4, line % 4 * 16).prefetch();
                }
            }
            let a = unsafe { from_raw_parts(self.a.from(row, 0).first, self.depth) };
            let mut selected = 0_u64;
            for_each_span(
                a.len(),
                V::LANES,
                #[inline(always)]
                |from, to| selected |= V::load(&a[from..to]).nonzero_lanes() << from,
            );
            let mut sums = [V::of(0.0); W];
            if let Some(start) = self.start {
                for j in 0..W {
                    let first = start.from(row, j * V::LANES).first;
                    sums[j] = V::load(unsafe { from_raw_parts(first, length(j)) });
                }
            }
            while selected != 0 {
                let step = selected.trailing_zeros() as usize;
                selected &= selected - 1;
                let factor = V::splat(unsafe { *a.get_unchecked(step) });
                for j in 0..W {
                    let first = unsafe { self.b.as_ptr().add((step * W + j) * V::LANES) };
                    let weights = V::load(unsafe { from_raw_parts(first, V::LANES) });
                    sums[j] = factor.mul_add(weights, sums[j]);
                }
            }
            let out = unsafe { self.c.offset(row as isize * self.c_stride) };
            for j in 0..W {
                sums[j].store(unsafe { from_raw_parts_mut(out.add(j * V::LANES), length(j)) });
            }
        }
    }
}
