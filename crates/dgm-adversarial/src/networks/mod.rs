//! The generators and critics that a [`GanConfig`] describes.

mod layers;

use dgm_core::nn::Tower;
use dgm_core::{Activation, ConvKernel, Error, ImageShape, Init, Network, Real, Result};
use serde::{Deserialize, Serialize};

use crate::scale::Scale;
use crate::{Constraint, GanConfig};
use layers::{Attention, Fixed, Layer, Map, Residual, Sequence, Style, batch_norm};

/// Attention goes at the largest size with no more positions than the first, and never past the second.
const ATTENDED_POSITIONS: [usize; 2] = [128, 1024];

/// What lies between two sizes of image, in networks that have `channels`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Architecture {
    /// One 4×4 convolution of stride 2 (Radford, Metz and Chintala, 2016).
    Dcgan,
    /// That and a 3×3 one at the smaller size, beside a 2×2 shortcut.
    Resnet,
}

/// A network as it is put together.
struct Builder<'a, T: Real> {
    layers: Vec<Layer<T>>,
    style: Style,
    activation: Activation,
    init: &'a mut Init,
}

impl<T: Real> Builder<'_, T> {
    fn push(&mut self, layer: impl Network<T> + 'static) {
        self.layers.push(Box::new(layer));
    }

    fn linear(&mut self, map: Map, activation: Activation) -> Result<()> {
        self.layers.push(map.layer(activation, self.style, self.init)?);
        Ok(())
    }

    /// Batch norm, if the network has it, and the activation.
    fn activate(&mut self, channels: usize) -> Result<()> {
        if self.style == Style::Unbiased {
            self.layers.push(batch_norm(channels, self.init)?);
        }
        self.push(Fixed::Activate(self.activation));
        Ok(())
    }

    fn hidden(&mut self, map: Map, channels: usize) -> Result<()> {
        if self.style != Style::Unbiased {
            return self.linear(map, self.activation);
        }
        self.linear(map, Activation::Identity)?;
        self.activate(channels)
    }

    /// From images of one shape to those of half or twice the size.
    fn resize(
        &mut self,
        from: ImageShape,
        to: ImageShape,
        grows: bool,
        architecture: Architecture,
    ) -> Result<()> {
        let strided = |size| {
            let window = ConvKernel::square(size).strided(2);
            if grows {
                Map::Transposed(window, from.channels, to)
            } else {
                Map::Conv(window, from, to.channels)
            }
        };
        if architecture == Architecture::Dcgan {
            return self.hidden(strided(4), to.channels);
        }
        let (before, level) = (self.layers.len(), |shape: ImageShape| {
            Map::Conv(ConvKernel::square(3), shape, shape.channels)
        });
        let (first, between, second) =
            if grows { (level(from), from, strided(4)) } else { (strided(4), to, level(to)) };
        self.hidden(first, between.channels)?;
        self.linear(second, Activation::Identity)?;
        let deep = Sequence { layers: self.layers.split_off(before) };
        let skip = strided(2).layer(Activation::Identity, self.style, self.init)?;
        self.push(Residual { deep, skip });
        self.activate(to.channels)
    }

    fn attend(&mut self, shape: ImageShape) -> Result<()> {
        let attention = Attention::new(shape.channels, self.style, self.init)?;
        self.push(attention);
        Ok(())
    }
}

impl GanConfig {
    /// The shape of the rows and of each convolution's output, and which of those has attention.
    fn shapes(&self) -> Result<(Vec<ImageShape>, Option<usize>)> {
        let shapes = Tower {
            layout: self.layout,
            channels: &self.channels,
            hidden: &[],
            activation: self.activation,
        }
        .shapes()?;
        self.hidden
            .iter()
            .chain(&self.critic_hidden)
            .try_for_each(|&units| Error::require_count("hidden", units))?;
        let within = |most| {
            (1..shapes.len()).find(|&level| shapes[level].height * shapes[level].width <= most)
        };
        let attended = ATTENDED_POSITIONS.into_iter().find_map(within).filter(|_| self.attention);
        let expected = format_args!(
            "false, unless `channels` halves images to at most {} positions",
            ATTENDED_POSITIONS[1]
        );
        Error::require(attended.is_some() == self.attention, "attention", true, expected)?;
        Ok((shapes, attended))
    }
}

/// From a code and its condition to a row.
pub(crate) fn generator<T: Real>(config: &GanConfig, init: &mut Init) -> Result<Sequence<T>> {
    let ((shapes, attended), last) =
        (config.shapes()?, Scale::of(config.support)?.last_activation());
    let style = if config.batch_norm { Style::Unbiased } else { Style::Biased };
    let mut net = Builder { layers: Vec::new(), style, activation: config.activation, init };
    let mut width = config.code_width() + config.layout.conditions;
    net.push(Fixed::BesideCondition(config.layout.conditions));
    for &units in &config.hidden {
        net.hidden(Map::Dense(std::mem::replace(&mut width, units), units), units)?;
    }
    let smallest = shapes[shapes.len() - 1];
    if shapes.len() == 1 {
        // Columns of a table lie anywhere, so this layer keeps its bias.
        net.layers.push(Map::Dense(width, smallest.cells()).layer(
            last,
            Style::Biased,
            net.init,
        )?);
        return Ok(Sequence { layers: net.layers });
    }
    net.linear(Map::Dense(width, smallest.cells()), Activation::Identity)?;
    net.push(Fixed::Unflatten(smallest));
    net.activate(smallest.channels)?;
    for level in (1..shapes.len()).rev() {
        if attended == Some(level) {
            net.attend(shapes[level])?;
        }
        match level {
            1 => net.linear(
                Map::Transposed(ConvKernel::halving(), shapes[1].channels, shapes[0]),
                last,
            )?,
            _ => net.resize(shapes[level], shapes[level - 1], true, config.architecture)?,
        }
    }
    net.push(Fixed::Flatten);
    Ok(Sequence { layers: net.layers })
}

/// From a pack of rows to features, the layer from those to the outputs, and how many features there are.
pub(crate) fn critic<T: Real>(
    config: &GanConfig,
    init: &mut Init,
) -> Result<(Sequence<T>, Layer<T>, usize)> {
    let (mut shapes, attended) = config.shapes()?;
    shapes[0].channels *= config.pack;
    let style = match config.constraint {
        Constraint::SpectralNorm => Style::Spectral(1.0),
        _ if config.critic_batch_norm => Style::Unbiased,
        _ => Style::Biased,
    };
    let mut net = Builder { layers: Vec::new(), style, activation: config.critic_activation, init };
    // The first layer has no batch norm, which would hide the rows' own mean and scale.
    for level in 1..shapes.len() {
        if level == 1 {
            net.push(Fixed::Unflatten(shapes[0]));
            net.linear(
                Map::Conv(ConvKernel::halving(), shapes[0], shapes[1].channels),
                net.activation,
            )?;
        } else {
            net.resize(shapes[level - 1], shapes[level], false, config.architecture)?;
        }
        if attended == Some(level) {
            net.attend(shapes[level])?;
        }
    }
    net.push(Fixed::Flatten);
    net.push(Fixed::BesideCondition(config.layout.conditions));
    let mut width = shapes[shapes.len() - 1].cells() + config.layout.conditions;
    for (index, &units) in config.critic_hidden.iter().enumerate() {
        let map = Map::Dense(std::mem::replace(&mut width, units), units);
        if index == 0 && shapes.len() == 1 && style == Style::Unbiased {
            net.layers.push(map.layer(net.activation, Style::Biased, net.init)?);
        } else {
            net.hidden(map, units)?;
        }
        net.push(Fixed::Dropout(config.dropout));
    }
    let outputs = config.loss.outputs() + config.layout.conditions + config.guesses();
    // The whole gain is in the last layer, so that the others' biases keep a size that steps can reach.
    let style =
        if let Style::Spectral(_) = style { Style::Spectral(config.spectral_bound) } else { style };
    let head = Map::Dense(width, outputs).layer(Activation::Identity, style, net.init)?;
    Ok((Sequence { layers: net.layers }, head, width))
}
