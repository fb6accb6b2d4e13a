//! Metrics and baselines against closed forms.

use approx::assert_abs_diff_eq;
use dgm_core::ndarray::{Array2, Axis, array};
use dgm_core::{Domain, Layout, Rng, Support, laws};
use dgm_eval::{
    BoostedTrees, Copying, Coverage, Features, Gaussian, Independent, Parzen, PrecisionRecall,
    classifier_score, copying, detect, frechet_distance, mmd_squared, mode_coverage,
    nearest_distances, precision_recall, two_sample_test,
};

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
    let parzen = Parzen::new(array![[1e6], [1e6 + 2.0]].view(), 0.5).unwrap();
    let expected = (0.5 * (1.0 + (-8_f64).exp()) / (0.5 * std::f64::consts::TAU.sqrt())).ln();
    assert_abs_diff_eq!(
        parzen.log_prob(array![[1e6]].view()).unwrap()[0],
        expected,
        epsilon = 1e-5
    );

    // On one sample, the best width is the rows' own.
    let rows =
        dgm_core::laws::normal::<f64>([2000, 3], &mut dgm_core::Rng::seeded(0)).to_matrix() * 0.3;
    let parzen = Parzen::fit(array![[0.0, 0.0, 0.0]].view(), rows.view()).unwrap();
    assert_abs_diff_eq!(parzen.sigma(), 0.3, epsilon = 0.01);
}

#[test]
fn each_cluster_is_credited_with_its_commonest_label() {
    assert_eq!(
        dgm_eval::clustering_accuracy(&[7, 7, 7, 2, 0], &["a", "b", "a", "a", "c"]).unwrap(),
        0.8
    );
    assert!(dgm_eval::clustering_accuracy(&[0], &["a", "b"]).is_err());
}

#[test]
fn the_frechet_distance_has_its_closed_form() {
    // A shift moves the mean alone, and doubling gives (2σ − σ)² along each principal axis.
    let rows = normal(50, 0).dot(&array![[2.0, 1.0], [0.0, 0.25]]);
    let centred = &rows - &rows.mean_axis(Axis(0)).unwrap();
    let distance = |other: Array2<f64>| frechet_distance(centred.view(), other.view()).unwrap();
    assert_abs_diff_eq!(distance(&centred + &array![3.0, 4.0]), 25.0, epsilon = 1e-9);
    assert_abs_diff_eq!(
        distance(&centred * 2.0),
        centred.var_axis(Axis(0), 1.0).sum(),
        epsilon = 1e-9
    );
    // Covariances that do not commute: for 2×2, tr √M = √(tr M + 2√det M).
    let other = normal(70, 1).dot(&array![[1.0, -1.0], [0.5, 2.0]]);
    let other = &other - &other.mean_axis(Axis(0)).unwrap();
    let [a, b] = [&centred, &other].map(|rows| rows.t().dot(rows) / (rows.nrows() - 1) as f64);
    let m = a.dot(&b);
    let shared =
        (m.diag().sum() + 2.0 * (m[[0, 0]] * m[[1, 1]] - m[[0, 1]] * m[[1, 0]]).sqrt()).sqrt();
    assert_abs_diff_eq!(
        distance(other),
        a.diag().sum() + b.diag().sum() - 2.0 * shared,
        epsilon = 1e-9
    );

    let few = laws::normal::<f64>([10, 64], &mut Rng::seeded(0)).to_matrix();
    assert!((0.0..1e-9).contains(&frechet_distance(few.view(), few.view()).unwrap()));
}

#[test]
fn mmd_has_its_closed_form_on_two_gaussians() {
    // For N(0, I) and N(μ, I) in two dimensions, E exp(−c‖x − y‖²) = exp(−c‖μ‖² / (1 + 4c)) / (1 + 4c), and s = 4.
    let term = |c: f64| 2.0 * (1.0 - (-c * 2.0 / (1.0 + 4.0 * c)).exp()) / (1.0 + 4.0 * c);
    let expected = [1.0, 4.0, 16.0, 64.0, 256.0].map(|f| term(f / 4.0)).iter().sum::<f64>() / 5.0;
    let found = mmd_squared(normal(1500, 1).view(), (normal(1500, 2) + 1.0).view()).unwrap();
    assert_abs_diff_eq!(found, expected, epsilon = 0.01);
}

#[test]
fn the_classifier_score_counts_the_clear_classes() {
    for (probabilities, expected) in [
        (Array2::eye(4), 4.0),
        (Array2::from_elem((3, 4), 0.25), 1.0),
        (array![[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]], 2.0),
    ] {
        assert_abs_diff_eq!(
            classifier_score(probabilities.view()).unwrap(),
            expected,
            epsilon = 1e-12
        );
    }
}

#[test]
fn neighbourhoods_match_counts_by_hand() {
    // The real rows reach from −1 to 3, and the samples from 0.5 to 17.5.
    let (real, samples) = (array![[0.0], [1.0], [2.0]], array![[1.5], [2.5], [4.0], [10.75]]);
    assert_eq!(
        precision_recall(real.view(), samples.view(), 1).unwrap(),
        PrecisionRecall { precision: 0.5, recall: 2.0 / 3.0 }
    );
    assert_eq!(
        nearest_distances((&real + 1e9).view(), (array![[1.0], [4.5]] + 1e9).view()).unwrap(),
        [0.0, 2.5]
    );
    assert!(
        precision_recall(real.view(), samples.view(), 3).is_err()
            && nearest_distances(real.view(), normal(2, 0).view()).is_err()
    );
}

#[test]
fn the_two_sample_test_reaches_the_accuracy_of_the_best_classifier() {
    // Means 2 apart can be told apart Φ(1) of the time, with an AUROC of Φ(√2).
    let test = two_sample_test(normal(3000, 1).view(), (normal(3000, 2) + array![2.0, 0.0]).view())
        .unwrap();
    assert!(
        (test.accuracy - 0.841).abs() < 0.02
            && (test.auroc - 0.921).abs() < 0.015
            && test.p_value < 1e-9,
        "{test:?}"
    );
}

/// Rows from the first `modes` of four, in turn.
fn modes(rows: usize, modes: usize, seed: u64) -> Array2<f64> {
    normal(rows, seed)
        + Array2::from_shape_fn((rows, 2), |(row, axis)| 10.0 * ((row % modes) >> axis & 1) as f64)
}

#[test]
fn every_metric_exposes_dropped_modes_and_only_distances_to_the_training_rows_expose_copying() {
    let (train, test) = (modes(800, 4, 0), modes(800, 4, 1));
    let classes = Vec::from_iter((0..800).map(|row| row % 4));
    let classifier = Features::of_classifier(train.view(), Layout::rows(2), &classes).unwrap();
    let autoencoder = Features::of_autoencoder(train.view(), Layout::rows(2)).unwrap();
    let centres = array![[0.0, 0.0], [10.0, 0.0], [0.0, 10.0], [10.0, 10.0]];
    // Each is made to fall as samples get better.
    let faults = |samples: &Array2<f64>| {
        let (real, samples) = (test.view(), samples.view());
        let by_features = |features: &Features| {
            frechet_distance(
                features.of(real).unwrap().view(),
                features.of(samples).unwrap().view(),
            )
            .unwrap()
        };
        [
            mmd_squared(real, samples).unwrap().abs(),
            frechet_distance(real, samples).unwrap(),
            by_features(&classifier),
            by_features(&autoencoder),
            4.0 - classifier_score(classifier.probabilities(samples).unwrap().view()).unwrap(),
            1.0 - precision_recall(real, samples, 3).unwrap().recall,
            4.0 - mode_coverage(samples, centres.view(), 1.0).unwrap().found as f64,
            (two_sample_test(real, samples).unwrap().accuracy - 0.5).abs(),
            -Parzen::new(samples, 0.5).unwrap().log_prob(real).unwrap().mean().unwrap() - 4.2,
        ]
    };
    let (fresh, dropping) = (modes(800, 4, 2), modes(800, 2, 2));
    let [of_fresh, of_copier, of_dropping] = [&fresh, &train, &dropping].map(faults);
    for metric in 0..of_fresh.len() {
        assert!(
            5.0 * of_fresh[metric].max(of_copier[metric]) < of_dropping[metric],
            "{metric}: {of_fresh:?}, {of_copier:?}, {of_dropping:?}"
        );
    }
    assert!(precision_recall(test.view(), dropping.view(), 3).unwrap().precision > 0.9);

    let check = |samples: &Array2<f64>| copying(train.view(), test.view(), samples.view()).unwrap();
    let Copying { nearer, copies, unseen_copies, passed, .. } = check(&train);
    assert_eq!((nearer, copies, unseen_copies, passed), (1.0, 1.0, 0.0, false));
    assert!(check(&(&train + normal(800, 3) * 0.01)).nearer > 0.95);
    assert!(
        [check(&fresh), check(&dropping)]
            .iter()
            .all(|check| (check.nearer - 0.5).abs() < 0.05 && check.copies == 0.0 && check.passed)
    );
}

#[test]
fn samples_that_are_near_to_all_real_rows_are_not_taken_for_copies() {
    let draw = |seed| laws::normal::<f64>([600, 5], &mut Rng::seeded(seed)).to_matrix();
    let (train, unseen) = (draw(0), draw(1));
    let check =
        |samples: Array2<f64>| copying(train.view(), unseen.view(), samples.view()).unwrap();
    let (narrow, jittered) = (check(draw(2) * 0.6), check(&train + draw(2) * 0.2));
    assert!(
        narrow.too_near && narrow.passed && jittered.too_near && !jittered.passed,
        "{narrow:?} {jittered:?}"
    );
}

#[test]
fn one_noisy_column_does_not_hide_copies() {
    let draw = |seed| laws::normal::<f64>([500, 5], &mut Rng::seeded(seed)).to_matrix();
    let (train, unseen) = (draw(0), draw(1));
    for column in 0..5 {
        let mut samples = train.clone();
        samples.column_mut(column).assign(&(&draw(2).column(0) * 10.0));
        let check = copying(train.view(), unseen.view(), samples.view()).unwrap();
        assert_eq!(
            (check.near_copies, check.nearer, check.copies, check.passed),
            (1.0, 1.0, 0.0, false)
        );
    }
    // Where real rows are often near copies, samples may be too.
    let [train, unseen, samples] = [0, 1, 2].map(|seed| draw(seed).round());
    let check = copying(train.view(), unseen.view(), samples.view()).unwrap();
    assert!(check.near_copies > 0.9 && check.passed, "{check:?}");
}

#[test]
fn a_few_rows_that_cannot_be_told_apart_give_chance_and_no_error() {
    let accuracy = |seed| {
        let rng = &mut dgm_core::Rng::seeded(seed);
        let [real, samples] =
            [0, 1].map(|_| dgm_core::laws::normal::<f64>([20, 30], rng).to_matrix());
        dgm_eval::two_sample_test(real.view(), samples.view()).unwrap().accuracy
    };
    let mean = (0..40).map(accuracy).sum::<f64>() / 40.0;
    assert!((mean - 0.5).abs() < 0.07, "{mean}");
}

#[test]
fn boosted_trees_find_the_odds_of_an_interaction_and_of_a_gap() {
    let mut rows = laws::normal::<f64>([6000, 3], &mut Rng::seeded(0)).to_matrix();
    rows.column_mut(2).mapv_inplace(|cell| if cell > 1.0 { f64::NAN } else { cell.signum() });
    rows.mapv_inplace(f64::signum);
    // Nine in ten are true where the signs agree, and one in ten where they do not; but half where there is a gap.
    let tenths = |[a, b, c]: [f64; 3]| {
        if c.is_nan() {
            5
        } else if a == b {
            9
        } else {
            1
        }
    };
    let labels = Vec::from_iter(
        rows.outer_iter().enumerate().map(|(at, row)| at % 10 < tenths([row[0], row[1], row[2]])),
    );
    let trees = BoostedTrees::fit(rows.view(), &labels, 100).unwrap();
    let odds = trees
        .log_odds(array![[1.0, 1.0, -1.0], [1.0, -1.0, -1.0], [-1.0, -1.0, f64::NAN]].view())
        .unwrap();
    assert_abs_diff_eq!(odds[..], [9_f64.ln(), -9_f64.ln(), 0.0][..], epsilon = 0.35);
    assert!(
        BoostedTrees::fit(rows.view(), &labels[1..], 1).is_err()
            && trees.log_odds(normal(1, 0).view()).is_err()
    );
}

#[test]
fn the_detector_nears_the_best_auroc_and_names_the_column_among_many() {
    // A shift of 2 gives Φ(√2).
    for width in [2, 150] {
        let [real, mut samples] = [0, 1]
            .map(|seed| laws::normal::<f64>([450, width], &mut Rng::seeded(seed)).to_matrix());
        samples.column_mut(width - 1).mapv_inplace(|cell| cell + 2.0);
        let found = detect(real.view(), samples.view(), [None; 2]).unwrap();
        assert_abs_diff_eq!(found.test.auroc, 0.9214, epsilon = 0.04);
        assert!(
            found.test.p_value < 1e-9
                && found.importances.iter().all(|&gain| gain <= found.importances[width - 1])
        );
    }
}

#[test]
fn the_detector_does_not_know_a_row_by_its_twin() {
    let people = Vec::from_iter((0..900).map(|row| row % 150));
    let (real, samples) = (normal(150, 0).select(Axis(0), &people), normal(900, 1));
    let auroc = |groups| detect(real.view(), samples.view(), [groups, None]).unwrap().test.auroc;
    assert!(auroc(None) > 0.8 && (auroc(Some(&people)) - 0.5).abs() < 0.1);
    assert!(detect(real.view(), samples.view(), [Some(&people[1..]), None]).is_err());
}
