//! Bijections that treat each column alone.

use dgm_core::{Bijection, Context, Init, Param, Real, Result, Var, module};

/// y = x ⊙ eˢ + t, with a learned s and t for each column.
#[derive(Clone, Debug)]
pub struct Rescale<T: Real = f32> {
    /// s, `[d]`.
    pub log_scale: Param<T>,
    /// t, `[d]`.
    pub shift: Param<T>,
}

module!(Rescale { log_scale: "log_scale", shift: "shift" });

impl<T: Real> Rescale<T> {
    /// The identity on `width` columns.
    pub fn new(width: usize, init: &mut Init) -> Result<Self> {
        Ok(Self { log_scale: init.zeros([width])?, shift: init.zeros([width])? })
    }
}

impl<T: Real> Bijection<T> for Rescale<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> (Var<T>, Var<T>) {
        (x * self.log_scale.exp() + &*self.shift, self.log_scale.sum().broadcast_to([x.rows()]))
    }

    fn inverse(&self, y: &Var<T>, _: &mut Context<T>) -> (Var<T>, Var<T>) {
        let undo = -&*self.log_scale;
        ((y - &*self.shift) * undo.exp(), undo.sum().broadcast_to([y.rows()]))
    }
}

/// y = logit(α + (1 − 2α)x), which opens the unit interval out to the real line.
///
/// The margin α keeps y finite at 0 and 1. The inverse can therefore land up to α / (1 − 2α)
/// outside the interval.
#[derive(Clone, Copy, Debug)]
pub struct Logit {
    /// α, between 0 and ½.
    pub margin: f64,
}

module!(Logit: {});

impl Logit {
    /// ln dy/dx = ln(1 − 2α) − ln σ(y) − ln σ(−y), summed over each row.
    fn log_det<T: Real>(self, y: &Var<T>) -> Var<T> {
        (y.softplus() * 2.0 - y).sum_each_row()
            + (1.0 - 2.0 * self.margin).ln() * y.columns() as f64
    }
}

impl<T: Real> Bijection<T> for Logit {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> (Var<T>, Var<T>) {
        let squeeze = |x: &Var<T>| x.affine(1.0 - 2.0 * self.margin, self.margin);
        let y = (squeeze(x) / squeeze(&(1.0 - x))).ln();
        let log_det = self.log_det(&y);
        (y, log_det)
    }

    fn inverse(&self, y: &Var<T>, _: &mut Context<T>) -> (Var<T>, Var<T>) {
        ((y.sigmoid() - self.margin) / (1.0 - 2.0 * self.margin), -self.log_det(y))
    }
}
