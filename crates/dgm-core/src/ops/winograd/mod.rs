//! Convolutions in [Winograd's basis](crate::kernels::winograd): a matrix product at each point, with a row for each
//! tile of the output.
//!
//! With a stride of 2, the pixels of an image fall into four phases, by whether their line and column are odd. On each
//! phase a 4×4 kernel has 2×2 taps and no stride.

mod points;

use std::sync::Arc;

use ndarray::{Axis, aview_mut1};

use self::points::{Points, Squares};
use super::ConvKernel;
use super::bilinear::Bilinear;
use crate::kernels::Gemm;
use crate::kernels::winograd::{Basis, Square};
use crate::{Activation, Real, Var, map_ranges};

/// Tiles in a block, which then stays in cache.
const BLOCK_TILES: usize = 64;
/// The weight's gradient is summed in at most this many parts.
const MAX_PARTIAL_SUMS: usize = 16;
/// For each tile and point, the multiply-adds that changing the basis of one channel is worth.
const CHANNEL_COST: usize = 14;

/// The convolution of images of `size`, from `inputs` channels to `outputs`.
pub(super) struct Winograd {
    basis: Basis,
    stride: usize,
    size: [usize; 2],
    inputs: usize,
    outputs: usize,
}

impl Winograd {
    /// `None` for a kernel that has no basis, and where unfolding is faster. The number of images
    /// has no say, so that an image's result never depends on its batch.
    pub fn new(
        kernel: &ConvKernel,
        size: [usize; 2],
        [inputs, outputs]: [usize; 2],
    ) -> Option<Arc<Self>> {
        let basis = match (kernel.taps().len(), kernel.stride()) {
            (9, 1) if *kernel == ConvKernel::square(3) => Basis::FourByThree,
            (16, 2) if *kernel == ConvKernel::halving() => Basis::TwoByTwo,
            _ => return None,
        };
        let this = Self { basis, stride: kernel.stride(), size, inputs, outputs };
        // Channels are worked on in whole vectors.
        let [wide_inputs, wide_outputs] = [inputs, outputs].map(|count| count.next_multiple_of(8));
        let changes = CHANNEL_COST * (this.phases() * wide_inputs + wide_outputs);
        let cost = this.tiles() * basis.points() * (this.phases() * inputs * outputs + changes);
        let positions: usize = this.output_size().iter().product();
        (cost < positions * kernel.taps().len() * inputs * outputs).then(|| Arc::new(this))
    }

    fn phases(&self) -> usize {
        self.stride * self.stride
    }

    fn output_size(&self) -> [usize; 2] {
        self.size.map(|length| length.div_ceil(self.stride))
    }

    fn tile_grid(&self) -> [usize; 2] {
        self.output_size().map(|length| length.div_ceil(self.basis.side(Square::Outputs)))
    }

    /// The tiles of one image.
    fn tiles(&self) -> usize {
        self.tile_grid().iter().product()
    }

    /// The squares of the inputs or the outputs of so many `images`: a row for each tile.
    fn squares(&self, square: Square, images: usize) -> Squares {
        let ([height, width], channels, stride, margin) = match square {
            Square::Inputs => (self.size, self.inputs, self.stride, 1),
            _ => (self.output_size(), self.outputs, 1, 0),
        };
        let (step, side) = (self.basis.side(Square::Outputs), self.basis.side(square));
        let cell = move |tile: [usize; 2], phase: [usize; 2], place: [usize; 2]| {
            let along = |axis: usize| (tile[axis] * step + place[axis]) * stride + phase[axis];
            let [line, column] = [0, 1].map(|axis| along(axis).wrapping_sub(margin));
            (line < height && column < width).then(|| line * width + column)
        };
        let cells = grid(self.tile_grid()).flat_map(|tile| {
            grid([stride; 2])
                .flat_map(move |phase| grid([side; 2]).map(move |place| cell(tile, phase, place)))
        });
        Squares::new((self.basis, square), [stride * stride, channels], cells)
            .repeated(images, height * width * channels)
    }

    /// A row for each phase and input.
    fn weight_squares(&self) -> Squares {
        let (stride, side) = (self.stride, self.basis.side(Square::Weights));
        let cells = grid([self.phases(), self.inputs]).flat_map(|[phase, input]| {
            grid([side; 2]).map(move |[i, j]| {
                let tap =
                    (i * stride + phase / stride) * side * stride + j * stride + phase % stride;
                Some(tap * self.inputs + input)
            })
        });
        Squares::new((self.basis, Square::Weights), [1, self.outputs], cells)
    }

    /// The points of the weights, or their transposes, which all shards and batches share until the weights change.
    fn weights<T: Real>(&self, w: &Var<T>, is_transposed: bool) -> Points<T> {
        let (rows, use_number) = (self.phases() * self.inputs, 2 * self.basis as usize);
        let points = || self.weight_squares().points(rows, w.values()).values;
        let plain = Points { values: w.derived(use_number, points), shape: (rows, self.outputs) };
        if !is_transposed {
            return plain;
        }
        let transposes = || {
            let mut all =
                Points { values: Var::scratch(plain.values.shape()), shape: (self.outputs, rows) };
            all.for_each(|point, out| {
                let out = out.into_slice().expect("a contiguous matrix");
                T::kernels().compact(plain.at(point).t(), out);
            });
            all.values
        };
        Points { values: w.derived(use_number + 1, transposes), shape: (self.outputs, rows) }
    }

    /// The images in each of some even blocks.
    fn block_images(&self, images: usize) -> usize {
        images.div_ceil(images.div_ceil(BLOCK_TILES.div_ceil(self.tiles())).max(1)).max(1)
    }

    /// For blocks of images in parallel: from `from`'s squares, through `weights`, to those of an
    /// array of `shape`.
    fn filter<T: Real>(
        &self,
        from: &Var<T>,
        squares: [Square; 2],
        (weights, bias, activation): (Points<T>, Option<&[T]>, Activation),
        shape: [usize; 4],
    ) -> Var<T> {
        let images = self.block_images(from.rows());
        let [read, written] = squares.map(|square| self.squares(square, images));
        let [image_read, image_written] =
            [from.shape(), shape.into()].map(|shape| shape.without(0).size());
        Var::filled_in_pieces(shape, [images * image_written, usize::MAX], |first, out| {
            for (block, out) in (first..).zip(out.chunks_mut(images * image_written)) {
                let tiles = out.len() / image_written * self.tiles();
                let points = read.points(tiles, &from.values()[block * images * image_read..]);
                let mut products = written.scratch(tiles);
                products.for_each(|point, out| {
                    Gemm::new(points.at(point), weights.at(point)).dense().write(out);
                });
                written.write_cells(&products, out);
                if let Some(bias) = bias {
                    let size = [out.len() / bias.len(), bias.len()];
                    T::kernels().add_block(bias, 0, out, bias.len(), size);
                }
                T::kernels().activate(activation, aview_mut1(out).insert_axis(Axis(0)));
            }
        })
    }
}

/// The places of a rectangle, in reading order.
fn grid([down, across]: [usize; 2]) -> impl Iterator<Item = [usize; 2]> {
    (0..down).flat_map(move |line| (0..across).map(move |column| [line, column]))
}

impl<T: Real> Bilinear<T> for Arc<Winograd> {
    fn apply(&self, x: &Var<T>, w: &Var<T>, bias: Option<&[T]>, activation: Activation) -> Var<T> {
        let [height, width] = self.output_size();
        let (layer, shape) =
            ((self.weights(w, false), bias, activation), [x.rows(), height, width, self.outputs]);
        self.filter(x, [Square::Inputs, Square::Outputs], layer, shape)
    }

    fn input_gradient(&self, g: &Var<T>, w: &Var<T>) -> Var<T> {
        let layer = (self.weights(w, true), None, Activation::Identity);
        let shape = [g.rows(), self.size[0], self.size[1], self.inputs];
        self.filter(g, [Square::Outputs, Square::Inputs], layer, shape)
    }

    fn weight_gradient(&self, x: &Var<T>, g: &Var<T>) -> Var<T> {
        let rows = self.phases() * self.inputs;
        let shape = [rows * self.basis.side(Square::Weights).pow(2), self.outputs];
        let images = self.block_images(x.rows());
        let [of_x, of_g] = [Square::Inputs, Square::Outputs].map(|all| self.squares(all, images));
        let of_w = self.weight_squares();
        let part_images = x.rows().div_ceil(MAX_PARTIAL_SUMS).max(images);
        let parts = map_ranges(x.rows(), part_images, |part| {
            let mut sums = of_w.scratch(rows);
            for first in part.clone().step_by(images) {
                let tiles = images.min(part.end - first) * self.tiles();
                let [x, g] = [(&of_x, x), (&of_g, g)].map(|(squares, all)| {
                    squares.points(tiles, &all.values()[all.shape().without(0).size() * first..])
                });
                sums.for_each(|point, sum| {
                    let product = Gemm::new(x.at(point).reversed_axes(), g.at(point)).dense();
                    if first == part.start { product.write(sum) } else { product.add_to(sum) }
                });
            }
            Var::filled_by(shape, |out| of_w.write_cells(&sums, out))
        });
        Var::sum_of(shape, &parts)
    }
}
