//! Functions of one element.

use std::f64::consts::FRAC_PI_2;

use crate::kernels::elementwise::Unary;
use crate::{Activation, Real, Var};

impl<T: Real> Var<T> {
    pub(crate) fn map(&self, op: Unary) -> Self {
        let x = self.values();
        Self::filled_in_pieces(self.shape(), [1, 1], |start, out| {
            T::kernels().unary(op, &x[start..][..out.len()], out);
        })
    }

    /// scale · x + shift.
    pub fn affine(&self, scale: f64, shift: f64) -> Self {
        self.map(Unary::Affine { scale, shift }).with_rule(&[self], move |back, _| {
            if scale == 1.0 { back.gradient.clone() } else { back.gradient * scale }
        })
    }

    /// x².
    pub fn square(&self) -> Self {
        let x = self.detach();
        (&x * &x).with_rule(&[self], |back, _| back.gradient * back.input(0) * 2.0)
    }

    /// √x.
    pub fn sqrt(&self) -> Self {
        self.map(Unary::Sqrt).with_rule(&[self], |back, _| back.gradient / back.output() * 0.5)
    }

    /// eˣ. In `f32` it is zero below e⁻⁸⁶.
    pub fn exp(&self) -> Self {
        self.map(Unary::Exp).with_rule(&[self], |back, _| back.gradient * back.output())
    }

    /// eˣ − 1, accurate near zero.
    pub fn exp_m1(&self) -> Self {
        self.map(Unary::ExpM1).with_rule(&[self], |back, _| back.gradient * back.input(0).exp())
    }

    /// The cosine.
    pub fn cos(&self) -> Self {
        Self::from(&self.view().mapv(T::cos))
            .with_rule(&[self], |back, _| back.gradient * (back.input(0) + FRAC_PI_2).cos())
    }

    /// The natural logarithm.
    pub fn ln(&self) -> Self {
        self.map(Unary::Ln).with_rule(&[self], |back, _| back.gradient / back.input(0))
    }

    /// ln(1 + eˣ), finite for every finite x.
    pub fn softplus(&self) -> Self {
        self.map(Unary::Activate(Activation::Softplus))
            .with_rule(&[self], |back, _| back.gradient * back.input(0).sigmoid())
    }

    /// bound · tanh(x / bound), which is x near zero and never passes ±`bound`.
    pub fn soft_clamp(&self, bound: f64) -> Self {
        self.map(Unary::SoftClamp { bound }).with_rule(&[self], move |back, _| {
            back.gradient.times_slope(Activation::Tanh, &(back.output() / bound))
        })
    }

    /// The nearest value in `[low, high]`. The gradient is zero outside that range.
    pub fn clamp(&self, low: f64, high: f64) -> Self {
        self.map(Unary::Clamp { low, high }).with_rule(&[self], move |back, _| {
            let x = back.input(0);
            back.gradient * (1.0 - x.below(&Self::scalar(low)) - Self::scalar(high).below(&x))
        })
    }
}
