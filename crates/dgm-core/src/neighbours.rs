//! Distances between rows.

use crate::{Activation, Real, Var, map_ranges};

/// Rows whose distances to all the others are in memory at once, on each thread.
const BLOCK: usize = 96;

/// Rows to measure distances from. Time grows as these rows times those measured, and memory as these alone.
#[derive(Clone, Debug)]
pub struct Neighbours<T: Real = f32> {
    rows: Var<T>,
    /// Distances come from dot products, which cancel badly far from the origin.
    centre: Var<T>,
    /// The centred rows, transposed, and their squared lengths.
    columns: Var<T>,
    norms: Var<T>,
}

impl<T: Real> Neighbours<T> {
    /// `rows` is `[m, d]`, with at least one row.
    pub fn new(rows: &Var<T>) -> Self {
        let centre = rows.detach().sum_axis(0) / rows.rows() as f64;
        let centred = rows - &centre;
        let (norms, columns) = (centred.square().sum_each_row(), centred.transpose());
        Self { rows: rows.clone(), centre, columns, norms }
    }

    /// m.
    pub fn rows(&self) -> usize {
        self.rows.rows()
    }

    /// ‖xᵢ − rowⱼ‖² for `x` of shape `[n, d]`: `[n, m]`. It is differentiable in both.
    pub fn squared_distances(&self, x: &Var<T>) -> Var<T> {
        let x = x - &self.centre;
        let own = x.square().sum_each_row().reshape([x.rows(), 1]);
        ((x * -2.0).dense(&self.columns, Some(&self.norms), Activation::Identity, None) + own)
            .relu()
    }

    /// `reduce` of those distances for each block of the rows of `x`, in order.
    pub fn by_block<R: Send>(&self, x: &Var<T>, reduce: impl Fn(&Var<T>) -> R + Sync) -> Vec<R> {
        map_ranges(x.rows(), BLOCK, |block| reduce(&self.squared_distances(&x.slice(0, block))))
    }

    /// The distance from each row of `x` to its `k`-th nearest row, counted from 1, or to the furthest if
    /// there are fewer. A copy is at exactly 0.
    pub fn distances(&self, x: &Var<T>, k: usize) -> Vec<f64> {
        let kth = k.clamp(1, self.rows()) - 1;
        let place = |distances: &[T]| {
            let mut ranked =
                Vec::from_iter(distances.iter().map(|distance| distance.widen()).zip(0_usize..));
            ranked.select_nth_unstable_by(kth, |a, b| a.0.total_cmp(&b.0)).1.1
        };
        let places = self.by_block(x, |block| {
            Vec::from_iter(block.values().chunks_exact(self.rows()).map(place))
        });
        let squares = (x - self.rows.select(0, &places.concat().into())).square().sum_each_row();
        squares.values().iter().map(|square| square.widen().sqrt()).collect()
    }

    /// The distance from each of these rows to its `k`-th nearest other one.
    pub fn radii(&self, k: usize) -> Vec<f64> {
        self.distances(&self.rows, k + 1)
    }

    /// The share of these rows that have one of `samples` among their `k` nearest (Naeem and others, 2020).
    /// For as many true samples as rows it is about 1 − 2⁻ᵏ.
    pub fn coverage(&self, samples: &Var<T>, k: usize) -> f64 {
        let nearest = Self::new(samples).distances(&self.rows, 1);
        let covered =
            nearest.into_iter().zip(self.radii(k)).filter(|(nearest, radius)| nearest <= radius);
        covered.count() as f64 / self.rows() as f64
    }
}
