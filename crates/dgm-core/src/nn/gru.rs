//! Gated recurrent units (Cho and others, 2014), with the reset gate placed as in PyTorch.

use super::{Conv, Dense};
use crate::Activation::Identity;
use crate::{Init, Real, Result, Var, module};

/// One step of a gated recurrent unit. With (r, z, n) an affine function of the input, and (r′, z′, n′) one of the state h,
///
/// h′ = (1 − u) ⊙ tanh(n + σ(r + r′) ⊙ n′) + u ⊙ h, where u = σ(z + z′).
#[derive(Clone, Debug)]
#[doc(alias = "GRUCell")]
pub struct GruCell<T: Real = f32> {
    input: Dense<T>,
    hidden: Dense<T>,
}
module!(GruCell { input: "input", hidden: "hidden" });

impl<T: Real> GruCell<T> {
    /// A cell that reads `inputs` numbers at each step, and has a state of `units`.
    pub fn new(inputs: usize, units: usize, init: &mut Init) -> Result<Self> {
        let mut gates = |reads| Dense::new(reads, 3 * units, Identity, init);
        Ok(Self { input: gates(inputs)?, hidden: gates(units)? })
    }

    /// The next state, from `x`, `[…, inputs]`, and the state `hidden`, `[…, units]`.
    pub fn step(&self, x: &Var<T>, hidden: &Var<T>) -> Var<T> {
        next_state([self.input.apply(x), self.hidden.apply(hidden)], hidden)
    }
}

/// A [`GruCell`] on images, whose gates are convolutions (Ballas and others, 2016).
#[derive(Clone, Debug)]
pub struct ConvGruCell<T: Real = f32> {
    input: Conv<T>,
    hidden: Conv<T>,
}
module!(ConvGruCell { input: "input", hidden: "hidden" });

impl<T: Real> ConvGruCell<T> {
    /// A cell that reads `inputs` channels through a `size` × `size` kernel, and keeps `units`.
    pub fn new(inputs: usize, units: usize, size: usize, init: &mut Init) -> Result<Self> {
        let mut gates = |reads| Conv::new(reads, 3 * units, size, Identity, init);
        Ok(Self { input: gates(inputs)?, hidden: gates(units)? })
    }

    /// The next state, from `x`, `[n, H, W, inputs]`, and the state `hidden`, `[n, H, W, units]`.
    pub fn step(&self, x: &Var<T>, hidden: &Var<T>) -> Var<T> {
        next_state([self.input.apply(x), self.hidden.apply(hidden)], hidden)
    }
}

fn next_state<T: Real>(sums: [Var<T>; 2], hidden: &Var<T>) -> Var<T> {
    let units = hidden.columns();
    let [(gates, content), (own_gates, own_content)] =
        sums.map(|sums| sums.split_columns(2 * units));
    let (reset, update) = (gates + own_gates).sigmoid().split_columns(units);
    let candidate = (content + reset * own_content).tanh();
    update * (hidden - &candidate) + candidate
}
