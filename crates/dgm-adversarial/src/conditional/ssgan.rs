//! Sricharan, Bala, Shreve, Ding, Saketh and Sun, "Semi-supervised conditional GANs" (2017).

use dgm_core::nn::Sequential;
use dgm_core::train::{Diagnosis, Loss, Step, renew_statistics};
use dgm_core::{
    Activation, Config, Context, Dataset, Domain, ImageShape, Init, Layout, Model, Network, Real,
    Result, Sample, Support, TrainSettings, Trainable, Var, module, persist, settings,
};

use super::samples_by_class;
use crate::discriminator::{Discriminator, Outputs};
use crate::game::{Game, Players, given};
use crate::generator::image_generator;
use crate::scale::Scale;
use crate::{AdversaryConfig, Constraint, GanLoss, adversary, validation};

settings! {
    /// The settings of an [`SsGan`].
    pub struct SsGanConfig(
        /// The shape of an image, whose values are from 0 to 1.
        shape: ImageShape,
        /// How many classes the labels name.
        classes: usize => COUNT_OR_ZERO,
    ) {
        /// Dimensions of the generator's noise.
        latents: usize = 32 => COUNT,
        /// The channels of the generator at half the size, at a quarter and so on.
        channels: Vec<usize> = vec![16, 32] => List(1..=16, COUNT),
        /// The weight of the second discriminator's game, beside the first's.
        supervised: f64 = 1.0 => NOT_NEGATIVE,
    } with {
        /// The loss and the discriminators.
        adversary: AdversaryConfig { loss: GanLoss, constraint: Constraint, critic_channels: Vec<usize> },
    }
}

/// A conditional GAN for images of which few have labels. One discriminator sees every image, and no label. A second is stacked on its
/// features: it sees the label too, and tells the labelled images from the fakes.
pub struct SsGan<T: Real = f32> {
    config: SsGanConfig,
    generator: Sequential<T>,
    critics: Vec<Discriminator<T>>,
}
module!(SsGan { generator: "generator", critics: "critics" });
persist!(SsGan: SsGanConfig);
samples_by_class!(SsGan);

impl Config for SsGanConfig {
    type Model<T: Real> = SsGan<T>;
    const NAME: &str = "ssgan";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<SsGan<T>> {
        let (layout, classes) = (Layout::images(self.shape), self.classes.max(1));
        let generator = image_generator(
            layout,
            self.latents + classes,
            &self.channels,
            Activation::Tanh,
            init,
        )?;
        let critics = vec![
            self.adversary.of_images(layout, 0, init)?,
            self.adversary.of_features(self.shape, classes, init)?,
        ];
        Ok(SsGan { config: self.clone(), generator, critics })
    }
}

/// A batch that has labelled rows added.
pub(crate) struct Round<T: Real> {
    real: Var<T>,
    fake: Var<T>,
    /// The classes of the fakes, which are the rows' own where they have labels.
    classes: Var<T>,
    labelled: Vec<usize>,
}

impl<T: Real> SsGan<T> {
    fn generate(&self, classes: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.generator
            .forward(&Var::concat(&[classes, &context.normal(self.config.latents)], 1), context)
    }

    /// The second discriminator's logits for some `rows` of the first one's outputs.
    fn stacked(
        &self,
        outputs: &Outputs<T>,
        rows: &[usize],
        round: &Round<T>,
        context: &mut Context<T>,
    ) -> Var<T> {
        let context = &mut given(Some(&round.classes), context).select(rows);
        self.critics[1].forward(&outputs.features.select(0, &rows.into()), context).logits
    }
}

impl<T: Real> Game<T> for SsGan<T> {
    type Round = Round<T>;

    fn players(&mut self, _: usize) -> Players<'_, T> {
        (&mut self.generator, &mut self.critics)
    }

    fn round(&self, x: &Var<T>, _: usize, context: &mut Context<T>) -> Round<T> {
        let classes = context.labels_or_draws(self.config.classes.max(1));
        let labelled = (0..x.rows())
            .filter(|&row| self.config.classes == 0 || context.label(row).is_some())
            .collect();
        Round {
            real: Scale::UNIT.inward(x),
            fake: self.generate(&classes, context),
            classes,
            labelled,
        }
    }

    fn of_critics(&self, round: &Round<T>, context: &mut Context<T>) -> Loss<T> {
        let (own, all) = (&mut context.clone(), Vec::from_iter(0..context.rows()));
        let supervised = |[on_real, on_fake]: [&Outputs<T>; 2]| {
            let [real, fake] = [(on_real, &round.labelled), (on_fake, &all)]
                .map(|(outputs, rows)| self.stacked(outputs, rows, round, own));
            self.config.adversary.loss.of_critic(&real, &fake) * self.config.supervised
        };
        self.critics[0].loss(&round.real, &round.fake, supervised, context)
    }

    fn of_generator(&self, round: &Round<T>, context: &mut Context<T>) -> Loss<T> {
        let (unsupervised, on_fake) =
            self.critics[0].generator_loss(&round.real, &round.fake, context);
        let fake = self.stacked(&on_fake, &Vec::from_iter(0..context.rows()), round, context);
        let real = || {
            self.stacked(
                &self.critics[0].forward(&round.real, context),
                &round.labelled,
                round,
                context,
            )
        };
        Loss::mean(
            &(unsupervised
                + self.config.adversary.loss.of_generator(real, &fake) * self.config.supervised),
        )
    }
}

impl<T: Real> Model<T> for SsGan<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.shape.cells(), Support::Unit)
    }
}

impl<T: Real> Trainable<T> for SsGan<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        if self.config.classes > 0 {
            step.add_labelled_rows(0.25)?;
        }
        let round = self.deal(step);
        self.play(round, self.config.adversary.critic_rate, step)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        Ok(validation::loss(self, data, 0, seed))
    }

    fn validation_name(&self) -> &'static str {
        validation::NAME
    }

    fn train_settings(&self) -> TrainSettings {
        adversary::train_settings().few_labels(500)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, _: u64) -> Result<()> {
        data.check_labels(self.config.classes)
    }

    fn recalibrate(&mut self, data: &dyn Dataset<T>, seed: u64) {
        renew_statistics(self, data, seed, |gan, _, context| drop(gan.draw(context)));
    }

    fn diagnose(&self, data: &dyn Dataset<T>) -> Result<Diagnosis> {
        Ok(validation::diagnose(self, data, "try less `supervised`"))
    }
}
