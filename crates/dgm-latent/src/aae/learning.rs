//! The two phases of an adversarial autoencoder's step.

use dgm_core::train::{Diagnosis, Loss, Phase, Step};
use dgm_core::{
    Context, Dataset, Encode, Error, Mmd, Model, Network, Real, Result, Rng, Support,
    TrainSettings, Trainable, Var,
};

use super::{Aae, AaeMode, Inferred};
use crate::FEW_LABELS;
use crate::diagnosis::with_active_units;
use crate::regulariser::guided;

/// Labelled rows that are added to each step, as a fraction of its batch.
const LABELLED_FRACTION: f64 = 0.25;
/// The weight of keeping clusters equally common, as a multiple of `categorical`.
const BALANCE: f64 = 5.0;
/// Validation compares the codes of at most this many rows with the prior.
const COMPARED_ROWS: usize = 1000;

impl<T: Real> Aae<T> {
    /// The discriminator's logit that each of `styles` is from the prior, `[n]`. It sees the class too, so that a
    /// style cannot give the class away: samples pair any style with any class.
    fn style_logits(&self, styles: &Var<T>, class: &Var<T>, context: &Context<T>) -> Var<T> {
        let mut class = class.detach();
        if self.config.mode == AaeMode::LabelRegularised {
            let labels = context.one_hot_labels(self.config.classes);
            let unlabelled = (1.0 - labels.sum_each_row()).reshape([styles.rows(), 1]);
            class = Var::concat(&[&labels, &unlabelled], 1);
        }
        self.discriminators.of_styles.apply(&Var::concat(&[styles, &class], 1)).sum_each_row()
    }

    fn critic_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        let (inferred, from_prior) = (self.infer(x, true, context), self.draw_styles(context));
        let mut loss = (-self.style_logits(&from_prior, &inferred.class, context)).softplus()
            + self.style_logits(&inferred.style, &inferred.class, context).softplus();
        if let Some(critic) = &self.discriminators.of_classes {
            let one_hot = context.uniform(self.config.categories()).one_hot_largest();
            loss = loss
                + ((-critic.apply(&one_hot)).softplus() + critic.apply(&inferred.class).softplus())
                    .sum_each_row();
        }
        Loss::mean(&loss)
    }

    /// Cross-entropy for numbers from 0 to 1, and else the squared error over a variance of 0.1.
    fn reconstruction(
        &self,
        x: &Var<T>,
        inferred: &Inferred<T>,
        context: &mut Context<T>,
    ) -> Var<T> {
        let guidance = if self.config.is_clustering() { 1.0 } else { self.config.guidance };
        let class = guided(&inferred.class, guidance);
        let outputs =
            self.autoencoder.decoder.forward(&self.join(&inferred.style, &class), context);
        if self.config.support == Support::Unit {
            -outputs.bernoulli_log_prob(x)
        } else {
            (outputs - x).square().sum_each_row() * 5.0
        }
    }

    fn autoencoder_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        let (config, inferred) = (&self.config, self.infer(x, true, context));
        let reconstruction = self.reconstruction(x, &inferred, context);
        let adversarial =
            (-self.style_logits(&inferred.style, &inferred.class, context)).softplus();
        let mut loss = &reconstruction + &adversarial * config.adversarial;
        if let Some((critic, log_class)) =
            self.discriminators.of_classes.as_ref().zip(inferred.log_class)
        {
            loss = loss
                + (-critic.apply(&inferred.class)).softplus().sum_each_row() * config.categorical;
            let (noiseless, unchanged) = (Var::zeros([x.rows(), config.latents]), context.clone());
            let classify = |x: &Var<T>| self.encoded(x, &noiseless, &unchanged).0.log_softmax(1);
            loss = loss
                + self.regulariser.loss(
                    &inferred.read,
                    &inferred.seen,
                    &log_class,
                    classify,
                    context,
                );
            if config.is_clustering() {
                // KL(uniform ‖ the batch's mean class). The discriminator's gradient cannot reach a cluster that has died.
                let log_means = log_class.log_sum_exp(0) - (x.rows() as f64).ln();
                loss = loss
                    - (log_means.mean() + (config.categories() as f64).ln())
                        * (BALANCE * config.categorical);
            } else {
                loss = loss
                    - (log_class * context.one_hot_labels(config.classes)).sum_each_row()
                        * config.alpha;
            }
        }
        if let Some(heads) = self.heads() {
            let (count, latents) = (heads.rows(), heads.columns());
            let squares = (heads.reshape([count, 1, latents]) - &heads).square().sum_axis(2);
            let overlaps = (config.margin - (squares + 1e-6).sqrt()).relu();
            loss = loss + (overlaps * (1.0 - Var::identity(count))).square().sum() / count as f64;
        }
        Loss::mean(&loss).with("reconstruction", &reconstruction).with("adversarial", &adversarial)
    }

    /// MMD² between the styles of some of the rows and as many draws of the prior.
    fn prior_mmd(&self, data: &dyn Dataset<T>, seed: u64) -> f64 {
        let rng = &mut Rng::seeded(seed);
        let rows = rng.choose(COMPARED_ROWS, data.rows());
        let context = &mut Context::new(rows.len(), rng);
        let (x, from_prior) =
            (data.batch(&rows, context), self.draw_styles(&mut Context::new(COMPARED_ROWS, rng)));
        let styles = self.infer(&x, true, context).style;
        Mmd::scaled_to(&from_prior).squared(&from_prior, &styles).item()
    }

    fn mean_reconstruction(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        self.domain().mean_over(data, self.batch_rows(), seed, |x, context| {
            self.reconstruction(x, &self.infer(x, true, context), context)
        })
    }
}

impl<T: Real> Trainable<T> for Aae<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        if self.config.labelled_classes() > 0 {
            step.add_labelled_rows(LABELLED_FRACTION)?;
        }
        let phase = Phase::new("critic").independent_rows(1).rate(self.config.critic_rate);
        step.minimise(phase, self, |aae| &mut aae.discriminators, Self::critic_loss)?;
        let phase = Phase::new("autoencoder");
        let couples_rows = self.config.is_clustering() || self.regulariser.couples_rows();
        let phase = if couples_rows { phase } else { phase.independent_rows(1) };
        step.minimise(phase, self, |aae| &mut aae.autoencoder, Self::autoencoder_loss)
    }

    /// Good reconstructions alone would favour the weights that have got furthest from the prior.
    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        Ok(self.mean_reconstruction(data, seed)?
            * (1.0 + 5.0 * self.prior_mmd(data, seed).max(0.0)))
    }

    fn validation_name(&self) -> &'static str {
        "loss"
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new()
            .momentum(0.5)
            .beta2(0.99)
            .warmup(50)
            .validate_every(500)
            .patience(6)
            .few_labels(FEW_LABELS)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        if let Some(row) = (0..data.rows())
            .find(|&row| self.config.mode == AaeMode::Supervised && data.label(row).is_none())
        {
            let problem = format!(
                "`supervised` needs a label on every row, and {} of them have one",
                data.labelled_rows().len().max(row)
            );
            return Err(Error::Unsupported(problem + "; use `semi-supervised`"));
        }
        data.check_labels(self.config.labelled_classes())?;
        self.regulariser.prepare(self.domain(), data, seed)
    }

    fn diagnose(&self, data: &dyn Dataset<T>) -> Result<Diagnosis> {
        let diagnosis = Diagnosis::default()
            .figure("reconstruction", self.mean_reconstruction(data, 0)?)
            .figure("MMD² from the prior", self.prior_mmd(data, 0));
        with_active_units(diagnosis, self, data, "a smaller `adversarial`", |x, context| {
            self.encode_batch(x, context)
        })
    }
}
