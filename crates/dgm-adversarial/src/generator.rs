//! A GAN's generator.

use dgm_core::nn::{Builder, LinearMap, Normalisation, Sequential};
use dgm_core::{Activation, ConvKernel, Init, Layout, Real, Result, settings};

use crate::ConvolutionConfig;

settings! {
    /// The settings of a GAN's generator.
    pub struct GeneratorConfig() {
        /// Dimensions of the generator's noise.
        latents: usize = 64 => COUNT,
        /// Units in each dense hidden layer of the generator.
        hidden: Vec<usize> = vec![256, 256] => Each(COUNT),
        /// The generator's activation: `relu`, `leaky-relu`, `elu`, `silu`, `gelu`, `softplus`, `tanh` or `sigmoid`.
        activation: Activation = Activation::LeakyRelu,
        /// Whether the generator has batch norm.
        batch_norm: bool = false,
        /// Dimensions of one embedding of the condition, on which each block's batch norm is conditioned with a chunk of the noise, as in BigGAN; 0 for none.
        embedding: usize = 0 => COUNT_OR_ZERO,
        /// With `embedding`, whether blocks are bottlenecks that each see all the noise, as in BigGAN-deep.
        deep: bool = false,
    }
}

impl GeneratorConfig {
    /// The network from the noise, `auxiliary` further inputs and any condition to a row. It ends in `last`.
    pub(crate) fn network<T: Real>(
        &self,
        layout: Layout,
        convolutions: &ConvolutionConfig,
        auxiliary: usize,
        last: Activation,
        init: &mut Init,
    ) -> Result<Sequential<T>> {
        let (shapes, attended) = convolutions.shapes(layout)?;
        let (inputs, smallest) = (Layout::rows(self.latents + auxiliary), shapes[shapes.len() - 1]);
        let mut net = Builder::new(inputs.shape(), self.activation, init);
        net.normalisation =
            if self.batch_norm { Normalisation::Batch } else { Normalisation::None };
        net.random_biases = true;
        net.concat_condition(layout.conditions);
        for &units in &self.hidden {
            net.hidden(LinearMap::Dense(units))?;
        }
        let to_smallest = LinearMap::Dense(smallest.cells());
        if shapes.len() == 1 {
            // Columns of a table lie anywhere, so this layer keeps its bias.
            net.normalisation = Normalisation::None;
            return Ok(net.linear(to_smallest, last)?.finish());
        }
        net.linear(to_smallest, Activation::Identity)?.unflatten(smallest).activate()?;
        for level in (1..shapes.len()).rev() {
            if attended == Some(level) {
                net.self_attention()?;
            }
            if level > 1 {
                convolutions.upsample(&mut net, shapes[level - 1])?;
            }
        }
        let to_image = LinearMap::Transposed(ConvKernel::halving(), shapes[0]);
        Ok(net.linear(to_image, last)?.flatten().finish())
    }
}

/// A DCGAN's generator, from so many `inputs` to the flat images of `layout`. It ends in `last`.
pub(crate) fn image_generator<T: Real>(
    layout: Layout,
    inputs: usize,
    channels: &[usize],
    last: Activation,
    init: &mut Init,
) -> Result<Sequential<T>> {
    let config = GeneratorConfig::new()
        .latents(inputs)
        .hidden(Vec::new())
        .activation(Activation::Relu)
        .batch_norm(true);
    config.network(layout, &ConvolutionConfig::new().channels(channels.into()), 0, last, init)
}
