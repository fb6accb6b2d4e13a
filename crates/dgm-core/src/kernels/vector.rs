//! The interface that every kernel is written against.

use std::ops::{Add, Div, Mul, Sub};

use crate::Real;

/// `LANES` numbers, in a register or a few.
///
/// Everything generic over this trait must be `#[inline(always)]`, closures too: only code that is
/// inlined into a function with the right target features becomes vector instructions.
pub trait Vector<T: Real>:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const LANES: usize;

    fn splat(value: T) -> Self;
    /// The first `LANES` values, padded with zeros if there are fewer.
    fn load(values: &[T]) -> Self;
    /// Writes as many lanes as fit.
    fn store(self, out: &mut [T]);
    /// `self * factor + term`.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    /// `then` in the lanes where `self < bound`, and `otherwise` in the rest, NaN lanes included.
    fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn sum(self) -> T;
    fn exp(self) -> Self;
    fn exp_m1(self) -> Self;
    /// Like `exp` and `exp_m1`, for x no larger in size than [`moderate`](super::math::moderate).
    fn moderate_exp(self) -> Self;
    fn moderate_exp_m1(self) -> Self;
    fn ln(self) -> Self;
    /// ln(1 + x) for x in [0, 1].
    fn ln_1p(self) -> Self;

    #[inline(always)]
    fn of(value: f64) -> Self {
        Self::splat(T::of(value))
    }

    /// The larger of the two; a NaN in `self` stays.
    #[inline(always)]
    fn at_least(self, bound: Self) -> Self {
        self.if_below(bound, bound, self)
    }

    /// The smaller of the two; a NaN in `self` stays.
    #[inline(always)]
    fn at_most(self, bound: Self) -> Self {
        bound.if_below(self, bound, self)
    }
}

/// The most lanes in any vector.
pub const MAX_LANES: usize = 64;

/// The vector that an instruction set works on.
pub trait Register<T: Real>: Vector<T> {
    /// As many of these as keep the processor busy through a long formula.
    type Interleaved: Vector<T>;

    /// Reads `LANES` rows from `read`, and hands each column of that square to `write`.
    fn transpose(read: impl Fn(usize) -> Self, write: impl FnMut(usize, Self));
}

/// Calls `body(start, end)` for each vector's worth of `0..len`. Only the last may be short, and
/// it is compiled apart so that the main loop has no test for it.
#[inline(always)]
pub fn for_each_span(len: usize, lanes: usize, mut body: impl FnMut(usize, usize)) {
    let mut start = 0;
    while len - start >= lanes {
        body(start, start + lanes);
        start += lanes;
    }
    if start < len {
        body(start, len);
    }
}
