//! The registry, and the models of the families that have one each.

use dgm_adversarial::GanConfig;
use dgm_core::Kind;
use dgm_latent::VaeConfig;

use super::DataKind::{Binary, Image, Real};
use super::recipe::Defaults;
use super::{
    Entry, Facts, Family, LabelUse, Needs, autoregressive as ar, can, energy, flows, regularised,
};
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
    VAE,
    WGAN_GP,
];

const VAE: Entry = Entry {
    name: "vae",
    family: Family::Latent,
    data: &[Binary, Real, Image],
    likelihood: Some(Kind::Bound),
    can: can!["score", "encode", "decode"],
    about: "Variational autoencoder, scored by importance sampling",
    labels: LabelUse::None,
    needs: Needs::Rows,
    intake: Intake::Any,
    recipe: &Defaults { config: vae, training: regularised },
};

const WGAN_GP: Entry = Entry {
    name: "wgan-gp",
    family: Family::Adversarial,
    likelihood: None,
    can: can![],
    about: "Wasserstein GAN with a gradient penalty",
    intake: Intake::Stretched,
    recipe: &Defaults { config: wgan_gp, training: |_, settings| settings },
    ..VAE
};

fn vae(facts: &Facts) -> VaeConfig {
    VaeConfig::new(facts.width, facts.support)
        .hidden(vec![facts.units(4, 128, 512); 2])
        .latents((facts.width / 4).clamp(facts.width.min(12), 48))
}

fn wgan_gp(facts: &Facts) -> GanConfig {
    let penalty = if facts.width <= 4 { 0.1 } else { 10.0 };
    let config = GanConfig::new(facts.width, facts.support).latents(facts.width.clamp(2, 64));
    config.hidden(vec![facts.units(2, 128, 256); 2]).penalty(penalty)
}
