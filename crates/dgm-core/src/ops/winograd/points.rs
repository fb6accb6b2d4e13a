//! Arrays in Winograd's basis, and the tables that take them there and back.

use ndarray::{ArrayView2, ArrayViewMut2};

use crate::kernels::gather::NOWHERE;
use crate::kernels::winograd::{Basis, Square, Tiles};
use crate::{Real, Var, parallel, work};

/// Changing the basis of one value at one point takes as long as this many multiply-adds.
const COST: usize = 8;

/// The table that [`Tiles`] borrows from.
pub struct Squares {
    basis: Basis,
    square: Square,
    offsets: Vec<usize>,
    /// The squares in a row of a point's matrix.
    squares_per_row: usize,
    run: usize,
}

impl Squares {
    /// `cells` are counted in runs, and are `None` outside the array.
    pub fn new(
        (basis, square): (Basis, Square),
        [squares_per_row, run]: [usize; 2],
        cells: impl Iterator<Item = Option<usize>>,
    ) -> Self {
        let mut offsets = Vec::new();
        cells.for_each(|cell| offsets.push(cell.map_or(NOWHERE, |cell| cell * run)));
        Self { basis, square, offsets, squares_per_row, run }
    }

    /// The same squares in each of `count` arrays of `size` values that follow each other.
    pub fn repeated(mut self, count: usize, size: usize) -> Self {
        let first = std::mem::take(&mut self.offsets);
        for array in 0..count {
            self.offsets.extend(first.iter().map(|offset| offset.saturating_add(array * size)));
        }
        self
    }

    fn tiles(&self, rows: usize) -> Tiles<'_> {
        let Self { basis, square, squares_per_row, run, .. } = *self;
        let cells = rows * squares_per_row * basis.side(square).pow(2);
        Tiles { basis, square, offsets: &self.offsets[..cells], run }
    }

    /// Room for the points of the first `rows` rows.
    pub fn scratch<T: Real>(&self, rows: usize) -> Points<T> {
        let values = Var::scratch([self.basis.points(), self.tiles(rows).stride()]);
        Points { values, shape: (rows, self.squares_per_row * self.run) }
    }

    /// The points of the first `rows` rows.
    pub fn points<T: Real>(&self, rows: usize, cells: &[T]) -> Points<T> {
        let mut points = self.scratch(rows);
        work::count(COST * points.values.shape().size());
        T::kernels().to_points(self.tiles(rows), cells, points.values.values_mut());
        points
    }

    /// The adjoint of [`points`](Self::points).
    pub fn write_cells<T: Real>(&self, points: &Points<T>, cells: &mut [T]) {
        if self.square == Square::Inputs {
            cells.fill(T::zero());
        }
        work::count(COST * points.values.shape().size());
        T::kernels().to_cells(self.tiles(points.shape.0), points.values.values(), cells);
    }
}

/// A matrix of one `shape` at the start of each row of `values`.
pub struct Points<T: Real> {
    pub values: Var<T>,
    pub shape: (usize, usize),
}

impl<T: Real> Points<T> {
    pub fn at(&self, point: usize) -> ArrayView2<'_, T> {
        let values = &self.values.values()[point * self.values.columns()..];
        ArrayView2::from_shape(self.shape, values).expect("a whole matrix")
    }

    pub fn for_each(&mut self, work: impl Fn(usize, ArrayViewMut2<T>) + Sync) {
        let (shape, stride) = (self.shape, self.values.columns());
        let matrices = self.values.values_mut().chunks_exact_mut(stride).enumerate();
        parallel::for_each(matrices, &|(point, values)| {
            work(point, ArrayViewMut2::from_shape(shape, values).expect("a whole matrix"));
        });
    }
}
