//! The autoregressive models of the catalogue.

use dgm_ar::{
    ConvNadeConfig, GatedPixelCnnConfig, MadeConfig, MultiscalePixelCnnConfig, NadeConfig,
    OrderlessNadeConfig, PixelCnnConfig, PixelRnnConfig, Recurrence, WaveNet, WaveNetConfig,
};
use dgm_core::ndarray::Array2;
use dgm_core::train::Optimiser;
use dgm_core::{Activation, Result, Rng, Support, TrainSettings};

use super::DataKind::{Audio, Binary, Image, Real, Table};
use super::{
    DataStatistics, Entry, Family, LabelUse, Preprocessing, Profile, SampleSequences,
    SequenceDensity, decayed, regularised, table,
};
use crate::recipe;

pub(super) fn entries() -> Vec<Entry> {
    let model = |data, preprocessing| Profile::new(Family::Ar, data, preprocessing);
    let rows = model(&[Binary, Real, Image, Table], Preprocessing::Any);
    let (bits, images) =
        (model(&[Binary, Table], Preprocessing::Bits), model(&[Binary, Image], Preprocessing::Any));
    vec![
        rows.entry(
            "fvsbn",
            "Fully visible sigmoid belief network: each dimension is a linear model of those before it",
            recipe!(fvsbn, for_fvsbn),
        ),
        bits.entry(
            "nade",
            "Neural autoregressive distribution estimator",
            recipe!(nade, regularised),
        ),
        rows.entry(
            "rnade",
            "NADE for real values, with mixture outputs and rescaled activations",
            recipe!(rnade, regularised),
        ),
        bits.entry(
            "orderless-nade",
            "Deep NADE over every order, which imputes any values from any others",
            recipe!(orderless_nade, regularised),
        ),
        bits.samples_slowly().entry(
            "nade-k",
            "Orderless NADE that refines its guesses over several passes",
            recipe!(|data| orderless_nade(data).k(2).orders(2), regularised),
        ),
        model(&[Binary, Image], Preprocessing::Bits).samples_slowly().entry(
            "conv-nade",
            "Orderless NADE with convolutions, for images of bits",
            recipe!(|data| ConvNadeConfig::new(data.shape), regularised),
        ),
        rows.entry(
            "made",
            "Masked autoencoder for distribution estimation",
            recipe!(made, regularised),
        ),
        table::entry(),
        images.entry(
            "pixelcnn",
            "Masked convolutions; it can complete the lower part of an image",
            recipe!(pixelcnn, for_pixelcnn),
        ),
        images.labels(LabelUse::Condition).entry(
            "gated-pixelcnn",
            "Gated convolutions with no blind spot, conditioned on the label if there are labels",
            recipe!(gated_pixelcnn, for_pixelcnn),
        ),
        images.entry(
            "row-lstm",
            "PixelRNN that runs down the rows",
            recipe!(|data| PixelRnnConfig::new(data.shape, data.support), decayed),
        ),
        images.entry(
            "diagonal-bilstm",
            "PixelRNN that runs along the diagonals from both top corners",
            recipe!(
                |data| {
                    PixelRnnConfig::new(data.shape, data.support)
                        .recurrence(Recurrence::Diagonal)
                        .layers(2)
                },
                decayed
            ),
        ),
        images.entry(
            "multiscale-pixelcnn",
            "PixelCNN from coarse to fine, which samples an image in a few parallel passes",
            recipe!(|data| MultiscalePixelCnnConfig::new(data.shape, data.support), for_pixelcnn),
        ),
        model(&[Audio], Preprocessing::Any).entry(
            "wavenet",
            "Dilated causal convolutions on μ-law audio",
            recipe!(|data| WaveNetConfig::new(data.width, data.support), decayed),
        ),
    ]
}

fn fvsbn(data: &DataStatistics) -> MadeConfig {
    let config = MadeConfig::new(data.width, data.support).hidden(Vec::new());
    // Each parameter of a mixture has a weight for every pair of values.
    if data.is_colour_image() { config.components(1) } else { config }
}

/// A linear model of bits needs large weights, and so large steps and little decay.
fn for_fvsbn(data: &DataStatistics, settings: TrainSettings) -> TrainSettings {
    match data.support {
        Support::BINARY if data.rows >= 2 * data.width => {
            settings.learning_rate(0.01).weight_decay(0.005)
        }
        _ if data.is_colour_image() => decayed(data, settings).learning_rate(1e-4),
        _ => regularised(data, settings),
    }
}

fn made(data: &DataStatistics) -> MadeConfig {
    let config = MadeConfig::new(data.width, data.support);
    match data.support {
        Support::BINARY => {
            let hidden = data.units(8, 256, (data.rows / 32).next_multiple_of(64).min(2048));
            config.hidden(vec![hidden]).direct(true).dropout(if data.rows < 20_000 {
                0.2
            } else {
                0.1
            })
        }
        _ if data.rows < 5000 => config.hidden(vec![data.units(4, 128, 512)]),
        _ => config.hidden(vec![data.units(8, 128, 512); 2]),
    }
}

fn nade(data: &DataStatistics) -> NadeConfig {
    NadeConfig::new(data.width, data.support).hidden(data.units(4, 128, 512))
}

fn rnade(data: &DataStatistics) -> NadeConfig {
    NadeConfig::new(data.width, data.support)
        .hidden(data.units(8, 128, 256))
        .activation(Activation::Relu)
        .rescale(true)
}

fn orderless_nade(data: &DataStatistics) -> OrderlessNadeConfig {
    OrderlessNadeConfig::new(data.width).hidden(vec![data.units(2, 128, 512); 2])
}

/// Dilations that reach past the image would read nothing but padding.
fn within(data: &DataStatistics, dilations: &[usize]) -> Vec<usize> {
    let side = data.shape.height.max(data.shape.width);
    dilations.iter().map(|&dilation| dilation.min(side.div_ceil(4))).collect()
}

fn pixelcnn(data: &DataStatistics) -> PixelCnnConfig {
    let config = PixelCnnConfig::new(data.shape, data.support);
    let dilations = within(data, &config.dilations);
    config.dilations(dilations)
}

fn gated_pixelcnn(data: &DataStatistics) -> GatedPixelCnnConfig {
    let config = GatedPixelCnnConfig::new(data.shape, data.support, data.conditions);
    let dilations = within(data, &config.dilations);
    config.dilations(dilations)
}

/// Over the many positions of a large image, Muon adds little to the cost of a step.
fn for_pixelcnn(data: &DataStatistics, settings: TrainSettings) -> TrainSettings {
    let settings = decayed(data, settings);
    if data.is_large_image() { settings.optimiser(Optimiser::Muon) } else { settings }
}

impl SampleSequences for WaveNet {
    fn sequences(
        &self,
        count: usize,
        length: usize,
        rng: &mut Rng,
        observer: &(dyn Fn(f64) + Sync),
    ) -> Result<Array2<f32>> {
        let clips = self.sample_clips_observed(count, length, rng, observer)?;
        Ok(clips.into_shape_with_order((count * length, 1)).expect("contiguous clips"))
    }
}

impl SequenceDensity for WaveNet {
    fn sequence_log_prob(&self, steps: &[f32]) -> Result<f64> {
        self.clip_log_prob(steps)
    }
}
