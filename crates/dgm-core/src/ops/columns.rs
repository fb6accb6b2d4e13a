//! Ops with one number for each column of the last axis, as normalisation needs. Each makes one pass.

use crate::{Real, Var, map_ranges};

/// Products are summed in parts of about this many.
const PART: usize = 1 << 15;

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
                for (x, out) in
                    x[index * piece..].chunks_exact(width).zip(out.chunks_exact_mut(width))
                {
                    for (((out, &x), &scale), &shift) in
                        out.iter_mut().zip(x).zip(scales).zip(shifts)
                    {
                        *out = x * scale + shift;
                    }
                }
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

    /// Like [`column_dots`](Self::column_dots), within each row: `[n, …, c]` becomes `[n, c]`.
    fn column_dots_by_row(&self, other: &Self) -> Self {
        let (width, size) = (self.columns(), self.shape().without(0).size());
        let dots = Self::filled_in_pieces([self.rows(), width], [width, size], |start, out| {
            for (row, sums) in (start..).zip(out.chunks_exact_mut(width)) {
                sum_products([self, other].map(|all| &all.values()[row * size..][..size]), sums);
            }
        });
        dots.with_rule(&[self, other], move |back, input| {
            back.input(1 - input).scale_columns(back.gradient, &Self::zeros(back.gradient.shape()))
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
            let both = [self, other].map(|all| &all.values()[rows.start * width..rows.end * width]);
            Self::filled_by([width], |sums| sum_products(both, sums))
        });
        let sums = parts.into_iter().fold(Self::zeros([width]), |sum, part| sum + part);
        sums.with_rule(&[self, other], move |back, input| {
            back.input(1 - input).scale_columns(back.gradient, &Self::zeros([width]))
        })
    }
}

/// The sums down each column of the product of two matrices that are as wide as `sums`.
fn sum_products<T: Real>([x, y]: [&[T]; 2], sums: &mut [T]) {
    sums.fill(T::zero());
    for (x, y) in x.chunks_exact(sums.len()).zip(y.chunks_exact(sums.len())) {
        sums.iter_mut().zip(x).zip(y).for_each(|((sum, &x), &y)| *sum += x * y);
    }
}
