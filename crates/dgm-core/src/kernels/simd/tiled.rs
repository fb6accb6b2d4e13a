//! The tuned matrix product on one thread.
//!
//! A panel of B, a few vectors wide, is packed so that it streams from cache. A tile of C, six rows
//! of that panel, stays in registers while elements of A are broadcast from where they lie.

use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use ndarray::{ArrayView2, ArrayViewMut2};

use crate::Var;
use crate::kernels::Gemm;
use crate::kernels::gemm::TILE_ROWS;
use crate::kernels::vector::{Vector, for_each_span};

/// The most rows of B in one packed panel.
const MAX_DEPTH: usize = 400;

/// Values in a cache line.
const LINE: usize = 16;

pub trait Tiled: Vector<f32> {
    /// The width of a tile, in vectors: as many as the registers allow.
    const TILE_VECTORS: usize;

    /// The share of non-zero elements in A below which skipping its zeros is faster.
    const SPARSE_BELOW: f32;

    /// A bit for each lane that is not zero.
    fn nonzero_lanes(self) -> u64;

    /// `[a0, b0, a1, b1, …]`, in two halves.
    fn interleave(self, other: Self) -> (Self, Self);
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
    /// Its rows are contiguous, and readable to the end of their last vector.
    b: Strided,
    c: *mut f32,
    c_stride: isize,
    /// Contiguous rows: C itself, or a bias with a row stride of zero.
    start: Option<Strided>,
    /// What the next panel will be packed from, as rows of memory, and whether those are its
    /// columns. Each of the first tiles fetches a share while it computes. It need not be readable.
    upcoming: Strided,
    transposed: bool,
    depth: usize,
    width: usize,
}

#[inline(always)]
pub fn multiply<V: Tiled>(product: &Gemm<f32>, mut c: ArrayViewMut2<f32>) {
    if product.density < V::SPARSE_BELOW && product.a.strides()[1] == 1 {
        return super::sparse::multiply::<V>(product, c);
    }
    let ((m, n), k) = (c.dim(), product.a.ncols());
    assert!(product.a.nrows() == m && product.b.dim() == (k, n));
    assert!(product.bias.is_none_or(|bias| bias.len() == n));
    assert!(n == 1 || c.strides()[1] == 1, "matmul: the rows of the result must be contiguous");
    let (a, b) = (Strided::of(&product.a), Strided::of(&product.b));
    let (c_stride, c) = (c.strides()[0], c.as_mut_ptr());
    let full_width = V::TILE_VECTORS * V::LANES;
    let mut scratch = Var::<f32>::scratch([MAX_DEPTH.min(k), full_width]);
    let scratch = scratch.values_mut();

    for left in (0..n).step_by(full_width) {
        let columns = left..n.min(left + full_width);
        let (live, rows) = (product.live_depth(&columns), product.live_rows(&columns));
        let (width, padded) = (columns.len(), columns.len().next_multiple_of(V::LANES));
        let passes = live.len().div_ceil(MAX_DEPTH).max(1);
        let pass_depth = live.len().div_ceil(passes).next_multiple_of(V::LANES);
        let c = c.wrapping_add(left);
        for pass in 0..passes {
            let top = live.start + pass * pass_depth;
            let depth = pass_depth.min(live.end.saturating_sub(top));
            let next = if pass + 1 < passes {
                b.from(top + depth, left)
            } else {
                b.from(live.start, left + full_width)
            };
            let (transposed, upcoming) = (b.column != 1, next.in_memory_order());
            let in_place = b.column == 1
                && width == padded
                && !product.masks_b()
                && (rows <= TILE_ROWS || b.row == width as isize);
            let b = if in_place {
                b.from(top, left)
            } else {
                let packed = &mut scratch[..depth * padded];
                // SAFETY: these rows and columns lie within B.
                unsafe { pack::<V>(b.from(top, left), depth, width, packed) };
                product.mask_panel(packed, padded, [top, left]);
                Strided { first: packed.as_ptr(), row: padded as isize, column: 1 }
            };
            let start = if pass > 0 || product.accumulate {
                Some(Strided { first: c, row: c_stride, column: 1 })
            } else {
                product.bias.map(|bias| Strided { first: bias[left..].as_ptr(), row: 0, column: 1 })
            };
            let panel = Panel {
                a: a.from(0, top),
                b,
                c,
                c_stride,
                start,
                upcoming,
                transposed,
                depth,
                width,
            };
            // SAFETY: the panel lies within the views checked above, and `b` is as its field says.
            unsafe {
                match padded / V::LANES {
                    1 => panel.run::<V, 1>(0..rows),
                    2 => panel.run::<V, 2>(0..rows),
                    3 if V::TILE_VECTORS > 2 => panel.run::<V, 3>(0..rows),
                    4 if V::TILE_VECTORS > 2 => panel.run::<V, 4>(0..rows),
                    _ => unreachable!("a panel is at most a tile wide"),
                }
            }
        }
    }
}

/// Copies `[depth, width]` values of `b` into contiguous rows, padded to whole vectors with zeros.
///
/// # Safety
/// Those values must be readable.
#[inline(always)]
pub unsafe fn pack<V: Tiled>(b: Strided, depth: usize, width: usize, packed: &mut [f32]) {
    let padded = width.next_multiple_of(V::LANES);
    if b.column == 1 || width == 1 {
        for (row, out) in packed.chunks_exact_mut(padded).enumerate() {
            let row = unsafe { from_raw_parts(b.from(row, 0).first, width) };
            for_each_span(
                width,
                V::LANES,
                #[inline(always)]
                |start, end| {
                    V::load(&row[start..end]).store(&mut out[start..start + V::LANES]);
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
                        let out = &mut packed[top * padded + left..];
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
                                    vector.store(&mut out[row * padded..][..V::LANES]);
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
    /// `rows` must lie within A and C, and the panel must be `W` vectors wide.
    #[inline(always)]
    unsafe fn run<V: Tiled, const W: usize>(self, rows: Range<usize>) {
        let mut row = rows.start;
        while row < rows.end {
            // A last tile of one or two rows would wait on its own results, so it takes a share of
            // the one before.
            let height = match rows.end - row {
                left @ ..=TILE_ROWS => left,
                7 | 8 => 4,
                _ => TILE_ROWS,
            };
            unsafe {
                match height {
                    1 => self.tile::<V, 1, W>(row),
                    2 => self.tile::<V, 2, W>(row),
                    3 => self.tile::<V, 3, W>(row),
                    4 => self.tile::<V, 4, W>(row),
                    5 => self.tile::<V, 5, W>(row),
                    _ => self.tile::<V, TILE_ROWS, W>(row),
                }
            }
            row += height;
        }
    }

    /// # Safety
    /// As for `run`, with the `H` rows from `top`.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)] // Indexed loops over constants unroll into registers.
    unsafe fn tile<V: Tiled, const H: usize, const W: usize>(self, top: usize) {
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
        let (mut a, mut b) = (self.a.from(top, 0), self.b);
        for i in 0..H {
            for j in 0..(W * V::LANES).div_ceil(LINE) {
                Strided { first: self.c, row: self.c_stride, column: 1 }
                    .from(top + H + i, j * LINE)
                    .prefetch();
            }
        }
        macro_rules! step {
            () => {
                let mut row = [V::of(0.0); W];
                for j in 0..W {
                    row[j] =
                        V::load(unsafe { from_raw_parts(b.first.add(j * V::LANES), V::LANES) });
                }
                for i in 0..H {
                    let factor = V::splat(unsafe { *a.from(i, 0).first });
                    for j in 0..W {
                        sums[i][j] = factor.mul_add(row[j], sums[i][j]);
                    }
                }
                (a, b) = (a.from(0, 1), b.from(1, 0));
            };
        }
        let share = LINE * (top / TILE_ROWS);
        if share < V::TILE_VECTORS * V::LANES {
            // Each `LINE` steps fetch a square of the next panel, one cache line a step.
            let (upcoming, next_square) = match self.transposed {
                true => (self.upcoming.from(share, 0), LINE as isize),
                false => (self.upcoming.from(0, share), LINE as isize * self.upcoming.row),
            };
            for step in 0..self.depth {
                let first = upcoming.first.wrapping_offset((step / LINE) as isize * next_square);
                Strided { first, ..upcoming }.from(step % LINE, 0).prefetch();
                step!();
            }
        } else {
            for _ in 0..self.depth {
                step!();
            }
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
