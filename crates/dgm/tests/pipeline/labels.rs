//! Learning from a few labels, and from labels that are numbers.

use dgm::core::ndarray::Array2;
use dgm::core::{Rng, laws};
use dgm::{Data, Fit, Overrides, Sampling};

fn with_labels(values: Array2<f64>, label: impl Fn(usize) -> String) -> Data {
    let labels = (0..values.nrows()).map(label).collect();
    Data::from_array("rows", values).unwrap().with_labels(labels).unwrap()
}

#[test]
fn a_few_labels_outweigh_clusters_that_are_not_the_classes() {
    // Two columns give the class. Six others make two clusters that are far apart, and have nothing to do with it.
    let table = |rows, seed| {
        let noise = laws::normal::<f64>([rows, 8], &mut Rng::seeded(seed)).to_matrix();
        let cell = |(row, column): (usize, usize)| match column {
            0..2 => (row % 2) as f64 + 0.3 * noise[[row, column]],
            _ => (row / 2 % 2) as f64 + 0.05 * noise[[row, column]],
        };
        with_labels(Array2::from_shape_fn((rows, 8), cell), |row| (row % 2).to_string())
    };
    for model in ["m2", "adgm", "aae"] {
        let rows = table(600, 0);
        let fitted = Fit::new(&rows).model(model).labelled(10).epochs(40).seed(1).run().unwrap().0;
        let error = fitted.evaluate(&table(400, 1), Some(1)).unwrap().error_rate.unwrap();
        assert!(error < 0.05, "{model}: {error}");
    }
}

/// Every other town is of class 1, as is any row with no age. The other cells say nothing.
fn towns(rows: usize, seed: u64) -> Data {
    let draws = laws::normal::<f64>([rows, 2], &mut Rng::seeded(seed)).to_matrix();
    let has_age = |row: usize| !row.is_multiple_of(5);
    let line = |row: usize| {
        let town = ["Ayr", "Bath", "Cork", "Deal", "Ely", "Fife", "Gort", "Hull"][row % 8];
        let age =
            if has_age(row) { format!("{:.0}", 40.0 + 9.0 * draws[[row, 0]]) } else { "".into() };
        format!("{town},{age},{}\n", if draws[[row, 1]] > 0.0 { "cat" } else { "dog" })
    };
    let text = format!("town,age,pet\n{}", String::from_iter((0..rows).map(line)));
    let labels = (0..rows).map(|row| u8::from(row % 2 == 1 || !has_age(row)).to_string());
    Data::from_reader("towns", text.as_bytes()).unwrap().with_labels(labels.collect()).unwrap()
}

#[test]
fn a_few_labels_teach_categories_in_any_order_and_gaps() {
    let (rows, test) = (towns(800, 0), towns(400, 1));
    for model in ["m2", "sdgm", "aae", "infinite-vae"] {
        let fitted = Fit::new(&rows).model(model).labelled(100).epochs(60).seed(1).run().unwrap().0;
        let error = fitted.evaluate(&test, Some(1)).unwrap().error_rate.unwrap();
        assert!(error < 0.02, "{model}: {error}");
    }
}

#[test]
fn classify_encode_and_evaluate_agree_on_a_table_of_categories() {
    let (rows, test) = (towns(800, 0), towns(400, 1));
    let fitted = Fit::new(&rows).model("m1-m2").labelled(100).epochs(5).seed(1).run().unwrap().0;
    let (classes, codes) = (fitted.classify(&test).unwrap(), fitted.encode(&test).unwrap());
    for (sure, code) in classes.to_array().iter().zip(codes.to_array().outer_iter()) {
        let of_last = code[code.len() - 1];
        assert!((sure - of_last.max(1.0 - of_last)).abs() < 1e-5, "{sure}, {code}");
    }
    let pairs = classes.labels().unwrap().iter().zip(test.labels().unwrap());
    let wrong = pairs.filter(|(guess, label)| guess != label).count();
    assert_eq!(fitted.evaluate(&test, Some(1)).unwrap().error_rate, Some(wrong as f64 / 400.0));
}

#[test]
fn an_aae_of_two_columns_samples_the_label_asked_for_with_any_seed() {
    let places = Array2::from_shape_fn((600, 1), |(row, _)| (row % 2) as f64 * 4.0);
    let values = laws::normal::<f64>([600, 2], &mut Rng::seeded(0)).to_matrix() * 0.3 + places;
    let rows = with_labels(values, |row| (row % 2).to_string());
    for seed in 2..5 {
        let fitted =
            Fit::new(&rows).model("aae").labelled(20).epochs(100).seed(seed).run().unwrap().0;
        let samples = fitted.sample_with(200, &Sampling::default().given("label", "1"), 0).unwrap();
        let mean = samples.to_array().mean().unwrap();
        assert!((mean - 4.0).abs() < 0.3, "{seed}: {mean}");
    }
}

#[test]
fn numbers_as_labels_are_predicted_in_their_own_units_with_intervals() {
    // A bar of four bits, whose label is 1000 plus ten times its place.
    let bars = |rows| {
        let bit = |(row, cell): (usize, usize)| f64::from((row % 9..row % 9 + 4).contains(&cell));
        with_labels(Array2::from_shape_fn((rows, 12), bit), |row| {
            (1000 + 10 * (row % 9)).to_string()
        })
    };
    let (rows, settings) = (
        bars(450),
        Overrides::default().set("pretrain", "5").set("frequencies", "32").set("sample_steps", "2"),
    );
    let fit = |rows| Fit::new(rows).model("dbn-gp").settings(settings.clone()).epochs(10).seed(1);
    let fitted = fit(&rows).labelled(200).run().unwrap().0;
    let predicted = fitted.predict(&bars(9).without_labels(), "label").unwrap().to_array();
    for (place, row) in predicted.outer_iter().enumerate() {
        assert!(
            (row[0] - 1000.0 - 10.0 * place as f64).abs() < 3.0
                && row[1] < row[0]
                && row[0] < row[2],
            "{row}"
        );
    }
    assert!(fitted.evaluate(&bars(90), None).unwrap().rmse.unwrap() < 2.0);
    assert!(fitted.predict(&rows, "3").unwrap_err().to_string().contains("only `label`"));

    let (words, unlabelled) =
        (with_labels(rows.to_array(), |_| "cat".into()), rows.clone().without_labels());
    assert!(fit(&words).run().err().unwrap().to_string().contains("`cat`"));
    assert!(fit(&unlabelled).run().err().unwrap().to_string().contains("no training row has one"));
}
