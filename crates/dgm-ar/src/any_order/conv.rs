//! The ConvNADE of Uria, Côté, Gregor, Murray and Larochelle, "Neural autoregressive distribution
//! estimation" (2016), with strides so that a pass for every pixel is affordable.

use dgm_core::nn::{Conv, ConvTransposed, Dense};
use dgm_core::{
    Activation, Config, Context, ConvKernel, ImageShape, Init, Real, Result, Var, module, settings,
};

use super::{AnyOrder, Predictor};

settings! {
    /// The settings of a [`ConvNade`].
    pub struct ConvNadeConfig(
        /// The shape of an image of bits.
        shape: ImageShape
    ) {
        /// Channels at full size, and then at each halving of it.
        channels: Vec<usize> = vec![16, 32, 64] => List(1..=8, COUNT),
        /// Units of a dense layer on the smallest size, through which every pixel sees every other.
        dense: usize = 128 => COUNT,
        /// Orderings of the features in the ensemble that defines the likelihood.
        orders: usize = 1 => 1..=1024,
    }
}

/// Convolutions down to a small size and transposed ones back up, joined across at each size.
pub type ConvNade<T = f32> = AnyOrder<T, ConvNadeConfig>;

struct Hourglass<T: Real> {
    shape: ImageShape,
    entry: Conv<T>,
    down: Vec<Conv<T>>,
    /// Into the dense layer, and out of it.
    bottom: Vec<Dense<T>>,
    up: Vec<ConvTransposed<T>>,
    exit: Vec<Dense<T>>,
}

module!(Hourglass { entry: "entry", down: "down", bottom: "bottom", up: "up", exit: "exit" });

impl Config for ConvNadeConfig {
    type Model<T: Real> = ConvNade<T>;
    const NAME: &str = "conv-nade";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<ConvNade<T>> {
        use Activation::{Identity, Relu};
        let (shape, channels) = (self.shape, &self.channels);
        shape.check()?;
        let entry = Conv::new(2 * shape.channels, channels[0], ConvKernel::square(5), Relu, init)?;
        let (mut down, mut up) = (Vec::new(), Vec::new());
        for pair in channels.windows(2) {
            down.push(Conv::new(pair[0], pair[1], ConvKernel::square(3).strided(2), Relu, init)?);
            up.push(ConvTransposed::new(pair[1], pair[0], ConvKernel::halving(), Identity, init)?);
        }
        let smallest = [shape.height, shape.width].map(|length| length.div_ceil(1 << down.len()));
        let flat = smallest[0] * smallest[1] * channels[down.len()];
        let bottom = vec![
            Dense::new(flat, self.dense, Relu, init)?,
            Dense::new(self.dense, flat, Identity, init)?,
        ];
        let mut exit = vec![
            Dense::new(channels[0], channels[0], Relu, init)?,
            Dense::new(channels[0], shape.channels, Identity, init)?,
        ];
        exit[1].weight.0.values_mut().fill(T::zero());
        let passes = (shape.height * shape.width).div_ceil(256).max(2);
        let network = Hourglass { shape, entry, down, bottom, up, exit };
        AnyOrder::new(self.clone(), network, [shape.cells(), self.orders, passes], init)
    }
}

impl<T: Real> Predictor<T> for Hourglass<T> {
    fn logits(&self, signs: &Var<T>, known: &Var<T>, _: &Var<T>, _: &mut Context<T>) -> Var<T> {
        let [signs, known] = [signs, known].map(|rows| self.shape.unflatten(rows));
        let mut levels = vec![self.entry.apply(&Var::concat(&[&signs, &known], 3))];
        for conv in &self.down {
            levels.push(conv.apply(&levels[levels.len() - 1]));
        }
        let smallest = levels.pop().expect("a level");
        let global = self.bottom.iter().fold(smallest.flatten_rows(), |h, layer| layer.apply(&h));
        let start = (global.reshape(smallest.shape()) + smallest).relu();
        let full = self.up.iter().zip(levels).rfold(start, |h, (up, across)| {
            (up.apply(&h, [across.shape()[1], across.shape()[2]]) + across).relu()
        });
        self.exit.iter().fold(full, |h, layer| layer.apply(&h)).flatten_rows()
    }
}
