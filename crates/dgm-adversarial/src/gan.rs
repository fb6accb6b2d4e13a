//! Gulrajani, Ahmed, Arjovsky, Dumoulin and Courville, "Improved training of Wasserstein GANs" (2017).

use dgm_core::nn::Mlp;
use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Activation, Config, Context, Dataset, Domain, Error, Init, Mmd, Model, Network, Persist, Real,
    Result, Rng, Sample, Support, TrainSettings, Trainable, Var, module, settings,
};

use crate::gradient_penalty;

/// Real rows, and samples, in a validation.
const VALIDATION_ROWS: usize = 1000;

settings! {
    /// The settings of a [`Gan`].
    pub struct GanConfig(
        /// Cells in a row.
        width: usize,
        /// `Real`, or `Unit` for a generator that ends in tanh.
        support: Support,
    ) {
        /// Dimensions of the generator's noise.
        latents: usize = 64,
        /// Units in each hidden layer of the generator and of the critic.
        hidden: Vec<usize> = vec![256, 256],
        /// `relu`, `leaky-relu`, `elu`, `softplus`, `tanh` or `sigmoid`.
        activation: Activation = Activation::LeakyRelu,
        /// λ, the weight of the gradient penalty.
        penalty: f64 = 10.0,
        /// Critic updates, each on a new batch, for each update of the generator.
        critic_steps: usize = 5,
    }
}

/// A Wasserstein GAN with a gradient penalty. The critic D minimises
///
/// E D(G(z)) − E D(x) + λ E (‖∇D(x̂)‖ − 1)²,
///
/// and the generator G minimises −E D(G(z)).
pub struct Gan<T: Real = f32> {
    config: GanConfig,
    has_own_parts: bool,
    generator: Box<dyn Network<T>>,
    critic: Box<dyn Network<T>>,
}

module!(Gan { generator: "generator", critic: "critic" });

impl Config for GanConfig {
    type Model<T: Real> = Gan<T>;
    const NAME: &str = "gan";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Gan<T>> {
        let mut generator =
            Mlp::new(self.latents, &self.hidden, self.width, self.activation, init)?;
        if self.support == Support::Unit {
            generator.output_layer().activation = Activation::Tanh;
        }
        let critic = Mlp::new(self.width, &self.hidden, 1, self.activation, init)?;
        Ok(Gan { has_own_parts: false, ..Gan::from_parts(self, generator, critic)? })
    }
}

impl<T: Real> Gan<T> {
    /// A GAN with your own networks in place of those that `config` describes. The generator maps
    /// `[n, latents]` to `[n, width]`, and the critic `[n, width]` to `[n, 1]`. Both must treat rows
    /// independently, and see [`Support::Unit`] rows stretched to [−1, 1].
    pub fn from_parts(
        config: &GanConfig,
        generator: impl Network<T> + 'static,
        critic: impl Network<T> + 'static,
    ) -> Result<Self> {
        Error::require_count("width", config.width)?;
        Error::require_count("latents", config.latents)?;
        Error::require_count("critic_steps", config.critic_steps)?;
        Error::require_positive("penalty", config.penalty)?;
        let continuous = !config.support.is_discrete();
        Error::require(
            continuous,
            "support",
            "levels",
            "real or unit, as gradients must pass through samples",
        )?;
        Ok(Self {
            config: config.clone(),
            has_own_parts: true,
            generator: Box::new(generator),
            critic: Box::new(critic),
        })
    }

    /// The critic's loss for each row, as the gap D(G(z)) − D(x) and the unweighted penalty.
    pub fn critic_loss(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let real =
            if self.config.support == Support::Unit { x.affine(2.0, -1.0) } else { x.clone() };
        let fake = self.generate(context);
        // Each real row is followed by its fake, so that one pass scores both.
        let pairs = Var::concat(&[&real, &fake], 1).reshape([2 * x.rows(), x.columns()]);
        let scores = self.critic.forward(&pairs, &mut context.repeated(2)).reshape([x.rows(), 2]);
        let (on_real, on_fake) = scores.split_columns(1);
        (
            (on_fake - on_real).reshape([x.rows()]),
            gradient_penalty(&*self.critic, &real, &fake, context),
        )
    }

    /// The generator's loss for each row, −D(G(z)).
    pub fn generator_loss(&self, context: &mut Context<T>) -> Var<T> {
        let fake = self.generate(context);
        -self.critic.forward(&fake, context).reshape([context.rows()])
    }

    fn generate(&self, context: &mut Context<T>) -> Var<T> {
        self.generator.forward(&context.normal(self.config.latents), context)
    }
}

impl<T: Real> Model<T> for Gan<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.width, self.config.support)
    }
}

impl<T: Real> Sample<T> for Gan<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let fake = self.generate(context);
        if self.config.support == Support::Unit { fake.affine(0.5, 0.5) } else { fake }
    }
}

impl<T: Real> Trainable<T> for Gan<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let critic_loss = |gan: &Self, x: &Var<T>, context: &mut Context<T>| {
            let (gap, penalty) = gan.critic_loss(x, context);
            Loss::mean(&(gap + &penalty * gan.config.penalty)).with("penalty", &penalty)
        };
        step.minimise(
            Phase::new("critic").independent_rows(1),
            self,
            |gan| &mut gan.critic,
            critic_loss,
        )?;
        if (step.number() + 1).is_multiple_of(self.config.critic_steps as u64) {
            let loss = |gan: &Self, _: &Var<T>, context: &mut Context<T>| {
                Loss::mean(&gan.generator_loss(context))
            };
            step.minimise(
                Phase::new("generator").independent_rows(1),
                self,
                |gan| &mut gan.generator,
                loss,
            )?;
        }
        Ok(())
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        let rng = &mut Rng::seeded(seed);
        let mut rows = rng.permutation(data.rows());
        rows.truncate(VALIDATION_ROWS);
        let real = data.batch(&rows, &mut Context::new(rows.len(), rng));
        let fake = self.draw(&mut Context::new(VALIDATION_ROWS, rng));
        Ok(Mmd::scaled_to(&real).squared(&real, &fake).item())
    }

    fn validation_name(&self) -> &'static str {
        "MMD²"
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new()
            .batch(64)
            .learning_rate(1e-3)
            .momentum(0.5)
            .beta2(0.9)
            .validate_every(1000)
            .patience(8)
    }
}

impl<T: Real> Persist<T> for Gan<T> {
    type Config = GanConfig;

    fn config(&self) -> Option<&GanConfig> {
        (!self.has_own_parts).then_some(&self.config)
    }
}
