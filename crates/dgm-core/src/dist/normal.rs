//! Normal distributions with independent coordinates.

use crate::{Context, Density, Domain, Model, Real, Sample, Support, Var, module};

/// ln √(2π).
pub(super) const LN_SQRT_TAU: f64 = 0.918_938_533_204_672_7;

/// N(0, I).
#[derive(Clone, Copy, Debug)]
pub struct StandardNormal {
    /// The number of dimensions.
    pub width: usize,
}

module!(StandardNormal: {});

impl<T: Real> Model<T> for StandardNormal {
    fn domain(&self) -> Domain {
        Domain::new(self.width, Support::Real)
    }
}

impl<T: Real> Sample<T> for StandardNormal {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        context.normal(self.width)
    }
}

impl<T: Real> Density<T> for StandardNormal {
    fn log_density(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        standard_log_density(x)
    }
}

fn standard_log_density<T: Real>(x: &Var<T>) -> Var<T> {
    x.square().sum_each_row().affine(-0.5, -LN_SQRT_TAU * x.columns() as f64)
}

/// N(μ, diag σ²), with a μ and a σ for each row.
#[derive(Clone, Debug)]
pub struct DiagonalNormal<T: Real = f32> {
    /// μ, `[n, d]`.
    pub mean: Var<T>,
    /// ln σ, `[n, d]`.
    pub log_std: Var<T>,
}

impl<T: Real> DiagonalNormal<T> {
    /// Reads a network's output, `[n, 2d]`, as μ and then ln σ. The latter is held within ±15, so
    /// that a wild input cannot overflow σ².
    pub fn from_halves(output: &Var<T>) -> Self {
        let (mean, log_std) = output.split_columns(output.columns() / 2);
        Self { mean, log_std: log_std.clamp(-15.0, 15.0) }
    }

    /// Each row's distribution `times` times over.
    pub fn repeat_rows(&self, times: usize) -> Self {
        Self { mean: self.mean.repeat_rows(times), log_std: self.log_std.repeat_rows(times) }
    }

    /// The reparameterised draw z = μ + σ ⊙ ε.
    pub fn draw(&self, context: &mut Context<T>) -> Var<T> {
        &self.mean + self.log_std.exp() * context.normal(self.mean.columns())
    }

    /// A reparameterised draw, and its log-density, `[n]`.
    pub fn draw_with_log_density(&self, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let noise = context.normal(self.mean.columns());
        let log_density = standard_log_density(&noise) - self.log_std.sum_each_row();
        (&self.mean + self.log_std.exp() * noise, log_density)
    }

    /// KL(this ‖ N(0, I)) = ½ Σ (μ² + σ² − 1) − Σ ln σ, `[n]`.
    pub fn kl_to_standard(&self) -> Var<T> {
        let second_moment = self.mean.square() + (&self.log_std * 2.0).exp();
        (second_moment.affine(0.5, -0.5) - &self.log_std).sum_each_row()
    }
}
