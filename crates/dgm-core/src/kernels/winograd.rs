//! The changes of basis that filter a 2×2 tile with 2×2 weights in nine products, not sixteen
//! (Winograd, "Arithmetic complexity of computations", 1980).
//!
//! Along one axis, y₀ = d₀g₀ + d₁g₁ and y₁ = d₁g₀ + d₂g₁ are m₀ + m₁ and m₁ + m₂, where m is
//! (d₀ − d₁, d₁, d₂ − d₁) times (g₀, g₀ + g₁, g₁). No coefficient is other than ±1, so nothing is
//! magnified. Two axes have 3×3 such points.

use super::gather::NOWHERE;
use super::vector::{Vector, for_each_span};
use crate::{Real, Var};

pub const POINTS: usize = 9;

/// A square of cells, and how it maps to points.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Square {
    /// 3×3 inputs, by differences.
    Inputs,
    /// 2×2 weights, or gradients of outputs, by sums.
    Pairs,
}

impl Square {
    pub fn side(self) -> usize {
        match self {
            Self::Inputs => 3,
            Self::Pairs => 2,
        }
    }
}

/// Where the squares of some tiles lie in an array, and how their points are laid out: a row for
/// each tile, in which each point has a run for each of the tile's squares.
#[derive(Clone, Copy)]
pub struct Tiles<'a> {
    pub square: Square,
    /// For each tile, square and cell, where the cell's run starts.
    pub offsets: &'a [usize],
    pub squares_per_tile: usize,
    /// Values in a run.
    pub run: usize,
}

impl<'a> Tiles<'a> {
    pub fn offsets_per_tile(self) -> usize {
        self.squares_per_tile * self.square.side().pow(2)
    }

    pub fn point_width(self) -> usize {
        self.squares_per_tile * self.run
    }

    /// The spare cache line keeps rows from sharing cache sets.
    pub fn row_width(self) -> usize {
        POINTS * self.point_width() + 16
    }

    /// Each square's offsets, and where its first point starts.
    #[inline(always)]
    fn squares<const SIDE: usize>(
        self,
    ) -> impl Iterator<Item = (&'a [[usize; SIDE]; SIDE], usize)> {
        let squares = self.offsets.as_chunks().0.as_chunks().0;
        squares.chunks_exact(self.squares_per_tile).enumerate().flat_map(move |(tile, squares)| {
            squares.iter().zip((0..).map(move |square| tile * self.row_width() + square * self.run))
        })
    }
}

/// An array of the next nine values of `$next`. Written out, it is sure to be inlined.
macro_rules! nine {
    ($next:expr) => {
        [$next, $next, $next, $next, $next, $next, $next, $next, $next]
    };
}

/// Applies `line` along both axes of the square that `read` gives, and hands the result to `write`.
#[inline(always)]
#[allow(clippy::needless_range_loop)] // Indexed loops over constants unroll into registers.
fn along_both_axes<T: Real, V: Vector<T>, const FROM: usize, const TO: usize>(
    read: impl Fn(usize, usize) -> V,
    line: impl Fn([V; FROM]) -> [V; TO],
    mut write: impl FnMut(usize, usize, V),
) {
    let (mut rows, mut cells) = ([[V::of(0.0); TO]; FROM], [V::of(0.0); FROM]);
    for i in 0..FROM {
        for j in 0..FROM {
            cells[j] = read(i, j);
        }
        rows[i] = line(cells);
    }
    for j in 0..TO {
        for i in 0..FROM {
            cells[i] = rows[i][j];
        }
        let column = line(cells);
        for i in 0..TO {
            write(i, j, column[i]);
        }
    }
}

/// Writes the points of each tile's squares of `cells`.
#[inline(always)]
pub fn to_points<T: Real, V: Vector<T>>(tiles: Tiles, cells: &[T], points: &mut [T]) {
    match tiles.square {
        Square::Inputs => spread(
            tiles,
            cells,
            points,
            #[inline(always)]
            |[a, b, c]: [V; 3]| [a - b, b, c - b],
        ),
        Square::Pairs => spread(
            tiles,
            cells,
            points,
            #[inline(always)]
            |[a, b]: [V; 2]| [a, a + b, b],
        ),
    }
}

/// The adjoint of [`to_points`]. Squares of inputs overlap, so they are added to `cells`; pairs
/// are written over them.
#[inline(always)]
pub fn to_cells<T: Real, V: Vector<T>>(tiles: Tiles, points: &[T], cells: &mut [T]) {
    match tiles.square {
        Square::Inputs => collect(
            tiles,
            points,
            cells,
            #[inline(always)]
            |[a, b, c]: [V; 3]| [a, b - a - c, c],
        ),
        Square::Pairs => collect(
            tiles,
            points,
            cells,
            #[inline(always)]
            |[a, b, c]: [V; 3]| [a + b, b + c],
        ),
    }
}

#[inline(always)]
fn spread<T: Real, V: Vector<T>, const SIDE: usize>(
    tiles: Tiles,
    cells: &[T],
    points: &mut [T],
    line: impl Fn([V; SIDE]) -> [V; 3] + Copy,
) {
    let (width, run, zeros) = (tiles.point_width(), tiles.run, Var::<T>::zeros([tiles.run]));
    let zeros = &zeros.values()[..run];
    for (offsets, first) in tiles.squares::<SIDE>() {
        // Cut to length here, so that the inner loop checks no bounds.
        let mut from = [[zeros; SIDE]; SIDE];
        for (from, &at) in from.as_flattened_mut().iter_mut().zip(offsets.as_flattened()) {
            *from = if at == NOWHERE { zeros } else { &cells[at..][..run] };
        }
        let mut runs = points[first..].chunks_mut(width);
        let to = nine!(&mut runs.next().expect("a point")[..run]);
        for_each_span(
            run,
            V::LANES,
            #[inline(always)]
            |start, end| {
                along_both_axes(
                    #[inline(always)]
                    |i, j| V::load(&from[i][j][start..end]),
                    line,
                    #[inline(always)]
                    |i, j, point| point.store(&mut to[3 * i + j][start..end]),
                )
            },
        );
    }
}

#[inline(always)]
fn collect<T: Real, V: Vector<T>, const SIDE: usize>(
    tiles: Tiles,
    points: &[T],
    cells: &mut [T],
    line: impl Fn([V; 3]) -> [V; SIDE] + Copy,
) {
    let (width, run, overlap) = (tiles.point_width(), tiles.run, SIDE == Square::Inputs.side());
    for (offsets, first) in tiles.squares::<SIDE>() {
        let mut runs = points[first..].chunks(width);
        let from = nine!(&runs.next().expect("a point")[..run]);
        for_each_span(
            run,
            V::LANES,
            #[inline(always)]
            |start, end| {
                along_both_axes(
                    #[inline(always)]
                    |i, j| V::load(&from[3 * i + j][start..end]),
                    line,
                    #[inline(always)]
                    |i, j, cell| {
                        if offsets[i][j] != NOWHERE {
                            let out = &mut cells[offsets[i][j] + start..][..end - start];
                            if overlap { cell + V::load(out) } else { cell }.store(out);
                        }
                    },
                )
            },
        );
    }
}
