//! A learned mixture of Gaussians as the prior (Dilokthanakul and others, 2016; Jiang and others, 2017).

use dgm_core::dist::DiagonalNormal;
use dgm_core::{
    Context, Density, Domain, Init, Model, Param, Real, Result, Sample, Support, Var, module,
};

/// p(z) = Σₖ πₖ N(z; μₖ, diag σₖ²). Clusters of rows can lie apart under it, where a standard normal
/// makes them touch, and so gives samples that are half one and half another.
pub struct GaussianMixture<T: Real> {
    /// μ and then ln σ, `[components, 2 · width]`.
    statistics: Param<T>,
    /// ln π, up to a constant: `[components]`.
    logits: Param<T>,
}
module!(GaussianMixture { statistics: "statistics", logits: "logits" });

impl<T: Real> GaussianMixture<T> {
    pub fn new(components: usize, width: usize, init: &mut Init) -> Result<Self> {
        let means = init.uniform::<T>([components, width], 1.0)?;
        let log_stds = Var::full([components, width], -1.0);
        let statistics = Param(Var::concat(&[&means, &log_stds], 1));
        Ok(Self { statistics, logits: init.zeros([components])? })
    }
}

impl<T: Real> Model<T> for GaussianMixture<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.statistics.columns() / 2, Support::Real)
    }
}

impl<T: Real> Density<T> for GaussianMixture<T> {
    fn log_density(&self, z: &Var<T>, _: &mut Context<T>) -> Var<T> {
        let z = z.reshape([z.rows(), 1, z.columns()]);
        let each = DiagonalNormal::from_halves(&self.statistics).log_density_by_unit(&z);
        (each.sum_axis(2) + self.logits.log_softmax(0)).log_sum_exp(1)
    }
}

impl<T: Real> Sample<T> for GaussianMixture<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let gumbel = -(-context.uniform(self.logits.rows()).ln()).ln();
        let chosen = (gumbel + &*self.logits).one_hot_largest();
        DiagonalNormal::from_halves(&chosen.matmul(&self.statistics)).draw(context)
    }
}
