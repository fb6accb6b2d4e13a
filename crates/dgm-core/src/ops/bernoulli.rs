//! The Bernoulli log-likelihood, fused because it is the loss of every binary model.

use crate::{Real, Var};

impl<T: Real> Var<T> {
    /// Σ x·ln σ(l) + (1 − x)·ln(1 − σ(l)) over each row, where `self` holds the logits l. Both have
    /// shape `[n, d]`, and the result `[n]`.
    pub fn bernoulli_log_prob(&self, x: &Self) -> Self {
        let (shape, width) = (self.shape(), self.columns());
        let fits = shape == x.shape() && shape.len() == 2 && width > 0;
        assert!(fits, "bernoulli_log_prob: shapes {shape:?} and {:?}", x.shape());
        let log_prob = Self::filled_in_pieces([self.rows()], [1, width], |row, out| {
            let [logits, x] = [self, x].map(|var| &var.values()[row * width..]);
            T::kernels().bernoulli_log_prob(logits, x, width, out);
        });
        log_prob.with_rule(&[self, x], |back, input| match input {
            0 => residual(back.gradient, &back.input(0), &back.input(1)),
            _ => as_column(back.gradient) * back.input(0),
        })
    }
}

fn as_column<T: Real>(weights: &Var<T>) -> Var<T> {
    weights.reshape([weights.rows(), 1])
}

/// x − σ(logits), with each row times its weight.
fn residual<T: Real>(weights: &Var<T>, logits: &Var<T>, x: &Var<T>) -> Var<T> {
    let width = x.columns();
    let result = Var::filled_in_pieces(x.shape(), [width, width], |row, out| {
        let [logits, x] = [logits, x].map(|var| &var.values()[row * width..]);
        T::kernels().bernoulli_residual(
            logits,
            x,
            &weights.values()[row..][..out.len() / width],
            out,
        );
    });
    result.with_rule(&[weights, logits, x], |back, input| {
        let mean = || back.input(1).sigmoid();
        let weighted = || back.gradient * as_column(&back.input(0));
        match input {
            0 => (back.gradient * (back.input(2) - mean())).sum_each_row(),
            1 => weighted() * (mean() - 0.5).square().affine(1.0, -0.25),
            _ => weighted(),
        }
    })
}
