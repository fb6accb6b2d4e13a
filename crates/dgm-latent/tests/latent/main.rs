//! The latent-variable models against closed forms and sums.

mod aae;
mod draw;
mod images;
mod infinite;
mod semi;
mod sentence;
mod vae;
mod vq;

use dgm_core::ndarray::Array2;
use dgm_core::{Context, Dataset, Var, laws};
use dgm_latent::prelude::*;

fn random<C: Config>(config: C, scale: f64) -> C::Model<f64> {
    let rng = &mut Rng::seeded(1);
    let mut model = config.build_as::<f64>(rng).unwrap();
    laws::randomise(&mut model, scale, rng);
    model
}

/// Its importance-sampled probabilities of rows of three bits sum to 1, its samples follow them, a row's
/// score is its own, and loading changes nothing.
fn assert_is_a_distribution(model: &(impl EstimatedDensity<f64> + Sample<f64> + Persist<f64>)) {
    let rows = laws::all_rows(3, 2);
    let log_prob = model.estimate(&rows, Effort::samples(20_000)).unwrap().log_prob;
    approx::assert_abs_diff_eq!(log_prob.exp().sum(), 1.0, epsilon = 0.03);
    laws::frequencies(
        model.domain(),
        |_| Ok(log_prob.clone()),
        &model.sample(5000, &mut Rng::seeded(0)).unwrap(),
    )
    .unwrap();
    for samples in [3, 200] {
        laws::row_independence(
            |rows| Ok(model.estimate(rows, Effort::samples(samples))?.log_prob),
            &rows,
        )
        .unwrap();
    }
    laws::persistence(model).unwrap();
}

/// Rows of twelve bits in three classes. Each class has its own four bits mostly on.
fn three_classes(rows: usize, seed: u64) -> (Array2<f32>, Vec<usize>) {
    let odds = Var::from_fn([rows, 12], |i| if i / 12 % 3 == i % 12 / 4 { 0.9 } else { 0.05 });
    (
        Context::at(seed, 0..rows).bernoulli(&odds).to_matrix(),
        (0..rows).map(|row| row % 3).collect(),
    )
}

/// Images of 8×8 pixels with one bright square of 3×3, at a place that goes round with the row.
fn squares(rows: usize) -> Array2<f32> {
    let is_within = |first: usize, place: usize| (first % 6..first % 6 + 3).contains(&place);
    Array2::from_shape_fn((rows, 64), |(row, pixel)| {
        f32::from(is_within(row, pixel % 8) && is_within(row / 6, pixel / 8))
    })
}

/// The mean squared distance from each of `samples` to the nearest of those.
fn distance_from_squares(samples: &Array2<f32>) -> f32 {
    let all = squares(36);
    let nearest = |row: ndarray::ArrayView1<f32>| {
        (&all - &row).pow2().sum_axis(ndarray::Axis(1)).fold(f32::MAX, |a, &b| a.min(b))
    };
    samples.outer_iter().map(nearest).sum::<f32>() / samples.nrows() as f32
}

/// The first `count` labels.
fn few(labels: &[usize], count: usize) -> impl Iterator<Item = Option<usize>> {
    labels.iter().enumerate().map(move |(row, &label)| (row < count).then_some(label))
}

fn train<M: Trainable<f32>>(
    model: &mut M,
    data: &dyn Dataset<f32>,
    rate: f64,
    epochs: u64,
) -> dgm_core::train::History {
    let settings = model.train_settings().learning_rate(rate);
    Trainer::new().settings(settings).epochs(epochs).fit(model, data, &mut Rng::seeded(0)).unwrap()
}
