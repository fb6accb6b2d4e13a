//! Activation functions.

use serde::{Deserialize, Serialize};

use crate::kernels::elementwise::{Binary, GELU_GATE, SILU_GATE, Unary};
use crate::{Real, Var};

/// An activation function, which is also a layer. A dense or convolutional layer applies its own in
/// place, except for SiLU and GELU in training, whose slopes cannot be told from their outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Activation {
    /// The identity: x.
    Identity,
    /// The rectified linear unit: max(x, 0).
    Relu,
    /// The leaky rectifier: max(x, 0.2x).
    LeakyRelu,
    /// The exponential linear unit: x above zero, and eˣ − 1 below.
    Elu,
    /// Softplus: ln(1 + eˣ).
    Softplus,
    /// The hyperbolic tangent.
    Tanh,
    /// The logistic sigmoid: 1 / (1 + e⁻ˣ).
    Sigmoid,
    /// x · σ(x), also called swish.
    Silu,
    /// x · Φ(x), in the tanh form of Hendrycks and Gimpel (2016), which is within 0.0005 of it.
    Gelu,
}

impl Activation {
    /// The slope of [`LeakyRelu`](Self::LeakyRelu) below zero.
    pub const LEAK: f64 = 0.2;

    /// An upper bound on the size of the slope, which is never below 1.
    pub fn lipschitz_bound(self) -> f64 {
        match self {
            Self::Silu => 1.1,
            Self::Gelu => 1.13,
            _ => 1.0,
        }
    }

    /// `[a, b]`, for an activation of the form x · σ(ax + bx³).
    pub(crate) fn gate(self) -> Option<[f64; 2]> {
        match self {
            Self::Silu => Some(SILU_GATE),
            Self::Gelu => Some(GELU_GATE),
            _ => None,
        }
    }
}

impl<T: Real> Var<T> {
    /// `activation` of each element.
    pub fn activate(&self, activation: Activation) -> Self {
        if activation == Activation::Identity {
            return self.clone();
        }
        self.map(Unary::Activate(activation)).with_rule(&[self], move |back, _| {
            match activation.gate() {
                None => back.gradient.times_slope(activation, &back.output()),
                Some(gate) if back.is_traced() => back.gradient * back.input(0).gated_slope(gate),
                Some(_) => back.gradient.zip(Binary::Slope(activation), &back.input(0)),
            }
        })
    }

    /// The rectifier: max(x, 0).
    pub fn relu(&self) -> Self {
        self.activate(Activation::Relu)
    }

    /// The hyperbolic tangent.
    pub fn tanh(&self) -> Self {
        self.activate(Activation::Tanh)
    }

    /// The logistic sigmoid: 1 / (1 + e⁻ˣ).
    pub fn sigmoid(&self) -> Self {
        self.activate(Activation::Sigmoid)
    }

    /// SiLU: x · σ(x).
    pub fn silu(&self) -> Self {
        self.activate(Activation::Silu)
    }

    /// x · Φ(x), as in [`Activation::Gelu`].
    pub fn gelu(&self) -> Self {
        self.activate(Activation::Gelu)
    }

    /// The slope of x · σ(ax + bx³).
    fn gated_slope(&self, [a, b]: [f64; 2]) -> Self {
        let square = self.square();
        let gate = (self * square.affine(b, a)).sigmoid();
        (self * square.affine(3.0 * b, a)).times_slope(Activation::Sigmoid, &gate) + gate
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
            Activation::Silu | Activation::Gelu => unreachable!("the output hides the slope"),
        };
        product.with_rule(&[self, y], move |back, input| match input {
            0 => back.gradient.times_slope(activation, &back.input(1)),
            _ => back.gradient * back.input(0) * slope_of_slope(&back.input(1)),
        })
    }
}
