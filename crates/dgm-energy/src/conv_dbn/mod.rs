//! Lee, Grosse, Ranganath and Ng, "Convolutional deep belief networks for scalable unsupervised learning of
//! hierarchical representations" (2009).

mod learning;
mod pooling;

use dgm_core::nn::Dense;
use dgm_core::{
    Activation, Classify, Config, Context, ConvKernel, Domain, Encode, Error, ImageShape, Init,
    Initialised, Model, Param, Real, Result, Sample, Support, Var, module, persist, settings,
};

use crate::common;
use pooling::Blocks;

/// Rounds of mean field behind a code.
const ROUNDS: usize = 3;

settings! {
    /// The settings of a [`ConvDbn`].
    pub struct ConvDbnConfig(
        /// The shape of an image.
        shape: ImageShape,
        /// What the data holds: `BINARY` or `Unit`.
        support: Support => common::BITS_OR_UNIT,
        /// Classes to predict; 0 for none.
        classes: usize => COUNT_OR_ZERO,
    ) {
        /// Filters in each layer.
        channels: Vec<usize> = vec![24, 48] => List(1..=16, COUNT),
        /// The side of each layer's filters.
        kernels: Vec<usize> = vec![7, 5] => List(1..=16, 1..=64),
        /// The side of a pooling block.
        pool: usize = 2 => 1..=16,
        /// The target share of pooling units that are on.
        sparsity: f64 = 0.1 => 1e-6..=0.99,
        /// The weight of the penalty that draws each filter towards `sparsity`; 0 for none.
        sparsity_cost: f64 = 1.0 => NOT_NEGATIVE,
        /// Epochs of greedy pretraining for each layer, before the main training.
        pretrain: u64 = 1,
        /// The classifier's dropout rate.
        dropout: f64 = 0.3 => FRACTION,
        /// Gibbs sweeps for each sample.
        sample_steps: usize = 100 => COUNT,
    }
}

/// A stack of convolutional RBMs with probabilistic max pooling. Each layer has the energy
///
/// E(v, h) = −Σₖ hᵏ·(Wᵏ ∗ v + bₖ) − c Σ v,
///
/// where at most one unit of each block of hᵏ is on, and the blocks' pooling units are the v of the layer above. Layers are
/// trained one by one. Codes and samples are of the whole stack, whose energy is their sum, so each layer has input from above.
/// With classes, the main stage fine-tunes a copy of the layers as a classifier. It has no likelihood.
#[derive(Clone, Debug)]
pub struct ConvDbn<T: Real = f32> {
    config: ConvDbnConfig,
    layers: Vec<Layer<T>>,
    classifier: Option<Classifier<T>>,
}
module!(ConvDbn { layers: "layers", classifier: "classifier" });
persist!(ConvDbn: ConvDbnConfig);

#[derive(Clone, Debug)]
struct Layer<T: Real> {
    /// W, `[taps · visible channels, filters]`.
    filters: Param<T>,
    hidden_bias: Param<T>,
    visible_bias: Param<T>,
    initialised: Initialised,
    kernel: ConvKernel,
    visible: ImageShape,
    pool: usize,
}
module!(Layer {
    filters: "weight",
    hidden_bias: "hidden_bias",
    visible_bias: "visible_bias",
    initialised: "initialised"
});

#[derive(Clone, Debug)]
struct Classifier<T: Real> {
    layers: Vec<Layer<T>>,
    output: Dense<T>,
    initialised: Initialised,
}
module!(Classifier { layers: "layers", output: "output", initialised: "initialised" });

impl ConvDbnConfig {
    /// The layers, and the shape of the last one's pooling units.
    fn build_layers<T: Real>(&self, init: &mut Init) -> Result<(Vec<Layer<T>>, ImageShape)> {
        let (mut visible, pool) = (self.shape, self.pool);
        let at_target = (self.sparsity / (1.0 - self.sparsity) / (pool * pool) as f64).ln();
        let layer = |(&channels, &side): (&usize, &usize)| {
            let inputs = side * side * visible.channels;
            let layer = Layer {
                filters: init.uniform([inputs, channels], (inputs as f64).sqrt().recip())?,
                hidden_bias: Param(init.zeros([channels])?.0 + at_target),
                visible_bias: init.zeros([visible.channels])?,
                initialised: Initialised::default(),
                kernel: ConvKernel::square(side),
                visible,
                pool,
            };
            visible = ImageShape {
                height: visible.height.div_ceil(pool),
                width: visible.width.div_ceil(pool),
                channels,
            };
            Ok(layer)
        };
        Ok((self.channels.iter().zip(&self.kernels).map(layer).collect::<Result<_>>()?, visible))
    }
}

impl Config for ConvDbnConfig {
    type Model<T: Real> = ConvDbn<T>;
    const NAME: &str = "conv-dbn";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<ConvDbn<T>> {
        self.shape.check()?;
        let are_paired = self.kernels.len() == self.channels.len();
        Error::require(
            are_paired,
            "kernels",
            format_args!("{:?}", self.kernels),
            "as many as `channels`",
        )?;
        let (layers, mut classifier) = (self.build_layers(init)?.0, None);
        if self.classes > 0 {
            let (layers, top) = self.build_layers(init)?;
            let output = Dense::new(top.cells(), self.classes, Activation::Identity, init)?;
            classifier = Some(Classifier { layers, output, initialised: Initialised::default() });
        }
        Ok(ConvDbn { config: self.clone(), layers, classifier })
    }
}

impl<T: Real> Layer<T> {
    /// p(h | v), given any input to the pooling units from the layer above.
    fn up(&self, visible: &Var<T>, from_above: Option<&Var<T>>) -> Blocks<T> {
        let inputs = visible.conv(
            &self.filters,
            Some(&self.hidden_bias),
            Activation::Identity,
            &self.kernel,
        );
        Blocks::new(&inputs, from_above, self.pool)
    }

    /// The inputs of the visible units.
    fn down(&self, hidden: &Var<T>) -> Var<T> {
        hidden.conv_transposed(
            &self.filters,
            &self.kernel,
            [self.visible.height, self.visible.width],
        ) + &*self.visible_bias
    }
}

/// The means of the last of `layers`' pooling units, each layer's from those below alone.
fn bottom_up<T: Real>(layers: &[Layer<T>], images: Var<T>) -> Var<T> {
    layers.iter().fold(images, |below, layer| layer.up(&below, None).pooled_means())
}

impl<T: Real> ConvDbn<T> {
    /// The means of each layer's pooling units, `[n, H, W, filters]`, after so many `rounds` of mean field. The first round is
    /// from below alone.
    pub fn mean_field(&self, x: &Var<T>, rounds: usize) -> Vec<Var<T>> {
        let (images, mut hidden) = (self.config.shape.unflatten(x), Vec::new());
        let means = |blocks: Blocks<T>| [blocks.means(), blocks.pooled_means()];
        (0..rounds).fold(Vec::new(), |_, _| self.sweep(&images, &mut hidden, means))
    }

    /// Updates each layer's `hidden` units in turn, from the bottom up, and returns the pooling units. `settle` gives both.
    fn sweep(
        &self,
        images: &Var<T>,
        hidden: &mut Vec<Var<T>>,
        mut settle: impl FnMut(Blocks<T>) -> [Var<T>; 2],
    ) -> Vec<Var<T>> {
        let (before, mut pooled) = (std::mem::take(hidden), Vec::new());
        for (level, layer) in self.layers.iter().enumerate() {
            let from_above = before.get(level + 1).map(|above| self.layers[level + 1].down(above));
            let [units, pools] =
                settle(layer.up(pooled.last().unwrap_or(images), from_above.as_ref()));
            hidden.push(units);
            pooled.push(pools);
        }
        pooled
    }
}

impl<T: Real> Model<T> for ConvDbn<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.shape.cells(), self.config.support)
    }

    fn batch_rows(&self) -> usize {
        (16_384 / (self.config.shape.height * self.config.shape.width)).clamp(1, 128)
    }
}

impl<T: Real> Sample<T> for ConvDbn<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let (shape, mut hidden) = (self.config.shape, Vec::new());
        let mut means = Var::full([context.rows(), shape.cells()], 0.5);
        for _ in 0..self.config.sample_steps {
            self.sweep(&shape.unflatten(&context.bernoulli(&means)), &mut hidden, |blocks| {
                blocks.draw(context)
            });
            means = self.layers[0].down(&hidden[0]).sigmoid().flatten_rows();
        }
        if self.config.support == Support::Unit { means } else { context.bernoulli(&means) }
    }
}

impl<T: Real> Encode<T> for ConvDbn<T> {
    /// The means of the last layer's pooling units.
    fn encode_batch(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.mean_field(x, ROUNDS).swap_remove(self.layers.len() - 1).flatten_rows()
    }
}

impl<T: Real> Classify<T> for ConvDbn<T> {
    fn classes(&self) -> usize {
        self.config.classes
    }

    fn log_posterior(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let Classifier { layers, output, .. } =
            self.classifier.as_ref().expect("a model with classes");
        let features = bottom_up(layers, self.config.shape.unflatten(x)).flatten_rows();
        output.apply(&context.dropout(&features, self.config.dropout)).log_softmax(1)
    }
}
