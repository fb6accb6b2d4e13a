//! Kingma and Welling, "Auto-encoding variational Bayes" (2014); Rezende, Mohamed and Wierstra,
//! "Stochastic backpropagation and approximate inference in deep generative models" (2014).

use dgm_core::dist::{DiagonalNormal, Output, OutputKind, StandardNormal};
use dgm_core::nn::Mlp;
use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Activation, Config, Context, Dataset, Decode, Distribution, Domain, Effort, Encode, Error,
    EstimatedDensity, Init, Likelihood, Model, Network, Persist, Real, Result, Sample, Support,
    TrainSettings, Trainable, Var, module, settings,
};

const DEFAULT_SAMPLES: usize = 256;

settings! {
    /// The settings of a [`Vae`].
    pub struct VaeConfig(
        /// Cells in a row.
        width: usize,
        /// What a cell may hold.
        support: Support,
    ) {
        /// Dimensions of z.
        latents: usize = 50,
        /// Units in each hidden layer of the encoder; the decoder mirrors it.
        hidden: Vec<usize> = vec![200, 200],
        /// `relu`, `leaky-relu`, `elu`, `softplus`, `tanh` or `sigmoid`.
        activation: Activation = Activation::Elu,
        /// For cells that are not binary: `mixture`, or `categorical` for a probability per level.
        output: OutputKind = OutputKind::Mixture,
        /// Components of each mixture.
        components: usize = 1,
    }
}

/// A variational autoencoder. With a Gaussian encoder q, it maximises the evidence lower bound
///
/// ELBO = E_q ln p(x | z) − KL(q(z | x) ‖ p(z)) ≤ ln p(x).
pub struct Vae<T: Real = f32> {
    config: Option<VaeConfig>,
    encoder: Box<dyn Network<T>>,
    decoder: Box<dyn Network<T>>,
    prior: Box<dyn Distribution<T>>,
    /// Then the KL has a closed form.
    prior_is_standard: bool,
    output: Output,
    width: usize,
}

module!(Vae { encoder: "encoder", decoder: "decoder", prior: "prior" });

impl Config for VaeConfig {
    type Model<T: Real> = Vae<T>;
    const NAME: &str = "vae";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Vae<T>> {
        Error::require_count("width", self.width)?;
        Error::require_count("latents", self.latents)?;
        let output = Output::new(self.support, self.output, self.components)?;
        let mirrored: Vec<usize> = self.hidden.iter().rev().copied().collect();
        let encoder = Mlp::new(self.width, &self.hidden, 2 * self.latents, self.activation, init)?;
        let decoder = Mlp::new(
            self.latents,
            &mirrored,
            self.width * output.parameters(),
            self.activation,
            init,
        )?;
        Ok(Vae {
            config: Some(self.clone()),
            ..Vae::from_parts(self.width, self.latents, encoder, decoder, output)
        })
    }
}

impl<T: Real> Vae<T> {
    /// A VAE with a standard normal prior and your own networks. The encoder maps `[n, width]` to
    /// μ and then ln σ, `[n, 2 · latents]`. The decoder maps `[n, latents]` to the parameters of
    /// `output`. Both must treat rows independently.
    pub fn from_parts(
        width: usize,
        latents: usize,
        encoder: impl Network<T> + 'static,
        decoder: impl Network<T> + 'static,
        output: Output,
    ) -> Self {
        let (encoder, decoder, prior) =
            (Box::new(encoder), Box::new(decoder), Box::new(StandardNormal { width: latents }));
        Self { config: None, encoder, decoder, prior, prior_is_standard: true, output, width }
    }

    /// The same VAE with another prior over z, which is trained with it.
    #[must_use]
    pub fn with_prior(self, prior: impl Distribution<T> + 'static) -> Self {
        Self { config: None, prior: Box::new(prior), prior_is_standard: false, ..self }
    }

    /// q(z | x).
    pub fn posterior(&self, x: &Var<T>, context: &mut Context<T>) -> DiagonalNormal<T> {
        DiagonalNormal::from_halves(&self.encoder.forward(&self.output.as_input(x), context))
    }

    /// −ln p(x | z) for one draw of z, and the KL, each `[n]`. Their sum is −ELBO.
    pub fn reconstruction_and_kl(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let posterior = self.posterior(x, context);
        let (z, kl) = if self.prior_is_standard {
            (posterior.draw(context), posterior.kl_to_standard())
        } else {
            let (z, log_q) = posterior.draw_with_log_density(context);
            let kl = log_q - self.prior.log_density(&z, context);
            (z, kl)
        };
        (-self.output.log_prob(&self.decoder.forward(&z, context), x), kl)
    }

    /// ln p(x, z) − ln q(z | x) for each of the context's rows, which are several for each of `x`.
    fn log_weights(
        &self,
        posterior: &DiagonalNormal<T>,
        x: &Var<T>,
        context: &mut Context<T>,
    ) -> Var<T> {
        let count = context.rows() / x.rows();
        let (z, log_q) = posterior.repeat_rows(count).draw_with_log_density(context);
        let log_likelihood =
            self.output.log_prob(&self.decoder.forward(&z, context), &x.repeat_rows(count));
        log_likelihood + self.prior.log_density(&z, context) - log_q
    }
}

impl<T: Real> Model<T> for Vae<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.width, self.output.support())
    }
}

impl<T: Real> EstimatedDensity<T> for Vae<T> {
    fn estimate(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<Likelihood> {
        self.domain().importance_bound(
            data,
            (effort.samples.unwrap_or(DEFAULT_SAMPLES), effort.seed),
            |x, context| self.posterior(x, context),
            |posterior, x, context| self.log_weights(posterior, x, context),
        )
    }
}

impl<T: Real> Sample<T> for Vae<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let z = self.prior.draw(context);
        self.output.draw(&self.decoder.forward(&z, context), context)
    }
}

impl<T: Real> Encode<T> for Vae<T> {
    fn code(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.posterior(x, context).mean
    }
}

impl<T: Real> Decode<T> for Vae<T> {
    fn code_width(&self) -> usize {
        self.prior.domain().width
    }

    fn expand(&self, codes: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.output.mean(&self.decoder.forward(codes, context))
    }
}

impl<T: Real> Trainable<T> for Vae<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let loss = |vae: &Self, x: &Var<T>, context: &mut Context<T>| {
            let (reconstruction, kl) = vae.reconstruction_and_kl(x, context);
            Loss::mean(&(&reconstruction + &kl))
                .with("reconstruction", &reconstruction)
                .with("kl", &kl)
        };
        step.minimise(Phase::new("bound").independent_rows(1), self, |all| all, loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        self.domain().mean_over(data, self.batch_rows(), seed, |x, context| {
            let (reconstruction, kl) = self.reconstruction_and_kl(x, context);
            reconstruction + kl
        })
    }

    fn validation_name(&self) -> &'static str {
        "-ELBO"
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new().weight_decay(0.05).validate_every(300)
    }
}

impl<T: Real> Persist<T> for Vae<T> {
    type Config = VaeConfig;

    fn config(&self) -> Option<&VaeConfig> {
        self.config.as_ref()
    }
}
