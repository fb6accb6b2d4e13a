//! The convolutional deep belief net.

use dgm_core::ndarray::{Array1, Array2};
use dgm_core::{Context, Var, laws};
use dgm_energy::prelude::*;
use dgm_energy::{ConvDbn, ConvDbnConfig};

use crate::{random, train};

/// Images of 2×2 bits under one block of one 1×1 filter, and above its pooling unit one more unit.
fn tiny() -> ConvDbn<f64> {
    let config = ConvDbnConfig::new(ImageShape::square(4).unwrap(), Support::BINARY, 0);
    let mut model = random(config.channels(vec![1, 1]).kernels(vec![1, 1]), 1.0, 0);
    let values = [2.5, -2.0, -1.0, 3.0, -1.0, -2.0];
    model
        .parameters_mut()
        .into_iter()
        .zip(values)
        .for_each(|(array, value)| *array = Var::full(array.shape(), value));
    model
}

/// e^(−E) summed over the states of that model in which the pooling unit is off, and on.
fn odds_of_pooling(v: &[f64]) -> [f64; 2] {
    let of_visible = (-v.iter().sum::<f64>()).exp();
    let one_unit_on: f64 = v.iter().map(|v| (2.5 * v - 2.0).exp()).sum();
    let above = |pooled: f64| (-2.0 * pooled).exp() * (1.0 + (3.0 * pooled - 1.0).exp());
    [of_visible * above(0.0), of_visible * one_unit_on * above(1.0)]
}

#[test]
fn samples_follow_the_energy_of_the_whole_stack_in_which_a_block_has_at_most_one_unit_on() {
    let (model, rows) = (tiny(), laws::all_rows(4, 2));
    let odds = Array1::from_iter(
        rows.outer_iter().map(|v| odds_of_pooling(v.as_slice().unwrap()).iter().sum::<f64>()),
    );
    let samples = model.sample(10_000, &mut Rng::seeded(0)).unwrap();
    laws::frequencies(model.domain(), |_| Ok((&odds / odds.sum()).ln()), &samples).unwrap();
    laws::persistence(&model).unwrap();
}

#[test]
fn mean_field_takes_input_from_above() {
    let (model, v) = (tiny(), [1.0, 0.0, 0.0, 0.0]);
    let pooled = |rounds| model.mean_field(&Var::from_fn([1, 4], |i| v[i]), rounds)[0].item();
    let from_below = 0.5_f64.exp() + 3.0 * (-2.0_f64).exp();
    approx::assert_abs_diff_eq!(pooled(1), from_below / (1.0 + from_below), epsilon = 1e-12);
    // At the fixed point, the unit above is σ(3p − 1), and adds three times that, less 2, to the block's inputs.
    let settled = pooled(200);
    let odds = from_below * (3.0 / (1.0 + (1.0 - 3.0 * settled).exp()) - 2.0).exp();
    approx::assert_abs_diff_eq!(settled, odds / (1.0 + odds), epsilon = 1e-9);
}

/// Noisy 7×7 images of one line, across or down, and which it is.
fn lines(rows: usize, seed: u64) -> (Array2<f32>, Vec<usize>) {
    let is_on = |row: usize, pixel: usize| [pixel / 7, pixel % 7][row % 2] == row / 2 % 7;
    let odds = Var::from_fn([rows, 49], |i| if is_on(i / 49, i % 49) { 0.95 } else { 0.02 });
    (
        Context::at(seed, 0..rows).bernoulli(&odds).to_matrix(),
        (0..rows).map(|row| row % 2).collect(),
    )
}

#[test]
fn it_meets_its_sparsity_target_and_classifies_lines_wherever_they_are() {
    let config =
        |classes| ConvDbnConfig::new(ImageShape::square(49).unwrap(), Support::BINARY, classes);
    let ((rows, labels), (test, test_labels)) = (lines(400, 0), lines(200, 1));
    for target in [0.03, 0.3] {
        let config =
            config(0).channels(vec![4]).kernels(vec![3]).sparsity(target).sparsity_cost(5.0);
        let share = train(config.build(&mut Rng::seeded(0)).unwrap(), &rows, 0.02, 30)
            .encode(&test)
            .unwrap()
            .mean()
            .unwrap();
        assert!((f64::from(share) / target - 1.0).abs() < 0.2, "{share}, not {target}");
    }
    let (config, data) =
        (config(2).channels(vec![4, 4]).kernels(vec![3, 3]), Labelled::new(&rows, labels).unwrap());
    let model = train(config.build(&mut Rng::seeded(0)).unwrap(), &data, 0.03, 40);
    assert!(model.error_rate(&Labelled::new(&test, test_labels).unwrap()).unwrap() < 0.03);
    laws::reproducible(|| config.build(&mut Rng::seeded(0)), &data, 1).unwrap();
}
