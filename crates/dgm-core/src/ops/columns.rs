//! Ops with one number for each column of the last axis, as normalisation needs. Each makes one pass.

use ndarray::{Axis, aview_mut1};

use crate::{Activation, Real, Var, map_ranges};

/// Columns are summed in parts of about this many values, and at least so many rows.
const PART: usize = 1 << 15;
const MIN_PART_ROWS: usize = 128;

impl<T: Real> Var<T> {
    /// x · scale + shift, for x of shape `[n, …, c]`. The others are both `[c]`, or both `[n, c]` to differ from row to row.
    pub fn scale_columns(&self, scale: &Self, shift: &Self) -> Self {
        let (width, x, shape) = (self.columns(), self.values(), scale.shape());
        let by_row = shape.len() == 2;
        assert!(
            shape == shift.shape()
                && if by_row { shape[..] == [self.rows(), width] } else { shape[..] == [width] },
            "scale_columns: shapes {:?}, {shape:?} and {:?}",
            self.shape(),
            shift.shape()
        );
        let (scales, shifts) = (scale.values(), shift.values());
        let piece = if by_row { self.shape().without(0).size() } else { width };
        let y = Self::filled_in_pieces(self.shape(), [piece, piece], |start, out| {
            let run = if by_row { piece } else { out.len().max(1) };
            for (index, out) in (start..).zip(out.chunks_exact_mut(run)) {
                let first = if by_row { index * width } else { 0 };
                let (scales, shifts) = (&scales[first..][..width], &shifts[first..][..width]);
                T::kernels().scale_columns(&x[index * piece..], [scales, shifts], out);
            }
        });
        y.with_rule(&[self, scale, shift], move |back, input| match (input, back.gradient) {
            (0, g) => g.scale_columns(&back.input(1), &Self::zeros(shape)),
            (1, g) if by_row => g.column_dots_by_row(&back.input(0)),
            (1, g) => g.column_dots(&back.input(0)),
            (_, g) if by_row => g.reshape([g.rows(), piece / width, width]).sum_axis(1),
            (_, g) => g.column_sums(),
        })
    }

    /// activation(x + bias), for x of shape `[…, c]` and a bias of `[c]`.
    pub(crate) fn biased(&self, bias: &Self, activation: Activation) -> Self {
        if activation.gate().is_some() {
            return self.biased(bias, Activation::Identity).activate(activation);
        }
        let (width, ones) = (self.columns(), Self::full(bias.shape(), 1.0));
        assert!(
            bias.shape()[..] == [width],
            "bias: shapes {:?} and {:?}",
            self.shape(),
            bias.shape()
        );
        let y = Self::filled_in_pieces(self.shape(), [width, width], |row, out| {
            T::kernels().scale_columns(
                &self.values()[row * width..],
                [ones.values(), bias.values()],
                out,
            );
            T::kernels().activate(activation, aview_mut1(out).insert_axis(Axis(0)));
        });
        let y = y.with_rule(&[self, bias], |back, input| match input {
            0 => back.gradient.clone(),
            _ => back.gradient.column_sums(),
        });
        y.already_activated(activation)
    }

    /// Like [`column_dots`](Self::column_dots), within each row: `[n, …, c]` becomes `[n, c]`.
    pub(crate) fn column_dots_by_row(&self, other: &Self) -> Self {
        let (width, size) = (self.columns(), self.shape().without(0).size());
        let dots = Self::filled_in_pieces([self.rows(), width], [width, size], |start, out| {
            for (row, sums) in (start..).zip(out.chunks_exact_mut(width)) {
                T::kernels().column_dots(
                    [self, other].map(|all| &all.values()[row * size..][..size]),
                    sums,
                );
            }
        });
        dots.with_rule(&[self, other], move |back, input| {
            back.input(1 - input).scale_columns(back.gradient, &Self::zeros(back.gradient.shape()))
        })
    }

    /// The sum over all axes but the last: `[…, c]` becomes `[c]`.
    pub fn column_sums(&self) -> Self {
        let (shape, (rows, width)) = (self.shape(), self.matrix().dim());
        let all = self.window(0, [rows, width].into());
        let parts = map_ranges(rows, PART.div_ceil(width.max(1)).max(MIN_PART_ROWS), |rows| {
            all.slice(0, rows).sum_axis(0)
        });
        let sums = Self::sum_of([width], &parts);
        sums.with_rule(&[self], move |back, _| back.gradient.broadcast_to(shape))
    }

    /// The [`column_sums`](Self::column_sums) of the product of two arrays of one shape.
    pub fn column_dots(&self, other: &Self) -> Self {
        assert!(
            self.shape() == other.shape(),
            "column_dots: shapes {:?} and {:?}",
            self.shape(),
            other.shape()
        );
        let (rows, width) = self.matrix().dim();
        let parts = map_ranges(rows, PART.div_ceil(width.max(1)).max(MIN_PART_ROWS), |rows| {
            let both = [self, other].map(|all| &all.values()[rows.start * width..rows.end * width]);
            Self::filled_by([width], |sums| T::kernels().column_dots(both, sums))
        });
        let sums = Self::sum_of([width], &parts);
        sums.with_rule(&[self, other], move |back, input| {
            back.input(1 - input).scale_columns(back.gradient, &Self::zeros([width]))
        })
    }
}
