//! The settings of a discriminator, and the network that they describe.

use dgm_core::nn::{Builder, Dense, Dropout, LinearMap, Normalisation};
use dgm_core::{Activation, ConvKernel, Error, Init, Layout, Network, Real, Result, settings};

use super::Discriminator;
use crate::{Constraint, ConvolutionConfig, GanLoss, ObjectiveConfig};

settings! {
    /// The settings of a GAN's discriminator, which is also called its critic.
    pub struct DiscriminatorConfig() {
        /// Units in each dense hidden layer of the discriminator.
        critic_hidden: Vec<usize> = vec![256, 256] => Each(COUNT),
        /// The discriminator's activation: `relu`, `leaky-relu`, `elu`, `silu`, `gelu`, `softplus`, `tanh` or `sigmoid`.
        critic_activation: Activation = Activation::LeakyRelu,
        /// Whether the discriminator has batch norm.
        critic_batch_norm: bool = false,
        /// The dropout rate of the discriminator's dense hidden units.
        dropout: f64 = 0.0 => FRACTION,
        /// Packing, as in PacGAN: rows that the discriminator sees at once, so that it notices mode collapse.
        pack: usize = 1 => 1..=64,
        /// Minibatch standard deviation: whether the discriminator also sees how much its features vary over the batch.
        minibatch: bool = false,
    }
}

impl DiscriminatorConfig {
    /// The setting that makes a row's logits depend on the other rows, if one does.
    pub(super) fn coupling(&self) -> Option<&'static str> {
        let settings =
            [(self.critic_batch_norm, "critic_batch_norm"), (self.minibatch, "minibatch")];
        settings.into_iter().find(|(is_on, _)| *is_on).map(|(_, name)| name)
    }

    /// The discriminator of rows of `layout`, with `auxiliary` outputs beside its logits.
    pub(crate) fn build<T: Real>(
        &self,
        layout: Layout,
        convolutions: &ConvolutionConfig,
        objective: &ObjectiveConfig,
        auxiliary: usize,
        init: &mut Init,
    ) -> Result<Discriminator<T>> {
        self.check_against(objective, layout.conditions + auxiliary)?;
        let (mut shapes, attended) = convolutions.shapes(layout)?;
        shapes[0].channels *= self.pack;
        let normalisation = match objective.constraint {
            Constraint::SpectralNorm => Normalisation::Spectral(1.0),
            _ if self.critic_batch_norm => Normalisation::Batch,
            _ => Normalisation::None,
        };
        let mut net = Builder::new(shapes[0], self.critic_activation, init);
        (net.normalisation, net.random_biases) = (normalisation, true);
        // The first layer has no batch norm, which would hide the rows' own mean and scale.
        for (level, shape) in shapes.iter().enumerate().skip(1) {
            if level == 1 {
                let halving = LinearMap::Conv(ConvKernel::halving(), shape.channels);
                net.unflatten(shapes[0]).linear(halving, self.critic_activation)?;
            } else {
                convolutions.downsample(&mut net, shape.channels)?;
            }
            if attended == Some(level) {
                net.self_attention()?;
            }
        }
        net.flatten().concat_condition(layout.conditions);
        if shapes.len() == 1 && self.critic_batch_norm && !self.critic_hidden.is_empty() {
            net.normalisation = Normalisation::None;
        }
        for &units in &self.critic_hidden {
            net.hidden(LinearMap::Dense(units))?.push(Dropout(self.dropout));
            net.normalisation = normalisation;
        }
        if objective.constraint == Constraint::SpectralNorm {
            // The whole gain is in the last layer, so that the others' biases keep a size that steps can reach.
            net.normalisation = Normalisation::Spectral(objective.spectral_bound);
        }
        let (features, logits) = (net.shape().channels, objective.loss.outputs());
        let outputs = LinearMap::Dense(logits + layout.conditions + auxiliary);
        let (body, head) = (net.finish(), net.layer(outputs, Activation::Identity)?);
        let passes_per_row = if shapes.len() == 1 { 1 } else { 8 };
        let mut critic = Discriminator {
            head: Some(head),
            passes_per_row,
            ..self.around(body, objective, auxiliary)
        };
        if self.minibatch {
            critic.see_minibatch(features, init)?;
        }
        Ok(critic)
    }

    /// The discriminator that is a user's own `network`.
    pub(crate) fn adopt<T: Real>(
        &self,
        network: impl Network<T> + 'static,
        conditions: usize,
        objective: &ObjectiveConfig,
        auxiliary: usize,
    ) -> Result<Discriminator<T>> {
        self.check_against(objective, conditions + auxiliary)?;
        let expected = "built into a discriminator of your own";
        Error::require(!self.minibatch, "minibatch", true, expected)?;
        let is_spectral = objective.constraint == Constraint::SpectralNorm;
        Error::require(!is_spectral, "constraint", "spectral-norm", expected)?;
        Ok(self.around(network, objective, auxiliary))
    }

    fn around<T: Real>(
        &self,
        body: impl Network<T> + 'static,
        objective: &ObjectiveConfig,
        auxiliary: usize,
    ) -> Discriminator<T> {
        let (config, objective, body) = (self.clone(), objective.clone(), Box::new(body));
        let (head, spread) = (None, None);
        Discriminator {
            config,
            objective,
            auxiliary,
            patches: 1,
            passes_per_row: 1,
            body,
            head,
            spread,
        }
    }

    /// `per_row` is the number of conditions, classes and codes that belong to each row.
    fn check_against(&self, objective: &ObjectiveConfig, per_row: usize) -> Result<()> {
        let unsound = match (objective.constraint, self.coupling()) {
            (Constraint::GradientPenalty, Some(setting)) => format!(
                "a gradient penalty is on each row's own gradient, and with `{setting}` a row's score depends on the other rows; set `{setting}` to false, or choose another `constraint`"
            ),
            (Constraint::SpectralNorm, _) if self.critic_batch_norm => {
                "batch norm would undo the scale that spectral norm sets; set `critic_batch_norm` to false, or choose another `constraint`".into()
            }
            (Constraint::None, _) if matches!(objective.loss, GanLoss::Wasserstein | GanLoss::Mmd) => {
                "under this `loss` an unconstrained discriminator grows without limit; choose a `constraint`".into()
            }
            _ if self.pack > 1 && per_row > 0 => {
                "a pack of rows has no one condition, class or code; set `pack` to 1".into()
            }
            _ => return Ok(()),
        };
        Err(Error::Unsupported(unsound))
    }
}

impl<T: Real> Discriminator<T> {
    /// A `body` from flat rows to flat features, and a `head` from those to the logits of so many `patches`.
    pub fn of_parts(
        objective: &ObjectiveConfig,
        body: impl Network<T> + 'static,
        head: impl Network<T> + 'static,
        patches: usize,
    ) -> Result<Self> {
        let config = DiscriminatorConfig::new();
        config.check_against(objective, 0)?;
        Ok(Self { head: Some(Box::new(head)), patches, ..config.around(body, objective, 0) })
    }

    /// Lets the logits see how much each of its `features` varies over the batch.
    pub fn see_minibatch(&mut self, features: usize, init: &mut Init) -> Result<()> {
        self.config.minibatch = true;
        self.spread =
            Some(Dense::new(features, self.objective.loss.outputs(), Activation::Identity, init)?);
        Ok(())
    }
}
