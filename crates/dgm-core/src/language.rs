//! Language models: p(x) = Πₜ p(xₜ | x₁ … xₜ₋₁), for sequences of tokens.

use std::cmp::Reverse;

use ndarray::{Array2, ArrayView2, s};
use serde::{Deserialize, Serialize};

use crate::progress::map_pass;
use crate::range::{COUNT, Range};
use crate::{
    Context, Dataset, Domain, Error, Model, Real, Result, Rng, Sequences, Subset, Var, memory,
};

/// Sequences go through a network together up to this many steps in all, padding included.
const GROUP_STEPS: usize = 2048;
/// Below this many steps, the padding that a smaller group would save is not worth another pass.
const SMALL_GROUP_STEPS: usize = 256;

/// A mean over this many rows is precise enough to validate by, and a tenth of a long text would take minutes.
const MEAN_ROWS: usize = 4096;

/// The sequences that a [`LanguageModel`] takes.
///
/// One more symbol, numbered `vocabulary`, is the boundary. A network reads it before the first token and, if
/// sequences end, predicts it after the last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tokens {
    /// How many different tokens there are.
    pub vocabulary: usize,
    /// The most tokens in a row.
    pub longest: usize,
    /// Whether a sequence's end is part of it. If so, the probabilities of all sequences of up to `longest` tokens sum
    /// to 1. Otherwise those of each length do.
    pub ends: bool,
}

impl Tokens {
    /// Sequences that end, such as lines of text. One of `longest` tokens ends there for certain.
    pub fn lines(vocabulary: usize, longest: usize) -> Self {
        Self { vocabulary, longest, ends: true }
    }

    /// An endless stream, of which a row is a window of up to `window` tokens.
    pub fn stream(vocabulary: usize, window: usize) -> Self {
        Self { vocabulary, longest: window, ends: false }
    }

    /// The domain of a model of these sequences.
    pub fn domain(self) -> Domain {
        Domain::tokens(self.longest, self.vocabulary)
    }

    /// How many symbols a network reads: the tokens and the boundary.
    pub fn symbols(self) -> usize {
        self.vocabulary + 1
    }

    /// How many logits a network gives at each step.
    pub fn outputs(self) -> usize {
        self.vocabulary + usize::from(self.ends)
    }

    /// What a network reads under teacher forcing, `[n, steps]`: the boundary, and then the context's tokens.
    pub fn inputs<T: Real>(self, context: &Context<T>) -> Array2<usize> {
        let tokens = context.tokens().expect("a batch of tokens");
        let shape = (tokens.nrows(), tokens.ncols() + usize::from(self.ends));
        Array2::from_shape_fn(shape, |(row, step)| match step {
            0 => self.vocabulary,
            _ => tokens[[row, step - 1]],
        })
    }

    /// How many predictions a sequence of `length` tokens takes.
    pub fn predictions(self, length: usize) -> usize {
        length + usize::from(self.ends && length < self.longest)
    }

    /// ln p of each token of the context, and of each end, from the `logits` of its [`inputs`](Self::inputs):
    /// `[n, steps, outputs]` to `[n, steps]`. Padding gives 0.
    pub fn log_probs<T: Real>(self, logits: &Var<T>, context: &Context<T>) -> Var<T> {
        let (tokens, lengths) = sequences_of(context);
        let [rows, steps, outputs] = logits.shape().around(1);
        let place = |i: usize| {
            let is_token = i % steps < lengths[i / steps];
            i * outputs + if is_token { tokens[[i / steps, i % steps]] } else { outputs - 1 }
        };
        let places = (0..rows * steps).map(place).collect();
        let chosen = logits.reshape([rows * steps * outputs]).select(0, &places);
        let counts = |i: usize| i % steps < self.predictions(lengths[i / steps]);
        (chosen.reshape([rows, steps]) - logits.log_sum_exp(2))
            * Var::from_fn([rows, steps], |i| counts(i).into())
    }

    /// The mean of `nll`, which gives `[n]` in nats for a batch of `data`, in bits for each prediction. It is over
    /// at most 4,096 rows, evenly spaced.
    pub fn mean_bits<T: Real>(
        self,
        data: &dyn Dataset<T>,
        batch: usize,
        seed: u64,
        nll: impl Fn(&mut Context<T>) -> Var<T> + Sync,
    ) -> Result<f64> {
        let indices =
            Vec::from_iter((0..data.rows()).step_by(data.rows().div_ceil(MEAN_ROWS).max(1)));
        let rows = Subset { of: data, indices: &indices };
        let pairs = self.domain().values_over(&rows, batch, seed, &|_, context| {
            let lengths = sequences_of(context).1.iter();
            let count: usize = lengths.map(|&length| self.predictions(length)).sum();
            vec![nll(context).sum().item(), count as f64]
        })?;
        let [nats, count] = [0, 1].map(|place| pairs.iter().skip(place).step_by(2).sum::<f64>());
        Ok(nats / (count.max(1.0) * std::f64::consts::LN_2))
    }

    /// Up to `most` more tokens for each row. `read` is given `first`, `[n, t]`, and then each token that is drawn.
    /// Of `prompt`, only the temperature and the excluded tokens are used.
    pub fn continuations<T: Real>(
        self,
        mut first: Array2<usize>,
        most: usize,
        prompt: &Prompt,
        mut read: impl FnMut(ArrayView2<usize>) -> Var<T>,
        context: &mut Context<T>,
    ) -> Vec<Vec<usize>> {
        let (rows, outputs) = (context.rows(), self.outputs());
        let mut drawn = vec![Vec::new(); rows];
        let is_excluded = |token| prompt.excluded.contains(&token);
        let mask =
            Var::from_fn([outputs], |i| if is_excluded(i) { f64::NEG_INFINITY } else { 0.0 });
        for step in 0..most {
            let steps = first.ncols();
            let logits = read(first.view()).slice(1, steps - 1..steps).reshape([rows, outputs]);
            let weights = (logits / prompt.temperature.max(1e-6) + &mask).softmax(1);
            let noise = context.uniform(1);
            let pairs = weights.values().chunks(outputs).zip(noise.values());
            let chosen = Vec::from_iter(pairs.map(|(weights, u)| choose(weights, u.widen())));
            for (sequence, &token) in drawn.iter_mut().zip(&chosen) {
                sequence
                    .extend((sequence.len() == step && token < self.vocabulary).then_some(token));
            }
            if drawn.iter().all(|sequence| sequence.len() <= step) {
                break;
            }
            first = Array2::from_shape_vec((rows, 1), chosen).expect("a token for each row");
        }
        drawn
    }
}

impl crate::Settings for Tokens {
    const HELP: &[(&str, &str)] = &[];

    fn check(&self) -> Result<()> {
        COUNT.check("vocabulary", &self.vocabulary)?;
        COUNT.check("longest", &self.longest)
    }
}

/// The place at which the running sum of `weights` passes `u`; if rounding leaves it short, the last that has a weight.
fn choose<T: Real>(weights: &[T], mut u: f64) -> usize {
    let passes = |weight: &T| {
        u -= weight.widen();
        u < 0.0
    };
    let last = || weights.iter().rposition(|weight| weight.widen() > 0.0);
    weights.iter().position(passes).or_else(last).unwrap_or(0)
}

fn sequences_of<T: Real>(context: &Context<T>) -> (ArrayView2<'_, usize>, &[usize]) {
    context.tokens().zip(context.lengths()).expect("a batch of tokens")
}

/// What `per_row`, which gives `[n, …]`, makes of a batch of tokens. It is called on groups of rows of similar length,
/// so that time and memory follow the tokens and not the padding. A row has the noise that it has in `context`.
pub fn by_length<T: Real>(
    context: &Context<T>,
    mut per_row: impl FnMut(&mut Context<T>) -> Var<T>,
) -> Var<T> {
    let (tokens, lengths) = sequences_of(context);
    let mut order = Vec::from_iter(0..context.rows());
    order.sort_by_key(|&row| Reverse(lengths[row]));
    let (mut rest, mut results) = (&order[..], Vec::new());
    while let Some(&first) = rest.first() {
        let steps = lengths[first].max(1);
        let alike = rest.partition_point(|&row| 4 * lengths[row] >= 3 * lengths[first]);
        let count =
            alike.max(SMALL_GROUP_STEPS / steps).min(GROUP_STEPS / steps).clamp(1, rest.len());
        let rows = rest.split_off(..count).expect("no more rows than are left");
        let mut group = context.select(rows);
        group.set_tokens(tokens.slice(s![.., ..steps]).select(ndarray::Axis(0), rows));
        results.push(per_row(&mut group));
    }
    let mut places = vec![0; order.len()];
    order.iter().enumerate().for_each(|(place, &row)| places[row] = place);
    Var::concat_all(results, 0).select(0, &places.into())
}

/// How new sequences start, and how their tokens are drawn.
#[derive(Clone, Debug, PartialEq)]
pub struct Prompt {
    /// The tokens that every sequence starts with.
    pub tokens: Vec<usize>,
    /// The most tokens in a sequence, those included; by default, the model's [longest](Tokens::longest).
    pub length: Option<usize>,
    /// The logits are divided by this, from 0 to 10. At 0 each token is the most probable one.
    pub temperature: f64,
    /// Tokens that are never drawn.
    pub excluded: Vec<usize>,
}

impl Default for Prompt {
    fn default() -> Self {
        Self { tokens: Vec::new(), length: None, temperature: 1.0, excluded: Vec::new() }
    }
}

impl Prompt {
    /// Fails unless a model of these `tokens` can follow it.
    pub fn check(&self, tokens: Tokens) -> Result<()> {
        (0.0..=10.0).check("temperature", &self.temperature)?;
        let most = if tokens.ends { tokens.longest } else { *COUNT.end() };
        (self.tokens.len().max(1)..=most)
            .check("length", &self.length.unwrap_or(tokens.longest))?;
        match self.tokens.iter().find(|&&token| token >= tokens.vocabulary) {
            Some(token) => Err(Error::Unsupported(format!(
                "the prompt has token {token}, but the model's tokens are 0 to {}",
                tokens.vocabulary - 1
            ))),
            None => Ok(()),
        }
    }
}

/// Reads symbols `[n, t]` after those that it has read before, and gives the logits of what follows each: `[n, t, outputs]`.
pub type Reader<'a, T> = Box<dyn FnMut(ArrayView2<usize>) -> Var<T> + 'a>;

/// A model that makes a sequence a token at a time.
pub trait LanguageModel<T: Real>: Model<T> {
    /// The sequences that it takes.
    fn tokens(&self) -> Tokens;

    /// A reader for the context's rows, which caches what it has read. Its first symbol must be the boundary. Any latent
    /// variable is drawn now, from its prior.
    fn reader(&self, context: &mut Context<T>) -> Reader<'_, T>;

    /// How many of the latest symbols a prediction depends on, if not on all.
    fn receptive_field(&self) -> Option<usize> {
        None
    }

    /// One new sequence for each row of the context, from a prompt that has been [checked](Prompt::check).
    fn draw_after(&self, prompt: &Prompt, context: &mut Context<T>) -> Vec<Vec<usize>> {
        let (tokens, given) = (self.tokens(), &prompt.tokens);
        let first = Array2::from_shape_fn((context.rows(), given.len() + 1), |(_, step)| {
            step.checked_sub(1).map_or(tokens.vocabulary, |step| given[step])
        });
        let most = prompt.length.unwrap_or(tokens.longest) - given.len();
        let drawn = tokens.continuations(first, most, prompt, self.reader(context), context);
        drawn.iter().map(|rest| [&given[..], rest].concat()).collect()
    }

    /// `count` new sequences that start with `prompt`.
    fn complete(&self, prompt: &Prompt, count: usize, rng: &mut Rng) -> Result<Sequences<T>> {
        prompt.check(self.tokens())?;
        let (length, seed) = (prompt.length.unwrap_or(self.tokens().longest), rng.seed());
        memory::claim(count.saturating_mul(16 * (length + 8)))?;
        let batches = map_pass(count, self.batch_rows(), |rows| {
            self.draw_after(prompt, &mut Context::at(seed, rows))
        });
        Ok(Sequences::of_tokens(batches.into_iter().flatten()))
    }
}

/// Puts a sequence for each row in `context`, and returns the batch's empty values, as [`Sample::draw`](crate::Sample::draw) must.
pub fn token_batch<T: Real>(sequences: Vec<Vec<usize>>, context: &mut Context<T>) -> Var<T> {
    Sequences::of_tokens(sequences).batch(&Vec::from_iter(0..context.rows()), context)
}
