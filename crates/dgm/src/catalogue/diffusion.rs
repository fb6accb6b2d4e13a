//! The diffusion models of the catalogue.

use dgm_core::{Kind, Layout, Support, TrainSettings};
use dgm_diffusion::{
    DdpmConfig, Diffusion, FlowMatchingConfig, NetworkConfig, Process, SamplerConfig,
};

use super::DataKind::{Binary, Image, Real, Table};
use super::{DataStatistics, Entry, Family, LabelUse, NormalCodes, Preprocessing, Profile};
use crate::recipe;

/// With no budget, a run takes steps on about this many values in all: some five minutes of two cores, for images.
const TRAINING_VALUES: usize = 600_000_000;

pub(super) fn entries() -> Vec<Entry> {
    let profile =
        Profile::new(Family::Diffusion, &[Binary, Real, Image, Table], Preprocessing::Dequantised)
            .labels(LabelUse::Condition)
            .samples_slowly()
            .sampler_settings(&["solver", "sample_steps", "crowding", "guidance", "autoguidance"]);
    vec![
        profile.approximates(Kind::Estimate).entry(
            "flow-matching",
            "Learns the velocity of straight paths from noise to data; the default for images",
            recipe!(flow_matching, training),
        ),
        profile.entry(
            "ddpm",
            "Denoising diffusion, scored by its variational bound",
            recipe!(ddpm, training),
        ),
    ]
}

fn flow_matching(data: &DataStatistics) -> FlowMatchingConfig {
    let power = match data.shape.cells() {
        0 if is_tabular(data) => 4.0,
        0 => 2.0,
        _ => 1.0,
    };
    let mut config = FlowMatchingConfig::new(layout(data), data.support).time_power(power);
    (config.network, config.sampler) = (network(data), sampler(data));
    if data.is_colour_image() && data.conditions == 0 {
        return config.autoguidance(0.15).crowding(1.3);
    }
    config
}

fn ddpm(data: &DataStatistics) -> DdpmConfig {
    let mut config = DdpmConfig::new(layout(data), data.support);
    (config.network, config.sampler) = (network(data), sampler(data));
    config
}

/// Whether rows are several real columns, which are often skewed and closely tied to each other.
fn is_tabular(data: &DataStatistics) -> bool {
    data.support == Support::Real && data.shape.cells() == 0 && (3..=32).contains(&data.width)
}

/// Small images do better with a dense network, which sees all of them at once.
fn layout(data: &DataStatistics) -> Layout {
    Layout { image: data.layout().image.filter(|_| data.is_large_image()), ..data.layout() }
}

fn network(data: &DataStatistics) -> NetworkConfig {
    let config = NetworkConfig::new();
    if !data.is_large_image() {
        return config.channels(vec![data.units(4, 128, 512)]).warp(is_tabular(data));
    }
    let side = data.shape.height.max(data.shape.width);
    let patch = if side > 16 { 2 } else { 1 };
    // Halvings down to at most 8×8, and at least one.
    let halvings = side.div_ceil(8 * patch).next_power_of_two().ilog2().clamp(1, 7);
    let channels = (0..=halvings).map(|level| if level == 0 { 32 } else { 64 }).collect();
    config.patch(patch).channels(channels)
}

/// Guidance makes pictures cleaner, but would bias a table.
fn sampler(data: &DataStatistics) -> SamplerConfig {
    let config = SamplerConfig::new();
    match (data.is_large_image(), data.conditions) {
        (false, _) => config,
        (true, 0) => config.autoguidance(0.2),
        (true, _) => config.autoguidance(0.1).guidance(0.5).sample_steps(16),
    }
}

fn training(data: &DataStatistics, settings: TrainSettings) -> TrainSettings {
    let steps = (TRAINING_VALUES / (settings.batch * data.width)).clamp(2000, 20_000);
    let rate = if is_tabular(data) { 0.01 } else { settings.learning_rate };
    settings.learning_rate(rate).steps(if data.seconds.is_some() { 0 } else { steps as u64 })
}

impl<P: Process> NormalCodes for Diffusion<f32, P> {}
