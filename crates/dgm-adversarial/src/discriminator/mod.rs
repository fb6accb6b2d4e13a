//! A discriminator, and the losses of both players.

mod config;

use dgm_core::nn::Dense;
use dgm_core::train::{Loss, Phase};
use dgm_core::{Context, Module, Network, Real, TrainSettings, Var, module};

pub use config::DiscriminatorConfig;

use crate::loss::feature_kernel;
use crate::{Constraint, GanLoss, ObjectiveConfig, gradient_penalty};

/// A discriminator and its objective. Its running statistics are those of real rows, in its own steps.
pub(crate) struct Discriminator<T: Real> {
    config: DiscriminatorConfig,
    objective: ObjectiveConfig,
    /// How many [auxiliary outputs](Outputs::auxiliary) it has.
    auxiliary: usize,
    /// How many places of an image have logits of their own.
    patches: usize,
    passes_per_row: usize,
    body: Box<dyn Network<T>>,
    /// From the body's features to the outputs. A user's own discriminator is all body.
    head: Option<Box<dyn Network<T>>>,
    /// From each feature's deviation over the batch to a term of the logits.
    spread: Option<Dense<T>>,
}
module!(Discriminator { body: "", head: "head", spread: "spread" });

/// A discriminator's outputs for some rows, or for packs of them.
pub(crate) struct Outputs<T: Real> {
    pub features: Var<T>,
    /// What the [loss](GanLoss) reads.
    pub logits: Var<T>,
    /// The logits of each class, and then the predicted continuous codes.
    pub auxiliary: Var<T>,
}

impl<T: Real> Discriminator<T> {
    /// The phase of either player. It is sharded unless something couples the rows.
    pub fn phase(&self, name: &'static str, generator_couples_rows: bool) -> Phase {
        let couples_rows = generator_couples_rows
            || self.config.pack > 1
            || self.config.coupling().is_some()
            || self.objective.feature_matching
            || matches!(self.objective.loss, GanLoss::Mmd | GanLoss::Relativistic);
        let phase = Phase::new(name);
        if couples_rows { phase } else { phase.independent_rows(self.passes_per_row) }
    }

    pub fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Outputs<T> {
        let features = self.body.forward(x, context);
        let outputs = self.head.iter().fold(features.clone(), |h, head| head.forward(&h, context));
        let (mut logits, rest) =
            outputs.split_columns(self.patches * self.objective.loss.outputs());
        let (projected, auxiliary) = rest.split_columns(rest.columns() - self.auxiliary);
        if let Some(condition) = context.required_condition(projected.columns()) {
            // The projection of Miyato and Koyama (2018).
            logits = logits + (projected * condition).sum_each_row().reshape([x.rows(), 1]);
        }
        if let Some(spread) = &self.spread {
            let mean = |x: &Var<T>| x.sum_axis(0).reshape([1, x.columns()]) / x.rows() as f64;
            let deviations = (mean(&(&features - mean(&features)).square()) + 1e-6).sqrt();
            logits = logits + spread.apply(&deviations);
        }
        Outputs { features, logits, auxiliary }
    }

    /// Rows side by side in packs, with each feature's copies adjacent, as channels are. The last pack wraps round.
    fn packed(&self, x: &Var<T>) -> Var<T> {
        let (pack, packs) = (self.config.pack, x.rows().div_ceil(self.config.pack));
        if pack == 1 {
            return x.clone();
        }
        let whole = x.select(0, &(0..packs * pack).map(|row| row % x.rows()).collect());
        whole.reshape([packs, pack, x.columns()]).swap_axes(1).flatten_rows()
    }

    /// Runs `work` with a context that has a row for each pack.
    fn in_packs<R>(&self, context: &mut Context<T>, work: impl FnOnce(&mut Context<T>) -> R) -> R {
        if self.config.pack == 1 {
            return work(context);
        }
        let firsts = Vec::from_iter((0..context.rows()).step_by(self.config.pack));
        work(&mut context.repeated(1).select(&firsts))
    }

    /// The outputs for real and for fake rows.
    fn on_both(&self, real: &Var<T>, fake: &Var<T>, context: &mut Context<T>) -> [Outputs<T>; 2] {
        if self.config.coupling().is_some() {
            let on_real = self.forward(real, context);
            return [on_real, self.forward(fake, &mut context.repeated(1).without_updates())];
        }
        // Each real row is followed by its fake, so that one pass serves both.
        let pairs = Var::concat(&[real, fake], 1).reshape([2 * real.rows(), real.columns()]);
        let both = self.forward(&pairs, &mut context.repeated(2));
        [0, 1].map(|side| {
            let half = |all: &Var<T>| {
                all.reshape([real.rows(), 2 * all.columns()])
                    .slice(1, side * all.columns()..(side + 1) * all.columns())
            };
            Outputs {
                features: half(&both.features),
                logits: half(&both.logits),
                auxiliary: half(&both.auxiliary),
            }
        })
    }

    /// The discriminator's loss. `auxiliary_loss` adds to it, from the outputs for real and for fake rows.
    pub fn loss(
        &self,
        real: &Var<T>,
        fake: &Var<T>,
        auxiliary_loss: impl FnOnce([&Outputs<T>; 2]) -> Var<T>,
        context: &mut Context<T>,
    ) -> Loss<T> {
        let objective = &self.objective;
        let (real, fake) = (self.packed(real), self.packed(&fake.detach()));
        self.in_packs(context, |context| {
            let [on_real, on_fake] = self.on_both(&real, &fake, context);
            let loss = objective.loss.of_critic(&on_real.logits, &on_fake.logits)
                + auxiliary_loss([&on_real, &on_fake]);
            if objective.constraint != Constraint::GradientPenalty {
                return Loss::mean(&loss);
            }
            let critic = |x: &Var<T>, context: &mut Context<T>| {
                let logits = self.forward(x, &mut context.clone().without_updates()).logits;
                match objective.loss {
                    // The penalty is on the witness (Bińkowski, Sutherland, Arbel and Gretton, 2018).
                    GanLoss::Mmd => {
                        feature_kernel().witness(&logits, &on_real.logits, &on_fake.logits)
                    }
                    _ => logits / self.patches as f64,
                }
            };
            let penalty = gradient_penalty(critic, &real, &fake, context).mean();
            Loss::mean(&(loss + &penalty * objective.penalty)).with("penalty", &penalty)
        })
    }

    /// That loss with nothing added.
    pub fn plain_loss(&self, real: &Var<T>, fake: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        self.loss(real, fake, |_| Var::scalar(0.0), context)
    }

    /// The generator's loss, a scalar, and the outputs for the fake rows.
    pub fn generator_loss(
        &self,
        real: &Var<T>,
        fake: &Var<T>,
        context: &mut Context<T>,
    ) -> (Var<T>, Outputs<T>) {
        self.in_packs(&mut context.repeated(1).without_updates(), |context| {
            let on_fake = self.forward(&self.packed(fake), context);
            let mut on_real = || self.forward(&self.packed(real), context);
            let loss = if self.objective.feature_matching {
                let differences = on_real().features - &on_fake.features;
                (differences.sum_axis(0) / differences.rows() as f64).square().sum()
            } else {
                self.objective.loss.of_generator(|| on_real().logits, &on_fake.logits)
            };
            (loss, on_fake)
        })
    }

    /// Applies weight clipping, if that is the constraint. It must follow each of the discriminator's steps.
    pub fn clip(&mut self) {
        let (limit, has_gains) = (self.objective.clip_weights, self.config.critic_batch_norm);
        if self.objective.constraint == Constraint::Clipping {
            // Biases bear on the slope only where they cannot be told from batch norm's gains.
            let weights = self.parameters_mut().into_iter();
            let weights = weights.filter(|weight| weight.shape().len() > 1 || has_gains);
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
