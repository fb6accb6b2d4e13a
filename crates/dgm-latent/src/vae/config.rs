//! The settings of the VAE, and the networks that they describe.

use dgm_core::dist::{Output, OutputKind};
use dgm_core::nn::{Decoder, Encoder, Mlp, Tower};
use dgm_core::range::{COUNT, Each, Range};
use dgm_core::{
    Activation, Bijection, Config, Error, Init, Layout, Real, Result, Settings, Support, settings,
};
use serde::{Deserialize, Serialize};

use super::inference::Categories;
use super::prior::GaussianMixture;
use super::refiner::Refiner;
use super::{Objective, Vae};

/// The family of q(z | x).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Posterior {
    /// A Gaussian with independent units.
    Gaussian,
    /// A Gaussian through planar layers (Rezende and Mohamed, 2015).
    Planar,
    /// A Gaussian through a gated inverse autoregressive flow (Kingma and others, 2016).
    Iaf,
}

settings! {
    /// The settings of a [`Vae`].
    pub struct VaeConfig(
        /// The rows: a width, an image's shape, or either with conditions.
        layout: Layout,
        /// The values that a feature may take.
        support: Support,
    ) {
        /// Units in each stochastic layer, from the data up.
        latents: Vec<usize> = vec![50] => List(1..=64, COUNT),
        /// For images, the channels of each convolution of the encoder, which halves them; `[]` for none.
        channels: Vec<usize> = Vec::new() => Each(COUNT),
        /// Units in each dense hidden layer of the encoder; the decoder mirrors the whole encoder.
        hidden: Vec<usize> = vec![200, 200] => Each(COUNT),
        /// Units in each hidden layer between two stochastic layers.
        between: Vec<usize> = vec![100],
        /// The hidden activation: `relu`, `leaky-relu`, `elu`, `silu`, `gelu`, `softplus`, `tanh` or `sigmoid`.
        activation: Activation = Activation::Elu,
        /// The output distribution of features that are not binary: `mixture`, or `categorical` for a probability per level.
        output: OutputKind = OutputKind::Mixture,
        /// Components of each feature's output mixture.
        components: usize = 1 => COUNT,
        /// Whether a sample is the decoder's mean, without the independent noise of each feature, as is usual for images.
        sample_means: bool = false,
        /// For photographs, the channels of a refiner, which adds detail to the decoder's mean from coarse to fine, and is scored in place of the output distribution; 0 for none.
        refiner: usize = 0 => COUNT_OR_ZERO,
        /// Above 1, the prior of a Gaussian top layer is a learned mixture of this many Gaussians.
        prior_components: usize = 1 => COUNT,
        /// Whether several layers are inferred from the top down, as in the ladder VAE.
        ladder: bool = false,
        /// The approximate posterior: `gaussian`, or for one stochastic layer `planar` or `iaf`.
        posterior: Posterior = Posterior::Gaussian,
        /// Layers of a `planar` or `iaf` posterior.
        flow_layers: usize = 2 => 1..=1024,
        /// Outputs of the encoder that condition a `planar` or `iaf` posterior.
        flow_features: usize = 64 => COUNT,
        /// If above 0, each latent unit is one of this many categories, trained by Gumbel-softmax.
        categories: usize = 0 => Where::<usize>(|count| *count != 1 && *count <= 1 << 16, "0, or from 2 to 65536"),
        /// The temperature of the Gumbel-softmax relaxation of `categories`.
        temperature: f64 = 0.7 => POSITIVE,
    } with {
        /// The training loss.
        objective: Objective { k: usize, dreg: bool, beta: f64, kl_warmup: u64, free_bits: f64, mmd: f64 },
    }
}

/// Makes a posterior's flow, for codes of this width and as many features as it has conditions.
type FlowBuilder<'a, T> = &'a dyn Fn(Layout, &mut Init) -> Result<Box<dyn Bijection<T>>>;

impl VaeConfig {
    /// Like [`assemble`](Config::assemble), with `flow` to build a posterior that is not Gaussian. This
    /// crate has no flows of its own; the `dgm` crate hands in those of `dgm-flow`.
    pub fn assemble_with<T: Real>(&self, flow: FlowBuilder<T>, init: &mut Init) -> Result<Vae<T>> {
        self.check()?;
        self.check_posterior()?;
        let (output, first) =
            (Output::new(self.support, self.output, self.components)?, self.latents[0]);
        let Self { layout, activation, .. } = *self;
        let tower = Tower { layout, channels: &self.channels, hidden: &self.hidden, activation };
        let features = if self.posterior == Posterior::Gaussian { 0 } else { self.flow_features };
        let (statistics, code) = if self.categories > 0 {
            (first * self.categories, first * self.categories)
        } else {
            (2 * first, first)
        };
        let encoder = Encoder::new(tower, statistics + features, init)?;
        let decoder = Decoder::new(tower, code, output.parameters(), init)?;
        let mut vae = Vae::from_parts(self.layout, first, encoder, decoder, output);
        for pair in self.latents.windows(2) {
            Each(COUNT).check("between", &self.between)?;
            let mut between =
                |from, to| Mlp::new(from, &self.between, 2 * to, self.activation, init);
            vae = vae.with_layer(pair[1], between(pair[0], pair[1])?, between(pair[1], pair[0])?);
        }
        if features > 0 {
            vae.flow = Some(flow(Layout::rows(first).given(features), init)?);
        }
        if self.prior_components > 1 && self.categories == 0 {
            let top = self.latents[self.latents.len() - 1];
            vae = vae.with_prior(GaussianMixture::new(self.prior_components, top, init)?);
        }
        if self.refiner > 0 {
            vae.refiner = Some(Refiner::new(layout, output, self.refiner, init)?);
        }
        vae.categories = (self.categories > 0)
            .then_some(Categories { count: self.categories, temperature: self.temperature });
        let vae = vae.with_ladder(self.ladder).with_objective(self.objective)?;
        Ok(Vae {
            config: Some(self.clone()),
            sample_means: self.sample_means,
            passes: if self.channels.is_empty() { 1 } else { 4 },
            ..vae
        })
    }

    fn check_posterior(&self) -> Result<()> {
        let (is_gaussian, categories) = (self.posterior == Posterior::Gaussian, self.categories);
        let fits = self.latents.len() == 1 || (is_gaussian && categories == 0);
        let expected = "one size, with categories or a flow posterior";
        Error::require(fits, "latents", format_args!("{:?}", self.latents), expected)?;
        let expected = "0 with a flow posterior";
        Error::require(is_gaussian || categories == 0, "categories", categories, expected)
    }
}

impl Config for VaeConfig {
    type Model<T: Real> = Vae<T>;
    const NAME: &str = "vae";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Vae<T>> {
        let advice = "a `planar` or `iaf` posterior needs `dgm-flow`; build or load this model through the `dgm` crate";
        self.assemble_with(&|_, _| Err(Error::Unsupported(advice.into())), init)
    }
}
