//! The fully connected layer.

use std::sync::Arc;

use crate::kernels::AutoregressiveMask;
use crate::{Activation, Context, Init, Network, Param, Real, Result, Var, module};

/// y = activation(x·W + b), from `[…, inputs]` to `[…, outputs]`.
#[derive(Clone, Debug)]
#[doc(alias = "Linear")]
pub struct Dense<T: Real = f32> {
    /// The weights W, `[inputs, outputs]`.
    pub weight: Param<T>,
    /// The biases b, `[outputs]`.
    pub bias: Param<T>,
    /// The activation of the output.
    pub activation: Activation,
    /// An autoregressive mask: the weights that it hides are never read.
    pub mask: Option<Arc<AutoregressiveMask>>,
}

module!(Dense { weight: "weight", bias: "bias" });

impl<T: Real> Dense<T> {
    /// A layer with zero biases and the uniform weights of Glorot and Bengio (2010).
    pub fn new(
        inputs: usize,
        outputs: usize,
        activation: Activation,
        init: &mut Init,
    ) -> Result<Self> {
        let bound = (6.0 / (inputs as f64 + outputs as f64)).sqrt();
        let weight = init.uniform([inputs, outputs], bound)?;
        Ok(Self { weight, bias: init.zeros([outputs])?, activation, mask: None })
    }

    /// The layer's output.
    pub fn apply(&self, x: &Var<T>) -> Var<T> {
        x.dense(&self.weight, Some(&self.bias), self.activation, self.mask.as_ref())
    }
}

impl<T: Real> Network<T> for Dense<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.apply(x)
    }
}
