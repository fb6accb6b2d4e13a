//! The settings of the VAE, and the networks that they describe.

use dgm_core::dist::{Output, OutputKind};
use dgm_core::nn::{Contracting, Expanding, Mlp, Tower};
use dgm_core::{
    Activation, Bijection, Config, Error, Init, Layout, Real, Result, Support, settings,
};
use serde::{Deserialize, Serialize};

use super::inference::Categories;
use super::prior::GaussianMixture;
use super::{Objective, Vae};

/// The family of q(z | x).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Posterior {
    /// A Gaussian with independent units.
    Gaussian,
    /// That, through planar layers (Rezende and Mohamed, 2015).
    Planar,
    /// That, through a gated inverse autoregressive flow (Kingma and others, 2016).
    Iaf,
}

settings! {
    /// The settings of a [`Vae`].
    pub struct VaeConfig(
        /// The rows: a width, an image's shape, or either with conditions.
        layout: Layout,
        /// What a cell may hold.
        support: Support,
    ) {
        /// Units in each stochastic layer, from the data up.
        latents: Vec<usize> = vec![50],
        /// For images, the channels of each convolution of the encoder, which halves them; `[]` for none.
        channels: Vec<usize> = Vec::new(),
        /// Units in each dense hidden layer of the encoder; the decoder mirrors it all.
        hidden: Vec<usize> = vec![200, 200],
        /// Units in each hidden layer between two stochastic layers.
        between: Vec<usize> = vec![100],
        /// `relu`, `leaky-relu`, `elu`, `softplus`, `tanh` or `sigmoid`.
        activation: Activation = Activation::Elu,
        /// For cells that are not binary: `mixture`, or `categorical` for a probability per level.
        output: OutputKind = OutputKind::Mixture,
        /// Components of each mixture.
        components: usize = 1,
        /// Whether a sample is the decoder's mean, without the independent noise of each cell, as is usual for images.
        sample_means: bool = false,
        /// Above 1, the prior of a Gaussian top layer is a learned mixture of this many Gaussians.
        prior_components: usize = 1,
        /// Whether several layers are inferred from the top down, as in the ladder VAE.
        ladder: bool = false,
        /// `gaussian`, or for one layer `planar` or `iaf`.
        posterior: Posterior = Posterior::Gaussian,
        /// Layers of a `planar` or `iaf` posterior.
        flow_layers: usize = 2,
        /// Features of the row that those layers see.
        flow_features: usize = 64,
        /// If above 0, each latent unit is one of this many categories, trained by Gumbel-softmax.
        categories: usize = 0,
        /// The temperature of that relaxation.
        temperature: f64 = 0.7,
        /// Importance samples for each row of a step; above 1, it is an IWAE.
        k: usize = 1,
        /// Whether an IWAE of one Gaussian layer uses the doubly reparameterised gradient.
        dreg: bool = true,
        /// The weight of the KL in training.
        beta: f64 = 1.0,
        /// Steps over which that weight first rises from zero.
        kl_warmup: u64 = 0,
        /// Each unit's mean KL costs nothing up to this many nats.
        free_bits: f64 = 0.0,
        /// The weight of the MMD between a batch's codes and the prior, as in InfoVAE.
        mmd: f64 = 0.0,
    }
}

/// Makes a posterior's flow, for codes of this width and as many features as it has conditions.
type FlowBuilder<'a, T> = &'a dyn Fn(Layout, &mut Init) -> Result<Box<dyn Bijection<T>>>;

impl VaeConfig {
    /// Like [`assemble`](Config::assemble), with `flow` to build a posterior that is not Gaussian. This
    /// crate has no flows of its own; `dgm::wired::Wired` hands in those of `dgm-flow`.
    pub fn assemble_with<T: Real>(&self, flow: FlowBuilder<T>, init: &mut Init) -> Result<Vae<T>> {
        self.check()?;
        let (output, first) =
            (Output::new(self.support, self.output, self.components)?, self.latents[0]);
        let tower = Tower {
            layout: self.layout,
            channels: &self.channels,
            hidden: &self.hidden,
            activation: self.activation,
        };
        let features = if self.posterior == Posterior::Gaussian { 0 } else { self.flow_features };
        let (statistics, code) = if self.categories > 0 {
            (first * self.categories, first * self.categories)
        } else {
            (2 * first, first)
        };
        let (encoder, decoder) = (
            Contracting::new(tower, statistics + features, init)?,
            Expanding::new(tower, code, output.parameters(), init)?,
        );
        let mut vae = Vae::from_parts(self.layout, first, encoder, decoder, output);
        for pair in self.latents.windows(2) {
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
        vae.categories = (self.categories > 0)
            .then_some(Categories { count: self.categories, temperature: self.temperature });
        let Self { k, dreg, beta, kl_warmup, free_bits, mmd, .. } = *self;
        let vae = vae.with_ladder(self.ladder).with_objective(Objective {
            k,
            dreg,
            beta,
            kl_warmup,
            free_bits,
            mmd,
        })?;
        Ok(Vae {
            config: Some(self.clone()),
            sample_means: self.sample_means,
            passes: if self.channels.is_empty() { 1 } else { 4 },
            ..vae
        })
    }

    fn check(&self) -> Result<()> {
        let layers = format_args!("{:?}", self.latents);
        Error::require(
            (1..=64).contains(&self.latents.len()),
            "latents",
            layers,
            "a list of 1 to 64 sizes",
        )?;
        self.latents.iter().try_for_each(|&units| Error::require_count("latents", units))?;
        Error::require(
            self.categories != 1 && self.categories <= 1 << 16,
            "categories",
            self.categories,
            "0, or from 2 to 65536",
        )?;
        Error::require_count("prior_components", self.prior_components)?;
        Error::require_positive("temperature", self.temperature)?;
        Error::require(
            (1..=1024).contains(&self.flow_layers),
            "flow_layers",
            self.flow_layers,
            "from 1 to 1024",
        )?;
        Error::require_count("flow_features", self.flow_features)?;
        let is_gaussian = self.posterior == Posterior::Gaussian;
        Error::require(
            self.latents.len() == 1 || (is_gaussian && self.categories == 0),
            "latents",
            layers,
            "one size, with categories or a flow posterior",
        )?;
        Error::require(
            is_gaussian || self.categories == 0,
            "categories",
            self.categories,
            "0 with a flow posterior",
        )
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
