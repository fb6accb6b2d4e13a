//! Mixtures of one-dimensional Gaussians or discretised logistics.

use super::normal::LN_SQRT_TAU;
use crate::kernels::elementwise::Unary;
use crate::{Real, Var};

/// ln s stays within ± this, so that tied values cannot draw a component into a spike.
const MAX_LOG_SCALE: f64 = 7.0;

/// A mixture for each of m features. Arrays are `[components, m]`, which keeps every op vectorised
/// however few components there are.
pub(super) struct Mixture<T: Real> {
    location: Var<T>,
    log_scale: Var<T>,
    /// `None` for a single component.
    logits: Option<Var<T>>,
}

impl<T: Real> Mixture<T> {
    pub fn parameters(components: usize) -> usize {
        if components == 1 { 2 } else { 3 * components }
    }

    /// Reads `[m, parameters]`: locations, then log-scales, then logits.
    pub fn new(parameters: &Var<T>, components: usize) -> Self {
        let planes = parameters.transpose();
        let part = |index| planes.slice(0, index * components..(index + 1) * components);
        let log_scale = part(1).clamp(-MAX_LOG_SCALE, MAX_LOG_SCALE);
        Self { location: part(0), log_scale, logits: (components > 1).then(|| part(2)) }
    }

    /// ln Σ πₖ pₖ from each component's ln pₖ.
    fn mix(&self, log_prob: Var<T>) -> Var<T> {
        match &self.logits {
            Some(logits) => (log_prob + logits).log_sum_exp(0) - logits.log_sum_exp(0),
            None => log_prob,
        }
    }

    pub fn mean(&self) -> Var<T> {
        match &self.logits {
            Some(logits) => (logits.log_softmax(0).exp() * &self.location).sum_axis(0),
            None => self.location.clone(),
        }
    }

    pub fn gaussian_log_prob(&self, x: &Var<T>) -> Var<T> {
        // The clamp keeps the square finite for any finite x.
        let z = ((x - &self.location) * (-&self.log_scale).exp()).clamp(-1e17, 1e17);
        self.mix(z.square().affine(-0.5, -LN_SQRT_TAU) - &self.log_scale)
    }

    /// Level ℓ has the mass of the bin around 2ℓ/(L − 1) − 1, and the outer bins run to infinity.
    /// With a and b the standardised edges, σ(a) − σ(b) = σ(a)·σ(−b)·(1 − eᵇ⁻ᵃ) never cancels.
    pub fn logistic_log_prob(&self, level: &Var<T>, levels: usize) -> Var<T> {
        let (top, precision) = ((levels - 1) as f64, (-&self.log_scale).exp());
        let (has_upper, has_lower) =
            (level.below(&Var::scalar(top)), Var::scalar(0.0).below(level));
        let centre = (level.affine(2.0 / top, -1.0) - &self.location) * &precision;
        let half_bin = precision / top;
        let width = (-(&half_bin * -2.0).exp_m1()).ln() * (&has_upper * &has_lower);
        let (upper, lower) = (&centre + &half_bin, centre - half_bin);
        self.mix(width - (-upper).softplus() * has_upper - lower.softplus() * has_lower)
    }

    /// A Gaussian draw from two uniform numbers for each feature.
    pub fn draw_gaussian(&self, choice: &Var<T>, uniform: &Var<T>) -> Var<T> {
        self.place(choice, uniform.map(Unary::NormalQuantile))
    }

    /// A level from two uniform numbers for each feature.
    pub fn draw_level(&self, choice: &Var<T>, uniform: &Var<T>, levels: usize) -> Var<T> {
        let mut level = to_levels(&self.place(choice, (uniform / (1.0 - uniform)).ln()), levels);
        level.values_mut().iter_mut().for_each(|level| *level = level.round());
        level
    }

    /// Shifts and scales standard `noise` by the component that `choice` picks.
    fn place(&self, choice: &Var<T>, noise: Var<T>) -> Var<T> {
        let values = &self.location + self.log_scale.exp() * noise;
        let Some(logits) = &self.logits else { return values };
        let (components, values) = (choose(logits, choice), values.matrix());
        Var::from_fn(choice.shape(), |feature| values[[components[feature], feature]].widen())
    }
}

/// Parameter number `index` of a mixture whose components are spread evenly around `mean`.
pub(super) fn starting_value(index: usize, components: usize, mean: f64, scale: f64) -> f64 {
    match index / components {
        0 => mean + scale * ((2 * index + 1) as f64 / components as f64 - 1.0),
        1 => scale.ln(),
        _ => 0.0,
    }
}

/// Inverts the cumulative distribution of each column of `logits`, `[choices, m]`, at `uniform`.
pub(super) fn choose<T: Real>(logits: &Var<T>, uniform: &Var<T>) -> Vec<usize> {
    let (mut left, mut chosen) = (uniform.values().to_vec(), vec![0; logits.columns()]);
    let probabilities = logits.detach().log_softmax(0).exp();
    for plane in probabilities.values().chunks_exact(left.len().max(1)).take(logits.rows() - 1) {
        for ((left, chosen), &probability) in left.iter_mut().zip(&mut chosen).zip(plane) {
            *left -= probability;
            *chosen += usize::from(*left >= T::zero());
        }
    }
    chosen
}

/// From [−1, 1], over which the levels are spread, to their own scale.
pub(super) fn to_levels<T: Real>(values: &Var<T>, levels: usize) -> Var<T> {
    let top = (levels - 1) as f64;
    values.affine(top / 2.0, top / 2.0).clamp(0.0, top)
}
