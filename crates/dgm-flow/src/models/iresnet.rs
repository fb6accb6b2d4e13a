//! Behrmann, Grathwohl, Chen, Duvenaud and Jacobsen, "Invertible residual networks" (2019).

use dgm_core::{Activation, Init, Real, Result};

use super::levels::{Scales, WARP, follow_condition, warp};
use crate::networks::LIPSCHITZ;
use crate::{ActNorm, Chain, LogDet, Plan, Residual};

/// The Jacobians of a batch must fit in memory, with the record of how each row was found.
const MAX_EXACT_WIDTH: usize = 128;

flow! {
    /// Invertible residual blocks, dense or convolutional, with actnorm between them.
    "iresnet": pub type IResNet = IResNetConfig {
        /// Residual blocks, at each level of an image.
        layers: usize = 8 => 1..=1024,
        /// Units or channels in each hidden layer of each block.
        hidden: Vec<usize> = vec![64, 64] => Each(COUNT),
        /// The hidden activation: `elu`, `silu`, `gelu`, `softplus` or `tanh`; the log-determinant learns through its curvature.
        activation: Activation = Activation::Elu,
        /// The bound on the Lipschitz constant of each block's branch, up to 0.98.
        lipschitz: f64 = 0.95 => LIPSCHITZ,
        /// Rows of up to this many features get an exact log-determinant, and wider ones an unbiased estimate.
        exact_up_to: usize = 16 => 0..=MAX_EXACT_WIDTH,
        /// For images, the most levels of the multiscale architecture.
        levels: usize = 3 => 1..=16,
        /// Bins of a learned spline that every value goes through first; 0 for none.
        warp: usize = 0 => WARP,
    }
}

impl IResNetConfig {
    fn bijection<T: Real>(&self, chain: Chain<T>, init: &mut Init) -> Result<Chain<T>> {
        let log_det =
            if self.layout.width <= self.exact_up_to { LogDet::Exact } else { LogDet::Series };
        let plan = Plan { layout: self.layout, hidden: &self.hidden, activation: self.activation };
        let chain = follow_condition(warp(chain, self.warp, init)?, plan, init)?;
        Scales { levels: self.levels, widen: false, dense: 0 }.build(
            chain,
            plan,
            &mut |chain, plan| {
                let channels = plan.layout.shape().channels;
                (0..self.layers).try_fold(chain.then(ActNorm::new(channels, init)?), |chain, _| {
                    let block = Residual::new(
                        plan.layout,
                        plan.contraction(self.lipschitz, init)?,
                        log_det,
                    );
                    Ok(chain.then(block).then(ActNorm::new(channels, init)?))
                })
            },
        )
    }
}
