//! A network of several inputs.

use std::ops::Add;
use std::sync::Arc;

use dgm_core::nn::{Dense, Mlp};
use dgm_core::{Activation, Init, Param, Real, Result, Var, module};

/// A dense network on some arrays side by side.
#[derive(Clone, Debug)]
pub struct Joined<T: Real> {
    /// The first layer's weights for each input that has any columns.
    weights: Vec<Param<T>>,
    bias: Param<T>,
    rest: Vec<Dense<T>>,
    activation: Activation,
    normalises: bool,
}
module!(Joined { weights: "inputs", bias: "bias", rest: "" });

impl<T: Real> Joined<T> {
    /// There must be a hidden layer.
    pub fn new(
        inputs: &[usize],
        hidden: &[usize],
        outputs: usize,
        activation: Activation,
        normalises: bool,
        init: &mut Init,
    ) -> Result<Self> {
        let weight = |&width: &usize| {
            init.uniform([width, hidden[0]], (6.0 / (width + hidden[0]) as f64).sqrt())
        };
        let weights =
            inputs.iter().filter(|&&width| width > 0).map(weight).collect::<Result<_>>()?;
        let mut rest = Mlp::new(hidden[0], &hidden[1..], outputs, Activation::Identity, init)?;
        // Wild starting variances would decide the classes before anything is learnt.
        rest.output_layer().weight.0 = &*rest.output_layer().weight * 0.1;
        Ok(Self {
            weights,
            bias: init.zeros([hidden[0]])?,
            rest: rest.layers_mut().into(),
            activation,
            normalises,
        })
    }

    pub fn output_bias(&mut self) -> &mut Param<T> {
        &mut self.rest.last_mut().expect("an output layer").bias
    }

    pub fn apply(&self, inputs: &[&Var<T>]) -> Var<T> {
        self.apply_to_tries(&[], &Arc::default(), inputs)
    }

    /// The first inputs are `shared`: try number i reads their row `owners[i]`, after its product, so that a row
    /// costs no more for being tried with several classes.
    pub fn apply_to_tries(
        &self,
        shared: &[&Var<T>],
        owners: &Arc<[usize]>,
        own: &[&Var<T>],
    ) -> Var<T> {
        let mut weights = self.weights.iter();
        let mut sum = |inputs: &[&Var<T>]| {
            let inputs = inputs.iter().filter(|input| input.columns() > 0);
            inputs.zip(&mut weights).map(|(input, weight)| input.matmul(weight)).reduce(Add::add)
        };
        let shared = sum(shared).map(|sum| sum.select(0, owners));
        let sums = shared.into_iter().chain(sum(own)).reduce(Add::add);
        self.rest.iter().fold(sums.expect("an input") + &*self.bias, |sums, layer| {
            layer.apply(
                &if self.normalises { sums.standardise(1e-5) } else { sums }
                    .activate(self.activation),
            )
        })
    }
}
