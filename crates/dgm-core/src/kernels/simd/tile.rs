//! The inner loop of the tuned product: a tile of C, which stays in registers.

#![allow(clippy::needless_range_loop)] // Indexed loops over constants unroll into registers.

use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::native::prefetch;
use super::packing::{Ahead, LINE, Strided};
use super::tiled::{Arithmetic, Tiled};
use crate::Activation;
use crate::kernels::gemm::TILE_ROWS;
use crate::kernels::operand::Operand;

/// C ← start + A·B for one panel of B, which is a few vectors wide.
#[derive(Clone, Copy)]
pub struct Panel {
    /// For each row of the panel, where the matching element of a row of A lies.
    pub offsets: *const usize,
    /// The packed panel: contiguous rows of whole vectors.
    pub packed: *mut f32,
    /// Where the first tile reads B, as contiguous rows. It packs them as it goes, which hides the
    /// cost of that behind its arithmetic.
    pub source: Strided,
    pub c: *mut f32,
    pub c_stride: isize,
    /// Contiguous rows: C itself, or a bias with a row stride of zero.
    pub start: Option<Strided>,
    pub depth: usize,
    pub width: usize,
    /// The rows of C that are not masked.
    pub rows: usize,
    pub rectifier: Activation,
}

/// Some panels that are equally many vectors wide, against bands of equally many rows of A.
pub struct Sweep<'a, 'p> {
    pub a: Operand<'a, f32>,
    /// The column from which offsets into a strided A count.
    pub left: usize,
    pub panels: &'p [Panel],
    pub rows: Range<usize>,
    pub height: usize,
}

impl Sweep<'_, '_> {
    /// Computes its tiles, the first few of which fetch what lies `ahead`.
    ///
    /// # Safety
    /// The rows must lie within A and C. The band at row 0 must come first, and alone.
    #[inline(always)]
    pub unsafe fn run<V: Tiled, M: Arithmetic<V>>(&self, ahead: &mut Ahead) {
        macro_rules! tiles {
            ($vectors:literal) => {
                match self.height {
                    1 => tiles!(1, $vectors),
                    2 => tiles!(2, $vectors),
                    3 => tiles!(3, $vectors),
                    4 => tiles!(4, $vectors),
                    5 => tiles!(5, $vectors),
                    _ => tiles!(TILE_ROWS, $vectors),
                }
            };
            ($height:tt, $vectors:literal) => {
                match self.rows.start {
                    0 => tiles!($height, $vectors, true),
                    _ => tiles!($height, $vectors, false),
                }
            };
            ($height:tt, $vectors:literal, $packs:literal) => {
                M::apart(
                    #[inline(always)]
                    || unsafe { self.tiles::<V, M, $height, $vectors, $packs>(ahead) },
                )
            };
        }
        match self.panels[0].width.div_ceil(V::LANES) {
            4 if V::TILE_VECTORS > 2 => tiles!(4),
            3 if V::TILE_VECTORS > 2 => tiles!(3),
            2 => tiles!(2),
            1 => tiles!(1),
            _ => unreachable!("a panel is at most a tile wide"),
        }
    }

    #[inline(always)]
    unsafe fn tiles<
        V: Tiled,
        M: Arithmetic<V>,
        const H: usize,
        const W: usize,
        const PACKS: bool,
    >(
        &self,
        ahead: &mut Ahead,
    ) {
        for top in self.rows.clone().step_by(H) {
            let mut band = [std::ptr::null(); H];
            for i in 0..H {
                band[i] = match &self.a {
                    Operand::Strided(a) => Strided::of(a).from(top + i, self.left).first,
                    Operand::Indexed(a) => a.parts().0.as_ptr().wrapping_add(a.parts().1[top + i]),
                };
            }
            for panel in self.panels.iter().filter(|panel| top < panel.rows) {
                unsafe { panel.tile::<V, M, H, W, PACKS>(top, band, ahead) };
            }
        }
    }
}

impl Panel {
    /// # Safety
    /// The `H` rows from `top`, which begin at `a`, must lie within A and C, and the panel must be `W` vectors wide.
    #[inline(always)]
    unsafe fn tile<
        V: Tiled,
        M: Arithmetic<V>,
        const H: usize,
        const W: usize,
        const PACKS: bool,
    >(
        &self,
        top: usize,
        a: [*const f32; H],
        ahead: &mut Ahead,
    ) {
        let Self { offsets, packed, depth, c_stride, .. } = *self;
        let width = W * V::LANES;
        let c = self.c.wrapping_offset(top as isize * c_stride);
        // Calls `$body` with the length of each vector of the tile, which for a whole one is known to the compiler.
        macro_rules! each_vector {
            (|$i:ident, $j:ident, $len:ident| $body:expr) => {
                if self.width == width {
                    each_vector!(V::LANES, |$i, $j, $len| $body)
                } else {
                    each_vector!(self.width % V::LANES, |$i, $j, $len| $body)
                }
            };
            ($last:expr, |$i:ident, $j:ident, $len:ident| $body:expr) => {
                for $i in 0..H {
                    for $j in 0..W {
                        let $len = if $j + 1 < W { V::LANES } else { $last };
                        $body;
                    }
                }
            };
        }
        let mut sums = [[V::of(0.0); W]; H];
        if let Some(start) = self.start {
            let start = Strided { column: 1, ..start }.from(top, 0);
            each_vector!(|i, j, len| {
                sums[i][j] =
                    V::load(unsafe { from_raw_parts(start.from(i, j * V::LANES).first, len) })
            });
        }
        for i in 0..H {
            for j in 0..width.div_ceil(LINE) {
                prefetch(c.wrapping_offset((H + i) as isize * c_stride).wrapping_add(j * LINE));
            }
        }
        let (mut from, mut to) = (if PACKS { self.source.first } else { packed }, packed);
        let from_stride = if PACKS { self.source.row } else { width as isize };
        // If no other tile will read the packed rows, they all go to one place.
        let to_stride = width * usize::from(self.rows > H);
        // The next row of B against column `$step` of A.
        macro_rules! step {
            ($step:expr) => {{
                let (offset, mut row) = (unsafe { *offsets.add($step) }, [V::of(0.0); W]);
                for j in 0..W {
                    row[j] = V::load(unsafe { from_raw_parts(from.add(j * V::LANES), V::LANES) });
                }
                for i in 0..H {
                    let factor = V::splat(unsafe { *a[i].wrapping_add(offset) });
                    for j in 0..W {
                        sums[i][j] = M::mul_add(factor, row[j], sums[i][j]);
                    }
                }
                for j in 0..W * usize::from(PACKS) {
                    row[j].store(unsafe { from_raw_parts_mut(to.add(j * V::LANES), V::LANES) });
                }
                (from, to) = (from.wrapping_offset(from_stride), to.wrapping_add(to_stride));
            }};
        }
        // Unrolled, the stores of packing would have the compiler spill the sums.
        let fours = if PACKS { 0 } else { depth / 4 };
        if PACKS || ahead.is_fetched() {
            for four in 0..fours {
                unrolled!(step, 4, step!(4 * four + step), 0 1 2 3);
            }
        } else {
            let lines = ahead.take(width.div_ceil(LINE));
            for four in 0..fours {
                (0..width.div_ceil(LINE)).for_each(|share| lines.fetch(share, four));
                unrolled!(step, 4, step!(4 * four + step), 0 1 2 3);
            }
        }
        for step in 4 * fours..depth {
            step!(step);
        }
        match self.rectifier {
            Activation::Relu => {
                each_vector!(0, |i, j, _len| sums[i][j] = sums[i][j].at_least(V::of(0.0)))
            }
            Activation::LeakyRelu => each_vector!(0, |i, j, _len| {
                sums[i][j] = sums[i][j].at_least(sums[i][j] * V::of(Activation::LEAK))
            }),
            _ => {}
        }
        each_vector!(|i, j, len| {
            let out = c.wrapping_offset(i as isize * c_stride).wrapping_add(j * V::LANES);
            sums[i][j].store(unsafe { from_raw_parts_mut(out, len) })
        });
    }
}
