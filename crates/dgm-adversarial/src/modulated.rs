//! The generator of Brock, Donahue and Simonyan, "Large scale GAN training for high fidelity natural image synthesis" (2019).

use dgm_core::nn::{
    ConditionalBatchNorm, Conv, ConvTransposed, Dense, Flatten, Residual, Sequential, Unflatten,
};
use dgm_core::{
    Activation, Context, ConvKernel, Error, ImageShape, Init, Layout, Module, Network, Param, Real,
    Result, Var, module,
};

use crate::game::given;
use crate::resize::doubled;
use crate::{Architecture, ConvolutionConfig, GeneratorConfig};

/// Blocks whose batch norms are conditioned on one embedding of the row's condition, and each on its own chunk of the noise.
pub(crate) struct Modulated<T: Real> {
    /// `[conditions, embedding]`.
    embedding: Option<Param<T>>,
    stem: Sequential<T>,
    blocks: Vec<Sequential<T>>,
    latents: usize,
    /// The columns of the noise that each block has to itself, or else 0, and all see it whole.
    chunk: usize,
}
module!(Modulated { embedding: "embedding", stem: "stem", blocks: "blocks" });

/// Nearest-neighbour upsampling to a shape, which keeps only its first channels.
#[derive(Clone, Copy)]
struct Doubling(ImageShape);
module!(Doubling: {});

impl<T: Real> Network<T> for Doubling {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        doubled(&x.slice(3, 0..self.0.channels), [self.0.height, self.0.width])
    }
}

impl<T: Real> Modulated<T> {
    pub fn new(
        config: &GeneratorConfig,
        layout: Layout,
        convolutions: &ConvolutionConfig,
        auxiliary: usize,
        last: Activation,
        init: &mut Init,
    ) -> Result<Self> {
        use Activation::Identity;
        let (shapes, attended) = convolutions.shapes(layout)?;
        let (levels, GeneratorConfig { latents, embedding, deep, activation, .. }) =
            (shapes.len() - 1, config.clone());
        let suits = levels > 0 && latents > levels && config.batch_norm && attended.is_none();
        let expected = "0, unless there are `channels`, more `latents` than those, `batch_norm`, and no `attention`";
        Error::require(suits, "embedding", embedding, expected)?;
        let (conditions, chunk) =
            (layout.conditions + auxiliary, if deep { 0 } else { latents / (levels + 1) });
        let embedded = if conditions > 0 { embedding } else { 0 };
        let seen = embedded + if deep { latents } else { chunk };

        // Each layer comes after its norm and activation.
        let normed = |net: Sequential<T>, channels, init: &mut Init| {
            Ok::<_, Error>(
                net.add(ConditionalBatchNorm::new(seen, channels, init)?).add(activation),
            )
        };
        let conv = |net, [from, to]: [usize; 2], size: usize, init: &mut Init| {
            Ok::<_, Error>(normed(net, from, init)?.add(Conv::new(from, to, size, Identity, init)?))
        };
        let up = |from, to: ImageShape, size, activation, init: &mut Init| {
            let layer = ConvTransposed::new(
                from,
                to.channels,
                ConvKernel::square(size).strided(2),
                activation,
                init,
            )?;
            Ok::<_, Error>(layer.with_output_size([to.height, to.width]))
        };
        let mut block = |level: usize| {
            let (from, to, net) = (shapes[level].channels, shapes[level - 1], Sequential::new());
            Ok(match convolutions.architecture {
                _ if level == 1 => {
                    normed(net, from, init)?.add(up(from, to, 4, last, init)?).add(Flatten)
                }
                _ if deep => {
                    Error::require(
                        to.channels <= from,
                        "channels",
                        to.channels,
                        "no more than the next, with `deep`",
                    )?;
                    let narrow = from.div_ceil(4);
                    let net = conv(net, [from, narrow], 1, init)?
                        .add(Doubling(ImageShape { channels: narrow, ..to }));
                    let net = conv(conv(net, [narrow; 2], 3, init)?, [narrow; 2], 3, init)?;
                    let branch = conv(net, [narrow, to.channels], 1, init)?;
                    Sequential::new().add(Residual::new(branch).with_skip(Doubling(to)))
                }
                Architecture::Dcgan => {
                    normed(net, from, init)?.add(up(from, to, 4, Identity, init)?)
                }
                Architecture::Resnet => {
                    let branch = normed(conv(net, [from; 2], 3, init)?, from, init)?
                        .add(up(from, to, 4, Identity, init)?);
                    Sequential::new()
                        .add(Residual::new(branch).with_skip(up(from, to, 2, Identity, init)?))
                }
            })
        };
        let mut blocks = (1..=levels).rev().map(&mut block).collect::<Result<Vec<_>>>()?;
        // The first images are faint, as those of any generator here are.
        blocks[levels - 1].parameters_mut().into_iter().for_each(|weight| *weight = &*weight * 0.2);
        let stem = Dense::new(
            latents - levels * chunk + embedded,
            shapes[levels].cells(),
            Identity,
            init,
        )?;
        let embedding =
            (conditions > 0).then(|| init.uniform([conditions, embedding], 1.0)).transpose()?;
        Ok(Self {
            embedding,
            stem: Sequential::new().add(stem).add(Unflatten(shapes[levels])),
            blocks,
            latents,
            chunk,
        })
    }
}

impl<T: Real> Network<T> for Modulated<T> {
    fn forward(&self, codes: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (noise, auxiliary) = codes.split_columns(self.latents);
        let embedded =
            self.embedding.as_ref().map(|table| context.beside_condition(&auxiliary).matmul(table));
        let joined = |noise: Var<T>| Var::concat_all(embedded.iter().cloned().chain([noise]), 1);
        let (chunks, rest) = noise.split_columns(self.blocks.len() * self.chunk);
        let start = self.stem.forward(&joined(rest), context);
        self.blocks.iter().enumerate().fold(start, |h, (index, block)| {
            let own = if self.chunk == 0 {
                noise.clone()
            } else {
                chunks.slice(1, index * self.chunk..(index + 1) * self.chunk)
            };
            block.forward(&h, &mut given(Some(&joined(own)), context))
        })
    }
}

/// Standard normal draws, each drawn again until it is within ±`limit`.
pub(crate) fn truncated_normal<T: Real>(
    columns: usize,
    limit: f64,
    context: &mut Context<T>,
) -> Var<T> {
    let (own, limit) = (&mut context.repeated(1), Var::scalar(limit * limit));
    let mut noise = own.normal(columns);
    loop {
        let is_outside = limit.below(&noise.square());
        if is_outside.is_zero() {
            return noise;
        }
        noise = noise * (1.0 - &is_outside) + own.normal(columns) * is_outside;
    }
}
