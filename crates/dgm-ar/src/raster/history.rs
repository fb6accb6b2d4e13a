//! The cache behind sampling: a layer's input at the positions so far.

use std::collections::VecDeque;

use dgm_core::nn::Conv;
use dgm_core::{Real, Var};

/// `[row, column]`.
pub type Position = [usize; 2];

/// Values of shape `[n, channels]`, in reading order. Only those still within reach are kept.
pub struct History<T: Real> {
    width: usize,
    values: VecDeque<Var<T>>,
    /// How many have been forgotten.
    start: usize,
    reach: usize,
    zeros: Var<T>,
}

impl<T: Real> History<T> {
    /// A history that keeps the latest `reach` positions of images of `width`.
    pub fn new(width: usize, shape: [usize; 2], reach: usize) -> Self {
        Self { width, values: VecDeque::new(), start: 0, reach, zeros: Var::zeros(shape) }
    }

    /// A history that keeps what `conv` reads, even if it is filled a row ahead.
    pub fn feeding(conv: &Conv<T>, width: usize, rows: usize) -> Self {
        let back = |&[down, across]: &[isize; 2]| (-down * width as isize - across).max(0) as usize;
        let taps = conv.kernel().taps();
        let ahead =
            if taps.iter().any(|&[down, across]| down == 0 && across > 0) { width } else { 0 };
        let reach = taps.iter().map(back).max().unwrap_or(0) + ahead + 1;
        Self::new(width, [rows, conv.inputs()], reach)
    }

    /// Records the next position.
    pub fn put(&mut self, [y, x]: Position, value: Var<T>) {
        let next = self.start + self.values.len();
        assert_eq!(y * self.width + x, next, "positions come in reading order");
        if self.values.len() == self.reach {
            self.values.pop_front();
            self.start += 1;
        }
        self.values.push_back(value);
    }

    /// The value at an offset from a position; zeros above or beside the image.
    pub fn get(&self, [y, x]: Position, [down, across]: [isize; 2]) -> &Var<T> {
        match (y.checked_add_signed(down), x.checked_add_signed(across)) {
            (Some(y), Some(x)) if x < self.width => &self.values[y * self.width + x - self.start],
            _ => &self.zeros,
        }
    }

    /// The output of `conv` at a position.
    pub fn convolve(&self, conv: &Conv<T>, at: Position) -> Var<T> {
        let taps: Vec<_> = conv.kernel().taps().iter().map(|&tap| self.get(at, tap)).collect();
        conv.apply_to_patch(&Var::concat(&taps, 1))
    }

    /// Records the next position, and gives the output of `conv` there.
    pub fn feed(&mut self, conv: &Conv<T>, at: Position, value: Var<T>) -> Var<T> {
        self.put(at, value);
        self.convolve(conv, at)
    }
}
