//! The registry, and the models of the families that have one each.

use dgm_adversarial::GanConfig;
use dgm_core::{Kind, Support};
use dgm_energy::RbmConfig;
use dgm_flow::RealNvpConfig;
use dgm_latent::VaeConfig;

use super::DataKind::{Binary, Image, Real};
use super::recipe::Defaults;
use super::{
    Entry, Facts, Family, Needs, SAMPLES, SCORES, autoregressive as ar, decayed, regularised,
};
use crate::pipeline::Intake;

pub(super) static ENTRIES: &[Entry] = &[
    RBM,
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
    REALNVP,
    VAE,
    WGAN_GP,
];

const RBM: Entry = Entry {
    name: "rbm",
    family: Family::Energy,
    data: &[Binary],
    likelihood: Some(Kind::Estimate),
    about: "Restricted Boltzmann machine; Z is exact when a layer is small, and else by AIS",
    intake: Intake::Bits,
    recipe: &Defaults { config: rbm, training: decayed },
    ..VAE
};

const REALNVP: Entry = Entry {
    name: "realnvp",
    family: Family::Flow,
    likelihood: Some(Kind::Exact),
    about: "Flow of affine couplings; on bits and grey levels its likelihood is a bound",
    intake: Intake::Dequantised,
    recipe: &Defaults { config: realnvp, training: regularised },
    ..VAE
};

const VAE: Entry = Entry {
    name: "vae",
    family: Family::Latent,
    data: &[Binary, Real, Image],
    likelihood: Some(Kind::Bound),
    can: SCORES,
    about: "Variational autoencoder, scored by importance sampling",
    labels: false,
    needs: Needs::Rows,
    intake: Intake::Any,
    recipe: &Defaults { config: vae, training: regularised },
};

const WGAN_GP: Entry = Entry {
    name: "wgan-gp",
    family: Family::Adversarial,
    likelihood: None,
    can: SAMPLES,
    about: "Wasserstein GAN with a gradient penalty",
    intake: Intake::Stretched,
    recipe: &Defaults { config: wgan_gp, training: |_, settings| settings },
    ..VAE
};

/// Few rows make sharp modes, between which chains need more sweeps to move; and there is time for them.
fn rbm(facts: &Facts) -> RbmConfig {
    RbmConfig::new(facts.width).hidden(facts.units(2, 16, 500)).k((20_000 / facts.rows).clamp(1, 5))
}

fn realnvp(facts: &Facts) -> RealNvpConfig {
    let logit = if facts.support == Support::Unit { 1e-6 } else { 0.0 };
    let depth = if facts.rows < 100 * facts.width { 1 } else { 2 };
    RealNvpConfig::new(facts.width)
        .layers(12)
        .hidden(vec![facts.units(2, 64, 256); depth])
        .logit(logit)
}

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
