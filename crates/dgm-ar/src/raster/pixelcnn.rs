//! The PixelCNN of van den Oord, Kalchbrenner and Kavukcuoglu, "Pixel recurrent neural networks"
//! (2016).

use std::ops::Add;

use dgm_core::dist::{Output, OutputKind};
use dgm_core::nn::{Conv, Embedding};
use dgm_core::{
    Activation, Config, Context, ConvKernel, Error, ImageShape, Init, Real, Result, Support, Var,
    module, settings,
};

use super::history::History;
use super::layers::{DILATIONS, FirstLayer};
use super::{Head, Raster, Scanner, Trunk};

settings! {
    /// The settings of a [`PixelCnn`].
    pub struct PixelCnnConfig(
        /// The shape of an image.
        shape: ImageShape,
        /// The values that the data may take.
        support: Support;
        /// Numbers that each position is conditioned on; a row's condition is then a flat image of so many channels.
        guide: usize,
    ) {
        /// Feature channels at each position.
        channels: usize = 32 => COUNT,
        /// The dilation of each masked 3×3 layer.
        dilations: Vec<usize> = vec![1, 2, 4, 1, 2, 4, 1, 2, 1] => DILATIONS,
        /// If above 0, levels are symbols with no order, each with a learned embedding of this size.
        embedding: usize = 0 => COUNT_OR_ZERO,
        /// Whether each layer has a residual connection.
        residual: bool = true,
        /// Whether each position has a learned positional embedding.
        positions: bool = true,
        /// Units in each hidden layer of the head, which maps a position's features to its pixel's distribution.
        head: Vec<usize> = vec![64] => Each(COUNT),
        /// The output distribution for data that is not binary: `mixture`, or `categorical` for a probability per level.
        output: OutputKind = OutputKind::Mixture,
        /// Components of each output mixture.
        components: usize = 5,
    }
}

impl PixelCnnConfig {
    /// Conditions each position on so many numbers.
    #[must_use]
    pub fn guided_by(self, guide: usize) -> Self {
        Self { guide, ..self }
    }
}

/// A stack of masked convolutions. It has a blind spot above and to the right of each pixel.
pub type PixelCnn<T = f32> = Raster<T, PixelCnnConfig>;

struct Stack<T: Real> {
    embedding: Option<Embedding<T>>,
    entry: FirstLayer<T>,
    /// From the condition around each position to a term of its first features.
    guide: Option<Conv<T>>,
    shape: ImageShape,
    /// Mask B: the centre and all before it.
    layers: Vec<Conv<T>>,
    residual: bool,
}

module!(Stack { embedding: "embedding", entry: "entry", guide: "guide", layers: "layers" });

impl Config for PixelCnnConfig {
    type Model<T: Real> = PixelCnn<T>;
    const NAME: &str = "pixelcnn";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<PixelCnn<T>> {
        let (shape, features) = (self.shape, self.channels);
        let embedding = match self.support {
            _ if self.embedding == 0 => None,
            Support::Levels(levels @ 3..) => {
                Some(Embedding::new(levels, self.embedding, 1.0, init)?)
            }
            _ => {
                return Err(Error::Unsupported(
                    "setting `embedding` is for values of three levels or more".into(),
                ));
            }
        };
        let seen =
            ImageShape { channels: shape.channels.saturating_mul(self.embedding.max(1)), ..shape };
        let entry = FirstLayer::new(seen, features, Activation::Relu, self.positions, init)?;
        let activation = if self.residual { Activation::Identity } else { Activation::Relu };
        let layer = |&dilation: &usize| {
            let kernel = ConvKernel::square(3).dilated(dilation);
            let mut conv = Conv::masked(features, features, 5, kernel, activation, init)?;
            if self.residual {
                conv.patch.weight.0 = &*conv.patch.weight / (self.dilations.len() as f64).sqrt();
            }
            Ok(conv)
        };
        let layers = self.dilations.iter().map(layer).collect::<Result<_>>()?;
        let output = Output::new(self.support, self.output, self.components)?;
        let head = Head::new(features, &self.head, shape.channels, output, init)?;
        Error::require_count("guide", self.guide.max(1))?;
        let guide = (self.guide > 0)
            .then(|| Conv::new(self.guide, features, 3, Activation::Identity, init))
            .transpose()?;
        let conditions = shape.height * shape.width * self.guide;
        let trunk =
            Box::new(Stack { embedding, entry, guide, shape, layers, residual: self.residual });
        Ok(Raster { config: self.clone(), shape, conditions, trunk, head })
    }
}

impl<T: Real> Stack<T> {
    /// Pixels, whose levels are spread over [−1, 1], as the first layer sees them.
    fn embed(&self, pixels: &Var<T>) -> Var<T> {
        self.embedding.iter().fold(pixels.clone(), |pixels, embedding| {
            let half = (embedding.table.rows() - 1) as f64 / 2.0;
            embedding.apply(&pixels.affine(half, half + 0.5))
        })
    }

    /// What the condition adds to the first features, `[n, H, W, f]`.
    fn guidance(&self, context: &Context<T>) -> Option<Var<T>> {
        let conv = self.guide.as_ref()?;
        let shape = ImageShape { channels: conv.inputs(), ..self.shape };
        Some(conv.apply(&shape.unflatten(context.required_condition(shape.cells())?)))
    }

    /// The layers, given a way to apply layer number i.
    fn run(&self, h: Var<T>, mut convolve: impl FnMut(usize, Var<T>) -> Var<T>) -> Var<T> {
        (0..self.layers.len())
            .fold(h, |h, i| if self.residual { convolve(i, h.relu()) + h } else { convolve(i, h) })
    }
}

impl<T: Real> Trunk<T> for Stack<T> {
    fn features(&self, pixels: &Var<T>, context: &Context<T>) -> Var<T> {
        let first = self
            .guidance(context)
            .into_iter()
            .fold(self.entry.apply(&self.embed(pixels)), Add::add);
        self.run(first, |i, h| self.layers[i].apply(&h))
    }

    fn scanner(&self, width: usize, context: &Context<T>) -> Scanner<'_, T> {
        let mut inputs: Vec<_> =
            self.layers.iter().map(|conv| History::feeding(conv, width, context.rows())).collect();
        let (mut embedded, mut last) =
            (History::feeding(&self.entry.conv, width, context.rows()), None);
        let guidance = self.guidance(context);
        Box::new(move |pixels, at @ [y, x]| {
            if let Some(last) = last.replace(at) {
                embedded.put(last, self.embed(pixels.get(last, [0, 0])));
            }
            let here =
                guidance.iter().map(|all| all.slice(1, y..y + 1).slice(2, x..x + 1).flatten_rows());
            self.run(here.fold(self.entry.apply_at(&embedded, at), Add::add), |i, h| {
                inputs[i].feed(&self.layers[i], at, h)
            })
        })
    }
}
