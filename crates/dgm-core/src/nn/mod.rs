//! Layers and the networks made of them.
//!
//! Channels are always the last axis: images are `[n, H, W, c]`, and sequences `[n, t, c]`. A
//! [`Sequential`] holds anything that is a [`Network`](crate::Network), and an
//! [`Activation`](crate::Activation) is one. A [`Builder`] fills one without the size of each input being
//! spelt out, and a [`Tower`] describes an [`Encoder`] and the [`Decoder`] that mirrors it.

mod attention;
mod builder;
mod conditioned;
mod conv;
mod dct;
mod dense;
mod embedding;
mod gru;
mod lstm;
mod masked;
mod mlp;
mod moments;
mod norm;
mod sequential;
mod spectral;
mod token_lstm;
mod tower;
mod weightless;

pub use attention::{GatedSelfAttention, MultiHeadAttention, attention};
pub use builder::{Builder, LinearMap, Normalisation};
pub use conditioned::{ConditionBias, Conditioned};
pub use conv::{Conv, ConvTransposed};
pub use dct::Dct;
pub use dense::Dense;
pub use embedding::Embedding;
pub use gru::{ConvGruCell, GruCell};
pub use lstm::{ConvLstmCell, LstmCell, Memory};
pub use masked::{Cursor, MaskedMlp};
pub use mlp::Mlp;
pub use norm::{BatchNorm, ConditionalBatchNorm, GroupNorm, InstanceNorm, LayerNorm};
pub use sequential::{Residual, Sequential};
pub use spectral::SpectralNorm;
pub use token_lstm::TokenLstm;
pub use tower::{Decoder, Downsampling, Encoder, Tower, Upsampling};
pub use weightless::{
    AvgPool, ConcatCondition, Dropout, Flatten, MaxPool, PixelShuffle, PixelUnshuffle, Unflatten,
    Upsample,
};

use crate::{Real, Var};

/// `[n, …, channels]` as `[n, positions, channels]`.
fn by_position<T: Real>(x: &Var<T>) -> Var<T> {
    let [rows, ref between @ .., channels] = *x.shape() else {
        panic!("a layer takes rows and channels, not shape {:?}", x.shape())
    };
    x.reshape([rows, between.iter().product(), channels])
}
