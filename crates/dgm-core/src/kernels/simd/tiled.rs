//! The tuned matrix product on one thread.
//!
//! A block of B is packed into panels, each a few vectors wide, that stream from cache. A tile of C,
//! six rows of one panel, stays in registers while elements of A are broadcast from where they lie.
//! Those six rows of A meet every panel of the block before the next six are read.

use std::mem::MaybeUninit;

use ndarray::ArrayViewMut2;

use super::packing::{Ahead, LINE, Strided, pack};
use super::tile::{Panel, Sweep};
use crate::kernels::Gemm;
use crate::kernels::gemm::{COLUMN_UNIT, TILE_ROWS};
use crate::kernels::operand::Operand;
use crate::kernels::vector::Register;
use crate::{Activation, Var};

/// The most rows of B in one packed panel.
const MAX_DEPTH: usize = 400;

pub trait Tiled: Register<f32> {
    /// The width of a tile, in vectors: as many as the registers allow.
    const TILE_VECTORS: usize;

    /// The share of non-zero elements in A below which skipping its zeros is faster.
    const SPARSE_BELOW: f32;

    /// A bit for each lane that is not zero.
    fn nonzero_lanes(self) -> u64;

    /// Runs `work` in a function of its own. Inlined among many others, a loop can lose registers to them.
    fn apart(work: impl FnOnce());
}

/// What a tile does with a vector of A and one of B.
pub trait Arithmetic<V> {
    fn mul_add(a: V, b: V, sum: V) -> V;

    /// Like [`Tiled::apart`], with the instructions that this needs.
    fn apart(work: impl FnOnce());
}

/// Each lane is one `f32`.
pub struct Exact;

impl<V: Tiled> Arithmetic<V> for Exact {
    #[inline(always)]
    fn mul_add(a: V, b: V, sum: V) -> V {
        a.mul_add(b, sum)
    }

    #[inline(always)]
    fn apart(work: impl FnOnce()) {
        V::apart(work);
    }
}

/// Returns the activation that is yet to be applied. A rectifier is applied in the registers.
#[inline(always)]
pub fn multiply<V: Tiled, M: Arithmetic<V>>(
    product: &Gemm<f32>,
    mut c: ArrayViewMut2<f32>,
) -> Activation {
    if let Some(a) =
        product.a.view().filter(|a| product.density < V::SPARSE_BELOW && a.strides()[1] == 1)
    {
        super::sparse::multiply::<V>(a, product, c);
        return product.activation;
    }
    let (rectifier, other) = match product.activation {
        fused @ (Activation::Relu | Activation::LeakyRelu) => (fused, Activation::Identity),
        other => (Activation::Identity, other),
    };
    let ((m, n), k) = (c.dim(), product.b.nrows());
    assert!(product.a.dim() == (m, k) && product.b.ncols() == n);
    assert!(product.bias.is_none_or(|bias| bias.len() == n));
    assert!(n == 1 || c.strides()[1] == 1, "matmul: the rows of the result must be contiguous");
    let (b, mut multiples) = (Strided::of(&product.b), [MaybeUninit::uninit(); MAX_DEPTH]);
    if let Operand::Strided(a) = product.a {
        for (column, offset) in multiples[..k.min(MAX_DEPTH)].iter_mut().enumerate() {
            offset.write(column.wrapping_mul(a.strides()[1] as usize));
        }
    }
    let (c_stride, c) = (c.strides()[0], c.as_mut_ptr());
    let full_width = V::TILE_VECTORS * V::LANES;
    // The spare line keeps the panels from sharing cache sets.
    let room = MAX_DEPTH.min(k) * full_width + LINE;
    let mut scratch = Var::<f32>::scratch([COLUMN_UNIT / full_width, room]);
    let scratch = scratch.values_mut();
    let unused = Panel {
        offsets: std::ptr::null(),
        packed: c,
        source: b,
        c,
        c_stride,
        start: None,
        depth: 0,
        width: 0,
        rows: 0,
        rectifier,
    };

    for first in (0..n).step_by(COLUMN_UNIT) {
        let block = first..n.min(first + COLUMN_UNIT);
        let (live, rows) = (product.live_depth(&block), product.live_rows(&block));
        let passes = live.len().div_ceil(MAX_DEPTH).max(1);
        let pass_depth = live.len().div_ceil(passes).next_multiple_of(V::LANES);
        for pass in 0..passes {
            let pass_top = live.start + pass * pass_depth;
            let rectifier = if pass + 1 == passes { rectifier } else { Activation::Identity };
            let mut panels = [unused; COLUMN_UNIT / LINE];
            let panels = &mut panels[..block.len().div_ceil(full_width)];
            for (index, (panel, packed)) in
                panels.iter_mut().zip(scratch.chunks_exact_mut(room)).enumerate()
            {
                let left = first + index * full_width;
                let columns = left..n.min(left + full_width);
                let (live, rows) = (product.live_depth(&columns), product.live_rows(&columns));
                let (width, padded) = (columns.len(), columns.len().next_multiple_of(V::LANES));
                let top = pass_top.max(live.start).min(k);
                let depth = live.end.min(pass_top + pass_depth).saturating_sub(top);
                let (packed, mut source) = (&mut packed[..depth * padded], b.from(top, left));
                let is_ready = b.column == 1 && width == padded && !product.masks_b();
                if !is_ready {
                    // SAFETY: these rows and columns lie within B.
                    unsafe { pack::<V>(source, depth, width, packed) };
                    product.mask_panel(packed, padded, [top, left]);
                }
                let packed = packed.as_mut_ptr();
                if !is_ready {
                    source = Strided { first: packed, row: padded as isize, column: 1 };
                }
                let c = c.wrapping_add(left);
                let start = if pass > 0 || product.accumulate {
                    Some(Strided { first: c, row: c_stride, column: 1 })
                } else {
                    let repeated =
                        |bias: &[f32]| Strided { first: bias[left..].as_ptr(), row: 0, column: 1 };
                    product.bias.map(repeated)
                };
                let offsets = match product.a {
                    Operand::Strided(_) => {
                        multiples.as_ptr().wrapping_add(top.wrapping_sub(pass_top)).cast()
                    }
                    Operand::Indexed(a) => a.parts().2[top..].as_ptr(),
                };
                *panel = Panel {
                    offsets,
                    packed,
                    source,
                    c,
                    c_stride,
                    start,
                    depth,
                    width,
                    rows,
                    rectifier,
                };
            }
            let upcoming = match pass + 1 < passes {
                true => b.from(pass_top + pass_depth, first),
                false => b.from(live.start, first + COLUMN_UNIT),
            };
            // SAFETY: the panels lie within the views checked above, and are as their fields say.
            unsafe {
                run::<V, M>((product.a, pass_top), panels, rows, Ahead::new(upcoming, pass_depth))
            };
        }
    }
    other
}

/// Computes the first `rows` rows of each panel, whose offsets into a strided `a` count from column `left`. The first few tiles fetch what lies `ahead`.
///
/// # Safety
/// Those rows must lie within A and C.
#[inline(always)]
unsafe fn run<V: Tiled, M: Arithmetic<V>>(
    (a, left): (Operand<f32>, usize),
    panels: &[Panel],
    rows: usize,
    mut ahead: Ahead,
) {
    let vectors = |panel: &Panel| panel.width.div_ceil(V::LANES);
    for panels in panels.chunk_by(|one, next| vectors(one) == vectors(next)) {
        let mut top = 0;
        while top < rows {
            // A last tile of one or two rows would wait on its own results, so it takes a share of the
            // one before.
            let (height, bands) = match rows - top {
                left @ ..=TILE_ROWS => (left, 1),
                7 | 8 => (4, 1),
                _ if top == 0 => (TILE_ROWS, 1),
                left => (TILE_ROWS, (left - 3) / TILE_ROWS),
            };
            let sweep = Sweep { a, left, panels, rows: top..top + height * bands, height };
            unsafe { sweep.run::<V, M>(&mut ahead) };
            top = sweep.rows.end;
        }
    }
}
