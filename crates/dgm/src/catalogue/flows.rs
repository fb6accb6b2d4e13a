//! The flows of the catalogue.

use dgm_core::{Kind, Layout, Support, TrainSettings};
use dgm_flow::{
    GlowConfig, IResNetConfig, IafConfig, MafConfig, NiceConfig, NsfConfig, PlanarConfig,
    RadialConfig, RealNvpConfig,
};

use super::DataKind::{Binary, Image, Real, Table};
use super::recipe::Defaults;
use super::{Entry, Facts, Family, LabelUse, Needs, can, regularised};
use crate::pipeline::Intake;

pub(super) const NICE: Entry = Entry {
    name: "nice",
    family: Family::Flow,
    data: &[Binary, Real, Image, Table],
    likelihood: Some(Kind::Exact),
    can: can!["score", "encode", "decode", "classify"],
    about: "Additive couplings and a scaling layer",
    labels: LabelUse::Condition,
    needs: Needs::Rows,
    intake: Intake::Dequantised,
    recipe: &Defaults {
        config: |facts| {
            NiceConfig::new(plain(facts)).layers(12).hidden(dense(facts)).logit(logit(facts))
        },
        training: for_dense,
    },
};

pub(super) const REALNVP: Entry = Entry {
    name: "realnvp",
    about: "Affine couplings; convolutional and multiscale on images",
    recipe: &Defaults { config: realnvp, training: for_either },
    ..NICE
};

pub(super) const GLOW: Entry = Entry {
    name: "glow",
    about: "Affine couplings with actnorm and invertible 1×1 convolutions",
    recipe: &Defaults { config: glow, training: for_either },
    ..NICE
};

pub(super) const IRESNET: Entry = Entry {
    name: "iresnet",
    about: "Invertible residual network; past 16 columns its likelihood is an unbiased estimate",
    recipe: &Defaults { config: iresnet, training: for_iresnet },
    ..NICE
};

pub(super) const MAF: Entry = Entry {
    name: "maf",
    about: "Masked autoregressive flow, which is quickest to score",
    recipe: &Defaults {
        config: |facts| {
            MafConfig::new(plain(facts)).layers(8).hidden(dense(facts)).logit(logit(facts))
        },
        training: for_dense,
    },
    ..NICE
};

pub(super) const IAF: Entry = Entry {
    name: "iaf",
    data: &[Binary, Real, Table],
    about: "Inverse autoregressive flow, which is quickest to sample",
    recipe: &Defaults {
        config: |facts| {
            IafConfig::new(plain(facts)).layers(8).hidden(dense(facts)).logit(logit(facts))
        },
        training: for_dense,
    },
    ..NICE
};

pub(super) const PLANAR: Entry = Entry {
    name: "planar",
    about: "Planar layers, for a few columns",
    recipe: &Defaults {
        config: |facts| PlanarConfig::new(plain(facts)).logit(logit(facts)),
        training: for_simple,
    },
    ..IAF
};

pub(super) const RADIAL: Entry = Entry {
    name: "radial",
    about: "Radial layers, for a few columns",
    recipe: &Defaults {
        config: |facts| RadialConfig::new(plain(facts)).logit(logit(facts)),
        training: for_simple,
    },
    ..IAF
};

pub(super) const NSF: Entry = Entry {
    name: "nsf",
    about: "Neural spline flow, the most flexible in a few dimensions",
    recipe: &Defaults { config: nsf, training: for_either },
    ..NICE
};

fn plain(facts: &Facts) -> Layout {
    Layout { image: None, ..facts.layout() }
}

/// A narrow margin parts pure black from dark grey, which drawings need and photographs do not.
fn logit(facts: &Facts) -> f64 {
    match facts.support {
        Support::Unit if facts.shape.channels >= 3 => 0.05,
        Support::Unit => 1e-6,
        _ => 0.0,
    }
}

/// Most pixels of a drawing are black, and couplings alone are slow to learn the shape of their noise.
fn warp(facts: &Facts) -> usize {
    if facts.is_large_image() && facts.shape.channels == 1 { 12 } else { 0 }
}

fn dense(facts: &Facts) -> Vec<usize> {
    vec![facts.units(2, 64, 256); if facts.rows < 100 * facts.width { 1 } else { 2 }]
}

fn hidden(facts: &Facts) -> Vec<usize> {
    if facts.is_large_image() { vec![32, 32] } else { dense(facts) }
}

/// Small images do better with dense networks, which see all of them at once.
fn layout(facts: &Facts) -> Layout {
    if facts.is_large_image() { facts.layout() } else { plain(facts) }
}

fn realnvp(facts: &Facts) -> RealNvpConfig {
    let layers = if facts.is_large_image() { 6 } else { 12 };
    RealNvpConfig::new(layout(facts))
        .layers(layers)
        .hidden(hidden(facts))
        .widen(true)
        .warp(warp(facts))
        .logit(logit(facts))
}

fn glow(facts: &Facts) -> GlowConfig {
    let layers = if facts.is_large_image() { 6 } else { 12 };
    GlowConfig::new(layout(facts))
        .layers(layers)
        .hidden(hidden(facts))
        .widen(true)
        .warp(warp(facts))
        .logit(logit(facts))
}

fn nsf(facts: &Facts) -> NsfConfig {
    NsfConfig::new(layout(facts))
        .layers(if facts.width > 64 { 4 } else { 6 })
        .hidden(hidden(facts))
        .logit(logit(facts))
}

fn iresnet(facts: &Facts) -> IResNetConfig {
    let layers = if facts.is_large_image() { 4 } else { 10 };
    IResNetConfig::new(layout(facts))
        .layers(layers)
        .hidden(hidden(facts))
        .warp(warp(facts))
        .logit(logit(facts))
}

fn for_dense(facts: &Facts, settings: TrainSettings) -> TrainSettings {
    regularised(facts, settings).clip(facts.width.max(100) as f64)
}

fn for_either(facts: &Facts, settings: TrainSettings) -> TrainSettings {
    if facts.is_large_image() { settings } else { for_dense(facts, settings) }
}

/// The bound on its norms already holds the weights back.
fn for_iresnet(facts: &Facts, settings: TrainSettings) -> TrainSettings {
    for_either(facts, settings).learning_rate(5e-3).weight_decay(0.0)
}

/// Their few weights must each travel far.
fn for_simple(_: &Facts, settings: TrainSettings) -> TrainSettings {
    settings.learning_rate(1e-2).batch(256)
}
