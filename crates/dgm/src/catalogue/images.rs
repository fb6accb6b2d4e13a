//! The catalogue's GANs that take only images.

use dgm_adversarial::{
    Constraint, CycleGanConfig, DrGanConfig, GanLoss, Pix2PixConfig, ProgressiveGanConfig,
    S3GanConfig, SinGan, SinGanConfig, SrGanConfig, SsGanConfig, StackGanConfig,
};
use dgm_core::{Context, Var};
use dgm_data::Framing;

use super::adversarial::channels;
use super::{
    DataKind, DataStatistics, Entry, Family, LabelUse, Pairing, Preprocessing, Profile, SampleSized,
};
use crate::recipe;

pub(super) fn entries() -> Vec<Entry> {
    let images = Profile::new(Family::Adversarial, &[DataKind::Image], Preprocessing::Stretched);
    let (conditional, labelled) =
        (images.labels(LabelUse::Condition), images.labels(LabelUse::Classify));
    let patches = images.framing(Framing::Patches);
    vec![
        images.entry("pggan", "GAN that grows from small images to large ones", recipe!(pggan)),
        labelled.entry(
            "s3gan",
            "Conditional GAN whose labels come from a classifier that needs few",
            recipe!(s3gan),
        ),
        labelled.entry(
            "ssgan",
            "Conditional GAN with one discriminator for all images, and one for the labelled",
            recipe!(ssgan),
        ),
        conditional.entry(
            "stackgan",
            "Conditional GAN that draws a small image, and then refines it",
            recipe!(stackgan),
        ),
        conditional.entry(
            "stackgan-v2",
            "Conditional GAN whose two sizes are branches of one network",
            recipe!(|data| stackgan(data).tree(true).augmentation(2.0)),
        ),
        images.framing(Framing::Whole).entry(
            "singan",
            "GAN of one image's patches, whose samples have any size",
            recipe!(|data| SinGanConfig::new(data.shape)),
        ),
        images.translates_to(Pairing::Paired).entry(
            "pix2pix",
            "Translates images, from pairs",
            recipe!(pix2pix),
        ),
        images.translates_to(Pairing::Unpaired).sampler_settings(&["reverse"]).entry(
            "cyclegan",
            "Translates images between two domains, with no pairs",
            recipe!(cyclegan),
        ),
        patches.entry(
            "srgan",
            "Enlarges images: a residual network, with texture from a GAN",
            recipe!(srgan),
        ),
        patches.entry(
            "esrgan",
            "Enlarges images with dense blocks and a relativistic loss",
            recipe!(|data| srgan(data).growth(16).blocks(3).loss(GanLoss::Relativistic)),
        ),
        labelled.sampler_settings(&["pose"]).entry(
            "dr-gan",
            "Redraws an image in another pose, and keeps its identity",
            recipe!(dr_gan),
        ),
    ]
}

/// The epochs that show about so many `images`.
fn epochs(data: &DataStatistics, images: usize) -> u64 {
    images.div_ceil(data.rows) as u64
}

/// The usual channels, and one halving more.
fn deeper(data: &DataStatistics) -> Vec<usize> {
    let mut channels = channels(data);
    channels.push(2 * channels[channels.len() - 1]);
    channels
}

fn pggan(data: &DataStatistics) -> ProgressiveGanConfig {
    ProgressiveGanConfig::new(data.shape).channels(deeper(data)).pretrain(epochs(data, 40_000))
}

fn s3gan(data: &DataStatistics) -> S3GanConfig {
    let config = S3GanConfig::new(data.shape, data.classes).pretrain(epochs(data, 200_000));
    config.channels(channels(data)).critic_channels(channels(data))
}

fn ssgan(data: &DataStatistics) -> SsGanConfig {
    SsGanConfig::new(data.shape, data.classes)
        .channels(channels(data))
        .critic_channels(channels(data))
}

fn stackgan(data: &DataStatistics) -> StackGanConfig {
    let config = StackGanConfig::new(data.layout()).pretrain(epochs(data, 200_000));
    if data.is_large_image() {
        config.channels(channels(data)).critic_channels(channels(data))
    } else {
        config
    }
}

fn pix2pix(data: &DataStatistics) -> Pix2PixConfig {
    Pix2PixConfig::new(data.counterpart.unwrap_or(data.shape), data.shape.channels)
}

/// A negative of the other domain can match it as well as the true map does, and the identity loss rules that out.
fn cyclegan(data: &DataStatistics) -> CycleGanConfig {
    let other = data.counterpart.unwrap_or(data.shape);
    let identity = if other.channels == data.shape.channels { 5.0 } else { 0.0 };
    CycleGanConfig::new(other, data.shape.channels).identity(identity)
}

fn srgan(data: &DataStatistics) -> SrGanConfig {
    SrGanConfig::new(data.shape).pretrain(epochs(data, 100_000))
}

/// A discriminator under spectral norm keeps far more identities than one with batch norm.
fn dr_gan(data: &DataStatistics) -> DrGanConfig {
    let config = DrGanConfig::new(data.shape, data.classes).channels(channels(data));
    config.loss(GanLoss::Hinge).constraint(Constraint::SpectralNorm).critic_channels(deeper(data))
}

impl SampleSized for SinGan {
    fn draw_sized(&self, size: [usize; 2], context: &mut Context) -> Var {
        SinGan::draw_sized(self, size, context)
    }
}
