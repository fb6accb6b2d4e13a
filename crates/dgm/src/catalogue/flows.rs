//! The flows of the catalogue.

use dgm_core::{Layout, Support, TrainSettings};
use dgm_flow::{
    Flow, GlowConfig, IResNetConfig, IafConfig, MafConfig, NiceConfig, NsfConfig, PlanarConfig,
    RadialConfig, RealNvpConfig,
};

use super::DataKind::{Binary, Image, Real, Table};
use super::{
    DataStatistics, Entry, Family, LabelUse, NormalCodes, Preprocessing, Profile, regularised,
};
use crate::recipe;

pub(super) fn entries() -> Vec<Entry> {
    let flow = |data| {
        Profile::new(Family::Flow, data, Preprocessing::Dequantised).labels(LabelUse::Condition)
    };
    let (any, narrow) = (flow(&[Binary, Real, Image, Table]), flow(&[Binary, Real, Table]));
    vec![
        any.entry(
            "nice",
            "Additive couplings and a scaling layer",
            recipe!(
                |data| {
                    NiceConfig::new(for_whitening(data))
                        .layers(12)
                        .hidden(dense(data))
                        .logit(logit(data))
                        .whiten(data.is_colour_image())
                },
                for_dense
            ),
        ),
        any.entry(
            "realnvp",
            "Affine couplings; convolutional and multiscale on images",
            recipe!(realnvp, for_either),
        ),
        any.entry(
            "glow",
            "Affine couplings with actnorm and invertible 1×1 convolutions",
            recipe!(glow, for_either),
        ),
        any.entry(
            "iresnet",
            "Invertible residual network; past 16 columns its likelihood is an unbiased estimate",
            recipe!(iresnet, for_iresnet),
        ),
        any.entry(
            "maf",
            "Masked autoregressive flow, which is quickest to score",
            recipe!(
                |data| {
                    MafConfig::new(for_whitening(data))
                        .layers(8)
                        .hidden(dense(data))
                        .logit(logit(data))
                        .whiten(data.is_colour_image())
                },
                for_dense
            ),
        ),
        narrow.entry(
            "iaf",
            "Inverse autoregressive flow, which is quickest to sample",
            recipe!(
                |data| {
                    IafConfig::new(plain(data)).layers(8).hidden(dense(data)).logit(logit(data))
                },
                for_dense
            ),
        ),
        narrow.entry(
            "planar",
            "Planar layers, for a few columns",
            recipe!(|data| PlanarConfig::new(plain(data)).logit(logit(data)), for_simple),
        ),
        narrow.entry(
            "radial",
            "Radial layers, for a few columns",
            recipe!(|data| RadialConfig::new(plain(data)).logit(logit(data)), for_simple),
        ),
        any.entry(
            "nsf",
            "Neural spline flow, the most flexible in a few dimensions",
            recipe!(nsf, for_either),
        ),
    ]
}

fn plain(data: &DataStatistics) -> Layout {
    Layout { image: None, ..data.layout() }
}

/// A dense flow needs to know an image's shape only to whiten it.
fn for_whitening(data: &DataStatistics) -> Layout {
    if data.is_colour_image() { data.layout() } else { plain(data) }
}

/// A narrow margin parts pure black from dark grey, which drawings need and photographs do not.
fn logit(data: &DataStatistics) -> f64 {
    match data.support {
        Support::Unit if data.shape.channels >= 3 => 0.05,
        Support::Unit => 1e-6,
        _ => 0.0,
    }
}

/// Most pixels of a drawing are black, and couplings alone are slow to learn the shape of their noise.
fn warp(data: &DataStatistics) -> usize {
    if data.is_large_image() && data.shape.channels == 1 { 12 } else { 0 }
}

/// Convolutions alone draw strokes that make no figure. Dense layers see the whole of it, but need many images.
fn dense_level(data: &DataStatistics) -> usize {
    if warp(data) > 0 && data.rows >= 5000 { 256 } else { 0 }
}

fn dense(data: &DataStatistics) -> Vec<usize> {
    vec![data.units(2, 64, 256); if data.rows < 100 * data.width { 1 } else { 2 }]
}

fn hidden(data: &DataStatistics) -> Vec<usize> {
    if data.is_large_image() { vec![32, 32] } else { dense(data) }
}

/// Small images do better with dense networks, which see all of them at once.
fn layout(data: &DataStatistics) -> Layout {
    if data.is_large_image() { data.layout() } else { plain(data) }
}

/// On plain rows, each of those maps is a layer as wide as the row.
fn affords_linear_maps(data: &DataStatistics) -> bool {
    data.is_large_image() || data.affordable(data.width) == data.width
}

fn realnvp(data: &DataStatistics) -> RealNvpConfig {
    let layers = if data.is_large_image() { 6 } else { 12 };
    RealNvpConfig::new(layout(data))
        .layers(layers)
        .hidden(hidden(data))
        .widen(true)
        .dense(dense_level(data))
        .warp(warp(data))
        .logit(logit(data))
        .whiten(data.is_colour_image())
}

fn glow(data: &DataStatistics) -> GlowConfig {
    let layers = if data.is_large_image() { 6 } else { 12 };
    GlowConfig::new(layout(data))
        .linear(affords_linear_maps(data))
        .layers(layers)
        .hidden(hidden(data))
        .widen(true)
        .dense(dense_level(data))
        .warp(warp(data))
        .logit(logit(data))
        .whiten(data.is_colour_image())
}

fn nsf(data: &DataStatistics) -> NsfConfig {
    NsfConfig::new(layout(data))
        .layers(if data.width > 64 { 4 } else { 6 })
        .linear(affords_linear_maps(data))
        .hidden(hidden(data))
        .logit(logit(data))
        .whiten(data.is_colour_image())
}

fn iresnet(data: &DataStatistics) -> IResNetConfig {
    let layers = if data.is_large_image() { 4 } else { 10 };
    IResNetConfig::new(layout(data))
        .layers(layers)
        .hidden(hidden(data))
        .warp(warp(data))
        .logit(logit(data))
        .whiten(data.is_colour_image())
}

fn for_dense(data: &DataStatistics, settings: TrainSettings) -> TrainSettings {
    let settings = if data.is_colour_image() {
        settings.learning_rate(3e-4).weight_decay(0.1)
    } else {
        settings
    };
    regularised(data, settings).clip(data.width.max(100) as f64)
}

fn for_either(data: &DataStatistics, settings: TrainSettings) -> TrainSettings {
    if data.is_large_image() { settings } else { for_dense(data, settings) }
}

/// The bound on its norms already holds the weights back.
fn for_iresnet(data: &DataStatistics, settings: TrainSettings) -> TrainSettings {
    let settings = if data.is_colour_image() { settings.batch(16) } else { settings };
    for_either(data, settings).learning_rate(5e-3).weight_decay(0.0)
}

/// Their few weights must each travel far.
fn for_simple(_: &DataStatistics, settings: TrainSettings) -> TrainSettings {
    settings.learning_rate(1e-2).batch(256)
}

impl<C: Send + Sync> NormalCodes for Flow<f32, C> {}
