//! The adversarial and other implicit models of the catalogue.

use dgm_adversarial::{
    Architecture, CgmmnConfig, Constraint, GanConfig, GanLoss, GmmnConfig, GsnConfig,
    MarkovGanConfig, Operator,
};
use dgm_core::{Activation, TrainSettings};

use super::DataKind::{Binary, Image, Real, Table};
use super::{DataStatistics, Entry, Family, LabelUse, Preprocessing, Profile};
use crate::recipe;

pub(super) fn entries() -> Vec<Entry> {
    let model = |data, preprocessing| Profile::new(Family::Adversarial, data, preprocessing);
    let rows = model(&[Binary, Real, Image, Table], Preprocessing::Stretched);
    let images = model(&[Image], Preprocessing::Stretched);
    vec![
        rows.entry(
            "gan",
            "Generative adversarial network, with the non-saturating loss",
            recipe!(plain, gently),
        ),
        rows.entry(
            "f-gan",
            "GAN that minimises an f-divergence",
            recipe!(|data| plain(data).loss(GanLoss::Hellinger), gently),
        ),
        rows.entry(
            "wgan",
            "Wasserstein GAN, whose critic's weights are clipped",
            recipe!(wgan, gently),
        ),
        rows.entry("wgan-gp", "Wasserstein GAN with a gradient penalty", recipe!(wgan_gp)),
        rows.entry(
            "sngan",
            "GAN with the hinge loss and a spectrally normalised critic",
            recipe!(|data| spectral(plain(data))),
        ),
        images.entry("dcgan", "Convolutional GAN with batch norm", recipe!(dcgan)),
        images.entry(
            "resnet-gan",
            "Convolutional GAN of residual blocks",
            recipe!(|data| spectral(dcgan(data)).architecture(Architecture::Resnet)),
        ),
        images.entry(
            "sagan",
            "Convolutional GAN with self-attention",
            recipe!(|data| spectral(dcgan(data)).attention(true)),
        ),
        images.labels(LabelUse::Condition).sampler_settings(&["truncation"]).entry(
            "biggan",
            "Conditional GAN whose batch norms read the label and the noise",
            recipe!(biggan, |_, settings| settings.batch(32).beta2(0.99)),
        ),
        rows.labels(LabelUse::Condition).entry(
            "cgan",
            "GAN that is conditioned on labels or columns",
            recipe!(suited),
        ),
        rows.labels(LabelUse::Classify).entry(
            "acgan",
            "GAN whose critic also predicts the label",
            recipe!(|data| suited(data).classes(data.classes).supervised(data.classes > 0)),
        ),
        rows.labels(LabelUse::Cluster).entry(
            "infogan",
            "GAN that learns classes and continuous factors with no labels",
            recipe!(infogan),
        ),
        rows.entry(
            "markov-gan",
            "GAN whose generator is one step of a Markov chain",
            recipe!(markov_gan, for_markov_gan),
        ),
        rows.entry(
            "gmmn",
            "Generator that matches the data's moments under a fixed kernel",
            recipe!(|data| if data.is_colour_image() { gmmn_ae(data) } else { gmmn(data) }),
        ),
        rows.entry(
            "gmmn-ae",
            "Generator that matches moments in the codes of an autoencoder, which is trained first",
            recipe!(gmmn_ae),
        ),
        rows.labels(LabelUse::Classify).entry(
            "cgmmn",
            "Matches conditional moments: of rows given their labels, and of labels given rows",
            recipe!(cgmmn),
        ),
        rows.entry(
            "mmd-gan",
            "GAN that matches moments in the features that its critic learns",
            recipe!(mmd_gan, for_mmd_gan),
        ),
        model(&[Binary, Real, Image, Table], Preprocessing::Soft).entry(
            "gsn",
            "Denoising autoencoder that runs as a Markov chain, trained by walkback",
            recipe!(gsn, |data, settings| if is_narrow(data) {
                settings.learning_rate(6e-3)
            } else {
                settings
            }),
        ),
        model(&[Binary, Real, Image, Table], Preprocessing::Soft).labels(LabelUse::Classify).entry(
            "supervised-gsn",
            "GSN whose top layer predicts the label at every step of its chain",
            recipe!(supervised_gsn, |_, settings| settings.weight_decay(0.05)),
        ),
    ]
}

fn is_narrow(data: &DataStatistics) -> bool {
    data.width <= 4
}

fn wgan_gp(data: &DataStatistics) -> GanConfig {
    let (config, hidden) =
        (GanConfig::new(data.layout(), data.support), vec![data.units(2, 128, 256); 2]);
    let config =
        config.latents(data.width.clamp(2, 64)).critic_hidden(hidden.clone()).hidden(hidden);
    config.penalty(if is_narrow(data) { 0.1 } else { 10.0 })
}

fn gan(data: &DataStatistics) -> GanConfig {
    wgan_gp(data).loss(GanLoss::NonSaturating).constraint(Constraint::None).critic_steps(1)
}

fn spectral(config: GanConfig) -> GanConfig {
    config
        .loss(GanLoss::Hinge)
        .constraint(Constraint::SpectralNorm)
        .spectral_bound(10.0)
        .critic_batch_norm(false)
}

/// Halvings down to at most 8×8, and at least one.
pub(super) fn channels(data: &DataStatistics) -> Vec<usize> {
    let halvings = data
        .shape
        .height
        .max(data.shape.width)
        .div_ceil(8)
        .next_power_of_two()
        .ilog2()
        .clamp(1, 16);
    (0..halvings).map(|level| 16 << level.min(4)).collect()
}

fn dcgan(data: &DataStatistics) -> GanConfig {
    let config = gan(data).channels(channels(data)).hidden(Vec::new()).critic_hidden(Vec::new());
    config.activation(Activation::Relu).batch_norm(true).critic_batch_norm(true)
}

/// Dense, but on colour images, where a dense critic lets through grain on every pixel.
fn plain(data: &DataStatistics) -> GanConfig {
    if data.is_colour_image() { dcgan(data) } else { gan(data) }
}

fn wgan(data: &DataStatistics) -> GanConfig {
    let config = if data.is_colour_image() {
        dcgan(data).loss(GanLoss::Wasserstein).critic_steps(2)
    } else {
        wgan_gp(data)
    };
    config.constraint(Constraint::Clipping)
}

fn mmd_gan(data: &DataStatistics) -> GanConfig {
    let config = spectral(plain(data)).loss(GanLoss::Mmd).spectral_bound(15.0);
    match data.is_colour_image() {
        true => config.critic_hidden(vec![64]).critic_rate(0.5),
        // A critic that moves slowly leaves the generator time to spread over every mode.
        false if is_narrow(data) => config.hidden(vec![64; 3]).critic_rate(0.01),
        false => config.critic_rate(0.05),
    }
}

fn for_mmd_gan(data: &DataStatistics, settings: TrainSettings) -> TrainSettings {
    if data.is_colour_image() {
        return settings.learning_rate(2e-3).beta2(0.99);
    }
    let settings = settings.batch(200).momentum(0.9).beta2(0.99);
    if is_narrow(data) {
        settings.learning_rate(1e-2).warmup(500)
    } else {
        settings.learning_rate(5e-3)
    }
}

/// Convolutional on images, and otherwise the steadiest dense GAN.
fn suited(data: &DataStatistics) -> GanConfig {
    if data.is_large_image() {
        spectral(dcgan(data)).critic_hidden(vec![64]).latents(32)
    } else {
        wgan_gp(data)
    }
}

/// On grey images it has a DCGAN's critic, as one under spectral norm finds far worse classes. On colour images that critic
/// leaves the generator drawing only its codes, as patterns of pixels.
fn infogan(data: &DataStatistics) -> GanConfig {
    let config = if data.is_colour_image() {
        suited(data).critic_hidden(vec![128])
    } else if data.is_large_image() {
        dcgan(data).critic_hidden(vec![128]).latents(32).critic_rate(0.3)
    } else {
        wgan_gp(data)
    };
    config.classes(10).codes(2)
}

/// A dense critic with no smooth constraint needs smaller steps.
fn gently(data: &DataStatistics, settings: TrainSettings) -> TrainSettings {
    if data.is_colour_image() { settings } else { settings.learning_rate(3e-4).beta2(0.99) }
}

fn markov_gan(data: &DataStatistics) -> MarkovGanConfig {
    let dense = wgan_gp(data);
    let config = MarkovGanConfig::new(data.layout(), data.support)
        .latents(dense.generator.latents.clamp(4, 32))
        .penalty(dense.objective.penalty);
    if data.is_large_image() {
        // Only a convolutional discriminator sees ragged strokes, and only its normalised dense layer sees a collapse.
        let config = config
            .operator(Operator::Dcgan)
            .hidden(128)
            .batch_norm(true)
            .noise_steps(2)
            .data_steps(2);
        let config =
            config.loss(GanLoss::NonSaturating).constraint(Constraint::None).critic_steps(1);
        return config
            .critic_channels(channels(data))
            .critic_hidden(vec![128])
            .critic_batch_norm(true);
    }
    let config = config.critic_hidden(dense.discriminator.critic_hidden);
    match is_narrow(data) {
        // Narrow modes need sharp borders, which take depth.
        true => config
            .hidden(64)
            .layers(3)
            .latents(data.width.max(2))
            .noise(2.0)
            .noise_steps(2)
            .data_steps(1)
            .critic_steps(3),
        false => config.hidden(dense.generator.hidden[0]),
    }
}

fn for_markov_gan(data: &DataStatistics, settings: TrainSettings) -> TrainSettings {
    if data.is_large_image() {
        settings.batch(32).beta2(0.99)
    } else if is_narrow(data) {
        settings.learning_rate(2e-3)
    } else {
        settings
    }
}

fn gmmn(data: &DataStatistics) -> GmmnConfig {
    let config = GmmnConfig::new(data.width, data.support).hidden(vec![
        64,
        data.units(2, 128, 256),
        data.units(2, 128, 256),
    ]);
    config.kernels(if is_narrow(data) { 6 } else { 4 })
}

/// Colour images always get the autoencoder: among so many pixels, moments are matched by speckle.
fn gmmn_ae(data: &DataStatistics) -> GmmnConfig {
    let config =
        gmmn(data).features(data.width.clamp(4, 32)).autoencoder(vec![data.units(2, 128, 512)]);
    config.pretrain((2_000_000 / data.rows).clamp(1, 500) as u64)
}

/// Cells are drawn independently, so a few of them keep their ties only if they are seldom corrupted together.
fn gsn(data: &DataStatistics) -> GsnConfig {
    let config = GsnConfig::new(data.width, data.support).hidden(vec![data.units(4, 128, 512)]);
    if data.support.is_discrete() && data.width < 64 {
        config.corruption(0.1).walkback(2).sample_steps(300)
    } else if is_narrow(data) {
        config.corruption(0.15).walkback(2).hidden(vec![512])
    } else {
        config
    }
}

fn supervised_gsn(data: &DataStatistics) -> GsnConfig {
    let config = gsn(data)
        .classes(data.classes)
        .hidden(vec![data.units(4, 128, 512), data.units(2, 64, 256)]);
    match data.width < 64 {
        true => config.corruption(0.1).walkback(2).hidden_noise(0.3),
        false => config.corruption(0.3).walkback(2).hidden_noise(0.5).alpha(300.0),
    }
}

fn cgmmn(data: &DataStatistics) -> CgmmnConfig {
    let config = CgmmnConfig::new(data.layout(), data.support, data.classes)
        .hidden(vec![64, data.units(2, 128, 256)]);
    if data.is_large_image() { config.channels(channels(data)) } else { config }
}

/// Without a normalised dense layer, the discriminator lets each class shrink to a few looks.
fn biggan(data: &DataStatistics) -> GanConfig {
    dcgan(data).embedding(16).latents(96).critic_hidden(vec![128])
}
