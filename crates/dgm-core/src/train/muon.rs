//! Muon: momentum, orthogonalised by Newton–Schulz iteration (Jordan and others, 2024).

use crate::{Ranks, Real, Shape, Var, parallel};

/// A narrower matrix is an input or an output layer in all but name.
pub(super) const LEAST_SIDE: usize = 16;
/// (a, b, c) of X ← aX + b(XXᵀ)X + c(XXᵀ)²X, which drives every singular value to about 1.
const QUINTIC: [f64; 3] = [3.4445, -4.775, 2.0315];
const ITERATIONS: usize = 5;
/// The root mean square of an update. It is Adam's usual one, so that one learning rate serves both (Liu and others, 2025).
pub(super) const UPDATE_SIZE: f64 = 0.2;

/// Which parameters of these `shapes` are hidden matrices: all matrices but the first, the last and the narrow.
pub(super) fn are_hidden(shapes: &[Shape]) -> Vec<bool> {
    let is_matrix = |shape: &Shape| shape.len() == 2;
    let ends = [shapes.iter().position(is_matrix), shapes.iter().rposition(is_matrix)];
    let is_hidden = |(place, shape): (usize, &Shape)| {
        is_matrix(shape) && shape[0].min(shape[1]) >= LEAST_SIDE && !ends.contains(&Some(place))
    };
    shapes.iter().enumerate().map(is_hidden).collect()
}

/// One update of a hidden matrix.
#[derive(Clone, Copy)]
pub(super) struct Update {
    pub rate: f64,
    /// The factor of weight decay.
    pub keep: f64,
    pub momentum: f64,
}

impl Update {
    /// Updates each matrix of weights, which comes with its running mean. `gradient` gives that of each, by its place.
    pub fn apply<T: Real>(
        self,
        matrices: Vec<[&mut Var<T>; 2]>,
        gradient: &(dyn Fn(usize) -> Var<T> + Sync),
    ) {
        let (weights, means): (Vec<_>, Vec<_>) =
            matrices.into_iter().map(|[weights, mean]| (weights, mean)).unzip();
        let mut pulls = vec![None; means.len()];
        parallel::for_each(means.into_iter().zip(&mut pulls).enumerate(), &|(
            place,
            (mean, pull),
        )| {
            *pull = Some(self.nesterov(mean, &gradient(place)));
        });
        let pulls = Vec::from_iter(pulls.into_iter().flatten());
        let shapes = Vec::from_iter(pulls.iter().map(Var::shape));
        let directions = Ranks::map_arrays(&shapes, |place| orthogonalised(&pulls[place]));
        parallel::for_each(weights.into_iter().enumerate(), &|(place, weights)| {
            let size = UPDATE_SIZE * (weights.rows().max(weights.columns()) as f64).sqrt();
            self.descend(weights.values_mut(), size, &directions[place], &pulls[place]);
        });
    }

    /// Takes `gradient` into its running `mean`, and returns Nesterov's momentum.
    pub fn nesterov<T: Real>(self, mean: &mut Var<T>, gradient: &Var<T>) -> Var<T> {
        let (old, new) = (T::of(self.momentum), T::of(1.0 - self.momentum));
        Var::filled_by(gradient.shape(), |out| {
            for ((out, mean), &slope) in
                out.iter_mut().zip(mean.values_mut()).zip(gradient.values())
            {
                *mean = *mean * old + slope * new;
                *out = *mean * old + slope * new;
            }
        })
    }

    /// Moves the `weights` by `size` times a `direction` that was made from `pull`.
    pub fn descend<T: Real>(self, weights: &mut [T], size: f64, direction: &Var<T>, pull: &Var<T>) {
        let (keep, rate) = (T::of(self.keep), T::of(self.rate * size));
        for ((weight, &step), &pull) in
            weights.iter_mut().zip(direction.values()).zip(pull.values())
        {
            // The direction fills in masked entries, which have no gradient and must not move.
            *weight = *weight * keep - if pull == T::zero() { pull } else { step * rate };
        }
    }
}

/// Nearly UVᵀ, for `matrix` = UΣVᵀ.
fn orthogonalised<T: Real>(matrix: &Var<T>) -> Var<T> {
    let ([a, b, c], is_tall) = (QUINTIC, matrix.rows() > matrix.columns());
    let norm = matrix.square().sum().item().sqrt();
    (0..ITERATIONS).fold(matrix / (norm + 1e-20), |x, _| {
        // The Gram matrix of the shorter side.
        let gram = if is_tall { x.outer_sum(&x) } else { x.matmul_transposed(&x) };
        let mut factor = gram.matmul(&gram) * c + gram * b;
        factor.matrix_mut().diag_mut().mapv_inplace(|value| value + T::of(a));
        if is_tall { x.matmul(&factor) } else { factor.matmul(&x) }
    })
}
