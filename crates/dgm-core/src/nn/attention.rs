//! Vaswani and others, "Attention is all you need" (2017).

use super::Dense;
use crate::{Activation, Context, Error, Init, Network, Param, Real, Result, Var, module};

/// softmax(QKᵀ + mask) V, for queries `[…, t, k]`, keys `[…, s, k]` and values `[…, s, v]`:
/// `[…, t, v]`. Scale the queries first. The mask broadcasts to `[…, t, s]`, and is −∞ where a
/// query must not see a key; each query must see at least one.
pub fn attention<T: Real>(
    queries: &Var<T>,
    keys: &Var<T>,
    values: &Var<T>,
    mask: Option<&Var<T>>,
) -> Var<T> {
    let scores = mask.into_iter().fold(queries.matmul_transposed(keys), |sum, mask| sum + mask);
    scores.softmax(scores.shape().len() - 1).matmul(values)
}

/// Scaled dot-product attention in several heads, on `[n, positions, width]`.
///
/// As a [`Network`] it is self-attention, and takes images too: all the axes between the first and
/// the last are positions.
#[derive(Clone, Debug)]
#[doc(alias = "MultiheadAttention")]
pub struct MultiHeadAttention<T: Real = f32> {
    query: Dense<T>,
    key: Dense<T>,
    value: Dense<T>,
    output: Dense<T>,
    heads: usize,
    is_causal: bool,
}
module!(MultiHeadAttention { query: "query", key: "key", value: "value", output: "output" });

impl<T: Real> MultiHeadAttention<T> {
    /// A layer in which each of `heads` heads has an equal part of `width`.
    pub fn new(width: usize, heads: usize, init: &mut Init) -> Result<Self> {
        Error::require_count("width", width)?;
        let expected = format_args!("a divisor of the width, {width}");
        Error::require(width.is_multiple_of(heads), "heads", heads, expected)?;
        let [query, key, value, output] =
            [(); 4].map(|()| Dense::new(width, width, Activation::Identity, init));
        let (query, key, value, output) = (query?, key?, value?, output?);
        Ok(Self { query, key, value, output, heads, is_causal: false })
    }

    /// The same layer with a causal mask: a position sees itself and those before it. If there are
    /// fewer queries than keys, they stand for the last positions.
    #[must_use]
    pub fn causal(self) -> Self {
        Self { is_causal: true, ..self }
    }

    /// Cross-attention from each position of `x`, `[n, t, width]`, to those of `source`,
    /// `[n, s, width]`. `mask` is as in [`attention`], and broadcasts to `[n, heads, t, s]`.
    pub fn attend(&self, x: &Var<T>, source: &Var<T>, mask: Option<&Var<T>>) -> Var<T> {
        let (&[_, t, width], &[_, s, _]) = (&*x.shape(), &*source.shape()) else {
            panic!("attend: shapes {:?} and {:?}", x.shape(), source.shape())
        };
        let size = width / self.heads;
        let by_head = |layer: &Dense<T>, x: &Var<T>| {
            layer.apply(x).reshape([x.rows(), x.shape()[1], self.heads, size]).swap_axes(1)
        };
        let queries = by_head(&self.query, x) / (size as f64).sqrt();
        let (keys, values) = (by_head(&self.key, source), by_head(&self.value, source));
        let masks = self.is_causal.then(|| causal_mask(t, s)).into_iter().chain(mask.cloned());
        let mask = masks.reduce(|causal, given| causal + given);
        let mixed = attention(&queries, &keys, &values, mask.as_ref());
        self.output.apply(&mixed.swap_axes(1).reshape(x.shape()))
    }
}

impl<T: Real> Network<T> for MultiHeadAttention<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        let sequence = super::by_position(x);
        self.attend(&sequence, &sequence, None).reshape(x.shape())
    }
}

fn causal_mask<T: Real>(queries: usize, keys: usize) -> Var<T> {
    assert!(queries <= keys, "causal attention: {queries} queries, but only {keys} keys");
    let is_visible = |i: usize| i % keys <= i / keys + (keys - queries);
    Var::from_fn([queries, keys], |i| if is_visible(i) { 0.0 } else { f64::NEG_INFINITY })
}

/// x + γ · softmax(QKᵀ) V over the positions of `[n, …, channels]`, where the learned γ starts at 0
/// (Zhang, Goodfellow, Metaxas and Odena, "Self-attention generative adversarial networks", 2019).
pub struct GatedSelfAttention<T: Real = f32> {
    queries: Box<dyn Network<T>>,
    keys: Box<dyn Network<T>>,
    values: Box<dyn Network<T>>,
    gate: Param<T>,
}
module!(GatedSelfAttention { queries: "queries", keys: "keys", values: "values", gate: "gate" });

impl<T: Real> GatedSelfAttention<T> {
    /// A layer with these projections of each position. `queries` and `keys` give one width, and
    /// `values` keeps the channels.
    pub fn new(
        queries: impl Network<T> + 'static,
        keys: impl Network<T> + 'static,
        values: impl Network<T> + 'static,
        init: &mut Init,
    ) -> Result<Self> {
        let (queries, keys, values) = (Box::new(queries), Box::new(keys), Box::new(values));
        Ok(Self { queries, keys, values, gate: init.zeros([1])? })
    }
}

impl<T: Real> Network<T> for GatedSelfAttention<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let sequence = super::by_position(x);
        let [queries, keys, values] = [&self.queries, &self.keys, &self.values]
            .map(|layer| layer.forward(&sequence, context));
        // `softmax` rounds differently, which would change the outputs of saved models.
        let weights = queries.matmul_transposed(&keys).log_softmax(2).exp();
        x + (weights.matmul(&values) * &*self.gate).reshape(x.shape())
    }
}
