//! Sums along axes, and their adjoint, broadcasting.

use crate::{Real, Shape, Var, work};

impl<T: Real> Var<T> {
    /// The sum along `axis`, which is removed.
    pub fn sum_axis(&self, axis: usize) -> Self {
        let (shape, x) = (self.shape(), self.values());
        let [_, length, inner] = shape.around(axis);
        let block = length * inner;
        let sums = Self::filled_in_pieces(shape.without(axis), [inner, block], |start, out| {
            let x = &x[start * block..];
            match (length, inner) {
                (0, _) => out.fill(T::zero()),
                (_, 1) => T::kernels().sum_each_row(x, length, out),
                _ => (x.chunks_exact(block).zip(out.chunks_exact_mut(inner)))
                    .for_each(|(x, out)| T::kernels().add_rows(x, out)),
            }
        });
        sums.with_rule(&[self], move |back, _| back.gradient.spread(axis, shape))
    }

    /// The sum of `parts` of this `shape`, in their order and in one pass. It is not traced.
    pub(crate) fn sum_of(shape: impl Into<Shape>, parts: &[Self]) -> Self {
        match parts {
            [] => Self::zeros(shape),
            [only] => only.detach(),
            [first, others @ ..] => {
                Self::filled_in_pieces(shape, [1, others.len()], |start, out| {
                    let size = out.len();
                    out.copy_from_slice(&first.values()[start..][..size]);
                    work::count(others.len() * size * work::ELEMENT / 2);
                    for other in others {
                        T::kernels().add_block(
                            &other.values()[start..],
                            size,
                            out,
                            size,
                            [1, size],
                        );
                    }
                })
            }
        }
    }

    /// Copies along a new axis, to make an array of `shape`.
    fn spread(&self, axis: usize, shape: Shape) -> Self {
        let ([_, length, inner], x) = (shape.around(axis), self.values());
        let block = length * inner;
        let copies = Self::filled_in_pieces(shape, [block, block / 4], |start, out| {
            for (x, out) in x[start * inner..].chunks_exact(inner).zip(out.chunks_exact_mut(block))
            {
                match x {
                    [value] => out.fill(*value),
                    _ => T::kernels().copy_block(x, 0, out, inner, [length, inner]),
                }
            }
        });
        let source = self.shape();
        copies.with_rule(&[self], move |back, _| back.gradient.sum_axis(axis).reshape(source))
    }

    /// Repeats along new leading axes and along axes of length 1, to fill `shape`.
    pub fn broadcast_to(&self, shape: impl Into<Shape>) -> Self {
        let (from, to) = (self.shape(), shape.into());
        assert!(from.broadcast(to) == Some(to), "broadcast_to: shapes {from:?} and {to:?}");
        if from.size() == 1 {
            return self.spread(0, [to.size()].into()).reshape(to);
        }
        let mut current = from.padded(to.len());
        let mut result = self.clone();
        for axis in (0..to.len()).rev() {
            if current[axis] != to[axis] {
                current[axis] = to[axis];
                result = result.spread(axis, current);
            }
        }
        result.reshape(to)
    }

    /// Each row `times` times over, with the copies adjacent: `[n, …]` becomes `[n · times, …]`.
    pub fn repeat_rows(&self, times: usize) -> Self {
        if times == 1 {
            return self.clone();
        }
        let [_, rows, inner] = self.shape().around(0);
        self.spread(1, [rows, times, inner].into()).reshape(self.shape().with(0, rows * times))
    }

    /// The sum of all elements, as a scalar.
    pub fn sum(&self) -> Self {
        self.reshape([self.shape().size()]).sum_axis(0)
    }

    /// The mean of all elements, as a scalar.
    pub fn mean(&self) -> Self {
        self.sum() / self.shape().size() as f64
    }

    /// The sum over all axes but the first: `[n, …]` becomes `[n]`.
    pub fn sum_each_row(&self) -> Self {
        self.flatten_rows().sum_axis(1)
    }

    /// ln Σ eˣ along `axis`, which is removed. It neither overflows nor underflows.
    pub fn log_sum_exp(&self, axis: usize) -> Self {
        let (shape, x) = (self.shape(), self.detach());
        // An infinite shift would turn an infinite answer into NaN.
        let shift = x.max_axis(axis).clamp(T::min_value().widen(), T::max_value().widen());
        let result = (x - shift.spread(axis, shape)).exp().sum_axis(axis).ln() + shift;
        result.with_rule(&[self], move |back, _| {
            let weights = (back.input(0) - back.output().spread(axis, shape)).exp();
            back.gradient.spread(axis, shape) * weights
        })
    }

    /// x − ln Σ eˣ along `axis`.
    pub fn log_softmax(&self, axis: usize) -> Self {
        self - self.log_sum_exp(axis).spread(axis, self.shape())
    }

    /// eˣ / Σ eˣ along `axis`. An element of −∞ gets a weight of zero.
    pub fn softmax(&self, axis: usize) -> Self {
        let (shape, x) = (self.shape(), self.detach());
        let powers = (&x - x.max_axis(axis).spread(axis, shape)).exp();
        let weights = &powers * (1.0 / powers.sum_axis(axis)).spread(axis, shape);
        weights.with_rule(&[self], move |back, _| {
            let mean = (back.gradient * back.output()).sum_axis(axis);
            (back.gradient - mean.spread(axis, shape)) * back.output()
        })
    }

    /// 1 at the first of the largest elements along the last axis, and 0 elsewhere; never traced.
    pub fn one_hot_largest(&self) -> Self {
        let (x, width) = (self.values(), self.columns());
        Self::filled_in_pieces(self.shape(), [width, width], |start, out| {
            out.fill(T::zero());
            for (x, out) in x[start * width..].chunks_exact(width).zip(out.chunks_exact_mut(width))
            {
                let largest = x.iter().copied().fold(T::neg_infinity(), T::max);
                out[x.iter().position(|&value| value == largest).unwrap_or(0)] = T::one();
            }
        })
    }

    /// The largest element along `axis`, which is removed; never traced.
    pub fn max_axis(&self, axis: usize) -> Self {
        let ([_, length, inner], x) = (self.shape().around(axis), self.values());
        assert!(length > 0, "max_axis: axis {axis} of {:?} is empty", self.shape());
        let block = length * inner;
        Self::filled_in_pieces(self.shape().without(axis), [inner, block], |start, out| {
            for (x, out) in x[start * block..].chunks_exact(block).zip(out.chunks_exact_mut(inner))
            {
                match out {
                    [out] => *out = x.iter().copied().fold(T::neg_infinity(), T::max),
                    _ => T::kernels().max_rows(x, out),
                }
            }
        })
    }
}
