//! The settings of an AAE, and the networks that they describe.

use dgm_core::nn::{Decoder, Encoder, Mlp, Tower};
use dgm_core::{Activation, Config, Error, Init, Layout, Real, Result, Support, settings};
use serde::{Deserialize, Serialize};

use super::prior::Regions;
use super::{Aae, AaePrior, Autoencoder, Discriminators};
use crate::REAL_OR_UNIT;
use crate::regulariser::{Regularisation, Regulariser};

/// What an [`Aae`] does with classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AaeMode {
    /// Classes play no part.
    Plain,
    /// The discriminator sees each code's label, or an extra category if it has none, and so each class is matched to
    /// its own region of the prior.
    LabelRegularised,
    /// The decoder is given the label, so the code is left with the style.
    Supervised,
    /// The encoder gives a class as well as a style. A second discriminator makes the classes one-hot and equally
    /// common, and labelled rows teach which is which.
    SemiSupervised,
    /// The encoder gives a cluster as well as a style, and learns it with no labels.
    Clustering,
    /// The code is a learned head for the class or cluster, plus the style. It makes maps in two dimensions.
    Embedding,
}

/// How an [`Aae`] draws a row's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AaePosterior {
    /// The code is a function of the row.
    Deterministic,
    /// The code is drawn from a Gaussian whose mean and variance are functions of the row.
    Gaussian,
    /// The code is a function of the row and of noise, and so may have any distribution.
    Universal,
}

settings! {
    /// The settings of an [`Aae`].
    pub struct AaeConfig(
        /// The rows: a width, or an image's shape.
        layout: Layout => Unconditional,
        /// The rows' values: `Unit` or `Real`.
        support: Support => REAL_OR_UNIT,
        /// Classes of the labels; 0 if there are none.
        classes: usize => COUNT_OR_ZERO,
    ) {
        /// How classes are used: `plain`, `label-regularised`, `supervised`, `semi-supervised`, `clustering` or `embedding`.
        mode: AaeMode = AaeMode::Plain,
        /// Dimensions of the code or, if it also has a class, of its style.
        latents: usize = 8 => COUNT,
        /// How the encoder draws a code: `deterministic`, `gaussian` or `universal`.
        posterior: AaePosterior = AaePosterior::Deterministic,
        /// The prior that codes are matched to: `gaussian`, `mixture` or `swiss-roll`.
        prior: AaePrior = AaePrior::Gaussian,
        /// How many clusters the mode `clustering` finds, as does `embedding` with no labels.
        clusters: usize = 16 => COUNT,
        /// For images, the channels of each convolution of the encoder, which halves them; `[]` for none.
        channels: Vec<usize> = Vec::new() => Each(COUNT),
        /// Units in each dense hidden layer of the encoder; the decoder mirrors the whole encoder.
        hidden: Vec<usize> = vec![512, 256] => Each(COUNT),
        /// Units in each hidden layer of each discriminator.
        critic_hidden: Vec<usize> = vec![128, 128] => Each(COUNT),
        /// The hidden activation: `relu`, `leaky-relu`, `elu`, `silu`, `gelu`, `softplus`, `tanh` or `sigmoid`.
        activation: Activation = Activation::Relu,
        /// The discriminators' learning rate, as a multiple of the autoencoder's.
        critic_rate: f64 = 1.0 => POSITIVE,
        /// The weight of the adversarial loss on codes, beside a row's reconstruction loss.
        adversarial: f64 = 10.0 => NOT_NEGATIVE,
        /// The weight of the adversarial loss on classes or clusters.
        categorical: f64 = 10.0 => NOT_NEGATIVE,
        /// α, the weight of a labelled row's classification loss.
        alpha: f64 = 50.0 => NOT_NEGATIVE,
        /// The standard deviation of Gaussian noise on the encoder's input in training.
        noise: f64 = 0.0 => NOT_NEGATIVE,
        /// With labels, the weight of what reconstruction teaches the classifier. Where clusters are not the classes, that misleads.
        guidance: f64 = 1.0 => 0.0..=1.0,
        /// In the mode `embedding`, cluster heads nearer each other than this are pushed apart.
        margin: f64 = 8.0 => POSITIVE,
    } with {
        /// The classifier's losses that need no labels.
        regularisation: Regularisation { smoothing: f64, radius: f64, consistency: f64, confidence: f64, anchor: f64, anchor_bins: usize },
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
    pub(super) fn labelled_classes(&self) -> usize {
        if self.mode == AaeMode::Plain || self.is_clustering() { 0 } else { self.classes }
    }

    /// The classes or clusters that reach the decoder.
    pub(super) fn categories(&self) -> usize {
        match self.mode {
            AaeMode::Plain | AaeMode::LabelRegularised => 0,
            _ if self.is_clustering() => self.clusters,
            _ => self.classes,
        }
    }

    pub(super) fn code_width(&self) -> usize {
        self.latents + if self.mode == AaeMode::Embedding { 0 } else { self.categories() }
    }

    fn check_mode(&self) -> Result<()> {
        let needs_labels = self.mode != AaeMode::Plain && !self.is_clustering();
        let expected = "`plain`, `clustering` or `embedding` when there are none";
        let can_run = self.classes > 0 || !needs_labels;
        Error::require(can_run, "mode", "one that needs labels", expected)?;
        let needs_plane =
            self.prior != AaePrior::Gaussian || self.mode == AaeMode::LabelRegularised;
        let expected = "at least 2 for this `prior` and `mode`";
        Error::require(self.latents >= 2 || !needs_plane, "latents", self.latents, expected)
    }
}

impl Config for AaeConfig {
    type Model<T: Real> = Aae<T>;
    const NAME: &str = "aae";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Aae<T>> {
        self.check_mode()?;
        let anchored = if self.infers_class() { self.labelled_classes() } else { 0 };
        let regulariser =
            Regulariser::new(&self.regularisation, self.layout.width, anchored, init)?;
        let (latents, inferred) =
            (self.latents, if self.infers_class() { self.categories() } else { 0 });
        let Self { layout, activation, .. } = *self;
        let tower = Tower { layout, channels: &self.channels, hidden: &self.hidden, activation };
        // The universal posterior's noise reaches the encoder as a condition would.
        let (noise, statistics) = match self.posterior {
            AaePosterior::Deterministic => (0, latents),
            AaePosterior::Gaussian => (0, 2 * latents),
            AaePosterior::Universal => (latents, latents),
        };
        let read = Layout { width: self.regularisation.read_width(layout.width), ..layout };
        let beside_noise = Tower { layout: read.given(noise), ..tower };
        let autoencoder = Autoencoder {
            encoder: Encoder::new(beside_noise, inferred + statistics, init)?,
            decoder: Decoder::new(tower, self.code_width(), 1, init)?,
            heads: (self.mode == AaeMode::Embedding)
                .then(|| init.uniform([inferred, latents], 1.0))
                .transpose()?,
        };
        let (is_regularised, mut critic) = (self.mode == AaeMode::LabelRegularised, |inputs| {
            Mlp::new(inputs, &self.critic_hidden, 1, Activation::LeakyRelu, init)
        });
        let classes = if is_regularised { self.classes + 1 } else { self.categories() };
        let discriminators = Discriminators {
            of_styles: critic(latents + classes)?,
            of_classes: (inferred > 0).then(|| critic(inferred)).transpose()?,
        };
        let regions = if is_regularised { self.classes } else { 10 };
        let prior = Box::new(Regions { shape: self.prior, width: latents, regions });
        Ok(Aae {
            regulariser,
            config: self.clone(),
            has_own_prior: false,
            autoencoder,
            discriminators,
            prior,
        })
    }
}
