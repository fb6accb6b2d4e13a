//! The deep orderless NADE, and the NADE-k of Raiko, Yao, Cho and Bengio, "Iterative neural
//! autoregressive distribution estimator" (2014).

use std::sync::Arc;

use dgm_core::nn::{Dense, Mlp};
use dgm_core::{
    Activation, Config, Context, Init, Network, Param, Real, Result, Var, module, settings,
};

use super::{AnyOrder, Predictor, Revealing, add_to_features};

settings! {
    /// The settings of an [`OrderlessNade`].
    pub struct OrderlessNadeConfig(
        /// Bits in a row.
        width: usize => COUNT
    ) {
        /// Units in each hidden layer.
        hidden: Vec<usize> = vec![500, 500] => List(COUNT, COUNT),
        /// The hidden activation: `relu`, `leaky-relu`, `elu`, `softplus`, `tanh` or `sigmoid`.
        activation: Activation = Activation::Relu,
        /// The dropout rate of the hidden units.
        dropout: f64 = 0.0 => FRACTION,
        /// Passes through the network, as in NADE-k. Each after the first sees the last one's predictions of the missing values.
        k: usize = 1 => 1..=64,
        /// Orderings of the features in the ensemble that defines the likelihood.
        orders: usize = 8 => 1..=1024,
    }
}

/// A dense network on the known features and on which they are.
pub type OrderlessNade<T = f32> = AnyOrder<T, OrderlessNadeConfig>;

struct DensePredictor<T: Real> {
    /// On the signs and then the mask, `[2d, h]`.
    first: Dense<T>,
    /// The other hidden layers, if any.
    middle: Option<Mlp<T>>,
    /// `[d, h]`, so that one feature's weights are together.
    decoder: Param<T>,
    dropout: f64,
    passes: usize,
}

module!(DensePredictor { first: "first", middle: "middle", decoder: "decoder" });

impl Config for OrderlessNadeConfig {
    type Model<T: Real> = OrderlessNade<T>;
    const NAME: &str = "orderless-nade";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<OrderlessNade<T>> {
        let first = Dense::new(2 * self.width, self.hidden[0], self.activation, init)?;
        let mut middle = None;
        if let [inputs, ref between @ .., outputs] = self.hidden[..] {
            let network = Mlp::new(inputs, between, outputs, self.activation, init)?
                .with_dropout(self.dropout)?;
            middle.insert(network).output_layer().activation = self.activation;
        }
        let decoder = init.zeros([self.width, self.hidden[self.hidden.len() - 1]])?;
        let predictor =
            DensePredictor { first, middle, decoder, dropout: self.dropout, passes: self.k };
        AnyOrder::new(self.clone(), predictor, [self.width, self.orders, 1], init)
    }
}

impl<T: Real> DensePredictor<T> {
    /// From the first hidden layer to the last.
    fn top(&self, first: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let first = context.dropout(first, self.dropout);
        let Some(middle) = &self.middle else { return first };
        let top = middle.forward(&first, context);
        context.dropout(&top, self.dropout)
    }
}

/// The expected sign of a feature with logit l is tanh(l / 2).
fn expected_signs<T: Real>(logits: &Var<T>, bias: &Var<T>) -> Var<T> {
    ((logits + bias) * 0.5).tanh()
}

impl<T: Real> Predictor<T> for DensePredictor<T> {
    fn logits(
        &self,
        signs: &Var<T>,
        known: &Var<T>,
        bias: &Var<T>,
        context: &mut Context<T>,
    ) -> Var<T> {
        let mut pass = |signs: &Var<T>| {
            let first = self.first.apply(&Var::concat(&[signs, known], 1));
            self.top(&first, context).matmul_transposed(&self.decoder)
        };
        (1..self.passes).fold(pass(signs), |logits, _| {
            pass(&(signs + expected_signs(&logits, bias) * (1.0 - known)))
        })
    }

    fn reveal<'a>(
        &'a self,
        signs: Var<T>,
        known: Var<T>,
        bias: &'a Var<T>,
    ) -> Box<dyn Revealing<T> + 'a> {
        let input = Var::concat(&[&signs, &known], 1);
        let sum =
            input.dense(&self.first.weight, Some(&self.first.bias), Activation::Identity, None);
        Box::new(RunningSum { predictor: self, sum, hidden: 1.0 - known, bias })
    }
}

/// Keeps the first layer's input up to date, and computes one output of the last pass.
struct RunningSum<'a, T: Real> {
    predictor: &'a DensePredictor<T>,
    sum: Var<T>,
    /// 1 at each feature that is not yet known.
    hidden: Var<T>,
    bias: &'a Var<T>,
}

/// The column that every row is at, as in scoring; matrix products then do the work.
fn common(columns: &[usize]) -> Option<usize> {
    columns.first().copied().filter(|first| columns.iter().all(|column| column == first))
}

impl<T: Real> Revealing<T> for RunningSum<'_, T> {
    fn logits(&self, columns: &Arc<[usize]>, context: &mut Context<T>) -> Var<T> {
        let DensePredictor { first, decoder, passes, .. } = self.predictor;
        let mut pass = |sum: &Var<T>| self.predictor.top(&sum.activate(first.activation), context);
        let top = (1..*passes).fold(pass(&self.sum), |top, _| {
            let guesses = expected_signs(&top.matmul_transposed(decoder), self.bias) * &self.hidden;
            pass(&(&self.sum + guesses.matmul(&first.weight.slice(0, 0..decoder.rows()))))
        });
        match common(columns) {
            Some(column) => top.matmul_transposed(&decoder.slice(0, column..column + 1)),
            None => (top * decoder.select(0, columns)).sum_each_row().reshape([columns.len(), 1]),
        }
    }

    fn show(&mut self, columns: &Arc<[usize]>, signs: &Var<T>, known: &Var<T>) {
        let weight = &self.predictor.first.weight;
        let width = weight.rows() / 2;
        let change = match common(columns) {
            Some(column) => Var::concat(&[signs, known], 1)
                .matmul(&weight.select(0, &[column, width + column].into())),
            None => {
                weight.select(0, columns) * signs
                    + weight.slice(0, width..2 * width).select(0, columns) * known
            }
        };
        self.sum = &self.sum + change;
        add_to_features(&mut self.hidden, columns, &-known);
    }
}
