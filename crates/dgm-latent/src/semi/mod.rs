//! Kingma, Mohamed, Rezende and Welling, "Semi-supervised learning with deep generative models" (2014);
//! Maaløe, Sønderby, Sønderby and Winther, "Auxiliary deep generative models" (2016).

mod bound;
mod joined;

use dgm_core::dist::{DiagonalNormal, Output, OutputKind};
use dgm_core::train::{Diagnosis, Loss, Phase, Step};
use dgm_core::{
    Activation, Classify, Config, Context, Dataset, Decode, Domain, Effort, Encode, Error,
    EstimatedDensity, Init, Initialised, Likelihood, Model, Real, Result, Sample, SampleClass,
    Support, TrainSettings, Trainable, Var, module, persist, settings,
};

use crate::diagnosis::{of_bound, with_active_units};
use crate::regulariser::{Regularisation, Regulariser};
use crate::vae::draw_or_mean;
use crate::{FEW_LABELS, Vae, VaeConfig};
use joined::Joined;

const DEFAULT_SAMPLES: usize = 32;
/// The classifier is averaged over this many draws of what it reads.
const CLASSIFIER_DRAWS: usize = 16;

settings! {
    /// The settings of a [`SemiSupervised`] model.
    pub struct SemiSupervisedConfig(
        /// Features in a row.
        width: usize => COUNT,
        /// The values that a feature may take.
        support: Support,
        /// Classes; 0 for a model of the rows alone.
        classes: usize => COUNT_OR_ZERO,
    ) {
        /// Dimensions of the continuous latent variable z.
        latents: usize = 32 => COUNT,
        /// Dimensions of the auxiliary variable a of ADGM and SDGM; 0 for none, which is M2.
        auxiliary: usize = 0 => COUNT_OR_ZERO,
        /// Whether the decoder also reads the auxiliary variable, as in SDGM.
        skip: bool = false,
        /// Dimensions of the code of a first VAE, M1, that stands in for the row; 0 for none.
        features: usize = 0 => COUNT_OR_ZERO,
        /// The weight of M1's KL divergence in its training. Below 1 its code keeps more of the row.
        features_beta: f64 = 1.0 => POSITIVE,
        /// Epochs of M1's pretraining, before the rest of the model is trained.
        pretrain: u64 = 30,
        /// Units in each hidden layer of each network.
        hidden: Vec<usize> = vec![256, 256] => List(COUNT, COUNT),
        /// The hidden activation: `relu`, `leaky-relu`, `elu`, `silu`, `gelu`, `softplus`, `tanh` or `sigmoid`.
        activation: Activation = Activation::Relu,
        /// α, the weight of a labelled row's classification loss.
        alpha: f64 = 50.0 => NOT_NEGATIVE,
        /// Labelled rows that are added to each step, as a fraction of its batch.
        labelled_share: f64 = 0.25 => 0.0..=16.0,
        /// Russian roulette: in training, a class less probable than this is only sometimes tried, which is quicker and unbiased; 0 tries all.
        roulette: f64 = 0.1 => FRACTION,
        /// The dropout rate of the classifier's inputs.
        dropout: f64 = 0.0 => FRACTION,
        /// KL annealing: steps over which the weight of the KL divergence first rises from zero.
        kl_warmup: u64 = 0,
        /// The output distribution of features that are not binary: `mixture`, or `categorical` for a probability per level.
        output: OutputKind = OutputKind::Mixture,
        /// Whether a sample is the decoder's mean, without the independent noise of each feature, as is usual for images.
        sample_means: bool = false,
        /// Whether each hidden layer is standardised, as in layer normalisation.
        normalise: bool = false,
        /// The weight of what the bound of unlabelled rows teaches the classifier. Where the model fits poorly, that misleads.
        guidance: f64 = 1.0 => 0.0..=1.0,
    } with {
        /// The classifier's losses that need no labels.
        regularisation: Regularisation { smoothing: f64, radius: f64, consistency: f64, confidence: f64, anchor: f64, anchor_bins: usize },
    }
}

/// A VAE in which the class y is a latent variable that is sometimes seen: M2, M1+M2, ADGM or SDGM.
///
/// | | p | q |
/// |---|---|---|
/// | M2 | p(y) p(z) p(x \| y, z) | q(y \| x) q(z \| y, x) |
/// | ADGM | the same, and p(a \| x, y, z) | q(a \| x) q(y \| a, x) q(z \| a, y, x) |
/// | SDGM | p(y) p(z) p(a \| y, z) p(x \| a, y, z) | the same |
///
/// p(y) is uniform. A labelled row adds α ln q(y | …) to its bound, and an unlabelled row's bound sums over
/// y. The likelihood is of the row alone, whatever its label. A code is z and then the class probabilities.
pub struct SemiSupervised<T: Real = f32> {
    config: SemiSupervisedConfig,
    first: Option<Vae<T>>,
    /// The distribution of what the rest of the model sees: the row, or M1's code.
    output: Output,
    q_a: Option<Joined<T>>,
    q_y: Joined<T>,
    q_z: Joined<T>,
    p_a: Option<Joined<T>>,
    p_x: Joined<T>,
    regulariser: Regulariser<T>,
    initialised: Initialised,
}
module!(SemiSupervised {
    first: "m1",
    q_a: "q_a",
    q_y: "q_y",
    q_z: "q_z",
    p_a: "p_a",
    p_x: "p_x",
    regulariser: "",
    initialised: "initialised"
});
persist!(SemiSupervised: SemiSupervisedConfig);

impl Config for SemiSupervisedConfig {
    type Model<T: Real> = SemiSupervised<T>;
    const NAME: &str = "semi-supervised";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<SemiSupervised<T>> {
        let Self { latents: z, auxiliary: a, skip, features, .. } = *self;
        let (x, y) = (if features > 0 { features } else { self.width }, self.classes.max(1));
        Error::require(a > 0 || !skip, "auxiliary", a, "above 0 with `skip`")?;
        let consistency = self.regularisation.consistency;
        Error::require(
            consistency == 0.0 || features == 0,
            "consistency",
            consistency,
            "0 with `features`",
        )?;
        let first = VaeConfig::new(self.width, self.support)
            .latents(vec![features])
            .beta(self.features_beta)
            .hidden(self.hidden.clone())
            .output(self.output);
        let first = (features > 0).then(|| first.build_with(init)).transpose()?;
        let output = if features > 0 {
            Output::Gaussian { components: 1 }
        } else {
            Output::new(self.support, self.output, 1)?
        };
        let regulariser = Regulariser::new(&self.regularisation, self.width, self.classes, init)?;
        let read = if features > 0 { x } else { self.regularisation.read_width(x) };
        let mut network = |inputs: &[usize], outputs| {
            Joined::new(inputs, &self.hidden, outputs, self.activation, self.normalise, init)
        };
        Ok(SemiSupervised {
            config: self.clone(),
            first,
            output,
            regulariser,
            initialised: Initialised::default(),
            q_a: (a > 0).then(|| network(&[read], 2 * a)).transpose()?,
            q_y: network(&[read, a], y)?,
            q_z: network(&[x, a, y], 2 * z)?,
            p_a: (a > 0).then(|| network(&[if skip { 0 } else { x }, y, z], 2 * a)).transpose()?,
            p_x: network(&[if skip { a } else { 0 }, y, z], x.saturating_mul(output.parameters()))?,
        })
    }
}

impl<T: Real> SemiSupervised<T> {
    /// The values of y, of which a model with no classes has one.
    fn categories(&self) -> usize {
        self.config.classes.max(1)
    }

    /// The parameters of p(x | …), where `pick` makes a from its prior for a model that needs it.
    fn generate(
        &self,
        y: &Var<T>,
        z: &Var<T>,
        pick: impl FnOnce(DiagonalNormal<T>) -> Var<T>,
    ) -> Var<T> {
        match self.p_a.as_ref().filter(|_| self.config.skip) {
            Some(p_a) => {
                self.p_x.apply(&[&pick(DiagonalNormal::from_halves(&p_a.apply(&[y, z]))), y, z])
            }
            None => self.p_x.apply(&[y, z]),
        }
    }

    /// A new row for each of the context's: with `noise` a draw from the decoder, and otherwise its mean, to the nearest level.
    pub fn draw_with(&self, noise: bool, context: &mut Context<T>) -> Var<T> {
        let (y, z) =
            (context.labels_or_draws(self.categories()), context.normal(self.config.latents));
        let parameters = self.generate(&y, &z, |p_a| p_a.draw(context));
        match &self.first {
            Some(first) => first.row_given(&self.output.draw(&parameters, context), noise, context),
            None => draw_or_mean(self.output, &parameters, noise, context),
        }
    }

    fn training_loss(&self, x: &Var<T>, step: u64, context: &mut Context<T>) -> Loss<T> {
        let kl_weight = ((step + 1) as f64 / self.config.kl_warmup as f64).min(1.0);
        let shared = self.infer_shared(&self.observe(x, context).0, context);
        let parts = self.objective_of(&shared, context);
        let [reconstruction, kl, labels] = [0, 1, 2].map(|part| parts.slice(1, part..part + 1));
        let loss = &reconstruction
            + &kl * kl_weight
            + &labels * self.config.alpha
            + self.regularisation(x, &shared, context);
        Loss::mean(&loss)
            .with("reconstruction", &reconstruction)
            .with("kl", &kl)
            .with("labels", &labels)
    }
}

impl<T: Real> Model<T> for SemiSupervised<T> {
    fn domain(&self) -> Domain {
        self.first
            .as_ref()
            .map_or(Domain::new(self.config.width, self.output.support()), Model::domain)
    }
}

impl<T: Real> EstimatedDensity<T> for SemiSupervised<T> {
    fn estimate(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<Likelihood> {
        let samples = (effort.samples.unwrap_or(DEFAULT_SAMPLES), effort.seed);
        let weigh = |_: &(), x: &Var<T>, context: &mut Context<T>| {
            let copies = x.repeat_rows(context.rows() / x.rows());
            let (seen, log_weight) = self.observe(&copies, context);
            log_weight() + self.class_bounds(&seen, context).0.log_sum_exp(1)
        };
        self.domain().importance_bound(data, samples, |_, _| (), weigh)
    }
}

impl<T: Real> Sample<T> for SemiSupervised<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        self.draw_with(!self.config.sample_means, context)
    }
}

impl<T: Real> SampleClass<T> for SemiSupervised<T> {
    fn drawn_classes(&self) -> usize {
        self.config.classes
    }
}

impl<T: Real> Classify<T> for SemiSupervised<T> {
    fn classes(&self) -> usize {
        self.config.classes
    }

    /// ln E q(y | a, x), over some draws that the row's content fixes.
    fn log_posterior(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let draws = if self.q_a.is_some() || self.first.is_some() { CLASSIFIER_DRAWS } else { 1 };
        let mut context = context.clone();
        context.key_by_content(0, x);
        let context = &mut context.repeated(draws);
        let seen =
            self.output.as_input(&self.read(&self.observe(&x.repeat_rows(draws), context).0));
        let each = self.infer_class(&seen, context).log_q_y;
        each.reshape([x.rows(), draws, self.categories()]).log_sum_exp(1) - (draws as f64).ln()
    }
}

impl<T: Real> Encode<T> for SemiSupervised<T> {
    fn encode_batch(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let y = self.log_posterior(x, context).exp();
        let seen = self.first.iter().fold(x.clone(), |x, first| first.encode_batch(&x, context));
        let [read, seen] = [self.read(&seen), seen].map(|rows| self.output.as_input(&rows));
        let a = self.q_a.as_ref().map_or(Var::zeros([x.rows(), 0]), |q_a| {
            DiagonalNormal::from_halves(&q_a.apply(&[&read])).mean
        });
        let z = DiagonalNormal::from_halves(&self.q_z.apply(&[&seen, &a, &y])).mean;
        Var::concat(&[&z, &y.slice(1, 0..self.config.classes)], 1)
    }
}

impl<T: Real> Decode<T> for SemiSupervised<T> {
    fn code_width(&self) -> usize {
        self.config.latents + self.config.classes
    }

    fn decode_batch(&self, codes: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (z, y) = codes.split_columns(self.config.latents);
        let y = if self.config.classes > 0 { y } else { Var::full([z.rows(), 1], 1.0) };
        let seen = self.output.mean(&self.generate(&y, &z, |p_a| p_a.mean));
        self.first.iter().fold(seen, |code, first| first.decode_batch(&code, context))
    }
}

impl<T: Real> Trainable<T> for SemiSupervised<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        if let Some(first) = self.first.as_mut().filter(|_| step.stage() == 0) {
            return first.step(step);
        }
        if self.config.classes > 0 {
            step.add_labelled_rows(self.config.labelled_share)?;
        }
        let (phase, number) = (Phase::new("loss"), step.number());
        let phase = if self.regulariser.couples_rows() { phase } else { phase.independent_rows(1) };
        let loss = |model: &Self, x: &Var<T>, own: &mut _| model.training_loss(x, number, own);
        step.minimise(phase, self, |all| all, loss)
    }

    /// The bound, α times the classification loss of any labelled rows, and the anchor's loss.
    ///
    /// Where the decoder has little use for the class, the bound is best while the classifier knows nothing. So it counts only by
    /// `guidance`, and the rest is the bound that sums over the classes without the classifier.
    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        let SemiSupervisedConfig { alpha, guidance, .. } = self.config;
        let weights = Var::from_fn([3], |part| if part == 2 { alpha } else { guidance });
        self.domain().mean_over(data, self.batch_rows(), seed, |x, context| {
            let (seen, log_weight) = self.observe(x, context);
            let shared = self.infer_shared(&seen, context);
            let mut loss = (self.objective_of(&shared, context) * &weights).sum_each_row();
            if guidance < 1.0 {
                loss = loss - self.class_bounds(&seen, context).0.log_sum_exp(1) * (1.0 - guidance);
            }
            loss - log_weight() + self.anchor_loss(x, &shared)
        })
    }

    fn validation_name(&self) -> &'static str {
        "bound"
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new().warmup(100).validate_every(500).few_labels(FEW_LABELS)
    }

    /// A decoder with scales starts at each feature's marginal, as a [`Vae`]'s does.
    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        data.check_labels(self.config.classes)?;
        self.regulariser.prepare(self.domain(), data, seed)?;
        if let Some(first) = &mut self.first {
            return first.prepare(data, seed);
        }
        if self.initialised.set() && self.output.locations() > 0 {
            self.p_x.output_bias().0 = self.output.marginals(self.domain(), data, seed)?;
        }
        Ok(())
    }

    fn pretraining(&self) -> Vec<u64> {
        self.first.iter().map(|_| self.config.pretrain).collect()
    }

    fn diagnose(&self, data: &dyn Dataset<T>) -> Result<Diagnosis> {
        let diagnosis = of_bound(self, data, |x, context| {
            self.objective(&self.observe(x, context).0, context)
        })?;
        with_active_units(diagnosis, self, data, "more `kl_warmup`", |x, context| {
            self.encode_batch(x, context)
        })
    }
}
