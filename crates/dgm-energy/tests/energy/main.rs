//! The energy-based models against enumeration and closed forms.

mod continuous;
mod convolutional;
mod deep;
mod hybrid;
mod mixing;
mod others;
mod predicting;
mod rbm;
mod recurrent;
mod three_way;

use dgm_core::ndarray::Array2;
use dgm_core::{Context, Dataset, Kind, Var, laws};
use dgm_energy::prelude::*;
use proptest::test_runner::{Config as Cases, RngSeed};

fn seeded(cases: u32) -> Cases {
    Cases { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Cases::default() }
}

/// A model with random weights, and random base rates wherever it has any.
fn random<C: Config>(config: C, scale: f64, seed: u64) -> C::Model<f64> {
    let rng = &mut Rng::seeded(seed);
    let mut model = config.build_as(rng).unwrap();
    laws::randomise(&mut model, scale, rng);
    let mut weights = model.weights();
    for (_, base) in weights.iter_mut().filter(|(name, _)| name.ends_with("base_logits")) {
        *base = laws::normal(base.shape(), rng);
    }
    model.set_weights(&weights).unwrap();
    model
}

/// Long annealing finds the exact ln Z. Short annealing is too low on average, and too high in reverse.
fn assert_annealing_is_right(model: &(impl Partition<f64> + Sample<f64>)) {
    let (exact, annealed) =
        (model.exact_log_z().unwrap().value, model.annealed_log_z(200, 1000, 0).unwrap());
    let error = (annealed.value - exact).abs();
    assert!(error < 0.05 && error < 4.0 * annealed.stderr, "{annealed:?} against {exact}");

    let samples = model.sample(1000, &mut Rng::seeded(0)).unwrap();
    let forward =
        (0..400).map(|seed| model.annealed_log_z(2, 3, seed).unwrap().value).sum::<f64>() / 400.0;
    let [short, long] =
        [3, 300].map(|temperatures| model.reverse_log_z(&samples, temperatures, 0).unwrap());
    assert!(forward < exact && exact < short, "{forward} and {short} around {exact}");
    assert!((long - exact).abs() < 0.1 && long < short, "{long} against {exact}");
}

/// Its likelihood is exact and sums to 1, its samples follow it, and loading changes nothing.
fn assert_is_a_distribution(model: &(impl EstimatedDensity<f64> + Sample<f64> + Persist<f64>)) {
    let log_prob = |rows: &Array2<f64>| Ok(model.estimate(rows, Effort::default())?.log_prob);
    let samples = model.sample(5000, &mut Rng::seeded(0)).unwrap();
    assert_eq!(model.estimate(&samples, Effort::default()).unwrap().kind, Kind::Exact);
    laws::normalised(model.domain(), log_prob).unwrap();
    laws::frequencies(model.domain(), log_prob, &samples).unwrap();
    laws::row_independence(log_prob, &samples.select(ndarray::Axis(0), &[0, 1, 2])).unwrap();
    laws::persistence(model).unwrap();
}

/// With the first of four bits known to be 1, gaps are drawn from the conditional of `log_prob`, which is
/// for all sixteen rows in lexical order.
fn assert_fills_from_the_conditional(model: &impl Impute<f64>, log_prob: &[f64]) {
    let gaps = Array2::from_shape_fn((5000, 4), |(_, cell)| if cell == 0 { 1.0 } else { f64::NAN });
    let filled = model.impute_at_random(&gaps, &mut Rng::seeded(0)).unwrap();
    let total = log_prob[8..].iter().map(|log_prob| log_prob.exp()).sum::<f64>().ln();
    let conditional = ndarray::Array1::from_shape_fn(16, |row| {
        if row < 8 { f64::NEG_INFINITY } else { log_prob[row] - total }
    });
    laws::frequencies(model.domain(), |_| Ok(conditional.clone()), &filled).unwrap();
}

/// Noisy copies of two patterns of eight bits, and which each row is. Their entropy is 2.28 nats, and
/// independent bits give 5.55.
fn two_patterns(rows: usize, seed: u64) -> (Array2<f32>, Vec<usize>) {
    let odds = Var::from_fn([rows, 8], |i| if (i / 8 + i % 8 / 4) % 2 == 0 { 0.95 } else { 0.05 });
    (
        Context::at(seed, 0..rows).bernoulli(&odds).to_matrix(),
        (0..rows).map(|row| row % 2).collect(),
    )
}

fn train<M: Trainable<f32>>(mut model: M, data: &dyn Dataset<f32>, rate: f64, epochs: u64) -> M {
    let settings = model.train_settings().learning_rate(rate).validate_every(300);
    Trainer::new()
        .settings(settings)
        .epochs(epochs)
        .fit(&mut model, data, &mut Rng::seeded(0))
        .unwrap();
    model
}

/// The test NLL after training on [`two_patterns`].
fn nll_on_two_patterns<C: Config<Model<f32>: Trainable<f32> + EstimatedDensity<f32>>>(
    config: C,
) -> f64 {
    let model =
        train(config.build(&mut Rng::seeded(0)).unwrap(), &two_patterns(1000, 0).0, 0.02, 150);
    model.estimate(&two_patterns(2000, 1).0, Effort::default()).unwrap().nll()
}
