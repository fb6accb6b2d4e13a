//! Tran, Yin and Liu, "Disentangled representation learning GAN for pose-invariant face recognition" (2017).

use dgm_core::nn::{Builder, LinearMap, Normalisation, Sequential};
use dgm_core::train::{Loss, Step, renew_statistics};
use dgm_core::{
    Activation, Classify, Config, Context, ConvKernel, Dataset, Domain, Encode, Error, ImageShape,
    Init, Layout, Model, Network, Pose, Real, Result, Support, TrainSettings, Trainable, Translate,
    Translation, Var, module, persist, settings,
};

use crate::discriminator::{Discriminator, Outputs};
use crate::game::{Game, Players, cross_entropy};
use crate::generator::image_generator;
use crate::scale::Scale;
use crate::{AdversaryConfig, Constraint, GanLoss, adversary};

settings! {
    /// The settings of a [`DrGan`].
    pub struct DrGanConfig(
        /// The shape of an image, whose values are from 0 to 1.
        shape: ImageShape,
        /// How many identities the labels name.
        classes: usize => COUNT_OR_ZERO,
    ) {
        /// How many poses there are.
        poses: usize = 5 => 2..=1024,
        /// The angle of the last pose, in degrees clockwise; that of the first is its opposite, and the rest are evenly spaced.
        turn: f64 = 60.0 => 0.0..=180.0,
        /// The pose that images are translated to, counted from 0.
        pose: usize = 2,
        /// Dimensions of the code of an identity.
        features: usize = 32 => COUNT,
        /// Dimensions of the decoder's noise.
        latents: usize = 8 => COUNT,
        /// The channels of the encoder and the decoder at half the size, at a quarter and so on.
        channels: Vec<usize> = vec![16, 32] => List(1..=16, COUNT),
    } with {
        /// The loss and the discriminator.
        adversary: AdversaryConfig { loss: GanLoss, constraint: Constraint, critic_channels: Vec<usize> },
    }
}

/// An encoder of an image's identity, and a decoder of that code, noise and a pose. The discriminator tells real images from fakes, and
/// names the identity and the pose of real ones. The generator wins when a fake is taken for real, with its source's identity and the
/// pose that was asked for.
///
/// Training makes the poses by turning upright images, whose labels are their identities.
pub struct DrGan<T: Real = f32> {
    config: DrGanConfig,
    generator: Generator<T>,
    critic: Discriminator<T>,
}
module!(DrGan { generator: "", critic: "critic" });
persist!(DrGan: DrGanConfig);

struct Generator<T: Real> {
    encoder: Sequential<T>,
    decoder: Sequential<T>,
}
module!(Generator { encoder: "encoder", decoder: "decoder" });

impl Config for DrGanConfig {
    type Model<T: Real> = DrGan<T>;
    const NAME: &str = "dr-gan";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<DrGan<T>> {
        Error::require(self.pose < self.poses, "pose", self.pose, "below `poses`")?;
        let layout = Layout::images(self.shape);
        let decoder = image_generator(
            layout,
            self.features + self.poses + self.latents,
            &self.channels,
            Activation::Tanh,
            init,
        )?;
        let mut net = Builder::new(self.shape, Activation::LeakyRelu, init);
        net.normalisation = Normalisation::Batch;
        net.unflatten(self.shape);
        for &channels in &self.channels {
            net.hidden(LinearMap::Conv(ConvKernel::halving(), channels))?;
        }
        net.flatten()
            .hidden(LinearMap::Dense(4 * self.features))?
            .hidden(LinearMap::Dense(self.features))?;
        let generator = Generator { encoder: net.finish(), decoder };
        Ok(DrGan {
            config: self.clone(),
            generator,
            critic: self.adversary.of_images(layout, self.classes + self.poses, init)?,
        })
    }
}

impl DrGanConfig {
    /// How an upright image is moved into pose number `pose`.
    pub fn posture(&self, pose: usize) -> Pose {
        Pose {
            turn: self.turn * (2.0 * pose as f64 / (self.poses - 1) as f64 - 1.0),
            ..Pose::default()
        }
    }
}

/// Real images and fakes, each with its pose.
pub(crate) struct Round<T: Real> {
    real: [Var<T>; 2],
    fake: [Var<T>; 2],
}

impl<T: Real> DrGan<T> {
    fn one_hot(&self, poses: &[usize]) -> Var<T> {
        Var::identity(self.config.poses).select(0, &poses.into())
    }

    /// Flat images from −1 to 1, in these one-hot `poses`.
    fn generate(&self, images: &Var<T>, poses: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (code, noise) =
            (self.generator.encoder.forward(images, context), context.normal(self.config.latents));
        self.generator.decoder.forward(&Var::concat(&[&code, poses, &noise], 1), context)
    }

    /// The logits of each identity, and those of each pose, that the discriminator gives the rows `x`.
    pub fn identity_and_pose(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        self.critic
            .forward(&Scale::UNIT.inward(x), context)
            .auxiliary
            .split_columns(self.config.classes)
    }

    fn naming_loss(&self, outputs: &Outputs<T>, poses: &Var<T>, context: &Context<T>) -> Var<T> {
        let (of_identity, of_pose) = outputs.auxiliary.split_columns(self.config.classes);
        let loss = cross_entropy(&of_pose, poses);
        match self.config.classes {
            0 => loss,
            classes => loss + cross_entropy(&of_identity, &context.one_hot_labels(classes)),
        }
    }
}

impl<T: Real> Game<T> for DrGan<T> {
    type Round = Round<T>;

    fn players(&mut self, _: usize) -> Players<'_, T> {
        (&mut self.generator, std::slice::from_mut(&mut self.critic))
    }

    fn round(&self, x: &Var<T>, _: usize, context: &mut Context<T>) -> Round<T> {
        let [own, asked] = [0, 1].map(|_| context.indices_below(self.config.poses));
        let postures = Vec::from_iter(own.iter().map(|&pose| self.config.posture(pose)));
        let (real, asked) = (
            Scale::UNIT.inward(&Pose::apply(&postures, x, self.config.shape)),
            self.one_hot(&asked),
        );
        Round {
            fake: [self.generate(&real, &asked, context), asked],
            real: [real, self.one_hot(&own)],
        }
    }

    fn of_critics(
        &self,
        Round { real: [real, poses], fake: [fake, _] }: &Round<T>,
        context: &mut Context<T>,
    ) -> Loss<T> {
        let labels = context.clone();
        self.critic.loss(
            real,
            fake,
            |[on_real, _]| self.naming_loss(on_real, poses, &labels),
            context,
        )
    }

    fn of_generator(
        &self,
        Round { real: [real, _], fake: [fake, poses] }: &Round<T>,
        context: &mut Context<T>,
    ) -> Loss<T> {
        let (adversarial, on_fake) = self.critic.generator_loss(real, fake, context);
        let naming = self.naming_loss(&on_fake, poses, context);
        Loss::mean(&(adversarial + &naming)).with("identity and pose", &naming)
    }
}

impl<T: Real> Model<T> for DrGan<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.shape.cells(), Support::Unit)
    }
}

impl<T: Real> Translate<T> for DrGan<T> {
    fn translation(&self) -> Translation {
        let ImageShape { height, width, channels } = self.config.shape;
        Translation { channels: [channels; 2], factor: 1, margin: 0, size: Some([height, width]) }
    }

    fn translate_batch(&self, images: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let poses = self.one_hot(&vec![self.config.pose; images.rows()]);
        Scale::UNIT
            .outward(&self.generate(&Scale::UNIT.inward(&images.flatten_rows()), &poses, context))
            .reshape(images.shape())
    }
}

impl<T: Real> Encode<T> for DrGan<T> {
    fn encode_batch(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.generator.encoder.forward(&Scale::UNIT.inward(x), context)
    }
}

impl<T: Real> Classify<T> for DrGan<T> {
    fn classes(&self) -> usize {
        self.config.classes
    }

    fn log_posterior(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.identity_and_pose(x, context).0.log_softmax(1)
    }
}

impl<T: Real> Trainable<T> for DrGan<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        if self.config.classes > 0 {
            step.keep_to_labelled_rows()?;
        }
        let round = self.deal(step);
        self.play(round, self.config.adversary.critic_rate, step)
    }

    fn has_validation(&self) -> bool {
        false
    }

    fn train_settings(&self) -> TrainSettings {
        adversary::train_settings().steps(20_000)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, _: u64) -> Result<()> {
        data.check_labels(self.config.classes)
    }

    fn recalibrate(&mut self, data: &dyn Dataset<T>, seed: u64) {
        renew_statistics(self, data, seed, |gan, x, context| {
            drop(gan.critic.forward(&gan.round(x, 0, context).real[0], context))
        });
    }
}
