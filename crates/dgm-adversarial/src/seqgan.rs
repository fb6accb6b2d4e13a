//! Yu, Zhang, Wang and Yu, "SeqGAN: sequence generative adversarial nets with policy gradient" (2017).

use dgm_core::Activation::{Identity, Relu, Sigmoid};
use dgm_core::language::{LanguageModel, Prompt, Reader, Tokens, by_length, token_batch};
use dgm_core::ndarray::{Array2, ArrayView2, Axis};
use dgm_core::nn::{Conv, Dense, Embedding, Memory, TokenLstm};
use dgm_core::train::{Diagnosis, Loss, Phase, Step};
use dgm_core::{
    Config, Context, ConvKernel, Dataset, Density, Domain, Init, Model, Module, Real, Result,
    Sample, TrainSettings, Trainable, Var, module, persist, settings,
};
use serde::{Deserialize, Serialize};

/// How the discriminator's verdict on discrete tokens becomes a gradient of the generator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TokenGradient {
    /// REINFORCE (Williams, 1992), with each prefix rewarded by Monte Carlo rollouts.
    Reinforce,
    /// The straight-through Gumbel-softmax relaxation (Jang, Gu and Poole, 2017), which is biased but needs no rollouts.
    Gumbel,
}

settings! {
    /// The settings of a [`SeqGan`].
    pub struct SeqGanConfig(
        /// The sequences that it takes.
        tokens: Tokens => Nested,
    ) {
        /// Numbers in a token's embedding, in each network.
        embedding: usize = 32 => COUNT,
        /// Units of the generator's LSTM.
        units: usize = 128 => COUNT,
        /// The width, in tokens, of each of the discriminator's convolutions.
        critic_kernels: Vec<usize> = vec![1, 2, 3, 5] => List(1..=64, 1..=256),
        /// Filters in each of those convolutions.
        critic_channels: usize = 32 => COUNT,
        /// The dropout rate before the discriminator's output.
        dropout: f64 = 0.25 => FRACTION,
        /// Epochs in which the generator is first trained by maximum likelihood.
        pretrain: u64 = 20,
        /// Epochs in which the discriminator is then trained alone.
        critic_pretrain: u64 = 2,
        /// The generator's gradient: `reinforce` with rollouts, or `gumbel`.
        gradient: TokenGradient = TokenGradient::Reinforce,
        /// Completions of each prefix, whose mean reward is its value.
        rollouts: usize = 4 => 1..=1 << 16,
        /// Whether a token is credited only with what it adds to its prefix's value, and not with all of it as in the paper.
        baseline: bool = true,
        /// The temperature of the Gumbel-softmax relaxation.
        relaxation: f64 = 1.0 => POSITIVE,
        /// The generator's learning rate in adversarial steps, as a share of the trainer's.
        generator_rate: f64 = 0.02 => NOT_NEGATIVE,
        /// The discriminator's learning rate, as a share of the trainer's.
        critic_rate: f64 = 0.2 => POSITIVE,
        /// The most tokens in a sequence that is drawn for training. Rollouts cost the square of a sequence's length.
        length: usize = 100 => COUNT,
    }
}

/// A GAN of sequences of tokens. The generator G is an LSTM, whose likelihood is exact, and the discriminator D is a
/// convolutional network. After each is pretrained, G climbs
///
/// ∇ E[D(x)] = E[Σₜ (V(x₁ … xₜ) − V(x₁ … xₜ₋₁)) ∇ ln G(xₜ | x₁ … xₜ₋₁)],
///
/// where the value V of a prefix is the mean of D over its rollouts. The second V is a [baseline](SeqGanConfig::baseline), which the paper lacks; it
/// lowers the variance and adds no bias. Without it every token that is drawn is rewarded, and Adam then starves the rare ones.
///
/// Adversarial steps trade likelihood for samples that are more typical, so no validation chooses among them: a run keeps
/// its last weights, and its diagnosis gives their held-out likelihood.
#[derive(Clone, Debug)]
pub struct SeqGan<T: Real = f32> {
    config: SeqGanConfig,
    generator: Generator<T>,
    critic: Critic<T>,
}
module!(SeqGan { generator: "generator", critic: "critic" });
persist!(SeqGan: SeqGanConfig);

#[derive(Clone, Debug)]
struct Generator<T: Real> {
    lstm: TokenLstm<T>,
    head: Dense<T>,
}
module!(Generator { lstm: "lstm", head: "head" });

/// Convolutions, each filter's maximum over time, and a highway layer (Kim, 2014).
#[derive(Clone, Debug)]
struct Critic<T: Real> {
    embedding: Embedding<T>,
    convolutions: Vec<Conv<T>>,
    transform: Dense<T>,
    gate: Dense<T>,
    output: Dense<T>,
}
module!(Critic {
    embedding: "embedding",
    convolutions: "convolutions",
    transform: "transform",
    gate: "gate",
    output: "output"
});

impl Config for SeqGanConfig {
    type Model<T: Real> = SeqGan<T>;
    const NAME: &str = "seqgan";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<SeqGan<T>> {
        let Self { tokens, embedding, units, critic_channels, .. } = *self;
        let generator = Generator {
            lstm: TokenLstm::new(tokens.symbols(), embedding, 0, units, init)?,
            head: Dense::new(units, tokens.outputs(), Identity, init)?,
        };
        // Each looks back only, so that it never sees padding.
        let convolution = |&width: &usize| {
            let kernel = ConvKernel::spanning(0..=0, 1 - width as isize..=0);
            Conv::new(embedding, critic_channels, kernel, Relu, init)
        };
        let features = self.critic_kernels.len() * critic_channels;
        let critic = Critic {
            convolutions: self.critic_kernels.iter().map(convolution).collect::<Result<_>>()?,
            embedding: Embedding::new(tokens.symbols(), embedding, 1.0, init)?,
            transform: Dense::new(features, features, Relu, init)?,
            gate: Dense::new(features, features, Sigmoid, init)?,
            output: Dense::new(features, 1, Identity, init)?,
        };
        Ok(SeqGan { config: self.clone(), generator, critic })
    }
}

impl<T: Real> Generator<T> {
    /// A reader that goes on from `memory`.
    fn reader(&self, mut memory: Memory<T>) -> Reader<'_, T> {
        Box::new(move |symbols| self.head.apply(&self.lstm.read(symbols, None, &mut memory)))
    }
}

impl<T: Real> Critic<T> {
    /// The vector of each token of the context, and then of the boundary: `[n, t + 1, embedding]`.
    fn vectors(&self, context: &Context<T>) -> Var<T> {
        let (tokens, lengths) = context.tokens().zip(context.lengths()).expect("a batch of tokens");
        let boundary = self.embedding.table.rows() - 1;
        let symbol = |(row, step)| if step < lengths[row] { tokens[[row, step]] } else { boundary };
        self.embedding
            .embed(Array2::from_shape_fn((tokens.nrows(), tokens.ncols() + 1), symbol).view())
    }

    /// The logit that each row is real, from its `vectors`.
    fn logits(&self, vectors: &Var<T>, dropout: f64, context: &mut Context<T>) -> Var<T> {
        let [rows, steps, size] = [0, 1, 2].map(|axis| vectors.shape()[axis]);
        let lengths = context.lengths().expect("a batch of tokens");
        let line = vectors.reshape([rows, 1, steps, size]);
        let maps = Var::concat_all(self.convolutions.iter().map(|layer| layer.apply(&line)), 3);
        let is_real = Var::from_fn([rows, steps, 1], |i| (i % steps <= lengths[i / steps]).into());
        let maps = (maps.reshape([rows, steps, maps.columns()]) * is_real).transpose();
        let features = (maps.one_hot_largest() * maps).sum_axis(2);
        let highway =
            (self.transform.apply(&features) - &features) * self.gate.apply(&features) + features;
        self.output.apply(&context.dropout(&highway, dropout)).reshape([rows])
    }
}

impl<T: Real> SeqGan<T> {
    /// D(x): the probability, by the discriminator, that each of the context's sequences is real.
    pub fn reward(&self, context: &Context<T>) -> Var<T> {
        by_length(context, |group| self.critic.logits(&self.critic.vectors(group), 0.0, group))
            .sigmoid()
    }

    fn horizon(&self) -> usize {
        self.config.length.min(self.config.tokens.longest)
    }

    /// A context with a new sequence for each row of `context`, whose symbols `read` is given.
    fn fakes(
        &self,
        temperature: f64,
        read: impl FnMut(ArrayView2<usize>) -> Var<T>,
        context: &mut Context<T>,
    ) -> Context<T> {
        let (tokens, mut fakes) = (self.config.tokens, context.repeated(1));
        let first = Array2::from_elem((fakes.rows(), 1), tokens.vocabulary);
        let prompt = Prompt { temperature, ..Prompt::default() };
        token_batch(
            tokens.continuations(first, self.horizon(), &prompt, read, &mut fakes),
            &mut fakes,
        );
        fakes
    }

    /// V of each prefix of the context's sequences, from the empty one: `[n, t + 2]`. Past a sequence's end it is its reward.
    pub fn values(&self, context: &mut Context<T>) -> Var<T> {
        let SeqGanConfig { tokens, rollouts, .. } = self.config;
        let inputs = Tokens::lines(tokens.vocabulary, tokens.longest).inputs(context);
        let ((rows, steps), lengths) =
            (inputs.dim(), context.lengths().expect("a batch of tokens").to_vec());
        let mut values =
            self.reward(context).reshape([rows, 1]).broadcast_to([rows, steps + 1]).detach();
        let mut memory = self.generator.lstm.start(rows);
        for step in 0..self.horizon() {
            let going = Vec::from_iter((0..rows).filter(|&row| lengths[row] >= step));
            if going.is_empty() {
                break;
            }
            let latest = inputs.column(step).insert_axis(Axis(1));
            let [hidden, cell] = [&memory.hidden, &memory.cell]
                .map(|all| all.select(0, &going[..].into()).repeat_rows(rollouts));
            let first = Array2::from_shape_fn((hidden.rows(), 1), |(copy, _)| {
                latest[[going[copy / rollouts], 0]]
            });
            let copies = &mut context.repeated(1).select(&going).repeated(rollouts);
            let read = self.generator.reader(Memory { hidden, cell });
            let rests = tokens.continuations(
                first,
                self.horizon() - step,
                &Prompt::default(),
                read,
                copies,
            );
            let whole = |(copy, rest): (usize, Vec<usize>)| {
                let prefix = (1..=step).map(|place| inputs[[going[copy / rollouts], place]]);
                prefix.chain(rest).collect()
            };
            token_batch(rests.into_iter().enumerate().map(whole).collect(), copies);
            let means =
                self.reward(copies).reshape([going.len(), rollouts]).sum_axis(1) / rollouts as f64;
            going
                .iter()
                .zip(means.values())
                .for_each(|(&row, &mean)| values.matrix_mut()[[row, step]] = mean);
            self.generator.lstm.read(latest, None, &mut memory);
        }
        values
    }

    /// For each row of the context, a new sequence's term of a loss whose gradient is the generator's adversarial one.
    pub fn generator_loss(&self, context: &mut Context<T>) -> Loss<T> {
        let tokens = self.config.tokens;
        if self.config.gradient == TokenGradient::Gumbel {
            return self.relaxed_loss(context);
        }
        // Sampling and rollouts need no tape.
        let mut frozen = self.clone();
        frozen.parameters_mut().into_iter().for_each(|array| *array = array.detach());
        let fakes = &mut frozen.fakes(1.0, frozen.reader(context), context);
        let log_probs = tokens.log_probs(&self.reader(fakes)(tokens.inputs(fakes).view()), fakes);
        let (values, steps) = (frozen.values(fakes), log_probs.columns());
        let advantages = values.slice(1, 1..steps + 1)
            - values.slice(1, 0..steps) * f64::from(self.config.baseline);
        Loss::mean(&-(advantages * log_probs).sum_each_row()).with("reward", &values.slice(1, 0..1))
    }

    /// −ln D of hard tokens, each the largest of its logits with Gumbel noise, with the gradient of their softmax.
    fn relaxed_loss(&self, context: &mut Context<T>) -> Loss<T> {
        let (mut read, mut noise, mut steps) =
            (self.reader(context), context.repeated(1), Vec::new());
        let perturbed = |symbols: ArrayView2<usize>| {
            let logits = read(symbols);
            let logits =
                &logits - (-noise.uniform(logits.columns()).ln()).ln().reshape(logits.shape());
            steps.push(logits.clone());
            logits.detach()
        };
        let fakes = &mut self.fakes(0.0, perturbed, context);
        let (soft, hard) = (
            (Var::concat_all(steps, 1) / self.config.relaxation).softmax(2),
            self.critic.vectors(fakes),
        );
        let slope = (&soft - soft.detach())
            .matmul(&self.critic.embedding.table.slice(0, 0..soft.columns()));
        let logits = self.critic.logits(
            &(slope.pad(1, 0, hard.shape()[1] - soft.shape()[1]) + hard),
            0.0,
            fakes,
        );
        Loss::mean(&(-&logits).softplus()).with("reward", &logits.sigmoid())
    }

    /// −ln D(real) − ln(1 − D(fake)).
    fn critic_loss(&self, context: &mut Context<T>) -> Loss<T> {
        let fakes = self.fakes(1.0, self.reader(context), context);
        let [real, fake] = [&*context, &fakes].map(|rows| {
            by_length(rows, |group| {
                self.critic.logits(&self.critic.vectors(group), self.config.dropout, group)
            })
        });
        Loss::mean(&((-real).softplus() + fake.softplus()))
    }

    fn log_likelihood(&self, context: &Context<T>) -> Var<T> {
        let tokens = self.config.tokens;
        by_length(context, |group| {
            tokens.log_probs(&self.reader(group)(tokens.inputs(group).view()), group).sum_each_row()
        })
    }
}

impl<T: Real> Model<T> for SeqGan<T> {
    fn domain(&self) -> Domain {
        self.config.tokens.domain()
    }
}

impl<T: Real> LanguageModel<T> for SeqGan<T> {
    fn tokens(&self) -> Tokens {
        self.config.tokens
    }

    fn reader(&self, context: &mut Context<T>) -> Reader<'_, T> {
        self.generator.reader(self.generator.lstm.start(context.rows()))
    }
}

impl<T: Real> Density<T> for SeqGan<T> {
    fn log_density(&self, _: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.log_likelihood(context)
    }
}

impl<T: Real> Sample<T> for SeqGan<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        token_batch(self.draw_after(&Prompt::default(), context), context)
    }
}

impl<T: Real> Trainable<T> for SeqGan<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let SeqGanConfig { generator_rate, critic_rate, .. } = self.config;
        let phase = |name| Phase::new(name).independent_rows(1);
        match step.stage() {
            0 => {
                let nll = |gan: &Self, _: &Var<T>, context: &mut Context<T>| {
                    Loss::mean(&-gan.log_likelihood(context))
                };
                return step.minimise(phase("nll"), self, |gan| &mut gan.generator, nll);
            }
            1 => {}
            _ => step.minimise(
                phase("generator").rate(generator_rate),
                self,
                |gan| &mut gan.generator,
                |gan, _, context| gan.generator_loss(context),
            )?,
        }
        step.minimise(
            phase("critic").rate(critic_rate),
            self,
            |gan| &mut gan.critic,
            |gan, _, context| gan.critic_loss(context),
        )
    }

    fn pretraining(&self) -> Vec<u64> {
        vec![self.config.pretrain, self.config.critic_pretrain]
    }

    fn validation_name(&self) -> &'static str {
        "none"
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new().batch(64).learning_rate(1e-2).beta2(0.99).clip(10.0).steps(200)
    }

    fn diagnose(&self, data: &dyn Dataset<T>) -> Result<Diagnosis> {
        let nll = |context: &mut Context<T>| -self.log_likelihood(context);
        let bits = self.config.tokens.mean_bits(data, self.batch_rows(), 0, nll)?;
        Ok(Diagnosis::default().figure("bits/token", bits))
    }
}
