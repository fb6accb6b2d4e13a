//! The Bernoulli log-likelihood, fused because it is the loss of every binary model.

use crate::kernels::bernoulli::Predictions;
use crate::{Real, Var};

impl<T: Real> Var<T> {
    /// Σ x·ln σ(l) + (1 − x)·ln(1 − σ(l)) over each row, where `self` holds the logits l. Both have
    /// shape `[n, d]`, and the result `[n]`. Or x is `[n / k, d]`, and each of its rows stands for k
    /// adjacent copies.
    pub fn bernoulli_log_prob(&self, x: &Self) -> Self {
        let (shape, width) = (self.shape(), self.columns());
        let fits = shape.len() == 2 && x.shape().len() == 2 && x.columns() == width && width > 0;
        let fits = fits && repeats(self, x) * x.rows() == self.rows();
        assert!(fits, "bernoulli_log_prob: shapes {shape:?} and {:?}", x.shape());
        if x.is_traced() && x.rows() != self.rows() {
            return self.bernoulli_log_prob(&x.repeat_rows(repeats(self, x)));
        }
        let log_prob = Self::filled_in_pieces([self.rows()], [1, width], |row, out| {
            T::kernels().bernoulli_log_prob(predictions(self, x, row), out);
        });
        log_prob.with_rule(&[self, x], |back, input| match input {
            0 => residual(back.gradient, &back.input(0), &back.input(1)),
            _ => as_column(back.gradient) * back.input(0),
        })
    }
}

fn repeats<T: Real>(logits: &Var<T>, x: &Var<T>) -> usize {
    logits.rows() / x.rows().max(1)
}

fn predictions<'a, T: Real>(logits: &'a Var<T>, x: &'a Var<T>, first: usize) -> Predictions<'a, T> {
    let (width, repeats) = (x.columns(), repeats(logits, x));
    Predictions { logits: logits.values(), x: x.values(), width, repeats, first }
}

fn as_column<T: Real>(weights: &Var<T>) -> Var<T> {
    weights.reshape([weights.rows(), 1])
}

/// x − σ(logits), with each row times its weight.
fn residual<T: Real>(weights: &Var<T>, logits: &Var<T>, x: &Var<T>) -> Var<T> {
    let width = x.columns();
    let result = Var::filled_in_pieces(logits.shape(), [width, width], |row, out| {
        T::kernels().bernoulli_residual(predictions(logits, x, row), &weights.values()[row..], out);
    });
    let repeats = repeats(logits, x);
    result.with_rule(&[weights, logits, x], move |back, input| {
        let mean = || back.input(1).sigmoid();
        let weighted = || back.gradient * as_column(&back.input(0));
        match input {
            0 => (back.gradient * (back.input(2).repeat_rows(repeats) - mean())).sum_each_row(),
            1 => weighted() * (mean() - 0.5).square().affine(1.0, -0.25),
            _ => weighted(),
        }
    })
}
