//! A Gaussian encoder and a decoder of rows, for the VAEs that train on other losses than a likelihood.

use dgm_core::dist::DiagonalNormal;
use dgm_core::nn::{Decoder, Encoder, Tower};
use dgm_core::{
    Activation, Context, Init, Layout, Network, Real, Result, Support, Var, module, settings,
};

settings! {
    /// The sizes of an encoder, and of the decoder that mirrors it.
    pub struct AutoencoderConfig() {
        /// Dimensions of the code.
        latents: usize = 32 => COUNT,
        /// For images, the channels of each convolution of the encoder, which halves them; `[]` for none.
        channels: Vec<usize> = Vec::new() => Each(COUNT),
        /// Units in each dense hidden layer of the encoder; the decoder mirrors the whole encoder.
        hidden: Vec<usize> = vec![256] => Each(COUNT),
        /// The hidden activation: `relu`, `leaky-relu`, `elu`, `silu`, `gelu`, `softplus`, `tanh` or `sigmoid`.
        activation: Activation = Activation::LeakyRelu,
    }
}

impl AutoencoderConfig {
    pub(crate) fn tower(&self, layout: Layout) -> Tower<'_> {
        Tower {
            layout,
            channels: &self.channels,
            hidden: &self.hidden,
            activation: self.activation,
        }
    }

    /// For codes that have `more` dimensions than `latents`.
    pub(crate) fn build<T: Real>(
        &self,
        layout: Layout,
        support: Support,
        more: usize,
        init: &mut Init,
    ) -> Result<Autoencoder<T>> {
        let (tower, latents) = (self.tower(layout), self.latents + more);
        let (encoder, decoder) =
            (Encoder::new(tower, 2 * latents, init)?, Decoder::new(tower, latents, 1, init)?);
        Ok(Autoencoder { encoder, decoder: Box::new(decoder), layout, support, latents })
    }
}

pub(crate) struct Autoencoder<T: Real> {
    pub encoder: Encoder<T>,
    pub decoder: Box<dyn Network<T>>,
    pub layout: Layout,
    pub support: Support,
    pub latents: usize,
}
module!(Autoencoder { encoder: "encoder", decoder: "decoder" });

impl<T: Real> Autoencoder<T> {
    /// q(z | x).
    pub fn posterior(&self, x: &Var<T>, context: &mut Context<T>) -> DiagonalNormal<T> {
        DiagonalNormal::from_halves(&self.encoder.forward(x, context))
    }

    /// The row of each code.
    pub fn decode(&self, codes: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let outputs = self.decoder.forward(codes, context);
        if self.support == Support::Unit { outputs.sigmoid() } else { outputs }
    }
}

/// Gives a model with a field `autoencoder` its domain, codes and samples. Its method `$row` makes the row of a code.
macro_rules! autoencoder {
    ($model:ident, $($row:ident).+) => {
        impl<T: Real> dgm_core::Model<T> for $model<T> {
            fn domain(&self) -> dgm_core::Domain {
                self.autoencoder.layout.domain(self.autoencoder.support)
            }
        }

        impl<T: Real> dgm_core::Encode<T> for $model<T> {
            fn encode_batch(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
                self.autoencoder.posterior(x, context).mean
            }
        }

        impl<T: Real> dgm_core::Decode<T> for $model<T> {
            fn code_width(&self) -> usize {
                self.autoencoder.latents
            }

            fn decode_batch(&self, codes: &Var<T>, context: &mut Context<T>) -> Var<T> {
                self.$($row).+(codes, context)
            }
        }

        impl<T: Real> dgm_core::Sample<T> for $model<T> {
            fn draw(&self, context: &mut Context<T>) -> Var<T> {
                self.$($row).+(&context.normal(self.autoencoder.latents), context)
            }
        }
    };
}
pub(crate) use autoencoder;
