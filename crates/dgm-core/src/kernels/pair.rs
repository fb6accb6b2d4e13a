//! Two vectors worked on in step.
//!
//! An exponential is one long chain of instructions that each wait for the last. The processor sees
//! too few such chains ahead to keep busy, unless they come interleaved.

use std::ops::{Add, Div, Mul, Sub};

use super::math::{Single, single_precision_functions};
use super::vector::Vector;

#[derive(Clone, Copy)]
pub struct Pair<V>(V, V);

macro_rules! on_both {
    ($($method:ident($($other:ident),*);)+) => {$(
        #[inline(always)]
        fn $method(self $(, $other: Self)*) -> Self {
            Self(self.0.$method($($other.0),*), self.1.$method($($other.1),*))
        }
    )+};
}

macro_rules! operators {
    ($($trait:ident $method:ident),+) => {$(
        impl<V: Single> $trait for Pair<V> {
            type Output = Self;
            on_both!($method(other););
        }
    )+};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl<V: Single> Vector<f32> for Pair<V> {
    const LANES: usize = 2 * V::LANES;

    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self(V::splat(value), V::splat(value))
    }

    #[inline(always)]
    fn load(values: &[f32]) -> Self {
        Self(
            V::load(values),
            if values.len() > V::LANES { V::load(&values[V::LANES..]) } else { V::of(0.0) },
        )
    }

    #[inline(always)]
    fn store(self, out: &mut [f32]) {
        self.0.store(out);
        if out.len() > V::LANES {
            self.1.store(&mut out[V::LANES..]);
        }
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        (self.0 + self.1).sum()
    }

    on_both! {
        mul_add(factor, term);
        if_below(bound, then, otherwise);
        at_least(bound);
        at_most(bound);
        abs();
        sqrt();
    }

    single_precision_functions!();
}

impl<V: Single> Single for Pair<V> {
    on_both!(power_of_two(););

    #[inline(always)]
    fn split(self) -> (Self, Self) {
        let (low, high) = (self.0.split(), self.1.split());
        (Self(low.0, high.0), Self(low.1, high.1))
    }
}
