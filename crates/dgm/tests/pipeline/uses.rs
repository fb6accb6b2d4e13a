//! Conditions, codes, classes, sequences and awkward columns, through the pipeline.

use approx::assert_abs_diff_eq;
use dgm::catalogue::{self, Family};
use dgm::core::ndarray::{Array2, Axis, array, concatenate};
use dgm::core::{Kind, Measure, Rng, laws};
use dgm::data::{Decimals, Schema, builtin};
use dgm::{Data, Fit, Fitted, Overrides, Sampling};

fn normal(rows: usize, columns: usize, seed: u64) -> Array2<f64> {
    laws::normal([rows, columns], &mut Rng::seeded(seed)).to_matrix()
}

fn table(names: &[&str], values: Array2<f64>) -> Data {
    Data::new("table", Schema::plain(names.len(), Decimals::Any).named(names), values).unwrap()
}

fn run(fit: Fit, model: &'static str, epochs: u64) -> Fitted {
    let fitted = fit.model(model).epochs(epochs).seed(1).run().unwrap().0;
    Fitted::from_bytes(&fitted.to_file().to_bytes().unwrap()).unwrap()
}

fn flows() -> impl Iterator<Item = &'static str> {
    catalogue::all().iter().filter(|entry| entry.family == Family::Flow).map(|entry| entry.name)
}

fn few_layers() -> Overrides {
    Overrides::default().set("layers", "2").set("learning_rate", "0.02").set("warmup", "10")
}

#[test]
fn every_flow_follows_a_condition_and_decodes_its_own_codes() {
    // y is within 0.3 of x / 10, which has a deviation of 1.
    let (x, noise) = (normal(4000, 1, 0), normal(4000, 1, 1));
    let rows = table(&["x", "y"], concatenate![Axis(1), &x * 10.0, &x + &noise * 0.3]);
    for model in flows() {
        let mut settings = few_layers().set("schedule", "cosine");
        if catalogue::find(model).unwrap().setting_names().contains(&"hidden") {
            settings = settings.set("hidden", "16,16");
        }
        let fitted = run(Fit::new(&rows).condition("X").settings(settings), model, 25);
        let nll = fitted.score(&rows, None).unwrap().nll();
        assert!((0.15..0.35).contains(&nll), "{model}: {nll}");
        let samples = fitted.sample_with(2000, &Sampling::default().given("x", "10"), 0).unwrap();
        assert!(samples.schema().names == rows.schema().names && samples.column(0) == [10.0; 2000]);
        assert_abs_diff_eq!(samples.column(1).iter().sum::<f64>() / 2000.0, 1.0, epsilon = 0.08);
        assert_abs_diff_eq!(
            fitted.decode(&fitted.encode(&rows).unwrap()).unwrap().to_array(),
            rows.to_array(),
            epsilon = 1e-3
        );
        assert_eq!(fitted.sample(1, 0).unwrap_err().remedies(), [dgm::Remedy::Given("x".into())]);
    }
}

#[test]
fn an_image_comes_back_from_its_code_pixel_for_pixel() {
    let pixels = (normal(12, 120, 0) * 60.0 + 128.0).round().clamp(0.0, 255.0);
    let images =
        Data::from_array("images", pixels).unwrap().with_shape("10x12".parse().unwrap()).unwrap();
    let images = images.with_labels((0..12).map(|row| (row % 2).to_string()).collect()).unwrap();
    let fitted = run(Fit::new(&images), "glow", 3);
    let back = fitted.decode(&fitted.encode(&images).unwrap()).unwrap();
    assert_eq!((back.to_array(), back.labels()), (images.to_array(), images.labels()));
    let cold = fitted
        .sample_with(2, &Sampling::default().given("label", "1").temperature(0.0), 0)
        .unwrap()
        .to_array();
    assert_eq!(cold.row(0), cold.row(1));
}

#[test]
fn a_noisy_log_determinant_does_not_flatter_a_dequantised_flow() {
    let bits = Data::from_array("bits", normal(300, 3, 0).mapv(|z| f64::from(z > 0.5))).unwrap();
    let fitted = run(
        Fit::new(&bits).settings(few_layers().set("exact_up_to", "0").set("hidden", "8")),
        "iresnet",
        30,
    );
    let likelihood =
        fitted.score(&Data::from_array("all", laws::all_rows(3, 2)).unwrap(), Some(200)).unwrap();
    assert!(
        likelihood.kind == Kind::Estimate && (0.3..1.0).contains(&likelihood.log_prob.exp().sum()),
        "{likelihood:?}"
    );
}

#[test]
fn awkward_columns_train_to_a_finite_likelihood_in_every_flow() {
    let (z, cauchy) = (normal(400, 1, 0), normal(400, 1, 1) / normal(400, 1, 2).pow2());
    let columns = concatenate![
        Axis(1),
        z,
        cauchy,
        (normal(400, 1, 3) * 0.7).round(),
        Array2::from_elem((400, 1), 7.0),
        32.0 - &z * 1.8
    ];
    let rows = table(&["plain", "heavy", "tied", "constant", "copy"], columns);
    let probes = table(
        &["plain", "heavy", "tied", "constant", "copy"],
        array![
            [0.0, 0.0, 0.0, 7.0, 32.0],
            [0.0, 1e9, 0.0, 7.0, 32.0],
            [0.0, 1e9, 0.0, 7.0, 33.0],
            [1e300, 1e300, -1e300, 7.0, 33.0],
        ],
    );
    for model in flows() {
        let fitted = run(Fit::new(&rows), model, 5);
        let (likelihood, samples) =
            (fitted.score(&rows, None).unwrap(), fitted.sample(400, 0).unwrap());
        // Standardising alone would leave the heavy column a spike, and the NLL above 13.
        assert!(
            (4.0..8.0).contains(&likelihood.nll()) && likelihood.measure == Measure::Mixed,
            "{model}: {}",
            likelihood.nll()
        );
        assert!(
            samples.column(0).iter().zip(samples.column(4)).all(|(plain, copy)| (32.0
                - 1.8 * plain
                - copy)
                .abs()
                < 1e-6)
        );
        let scores = fitted.score(&probes, None).unwrap().log_prob.to_vec();
        assert!(scores.is_sorted_by(|a, b| a > b && b.is_finite()), "{model}: {scores:?}");
    }
}

#[test]
fn a_heavy_tailed_density_integrates_to_one() {
    let fitted =
        run(Fit::new(&table(&["x"], normal(500, 1, 1) / normal(500, 1, 2).pow2())), "maf", 5);
    let steps = Array2::from_shape_fn((8000, 1), |(i, _)| (i as f64 - 4000.0) * 0.01);
    let densities = fitted.score(&table(&["x"], steps.sinh()), None).unwrap().log_prob.exp();
    assert_abs_diff_eq!(densities.dot(&steps.column(0).cosh()) * 0.01, 1.0, epsilon = 1e-3);
}

#[test]
fn a_gap_is_filled_from_a_copy_of_its_column() {
    let z = normal(100, 2, 0);
    let rows = Data::from_array(
        "rows",
        concatenate![
            Axis(1),
            Array2::ones((100, 1)),
            z,
            z.slice_axis(Axis(1), (..1).into()).mapv(|z| -2.0 * z)
        ],
    )
    .unwrap();
    let fitted = run(Fit::new(&rows), "gaussian-rbm", 1);
    let gaps = Data::from_array(
        "gaps",
        array![[f64::NAN, f64::NAN, 0.5, 3.0], [1.0, 0.25, 0.5, f64::NAN]],
    )
    .unwrap();
    let filled = fitted.impute(&gaps).unwrap().to_array();
    assert_abs_diff_eq!(
        filled,
        array![[1.0, -1.5, 0.5, 3.0], [1.0, 0.25, 0.5, -0.5]],
        epsilon = 1e-5
    );
}

#[test]
fn digits_are_classified_from_a_few_labels_and_by_bayes_rule() {
    let digits = builtin::digits();
    let (train, test) = (
        digits.select_rows(&Vec::from_iter(0..1400)),
        digits.select_rows(&Vec::from_iter(1400..1797)),
    );
    let quick = Overrides::default()
        .set("sample_steps", "10")
        .set("pretrain", "30")
        .set("learning_rate", "0.005");
    let dbn = run(Fit::new(&train).labelled(200).settings(quick), "dbn", 30);
    let evaluation = dbn.evaluate(&test, None).unwrap();
    assert!(evaluation.error_rate.unwrap() < 0.2 && evaluation.nll.is_none(), "{evaluation:?}");
    for fitted in
        [dbn, run(Fit::new(&train).settings(few_layers().set("learning_rate", "0.005")), "maf", 30)]
    {
        let guesses = fitted.classify(&test).unwrap();
        let wrong = guesses
            .labels()
            .unwrap()
            .iter()
            .zip(test.labels().unwrap())
            .filter(|(a, b)| a != b)
            .count();
        assert!(
            wrong < 100 && guesses.column(0).iter().all(|share| (0.1..=1.0).contains(share)),
            "{wrong}"
        );
    }
    let error = Fit::new(&train).model("dbn").labelled(9).run().err().unwrap();
    assert!(error.to_string().contains("no labelled row"), "{error}");
}

#[test]
fn each_sequence_starts_afresh() {
    // Every sequence is 1, 0, 0, 1: only knowing where it starts tells its first step from its second.
    let steps = Array2::from_shape_fn((800, 1), |(row, _)| f64::from(row % 4 % 3 == 0));
    let rows = table(&["bit"], steps)
        .with_labels((0..800).map(|row| format!("take {}", row / 4)).collect())
        .unwrap();
    let settings = Overrides::default()
        .set("order", "3")
        .set("hidden", "2")
        .set("k", "1")
        .set("learning_rate", "0.1");
    let fitted = run(Fit::new(&rows).sequences(true).settings(settings), "conditional-rbm", 60);
    assert!(fitted.score(&rows, None).unwrap().nll() < 0.05);
    let samples = fitted.sample(2, 0).unwrap();
    assert_eq!(
        (samples.column(0), samples.labels().unwrap().concat()),
        ([1.0, 0.0, 0.0, 1.0].repeat(2), "11112222".into())
    );
}

#[test]
fn a_value_outside_a_units_range_is_named() {
    let rows = table(&["a", "b"], array![[0.0, 1.0], [1.0, -0.5]]);
    for model in [
        "rbm",
        "boltzmann",
        "helmholtz",
        "conditional-rbm",
        "dbn",
        "dbm",
        "deep-autoencoder",
        "replicated-softmax",
    ] {
        let error = Fit::new(&rows).model(model).run().err().unwrap().to_string();
        assert!(error.contains("row 2, column `b` is -0.5") && error.contains(model), "{error}");
    }
    let counts = run(
        Fit::new(&table(&["a", "b"], array![[0.0, 300.0], [2.0, 1.0]])),
        "replicated-softmax",
        1,
    );
    assert!(counts.score(&rows, None).unwrap_err().to_string().contains("row 2, column `b`"));
}

#[test]
fn a_vae_with_a_flow_posterior_still_sums_to_one() {
    let bits = Data::from_array(
        "bits",
        (normal(500, 3, 0) + normal(500, 1, 1)).mapv(|z| f64::from(z > 0.0)),
    )
    .unwrap();
    for posterior in ["planar", "iaf"] {
        let fitted = run(
            Fit::new(&bits)
                .settings(Overrides::default().set("posterior", posterior).set("hidden", "16")),
            "vae",
            40,
        );
        assert!(fitted.to_file().weights.keys().any(|name| name.starts_with("flow.")));
        let likelihood = fitted
            .score(&Data::from_array("all", laws::all_rows(3, 2)).unwrap(), Some(20_000))
            .unwrap();
        assert_abs_diff_eq!(likelihood.log_prob.exp().sum(), 1.0, epsilon = 0.02);
    }
}

#[test]
fn a_pixelcnn_prior_learns_how_the_codes_of_an_image_go_together() {
    // Every image is all black or all white, which codes drawn one by one would almost never be.
    let pixels = Array2::from_shape_fn((400, 144), |(row, _)| (row % 2 * 255) as f64);
    let images =
        Data::from_array("images", pixels).unwrap().with_shape("12x12".parse().unwrap()).unwrap();
    let samples = run(
        Fit::new(&images).settings(Overrides::default().set("codes", "4").set("batch", "16")),
        "vq-vae",
        15,
    )
    .sample(40, 0)
    .unwrap();
    let shades = samples.to_array().mean_axis(Axis(1)).unwrap();
    assert!(
        shades.iter().filter(|shade| !(20.0..235.0).contains(*shade)).count() >= 36
            && shades.std(0.0) > 100.0,
        "{shades}"
    );
}

#[test]
fn a_semi_supervised_model_makes_the_label_asked_for_and_clusters_are_judged_by_labels() {
    let values = normal(600, 2, 0) * 0.3
        + Array2::from_shape_fn((600, 1), |(row, _)| (row % 2) as f64 * 4.0);
    let rows = table(&["a", "b"], values)
        .with_labels((0..600).map(|row| ["low", "high"][row % 2].into()).collect())
        .unwrap();
    for model in ["m2", "aae"] {
        let fitted = run(Fit::new(&rows).labelled(20), model, 100);
        let samples =
            fitted.sample_with(100, &Sampling::default().given("label", "high"), 0).unwrap();
        assert!(
            samples.to_array().mean().unwrap() > 3.5 && samples.labels().unwrap()[0] == "high",
            "{model}"
        );
        assert_eq!(fitted.evaluate(&rows, None).unwrap().error_rate, Some(0.0), "{model}");
    }
    let (unlabelled, settings) = (
        rows.clone().without_labels(),
        Overrides::default().set("mode", "clustering").set("clusters", "4"),
    );
    let fitted = run(Fit::new(&unlabelled).settings(settings), "aae", 100);
    assert!(fitted.evaluate(&rows, None).unwrap().error_rate.unwrap() < 0.05);
    assert!(
        fitted
            .classify(&rows)
            .unwrap()
            .labels()
            .unwrap()
            .iter()
            .all(|cluster| "0123".contains(cluster.as_str()))
    );
    assert!(
        fitted
            .sample_with(1, &Sampling::default().given("label", "4"), 0)
            .unwrap_err()
            .to_string()
            .contains("no class 4")
    );
}

#[test]
fn a_conditional_gan_makes_the_label_asked_for_and_is_judged_with_its_conditions() {
    let values = normal(600, 2, 0) * 0.3
        + Array2::from_shape_fn((600, 1), |(row, _)| (row % 2) as f64 * 4.0);
    let rows = table(&["a", "b"], values);
    let labelled = rows
        .clone()
        .with_labels((0..600).map(|row| ["low", "high"][row % 2].into()).collect())
        .unwrap();
    let small = || {
        Overrides::default()
            .set("hidden", "32,32")
            .set("critic_hidden", "32,32")
            .set("critic_steps", "2")
    };
    for model in ["cgan", "acgan"] {
        let samples = run(Fit::new(&labelled).settings(small()), model, 200)
            .sample_with(100, &Sampling::default().given("label", "high"), 0)
            .unwrap();
        assert!(
            samples.to_array().mean().unwrap() > 3.5 && samples.labels().unwrap()[0] == "high",
            "{model}"
        );
    }
    let metrics = run(Fit::new(&rows).condition("a").settings(small()), "cgan", 200)
        .evaluate(&rows, None)
        .unwrap()
        .samples
        .unwrap();
    assert!(metrics.frechet.unwrap() < 0.05 && metrics.recall.unwrap() > 0.6, "{metrics:?}");
}

#[test]
fn images_are_judged_by_features_that_no_model_has_a_part_in() {
    let digits = dgm::data::builtin::digits();
    let [trained, untrained] = [30, 1].map(|epochs| run(Fit::new(&digits), "made", epochs));
    for (images, network) in
        [(digits.clone(), "classifier"), (digits.without_labels(), "autoencoder")]
    {
        let [good, bad] =
            [&trained, &untrained].map(|fitted| fitted.judge_samples(&images).unwrap());
        assert!(good.features.contains(network) && good.features.contains("not comparable"));
        assert!(
            2.0 * good.frechet.unwrap() < bad.frechet.unwrap() && good.precision > bad.precision,
            "{good:?}, {bad:?}"
        );
        assert_eq!(good.classifier_score > bad.classifier_score, network == "classifier");
    }
}
