//! Vaswani and others, "Attention is all you need" (2017), as a causal language model.

use std::iter::repeat_n;

use dgm_core::Activation::{Identity, Relu};
use dgm_core::language::{LanguageModel, Prompt, Reader, Tokens, by_length, token_batch};
use dgm_core::ndarray::ArrayView2;
use dgm_core::nn::{Dense, Embedding};
use dgm_core::train::{Optimiser, Step};
use dgm_core::{
    Config, Context, Dataset, Density, Domain, Error, Heads, Init, Model, Param, Real, Result,
    Sample, TrainSettings, Trainable, Var, module, persist, settings,
};

/// Rotary positions turn the pairs of a head's features at rates from 1 radian a step down to about 1 over this.
const ROTARY_BASE: f64 = 1000.0;
/// What the norm adds to a mean square.
const EPSILON: f64 = 1e-6;

settings! {
    /// The settings of a [`Transformer`].
    pub struct TransformerConfig(
        /// The sequences that it takes.
        tokens: Tokens => Nested,
    ) {
        /// Features at each position; a multiple of twice the heads.
        channels: usize = 128 => 2..=1 << 14,
        /// Layers, each of attention and then a perceptron four times as wide.
        layers: usize = 4 => 1..=256,
        /// Attention heads in each layer.
        heads: usize = 4 => COUNT,
        /// How many of the latest positions each layer attends to. The window slides, and the layers' windows add up.
        span: usize = 64 => COUNT,
        /// The dropout rate on the output of each attention and each perceptron.
        dropout: f64 = 0.0 => FRACTION,
    }
}

/// A causal transformer over tokens, with an exact likelihood. Each layer is
///
/// h ← h + attention(shift(norm(h))), and then h ← h + perceptron(shift(norm(h))),
///
/// where norm divides by the root mean square, and shift adds a learned share of the position before, as in RWKV (Peng and
/// others, 2023). Positions are rotary (Su and others, 2021) and attention has a sliding window, so a stream of any length is
/// scored and sampled with cached keys and values, in constant memory.
///
/// ```
/// use dgm_ar::{TransformerConfig, prelude::*};
/// use dgm_ar::core::language::{LanguageModel, Prompt, Tokens};
///
/// let rng = &mut Rng::seeded(7);
/// let lines = Sequences::of_tokens((0..200).map(|row| if row % 2 == 0 { vec![0, 1, 2] } else { vec![2, 2] }));
/// let mut model = TransformerConfig::new(Tokens::lines(3, 10)).channels(16).heads(2).layers(1).build(rng)?;
/// Trainer::new().epochs(15).fit(&mut model, &lines, rng)?;
/// let prompt = Prompt { tokens: vec![0], temperature: 0.0, ..Prompt::default() };
/// assert_eq!(model.complete(&prompt, 1, rng)?.tokens(), [[0, 1, 2]]);
/// # Ok::<(), dgm_ar::core::Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "GPT")]
pub struct Transformer<T: Real = f32> {
    config: TransformerConfig,
    embedding: Embedding<T>,
    layers: Vec<Layer<T>>,
    head: Dense<T>,
}
module!(Transformer { embedding: "embedding", layers: "layers", head: "head" });
persist!(Transformer: TransformerConfig);

#[derive(Clone, Debug)]
struct Layer<T: Real> {
    attention_shift: Param<T>,
    query: Dense<T>,
    key: Dense<T>,
    value: Dense<T>,
    output: Dense<T>,
    perceptron_shift: Param<T>,
    up: Dense<T>,
    down: Dense<T>,
}
module!(Layer {
    attention_shift: "attention_shift",
    query: "query",
    key: "key",
    value: "value",
    output: "output",
    perceptron_shift: "perceptron_shift",
    up: "up",
    down: "down"
});

/// What a layer keeps of the positions that it has read.
#[derive(Clone, Default)]
struct Cache<T: Real> {
    /// Of the positions that the next can see: `[n, t, channels]`.
    keys: Option<Var<T>>,
    values: Option<Var<T>>,
    /// The last position's input to attention and to the perceptron: `[n, 1, channels]`.
    last: [Option<Var<T>>; 2],
}

impl Config for TransformerConfig {
    type Model<T: Real> = Transformer<T>;
    const NAME: &str = "transformer";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Transformer<T>> {
        let (channels, pair) = (self.channels, 2 * self.heads);
        let expected = format_args!("a multiple of twice the heads, {pair}");
        Error::require(channels.is_multiple_of(pair), "channels", channels, expected)?;
        // What is added to the residual stream starts at zero, so that a deep model starts as a shallow one.
        let silent = |inputs, outputs, init: &mut Init| {
            let (weight, bias) = (init.zeros([inputs, outputs])?, init.zeros([outputs])?);
            Ok::<_, Error>(Dense { weight, bias, activation: Identity, mask: None })
        };
        let embedding = Embedding::new(self.tokens.symbols(), channels, 1.0, init)?;
        let layer = |_| {
            Ok(Layer {
                attention_shift: init.uniform([channels], 1.0)?,
                query: Dense::new(channels, channels, Identity, init)?,
                key: Dense::new(channels, channels, Identity, init)?,
                value: Dense::new(channels, channels, Identity, init)?,
                output: silent(channels, channels, init)?,
                perceptron_shift: init.uniform([channels], 1.0)?,
                up: Dense::new(channels, 4 * channels, Relu, init)?,
                down: silent(4 * channels, channels, init)?,
            })
        };
        let layers = (0..self.layers).map(layer).collect::<Result<_>>()?;
        let head = silent(channels, self.tokens.outputs(), init)?;
        Ok(Transformer { config: self.clone(), embedding, layers, head })
    }
}

/// xₜ + share ⊙ xₜ₋₁. `last` is the position before these, and becomes the last of them.
fn shift<T: Real>(x: &Var<T>, share: &Var<T>, last: &mut Option<Var<T>>) -> Var<T> {
    let steps = x.shape()[1];
    let first = last.replace(x.detach().slice(1, steps - 1..steps));
    let first = first.unwrap_or_else(|| Var::zeros(x.shape().with(1, 1)));
    let earlier = Var::concat(&[&first, &x.slice(1, 0..steps - 1)], 1);
    x + earlier.scale_columns(share, &Var::zeros(share.shape()))
}

/// The cosines and then the sines of the angles of `steps` positions from `start` on: `[steps, size]`.
fn rotations<T: Real>(start: usize, steps: usize, size: usize) -> Var<T> {
    let half = size / 2;
    let rates =
        Vec::from_iter((0..half).map(|pair| ROTARY_BASE.powf(-(pair as f64) / half as f64)));
    Var::from_fn([steps, size], |i| {
        let angle = (start + i / size) as f64 * rates[i % half];
        if i % size < half { angle.cos() } else { angle.sin() }
    })
}

/// Turns each feature in the first half of each head of `[n, t, heads · size]`, with its partner in the second, by `sign` times the position's angle.
fn rotate<T: Real>(x: &Var<T>, rotations: &Var<T>, sign: f64) -> Var<T> {
    let (size, half, way) = (rotations.columns(), rotations.columns() / 2, T::of(sign));
    let turned = Var::filled_by(x.shape(), |out| {
        let turns = rotations.values().chunks_exact(size).cycle();
        let turns = turns.flat_map(|turn| repeat_n(turn, x.columns() / size));
        for ((out, x), turn) in
            out.chunks_exact_mut(size).zip(x.values().chunks_exact(size)).zip(turns)
        {
            let ((a, b), (cos, sin)) = (x.split_at(half), turn.split_at(half));
            let (new_a, new_b) = out.split_at_mut(half);
            for i in 0..half {
                new_a[i] = a[i] * cos[i] - b[i] * sin[i] * way;
                new_b[i] = b[i] * cos[i] + a[i] * sin[i] * way;
            }
        }
    });
    let rotations = rotations.clone();
    turned.with_rule(&[x], move |back, _| rotate(back.gradient, &rotations, -sign))
}

/// The `kept` positions and then the `new`. The last `keep` of them all are kept.
fn extend<T: Real>(kept: &mut Option<Var<T>>, new: Var<T>, keep: usize) -> Var<T> {
    let all = kept.take().map_or(new.clone(), |kept| Var::concat(&[&kept, &new], 1));
    let length = all.shape()[1];
    *kept = Some(all.detach().slice(1, length.saturating_sub(keep)..length));
    all
}

impl<T: Real> Transformer<T> {
    /// The logits of what follows each of `symbols`, which are at the positions from `start` on.
    fn logits(
        &self,
        symbols: ArrayView2<usize>,
        start: usize,
        caches: &mut [Cache<T>],
        context: &mut Context<T>,
    ) -> Var<T> {
        let TransformerConfig { channels, heads, span, dropout, .. } = self.config;
        let (size, heads) = (channels / heads, Heads { count: heads, span: Some(span) });
        let turns = rotations(start, symbols.ncols(), size);
        let scaled_turns = &turns / (size as f64).sqrt();
        let mut h = self.embedding.embed(symbols);
        for (layer, cache) in self.layers.iter().zip(caches) {
            let x = shift(&h.rms_norm(EPSILON), &layer.attention_shift, &mut cache.last[0]);
            let [queries, keys, values] =
                [&layer.query, &layer.key, &layer.value].map(|map| map.apply(&x));
            let keys = extend(&mut cache.keys, rotate(&keys, &turns, 1.0), span - 1);
            let values = extend(&mut cache.values, values, span - 1);
            let mixed = rotate(&queries, &scaled_turns, 1.0).attend(&keys, &values, heads);
            let mixed = layer.output.apply(&mixed);
            h = h + context.dropout(&mixed, dropout);

            let x = shift(&h.rms_norm(EPSILON), &layer.perceptron_shift, &mut cache.last[1]);
            h = h + context.dropout(&layer.down.apply(&layer.up.apply(&x)), dropout);
        }
        self.head.apply(&h.rms_norm(EPSILON))
    }

    fn log_likelihood(&self, context: &Context<T>) -> Var<T> {
        let tokens = self.config.tokens;
        by_length(context, |group| {
            let logits = self.reader(group)(tokens.inputs(group).view());
            tokens.log_probs(&logits, group).sum_each_row()
        })
    }
}

impl<T: Real> Model<T> for Transformer<T> {
    fn domain(&self) -> Domain {
        self.config.tokens.domain()
    }

    fn batch_rows(&self) -> usize {
        if self.config.tokens.ends { 64 } else { 8 }
    }
}

impl<T: Real> LanguageModel<T> for Transformer<T> {
    fn tokens(&self) -> Tokens {
        self.config.tokens
    }

    fn reader(&self, context: &mut Context<T>) -> Reader<'_, T> {
        let (mut caches, mut read) = (vec![Cache::default(); self.layers.len()], 0);
        let mut context = context.clone();
        Box::new(move |symbols| {
            read += symbols.ncols();
            self.logits(symbols, read - symbols.ncols(), &mut caches, &mut context)
        })
    }

    /// In each layer, attention looks `span` − 1 positions back, and each shift one more.
    fn receptive_field(&self) -> Option<usize> {
        Some(1 + self.layers.len() * (self.config.span + 1))
    }
}

impl<T: Real> Density<T> for Transformer<T> {
    fn log_density(&self, _: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.log_likelihood(context)
    }
}

impl<T: Real> Sample<T> for Transformer<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        token_batch(self.draw_after(&Prompt::default(), context), context)
    }
}

impl<T: Real> Trainable<T> for Transformer<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        step.maximise_likelihood(self, self.config.tokens.longest.min(self.config.span))
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        let nll = |context: &mut Context<T>| -self.log_likelihood(context);
        self.config.tokens.mean_bits(data, self.batch_rows(), seed, nll)
    }

    fn validation_name(&self) -> &'static str {
        "bits/token"
    }

    fn train_settings(&self) -> TrainSettings {
        let settings = TrainSettings::new().optimiser(Optimiser::Muon).learning_rate(1e-2);
        settings.batch(16).beta2(0.99).weight_decay(0.1).warmup(20)
    }
}
