//! The VQ-VAE.

use dgm_core::laws;
use dgm_core::ndarray::{Array2, array};
use dgm_latent::prelude::*;
use dgm_latent::{CodePrior, Codebook, VqVaeConfig};

use crate::train;

/// Sixteen tight clusters on a grid.
fn clusters(rows: usize) -> Array2<f32> {
    let centres =
        Array2::from_shape_fn((rows, 2), |(row, axis)| [row % 4, row / 4 % 4][axis] as f32 - 1.5);
    centres + laws::normal::<f32>([rows, 2], &mut Rng::seeded(0)).to_matrix() * 0.03
}

#[test]
fn sixteen_codes_spread_over_sixteen_clusters() {
    for codebook in [Codebook::MovingAverage, Codebook::Gradient] {
        let (rows, rng) = (clusters(1600), &mut Rng::seeded(0));
        let mut model = VqVaeConfig::new(2, Support::Real)
            .codes(16)
            .hidden(vec![32])
            .codebook(codebook)
            .build(rng)
            .unwrap();
        let history = train(&mut model, &rows, 5e-3, 60);
        assert!(
            history.diagnosis.get("codebook use").unwrap() >= 14.0 / 16.0
                && history.diagnosis.warnings.is_empty(),
            "{codebook:?}"
        );
        let error =
            (model.decode(&model.encode(&rows).unwrap()).unwrap() - &rows).pow2().mean().unwrap();
        assert!(error < 0.08, "{codebook:?}: {error}");
        approx::assert_abs_diff_eq!(
            model.sample(2000, rng).unwrap().pow2().mean().unwrap(),
            1.25,
            epsilon = 0.2
        );
        assert!(model.decode(&array![[16.0]]).unwrap_err().to_string().contains("from 0 to 15"));
        laws::persistence(&model).unwrap();
    }
}

#[test]
fn a_codebook_that_has_collapsed_is_reported() {
    let mut model = VqVaeConfig::new(2, Support::Real)
        .codes(16)
        .hidden(vec![8])
        .build(&mut Rng::seeded(0))
        .unwrap();
    let history =
        train(&mut model, &Array2::from_shape_fn((400, 2), |(row, _)| (row % 2) as f32), 5e-3, 20);
    assert!(history.diagnosis.warnings[0].contains("codebook has collapsed"));
}

#[test]
fn an_image_gets_a_grid_of_codes_and_training_is_reproducible() {
    let config = VqVaeConfig::new(ImageShape { height: 5, width: 7, channels: 1 }, Support::Unit)
        .codes(5)
        .channels(vec![4]);
    let (rows, rng) =
        (dgm_core::Context::<f32>::at(0, 0..200).uniform(35).to_matrix(), &mut Rng::seeded(0));
    assert_eq!(config.build(rng).unwrap().encode(&rows).unwrap().ncols(), 3 * 4);
    laws::reproducible(|| config.build(&mut Rng::seeded(0)), &rows, 4).unwrap();
    assert!(
        config.prior(CodePrior::Pixelcnn).build(rng).err().unwrap().to_string().contains("dgm-ar")
    );
}
