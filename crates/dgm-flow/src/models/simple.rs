//! Rezende and Mohamed, "Variational inference with normalizing flows" (2015).
//!
//! The layers face the data, so that scoring is direct. For the paper's direction, put a chain of them
//! in an [`Inverse`](crate::Inverse).

use dgm_core::{Activation, Bijection, Init, Layout, Real, Result};

use super::levels::follow_condition;
use crate::{ActNorm, Chain, Plan, Planar, Radial, Rescale};

/// Adds `count` layers, between two scalings.
fn scaled<T: Real, B: Bijection<T> + 'static>(
    chain: Chain<T>,
    layout: Layout,
    count: usize,
    layer: fn(Layout, &mut Init) -> Result<B>,
    init: &mut Init,
) -> Result<Chain<T>> {
    let rows = Layout { image: None, ..layout };
    let plan = Plan { layout: rows, hidden: &[32], activation: Activation::Elu };
    let chain = follow_condition(chain.then(ActNorm::new(layout.width, init)?), plan, init)?;
    let chain = (0..count)
        .try_fold(chain, |chain, _| layer(layout, init).map(|layer| chain.then(layer)))?;
    Ok(chain.then(Rescale::new(layout.width, init)?))
}

flow! {
    /// The planar flow: layers that each stretch or squeeze space across one plane.
    "planar": pub type PlanarFlow = PlanarConfig {
        /// The number of planar layers.
        layers: usize = 32 => 1..=1024,
    }
}

impl PlanarConfig {
    fn bijection<T: Real>(&self, chain: Chain<T>, init: &mut Init) -> Result<Chain<T>> {
        scaled(chain, self.layout, self.layers, Planar::new, init)
    }
}

flow! {
    /// The radial flow: layers that each stretch or squeeze space around one point.
    "radial": pub type RadialFlow = RadialConfig {
        /// The number of radial layers.
        layers: usize = 32 => 1..=1024,
    }
}

impl RadialConfig {
    fn bijection<T: Real>(&self, chain: Chain<T>, init: &mut Init) -> Result<Chain<T>> {
        scaled(chain, self.layout, self.layers, Radial::new, init)
    }
}
