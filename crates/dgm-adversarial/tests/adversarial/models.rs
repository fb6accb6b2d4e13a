//! What each model learns.

use dgm_adversarial::prelude::*;
use dgm_adversarial::{Constraint, GanConfig, GanLoss, GmmnConfig, MarkovGanConfig};
use dgm_core::ndarray::{Array2, Axis};
use dgm_core::train::History;
use dgm_core::{Context, Dataset, Var, laws};

use crate::{fractions, random, two_modes, unconstrained, uniform};

fn dense(layout: Layout) -> GanConfig {
    GanConfig::new(layout, Support::Real)
        .latents(2)
        .hidden(vec![32, 32])
        .critic_hidden(vec![32, 32])
        .penalty(0.1)
        .critic_steps(2)
}

fn fit(model: &mut impl Trainable<f32>, data: &dyn Dataset<f32>, epochs: u64) -> History {
    let settings = model.train_settings().validate_every(200);
    Trainer::new().settings(settings).epochs(epochs).fit(model, data, &mut Rng::seeded(0)).unwrap()
}

fn finds_both_modes<C: Config<Model<f32>: Trainable<f32> + Sample<f32>> + std::fmt::Debug>(
    config: C,
    epochs: u64,
) {
    let mut model = config.build(&mut Rng::seeded(0)).unwrap();
    let history = fit(&mut model, &two_modes(1000), epochs);
    let fractions = fractions(&model.sample(1000, &mut Rng::seeded(0)).unwrap());
    assert!(
        fractions.iter().all(|&fraction| fraction > 0.35) && history.diagnosis.warnings.is_empty(),
        "{fractions:?}, {:?}: {config:?}",
        history.diagnosis
    );
}

#[test]
fn every_kind_of_model_finds_two_modes() {
    let config = dense(Layout::rows(2));
    finds_both_modes(config.clone(), 200);
    finds_both_modes(unconstrained(config.clone()).pack(2).batch_norm(true), 200);
    finds_both_modes(
        config
            .clone()
            .loss(GanLoss::Hinge)
            .constraint(Constraint::SpectralNorm)
            .spectral_bound(10.0),
        200,
    );
    finds_both_modes(
        config
            .loss(GanLoss::Mmd)
            .constraint(Constraint::SpectralNorm)
            .spectral_bound(5.0)
            .critic_rate(0.1)
            .critic_steps(1),
        200,
    );
    let config = GmmnConfig::new(2, Support::Real).latents(2).hidden(vec![32, 32]);
    finds_both_modes(config.clone(), 200);
    finds_both_modes(config.features(4).autoencoder(vec![32]).pretrain(200).dropout(0.0), 200);
}

#[test]
fn training_keeps_the_best_generator_and_says_when_a_mode_is_missing() {
    let (rows, config) = (two_modes(1000), dense(Layout::rows(2)));
    let one_mode = rows.select(Axis(0), &Vec::from_iter((0..1000).step_by(2)));
    let mut gan = config.build(&mut Rng::seeded(0)).unwrap();
    let settings = gan.train_settings().validate_every(20);
    let history = Trainer::new()
        .settings(settings.clone())
        .valid(&rows)
        .epochs(150)
        .fit(&mut gan, &one_mode, &mut Rng::seeded(0))
        .unwrap();
    // Broad early samples suit both modes better than the last ones, which have only one.
    let last = history.validations.last().unwrap().loss;
    assert!(history.best < 0.9 * last && gan.validation_loss(&rows, 0).unwrap() < 0.95 * last);

    Trainer::new()
        .settings(settings)
        .epochs(150)
        .fit(&mut gan, &one_mode, &mut Rng::seeded(0))
        .unwrap();
    let diagnosis = gan.diagnose(&rows).unwrap();
    assert!(
        diagnosis.warnings[0].contains("collapsed") && diagnosis.get("coverage").unwrap() < 0.51
    );
}

#[test]
fn a_condition_or_a_label_picks_the_mode() {
    let (rows, rng) = (two_modes(1000), &mut Rng::seeded(0));
    let sides = Array2::from_shape_fn((1000, 1), |(row, _)| (row % 2) as f32 * 2.0 - 1.0);
    let mut cgan = dense(Layout::rows(2).given(1)).build(rng).unwrap();
    fit(&mut cgan, &Given::new(&rows, &sides).unwrap(), 150);
    assert!(fractions(&cgan.sample_given(Array2::ones((200, 1)).view(), rng).unwrap())[1] > 0.9);

    // Three rows in four are of the first class.
    let chosen = Vec::from_iter((0..1000).filter(|row| row % 2 == 0 || row % 6 == 1));
    let rows = rows.select(Axis(0), &chosen);
    let mut acgan =
        dense(Layout::rows(2)).classes(2).supervised(true).guessing(0.3).build(rng).unwrap();
    let labelled = Labelled::new(&rows, chosen.iter().map(|row| row % 2)).unwrap();
    fit(&mut acgan, &labelled, 200);
    let fraction_above_zero =
        |samples: Array2<f32>| samples.column(0).mapv(|x| f32::from(x > 0.0)).mean().unwrap();
    let [first, second] =
        [0, 1].map(|class| fraction_above_zero(acgan.sample_classes(&[class; 200], rng).unwrap()));
    let either = fraction_above_zero(acgan.sample(2000, rng).unwrap());
    assert!(
        first < 0.03 && second > 0.97 && (either - 0.25).abs() < 0.04,
        "{first}, {second}, {either}"
    );
    assert_eq!(acgan.error_rate(&labelled).unwrap(), 0.0);
}

#[test]
fn infogan_s_class_finds_the_mode() {
    let (rows, mut gan) = (
        two_modes(1000),
        unconstrained(dense(Layout::rows(2)))
            .critic_steps(1)
            .classes(2)
            .build(&mut Rng::seeded(0))
            .unwrap(),
    );
    fit(&mut gan, &rows, 200);
    let classes = gan.predict(&rows).unwrap();
    assert!(
        gan.is_clustering()
            && classes[0] != classes[1]
            && classes.chunks(2).all(|pair| pair == &classes[..2])
    );
}

#[test]
fn moment_matching_matches_finite_differences() {
    let (mut gmmn, x) = (
        random(&GmmnConfig::new(3, Support::Unit).latents(2).hidden(vec![4])),
        Var::from(&uniform(5, 3)),
    );
    laws::parameter_gradients(&mut gmmn, |gmmn| {
        gmmn.loss(&x, &mut Context::at(0, 0..5)).value().clone()
    })
    .unwrap();
    laws::persistence(&gmmn).unwrap();
}

#[test]
fn training_is_reproducible() {
    let config = dense(Layout::rows(2));
    for config in
        [config.clone(), unconstrained(config).batch_norm(true).critic_batch_norm(true).classes(2)]
    {
        laws::reproducible(|| config.build(&mut Rng::seeded(0)), &two_modes(200), 4).unwrap();
    }
}

#[test]
fn the_last_bias_starts_at_the_data_s_mean_once_only_even_if_it_is_zero() {
    fn check<C: Config<Model<f32>: Trainable<f32> + Persist<f32>>>(
        config: C,
        name: &str,
        factor: f64,
    ) {
        let [even, light] = [0.5, 0.9].map(|mean| Array2::from_elem((10, 1), mean));
        let build = || config.build(&mut Rng::seeded(0)).unwrap();
        let (mut fresh, mut prepared) = (build(), build());
        fresh.prepare(&light, 0).unwrap();
        approx::assert_abs_diff_eq!(
            fresh.weights()[name].item(),
            factor * 9_f64.ln(),
            epsilon = 1e-4
        );
        prepared.prepare(&even, 0).unwrap();
        let mut loaded = prepared.to_file().unwrap().build::<C>().unwrap();
        loaded.prepare(&light, 0).unwrap();
        assert_eq!(loaded.weights()[name].item(), 0.0);
    }
    check(GanConfig::new(1, Support::Unit), "generator.3.bias", 0.5);
    check(GmmnConfig::new(1, Support::Unit), "generator.3.bias", 1.0);
    check(MarkovGanConfig::new(1, Support::Unit), "decoder.1.bias", 0.5);
}
