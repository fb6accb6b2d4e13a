//! Kulkarni, Whitney, Kohli and Tenenbaum, "Deep convolutional inverse graphics network" (2015).

use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Activation, Config, Context, Dataset, ImageShape, Init, Layout, Model, Network, Pose, Real,
    Result, Support, TrainSettings, Trainable, Var, module, persist, settings,
};

use crate::autoencoder::{Autoencoder, AutoencoderConfig, autoencoder};

/// The turn, the shifts along each axis, and the scale.
const FACTORS: usize = 4;
/// The weight of a named latent's KL divergence, and how far below zero the logarithm of its noise starts. At full weight and noise,
/// the decoder never learns to read a turn or a scale.
const NAMED_KL: f64 = 0.05;
const NAMED_SHARPNESS: f64 = 2.0;
/// Steps over which the weight of invariance first rises.
const WARMUP: f64 = 300.0;
/// Added to each latent's variance in a batch, which may be zero.
const LEAST_VARIANCE: f64 = 1e-4;

settings! {
    /// The settings of a [`DcIgn`].
    pub struct DcIgnConfig(
        /// The shape of an image, whose values are from 0 to 1.
        shape: ImageShape
    ) {
        /// The most that a training image is turned, in degrees.
        turn: f64 = 45.0 => 0.0..=180.0,
        /// The most that it is shifted along each axis, as a share of its side.
        shift: f64 = 0.12 => 0.0..=1.0,
        /// The most that the logarithm of its size is changed.
        scale: f64 = 0.25 => 0.0..=3.0,
        /// Images in each group of a batch, within which only one factor varies.
        group: usize = 4 => 2..=1024,
        /// The weight of the share of each other latent's variance that is within groups.
        invariance: f64 = 40.0 => NOT_NEGATIVE,
    } with {
        /// The encoder and the decoder.
        autoencoder: AutoencoderConfig { latents: usize, channels: Vec<usize>, hidden: Vec<usize>, activation: Activation },
    }
}

/// A VAE of images whose first four latents are their turn, their shifts to the right and downwards, and their scale, each up to its
/// sign and spread. The other `latents` are what the image shows.
///
/// It is told no factor's value, only which one varies in a batch. The decoder gets the other latents clamped to their mean, so the one that
/// is left must explain all the differences; and the encoder is taught to keep those others the same. Training makes such batches from
/// any images, by giving them [poses](Pose). It has no likelihood.
pub struct DcIgn<T: Real = f32> {
    config: DcIgnConfig,
    autoencoder: Autoencoder<T>,
}
module!(DcIgn { autoencoder: "" });
persist!(DcIgn: DcIgnConfig);
autoencoder!(DcIgn, autoencoder.decode);

impl Config for DcIgnConfig {
    type Model<T: Real> = DcIgn<T>;
    const NAME: &str = "dc-ign";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<DcIgn<T>> {
        self.shape.check()?;
        let autoencoder =
            self.autoencoder.build(Layout::images(self.shape), Support::Unit, FACTORS, init)?;
        Ok(DcIgn { config: self.clone(), autoencoder })
    }
}

impl<T: Real> DcIgn<T> {
    /// Each row's loss at step number `step`, where within each `group` of adjacent rows only the factor of latent number `varied` differs; or, for `None`,
    /// only what the images show. With batches of your own, the four named latents can stand for any factors.
    pub fn loss(
        &self,
        x: &Var<T>,
        varied: Option<usize>,
        step: u64,
        context: &mut Context<T>,
    ) -> Var<T> {
        let (rows, latents, mut posterior) =
            (x.rows(), self.autoencoder.latents, self.autoencoder.posterior(x, context));
        let named = Var::from_fn([latents], |latent| (latent < FACTORS).into());
        let free = varied.map_or_else(
            || 1.0 - &named,
            |factor| Var::from_fn([latents], |latent| (latent == factor).into()),
        );
        posterior.log_std = posterior.log_std - &named * NAMED_SHARPNESS;
        let owners = (0..rows).map(|row| row / self.config.group).collect();
        let members = Var::identity(rows.div_ceil(self.config.group)).select(0, &owners);
        let means =
            (&members / members.sum_axis(0)).outer_sum(&posterior.mean.detach()).select(0, &owners);
        let (drawn, strays) = (posterior.draw(context), (&posterior.mean - means) * (1.0 - &free));
        let codes = &drawn * &free + (&drawn - &strays).detach() * (1.0 - &free);
        let kl = posterior.kl_to_standard_by_unit() * (free * (1.0 - &named) + named * NAMED_KL);
        // A batch of one factor is the rarer kind, and counts for more. Otherwise one named latent would take in the others' factors.
        let rarity = if varied.is_some() { FACTORS as f64 } else { 1.0 };
        let invariance = self.config.invariance * rarity * (step as f64 / WARMUP).min(1.0);
        // As a share, so that a latent gains nothing by shrinking.
        let centred = &posterior.mean - posterior.mean.sum_axis(0) / rows as f64;
        let variances = centred.square().sum_axis(0) / rows as f64 + LEAST_VARIANCE;
        (kl + strays.square() / variances * invariance).sum_each_row()
            - self.autoencoder.decoder.forward(&codes, context).bernoulli_log_prob(x)
    }

    /// Such a batch, from any images.
    fn posed(&self, x: &Var<T>, varied: Option<usize>, context: &mut Context<T>) -> Var<T> {
        let DcIgnConfig { turn, shift, scale, group, shape, .. } = self.config;
        let (draws, first) =
            (context.uniform(FACTORS).affine(2.0, -1.0), |row: usize| row / group * group);
        let pose = |row: usize| {
            let draw = |factor: usize| {
                draws.values()
                    [if varied == Some(factor) { row } else { first(row) } * FACTORS + factor]
                    .widen()
            };
            Pose { turn, shift: [shift; 2], log_scale: scale }.times([0, 1, 2, 3].map(draw))
        };
        let shown =
            (0..x.rows()).map(|row| if varied.is_some() { first(row) } else { row }).collect();
        Pose::apply(&Vec::from_iter((0..x.rows()).map(pose)), &x.select(0, &shown), shape)
    }

    fn posed_loss(
        &self,
        x: &Var<T>,
        varied: Option<usize>,
        step: u64,
        context: &mut Context<T>,
    ) -> Var<T> {
        self.loss(&self.posed(x, varied, context), varied, step, context)
    }
}

impl<T: Real> Trainable<T> for DcIgn<T> {
    /// Every second step varies what the images show, which has the most to learn.
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let number = step.number();
        let varied = (number % 2 == 1).then_some(number as usize / 2 % FACTORS);
        let loss = |model: &Self, x: &Var<T>, context: &mut _| {
            Loss::mean(&model.posed_loss(x, varied, number, context))
        };
        step.minimise(Phase::new("loss"), self, |all| all, loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        self.domain().mean_over(data, self.batch_rows(), seed, |x, context| {
            self.posed_loss(x, None, u64::MAX, context)
        })
    }

    fn validation_name(&self) -> &'static str {
        "loss"
    }

    fn train_settings(&self) -> TrainSettings {
        crate::convolutional_settings()
    }
}
