//! The 4×4 convolution with a stride of 2, in nine sixteenths of the multiplications.
//!
//! The pixels of an image fall into four phases, by whether their line and column are odd. On each
//! phase the convolution has 2×2 taps and no stride, so [Winograd's basis](crate::kernels::winograd)
//! turns it into nine matrix products, each with a row for every 2×2 tile of the output.

mod points;

use std::sync::Arc;

use ndarray::{Axis, aview_mut1};

use self::points::{Points, Squares};
use super::ConvKernel;
use super::bilinear::Bilinear;
use crate::kernels::Gemm;
use crate::kernels::winograd::{POINTS, Square};
use crate::{Activation, Real, Var, map_ranges};

const PHASES: usize = 4;
const TAPS: usize = 16;
/// The point that every output of a tile has a share of.
const CENTRE: usize = POINTS / 2;

/// Tiles in a block, which then stays in the second-level cache, and in one whose products sum over tiles.
const BLOCK_TILES: usize = 48;
const SUMMED_TILES: usize = 128;
/// With fewer inputs or outputs than this, changing the basis costs more than it saves.
const MIN_CHANNELS: usize = 16;
/// The weight's gradient is summed in at most this many parts.
const MAX_PARTIAL_SUMS: usize = 16;

/// The convolution of images of `size`, from `inputs` channels to `outputs`.
pub(super) struct Halving {
    size: [usize; 2],
    inputs: usize,
    outputs: usize,
}

impl Halving {
    /// `None` for any other convolution, and for one that is faster unfolded. The number of images
    /// has no say, so that an image's result never depends on its batch.
    pub fn new(
        kernel: &ConvKernel,
        size: [usize; 2],
        [inputs, outputs]: [usize; 2],
    ) -> Option<Arc<Self>> {
        let halving = Self { size, inputs, outputs };
        let positions: usize = halving.output_size().iter().product();
        let pays = inputs.min(outputs) >= MIN_CHANNELS
            && 3 * halving.tiles_per_image() <= positions
            && positions > 0;
        (pays && *kernel == ConvKernel::halving()).then(|| Arc::new(halving))
    }

    fn output_size(&self) -> [usize; 2] {
        self.size.map(|length| length.div_ceil(2))
    }

    fn tiles_per_image(&self) -> usize {
        self.size.map(|length| length.div_ceil(4)).iter().product()
    }

    /// The top left corner of each tile of `images` images, with pixels `step` to a tile's side.
    fn corners(&self, images: usize, step: usize) -> impl Iterator<Item = [usize; 3]> {
        let [down, across] = self.size.map(|length| length.div_ceil(4));
        (0..images * down * across).map(move |tile| {
            [tile / (down * across), tile / across % down * step, tile % across * step]
        })
    }

    fn input_squares(&self, images: usize) -> Squares {
        let [height, width] = self.size;
        let cell = |[image, top, left]: [usize; 3], [p, q]: [usize; 2], [i, j]: [usize; 2]| {
            let (line, column) =
                ((top + 2 * i + p).wrapping_sub(1), (left + 2 * j + q).wrapping_sub(1));
            (line < height && column < width).then(|| (image * height + line) * width + column)
        };
        let cells = self.corners(images, 4).flat_map(|corner| {
            grid(2).flat_map(move |phase| grid(3).map(move |place| cell(corner, phase, place)))
        });
        Squares::new(Square::Inputs, PHASES, self.inputs, cells)
    }

    fn output_squares(&self, images: usize) -> Squares {
        let [height, width] = self.output_size();
        let cells = self.corners(images, 2).flat_map(|[image, top, left]| {
            grid(2).map(move |[i, j]| {
                (top + i < height && left + j < width)
                    .then(|| (image * height + top + i) * width + left + j)
            })
        });
        Squares::new(Square::Pairs, 1, self.outputs, cells)
    }

    /// A tile for each phase and input.
    fn weight_squares(&self) -> Squares {
        let cells = grid(2).flat_map(|phase| {
            (0..self.inputs).flat_map(move |input| {
                taps_of(phase).map(move |tap| Some(tap * self.inputs + input))
            })
        });
        Squares::new(Square::Pairs, 1, self.outputs, cells)
    }

    /// The tiles of the weights' transpose: one for each output.
    fn transposed_weight_squares(&self) -> Squares {
        let cells = (0..self.outputs)
            .flat_map(|output| grid(2).flat_map(taps_of).map(move |tap| Some(output * TAPS + tap)));
        Squares::new(Square::Pairs, PHASES, self.inputs, cells)
    }

    /// The images in a block of about `tiles` tiles.
    fn block_images(&self, tiles: usize, images: usize) -> usize {
        tiles.div_ceil(self.tiles_per_image()).min(images).max(1)
    }

    /// For blocks of images in parallel: from `from`'s squares, through `weights`, to those of an
    /// array of `shape`.
    fn filter<T: Real>(
        &self,
        from: &Var<T>,
        [read, written]: [fn(&Self, usize) -> Squares; 2],
        (weights, bias, activation): (Points<T>, Option<&[T]>, Activation),
        shape: [usize; 4],
    ) -> Var<T> {
        let images = self.block_images(BLOCK_TILES, from.rows());
        let (read, written) = (read(self, images), written(self, images));
        let (image_read, image_written) =
            (from.shape()[1..].iter().product::<usize>(), shape[1..].iter().product::<usize>());
        Var::filled_in_pieces(shape, [images * image_written, usize::MAX], |first, out| {
            for (block, out) in (first..).zip(out.chunks_mut(images * image_written)) {
                let tiles = 0..out.len() / image_written * self.tiles_per_image();
                let points = Points::of(
                    read.tiles(tiles.clone()),
                    &from.values()[block * images * image_read..],
                );
                let mut products = Points::scratch(written.tiles(tiles.clone()));
                products.for_each(|point, out| {
                    Gemm::new(points.at(point), weights.at(point))
                        .bias(bias.filter(|_| point == CENTRE))
                        .write(out);
                });
                products.write_cells(written.tiles(tiles), out);
                T::kernels().activate(activation, aview_mut1(out).insert_axis(Axis(0)));
            }
        })
    }
}

/// The places of a square, in reading order.
fn grid(side: usize) -> impl Iterator<Item = [usize; 2]> {
    (0..side * side).map(move |place| [place / side, place % side])
}

/// The 2×2 taps that read a phase.
fn taps_of([p, q]: [usize; 2]) -> impl Iterator<Item = usize> {
    grid(2).map(move |[i, j]| (2 * i + p) * 4 + 2 * j + q)
}

impl<T: Real> Bilinear<T> for Arc<Halving> {
    fn apply(&self, x: &Var<T>, w: &Var<T>, bias: Option<&[T]>, activation: Activation) -> Var<T> {
        let ([height, width], weights) = (self.output_size(), self.weight_squares().points(w));
        let squares = [Halving::input_squares, Halving::output_squares];
        self.filter(
            x,
            squares,
            (weights, bias, activation),
            [x.rows(), height, width, self.outputs],
        )
    }

    fn input_gradient(&self, g: &Var<T>, w: &Var<T>) -> Var<T> {
        let weights = self.transposed_weight_squares().points(&w.detach().transpose());
        let squares = [Halving::output_squares, Halving::input_squares];
        self.filter(
            g,
            squares,
            (weights, None, Activation::Identity),
            [g.rows(), self.size[0], self.size[1], self.inputs],
        )
    }

    fn weight_gradient(&self, x: &Var<T>, g: &Var<T>) -> Var<T> {
        let (shape, images) =
            ([TAPS * self.inputs, self.outputs], self.block_images(SUMMED_TILES, x.rows()));
        let (of_x, of_g, of_w) =
            (self.input_squares(images), self.output_squares(images), self.weight_squares());
        let of_w = of_w.tiles(0..PHASES * self.inputs);
        let part_images = x.rows().div_ceil(MAX_PARTIAL_SUMS).max(images);
        let parts = map_ranges(x.rows(), part_images, |part| {
            let mut sums = Points::scratch(of_w);
            for first in part.clone().step_by(images) {
                let tiles = 0..images.min(part.end - first) * self.tiles_per_image();
                let [x, g] = [(&of_x, x), (&of_g, g)].map(|(squares, all)| {
                    Points::of(
                        squares.tiles(tiles.clone()),
                        &all.values()[all.values().len() / all.rows() * first..],
                    )
                });
                sums.for_each(|point, sum| {
                    let product = Gemm::new(x.at(point).reversed_axes(), g.at(point));
                    if first == part.start { product.write(sum) } else { product.add_to(sum) }
                });
            }
            Var::filled_by(shape, |out| sums.write_cells(of_w, out))
        });
        parts.into_iter().reduce(|sum, part| sum + part).unwrap_or_else(|| Var::zeros(shape))
    }
}
