//! Increasing maps of one number, whose parameters a network gives.

mod spline;

use dgm_core::{Real, Var};

pub use spline::Spline;
pub(crate) use spline::{BINS, BOUND};

/// A family of increasing maps of one number. With all parameters zero it must be the identity.
///
/// It works on m numbers at once, `[1, m]`, with their parameters as planes, `[p, m]`.
pub trait Transform<T: Real>: Send + Sync {
    /// p, the parameters of one map.
    fn parameters(&self) -> usize;

    /// y and ln dy/dx, each `[1, m]`.
    fn forward(&self, x: &Var<T>, planes: &Var<T>) -> (Var<T>, Var<T>);

    /// x and ln dx/dy, each `[1, m]`.
    fn inverse(&self, y: &Var<T>, planes: &Var<T>) -> (Var<T>, Var<T>);
}

/// Which way a map is taken.
#[derive(Clone, Copy)]
pub(crate) enum Way {
    Forward,
    Inverse,
}

impl<T: Real> dyn Transform<T> {
    /// Maps each feature of `x`, `[n, …]`, by its p adjacent numbers of `parameters`, and sums the
    /// log-slopes of each row.
    pub(crate) fn map(&self, way: Way, x: &Var<T>, parameters: &Var<T>) -> (Var<T>, Var<T>) {
        let values = x.reshape([1, x.shape().size()]);
        let planes = parameters.reshape([values.columns(), self.parameters()]).transpose();
        let (y, log_slopes) = match way {
            Way::Forward => self.forward(&values, &planes),
            Way::Inverse => self.inverse(&values, &planes),
        };
        (y.reshape(x.shape()), log_slopes.reshape(x.shape()).sum_each_row())
    }
}

/// y = x + t, which keeps volume (Dinh, Krueger and Bengio, "NICE", 2015).
#[derive(Clone, Copy, Debug)]
pub struct Additive;

impl<T: Real> Transform<T> for Additive {
    fn parameters(&self) -> usize {
        1
    }

    fn forward(&self, x: &Var<T>, shift: &Var<T>) -> (Var<T>, Var<T>) {
        (x + shift, Var::zeros(x.shape()))
    }

    fn inverse(&self, y: &Var<T>, shift: &Var<T>) -> (Var<T>, Var<T>) {
        (y - shift, Var::zeros(y.shape()))
    }
}

/// y = (x + t) · eˢ, from the parameters (t, r), where s = 2 tanh(r/2).
///
/// No layer can then stretch or shrink by more than e², which keeps training and sampling stable.
#[derive(Clone, Copy, Debug)]
pub struct Affine;

impl Affine {
    fn shift_and_log_scale<T: Real>(planes: &Var<T>) -> (Var<T>, Var<T>) {
        (planes.slice(0, 0..1), planes.slice(0, 1..2).soft_clamp(2.0))
    }
}

impl<T: Real> Transform<T> for Affine {
    fn parameters(&self) -> usize {
        2
    }

    fn forward(&self, x: &Var<T>, planes: &Var<T>) -> (Var<T>, Var<T>) {
        let (shift, log_scale) = Self::shift_and_log_scale(planes);
        ((x + shift).times_exp(&log_scale), log_scale)
    }

    fn inverse(&self, y: &Var<T>, planes: &Var<T>) -> (Var<T>, Var<T>) {
        let (shift, log_scale) = Self::shift_and_log_scale(planes);
        let undo = -log_scale;
        (y.times_exp(&undo) - shift, undo)
    }
}

/// y = 2(g·x + (1 − g)·m), from the parameters (m, s), where g = σ(s).
///
/// It is the gated update of Kingma and others (2016), doubled so that it starts as the identity.
#[derive(Clone, Copy, Debug)]
pub struct Gated;

impl Gated {
    /// 2(1 − g)·m, and ln 2g.
    fn shift_and_log_scale<T: Real>(planes: &Var<T>) -> (Var<T>, Var<T>) {
        let closing = -planes.slice(0, 1..2);
        (planes.slice(0, 0..1) * closing.sigmoid() * 2.0, 2_f64.ln() - closing.softplus())
    }
}

impl<T: Real> Transform<T> for Gated {
    fn parameters(&self) -> usize {
        2
    }

    fn forward(&self, x: &Var<T>, planes: &Var<T>) -> (Var<T>, Var<T>) {
        let (shift, log_scale) = Self::shift_and_log_scale(planes);
        (x.times_exp(&log_scale) + shift, log_scale)
    }

    fn inverse(&self, y: &Var<T>, planes: &Var<T>) -> (Var<T>, Var<T>) {
        let (shift, log_scale) = Self::shift_and_log_scale(planes);
        ((y - shift) / log_scale.exp(), -log_scale)
    }
}
