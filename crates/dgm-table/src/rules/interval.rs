//! Interval arithmetic.

use std::ops::{Add, Mul};

/// The numbers from `low` to `high`. Either end may be infinite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    pub const ALL: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY };

    pub fn point(value: f64) -> Self {
        Self { low: value, high: value }
    }

    pub fn is_empty(self) -> bool {
        self.low > self.high
    }

    pub fn contains(self, value: f64) -> bool {
        (self.low..=self.high).contains(&value)
    }

    pub fn meet(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.min(other.high) }
    }

    /// Wider by `margin` on each side, and by what floating point may have lost.
    pub fn widened(self, margin: f64) -> Self {
        let reach = |end: f64| margin + 1e-14 * end.abs();
        Self { low: self.low - reach(self.low), high: self.high + reach(self.high) }
    }

    pub fn reciprocal(self) -> Self {
        match self.contains(0.0) {
            true => Self::ALL,
            false => Self { low: self.high.recip(), high: self.low.recip() },
        }
    }
}

impl From<[f64; 2]> for Interval {
    fn from([low, high]: [f64; 2]) -> Self {
        Self { low, high }
    }
}

impl Add for Interval {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { low: self.low + other.low, high: self.high + other.high }
    }
}

impl Mul for Interval {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let ends =
            [self.low, self.high].map(|own| [other.low, other.high].map(|theirs| own * theirs));
        // Zero times an infinite end is zero.
        let ends = ends.into_iter().flatten().map(|end| if end.is_nan() { 0.0 } else { end });
        Self {
            low: ends.clone().fold(f64::INFINITY, f64::min),
            high: ends.fold(f64::NEG_INFINITY, f64::max),
        }
    }
}

impl Mul<f64> for Interval {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        self * Self::point(factor)
    }
}
