//! Ops with one number for each column of the last axis, as normalisation needs. Each makes one pass.

use crate::{Real, Var, map_ranges};

/// Products are summed in parts of about this many.
const PART: usize = 1 << 15;

impl<T: Real> Var<T> {
    /// x · scale + shift, for x of shape `[…, c]` and the others of shape `[c]`.
    pub fn scale_columns(&self, scale: &Self, shift: &Self) -> Self {
        let (width, x) = (self.columns(), self.values());
        assert!(
            scale.shape()[..] == [width] && shift.shape()[..] == [width],
            "scale_columns: shapes {:?}, {:?} and {:?}",
            self.shape(),
            scale.shape(),
            shift.shape()
        );
        let (scales, shifts) = (scale.values(), shift.values());
        let y = Self::filled_in_pieces(self.shape(), [width, width], |start, out| {
            for (x, out) in x[start * width..].chunks_exact(width).zip(out.chunks_exact_mut(width))
            {
                for (((out, &x), &scale), &shift) in out.iter_mut().zip(x).zip(scales).zip(shifts) {
                    *out = x * scale + shift;
                }
            }
        });
        y.with_rule(&[self, scale, shift], move |back, input| match input {
            0 => back.gradient.scale_columns(&back.input(1), &Self::zeros([width])),
            1 => back.gradient.column_dots(&back.input(0)),
            _ => back.gradient.column_sums(),
        })
    }

    /// The sum over all axes but the last: `[…, c]` becomes `[c]`.
    pub fn column_sums(&self) -> Self {
        self.reshape(self.matrix().shape()).sum_axis(0)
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
        let parts = map_ranges(rows, PART.div_ceil(width), |rows| {
            let [x, y] = [self, other]
                .map(|all| all.values()[rows.start * width..rows.end * width].chunks_exact(width));
            let mut part = Self::zeros([width]);
            let sums = part.values_mut();
            for (x, y) in x.zip(y) {
                sums.iter_mut().zip(x).zip(y).for_each(|((sum, &x), &y)| *sum += x * y);
            }
            part
        });
        let sums = parts.into_iter().fold(Self::zeros([width]), |sum, part| sum + part);
        sums.with_rule(&[self, other], move |back, input| {
            back.input(1 - input).scale_columns(back.gradient, &Self::zeros([width]))
        })
    }
}
