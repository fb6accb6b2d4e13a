//! Makhzani, Shlens, Jaitly, Goodfellow and Frey, "Adversarial autoencoders" (2015).

mod learning;
mod prior;

use dgm_core::dist::DiagonalNormal;
use dgm_core::nn::{Contracting, Expanding, Mlp, Tower};
use dgm_core::{
    Activation, Classify, Config, Context, Decode, Domain, Encode, Error, Init, Layout, Model,
    Network, Param, Persist, Real, Result, Sample, SampleClass, Support, Var, module, settings,
};
use serde::{Deserialize, Serialize};

pub use prior::AaePrior;
use prior::Regions;

/// What an [`Aae`] does with classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AaeMode {
    /// Nothing.
    Plain,
    /// The critic sees each code's label, or an extra slot if it has none, and so each class is matched to
    /// its own region of the prior.
    LabelRegularised,
    /// The decoder is given the label, so the code is left with the style.
    Supervised,
    /// The encoder gives a class as well as a style. A second critic makes the classes one-hot and equally
    /// common, and labelled rows teach which is which.
    SemiSupervised,
    /// The same with no labels, so that the classes are clusters.
    Clustering,
    /// The code is a learned head for the class or cluster, plus the style. It makes maps in two dimensions.
    Embedding,
}

/// How an [`Aae`] draws a row's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AaePosterior {
    /// It is a function of the row.
    Deterministic,
    /// From a Gaussian whose mean and variance are.
    Gaussian,
    /// It is a function of the row and of noise, and so may have any distribution.
    Universal,
}

settings! {
    /// The settings of an [`Aae`].
    pub struct AaeConfig(
        /// The rows: a width, or an image's shape.
        layout: Layout,
        /// `Unit` or `Real`.
        support: Support,
        /// Classes of the labels; 0 if there are none.
        classes: usize,
    ) {
        /// `plain`, `label-regularised`, `supervised`, `semi-supervised`, `clustering` or `embedding`.
        mode: AaeMode = AaeMode::Plain,
        /// Dimensions of the code, or of its style.
        latents: usize = 8,
        /// `deterministic`, `gaussian` or `universal`.
        posterior: AaePosterior = AaePosterior::Deterministic,
        /// `gaussian`, `mixture` or `swiss-roll`.
        prior: AaePrior = AaePrior::Gaussian,
        /// How many clusters `clustering` finds, and `embedding` with no labels.
        clusters: usize = 16,
        /// For images, the channels of each convolution of the encoder, which halves them; `[]` for none.
        channels: Vec<usize> = Vec::new(),
        /// Units in each dense hidden layer of the encoder; the decoder mirrors it all.
        hidden: Vec<usize> = vec![512, 256],
        /// Units in each hidden layer of each critic.
        critic: Vec<usize> = vec![128, 128],
        /// `relu`, `leaky-relu`, `elu`, `softplus`, `tanh` or `sigmoid`.
        activation: Activation = Activation::Relu,
        /// The critics' learning rate, as a multiple of the autoencoder's.
        critic_rate: f64 = 1.0,
        /// The weight of fooling the critic of codes, beside a row's reconstruction loss.
        adversarial: f64 = 10.0,
        /// The weight of fooling the critic of classes.
        categorical: f64 = 10.0,
        /// The weight of a labelled row's classification loss.
        alpha: f64 = 50.0,
        /// In training, the encoder sees the row with Gaussian noise of this size.
        noise: f64 = 0.0,
        /// In `embedding`, heads nearer each other than this are pushed apart.
        margin: f64 = 8.0,
    }
}

/// An autoencoder whose codes, taken together, a critic cannot tell from draws of a prior. That matches the
/// aggregated posterior to the prior, so decoding draws of the prior gives new rows. It has no likelihood.
///
/// A code is the style and then, if the decoder reads a class, the class probabilities. In `embedding` it is
/// the point on the map.
pub struct Aae<T: Real = f32> {
    config: AaeConfig,
    has_own_prior: bool,
    autoencoder: Autoencoder<T>,
    critics: Critics<T>,
    prior: Box<dyn Sample<T>>,
}
module!(Aae { autoencoder: "", critics: "critic", prior: "prior" });

struct Autoencoder<T: Real> {
    encoder: Contracting<T>,
    decoder: Expanding<T>,
    /// `[slots, latents]`, in units of half the margin.
    heads: Option<Param<T>>,
}
module!(Autoencoder { encoder: "encoder", decoder: "decoder", heads: "heads" });

struct Critics<T: Real> {
    of_styles: Mlp<T>,
    of_classes: Option<Mlp<T>>,
}
module!(Critics { of_styles: "styles", of_classes: "classes" });

impl AaeConfig {
    /// Whether the encoder gives a class.
    fn infers_class(&self) -> bool {
        matches!(self.mode, AaeMode::SemiSupervised | AaeMode::Clustering | AaeMode::Embedding)
    }

    fn is_clustering(&self) -> bool {
        self.mode == AaeMode::Clustering || (self.mode == AaeMode::Embedding && self.classes == 0)
    }

    /// The classes of the labels that training uses.
    fn taught(&self) -> usize {
        if self.mode == AaeMode::Plain || self.is_clustering() { 0 } else { self.classes }
    }

    /// The classes or clusters that reach the decoder.
    fn slots(&self) -> usize {
        match self.mode {
            AaeMode::Plain | AaeMode::LabelRegularised => 0,
            _ if self.is_clustering() => self.clusters,
            _ => self.classes,
        }
    }

    fn code_width(&self) -> usize {
        self.latents + if self.mode == AaeMode::Embedding { 0 } else { self.slots() }
    }

    fn check(&self) -> Result<()> {
        Error::require(
            !self.support.is_discrete(),
            "support",
            self.support,
            "real numbers, or numbers from 0 to 1",
        )?;
        Error::require(self.layout.conditions == 0, "conditions", self.layout.conditions, 0)?;
        for (name, count) in [
            ("latents", self.latents),
            ("clusters", self.clusters),
            ("classes", self.classes.max(1)),
        ] {
            Error::require_count(name, count)?;
        }
        let needs_labels = self.mode != AaeMode::Plain && !self.is_clustering();
        Error::require(
            self.classes > 0 || !needs_labels,
            "mode",
            "one that needs labels",
            "`plain`, `clustering` or `embedding` when there are none",
        )?;
        let needs_plane =
            self.prior != AaePrior::Gaussian || self.mode == AaeMode::LabelRegularised;
        Error::require(
            self.latents >= 2 || !needs_plane,
            "latents",
            self.latents,
            "at least 2 for this `prior` and `mode`",
        )?;
        let weights = [
            ("adversarial", self.adversarial),
            ("categorical", self.categorical),
            ("alpha", self.alpha),
            ("noise", self.noise),
        ];
        weights
            .into_iter()
            .try_for_each(|(name, weight)| Error::require_not_negative(name, weight))?;
        Error::require_positive("critic_rate", self.critic_rate)?;
        Error::require_positive("margin", self.margin)
    }
}

impl Config for AaeConfig {
    type Model<T: Real> = Aae<T>;
    const NAME: &str = "aae";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Aae<T>> {
        self.check()?;
        let (latents, inferred) =
            (self.latents, if self.infers_class() { self.slots() } else { 0 });
        let tower = Tower {
            layout: self.layout,
            channels: &self.channels,
            hidden: &self.hidden,
            activation: self.activation,
        };
        // The universal posterior's noise reaches the encoder as a condition would.
        let (noise, statistics) = match self.posterior {
            AaePosterior::Deterministic => (0, latents),
            AaePosterior::Gaussian => (0, 2 * latents),
            AaePosterior::Universal => (latents, latents),
        };
        let autoencoder = Autoencoder {
            encoder: Contracting::new(
                Tower { layout: self.layout.given(noise), ..tower },
                inferred + statistics,
                init,
            )?,
            decoder: Expanding::new(tower, self.code_width(), 1, init)?,
            heads: (self.mode == AaeMode::Embedding)
                .then(|| init.uniform([inferred, latents], 1.0))
                .transpose()?,
        };
        let (is_regularised, mut critic) = (self.mode == AaeMode::LabelRegularised, |inputs| {
            Mlp::new(inputs, &self.critic, 1, Activation::LeakyRelu, init)
        });
        let critics = Critics {
            of_styles: critic(
                latents + if is_regularised { self.classes + 1 } else { self.slots() },
            )?,
            of_classes: (inferred > 0).then(|| critic(inferred)).transpose()?,
        };
        let prior = Box::new(Regions {
            shape: self.prior,
            width: latents,
            regions: if is_regularised { self.classes } else { 10 },
        });
        Ok(Aae { config: self.clone(), has_own_prior: false, autoencoder, critics, prior })
    }
}

/// What the encoder makes of some rows.
struct Inferred<T: Real> {
    style: Var<T>,
    /// ln q(y | x), if the encoder gives a class.
    log_class: Option<Var<T>>,
    /// The class that the decoder reads; it may have no columns.
    class: Var<T>,
}

impl<T: Real> Aae<T> {
    /// The same model, matched to the draws of `prior`. In `label-regularised` those should follow the
    /// context's labels.
    pub fn with_prior(self, prior: impl Sample<T> + 'static) -> Result<Self> {
        let (expected, found) = (self.config.latents, prior.domain().width);
        if found != expected {
            return Err(Error::Width { expected, found });
        }
        Ok(Self { has_own_prior: true, prior: Box::new(prior), ..self })
    }

    /// With `noisy`, the style is a draw from the posterior; otherwise it has no noise.
    fn infer(&self, x: &Var<T>, noisy: bool, context: &mut Context<T>) -> Inferred<T> {
        let (config, own) = (&self.config, &mut context.repeated(1));
        let x = if context.is_training() && config.noise > 0.0 {
            x + context.normal(x.columns()) * config.noise
        } else {
            x.clone()
        };
        let noise = context.normal(config.latents) * f64::from(noisy);
        own.set_condition((config.posterior == AaePosterior::Universal).then(|| noise.clone()));
        let (logits, mut style) = self
            .autoencoder
            .encoder
            .forward(&x, own)
            .split_columns(if config.infers_class() { config.slots() } else { 0 });
        if config.posterior == AaePosterior::Gaussian {
            let posterior = DiagonalNormal::from_halves(&style);
            style = posterior.mean + posterior.log_std.exp() * noise;
        }
        let log_class = config.infers_class().then(|| logits.log_softmax(1));
        Inferred {
            style,
            class: log_class
                .as_ref()
                .map_or_else(|| context.one_hot_labels(config.slots()), Var::exp),
            log_class,
        }
    }

    fn heads(&self) -> Option<Var<T>> {
        self.autoencoder.heads.as_ref().map(|heads| &**heads * (0.5 * self.config.margin))
    }

    fn join(&self, style: &Var<T>, class: &Var<T>) -> Var<T> {
        self.heads()
            .map_or_else(|| Var::concat(&[style, class], 1), |heads| class.matmul(&heads) + style)
    }

    /// Styles from the prior. Only in `label-regularised` do they follow the labels.
    fn draw_styles(&self, context: &mut Context<T>) -> Var<T> {
        let own = &mut context.repeated(1);
        if self.config.mode != AaeMode::LabelRegularised {
            own.set_labels(|_| None);
        }
        self.prior.draw(own).detach()
    }
}

impl<T: Real> Model<T> for Aae<T> {
    fn domain(&self) -> Domain {
        self.config.layout.domain(self.config.support)
    }
}

impl<T: Real> Encode<T> for Aae<T> {
    fn code(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let Inferred { style, class, .. } = self.infer(x, false, context);
        self.join(&style, &class)
    }
}

impl<T: Real> Decode<T> for Aae<T> {
    fn code_width(&self) -> usize {
        self.config.code_width()
    }

    fn expand(&self, codes: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let outputs = self.autoencoder.decoder.forward(codes, context);
        if self.config.support == Support::Unit { outputs.sigmoid() } else { outputs }
    }
}

impl<T: Real> Sample<T> for Aae<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let codes =
            self.join(&self.draw_styles(context), &context.labels_or_draws(self.config.slots()));
        self.expand(&codes, context)
    }
}

impl<T: Real> SampleClass<T> for Aae<T> {
    fn drawn_classes(&self) -> usize {
        self.config.slots().max(self.config.taught())
    }
}

impl<T: Real> Classify<T> for Aae<T> {
    fn classes(&self) -> usize {
        if self.config.infers_class() { self.config.slots() } else { 0 }
    }

    fn log_posterior(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.infer(x, false, context).log_class.expect("a mode that infers classes")
    }

    fn is_clustering(&self) -> bool {
        self.config.is_clustering()
    }
}

impl<T: Real> Persist<T> for Aae<T> {
    type Config = AaeConfig;

    fn config(&self) -> Option<&AaeConfig> {
        (!self.has_own_prior).then_some(&self.config)
    }
}
