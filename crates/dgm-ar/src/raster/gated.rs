//! Van den Oord, Kalchbrenner, Vinyals, Espeholt, Graves and Kavukcuoglu, "Conditional image
//! generation with PixelCNN decoders" (2016).

use dgm_core::dist::{Output, OutputKind};
use dgm_core::nn::{Conv, Dense};
use dgm_core::{
    Activation, Config, Context, ConvKernel, ImageShape, Init, Real, Result, Support, Var, module,
    settings,
};

use super::history::History;
use super::layers::{DILATIONS, FirstLayer, GatedConv};
use super::{Head, Raster, Scanner, Trunk};

settings! {
    /// The settings of a [`GatedPixelCnn`].
    pub struct GatedPixelCnnConfig(
        /// The shape of an image.
        shape: ImageShape,
        /// The values that the data may take.
        support: Support,
        /// Numbers in each row's condition, such as a one-hot class; 0 for none.
        conditions: usize => 0..=1 << 16,
    ) {
        /// Feature channels at each position of each stack.
        channels: usize = 32 => COUNT,
        /// The dilation of each gated layer.
        dilations: Vec<usize> = vec![1, 2, 4, 2, 1] => DILATIONS,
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

/// Two stacks of gated convolutions: a vertical one over the rows above, which feeds a horizontal
/// one over the pixels to the left. Together they have no blind spot.
pub type GatedPixelCnn<T = f32> = Raster<T, GatedPixelCnnConfig>;

struct Layer<T: Real> {
    vertical: GatedConv<T>,
    /// From the vertical stack into the horizontal gate.
    link: Dense<T>,
    horizontal: GatedConv<T>,
    residual: Dense<T>,
}

module!(Layer {
    vertical: "vertical",
    link: "link",
    horizontal: "horizontal",
    residual: "residual"
});

impl<T: Real> Layer<T> {
    /// The next horizontal features, from these, their convolution, and the new vertical features.
    fn across(&self, h: Var<T>, convolved: Var<T>, above: &Var<T>, context: &Context<T>) -> Var<T> {
        h + self.residual.apply(&self.horizontal.gate(convolved + self.link.apply(above), context))
    }
}

struct Stacks<T: Real> {
    /// Reads only the rows above, so that every vertical feature may see to its right.
    above: Conv<T>,
    before: FirstLayer<T>,
    layers: Vec<Layer<T>>,
}

module!(Stacks { above: "above", before: "before", layers: "layers" });

impl Config for GatedPixelCnnConfig {
    type Model<T: Real> = GatedPixelCnn<T>;
    const NAME: &str = "gated-pixelcnn";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<GatedPixelCnn<T>> {
        use Activation::Identity;
        let Self { shape, channels: features, conditions, .. } = *self;
        let before = FirstLayer::new(shape, features, Identity, self.positions, init)?;
        let rows_above = ConvKernel::spanning(-3..=-1, -3..=3);
        let above = Conv::new(shape.channels, features, rows_above, Identity, init)?;
        let layer = |&dilation: &usize| {
            let [upwards, leftwards] = [(-1..=0, -1..=1), (0..=0, -1..=0)]
                .map(|(down, across)| ConvKernel::spanning(down, across).dilated(dilation));
            Ok(Layer {
                vertical: GatedConv::new(features, upwards, conditions, init)?,
                link: Dense::new(features, 2 * features, Identity, init)?,
                horizontal: GatedConv::new(features, leftwards, conditions, init)?,
                residual: Dense::new(features, features, Identity, init)?,
            })
        };
        let layers = self.dilations.iter().map(layer).collect::<Result<_>>()?;
        let output = Output::new(self.support, self.output, self.components)?;
        let head = Head::new(features, &self.head, shape.channels, output, init)?;
        let trunk = Box::new(Stacks { above, before, layers });
        Ok(Raster { config: self.clone(), shape, conditions, trunk, head })
    }
}

impl<T: Real> Trunk<T> for Stacks<T> {
    fn features(&self, pixels: &Var<T>, context: &Context<T>) -> Var<T> {
        let mut v = self.above.apply(pixels);
        self.layers.iter().fold(self.before.apply(pixels), |h, layer| {
            v = &v + layer.vertical.gate(layer.vertical.conv.apply(&v), context);
            let convolved = layer.horizontal.conv.apply(&h);
            layer.across(h, convolved, &v, context)
        })
    }

    fn scanner(&self, width: usize, context: &Context<T>) -> Scanner<'_, T> {
        let history = |conv: &GatedConv<T>| History::feeding(&conv.conv, width, context.rows());
        let histories = |layer: &Layer<T>| [history(&layer.vertical), history(&layer.horizontal)];
        let mut inputs = Vec::from_iter(self.layers.iter().map(histories));
        let (context, mut above) = (context.clone(), Vec::new());
        Box::new(move |pixels, [y, x]| {
            // The vertical stack reads to its right, so it is run for a whole row as that begins.
            if x == 0 {
                let mut row: Vec<_> =
                    (0..width).map(|x| pixels.convolve(&self.above, [y, x])).collect();
                above.clear();
                for (Layer { vertical, .. }, [input, _]) in self.layers.iter().zip(&mut inputs) {
                    row.iter().enumerate().for_each(|(x, v)| input.put([y, x], v.clone()));
                    let next = |(x, v): (usize, &Var<T>)| {
                        v + vertical.gate(input.convolve(&vertical.conv, [y, x]), &context)
                    };
                    row = row.iter().enumerate().map(next).collect();
                    above.push(row.clone());
                }
            }
            let layers = self.layers.iter().zip(&mut inputs).zip(&above);
            layers.fold(self.before.apply_at(pixels, [y, x]), |h, ((layer, [_, input]), above)| {
                let convolved = input.feed(&layer.horizontal.conv, [y, x], h.clone());
                layer.across(h, convolved, &above[x], &context)
            })
        })
    }
}
