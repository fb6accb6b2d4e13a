//! Song, Zhao and Ermon, "Generative adversarial learning of Markov chains" (2017).

use dgm_core::nn::{Decoder, Encoder, Tower};
use dgm_core::train::{Diagnosis, Loss, Step, renew_statistics};
use dgm_core::{
    Activation, Config, Context, Dataset, Domain, Error, Init, Initialised, Layout, MarkovChain,
    Model, Network, Real, Result, Sample, Support, TrainSettings, Trainable, Var, module, persist,
    settings,
};
use serde::{Deserialize, Serialize};

use crate::discriminator::{self, Discriminator};
use crate::game::{Game, Players};
use crate::scale::{REAL_OR_UNIT, Scale, start_at_means};
use crate::{
    Constraint, ConvolutionConfig, DiscriminatorConfig, GanLoss, GeneratorConfig, ObjectiveConfig,
    validation,
};

/// The decoder of a [`MarkovGan`]'s transition operator. Its encoder is the mirror image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operator {
    /// Two dense layers and two transposed convolutions.
    Dcgan,
    /// One dense layer and one transposed convolution.
    Conv,
    /// Two dense layers.
    Mlp,
}

settings! {
    /// The settings of a [`MarkovGan`].
    pub struct MarkovGanConfig(
        /// The rows: a width, or an image's shape.
        layout: Layout => Unconditional,
        /// The rows' values: `Real` or `Unit`.
        support: Support => REAL_OR_UNIT,
    ) {
        /// The transition operator's networks: `mlp`, or for images `dcgan` or `conv`.
        operator: Operator = Operator::Mlp,
        /// Dimensions of the code between the operator's encoder and its decoder.
        latents: usize = 64 => COUNT,
        /// Units between two dense layers of the operator.
        hidden: usize = 256,
        /// How many such hidden layers the `mlp` operator's encoder has, and its decoder.
        layers: usize = 1 => 1..=16,
        /// Whether the decoder is a GAN's generator with batch norm, without which images stay ragged.
        batch_norm: bool = false,
        /// Channels of a convolutional operator at half the image's size; at a quarter there are twice as many.
        channels: usize = 16 => COUNT,
        /// The standard deviation of the noise that is added to the code, whose own numbers lie between −1 and 1.
        noise: f64 = 1.0 => POSITIVE,
        /// λ, the fraction of training chains that begin at noise; the others begin at real rows.
        from_noise: f64 = 0.5 => 0.0..=1.0,
        /// The most steps of a training chain that begins at noise.
        noise_steps: usize = 4 => 1..=64,
        /// The most steps of a training chain that begins at a real row.
        data_steps: usize = 3 => 1..=64,
        /// The standard deviation of the noise that is added to a real row before a chain begins there.
        perturbation: f64 = 0.1 => NOT_NEGATIVE,
        /// Steps of the chain from noise to each sample.
        sample_steps: usize = 50 => 1..=100_000,
        /// Discriminator updates, each on a new batch, for each update of the operator.
        critic_steps: usize = 2 => COUNT,
        /// For images, the channels of each convolution of the discriminator; `[]` for a dense one.
        critic_channels: Vec<usize> = Vec::new() => Each(COUNT),
    } with {
        /// The loss, and the constraint on the discriminator.
        objective: ObjectiveConfig { loss: GanLoss, constraint: Constraint, penalty: f64 },
        /// The discriminator's dense layers, and what it sees of the batch.
        discriminator: DiscriminatorConfig { critic_hidden: Vec<usize>, critic_batch_norm: bool },
    }
}

/// A transition x ↦ decoder(encoder(x) + noise) that learns against a discriminator.
///
/// Fakes from several steps begun at noise teach the chain to reach the data. Fakes from a few steps begun at real
/// rows teach it to stay there, so that it can run for far longer than it was trained to.
pub struct MarkovGan<T: Real = f32> {
    config: MarkovGanConfig,
    scale: Scale,
    transition: Transition<T>,
    critic: Discriminator<T>,
}
module!(MarkovGan { transition: "", critic: "critic" });
persist!(MarkovGan: MarkovGanConfig);

struct Transition<T: Real> {
    encoder: Encoder<T>,
    decoder: Box<dyn Network<T>>,
    initialised: Initialised,
}
module!(Transition { encoder: "encoder", decoder: "decoder", initialised: "initialised" });

impl Config for MarkovGanConfig {
    type Model<T: Real> = MarkovGan<T>;
    const NAME: &str = "markov-gan";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<MarkovGan<T>> {
        let suits = self.operator == Operator::Mlp || self.layout.image.is_some();
        Error::require(suits, "operator", "convolutional", "`mlp` for rows that are not images")?;

        let (channels, hidden) =
            ([self.channels, 2 * self.channels], vec![self.hidden; self.layers]);
        let (channels, hidden) = match self.operator {
            Operator::Dcgan => (&channels[..], &hidden[..1]),
            Operator::Conv => (&channels[..1], &hidden[..0]),
            Operator::Mlp => (&channels[..0], &hidden[..]),
        };
        let tower =
            Tower { layout: self.layout, channels, hidden, activation: Activation::LeakyRelu };
        let convolutions = ConvolutionConfig::new().channels(self.critic_channels.clone());
        let encoder = Encoder::new(tower, self.latents, init)?;
        let decoder: Box<dyn Network<T>> = if self.batch_norm {
            let generator = GeneratorConfig::new()
                .latents(self.latents)
                .hidden(hidden.into())
                .activation(Activation::Relu)
                .batch_norm(true);
            Box::new(generator.network(
                self.layout,
                &ConvolutionConfig::new().channels(channels.into()),
                0,
                Activation::Identity,
                init,
            )?)
        } else {
            Box::new(Decoder::new(tower, self.latents, 1, init)?)
        };
        let transition = Transition { encoder, decoder, initialised: Initialised::default() };
        let critic =
            self.discriminator.build(self.layout, &convolutions, &self.objective, 0, init)?;
        Ok(MarkovGan { config: self.clone(), scale: Scale::of(self.support), transition, critic })
    }
}

impl<T: Real> MarkovGan<T> {
    /// A fake for each of the `real` rows, on the networks' scale.
    fn fakes(&self, real: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let MarkovGanConfig { from_noise, noise_steps, data_steps, perturbation, .. } = self.config;
        let is_noise = context.uniform(1).below(&Var::scalar(from_noise));
        let starts = real * (1.0 - &is_noise)
            + context.normal(real.columns()) * is_noise.affine(1.0 - perturbation, perturbation);
        let lengths = context.uniform(1)
            * is_noise.affine(noise_steps as f64 - data_steps as f64, data_steps as f64);
        // Shorter chains join later, so that all end together and no step is wasted.
        let (mut running, mut state) = (Vec::new(), Var::zeros([0, real.columns()]));
        for left in (0..noise_steps.max(data_steps)).rev() {
            let length = |row: usize| (lengths.values()[row].widen().ceil() as usize).max(1);
            let joining = Vec::from_iter((0..real.rows()).filter(|&row| length(row) == left + 1));
            running.extend(&joining);
            let own = &mut context.repeated(1).select(&running);
            if !running.is_empty() {
                state = self
                    .advance(&Var::concat(&[&state, &starts.select(0, &joining.into())], 0), own);
            }
        }
        let mut places = Vec::from_iter(0..real.rows());
        places.sort_by_key(|&place| running[place]);
        state.select(0, &places.into())
    }

    /// The discriminator's loss on the rows `x` and as many fakes.
    pub fn critic_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        self.of_critics(&self.round(x, 0, context), context)
    }

    /// The operator's loss on a fake for each of the rows `x`.
    pub fn operator_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        self.of_generator(&self.round(x, 0, context), context)
    }
}

impl<T: Real> Game<T> for MarkovGan<T> {
    /// The real rows, and the fakes.
    type Round = [Var<T>; 2];

    fn players(&mut self, _: usize) -> Players<'_, T> {
        (&mut self.transition, std::slice::from_mut(&mut self.critic))
    }

    fn round(&self, x: &Var<T>, _: usize, context: &mut Context<T>) -> Self::Round {
        let real = self.scale.inward(x);
        [real.clone(), self.fakes(&real, context)]
    }

    fn of_critics(&self, [real, fake]: &Self::Round, context: &mut Context<T>) -> Loss<T> {
        self.critic.plain_loss(real, fake, context)
    }

    fn of_generator(&self, [real, fake]: &Self::Round, context: &mut Context<T>) -> Loss<T> {
        Loss::mean(&self.critic.generator_loss(real, fake, context).0)
    }
}

impl<T: Real> Model<T> for MarkovGan<T> {
    fn domain(&self) -> Domain {
        self.config.layout.domain(self.config.support)
    }
}

impl<T: Real> MarkovChain<T> for MarkovGan<T> {
    fn begin(&self, x: Option<&Var<T>>, context: &mut Context<T>) -> Var<T> {
        x.map_or_else(|| context.normal(self.config.layout.width), |x| self.scale.inward(x))
    }

    fn advance(&self, state: &Var<T>, context: &mut Context<T>) -> Var<T> {
        // A bounded code cannot outgrow its noise, which would freeze the chain.
        let code = self.transition.encoder.forward(state, context).tanh()
            + context.normal(self.config.latents) * self.config.noise;
        self.transition.decoder.forward(&code, context).activate(self.scale.last_activation())
    }

    fn show(&self, state: &Var<T>) -> Var<T> {
        self.scale.outward(state)
    }
}

impl<T: Real> Sample<T> for MarkovGan<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let (start, steps) = (self.begin(None, context), 0..self.config.sample_steps);
        self.show(&steps.fold(start, |state, _| self.advance(&state, context)))
    }
}

impl<T: Real> Trainable<T> for MarkovGan<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let both_move = (step.number() + 1).is_multiple_of(self.config.critic_steps as u64);
        if both_move && self.config.batch_norm {
            let round = self.deal(step);
            return self.play(round, 1.0, step);
        }
        let [of_critic, of_operator] =
            ["critic", "operator"].map(|name| self.critic.phase(name, false));
        step.minimise(of_critic, self, |gan| &mut gan.critic, Self::critic_loss)?;
        self.critic.clip();
        if both_move {
            step.minimise(of_operator, self, |gan| &mut gan.transition, Self::operator_loss)?;
        }
        Ok(())
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        Ok(validation::loss(self, data, 0, seed))
    }

    fn validation_name(&self) -> &'static str {
        validation::NAME
    }

    fn train_settings(&self) -> TrainSettings {
        discriminator::train_settings().validate_every(2000)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, _: u64) -> Result<()> {
        if !self.transition.initialised.set() {
            return Ok(());
        }
        let domain = self.domain();
        start_at_means(&mut self.transition.decoder, 0.5, domain, data)
    }

    fn recalibrate(&mut self, data: &dyn Dataset<T>, seed: u64) {
        renew_statistics(self, data, seed, |gan, x, context| drop(gan.round(x, 0, context)));
    }

    fn diagnose(&self, data: &dyn Dataset<T>) -> Result<Diagnosis> {
        Ok(validation::diagnose(self, data, "try more `noise`"))
    }
}
