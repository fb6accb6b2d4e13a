//! Taking squares of cells to [Winograd's points](crate::kernels::winograd) and back.

#![allow(clippy::needless_range_loop)] // Indexed loops over constants unroll into registers.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use crate::kernels::vector::{Vector, for_each_span};
use crate::kernels::winograd::{Basis, MAX_SIDE, Square, Tiles};
use crate::{Real, Var};

/// A matrix that is known to the compiler, so that its zeros and ones cost nothing.
trait Matrix {
    const POINTS: usize;
    const CELLS: usize;
    const VALUES: [[f64; MAX_SIDE]; MAX_SIDE];
}

/// Calls `$run` with the matrix of some tiles.
macro_rules! with_matrix {
    ($run:ident($tiles:ident, $from:ident, $to:ident)) => {
        with_matrix!($run($tiles, $from, $to): TwoByTwo, FourByThree)
    };
    ($run:ident($tiles:ident, $from:ident, $to:ident): $($basis:ident),+) => {
        match ($tiles.basis, $tiles.square) {$(
            (Basis::$basis, Square::Inputs) => with_matrix!($run($tiles, $from, $to) in $basis, Inputs),
            (Basis::$basis, Square::Weights) => with_matrix!($run($tiles, $from, $to) in $basis, Weights),
            (Basis::$basis, Square::Outputs) => with_matrix!($run($tiles, $from, $to) in $basis, Outputs),
        )+}
    };
    ($run:ident($tiles:ident, $from:ident, $to:ident) in $basis:ident, $square:ident) => {{
        struct Known;
        impl Matrix for Known {
            const POINTS: usize = Basis::$basis.side(Square::Inputs);
            const CELLS: usize = Basis::$basis.side(Square::$square);
            const VALUES: [[f64; MAX_SIDE]; MAX_SIDE] = Basis::$basis.matrix(Square::$square);
        }
        $run::<T, V, Known>($tiles, $from, $to)
    }};
}

macro_rules! each_side {
    ($i:ident < $end:expr => $body:expr) => {
        unrolled!($i, $end, $body, 0 1 2 3 4 5)
    };
}

/// Writes the points of each square of `cells`.
#[inline(always)]
pub fn to_points<T: Real, V: Vector<T>>(tiles: Tiles, cells: &[T], points: &mut [T]) {
    with_matrix!(spread(tiles, cells, points));
}

/// The adjoint of [`to_points`]. Squares of inputs overlap, so they are added to `cells`; the others
/// are written over them.
#[inline(always)]
pub fn to_cells<T: Real, V: Vector<T>>(tiles: Tiles, points: &[T], cells: &mut [T]) {
    with_matrix!(collect(tiles, points, cells));
}

/// Element `index` of M·x, or of Mᵀ·x.
#[inline(always)]
fn element<T: Real, V: Vector<T>, M: Matrix, const TRANSPOSED: bool>(
    index: usize,
    x: &[V; MAX_SIDE],
) -> V {
    let mut sum = None;
    // A term with a coefficient of 1 comes first, as it then takes no instruction.
    for is_one in [true, false] {
        each_side!(j < if TRANSPOSED { M::POINTS } else { M::CELLS } => {
            let factor = if TRANSPOSED { M::VALUES[j][index] } else { M::VALUES[index][j] };
            if factor != 0.0 && (factor == 1.0) == is_one {
                sum = Some(match sum {
                    None => x[j] * V::of(factor),
                    Some(sum) if factor == 1.0 => sum + x[j],
                    Some(sum) if factor == -1.0 => sum - x[j],
                    Some(sum) => x[j].mul_add(V::of(factor), sum),
                });
            }
        });
    }
    sum.unwrap_or(x[0])
}

/// Applies M, or Mᵀ, along both axes of the square that `read` gives, and hands the result to `write`.
#[inline(always)]
fn along_both_axes<T: Real, V: Vector<T>, M: Matrix, const TRANSPOSED: bool>(
    read: impl Fn(usize, usize) -> V,
    mut write: impl FnMut(usize, usize, V),
    columns: &mut [[V; MAX_SIDE]; MAX_SIDE],
) {
    let [from, to] = if TRANSPOSED { [M::POINTS, M::CELLS] } else { [M::CELLS, M::POINTS] };
    for i in 0..from {
        let mut row = [V::of(0.0); MAX_SIDE];
        for j in 0..from {
            row[j] = read(i, j);
        }
        each_side!(j < to => columns[j][i] = element::<T, V, M, TRANSPOSED>(j, &row));
    }
    for j in 0..to {
        let column = columns[j];
        each_side!(i < to => write(i, j, element::<T, V, M, TRANSPOSED>(i, &column)));
    }
}

/// The start of each cell's run in the `len` values at `first`, or `outside` if it is not within them.
#[inline(always)]
fn runs<T, M: Matrix>(
    offsets: &[usize],
    (first, len): (*mut T, usize),
    outside: &mut [T],
) -> [[*mut T; MAX_SIDE]; MAX_SIDE] {
    let (starts, outside) = ((len + 1).saturating_sub(outside.len()), outside.as_mut_ptr());
    let mut runs = [[outside; MAX_SIDE]; MAX_SIDE];
    for i in 0..M::CELLS {
        for j in 0..M::CELLS {
            let at = offsets[i * M::CELLS + j];
            runs[i][j] = if at < starts { first.wrapping_add(at) } else { outside };
        }
    }
    runs
}

#[inline(always)]
fn spread<T: Real, V: Vector<T>, M: Matrix>(tiles: Tiles, cells: &[T], points: &mut [T]) {
    let (run, stride, mut zeros) = (tiles.run, tiles.stride(), Var::<T>::zeros([tiles.run]));
    assert!(points.len() >= M::POINTS * M::POINTS * stride);
    let (zeros, columns) = (zeros.values_mut(), &mut [[V::of(0.0); MAX_SIDE]; MAX_SIDE]);
    for (square, offsets) in tiles.offsets.chunks_exact(M::CELLS * M::CELLS).enumerate() {
        let from = runs::<T, M>(offsets, (cells.as_ptr().cast_mut(), cells.len()), zeros);
        let to = points[square * run..].as_mut_ptr();
        for_each_span(
            run,
            V::LANES,
            #[inline(always)]
            |start, end| {
                // SAFETY: each cell has a whole run, and each point's `stride` values hold one for every square.
                along_both_axes::<T, V, M, false>(
                    #[inline(always)]
                    |i, j| V::load(unsafe { from_raw_parts(from[i][j].add(start), end - start) }),
                    #[inline(always)]
                    |i, j, point| {
                        let at = (i * M::POINTS + j) * stride + start;
                        point.store(unsafe { from_raw_parts_mut(to.add(at), end - start) });
                    },
                    columns,
                );
            },
        );
    }
}

#[inline(always)]
fn collect<T: Real, V: Vector<T>, M: Matrix>(tiles: Tiles, points: &[T], cells: &mut [T]) {
    let (run, stride, mut spare) = (tiles.run, tiles.stride(), Var::<T>::zeros([tiles.run]));
    assert!(points.len() >= M::POINTS * M::POINTS * stride);
    let (spare, columns) = (spare.values_mut(), &mut [[V::of(0.0); MAX_SIDE]; MAX_SIDE]);
    for (square, offsets) in tiles.offsets.chunks_exact(M::CELLS * M::CELLS).enumerate() {
        let to = runs::<T, M>(offsets, (cells.as_mut_ptr(), cells.len()), spare);
        let from = points[square * run..].as_ptr();
        for_each_span(
            run,
            V::LANES,
            #[inline(always)]
            |start, end| {
                // SAFETY: as in `spread`. Only one run is borrowed at a time.
                along_both_axes::<T, V, M, true>(
                    #[inline(always)]
                    |i, j| {
                        let at = (i * M::POINTS + j) * stride + start;
                        V::load(unsafe { from_raw_parts(from.add(at), end - start) })
                    },
                    #[inline(always)]
                    |i, j, cell| {
                        let out = unsafe { from_raw_parts_mut(to[i][j].add(start), end - start) };
                        let overlaps = M::CELLS == M::POINTS;
                        if overlaps { cell + V::load(out) } else { cell }.store(out);
                    },
                    columns,
                );
            },
        );
    }
}
