//! Two layers of units and the weights between them: the part that most of the family is built from.

mod contrast;
mod path;
mod stack;
mod tempering;

use dgm_core::{
    Activation, Buffer, Context, Dataset, Domain, Init, Initialised, Param, Real, Result, Rng,
    Subset, Var, module,
};
use serde::{Deserialize, Serialize};

pub use contrast::{Chains, Contrast, Statistics, descend};
pub use path::BinaryPath;
pub use stack::Stack;
pub use tempering::ladder;

/// A kind of hidden unit, with total input a.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HiddenUnits {
    /// Bernoulli: 1 with probability σ(a), and else 0.
    Binary,
    /// Noisy rectified linear: max(0, a + N(0, σ(a))) (Nair and Hinton, 2010).
    NoisyRelu,
    /// Gaussian: a + N(0, 1).
    Linear,
}

impl HiddenUnits {
    /// From a unit's input to its value with no noise.
    pub(crate) fn activation(self) -> Activation {
        match self {
            Self::Binary => Activation::Sigmoid,
            Self::NoisyRelu => Activation::Relu,
            Self::Linear => Activation::Identity,
        }
    }

    pub(crate) fn draw<T: Real>(self, inputs: &Var<T>, context: &mut Context<T>) -> Var<T> {
        match self {
            Self::Binary => context.bernoulli(&inputs.sigmoid()),
            Self::NoisyRelu => {
                (inputs + inputs.sigmoid().sqrt() * context.normal(inputs.columns())).relu()
            }
            Self::Linear => inputs + context.normal(inputs.columns()),
        }
    }
}

/// With binary units, E(v, h) = −b·v − c·h − vᵀWh. A bias may also have a row for each row of a batch.
#[derive(Clone, Debug)]
pub struct Machine<T: Real> {
    /// W, `[visible, hidden]`.
    pub weight: Param<T>,
    pub visible_bias: Param<T>,
    pub hidden_bias: Param<T>,
    /// The logits of the independent visible and hidden units that annealing starts from.
    pub base: Buffer<T>,
    pub hidden_base: Buffer<T>,
    pub units: HiddenUnits,
    pub initialised: Initialised,
}
module!(Machine {
    weight: "weight",
    visible_bias: "visible_bias",
    hidden_bias: "hidden_bias",
    base: "base_logits",
    hidden_base: "hidden_base_logits",
    initialised: "visible_bias.initialised"
});

/// activation(x·w + bias), for a bias of either rank.
fn affine<T: Real>(x: &Var<T>, w: &Var<T>, bias: &Var<T>, activation: Activation) -> Var<T> {
    match bias.shape().len() {
        1 => x.dense(w, Some(bias), activation, None),
        _ => (x.matmul(w) + bias).activate(activation),
    }
}

/// Rows enough for base rates.
const BASE_ROWS: usize = 5000;

/// Like [`base_logits`], from only some of `data`.
pub fn rough_base_logits<T: Real>(
    domain: Domain,
    data: &dyn Dataset<T>,
    seed: u64,
    units: impl Fn(&Var<T>, &mut Context<T>) -> Var<T> + Sync,
) -> Result<Var<T>> {
    let rows = Rng::seeded(seed).choose(BASE_ROWS, data.rows());
    base_logits(domain, &Subset { of: data, indices: &rows }, seed, units)
}

/// The smoothed logits of the mean of each column of `units`, which gives them for a batch of `data`.
pub fn base_logits<T: Real>(
    domain: Domain,
    data: &dyn Dataset<T>,
    seed: u64,
    units: impl Fn(&Var<T>, &mut Context<T>) -> Var<T> + Sync,
) -> Result<Var<T>> {
    let ones = domain.column_means(data, seed, units)?.affine(data.rows() as f64, 1.0);
    Ok((&ones / (data.rows() as f64 + 2.0 - &ones).clamp(1.0, f64::MAX)).ln())
}

impl<T: Real> Machine<T> {
    pub fn new(visible: usize, hidden: usize, init: &mut Init) -> Result<Self> {
        Ok(Self {
            weight: init.uniform([visible, hidden], 0.02)?,
            visible_bias: init.zeros([visible])?,
            hidden_bias: init.zeros([hidden])?,
            base: init.state([visible], 0.0)?,
            hidden_base: init.state([hidden], 0.0)?,
            initialised: Initialised::default(),
            units: HiddenUnits::Binary,
        })
    }

    /// `[visible, hidden]`.
    pub fn sizes(&self) -> [usize; 2] {
        [self.weight.rows(), self.weight.columns()]
    }

    /// Sets the base of annealing and, unless they have been trained, the visible biases.
    pub fn start_at(&mut self, logits: Var<T>) {
        if self.initialised.set() {
            self.visible_bias.0 = logits.clone();
        }
        self.base.0 = logits;
    }

    /// c + vW.
    pub fn hidden_inputs(&self, visible: &Var<T>) -> Var<T> {
        affine(visible, &self.weight, &self.hidden_bias, Activation::Identity)
    }

    /// The hidden units with no noise; for binary ones, p(h = 1 | v).
    pub fn hidden_means(&self, visible: &Var<T>) -> Var<T> {
        affine(visible, &self.weight, &self.hidden_bias, self.units.activation())
    }

    /// b + Wh.
    pub fn visible_inputs(&self, hidden: &Var<T>) -> Var<T> {
        hidden.matmul_transposed(&self.weight) + &*self.visible_bias
    }

    /// F(v) = −ln Σₕ e^(−E(v, h)) = −b·v − Σⱼ softplus(cⱼ + v·Wⱼ).
    pub fn free_energy(&self, visible: &Var<T>) -> Var<T> {
        -((visible * &*self.visible_bias).sum_each_row()
            + self.hidden_inputs(visible).softplus().sum_each_row())
    }

    /// The same distribution with the layers' roles exchanged.
    pub fn flipped(&self) -> Self {
        let mut flipped = Self { weight: Param(self.weight.transpose()), ..self.clone() };
        std::mem::swap(&mut flipped.visible_bias, &mut flipped.hidden_bias);
        std::mem::swap(&mut flipped.base, &mut flipped.hidden_base);
        flipped
    }
}
