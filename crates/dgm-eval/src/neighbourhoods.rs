//! Metrics of which rows are near which. Time grows as the product of the sets' sizes.

use dgm_core::ndarray::ArrayView2;
use dgm_core::{Error, Neighbours, Result, Var};

use crate::check_both;

/// How good samples are, and how varied. Neither notices copying.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PrecisionRecall {
    /// The share of the samples that lie among the real rows.
    pub precision: f64,
    /// The share of the real rows that lie among the samples. It falls when modes are dropped.
    pub recall: f64,
}

/// A row lies among a set if it is within the distance from some member to that member's `k`-th nearest
/// neighbour (Kynkäänniemi, Karras, Laine, Lehtinen and Aila, 2019, who take k = 3). Even true samples fall short of 1.
pub fn precision_recall(
    real: ArrayView2<f64>,
    samples: ArrayView2<f64>,
    k: usize,
) -> Result<PrecisionRecall> {
    check_both(real, samples)?;
    let fits = (1..real.nrows().min(samples.nrows())).contains(&k);
    Error::require(fits, "k", k, "at least 1, and below the number of rows")?;
    let (real, samples) = (Var::from(&real), Var::from(&samples));
    Ok(PrecisionRecall {
        precision: share_among(&samples, &real, k),
        recall: share_among(&real, &samples, k),
    })
}

fn share_among(rows: &Var<f64>, set: &Var<f64>, k: usize) -> f64 {
    // The slack is for rounding, so that ties count, and a copy lies within a radius of zero.
    let slack = 1e-9 * (set - set.slice(0, 0..1)).square().mean().item();
    let set = Neighbours::new(set);
    let reach = Vec::from_iter(set.radii(k).into_iter().map(|radius| radius * radius + slack));
    let is_within = |distances: &&[f64]| {
        distances.iter().zip(&reach).any(|(distance, reach)| distance <= reach)
    };
    let counts = set
        .by_block(rows, |block| block.values().chunks_exact(reach.len()).filter(is_within).count());
    counts.iter().sum::<usize>() as f64 / rows.rows() as f64
}

/// The Euclidean distance from each of `rows` to the nearest row of `train`. A copy is at exactly 0.
pub fn nearest_distances(train: ArrayView2<f64>, rows: ArrayView2<f64>) -> Result<Vec<f64>> {
    check_both(train, rows)?;
    // From one of the rows, so that a large offset costs no precision.
    let narrow =
        |rows: ArrayView2<f64>| Var::from(&(&rows - &train.row(0)).mapv(|value| value as f32));
    Ok(Neighbours::new(&narrow(train)).distances(&narrow(rows), 1))
}
