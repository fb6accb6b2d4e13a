//! The settings of an AAE, and the networks that they describe.

use dgm_core::nn::{Contracting, Expanding, Mlp, Tower};
use dgm_core::{Activation, Config, Error, Init, Layout, Real, Result, Support, settings};
use serde::{Deserialize, Serialize};

use super::prior::Regions;
use super::{Aae, AaePrior, Autoencoder, Critics};
use crate::check_plain_reals;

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
        critic_hidden: Vec<usize> = vec![128, 128],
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
        /// The weight of keeping a row's class or cluster the same in the worst direction nearby; 0 for none.
        smoothing: f64 = 0.0,
        /// How far nearby is, as a Euclidean distance between rows.
        radius: f64 = 1.0,
        /// In `embedding`, heads nearer each other than this are pushed apart.
        margin: f64 = 8.0,
    }
}

impl AaeConfig {
    /// Whether the encoder gives a class.
    pub(super) fn infers_class(&self) -> bool {
        matches!(self.mode, AaeMode::SemiSupervised | AaeMode::Clustering | AaeMode::Embedding)
    }

    pub(super) fn is_clustering(&self) -> bool {
        self.mode == AaeMode::Clustering || (self.mode == AaeMode::Embedding && self.classes == 0)
    }

    /// The classes of the labels that training uses.
    pub(super) fn taught(&self) -> usize {
        if self.mode == AaeMode::Plain || self.is_clustering() { 0 } else { self.classes }
    }

    /// The classes or clusters that reach the decoder.
    pub(super) fn slots(&self) -> usize {
        match self.mode {
            AaeMode::Plain | AaeMode::LabelRegularised => 0,
            _ if self.is_clustering() => self.clusters,
            _ => self.classes,
        }
    }

    pub(super) fn code_width(&self) -> usize {
        self.latents + if self.mode == AaeMode::Embedding { 0 } else { self.slots() }
    }

    fn check(&self) -> Result<()> {
        check_plain_reals(self.layout, self.support)?;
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
            ("smoothing", self.smoothing),
            ("radius", self.radius),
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
            Mlp::new(inputs, &self.critic_hidden, 1, Activation::LeakyRelu, init)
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
