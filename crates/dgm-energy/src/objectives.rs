//! Losses that fit an energy with no samples from it, and no Z.
//!
//! Each gives a number for each row, and is differentiable in the energy's weights. The score is
//! −∇E, the gradient in x.

use dgm_core::{Context, Real, Var};

/// An energy: `[n, d]` to `[n]`.
pub type Energy<'a, T> = &'a mut dyn FnMut(&Var<T>) -> Var<T>;

/// `x` as a variable, and ∇E there.
fn slope<T: Real>(energy: Energy<T>, x: &Var<T>) -> (Var<T>, Var<T>) {
    let x = x.traced();
    let slope = energy(&x).traced_gradient(&x);
    (x, slope)
}

/// ½‖∇E‖² − tr ∇²E (Hyvärinen, 2005). It costs a backward pass for each dimension.
pub fn score_matching<T: Real>(energy: Energy<T>, x: &Var<T>) -> Var<T> {
    let (x, slope) = slope(energy, x);
    let curvature =
        |i: usize| slope.slice(1, i..i + 1).traced_gradient(&x).slice(1, i..i + 1).sum_each_row();
    (0..x.columns()).fold(slope.square().sum_each_row() * 0.5, |loss, i| loss - curvature(i))
}

/// ½‖∇E‖² − vᵀ(∇²E)v for random signs v, which has the mean of [`score_matching`] (Song, Garg, Shi and
/// Ermon, 2019).
pub fn sliced_score_matching<T: Real>(
    energy: Energy<T>,
    x: &Var<T>,
    context: &mut Context<T>,
) -> Var<T> {
    let ((x, slope), signs) = (slope(energy, x), context.signs(x.columns()));
    (slope.square() * 0.5 - (&slope * &signs).traced_gradient(&x) * signs).sum_each_row()
}

/// ½‖∇E(x + σε) − ε/σ‖², less its constant, which fits the data blurred by noise of size σ (Vincent,
/// 2011). It is averaged over ε and −ε, which cancels most of its variance when σ is small.
pub fn denoising_score_matching<T: Real>(
    energy: Energy<T>,
    x: &Var<T>,
    sigma: f64,
    context: &mut Context<T>,
) -> Var<T> {
    let noise = context.normal(x.columns());
    let [ahead, behind] = [sigma, -sigma].map(|sigma| {
        let slope = slope(energy, &(x + &noise * sigma)).1;
        (&slope * (&slope * 0.5 - &noise / sigma)).sum_each_row()
    });
    (ahead + behind) * 0.5
}

/// The logistic loss of telling data from noise (Gutmann and Hyvärinen, 2010), given
/// ln p_model − ln p_noise at a row of each. The model's ln Z must be one of its parameters.
pub fn noise_contrast<T: Real>(at_data: &Var<T>, at_noise: &Var<T>) -> Var<T> {
    (-at_data).softplus() + at_noise.softplus()
}
