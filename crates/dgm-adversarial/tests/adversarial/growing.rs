//! The GANs that work from small images to large ones, and BigGAN.

use dgm_adversarial::prelude::*;
use dgm_adversarial::{
    Architecture, GanConfig, ProgressiveGanConfig, SinGanConfig, StackGanConfig, colour_penalty,
    resized,
};
use dgm_core::ndarray::{Array2, Axis};
use dgm_core::train::TrainState;
use dgm_core::{Context, Var, laws};

use crate::{IMAGE, SQUARE, bars, random, train, unconstrained, uniform};

#[test]
fn bicubic_resizing_keeps_a_ramp_and_averages_fine_detail() {
    let ramp = Var::<f64>::from_fn([1, 1, 12, 1], |x| x as f64);
    laws::agree(
        "enlarged",
        &resized(&ramp, [1, 24]).values()[4..8],
        &[1.75, 2.25, 2.75, 3.25],
        1e-12,
    )
    .unwrap();
    let stripes = Var::<f64>::from_fn([1, 24, 1, 1], |y| (y % 2) as f64);
    laws::agree("shrunk", &resized(&stripes, [6, 1]).values()[2..4], &[0.5, 0.5], 1e-12).unwrap();
}

fn progressive() -> ProgressiveGanConfig {
    ProgressiveGanConfig::new(IMAGE).latents(3).channels(vec![2, 3, 2]).fade(7)
}

#[test]
fn a_new_size_fades_in_from_the_last_in_both_networks_and_in_the_real_images() {
    let (mut model, x) = (random(&progressive()), Var::from(&uniform(4, IMAGE.cells())));
    let mut at = |growth| {
        model.set_growth(growth);
        let score = model.critic_score(&model.as_seen(&x), &mut Context::at(0, 0..4));
        [Var::from(&model.sample(4, &mut Rng::seeded(0)).unwrap()), score, model.as_seen(&x)]
    };
    let [small, begun, half, full] = [1.0, 1.0 + 1e-9, 1.5, 2.0].map(&mut at);
    laws::agree("samples as a fade begins", begun[0].values(), small[0].values(), 1e-7).unwrap();
    for part in [0, 2] {
        laws::agree(
            "half way",
            half[part].values(),
            ((&begun[part] + &full[part]) * 0.5).values(),
            1e-7,
        )
        .unwrap();
    }
    assert!((&full[0] - &small[0]).square().mean().item() > 1e-4 && small[2].columns() == 12);
    laws::agree("the full size", full[2].values(), x.affine(2.0, -1.0).values(), 1e-12).unwrap();

    // Even sides, so that halving a doubled image gives it back.
    let mut model = random(&ProgressiveGanConfig::new(SQUARE).latents(3).channels(vec![2, 3]));
    let x = Var::from(&uniform(4, 64));
    let [before, after] = [0.0, 1e-9].map(|growth| {
        model.set_growth(growth);
        model.critic_score(&model.as_seen(&x), &mut Context::at(0, 0..4))
    });
    laws::agree("logits as a fade begins", after.values(), before.values(), 1e-7).unwrap();
}

#[test]
fn a_progressive_gan_has_weights_of_unit_variance_and_normalised_features() {
    let mut model = ProgressiveGanConfig::new(SQUARE).build_as::<f64>(&mut Rng::seeded(0)).unwrap();
    for weight in model
        .parameters()
        .into_iter()
        .filter(|weight| weight.shape().size() > 1000 && weight.shape().len() > 1)
    {
        assert!((weight.square().mean().item() - 1.0).abs() < 0.1);
    }
    let (before, mut weights) = (model.sample(3, &mut Rng::seeded(0)).unwrap(), model.weights());
    weights.entry("generator.stem.weight".into()).and_modify(|weight| *weight = &*weight * 50.0);
    model.set_weights(&weights).unwrap();
    approx::assert_abs_diff_eq!(
        model.sample(3, &mut Rng::seeded(0)).unwrap(),
        before,
        epsilon = 1e-6
    );
}

#[test]
fn growth_resumes_in_mid_fade() {
    let rows = uniform(300, IMAGE.cells());
    laws::reproducible(|| progressive().build_as(&mut Rng::seeded(0)), &rows, 2).unwrap();
    let mut model = random(&progressive().penalty(1.0));
    Trainer::new().epochs(1).fit(&mut model, &rows, &mut Rng::seeded(0)).unwrap();
    laws::persistence(&model).unwrap();
}

fn big() -> GanConfig {
    let config = GanConfig::new(Layout::images(IMAGE).given(3), Support::Unit)
        .channels(vec![2, 4])
        .critic_hidden(Vec::new());
    unconstrained(config).latents(6).batch_norm(true).embedding(2).critic_steps(1)
}

#[test]
fn each_batch_norm_reads_the_shared_embedding_and_its_own_chunk_of_the_noise() {
    let (codes, classes) = (uniform(3, 6), Array2::eye(3));
    // The inputs that change the image, once the stem and the norms of `silenced` blocks are blind.
    let heard = |config: GanConfig, silenced: &[usize]| {
        let mut model = random(&config);
        let mut weights = model.weights();
        for name in Vec::from_iter(weights.keys().cloned()) {
            let is_norm = weights[&name].rows() == 4
                && silenced
                    .iter()
                    .any(|block| name == format!("generator.blocks.{block}.0.weight"));
            if is_norm || name == "generator.stem.0.weight" {
                weights.entry(name).and_modify(|weight| *weight = &*weight * 0.0);
            }
        }
        model.set_weights(&weights).unwrap();
        let ([z, c], context) =
            ([&codes, &classes].map(|input| Var::from(input).traced()), &mut Context::at(0, 0..3));
        context.set_condition(Some(c.clone()));
        let slopes = Var::concat_all(model.decode_batch(&z, context).sum().gradients(&[&z, &c]), 1);
        String::from_iter(
            slopes
                .square()
                .sum_axis(0)
                .values()
                .iter()
                .map(|&slope| if slope > 0.0 { '1' } else { '0' }),
        )
    };
    assert_eq!(
        [&[0][..], &[1], &[0, 1]].map(|blocks| heard(big(), blocks)),
        ["001100111", "110000111", "000000000"]
    );
    assert_eq!(heard(big().deep(true), &[]), "111111111");
    let (rows, classes) = (uniform(150, IMAGE.cells()), uniform(150, 3));
    for config in [big().deep(true), big().architecture(Architecture::Resnet)] {
        laws::reproducible(
            || config.build_as(&mut Rng::seeded(0)),
            &Given::new(&rows, &classes).unwrap(),
            2,
        )
        .unwrap();
    }
}

#[test]
fn truncation_draws_again_and_does_not_clamp() {
    let config = GanConfig::new(1, Support::Real).latents(1).truncation(1.0);
    let gan = dgm_adversarial::Gan::<f64>::from_parts(
        &config,
        Activation::Identity,
        Activation::Identity,
    )
    .unwrap();
    let noise = gan.sample(20_000, &mut Rng::seeded(0)).unwrap();
    // A normal within ±1 has a variance of 0.291, and one that is clamped there 0.516.
    assert!(noise.abs().iter().all(|&size| size <= 1.0) && (noise.var(0.0) - 0.291).abs() < 0.01);
}

#[test]
fn the_colour_penalty_compares_means_and_covariances() {
    let image = |pixels: &[f64]| Var::<f64>::from_fn([1, 1, pixels.len() / 2, 2], |i| pixels[i]);
    let (together, opposed) =
        (image(&[1.0, 1.0, -1.0, -1.0]), image(&[2.0, -1.0, 0.0, 1.0, 2.0, -1.0, 0.0, 1.0]));
    laws::agree("penalty", colour_penalty(&together, &opposed).values(), &[1.0 + 5.0 * 8.0], 1e-12)
        .unwrap();
}

#[test]
fn a_stack_follows_its_condition_and_takes_a_real_image_with_another_for_a_fake() {
    let (images, classes) = bars(640);
    let conditions = Array2::eye(2).select(Axis(0), &classes);
    let data = Given::new(&images, &conditions).unwrap();
    for tree in [false, true] {
        let config = StackGanConfig::new(Layout::images(SQUARE).given(2))
            .tree(tree)
            .latents(2)
            .embedding(2)
            .channels(vec![4, 8])
            .critic_channels(vec![4, 8]);
        let mut model = config.clone().pretrain(15).build(&mut Rng::seeded(0)).unwrap();
        train(&mut model, &data, 25);
        let samples = model.sample_given(conditions.view(), &mut Rng::seeded(0)).unwrap();
        let error = (samples - &images).abs().mean().unwrap();
        let [right, wrong] = [conditions.clone(), 1.0 - &conditions].map(|conditions| {
            let context = &mut Context::at(0, 0..640);
            context.set_condition(Some(Var::from(&conditions)));
            model.matching_score(&Var::from(&images), context).mean().item()
        });
        assert!(error < 0.12 && right > wrong + 2.0, "{error}; {right} against {wrong}");
        laws::reproducible(|| config.clone().pretrain(1).build(&mut Rng::seeded(0)), &data, 1)
            .unwrap();
    }
}

#[test]
fn only_a_tree_trains_both_sizes_at_once() {
    let moved = |tree| {
        let mut model =
            random(&StackGanConfig::new(Layout::images(IMAGE)).tree(tree).channels(vec![2, 2]));
        let (before, mut state) = (model.weights(), TrainState::new(model.train_settings(), 0));
        state.step(&mut model, &uniform(4, IMAGE.cells()), &[0, 1, 2, 3], 1.0).unwrap();
        ["stages.0.colours.0.weight", "stages.1.colours.0.weight"]
            .map(|name| model.weights()[name].values() != before[name].values())
    };
    assert_eq!([moved(false), moved(true)], [[true, false], [true, true]]);
}

#[test]
fn scales_are_learned_in_turn_and_frozen_and_each_reconstruction_sets_the_next_noise() {
    let shape = ImageShape::square(144).unwrap();
    let image =
        Array2::from_shape_fn((1, 144), |(_, pixel)| 0.5 + 0.3 * ((pixel % 12) as f32).sin());
    let config = SinGanConfig::new(shape)
        .scales(2)
        .coarsest(8)
        .channels(vec![8, 8])
        .pretrain(400)
        .reconstruction(100.0)
        .noise(0.5);
    let trained = |config: &SinGanConfig, steps| {
        let mut model = config.build(&mut Rng::seeded(0)).unwrap();
        let settings = model.train_settings().learning_rate(3e-3).average(0.0);
        Trainer::new()
            .settings(settings)
            .epochs(steps)
            .fit(&mut model, &image, &mut Rng::seeded(0))
            .unwrap();
        model
    };
    let error = |model: &dgm_adversarial::SinGan| {
        (model.reconstruction().flatten_rows() - Var::from(&image)).square().mean().item().sqrt()
    };
    let (coarse, fine) = (trained(&config, 0), trained(&config, 300));
    assert_eq!(
        coarse.weights()["generators.0.0.weight"].values(),
        fine.weights()["generators.0.0.weight"].values()
    );
    // Networks see images on twice the scale.
    approx::assert_relative_eq!(
        f64::from(fine.deviations()[1]),
        0.5 * 2.0 * error(&coarse),
        max_relative = 0.02
    );
    assert!(error(&fine) < error(&coarse).min(0.08), "{} after {}", error(&fine), error(&coarse));
    let wide = fine.draw_sized([12, 40], &mut Context::at(0, 0..2));
    assert!(
        wide.shape()[..] == [2, 12, 40, 1]
            && (wide.slice(0, 0..1) - wide.slice(0, 1..2)).square().mean().item() > 0.005
    );
    laws::persistence(&fine).unwrap();
    laws::reproducible(
        || config.clone().scales(3).pretrain(7).build(&mut Rng::seeded(0)),
        &image,
        7,
    )
    .unwrap();
}
