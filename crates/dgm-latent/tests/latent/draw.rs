//! DRAW and convolutional DRAW.

use dgm_core::{Context, Var, laws};
use dgm_latent::prelude::*;
use dgm_latent::{ConvDrawConfig, DrawConfig, Drawing};

use crate::{assert_is_a_distribution, distance_from_squares, random, squares, train};

const LINE: ImageShape = ImageShape { height: 1, width: 3, channels: 1 };

fn assert_keeps_the_laws<C: Config<Model<f64> = Drawing<f64, C>>>(config: C, scale: f64) {
    let (build, rows) = (|| random(config.clone(), scale), laws::all_rows(3, 2));
    assert_is_a_distribution(&build());
    laws::sharding(|| Ok(build()), &rows).unwrap();
    laws::parameter_gradients(&mut build(), |model| {
        let (reconstruction, kl) =
            model.reconstruction_and_kl(&Var::from(&rows), &mut Context::at(0, 0..8));
        reconstruction + kl
    })
    .unwrap();
}

#[test]
fn each_sums_to_one_samples_as_it_scores_and_has_the_gradient_of_its_bound() {
    for window in [0, 2] {
        assert_keeps_the_laws(
            DrawConfig::new(LINE, Support::BINARY).glimpses(2).latents(1).units(2).window(window),
            0.3,
        );
    }
    // Its posterior sums more weights, and importance sampling needs it near the truth.
    assert_keeps_the_laws(
        ConvDrawConfig::new(LINE, Support::BINARY).glimpses(2).latents(1).units(1),
        0.15,
    );
}

#[test]
fn the_encoder_reads_what_the_canvas_still_lacks() {
    // Only through the error image can the blank canvas reach the first code.
    let mut model =
        random(DrawConfig::new(LINE, Support::BINARY).glimpses(1).units(3).window(2), 0.5);
    let (rows, mut weights) = (laws::all_rows(3, 2), model.weights());
    let before = model.encode(&rows).unwrap();
    *weights.get_mut("canvas").unwrap() = Var::full([3], 3.0);
    model.set_weights(&weights).unwrap();
    assert!((model.encode(&rows).unwrap() - before).abs().mean().unwrap() > 1e-3);
}

/// A model that has learned [`squares`] to within `most` nats. The truth is 3.58, and independent pixels give 24.
fn trained<C: Config<Model<f32> = Drawing<f32, C>>>(config: C, most: f64) -> Drawing<f32, C> {
    laws::reproducible(|| config.build(&mut Rng::seeded(0)), &squares(150), 2).unwrap();
    let mut model = config.build(&mut Rng::seeded(0)).unwrap();
    train(&mut model, &squares(720), 0.015, 50);
    let nll = model.estimate(&squares(36), Effort::samples(64)).unwrap().nll();
    assert!(nll > 3.5 && nll < most, "{nll}");
    model
}

#[test]
fn draw_learns_to_draw_a_square_step_by_step() {
    let config = DrawConfig::new(ImageShape::square(64).unwrap(), Support::BINARY);
    let canvases = trained(config.glimpses(3).latents(2).units(24).window(3), 9.0)
        .canvases(&mut Context::at(0, 0..200));
    let distances =
        Vec::from_iter(canvases.iter().map(|canvas| distance_from_squares(&canvas.to_matrix())));
    assert!(distances[2] < 0.5 * distances[0], "{distances:?}");
}

#[test]
fn convolutional_draw_learns_a_prior_for_each_step() {
    let config = ConvDrawConfig::new(ImageShape::square(64).unwrap(), Support::BINARY);
    let mut model = trained(config.glimpses(3).latents(1).units(8), 14.0);
    let (rows, mut weights) = (squares(36), model.weights());
    let learned = model.estimate(&rows, Effort::samples(64)).unwrap().nll();
    let of_prior = weights.get_mut("prior.weight").unwrap();
    *of_prior = Var::zeros(of_prior.shape());
    model.set_weights(&weights).unwrap();
    assert!(model.estimate(&rows, Effort::samples(64)).unwrap().nll() > learned + 0.5);
}
