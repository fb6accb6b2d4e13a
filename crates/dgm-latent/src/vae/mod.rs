//! Kingma and Welling, "Auto-encoding variational Bayes" (2014); Rezende, Mohamed and Wierstra,
//! "Stochastic backpropagation and approximate inference in deep generative models" (2014).

mod config;
mod inference;
mod objective;
mod prior;
mod refiner;

use dgm_core::dist::{DiagonalNormal, Output, StandardNormal};
use dgm_core::train::{Diagnosis, Loss, Phase, Step};
use dgm_core::{
    Bijection, Context, Dataset, Decode, Distribution, Domain, Effort, Encode, EstimatedDensity,
    Initialised, IntoFact, Layout, Likelihood, Model, Network, Persist, Real, Result, Sample,
    TrainSettings, Trainable, Var, module,
};

pub use config::{Posterior, VaeConfig};
pub use objective::Objective;

use crate::diagnosis::{LIGHTER_KL, of_bound, with_active_units};
use inference::{Categories, Drawing};

use refiner::Refiner;

const DEFAULT_SAMPLES: usize = 256;
/// The default halves for each doubling of the decoder's weights past this, as a wide row's bound gains a smaller share from each sample.
const USUAL_DECODER: usize = 1 << 20;
/// The fewest by default, which is what a VAE with a refiner takes.
const LEAST_SAMPLES: usize = 8;
/// The factor on the learning rate of a refiner, whose layers are far narrower than the decoder's.
const REFINER_RATE: f64 = 5.0;
/// The factor on the starting weights of the encoder's and the decoder's last layers.
const STARTING_GAIN: f64 = 0.1;

/// A variational autoencoder: p(x, z) = p(x | z¹) p(z¹ | z²) ⋯ p(zᴸ), with an encoder q(z | x). By default
/// it maximises the evidence lower bound
///
/// ELBO = E_q ln p(x | z) − KL(q(z | x) ‖ p(z)) ≤ ln p(x).
///
/// The IWAE, β-VAE, InfoVAE, conditional, Gumbel-softmax and ladder VAEs are settings of it. However it was
/// trained, it is validated and scored on a true bound.
///
/// With a [`refiner`](VaeConfig::refiner()), the encoder and the decoder are trained just the same. A second model of
/// p(x | z) learns alongside them, given the decoder's mean, and gives the samples and the scores.
pub struct Vae<T: Real = f32> {
    config: Option<VaeConfig>,
    layout: Layout,
    output: Output,
    objective: Objective,
    /// Units in the first stochastic layer.
    latents: usize,
    categories: Option<Categories>,
    ladder: bool,
    /// Whether a sample is the mean of p(x | z), and not a draw from it.
    sample_means: bool,
    encoder: Box<dyn Network<T>>,
    decoder: Box<dyn Network<T>>,
    upper: Vec<Layer<T>>,
    flow: Option<Box<dyn Bijection<T>>>,
    /// The prior of the top layer; `None` for the standard normal, to which the KL has a closed form.
    prior: Option<Box<dyn Distribution<T>>>,
    refiner: Option<Refiner<T>>,
    /// What the trainer should count as a sample's passes through the weights.
    passes: usize,
    initialised: Initialised,
}
module!(Vae {
    encoder: "encoder",
    decoder: "decoder",
    upper: "layers",
    flow: "flow",
    prior: "prior",
    refiner: "refiner",
    initialised: "initialised"
});

/// A stochastic layer above the first.
struct Layer<T: Real> {
    units: usize,
    up: Box<dyn Network<T>>,
    down: Box<dyn Network<T>>,
}
module!(Layer { up: "up", down: "down" });

impl<T: Real> Layer<T> {
    /// This layer's distribution, from the layer below.
    fn infer(&self, below: &Var<T>, context: &mut Context<T>) -> DiagonalNormal<T> {
        DiagonalNormal::from_halves(&self.up.forward(below, context))
    }

    /// The prior of the layer below, given this one.
    fn predict(&self, z: &Var<T>, context: &mut Context<T>) -> DiagonalNormal<T> {
        DiagonalNormal::from_halves(&self.down.forward(z, context))
    }
}

impl<T: Real> Vae<T> {
    /// A VAE with a standard normal prior and your own networks. `layout` may be a bare width. The encoder
    /// maps rows to μ and then ln σ, `[n, 2 · latents]`. The decoder maps `[n, latents]` to the parameters
    /// of `output`. A network that keeps no [running statistics](dgm_core::Statistic) must treat rows independently.
    pub fn from_parts(
        layout: impl IntoFact<Layout>,
        latents: usize,
        encoder: impl Network<T> + 'static,
        decoder: impl Network<T> + 'static,
        output: Output,
    ) -> Self {
        Self {
            config: None,
            layout: layout.into_fact(),
            output,
            objective: Objective::default(),
            latents,
            categories: None,
            ladder: false,
            sample_means: false,
            encoder: Box::new(encoder),
            decoder: Box::new(decoder),
            upper: Vec::new(),
            flow: None,
            prior: None,
            refiner: None,
            passes: 1,
            initialised: Initialised::default(),
        }
    }

    /// The same VAE with another stochastic layer of `units` on top. `up` gives its μ and ln σ from the
    /// layer below, and `down` gives those of the layer below from it.
    ///
    /// # Panics
    /// If the VAE has categories or a flow.
    #[must_use]
    pub fn with_layer(
        mut self,
        units: usize,
        up: impl Network<T> + 'static,
        down: impl Network<T> + 'static,
    ) -> Self {
        assert!(
            self.categories.is_none() && self.flow.is_none(),
            "several layers must all be Gaussian"
        );
        self.upper.push(Layer { units, up: Box::new(up), down: Box::new(down) });
        Self { config: None, ..self }
    }

    /// With `ladder`, each layer's upward estimate is made from the mean of the one below, and is combined
    /// with the prior from the layer above in proportion to their precisions (Sønderby and others, 2016).
    #[must_use]
    pub fn with_ladder(self, ladder: bool) -> Self {
        Self { config: None, ladder, ..self }
    }

    /// The same VAE with another prior over its top layer, which is trained with it.
    ///
    /// # Panics
    /// If the VAE has categories.
    #[must_use]
    pub fn with_prior(self, prior: impl Distribution<T> + 'static) -> Self {
        assert!(self.categories.is_none(), "categories have a uniform prior");
        Self { config: None, prior: Some(Box::new(prior)), ..self }
    }

    /// The same VAE, whose Gaussian draws go forwards through `flow`. Any outputs of the encoder after μ and
    /// ln σ are the flow's condition.
    ///
    /// # Panics
    /// Unless the VAE has one Gaussian layer.
    #[must_use]
    pub fn with_flow(self, flow: impl Bijection<T> + 'static) -> Self {
        assert!(
            self.categories.is_none() && self.upper.is_empty(),
            "a flow needs one Gaussian layer"
        );
        Self { config: None, flow: Some(Box::new(flow)), ..self }
    }

    /// The same VAE, to be trained on `objective`.
    pub fn with_objective(self, objective: Objective) -> Result<Self> {
        Ok(Self { config: None, objective: objective.checked()?, ..self })
    }

    /// −ln p(x | z) for one draw of z, and the KL, each `[n]`. Their sum is −ELBO.
    pub fn reconstruction_and_kl(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let latents = self.infer(&self.statistics(x, context), Drawing::ClosedKl, context);
        (-self.log_likelihood(&latents.first, x, context), latents.total_kl())
    }

    /// What the encoder makes of `x`.
    fn statistics(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.encoder.forward(&self.output.as_input(x), context)
    }

    /// ln p(x | z), where each row of `x` may have several of `z`.
    pub(crate) fn log_likelihood(
        &self,
        z: &Var<T>,
        x: &Var<T>,
        context: &mut Context<T>,
    ) -> Var<T> {
        self.output.log_prob(&self.decoder.forward(z, context), x)
    }

    /// ln p(x, z) − ln q(z | x) for each of the context's rows, which are several for each of `x`.
    fn log_weights(&self, statistics: &Var<T>, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let statistics = statistics.repeat_rows(context.rows() / x.rows());
        let latents = self.infer(&statistics, Drawing::Sampled, context);
        self.scored_likelihood(&latents.first, x, context) - latents.total_kl()
    }

    /// Like [`log_likelihood`](Self::log_likelihood), but under the refiner if there is one.
    fn scored_likelihood(&self, z: &Var<T>, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let Some(refiner) = &self.refiner else { return self.log_likelihood(z, x, context) };
        let parameters = self.decoder.forward(z, context);
        refiner.log_prob(&parameters, &x.repeat_rows(z.rows() / x.rows().max(1)), context)
    }

    /// The refiner's training loss, −ln p(x | z) for one draw of z. Only the refiner descends it.
    fn refiner_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        let z = self.infer(&self.statistics(x, context), Drawing::ClosedKl, context).first;
        Loss::mean(&-self.scored_likelihood(&z, x, context))
    }

    /// q(z | x), for a VAE of one Gaussian layer.
    pub(crate) fn posterior(&self, x: &Var<T>, context: &mut Context<T>) -> DiagonalNormal<T> {
        DiagonalNormal::from_halves(&self.statistics(x, context))
    }

    /// A new row for each of the context's: with `noise` a draw from p(x | z), and otherwise its mean, to the nearest level.
    /// A refiner draws its details either way, but without `noise` it subdues the finest.
    pub fn draw_with(&self, noise: bool, context: &mut Context<T>) -> Var<T> {
        let z = self
            .upper
            .iter()
            .rfold(self.draw_top(context), |z, layer| layer.predict(&z, context).draw(context));
        self.row_given(&z, noise, context)
    }

    /// Whether the prior of its codes is the standard normal.
    pub fn has_normal_codes(&self) -> bool {
        self.prior.is_none() && self.categories.is_none() && self.upper.is_empty()
    }

    /// With `noise` a draw from p(x | z), and otherwise its mean.
    pub(crate) fn row_given(&self, z: &Var<T>, noise: bool, context: &mut Context<T>) -> Var<T> {
        let parameters = self.decoder.forward(z, context);
        match &self.refiner {
            Some(refiner) => refiner.draw(&parameters, noise, context),
            None => draw_or_mean(self.output, &parameters, noise, context),
        }
    }

    fn draw_top(&self, context: &mut Context<T>) -> Var<T> {
        match (&self.prior, self.categories) {
            (Some(prior), _) => prior.draw(context),
            (_, Some(categories)) => {
                categories.draw(&Var::zeros([context.rows(), self.code_width()]), None, context)
            }
            _ => StandardNormal { width: self.upper.last().map_or(self.latents, |top| top.units) }
                .draw(context),
        }
    }
}

impl<T: Real> Model<T> for Vae<T> {
    fn domain(&self) -> Domain {
        self.layout.domain(self.output.support())
    }
}

impl<T: Real> EstimatedDensity<T> for Vae<T> {
    fn estimate(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<Likelihood> {
        let size = self.decoder.parameter_count().div_ceil(USUAL_DECODER).next_power_of_two();
        let usual =
            if self.refiner.is_some() { 0 } else { DEFAULT_SAMPLES / size }.max(LEAST_SAMPLES);
        self.domain().importance_bound(
            data,
            (effort.samples.unwrap_or(usual), effort.seed),
            |x, context| self.statistics(x, context),
            |statistics, x, context| self.log_weights(statistics, x, context),
        )
    }
}

impl<T: Real> Sample<T> for Vae<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        self.draw_with(!self.sample_means, context)
    }
}

impl<T: Real> Encode<T> for Vae<T> {
    /// The first stochastic layer, drawn with no noise; for categories, their probabilities.
    fn encode_batch(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.infer(&self.statistics(x, context), Drawing::Noiseless, context).first
    }
}

impl<T: Real> Decode<T> for Vae<T> {
    fn code_width(&self) -> usize {
        self.latents * self.categories.map_or(1, |categories| categories.count)
    }

    fn decode_batch(&self, codes: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.output.mean(&self.decoder.forward(codes, context))
    }
}

impl<T: Real> Trainable<T> for Vae<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let (objective, number, phase) = (self.objective, step.number(), Phase::new("loss"));
        let phase = if objective.couples_rows() {
            phase
        } else {
            phase.independent_rows(objective.k * self.passes)
        };
        step.minimise(phase, self, |all| all, |vae, x, context| vae.loss(x, number, context))?;
        if self.refiner.is_none() {
            return Ok(());
        }
        let phase = Phase::new("refiner").rate(REFINER_RATE).independent_rows(16);
        step.minimise(phase, self, |vae| &mut vae.refiner, Self::refiner_loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        if self.objective.k > 1 || self.refiner.is_some() {
            let effort = Effort { samples: Some(self.objective.k), seed };
            return Ok(self.estimate(data, effort)?.nll());
        }
        self.domain().mean_over(data, self.batch_rows(), seed, |x, context| {
            let (reconstruction, kl) = self.reconstruction_and_kl(x, context);
            reconstruction + kl
        })
    }

    fn validation_name(&self) -> &'static str {
        "bound"
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new().weight_decay(0.05).validate_every(300)
    }

    /// A new VAE starts near the model of independent features, with q(z | x) near the prior. From random outputs,
    /// the first gradients in a wide row's scales are so large that they fill Adam's moments and stall
    /// the run. Bits have no scales.
    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        let (domain, is_needed) =
            (self.domain(), self.initialised.set() && self.output.locations() > 0);
        let Some([weight, bias]) = self.decoder.output_parameters().filter(|_| is_needed) else {
            return Ok(());
        };
        let marginals = self.output.marginals(domain, data, seed)?;
        let positions = marginals.rows() / bias.rows();
        bias.0 = marginals.reshape([positions, bias.rows()]).sum_axis(0) / positions as f64;
        weight.0 = &weight.0 * STARTING_GAIN;
        if let Some([weight, _]) = self.encoder.output_parameters() {
            weight.0 = &weight.0 * STARTING_GAIN;
        }
        Ok(())
    }

    fn diagnose(&self, data: &dyn Dataset<T>) -> Result<Diagnosis> {
        let diagnosis = of_bound(self, data, |x, context| {
            Var::column_stack(<[_; 2]>::from(self.reconstruction_and_kl(x, context)))
        })?;
        with_active_units(diagnosis, self, data, LIGHTER_KL, |x, context| {
            self.infer(&self.statistics(x, context), Drawing::Noiseless, context).all()
        })
    }
}

impl<T: Real> Persist<T> for Vae<T> {
    type Config = VaeConfig;

    fn config(&self) -> Option<&VaeConfig> {
        self.config.as_ref()
    }
}

/// With `noise` a draw from `output`, and otherwise its mean, to the nearest level.
pub(crate) fn draw_or_mean<T: Real>(
    output: Output,
    parameters: &Var<T>,
    noise: bool,
    context: &mut Context<T>,
) -> Var<T> {
    if noise {
        return output.draw(parameters, context);
    }
    let mut means = output.mean(parameters);
    if output.support().is_discrete() {
        means.values_mut().iter_mut().for_each(|mean| *mean = mean.round());
    }
    means
}
