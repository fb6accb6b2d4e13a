//! Zhang, Xu, Li, Zhang, Wang, Huang and Metaxas, "StackGAN" (2017) and "StackGAN++" (2018).

use dgm_core::dist::DiagonalNormal;
use dgm_core::nn::{Builder, ConditionBias, Dense, LinearMap, Normalisation, Sequential};
use dgm_core::train::{Diagnosis, Loss, Step, renew_statistics};
use dgm_core::{
    Activation, Config, Context, ConvKernel, Dataset, Domain, Error, ImageShape, Init, Layout,
    Model, Network, Real, Result, Sample, Support, TrainSettings, Trainable, Var, module, persist,
    settings,
};

use crate::discriminator::{Discriminator, Outputs};
use crate::game::{Game, Players, given};
use crate::generator::image_generator;
use crate::resize::halved;
use crate::scale::Scale;
use crate::{AdversaryConfig, Constraint, GanLoss, adversary, validation};

settings! {
    /// The settings of a [`StackGan`].
    pub struct StackGanConfig(
        /// The shape of an image, whose values are from 0 to 1, and the width of its condition.
        layout: Layout
    ) {
        /// Whether both sizes are branches of one network and are trained together, as in StackGAN++, and not in turn.
        tree: bool = false,
        /// Dimensions of the generator's noise.
        latents: usize = 32 => COUNT,
        /// Dimensions of the augmented condition.
        embedding: usize = 16 => COUNT,
        /// The channels of the generator at half the size, at a quarter and so on.
        channels: Vec<usize> = vec![16, 32] => List(2..=16, COUNT),
        /// Epochs of the first stage, unless it is a tree.
        pretrain: u64 = 2,
        /// The weight of the KL divergence of the augmented condition from the standard normal, for each dimension.
        augmentation: f64 = 0.5 => NOT_NEGATIVE,
        /// In a tree, the weight of keeping each image's colours the same at both sizes.
        colour: f64 = 10.0 => NOT_NEGATIVE,
    } with {
        /// The loss and the discriminators.
        adversary: AdversaryConfig { loss: GanLoss, constraint: Constraint, critic_channels: Vec<usize> },
    }
}

/// A GAN that draws an image at half its size from a condition, such as a caption's embedding, and then at its full size.
///
/// The generators read a draw ĉ ~ N(μ(c), σ(c)), which smooths over few conditions. Each size has a discriminator, to which a real image with
/// another row's condition is a fake. In two stages the second reads the first's image; in a [tree](StackGanConfig::tree()) it reads its features.
pub struct StackGan<T: Real = f32> {
    config: StackGanConfig,
    stages: Vec<Stage<T>>,
    /// For each size, a discriminator of images, and one of its features and the condition.
    critics: Vec<Discriminator<T>>,
}
module!(StackGan { stages: "stages", critics: "critics" });
persist!(StackGan: StackGanConfig);

struct Stage<T: Real> {
    /// From the condition to μ and ln σ. The second stage of a tree shares the first's draw.
    augmenter: Option<Dense<T>>,
    /// To the stage's features, and from those to its flat image.
    body: Sequential<T>,
    colours: Sequential<T>,
}
module!(Stage { augmenter: "augmenter", body: "body", colours: "colours" });

impl StackGanConfig {
    /// The shapes of the small image, and of the full one.
    fn shapes(&self) -> [ImageShape; 2] {
        let full = self.layout.shape();
        [LinearMap::Conv(ConvKernel::halving(), full.channels).output(full), full]
    }
}

impl Config for StackGanConfig {
    type Model<T: Real> = StackGan<T>;
    const NAME: &str = "stackgan";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<StackGan<T>> {
        use Activation::{Identity, Relu, Tanh};
        self.layout.check()?;
        Error::require(self.layout.image.is_some(), "layout", "rows", "images")?;
        let ([small, full], conditions) = (self.shapes(), self.layout.conditions.max(1));
        let (features, doubling) = (ImageShape { channels: self.channels[0], ..small }, |to| {
            LinearMap::Transposed(ConvKernel::halving(), to)
        });
        let mut augmenter = || Dense::new(conditions, 2 * self.embedding, Identity, init);
        let augmenters = [Some(augmenter()?), (!self.tree).then(augmenter).transpose()?];
        let trunk = image_generator(
            Layout::images(features),
            self.latents + self.embedding,
            &self.channels[1..],
            Identity,
            init,
        )?;
        let bias =
            ConditionBias::new(self.embedding, self.channels[usize::from(!self.tree)], init)?;

        let mut net = Builder::new(features, Relu, init);
        net.normalisation = Normalisation::Batch;
        let first = net.push(trunk).unflatten(features).activate()?.finish();
        let to_small = net
            .linear(LinearMap::Conv(ConvKernel::square(3), full.channels), Tanh)?
            .flatten()
            .finish();
        let second = if self.tree {
            net.unflatten(features)
                .linear(LinearMap::Conv(ConvKernel::square(3), features.channels), Identity)?
                .push(bias)
                .activate()?
        } else {
            net.unflatten(small)
                .linear(LinearMap::Conv(ConvKernel::halving(), self.channels[1]), Identity)?
                .push(bias)
                .activate()?
                .hidden(doubling(features))?
        }
        .finish();
        let to_full = net.linear(doubling(full), Tanh)?.flatten().finish();
        let parts = augmenters.into_iter().zip([(first, to_small), (second, to_full)]);
        let stages =
            parts.map(|(augmenter, (body, colours))| Stage { augmenter, body, colours }).collect();

        let mut critics = Vec::new();
        for shape in [small, full] {
            critics.extend([
                self.adversary.of_images(Layout::images(shape), 0, init)?,
                self.adversary.of_features(shape, conditions, init)?,
            ]);
        }
        Ok(StackGan { config: self.clone(), stages, critics })
    }
}

/// ‖μ − μ′‖² + 5‖Σ − Σ′‖² for the mean and the covariance of the colours of each image in two batches, `[n, H, W, c]`, of any sizes.
pub fn colour_penalty<T: Real>(first: &Var<T>, second: &Var<T>) -> Var<T> {
    let [(mean, covariance), (other_mean, other_covariance)] = [first, second].map(|images| {
        let (rows, count) = (images.rows(), images.shape()[1] * images.shape()[2]);
        let pixels = images.reshape([rows, count, images.columns()]);
        let mean = pixels.sum_axis(1).reshape([rows, 1, images.columns()]) / count as f64;
        let centred = pixels - &mean;
        (
            mean.flatten_rows(),
            centred.permute([0, 2, 1]).matmul(&centred).flatten_rows() / count as f64,
        )
    });
    (mean - other_mean).square().sum_each_row()
        + (covariance - other_covariance).square().sum_each_row() * 5.0
}

/// The real and the fake images at each size that is in play.
pub(crate) struct Round<T: Real> {
    sizes: Vec<(usize, [Var<T>; 2])>,
    penalty: Var<T>,
}

impl<T: Real> StackGan<T> {
    fn condition(&self, context: &Context<T>) -> Var<T> {
        context
            .required_condition(self.config.layout.conditions)
            .cloned()
            .unwrap_or_else(|| Var::full([context.rows(), 1], 1.0))
    }

    /// The flat image of each of the first `stages`, from −1 to 1, and the KL divergence of the last ĉ.
    fn generate(&self, stages: usize, context: &mut Context<T>) -> (Vec<Var<T>>, Var<T>) {
        let (mut input, mut augmented, mut kl) =
            (context.normal(self.config.latents), None, Var::scalar(0.0));
        let mut images = Vec::new();
        for stage in &self.stages[..stages] {
            if let Some(augmenter) = &stage.augmenter {
                // Conditions would drown in noise of unit variance, before they had been learned.
                let DiagonalNormal { mean, log_std } =
                    DiagonalNormal::from_halves(&augmenter.apply(&self.condition(context)));
                let normal = DiagonalNormal { mean: mean * 3.0, log_std: log_std - 1.0 };
                (kl, augmented) =
                    (normal.kl_to_standard_by_unit().mean(), Some(normal.draw(context)));
            }
            let own = &mut given(augmented.as_ref(), context);
            let features = stage.body.forward(
                &if images.is_empty() { own.beside_condition(&input) } else { input },
                own,
            );
            images.push(stage.colours.forward(&features, own));
            input = if self.config.tree { features.flatten_rows() } else { images[0].clone() };
        }
        (images, kl)
    }

    /// A new image at half the size and at the full size, for each of the context's rows. Both are `[n, H, W, c]`.
    pub fn draw_both(&self, context: &mut Context<T>) -> [Var<T>; 2] {
        let (images, shapes) = (self.generate(2, context).0, self.config.shapes());
        [0, 1].map(|size| shapes[size].unflatten(&Scale::UNIT.outward(&images[size])))
    }

    fn matching(
        &self,
        size: usize,
        outputs: &Outputs<T>,
        condition: &Var<T>,
        context: &mut Context<T>,
    ) -> Var<T> {
        self.critics[2 * size + 1]
            .forward(&outputs.features, &mut given(Some(condition), context))
            .logits
    }

    /// The last discriminator's logit that each of the rows `x` is real, and matches its condition.
    pub fn matching_score(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let outputs = self.critics[2].forward(&Scale::UNIT.inward(x), context);
        self.matching(1, &outputs, &self.condition(context), context)
    }
}

impl<T: Real> Game<T> for StackGan<T> {
    type Round = Round<T>;

    fn players(&mut self, stage: usize) -> Players<'_, T> {
        match self.config.tree {
            true => (&mut self.stages, &mut self.critics),
            false => (&mut self.stages[stage], &mut self.critics[2 * stage..][..2]),
        }
    }

    fn round(&self, x: &Var<T>, stage: usize, context: &mut Context<T>) -> Round<T> {
        let ([small, full], sizes) =
            (self.config.shapes(), if self.config.tree { 0..2 } else { stage..stage + 1 });
        let (x, (fakes, kl)) = (Scale::UNIT.inward(x), self.generate(sizes.end, context));
        let real = [halved(&full.unflatten(&x)).flatten_rows(), x];
        let mut penalty = kl * self.config.augmentation;
        if self.config.tree {
            penalty = penalty
                + colour_penalty(&small.unflatten(&fakes[0]), &full.unflatten(&fakes[1])).mean()
                    * self.config.colour;
        }
        Round {
            sizes: sizes.map(|size| (size, [real[size].clone(), fakes[size].clone()])).collect(),
            penalty,
        }
    }

    fn of_critics(&self, round: &Round<T>, context: &mut Context<T>) -> Loss<T> {
        let (condition, rows) = (self.condition(context), context.rows());
        let others = condition.select(0, &(1..=rows).map(|row| row % rows).collect());
        let differences = (&others - &condition).square().sum_each_row();
        let wrong = (0..rows).filter(|&row| !differences.values()[row].is_zero()).collect();
        let losses = round.sizes.iter().map(|(size, [real, fake])| {
            let own = &mut context.clone();
            let matching = |[on_real, on_fake]: [&Outputs<T>; 2]| {
                let pairs = [(on_real, &condition), (on_real, &others), (on_fake, &condition)];
                let [right, mismatched, fake] =
                    pairs.map(|(outputs, condition)| self.matching(*size, outputs, condition, own));
                self.config
                    .adversary
                    .loss
                    .of_critic(&right, &Var::concat(&[&fake, &mismatched.select(0, &wrong)], 0))
            };
            self.critics[2 * size].loss(real, fake, matching, context).value().clone()
        });
        Loss::mean(&losses.fold(Var::scalar(0.0), |total, loss| total + loss))
    }

    fn of_generator(&self, round: &Round<T>, context: &mut Context<T>) -> Loss<T> {
        let condition = self.condition(context);
        let losses = round.sizes.iter().map(|(size, [real, fake])| {
            let (loss, on_fake) = self.critics[2 * size].generator_loss(real, fake, context);
            let fake = self.matching(*size, &on_fake, &condition, context);
            let real = || {
                self.matching(
                    *size,
                    &self.critics[2 * size].forward(real, context),
                    &condition,
                    context,
                )
            };
            loss + self.config.adversary.loss.of_generator(real, &fake)
        });
        Loss::mean(&losses.fold(round.penalty.clone(), |total, loss| total + loss))
    }
}

impl<T: Real> Model<T> for StackGan<T> {
    fn domain(&self) -> Domain {
        self.config.layout.domain(Support::Unit)
    }
}

impl<T: Real> Sample<T> for StackGan<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        self.draw_both(context)[1].flatten_rows()
    }
}

impl<T: Real> Trainable<T> for StackGan<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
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
        adversary::train_settings()
    }

    fn pretraining(&self) -> Vec<u64> {
        Vec::from_iter((!self.config.tree).then_some(self.config.pretrain))
    }

    fn recalibrate(&mut self, data: &dyn Dataset<T>, seed: u64) {
        renew_statistics(self, data, seed, |gan, _, context| drop(gan.draw(context)));
    }

    fn diagnose(&self, data: &dyn Dataset<T>) -> Result<Diagnosis> {
        Ok(validation::diagnose(self, data, "try another `loss`"))
    }
}
