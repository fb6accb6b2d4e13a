//! The registry, and the one adversarial model.

use dgm_adversarial::GanConfig;

use super::recipe::Defaults;
use super::{Entry, Facts, Family, as_they_are, autoregressive as ar, can, energy, flows, latent};
use crate::pipeline::Intake;

pub(super) static ENTRIES: &[Entry] = &[
    energy::RBM,
    energy::BOLTZMANN,
    energy::GAUSSIAN_RBM,
    energy::REPLICATED_SOFTMAX,
    energy::CONDITIONAL_RBM,
    energy::DBN,
    energy::DEEP_AUTOENCODER,
    energy::DBM,
    energy::HELMHOLTZ,
    energy::EBM,
    ar::FVSBN,
    ar::NADE,
    ar::RNADE,
    ar::ORDERLESS_NADE,
    ar::NADE_K,
    ar::CONV_NADE,
    ar::MADE,
    ar::PIXELCNN,
    ar::GATED_PIXELCNN,
    ar::ROW_LSTM,
    ar::DIAGONAL_BILSTM,
    ar::WAVENET,
    flows::NICE,
    flows::REALNVP,
    flows::GLOW,
    flows::IRESNET,
    flows::MAF,
    flows::IAF,
    flows::PLANAR,
    flows::RADIAL,
    flows::NSF,
    latent::VAE,
    latent::IWAE,
    latent::BETA_VAE,
    latent::INFO_VAE,
    latent::CVAE,
    latent::GUMBEL_VAE,
    latent::M2,
    latent::M1_M2,
    latent::ADGM,
    latent::SDGM,
    latent::LVAE,
    latent::VQ_VAE,
    latent::AAE,
    WGAN_GP,
];

const WGAN_GP: Entry = Entry {
    name: "wgan-gp",
    family: Family::Adversarial,
    likelihood: None,
    can: can![],
    about: "Wasserstein GAN with a gradient penalty",
    intake: Intake::Stretched,
    recipe: &Defaults { config: wgan_gp, training: as_they_are },
    ..latent::VAE
};

fn wgan_gp(facts: &Facts) -> GanConfig {
    let penalty = if facts.width <= 4 { 0.1 } else { 10.0 };
    let config = GanConfig::new(facts.width, facts.support).latents(facts.width.clamp(2, 64));
    config.hidden(vec![facts.units(2, 128, 256); 2]).penalty(penalty)
}
