//! Flips, logs and previews, paths through codes, and a VAE's noise.

use std::fs;

use approx::assert_abs_diff_eq;
use dgm::core::ndarray::{Array2, Axis};
use dgm::{Data, Fit, Fitted, Overrides, Sampling, catalogue};

use crate::stored::{Rows, cases};

/// Colour images of 2×2 pixels, whose left side is red and whose right side is black.
fn lopsided() -> Data {
    let values = Array2::from_shape_fn((200, 12), |(_, cell)| f64::from(cell % 6 == 0));
    Data::from_array("lopsided", values).unwrap().with_shape("2x2x3".parse().unwrap()).unwrap()
}

fn settings(pairs: &[(&str, &str)]) -> Overrides {
    pairs.iter().fold(Overrides::default(), |all, (name, value)| all.set(name, value))
}

fn weights(fitted: &Fitted) -> Vec<f32> {
    fitted.to_file().weights.values().flat_map(|var| var.values().to_vec()).collect()
}

#[test]
fn flips_mirror_half_the_training_images_and_no_others_and_outlast_a_resume() {
    let data = lopsided();
    let fit = |epochs| {
        let settings = settings(&[("flip", "true"), ("learning_rate", "0.03"), ("batch", "20")]);
        Fit::new(&data).model("fvsbn").settings(settings).seed(1).epochs(epochs)
    };
    let mirrored = data.select_mirrored(&[0; 50], |_| true);
    let (fitted, history) = fit(30).valid(&mirrored).run().unwrap();
    let means = fitted.sample(1000, 0).unwrap().to_array().mean_axis(Axis(0)).unwrap();
    for (cell, mean) in means.into_iter().enumerate() {
        assert_abs_diff_eq!(mean, if cell % 3 == 0 { 0.5 } else { 0.0 }, epsilon = 0.15);
    }
    let scores = fitted.score(&mirrored, None).unwrap();
    assert!(scores.log_prob.iter().all(|&score| score == scores.log_prob[0]));
    assert_abs_diff_eq!(history.best, scores.nll(), epsilon = 1e-4);

    let begun = Fitted::from_bytes(&fit(1).run().unwrap().0.to_file().to_bytes().unwrap()).unwrap();
    let resumed = Fit::new(&data).resume(begun).epochs(3).run().unwrap().0;
    assert_eq!(weights(&resumed), weights(&fit(3).run().unwrap().0));
    assert_eq!(resumed.info().settings["flip"], true);

    let rows = Rows::Reals.data();
    let refusal = Fit::new(&rows).model("made").settings(settings(&[("flip", "true")])).run().err();
    assert!(refusal.unwrap().to_string().contains("`flip` is for images"));
}

#[test]
fn a_log_has_each_validation_once_and_a_preview_changes_no_weight() {
    let (folder, data) = (tempfile::tempdir().unwrap(), Rows::Greys.data());
    let [log, preview] = ["log.csv", "preview.png"].map(|name| folder.path().join(name));
    let fit = |epochs| Fit::new(&data).model("vae").seed(1).epochs(epochs);
    let begun = fit(4).log(&*log).run().unwrap().0;
    fs::write(&log, fs::read_to_string(&log).unwrap() + "99,of a killed run\n1").unwrap();
    let (fitted, history) = fit(20).resume(begun).log(&*log).preview(&*preview).run().unwrap();
    assert_eq!(weights(&fitted), weights(&fit(20).run().unwrap().0));
    assert_eq!(fs::read(&preview).unwrap(), fitted.sample(16, 1).unwrap().to_png(4).unwrap());

    let text = fs::read_to_string(&log).unwrap();
    assert!(text.starts_with("step,epoch,seconds,validation_loss,training_"), "{text}");
    let cell = |line: &str, place| line.split(',').nth(place).unwrap().parse::<f64>().unwrap();
    let logged = Vec::from_iter(text.lines().skip(1).map(|line| [cell(line, 0), cell(line, 3)]));
    assert_eq!(
        logged,
        Vec::from_iter(history.validations.iter().map(|own| [own.step as f64, own.loss]))
    );

    let refusal = |fit: Fit| fit.epochs(1).run().err().unwrap().to_string();
    assert!(refusal(fit(1).log(&*preview)).contains("must end in .csv"));
    assert!(
        refusal(Fit::new(&Rows::Reals.data()).preview(&*preview))
            .contains("a preview is of images")
    );
}

#[test]
fn every_model_with_codes_has_paths_between_its_reconstructions() {
    for case in cases() {
        let (fitted, name) = (Fitted::load(case.path()).unwrap(), &case.name);
        let data = case.rows.data();
        let rows = data.select_rows(&[0, 1, 2][..data.rows().min(3)]);
        let can = &catalogue::find(case.model).unwrap().can;
        if !can.contains(&"interpolate") {
            assert!(fitted.reconstruct(&rows).unwrap_err().to_string().contains("vae"), "{name}");
            continue;
        }
        let (ends, path) =
            (fitted.reconstruct(&rows).unwrap(), fitted.interpolate(&rows, 4).unwrap());
        assert_eq!(path.rows(), 8, "{name}");
        // A table's identifiers, and the places of its cells within their bins, go by the row's number.
        let count = if matches!(case.rows, Rows::Mixed | Rows::LabelledMixed) { 1 } else { 4 };
        let found = path.select_rows(&[0, 3, 4, 7][..count]);
        let ends = ends.select_rows(&[0, 1, 1, 2][..count]);
        let is_near = |(a, b): (&f64, &f64)| (a - b).abs() < 1e-3 || a.is_nan() && b.is_nan();
        assert!(found.to_array().iter().zip(&ends.to_array()).all(is_near), "{name}");
        assert!(
            fitted.interpolate(&rows, 1).is_err()
                && fitted.interpolate(&rows.select_rows(&[0]), 4).is_err()
        );
    }
}

#[test]
fn a_flow_reconstructs_its_rows_and_interpolates_on_a_sphere() {
    let data = Rows::Reals.data();
    let fitted = Fit::new(&data).model("realnvp").seed(1).epochs(1).run().unwrap().0;
    assert_abs_diff_eq!(
        fitted.reconstruct(&data).unwrap().to_array(),
        data.to_array(),
        epsilon = 1e-3
    );
    let path = fitted.interpolate(&data.select_rows(&[1, 4]), 3).unwrap();
    let lengths = fitted.encode(&path).unwrap().to_array().map_axis(Axis(1), |z| z.dot(&z).sqrt());
    assert_abs_diff_eq!(lengths[1], (lengths[0] + lengths[2]) / 2.0, epsilon = 0.02);
}

#[test]
fn the_images_of_any_vae_are_its_means_unless_noise_is_asked_for() {
    let values =
        Array2::from_shape_fn((40, 12), |(row, cell)| ((row * 37 + cell * row * row) % 256) as f64);
    let labels = (0..40).map(|row| (row % 2).to_string()).collect();
    let data =
        Data::from_array("colour", values).unwrap().with_shape("2x2x3".parse().unwrap()).unwrap();
    let data = data.with_labels(labels).unwrap();
    for model in ["vae", "cvae", "m2", "m1-m2"] {
        let quick = crate::quick(catalogue::find(model).unwrap());
        let fitted =
            Fit::new(&data).model(model).settings(quick).seed(1).epochs(1).run().unwrap().0;
        let options = if model == "vae" {
            Sampling::default()
        } else {
            Sampling::default().given("label", "1")
        };
        let sample =
            |noise| fitted.sample_with(50, &options.clone().noise(noise), 0).unwrap().to_array();
        let [usual, means, noisy] = [None, Some(false), Some(true)].map(sample);
        assert_eq!(usual, means, "{model}");
        assert!(
            noisy.std_axis(Axis(0), 0.0).sum() > 1.5 * means.std_axis(Axis(0), 0.0).sum(),
            "{model}"
        );
    }
    // A model that was saved without `sample_means` keeps its noise.
    let stored = Fitted::load("tests/stored/vae.conv.safetensors").unwrap();
    let sample = |noise| stored.sample_with(5, &Sampling::default().noise(noise), 0).unwrap();
    assert!(sample(None) == sample(Some(true)) && sample(None) != sample(Some(false)));
    let other = Fitted::load("tests/stored/made.safetensors").unwrap();
    assert!(
        other
            .sample_with(1, &Sampling::default().noise(true), 0)
            .unwrap_err()
            .to_string()
            .contains("vae")
    );
}

#[test]
fn on_smooth_colour_images_no_vae_or_flow_starts_with_static() {
    let values = Array2::from_shape_fn((60, 243), |(row, cell)| {
        (20 + 3 * row + (cell / 3 % 9) * (row % 5)) as f64
    });
    let data =
        Data::from_array("ramps", values).unwrap().with_shape("9x9x3".parse().unwrap()).unwrap();
    for model in ["vae", "nice", "maf", "glow"] {
        let narrow = settings(&[("hidden", "8")]);
        let fitted =
            Fit::new(&data).model(model).settings(narrow).seed(1).epochs(1).run().unwrap().0;
        let samples = fitted.sample(20, 0).unwrap().to_array();
        let pixels = samples.into_shape_with_order((20 * 81, 3)).unwrap();
        // Independent channels would differ by some 60 levels.
        let tint = (&pixels.column(0) - &pixels.column(2)).abs().mean().unwrap();
        assert!(tint < 30.0, "{model}: {tint}");
    }
}
