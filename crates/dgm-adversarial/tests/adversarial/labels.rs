//! The models that learn from labels, of which there may be few.

use dgm_adversarial::prelude::*;
use dgm_adversarial::{
    CgmmnConfig, Constraint, GsnConfig, S3GanConfig, SsGanConfig, conditional_mmd,
};
use dgm_core::ndarray::{Array2, Axis};
use dgm_core::{Context, Mmd, Var, laws};

use crate::{SQUARE, bars, random, train, two_modes};

/// How far the samples of each class are from its images.
fn miss(model: &impl SampleClass<f32>) -> f32 {
    let (images, classes) = bars(200);
    (model.sample_classes(&classes, &mut Rng::seeded(0)).unwrap() - images).abs().mean().unwrap()
}

fn with_few_labels<'a>(images: &'a Array2<f32>, classes: &[usize]) -> Labelled<'a, f32> {
    Labelled::new(
        images,
        classes.iter().enumerate().map(|(row, &class)| (row < 6).then_some(class)),
    )
    .unwrap()
}

#[test]
fn a_classifier_of_turns_and_of_a_few_labels_labels_every_row() {
    let (images, classes) = bars(640);
    let (data, config) = (
        with_few_labels(&images, &classes),
        S3GanConfig::new(SQUARE, 2).latents(2).channels(vec![4]).critic_channels(vec![4, 8]),
    );
    let mut model = config.clone().pretrain(15).build(&mut Rng::seeded(0)).unwrap();
    train(&mut model, &data, 30);
    let upside_down = images.select(Axis(1), &Vec::from_iter((0..64).rev()));
    let [upright, turned] = [&images, &upside_down].map(|images| {
        model
            .turn_logits(&Var::from(images), &mut Context::at(0, 0..640))
            .one_hot_largest()
            .sum_axis(0)
    });
    assert!(upright.values()[0].min(turned.values()[2]) > 600.0, "{upright:?}, {turned:?}");
    assert!(model.predict(&images).unwrap() == classes && miss(&model) < 0.12, "{}", miss(&model));
    laws::persistence(&model).unwrap();
    laws::reproducible(|| config.clone().pretrain(1).build(&mut Rng::seeded(0)), &data, 1).unwrap();
}

#[test]
fn six_labels_decide_which_class_is_which() {
    let (images, classes) = bars(640);
    let (data, config) = (
        with_few_labels(&images, &classes),
        SsGanConfig::new(SQUARE, 2)
            .latents(2)
            .channels(vec![8, 16])
            .critic_channels(vec![8, 16])
            .constraint(Constraint::SpectralNorm),
    );
    let mut model = config.build(&mut Rng::seeded(0)).unwrap();
    train(&mut model, &data, 40);
    assert!(miss(&model) < 0.12, "{}", miss(&model));
    let swapped = Vec::from_iter(classes.iter().map(|class| 1 - class));
    let mut other = config.build(&mut Rng::seeded(0)).unwrap();
    train(&mut other, &with_few_labels(&images, &swapped), 40);
    assert!(miss(&other) > 0.25, "{}", miss(&other));
    laws::reproducible(|| config.build(&mut Rng::seeded(0)), &data, 1).unwrap();
}

#[test]
fn the_conditional_mmd_weighs_each_condition_alike_however_common_it_is() {
    let column = |values: &[f64]| Var::<f64>::from_fn([values.len(), 1], |row| values[row]);
    // Far apart under the kernel, so that the two conditions have nothing in common: 40 rows of one, and 2 of the other.
    let conditions = column(&[&[0.0; 40][..], &[1.0; 2]].concat());
    let zeros = column(&[0.0; 42]);
    let missed = [&conditions, &(1.0 - &conditions)]
        .map(|y| conditional_mmd(&conditions, [&zeros, y], Mmd::new(1.0).terms(1), 1e-3).item());
    laws::agree("each condition's own MMD²", &missed, &[2.0 - 2.0 * (-1_f64).exp(); 2], 2e-3)
        .unwrap();
}

#[test]
fn conditional_moments_give_rows_from_labels_and_labels_from_rows() {
    let (rows, classes) = (two_modes(1000), Vec::from_iter((0..1000).map(|row| row % 2)));
    let (data, config) = (
        Labelled::new(&rows, classes.clone()).unwrap(),
        CgmmnConfig::new(2, Support::Real, 2).latents(2).hidden(vec![16]),
    );
    let mut model = config.build(&mut Rng::seeded(0)).unwrap();
    train(&mut model, &data, 50);
    let errors = model.sample_classes(&classes, &mut Rng::seeded(0)).unwrap() - &rows;
    assert!(
        model.predict(&rows).unwrap() == classes && errors.pow2().mean().unwrap() < 0.15,
        "{errors:.2}"
    );
    laws::reproducible(|| config.build(&mut Rng::seeded(0)), &data, 1).unwrap();
}

#[test]
fn a_gsn_s_label_is_a_target_at_every_step_and_never_an_input() {
    let config = GsnConfig::new(2, Support::Real).hidden(vec![16, 8]).classes(2).walkback(3);
    let loss = |config: &GsnConfig, label: Option<usize>| {
        let context = &mut Context::at(0, 0..1);
        context.set_labels(|_| label);
        random(config).walkback_loss(&Var::full([1, 2], 0.3), context).item()
    };
    let silent = config.clone().alpha(0.0);
    assert_eq!([loss(&silent, Some(0)), loss(&silent, Some(1))], [loss(&config, None); 2]);
    // The mean of several steps' log-probabilities no longer sums to 1 over the classes, as one step's does.
    let total = |config: GsnConfig| {
        [0, 1]
            .map(|class| (loss(&config, None) - loss(&config, Some(class))).exp())
            .iter()
            .sum::<f64>()
    };
    let [one, three] = [1, 3].map(|steps| total(config.clone().alpha(1.0).walkback(steps)));
    assert!((one - 1.0).abs() < 1e-9 && three < 0.99, "{one} and {three}");

    let (rows, classes) = (two_modes(1000), Vec::from_iter((0..1000).map(|row| row % 2)));
    let (data, mut model) = (
        Labelled::new(&rows, classes.clone()).unwrap(),
        config.build(&mut Rng::seeded(0)).unwrap(),
    );
    train(&mut model, &data, 10);
    assert_eq!(model.predict(&rows).unwrap(), classes);
    laws::reproducible(|| config.build(&mut Rng::seeded(0)), &data, 1).unwrap();
}
