//! Convolutions of NHWC images, as matrix products on a few hundred unfolded positions at a time.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ndarray::{ArrayViewMut2, s};

use super::ConvKernel;
use super::bilinear::{self, Bilinear};
use super::halving::Halving;
use crate::kernels::Gemm;
use crate::kernels::gather::NOWHERE;
use crate::{Activation, Real, Var, map_ranges};

/// Values in one block of unfolded patches, which then stays in the second-level cache.
const BLOCK_VALUES: usize = 1 << 15;
const MIN_BLOCK_ROWS: usize = 96;
/// The weight's gradient is summed in at most this many parts.
const MAX_PARTIAL_SUMS: usize = 16;

/// The convolution of images of `size` and `channels`.
struct Convolution {
    kernel: ConvKernel,
    size: [usize; 2],
    channels: usize,
    /// For each output position and tap, the offset in an image of the pixel that it reads.
    reads: OnceLock<Vec<usize>>,
}

impl Convolution {
    fn new(kernel: &ConvKernel, size: [usize; 2], channels: usize) -> Arc<Self> {
        Arc::new(Self { kernel: kernel.clone(), size, channels, reads: OnceLock::new() })
    }

    fn output_size(&self) -> [usize; 2] {
        self.size.map(|length| length.div_ceil(self.kernel.stride()))
    }

    fn taps(&self) -> usize {
        self.kernel.taps().len()
    }

    fn image_values(&self) -> usize {
        self.size[0] * self.size[1] * self.channels
    }

    fn block_rows(&self) -> usize {
        (BLOCK_VALUES / (self.taps() * self.channels).max(1)).max(MIN_BLOCK_ROWS) / 6 * 6
    }

    fn reads(&self) -> &[usize] {
        self.reads.get_or_init(|| {
            // An offset is the sum of a part for the line and a part for the column, and is nowhere if either is.
            let [of_lines, of_columns] = [0, 1].map(|axis| {
                let unit = self.channels * if axis == 0 { self.size[1] } else { 1 };
                let offset = |(place, tap): (usize, &[isize; 2])| {
                    let at = (place * self.kernel.stride()).wrapping_add_signed(tap[axis]);
                    if at < self.size[axis] { at * unit } else { NOWHERE }
                };
                let places = (0..self.output_size()[axis])
                    .flat_map(|place| self.kernel.taps().iter().map(move |tap| (place, tap)));
                Vec::from_iter(places.map(offset))
            });
            let mut reads = Vec::with_capacity(self.output_size()[0] * of_columns.len());
            for of_line in of_lines.chunks_exact(self.taps()) {
                for of_column in of_columns.chunks_exact(self.taps()) {
                    let parts = of_line.iter().zip(of_column);
                    reads.extend(parts.map(|(line, column)| line.saturating_add(*column)));
                }
            }
            reads
        })
    }

    /// The patch that each of `positions` reads: `[positions, taps · channels]`.
    fn unfold<T: Real>(&self, x: &Var<T>, positions: Range<usize>) -> Var<T> {
        let (reads, taps) = (self.reads(), self.taps());
        let (per_image, width) = (reads.len() / taps, taps * self.channels);
        Var::filled_by([positions.len(), width], |patches| {
            for image in positions.start / per_image..positions.end.div_ceil(per_image) {
                let first = image * per_image;
                let (start, end) =
                    (positions.start.max(first), positions.end.min(first + per_image));
                T::kernels().gather(
                    &x.values()[image * self.image_values()..],
                    &reads[(start - first) * taps..(end - first) * taps],
                    self.channels,
                    &mut patches[(start - positions.start) * width..],
                );
            }
        })
    }

    /// For each pixel, the offsets in an image's patches that read it, and how many each has.
    fn readers(&self) -> (Vec<usize>, usize) {
        let (pixels, stride) = (self.size[0] * self.size[1], self.kernel.stride() as isize);
        let phase = |tap: &[isize; 2]| tap.map(|offset| offset.rem_euclid(stride));
        // Taps of different phases never read the same pixel, and so can share a slot.
        let taps = self.kernel.taps();
        let slot =
            |tap: usize| taps[..tap].iter().filter(|t| phase(t) == phase(&taps[tap])).count();
        let slots: Vec<_> = (0..taps.len()).map(slot).collect();
        let terms = slots.iter().max().map_or(1, |last| last + 1);
        let (by_pixel, mut readers) =
            (Self::new(&self.kernel, self.size, 1), vec![NOWHERE; pixels * terms]);
        for (index, (&pixel, slot)) in by_pixel.reads().iter().zip(slots.iter().cycle()).enumerate()
        {
            if pixel != NOWHERE {
                readers[pixel * terms + slot] = index * self.channels;
            }
        }
        (readers, terms)
    }

    /// The adjoint: each patch's gradient, added back where it was read.
    fn fold<T: Real>(&self, g: &Var<T>, w: &Var<T>) -> Var<T> {
        let (image, positions) =
            (self.image_values(), self.output_size().iter().product::<usize>());
        let (images, (readers, terms)) = (self.block_rows().div_ceil(positions), self.readers());
        let (shape, w) = ([g.rows(), self.size[0], self.size[1], self.channels], w.transpose());
        Var::filled_in_pieces(shape, [images * image, usize::MAX], |first, out| {
            for (block, out) in (first..).zip(out.chunks_mut(images * image)) {
                let start = block * images * positions;
                let gradient =
                    g.matrix().slice_move(s![start..start + out.len() / image * positions, ..]);
                let mut patches = Var::scratch([gradient.nrows(), w.columns()]);
                Gemm::new(gradient, w.matrix()).write(patches.matrix_mut());
                let patches = patches.values().chunks_exact(positions * w.columns());
                for (patches, out) in patches.zip(out.chunks_exact_mut(image)) {
                    T::kernels().gather_sums(patches, &readers, terms, self.channels, out);
                }
            }
        })
    }
}

/// With no stride, a convolution's adjoint is a convolution too: its taps are mirrored, and each
/// one's weights are transposed.
fn mirrored<T: Real>(kernel: &ConvKernel, w: &Var<T>) -> (ConvKernel, Var<T>) {
    let (taps, outputs) = (kernel.taps(), w.columns());
    let channels = w.rows() / taps.len();
    let w = w.reshape([taps.len(), channels, outputs]).swap_axes(1);
    let kernel = ConvKernel::new(taps.iter().map(|tap| tap.map(|offset| -offset)));
    (kernel, w.reshape([taps.len() * outputs, channels]))
}

impl<T: Real> Bilinear<T> for Arc<Convolution> {
    fn apply(&self, x: &Var<T>, w: &Var<T>, bias: Option<&[T]>, activation: Activation) -> Var<T> {
        let ([height, width], outputs, block) =
            (self.output_size(), w.columns(), self.block_rows());
        let whole_block = [block * outputs, usize::MAX];
        Var::filled_in_pieces([x.rows(), height, width, outputs], whole_block, |first, out| {
            for (index, out) in (first..).zip(out.chunks_mut(block * outputs)) {
                let out = ArrayViewMut2::from_shape((out.len() / outputs, outputs), out)
                    .expect("whole positions");
                let patches = self.unfold(x, index * block..index * block + out.nrows());
                Gemm::new(patches.matrix(), w.matrix())
                    .bias(bias)
                    .activation(activation)
                    .write(out);
            }
        })
    }

    fn input_gradient(&self, g: &Var<T>, w: &Var<T>) -> Var<T> {
        if self.kernel.stride() > 1 || self.channels < w.columns() {
            return self.fold(g, &w.detach());
        }
        let (kernel, transposed) = mirrored(&self.kernel, &w.detach());
        let adjoint = Convolution::new(&kernel, self.size, w.columns());
        adjoint.apply(g, &transposed, None, Activation::Identity)
    }

    fn weight_gradient(&self, x: &Var<T>, g: &Var<T>) -> Var<T> {
        let (g, block) = (g.matrix(), self.block_rows());
        let shape = [self.taps() * self.channels, g.ncols()];
        let part_rows = g.nrows().div_ceil(MAX_PARTIAL_SUMS).max(8 * block);
        let parts = map_ranges(g.nrows(), part_rows, |positions| {
            let mut sum = Var::zeros(shape);
            for start in positions.clone().step_by(block) {
                let rows = start..positions.end.min(start + block);
                Gemm::new(self.unfold(x, rows.clone()).matrix().t(), g.slice(s![rows, ..]))
                    .add_to(sum.matrix_mut());
            }
            sum
        });
        parts.into_iter().reduce(|sum, part| sum + part).unwrap_or_else(|| Var::zeros(shape))
    }
}

impl<T: Real> Var<T> {
    /// activation(x ∗ w + bias) as one op, from `[n, H, W, c]` to `[n, ⌈H/s⌉, ⌈W/s⌉, outputs]`. The
    /// weights are `[taps · c, outputs]`, with each tap's rows together.
    pub fn conv(
        &self,
        w: &Self,
        bias: Option<&Self>,
        activation: Activation,
        kernel: &ConvKernel,
    ) -> Self {
        let (shape, taps) = (self.shape(), kernel.taps().len());
        let fits = shape.len() == 4
            && w.shape().len() == 2
            && w.rows() == taps * self.columns()
            && w.shape().size() > 0;
        assert!(fits, "conv: shapes {shape:?} and {:?}, with {taps} taps", w.shape());
        let size = [shape[1], shape[2]];
        if kernel.stride() == 1 && kernel.taps() == [[0, 0]] {
            return self.dense(w, bias, activation, None);
        }
        if kernel.stride() == 1 && 2 * w.columns() <= self.columns() {
            // As an adjoint, it unfolds the few outputs and not the many inputs.
            let (kernel, w) = mirrored(kernel, w);
            let sums = self.conv_transposed(&w, &kernel, size);
            return bias.into_iter().fold(sums, |sums, bias| sums + bias).activate(activation);
        }
        if let Some(halving) = Halving::new(kernel, size, [shape[3], w.columns()]) {
            return bilinear::layer(&halving, [self, w], bias, activation);
        }
        bilinear::layer(&Convolution::new(kernel, size, shape[3]), [self, w], bias, activation)
    }

    /// The adjoint of [`conv`](Self::conv) on images of `size`, with the same weights: from
    /// `[n, ⌈H/s⌉, ⌈W/s⌉, outputs]` to `[n, H, W, c]`.
    pub fn conv_transposed(&self, w: &Self, kernel: &ConvKernel, size: [usize; 2]) -> Self {
        let (shape, taps) = (self.shape(), kernel.taps().len());
        let convolution = Convolution::new(kernel, size, w.rows() / taps);
        let fits = shape.len() == 4
            && shape[1..3] == convolution.output_size()
            && w.columns() == self.columns();
        let fits = fits && w.rows().is_multiple_of(taps) && w.shape().size() > 0;
        assert!(fits, "conv_transposed: shapes {shape:?} and {:?}, to {size:?}", w.shape());
        match Halving::new(kernel, size, [convolution.channels, w.columns()]) {
            Some(halving) => bilinear::transposed(&halving, self, w),
            None => bilinear::transposed(&convolution, self, w),
        }
    }
}
