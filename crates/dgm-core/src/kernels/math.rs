//! Elementary functions on vectors, accurate to a few units in the last place.

use std::f64::consts::{LN_2, LOG2_E, SQRT_2};

use super::vector::Vector;
use crate::Real;

/// The bit tricks from which the single-precision functions are made.
pub trait Single: Vector<f32> {
    /// 2ⁿ, for lanes that hold `n + ROUNDER`, with n a whole number in [−126, 127].
    fn power_of_two(self) -> Self;
    /// `(m, e)` with `self = m · 2ᵉ` and m in [1, 2), for positive normal numbers.
    fn split(self) -> (Self, Self);
}

/// Adding 1.5 · 2²³ rounds to a whole number and leaves it in the low bits; 127 is an exponent's bias.
const ROUNDER: f64 = 12_582_912.0 + 127.0;

/// Fills in the transcendental methods of [`Vector`] for a type that is [`Single`].
macro_rules! single_precision_functions {
    () => {
        $crate::kernels::math::single_precision_functions!(exp, exp_m1, moderate_exp, moderate_exp_m1, ln, ln_1p);
    };
    ($($name:ident),+) => {$(
        #[inline(always)]
        fn $name(self) -> Self {
            $crate::kernels::math::$name(self)
        }
    )+};
}
pub(crate) use single_precision_functions;

/// Horner's rule, highest power first.
#[inline(always)]
fn polynomial<T: Real, V: Vector<T>, const N: usize>(x: V, coefficients: [f64; N]) -> V {
    let mut value = V::of(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        value = value.mul_add(x, V::of(coefficient));
    }
    value
}

/// `(q, s)` with eˣ = 2ᵏ · s · (1 + q). With k = 1, s stays finite up to overflow.
#[inline(always)]
fn reduce_exp<V: Single>(x: V, k: f64) -> (V, V) {
    const LN_2_HIGH: f64 = 355.0 / 512.0;
    /// Taylor's series of (eʳ − 1) / r for |r| ≤ ln 2 / 2, with its term in r⁶ spread over the lower
    /// ones by Chebyshev's economisation.
    const SERIES: [f64; 6] = {
        let bound = LN_2 * LN_2 / 4.0;
        let [fourth, second] = [1.5 * bound / 5040.0, -0.5625 * bound * bound / 5040.0];
        [1.0 / 720.0, 1.0 / 120.0 + fourth, 1.0 / 24.0, 1.0 / 6.0 + second, 0.5, 1.0]
    };
    let shifted = x.mul_add(V::of(LOG2_E), V::of(ROUNDER - k));
    let n = shifted - V::of(ROUNDER - k);
    let r = n.mul_add(V::of(LN_2_HIGH - LN_2), n.mul_add(V::of(-LN_2_HIGH), x));
    (r * polynomial(r, SERIES), shifted.power_of_two())
}

/// eˣ; zero below e⁻⁸⁶, because subnormal numbers are slow.
#[inline(always)]
pub fn exp<V: Single>(x: V) -> V {
    let (q, scale) = reduce_exp(x.at_least(V::of(-86.0)).at_most(V::of(89.0)), 1.0);
    let half = q.mul_add(scale, scale);
    x.if_below(V::of(-86.0), V::of(0.0), half + half)
}

#[inline(always)]
pub fn exp_m1<V: Single>(x: V) -> V {
    let (q, scale) = reduce_exp(x.at_least(V::of(-86.0)).at_most(V::of(89.0)), 1.0);
    let half = q.mul_add(scale, scale - V::of(0.5));
    half + half
}

#[inline(always)]
pub fn moderate_exp<V: Single>(x: V) -> V {
    let (q, scale) = reduce_exp(x, 0.0);
    q.mul_add(scale, scale)
}

#[inline(always)]
pub fn moderate_exp_m1<V: Single>(x: V) -> V {
    let (q, scale) = reduce_exp(x, 0.0);
    q.mul_add(scale, scale - V::of(1.0))
}

/// The largest size of an exponent whose power, and its reciprocal, are normal numbers with room to spare.
#[inline(always)]
pub fn moderate<T: Real>() -> f64 {
    if size_of::<T>() == 4 { 80.0 } else { 700.0 }
}

#[inline(always)]
pub fn ln<V: Single>(x: V) -> V {
    let (zero, one, tiny) = (V::of(0.0), V::of(1.0), V::splat(f32::MIN_POSITIVE));
    let (m, e) = x.if_below(tiny, x * V::of(16_777_216.0), x).split();
    let e = x.if_below(tiny, e - V::of(24.0), e);
    let e = m.if_below(V::of(SQRT_2), e, e + one);
    let m = m.if_below(V::of(SQRT_2), m, m * V::of(0.5));
    let s = (m - one) / (m + one);
    let series = s * polynomial(s * s, [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0]);
    let outside = x.if_below(zero, V::of(f64::NAN), V::of(f64::NEG_INFINITY));
    let finite = zero.if_below(x, e.mul_add(V::of(LN_2), series), outside);
    x.if_below(V::of(f64::INFINITY), finite, x)
}

/// 2 artanh(x / (2 + x)), whose series is short for x in [0, 1].
#[inline(always)]
pub fn ln_1p<V: Single>(x: V) -> V {
    let s = x / (x + V::of(2.0));
    s * polynomial(s * s, [2.0 / 13.0, 2.0 / 11.0, 2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0])
}

#[inline(always)]
pub fn sigmoid<T: Real, V: Vector<T>>(x: V) -> V {
    sigmoid_from(x, -moderate::<T>())
}

/// The sigmoid of x or of `least`, whichever is larger.
#[inline(always)]
pub fn sigmoid_from<T: Real, V: Vector<T>>(x: V, least: f64) -> V {
    let exponent = (V::of(0.0) - x).at_most(V::of(-least)).at_least(V::of(-moderate::<T>()));
    V::of(1.0) / (V::of(1.0) + exponent.moderate_exp())
}

/// x · σ(ax + bx³).
#[inline(always)]
pub fn gated<T: Real, V: Vector<T>>(x: V, [a, b]: [f64; 2]) -> V {
    // The sigmoid is never quite zero, so the factor before it must be bounded below.
    let x = x.at_least(V::of(-moderate::<T>()));
    let near = x.at_most(V::of(moderate::<T>()));
    x * sigmoid(near * (near * near).mul_add(V::of(b), V::of(a)))
}

/// The derivative of [`gated`].
#[inline(always)]
pub fn gated_slope<T: Real, V: Vector<T>>(x: V, [a, b]: [f64; 2]) -> V {
    let x = x.at_least(V::of(-moderate::<T>())).at_most(V::of(moderate::<T>()));
    let gate = sigmoid(x * (x * x).mul_add(V::of(b), V::of(a)));
    let inner = x * (x * x).mul_add(V::of(3.0 * b), V::of(a));
    (gate * (V::of(1.0) - gate)).mul_add(inner, gate)
}

#[inline(always)]
pub fn tanh<T: Real, V: Vector<T>>(x: V) -> V {
    let grown = (x + x).at_most(V::of(40.0)).at_least(V::of(-40.0)).moderate_exp_m1();
    grown / (grown + V::of(2.0))
}

#[inline(always)]
pub fn softplus<T: Real, V: Vector<T>>(x: V) -> V {
    x.at_least(V::of(0.0)) + (V::of(0.0) - x.abs()).exp().ln_1p()
}

/// The standard normal quantile, to single precision, from the approximation of erf⁻¹ in Giles,
/// "Approximating the erfinv function" (2010).
#[inline(always)]
pub fn normal_quantile<T: Real, V: Vector<T>>(u: V) -> V {
    const CENTRE: [f64; 9] = [
        2.81022636e-8,
        3.43273939e-7,
        -3.5233877e-6,
        -4.39150654e-6,
        2.1858087e-4,
        -1.25372503e-3,
        -4.17768164e-3,
        0.246640727,
        1.50140941,
    ];
    const TAIL: [f64; 9] = [
        -2.00214257e-4,
        1.00950558e-4,
        1.34934322e-3,
        -3.67342844e-3,
        5.73950773e-3,
        -7.6224613e-3,
        9.43887047e-3,
        1.00167406,
        2.83297682,
    ];
    let w = V::of(0.0) - (V::of(4.0) * u * (V::of(1.0) - u)).ln();
    let (centre, tail) =
        (polynomial(w - V::of(2.5), CENTRE), polynomial(w.sqrt() - V::of(3.0), TAIL));
    w.if_below(V::of(5.0), centre, tail) * (u - V::of(0.5)) * V::of(2.0 * SQRT_2)
}
