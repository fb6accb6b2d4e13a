//! Arrays in Winograd's basis, and the tables that take them there and back.

use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

use crate::kernels::gather::NOWHERE;
use crate::kernels::winograd::{POINTS, Square, Tiles};
use crate::{Real, Var, parallel};

/// The table that [`Tiles`] borrows from.
pub struct Squares {
    square: Square,
    offsets: Vec<usize>,
    squares_per_tile: usize,
    run: usize,
}

impl Squares {
    /// `cells` are counted in runs, and are `None` outside the array.
    pub fn new(
        square: Square,
        squares_per_tile: usize,
        run: usize,
        cells: impl Iterator<Item = Option<usize>>,
    ) -> Self {
        let mut offsets = Vec::new();
        cells.for_each(|cell| offsets.push(cell.map_or(NOWHERE, |cell| cell * run)));
        Self { square, offsets, squares_per_tile, run }
    }

    pub fn tiles(&self, range: Range<usize>) -> Tiles<'_> {
        let Self { square, squares_per_tile, run, .. } = *self;
        let none = Tiles { square, offsets: &[], squares_per_tile, run };
        let each = none.offsets_per_tile();
        Tiles { offsets: &self.offsets[range.start * each..range.end * each], ..none }
    }

    /// The points of all the tiles, found in parallel.
    pub fn points<T: Real>(&self, cells: &Var<T>) -> Points<T> {
        let none = self.tiles(0..0);
        let (rows, row) = (self.offsets.len() / none.offsets_per_tile(), none.row_width());
        let values = Var::filled_in_pieces([rows, row], [row, row], |first, out| {
            T::kernels().to_points(self.tiles(first..first + out.len() / row), cells.values(), out);
        });
        Points { values, width: none.point_width() }
    }
}

/// A matrix at each point, with a row for each tile.
pub struct Points<T: Real> {
    values: Var<T>,
    width: usize,
}

impl<T: Real> Points<T> {
    pub fn scratch(tiles: Tiles) -> Self {
        let rows = tiles.offsets.len() / tiles.offsets_per_tile();
        Self { values: Var::scratch([rows, tiles.row_width()]), width: tiles.point_width() }
    }

    pub fn of(tiles: Tiles, cells: &[T]) -> Self {
        let mut points = Self::scratch(tiles);
        T::kernels().to_points(tiles, cells, points.values.values_mut());
        points
    }

    /// The adjoint of [`of`](Self::of).
    pub fn write_cells(&self, tiles: Tiles, cells: &mut [T]) {
        if tiles.square == Square::Inputs {
            cells.fill(T::zero());
        }
        T::kernels().to_cells(tiles, self.values.values(), cells);
    }

    pub fn at(&self, point: usize) -> ArrayView2<'_, T> {
        self.values.matrix().slice_move(s![.., point * self.width..(point + 1) * self.width])
    }

    pub fn for_each(&mut self, work: impl Fn(usize, ArrayViewMut2<T>) + Sync) {
        let mut all = self.values.matrix_mut();
        let matrices = all.axis_chunks_iter_mut(Axis(1), self.width).take(POINTS).enumerate();
        parallel::for_each(matrices, &|(point, matrix)| work(point, matrix));
    }
}
