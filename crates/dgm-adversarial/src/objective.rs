//! What a generator and a discriminator minimise, and what keeps the discriminator smooth.

use dgm_core::{Context, Real, Var, settings};
use serde::{Deserialize, Serialize};

use crate::GanLoss;

/// What bounds a discriminator's Lipschitz constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Constraint {
    /// The discriminator is unconstrained.
    None,
    /// The discriminator's weights are clipped after each step (Arjovsky, Chintala and Bottou, 2017).
    Clipping,
    /// A [`gradient_penalty`] is added to the discriminator's loss (Gulrajani and others, 2017).
    GradientPenalty,
    /// Each layer's weights are divided by their largest singular value (Miyato and others, 2018).
    SpectralNorm,
}

settings! {
    /// A GAN's loss, and the constraint on its discriminator. The defaults are those of WGAN-GP.
    pub struct ObjectiveConfig() {
        /// The adversarial loss: `non-saturating`, `minimax`, `least-squares`, `hinge`, `wasserstein`, `relativistic`, `kl`, `reverse-kl`, `pearson`, `hellinger`, `jensen-shannon` or `mmd`.
        loss: GanLoss = GanLoss::Wasserstein,
        /// The Lipschitz constraint on the discriminator: `none`, `clipping`, `gradient-penalty` or `spectral-norm`.
        constraint: Constraint = Constraint::GradientPenalty,
        /// λ, the weight of the gradient penalty.
        penalty: f64 = 10.0 => POSITIVE,
        /// Under weight clipping, the largest size of a discriminator's weight.
        clip_weights: f64 = 0.05 => POSITIVE,
        /// Under spectral norm, the norm of the discriminator's last layer; the others have norm 1.
        spectral_bound: f64 = 1.0 => POSITIVE,
        /// Feature matching: whether the generator matches the mean of the discriminator's features, in place of its usual loss.
        feature_matching: bool = false,
    }
}

/// (‖∇D(x̂)‖ − 1)² for each row, at a random point x̂ between its `real` and its `fake` row: `[n]`. It is
/// differentiable in the weights of the `critic` D, which must treat rows independently.
pub fn gradient_penalty<T: Real>(
    critic: impl FnOnce(&Var<T>, &mut Context<T>) -> Var<T>,
    real: &Var<T>,
    fake: &Var<T>,
    context: &mut Context<T>,
) -> Var<T> {
    let between = (real + context.uniform(1) * (fake - real)).traced();
    let slope = critic(&between, context).traced_gradient(&between);
    // The root has no derivative at zero.
    ((slope.square().sum_each_row() + 1e-12).sqrt() - 1.0).square()
}
