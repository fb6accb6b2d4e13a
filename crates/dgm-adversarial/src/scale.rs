//! Networks see numbers from 0 to 1 stretched to [−1, 1], and a generator of those ends in tanh.

use dgm_core::range::Where;
use dgm_core::{Activation, Dataset, Domain, Module, Real, Result, Support, Var};

pub(crate) const REAL_OR_UNIT: Where<Support> =
    Where(|support| !support.is_discrete(), "real or unit, as gradients must pass through samples");

#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    is_unit: bool,
}

impl Scale {
    pub const UNIT: Self = Self { is_unit: true };

    pub fn of(support: Support) -> Self {
        Self { is_unit: support == Support::Unit }
    }

    pub fn last_activation(self) -> Activation {
        if self.is_unit { Activation::Tanh } else { Activation::Identity }
    }

    pub fn inward<T: Real>(self, x: &Var<T>) -> Var<T> {
        if self.is_unit { x.affine(2.0, -1.0) } else { x.clone() }
    }

    pub fn outward<T: Real>(self, x: &Var<T>) -> Var<T> {
        if self.is_unit { x.affine(0.5, 0.5).clamp(0.0, 1.0) } else { x.clone() }
    }
}

/// Sets the last array of `network`, if it is a bias for each feature of `Unit` rows, to `factor` times the
/// logit of the feature's mean. Pixels that start far from their usual shade can stick at the wrong end.
pub(crate) fn start_at_means<T: Real>(
    network: &mut (impl Module<T> + ?Sized),
    factor: f64,
    domain: Domain,
    data: &dyn Dataset<T>,
) -> Result<()> {
    let fits =
        |bias: &&mut Var<T>| domain.support == Support::Unit && bias.shape()[..] == [domain.width];
    if let Some(bias) = network.parameters_mut().pop().filter(fits) {
        let means = domain.column_means(data, 0, |x, _| x.clone())?.clamp(0.01, 0.99);
        *bias = (&means / (1.0 - &means)).ln() * factor;
    }
    Ok(())
}
