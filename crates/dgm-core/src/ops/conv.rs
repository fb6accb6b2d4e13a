//! Convolutions of NHWC images, as matrix products that read each patch where it lies.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{ArrayViewMut2, s};

use super::ConvKernel;
use super::bilinear::{self, Bilinear};
use super::winograd::Winograd;
use crate::kernels::gather::NOWHERE;
use crate::kernels::operand::Indexed;
use crate::kernels::{GRAIN, Gemm};
use crate::{Activation, Real, Var, map_ranges};

/// The least and the most positions in one product.
const BLOCK_ROWS: [usize; 2] = [192, 1536];
/// A product with fewer columns than this leaves most of a tile empty.
const WIDE: usize = 16;
/// Values in one block of the patches' gradients, which then stays in the second-level cache.
const FOLDED_VALUES: usize = 1 << 15;
/// The weight's gradient is summed in at most this many parts, each of at least so many blocks.
const MAX_PARTIAL_SUMS: usize = 16;
const PART_BLOCKS: usize = 4;

/// The convolution of images of `size` and `channels`.
struct Convolution {
    kernel: ConvKernel,
    size: [usize; 2],
    channels: usize,
}

/// Images with margins of zeros, so that every patch has the same offsets.
struct Patches<T: Real> {
    padded: Var<T>,
    /// The offset of each tap and channel within a patch.
    columns: Vec<usize>,
    output_size: [usize; 2],
    stride: usize,
}

impl<T: Real> Patches<T> {
    /// Hands `work` the patch of each of `positions`: `[positions, taps · channels]`.
    fn at(&self, positions: Range<usize>, work: impl FnOnce(Indexed<T>)) {
        let ([down, across], shape) = (self.output_size, self.padded.shape());
        let mut rows = Vec::with_capacity(positions.len());
        for line in positions.start / across..positions.end.div_ceil(across) {
            let first = (line / down * shape[1] + line % down * self.stride) * shape[2];
            let places = positions.start.saturating_sub(line * across)
                ..across.min(positions.end - line * across);
            rows.extend(places.map(|place| (first + place * self.stride) * shape[3]));
        }
        work(Indexed::new(self.padded.values(), &rows, &self.columns));
    }
}

impl Convolution {
    fn new(kernel: &ConvKernel, size: [usize; 2], channels: usize) -> Arc<Self> {
        Arc::new(Self { kernel: kernel.clone(), size, channels })
    }

    fn output_size(&self) -> [usize; 2] {
        self.size.map(|length| length.div_ceil(self.kernel.stride()))
    }

    fn patch_values(&self) -> usize {
        self.kernel.taps().len() * self.channels
    }

    fn block_rows(&self, outputs: usize) -> usize {
        let [least, most] = BLOCK_ROWS;
        (GRAIN / (self.patch_values() * outputs).max(1)).clamp(least, most) / 6 * 6
    }

    fn patches<T: Real>(&self, x: &Var<T>) -> Patches<T> {
        let (output_size, stride, channels) =
            (self.output_size(), self.kernel.stride(), self.channels);
        // A tap that is further off than the image's size reads the same zeros from there.
        let offset = |tap: &[isize; 2], axis: usize| {
            tap[axis].clamp(-(self.size[axis] as isize), self.size[axis] as isize)
        };
        let [(top, height), (left, width)] = [0, 1].map(|axis| {
            let offsets = self.kernel.taps().iter().map(|tap| offset(tap, axis));
            let before = offsets.clone().fold(0, isize::min).unsigned_abs();
            let last = output_size[axis].saturating_sub(1) * stride;
            (before, before + self.size[axis].max(last + 1 + offsets.fold(0, isize::max) as usize))
        });
        let columns = self.kernel.taps().iter().flat_map(|tap| {
            let line = top.wrapping_add_signed(offset(tap, 0));
            let first = (line * width + left.wrapping_add_signed(offset(tap, 1))) * channels;
            first..first + channels
        });
        let padded = with_margins(x, [top, left], [height, width]);
        Patches { padded, columns: columns.collect(), output_size, stride }
    }

    /// For each pixel, the offsets in an image's patches that read it, and how many each has.
    fn readers(&self) -> (Vec<usize>, usize) {
        let ([height, width], stride) = (self.size, self.kernel.stride());
        let phase = |tap: &[isize; 2]| tap.map(|offset| offset.rem_euclid(stride as isize));
        // Taps of different phases never read the same pixel, and so can share a slot.
        let taps = self.kernel.taps();
        let slot =
            |tap: usize| taps[..tap].iter().filter(|t| phase(t) == phase(&taps[tap])).count();
        let slots: Vec<_> = (0..taps.len()).map(slot).collect();
        let terms = slots.iter().max().map_or(1, |last| last + 1);
        let (mut readers, mut offset) = (vec![NOWHERE; height * width * terms], 0);
        for y in (0..height).step_by(stride) {
            for x in (0..width).step_by(stride) {
                for (&[down, across], slot) in taps.iter().zip(&slots) {
                    let (line, column) =
                        (y.wrapping_add_signed(down), x.wrapping_add_signed(across));
                    if line < height && column < width {
                        readers[(line * width + column) * terms + slot] = offset;
                    }
                    offset += self.channels;
                }
            }
        }
        (readers, terms)
    }

    /// The adjoint: each patch's gradient, added back where it was read.
    fn fold<T: Real>(&self, g: &Var<T>, w: &Var<T>) -> Var<T> {
        let (image, positions) = (
            self.size[0] * self.size[1] * self.channels,
            self.output_size().iter().product::<usize>(),
        );
        let (images, (readers, terms)) =
            (FOLDED_VALUES.div_ceil((positions * self.patch_values()).max(1)), self.readers());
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

/// Images of `size` that have those of `x` at `[top, left]`, among zeros.
fn with_margins<T: Real>(x: &Var<T>, [top, left]: [usize; 2], size: [usize; 2]) -> Var<T> {
    if x.shape()[1..3] == size {
        return x.detach();
    }
    let (lines, channels) = (x.shape()[1], x.columns());
    let [from, to] = [x.shape()[2], size[1]].map(|width| width * channels);
    Var::filled_in_pieces([x.rows(), size[0], size[1], channels], [to, to], |first, out| {
        for (index, out) in (first..).zip(out.chunks_exact_mut(to)) {
            let line = (index % size[0]).wrapping_sub(top);
            if line >= lines {
                out.fill(T::zero());
                continue;
            }
            let (before, rest) = out.split_at_mut(left * channels);
            let (own, after) = rest.split_at_mut(from);
            own.copy_from_slice(&x.values()[(index / size[0] * lines + line) * from..][..from]);
            before.iter_mut().chain(after).for_each(|margin| *margin = T::zero());
        }
    })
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
        let ([height, width], outputs) = (self.output_size(), w.columns());
        let (patches, block) = (self.patches(x), self.block_rows(outputs));
        let whole_block = [block * outputs, usize::MAX];
        Var::filled_in_pieces([x.rows(), height, width, outputs], whole_block, |first, out| {
            for (index, out) in (first..).zip(out.chunks_mut(block * outputs)) {
                let out = ArrayViewMut2::from_shape((out.len() / outputs, outputs), out)
                    .expect("whole positions");
                patches.at(index * block..index * block + out.nrows(), |patches| {
                    Gemm::indexed(patches, w.matrix()).bias(bias).activation(activation).write(out);
                });
            }
        })
    }

    fn input_gradient(&self, g: &Var<T>, w: &Var<T>) -> Var<T> {
        if self.kernel.stride() > 1 || self.channels < w.columns().min(WIDE) {
            return self.fold(g, &w.detach());
        }
        let (kernel, transposed) = mirrored(&self.kernel, &w.detach());
        let adjoint = Convolution::new(&kernel, self.size, w.columns());
        adjoint.apply(g, &transposed, None, Activation::Identity)
    }

    fn weight_gradient(&self, x: &Var<T>, g: &Var<T>) -> Var<T> {
        let (patches, block, g) = (self.patches(x), self.block_rows(g.columns()), g.matrix());
        let shape = [self.patch_values(), g.ncols()];
        let part_rows = g.nrows().div_ceil(MAX_PARTIAL_SUMS).max(PART_BLOCKS * block);
        let parts = map_ranges(g.nrows(), part_rows, |positions| {
            let mut sum = Var::zeros(shape);
            for start in positions.clone().step_by(block) {
                let rows = start..positions.end.min(start + block);
                patches.at(rows.clone(), |patches| {
                    Gemm::indexed(patches.transposed(), g.slice(s![rows, ..]))
                        .add_to(sum.matrix_mut());
                });
            }
            sum
        });
        Var::sum_of(shape, &parts)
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
        if let Some(winograd) = Winograd::new(kernel, size, [shape[3], w.columns()]) {
            return bilinear::layer(&winograd, [self, w], bias, activation);
        }
        if kernel.stride() == 1 && 2 * w.columns() <= self.columns() && w.columns() < WIDE {
            // As an adjoint, its product is as wide as a patch of outputs, and so fills the vectors.
            let (kernel, w) = mirrored(kernel, w);
            let sums = self.conv_transposed(&w, &kernel, size);
            return match bias {
                Some(bias) => sums.biased(bias, activation),
                None => sums.activate(activation),
            };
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
        match Winograd::new(kernel, size, [convolution.channels, w.columns()]) {
            Some(winograd) => bilinear::transposed(&winograd, self, w),
            None => bilinear::transposed(&convolution, self, w),
        }
    }
}
