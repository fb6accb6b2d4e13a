//! Sutskever, Hinton and Taylor, "The recurrent temporal restricted Boltzmann machine" (2008), and Boulanger-Lewandowski,
//! Bengio and Vincent, "Modeling temporal dependencies in high-dimensional sequences" (2012).

use dgm_core::nn::Dense;
use dgm_core::{Activation, Config, Init, Param, Real, Result, Var, module, settings};

use crate::machine::Machine;
use crate::{ConditionalRbm, ConditionalRbmConfig};

settings! {
    /// The settings of a [`RecurrentRbm`].
    pub struct RecurrentRbmConfig(
        /// Visible units.
        width: usize => COUNT
    ) {
        /// Hidden units.
        hidden: usize = 100 => COUNT,
        /// Units of a recurrent network of its own, as in the RNN-RBM; with 0 the state is the hidden units' means, as in the RTRBM.
        state: usize = 100 => COUNT_OR_ZERO,
        /// How many earlier time steps the recurrence runs over, in training and in scoring.
        order: usize = 8 => 1..=4096,
        /// Gibbs sweeps in each step of contrastive divergence.
        k: usize = 10 => COUNT,
        /// Chains of annealed importance sampling (AIS) in the estimate of each row's Z.
        chains: usize = 8 => crate::partition::CHAINS,
        /// Temperatures that each chain of annealed importance sampling passes through.
        temperatures: usize = 300 => COUNT,
        /// Gibbs sweeps for each sampled time step.
        sample_steps: usize = 200 => COUNT,
    }
}

/// An RBM for each step of a sequence, whose biases are linear in the state u of a recurrent network:
///
/// E(vₜ, h | uₜ₋₁) = −(b + uₜ₋₁A)·vₜ − (c + uₜ₋₁B)·h − vₜᵀWh.
///
/// In the RTRBM the state is the mean of the hidden units, uₜ = σ(c + uₜ₋₁B + vₜW), and never a sample of them. In the
/// RNN-RBM it has weights of its own: uₜ = tanh(d + uₜ₋₁U + vₜV). The biases' gradients go back through time.
///
/// A row is a step, and its condition is its [`history`](ConditionalRbm::history). The state starts from a learned u₀ at the
/// first step of that history that has a 1.
#[doc(alias = "RTRBM", alias = "RNN-RBM")]
pub type RecurrentRbm<T = f32> = ConditionalRbm<T, RecurrentRbmConfig>;

impl Config for RecurrentRbmConfig {
    type Model<T: Real> = RecurrentRbm<T>;
    const NAME: &str = "recurrent-rbm";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<RecurrentRbm<T>> {
        let Self { width, hidden, state, order, k, chains, temperatures, sample_steps } = *self;
        let cell = (state > 0).then(|| Dense::new(width + state, state, Activation::Tanh, init));
        let cell = cell.transpose()?;
        let start = init.zeros([if state > 0 { state } else { hidden }])?;
        let settings =
            ConditionalRbmConfig { width, hidden, order, k, chains, temperatures, sample_steps };
        ConditionalRbm::new(self.clone(), settings, Some(Recurrence { start, cell }), init)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Recurrence<T: Real> {
    /// u₀.
    start: Param<T>,
    /// The RNN-RBM's network, which reads vₜ and then uₜ₋₁.
    cell: Option<Dense<T>>,
}
module!(Recurrence { start: "start", cell: "cell" });

impl<T: Real> Recurrence<T> {
    pub fn units(&self) -> usize {
        self.start.rows()
    }

    /// The state after each row's `history`, which has its latest step first. `hidden_bias` gives c + uB for a state u.
    pub fn state(
        &self,
        history: &Var<T>,
        machine: &Machine<T>,
        hidden_bias: impl Fn(&Var<T>) -> Var<T>,
    ) -> Var<T> {
        let ([width, _], rows) = (machine.sizes(), history.rows());
        let (mut state, mut begun) =
            (self.start.broadcast_to([rows, self.units()]), Var::zeros([rows, 1]));
        for lag in (0..history.columns() / width).rev() {
            let step = history.slice(1, lag * width..(lag + 1) * width);
            let next = match &self.cell {
                Some(cell) => cell.apply(&Var::concat(&[&step, &state], 1)),
                None => (step.matmul(&machine.weight) + hidden_bias(&state)).sigmoid(),
            };
            // The zeros before a sequence's start are no steps of it.
            begun = (begun + step.sum_each_row().reshape([rows, 1])).clamp(0.0, 1.0);
            state = (next - &state) * &begun + state;
        }
        state
    }
}
