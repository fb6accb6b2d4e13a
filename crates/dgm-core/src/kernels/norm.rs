//! Kernels of the normalisation layers. Widths are never zero.

use super::vector::{Vector, for_each_span};
use crate::Real;

const NARROW: usize = 16;

/// y = (x − mean) / √(mean square + ε) along each row.
#[derive(Clone, Copy)]
pub struct Standardisation {
    pub width: usize,
    /// Whether the mean is taken away. Without that it is RMS normalisation.
    pub centres: bool,
    pub epsilon: f64,
}

/// Calls `$body` with the vectors of some equally long slices, and with their `$span`.
macro_rules! each_span {
    ($len:expr, $span:ident, [$($x:ident),+] => $body:expr) => {
        for_each_span(
            $len,
            V::LANES,
            #[inline(always)]
            |start, end| {
                let $span = start..end;
                $(let $x = V::load(&$x[$span.clone()]);)+
                $body;
            },
        )
    };
}

impl Standardisation {
    #[inline(always)]
    fn mean<T: Real, V: Vector<T>>(self, x: &[T]) -> V {
        let mut sum = V::of(0.0);
        if self.centres {
            each_span!(x.len(), span, [x] => sum = sum + x);
        }
        V::splat(sum.sum() / T::of(x.len() as f64))
    }

    /// Writes x − mean, and returns the reciprocal of the deviation.
    #[inline(always)]
    fn centre<T: Real, V: Vector<T>>(self, x: &[T], out: &mut [T]) -> T {
        let (mean, mut squares) = (self.mean::<T, V>(x), V::of(0.0));
        each_span!(x.len(), span, [x] => (x - mean).store(&mut out[span]));
        each_span!(x.len(), span, [out] => squares = out.mul_add(out, squares));
        (squares.sum() / T::of(x.len() as f64) + T::of(self.epsilon)).sqrt().recip()
    }
}

#[inline(always)]
pub fn standardise<T: Real, V: Vector<T>>(how: Standardisation, x: &[T], out: &mut [T]) {
    for (x, out) in x.chunks_exact(how.width).zip(out.chunks_exact_mut(how.width)) {
        let scale = V::splat(how.centre::<T, V>(x, out));
        for_each_span(
            how.width,
            V::LANES,
            #[inline(always)]
            |start, end| (V::load(&out[start..end]) * scale).store(&mut out[start..end]),
        );
    }
}

/// The gradient of x from that of y: (g − mean(g) − y · mean(g ⊙ y)) / deviation.
#[inline(always)]
pub fn standardise_gradient<T: Real, V: Vector<T>>(
    how: Standardisation,
    [x, g]: [&[T]; 2],
    out: &mut [T],
) {
    let rows = x.chunks_exact(how.width).zip(g.chunks_exact(how.width));
    for ((x, g), out) in rows.zip(out.chunks_exact_mut(how.width)) {
        let (scale, mean, mut dot) = (how.centre::<T, V>(x, out), how.mean::<T, V>(g), V::of(0.0));
        each_span!(how.width, span, [g, out] => dot = g.mul_add(out, dot));
        let along = V::splat(-dot.sum() * scale * scale / T::of(how.width as f64));
        each_span!(how.width, span, [g] => {
            (V::load(&out[span.clone()]).mul_add(along, g - mean) * V::splat(scale)).store(&mut out[span])
        });
    }
}

/// `out[r, :] = x[r, :] · scale + shift`.
#[inline(always)]
pub fn scale_columns<T: Real, V: Vector<T>>(x: &[T], [scale, shift]: [&[T]; 2], out: &mut [T]) {
    let mut repeated;
    let [mut scale, mut shift] = [scale, shift];
    // Many narrow rows are taken as a few wide ones, which fill their vectors.
    if scale.len() < NARROW
        && !scale.len().is_multiple_of(V::LANES)
        && out.len() > 4 * NARROW * NARROW
    {
        let width = scale.len() * V::LANES;
        repeated = [[T::zero(); NARROW * 16]; 2];
        for (all, once) in repeated.iter_mut().zip([scale, shift]) {
            all[..width].chunks_exact_mut(once.len()).for_each(|copy| copy.copy_from_slice(once));
        }
        [scale, shift] = [&repeated[0][..width], &repeated[1][..width]];
    }
    for (x, out) in x.chunks(scale.len()).zip(out.chunks_mut(scale.len())) {
        let (x, scale, shift) = (&x[..out.len()], &scale[..out.len()], &shift[..out.len()]);
        each_span!(out.len(), span, [x, scale, shift] => (x * scale + shift).store(&mut out[span]));
    }
}

/// `out = Σ x[r, :] · y[r, :]` over the rows r.
#[inline(always)]
pub fn column_dots<T: Real, V: Vector<T>>([x, y]: [&[T]; 2], out: &mut [T]) {
    let width = out.len();
    out.fill(T::zero());
    // A band of rows is summed in a register, and is small enough to stay in cache.
    for (x, y) in x.chunks(16 * width).zip(y.chunks(16 * width)) {
        for_each_span(
            width,
            V::LANES,
            #[inline(always)]
            |start, end| {
                let (mut sum, mut row) = (V::load(&out[start..end]), 0);
                while row < x.len() {
                    let span = row + start..row + end;
                    sum = V::load(&x[span.clone()]).mul_add(V::load(&y[span]), sum);
                    row += width;
                }
                sum.store(&mut out[start..end]);
            },
        );
    }
}
