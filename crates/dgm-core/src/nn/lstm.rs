//! Long short-term memory (Hochreiter and Schmidhuber, 1997; Gers and others, 2000).

use super::{Conv, Dense};
use crate::{Activation, Init, Real, Result, Shape, Var, module};

/// What an LSTM carries from step to step, each `[…, units]`.
#[derive(Clone, Debug)]
pub struct Memory<T: Real = f32> {
    /// The hidden state h, which is also the output.
    pub hidden: Var<T>,
    /// The cell state c.
    pub cell: Var<T>,
}

impl<T: Real> Memory<T> {
    /// The memory before the first step.
    pub fn zeros(shape: impl Into<Shape>) -> Self {
        let zeros = Var::zeros(shape);
        Self { hidden: zeros.clone(), cell: zeros }
    }

    /// The memory after a step from `cell`, whose (i, f, o, g) are side by side in `sums`.
    fn after(sums: &Var<T>, cell: &Var<T>) -> Self {
        let (axis, units) = (cell.shape().len() - 1, sums.columns() / 4);
        let (gates, content) = sums.split_columns(3 * units);
        let gates = gates.sigmoid();
        let [input, forget, output] =
            [0, 1, 2].map(|gate| gates.slice(axis, gate * units..(gate + 1) * units));
        let cell = forget * cell + input * content.tanh();
        Self { hidden: output * cell.tanh(), cell }
    }
}

/// One step of long short-term memory. With (i, f, o, g) an affine function of what a step reads,
///
/// c′ = σ(f) ⊙ c + σ(i) ⊙ tanh g, and h′ = σ(o) ⊙ tanh c′.
#[derive(Clone, Debug)]
#[doc(alias = "LSTMCell")]
pub struct LstmCell<T: Real = f32> {
    gates: Dense<T>,
}

module!(LstmCell { gates: "" });

impl<T: Real> LstmCell<T> {
    /// A cell that reads `reads` numbers at each step: the input, and one or more earlier outputs.
    pub fn new(reads: usize, units: usize, init: &mut Init) -> Result<Self> {
        Ok(Self { gates: Dense::new(reads, 4 * units, Activation::Identity, init)? })
    }

    /// The size of h and of c.
    pub fn units(&self) -> usize {
        self.gates.bias.columns() / 4
    }

    /// One step. `reads` are joined along their last axis; in a plain LSTM they are x and h.
    pub fn step(&self, reads: &[&Var<T>], cell: &Var<T>) -> Memory<T> {
        Memory::after(&self.gates.apply(&Var::concat(reads, cell.shape().len() - 1)), cell)
    }
}

/// An [`LstmCell`] on images, whose gates are a convolution (Shi and others, 2015), with no peepholes.
#[derive(Clone, Debug)]
pub struct ConvLstmCell<T: Real = f32> {
    gates: Conv<T>,
}

module!(ConvLstmCell { gates: "" });

impl<T: Real> ConvLstmCell<T> {
    /// A cell that reads `reads` channels through a `size` × `size` kernel: those of the input, and
    /// the `units` of its last output.
    pub fn new(reads: usize, units: usize, size: usize, init: &mut Init) -> Result<Self> {
        Ok(Self { gates: Conv::new(reads, 4 * units, size, Activation::Identity, init)? })
    }

    /// One step on `[n, H, W, channels]`. `reads`, which are usually x and h, are joined by channel.
    pub fn step(&self, reads: &[&Var<T>], cell: &Var<T>) -> Memory<T> {
        Memory::after(&self.gates.apply(&Var::concat(reads, 3)), cell)
    }
}
