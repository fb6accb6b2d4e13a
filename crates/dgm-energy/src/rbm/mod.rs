//! The restricted Boltzmann machine (Smolensky, 1986; Hinton, 2002).

mod learning;
mod normaliser;

use dgm_core::{
    Activation, Config, Context, Domain, Encode, Error, Init, Model, Module, Name, Param, Persist,
    Real, Result, Role, State, Support, Var, module, settings,
};
use serde::{Deserialize, Serialize};

/// Where the chains that stand for the model begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RbmTraining {
    /// At the batch: contrastive divergence (Hinton, 2002).
    Cd,
    /// Where they ended last time: persistent contrastive divergence (Tieleman, 2008).
    Pcd,
}

settings! {
    /// The settings of an [`Rbm`].
    pub struct RbmConfig(
        /// Visible units.
        width: usize
    ) {
        /// Hidden units.
        hidden: usize = 500,
        /// `pcd` or `cd`.
        train: RbmTraining = RbmTraining::Pcd,
        /// Gibbs sweeps in each training step.
        k: usize = 1,
        /// Chains behind an estimate of Z.
        chains: usize = 96,
        /// Temperatures that each of those chains passes through.
        temperatures: usize = 10_000,
        /// Gibbs sweeps behind each sample.
        sample_sweeps: usize = 4000,
    }
}

/// A restricted Boltzmann machine with binary units, whose energy is
///
/// E(v, h) = −b·v − c·h − vᵀWh.
#[derive(Clone, Debug)]
pub struct Rbm<T: Real = f32> {
    config: RbmConfig,
    weights: Weights<T>,
    /// The [`LogZ`](crate::LogZ) of these weights, if it is known.
    normaliser: State<T>,
}

#[derive(Clone, Debug)]
struct Weights<T: Real> {
    /// W, `[visible, hidden]`.
    coupling: Param<T>,
    visible_bias: Param<T>,
    hidden_bias: Param<T>,
    /// The logits of the independent model that annealing starts from.
    base: State<T>,
}

module!(Weights {
    coupling: "weight",
    visible_bias: "visible_bias",
    hidden_bias: "hidden_bias",
    base: "base_logits"
});

impl<T: Real> Module<T> for Rbm<T> {
    fn visit<'a>(&'a self, name: Name, visitor: &mut dyn FnMut(Name, Role, &'a Var<T>)) {
        self.weights.visit(name, visitor);
        self.normaliser.visit(name.child(&"log_z"), visitor);
    }

    /// Whoever may change the weights voids Z, unless they supply that too, as loading does.
    fn visit_mut<'a>(
        &'a mut self,
        name: Name,
        visitor: &mut dyn FnMut(Name, Role, &'a mut Var<T>),
    ) {
        self.normaliser.0.values_mut().fill(T::zero());
        self.weights.visit_mut(name, visitor);
        self.normaliser.visit_mut(name.child(&"log_z"), visitor);
    }
}

impl Config for RbmConfig {
    type Model<T: Real> = Rbm<T>;
    const NAME: &str = "rbm";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Rbm<T>> {
        Error::require_count("width", self.width)?;
        Error::require_count("hidden", self.hidden)?;
        Error::require_count("k", self.k)?;
        Error::require_count("sample_sweeps", self.sample_sweeps)?;
        normaliser::check_annealing("chains", self.chains, self.temperatures)?;
        let weights = Weights {
            coupling: init.uniform([self.width, self.hidden], 0.02)?,
            visible_bias: init.zeros([self.width])?,
            hidden_bias: init.zeros([self.hidden])?,
            base: init.state([self.width], 0.0)?,
        };
        Ok(Rbm {
            config: self.clone(),
            weights,
            normaliser: init.state([normaliser::STORED], 0.0)?,
        })
    }
}

impl<T: Real> Rbm<T> {
    /// F(v) = −ln Σₕ e^(−E(v, h)) = −b·v − Σⱼ softplus(cⱼ + v·Wⱼ), from `[n, visible]` to `[n]`.
    pub fn free_energy(&self, visible: &Var<T>) -> Var<T> {
        let linear = (visible * &*self.weights.visible_bias).sum_each_row();
        -(linear + self.up(visible, Activation::Identity).softplus().sum_each_row())
    }

    /// p(h = 1 | v) = σ(c + vW), `[n, hidden]`.
    pub fn hidden_probabilities(&self, visible: &Var<T>) -> Var<T> {
        self.up(visible, Activation::Sigmoid)
    }

    /// p(v = 1 | h) = σ(b + Wh), `[n, visible]`.
    pub fn visible_probabilities(&self, hidden: &Var<T>) -> Var<T> {
        (hidden.matmul_transposed(&self.weights.coupling) + &*self.weights.visible_bias).sigmoid()
    }

    /// One sweep of block Gibbs sampling: h given v, then a new v given h.
    pub fn gibbs(&self, visible: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let hidden = context.bernoulli(&self.hidden_probabilities(visible));
        context.bernoulli(&self.visible_probabilities(&hidden))
    }

    fn up(&self, visible: &Var<T>, activation: Activation) -> Var<T> {
        visible.dense(&self.weights.coupling, Some(&self.weights.hidden_bias), activation, None)
    }
}

impl<T: Real> Model<T> for Rbm<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.width, Support::BINARY)
    }

    fn batch_rows(&self) -> usize {
        64
    }
}

impl<T: Real> Encode<T> for Rbm<T> {
    fn code(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.hidden_probabilities(x)
    }
}

impl<T: Real> Persist<T> for Rbm<T> {
    type Config = RbmConfig;

    fn config(&self) -> Option<&RbmConfig> {
        Some(&self.config)
    }
}
