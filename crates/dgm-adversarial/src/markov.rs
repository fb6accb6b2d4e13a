//! Song, Zhao and Ermon, "Generative adversarial learning of Markov chains" (2017).

use dgm_core::nn::{Contracting, Expanding, Tower};
use dgm_core::train::{Diagnosis, Loss, Step};
use dgm_core::{
    Activation, Config, Context, Dataset, Domain, Error, Init, Layout, MarkovChain, Model, Network,
    Real, Result, Sample, Support, TrainSettings, Trainable, Var, module, persist, settings,
};
use serde::{Deserialize, Serialize};

use crate::critic::{self, Critic};
use crate::scale::{Scale, start_at_means};
use crate::{Constraint, GanConfig, GanLoss, validation};

/// The decoder of a transition. Its encoder is the mirror image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operator {
    /// Two dense layers and two transposed convolutions.
    Dcgan,
    /// One of each.
    Conv,
    /// Two dense layers.
    Mlp,
}

settings! {
    /// The settings of a [`MarkovGan`].
    pub struct MarkovGanConfig(
        /// The rows: a width, or an image's shape.
        layout: Layout,
        /// `Real` or `Unit`.
        support: Support,
    ) {
        /// `mlp`, or for images `dcgan` or `conv`.
        operator: Operator = Operator::Mlp,
        /// Dimensions of the code.
        latents: usize = 64,
        /// Units between two dense layers of the operator.
        hidden: usize = 256,
        /// Channels of its images at half the size; at a quarter there are twice as many.
        channels: usize = 16,
        /// The deviation of the noise that is added to the code, whose own numbers lie between −1 and 1.
        noise: f64 = 1.0,
        /// λ, the share of the fakes whose chains begin at noise.
        from_noise: f64 = 0.5,
        /// Those take from 1 to this many steps.
        noise_steps: usize = 4,
        /// The others begin at real rows, and take from 1 to this many.
        data_steps: usize = 3,
        /// The deviation of the noise that is first added to those rows.
        perturbation: f64 = 0.1,
        /// Steps from noise behind each sample.
        sample_steps: usize = 50,
        /// As for a GAN.
        loss: GanLoss = GanLoss::Wasserstein,
        /// `none`, `clipping`, `gradient-penalty` or `spectral-norm`.
        constraint: Constraint = Constraint::GradientPenalty,
        /// The weight of a gradient penalty.
        penalty: f64 = 10.0,
        /// Critic updates, each on a new batch, for each update of the operator.
        critic_steps: usize = 2,
        /// For images, the channels of each convolution of the critic.
        critic_channels: Vec<usize> = Vec::new(),
        /// Units in each dense hidden layer of the critic.
        critic_hidden: Vec<usize> = vec![256, 256],
    }
}

/// A transition x ↦ decoder(encoder(x) + noise) that learns against a critic.
///
/// Fakes from several steps begun at noise teach the chain to reach the data. Fakes from a few steps begun at real
/// rows teach it to stay there, so that it can run for far longer than it was trained to.
pub struct MarkovGan<T: Real = f32> {
    config: MarkovGanConfig,
    game: GanConfig,
    scale: Scale,
    transition: Transition<T>,
    critic: Critic<T>,
}
module!(MarkovGan { transition: "", critic: "critic" });
persist!(MarkovGan: MarkovGanConfig);

struct Transition<T: Real> {
    encoder: Contracting<T>,
    decoder: Expanding<T>,
}
module!(Transition { encoder: "encoder", decoder: "decoder" });

impl Config for MarkovGanConfig {
    type Model<T: Real> = MarkovGan<T>;
    const NAME: &str = "markov-gan";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<MarkovGan<T>> {
        for (name, count) in [("latents", self.latents), ("channels", self.channels)] {
            Error::require_count(name, count)?;
        }
        for (name, steps, most) in [
            ("noise_steps", self.noise_steps, 64),
            ("data_steps", self.data_steps, 64),
            ("sample_steps", self.sample_steps, 100_000),
        ] {
            Error::require(
                (1..=most).contains(&steps),
                name,
                steps,
                format_args!("from 1 to {most}"),
            )?;
        }
        Error::require_positive("noise", self.noise)?;
        Error::require_not_negative("perturbation", self.perturbation)?;
        Error::require(
            (0.0..=1.0).contains(&self.from_noise),
            "from_noise",
            self.from_noise,
            "from 0 to 1",
        )?;
        Error::require(self.layout.conditions == 0, "conditions", self.layout.conditions, 0)?;
        let suits = self.operator == Operator::Mlp || self.layout.image.is_some();
        Error::require(suits, "operator", "convolutional", "`mlp` for rows that are not images")?;

        let (channels, hidden) = ([self.channels, 2 * self.channels], [self.hidden]);
        let (channels, hidden) = match self.operator {
            Operator::Dcgan => (&channels[..], &hidden[..]),
            Operator::Conv => (&channels[..1], &hidden[..0]),
            Operator::Mlp => (&channels[..0], &hidden[..]),
        };
        let tower =
            Tower { layout: self.layout, channels, hidden, activation: Activation::LeakyRelu };
        let game = GanConfig::new(self.layout, self.support)
            .loss(self.loss)
            .constraint(self.constraint)
            .penalty(self.penalty);
        let game = game
            .critic_steps(self.critic_steps)
            .channels(self.critic_channels.clone())
            .critic_hidden(self.critic_hidden.clone());
        Ok(MarkovGan {
            config: self.clone(),
            scale: Scale::of(self.support)?,
            transition: Transition {
                encoder: Contracting::new(tower, self.latents, init)?,
                decoder: Expanding::new(tower, self.latents, 1, init)?,
            },
            critic: Critic::new(&game, init)?,
            game,
        })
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
            let joining =
                Vec::from_iter((0..real.rows()).filter(|&row| {
                    (lengths.values()[row].widen().ceil() as usize).max(1) == left + 1
                }));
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

    /// The critic's loss on the rows `x` and as many fakes.
    pub fn critic_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        let real = self.scale.inward(x);
        self.critic.loss(&real, &self.fakes(&real, context), |_| Var::scalar(0.0), context)
    }

    /// The operator's loss on a fake for each of the rows `x`.
    pub fn operator_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        let real = self.scale.inward(x);
        Loss::mean(&self.critic.generator_loss(&real, &self.fakes(&real, context), context).0)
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
        let start = self.begin(None, context);
        self.show(
            &(0..self.config.sample_steps).fold(start, |state, _| self.advance(&state, context)),
        )
    }
}

impl<T: Real> Trainable<T> for MarkovGan<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        step.minimise(self.game.phase("critic"), self, |gan| &mut gan.critic, Self::critic_loss)?;
        self.critic.clip();
        if (step.number() + 1).is_multiple_of(self.config.critic_steps as u64) {
            step.minimise(
                self.game.phase("operator"),
                self,
                |gan| &mut gan.transition,
                Self::operator_loss,
            )?;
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
        critic::train_settings().validate_every(2000)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, _: u64) -> Result<()> {
        let domain = self.domain();
        start_at_means(&mut self.transition.decoder, 0.5, domain, data)
    }

    fn diagnose(&self, data: &dyn Dataset<T>) -> Result<Diagnosis> {
        Ok(validation::diagnose(self, data, "try more `noise`"))
    }
}
