//! A column's own distribution, against sums, integrals and closed forms.

use approx::assert_abs_diff_eq;
use dgm_core::marginal::{LOG_UNSEEN, Marginal, Precision, Values, logit, thinned};
use dgm_core::{Measure, Rng, laws};
use proptest::prelude::*;

fn normal(count: usize, seed: u64) -> Vec<f64> {
    laws::normal::<f64>([count], &mut Rng::seeded(seed)).values().to_vec()
}

fn of(cells: impl IntoIterator<Item = f64>) -> Marginal {
    Marginal::of_numbers(Vec::from_iter(cells), Precision::Inferred).unwrap()
}

#[test]
fn a_density_integrates_to_one_and_is_near_the_truth() {
    let two_modes = |seed| {
        normal(4000, seed)
            .into_iter()
            .zip([-3.0, 3.0].into_iter().cycle())
            .map(|(z, mean)| mean + 0.5 * z)
    };
    let marginal = of(two_modes(0));
    let total: f64 = (-20_000..20_000)
        .map(|step| f64::from(step) * 1e-3)
        .map(|t| marginal.log_prob(t.sinh()).exp() * t.cosh() * 1e-3)
        .sum();
    assert_abs_diff_eq!(total, 1.0, epsilon = 2e-3);
    // The entropy of a Gaussian of σ = ½, and one bit.
    assert_abs_diff_eq!(
        two_modes(1).map(|x| -marginal.log_prob(x)).sum::<f64>() / 4000.0,
        1.419,
        epsilon = 0.04
    );
    assert_eq!(Marginal::measure_of(&[marginal]), Measure::Density);
}

#[test]
fn the_masses_of_whole_numbers_sum_to_one_whatever_their_step() {
    for step in [1.0, 25.0] {
        let marginal = of(normal(500, 0).into_iter().map(|z| (z * 8.0).round().max(0.0) * step));
        let total: f64 = (-100_000..100_000).map(|x| marginal.log_prob(x.into()).exp()).sum();
        assert_abs_diff_eq!(total, 1.0, epsilon = 1e-4);
        assert_abs_diff_eq!(marginal.log_prob(0.0).exp() * step, 0.525, epsilon = 0.05);
        assert_eq!(Marginal::measure_of(&[marginal]), Measure::Mass);
    }
}

#[test]
fn categories_have_their_frequencies() {
    let marginal = Marginal::of_levels([0.0, 2.0, 2.0, f64::NAN, 2.0]).unwrap();
    assert_abs_diff_eq!(marginal.log_prob(2.0).exp(), 0.75, epsilon = 1e-9);
    assert_eq!([1.0, 3.0, 0.5, -1.0].map(|level| marginal.log_prob(level)), [LOG_UNSEEN; 4]);
    assert_eq!((marginal.gaps, [0.2, 0.3].map(|u| marginal.value_at(logit(u)))), (0.2, [0.0, 2.0]));
    assert_eq!(Marginal::of_levels([f64::NAN]), None);
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn a_value_comes_back_from_its_scores_and_far_ones_are_ever_less_likely(
        rows in 1..400_usize, places in 0..12, zeros in 0.0..1.0, power in 1..6, seed: u64,
    ) {
        let round = |x: f64| (x * 10_f64.powi(places)).round() / 10_f64.powi(places);
        let cells = Vec::from_iter(normal(rows, seed).into_iter().map(|z| if z.abs() < zeros { 0.0 } else { round(z.powi(power)) }));
        prop_assert!(of(cells.clone()).is_valid());
        let marginal = Marginal::of_numbers_keeping(&cells, Precision::Inferred, |_, _| true).unwrap();
        prop_assert!(marginal.is_valid());
        for &cell in &cells {
            let span = marginal.span(cell).unwrap();
            prop_assert!((marginal.value_at(span.score_at(0.5)) - cell).abs() < 1e-3 * (1.0 + cell.abs()), "{cell}");
        }
        let far = [1e6, 1e9, 1e200, 1e308].map(|x| marginal.log_prob(-x));
        prop_assert!(far.is_sorted_by(|a, b| a > b && b.is_finite()), "{far:?}");
    }
}

#[test]
fn a_long_column_is_thinned_but_keeps_its_range_rounding_and_gaps() {
    // A period of four rows, and one cell each of the smallest value, a gap and a half.
    let cell = |row: usize| match row {
        1001 => -7.0,
        2002 => f64::NAN,
        3003 => 1.5,
        _ => (row % 4) as f64,
    };
    let cells = (0..1 << 19).map(cell);
    assert!(thinned(cells.clone()).len() < 140_000);
    let marginal = Marginal::of_numbers_keeping(cells, Precision::Inferred, |_, _| true).unwrap();
    assert_eq!(marginal.gaps, 0.5_f64.powi(19));
    let Values::Numbers(numbers) = &marginal.values else { panic!("numbers") };
    assert_eq!(numbers.range(), [-7.0, 3.0]);
    for value in [0.0, 1.0, 2.0, 3.0] {
        assert_abs_diff_eq!(marginal.log_prob(value).exp() * 0.5, 0.25, epsilon = 0.005);
    }
}

/// Every number that saving `marginal` would write.
fn stored_numbers(marginal: &Marginal) -> Vec<f64> {
    let text = serde_json::to_string(marginal).unwrap();
    text.split([',', ':', '[', ']', '}']).filter_map(|word| word.parse().ok()).collect()
}

#[test]
fn no_rare_value_is_stored_and_samples_stay_within_those_that_were_seen() {
    for rows in [1, 2, 3, 19, 500, 200_000] {
        // Multiples of 10, so that the round numbers are taken too. None is repeated.
        let mut cells = Vec::from_iter(
            normal(rows, 1).iter().map(|z| ((0.3 * z + 14.0).exp() / 10.0).round() * 10.0),
        );
        cells.sort_by(f64::total_cmp);
        cells.dedup();
        let marginal = of(cells.clone());
        for number in stored_numbers(&marginal) {
            assert!(cells.binary_search_by(|cell| cell.total_cmp(&number)).is_err(), "{number}");
        }
        let [low, high] = [-30.0, 30.0].map(|score| marginal.value_at(score));
        assert!(rows == 1 || cells[0] < low && high < cells[cells.len() - 1], "{rows}");
    }
}

#[test]
fn an_outlier_leaves_no_bound_but_a_common_extreme_stays() {
    let ages = || (0..60).map(|row| f64::from(20 + row));
    let Values::Numbers(numbers) = of(ages().chain([5e6]).chain([18.0; 5])).values else {
        panic!()
    };
    assert!(numbers.range()[0] == 18.0 && (79.0..85.0).contains(&numbers.range()[1]));
    assert_eq!([17.0, 18.0, 90.0, 5e6].map(|x| numbers.admits(x)), [false, true, true, false]);
}

#[test]
fn nothing_is_drawn_on_the_way_to_a_sentinel() {
    let marginal = of((0..140).map(|row| f64::from(row * 3)).chain([99_999.0; 60]));
    let draws = (0..10_000).map(|step| marginal.value_at(logit((f64::from(step) + 0.5) / 1e4)));
    let far = Vec::from_iter(draws.filter(|&value| value > 417.0));
    assert!(far.iter().all(|&value| value == 99_999.0) && (2990..3010).contains(&far.len()));
    assert_abs_diff_eq!(marginal.log_prob(99_999.0).exp() * 3.0, 0.3, epsilon = 1e-3);
}

#[test]
fn next_to_nothing_lies_between_tight_clusters() {
    let cells = normal(2000, 0).into_iter().enumerate();
    let marginal = of(cells.map(|(row, z)| 10.0 * (row % 20) as f64 + 0.05 * z));
    let values =
        (0..20_000).map(|node| marginal.value_at(logit((f64::from(node) + 0.5) / 20_000.0)));
    let strays = values.filter(|x| (x - 10.0 * (x / 10.0).round()).abs() > 0.5).count();
    assert!(strays < 20, "{strays}");
}

#[test]
fn a_rounded_value_is_a_point_mass_only_if_it_is_commoner_than_chance() {
    let rounded = |seed| normal(3000, seed).into_iter().map(|z| (100.0 * z).round());
    let marginal = of(rounded(0).chain([50.0; 60]));
    let truth = |x: f64| -(x / 100.0).powi(2) / 2.0 - (100.0 * std::f64::consts::TAU.sqrt()).ln();
    let regret = rounded(1).map(|x| truth(x) - marginal.log_prob(x)).sum::<f64>() / 3000.0;
    // The peak takes 0.02 from the other values.
    assert!(regret < 0.035, "{regret}");
    assert!(marginal.log_prob(50.0) > marginal.log_prob(51.0) + 1.5);
}

#[test]
fn a_standardised_number_comes_back_from_its_score() {
    let marginal = of(normal(500, 0).into_iter().map(|z| z.exp().max(0.5)));
    let Values::Numbers(numbers) = &marginal.values else { panic!("numbers") };
    for x in [0.3, 0.6, 1.0, 4.0, 100.0] {
        let (standard, score) = (numbers.standardised(x), marginal.span(x).unwrap().low);
        assert_abs_diff_eq!(numbers.score_of_standard(standard), score, epsilon = 1e-6);
        assert_abs_diff_eq!(numbers.standard_at(score), standard, epsilon = 1e-6);
    }
}
