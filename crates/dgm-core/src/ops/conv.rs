//! Convolutions of NHWC images, as matrix products on a few hundred unfolded positions at a time.

use std::ops::Range;

use ndarray::{ArrayViewMut2, s};

use super::Window;
use super::bilinear::{self, Bilinear};
use crate::kernels::Gemm;
use crate::{Activation, Real, Var, map_ranges};

/// Values in one block of unfolded patches, which then stays in the second-level cache.
const BLOCK_VALUES: usize = 1 << 15;
const MIN_BLOCK_ROWS: usize = 96;
/// The weight's gradient is summed in at most this many parts.
const MAX_PARTIAL_SUMS: usize = 16;

/// The convolution of images of `size`.
#[derive(Clone)]
struct Convolution {
    window: Window,
    size: [usize; 2],
}

/// A stretch of one line of outputs, and where one of its taps falls.
struct Run {
    /// The first patch, counted from the start of the block.
    patch: usize,
    tap: usize,
    /// The pixel that it reads, counted through the batch.
    pixel: usize,
    len: usize,
}

impl Convolution {
    fn output_size(&self) -> [usize; 2] {
        self.size.map(|length| length.div_ceil(self.window.stride()))
    }

    fn block_rows(&self, channels: usize) -> usize {
        (BLOCK_VALUES / (self.window.taps().len() * channels).max(1)).max(MIN_BLOCK_ROWS) / 6 * 6
    }

    /// Divides each tap of the output `positions` into runs, and says whether each is in the image.
    fn for_each_run(&self, positions: Range<usize>, mut visit: impl FnMut(Run, bool)) {
        let ([height, width], [lines, columns], stride) =
            (self.size, self.output_size(), self.window.stride());
        for line in positions.start / columns..positions.end.div_ceil(columns) {
            let start = positions.start.max(line * columns) - line * columns;
            let end = positions.end.min((line + 1) * columns) - line * columns;
            for (tap, &[down, across]) in self.window.taps().iter().enumerate() {
                let y = (line % lines * stride).checked_add_signed(down).filter(|&y| y < height);
                let reaching = |edge: usize| {
                    edge.saturating_add_signed(-across).div_ceil(stride).clamp(start, end)
                };
                let (first, last) =
                    if y.is_some() { (reaching(0), reaching(width)) } else { (end, end) };
                let row = (line / lines * height + y.unwrap_or(0)) * width;
                let pixel = (row + first * stride).wrapping_add_signed(across);
                for (from, to, inside) in
                    [(start, first, false), (first, last, true), (last, end, false)]
                {
                    if from < to {
                        visit(
                            Run {
                                patch: line * columns + from - positions.start,
                                tap,
                                pixel,
                                len: to - from,
                            },
                            inside,
                        );
                    }
                }
            }
        }
    }

    /// The patch that each of `positions` reads: `[positions, taps · channels]`.
    fn unfold<T: Real>(&self, x: &Var<T>, positions: Range<usize>) -> Var<T> {
        let (channels, pixels) = (x.columns(), x.values());
        let (width, zeros) = (self.window.taps().len() * channels, Var::zeros([channels]));
        Var::filled_by([positions.len(), width], |patches| {
            self.for_each_run(positions, |run, inside| {
                let (from, step) = if inside {
                    (&pixels[run.pixel * channels..], self.window.stride() * channels)
                } else {
                    (zeros.values(), 0)
                };
                T::kernels().copy_block(
                    from,
                    step,
                    &mut patches[run.patch * width + run.tap * channels..],
                    width,
                    [run.len, channels],
                );
            });
        })
    }

    /// With a stride, the input's gradient is that of each patch, added back where it was read.
    fn fold<T: Real>(&self, g: &Var<T>, w: &Var<T>, channels: usize) -> Var<T> {
        let (image, positions) =
            (self.size[0] * self.size[1] * channels, self.output_size().iter().product::<usize>());
        let (block, step) = (self.block_rows(channels), self.window.stride() * channels);
        Var::filled_in_pieces(
            [g.rows(), self.size[0], self.size[1], channels],
            [image, 8 * image],
            |first, out| {
                out.fill(T::zero());
                let count = out.len() / image * positions;
                for start in (0..count).step_by(block) {
                    let rows = start..count.min(start + block);
                    let mut patches = Var::scratch([rows.len(), w.rows()]);
                    let gradient = g.matrix().slice_move(s![
                        first * positions + rows.start..first * positions + rows.end,
                        ..
                    ]);
                    Gemm::new(gradient, w.matrix().reversed_axes()).write(patches.matrix_mut());
                    self.for_each_run(rows, |run, inside| {
                        if inside {
                            let from =
                                &patches.values()[run.patch * w.rows() + run.tap * channels..];
                            T::kernels().add_block(
                                from,
                                w.rows(),
                                &mut out[run.pixel * channels..],
                                step,
                                [run.len, channels],
                            );
                        }
                    });
                }
            },
        )
    }
}

impl<T: Real> Bilinear<T> for Convolution {
    fn apply(&self, x: &Var<T>, w: &Var<T>, bias: Option<&[T]>, activation: Activation) -> Var<T> {
        let ([height, width], outputs, block) =
            (self.output_size(), w.columns(), self.block_rows(x.columns()));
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
        let (taps, outputs) = (self.window.taps(), w.columns());
        let channels = w.rows() / taps.len();
        if self.window.stride() > 1 || channels < outputs {
            return self.fold(g, w, channels);
        }
        // A convolution too, with the taps mirrored and each one's weights transposed.
        let transposed = Var::filled_by([taps.len() * outputs, channels], |out| {
            for (from, to) in w
                .values()
                .chunks_exact(channels * outputs)
                .zip(out.chunks_exact_mut(channels * outputs))
            {
                T::kernels().transpose_block(from, outputs, to, channels, [channels, outputs]);
            }
        });
        let window = Window::new(taps.iter().map(|tap| tap.map(|offset| -offset)));
        Self { window, size: self.size }.apply(g, &transposed, None, Activation::Identity)
    }

    fn weight_gradient(&self, x: &Var<T>, g: &Var<T>) -> Var<T> {
        let (g, block) = (g.matrix(), self.block_rows(x.columns()));
        let shape = [self.window.taps().len() * x.columns(), g.ncols()];
        let parts = map_ranges(
            g.nrows(),
            g.nrows().div_ceil(MAX_PARTIAL_SUMS).max(8 * block),
            |positions| {
                let mut sum = Var::zeros(shape);
                for start in positions.clone().step_by(block) {
                    let rows = start..positions.end.min(start + block);
                    Gemm::new(self.unfold(x, rows.clone()).matrix().t(), g.slice(s![rows, ..]))
                        .add_to(sum.matrix_mut());
                }
                sum
            },
        );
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
        window: &Window,
    ) -> Self {
        let (shape, taps) = (self.shape(), window.taps().len());
        let fits = shape.len() == 4
            && w.shape().len() == 2
            && w.rows() == taps * self.columns()
            && w.shape().size() > 0;
        assert!(fits, "conv: shapes {shape:?} and {:?}, with {taps} taps", w.shape());
        bilinear::layer(
            &Convolution { window: window.clone(), size: [shape[1], shape[2]] },
            [self, w],
            bias,
            activation,
        )
    }

    /// The adjoint of [`conv`](Self::conv) on images of `size`, with the same weights: from
    /// `[n, ⌈H/s⌉, ⌈W/s⌉, outputs]` to `[n, H, W, c]`.
    pub fn conv_transposed(&self, w: &Self, window: &Window, size: [usize; 2]) -> Self {
        let (shape, convolution) = (self.shape(), Convolution { window: window.clone(), size });
        let fits = shape.len() == 4
            && shape[1..3] == convolution.output_size()
            && w.columns() == self.columns();
        let fits = fits && w.rows().is_multiple_of(window.taps().len()) && w.shape().size() > 0;
        assert!(fits, "conv_transposed: shapes {shape:?} and {:?}, to {size:?}", w.shape());
        bilinear::transposed(&convolution, self, w)
    }
}
