//! The multiscale PixelCNN, and a PixelCNN that is guided by an image.

use dgm_ar::prelude::*;
use dgm_ar::{MultiscalePixelCnnConfig, PixelCnnConfig};
use dgm_core::ndarray::Array2;
use dgm_core::{Var, laws};

fn random<C: Config>(config: &C) -> C::Model<f64> {
    let rng = &mut Rng::seeded(0);
    let mut model = config.build_as(rng).unwrap();
    laws::randomise(&mut model, 0.3, rng);
    model
}

fn small(shape: &str, levels: usize) -> MultiscalePixelCnnConfig {
    MultiscalePixelCnnConfig::new(shape.parse::<ImageShape>().unwrap(), Support::Levels(levels))
        .channels(3)
        .layers(1)
        .head(vec![3])
}

#[test]
fn it_is_a_distribution_over_images_of_any_shape() {
    for (shape, levels) in [("1x1x1", 5), ("3x3x1", 2), ("5x1x1", 2), ("2x3x1", 3), ("1x2x3", 3)] {
        let model = random(&small(shape, levels));
        laws::distribution(&model, &mut Rng::seeded(0))
            .unwrap_or_else(|fault| panic!("{shape}: {fault}"));
        laws::persistence(&model).unwrap();
    }
    laws::sharding(|| Ok(random(&small("2x2x1", 2))), &laws::all_rows(4, 2)).unwrap();
}

#[test]
fn the_pixels_of_a_group_are_independent_given_the_groups_before() {
    let model = random(&small("4x4x1", 2));
    // Zero if the two pixels are independent, where all the others are 0.
    let interaction = |first: usize, second: usize| {
        let rows = Array2::from_shape_fn((4, 16), |(row, pixel)| {
            f64::from(pixel == first && row & 1 > 0 || pixel == second && row & 2 > 0)
        });
        model.log_prob(&rows).unwrap().dot(&ndarray::array![1.0, -1.0, -1.0, 1.0]).abs()
    };
    assert!(interaction(5, 7) < 1e-12 && interaction(5, 4) > 1e-4);
    assert_eq!([model.passes(), random(&small("32x20x1", 2)).passes()], [7, 16]);
}

#[test]
fn a_guided_pixelcnn_is_a_distribution_for_each_guide() {
    let config = PixelCnnConfig::new(ImageShape::square(4).unwrap(), Support::BINARY)
        .channels(3)
        .dilations(vec![1])
        .guided_by(2);
    let (model, rng) = (random(&config), &mut Rng::seeded(0));
    let [first, second] = [(); 2].map(|()| {
        let guide = (laws::normal::<f64>([1, 8], rng) * 3.0).to_matrix();
        let log_prob = |rows: &Array2<f64>| model.log_prob(&Given::new(rows, &guide)?);
        laws::normalised(model.domain(), log_prob).unwrap();
        laws::frequencies(
            model.domain(),
            log_prob,
            &model.sample_conditional(&guide, 5000, rng).unwrap(),
        )
        .unwrap();
        Var::from(&log_prob(&laws::all_rows(4, 2)).unwrap())
    });
    assert!((first - second).square().mean().item() > 1e-3);
}
