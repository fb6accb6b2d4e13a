//! Reed, van den Oord, Kalchbrenner, Gómez Colmenarejo, Wang, Belov and de Freitas, "Parallel multiscale autoregressive
//! density estimation" (2017).

use dgm_core::dist::{Output, OutputKind};
use dgm_core::nn::Conv;
use dgm_core::train::Step;
use dgm_core::{
    Activation, Config, Context, Dataset, Density, Domain, ImageShape, Init, Model, Param, Real,
    Result, Sample, Support, TrainSettings, Trainable, Var, module, persist, settings,
};

use super::head::{Head, SURPRISE_GAIN};

/// The line and the column, within each 2×2 block, of the groups that follow its upper left pixel.
const CORNERS: [[usize; 2]; 3] = [[0, 1], [1, 0], [1, 1]];

settings! {
    /// The settings of a [`MultiscalePixelCnn`].
    pub struct MultiscalePixelCnnConfig(
        /// The shape of an image.
        shape: ImageShape,
        /// The values that the data may take.
        support: Support,
    ) {
        /// Feature channels at each position.
        channels: usize = 32 => COUNT,
        /// Residual 3×3 layers for each group of pixels.
        layers: usize = 3 => 0..=256,
        /// Units in each hidden layer of the head, which maps a position's features to its pixel's distribution.
        head: Vec<usize> = vec![32] => Each(COUNT),
        /// The output distribution for data that is not binary: `mixture`, or `categorical` for a probability per level.
        output: OutputKind = OutputKind::Mixture,
        /// Components of each output mixture.
        components: usize = 3,
    }
}

/// An image is the upper left pixels of its 2×2 blocks, which are an image of half the size, and then three more groups: the upper right,
/// the lower left and the lower right. The pixels of a group are independent given the groups before:
///
/// p(x) = p(the first pixel) · Π over sizes and groups Π over pixels p(pixel | the earlier groups).
///
/// The small image is a subsample and not an average, so the likelihood is exact. A sample of N pixels takes about 1.5 log₂ N passes.
pub struct MultiscalePixelCnn<T: Real = f32> {
    config: MultiscalePixelCnnConfig,
    /// The first pixel's distribution.
    first: Head<T>,
    /// Each serves every size.
    groups: Vec<Group<T>>,
}
module!(MultiscalePixelCnn { first: "first", groups: "groups" });
persist!(MultiscalePixelCnn: MultiscalePixelCnnConfig);

struct Group<T: Real> {
    entry: Conv<T>,
    /// A bias for each size, `[doublings, channels]`.
    sizes: Param<T>,
    layers: Vec<Conv<T>>,
    head: Head<T>,
}
module!(Group { entry: "entry", sizes: "sizes", layers: "layers", head: "head" });

impl MultiscalePixelCnnConfig {
    fn doublings(&self) -> usize {
        self.shape.height.max(self.shape.width).next_power_of_two().ilog2() as usize
    }
}

impl Config for MultiscalePixelCnnConfig {
    type Model<T: Real> = MultiscalePixelCnn<T>;
    const NAME: &str = "multiscale-pixelcnn";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<MultiscalePixelCnn<T>> {
        self.shape.check()?;
        let (output, colours, features) = (
            Output::new(self.support, self.output, self.components)?,
            self.shape.channels,
            self.channels,
        );
        let group = |earlier: usize| {
            let layer = |_| {
                let mut conv = Conv::new(features, features, 3, Activation::Identity, init)?;
                conv.patch.weight.0 = &*conv.patch.weight / (2.0 * self.layers as f64).sqrt();
                Ok(conv)
            };
            Ok(Group {
                layers: (0..self.layers).map(layer).collect::<Result<_>>()?,
                entry: Conv::new((earlier + 1) * colours, features, 3, Activation::Identity, init)?,
                sizes: init.zeros([self.doublings().max(1), features])?,
                head: Head::new(features, &self.head, colours, output, init)?,
            })
        };
        let groups = (1..=CORNERS.len()).map(group).collect::<Result<_>>()?;
        let first = Head::new(1, &[], colours, output, init)?;
        Ok(MultiscalePixelCnn { config: self.clone(), first, groups })
    }
}

/// The positions of `x` along `axis` that `place` gives for each of `count`; past its end, the last.
fn resampled<T: Real>(
    x: &Var<T>,
    axis: usize,
    count: usize,
    place: impl Fn(usize) -> usize,
) -> Var<T> {
    x.select(axis, &(0..count).map(|index| place(index).min(x.shape()[axis] - 1)).collect())
}

/// The same for both axes of images, to `size`.
fn regridded<T: Real>(
    x: &Var<T>,
    size: [usize; 2],
    place: impl Fn(usize, usize) -> usize,
) -> Var<T> {
    (0..2)
        .fold(x.clone(), |x, axis| resampled(&x, 1 + axis, size[axis], |index| place(axis, index)))
}

/// The mean of each pixel and the next along `axis`.
fn halfway<T: Real>(x: &Var<T>, axis: usize) -> Var<T> {
    (x + resampled(x, axis, x.shape()[axis], |index| index + 1)) * 0.5
}

impl<T: Real> MultiscalePixelCnn<T> {
    /// How many groups there are, each of which takes one pass.
    pub fn passes(&self) -> usize {
        1 + CORNERS.len() * self.config.doublings()
    }

    /// Builds the images group by group. `settle` is given a group's head, features and guess, and the line and column of its
    /// first pixel with the distance to the next; it returns the group's pixels.
    fn build_up(
        &self,
        rows: usize,
        mut settle: impl FnMut(&Head<T>, &Var<T>, &Var<T>, [usize; 3]) -> Var<T>,
    ) -> Var<T> {
        let ImageShape { height, width, channels } = self.config.shape;
        let mut image = settle(
            &self.first,
            &Var::full([rows, 1, 1, 1], 1.0),
            &Var::zeros([rows, 1, 1, channels]),
            [0, 0, 1],
        );
        for level in (0..self.config.doublings()).rev() {
            let size = [height, width].map(|side| side.div_ceil(1 << level));
            let half = size.map(|side| side.div_ceil(2));
            // Each is made as large as the first by repeating its edge, and one with no pixels stands as the first.
            let mut corners = vec![image];
            for (group, corner) in self.groups.iter().zip(CORNERS) {
                let own = [0, 1].map(|axis| (size[axis] + 1 - corner[axis]) / 2);
                if own.contains(&0) {
                    corners.push(corners[0].clone());
                    continue;
                }
                let known =
                    Vec::from_iter(corners.iter().map(|pixels| self.first.output.as_input(pixels)));
                let [features, guess] = group
                    .predict(&known, level)
                    .map(|all| all.slice(1, 0..own[0]).slice(2, 0..own[1]));
                let pixels = settle(
                    &group.head,
                    &features,
                    &guess,
                    [corner[0] << level, corner[1] << level, 2 << level],
                );
                corners.push(regridded(&pixels, half, |_, index| index));
            }
            let [upper, lower] =
                [0, 2].map(|left| Var::concat(&[&corners[left], &corners[left + 1]], 2));
            image = regridded(&Var::concat(&[&upper, &lower], 1), size, |axis, index| {
                index / 2 + index % 2 * half[axis]
            });
        }
        image.flatten_rows()
    }
}

impl<T: Real> Group<T> {
    /// Its features, and a guess that is linear between the nearest of the `known` groups' pixels.
    fn predict(&self, known: &[Var<T>], level: usize) -> [Var<T>; 2] {
        let guess = match known {
            [_, right, below] => (halfway(right, 1) + halfway(below, 2)) * 0.5,
            _ => halfway(&known[0], 3 - known.len()),
        };
        let contrasts = known.iter().map(|pixels| (pixels - &guess) * SURPRISE_GAIN);
        let first = self.entry.apply(&Var::concat_all(contrasts.chain([guess.clone()]), 3))
            + self.sizes.slice(0, level..level + 1);
        [self.layers.iter().fold(first, |h, layer| layer.apply(&h.relu()) + h), guess]
    }
}

impl<T: Real> Model<T> for MultiscalePixelCnn<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.shape.cells(), self.first.output.support())
    }

    fn batch_rows(&self) -> usize {
        (32_768 / (self.config.shape.height * self.config.shape.width)).clamp(2, 128)
    }
}

impl<T: Real> Density<T> for MultiscalePixelCnn<T> {
    fn log_density(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        let (images, mut total) = (self.config.shape.unflatten(x), Var::zeros([x.rows()]));
        self.build_up(x.rows(), |head, features, guess, place| {
            let pixels = regridded(&images, [guess.shape()[1], guess.shape()[2]], |axis, index| {
                place[axis] + index * place[2]
            });
            let parameters = head.around(features, guess, &head.output.as_input(&pixels));
            total =
                &total + head.output.log_prob(&parameters.flatten_rows(), &pixels.flatten_rows());
            pixels
        });
        total
    }
}

impl<T: Real> Sample<T> for MultiscalePixelCnn<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        self.build_up(context.rows(), |head, features, guess, _| {
            head.choose_around(features, guess, |_, parameters| {
                head.output
                    .draw(&parameters.flatten_rows(), context)
                    .reshape(guess.shape().with(3, 1))
            })
        })
    }
}

impl<T: Real> Trainable<T> for MultiscalePixelCnn<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        // More shards would leave the small sizes too few positions for their products.
        step.maximise_likelihood(
            self,
            (self.config.shape.height * self.config.shape.width).div_ceil(32),
        )
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, _: u64) -> Result<f64> {
        self.nll(data)
    }

    fn train_settings(&self) -> TrainSettings {
        super::train_settings(self.config.shape)
    }
}
