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
        self.distances_to(x, self.nearest(x, k).iter().map(|places| places[places.len() - 1]))
    }

    /// The mean distance from each row of `x` to its `k` nearest rows.
    pub fn mean_distances(&self, x: &Var<T>, k: usize) -> Vec<f64> {
        let (nearest, k) = (self.nearest(x, k), k.clamp(1, self.rows()));
        let each = Vec::from_iter(
            (0..k).map(|rank| self.distances_to(x, nearest.iter().map(|places| places[rank]))),
        );
        (0..x.rows())
            .map(|row| each.iter().map(|distances| distances[row]).sum::<f64>() / k as f64)
            .collect()
    }

    /// The places of the `k` nearest rows to each row of `x`, nearest first.
    fn nearest(&self, x: &Var<T>, k: usize) -> Vec<Vec<usize>> {
        let k = k.clamp(1, self.rows());
        let of_row = |distances: &[T]| {
            let mut best: Vec<(T, usize)> = Vec::with_capacity(k + 1);
            for (place, &distance) in distances.iter().enumerate() {
                if best.len() < k || distance < best[k - 1].0 {
                    best.insert(
                        best.partition_point(|other| other.0 <= distance),
                        (distance, place),
                    );
                    best.truncate(k);
                }
            }
            Vec::from_iter(best.into_iter().map(|(_, place)| place))
        };
        self.by_block(x, |block| {
            Vec::from_iter(block.values().chunks_exact(self.rows()).map(of_row))
        })
        .concat()
    }

    /// From each row of `x` to the row at its own one of these `places`, by subtraction, which loses nothing.
    fn distances_to(&self, x: &Var<T>, places: impl Iterator<Item = usize>) -> Vec<f64> {
        let squares = (x - self.rows.select(0, &places.collect())).square().sum_each_row();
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
