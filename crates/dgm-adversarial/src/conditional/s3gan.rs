//! Lučić, Tschannen, Ritter, Zhai, Bachem and Gelly, "High-fidelity image generation with fewer labels" (2019).

use dgm_core::nn::{Builder, LinearMap, Normalisation, Sequential};
use dgm_core::train::{Diagnosis, Loss, Phase, Step, renew_statistics};
use dgm_core::{
    Activation, Classify, Config, Context, ConvKernel, Dataset, Domain, ImageShape, Init, Layout,
    Model, Network, Pose, Real, Result, Support, TrainSettings, Trainable, Var, module, persist,
    settings,
};

use super::{samples_by_class, turned};
use crate::discriminator::Discriminator;
use crate::game::{Game, Players, cross_entropy, given};
use crate::generator::image_generator;
use crate::scale::Scale;
use crate::{AdversaryConfig, Constraint, GanLoss, adversary, validation};

/// The quarter turns that are told apart.
const TURNS: usize = 4;

settings! {
    /// The settings of an [`S3Gan`].
    pub struct S3GanConfig(
        /// The shape of an image, whose values are from 0 to 1.
        shape: ImageShape,
        /// How many classes the labels name.
        classes: usize => COUNT_OR_ZERO,
    ) {
        /// Dimensions of the generator's noise.
        latents: usize = 32 => COUNT,
        /// The channels of the generator and of the classifier at half the size, at a quarter and so on.
        channels: Vec<usize> = vec![16, 32] => List(1..=16, COUNT),
        /// Epochs of the classifier's training, before the GAN's.
        pretrain: u64 = 2,
        /// The weight of naming the turns of real images in the discriminator's loss. That for fakes in the generator's is 0.4 of it.
        rotation: f64 = 0.5 => NOT_NEGATIVE,
    } with {
        /// The loss and the discriminator.
        adversary: AdversaryConfig { loss: GanLoss, constraint: Constraint, critic_channels: Vec<usize> },
    }
}

/// A conditional GAN for images of which few have labels. A classifier is trained first, to name the quarter turn of any image and
/// the class of the labelled ones. It then labels every row for a projection discriminator, which must name turns too.
pub struct S3Gan<T: Real = f32> {
    config: S3GanConfig,
    /// It gives the logits of the classes, and then those of the turns.
    classifier: Sequential<T>,
    generator: Sequential<T>,
    critic: Discriminator<T>,
}
module!(S3Gan { classifier: "classifier", generator: "generator", critic: "critic" });
persist!(S3Gan: S3GanConfig);
samples_by_class!(S3Gan);

impl Config for S3GanConfig {
    type Model<T: Real> = S3Gan<T>;
    const NAME: &str = "s3gan";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<S3Gan<T>> {
        let (layout, classes) = (Layout::images(self.shape), self.classes.max(1));
        let generator = image_generator(
            layout,
            self.latents + classes,
            &self.channels,
            Activation::Tanh,
            init,
        )?;
        let critic = self.adversary.of_images(layout.given(classes), TURNS, init)?;
        let mut net = Builder::new(self.shape, Activation::Relu, init);
        net.normalisation = Normalisation::Batch;
        net.unflatten(self.shape);
        for &channels in &self.channels {
            net.hidden(LinearMap::Conv(ConvKernel::halving(), channels))?;
        }
        net.hidden(LinearMap::Conv(ConvKernel::halving(), 2 * net.shape().channels))?;
        let features = 2 * net.shape().channels;
        net.flatten().hidden(LinearMap::Dense(features))?.normalisation = Normalisation::None;
        let classifier =
            net.linear(LinearMap::Dense(classes + TURNS), Activation::Identity)?.finish();
        Ok(S3Gan { config: self.clone(), classifier, generator, critic })
    }
}

impl<T: Real> S3Gan<T> {
    fn generate(&self, classes: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.generator
            .forward(&Var::concat(&[classes, &context.normal(self.config.latents)], 1), context)
    }

    /// The flat images `x` in four runs, each of which is turned a quarter further; and each row's turn.
    fn in_turns(&self, x: &Var<T>) -> [Var<T>; 2] {
        let (images, start) =
            (self.config.shape.unflatten(x), |turn: usize| (turn * x.rows()).div_ceil(TURNS));
        let runs = (0..TURNS).filter(|&turn| start(turn) < start(turn + 1));
        let runs = runs.map(|turn| turned(&images.slice(0, start(turn)..start(turn + 1)), turn));
        let turns = Var::identity(TURNS)
            .select(0, &(0..x.rows()).map(|row| row * TURNS / x.rows()).collect());
        [Var::concat_all(runs, 0).flatten_rows(), turns]
    }

    /// The logits that the classifier gives each quarter turn, `[n, 4]`.
    pub fn turn_logits(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.logits(x, context).1
    }

    fn logits(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        self.classifier
            .forward(&Scale::UNIT.inward(x), context)
            .split_columns(self.config.classes.max(1))
    }

    /// Every image is slightly moved, as the few with labels would be learned by heart. Those stay upright.
    fn classifier_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        let x = Pose::JITTER.apply_at_random(x, self.config.shape, context);
        let (labelled, [images, turns]) = (
            Vec::from_iter((0..x.rows()).filter(|&row| context.label(row).is_some())),
            self.in_turns(&x),
        );
        let (of_classes, of_turns) =
            self.logits(&Var::concat(&[&images, &x.select(0, &labelled[..].into())], 0), context);
        let rotation = cross_entropy(&of_turns.slice(0, 0..x.rows()), &turns);
        if labelled.is_empty() {
            return Loss::mean(&rotation);
        }
        let labels = context.select(&labelled).one_hot_labels(self.config.classes);
        Loss::mean(
            &(cross_entropy(&of_classes.slice(0, x.rows()..of_classes.rows()), &labels) + rotation),
        )
    }

    /// The discriminator's loss in naming the turns of the first half of the flat `images`.
    fn rotation_loss(&self, images: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let rows = images.rows().div_ceil(2);
        let [images, turns] = self.in_turns(&images.slice(0, 0..rows));
        let context = &mut context.select(&Vec::from_iter(0..rows)).without_updates();
        cross_entropy(&self.critic.forward(&images, context).auxiliary, &turns)
    }
}

impl<T: Real> Game<T> for S3Gan<T> {
    /// The real images, and fakes of the classes that those are taken to have.
    type Round = [Var<T>; 2];

    fn players(&mut self, _: usize) -> Players<'_, T> {
        (&mut self.generator, std::slice::from_mut(&mut self.critic))
    }

    fn round(&self, x: &Var<T>, _: usize, context: &mut Context<T>) -> Self::Round {
        let guessed = self.logits(x, &mut Context::at(0, 0..x.rows())).0.softmax(1);
        let classes =
            (guessed + context.one_hot_labels(self.config.classes.max(1)) * 2.0).one_hot_largest();
        *context = given(Some(&classes), context);
        [Scale::UNIT.inward(x), self.generate(&classes, context)]
    }

    fn of_critics(&self, [real, fake]: &Self::Round, context: &mut Context<T>) -> Loss<T> {
        let rotation = self.rotation_loss(real, context);
        self.critic
            .loss(real, fake, |_| &rotation * self.config.rotation, context)
            .with("rotation", &rotation)
    }

    fn of_generator(&self, [real, fake]: &Self::Round, context: &mut Context<T>) -> Loss<T> {
        let rotation = self.rotation_loss(fake, context) * (0.4 * self.config.rotation);
        Loss::mean(&(self.critic.generator_loss(real, fake, context).0 + rotation))
    }
}

impl<T: Real> Model<T> for S3Gan<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.shape.cells(), Support::Unit)
    }
}

impl<T: Real> Classify<T> for S3Gan<T> {
    fn classes(&self) -> usize {
        self.config.classes
    }

    fn log_posterior(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.logits(x, context).0.log_softmax(1)
    }
}

impl<T: Real> Trainable<T> for S3Gan<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        if step.stage() > 0 {
            let round = self.deal(step);
            return self.play(round, self.config.adversary.critic_rate, step);
        }
        if self.config.classes > 0 {
            step.add_labelled_rows(0.25)?;
        }
        step.minimise(
            Phase::new("classifier").rate(2.0),
            self,
            |gan| &mut gan.classifier,
            Self::classifier_loss,
        )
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

    fn pretraining(&self) -> Vec<u64> {
        vec![self.config.pretrain]
    }

    fn recalibrate(&mut self, data: &dyn Dataset<T>, seed: u64) {
        renew_statistics(self, data, seed, |gan, _, context| {
            drop(dgm_core::Sample::draw(gan, context))
        });
    }

    fn diagnose(&self, data: &dyn Dataset<T>) -> Result<Diagnosis> {
        Ok(validation::diagnose(self, data, "try another `loss`"))
    }
}
