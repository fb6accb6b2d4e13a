//! Dinh, Sohl-Dickstein and Bengio, "Density estimation using Real NVP" (2017), for vectors.

use dgm_core::nn::Mlp;
use dgm_core::{Activation, Config, Error, Init, Real, Result, Support, settings};

use crate::{AffineCoupling, Chain, Flow, Logit, Permutation};

settings! {
    /// The settings of a [`RealNvp`].
    pub struct RealNvpConfig(
        /// Columns.
        width: usize
    ) {
        /// Coupling layers.
        layers: usize = 8,
        /// Units in each hidden layer of each coupling's network.
        hidden: Vec<usize> = vec![64, 64],
        /// `relu`, `leaky-relu`, `elu`, `tanh` or `sigmoid`.
        activation: Activation = Activation::Relu,
        /// Whether each pair of couplings divides the columns anew.
        shuffle: bool = true,
        /// For values from 0 to 1, the margin of a logit that comes first; 0 for no logit.
        logit: f64 = 0.0,
    }
}

/// Affine couplings that change the two halves of a row in turn.
pub type RealNvp<T = f32> = Flow<T, RealNvpConfig>;

impl Config for RealNvpConfig {
    type Model<T: Real> = RealNvp<T>;
    const NAME: &str = "realnvp";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<RealNvp<T>> {
        Error::require_count("width", self.width)?;
        Error::require((1..=1024).contains(&self.layers), "layers", self.layers, "from 1 to 1024")?;
        Error::require(
            (0.0..0.5).contains(&self.logit),
            "logit",
            self.logit,
            "at least 0 and below 0.5",
        )?;
        let (mut chain, mut kept, mut support) = (Chain::new(), self.width / 2, Support::Real);
        if self.logit > 0.0 {
            (chain, support) = (chain.then(Logit { margin: self.logit }), Support::Unit);
        }
        for layer in 0..self.layers {
            let changed = self.width - kept;
            let mut network = Mlp::new(kept, &self.hidden, 2 * changed, self.activation, init)?;
            // Each layer starts as the identity, so that a deep flow trains as easily as a shallow one.
            network.output_layer().weight.0.values_mut().fill(T::zero());
            if self.shuffle && layer % 2 == 0 {
                chain = chain.then(Permutation::evens_first(self.width));
            }
            (chain, kept) = (chain.then(AffineCoupling::new(kept, network)), changed);
        }
        Ok(Flow::new(self.width, chain).configured(self.clone(), support))
    }
}
