//! Keeping a critic 1-Lipschitz.

use dgm_core::{Context, Network, Real, Var};

/// (‖∇D(x̂)‖ − 1)² for each row, at a random point x̂ between its `real` and its `fake` row: `[n]`.
/// It is differentiable in the critic's weights (Gulrajani and others, 2017).
pub fn gradient_penalty<T: Real>(
    critic: &dyn Network<T>,
    real: &Var<T>,
    fake: &Var<T>,
    context: &mut Context<T>,
) -> Var<T> {
    let between = (real + context.uniform(1) * (fake - real)).traced();
    let slope = critic.forward(&between, context).traced_gradient(&between);
    // The root has no derivative at zero.
    ((slope.square().sum_each_row() + 1e-12).sqrt() - 1.0).square()
}
