//! A critic, with the loss and the constraint that it learns under.

use dgm_core::nn::Dense;
use dgm_core::train::{Loss, Phase};
use dgm_core::{
    Activation, Context, Error, Init, Module, Network, Real, Result, TrainSettings, Var, module,
};
use serde::{Deserialize, Serialize};

use crate::loss::feature_kernel;
use crate::{GanConfig, GanLoss, networks};

/// What keeps a critic smooth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Constraint {
    /// Nothing.
    None,
    /// After each step its weights are clipped (Arjovsky, Chintala and Bottou, 2017).
    Clipping,
    /// A [`gradient_penalty`] is added to its loss (Gulrajani and others, 2017).
    GradientPenalty,
    /// Each layer's weights are divided by their largest singular value (Miyato and others, 2018).
    SpectralNorm,
}

/// (‖∇D(x̂)‖ − 1)² for each row, at a random point x̂ between its `real` and its `fake` row: `[n]`. It is
/// differentiable in the weights of the `critic` D, which must treat rows independently.
pub fn gradient_penalty<T: Real>(
    critic: impl FnOnce(&Var<T>, &mut Context<T>) -> Var<T>,
    real: &Var<T>,
    fake: &Var<T>,
    context: &mut Context<T>,
) -> Var<T> {
    let between = (real + context.uniform(1) * (fake - real)).traced();
    let slope = critic(&between, context).traced_gradient(&between);
    // The root has no derivative at zero.
    ((slope.square().sum_each_row() + 1e-12).sqrt() - 1.0).square()
}

pub(crate) struct Critic<T: Real> {
    config: GanConfig,
    body: Box<dyn Network<T>>,
    /// From the body's features to the outputs. A user's own critic is all body.
    head: Option<Box<dyn Network<T>>>,
    /// From each feature's deviation over the batch to a term of the score.
    spread: Option<Dense<T>>,
}
module!(Critic { body: "", head: "head", spread: "spread" });

/// What a critic makes of some rows, or of packs of them.
pub(crate) struct Verdict<T: Real> {
    pub features: Var<T>,
    pub score: Var<T>,
    /// The logits of each class, and then the continuous codes.
    pub guesses: Var<T>,
}

impl GanConfig {
    /// What couples the rows that the critic sees, if anything does.
    pub(crate) fn critic_coupling(&self) -> Option<&'static str> {
        let settings =
            [(self.critic_batch_norm, "critic_batch_norm"), (self.minibatch, "minibatch")];
        settings.into_iter().find(|(is_on, _)| *is_on).map(|(_, name)| name)
    }

    pub(crate) fn phase(&self, name: &'static str) -> Phase {
        let couples =
            self.batch_norm || self.pack > 1 || self.feature_matching || self.loss == GanLoss::Mmd;
        match couples || self.critic_coupling().is_some() {
            true => Phase::new(name),
            false => {
                Phase::new(name).independent_rows(if self.channels.is_empty() { 1 } else { 8 })
            }
        }
    }

    fn check_critic(&self) -> Result<()> {
        Error::require_count("critic_steps", self.critic_steps)?;
        Error::require((1..=64).contains(&self.pack), "pack", self.pack, "from 1 to 64")?;
        Error::require_fraction("dropout", self.dropout)?;
        let positive = [
            ("penalty", self.penalty),
            ("clip_weights", self.clip_weights),
            ("spectral_bound", self.spectral_bound),
            ("critic_rate", self.critic_rate),
        ];
        positive.into_iter().try_for_each(|(name, value)| Error::require_positive(name, value))?;
        let unsound = match (self.constraint, self.critic_coupling()) {
            (Constraint::GradientPenalty, Some(setting)) => format!(
                "a gradient penalty is on each row's own gradient, and with `{setting}` a row's score depends on the other rows; set `{setting}` to false, or choose another `constraint`"
            ),
            (Constraint::SpectralNorm, _) if self.critic_batch_norm => {
                "batch norm would undo the scale that spectral norm sets; set `critic_batch_norm` to false, or choose another `constraint`".into()
            }
            (Constraint::None, _) if matches!(self.loss, GanLoss::Wasserstein | GanLoss::Mmd) => {
                "under this `loss` a free critic grows without limit; choose a `constraint`".into()
            }
            _ if self.pack > 1 && self.layout.conditions + self.guesses() > 0 => {
                "a pack of rows has no one condition, class or code; set `pack` to 1".into()
            }
            _ => return Ok(()),
        };
        Err(Error::Unsupported(unsound))
    }
}

impl<T: Real> Critic<T> {
    pub fn new(config: &GanConfig, init: &mut Init) -> Result<Self> {
        config.check_critic()?;
        let (body, head, features) = networks::critic(config, init)?;
        let spread = config
            .minibatch
            .then(|| Dense::new(features, config.loss.outputs(), Activation::Identity, init));
        Ok(Self {
            config: config.clone(),
            body: Box::new(body),
            head: Some(head),
            spread: spread.transpose()?,
        })
    }

    pub fn from_network(config: &GanConfig, network: impl Network<T> + 'static) -> Result<Self> {
        config.check_critic()?;
        let expected = "built into a critic of your own";
        Error::require(!config.minibatch, "minibatch", true, expected)?;
        Error::require(
            config.constraint != Constraint::SpectralNorm,
            "constraint",
            "spectral-norm",
            expected,
        )?;
        Ok(Self { config: config.clone(), body: Box::new(network), head: None, spread: None })
    }

    pub fn judge(&self, x: &Var<T>, context: &mut Context<T>) -> Verdict<T> {
        let features = self.body.forward(x, context);
        let outputs = self
            .head
            .iter()
            .fold(features.clone(), |features, head| head.forward(&features, context));
        let (mut score, rest) = outputs.split_columns(self.config.loss.outputs());
        let (projected, guesses) = rest.split_columns(rest.columns() - self.config.guesses());
        if let Some(condition) = context.required_condition(projected.columns()) {
            // The projection of Miyato and Koyama (2018).
            score = score + (projected * condition).sum_each_row().reshape([x.rows(), 1]);
        }
        if let Some(spread) = &self.spread {
            let mean = |x: &Var<T>| x.sum_axis(0).reshape([1, x.columns()]) / x.rows() as f64;
            score = score
                + spread.apply(&(mean(&(&features - mean(&features)).square()) + 1e-6).sqrt());
        }
        Verdict { features, score, guesses }
    }

    /// Rows side by side in packs, with each cell's copies adjacent, as channels are. The last pack wraps round.
    fn packed(&self, x: &Var<T>) -> Var<T> {
        let (pack, packs) = (self.config.pack, x.rows().div_ceil(self.config.pack));
        if pack == 1 {
            return x.clone();
        }
        let whole = x.select(0, &(0..packs * pack).map(|row| row % x.rows()).collect());
        whole.reshape([packs, pack, x.columns()]).swap_axes(1).flatten_rows()
    }

    /// Runs `work` with a context for packs. Only without packing do running statistics matter.
    fn in_packs<R>(&self, context: &mut Context<T>, work: impl FnOnce(&mut Context<T>) -> R) -> R {
        match self.config.pack {
            1 => work(context),
            pack => work(
                &mut context.repeated(1).select(&Vec::from_iter((0..context.rows()).step_by(pack))),
            ),
        }
    }

    /// The verdicts on real and on fake rows.
    fn judge_both(
        &self,
        real: &Var<T>,
        fake: &Var<T>,
        context: &mut Context<T>,
    ) -> [Verdict<T>; 2] {
        if self.config.critic_coupling().is_some() {
            return [self.judge(real, context), self.judge(fake, &mut context.repeated(1))];
        }
        // Each real row is followed by its fake, so that one pass judges both.
        let pairs = Var::concat(&[real, fake], 1).reshape([2 * real.rows(), real.columns()]);
        let both = self.judge(&pairs, &mut context.repeated(2));
        [0, 1].map(|side| {
            let half = |all: &Var<T>| {
                all.reshape([real.rows(), 2 * all.columns()])
                    .slice(1, side * all.columns()..(side + 1) * all.columns())
            };
            Verdict {
                features: Var::zeros([real.rows(), 0]),
                score: half(&both.score),
                guesses: half(&both.guesses),
            }
        })
    }

    /// The critic's loss. `guessing` gives any further loss from its guesses on the real and on the fake rows.
    pub fn loss(
        &self,
        real: &Var<T>,
        fake: &Var<T>,
        guessing: impl FnOnce([&Var<T>; 2]) -> Var<T>,
        context: &mut Context<T>,
    ) -> Loss<T> {
        let (config, real, fake) = (&self.config, self.packed(real), self.packed(&fake.detach()));
        self.in_packs(context, |context| {
            let [on_real, on_fake] = self.judge_both(&real, &fake, context);
            let loss = config.loss.of_critic(&on_real.score, &on_fake.score)
                + guessing([&on_real.guesses, &on_fake.guesses]);
            if config.constraint != Constraint::GradientPenalty {
                return Loss::mean(&loss);
            }
            // For MMD the penalty is on the witness (Bińkowski, Sutherland, Arbel and Gretton, 2018).
            let critic = |x: &Var<T>, context: &mut Context<T>| match (
                config.loss,
                self.judge(x, context).score,
            ) {
                (GanLoss::Mmd, features) => {
                    feature_kernel().witness(&features, &on_real.score, &on_fake.score)
                }
                (_, score) => score,
            };
            let penalty = gradient_penalty(critic, &real, &fake, context).mean();
            Loss::mean(&(loss + &penalty * config.penalty)).with("penalty", &penalty)
        })
    }

    /// The generator's loss, a scalar, and the critic's guesses on the fake rows.
    pub fn generator_loss(
        &self,
        real: &Var<T>,
        fake: &Var<T>,
        context: &mut Context<T>,
    ) -> (Var<T>, Var<T>) {
        self.in_packs(&mut context.repeated(1), |context| {
            let on_fake = self.judge(&self.packed(fake), context);
            let mut on_real = || self.judge(&self.packed(real), context);
            let loss = match self.config.feature_matching {
                true => ((on_real().features - &on_fake.features).sum_axis(0)
                    / on_fake.features.rows() as f64)
                    .square()
                    .sum(),
                false => self.config.loss.of_generator(|| on_real().score, &on_fake.score),
            };
            (loss, on_fake.guesses)
        })
    }

    /// To be called after each of its steps.
    pub fn clip(&mut self) {
        let GanConfig { constraint, clip_weights: limit, critic_batch_norm: has_gains, .. } =
            self.config;
        if constraint == Constraint::Clipping {
            // Biases bear on the slope only where they cannot be told from batch norm's gains.
            let weights = self
                .parameters_mut()
                .into_iter()
                .filter(|parameter| parameter.shape().len() > 1 || has_gains);
            weights.for_each(|weight| *weight = weight.clamp(-limit, limit));
        }
    }
}

/// Little momentum, as the other player keeps moving the target.
pub(crate) fn train_settings() -> TrainSettings {
    TrainSettings::new()
        .batch(64)
        .learning_rate(1e-3)
        .momentum(0.5)
        .beta2(0.9)
        .validate_every(1000)
        .patience(8)
}
