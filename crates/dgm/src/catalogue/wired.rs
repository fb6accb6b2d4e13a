//! Composite models, which span families.
//!
//! `dgm-latent` knows nothing of flows or PixelCNNs, and takes them through the core's traits. [`Wired`] hands
//! them in, and the model still saves to one file.
//!
//! ```
//! use dgm::core::ModelFile;
//! use dgm::latent::{Posterior, VaeConfig};
//! use dgm::{prelude::*, wired::Wired};
//!
//! let config = VaeConfig::new(8, Support::BINARY).latents(vec![3]).posterior(Posterior::Iaf);
//! let vae = Wired(config).build(&mut Rng::seeded(7))?;
//!
//! let bytes = vae.to_file()?.to_bytes()?;
//! let loaded = ModelFile::<f32>::from_bytes(&bytes)?.build::<Wired<VaeConfig>>()?;
//! assert_eq!(loaded.parameter_count(), vae.parameter_count());
//! # Ok::<(), dgm::core::Error>(())
//! ```

use dgm_ar::PixelCnnConfig;
use dgm_core::dist::OutputKind;
use dgm_core::{
    Activation, Bijection, Config, Distribution, ImageShape, Init, Layout, Real, Result, Settings,
    Support,
};
use dgm_flow::{Autoregressive, Chain, Gated, Permutation, Planar};
use dgm_latent::{Posterior, Vae, VaeConfig, VqVae, VqVae2, VqVae2Config, VqVaeConfig};
use serde::{Deserialize, Serialize};

/// A composite model's config: `C`, able to build the parts that it needs from other families. Its files are those of `C`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
#[doc(alias = "composite")]
pub struct Wired<C>(pub C);

impl<C: Settings> Settings for Wired<C> {
    const HELP: &[(&str, &str)] = C::HELP;

    fn check(&self) -> Result<()> {
        self.0.check()
    }
}

impl Config for Wired<VaeConfig> {
    type Model<T: Real> = Vae<T>;
    const NAME: &str = VaeConfig::NAME;

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Vae<T>> {
        let flow = |codes: Layout, init: &mut Init| -> Result<Box<dyn Bijection<T>>> {
            let (mut chain, hidden) = (Chain::new(), [(4 * codes.width).max(64)]);
            for _ in 0..self.0.flow_layers {
                chain = match self.0.posterior {
                    Posterior::Planar => chain.then(Planar::new(codes, init)?),
                    _ => chain
                        .then(Autoregressive::new(codes, Gated, &hidden, Activation::Elu, init)?)
                        .then(Permutation::reversed(codes.width)),
                };
            }
            Ok(Box::new(chain))
        };
        self.0.assemble_with(&flow, init)
    }
}

impl Config for Wired<VqVaeConfig> {
    type Model<T: Real> = VqVae<T>;
    const NAME: &str = VqVaeConfig::NAME;

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<VqVae<T>> {
        let prior =
            |grid: ImageShape, codes: usize, init: &mut Init| -> Result<Box<dyn Distribution<T>>> {
                let config = code_prior(grid, codes).channels((2 * codes).min(48));
                Ok(Box::new(config.dilations(vec![1, 2, 1]).build_with(init)?))
            };
        self.0.assemble_with(&prior, init)
    }
}

impl Config for Wired<VqVae2Config> {
    type Model<T: Real> = VqVae2<T>;
    const NAME: &str = VqVae2Config::NAME;

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<VqVae2<T>> {
        let prior = |grid: ImageShape,
                     codes: usize,
                     given: usize,
                     init: &mut Init|
         -> Result<Box<dyn Distribution<T>>> {
            let config = code_prior(grid, codes).guided_by(given).channels((2 * codes).min(64));
            Ok(Box::new(
                config
                    .dilations(vec![1, 2, 1])
                    .head(vec![(2 * codes).min(128)])
                    .build_with(init)?,
            ))
        };
        self.0.assemble_with(&prior, init)
    }
}

/// A PixelCNN over a `grid` of codes, which have no order.
fn code_prior(grid: ImageShape, codes: usize) -> PixelCnnConfig {
    PixelCnnConfig::new(grid, Support::Levels(codes)).output(OutputKind::Categorical).embedding(8)
}
