//! The registry: each model, and the defaults that suit it to the data.

use dgm_adversarial::GanConfig;
use dgm_ar::MadeConfig;
use dgm_core::{Kind, Support, TrainSettings};
use dgm_energy::RbmConfig;
use dgm_flow::RealNvpConfig;
use dgm_latent::VaeConfig;

use super::DataKind::{Binary, Image, Real};
use super::recipe::Defaults;
use super::{Entry, Facts, Family};
use crate::pipeline::Intake;

const SCORES: &[&str] = &["fit", "info", "eval", "score", "sample"];
const SAMPLES: &[&str] = &["fit", "info", "eval", "sample"];

pub(super) static ENTRIES: &[Entry] = &[
    Entry {
        name: "rbm",
        family: Family::Energy,
        data: &[Binary],
        likelihood: Some(Kind::Estimate),
        can: SCORES,
        about: "Restricted Boltzmann machine; Z is exact when a layer is small, and else by AIS",
        intake: Intake::Bits,
        recipe: &Defaults { config: rbm, training: |_, settings| settings },
    },
    Entry {
        name: "made",
        family: Family::Ar,
        data: &[Binary, Real, Image],
        likelihood: Some(Kind::Exact),
        can: SCORES,
        about: "Masked autoencoder for distribution estimation",
        intake: Intake::Any,
        recipe: &Defaults { config: made, training: regularised },
    },
    Entry {
        name: "realnvp",
        family: Family::Flow,
        data: &[Binary, Real, Image],
        likelihood: Some(Kind::Exact),
        can: SCORES,
        about: "Flow of affine couplings; on bits and grey levels its likelihood is a bound",
        intake: Intake::Dequantised,
        recipe: &Defaults { config: realnvp, training: regularised },
    },
    Entry {
        name: "vae",
        family: Family::Latent,
        data: &[Binary, Real, Image],
        likelihood: Some(Kind::Bound),
        can: SCORES,
        about: "Variational autoencoder, scored by importance sampling",
        intake: Intake::Any,
        recipe: &Defaults { config: vae, training: regularised },
    },
    Entry {
        name: "wgan-gp",
        family: Family::Adversarial,
        data: &[Binary, Real, Image],
        likelihood: None,
        can: SAMPLES,
        about: "Wasserstein GAN with a gradient penalty",
        intake: Intake::Stretched,
        recipe: &Defaults { config: wgan_gp, training: |_, settings| settings },
    },
];

impl Facts {
    /// A layer's size: `per_column` units for each column, within `least` and `most`. The upper
    /// limit falls when a time budget is under a minute, as a large model would stay undertrained.
    fn units(&self, per_column: usize, least: usize, most: usize) -> usize {
        let hurry = self.seconds.map_or(1.0, |seconds| (seconds / 50.0).sqrt().clamp(0.25, 1.0));
        let most =
            if hurry < 1.0 { ((most as f64 * hurry) as usize).next_multiple_of(64) } else { most };
        (per_column * self.width).next_multiple_of(16).min(most).max(least)
    }
}

/// Fewer rows call for more weight decay, larger steps, and more frequent validation.
fn regularised(facts: &Facts, settings: TrainSettings) -> TrainSettings {
    let scarcity = (50_000.0 / facts.rows as f64).sqrt().clamp(0.2, 10.0);
    let weight_decay = (settings.weight_decay * scarcity * 1000.0).round() / 1000.0;
    let rate = settings.learning_rate * if facts.rows < 5000 { 2.5 } else { 1.0 };
    settings.weight_decay(weight_decay).learning_rate(rate).validate_every(if facts.rows < 1000 {
        30
    } else {
        100
    })
}

fn rbm(facts: &Facts) -> RbmConfig {
    RbmConfig::new(facts.width).hidden(facts.units(2, 16, 500))
}

fn made(facts: &Facts) -> MadeConfig {
    let hidden = match facts.support {
        Support::BINARY => vec![facts.units(8, 128, 2048)],
        _ if facts.rows < 5000 => vec![facts.units(4, 128, 512)],
        _ => vec![facts.units(8, 128, 512); 2],
    };
    MadeConfig::new(facts.width, facts.support).hidden(hidden)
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
