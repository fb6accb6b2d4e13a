//! Kingma and Welling, "Auto-encoding variational Bayes" (2014); Rezende, Mohamed and Wierstra,
//! "Stochastic backpropagation and approximate inference in deep generative models" (2014).

use dgm_core::dist::{DiagonalNormal, Output, OutputKind, StandardNormal};
use dgm_core::nn::Mlp;
use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Activation, Config, Context, Dataset, Distribution, Domain, Effort, Encode, Error,
    EstimatedDensity, Init, Kind, Likelihood, Model, Network, Persist, Real, Result, Sample,
    Support, TrainSettings, Trainable, Var, log_add_exp, module, settings,
};

const DEFAULT_SAMPLES: usize = 256;
/// Importance samples go through the decoder about this many at a time, which bounds memory.
const SAMPLES_AT_ONCE: usize = 128;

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
        /// `relu`, `leaky-relu`, `elu`, `tanh` or `sigmoid`.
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

    /// ln (1/K) Σₖ p(x, zₖ) / q(zₖ | x) for each row (Burda, Grosse and Salakhutdinov, 2016).
    fn importance_bound(&self, x: &Var<T>, samples: usize, context: &mut Context<T>) -> Vec<f64> {
        let posterior = self.posterior(x, context);
        let mut totals = vec![f64::NEG_INFINITY; x.rows()];
        for first in (0..samples).step_by(SAMPLES_AT_ONCE) {
            let count = SAMPLES_AT_ONCE.min(samples - first);
            let context = &mut context.repeated(count);
            let (z, log_q) = posterior.repeat_rows(count).draw_with_log_density(context);
            let log_likelihood =
                self.output.log_prob(&self.decoder.forward(&z, context), &x.repeat_rows(count));
            let log_weights = log_likelihood + self.prior.log_density(&z, context) - log_q;
            let sums = log_weights.reshape([x.rows(), count]).log_sum_exp(1);
            totals
                .iter_mut()
                .zip(sums.values())
                .for_each(|(total, sum)| *total = log_add_exp(*total, sum.widen()));
        }
        totals.into_iter().map(|total| total - (samples as f64).ln()).collect()
    }
}

impl<T: Real> Model<T> for Vae<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.width, self.output.support())
    }
}

impl<T: Real> EstimatedDensity<T> for Vae<T> {
    fn estimate(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<Likelihood> {
        let samples = effort.samples.unwrap_or(DEFAULT_SAMPLES);
        Error::require_count("samples", samples)?;
        let bounds = self.domain().map_batches(
            data,
            SAMPLES_AT_ONCE.div_ceil(samples),
            effort.seed,
            |x, context| {
                context.key_by_content(effort.seed, x);
                self.importance_bound(x, samples, context)
            },
        )?;
        Ok(Likelihood {
            log_prob: bounds.concat().into(),
            kind: Kind::Bound,
            measure: self.output.support().into(),
            method: format!("importance sampling, {samples} samples"),
            shared_error: 0.0,
        })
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
