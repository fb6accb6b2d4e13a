//! Dinh, Krueger and Bengio, "NICE: non-linear independent components estimation" (2015); Dinh,
//! Sohl-Dickstein and Bengio, "Density estimation using Real NVP" (2017).

use dgm_core::{Activation, Init, Layout, Real, Result};

use super::levels::{Scales, WARP, couple, warp};
use crate::{ActNorm, Additive, Affine, Chain, Plan};

flow! {
    /// NICE: additive couplings of dense networks, and then a scale for each feature.
    "nice": pub type Nice = NiceConfig {
        /// The number of coupling layers.
        layers: usize = 8 => 1..=1024,
        /// Units in each hidden layer of each coupling's network.
        hidden: Vec<usize> = vec![64, 64] => Each(COUNT),
        /// The hidden activation: `relu`, `leaky-relu`, `elu`, `silu`, `gelu`, `softplus`, `tanh` or `sigmoid`.
        activation: Activation = Activation::Relu,
    }
}

impl NiceConfig {
    fn bijection<T: Real>(&self, mut chain: Chain<T>, init: &mut Init) -> Result<Chain<T>> {
        let layout = Layout { image: None, ..self.layout };
        let plan = Plan { layout, hidden: &self.hidden, activation: self.activation };
        chain = chain.then(ActNorm::new(1, init)?);
        for index in 0..self.layers {
            chain = couple(chain, plan, index, Additive, init)?;
        }
        Ok(chain.then(ActNorm::new(layout.width, init)?))
    }
}

flow! {
    /// Real NVP: affine couplings that change the two halves of a row in turn. On images they work at several
    /// scales, under masks that are checkerboards, alternate rows and alternate columns.
    "realnvp": pub type RealNvp = RealNvpConfig {
        /// Coupling layers, at each level of an image.
        layers: usize = 8 => 1..=1024,
        /// Units or channels in each hidden layer of each coupling's network.
        hidden: Vec<usize> = vec![64, 64] => Each(COUNT),
        /// The hidden activation: `relu`, `leaky-relu`, `elu`, `silu`, `gelu`, `softplus`, `tanh` or `sigmoid`.
        activation: Activation = Activation::Relu,
        /// For images, the most levels of the multiscale architecture.
        levels: usize = 3 => 1..=16,
        /// Whether each level has twice the hidden channels of the one before.
        widen: bool = false,
        /// For images, the hidden units of a last level of dense couplings, which see the whole image at once; 0 for none.
        dense: usize = 0 => COUNT_OR_ZERO,
        /// Bins of a learned spline that every value goes through first; 0 for none.
        warp: usize = 0 => WARP,
    }
}

impl RealNvpConfig {
    fn bijection<T: Real>(&self, chain: Chain<T>, init: &mut Init) -> Result<Chain<T>> {
        let plan = Plan { layout: self.layout, hidden: &self.hidden, activation: self.activation };
        let scales = Scales { levels: self.levels, widen: self.widen, dense: self.dense };
        scales.build(warp(chain, self.warp, init)?, plan, &mut |mut chain, plan| {
            if let Some(image) = plan.layout.image {
                chain = chain.then(ActNorm::new(image.channels, init)?);
            }
            (0..self.layers)
                .try_fold(chain, |chain, index| couple(chain, plan, index, Affine, init))
        })
    }
}
