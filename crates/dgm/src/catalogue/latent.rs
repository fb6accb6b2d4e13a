//! The latent-variable models of the catalogue.

use dgm_core::{Activation, Kind, Support, TrainSettings};
use dgm_latent::{AaeConfig, AaeMode, CodePrior, SemiSupervisedConfig, VaeConfig, VqVaeConfig};

use super::DataKind::{Binary, Image, Real, Table};
use super::recipe::Defaults;
use super::{Entry, Facts, Family, LabelUse, Needs, as_they_are, can, regularised};
use crate::pipeline::Intake;
use crate::wired::Wired;

pub(super) const VAE: Entry = Entry {
    name: "vae",
    family: Family::Latent,
    data: &[Binary, Real, Image, Table],
    likelihood: Some(Kind::Bound),
    can: can!["score", "encode", "decode"],
    about: "Variational autoencoder, scored by importance sampling",
    labels: LabelUse::None,
    needs: Needs::Rows,
    intake: Intake::Any,
    recipe: &Defaults { config: |facts| Wired(vae(facts)), training: for_vae },
};

pub(super) const IWAE: Entry = Entry {
    name: "iwae",
    about: "Importance-weighted autoencoder: a VAE trained on a tighter bound",
    recipe: &Defaults { config: |facts| Wired(vae(facts).k(5)), training: for_vae },
    ..VAE
};

pub(super) const BETA_VAE: Entry = Entry {
    name: "beta-vae",
    about: "VAE with a heavier KL, for fewer and more independent factors",
    recipe: &Defaults {
        config: |facts| Wired(vae(facts).beta(4.0).prior_components(1)),
        training: for_vae,
    },
    ..VAE
};

pub(super) const INFO_VAE: Entry = Entry {
    name: "info-vae",
    about: "VAE with a lighter KL, whose codes are matched to the prior by MMD",
    recipe: &Defaults {
        config: |facts| Wired(vae(facts).beta(0.5).mmd(facts.width as f64)),
        training: for_vae,
    },
    ..VAE
};

pub(super) const CVAE: Entry = Entry {
    name: "cvae",
    can: can!["score", "encode", "decode", "classify"],
    about: "VAE that is conditioned on labels or columns",
    labels: LabelUse::Condition,
    ..VAE
};

pub(super) const GUMBEL_VAE: Entry = Entry {
    name: "gumbel-vae",
    about: "VAE with categorical latent units, trained by Gumbel-softmax",
    recipe: &Defaults {
        config: |facts| {
            Wired(
                vae(facts).prior_components(1).categories(10).latents(vec![latents(facts).min(30)]),
            )
        },
        training: for_vae,
    },
    ..VAE
};

pub(super) const LVAE: Entry = Entry {
    name: "lvae",
    about: "Ladder VAE: several stochastic layers, inferred from the top down",
    recipe: &Defaults {
        config: |facts| {
            Wired(vae(facts).ladder(true).latents(vec![latents(facts), latents(facts).div_ceil(2)]))
        },
        training: for_vae,
    },
    ..VAE
};

pub(super) const M2: Entry = Entry {
    name: "m2",
    can: can!["score", "encode", "decode", "classify"],
    about: "Semi-supervised VAE, with the class as a latent variable",
    labels: LabelUse::Classify,
    recipe: &Defaults { config: m2, training: as_they_are },
    ..VAE
};

pub(super) const M1_M2: Entry = Entry {
    name: "m1-m2",
    about: "M2 on the codes of a VAE that is trained first",
    recipe: &Defaults {
        config: |facts| {
            // On MNIST these shallow networks classify far better than deeper ones.
            m2(facts)
                .hidden(vec![facts.units(2, 128, 400)])
                .activation(Activation::Softplus)
                .features(latents(facts))
                .pretrain((2_000_000 / facts.rows).clamp(1, 300) as u64)
        },
        training: as_they_are,
    },
    ..M2
};

pub(super) const ADGM: Entry = Entry {
    name: "adgm",
    about: "Auxiliary deep generative model: M2 with a stochastic layer before its classifier",
    recipe: &Defaults {
        config: |facts| m2(facts).auxiliary(latents(facts)),
        training: as_they_are,
    },
    ..M2
};

pub(super) const SDGM: Entry = Entry {
    name: "sdgm",
    about: "Skip deep generative model: ADGM whose decoder reads that layer too",
    recipe: &Defaults {
        config: |facts| m2(facts).auxiliary(latents(facts)).skip(true),
        training: as_they_are,
    },
    ..M2
};

pub(super) const VQ_VAE: Entry = Entry {
    name: "vq-vae",
    likelihood: None,
    can: can!["encode", "decode"],
    about: "Autoencoder with discrete codes, and a PixelCNN over them to sample from",
    intake: Intake::Stretched,
    recipe: &Defaults { config: vq_vae, training: as_they_are },
    ..VAE
};

pub(super) const AAE: Entry = Entry {
    name: "aae",
    can: can!["encode", "decode", "classify"],
    about: "Adversarial autoencoder; semi-supervised with labels, and it can cluster and draw maps",
    labels: LabelUse::Classify,
    recipe: &Defaults { config: aae, training: as_they_are },
    ..VQ_VAE
};

fn latents(facts: &Facts) -> usize {
    (facts.width / 4).clamp(facts.width.min(12), 48)
}

/// Whether rows are up to a hundred real numbers, such as the ranks of a mixed table's cells.
fn is_tabular(facts: &Facts) -> bool {
    facts.support == Support::Real && facts.shape.cells() == 0 && facts.width <= 100
}

fn vae(facts: &Facts) -> VaeConfig {
    let warmup = (facts.rows / 100).min(500);
    let config = VaeConfig::new(facts.layout(), facts.support)
        .hidden(vec![facts.units(4, 128, 512); 2])
        .latents(vec![latents(facts)])
        .kl_warmup(warmup as u64)
        .sample_means(facts.is_large_image() && facts.support != Support::BINARY);
    if !is_tabular(facts) {
        // On narrow rows a mixture costs little, and spares the code from shaping each cell's levels.
        let is_narrow = matches!(facts.support, Support::Levels(3..)) && facts.width <= 100;
        return config.components(if is_narrow { 4 } else { 1 });
    }
    // Categories give a table sharp edges and clusters, which single Gaussians blur. Mixtures can fit
    // each column with no code at all, so the KL comes in slowly.
    config
        .components(8)
        .prior_components(16)
        .activation(Activation::LeakyRelu)
        .kl_warmup(warmup.max((facts.rows / 3).min(300)) as u64)
}

fn for_vae(facts: &Facts, settings: TrainSettings) -> TrainSettings {
    let (rate, decay) = (settings.learning_rate, settings.weight_decay);
    let usual = regularised(facts, settings);
    if is_tabular(facts) {
        let rate = 2.0 * usual.learning_rate;
        usual.learning_rate(rate).beta2(0.99).weight_decay(decay)
    } else if facts.width > if facts.support == Support::BINARY { 1000 } else { 100 } {
        // Adam moves all of a unit's weights at once, so its sum moves in proportion to the width.
        usual.learning_rate(rate * (3072.0 / facts.width as f64).min(1.0)).beta2(0.99).warmup(20)
    } else {
        usual
    }
}

fn m2(facts: &Facts) -> SemiSupervisedConfig {
    let config = SemiSupervisedConfig::new(facts.width, facts.support, facts.classes);
    config.latents(latents(facts).min(32)).hidden(vec![facts.units(4, 64, 256); 2])
}

fn vq_vae(facts: &Facts) -> Wired<VqVaeConfig> {
    let config = VqVaeConfig::new(facts.layout(), facts.support).prior(CodePrior::Pixelcnn);
    Wired(match facts.is_large_image() {
        true => config.channels(vec![16, 32]),
        false => config.positions((facts.width / 8).clamp(1, 32)),
    })
}

fn aae(facts: &Facts) -> AaeConfig {
    let mode = if facts.classes > 0 { AaeMode::SemiSupervised } else { AaeMode::Plain };
    let config = AaeConfig::new(facts.layout(), facts.support, facts.classes).mode(mode);
    let weight = if facts.support == Support::Unit {
        (facts.width as f64 / 80.0).ceil().max(2.0)
    } else {
        2.0
    };
    config
        .latents(facts.width.clamp(2, 10))
        .hidden(vec![facts.units(4, 64, 512), facts.units(2, 64, 256)])
        .adversarial(weight)
        .categorical(weight)
        .critic_rate(if facts.support == Support::Unit { 1.0 } else { 5.0 })
}
