//! The kernels of [`Var::prefix_network`](crate::Var::prefix_network).
//!
//! A few rows go through the inputs together, so that their hidden units and one row of each weight
//! matrix stay in the first-level cache. The hidden units change only where an input is not zero.

use super::math;
use super::vector::{Register, Vector, for_each_span};
use crate::{Real, Var};

const ROWS_TOGETHER: usize = 8;

/// The inputs of the op, for some of its rows.
#[derive(Clone, Copy)]
pub struct Prefix<'a, T> {
    /// `[rows, width]`.
    pub x: &'a [T],
    /// `[width, hidden]` each.
    pub encoder: &'a [T],
    pub decoder: &'a [T],
    /// `[hidden]`.
    pub bias: &'a [T],
    /// Otherwise the units are sigmoids.
    pub rectified: bool,
}

/// Sums over rows, to add to.
pub struct PrefixGradients<'a, T> {
    pub encoder: &'a mut [T],
    pub decoder: &'a mut [T],
    pub bias: &'a mut [T],
}

/// a += scale · w, and h = activation(a).
#[inline(always)]
fn advance<T: Real, V: Vector<T>>(a: &mut [T], h: &mut [T], scale: T, w: &[T], rectified: bool) {
    assert!(a.len() == w.len() && h.len() == w.len());
    for_each_span(
        w.len(),
        V::LANES,
        #[inline(always)]
        |start, end| {
            let sum = V::load(&w[start..end]).mul_add(V::splat(scale), V::load(&a[start..end]));
            sum.store(&mut a[start..end]);
            let unit =
                if rectified { sum.at_least(V::of(0.0)) } else { math::sigmoid_from(sum, -30.0) };
            unit.store(&mut h[start..end]);
        },
    );
}

/// sum += scale · x.
#[inline(always)]
fn add_scaled<T: Real, V: Vector<T>>(sum: &mut [T], scale: T, x: &[T]) {
    assert!(sum.len() == x.len());
    for_each_span(
        x.len(),
        V::LANES,
        #[inline(always)]
        |start, end| {
            V::load(&x[start..end])
                .mul_add(V::splat(scale), V::load(&sum[start..end]))
                .store(&mut sum[start..end]);
        },
    );
}

/// One vector of `hidden` values for each row of a group.
struct Units<T: Real> {
    values: Var<T>,
    hidden: usize,
}

impl<T: Real> Units<T> {
    fn zeros(hidden: usize) -> Self {
        Self { values: Var::zeros([ROWS_TOGETHER, hidden.next_multiple_of(16)]), hidden }
    }

    #[inline(always)]
    fn rows(&mut self) -> [&mut [T]; ROWS_TOGETHER] {
        let stride = self.values.columns();
        let mut rows = self.values.values_mut().chunks_exact_mut(stride);
        std::array::from_fn(|_| &mut rows.next().expect("a row")[..self.hidden])
    }
}

#[inline(always)]
pub fn prefix_forward<T: Real, V: Register<T>>(inputs: Prefix<T>, out: &mut [T]) {
    let hidden = inputs.bias.len();
    let width = inputs.encoder.len() / hidden;
    for (x, out) in
        inputs.x.chunks(ROWS_TOGETHER * width).zip(out.chunks_mut(ROWS_TOGETHER * width))
    {
        let (mut a, mut h) = (Units::zeros(hidden), Units::zeros(hidden));
        let (a, h, rows) = (a.rows(), h.rows(), out.len() / width);
        for row in 0..rows {
            advance::<T, V::Interleaved>(a[row], h[row], T::one(), inputs.bias, inputs.rectified);
        }
        for (i, (w, v)) in
            inputs.encoder.chunks_exact(hidden).zip(inputs.decoder.chunks_exact(hidden)).enumerate()
        {
            let mut dots = [V::of(0.0); ROWS_TOGETHER];
            for_each_span(
                hidden,
                V::LANES,
                #[inline(always)]
                |start, end| {
                    let v = V::load(&v[start..end]);
                    for row in 0..ROWS_TOGETHER {
                        dots[row] = V::load(&h[row][start..end]).mul_add(v, dots[row]);
                    }
                },
            );
            for row in 0..rows {
                out[row * width + i] = dots[row].sum();
                if x[row * width + i] != T::zero() {
                    advance::<T, V::Interleaved>(
                        a[row],
                        h[row],
                        x[row * width + i],
                        w,
                        inputs.rectified,
                    );
                }
            }
        }
    }
}

/// Walks back from the last input, undoing the running sum, so nothing of the forward pass is kept.
#[inline(always)]
pub fn prefix_backward<T: Real, V: Register<T>>(
    inputs: Prefix<T>,
    gradient: &[T],
    sums: PrefixGradients<T>,
) {
    let hidden = inputs.bias.len();
    let width = inputs.encoder.len() / hidden;
    let row_of = |i: usize| i * hidden..(i + 1) * hidden;
    for (x, g) in inputs.x.chunks(ROWS_TOGETHER * width).zip(gradient.chunks(ROWS_TOGETHER * width))
    {
        let mut units = [(); 4].map(|()| Units::<T>::zeros(hidden));
        // The gradients of h since it last changed, and of a from there on.
        let ([a, h, of_h, of_a], rows) = (units.each_mut().map(Units::rows), x.len() / width);
        for (i, w) in inputs.encoder.chunks_exact(hidden).enumerate() {
            for row in (0..rows).filter(|row| x[row * width + i] != T::zero()) {
                add_scaled::<T, V>(a[row], x[row * width + i], w);
            }
        }
        for row in 0..rows {
            advance::<T, V::Interleaved>(a[row], h[row], T::one(), inputs.bias, inputs.rectified);
        }
        for i in (0..width).rev() {
            let mut weights = [V::of(0.0); ROWS_TOGETHER];
            for row in 0..rows {
                weights[row] = V::splat(g[row * width + i]);
                let value = x[row * width + i];
                if value != T::zero() {
                    settle::<T, V>(h[row], of_h[row], of_a[row], inputs.rectified);
                    add_scaled::<T, V>(&mut sums.encoder[row_of(i)], value, of_a[row]);
                    advance::<T, V::Interleaved>(
                        a[row],
                        h[row],
                        -value,
                        &inputs.encoder[row_of(i)],
                        inputs.rectified,
                    );
                }
            }
            let (v, of_v) = (&inputs.decoder[row_of(i)], &mut sums.decoder[row_of(i)]);
            for_each_span(
                hidden,
                V::LANES,
                #[inline(always)]
                |start, end| {
                    let (v, mut sum) = (V::load(&v[start..end]), V::load(&of_v[start..end]));
                    for row in 0..ROWS_TOGETHER {
                        sum = V::load(&h[row][start..end]).mul_add(weights[row], sum);
                        v.mul_add(weights[row], V::load(&of_h[row][start..end]))
                            .store(&mut of_h[row][start..end]);
                    }
                    sum.store(&mut of_v[start..end]);
                },
            );
        }
        for row in 0..rows {
            settle::<T, V>(h[row], of_h[row], of_a[row], inputs.rectified);
            add_scaled::<T, V>(sums.bias, T::one(), of_a[row]);
        }
    }
}

/// Moves the gradient of h, through the activation, into that of a.
#[inline(always)]
fn settle<T: Real, V: Vector<T>>(h: &[T], of_h: &mut [T], of_a: &mut [T], rectified: bool) {
    assert!(of_h.len() == h.len() && of_a.len() == h.len());
    let (zero, one) = (V::of(0.0), V::of(1.0));
    for_each_span(
        h.len(),
        V::LANES,
        #[inline(always)]
        |start, end| {
            let h = V::load(&h[start..end]);
            let slope = if rectified { zero.if_below(h, one, zero) } else { h * (one - h) };
            V::load(&of_h[start..end])
                .mul_add(slope, V::load(&of_a[start..end]))
                .store(&mut of_a[start..end]);
            zero.store(&mut of_h[start..end]);
        },
    );
}
