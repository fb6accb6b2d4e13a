//! The latent-variable models against closed forms and sums.

mod aae;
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
