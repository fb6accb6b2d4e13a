//! Letting a network see each row's condition.

use super::{Dense, Sequential, by_position};
use crate::{Activation, Context, Init, Network, Param, Real, Result, Var, module};

/// Adds a linear function of each row's condition to its channels, at every position.
#[derive(Clone, Debug)]
pub struct ConditionBias<T: Real = f32> {
    /// `[conditions, channels]`, unless there are no conditions.
    weight: Option<Param<T>>,
}
module!(ConditionBias { weight: "" });

impl<T: Real> ConditionBias<T> {
    /// With no `conditions` it has no weights, and does nothing.
    pub fn new(conditions: usize, channels: usize, init: &mut Init) -> Result<Self> {
        let layer =
            (conditions > 0).then(|| Dense::new(conditions, channels, Activation::Identity, init));
        Ok(Self { weight: layer.transpose()?.map(|layer| layer.weight) })
    }

    /// The width of the condition that it takes.
    pub fn conditions(&self) -> usize {
        self.weight.as_ref().map_or(0, |weight| weight.rows())
    }

    /// `x`, of shape `[n, …, channels]`, with the bias added.
    ///
    /// # Panics
    /// If the context lacks the condition that it takes.
    pub fn apply(&self, x: &Var<T>, context: &Context<T>) -> Var<T> {
        let condition = context.required_condition(self.conditions());
        let Some((weight, condition)) = self.weight.as_ref().zip(condition) else {
            return x.clone();
        };
        (by_position(x) + by_position(&condition.matmul(weight))).reshape(x.shape())
    }
}

impl<T: Real> Network<T> for ConditionBias<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.apply(x, context)
    }
}

/// rest(activation(first(x) + W·c)): a network that sees each row's condition c after its first layer.
pub struct Conditioned<T: Real = f32> {
    first: Sequential<T>,
    rest: Sequential<T>,
    bias: ConditionBias<T>,
    activation: Activation,
}
module!(Conditioned { first: "", rest: "", bias: "condition" });

impl<T: Real> Conditioned<T> {
    /// `layers`, with `bias` and then `activation` after the first of them.
    pub fn new(mut layers: Sequential<T>, bias: ConditionBias<T>, activation: Activation) -> Self {
        Self { rest: layers.split_off(1), first: layers, bias, activation }
    }
}

impl<T: Real> Network<T> for Conditioned<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let sums = self.bias.apply(&self.first.forward(x, context), context);
        self.rest.forward(&sums.activate(self.activation), context)
    }
}
