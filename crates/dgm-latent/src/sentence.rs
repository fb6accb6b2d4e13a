//! Bowman and others, "Generating sentences from a continuous space" (2016).

use dgm_core::dist::DiagonalNormal;
use dgm_core::language::{LanguageModel, Prompt, Reader, Tokens, by_length, token_batch};
use dgm_core::nn::{Dense, Memory, TokenLstm};
use dgm_core::train::{Diagnosis, Loss, Phase, Step};
use dgm_core::{
    Activation, Config, Context, Dataset, Decode, Domain, Effort, Encode, EstimatedDensity, Init,
    Likelihood, Model, Real, Result, Sample, TrainSettings, Trainable, Var, module, persist,
    settings,
};

use crate::diagnosis;

/// Importance samples behind a likelihood, unless others are asked for.
const SAMPLES: usize = 32;

settings! {
    /// The settings of a [`SentenceVae`].
    pub struct SentenceVaeConfig(
        /// The sequences that it takes.
        tokens: Tokens => Nested,
    ) {
        /// Numbers in a sentence's code.
        latents: usize = 16 => COUNT,
        /// Numbers in a token's embedding.
        embedding: usize = 32 => COUNT,
        /// Units of the encoder's LSTM.
        encoder_units: usize = 64 => COUNT,
        /// Units of the decoder's LSTM.
        units: usize = 192 => COUNT,
        /// The share of the decoder's inputs that are hidden in training, so that it must rely on the code.
        word_dropout: f64 = 0.05 => 0.0..=1.0,
        /// Steps over which the weight of the KL term rises from 0.
        kl_warmup: u64 = 500,
        /// The weight of the KL term in training, after that.
        beta: f64 = 1.0 => NOT_NEGATIVE,
        /// A sentence's KL costs nothing in training below this many nats.
        free_bits: f64 = 4.0 => NOT_NEGATIVE,
        /// The most tokens that a code decodes to.
        length: usize = 100 => COUNT,
    }
}

/// A variational autoencoder of sequences of tokens, whose encoder and decoder are LSTMs:
///
/// p(x) = ∫ N(z; 0, I) Πₜ p(xₜ | x₁ … xₜ₋₁, z) dz.
///
/// The decoder starts from z, and reads it at every step. It could do without, so training weakens it by word dropout and
/// anneals the KL term. Validation and scoring do neither. After a prompt, z is still drawn from the prior.
#[derive(Clone, Debug)]
pub struct SentenceVae<T: Real = f32> {
    config: SentenceVaeConfig,
    encoder: TokenLstm<T>,
    posterior: Dense<T>,
    start: Dense<T>,
    decoder: TokenLstm<T>,
    head: Dense<T>,
}
module!(SentenceVae {
    encoder: "encoder",
    posterior: "posterior",
    start: "start",
    decoder: "decoder",
    head: "head"
});
persist!(SentenceVae: SentenceVaeConfig);

impl Config for SentenceVaeConfig {
    type Model<T: Real> = SentenceVae<T>;
    const NAME: &str = "sentence-vae";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<SentenceVae<T>> {
        let Self { tokens, latents, embedding, encoder_units, units, .. } = *self;
        Ok(SentenceVae {
            config: self.clone(),
            encoder: TokenLstm::new(tokens.symbols(), embedding, 0, encoder_units, init)?,
            posterior: Dense::new(encoder_units, 2 * latents, Activation::Identity, init)?,
            start: Dense::new(latents, units, Activation::Identity, init)?,
            // One more symbol stands for a hidden token.
            decoder: TokenLstm::new(tokens.symbols() + 1, embedding, latents, units, init)?,
            head: Dense::new(units, tokens.outputs(), Activation::Identity, init)?,
        })
    }
}

impl<T: Real> SentenceVae<T> {
    /// q(z | x), from the encoder's output after each row's last token.
    pub fn posterior(&self, context: &Context<T>) -> DiagonalNormal<T> {
        let inputs = Tokens::lines(self.config.tokens.vocabulary, usize::MAX).inputs(context);
        let (rows, steps) = inputs.dim();
        let outputs = self.encoder.read(inputs.view(), None, &mut self.encoder.start(rows));
        let lengths = context.lengths().expect("a batch of tokens");
        let lasts = (0..rows).map(|row| row * steps + lengths[row]).collect();
        let last = outputs.reshape([rows * steps, outputs.columns()]).select(0, &lasts);
        DiagonalNormal::from_halves(&self.posterior.apply(&last))
    }

    fn reader_given(&self, z: Var<T>) -> Reader<'_, T> {
        let cell = self.start.apply(&z);
        let mut memory = Memory { hidden: cell.tanh(), cell };
        Box::new(move |symbols| self.head.apply(&self.decoder.read(symbols, Some(&z), &mut memory)))
    }

    /// ln p(x | z) for the context's tokens, with word dropout if it is for training.
    pub fn log_likelihood(&self, z: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let SentenceVaeConfig { tokens, word_dropout, .. } = self.config;
        let mut inputs = tokens.inputs(context);
        if context.is_training() {
            let noise = context.uniform(inputs.ncols());
            inputs.zip_mut_with(&noise.matrix(), |symbol, u| {
                if *symbol < tokens.vocabulary && u.widen() < word_dropout {
                    *symbol = tokens.symbols();
                }
            });
        }
        tokens.log_probs(&self.reader_given(z.clone())(inputs.view()), context).sum_each_row()
    }

    /// −ln p(x | z) at one draw of z, and KL(q(z | x) ‖ p(z)), as the columns of `[n, 2]`. Their sum is the negative ELBO.
    pub fn bound_terms(&self, context: &Context<T>) -> Var<T> {
        by_length(context, |group| {
            let posterior = self.posterior(group);
            let reconstruction = -self.log_likelihood(&posterior.draw(group), group);
            Var::column_stack([reconstruction, posterior.kl_to_standard_by_unit().sum_each_row()])
        })
    }

    /// The training loss at step number `step`.
    pub fn loss(&self, step: u64, context: &Context<T>) -> Loss<T> {
        let SentenceVaeConfig { kl_warmup, beta, free_bits, .. } = self.config;
        let weight = if step < kl_warmup { beta * step as f64 / kl_warmup as f64 } else { beta };
        let (reconstruction, kl) = self.bound_terms(context).split_columns(1);
        let loss = &reconstruction + (&kl - free_bits).relu() * weight;
        Loss::mean(&loss).with("reconstruction", &reconstruction).with("kl", &kl)
    }
}

impl<T: Real> Model<T> for SentenceVae<T> {
    fn domain(&self) -> Domain {
        self.config.tokens.domain()
    }
}

impl<T: Real> LanguageModel<T> for SentenceVae<T> {
    fn tokens(&self) -> Tokens {
        self.config.tokens
    }

    fn reader(&self, context: &mut Context<T>) -> Reader<'_, T> {
        self.reader_given(context.normal(self.config.latents))
    }
}

impl<T: Real> Sample<T> for SentenceVae<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        token_batch(self.draw_after(&Prompt::default(), context), context)
    }
}

impl<T: Real> EstimatedDensity<T> for SentenceVae<T> {
    fn estimate(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<Likelihood> {
        let weigh = |posterior: &DiagonalNormal<T>, x: &Var<T>, context: &mut Context<T>| {
            let (z, log_q) =
                posterior.repeat_rows(context.rows() / x.rows()).draw_with_log_density(context);
            self.log_likelihood(&z, context) + DiagonalNormal::standard().log_density(&z) - log_q
        };
        let effort = (effort.samples.unwrap_or(SAMPLES), effort.seed);
        self.domain().importance_bound(data, effort, |_, context| self.posterior(context), weigh)
    }
}

impl<T: Real> Encode<T> for SentenceVae<T> {
    fn encode_batch(&self, _: &Var<T>, context: &mut Context<T>) -> Var<T> {
        by_length(context, |group| self.posterior(group).mean)
    }
}

impl<T: Real> Decode<T> for SentenceVae<T> {
    fn code_width(&self) -> usize {
        self.config.latents
    }

    /// The most probable token at each step, and then the boundary, numbered `vocabulary`, up to the setting `length`.
    fn decode_batch(&self, codes: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (tokens, greedy) =
            (self.config.tokens, Prompt { temperature: 0.0, ..Prompt::default() });
        let length = self.config.length.min(tokens.longest);
        let first = dgm_core::ndarray::Array2::from_elem((codes.rows(), 1), tokens.vocabulary);
        let drawn =
            tokens.continuations(first, length, &greedy, self.reader_given(codes.clone()), context);
        Var::from_fn([codes.rows(), length], |i| {
            *drawn[i / length].get(i % length).unwrap_or(&tokens.vocabulary) as f64
        })
    }
}

impl<T: Real> Trainable<T> for SentenceVae<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let (phase, number) = (Phase::new("loss").independent_rows(1), step.number());
        step.minimise(phase, self, |all| all, |model, _, context| model.loss(number, context))
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        let bound = |context: &mut Context<T>| self.bound_terms(context).sum_each_row();
        self.config.tokens.mean_bits(data, self.batch_rows(), seed, bound)
    }

    fn validation_name(&self) -> &'static str {
        "bits/token"
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new().batch(64).learning_rate(5e-3).beta2(0.99).clip(10.0)
    }

    fn diagnose(&self, data: &dyn Dataset<T>) -> Result<Diagnosis> {
        let bound = diagnosis::of_bound(self, data, |_, context| self.bound_terms(context))?;
        diagnosis::with_active_units(bound, self, data, diagnosis::LIGHTER_KL, |x, context| {
            self.encode_batch(x, context)
        })
    }
}
