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
    /// N(0, 1), for rows of any shape.
    pub fn standard() -> Self {
        Self { mean: Var::scalar(0.0), log_std: Var::scalar(0.0) }
    }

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

    /// ln q(z) for each unit of each row.
    pub fn log_density_by_unit(&self, z: &Var<T>) -> Var<T> {
        ((z - &self.mean) * (-&self.log_std).exp()).square().affine(-0.5, -LN_SQRT_TAU)
            - &self.log_std
    }

    /// ln q(z), `[n]`.
    pub fn log_density(&self, z: &Var<T>) -> Var<T> {
        self.log_density_by_unit(z).sum_each_row()
    }

    /// KL(this ‖ N(0, 1)) = ½(μ² + σ² − 1) − ln σ for each unit of each row.
    pub fn kl_to_standard_by_unit(&self) -> Var<T> {
        let second_moment = self.mean.square() + (&self.log_std * 2.0).exp();
        second_moment.affine(0.5, -0.5) - &self.log_std
    }

    /// KL(this ‖ `other`) for each unit of each row.
    pub fn kl_by_unit(&self, other: &Self) -> Var<T> {
        let mean = (&self.mean - &other.mean) * (-&other.log_std).exp();
        Self { mean, log_std: &self.log_std - &other.log_std }.kl_to_standard_by_unit()
    }

    /// The normalised product of the two densities: precisions add, and weigh the means.
    pub fn times(&self, other: &Self) -> Self {
        let log_odds = (&other.log_std - &self.log_std) * 2.0;
        let mean = &other.mean + (&self.mean - &other.mean) * log_odds.sigmoid();
        Self { mean, log_std: &other.log_std - log_odds.softplus() * 0.5 }
    }
}
