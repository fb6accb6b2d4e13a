//! Activation functions.

use serde::{Deserialize, Serialize};

use crate::kernels::elementwise::{Binary, Unary};
use crate::{Real, Var};

/// A function whose slope can be told from its output, so that a layer can apply it in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Activation {
    /// x.
    Identity,
    /// max(x, 0).
    Relu,
    /// max(x, 0.2x).
    LeakyRelu,
    /// x above zero, and eˣ − 1 below.
    Elu,
    /// ln(1 + eˣ).
    Softplus,
    /// tanh x.
    Tanh,
    /// 1 / (1 + e⁻ˣ).
    Sigmoid,
}

impl Activation {
    /// The slope of [`LeakyRelu`](Self::LeakyRelu) below zero.
    pub const LEAK: f64 = 0.2;
}

impl<T: Real> Var<T> {
    /// `activation` of each element.
    pub fn activate(&self, activation: Activation) -> Self {
        if activation == Activation::Identity {
            return self.clone();
        }
        self.map(Unary::Activate(activation)).with_rule(&[self], move |back, _| {
            back.gradient.times_slope(activation, &back.output())
        })
    }

    /// max(x, 0).
    pub fn relu(&self) -> Self {
        self.activate(Activation::Relu)
    }

    /// tanh x.
    pub fn tanh(&self) -> Self {
        self.activate(Activation::Tanh)
    }

    /// 1 / (1 + e⁻ˣ).
    pub fn sigmoid(&self) -> Self {
        self.activate(Activation::Sigmoid)
    }

    /// Completes the record of a fused op, whose values are already activated but whose rule is for
    /// the part before the activation. That rule must not read the op's output.
    pub(super) fn already_activated(self, activation: Activation) -> Self {
        if activation == Activation::Identity || !self.is_traced() {
            return self;
        }
        self.detach().with_rule(&[&self], move |back, _| {
            back.gradient.times_slope(activation, &back.output())
        })
    }

    /// `self` times the slope of `activation` at the point where it gives `y`.
    pub(super) fn times_slope(&self, activation: Activation, y: &Self) -> Self {
        let product = self.zip(Binary::Slope(activation), y);
        let slope_of_slope: fn(&Self) -> Self = match activation {
            Activation::Identity | Activation::Relu | Activation::LeakyRelu => {
                let y = y.detach();
                return product
                    .with_rule(&[self], move |back, _| back.gradient.times_slope(activation, &y));
            }
            Activation::Elu => |y| y.below(&Self::scalar(0.0)),
            Activation::Softplus => |y| (-y).exp(),
            Activation::Tanh => |y| y * -2.0,
            Activation::Sigmoid => |y| y.affine(-2.0, 1.0),
        };
        product.with_rule(&[self, y], move |back, input| match input {
            0 => back.gradient.times_slope(activation, &back.input(1)),
            _ => back.gradient * back.input(0) * slope_of_slope(&back.input(1)),
        })
    }
}
