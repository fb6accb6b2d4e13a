//! Kingma and Dhariwal, "Glow: generative flow with invertible 1×1 convolutions" (2018), and the same
//! with the splines of Durkan, Bekasov, Murray and Papamakarios, "Neural spline flows" (2019).

use dgm_core::range::Range;
use dgm_core::{Activation, Error, Init, Real, Result};
use serde::{Deserialize, Serialize};

use super::levels::{Scales, WARP, couple, warp};
use crate::transforms::{BINS, BOUND};
use crate::{ActNorm, Affine, Autoregressive, Chain, Lu, Permutation, Plan, Spline, Transform};

/// Adds an invertible linear map of `channels` channels, if `linear`.
fn mix<T: Real>(
    chain: Chain<T>,
    channels: usize,
    linear: bool,
    init: &mut Init,
) -> Result<Chain<T>> {
    Ok(if linear { chain.then(Lu::new(channels, init)?) } else { chain })
}

/// Adds `layers` of Glow's steps: actnorm, with `linear` an invertible linear map of the channels, and a coupling.
fn steps<T: Real>(
    chain: Chain<T>,
    plan: Plan,
    layers: usize,
    linear: bool,
    transform: impl Transform<T> + Copy + 'static,
    init: &mut Init,
) -> Result<Chain<T>> {
    let channels = plan.layout.shape().channels;
    (0..layers).try_fold(chain, |chain, index| {
        let chain = mix(chain.then(ActNorm::new(channels, init)?), channels, linear, init)?;
        couple(chain, plan, index, transform, init)
    })
}

flow! {
    /// Glow: steps of actnorm, an invertible 1×1 convolution and an affine coupling, at several scales.
    "glow": pub type Glow = GlowConfig {
        /// Steps of actnorm, 1×1 convolution and coupling, at each level of an image.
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
        /// Whether each step has a learned invertible linear map, or 1×1 convolution; without it the permutations are fixed, which is far quicker on wide rows.
        linear: bool = true,
    }
}

impl GlowConfig {
    fn bijection<T: Real>(&self, chain: Chain<T>, init: &mut Init) -> Result<Chain<T>> {
        let plan = Plan { layout: self.layout, hidden: &self.hidden, activation: self.activation };
        let scales = Scales { levels: self.levels, widen: self.widen, dense: self.dense };
        scales.build(warp(chain, self.warp, init)?, plan, &mut |chain, plan| {
            // A linear map of a whole image would cost more than all the rest.
            let is_dense_level = plan.layout.image.is_none() && self.layout.image.is_some();
            steps(chain, plan, self.layers, self.linear && !is_dense_level, Affine, init)
        })
    }
}

/// The kind of layer in a neural spline flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SplineLayers {
    /// Each spline depends on the other half of the row or image, as in Glow. Sampling is as quick as scoring.
    Coupling,
    /// Each spline depends on all the earlier features. It fits a little better, and is only for plain rows.
    Autoregressive,
}

flow! {
    /// The neural spline flow: rational-quadratic splines, between invertible linear maps.
    "nsf": pub type Nsf = NsfConfig {
        /// Spline layers, at each level of an image.
        layers: usize = 5 => 1..=1024,
        /// Units or channels in each hidden layer of each layer's network.
        hidden: Vec<usize> = vec![64, 64] => Each(COUNT),
        /// The hidden activation: `relu`, `leaky-relu`, `elu`, `silu`, `gelu`, `softplus`, `tanh` or `sigmoid`.
        activation: Activation = Activation::Relu,
        /// The kind of spline layer: `coupling`, or for plain rows `autoregressive`.
        kind: SplineLayers = SplineLayers::Coupling,
        /// Bins of each spline.
        bins: usize = 8 => BINS,
        /// The tail bound: each spline is the identity further than this from zero.
        bound: f64 = 5.0 => BOUND,
        /// Whether each layer has a learned invertible linear map, or 1×1 convolution; without it the permutations are fixed, which is far quicker on wide rows.
        linear: bool = true,
        /// For images, the most levels of the multiscale architecture, from 1 to 16.
        levels: usize = 3,
    }
}

impl NsfConfig {
    fn bijection<T: Real>(&self, chain: Chain<T>, init: &mut Init) -> Result<Chain<T>> {
        let (spline, layout) = (Spline::new(self.bins, self.bound)?, self.layout);
        if self.kind == SplineLayers::Coupling {
            (1..=16).check("levels", &self.levels)?;
            let plan = Plan { layout, hidden: &self.hidden, activation: self.activation };
            let scales = Scales { levels: self.levels, widen: false, dense: 0 };
            return scales.build(chain, plan, &mut |chain, plan| {
                steps(chain, plan, self.layers, self.linear, spline, init)
            });
        }
        Error::require(layout.image.is_none(), "kind", "autoregressive", "`coupling` for images")?;
        (0..self.layers).try_fold(chain.then(ActNorm::new(layout.width, init)?), |chain, _| {
            let layer = Autoregressive::new(layout, spline, &self.hidden, self.activation, init)?;
            let chain = chain.then(layer).then(Permutation::reversed(layout.width));
            mix(chain, layout.width, self.linear, init)
        })
    }
}
