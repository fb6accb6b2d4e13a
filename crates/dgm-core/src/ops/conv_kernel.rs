//! Which inputs a convolution reads.

use std::ops::RangeInclusive;
use std::sync::Arc;

/// The geometry of a convolution. The output at (y, x) reads the input at
/// `stride · (y, x) + tap` for each tap, and anything outside the image is zero. An image of H × W
/// gives ⌈H / stride⌉ × ⌈W / stride⌉.
///
/// A mask is just a shorter list of taps, so masked entries cost nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConvKernel {
    taps: Arc<[[isize; 2]]>,
    stride: usize,
}

/// A [`square`](ConvKernel::square) of this size.
impl From<usize> for ConvKernel {
    fn from(size: usize) -> Self {
        Self::square(size)
    }
}

impl ConvKernel {
    /// A kernel whose taps are at these `[row, column]` offsets.
    ///
    /// # Panics
    /// If there are no taps.
    pub fn new(taps: impl IntoIterator<Item = [isize; 2]>) -> Self {
        let taps: Arc<[_]> = taps.into_iter().collect();
        assert!(!taps.is_empty(), "a kernel needs a tap");
        Self { taps, stride: 1 }
    }

    /// A rectangle of offsets, in reading order.
    pub fn spanning(rows: RangeInclusive<isize>, columns: RangeInclusive<isize>) -> Self {
        Self::new(rows.flat_map(|row| columns.clone().map(move |column| [row, column])))
    }

    /// A square around the origin. An even one reaches further down and to the right.
    pub fn square(size: usize) -> Self {
        let span = -((size as isize - 1) / 2)..=size as isize / 2;
        Self::spanning(span.clone(), span)
    }

    /// 4×4 taps with a stride of 2, which halve an image. With many channels it is the fastest kernel
    /// for its size, as it takes only nine multiplications in sixteen.
    pub fn halving() -> Self {
        Self::square(4).strided(2)
    }

    /// The same taps, `factor` times as far apart.
    #[must_use]
    pub fn dilated(self, factor: usize) -> Self {
        Self {
            taps: self.taps.iter().map(|tap| tap.map(|offset| offset * factor as isize)).collect(),
            ..self
        }
    }

    /// The same taps, at every `stride`-th position.
    #[must_use]
    pub fn strided(self, stride: usize) -> Self {
        assert!(stride > 0, "a stride is at least 1");
        Self { stride, ..self }
    }

    /// Only the first `count` taps.
    #[must_use]
    pub fn first(self, count: usize) -> Self {
        Self::new(self.taps[..count].iter().copied()).strided(self.stride)
    }

    /// The `[row, column]` offset of each tap.
    pub fn taps(&self) -> &[[isize; 2]] {
        &self.taps
    }

    /// The step between positions.
    pub fn stride(&self) -> usize {
        self.stride
    }
}
