//! Image to image.

use dgm_adversarial::prelude::*;
use dgm_adversarial::{
    Constraint, CycleGanConfig, DrGanConfig, GanLoss, Pix2PixConfig, SrGanConfig, resized,
};
use dgm_core::ndarray::{Array2, Array3, Axis};
use dgm_core::{Context, Pose, Var, laws};

use crate::{SQUARE, bars, random, train, uniform};

fn translated(model: &impl Translate<f32>, images: &Array2<f32>) -> Array2<f32> {
    let context = &mut Context::at(0, 0..images.nrows());
    model.translate_batch(&SQUARE.unflatten(&Var::from(images)), context).flatten_rows().to_matrix()
}

#[test]
fn each_patch_has_a_logit_that_sees_both_images_there_and_nowhere_else() {
    let shape = ImageShape::square(256).unwrap();
    let model = random(&Pix2PixConfig::new(shape, 1).critic_channels(vec![2]));
    let [source, target] =
        [0, 1].map(|seed| laws::normal::<f64>([1, 16, 16, 1], &mut Rng::seeded(seed)).traced());
    let logits = model.critic_score(&source, &target, &mut Context::at(0, 0..1));
    for slopes in logits.slice(1, 0..1).gradients(&[&source, &target]) {
        let seen = Vec::from_iter((0..256).filter(|&pixel| slopes.values()[pixel] != 0.0));
        assert_eq!(seen, Vec::from_iter((0..256).filter(|pixel| pixel / 16 < 5 && pixel % 16 < 5)));
    }
    assert_eq!(logits.columns(), 64);
}

#[test]
fn pairs_teach_a_change_that_the_two_domains_alone_do_not_show() {
    let sources = uniform(320, 64).mapv(|shade| shade as f32);
    let (targets, config) = (
        1.0 - &sources,
        Pix2PixConfig::new(SQUARE, 1).channels(vec![2, 2]).critic_channels(vec![2]),
    );
    let (data, mut model) =
        (Given::new(&targets, &sources).unwrap(), config.build(&mut Rng::seeded(0)).unwrap());
    train(&mut model, &data, 20);
    let error = (translated(&model, &sources) - &targets).abs().mean().unwrap();
    assert!(error < 0.02, "{error}");
    laws::reproducible(|| config.build(&mut Rng::seeded(0)), &data, 1).unwrap();
}

#[test]
fn tiles_give_what_one_pass_gives() {
    fn check(model: &impl Translate<f64>) {
        let image = Array3::from_shape_fn((201, 395, 1), |(y, x, _)| ((y * y + 7 * x) % 256) as u8);
        let whole = model.translate_batch(
            &Var::from(&image.mapv(|byte| f64::from(byte) / 255.0).insert_axis(Axis(0))),
            &mut Context::at(0, 0..1),
        );
        let tiled =
            Vec::from_iter(model.translate(image.view(), [255, 200]).unwrap().mapv(f64::from));
        assert!(
            tiled.len() == whole.values().len()
                && tiled
                    .iter()
                    .zip(whole.values())
                    .all(|(tiled, whole)| (tiled - 200.0 * whole).abs() <= 1.0)
        );
        assert!(
            tiled.iter().filter(|byte| (10.0..190.0).contains(*byte)).count() > tiled.len() / 5
        );
    }
    // Larger weights would leave most pixels black or white, where any two results agree.
    fn faint<C: Config>(config: &C) -> C::Model<f64> {
        let mut model = random(config);
        model.parameters_mut().into_iter().for_each(|weight| *weight = &*weight * 0.4);
        model
    }
    check(&faint(&Pix2PixConfig::new(SQUARE, 1).channels(vec![2, 2]).blocks(0)));
    check(&faint(&SrGanConfig::new(SQUARE).factor(2).channels(2).blocks(1).growth(1)));
}

#[test]
fn the_cycles_keep_each_image_s_content_with_no_pairs() {
    // Bright specks on a dark ground, and other, dark ones on a bright ground.
    let specks = uniform(320, 64).mapv(|u| 0.1 + 0.8 * f32::from(u < 0.2));
    let (first, others) = specks.view().split_at(Axis(0), 128);
    let (sources, targets) = (first.to_owned(), 1.0 - &others);
    let config =
        CycleGanConfig::new(SQUARE, 1).channels(vec![4]).blocks(0).critic_channels(vec![8]);
    let (data, mut model) =
        (Given::unpaired(&targets, &sources).unwrap(), config.build(&mut Rng::seeded(0)).unwrap());
    train(&mut model, &data, 100);
    let mut backwards = config.clone().reverse(true).build(&mut Rng::seeded(0)).unwrap();
    backwards.set_weights(&model.weights()).unwrap();
    let errors = [(&model, &sources), (&backwards, &(1.0 - &sources))]
        .map(|(model, images)| (translated(model, images) + images - 1.0).abs().mean().unwrap());
    assert!(errors.iter().all(|&error| error < 0.05), "{errors:?}");
    laws::reproducible(
        || config.clone().pool(5).identity(1.0).build(&mut Rng::seeded(0)),
        &data,
        1,
    )
    .unwrap();
}

#[test]
fn squared_error_comes_first_and_beats_bicubic_interpolation() {
    let steps =
        Array2::from_shape_fn((320, 64), |(row, pixel)| 0.2 + 0.6 * f32::from(pixel % 8 > row % 7));
    for growth in [0, 4] {
        let config = SrGanConfig::new(SQUARE)
            .factor(2)
            .channels(8)
            .blocks(1)
            .growth(growth)
            .critic_channels(vec![2]);
        let mut model = config.clone().pretrain(60).build(&mut Rng::seeded(0)).unwrap();
        let critic = model.weights()["critic.1.weight"].clone();
        train(&mut model, &steps, 0);
        let sharp = SQUARE.unflatten(&Var::from(&steps));
        let small = resized(&sharp, [4, 4]);
        let [own, bicubic] =
            [model.translate_batch(&small, &mut Context::at(0, 0..320)), resized(&small, [8, 8])]
                .map(|images| (images - &sharp).square().mean().item());
        assert!(
            own < 0.3 * bicubic && model.weights()["critic.1.weight"].values() == critic.values(),
            "{own} against {bicubic}"
        );
        train(&mut model, &steps, 1);
        assert_ne!(model.weights()["critic.1.weight"].values(), critic.values());
        laws::reproducible(
            || config.clone().pretrain(1).loss(GanLoss::Relativistic).build(&mut Rng::seeded(0)),
            &steps,
            1,
        )
        .unwrap();
    }
}

#[test]
fn the_relativistic_loss_compares_each_logit_with_the_mean_of_the_other_side() {
    let [real, fake] = [[3.0, 1.0], [0.0, -2.0]]
        .map(|logits| Var::<f64>::from_fn([2, 1], |row| logits[row] + 50.0));
    let softplus = |x: f64| x.exp().ln_1p();
    let found = [
        GanLoss::Relativistic.of_critic(&real, &fake),
        GanLoss::Relativistic.of_generator(|| real.clone(), &fake),
    ]
    .map(|loss| loss.item());
    laws::agree(
        "losses",
        &found,
        &[softplus(-4.0) + softplus(-2.0), softplus(4.0) + softplus(2.0)],
        1e-9,
    )
    .unwrap();
}

#[test]
fn an_image_keeps_its_identity_and_takes_the_pose_that_is_asked_for() {
    let (images, classes) = bars(640);
    let data = Labelled::new(&images, classes).unwrap();
    let config = DrGanConfig::new(SQUARE, 2)
        .poses(3)
        .turn(90.0)
        .features(4)
        .latents(1)
        .channels(vec![8, 16])
        .critic_channels(vec![8, 16])
        .constraint(Constraint::SpectralNorm);
    let mut model = config.build(&mut Rng::seeded(0)).unwrap();
    train(&mut model, &data, 60);
    let posed =
        |pose| Pose::apply(&[config.posture(pose); 640], &Var::from(&images), SQUARE).to_matrix();
    for pose in 0..3 {
        let mut turner = config.clone().pose(pose).build(&mut Rng::seeded(0)).unwrap();
        turner.set_weights(&model.weights()).unwrap();
        let error = (translated(&turner, &posed(0)) - posed(pose)).abs().mean().unwrap();
        assert!(error < 0.12, "pose {pose}: {error}");
    }
    laws::reproducible(|| config.build(&mut Rng::seeded(0)), &data, 1).unwrap();
}
