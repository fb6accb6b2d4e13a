//! Metrics and baselines against closed forms.

use approx::assert_abs_diff_eq;
use dgm_core::ndarray::{Array2, array};
use dgm_core::{Domain, Rng, Support, laws};
use dgm_eval::{Coverage, Gaussian, Independent, mmd_squared, mode_coverage};

fn normal(rows: usize, seed: u64) -> Array2<f64> {
    laws::normal([rows, 2], &mut Rng::seeded(seed)).to_matrix()
}

#[test]
fn the_independent_baseline_is_a_distribution() {
    let baseline = Independent::fit(array![[0.0, 2.0], [0.0, 1.0], [1.0, 2.0]].view(), 3).unwrap();
    let (domain, log_prob) =
        (Domain::new(2, Support::Levels(3)), |rows: &Array2<f64>| baseline.log_prob(rows.view()));
    laws::normalised(domain, log_prob).unwrap();
    laws::frequencies(domain, log_prob, &baseline.sample(10_000, &mut Rng::seeded(0))).unwrap();
    assert!(log_prob(&array![[0.0, 3.0]]).is_err());
}

#[test]
fn the_gaussian_baseline_reaches_the_entropy() {
    let rows = normal(50_000, 0).dot(&array![[2.0, 1.0], [0.0, 0.25]]) + 3.0;
    let baseline = Gaussian::fit(rows.view()).unwrap();
    let entropy = (std::f64::consts::TAU * std::f64::consts::E * 0.5).ln();
    assert_abs_diff_eq!(
        -baseline.log_prob(rows.view()).unwrap().mean().unwrap(),
        entropy,
        epsilon = 0.02
    );
    assert!(Gaussian::fit(array![[1.0, 2.0], [2.0, 4.0], [4.0, 8.0]].view()).is_err());
}

#[test]
fn mmd_ranks_a_true_sampler_above_a_narrow_one_above_a_collapsed_one() {
    let mmd =
        |scale: f64| mmd_squared(normal(2000, 1).view(), (normal(500, 2) * scale).view()).unwrap();
    assert!(mmd(1.0).abs() < 0.002 && 0.01 < mmd(0.5) && mmd(0.5) < mmd(0.0));
}

#[test]
fn a_mode_needs_a_fifth_of_its_share() {
    let samples = Array2::from_shape_fn((100, 1), |(i, _)| match i {
        ..60 => 0.29,
        60..67 => 1.0,
        67..73 => 2.0,
        _ => 0.5,
    });
    let coverage = mode_coverage(samples.view(), array![[0.0], [1.0], [2.0]].view(), 0.1).unwrap();
    assert_eq!(coverage, Coverage { found: 2, near: 0.73 });
}

#[test]
fn a_parzen_window_is_a_mixture_of_gaussians_whose_width_suits_the_validation_rows() {
    use dgm_core::ndarray::array;
    let parzen = dgm_eval::Parzen::new(array![[1e6], [1e6 + 2.0]].view(), 0.5).unwrap();
    let expected = (0.5 * (1.0 + (-8_f64).exp()) / (0.5 * std::f64::consts::TAU.sqrt())).ln();
    approx::assert_abs_diff_eq!(
        parzen.log_prob(array![[1e6]].view()).unwrap()[0],
        expected,
        epsilon = 1e-5
    );

    // On one sample, the best width is the rows' own.
    let rows =
        dgm_core::laws::normal::<f64>([2000, 3], &mut dgm_core::Rng::seeded(0)).to_matrix() * 0.3;
    let parzen = dgm_eval::Parzen::fit(array![[0.0, 0.0, 0.0]].view(), rows.view()).unwrap();
    approx::assert_abs_diff_eq!(parzen.sigma(), 0.3, epsilon = 0.01);
}

#[test]
fn each_cluster_is_credited_with_its_commonest_label() {
    assert_eq!(
        dgm_eval::clustering_accuracy(&[7, 7, 7, 2, 0], &["a", "b", "a", "a", "c"]).unwrap(),
        0.8
    );
    assert!(dgm_eval::clustering_accuracy(&[0], &["a", "b"]).is_err());
}
