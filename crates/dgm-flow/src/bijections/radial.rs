//! Rezende and Mohamed, "Variational inference with normalizing flows" (2015).

use dgm_core::nn::ConditionBias;
use dgm_core::{Bijection, Context, Init, IntoFact, Layout, Param, Real, Result, Var, module};

/// y = c + (x − c)(r + γ) / (r + α), where r = ‖x − c‖.
///
/// The paper's β is γ − α. Both α and γ are positive, which makes the map invertible, in closed form.
/// A condition moves c.
#[derive(Clone, Debug)]
pub struct Radial<T: Real = f32> {
    centre: Param<T>,
    /// α and γ, before a softplus.
    radii: Param<T>,
    condition: ConditionBias<T>,
}
module!(Radial { centre: "centre", radii: "radii", condition: "condition" });

impl<T: Real> Radial<T> {
    /// The identity, with a random centre.
    pub fn new(layout: impl IntoFact<Layout>, init: &mut Init) -> Result<Self> {
        let Layout { width, conditions, .. } = layout.into_fact();
        Ok(Self {
            centre: init.uniform([width], 1.5)?,
            radii: init.zeros([2])?,
            condition: ConditionBias::new(conditions, width, init)?,
        })
    }

    fn alpha_and_gamma(&self) -> (Var<T>, Var<T>) {
        (self.radii.softplus() + 1e-4).split_columns(1)
    }

    /// x − c, and its length, `[n, 1]`.
    fn offset(&self, x: &Var<T>, context: &Context<T>) -> (Var<T>, Var<T>) {
        let offset = self.condition.apply(&(x - &*self.centre), context);
        // The root has no derivative at zero.
        let length = (offset.square().sum_each_row() + 1e-20).sqrt().reshape([x.rows(), 1]);
        (offset, length)
    }

    /// The stretch across the radius at distance `r`, and the log-determinant there.
    fn stretch(&self, r: &Var<T>) -> (Var<T>, Var<T>) {
        let (alpha, gamma) = self.alpha_and_gamma();
        let across = (r + &gamma) / (r + &alpha);
        let along = (r * (r + &alpha * 2.0) + &alpha * gamma) / (r + alpha).square();
        let log_det = across.ln() * (self.centre.columns() - 1) as f64 + along.ln();
        (across, log_det.sum_each_row())
    }
}

impl<T: Real> Bijection<T> for Radial<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let (offset, r) = self.offset(x, context);
        let (stretch, log_det) = self.stretch(&r);
        (x + offset * (stretch - 1.0), log_det)
    }

    /// ‖y − c‖ = r(r + γ) / (r + α) is a quadratic in r.
    fn inverse(&self, y: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let ((offset, length), (alpha, gamma)) = (self.offset(y, context), self.alpha_and_gamma());
        let half = (&length - gamma) * 0.5;
        let (stretch, log_det) = self.stretch(&((half.square() + length * alpha).sqrt() + half));
        (y + offset * (1.0 / stretch - 1.0), -log_det)
    }
}
