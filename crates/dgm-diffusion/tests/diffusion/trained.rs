//! The networks, and what training makes of them.

use approx::assert_abs_diff_eq;
use dgm_diffusion::core::ndarray::{Array2, ArrayView1, Axis};
use dgm_diffusion::core::train::Optimiser;
use dgm_diffusion::core::{Context, Var, laws};
use dgm_diffusion::prelude::*;
use dgm_diffusion::*;

/// Two clusters on a diagonal, of shares ¼ and ¾, in units far from a standard normal's.
fn blobs(count: usize) -> Array2<f32> {
    let mut rows = laws::normal::<f32>([count, 2], &mut Rng::seeded(0)).to_matrix();
    rows.outer_iter_mut()
        .enumerate()
        .for_each(|(row, mut values)| values += if row % 4 == 0 { 16.0 } else { 24.0 });
    rows
}

/// The entropy of [`blobs`].
const BLOBS_NLL: f64 = 2.838 + 0.562;

fn small() -> FlowMatchingConfig {
    FlowMatchingConfig::new(2, Support::Real).channels(vec![32]).blocks(2)
}

fn trained<C: Config<Model<f32>: Trainable<f32>>>(config: C, steps: u64) -> C::Model<f32> {
    let mut model = config.build(&mut Rng::seeded(1)).unwrap();
    let settings = model.train_settings().steps(steps).batch(128);
    Trainer::new().settings(settings).fit(&mut model, &blobs(4000), &mut Rng::seeded(2)).unwrap();
    model
}

#[test]
fn a_trained_density_integrates_to_one_and_both_models_near_the_truth() {
    let (model, step) = (trained(small().path_steps(12), 1200), 0.4);
    let grid = Array2::from_shape_fn((3600, 2), |(cell, axis)| {
        8.0 + step * [cell / 60, cell % 60][axis] as f32
    });
    let densities = model.estimate(&grid, Effort::default()).unwrap().log_prob.exp();
    assert_abs_diff_eq!(densities.sum() * f64::from(step * step), 1.0, epsilon = 0.005);
    assert_abs_diff_eq!(
        model.estimate(&blobs(2000), Effort::default()).unwrap().nll(),
        BLOBS_NLL,
        epsilon = 0.08
    );

    let ddpm = trained(DdpmConfig::new(2, Support::Real).channels(vec![32]).blocks(2), 1200);
    assert_abs_diff_eq!(
        ddpm.estimate(&blobs(2000), Effort::default()).unwrap().nll(),
        BLOBS_NLL,
        epsilon = 0.15
    );
}

#[test]
fn symmetric_rows_are_learned_beyond_their_gaussian_by_either_optimiser() {
    // A ring of radius 1 and width 0.1, whose entropy is ln 2π + ln 0.1 + 1.419 = 0.95. Its Gaussian's is 2.15.
    let mut rows = laws::normal::<f32>([2000, 2], &mut Rng::seeded(0)).to_matrix();
    for mut row in rows.outer_iter_mut() {
        let (radius, angle) = (1.0 + 0.1 * row[0], 1000.0 * row[1]);
        (row[0], row[1]) = (radius * angle.cos(), radius * angle.sin());
    }
    for optimiser in [Optimiser::Adam, Optimiser::Muon] {
        let mut model = small().path_steps(12).build(&mut Rng::seeded(1)).unwrap();
        let settings = model.train_settings().optimiser(optimiser).batch(128);
        Trainer::new()
            .settings(settings)
            .epochs(100)
            .fit(&mut model, &rows, &mut Rng::seeded(2))
            .unwrap();
        let nll = model
            .estimate(&rows.slice_axis(Axis(0), (..300).into()), Effort::default())
            .unwrap()
            .nll();
        assert!(nll < 1.3, "{optimiser:?}: {nll}");
    }
}

/// The share of samples in the smaller blob, and the mean squared distance to the nearer centre, which should be 2.
fn figures(model: &dyn Sample<f32>) -> [f32; 2] {
    let samples = model.sample(2000, &mut Rng::seeded(3)).unwrap();
    let is_low = samples.sum_axis(Axis(1)).mapv(|sum| f32::from(sum < 40.0)).insert_axis(Axis(1));
    [is_low.mean().unwrap(), 2.0 * (samples - 24.0 + &is_low * 8.0).pow2().mean().unwrap()]
}

#[test]
fn after_reflow_one_step_does_what_it_could_not_before() {
    let [share, _] = figures(&trained(small().solver(Solver::Euler).sample_steps(1), 600));
    assert_eq!(share, 0.0);
    let model = trained(small().reflow(2000).pretrain(60).reflow_steps(1), 3000);
    let [share, distance] = figures(&model);
    assert!((share - 0.25).abs() < 0.05 && (distance - 2.0).abs() < 0.6, "{share} {distance}");
    assert!(model.impute(&Array2::from_elem((1, 2), f32::NAN)).is_err());
}

fn tiny_images() -> DdpmConfig {
    let shape = ImageShape { height: 5, width: 6, channels: 2 };
    DdpmConfig::new(shape, Support::Unit)
        .channels(vec![2, 3])
        .patch(2)
        .blocks(2)
        .autoguidance(0.2)
        .sample_steps(3)
}

#[test]
fn an_untrained_model_of_images_is_the_gaussian_of_each_frequency() {
    // Every image is one grey, plus faint white noise: one loud frequency, and 59 quiet ones.
    let rng = &mut Rng::seeded(0);
    let rows =
        (laws::normal::<f64>([4000, 60], rng) * 0.01 + laws::normal([4000, 1], rng) * 0.08 + 0.5)
            .to_matrix();
    let config = FlowMatchingConfig::new(tiny_images().layout, Support::Unit)
        .channels(vec![2])
        .blocks(1)
        .autoguidance(3.0);
    let mut model = config.build_as::<f64>(rng).unwrap();
    model.prepare(&rows, 0).unwrap();
    let entropy =
        60.0 * 1.418_94 + 59.0 * 0.01_f64.ln() + 0.5 * (60.0 * 0.08_f64.powi(2) + 1e-4).ln();
    // Every dimension is probed, so that only the rows are random.
    let few = rows.slice_axis(Axis(0), (..100).into());
    let exact = |row: ArrayView1<f64>| {
        let (mean, loud) = (row.mean().unwrap(), 60.0 * 0.08_f64.powi(2) + 1e-4);
        entropy + 30.0 * (row.var(0.0) / 1e-4 + (mean - 0.5).powi(2) / loud - 1.0)
    };
    let expected = few.map_axis(Axis(1), exact).mean().unwrap();
    assert_abs_diff_eq!(
        model.estimate(&few, Effort::samples(60)).unwrap().nll(),
        expected,
        epsilon = 0.15
    );
    // There is nothing for autoguidance to amplify.
    let samples = model.sample(2000, rng).unwrap();
    assert_abs_diff_eq!(samples.mean_axis(Axis(1)).unwrap().std(0.0), 0.08, epsilon = 0.004);
}

#[test]
fn a_unet_of_odd_images_passes_the_laws() {
    let rows = laws::normal::<f64>([12, 60], &mut Rng::seeded(0)).sigmoid().to_matrix();
    let build = || {
        let mut model = tiny_images().build_as::<f64>(&mut Rng::seeded(1))?;
        laws::randomise(&mut model, 0.2, &mut Rng::seeded(2));
        Ok(model)
    };
    let mut model = build().unwrap();
    laws::persistence(&model).unwrap();
    laws::sharding(build, &rows).unwrap();
    laws::reproducible(build, &rows, 3).unwrap();
    let scores = |rows: &Array2<f64>| Ok(model.estimate(rows, Effort::default())?.log_prob);
    laws::row_independence(scores, &rows).unwrap();
    let x = Var::from(&rows).slice(0, 0..2);
    laws::parameter_gradients(&mut model, |model| model.loss(&x, &mut Context::at(0, 0..2)))
        .unwrap();
}

#[test]
fn reflow_resumes_to_the_same_bits() {
    let config = small().channels(vec![4]).sample_steps(2).reflow(100).pretrain(2);
    laws::reproducible(|| config.build(&mut Rng::seeded(1)), &blobs(300), 4).unwrap();
}

#[test]
fn with_a_warp_an_untrained_flow_is_a_skewed_and_heavy_tailed_law() {
    // Johnson's law: x = sinh y, for y ~ N(−1, 1).
    let rng = &mut Rng::seeded(0);
    let rows = (laws::normal::<f64>([2000, 1], rng) - 1.0).to_matrix().mapv(f64::sinh);
    let truth = rows
        .mapv(|x| 0.918_939 + 0.5 * (x.asinh() + 1.0).powi(2) + x.hypot(1.0).ln())
        .mean()
        .unwrap();
    let [plain, warped] = [false, true].map(|warp| {
        let config = FlowMatchingConfig::new(1, Support::Real).channels(vec![2]).blocks(1);
        let mut model = config.path_steps(8).warp(warp).build_as::<f64>(rng).unwrap();
        model.prepare(&rows, 0).unwrap();
        model
    });
    let nll = |model: &FlowMatching<f64>| model.estimate(&rows, Effort::default()).unwrap().nll();
    assert_abs_diff_eq!(nll(&warped), truth, epsilon = 0.03);
    assert!(nll(&plain) > truth + 0.3);
    let samples = warped.sample(5000, rng).unwrap();
    laws::frequencies(
        warped.domain(),
        |x| Ok(warped.estimate(x, Effort::default())?.log_prob),
        &samples,
    )
    .unwrap();
    laws::persistence(&warped).unwrap();
    assert!(FlowMatchingConfig::new(1, Support::Unit).warp(true).build(rng).is_err());
}
