//! What work costs, and owning up to a model that is poor.

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::Duration;

use dgm::ar::WaveNetConfig;
use dgm::core::ndarray::Array2;
use dgm::core::{Config, Rng, Support, laws};
use dgm::data::builtin;
use dgm::{Comparing, Data, Fit, Overrides, Scoring};

fn normal(rows: usize, columns: usize) -> Array2<f64> {
    laws::normal([rows, columns], &mut Rng::seeded(0)).to_matrix()
}

/// Independent columns, which go by their ranks as some cells are gaps.
fn with_gaps(rows: usize) -> Data {
    let values = normal(rows, 4).mapv(|value| if value > 1.5 { f64::NAN } else { value });
    Data::from_array("rows", values).unwrap()
}

#[test]
fn a_model_that_is_worse_than_independent_columns_says_so() {
    let is_warned = |fit: Fit| {
        let (fitted, history) = fit.seed(1).run().unwrap();
        assert_eq!(fitted.info().warnings, history.diagnosis.warnings);
        fitted.warnings().iter().any(|warning| warning.contains("worse than independent"))
    };
    let frozen = || Overrides::default().set("learning_rate", "1e-12");
    let (digits, noise) = (builtin::digits().without_labels(), normal(600, 4));
    let [skewed, plain] =
        [noise.exp(), noise].map(|values| Data::from_array("rows", values).unwrap());
    for rows in [&digits, &skewed] {
        assert!(is_warned(Fit::new(rows).model("vae").epochs(1).settings(frozen())));
    }
    assert!(is_warned(Fit::new(&digits).model("nice").binarize(true).epochs(1).settings(frozen())));
    for rows in [&plain, &with_gaps(600), &digits] {
        let narrow = Overrides::default().set("hidden", "64").set("learning_rate", "0.003");
        assert!(!is_warned(Fit::new(rows).model("vae").epochs(20).settings(narrow)));
    }
}

#[test]
fn samples_go_into_a_bound_once_and_not_again_into_dequantisations() {
    let rows = with_gaps(40);
    let fitted = Fit::new(&rows).model("vae").epochs(1).seed(1).run().unwrap().0;
    // The default is 256 importance samples of one dequantisation.
    assert_eq!(fitted.score(&rows, Some(256)).unwrap(), fitted.score(&rows, None).unwrap());
}

#[test]
fn very_wide_rows_get_a_small_model_under_a_short_budget() {
    let rows = Data::from_array("rows", normal(30, 1500)).unwrap();
    let fit = Fit::new(&rows).model("made").time(Duration::from_millis(100)).seed(1);
    assert_eq!(fit.run().unwrap().0.info().settings["hidden"][0], 16);
}

#[test]
fn a_comparison_marks_the_models_that_had_no_time_and_gives_the_baselines_none() {
    let rows = Data::read("@ring").unwrap();
    let options = Comparing {
        models: vec!["made"],
        time: Some(Duration::from_millis(1)),
        seed: 0,
        ..Comparing::default()
    };
    let all = dgm::compare(&rows, &options, |_, _| ()).unwrap();
    assert!(all.iter().all(|standing| standing.barely_trained == (standing.model == "made")));
    let nll = |name| all.iter().find(|standing| standing.model == name).unwrap().nll.unwrap();
    // With time, a mixture would do far better on these clusters.
    assert!((nll("gaussian") - nll("gaussian-mixture")).abs() < 0.1);
}

#[test]
fn a_clip_takes_no_memory_but_its_own_and_reports_its_progress() {
    let config = WaveNetConfig::new(16, Support::Levels(256)).channels(2).dilations(vec![1, 4]);
    let model = config.build(&mut Rng::seeded(0)).unwrap();
    let peak = |length: usize| {
        let done = Mutex::new(0.0);
        let observer = |fraction| {
            assert!(std::mem::replace(&mut *done.lock().unwrap(), fraction) < fraction);
        };
        let sample = || drop(model.sample_clips_observed(1, length, &mut Rng::seeded(0), observer));
        let bytes = allocation_counter::measure(sample).bytes_max as usize;
        assert_eq!(done.into_inner().unwrap(), 1.0);
        bytes
    };
    let (short, long) = (peak(1000), peak(11_000));
    assert!(long > 4 * 11_000 && long < short + 10 * 10_000, "{short}, {long}");
}

#[test]
fn p_values_that_are_costly_to_calibrate_rest_on_a_hundred_rows() {
    let rows = Data::from_array("rows", normal(300, 200).mapv(|x| f64::from(x > 0.0))).unwrap();
    let distinct_p_values = |hidden| {
        let fit = Fit::new(&rows).valid(&rows).model("vae").epochs(1).seed(1);
        let fitted = fit.settings(Overrides::default().set("hidden", hidden)).run().unwrap().0;
        let scores = fitted.anomalies(&rows, Scoring::default()).unwrap().to_data().unwrap();
        let p_values = scores.column(scores.schema().find("p_value").unwrap());
        // Past the oddest of the held-out rows, p-values are extrapolated.
        HashSet::<u64>::from_iter(p_values.iter().filter(|&&p| p > 0.1).map(|p| p.to_bits())).len()
    };
    assert!(distinct_p_values("8") > 200 && distinct_p_values("900,900") <= 100);
}
