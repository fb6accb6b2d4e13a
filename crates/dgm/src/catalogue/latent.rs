//! The latent-variable models of the catalogue.

use dgm_core::train::Optimiser;
use dgm_core::{Activation, Context, Dataset, Effort, Result, Support, TrainSettings, Var};
use dgm_latent::{
    AaeConfig, AaeMode, AaePosterior, AutoencoderConfig, CodePrior, ConvDrawConfig, DcIgn,
    DcIgnConfig, DrawConfig, Drawing, InfiniteVae, InfiniteVaeConfig, MultiStageVae,
    MultiStageVaeConfig, Regularisation, SemiSupervised, SemiSupervisedConfig, Vae, VaeConfig,
    VaeGan, VaeGanConfig, VqVae, VqVae2, VqVae2Config, VqVaeConfig,
};

use super::DataKind::{Binary, Image, Real, Table};
use super::wired::Wired;
use super::{
    DataStatistics, Entry, Family, LabelUse, NormalCodes, OwnFigures, OwnMetrics, Preprocessing,
    Profile, Variational, regularised,
};
use crate::recipe;

pub(super) fn entries() -> Vec<Entry> {
    let model =
        |preprocessing| Profile::new(Family::Latent, &[Binary, Real, Image, Table], preprocessing);
    let (plain, stretched) = (model(Preprocessing::Any), model(Preprocessing::Stretched));
    let semi = plain.labels(LabelUse::Classify);
    let images = |preprocessing| Profile::new(Family::Latent, &[Binary, Image], preprocessing);
    let (levels, shades) = (images(Preprocessing::Any), images(Preprocessing::Stretched));
    vec![
        plain.entry(
            "vae",
            "Variational autoencoder, scored by importance sampling",
            recipe!(|data| Wired(vae(data)), for_vae),
        ),
        plain.entry(
            "iwae",
            "Importance-weighted autoencoder: a VAE trained on a tighter bound",
            recipe!(|data| Wired(vae(data).k(5)), for_vae),
        ),
        plain.entry(
            "beta-vae",
            "VAE with a heavier KL, for fewer and more independent factors",
            recipe!(|data| Wired(vae(data).beta(4.0).prior_components(1)), for_vae),
        ),
        plain.entry(
            "info-vae",
            "VAE with a lighter KL, whose codes are matched to the prior by MMD",
            recipe!(|data| Wired(vae(data).beta(0.5).mmd(data.width as f64)), for_vae),
        ),
        plain.labels(LabelUse::Condition).entry(
            "cvae",
            "VAE that is conditioned on labels or columns",
            recipe!(|data| Wired(vae(data)), for_vae),
        ),
        plain.entry(
            "gumbel-vae",
            "VAE with categorical latent units, trained by Gumbel-softmax",
            recipe!(gumbel_vae, for_vae),
        ),
        semi.entry(
            "m2",
            "Semi-supervised VAE, with the class as a latent variable",
            recipe!(m2),
        ),
        semi.entry(
            "m1-m2",
            "M2 on the codes of a VAE that is trained first",
            recipe!(m1_m2),
        ),
        semi.entry(
            "adgm",
            "Auxiliary deep generative model: M2 with a stochastic layer before its classifier",
            recipe!(|data| m2(data).auxiliary(latents(data))),
        ),
        semi.entry(
            "sdgm",
            "Skip deep generative model: ADGM whose decoder reads that layer too",
            recipe!(|data| m2(data).auxiliary(latents(data)).skip(true)),
        ),
        semi.entry(
            "infinite-vae",
            "Mixture of VAEs that are born and die; with labels, a mixture of experts classifies",
            recipe!(infinite_vae),
        ),
        plain.entry(
            "lvae",
            "Ladder VAE: several stochastic layers, inferred from the top down",
            recipe!(lvae, for_vae),
        ),
        levels.entry(
            "draw",
            "Recurrent VAE that reads and draws an image through a moving window",
            recipe!(|data| DrawConfig::new(data.shape, data.support).sample_means(has_shades(data))),
        ),
        levels.entry(
            "conv-draw",
            "Recurrent convolutional VAE, which refines an image step by step",
            recipe!(
                |data| ConvDrawConfig::new(data.shape, data.support).sample_means(has_shades(data)),
                |_, settings| settings.optimiser(Optimiser::Muon).learning_rate(4e-3).batch(8)
            ),
        ),
        stretched.entry(
            "vq-vae",
            "Autoencoder with discrete codes, and a PixelCNN over them to sample from",
            recipe!(vq_vae),
        ),
        shades.entry(
            "vq-vae-2",
            "VQ-VAE with a coarse and a fine map of codes, and a PixelCNN over each",
            recipe!(vq_vae_2),
        ),
        stretched.entry(
            "vae-gan",
            "VAE whose reconstructions are judged in a GAN's discriminator",
            recipe!(vae_gan),
        ),
        shades.entry(
            "multi-stage-vae",
            "VAE whose coarse image a second network refines",
            recipe!(|data| MultiStageVaeConfig::new(data.shape, data.support).autoencoder(autoencoder(data))),
        ),
        shades.entry(
            "dc-ign",
            "VAE whose first latents are an image's turn, shifts and scale",
            recipe!(|data| DcIgnConfig::new(data.shape).autoencoder(autoencoder(data).latents(16))),
        ),
        stretched.labels(LabelUse::Classify).entry(
            "aae",
            "Adversarial autoencoder; semi-supervised with labels, and it can cluster and draw maps",
            recipe!(aae),
        ),
    ]
}

fn latents(data: &DataStatistics) -> usize {
    (data.width / 4).clamp(data.width.min(12), 48)
}

/// Whether rows are up to a hundred real numbers, such as the ranks of a mixed table's cells.
fn is_tabular(data: &DataStatistics) -> bool {
    data.support == Support::Real && data.shape.cells() == 0 && data.width <= 100
}

/// Whether rows are grey or colour images, on which a decoder's noise is only grain.
fn has_shades(data: &DataStatistics) -> bool {
    data.shape.cells() > 0 && data.support != Support::BINARY
}

fn has_refiner(data: &DataStatistics) -> bool {
    data.is_colour_image() && matches!(data.support, Support::Levels(64..))
}

fn vae(data: &DataStatistics) -> VaeConfig {
    let warmup = (data.rows / 100).min(500);
    let config = VaeConfig::new(data.layout(), data.support)
        .hidden(vec![data.units(4, 128, 512); 2])
        .latents(vec![latents(data)])
        .kl_warmup(warmup as u64)
        .sample_means(has_shades(data));
    if has_refiner(data) {
        return config.hidden(vec![data.units(4, 128, 256); 2]).refiner(32);
    }
    if !is_tabular(data) {
        // On narrow rows a mixture costs little, and spares the code from shaping each cell's levels.
        let is_narrow = matches!(data.support, Support::Levels(3..)) && data.width <= 100;
        return config.components(if is_narrow { 4 } else { 1 });
    }
    // Categories give a table sharp edges and clusters, which single Gaussians blur. Mixtures can fit
    // each column with no code at all, so the KL comes in slowly.
    config
        .components(8)
        .prior_components(16)
        .activation(Activation::LeakyRelu)
        .kl_warmup(warmup.max((data.rows / 3).min(300)) as u64)
}

fn for_vae(data: &DataStatistics, settings: TrainSettings) -> TrainSettings {
    let (rate, decay) = (settings.learning_rate, settings.weight_decay);
    let usual = regularised(data, if has_refiner(data) { settings.batch(32) } else { settings });
    if is_tabular(data) {
        let rate = 2.0 * usual.learning_rate;
        usual.learning_rate(rate).beta2(0.99).weight_decay(decay)
    } else if data.width > if data.support == Support::BINARY { 1000 } else { 100 } {
        // Adam moves all of a unit's weights at once, so its sum moves in proportion to the width.
        usual.learning_rate(rate * (3072.0 / data.width as f64).min(1.0)).beta2(0.99).warmup(20)
    } else {
        usual
    }
}

fn gumbel_vae(data: &DataStatistics) -> Wired<VaeConfig> {
    Wired(vae(data).prior_components(1).categories(10).latents(vec![latents(data).min(30)]))
}

fn lvae(data: &DataStatistics) -> Wired<VaeConfig> {
    Wired(vae(data).ladder(true).latents(vec![latents(data), latents(data).div_ceil(2)]))
}

/// What unlabelled rows teach a classifier that sees `features` numbers of about this `deviation`.
fn regularisation(data: &DataStatistics, features: usize, deviation: f64) -> Regularisation {
    let radius = (20.0 * deviation * (features as f64).sqrt()).round() / 100.0;
    let none = Regularisation::new();
    let none = if features == data.shape.cells() { none.on_images(data.shape) } else { none };
    if data.classes == 0 {
        return none;
    }
    let smooth = none.smoothing(10.0).radius(radius);
    if data.is_large_image() {
        return match smooth.image {
            Some(_) => smooth.consistency(20.0).confidence(10.0),
            None => smooth.confidence(3.0),
        };
    }
    // A table's classes are seldom its clusters, or as even as its labels. A few labels then say more than all the other rows.
    let anchored = smooth.anchor(4.0);
    match data.support {
        Support::Real if data.marginals.is_empty() => anchored.anchor_bins(32),
        Support::Real => anchored.on_table(data.marginals.clone()),
        _ => anchored,
    }
}

/// Only on images does the generative model find the classes by itself.
fn guidance(data: &DataStatistics) -> f64 {
    if data.is_large_image() { 1.0 } else { 0.02 }
}

/// About how much a feature varies, as networks see it.
fn deviation(data: &DataStatistics) -> f64 {
    match data.support {
        Support::Real => 1.0,
        Support::Levels(3..) => 0.7,
        _ => 0.4,
    }
}

fn m2(data: &DataStatistics) -> SemiSupervisedConfig {
    let config = SemiSupervisedConfig::new(data.width, data.support, data.classes);
    config
        .latents(latents(data).min(32))
        .hidden(vec![data.units(4, 64, 256); 2])
        .sample_means(has_shades(data))
        .regularisation(regularisation(data, data.width, deviation(data)))
        .guidance(guidance(data))
}

/// On MNIST these shallow networks classify far better than deeper ones.
fn m1_m2(data: &DataStatistics) -> SemiSupervisedConfig {
    m2(data)
        .hidden(vec![data.units(2, 128, 400)])
        .activation(Activation::Softplus)
        .features(latents(data))
        // A table's classes may differ only in what an ordinary VAE takes for noise.
        .features_beta(if data.classes > 0 && !data.is_large_image() { 0.1 } else { 1.0 })
        .pretrain((2_000_000 / data.rows).clamp(1, 300) as u64)
        .regularisation(regularisation(data, latents(data), 0.5))
}

fn infinite_vae(data: &DataStatistics) -> InfiniteVaeConfig {
    let config = InfiniteVaeConfig::new(data.width, data.support, data.classes);
    let components = (data.rows / 250).clamp(2, 20);
    config
        .components(components)
        .latents(data.width.min(8))
        .shared(vec![data.units(4, 64, 256), data.units(2, 64, 128)])
        .sample_means(has_shades(data))
        .regularisation(regularisation(data, data.width, deviation(data)))
        .guidance(guidance(data))
}

fn autoencoder(data: &DataStatistics) -> AutoencoderConfig {
    let config = AutoencoderConfig::new().latents(latents(data).min(32));
    match data.is_large_image() {
        true => config.channels(vec![16, 32]),
        false => config.hidden(vec![data.units(4, 64, 256); 2]),
    }
}

fn vae_gan(data: &DataStatistics) -> VaeGanConfig {
    let config = VaeGanConfig::new(data.layout(), data.support).autoencoder(autoencoder(data));
    if data.is_large_image() { config.hidden(Vec::new()) } else { config.similarity(200.0) }
}

fn vq_vae_2(data: &DataStatistics) -> Wired<VqVae2Config> {
    let config = VqVae2Config::new(data.shape, data.support).prior(CodePrior::Pixelcnn);
    Wired(if data.is_large_image() { config } else { config.channels(vec![32]) })
}

fn vq_vae(data: &DataStatistics) -> Wired<VqVaeConfig> {
    let config = VqVaeConfig::new(data.layout(), data.support).prior(CodePrior::Pixelcnn);
    Wired(match data.is_large_image() {
        true => config.channels(vec![16, 32]),
        false => config.positions((data.width / 8).clamp(1, 32)),
    })
}

fn aae(data: &DataStatistics) -> AaeConfig {
    let mode = if data.classes > 0 { AaeMode::SemiSupervised } else { AaeMode::Plain };
    let config = AaeConfig::new(data.layout(), data.support, data.classes).mode(mode);
    let weight = if data.support == Support::Unit {
        (data.width as f64 / 80.0).ceil().max(2.0)
    } else {
        2.0
    };
    let usual = regularisation(data, data.width, deviation(data));
    // With few columns, a deterministic style keeps the class, and samples then ignore their label.
    let is_noisy = data.classes > 0 && !data.is_large_image();
    config
        .posterior(if is_noisy { AaePosterior::Gaussian } else { AaePosterior::Deterministic })
        .latents(data.width.clamp(2, 10))
        .hidden(vec![data.units(4, 64, 512), data.units(2, 64, 256)])
        .adversarial(weight)
        // On images the regularisers keep the classes apart, and their discriminator only merges some.
        .categorical(if data.classes > 0 && data.is_large_image() { 0.02 } else { weight })
        .guidance(guidance(data))
        // The discriminator of classes hardens early mistakes, so the anchor must pull harder.
        .regularisation(usual.clone())
        .anchor(5.0 * usual.anchor)
        .critic_rate(if data.support == Support::Unit { 1.0 } else { 5.0 })
}

impl Variational for Vae {
    fn draw_with(&self, noise: bool, context: &mut Context) -> Var {
        Vae::draw_with(self, noise, context)
    }

    fn has_normal_codes(&self) -> bool {
        Vae::has_normal_codes(self)
    }
}

impl Variational for SemiSupervised {
    fn draw_with(&self, noise: bool, context: &mut Context) -> Var {
        SemiSupervised::draw_with(self, noise, context)
    }
}

impl Variational for InfiniteVae {
    fn draw_with(&self, noise: bool, context: &mut Context) -> Var {
        InfiniteVae::draw_with(self, noise, context)
    }
}

impl<C: Sync> Variational for Drawing<f32, C> {
    fn draw_with(&self, noise: bool, context: &mut Context) -> Var {
        Drawing::draw_with(self, noise, context)
    }
}

impl NormalCodes for VaeGan {}

impl NormalCodes for MultiStageVae {}

impl NormalCodes for DcIgn {}

impl OwnMetrics for VqVae2 {
    fn figures(&self, rows: &dyn Dataset<f32>, _: Effort) -> Result<OwnFigures> {
        Ok(OwnFigures { codebook_use: Some(self.codebook_use(rows)?), ..OwnFigures::default() })
    }
}

impl OwnMetrics for VqVae {
    fn figures(&self, rows: &dyn Dataset<f32>, _: Effort) -> Result<OwnFigures> {
        Ok(OwnFigures { codebook_use: Some(self.codebook_use(rows)?), ..OwnFigures::default() })
    }
}
