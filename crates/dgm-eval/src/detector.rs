//! A classifier two-sample test for tables, by boosted trees.

use dgm_core::ndarray::{Array2, ArrayView2, Axis, concatenate};
use dgm_core::{Error, Result, Rng, map_ranges};

use crate::two_sample::fair_coin_tail;
use crate::{BoostedTrees, TwoSample, auroc};

const FOLDS: usize = 3;
const TREES: usize = 100;

/// How well boosted trees tell samples from real rows, and by which columns.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Detection {
    /// Their figures on rows that they were not trained on.
    pub test: TwoSample,
    /// For each column, the total gain of the splits on it.
    pub importances: Vec<f64>,
}

/// Takes equally many rows from each side, and tells them apart with 100 [`BoostedTrees`] under three-fold
/// cross-validation. On tables it is sharper than [`two_sample_test`](crate::two_sample_test). NaN is a missing value.
///
/// `groups` may give, for each side, a number for each row. Rows with one number, such as a person's, stay in one fold,
/// since the trees would otherwise know a row by its twin.
pub fn detect(
    real: ArrayView2<f64>,
    samples: ArrayView2<f64>,
    groups: [Option<&[usize]>; 2],
) -> Result<Detection> {
    let (count, rng) = (real.nrows().min(samples.nrows()), &mut Rng::seeded(0));
    Error::require(count >= FOLDS, "rows", count, "at least 3 on each side")?;
    Error::require(
        samples.ncols() == real.ncols(),
        "columns",
        samples.ncols(),
        "as many as the real rows have",
    )?;
    let sides = [folds(real, groups[0], count, rng)?, folds(samples, groups[1], count, rng)?];
    let of_fold = |fold: usize| {
        let [real, samples] = sides.each_ref().map(|folds| {
            concatenate![Axis(0), folds[(fold + 1) % FOLDS], folds[(fold + 2) % FOLDS]]
        });
        let labels =
            Vec::from_iter((0..real.nrows() + samples.nrows()).map(|row| row < real.nrows()));
        let trees = BoostedTrees::fit(concatenate![Axis(0), real, samples].view(), &labels, TREES)?;
        Ok::<_, Error>((
            trees.log_odds(sides[0][fold].view())?,
            trees.log_odds(sides[1][fold].view())?,
            trees,
        ))
    };
    let (mut right, mut area, mut importances) = (0, 0.0, vec![0.0; real.ncols()]);
    for fold in map_ranges(FOLDS, 1, |fold| of_fold(fold.start)) {
        let (of_real, of_samples, trees) = fold?;
        right += of_real.iter().filter(|&&odds| odds > 0.0).count()
            + of_samples.iter().filter(|&&odds| odds <= 0.0).count();
        area += auroc(&of_samples, &of_real) / FOLDS as f64;
        importances.iter_mut().zip(trees.importances()).for_each(|(all, gain)| *all += gain);
    }
    // Folds train on each other's rows, which can double the variance, so two guesses count as one.
    let p_value = fair_coin_tail(right / 2, count);
    Ok(Detection {
        test: TwoSample { accuracy: right as f64 / (2 * count) as f64, auroc: area, p_value },
        importances,
    })
}

/// `count` of the rows, in folds of about one size.
fn folds(
    rows: ArrayView2<f64>,
    groups: Option<&[usize]>,
    count: usize,
    rng: &mut Rng,
) -> Result<[Array2<f64>; FOLDS]> {
    let given = groups.map_or(rows.nrows(), <[_]>::len);
    Error::require(given == rows.nrows(), "groups", given, "one for each row")?;
    let mut order = rng.permutation(rows.nrows());
    order.truncate(count);
    if let Some(groups) = groups {
        order.sort_by_key(|&row| groups[row]);
    }
    let mut parts = Vec::from_iter(
        order.chunk_by(|&a, &b| groups.is_some_and(|groups| groups[a] == groups[b])),
    );
    if parts.len() < FOLDS {
        parts = order.chunks(1).collect();
    }
    let mut folds = [const { Vec::new() }; FOLDS];
    for part in rng.permutation(parts.len()) {
        folds.iter_mut().min_by_key(|fold| fold.len()).expect("a fold").extend(parts[part]);
    }
    Ok(folds.map(|fold| rows.select(Axis(0), &fold)))
}
