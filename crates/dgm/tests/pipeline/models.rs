//! Likelihoods and samples in the data's own units.

use approx::assert_abs_diff_eq;
use dgm::catalogue::{self, DataKind, Entry, LabelUse};
use dgm::core::ndarray::{Array2, Axis, array, concatenate};
use dgm::core::{Context, Kind, Measure, Rng, laws};
use dgm::data::builtin::{self, Modes};
use dgm::data::{Decimals, ImageShape, Schema};
use dgm::{Data, Fit, Fitted, Overrides, Sampling};
use serde_json::Value;

use crate::{is_of_rows, quick};

fn data(values: Array2<f64>) -> Data {
    Data::from_array("rows", values).unwrap()
}

fn normal(rows: usize, columns: usize, seed: u64) -> Array2<f64> {
    laws::normal([rows, columns], &mut Rng::seeded(seed)).to_matrix()
}

fn levels(rows: usize, columns: usize, levels: f64, seed: u64) -> Array2<f64> {
    (Context::<f64>::new(rows, &mut Rng::seeded(seed)).uniform(columns).to_matrix() * levels)
        .floor()
}

/// `rows`, with numbers as their labels if the model needs those.
fn suited(rows: &Data, entry: &Entry) -> Data {
    match entry.labels {
        LabelUse::Regress => {
            rows.clone().with_labels((0..rows.rows()).map(|row| row.to_string()).collect()).unwrap()
        }
        _ => rows.clone(),
    }
}

fn fit(data: &Data, model: &str, epochs: u64) -> Fitted {
    Fit::new(data).model(model).epochs(epochs).seed(1).run().unwrap().0
}

/// [`quick`] settings with narrow layers, which are still too wide for an exact Z.
fn narrow(entry: &Entry) -> Overrides {
    let [own, _] = entry.settings().unwrap();
    own.iter().fold(quick(entry), |all, setting| match (setting.name, &setting.value) {
        ("hidden" | "critic_hidden", Value::Array(sizes)) => {
            all.set(setting.name, &format!("{:?}", vec![40; sizes.len()]))
        }
        ("hidden", units) if units.as_u64() > Some(40) => all.set("hidden", "40"),
        ("channels" | "units", Value::Number(_)) => all.set(setting.name, "8"),
        _ => all,
    })
}

const REAL_LIKELIHOODS: [&str; 4] = ["made", "realnvp", "maf", "vae"];

/// Tones of 300 samples each.
fn sound(clips: usize) -> Data {
    let mut schema = Schema::plain(1, Decimals::Exactly(0));
    schema.sample_rate = Some(8000);
    let levels = Array2::from_shape_fn((300 * clips, 1), |(t, _)| {
        (128.0 + 80.0 * (t as f64 * 0.3).sin()).round()
    });
    Data::new("tones", schema, levels).unwrap().with_clips(vec![300; clips]).unwrap()
}

fn bits(data: &Data) -> Data {
    let bits = Data::new(
        "bits",
        data.schema().clone(),
        data.to_array().mapv(|level| f64::from(level >= 8.0)),
    )
    .unwrap();
    bits.with_labels(data.labels().unwrap().into()).unwrap()
}

#[test]
fn every_model_fits_saves_resumes_and_does_what_it_lists() {
    let digits = bits(&builtin::digits().select_rows(&Vec::from_iter(0..120)));
    // Models of text and of speech have such tests in `text.rs` and `speech.rs`.
    let is_here = |entry: &&Entry| entry.data != [DataKind::Text] && entry.name != "dbn-hmm";
    for entry in catalogue::all().iter().filter(is_of_rows).filter(is_here) {
        let (rows, few, last) = match entry.data {
            [DataKind::Audio] => {
                (sound(4), sound(2), sound(2).select_rows(&Vec::from_iter(300..600)))
            }
            _ => (digits.clone(), digits.select_rows(&[5, 7]), digits.select_rows(&[7])),
        };
        let settings = narrow(entry);
        let start = |epochs| {
            Fit::new(&rows).model(entry.name).settings(settings.clone()).seed(3).epochs(epochs)
        };
        let reload =
            |fitted: Fitted| Fitted::from_bytes(&fitted.to_file().to_bytes().unwrap()).unwrap();
        let whole = start(3).run().unwrap().0;
        let resumed =
            Fit::new(&rows).resume(reload(start(1).run().unwrap().0)).epochs(3).run().unwrap().0;
        let resumed = reload(resumed.without_training_state());
        assert_eq!(resumed.sample(3, 0).unwrap(), whole.sample(3, 0).unwrap(), "{}", entry.name);
        assert_eq!((resumed.info().epochs, resumed.info().resumable), (3, false));
        assert!(entry.settings().unwrap().iter().all(|settings| !settings.is_empty()));

        let evaluation = resumed.evaluate(&few, None).unwrap();
        assert_eq!(evaluation.nll.is_some(), entry.can.contains(&"score"));
        assert_eq!(evaluation.nll, whole.evaluate(&few, None).unwrap().nll);
        match resumed.score(&few, None) {
            // A step's score depends on the steps before it.
            Ok(_) if entry.data == [DataKind::Sequence] => {}
            Ok(scores) => assert_abs_diff_eq!(
                resumed.score(&last, None).unwrap().log_prob[0],
                scores.log_prob[1],
                epsilon = 1e-3
            ),
            Err(error) => {
                assert!(error.to_string().contains("made") && evaluation.samples.is_some())
            }
        }
        let codes = resumed.encode(&few);
        assert_eq!(codes.is_ok(), entry.can.contains(&"encode"), "{}", entry.name);
        let zeros = |schema: Schema| {
            Data::new("codes", schema.clone(), Array2::zeros((1, schema.width())))
                .unwrap()
                .with_labels(vec!["7".into()])
                .unwrap()
        };
        let decoded = codes
            .or_else(|_| resumed.code_schema().map(zeros))
            .and_then(|codes| resumed.decode(&codes));
        assert_eq!(
            decoded.is_ok_and(|rows| rows.width() == 64),
            entry.can.contains(&"decode"),
            "{}",
            entry.name
        );
        assert_eq!(
            resumed.classify(&few).is_ok(),
            entry.can.contains(&"classify"),
            "{}",
            entry.name
        );
        let top =
            Array2::from_shape_fn((1, 64), |(_, cell)| if cell < 40 { 1.0 } else { f64::NAN });
        let top = Data::from_array("top", top).unwrap().with_labels(vec!["7".into()]).unwrap();
        match resumed.impute(&top) {
            Ok(filled) => assert!(entry.can.contains(&"impute") && filled.column(39) == [1.0]),
            Err(error) => assert!(
                !entry.can.contains(&"impute") && error.to_string().contains("orderless-nade")
            ),
        }
    }
}

#[test]
fn every_model_of_images_takes_odd_shapes_and_colour() {
    for entry in catalogue::all()
        .iter()
        .filter(is_of_rows)
        .filter(|entry| entry.data.contains(&DataKind::Image))
    {
        // These cost the square of the number of values. The others' convolutions halve twice.
        let is_quadratic = ["fvsbn", "rnade", "made", "conv-nade"].contains(&entry.name);
        let colour = if is_quadratic { "10x6x3" } else { "20x12x3" };
        let settings = narrow(entry);
        for shape in ["7x9x1", colour].map(|shape| shape.parse::<ImageShape>().unwrap()) {
            let images = data(levels(6, shape.cells(), 256.0, 0)).with_shape(shape).unwrap();
            let fitted = Fit::new(&suited(&images, entry))
                .model(entry.name)
                .settings(settings.clone())
                .binarize(entry.name == "conv-nade")
                .epochs(1)
                .seed(0)
                .run()
                .unwrap()
                .0;
            assert_eq!(fitted.sample(1, 0).unwrap().schema().image, Some(shape));
            let evaluation = fitted
                .evaluate(&data(levels(1680 / shape.cells(), shape.cells(), 256.0, 1)), Some(2))
                .unwrap();
            let least = if entry.name == "conv-nade" { 0.98 } else { 8.0 };
            assert!(
                evaluation.bits_per_dim.is_none_or(|bits| bits > least),
                "{}: {evaluation:?}",
                entry.name
            );
        }
    }
}

#[test]
fn labels_condition_samples_and_are_summed_over_where_they_are_missing() {
    // A quarter of the images are all ones, and the rest all zeros.
    let rows = data(Array2::from_shape_fn((400, 4), |(row, _)| f64::from(row % 4 == 0)));
    let labels = (0..400).map(|row| if row % 4 == 0 { "on" } else { "off" }.into()).collect();
    let rows = rows.with_labels(labels).unwrap();
    let fitted = fit(&rows, "gated-pixelcnn", 40);
    assert!(
        fitted
            .sample_with(50, &Sampling::default().given("label", "on"), 0)
            .unwrap()
            .to_array()
            .mean()
            .unwrap()
            > 0.95
    );
    assert_abs_diff_eq!(
        fitted.sample(1000, 0).unwrap().to_array().mean().unwrap(),
        0.25,
        epsilon = 0.05
    );
    assert!(fitted.score(&rows, None).unwrap().nll() < 0.05);
    let marginal = fitted.score(&data(laws::all_rows(4, 2)), None).unwrap().log_prob.exp();
    assert_abs_diff_eq!(marginal.sum(), 1.0, epsilon = 1e-4);
    assert_abs_diff_eq!(marginal[15], 0.25, epsilon = 0.02);
    assert!(
        fitted
            .sample_with(1, &Sampling::default().given("label", "dim"), 0)
            .unwrap_err()
            .to_string()
            .contains("the labels are off, on")
    );
}

#[test]
fn a_wavenet_learns_a_tone() {
    let fitted = Fit::new(&sound(20))
        .settings(Overrides::default().set("batch", "2").set("dilations", "1,2"))
        .epochs(150)
        .seed(0)
        .run()
        .unwrap()
        .0;
    let evaluation = fitted.evaluate(&sound(3), None).unwrap();
    assert!(evaluation.rows == 3 && evaluation.bits_per_dim.unwrap() < 4.0, "{evaluation:?}");
    assert_eq!(fitted.sample(2, 0).unwrap().clips(), Some(&[300, 300][..]));
}

#[test]
fn a_column_times_a_thousand_lowers_every_log_density_by_its_logarithm() {
    let rows = normal(300, 3, 0);
    let (plain, scaled) = (data(rows.clone()), data(rows * array![1.0, 1000.0, 1.0]));
    for model in ["table", "made", "realnvp", "nsf", "gaussian-rbm"] {
        let [plain, scaled] =
            [&plain, &scaled].map(|rows| fit(rows, model, 3).score(rows, None).unwrap());
        assert_abs_diff_eq!(plain.log_prob - 6.908, scaled.log_prob, epsilon = 2e-3);
    }
}

#[test]
fn a_density_integrates_to_one_in_the_datas_units() {
    let (rows, grid) = (
        data(normal(300, 1, 0) * 40.0 + 1e9),
        Array2::from_shape_fn((2000, 1), |(i, _)| 1e9 - 1000.0 + i as f64),
    );
    for model in REAL_LIKELIHOODS {
        let likelihood = fit(&rows, model, 30).score(&data(grid.clone()), None).unwrap();
        assert_abs_diff_eq!(likelihood.log_prob.exp().sum(), 1.0, epsilon = 0.03);
        assert_eq!(likelihood.measure, Measure::Density);
    }
}

#[test]
fn the_default_model_and_the_spline_flow_find_two_modes_in_one_column() {
    let bimodal =
        |seed| data(normal(2000, 1, seed) * 0.5 + levels(2000, 1, 2.0, seed + 10) * 6.0 - 3.0);
    for model in [None, Some("nsf")] {
        let fitted = Fit::new(&bimodal(0))
            .model(model)
            .settings(Overrides::default().set("steps", "600"))
            .seed(0)
            .run()
            .unwrap()
            .0;
        assert!(fitted.score(&bimodal(1), None).unwrap().nll() < 1.5);
    }
    assert_eq!(fit(&bimodal(0), "wgan-gp", 1).sample(5, 0).unwrap().width(), 1);
}

#[test]
fn random_bytes_cost_eight_bits_and_never_less() {
    let images =
        |seed| data(levels(1500, 6, 256.0, seed)).with_shape("1x2x3".parse().unwrap()).unwrap();
    for model in REAL_LIKELIHOODS {
        let evaluation = fit(&images(0), model, 25).evaluate(&images(1), Some(20)).unwrap();
        assert!((8.0..8.25).contains(&evaluation.bits_per_dim.unwrap()), "{model}: {evaluation:?}");
        assert_eq!(evaluation.kind, Some(if model == "made" { Kind::Exact } else { Kind::Bound }));
    }
}

#[test]
fn a_vae_learns_wide_images_and_its_samples_are_not_static() {
    // Each image is one colour, and noise with a deviation of 20.
    let images = |count, seed| {
        let (colours, noise) = (levels(count, 3, 160.0, seed), normal(count, 3072, seed));
        let pixel = |(row, cell)| 48.0 + colours[[row, cell % 3]] + 20.0 * noise[[row, cell]];
        let pixels = Array2::from_shape_fn((count, 3072), pixel).round().clamp(0.0, 255.0);
        data(pixels).with_shape("32x32x3".parse().unwrap()).unwrap()
    };
    let fitted = fit(&images(550, 0), "vae", 20);
    // Independent pixels cost 7.65 bits.
    let bits = fitted.evaluate(&images(50, 1), Some(4)).unwrap().bits_per_dim.unwrap();
    let samples = fitted.sample(20, 0).unwrap().to_array();
    let roughness = samples
        .into_shape_with_order((20, 1024, 3))
        .unwrap()
        .diff(1, Axis(1))
        .abs()
        .mean()
        .unwrap();
    assert!(bits < 6.9 && roughness < 5.0, "{bits} bits, and neighbours differ by {roughness}");
}

#[test]
fn a_dequantised_flow_gives_masses_that_sum_to_one() {
    let fitted = fit(&data(levels(500, 3, 1.3, 0)), "realnvp", 20);
    let likelihood = fitted.score(&data(laws::all_rows(3, 2)), Some(3000)).unwrap();
    assert_abs_diff_eq!(likelihood.log_prob.exp().sum(), 1.0, epsilon = 0.03);
}

#[test]
fn tied_values_cannot_buy_an_unbounded_density() {
    // Four equally likely values 10 apart: a density of 1/40 is the truth at that resolution.
    let rows = data(concatenate![Axis(1), levels(3000, 1, 4.0, 0) * 10.0, normal(3000, 1, 1)]);
    // A few Gaussians ripple round a flat density. This many can be flat, or put a spike on each value.
    let settings = Overrides::default().set("components", "30");
    let fitted =
        Fit::new(&rows).model("made").settings(settings).epochs(100).seed(1).run().unwrap().0;
    assert_abs_diff_eq!(
        fitted.score(&rows, None).unwrap().nll(),
        40_f64.ln() + 1.419,
        epsilon = 0.08
    );
    assert!(
        fitted
            .sample(200, 0)
            .unwrap()
            .column(0)
            .iter()
            .all(|value| [0.0, 10.0, 20.0, 30.0].contains(value))
    );
}

#[test]
fn constant_columns_stay_constant_and_wild_values_score_lower_the_further_out() {
    let rows = data(concatenate![Axis(1), normal(200, 1, 0), Array2::from_elem((200, 1), 0.1)]);
    for model in REAL_LIKELIHOODS {
        let fitted = fit(&rows, model, 20);
        assert_eq!(fitted.sample(4, 0).unwrap().column(1), [0.1; 4]);
        for probes in [
            array![[0.0, 0.1], [0.0, 0.2], [0.0, 1e308]],
            array![[0.0, 0.1], [1e4, 0.1], [1e300, 0.1]],
        ] {
            let scores = fitted.score(&data(probes), None).unwrap();
            let falling = scores.log_prob.to_vec().is_sorted_by(|a, b| a > b && b.is_finite());
            assert!(falling && scores.measure == Measure::Mixed, "{model}: {scores:?}");
        }
    }
}

#[test]
fn binarized_grey_levels_are_probabilities_and_bits_stay_bits() {
    let grey = data(Array2::from_shape_fn((2000, 3), |(_, column)| [0.0, 51.0, 255.0][column]));
    let fitted = Fit::new(&grey).binarize(true).epochs(60).seed(0).run().unwrap().0;
    let samples = fitted.sample(4000, 0).unwrap().to_array();
    assert_abs_diff_eq!(samples.mean_axis(Axis(0)).unwrap(), array![0.0, 0.2, 1.0], epsilon = 0.05);
    assert_abs_diff_eq!(
        fitted.score(&data(array![[0.0, 1.0, 1.0]]), None).unwrap().log_prob[0].exp(),
        0.2,
        epsilon = 0.04
    );
}

#[test]
fn a_learning_rate_of_ten_gives_a_sound_model_or_a_clear_error() {
    let rows = data(levels(300, 9, 1.4, 0));
    let takes_rows = |entry: &&Entry| !matches!(entry.data, [DataKind::Audio | DataKind::Text]);
    for entry in catalogue::all().iter().filter(is_of_rows).filter(takes_rows) {
        match Fit::new(&suited(&rows, entry))
            .model(entry.name)
            .settings(narrow(entry).set("learning_rate", "10"))
            .epochs(30)
            .seed(0)
            .run()
        {
            Ok((fitted, _)) => assert!(
                fitted.to_file().weights.values().all(|var| var.is_finite())
                    && fitted.sample(2, 0).is_ok()
            ),
            Err(error) => assert!(error.to_string().contains("learning_rate"), "{error}"),
        }
    }
}

#[test]
fn the_gan_finds_the_modes_of_the_ring() {
    let rows = Data::read("@ring").unwrap();
    let networks = Overrides::default().set("hidden", "48,48").set("critic_hidden", "48,48");
    let settings =
        networks.set("critic_steps", "2").set("learning_rate", "0.003").set("schedule", "cosine");
    let fitted = Fit::new(&rows).model("wgan-gp").settings(settings).epochs(120).seed(1).run();
    let samples = fitted.unwrap().0.sample(2000, 0).unwrap().to_array();
    let ring = Modes::ring();
    assert_eq!(
        dgm::eval::mode_coverage(samples.view(), ring.centres.view(), ring.sigma).unwrap().found,
        8
    );
}
