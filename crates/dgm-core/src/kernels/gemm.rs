//! Matrix products: what to compute, and how it divides among threads.

use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use super::operand::{Indexed, Operand};
use super::{AutoregressiveMask, Precision};
use crate::{Activation, Real, Var, parallel, work};

/// A product is split until its parts have at most this many multiply-adds.
pub(crate) const GRAIN: usize = 3 << 19;
/// Columns are split at multiples of a packed block, and rows at multiples of the tile height.
pub(super) const COLUMN_UNIT: usize = 64;
pub(super) const TILE_ROWS: usize = 6;
/// Each part packs its own copy of `b`, which is worth it only for this many rows or more.
const MIN_ROWS: usize = 256;
/// So many will do in a part that is still long, once its columns can be divided no further.
const FEW_ROWS: usize = 60;

/// A transposed `a` deeper than this is copied first, as its strides would defeat the cache.
const MAX_STRIDED_DEPTH: usize = 96;
/// So is one with no more than this share of non-zero elements, so that its zeros can be skipped.
const MAX_STRIDED_DENSITY: f32 = 0.3;
/// A copy has at most this many values, or else is left to the parts.
const MAX_COPIED: usize = 1 << 20;
/// It is made in bands of so many rows.
const COPIED_ROWS: usize = 32;
/// Masked results are set to zero in parts of about this many.
const CLEARED: usize = 1 << 16;
/// A product is examined for zeros if it is at least this large along each of m, k and n.
const MIN_SPARSE: [usize; 3] = [16, 48, 48];
/// Rounding the factors to bfloat16 pays if each of m, k and n is at least this.
const MIN_ROUNDED: usize = 48;

/// Which matrix of a product C = A·B is masked. Masked entries are never read, and come out zero.
#[derive(Clone, Copy, Debug)]
pub enum Masked<'a> {
    /// B has the mask's shape.
    B(&'a AutoregressiveMask),
    /// B has the transpose of the mask's shape.
    BTransposed(&'a AutoregressiveMask),
    /// C has the mask's shape.
    C(&'a AutoregressiveMask),
}

/// The product C = activation(A·B + bias), on `ndarray` views of any strides.
///
/// ```
/// use dgm_core::{kernels::Gemm, ndarray::{Array2, array}};
///
/// let (a, mut c) = (array![[1.0_f32, 2.0], [3.0, 4.0]], Array2::zeros((2, 2)));
/// Gemm::new(a.view(), a.t()).bias(&[0.5, 0.0][..]).write(c.view_mut());
/// assert_eq!(c, array![[5.5, 11.0], [11.5, 25.0]]);
/// ```
#[derive(Clone, Copy)]
pub struct Gemm<'a, T> {
    pub(super) a: Operand<'a, T>,
    pub(super) b: ArrayView2<'a, T>,
    pub(super) bias: Option<&'a [T]>,
    pub(super) accumulate: bool,
    /// An estimate of the share of A that is not zero. It affects the speed, never the result.
    pub(super) density: f32,
    is_dense: bool,
    /// Whether the factors may be rounded to bfloat16.
    pub(super) is_rounded: bool,
    pub(super) activation: Activation,
    mask: Option<Masked<'a>>,
    /// Where this part's first row and column lie in the whole product.
    origin: [usize; 2],
}

impl<'a, T: Real> Gemm<'a, T> {
    /// A·B, for A of shape `[m, k]` and B of shape `[k, n]`.
    pub fn new<'x: 'a, 'y: 'a>(a: ArrayView2<'x, T>, b: ArrayView2<'y, T>) -> Self {
        Self::of(Operand::Strided(a.reborrow()), b.reborrow())
    }

    /// A·B, where A is never formed.
    pub(crate) fn indexed<'y: 'a>(a: Indexed<'a, T>, b: ArrayView2<'y, T>) -> Self {
        Self::of(Operand::Indexed(a), b.reborrow())
    }

    fn of(a: Operand<'a, T>, b: ArrayView2<'a, T>) -> Self {
        let ((m, k), activation) = (a.dim(), Activation::Identity);
        assert!(k == b.nrows(), "matmul: shapes [{m}, {k}] and {:?}", b.shape());
        Self {
            a,
            b,
            bias: None,
            accumulate: false,
            density: 1.0,
            is_dense: false,
            is_rounded: false,
            activation,
            mask: None,
            origin: [0, 0],
        }
    }

    /// Adds `bias`, of length n, to every row.
    pub fn bias(self, bias: impl Into<Option<&'a [T]>>) -> Self {
        Self { bias: bias.into(), ..self }
    }

    /// Applies `activation` to each part of the result while it is in cache.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Spends no time on looking for zeros in A, and never rounds the factors.
    pub(crate) fn dense(self) -> Self {
        Self { is_dense: true, ..self }
    }

    /// Skips the entries that `mask` hides.
    pub fn masked(self, mask: impl Into<Option<Masked<'a>>>) -> Self {
        Self { mask: mask.into(), ..self }
    }

    /// Writes the result over `c`, of shape `[m, n]`, whose rows must be contiguous.
    pub fn write(self, mut c: ArrayViewMut2<T>) {
        let ((m, k), n) = (self.a.dim(), self.b.ncols());
        assert!(c.dim() == (m, n), "matmul: a result of [{m}, {n}] into {:?}", c.shape());
        assert!(self.bias.is_none_or(|bias| bias.len() == n), "matmul: the bias is not [{n}]");
        let mask_fits = self.mask.is_none_or(|mask| match mask {
            Masked::B(stairs) => stairs.shape() == [k, n],
            Masked::BTransposed(stairs) => stairs.shape() == [n, k],
            Masked::C(stairs) => stairs.shape() == [m, n],
        });
        assert!(mask_fits, "matmul: the mask does not fit [{m}, {k}] by [{k}, {n}]");
        if !c.is_empty() && !self.write_single_row(c.view_mut()) {
            let is_rounded = self.suits_rounding();
            let density = if is_rounded { 1.0 } else { self.estimate_density() };
            Self { density, is_rounded, ..self }.divide(c.view_mut());
            self.clear_masked(c);
        }
    }

    /// Returns whether the product is one that needs no packing and no threads.
    fn write_single_row(&self, mut c: ArrayViewMut2<T>) -> bool {
        let first_reader = match self.mask {
            None => None,
            Some(Masked::B(stairs)) => Some(stairs.first_reader()),
            Some(_) => return false,
        };
        let (1, 1..=GRAIN) = (c.nrows(), self.b.len()) else { return false };
        let Some(b) = self.b.as_slice() else { return false };
        let in_place = self.a.view().and_then(|a| a.to_slice());
        let copy = in_place.is_none().then(|| self.a.to_var());
        let a = in_place.or(copy.as_ref().map(Var::values)).expect("the row or its copy");
        let out = c.as_slice_mut().expect("a contiguous row");
        match self.bias {
            Some(bias) => out.copy_from_slice(bias),
            None if self.accumulate => {}
            None => out.fill(T::zero()),
        }
        self.count_work(out.len());
        T::kernels().add_row_product(a, b, first_reader, out);
        T::kernels().activate(self.activation, c);
        true
    }

    fn suits_rounding(&self) -> bool {
        let suits = |factor: ArrayView2<T>| {
            factor.strides().contains(&1) && factor.shape().iter().all(|&size| size >= MIN_ROUNDED)
        };
        Precision::current() == Precision::Bf16
            && Precision::Bf16.is_available()
            && !self.is_dense
            && self.mask.is_none()
            && self.a.view().is_some_and(suits)
            && suits(self.b)
    }

    /// The same product, of factors that stand for its own.
    pub(super) fn with_factors<'b>(&self, a: Operand<'b, T>, b: ArrayView2<'b, T>) -> Gemm<'b, T>
    where
        'a: 'b,
    {
        let Self {
            bias, accumulate, density, is_dense, is_rounded, activation, mask, origin, ..
        } = *self;
        Gemm { a, b, bias, accumulate, density, is_dense, is_rounded, activation, mask, origin }
    }

    fn estimate_density(&self) -> f32 {
        const PROBES: usize = 64;
        let ((m, k), [least_m, least_k, least_n]) = (self.a.dim(), MIN_SPARSE);
        if self.is_dense
            || self.mask.is_some()
            || m < least_m
            || k < least_k
            || self.b.ncols() < least_n
        {
            return 1.0;
        }
        let Some(a) = self.a.view() else { return 1.0 };
        // A lattice that meets rows and columns evenly, and follows no image's lines.
        let probe = |i: &usize| a[[i * m / PROBES, (i * 27 % PROBES * k + i * 7) / PROBES % k]];
        (0..PROBES).filter(|i| probe(i) != T::zero()).count() as f32 / PROBES as f32
    }

    /// Like [`write`](Self::write), with what `c` holds in place of the bias.
    pub fn add_to(self, c: ArrayViewMut2<T>) {
        assert!(self.bias.is_none(), "matmul: a product that accumulates takes no bias");
        Self { accumulate: true, ..self }.write(c);
    }

    /// Halves the result until the parts are small. The sum over k is never split, so each element
    /// is added up in one order.
    fn divide(self, mut c: ArrayViewMut2<T>) {
        let ((m, n), k) = (c.dim(), self.b.nrows());
        let large = m * n * k > GRAIN;
        let transposed = self.a.view().filter(|a| a.strides()[0] == 1 && a.strides()[1] != 1);
        let strided =
            transposed.filter(|_| k > MAX_STRIDED_DEPTH || self.density <= MAX_STRIDED_DENSITY);
        let tall = m >= 2 * MIN_ROWS && (m > 4 * n || strided.is_some() && m * k > MAX_COPIED);
        let is_long = n <= COLUMN_UNIT && m >= 2 * FEW_ROWS && m * n * k > 2 * GRAIN;
        if large && tall || is_long {
            let at = (m / 2).next_multiple_of(TILE_ROWS);
            let ([a0, a1], (mut c0, mut c1)) = (self.a.split_rows(at), c.split_at(Axis(0), at));
            let upper = Self { a: a0, ..self };
            let lower = Self { a: a1, origin: [self.origin[0] + at, self.origin[1]], ..self };
            parallel::join(&mut || upper.divide(c0.view_mut()), &mut || {
                lower.divide(c1.view_mut())
            });
        } else if let Some(a) =
            strided.filter(|_| large && n > 2 * COLUMN_UNIT && m * k <= MAX_COPIED)
        {
            let band = COPIED_ROWS * k;
            let a = Var::filled_in_pieces([m, k], [band, band], |first, out| {
                let rows = first * COPIED_ROWS..first * COPIED_ROWS + out.len() / k;
                T::kernels().compact(a.slice_axis(Axis(0), rows.into()), out);
            });
            self.with_factors(Operand::Strided(a.matrix()), self.b.reborrow()).divide(c);
        } else if large && n > COLUMN_UNIT {
            let at = ((n + COLUMN_UNIT) / (2 * COLUMN_UNIT)) * COLUMN_UNIT;
            let ((b0, b1), (mut c0, mut c1)) =
                (self.b.split_at(Axis(1), at), c.split_at(Axis(1), at));
            let left = Self { b: b0, bias: self.bias.map(|bias| &bias[..at]), ..self };
            let origin = [self.origin[0], self.origin[1] + at];
            let right = Self { b: b1, bias: self.bias.map(|bias| &bias[at..]), origin, ..self };
            parallel::join(&mut || left.divide(c0.view_mut()), &mut || right.divide(c1.view_mut()));
        } else {
            self.count_work(c.len());
            T::kernels().multiply(&self, c.view_mut());
        }
    }

    /// Each of B's values is fetched and packed, however few rows it meets.
    fn count_work(&self, results: usize) {
        let dense = results * (self.b.nrows() + work::ELEMENT) + self.b.len() * work::ELEMENT;
        work::count(work::ARRAY + if self.mask.is_some() { dense * 2 / 3 } else { dense });
    }

    fn clear_masked(&self, mut c: ArrayViewMut2<T>) {
        let Some(Masked::C(stairs)) = self.mask else { return };
        let rows = CLEARED.div_ceil(c.ncols());
        let parts = c.axis_chunks_iter_mut(Axis(0), rows).zip(stairs.first_reader().chunks(rows));
        parallel::for_each(parts, &|(mut part, first_reader)| {
            for (row, &first) in part.outer_iter_mut().zip(first_reader) {
                row.into_slice().expect("contiguous rows")[..first].fill(T::zero());
            }
        });
    }

    pub(super) fn masks_b(&self) -> bool {
        matches!(self.mask, Some(Masked::B(_) | Masked::BTransposed(_)))
    }

    /// The rows of B that are live in any of `columns`.
    pub(super) fn live_depth(&self, columns: &Range<usize>) -> Range<usize> {
        match self.mask {
            Some(Masked::B(stairs)) => 0..stairs.seen()[self.origin[1] + columns.end - 1],
            Some(Masked::BTransposed(stairs)) => {
                stairs.first_reader()[self.origin[1] + columns.start]..self.b.nrows()
            }
            _ => 0..self.b.nrows(),
        }
    }

    /// How many rows of C are live in any of `columns`.
    pub(super) fn live_rows(&self, columns: &Range<usize>) -> usize {
        let Some(Masked::C(stairs)) = self.mask else { return self.a.dim().0 };
        let seen = stairs.seen()[self.origin[1] + columns.end - 1];
        seen.saturating_sub(self.origin[0]).min(self.a.dim().0)
    }

    /// Zeroes the masked entries of `panel`, a copy of B from row `top` and column `left` on.
    pub(super) fn mask_panel(&self, panel: &mut [T], width: usize, [top, left]: [usize; 2]) {
        let edge = |column: &usize| column.saturating_sub(self.origin[1] + left).min(width);
        let rows = panel.chunks_exact_mut(width);
        match self.mask {
            Some(Masked::B(stairs)) => rows
                .zip(stairs.first_reader()[top..].iter().map(edge))
                .filter(|(_, edge)| *edge > 0)
                .for_each(|(row, edge)| row[..edge].fill(T::zero())),
            Some(Masked::BTransposed(stairs)) => rows
                .zip(stairs.seen()[top..].iter().map(edge))
                .take_while(|(_, edge)| *edge < width)
                .for_each(|(row, edge)| row[edge..].fill(T::zero())),
            _ => {}
        }
    }
}
