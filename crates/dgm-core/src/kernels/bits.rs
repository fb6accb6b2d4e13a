//! Products of rows of bits with fixed weights, by the method of Arlazarov, Dinic, Kronrod and Faradžev (1970).
//!
//! The 16 sums that four rows of weights can make are tabulated, so that four bits cost one addition.

use super::vector::Vector;
use crate::{Real, Var, work};

/// Columns in a panel of the weights.
const PANEL: usize = 64;
/// Tables that the first-level cache holds at once, and the rows of weights behind them.
const TABLES: usize = 6;
const DEPTH: usize = 4 * TABLES;

/// A matrix that many batches of bits are multiplied by, as in a long Gibbs chain. Nothing is traced.
#[derive(Clone, Debug)]
pub struct BitProduct<T: Real> {
    weight: Var<T>,
    /// `[panels, rows, PANEL]`, padded with zeros; `None` if the matrix is too small to gain.
    panels: Option<Var<T>>,
}

impl<T: Real> BitProduct<T> {
    /// For `weight` of shape `[k, n]`.
    pub fn new(weight: &Var<T>) -> Self {
        let (weight, k, n) = (weight.detach(), weight.rows(), weight.columns());
        let (rows, panels) = (k.next_multiple_of(DEPTH), n.div_ceil(PANEL));
        let pack = || {
            weight
                .pad(0, 0, rows - k)
                .pad(1, 0, panels * PANEL - n)
                .reshape([rows, panels, PANEL])
                .swap_axes(0)
        };
        Self { panels: (k.min(n) >= 2 * PANEL).then(pack), weight }
    }

    /// x · weight, for x of shape `[m, k]`. If x holds anything but 0 and 1, it is the plain product.
    pub fn apply(&self, x: &Var<T>) -> Var<T> {
        let x = x.detach();
        if let Some(panels) = self.panels.as_ref().filter(|_| x.rows() > 0) {
            assert!(
                x.columns() == self.weight.rows(),
                "bit product: shapes {:?} and {:?}",
                x.shape(),
                self.weight.shape()
            );
            work::count(x.rows() * panels.shape().size() / 2);
            let mut sums = Var::zeros([panels.rows(), x.rows(), PANEL]);
            if T::kernels().add_bit_product(
                x.values(),
                x.columns(),
                panels.values(),
                sums.values_mut(),
            ) {
                return sums.swap_axes(0).flatten_rows().slice(1, 0..self.weight.columns());
            }
        }
        x.matmul(&self.weight)
    }
}

/// Adds each panel's product to `sums`, `[panels, rows, PANEL]`, unless the rows `x` are not bits.
#[inline(always)]
pub fn add_bit_product<T: Real, V: Vector<T>>(
    x: &[T],
    width: usize,
    panels: &[T],
    sums: &mut [T],
) -> bool {
    if !x.iter().fold(true, |all, &cell| all & ((cell == T::zero()) | (cell == T::one()))) {
        return false;
    }
    let (rows, blocks) = (x.len() / width, width.div_ceil(DEPTH));
    // Each row's bits in a block, as one number: `[blocks, rows]`.
    let mut codes = vec![0_u32; blocks * rows];
    for (row, cells) in x.chunks_exact(width).enumerate() {
        let (whole, rest) = cells.as_chunks::<DEPTH>();
        whole.iter().enumerate().for_each(|(block, cells)| codes[block * rows + row] = code(cells));
        codes[(blocks - 1) * rows + row] |= code(rest);
    }
    let mut scratch = Var::<T>::zeros([TABLES * 16 * PANEL]);
    let tables: &mut [[[T; PANEL]; 16]] = scratch.values_mut().as_chunks_mut().0.as_chunks_mut().0;
    let tables: &mut [_; TABLES] = tables.try_into().expect("as many tables");
    let panels = panels.as_chunks::<PANEL>().0.chunks_exact(blocks * DEPTH);
    for (panel, sums) in panels.zip(sums.as_chunks_mut::<PANEL>().0.chunks_exact_mut(rows)) {
        for (weights, codes) in panel.chunks_exact(DEPTH).zip(codes.chunks_exact(rows)) {
            for (table, weights) in tables.iter_mut().zip(weights.as_chunks::<4>().0) {
                tabulate::<T, V>(weights, table);
            }
            for (sums, &code) in sums.iter_mut().zip(codes) {
                let chosen: [&[T; PANEL]; TABLES] = std::array::from_fn(|table| {
                    &tables[table][(code >> (4 * table) & 15) as usize]
                });
                for vector in 0..PANEL / V::LANES {
                    let lanes = vector * V::LANES..(vector + 1) * V::LANES;
                    let mut sum = V::load(&sums[lanes.clone()]);
                    for entry in chosen {
                        sum = sum + V::load(&entry[lanes.clone()]);
                    }
                    sum.store(&mut sums[lanes]);
                }
            }
        }
    }
    true
}

#[inline(always)]
fn code<T: Real>(cells: &[T]) -> u32 {
    cells
        .iter()
        .enumerate()
        .fold(0, |code, (place, &cell)| code | u32::from(cell == T::one()) << place)
}

/// Entry 0 stays zero.
#[inline(always)]
fn tabulate<T: Real, V: Vector<T>>(weights: &[[T; PANEL]; 4], table: &mut [[T; PANEL]; 16]) {
    for vector in 0..PANEL / V::LANES {
        let lanes = vector * V::LANES..(vector + 1) * V::LANES;
        let mut entries = [V::of(0.0); 16];
        for (bit, weights) in weights.iter().enumerate() {
            let weight = V::load(&weights[lanes.clone()]);
            for lower in 0..1 << bit {
                entries[1 << bit | lower] =
                    if lower == 0 { weight } else { entries[lower] + weight };
                entries[1 << bit | lower].store(&mut table[1 << bit | lower][lanes.clone()]);
            }
        }
    }
}
