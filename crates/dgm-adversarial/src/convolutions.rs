//! The convolutional layers of a generator, and of the discriminator that mirrors it.

use dgm_core::nn::{Builder, LinearMap, Tower};
use dgm_core::{Activation, ConvKernel, Error, ImageShape, Layout, Real, Result, settings};
use serde::{Deserialize, Serialize};

/// Attention goes at the largest size with no more positions than the first, and never past the second.
const ATTENDED_POSITIONS: [usize; 2] = [128, 1024];

/// The block between two sizes of image, in a convolutional GAN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Architecture {
    /// One 4×4 convolution of stride 2 (Radford, Metz and Chintala, 2016).
    Dcgan,
    /// A residual block: a 4×4 convolution of stride 2 and a 3×3 one at the smaller size, beside a 2×2 shortcut.
    Resnet,
}

settings! {
    /// The convolutional layers of a GAN on images. Both networks have them, in opposite orders.
    pub struct ConvolutionConfig() {
        /// For images, the channels of both networks at half the size, at a quarter and so on; `[]` for dense networks.
        channels: Vec<usize> = Vec::new() => Each(COUNT),
        /// The block between two sizes of image: `dcgan` or `resnet`.
        architecture: Architecture = Architecture::Dcgan,
        /// Whether both convolutional networks have a layer of self-attention, as in SAGAN.
        attention: bool = false,
    }
}

impl ConvolutionConfig {
    /// The shape of the rows and of each convolution's output, and which of those has attention.
    pub(crate) fn shapes(&self, layout: Layout) -> Result<(Vec<ImageShape>, Option<usize>)> {
        let activation = Activation::Identity;
        let shapes =
            Tower { layout, channels: &self.channels, hidden: &[], activation }.shapes()?;
        let within = |most| {
            (1..shapes.len()).find(|&level| shapes[level].height * shapes[level].width <= most)
        };
        let attended = ATTENDED_POSITIONS.into_iter().find_map(within).filter(|_| self.attention);
        let most = ATTENDED_POSITIONS[1];
        let expected =
            format_args!("false, unless `channels` halves images to at most {most} positions");
        Error::require(attended.is_some() == self.attention, "attention", true, expected)?;
        Ok((shapes, attended))
    }

    /// Adds the block that halves the images of `net`, to `channels` channels.
    pub(crate) fn downsample<T: Real>(&self, net: &mut Builder<T>, channels: usize) -> Result<()> {
        let strided = |size| LinearMap::Conv(ConvKernel::square(size).strided(2), channels);
        let same_size = LinearMap::Conv(ConvKernel::square(3), channels);
        match self.architecture {
            Architecture::Dcgan => net.hidden(strided(4))?,
            Architecture::Resnet => {
                net.residual([strided(4), same_size], strided(2))?.activate()?
            }
        };
        Ok(())
    }

    /// Adds the block that doubles the images of `net`, to the shape `to`.
    pub(crate) fn upsample<T: Real>(&self, net: &mut Builder<T>, to: ImageShape) -> Result<()> {
        let strided = |size| LinearMap::Transposed(ConvKernel::square(size).strided(2), to);
        let same_size = LinearMap::Conv(ConvKernel::square(3), net.shape().channels);
        match self.architecture {
            Architecture::Dcgan => net.hidden(strided(4))?,
            Architecture::Resnet => {
                net.residual([same_size, strided(4)], strided(2))?.activate()?
            }
        };
        Ok(())
    }
}
