//! The ConvNADE of Uria, Côté, Gregor, Murray and Larochelle, "Neural autoregressive distribution
//! estimation" (2016), with strides so that a pass for every pixel is affordable.

use std::ops::Range;

use dgm_core::nn::{Conv, ConvTransposed, Dense};
use dgm_core::{
    Activation, Config, Context, ConvKernel, ImageShape, Init, Real, Result, Var, module, settings,
};

use super::{AnyOrder, Predictor, features};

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

/// Some lines of an image, and some of its columns.
type Window = [Range<usize>; 2];

fn crop<T: Real>(images: &Var<T>, [lines, columns]: Window) -> Var<T> {
    images.slice(1, lines).slice(2, columns)
}

impl<T: Real> Hourglass<T> {
    /// The flat logits of the pixels in `window`.
    fn logits_in(&self, window: Window, signs: &Var<T>, known: &Var<T>) -> Var<T> {
        let [signs, known] = [signs, known].map(|rows| self.shape.unflatten(rows));
        let mut levels = vec![self.entry.apply(&Var::concat(&[&signs, &known], 3))];
        for conv in &self.down {
            levels.push(conv.apply(&levels[levels.len() - 1]));
        }
        self.exit
            .iter()
            .fold(self.ascend(&levels, window), |h, layer| layer.apply(&h))
            .flatten_rows()
    }

    /// The way back up to the first of `levels`, in `window` alone.
    fn ascend(&self, levels: &[Var<T>], window: Window) -> Var<T> {
        let across = &levels[0];
        let Some(smaller) = levels.get(1) else {
            let global = self.bottom.iter().fold(across.flatten_rows(), |h, layer| layer.apply(&h));
            return crop(&(global.reshape(across.shape()) + across), window).relu();
        };
        // Place i of the smaller level reaches places 2i − 1 to 2i + 2.
        let sources = [0, 1].map(|axis| {
            let Range { start, end } = window[axis];
            start.saturating_sub(1) / 2..(end / 2 + 1).min(smaller.shape()[axis + 1])
        });
        let up = &self.up[self.up.len() + 1 - levels.len()];
        let enlarged = up.apply(
            &self.ascend(&levels[1..], sources.clone()),
            sources.each_ref().map(|own| 2 * own.len()),
        );
        let within = [0, 1].map(|axis| {
            let offset = 2 * sources[axis].start;
            window[axis].start - offset..window[axis].end - offset
        });
        (crop(&enlarged, within) + crop(across, window)).relu()
    }
}

impl<T: Real> Predictor<T> for Hourglass<T> {
    fn logits(&self, signs: &Var<T>, known: &Var<T>, _: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.logits_in([0..self.shape.height, 0..self.shape.width], signs, known)
    }

    /// Rows that are scored or sampled together are all at one pixel, which needs little of the way back up.
    fn logits_of(
        &self,
        columns: &[usize],
        [signs, known, bias]: [&Var<T>; 3],
        context: &mut Context<T>,
    ) -> Var<T> {
        let (ImageShape { width, channels, .. }, first) = (self.shape, columns[0]);
        if columns.iter().any(|&column| column != first) {
            return features(&self.logits(signs, known, bias, context), columns);
        }
        let window =
            [first / channels / width, first / channels % width].map(|place| place..place + 1);
        self.logits_in(window, signs, known).slice(1, first % channels..first % channels + 1)
    }
}

#[test]
fn a_pixel_has_the_same_logit_alone_as_in_a_whole_pass() {
    use dgm_core::{Rng, laws};

    let (rng, context) = (&mut Rng::seeded(0), &mut Context::at(0, 0..2));
    let config = ConvNadeConfig::new(ImageShape { height: 9, width: 6, channels: 2 });
    let mut model = config.channels(vec![3, 3, 3]).dense(4).build_as::<f64>(rng).unwrap();
    laws::randomise(&mut model, 0.5, rng);
    let [signs, known] = [0, 1].map(|_| laws::normal([2, 108], rng));
    let alone =
        |column| model.predictor.logits_of(&[column; 2], [&signs, &known, &model.bias], context);
    let alone = Var::concat_all(Vec::from_iter((0..108).map(alone)), 1);
    let whole = model.predictor.logits(&signs, &known, &model.bias, context);
    laws::agree("logits", alone.values(), whole.values(), 1e-12).unwrap();
}
