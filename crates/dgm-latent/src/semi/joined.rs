//! A network of several inputs.

use dgm_core::nn::Mlp;
use dgm_core::{Activation, Error, Init, Param, Real, Result, Var, module};

/// A dense network on some arrays side by side. An array with fewer rows than the others has each row
/// repeated, after its product, so that a row costs no more for being tried with every class.
#[derive(Clone, Debug)]
pub struct Joined<T: Real> {
    /// The first layer's weights for each input that has any columns.
    weights: Vec<Param<T>>,
    bias: Param<T>,
    rest: Mlp<T>,
    activation: Activation,
}
module!(Joined { weights: "inputs", bias: "bias", rest: "" });

impl<T: Real> Joined<T> {
    pub fn new(
        inputs: &[usize],
        hidden: &[usize],
        outputs: usize,
        activation: Activation,
        init: &mut Init,
    ) -> Result<Self> {
        Error::require(!hidden.is_empty(), "hidden", "[]", "at least one size")?;
        Error::require_count("hidden", hidden[0])?;
        let weight = |&width: &usize| {
            init.uniform([width, hidden[0]], (6.0 / (width + hidden[0]) as f64).sqrt())
        };
        let weights =
            inputs.iter().filter(|&&width| width > 0).map(weight).collect::<Result<_>>()?;
        let mut rest = Mlp::new(hidden[0], &hidden[1..], outputs, activation, init)?;
        // Wild starting variances would decide the classes before anything is learnt.
        rest.output_layer().weight.0 = &*rest.output_layer().weight * 0.1;
        Ok(Self { weights, bias: init.zeros([hidden[0]])?, rest, activation })
    }

    /// The inputs come in order of their numbers of rows, the fewest first.
    pub fn apply(&self, inputs: &[&Var<T>]) -> Var<T> {
        let mut pairs = inputs.iter().filter(|input| input.columns() > 0).zip(&self.weights);
        let (first, weight) = pairs.next().expect("an input");
        let start = first.dense(weight, Some(&self.bias), Activation::Identity, None);
        let sums = pairs.fold(start, |sums, (input, weight)| {
            sums.repeat_rows(input.rows() / sums.rows()) + input.matmul(weight)
        });
        self.rest.apply(&sums.activate(self.activation))
    }
}
