//! Papamakarios, Pavlakou and Murray, "Masked autoregressive flow for density estimation" (2017);
//! Kingma and others, "Improved variational inference with inverse autoregressive flow" (2016).

use dgm_core::{Activation, Init, Layout, Real, Result};

use crate::{ActNorm, Affine, Autoregressive, Chain, Inverse, Permutation};

/// Affine autoregressive layers, with the order of the features reversed after each.
fn layers<T: Real>(
    layout: Layout,
    count: usize,
    hidden: &[usize],
    activation: Activation,
    init: &mut Init,
) -> Result<Chain<T>> {
    (0..count).try_fold(Chain::new(), |chain, _| {
        let layer = Autoregressive::new(layout, Affine, hidden, activation, init)?;
        Ok(chain.then(layer).then(Permutation::reversed(layout.width)))
    })
}

/// Logits lie far from zero, and these layers can only scale them a little at a time.
fn standardised<T: Real>(chain: Chain<T>, logit: f64, init: &mut Init) -> Result<Chain<T>> {
    Ok(if logit > 0.0 { chain.then(ActNorm::new(1, init)?) } else { chain })
}

flow! {
    /// The masked autoregressive flow. It scores in one pass, and samples a feature at a time.
    "maf": pub type Maf = MafConfig {
        /// The number of autoregressive layers.
        layers: usize = 5 => 1..=1024,
        /// Units in each hidden layer of each layer's network.
        hidden: Vec<usize> = vec![64, 64] => Each(COUNT),
        /// The hidden activation: `relu`, `leaky-relu`, `elu`, `silu`, `gelu`, `softplus`, `tanh` or `sigmoid`.
        activation: Activation = Activation::Relu,
    }
}

impl MafConfig {
    fn bijection<T: Real>(&self, chain: Chain<T>, init: &mut Init) -> Result<Chain<T>> {
        let layers = layers(self.layout, self.layers, &self.hidden, self.activation, init)?;
        Ok(standardised(chain, self.logit, init)?.then(layers))
    }
}

flow! {
    /// The inverse autoregressive flow: a [`Maf`] run the other way. It samples in one pass, and scores
    /// a feature at a time.
    "iaf": pub type Iaf = IafConfig {
        /// The number of autoregressive layers.
        layers: usize = 5 => 1..=1024,
        /// Units in each hidden layer of each layer's network.
        hidden: Vec<usize> = vec![64, 64] => Each(COUNT),
        /// The hidden activation: `relu`, `leaky-relu`, `elu`, `silu`, `gelu`, `softplus`, `tanh` or `sigmoid`.
        activation: Activation = Activation::Relu,
    }
}

impl IafConfig {
    fn bijection<T: Real>(&self, chain: Chain<T>, init: &mut Init) -> Result<Chain<T>> {
        let layers = layers(self.layout, self.layers, &self.hidden, self.activation, init)?;
        Ok(standardised(chain, self.logit, init)?.then(Inverse::of(layers)))
    }
}
