//! The tuned matrix product on one thread.
//!
//! A block of B is packed into panels, each a few vectors wide, that stream from cache. A tile of C,
//! six rows of one panel, stays in registers while elements of A are broadcast from where they lie.
//! Those six rows of A meet every panel of the block before the next six are read.

use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
use std::slice::{from_raw_parts, from_raw_parts_mut};

use ndarray::{ArrayView2, ArrayViewMut2};

use crate::kernels::Gemm;
use crate::kernels::gemm::{COLUMN_UNIT, TILE_ROWS};
use crate::kernels::vector::{Register, for_each_span};
use crate::{Activation, Var};

/// The most rows of B in one packed panel.
const MAX_DEPTH: usize = 400;

/// Values in a cache line.
const LINE: usize = 16;

pub trait Tiled: Register<f32> {
    /// The width of a tile, in vectors: as many as the registers allow.
    const TILE_VECTORS: usize;

    /// The share of non-zero elements in A below which skipping its zeros is faster.
    const SPARSE_BELOW: f32;

    /// A bit for each lane that is not zero.
    fn nonzero_lanes(self) -> u64;
}

/// A matrix as the inner loops see it.
#[derive(Clone, Copy)]
pub struct Strided {
    pub first: *const f32,
    pub row: isize,
    pub column: isize,
}

impl Strided {
    #[inline(always)]
    pub fn of(view: &ArrayView2<f32>) -> Self {
        Self { first: view.as_ptr(), row: view.strides()[0], column: view.strides()[1] }
    }

    #[inline(always)]
    pub fn in_memory_order(self) -> Self {
        if self.column == 1 { self } else { Self { row: self.column, column: self.row, ..self } }
    }

    #[inline(always)]
    pub fn prefetch(self) {
        // SAFETY: a prefetch never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(self.first.cast()) };
    }

    #[inline(always)]
    pub fn from(self, row: usize, column: usize) -> Self {
        let offset = row as isize * self.row + column as isize * self.column;
        Self { first: self.first.wrapping_offset(offset), ..self }
    }
}

/// C ← start + A·B for one panel.
#[derive(Clone, Copy)]
struct Panel {
    a: Strided,
    /// The packed panel: contiguous rows of whole vectors.
    packed: *mut f32,
    /// Where the first tile reads B, as contiguous rows. It packs them as it goes, which hides the
    /// cost of that behind its arithmetic.
    source: Strided,
    c: *mut f32,
    c_stride: isize,
    /// Contiguous rows: C itself, or a bias with a row stride of zero.
    start: Option<Strided>,
    depth: usize,
    width: usize,
    /// The rows of C that are not masked.
    rows: usize,
    rectifier: Activation,
}

/// Returns the activation that is yet to be applied. A rectifier is applied in the registers.
#[inline(always)]
pub fn multiply<V: Tiled>(product: &Gemm<f32>, mut c: ArrayViewMut2<f32>) -> Activation {
    if product.density < V::SPARSE_BELOW && product.a.strides()[1] == 1 {
        super::sparse::multiply::<V>(product, c);
        return product.activation;
    }
    let (rectifier, other) = match product.activation {
        fused @ (Activation::Relu | Activation::LeakyRelu) => (fused, Activation::Identity),
        other => (Activation::Identity, other),
    };
    let ((m, n), k) = (c.dim(), product.a.ncols());
    assert!(product.a.nrows() == m && product.b.dim() == (k, n));
    assert!(product.bias.is_none_or(|bias| bias.len() == n));
    assert!(n == 1 || c.strides()[1] == 1, "matmul: the rows of the result must be contiguous");
    let (a, b) = (Strided::of(&product.a), Strided::of(&product.b));
    let (c_stride, c) = (c.strides()[0], c.as_mut_ptr());
    let full_width = V::TILE_VECTORS * V::LANES;
    // The spare line keeps the panels from sharing cache sets.
    let room = MAX_DEPTH.min(k) * full_width + LINE;
    let mut scratch = Var::<f32>::scratch([COLUMN_UNIT / full_width, room]);
    let scratch = scratch.values_mut();
    let unused = Panel {
        a,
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
                let a = a.from(0, top);
                *panel =
                    Panel { a, packed, source, c, c_stride, start, depth, width, rows, rectifier };
            }
            let upcoming = match pass + 1 < passes {
                true => b.from(pass_top + pass_depth, first),
                false => b.from(live.start, first + COLUMN_UNIT),
            };
            // SAFETY: the panels lie within the views checked above, and are as their fields say.
            unsafe { run::<V>(panels, rows, upcoming) };
        }
    }
    other
}

/// Computes the first `rows` rows of each panel. The first few tiles each fetch a strip of
/// `upcoming`, the next block of B, which need not be readable.
///
/// # Safety
/// Those rows must lie within A and C.
#[inline(always)]
unsafe fn run<V: Tiled>(panels: &[Panel], rows: usize, upcoming: Strided) {
    let (mut top, mut fetched) = (0, 0);
    while top < rows {
        // A last tile of one or two rows would wait on its own results, so it takes a share of the
        // one before.
        let height = match rows - top {
            left @ ..=TILE_ROWS => left,
            7 | 8 => 4,
            _ => TILE_ROWS,
        };
        for panel in panels {
            if top >= panel.rows {
                continue;
            }
            let strip = (fetched < COLUMN_UNIT).then(|| upcoming.from(0, fetched));
            fetched += LINE;
            unsafe {
                match panel.width.div_ceil(V::LANES) {
                    1 => panel.tile_of::<V, 1>(height, top, strip),
                    2 => panel.tile_of::<V, 2>(height, top, strip),
                    3 if V::TILE_VECTORS > 2 => panel.tile_of::<V, 3>(height, top, strip),
                    4 if V::TILE_VECTORS > 2 => panel.tile_of::<V, 4>(height, top, strip),
                    _ => unreachable!("a panel is at most a tile wide"),
                }
            }
        }
        top += height;
    }
}

/// Copies `[depth, width]` values of `b` into contiguous rows, padded to whole vectors with zeros.
///
/// # Safety
/// Those values must be readable.
#[inline(always)]
pub unsafe fn pack<V: Tiled>(b: Strided, depth: usize, width: usize, packed: &mut [f32]) {
    let padded = width.next_multiple_of(V::LANES);
    assert!(packed.len() == depth * padded);
    if b.column == 1 || width == 1 {
        for (row, out) in packed.chunks_exact_mut(padded).enumerate() {
            let (from, out) = (b.from(row, 0).first, out.as_mut_ptr());
            for_each_span(
                width,
                V::LANES,
                #[inline(always)]
                |start, end| {
                    let values = V::load(unsafe { from_raw_parts(from.add(start), end - start) });
                    values.store(unsafe { from_raw_parts_mut(out.add(start), V::LANES) });
                },
            );
        }
    } else if b.row == 1 {
        for_each_span(
            width,
            V::LANES,
            #[inline(always)]
            |left, right| {
                for_each_span(
                    depth,
                    V::LANES,
                    #[inline(always)]
                    |top, bottom| {
                        let out = packed[top * padded + left..].as_mut_ptr();
                        let b = b.from(top, left);
                        V::transpose(
                            #[inline(always)]
                            |column| match column < right - left {
                                true => V::load(unsafe {
                                    from_raw_parts(b.from(0, column).first, bottom - top)
                                }),
                                false => V::of(0.0),
                            },
                            #[inline(always)]
                            |row, vector| {
                                if row < bottom - top {
                                    vector.store(unsafe {
                                        from_raw_parts_mut(out.add(row * padded), V::LANES)
                                    });
                                }
                            },
                        );
                    },
                );
            },
        );
    } else {
        for (row, out) in packed.chunks_exact_mut(padded).enumerate() {
            for (column, out) in out.iter_mut().enumerate() {
                *out = if column < width { unsafe { *b.from(row, column).first } } else { 0.0 };
            }
        }
    }
}

impl Panel {
    /// # Safety
    /// As for `tile`.
    #[inline(always)]
    unsafe fn tile_of<V: Tiled, const W: usize>(
        &self,
        height: usize,
        top: usize,
        strip: Option<Strided>,
    ) {
        unsafe {
            match height {
                1 => self.tile::<V, 1, W>(top, strip),
                2 => self.tile::<V, 2, W>(top, strip),
                3 => self.tile::<V, 3, W>(top, strip),
                4 => self.tile::<V, 4, W>(top, strip),
                5 => self.tile::<V, 5, W>(top, strip),
                _ => self.tile::<V, TILE_ROWS, W>(top, strip),
            }
        }
    }

    /// # Safety
    /// The `H` rows from `top` must lie within A and C, and the panel must be `W` vectors wide.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)] // Indexed loops over constants unroll into registers.
    unsafe fn tile<V: Tiled, const H: usize, const W: usize>(
        &self,
        top: usize,
        strip: Option<Strided>,
    ) {
        let last = self.width - (W - 1) * V::LANES;
        let mut sums = [[V::of(0.0); W]; H];
        if let Some(start) = self.start {
            for i in 0..H {
                for j in 0..W {
                    let len = if j + 1 < W { V::LANES } else { last };
                    sums[i][j] = V::load(unsafe {
                        from_raw_parts(start.from(top + i, j * V::LANES).first, len)
                    });
                }
            }
        }
        for i in 0..H {
            for j in 0..(W * V::LANES).div_ceil(LINE) {
                Strided { first: self.c, row: self.c_stride, column: 1 }
                    .from(top + H + i, j * LINE)
                    .prefetch();
            }
        }
        // One row of B, at `$b`, against one column of A, whose element i is at `$a`.
        macro_rules! step {
            ($b:expr, |$i:ident| $a:expr) => {{
                let mut row = [V::of(0.0); W];
                for j in 0..W {
                    row[j] = V::load(unsafe { from_raw_parts($b.add(j * V::LANES), V::LANES) });
                }
                for $i in 0..H {
                    let factor = V::splat(unsafe { *$a });
                    for j in 0..W {
                        sums[$i][j] = factor.mul_add(row[j], sums[$i][j]);
                    }
                }
                row
            }};
        }
        let (Panel { packed, depth, .. }, a) = (*self, self.a.from(top, 0));
        let (width, mut done) = (W * V::LANES, 0);
        let packed = |step: usize| packed.wrapping_add(step * width);
        // With a stride of 1 along either axis of A, every address is a register plus a constant.
        macro_rules! in_fours {
            (|$i:ident, $step:ident| $a:expr) => {
                for four in 0..depth / 4 {
                    for within in 0..4 {
                        let $step = 4 * four + within;
                        step!(packed($step), |$i| $a);
                    }
                }
                done = depth / 4 * 4;
            };
        }
        if top == 0 || strip.is_some() {
            let b = if top == 0 {
                self.source
            } else {
                Strided { first: self.packed, row: width as isize, column: 1 }
            };
            // If no other tile will read the packed rows, they all go to one place.
            let (strip, spacing) = (strip.unwrap_or(b), usize::from(self.rows > H));
            while done < depth {
                // Each `LINE` steps fetch a square of the strip, one cache line a step.
                let mut ahead = strip.from(done, 0).in_memory_order();
                for step in done..depth.min(done + LINE) {
                    ahead.prefetch();
                    ahead = ahead.from(1, 0);
                    let row = step!(b.from(step, 0).first, |i| a.from(i, step).first);
                    for j in 0..W {
                        row[j].store(unsafe {
                            from_raw_parts_mut(packed(step * spacing).add(j * V::LANES), V::LANES)
                        });
                    }
                }
                done += LINE;
            }
        } else if a.column == 1 {
            in_fours!(|i, step| a.from(i, 0).first.add(step));
        } else if a.row == 1 {
            in_fours!(|i, step| a.from(0, step).first.add(i));
        }
        for step in done..depth {
            step!(packed(step), |i| a.from(i, step).first);
        }
        macro_rules! each_sum {
            ($x:ident => $value:expr) => {
                for i in 0..H {
                    for j in 0..W {
                        let $x = sums[i][j];
                        sums[i][j] = $value;
                    }
                }
            };
        }
        match self.rectifier {
            Activation::Relu => each_sum!(x => x.at_least(V::of(0.0))),
            Activation::LeakyRelu => each_sum!(x => x.at_least(x * V::of(Activation::LEAK))),
            _ => {}
        }
        for i in 0..H {
            let out = unsafe { self.c.offset((top + i) as isize * self.c_stride) };
            for j in 0..W {
                let len = if j + 1 < W { V::LANES } else { last };
                sums[i][j].store(unsafe { from_raw_parts_mut(out.add(j * V::LANES), len) });
            }
        }
    }
}
