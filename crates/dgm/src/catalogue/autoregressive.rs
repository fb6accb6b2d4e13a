//! The autoregressive models of the catalogue.

use dgm_ar::{
    ConvNadeConfig, GatedPixelCnnConfig, MadeConfig, NadeConfig, OrderlessNadeConfig,
    PixelCnnConfig, PixelRnnConfig, Recurrence, WaveNetConfig,
};
use dgm_core::{Activation, Kind, Support, TrainSettings};

use super::DataKind::{Audio, Binary, Image, Real, Table};
use super::recipe::Defaults;
use super::{Entry, Facts, Family, LabelUse, Needs, can, decayed, regularised};
use crate::pipeline::Intake;

pub(super) const MADE: Entry = Entry {
    name: "made",
    family: Family::Ar,
    data: &[Binary, Real, Image, Table],
    likelihood: Some(Kind::Exact),
    can: can!["score"],
    about: "Masked autoencoder for distribution estimation",
    labels: LabelUse::None,
    needs: Needs::Rows,
    intake: Intake::Any,
    recipe: &Defaults { config: made, training: regularised },
};

pub(super) const FVSBN: Entry = Entry {
    name: "fvsbn",
    about: "Fully visible sigmoid belief network: each cell is a linear model of those before it",
    recipe: &Defaults { config: fvsbn, training: for_fvsbn },
    ..MADE
};

pub(super) const NADE: Entry = Entry {
    name: "nade",
    data: &[Binary, Table],
    about: "Neural autoregressive distribution estimator",
    intake: Intake::Bits,
    recipe: &Defaults { config: nade, training: regularised },
    ..MADE
};

pub(super) const RNADE: Entry = Entry {
    name: "rnade",
    about: "NADE for real values, with mixture outputs and rescaled activations",
    recipe: &Defaults { config: rnade, training: regularised },
    ..MADE
};

pub(super) const ORDERLESS_NADE: Entry = Entry {
    name: "orderless-nade",
    can: can!["score", "impute"],
    about: "Deep NADE over every order, which fills in any cells from any others",
    recipe: &Defaults { config: orderless_nade, training: regularised },
    ..NADE
};

pub(super) const NADE_K: Entry = Entry {
    name: "nade-k",
    about: "Orderless NADE that refines its guesses over several passes",
    recipe: &Defaults {
        config: |facts| orderless_nade(facts).k(2).orders(2),
        training: regularised,
    },
    ..ORDERLESS_NADE
};

pub(super) const CONV_NADE: Entry = Entry {
    name: "conv-nade",
    data: &[Binary, Image],
    about: "Orderless NADE with convolutions, for images of bits",
    needs: Needs::Images,
    recipe: &Defaults { config: |facts| ConvNadeConfig::new(facts.shape), training: regularised },
    ..ORDERLESS_NADE
};

pub(super) const PIXELCNN: Entry = Entry {
    name: "pixelcnn",
    data: &[Binary, Image],
    can: can!["score", "impute"],
    about: "Masked convolutions; it can complete the lower part of an image",
    needs: Needs::Images,
    recipe: &Defaults { config: pixelcnn, training: decayed },
    ..MADE
};

pub(super) const GATED_PIXELCNN: Entry = Entry {
    name: "gated-pixelcnn",
    about: "Gated convolutions with no blind spot, conditioned on the label if there are labels",
    can: can!["score", "impute", "classify"],
    labels: LabelUse::Condition,
    recipe: &Defaults { config: gated_pixelcnn, training: decayed },
    ..PIXELCNN
};

pub(super) const ROW_LSTM: Entry = Entry {
    name: "row-lstm",
    about: "PixelRNN that runs down the rows",
    recipe: &Defaults {
        config: |facts| PixelRnnConfig::new(facts.shape, facts.support),
        training: decayed,
    },
    ..PIXELCNN
};

pub(super) const DIAGONAL_BILSTM: Entry = Entry {
    name: "diagonal-bilstm",
    about: "PixelRNN that runs along the diagonals from both top corners",
    recipe: &Defaults {
        config: |facts| {
            PixelRnnConfig::new(facts.shape, facts.support)
                .recurrence(Recurrence::Diagonal)
                .layers(2)
        },
        training: decayed,
    },
    ..PIXELCNN
};

pub(super) const WAVENET: Entry = Entry {
    name: "wavenet",
    data: &[Audio],
    about: "Dilated causal convolutions on μ-law sound",
    needs: Needs::Sound,
    recipe: &Defaults {
        config: |facts| WaveNetConfig::new(facts.width, facts.support),
        training: decayed,
    },
    ..MADE
};

fn fvsbn(facts: &Facts) -> MadeConfig {
    MadeConfig::new(facts.width, facts.support).hidden(Vec::new())
}

/// A linear model of bits needs large weights, and so large steps and little decay.
fn for_fvsbn(facts: &Facts, settings: TrainSettings) -> TrainSettings {
    match facts.support {
        Support::BINARY if facts.rows >= 2 * facts.width => {
            settings.learning_rate(0.01).weight_decay(0.005)
        }
        _ => regularised(facts, settings),
    }
}

fn made(facts: &Facts) -> MadeConfig {
    let config = MadeConfig::new(facts.width, facts.support);
    match facts.support {
        Support::BINARY => {
            let hidden = facts.units(8, 256, (facts.rows / 32).next_multiple_of(64).min(2048));
            config.hidden(vec![hidden]).direct(true).dropout(if facts.rows < 20_000 {
                0.2
            } else {
                0.1
            })
        }
        _ if facts.rows < 5000 => config.hidden(vec![facts.units(4, 128, 512)]),
        _ => config.hidden(vec![facts.units(8, 128, 512); 2]),
    }
}

fn nade(facts: &Facts) -> NadeConfig {
    NadeConfig::new(facts.width, facts.support).hidden(facts.units(4, 128, 512))
}

fn rnade(facts: &Facts) -> NadeConfig {
    NadeConfig::new(facts.width, facts.support)
        .hidden(facts.units(8, 128, 256))
        .activation(Activation::Relu)
        .rescale(true)
}

fn orderless_nade(facts: &Facts) -> OrderlessNadeConfig {
    OrderlessNadeConfig::new(facts.width).hidden(vec![facts.units(2, 128, 512); 2])
}

/// Dilations that reach past the image would read nothing but padding.
fn within(facts: &Facts, dilations: &[usize]) -> Vec<usize> {
    let side = facts.shape.height.max(facts.shape.width);
    dilations.iter().map(|&dilation| dilation.min(side.div_ceil(4))).collect()
}

fn pixelcnn(facts: &Facts) -> PixelCnnConfig {
    let config = PixelCnnConfig::new(facts.shape, facts.support);
    let dilations = within(facts, &config.dilations);
    config.dilations(dilations)
}

fn gated_pixelcnn(facts: &Facts) -> GatedPixelCnnConfig {
    let config = GatedPixelCnnConfig::new(facts.shape, facts.support, facts.conditions);
    let dilations = within(facts, &config.dilations);
    config.dilations(dilations)
}
