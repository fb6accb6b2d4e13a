//! The changes of basis that filter a tile of m × m outputs with r × r taps in (m + r − 1)² products, not m²r²
//! (Winograd, "Arithmetic complexity of computations", 1980; Lavin and Gray, "Fast algorithms for convolutional neural
//! networks", 2016).
//!
//! Along one axis, y = Aᵀ(Gw ⊙ Bᵀx). A and G evaluate a polynomial at some points and at infinity, and Bᵀ has
//! the coefficients of Lagrange's polynomials through those points, whose scale G makes up for.

/// F(m × m, r × r): a tile's side, and a kernel's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Basis {
    /// F(2 × 2, 2 × 2). No coefficient is other than ±1, so no rounding error is magnified.
    TwoByTwo,
    /// F(4 × 4, 3 × 3).
    FourByThree,
}

/// What a square of cells holds, which says how it maps to points.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Square {
    /// By Bᵀ. Neighbouring squares overlap.
    Inputs,
    /// By G.
    Weights,
    /// By A.
    Outputs,
}

impl Basis {
    pub const fn side(self, square: Square) -> usize {
        let [outputs, taps] = match self {
            Self::TwoByTwo => [2, 2],
            Self::FourByThree => [4, 3],
        };
        match square {
            Square::Inputs => outputs + taps - 1,
            Square::Weights => taps,
            Square::Outputs => outputs,
        }
    }

    /// The products for each tile.
    pub const fn points(self) -> usize {
        self.side(Square::Inputs).pow(2)
    }

    /// The finite points along one axis. Their powers stay near 1, which keeps rounding errors small.
    const fn nodes(self) -> &'static [f64] {
        match self {
            Self::TwoByTwo => &[0.0, 1.0],
            Self::FourByThree => &[0.0, 0.75, -0.75, 1.5, -1.5],
        }
    }

    /// Bᵀ, G or A, padded with zeros.
    pub const fn matrix(self, square: Square) -> [[f64; MAX_SIDE]; MAX_SIDE] {
        let (nodes, mut matrix, mut row) = (self.nodes(), [[0.0; MAX_SIDE]; MAX_SIDE], 0);
        while row <= nodes.len() {
            // The product of x − p over the other nodes p, and its value at this one.
            let (mut product, mut value, mut other) = (powers(0.0, 1.0), 1.0, 0);
            while other < nodes.len() {
                if other != row {
                    product = with_root(product, nodes[other]);
                    value *= if row < nodes.len() { nodes[row] - nodes[other] } else { 1.0 };
                }
                other += 1;
            }
            match square {
                Square::Inputs => matrix[row] = product,
                _ if row == nodes.len() => matrix[row][self.side(square) - 1] = 1.0,
                Square::Weights => matrix[row] = powers(nodes[row], 1.0 / value),
                Square::Outputs => matrix[row] = powers(nodes[row], 1.0),
            }
            row += 1;
        }
        matrix
    }
}

pub const MAX_SIDE: usize = 6;

/// `scale` times 1, x, x², and so on.
const fn powers(x: f64, scale: f64) -> [f64; MAX_SIDE] {
    let (mut powers, mut degree) = ([scale; MAX_SIDE], 1);
    while degree < MAX_SIDE {
        powers[degree] = powers[degree - 1] * x;
        degree += 1;
    }
    powers
}

/// A polynomial's coefficients, lowest first, once it is multiplied by x − `root`.
const fn with_root(before: [f64; MAX_SIDE], root: f64) -> [f64; MAX_SIDE] {
    let (mut after, mut degree) = ([-root * before[0]; MAX_SIDE], 1);
    while degree < MAX_SIDE {
        after[degree] = before[degree - 1] - root * before[degree];
        degree += 1;
    }
    after
}

/// Where the squares of some tiles lie in an array, and how their points are laid out: a matrix for
/// each point, with a run of values for each square.
#[derive(Clone, Copy)]
pub struct Tiles<'a> {
    pub basis: Basis,
    pub square: Square,
    /// For each square and cell, where the cell's run starts. A run that is not within the array stands for zeros.
    pub offsets: &'a [usize],
    /// Values in a run.
    pub run: usize,
}

impl Tiles<'_> {
    /// The values at each point.
    pub fn values(self) -> usize {
        self.offsets.len() / self.basis.side(self.square).pow(2) * self.run
    }

    /// How far apart the points' matrices are: an odd number of cache lines, so that they share few cache sets.
    pub fn stride(self) -> usize {
        16 * (self.values().div_ceil(16) | 1)
    }
}
