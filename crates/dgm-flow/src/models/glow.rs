//! Kingma and Dhariwal, "Glow: generative flow with invertible 1×1 convolutions" (2018), and the same
//! with the splines of Durkan, Bekasov, Murray and Papamakarios, "Neural spline flows" (2019).

use dgm_core::{Activation, Error, Init, Real, Result};
use serde::{Deserialize, Serialize};

use super::levels::{Scales, couple, warp};
use crate::{ActNorm, Affine, Autoregressive, Chain, Lu, Permutation, Plan, Spline, Transform};

/// Adds `layers` of Glow's steps: actnorm, an invertible linear map of the channels, and a coupling.
fn steps<T: Real>(
    chain: Chain<T>,
    plan: Plan,
    layers: usize,
    transform: impl Transform<T> + Copy + 'static,
    init: &mut Init,
) -> Result<Chain<T>> {
    let channels = plan.layout.shape().channels;
    (0..layers).try_fold(chain, |chain, index| {
        let chain = chain.then(ActNorm::new(channels, init)?).then(Lu::new(channels, init)?);
        couple(chain, plan, index, transform, init)
    })
}

flow! {
    /// Steps of actnorm, an invertible 1×1 convolution and an affine coupling, at several scales.
    "glow": pub type Glow = GlowConfig {
        /// Steps, at each level of an image.
        layers: usize = 8,
        /// Units or channels in each hidden layer of each coupling's network.
        hidden: Vec<usize> = vec![64, 64],
        /// `relu`, `leaky-relu`, `elu`, `softplus`, `tanh` or `sigmoid`.
        activation: Activation = Activation::Relu,
        /// The most scales of an image.
        levels: usize = 3,
        /// Whether each level has twice the hidden channels of the one before.
        widen: bool = false,
        /// Pieces of a learned spline that every value goes through first; 0 for none.
        warp: usize = 0,
    }
}

impl GlowConfig {
    fn bijection<T: Real>(&self, chain: Chain<T>, init: &mut Init) -> Result<Chain<T>> {
        let plan = Plan { layout: self.layout, hidden: &self.hidden, activation: self.activation };
        let scales = Scales { levels: self.levels, widen: self.widen };
        scales.build(warp(chain, self.warp, init)?, plan, &mut |chain, plan| {
            steps(chain, plan, self.layers, Affine, init)
        })
    }
}

/// What gives a spline flow's parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SplineLayers {
    /// The other half of the row or image, as in Glow. Sampling is as quick as scoring.
    Coupling,
    /// All the earlier cells. It fits a little better, and is only for plain rows.
    Autoregressive,
}

flow! {
    /// Rational-quadratic splines, between invertible linear maps.
    "nsf": pub type Nsf = NsfConfig {
        /// Spline layers, at each level of an image.
        layers: usize = 5,
        /// Units or channels in each hidden layer of each layer's network.
        hidden: Vec<usize> = vec![64, 64],
        /// `relu`, `leaky-relu`, `elu`, `softplus`, `tanh` or `sigmoid`.
        activation: Activation = Activation::Relu,
        /// `coupling` or `autoregressive`.
        kind: SplineLayers = SplineLayers::Coupling,
        /// Pieces of each spline.
        bins: usize = 8,
        /// Each spline is the identity further than this from zero.
        bound: f64 = 5.0,
        /// The most scales of an image.
        levels: usize = 3,
    }
}

impl NsfConfig {
    fn bijection<T: Real>(&self, chain: Chain<T>, init: &mut Init) -> Result<Chain<T>> {
        let (spline, layout) = (Spline::new(self.bins, self.bound)?, self.layout);
        if self.kind == SplineLayers::Coupling {
            let plan = Plan { layout, hidden: &self.hidden, activation: self.activation };
            let scales = Scales { levels: self.levels, widen: false };
            return scales.build(chain, plan, &mut |chain, plan| {
                steps(chain, plan, self.layers, spline, init)
            });
        }
        Error::require(layout.image.is_none(), "kind", "autoregressive", "`coupling` for images")?;
        (0..self.layers).try_fold(chain.then(ActNorm::new(layout.width, init)?), |chain, _| {
            let layer = Autoregressive::new(layout, spline, &self.hidden, self.activation, init)?;
            Ok(chain
                .then(layer)
                .then(Permutation::reversed(layout.width))
                .then(Lu::new(layout.width, init)?))
        })
    }
}
