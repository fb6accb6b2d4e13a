//! The multilayer perceptron.

use super::Dense;
use crate::range::{FRACTION, Range};
use crate::{Activation, Context, Error, Init, Network, Real, Result, Var, module};

/// Dense layers in sequence, from `[n, inputs]` to `[n, outputs]`.
#[derive(Clone, Debug)]
pub struct Mlp<T: Real = f32> {
    pub(super) layers: Vec<Dense<T>>,
    pub(super) dropout: f64,
}

module!(Mlp { layers: "" });

impl<T: Real> Mlp<T> {
    /// A network with `activation` after each hidden layer, and a linear output.
    pub fn new(
        inputs: usize,
        hidden: &[usize],
        outputs: usize,
        activation: Activation,
        init: &mut Init,
    ) -> Result<Self> {
        let (mut layers, mut width) = (Vec::new(), inputs);
        for &units in hidden {
            Error::require_count("hidden", units)?;
            layers.push(Dense::new(width, units, activation, init)?);
            width = units;
        }
        layers.push(Dense::new(width, outputs, Activation::Identity, init)?);
        Ok(Self { layers, dropout: 0.0 })
    }

    /// These layers in sequence.
    ///
    /// # Panics
    /// If there are none.
    pub fn from_layers(layers: Vec<Dense<T>>) -> Self {
        assert!(!layers.is_empty(), "a network needs a layer");
        Self { layers, dropout: 0.0 }
    }

    /// The layers, to give them other starting weights.
    pub fn layers_mut(&mut self) -> &mut [Dense<T>] {
        &mut self.layers
    }

    /// The same network, with dropout at this rate on its hidden units.
    pub fn with_dropout(self, dropout: f64) -> Result<Self> {
        FRACTION.check("dropout", &dropout)?;
        Ok(Self { dropout, ..self })
    }

    /// The last layer, to give it an activation or other starting weights.
    pub fn output_layer(&mut self) -> &mut Dense<T> {
        self.layers.last_mut().expect("there is always an output layer")
    }

    /// The network's output, with no dropout.
    pub fn apply(&self, x: &Var<T>) -> Var<T> {
        self.layers.iter().fold(x.clone(), |h, layer| layer.apply(&h))
    }
}

impl<T: Real> Network<T> for Mlp<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (first, rest) = self.layers.split_first().expect("there is always an output layer");
        rest.iter().fold(first.apply(x), |h, layer| layer.apply(&context.dropout(&h, self.dropout)))
    }
}
