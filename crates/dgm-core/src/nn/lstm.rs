//! Long short-term memory (Hochreiter and Schmidhuber, 1997; Gers and others, 2000).

use super::Dense;
use crate::{Activation, Init, Real, Result, Var, module};

/// What an LSTM carries from step to step, each `[…, units]`.
#[derive(Clone, Debug)]
pub struct Memory<T: Real = f32> {
    /// h, the output.
    pub hidden: Var<T>,
    /// c, the cell.
    pub cell: Var<T>,
}

/// With (i, f, o, g) an affine function of what a step reads,
///
/// c′ = σ(f) ⊙ c + σ(i) ⊙ tanh g, and h′ = σ(o) ⊙ tanh c′.
#[derive(Clone, Debug)]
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
        let (axis, units) = (cell.shape().len() - 1, self.units());
        let (gates, content) = self.gates.apply(&Var::concat(reads, axis)).split_columns(3 * units);
        let gates = gates.sigmoid();
        let [input, forget, output] =
            [0, 1, 2].map(|gate| gates.slice(axis, gate * units..(gate + 1) * units));
        let cell = forget * cell + input * content.tanh();
        Memory { hidden: output * cell.tanh(), cell }
    }
}
