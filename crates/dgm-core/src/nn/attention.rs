//! Vaswani and others, "Attention is all you need" (2017).

use super::Dense;
use crate::{Activation, Context, Error, Heads, Init, Network, Param, Real, Result, Var, module};

/// softmax(QKᵀ + mask) V, for queries `[…, t, k]`, keys `[…, s, k]` and values `[…, s, v]`:
/// `[…, t, v]`. Scale the queries first. The mask broadcasts to `[…, t, s]`, and is −∞ where a
/// query must not see a key; each query must see at least one. With no mask, or a causal one, [`Var::attend`] is faster.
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
        let queries = self.query.apply(x) / ((x.columns() / self.heads) as f64).sqrt();
        let (keys, values) = (self.key.apply(source), self.value.apply(source));
        let heads = Heads { count: self.heads, span: self.is_causal.then_some(usize::MAX) };
        self.output.apply(&match mask {
            None => queries.attend(&keys, &values, heads),
            mask => heads.by_definition([&queries, &keys, &values], mask),
        })
    }
}

impl<T: Real> Network<T> for MultiHeadAttention<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        let sequence = super::by_position(x);
        self.attend(&sequence, &sequence, None).reshape(x.shape())
    }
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
        let mixed = queries.attend(&keys, &values, Heads { count: 1, span: None });
        x + (mixed * &*self.gate).reshape(x.shape())
    }
}
