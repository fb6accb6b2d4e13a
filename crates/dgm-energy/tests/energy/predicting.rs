//! The multi-prediction DBM, and the Gaussian process on a DBN.

use dgm_core::ndarray::{Array2, array};
use dgm_core::{Context, Dataset, Var, laws};
use dgm_energy::prelude::*;
use dgm_energy::{DbnGpConfig, MpDbmConfig};

use crate::{random, train, two_patterns};

#[test]
fn inference_is_mean_field_in_the_machine_and_never_sees_what_is_masked() {
    let model =
        random(MpDbmConfig::new(3, Support::BINARY, 2).hidden(vec![2]).mean_field(300), 0.7, 0);
    let (x, known, no_label) = (
        Var::from(&array![[1.0, 0.0, 1.0]]),
        Var::from(&array![1.0, 1.0, 0.0]),
        Var::zeros([1, 2]),
    );
    let (beliefs, weights) = (model.infer(&x, &known, &no_label), model.weights());
    let [w, c, u, d] =
        ["layers.0.weight", "layers.0.hidden_bias", "labels.weight", "labels.hidden_bias"]
            .map(|name| &weights[name]);
    let visible = &x * &known + beliefs.visible.sigmoid() * (1.0 - &known);
    let fixed_point = (visible.matmul(w) + c + beliefs.log_classes.exp().matmul(u) + d).sigmoid();
    laws::agree("hidden means", beliefs.top.values(), fixed_point.values(), 1e-9).unwrap();
    assert_eq!(
        model.infer(&(&x * &known), &known, &no_label).visible.values(),
        beliefs.visible.values()
    );
}

#[test]
fn the_masked_loss_has_its_gradient_through_every_round() {
    let rows = laws::all_rows(3, 2);
    let data = Labelled::new(&rows, (0..8).map(|row| (row % 3 > 0).then_some(row % 2))).unwrap();
    let build =
        || random(MpDbmConfig::new(3, Support::BINARY, 2).hidden(vec![3, 2]).mean_field(3), 0.7, 0);
    laws::parameter_gradients(&mut build(), |model| {
        let context = &mut Context::at(0, 0..8);
        model.masked_loss(&data.batch(&Vec::from_iter(0..8), context), context)
    })
    .unwrap();
    laws::sharding(|| Ok(build()), &data).unwrap();
    laws::persistence(&build()).unwrap();
}

#[test]
fn one_machine_classifies_imputes_and_samples() {
    let ((rows, labels), (test, test_labels)) = (two_patterns(600, 0), two_patterns(400, 1));
    let (config, data) = (
        MpDbmConfig::new(8, Support::BINARY, 2).hidden(vec![12, 6]).alpha(3.0),
        Labelled::new(&rows, labels).unwrap(),
    );
    let model = train(config.build(&mut Rng::seeded(0)).unwrap(), &data, 0.02, 60);
    assert!(model.error_rate(&Labelled::new(&test, test_labels).unwrap()).unwrap() < 0.01);
    let gaps =
        Array2::from_shape_fn((2, 8), |(row, cell)| if cell < 3 { row as f32 } else { f32::NAN });
    assert_eq!(
        model.impute(&gaps).unwrap(),
        Array2::from_shape_fn((2, 8), |(row, cell)| ((row + cell / 4) % 2) as f32)
    );
    let samples = model.sample(500, &mut Rng::seeded(0)).unwrap();
    let opposed = samples.outer_iter().filter(|row| row[0] != row[7]).count();
    assert!(opposed > 425, "{opposed} of 500");
    laws::reproducible(|| config.build(&mut Rng::seeded(0)), &data, 2).unwrap();
}

/// Noisy rows with a bump at some place, and that place with noise of deviation 0.3.
fn bumps(rows: usize, seed: u64) -> (Array2<f32>, Vec<f64>) {
    let context = &mut Context::<f32>::at(seed, 0..rows);
    let places = context.uniform(1).affine(12.0, 2.0);
    let bump = ((Var::from_fn([16], |cell| cell as f64) - &places).square() * -0.25).exp();
    let targets = places + context.normal(1) * 0.3;
    (
        (bump + context.normal(16) * 0.05).clamp(0.0, 1.0).to_matrix(),
        targets.values().iter().map(|&y| y.into()).collect(),
    )
}

#[test]
fn the_evidence_trains_the_features_and_intervals_cover_as_they_claim() {
    let ((rows, targets), (test, test_targets)) = (bumps(2000, 0), bumps(1000, 1));
    let config = DbnGpConfig::new(16, Support::Unit)
        .hidden(vec![24])
        .frequencies(24)
        .pretrain(3)
        .dropout(0.0);
    let data =
        Targeted::new(&rows, targets.iter().enumerate().map(|(row, &y)| (row < 1500).then_some(y)))
            .unwrap();
    let model = train(config.build(&mut Rng::seeded(0)).unwrap(), &data, 0.01, 8);
    let residuals = model.residuals(&Targeted::new(&test, test_targets).unwrap()).unwrap();
    let error = (residuals.iter().map(|[error, _]| error * error).sum::<f64>() / 1000.0).sqrt();
    let covered =
        residuals.iter().filter(|[error, deviation]| error.abs() < 1.645 * deviation).count();
    assert!(error < 0.34 && (850..950).contains(&covered), "{error}, {covered} of 1000");
    let weights = model.weights();
    assert!(
        (&weights["features.0.weight"] - &weights["dbn.top.weight"]).square().mean().item() > 1e-4
    );
    laws::persistence(&model).unwrap();
    laws::reproducible(|| config.clone().pretrain(1).build(&mut Rng::seeded(0)), &data, 1).unwrap();

    let rows = rows.mapv(f64::from);
    let data = Targeted::new(&rows, targets).unwrap();
    let mut small = random(config.hidden(vec![3]).frequencies(2), 0.3, 0);
    small.enter_stage(1, &data, 0).unwrap();
    laws::parameter_gradients(&mut small, |model| {
        let context = &mut Context::at(0, 0..5);
        model.log_marginal_likelihood(&data.batch(&[0, 1, 2, 3, 4], context), context)
    })
    .unwrap();
}
