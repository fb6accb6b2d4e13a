//! Bijections that treat each feature alone.

use dgm_core::{Bijection, Buffer, Context, Init, Param, Real, Result, Var, module};

use super::{at_every_pixel, pixels};
use crate::transforms::{Transform, Way};

/// y = (x + t) ⊙ eˢ, with a learned t and s for each channel: the scaling layer of NICE.
#[derive(Clone, Debug)]
pub struct Rescale<T: Real = f32> {
    /// The log-scale s, `[channels]`.
    pub log_scale: Param<T>,
    /// The shift t, `[channels]`.
    pub shift: Param<T>,
}
module!(Rescale { log_scale: "log_scale", shift: "shift" });

impl<T: Real> Rescale<T> {
    /// The identity on plain rows of `channels` features, or on images of that many channels.
    pub fn new(channels: usize, init: &mut Init) -> Result<Self> {
        Ok(Self { log_scale: init.zeros([channels])?, shift: init.zeros([channels])? })
    }
}

impl<T: Real> Bijection<T> for Rescale<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> (Var<T>, Var<T>) {
        let y = (pixels(x, self.shift.columns()) + &*self.shift) * self.log_scale.exp();
        (y.flatten_rows(), at_every_pixel(x, &self.log_scale))
    }

    fn inverse(&self, y: &Var<T>, _: &mut Context<T>) -> (Var<T>, Var<T>) {
        let undo = -&*self.log_scale;
        let x = pixels(y, self.shift.columns()) * undo.exp() - &*self.shift;
        (x.flatten_rows(), at_every_pixel(y, &undo))
    }
}

/// A [`Rescale`] that starts by standardising each channel of the first data that it is
/// [prepared](Bijection::prepare) on, and never again (Kingma and Dhariwal, "Glow", 2018).
#[derive(Clone, Debug)]
pub struct ActNorm<T: Real = f32> {
    rescale: Rescale<T>,
    /// 1 once it has been prepared.
    prepared: Buffer<T>,
}
module!(ActNorm { rescale: "", prepared: "prepared" });

impl<T: Real> ActNorm<T> {
    /// Keeps the scale of a nearly constant channel within reason.
    const LEAST_VARIANCE: f64 = 1e-6;

    /// The identity on plain rows of `channels` features, or on images of that many channels.
    pub fn new(channels: usize, init: &mut Init) -> Result<Self> {
        Ok(Self { rescale: Rescale::new(channels, init)?, prepared: init.state([1], 0.0)? })
    }
}

impl<T: Real> Bijection<T> for ActNorm<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        self.rescale.forward(x, context)
    }

    fn inverse(&self, y: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        self.rescale.inverse(y, context)
    }

    fn prepare(&mut self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        if self.prepared.is_zero() {
            let channels = self.rescale.shift.columns();
            let values = x.detach().reshape([x.shape().size() / channels, channels]);
            let mean = |values: &Var<T>| values.sum_axis(0) / values.rows() as f64;
            let shift = -mean(&values);
            let variance = mean(&(&values + &shift).square());
            // A constant channel has no scale, and is left as it is.
            let is_constant = variance.below(&(shift.square() * 1e-12 + 1e-20));
            let variance = variance + is_constant + Self::LEAST_VARIANCE;
            self.rescale = Rescale { log_scale: Param(variance.ln() * -0.5), shift: Param(shift) };
            self.prepared.0 = Var::full([1], 1.0);
        }
        self.forward(x, context).0
    }
}

/// One learned [`Transform`], the same for every feature.
pub struct Warp<T: Real = f32> {
    transform: Box<dyn Transform<T>>,
    parameters: Param<T>,
}
module!(Warp { parameters: "parameters" });

impl<T: Real> Warp<T> {
    /// A layer that applies `transform` to every feature, and starts as the identity.
    pub fn new(transform: impl Transform<T> + 'static, init: &mut Init) -> Result<Self> {
        let parameters = init.zeros([transform.parameters()])?;
        Ok(Self { transform: Box::new(transform), parameters })
    }

    fn map(&self, way: Way, x: &Var<T>) -> (Var<T>, Var<T>) {
        let for_each_value =
            self.parameters.broadcast_to([x.shape().size(), self.parameters.rows()]);
        self.transform.map(way, x, &for_each_value)
    }
}

impl<T: Real> Bijection<T> for Warp<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> (Var<T>, Var<T>) {
        self.map(Way::Forward, x)
    }

    fn inverse(&self, y: &Var<T>, _: &mut Context<T>) -> (Var<T>, Var<T>) {
        self.map(Way::Inverse, y)
    }
}

/// y = logit(α + (1 − 2α)x), which opens the unit interval out to the real line.
///
/// The margin α keeps y finite at 0 and 1. The inverse can therefore land up to α / (1 − 2α)
/// outside the interval.
#[derive(Clone, Copy, Debug)]
pub struct Logit {
    /// The margin α, between 0 and ½.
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
