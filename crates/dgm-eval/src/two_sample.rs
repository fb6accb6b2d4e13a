//! Lopez-Paz and Oquab, "Revisiting classifier two-sample tests" (2017).

use dgm_core::ndarray::{ArrayView2, Axis, concatenate};
use dgm_core::{Classify, Error, Labelled, Layout, Result, Rng, log_add_exp};

use crate::network::Learner;
use crate::{check_both, narrow};

const STEPS: usize = 1000;

/// How well a small classifier tells samples from real rows, on rows that it was not trained on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TwoSample {
    /// ½ if it cannot.
    pub accuracy: f64,
    /// The chance that it rates a real row as more real than a sample; also ½ if it cannot.
    pub auroc: f64,
    /// The chance of so high an accuracy by guessing.
    pub p_value: f64,
}

/// Takes equally many rows from each side, trains on half of them and tests on the rest.
pub fn two_sample_test(real: ArrayView2<f64>, samples: ArrayView2<f64>) -> Result<TwoSample> {
    check_both(real, samples)?;
    let (count, rng) = (real.nrows().min(samples.nrows()), &mut Rng::seeded(0));
    Error::require(count >= 2, "rows", count, "at least 2 on each side")?;
    let mean = real.sum_axis(Axis(0)) / real.nrows() as f64;
    let std = real.std_axis(Axis(0), 0.0).mapv(|std| if std > 0.0 { std } else { 1.0 });
    let [real, samples] = [real.view(), samples.view()].map(|rows| {
        ((rows.select(Axis(0), &rng.permutation(rows.nrows())[..count]) - &mean) / &std)
            .mapv(narrow)
    });
    let [(real, test_real), (samples, test_samples)] =
        [&real, &samples].map(|rows| rows.view().split_at(Axis(0), count / 2));

    let train = concatenate![Axis(0), real, samples];
    let labelled =
        Labelled::new(&train, (0..train.nrows()).map(|row| usize::from(row < real.nrows())))?;
    let classifier = Learner::train(Layout::rows(train.ncols()), 64, 2, &labelled, STEPS)?;
    let realness = |rows: ArrayView2<f32>| {
        Ok::<_, Error>(classifier.classify(&rows)?.column(1).mapv(f64::from).to_vec())
    };
    let (of_real, of_samples) = (realness(test_real)?, realness(test_samples)?);
    let right = of_real.iter().filter(|&&p| p > 0.5).count()
        + of_samples.iter().filter(|&&p| p <= 0.5).count();
    let tested = 2 * of_real.len();
    Ok(TwoSample {
        accuracy: right as f64 / tested as f64,
        auroc: auroc(&of_samples, &of_real),
        p_value: fair_coin_tail(right, tested),
    })
}

/// The area under the ROC curve: the chance that one of the scores of `negatives` is below one of the scores of
/// `positives`, with ties as half. It is NaN if either has none.
pub fn auroc(negatives: &[f64], positives: &[f64]) -> f64 {
    let mut sorted = negatives.to_vec();
    sorted.sort_by(f64::total_cmp);
    let halves = |that: &f64| {
        sorted.partition_point(|this| this < that) + sorted.partition_point(|this| this <= that)
    };
    positives.iter().map(halves).sum::<usize>() as f64
        / (2 * negatives.len() * positives.len()) as f64
}

/// The chance of at least `heads` in `tosses`.
pub(crate) fn fair_coin_tail(heads: usize, tosses: usize) -> f64 {
    let log_ways = (0..=tosses - heads).scan(0.0, |log_ways: &mut f64, tails| {
        let next = *log_ways + ((tosses - tails) as f64 / (tails + 1) as f64).ln();
        Some(std::mem::replace(log_ways, next))
    });
    (log_ways.fold(f64::NEG_INFINITY, log_add_exp) - tosses as f64 * 2_f64.ln()).exp().min(1.0)
}

#[test]
fn the_tail_and_the_ranks_match_counts_by_hand() {
    assert!((fair_coin_tail(8, 10) - 56.0 / 1024.0).abs() < 1e-12);
    assert!((fair_coin_tail(0, 10) - 1.0).abs() < 1e-12);
    assert_eq!(auroc(&[1.0, 3.0], &[1.0, 2.0]), 0.375);
}
