//! Ops that move elements without changing them.

use std::ops::Range;
use std::sync::Arc;

use crate::kernels::Kernels;
use crate::{Real, Shape, Var};

type BlockKernel<T> = fn(&'static dyn Kernels<T>, &[T], usize, &mut [T], usize, [usize; 2]);

// Pairs are too narrow for the transposing kernel.
fn deinterleave<T: Real>(pairs: &[T], out: &mut [T]) {
    let (firsts, seconds) = out.split_at_mut(pairs.len() / 2);
    for ((first, second), &[a, b]) in firsts.iter_mut().zip(seconds).zip(pairs.as_chunks().0) {
        (*first, *second) = (a, b);
    }
}

fn interleave<T: Real>(halves: &[T], out: &mut [T]) {
    let (firsts, seconds) = halves.split_at(halves.len() / 2);
    for ((&first, &second), pair) in firsts.iter().zip(seconds).zip(out.as_chunks_mut().0) {
        *pair = [first, second];
    }
}

impl<T: Real> Var<T> {
    /// The same elements in another shape. Nothing is copied.
    pub fn reshape(&self, shape: impl Into<Shape>) -> Self {
        let (from, to) = (self.shape(), shape.into());
        assert!(from.size() == to.size(), "reshape: shapes {from:?} and {to:?}");
        if from == to {
            return self.clone();
        }
        self.window(0, to).with_rule(&[self], move |back, _| back.gradient.reshape(from))
    }

    /// `[n, …]` as a matrix `[n, d]`.
    pub fn flatten_rows(&self) -> Self {
        let [_, rows, inner] = self.shape().around(0);
        self.reshape([rows, inner])
    }

    /// Exchanges the last two axes: the transpose of a matrix, or of each matrix in a batch.
    pub fn transpose(&self) -> Self {
        assert!(self.shape().len() >= 2, "transpose: shape {:?}", self.shape());
        self.swap_axes(self.shape().len() - 2)
    }

    /// The array whose axis i is this one's axis `axes[i]`.
    pub fn permute<const N: usize>(&self, axes: [usize; N]) -> Self {
        let shape = self.shape();
        let is_order = N == shape.len() && (0..N).all(|axis| axes.contains(&axis));
        assert!(is_order, "permute: axes {axes:?} of {shape:?}");
        let (mut result, mut outer, mut unplaced) = (self.clone(), 1, shape);
        // Each axis in turn is moved in front of those that are not yet in place.
        for (place, &axis) in axes.iter().enumerate() {
            let [passed, length, inner] = unplaced.around(axis);
            if axes[place..].iter().any(|&later| later < axis) {
                result = result.reshape([outer, passed, length, inner]).swap_axes(1);
            }
            (outer, unplaced) = (outer * length, unplaced.with(axis, 1));
        }
        result.reshape(axes.map(|axis| shape[axis]))
    }

    /// Exchanges `axis` with the one after it.
    pub fn swap_axes(&self, axis: usize) -> Self {
        let (shape, x) = (self.shape(), self.values());
        let ([_, columns, inner], rows) = (shape.around(axis + 1), shape[axis]);
        let (swapped, block) =
            (shape.with(axis, columns).with(axis + 1, rows), rows * columns * inner);
        if rows == 1 || columns == 1 {
            return self.reshape(swapped);
        }
        let moved = Self::filled_in_pieces(swapped, [block, block], |start, out| {
            for (x, out) in x[start * block..].chunks_exact(block).zip(out.chunks_exact_mut(block))
            {
                match (rows, columns, inner) {
                    (_, 2, 1) => deinterleave(x, out),
                    (2, _, 1) => interleave(x, out),
                    (_, _, 1) => {
                        T::kernels().transpose_block(x, columns, out, rows, [rows, columns])
                    }
                    _ => (0..rows).for_each(|row| {
                        let (from, to) = (&x[row * columns * inner..], &mut out[row * inner..]);
                        T::kernels().copy_block(from, inner, to, rows * inner, [columns, inner]);
                    }),
                }
            }
        });
        moved.with_rule(&[self], move |back, _| back.gradient.swap_axes(axis))
    }

    /// The positions `range` of `axis`. Along the first axis, nothing is copied.
    pub fn slice(&self, axis: usize, range: Range<usize>) -> Self {
        let (whole, Range { start, end }) = (self.shape(), range.clone());
        let [outer, length, inner] = whole.around(axis);
        assert!(start <= end && end <= length, "slice: {range:?} on axis {axis} of {whole:?}");
        if end - start == length {
            return self.clone();
        }
        let (shape, width) = (self.shape().with(axis, end - start), (end - start) * inner);
        let part = match outer {
            1 => self.window(start * inner, shape),
            _ => Self::filled_in_pieces(shape, [width, width / 4], |row, out| {
                let from = &self.values()[(row * length + start) * inner..];
                let block = [out.len() / width, width];
                T::kernels().copy_block(from, length * inner, out, width, block);
            }),
        };
        part.with_rule(&[self], move |back, _| back.gradient.pad(axis, start, length - end))
            .marked_as_slice(axis, start)
    }

    /// The positions before `at` on the last axis, and the rest.
    pub fn split_columns(&self, at: usize) -> (Self, Self) {
        let axis = self.shape().len() - 1;
        (self.slice(axis, 0..at), self.slice(axis, at..self.columns()))
    }

    /// Adds zeros before and after along `axis`.
    pub fn pad(&self, axis: usize, before: usize, after: usize) -> Self {
        let length = self.shape().around(axis)[1];
        let mut padded = Self::zeros(self.shape().with(axis, before + length + after));
        padded.place(self, axis, before);
        padded.with_rule(&[self], move |back, _| back.gradient.slice(axis, before..before + length))
    }

    /// Joins arrays along `axis`, on which alone their shapes may differ.
    pub fn concat(parts: &[&Self], axis: usize) -> Self {
        let first = parts.first().expect("concat: no arrays").shape();
        let length = |part: &Self| part.shape().around(axis)[1];
        let mut joined =
            Self::scratch(first.with(axis, parts.iter().map(|part| length(part)).sum()));
        let mut end = 0;
        for part in parts {
            let shape = part.shape();
            let fits = shape.with(axis, 0) == first.with(axis, 0);
            assert!(fits, "concat: shapes {first:?} and {shape:?}");
            joined.place(part, axis, end);
            end += length(part);
        }
        if !parts.iter().any(|part| part.is_traced()) {
            return joined;
        }
        let mut starts = vec![0];
        parts.iter().for_each(|part| starts.push(starts[starts.len() - 1] + length(part)));
        joined.with_rule(parts, move |back, input| {
            back.gradient.slice(axis, starts[input]..starts[input + 1])
        })
    }

    /// Like [`concat`](Self::concat), for arrays that are made one by one.
    pub fn concat_all(parts: impl IntoIterator<Item = Self>, axis: usize) -> Self {
        Self::concat(&Vec::from_iter(&Vec::from_iter(parts)), axis)
    }

    /// Arrays of shape `[n]` as the columns of a matrix.
    pub fn column_stack(columns: impl IntoIterator<Item = Self>) -> Self {
        Self::concat_all(columns.into_iter().map(|column| column.reshape([column.rows(), 1])), 1)
    }

    /// Overwrites the positions from `start` on of `axis`.
    fn place(&mut self, part: &Self, axis: usize, start: usize) {
        self.write_block(part, axis, start, Kernels::copy_block);
    }

    /// Adds to the positions from `start` on of `axis`.
    pub(crate) fn add_at(&mut self, part: &Self, axis: usize, start: usize) {
        self.write_block(part, axis, start, Kernels::add_block);
    }

    fn write_block(&mut self, part: &Self, axis: usize, start: usize, kernel: BlockKernel<T>) {
        let ([outer, length, inner], from) = (self.shape().around(axis), part.values());
        if !from.is_empty() {
            let (width, to) = (from.len() / outer, &mut self.values_mut()[start * inner..]);
            kernel(T::kernels(), from, width, to, length * inner, [outer, width]);
        }
    }

    /// The array whose position i on `axis` is this one's position `indices[i]`: a permutation, a
    /// selection or, along the first axis, an embedding.
    pub fn select(&self, axis: usize, indices: &Arc<[usize]>) -> Self {
        let ([_, length, inner], x) = (self.shape().around(axis), self.values());
        assert!(indices.iter().all(|&i| i < length), "select: an index is past {length}");
        let (shape, block) = (self.shape().with(axis, indices.len()), indices.len() * inner);
        let chosen = Self::filled_in_pieces(shape, [block, block], |start, out| {
            let blocks = x.chunks_exact(length * inner).skip(start);
            for (x, out) in blocks.zip(out.chunks_exact_mut(block)) {
                match inner {
                    1 => out.iter_mut().zip(indices.iter()).for_each(|(out, &i)| *out = x[i]),
                    _ => (out.chunks_exact_mut(inner).zip(indices.iter()))
                        .for_each(|(out, &i)| out.copy_from_slice(&x[i * inner..][..inner])),
                }
            }
        });
        let indices = indices.clone();
        chosen.with_rule(&[self], move |back, _| back.gradient.scatter(axis, &indices, length))
    }

    /// The adjoint of [`select`](Self::select): adds position i into position `indices[i]`.
    fn scatter(&self, axis: usize, indices: &Arc<[usize]>, length: usize) -> Self {
        let ([_, count, inner], x) = (self.shape().around(axis), self.values());
        let (shape, block) = (self.shape().with(axis, length), length * inner);
        let sums = Self::filled_in_pieces(shape, [block, block], |start, out| {
            out.fill(T::zero());
            for (outer, out) in (start..).zip(out.chunks_exact_mut(block)) {
                for (x, &i) in x[outer * count * inner..].chunks_exact(inner).zip(indices.iter()) {
                    out[i * inner..].iter_mut().zip(x).for_each(|(sum, x)| *sum += *x);
                }
            }
        });
        let indices = indices.clone();
        sums.with_rule(&[self], move |back, _| back.gradient.select(axis, &indices))
    }
}
