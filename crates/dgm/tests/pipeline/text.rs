//! Text, by lines and as a stream.

use approx::assert_abs_diff_eq;
use dgm::ar::Transformer;
use dgm::catalogue::{self, DataKind};
use dgm::core::language::LanguageModel;
use dgm::core::ndarray::Array2;
use dgm::core::{Context, Rng};
use dgm::data::TextMode::{self, Lines, Whole};
use dgm::{Comparing, Data, Fit, Fitted, Overrides, Reporting, Sampling, Scoring};

use crate::quick;

fn text(mode: TextMode, rows: impl IntoIterator<Item: AsRef<str>>) -> Data {
    Data::from_text("text", mode, rows).unwrap()
}

fn rows(data: &Data) -> Vec<&str> {
    data.text().unwrap().rows().collect()
}

/// Lines of five characters with their end, each of two equally likely words: a fifth of a bit a character.
fn words(count: usize, seed: u64) -> Vec<&'static str> {
    let rng = &mut Rng::seeded(seed);
    (0..count).map(|_| ["café", "猫と犬だ"][rng.choose(1, 2)[0]]).collect()
}

fn stream(count: usize, seed: u64) -> Data {
    text(Whole, [words(count, seed).join("\n") + "\n"])
}

fn small(data: &Data, epochs: u64) -> Fitted {
    let settings = [("channels", "16"), ("layers", "1"), ("span", "6"), ("learning_rate", "0.03")];
    let settings =
        settings.iter().fold(Overrides::default(), |all, (name, value)| all.set(name, value));
    Fit::new(data).settings(settings).epochs(epochs).seed(1).run().unwrap().0
}

#[test]
fn every_model_of_text_fits_saves_resumes_and_does_what_it_lists() {
    let (lines, few) = (text(Lines, words(40, 0)), text(Lines, ["café", "", "unseen"]));
    for entry in catalogue::all().iter().filter(|entry| entry.data == [DataKind::Text]) {
        let fit = |settings, epochs| {
            Fit::new(&lines).model(entry.name).settings(settings).seed(3).epochs(epochs).run()
        };
        let reload =
            |fitted: Fitted| Fitted::from_bytes(&fitted.to_file().to_bytes().unwrap()).unwrap();
        let whole = fit(quick(entry), 3).unwrap().0;
        let resumed = Fit::new(&lines).resume(reload(fit(quick(entry), 1).unwrap().0)).epochs(3);
        let resumed = reload(resumed.run().unwrap().0);
        assert_eq!(resumed.sample(3, 0).unwrap(), whole.sample(3, 0).unwrap(), "{}", entry.name);
        let [alone, together] =
            [few.select_rows(&[2]), few.clone()].map(|rows| whole.score(&rows, None).unwrap());
        assert_abs_diff_eq!(alone.log_prob[0], together.log_prob[2], epsilon = 1e-3);
        assert!(whole.evaluate(&few, None).unwrap().bits_per_dim.unwrap().is_finite());
        assert_eq!(whole.reconstruct(&few).is_ok(), entry.can.contains(&"reconstruct"));
        assert!(whole.impute(&few).is_err() && whole.warnings().concat().contains("may quote"));
        assert!(whole.report(&few, Some(&lines)).unwrap().contains("copies of training lines"));
        let other = Fit::new(&text(Lines, words(40, 1))).resume(resumed).run().map(drop);
        assert!(other.unwrap_err().to_string().contains("cannot resume"));
        match fit(quick(entry).set("learning_rate", "10"), 10) {
            Ok((fitted, _)) => assert_eq!(fitted.sample(2, 0).unwrap().rows(), 2),
            Err(error) => assert!(error.to_string().contains("learning_rate"), "{error}"),
        }
    }
}

#[test]
fn lines_are_learned_to_their_entropy_and_prompts_are_followed() {
    let train = text(Lines, words(1000, 0));
    let fitted = small(&train, 8);
    let bits = fitted.evaluate(&text(Lines, words(200, 1)), None).unwrap().bits_per_dim.unwrap();
    assert!((0.195..0.23).contains(&bits), "{bits}");
    let sample = |options: Sampling| fitted.sample_with(2, &options.temperature(0.0), 0);
    assert_eq!(rows(&sample(Sampling::default().prompt("猫")).unwrap()), ["猫と犬だ"; 2]);
    assert_eq!(rows(&sample(Sampling::default().prompt("c").length(3)).unwrap()), ["caf"; 2]);
    let refusal = |options| sample(options).unwrap_err().to_string();
    assert!(
        refusal(Sampling::default().prompt("caß"))
            .contains("'ß' (U+00DF), a character that the model has never seen")
    );
    assert!(
        refusal(Sampling::default().prompt("caf").length(2)).contains("more than the length, 2")
    );

    let copies = fitted.count_copies(&train, 100, 0).unwrap();
    assert!(copies.lines == 100 && copies.copies > 90, "{copies:?}");
    let odd = fitted
        .anomalies(&text(Lines, ["café", "caféé", "cafx", "cafy"]), Scoring::default())
        .unwrap();
    assert!(odd.p_values[0] > 0.2 && odd.p_values[1] < 0.02, "{:?}", odd.p_values);
    // Each of a million unseen characters has an equal share of one token's probability.
    let scores = &odd.likelihood.log_prob;
    assert!(scores[2] == scores[3] && (-50.0..-13.9).contains(&scores[2]), "{scores}");
}

#[test]
fn a_stream_is_scored_in_stretches_as_it_would_be_in_one_pass() {
    let (fitted, test) = (small(&stream(1000, 0), 8), stream(2000, 1));
    let evaluation = fitted.evaluate(&test, None).unwrap();
    assert!(evaluation.rows == 2000 && evaluation.method.contains("sliding window of 8"));
    assert!((0.195..0.25).contains(&evaluation.bits_per_dim.unwrap()), "{evaluation:?}");

    let alphabet = Vec::from_iter("\nacféだと犬猫".chars());
    let tokens =
        rows(&test)[0].chars().map(|character| alphabet.binary_search(&character).unwrap());
    let symbols = Vec::from_iter([alphabet.len() + 1].into_iter().chain(tokens));
    let inputs = Array2::from_shape_fn((1, 10_000), |(_, step)| symbols[step]);
    let model = fitted.model::<Transformer>().unwrap();
    let logits = model.reader(&mut Context::at(0, 0..1))(inputs.view()).log_softmax(2);
    let of_line = |line: usize| {
        (5 * line..5 * line + 5).map(|step| logits.matrix()[[step, symbols[step + 1]]] as f64).sum()
    };
    let expected = dgm::core::ndarray::Array1::from_shape_fn(2000, of_line);
    assert_abs_diff_eq!(fitted.score(&test, None).unwrap().log_prob, expected, epsilon = 1e-3);

    let samples = fitted.sample_with(3, &Sampling::default().prompt("caf").length(700), 0).unwrap();
    assert!(rows(&samples).iter().all(|row| row.starts_with("caf") && row.chars().count() == 700));
}

#[test]
fn models_are_compared_with_independent_characters() {
    for data in [text(Lines, words(100, 0)), stream(100, 0)] {
        let time = Some(std::time::Duration::from_millis(300));
        let options =
            Comparing { models: vec!["transformer"], time, seed: 0, ..Comparing::default() };
        let all = dgm::compare(&data, &options, |_, _| ()).unwrap();
        let baseline = all.iter().find(|standing| standing.model == "independent").unwrap();
        // Four characters of a tenth each, and the end of the line, which has a fifth.
        assert_abs_diff_eq!(baseline.nll.unwrap(), 4.0 * 10_f64.ln() + 5_f64.ln(), epsilon = 0.6);
        assert!(all.len() == 2 && all.iter().all(|standing| standing.rank.is_some()));
    }
}

#[test]
fn the_wrong_medium_and_odd_text_get_clear_errors() {
    let (lines, moons) = (text(Lines, words(20, 0)), Data::read("@moons").unwrap());
    let refusal = |data: &Data, model| {
        Fit::new(data).model(model).epochs(1).run().map(drop).unwrap_err().to_string()
    };
    for model in ["table", "made", "pixelcnn", "wavenet"] {
        assert!(refusal(&lines, model).contains("it is text"), "{model}");
    }
    assert!(refusal(&stream(20, 0), "sentence-vae").contains("only by lines"));
    assert!(refusal(&moons, "transformer").contains("takes text"));
    assert!(refusal(&text(Lines, ["", ""]), "transformer").contains("no characters"));
    assert!(
        refusal(&text(Lines, ["a".into(), "b".repeat(5000)]), "transformer")
            .contains("line 2 has over 4096")
    );
    let fitted = small(&lines, 1);
    for (data, expected) in [(&moons, "numbers or cells"), (&stream(9, 0), "whole text")] {
        assert!(fitted.score(data, None).unwrap_err().to_string().contains(expected));
    }
    assert_eq!(
        small(&text(Whole, ["猫猫猫"]), 1).sample(1, 0).unwrap().text().unwrap().characters(),
        500
    );
}

#[test]
fn a_sentence_vae_reconstructs_lines_and_moves_between_them() {
    let settings = Overrides::default()
        .set("learning_rate", "0.02")
        .set("batch", "16")
        .set("kl_warmup", "100");
    let settings = settings.set("word_dropout", "0.5").set("latents", "1").set("free_bits", "1");
    let train = text(Lines, words(200, 0));
    let (fitted, _) =
        Fit::new(&train).model("sentence-vae").settings(settings).epochs(20).seed(1).run().unwrap();
    let ends = text(Lines, ["café", "猫と犬だ"]);
    assert_eq!(rows(&fitted.reconstruct(&ends).unwrap()), rows(&ends));
    let path = fitted.interpolate(&ends, 5).unwrap();
    assert_eq!((path.rows(), rows(&path)[0], rows(&path)[4]), (5, "café", "猫と犬だ"));
    assert!((0.19..0.4).contains(&fitted.evaluate(&train, None).unwrap().bits_per_dim.unwrap()));
}

#[test]
fn a_report_counts_the_samples_that_are_training_lines() {
    let (train, others) = (text(Lines, words(300, 0)), text(Lines, vec!["<b>tea</b>"; 60]));
    let model = small(&train, 40);
    let checks = |real: &Data| {
        let report =
            model.report_with(real, Reporting { train: Some(&train), show_rows: false }).unwrap();
        assert!(report.page.contains("<pre>") && !report.page.contains("<b>tea"));
        ["detector", "copying"].map(|name| {
            report.verdict.checks.iter().find(|check| check.name == name).unwrap().clone()
        })
    };
    let dgm::data::Copies { copies, lines, .. } = model.count_copies(&train, 2000, 1).unwrap();
    let [detector, copying] = checks(&text(Lines, words(200, 1)));
    assert!(
        copies > 1900 && copying.detail.starts_with(&format!("{copies} of {lines} lines")),
        "{copying:?}"
    );
    // Unseen lines are training lines just as often.
    assert_eq!([detector.passed, copying.passed], [Some(true); 2]);
    assert_eq!(checks(&others).map(|check| check.passed), [Some(false); 2]);
}
