//! The values that a setting may take, for [`settings!`](crate::settings).

use std::fmt::Display;
use std::ops::RangeInclusive;

use crate::{Error, Layout, Result, Settings};

/// The values that a setting of type `T` may take. An inclusive range, such as `2..=256`, is one.
pub trait Range<T> {
    /// Fails, naming the setting and its value, unless the value is allowed. NaN never is.
    fn check(&self, name: &'static str, value: &T) -> Result<()>;
}

impl<T: PartialOrd + Display> Range<T> for RangeInclusive<T> {
    fn check(&self, name: &'static str, value: &T) -> Result<()> {
        let expected = format_args!("from {} to {}", self.start(), self.end());
        Error::require(self.contains(value), name, value, expected)
    }
}

/// At least 1, and small enough that products of counts cannot overflow.
pub const COUNT: RangeInclusive<usize> = 1..=1 << 24;

/// A [`COUNT`], or 0.
pub const COUNT_OR_ZERO: RangeInclusive<usize> = 0..=*COUNT.end();

/// A test of a value, and the words that complete "must be".
pub struct Where<T>(pub fn(&T) -> bool, pub &'static str);

impl<T: Display> Range<T> for Where<T> {
    fn check(&self, name: &'static str, value: &T) -> Result<()> {
        Error::require(self.0(value), name, value, self.1)
    }
}

/// A number that is finite and above zero.
pub const POSITIVE: Where<f64> = Where(|x| *x > 0.0 && x.is_finite(), "above 0");

/// A number that is finite and not negative.
pub const NOT_NEGATIVE: Where<f64> = Where(|x| *x >= 0.0 && x.is_finite(), "0 or more");

/// A number in [0, 1).
pub const FRACTION: Where<f64> = Where(|x| (0.0..1.0).contains(x), "at least 0 and below 1");

/// A range for each item of a list, or for an option's value.
pub struct Each<R>(pub R);

impl<T, R: Range<T>> Range<Vec<T>> for Each<R> {
    fn check(&self, name: &'static str, values: &Vec<T>) -> Result<()> {
        values.iter().try_for_each(|value| self.0.check(name, value))
    }
}

impl<T, R: Range<T>> Range<Option<T>> for Each<R> {
    fn check(&self, name: &'static str, value: &Option<T>) -> Result<()> {
        value.iter().try_for_each(|value| self.0.check(name, value))
    }
}

/// For a setting that is itself a struct of [`Settings`]: the ranges that it declares.
pub struct Nested;

impl<S: Settings> Range<S> for Nested {
    fn check(&self, _: &'static str, settings: &S) -> Result<()> {
        settings.check()
    }
}

/// The lengths that a list may have, and a range for each item.
pub struct List<R>(pub RangeInclusive<usize>, pub R);

impl<T: std::fmt::Debug, R: Range<T>> Range<Vec<T>> for List<R> {
    fn check(&self, name: &'static str, values: &Vec<T>) -> Result<()> {
        let expected = format_args!("a list of {} to {} values", self.0.start(), self.0.end());
        Error::require(self.0.contains(&values.len()), name, format_args!("{values:?}"), expected)?;
        values.iter().try_for_each(|value| self.1.check(name, value))
    }
}

/// For the [`Layout`] of a model that takes no condition.
pub struct Unconditional;

impl Range<Layout> for Unconditional {
    fn check(&self, _: &'static str, layout: &Layout) -> Result<()> {
        Error::require(layout.conditions == 0, "conditions", layout.conditions, 0)
    }
}
