//! Counting arithmetic, as a measure of time that is the same on every run.
//!
//! Ops count what they do on their own thread, and `parallel` adds up the counts of the tasks that it hands out.

use std::cell::Cell;

/// The multiply-adds that one core does in a nominal second.
const RATE: f64 = 45e9;
/// What making an array costs, and writing each of its elements, in multiply-adds.
pub(crate) const ARRAY: usize = 25_000;
pub(crate) const ELEMENT: usize = 12;

thread_local!(static DONE: Cell<Work> = const { Cell::new(Work::NONE) });

/// The cost of a computation, in multiply-adds or what takes as long. It follows from shapes, and not from the machine or the threads.
///
/// ```
/// use dgm_core::{Var, Work};
///
/// let x = Var::<f32>::zeros([512, 512]);
/// let (_, work) = Work::of(|| x.matmul(&x));
/// assert!(work.total >= 512 * 512 * 512 && work.seconds(4) < 0.5 * work.seconds(1));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Work {
    /// The cost of all its parts.
    pub total: u64,
    /// The cost of the longest chain of parts that each wait for the last.
    pub span: u64,
}

impl Work {
    pub(crate) const NONE: Self = Self { total: 0, span: 0 };

    /// The result of `run`, and the cost of its ops, which counts towards no enclosing measurement.
    pub fn of<R>(run: impl FnOnce() -> R) -> (R, Self) {
        let outer = DONE.replace(Self::NONE);
        let result = run();
        (result, DONE.replace(outer))
    }

    /// The nominal seconds that it takes on so many `cores`, by Brent's bound: span + (total − span) / cores.
    pub fn seconds(self, cores: usize) -> f64 {
        (self.span as f64 + (self.total - self.span) as f64 / cores as f64) / RATE
    }

    /// Counts work on this thread that no op does, as so many `multiply_adds`.
    pub fn charge(multiply_adds: usize) {
        count(multiply_adds);
    }

    /// The cost of both, done side by side.
    pub(crate) fn beside(self, other: Self) -> Self {
        Self { total: self.total + other.total, span: self.span.max(other.span) }
    }

    /// Counts it as the next thing that this thread has done.
    #[inline]
    pub(crate) fn count(self) {
        let Self { total, span } = DONE.get();
        DONE.set(Self {
            total: total.wrapping_add(self.total),
            span: span.wrapping_add(self.span),
        });
    }
}

/// Counts so many multiply-adds on this thread.
#[inline]
pub(crate) fn count(cost: usize) {
    Work { total: cost as u64, span: cost as u64 }.count();
}
