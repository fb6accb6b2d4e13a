//! The adversarial and other implicit models of the catalogue.

use dgm_adversarial::{
    Architecture, Constraint, GanConfig, GanLoss, GmmnConfig, GsnConfig, MarkovGanConfig, Operator,
};
use dgm_core::{Activation, TrainSettings};

use super::DataKind::{Binary, Image, Real, Table};
use super::recipe::Defaults;
use super::{Entry, Facts, Family, LabelUse, Needs, as_they_are, can};
use crate::pipeline::Intake;

pub(super) const GAN: Entry = Entry {
    name: "gan",
    family: Family::Adversarial,
    data: &[Binary, Real, Image, Table],
    likelihood: None,
    can: can!["decode"],
    about: "Generative adversarial network, with the non-saturating loss",
    labels: LabelUse::None,
    needs: Needs::Rows,
    intake: Intake::Stretched,
    recipe: &Defaults { config: gan, training: gently },
};

pub(super) const F_GAN: Entry = Entry {
    name: "f-gan",
    about: "GAN that minimises an f-divergence",
    recipe: &Defaults { config: |facts| gan(facts).loss(GanLoss::Hellinger), training: gently },
    ..GAN
};

pub(super) const WGAN: Entry = Entry {
    name: "wgan",
    about: "Wasserstein GAN, whose critic's weights are clipped",
    recipe: &Defaults {
        config: |facts| wgan_gp(facts).constraint(Constraint::Clipping),
        training: gently,
    },
    ..GAN
};

pub(super) const WGAN_GP: Entry = Entry {
    name: "wgan-gp",
    about: "Wasserstein GAN with a gradient penalty",
    recipe: &Defaults { config: wgan_gp, training: as_they_are },
    ..GAN
};

pub(super) const SNGAN: Entry = Entry {
    name: "sngan",
    about: "GAN with the hinge loss and a spectrally normalised critic",
    recipe: &Defaults { config: |facts| spectral(gan(facts)), training: as_they_are },
    ..GAN
};

pub(super) const DCGAN: Entry = Entry {
    name: "dcgan",
    data: &[Image],
    about: "Convolutional GAN with batch norm",
    needs: Needs::Images,
    recipe: &Defaults { config: dcgan, training: as_they_are },
    ..GAN
};

pub(super) const RESNET_GAN: Entry = Entry {
    name: "resnet-gan",
    about: "Convolutional GAN of residual blocks",
    recipe: &Defaults {
        config: |facts| spectral(dcgan(facts)).architecture(Architecture::Resnet),
        training: as_they_are,
    },
    ..DCGAN
};

pub(super) const SAGAN: Entry = Entry {
    name: "sagan",
    about: "Convolutional GAN with self-attention",
    recipe: &Defaults {
        config: |facts| spectral(dcgan(facts)).attention(true),
        training: as_they_are,
    },
    ..DCGAN
};

pub(super) const CGAN: Entry = Entry {
    name: "cgan",
    about: "GAN that is conditioned on labels or columns",
    labels: LabelUse::Condition,
    recipe: &Defaults { config: suited, training: as_they_are },
    ..GAN
};

pub(super) const ACGAN: Entry = Entry {
    name: "acgan",
    can: can!["decode", "classify"],
    about: "GAN whose critic also predicts the label",
    labels: LabelUse::Classify,
    recipe: &Defaults {
        config: |facts| suited(facts).classes(facts.classes).supervised(facts.classes > 0),
        training: as_they_are,
    },
    ..GAN
};

pub(super) const INFOGAN: Entry = Entry {
    name: "infogan",
    about: "GAN that learns classes and continuous factors with no labels",
    labels: LabelUse::None,
    recipe: &Defaults { config: infogan, training: as_they_are },
    ..ACGAN
};

pub(super) const MARKOV_GAN: Entry = Entry {
    name: "markov-gan",
    can: can![],
    about: "GAN whose generator is one step of a Markov chain",
    recipe: &Defaults { config: markov_gan, training: as_they_are },
    ..GAN
};

pub(super) const GMMN: Entry = Entry {
    name: "gmmn",
    about: "Generator that matches the data's moments under a fixed kernel",
    recipe: &Defaults { config: gmmn, training: as_they_are },
    ..GAN
};

pub(super) const GMMN_AE: Entry = Entry {
    name: "gmmn-ae",
    about: "The same, on the codes of an autoencoder that is trained first",
    recipe: &Defaults {
        config: |facts| {
            let config = gmmn(facts)
                .features(facts.width.clamp(4, 32))
                .autoencoder(vec![facts.units(2, 128, 512)]);
            config.pretrain((2_000_000 / facts.rows).clamp(1, 500) as u64)
        },
        training: as_they_are,
    },
    ..GAN
};

pub(super) const MMD_GAN: Entry = Entry {
    name: "mmd-gan",
    about: "GAN that matches moments in the features that its critic learns",
    recipe: &Defaults {
        // A critic that moves slowly leaves the generator time to spread over every mode.
        config: |facts| {
            spectral(gan(facts)).loss(GanLoss::Mmd).spectral_bound(15.0).critic_rate(0.05)
        },
        training: |_, settings| settings.batch(200).learning_rate(5e-3).momentum(0.9).beta2(0.99),
    },
    ..GAN
};

pub(super) const GSN: Entry = Entry {
    name: "gsn",
    about: "Denoising autoencoder that runs as a Markov chain, trained by walkback",
    intake: Intake::Soft,
    recipe: &Defaults { config: gsn, training: as_they_are },
    ..MARKOV_GAN
};

fn is_narrow(facts: &Facts) -> bool {
    facts.width <= 4
}

fn wgan_gp(facts: &Facts) -> GanConfig {
    let (config, hidden) =
        (GanConfig::new(facts.layout(), facts.support), vec![facts.units(2, 128, 256); 2]);
    let config =
        config.latents(facts.width.clamp(2, 64)).critic_hidden(hidden.clone()).hidden(hidden);
    config.penalty(if is_narrow(facts) { 0.1 } else { 10.0 })
}

fn gan(facts: &Facts) -> GanConfig {
    wgan_gp(facts).loss(GanLoss::NonSaturating).constraint(Constraint::None).critic_steps(1)
}

fn spectral(config: GanConfig) -> GanConfig {
    config
        .loss(GanLoss::Hinge)
        .constraint(Constraint::SpectralNorm)
        .spectral_bound(10.0)
        .critic_batch_norm(false)
}

/// Halvings down to at most 8×8, and at least one.
fn channels(facts: &Facts) -> Vec<usize> {
    let halvings = facts
        .shape
        .height
        .max(facts.shape.width)
        .div_ceil(8)
        .next_power_of_two()
        .ilog2()
        .clamp(1, 16);
    (0..halvings).map(|level| 16 << level.min(4)).collect()
}

fn dcgan(facts: &Facts) -> GanConfig {
    let config = gan(facts).channels(channels(facts)).hidden(Vec::new()).critic_hidden(Vec::new());
    config.activation(Activation::Relu).batch_norm(true).critic_batch_norm(true)
}

/// Convolutional on images, and otherwise the steadiest dense GAN.
fn suited(facts: &Facts) -> GanConfig {
    if facts.is_large_image() {
        spectral(dcgan(facts)).critic_hidden(vec![64]).latents(32)
    } else {
        wgan_gp(facts)
    }
}

/// On images it has a DCGAN's critic, as one under spectral norm finds far worse classes.
fn infogan(facts: &Facts) -> GanConfig {
    let config = if facts.is_large_image() {
        dcgan(facts).critic_hidden(vec![128]).latents(32).critic_rate(0.3)
    } else {
        wgan_gp(facts)
    };
    config.classes(10).codes(2)
}

/// A critic with no smooth constraint needs smaller steps.
fn gently(_: &Facts, settings: TrainSettings) -> TrainSettings {
    settings.learning_rate(3e-4).beta2(0.99)
}

fn markov_gan(facts: &Facts) -> MarkovGanConfig {
    let dense = wgan_gp(facts);
    let config = MarkovGanConfig::new(facts.layout(), facts.support)
        .latents(dense.latents.clamp(4, 32))
        .penalty(dense.penalty);
    let config = config.hidden(dense.hidden[0]).critic_hidden(dense.critic_hidden);
    if facts.is_large_image() { config.operator(Operator::Dcgan) } else { config }
}

fn gmmn(facts: &Facts) -> GmmnConfig {
    let config = GmmnConfig::new(facts.width, facts.support).hidden(vec![
        64,
        facts.units(2, 128, 256),
        facts.units(2, 128, 256),
    ]);
    config.kernels(if is_narrow(facts) { 6 } else { 4 })
}

/// Cells are drawn independently, so a few of them keep their ties only if they are seldom corrupted together.
fn gsn(facts: &Facts) -> GsnConfig {
    let config = GsnConfig::new(facts.width, facts.support).hidden(vec![facts.units(4, 128, 512)]);
    if facts.support.is_discrete() && facts.width < 64 {
        config.corruption(0.1).walkback(2).sample_steps(300)
    } else {
        config
    }
}
