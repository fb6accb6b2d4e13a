//! The discriminators of the GANs that are for images alone.

use dgm_core::nn::{Builder, LinearMap, Normalisation};
use dgm_core::{
    Activation, ConvKernel, ImageShape, Init, Layout, Real, Result, TrainSettings, settings,
};

use crate::discriminator::Discriminator;
use crate::{Constraint, ConvolutionConfig, DiscriminatorConfig, GanLoss, ObjectiveConfig};

settings! {
    /// The loss and the discriminator of a GAN on images.
    pub struct AdversaryConfig() {
        /// The adversarial loss: `non-saturating`, `minimax`, `least-squares`, `hinge`, `wasserstein`, `relativistic`, `kl`, `reverse-kl`, `pearson`, `hellinger`, `jensen-shannon` or `mmd`.
        loss: GanLoss = GanLoss::NonSaturating,
        /// The Lipschitz constraint on the discriminator: `none`, `clipping`, `gradient-penalty` or `spectral-norm`.
        constraint: Constraint = Constraint::None,
        /// λ, the weight of the gradient penalty.
        penalty: f64 = 10.0 => POSITIVE,
        /// The channels of each convolution of the discriminator.
        critic_channels: Vec<usize> = vec![16, 32] => List(1..=16, COUNT),
        /// The discriminator's learning rate, as a multiple of the generator's.
        critic_rate: f64 = 1.0 => POSITIVE,
    }
}

impl AdversaryConfig {
    pub(crate) fn objective(&self) -> ObjectiveConfig {
        ObjectiveConfig::new()
            .loss(self.loss)
            .constraint(self.constraint)
            .penalty(self.penalty)
            .spectral_bound(10.0)
    }

    /// A DCGAN's discriminator, with `auxiliary` outputs. It has batch norm unless it has a constraint.
    pub(crate) fn of_images<T: Real>(
        &self,
        layout: Layout,
        auxiliary: usize,
        init: &mut Init,
    ) -> Result<Discriminator<T>> {
        let config = DiscriminatorConfig::new()
            .critic_hidden(Vec::new())
            .critic_batch_norm(self.constraint == Constraint::None);
        config.build(layout, &self.convolutions(), &self.objective(), auxiliary, init)
    }

    /// A discriminator of the features of that one, for images of `shape`, which is given a condition of this width.
    pub(crate) fn of_features<T: Real>(
        &self,
        shape: ImageShape,
        conditions: usize,
        init: &mut Init,
    ) -> Result<Discriminator<T>> {
        let features = self.convolutions().shapes(Layout::images(shape))?.0
            [self.critic_channels.len()]
        .cells();
        let config = DiscriminatorConfig::new().critic_hidden(Vec::new());
        config.build(
            Layout::rows(features).given(conditions),
            &ConvolutionConfig::new(),
            &self.objective(),
            0,
            init,
        )
    }

    fn convolutions(&self) -> ConvolutionConfig {
        ConvolutionConfig::new().channels(self.critic_channels.clone())
    }

    /// A discriminator with a logit for each patch of an image, whose convolutions have this `kernel`.
    pub(crate) fn of_patches<T: Real>(
        &self,
        shape: ImageShape,
        kernel: ConvKernel,
        init: &mut Init,
    ) -> Result<Discriminator<T>> {
        let mut net = Builder::new(shape, Activation::LeakyRelu, init);
        if self.constraint == Constraint::SpectralNorm {
            net.normalisation = Normalisation::Spectral(2.0);
        }
        net.unflatten(shape);
        for &channels in &self.critic_channels {
            net.hidden(LinearMap::Conv(kernel.clone(), channels))?;
        }
        let map = net.shape();
        let body = net.flatten().finish();
        net.unflatten(map).linear(
            LinearMap::Conv(ConvKernel::square(3), self.loss.outputs()),
            Activation::Identity,
        )?;
        Discriminator::of_parts(
            &self.objective(),
            body,
            net.flatten().finish(),
            map.height * map.width,
        )
    }
}

/// Small batches, as a convolution sees many positions in each image.
pub(crate) fn train_settings() -> TrainSettings {
    crate::discriminator::train_settings().batch(32).beta2(0.99)
}
