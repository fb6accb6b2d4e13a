//! M2, M1+M2, ADGM and SDGM.

use approx::assert_abs_diff_eq;
use dgm_core::ndarray::Array2;
use dgm_core::{Context, Dataset, Var, laws};
use dgm_latent::prelude::*;
use dgm_latent::{SemiSupervised, SemiSupervisedConfig};

use crate::{few, random, three_classes, train};

fn variants(width: usize, classes: usize, hidden: usize) -> [SemiSupervisedConfig; 4] {
    let m2 = SemiSupervisedConfig::new(width, Support::BINARY, classes)
        .latents(2)
        .hidden(vec![hidden])
        .activation(Activation::Tanh);
    [m2.clone(), m2.clone().auxiliary(2), m2.clone().auxiliary(2).skip(true), m2.features(3)]
}

#[test]
fn the_unlabelled_bound_is_the_explicit_sum_over_labels() {
    for config in &variants(3, 4, 5)[..3] {
        let (model, x) = (random(config.clone(), 0.5), Var::from(&laws::all_rows(3, 2)));
        let objective = |label: Option<usize>| {
            let mut context = Context::at(0, 0..8);
            context.set_labels(|_| label);
            let parts = model.objective(&x, &mut context);
            (-parts.slice(1, 0..2).sum_each_row(), -parts.slice(1, 2..3).sum_each_row())
        };
        // Σ_y q(y | x) (L(x, y) − ln q(y | x)).
        let terms = (0..4)
            .map(|label| objective(Some(label)))
            .map(|(bound, log_q)| log_q.exp() * (bound - log_q));
        laws::agree(
            "bound",
            objective(None).0.values(),
            terms.reduce(|sum, term| sum + term).unwrap().values(),
            1e-10,
        )
        .unwrap();
    }
}

#[test]
fn every_variant_sums_to_one_and_samples_as_it_scores() {
    for config in variants(3, 2, 4).into_iter().chain([variants(3, 0, 4)[1].clone()]) {
        let (model, rows) = (random(config, 0.2), laws::all_rows(3, 2));
        crate::assert_is_a_distribution(&model);
        let bound =
            model.validation_loss(&Var::from(&rows).repeat_rows(500).to_matrix(), 0).unwrap();
        assert!(bound > model.estimate(&rows, Effort::samples(1000)).unwrap().nll());
    }
}

#[test]
fn a_batch_of_labelled_and_unlabelled_rows_has_the_gradient_of_its_loss() {
    let rows = laws::all_rows(3, 2);
    let data = Labelled::new(&rows, (0..8).map(|row| (row % 3 > 0).then_some(row % 2))).unwrap();
    for config in &variants(3, 2, 3)[..3] {
        let loss = |model: &SemiSupervised<f64>| {
            let context = &mut Context::at(0, 0..8);
            model.objective(&data.batch(&Vec::from_iter(0..8), context), context)
        };
        laws::parameter_gradients(&mut random(config.clone(), 0.4), loss).unwrap();
        laws::sharding(|| Ok(random(config.clone(), 0.4)), &data).unwrap();
    }
}

#[test]
fn every_variant_classifies_from_a_dozen_labels_and_makes_the_class_asked_for() {
    let ((rows, labels), (test, test_labels), rng) =
        (three_classes(600, 0), three_classes(300, 1), &mut Rng::seeded(0));
    for config in variants(12, 3, 16) {
        let mut model = config.clone().pretrain(300).build(rng).unwrap();
        train(&mut model, &Labelled::new(&rows, few(&labels, 12)).unwrap(), 0.01, 80);
        assert!(
            model.error_rate(&Labelled::new(&test, test_labels.clone()).unwrap()).unwrap() < 0.05,
            "{config:?}"
        );
        assert!(
            (model.sample_classes(&test_labels, rng).unwrap() - &test).abs().mean().unwrap() < 0.25,
            "{config:?}"
        );
        assert!(
            (model.decode(&model.encode(&test).unwrap()).unwrap() - &test).abs().mean().unwrap()
                < 0.2,
            "{config:?}"
        );
        assert_abs_diff_eq!(model.classify(&test).unwrap().sum(), 300.0, epsilon = 0.01);
        assert!(model.sample_classes(&[3], rng).is_err());
    }
}

#[test]
fn a_class_with_no_labelled_row_is_refused_and_training_is_reproducible() {
    let ((rows, labels), build) = (three_classes(330, 0), || {
        variants(12, 3, 8)[3].clone().pretrain(2).build(&mut Rng::seeded(0))
    });
    let error = Trainer::new()
        .fit(
            &mut build().unwrap(),
            &Labelled::new(&rows, few(&labels, 2)).unwrap(),
            &mut Rng::seeded(0),
        )
        .unwrap_err();
    assert!(error.to_string().contains("no labelled training row"));
    laws::reproducible(build, &Labelled::new(&rows, few(&labels, 30)).unwrap(), 3).unwrap();
}

#[test]
fn trying_unlikely_classes_only_sometimes_keeps_the_mean_of_the_bound_and_of_its_gradient() {
    const BATCHES: usize = 40;
    let x = Var::from(&laws::all_rows(3, 2)).repeat_rows(250);
    let [all, some] = [0.0, 0.6].map(|roulette| {
        let mut model = random(variants(3, 4, 5)[1].clone().roulette(roulette), 0.3);
        let of_batch = |seed| {
            model.parameters_mut().into_iter().for_each(|weights| *weights = weights.traced());
            let context = &mut Context::at(seed as u64, 0..x.rows()).for_training();
            let loss = model.objective(&x, context).sum_each_row().mean();
            let gradient = loss.gradients(&model.parameters()).into_iter();
            Vec::from_iter(gradient.flat_map(|part| part.values().to_vec()).chain([loss.item()]))
        };
        let values = Vec::from_iter((0..BATCHES).flat_map(of_batch));
        Array2::from_shape_vec((BATCHES, values.len() / BATCHES), values).unwrap()
    });
    assert!(all != some);
    for differences in (some - all).columns() {
        let (mean, error) =
            (differences.mean().unwrap(), differences.std(1.0) / (BATCHES as f64).sqrt());
        assert!(mean.abs() < 4.5 * error + 1e-9, "{mean} ± {error}");
    }
}

#[test]
fn with_no_guidance_the_bound_keeps_its_value_and_teaches_the_classifier_nothing() {
    let x = Var::from(&laws::all_rows(3, 2));
    let [(guided, slope), (unguided, no_slope)] = [1.0, 0.0].map(|guidance| {
        let mut model =
            random(variants(3, 2, 3)[0].clone().normalise(true).guidance(guidance), 0.4);
        model.parameters_mut().into_iter().for_each(|weights| *weights = weights.traced());
        let bound = model.objective(&x, &mut Context::at(0, 0..8)).sum();
        (bound.item(), bound.gradients(&model.parameters()[..1]).remove(0))
    });
    assert!(guided == unguided && !slope.is_zero() && no_slope.is_zero());
}

#[test]
fn consistency_carries_a_label_to_images_that_are_a_pixel_away() {
    // Thin lines, no two of which share a pixel. Only the first two rows have labels.
    let is_ink = |row: usize, pixel: usize| pixel % 12 == [3, 8, 2, 7, 4, 9][row % 6];
    let images =
        ndarray::Array2::from_shape_fn((1200, 144), |(row, pixel)| f32::from(is_ink(row, pixel)));
    let [few, all] = [2, 1200].map(|count| {
        Labelled::new(&images, (0..1200).map(|row| (row < count).then_some(row % 2))).unwrap()
    });
    let [without, with] = [0.0, 10.0].map(|weight| {
        let losses = dgm_latent::Regularisation::new()
            .on_images(ImageShape::square(144).unwrap())
            .consistency(weight);
        let config = SemiSupervisedConfig::new(144, Support::BINARY, 2)
            .hidden(vec![32])
            .latents(2)
            .guidance(0.0)
            .regularisation(losses);
        let mut model = config.build(&mut Rng::seeded(0)).unwrap();
        crate::train(&mut model, &few, 4e-3, 40);
        model.error_rate(&all).unwrap()
    });

    assert!(with == 0.0 && without > 0.1, "{with} with it, and {without} without");
}

#[test]
fn a_collapse_is_told_with_the_settings_that_these_models_have() {
    let model = random(variants(3, 2, 4)[0].clone(), 0.2);
    let warnings = Trainable::diagnose(&model, &Array2::<f64>::ones((5, 3))).unwrap().warnings;
    assert!(warnings[0].ends_with("try more `kl_warmup`"), "{warnings:?}");
}
