//! The VAEs of images that have no likelihood: multi-stage, VAE-GAN, DC-IGN and VQ-VAE-2.

use dgm_core::ndarray::{Array1, Array2};
use dgm_core::nn::{Dense, Sequential};
use dgm_core::{Context, Init, Pose, Var, laws};
use dgm_latent::prelude::*;
use dgm_latent::{DcIgnConfig, MultiStageVaeConfig, VaeGanConfig, VqVae2Config};

use crate::{distance_from_squares, random, squares, train};

const SHAPE: ImageShape = ImageShape { height: 8, width: 8, channels: 1 };

#[test]
fn the_coarse_image_is_the_mean_and_the_refined_one_the_median() {
    // A quarter of the pixels are bright, at random, and the losses are too light to pay for a code.
    let rows = Context::<f32>::at(0, 0..1000)
        .bernoulli(&Var::full([64], 0.25))
        .affine(0.6, 0.2)
        .to_matrix();
    let config = MultiStageVaeConfig::new(SHAPE, Support::Unit)
        .latents(1)
        .hidden(vec![4])
        .refiner(4)
        .blocks(1);
    let mut model = config.clone().coarse(0.5).fine(0.02).build(&mut Rng::seeded(0)).unwrap();
    train(&mut model, &rows, 0.01, 25);
    let context = &mut Context::at(0, 0..50);
    let [coarse, refined] =
        model.stages(&context.normal(1), context).map(|images| images.mean().item());
    assert!((coarse - 0.35).abs() < 0.02 && (refined - 0.2).abs() < 0.02, "{coarse} and {refined}");
    laws::persistence(&model).unwrap();
    laws::sharding(|| Ok(random(config.clone(), 0.2)), &squares(6).mapv(f64::from)).unwrap();
    laws::reproducible(|| config.build(&mut Rng::seeded(0)), &squares(150), 2).unwrap();
}

#[test]
fn reconstructions_are_judged_only_by_the_discriminators_features_and_the_encoder_plays_no_game() {
    let config = VaeGanConfig::new(3, Support::Real).latents(2).hidden(vec![4]);
    let gradients = |config: VaeGanConfig| {
        let init = &mut Init::new(&mut Rng::seeded(0));
        let mut blind_to_the_last = Dense::new(3, 2, Activation::Identity, init).unwrap();
        blind_to_the_last.weight.0 = Var::identity(3).slice(1, 0..2);
        let head = Sequential::new().add(Dense::new(2, 1, Activation::Identity, init).unwrap());
        let mut model = random(config, 0.5).with_discriminator(blind_to_the_last, head);
        model.parameters_mut().into_iter().for_each(|array| *array = array.traced());
        let loss = model.autoencoder_loss(
            &laws::normal([5, 3], &mut Rng::seeded(1)),
            &mut Context::at(0, 0..5),
        );
        // The encoder's first weights, and the decoder's last bias.
        loss.value().gradients(&[0, 7].map(|place| model.parameters()[place]))
    };
    let [plain, adversarial] =
        [0.0, 30.0].map(|weight| gradients(config.clone().adversarial(weight)));
    assert!(plain[1].values()[0] != 0.0 && plain[1].values()[2] == 0.0, "{:?}", plain[1]);
    assert_eq!(plain[0].values(), adversarial[0].values());
    assert_ne!(plain[1].values(), adversarial[1].values());
}

#[test]
fn a_vae_gan_learns_squares() {
    let config = VaeGanConfig::new(SHAPE, Support::Unit).latents(4).hidden(vec![48, 48]);
    let mut model = config.build(&mut Rng::seeded(0)).unwrap();
    train(&mut model, &squares(720), 4e-3, 100);
    // The mean image is at a distance of 6.
    let distance = distance_from_squares(&model.sample(200, &mut Rng::seeded(0)).unwrap());
    assert!(distance < 2.5, "{distance}");
    laws::persistence(&model).unwrap();
    laws::sharding(|| Ok(random(config.clone(), 0.2)), &squares(6).mapv(f64::from)).unwrap();
    laws::reproducible(
        || config.clone().channels(vec![2]).build(&mut Rng::seeded(0)),
        &squares(150),
        2,
    )
    .unwrap();
}

#[test]
fn a_pose_turns_shifts_and_scales() {
    let (shape, image) =
        (ImageShape::square(9).unwrap(), Var::<f64>::from_fn([1, 9], |pixel| pixel as f64));
    let cases = [
        (Pose { turn: 90.0, ..Pose::default() }, [6.0, 3.0, 0.0, 7.0, 4.0, 1.0, 8.0, 5.0, 2.0]),
        (
            Pose { shift: [1.0 / 3.0, 0.0], ..Pose::default() },
            [0.0, 0.0, 1.0, 3.0, 3.0, 4.0, 6.0, 6.0, 7.0],
        ),
        (
            Pose { log_scale: 2_f64.ln(), ..Pose::default() },
            [2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 5.5, 6.0],
        ),
    ];
    for (pose, expected) in cases {
        laws::agree("pixels", Pose::apply(&[pose], &image, shape).values(), &expected, 1e-12)
            .unwrap();
    }
}

#[test]
fn each_named_latent_follows_its_own_factor_alone() {
    let shape = ImageShape::square(144).unwrap();
    let bars = Array2::from_shape_fn((640, 144), |(_, pixel)| {
        f32::from((3..9).contains(&(pixel / 12)) && (5..7).contains(&(pixel % 12)))
    });
    let config = DcIgnConfig::new(shape).latents(1).hidden(vec![64, 32]);
    let mut model = config.build(&mut Rng::seeded(0)).unwrap();
    train(&mut model, &bars, 4e-3, 300);
    let factors = Context::<f64>::at(0, 0..640).uniform(4).affine(2.0, -1.0).to_matrix();
    let pose = |f: ndarray::ArrayView1<f64>| Pose {
        turn: 45.0 * f[0],
        shift: [0.12 * f[1], 0.12 * f[2]],
        log_scale: 0.25 * f[3],
    };
    let posed =
        Pose::apply(&Vec::from_iter(factors.outer_iter().map(pose)), &Var::from(&bars), shape);
    let codes = model.encode(&posed.to_matrix()).unwrap().mapv(f64::from);
    let standard = |values: ndarray::ArrayView1<f64>| -> Array1<f64> {
        (&values - values.mean().unwrap()) / values.std(0.0)
    };
    let correlations = Array2::from_shape_fn((4, 4), |(latent, factor)| {
        (standard(codes.column(latent)).dot(&standard(factors.column(factor))) / 640.0).abs()
    });
    assert!(
        correlations.indexed_iter().all(|((i, j), &r)| if i == j { r > 0.9 } else { r < 0.2 }),
        "{correlations:.2}"
    );
    laws::persistence(&model).unwrap();
    laws::reproducible(|| config.build(&mut Rng::seeded(0)), &bars, 1).unwrap();
}

#[test]
fn the_lower_map_is_drawn_given_the_upper_and_both_are_decoded() {
    let line = ImageShape { height: 1, width: 4, channels: 1 };
    let model = random(
        VqVae2Config::new(line, Support::Real).codes(3).dimensions(2).channels(vec![3]),
        0.8,
    );
    // One upper code and two lower ones.
    let codes = laws::all_rows(3, 3);
    let [upper, lower] = model.log_priors(&Var::from(&codes), &mut Context::at(0, 0..27));
    let (joint, rows) = ((upper + &lower).exp(), model.decode(&codes).unwrap());
    approx::assert_abs_diff_eq!(joint.sum().item(), 1.0, epsilon = 1e-9);
    assert!(
        (lower.values()[0] - lower.values()[9]).abs() > 0.01
            && rows.row(0) != rows.row(9)
            && rows.row(0) != rows.row(1)
    );
    let mean =
        model.sample(20_000, &mut Rng::seeded(0)).unwrap().mean_axis(ndarray::Axis(0)).unwrap();
    laws::agree(
        "mean sample",
        mean.as_slice().unwrap(),
        joint.matmul(&Var::from(&rows)).values(),
        0.03,
    )
    .unwrap();
    laws::persistence(&model).unwrap();
}

#[test]
fn two_maps_of_codes_reconstruct_squares() {
    let config = VqVae2Config::new(SHAPE, Support::Unit).codes(12).dimensions(4).channels(vec![12]);
    let (mut model, rows) = (config.build(&mut Rng::seeded(0)).unwrap(), squares(720));
    train(&mut model, &rows, 5e-3, 30);
    let error =
        (model.decode(&model.encode(&rows).unwrap()).unwrap() - &rows).pow2().mean().unwrap();
    assert!(error < 0.01, "{error}");
    laws::reproducible(|| config.build(&mut Rng::seeded(0)), &squares(150), 2).unwrap();
}
