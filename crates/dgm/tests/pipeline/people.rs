//! Nothing of one person reaches a model file, a sample or a report.

use std::collections::HashSet;

use dgm::core::ndarray::{Array2, ArrayView1};
use dgm::core::{Context, Rng, laws};
use dgm::data::{Columns, Label};
use dgm::{Data, Fit, Fitted, Overrides, Reporting, Sampling, Scoring};

const HEADER: &str = "Akte,Nachname,Kontakt,Handy,Befund,Gehalt,Puls";

/// 60 people with six rows each. Every tenth has an illness that nobody else has.
fn clinic() -> String {
    let noise = Context::<f64>::new(360, &mut Rng::seeded(3)).uniform(1).to_matrix();
    let line = |(row, u): (usize, ArrayView1<f64>)| {
        let who = row % 60;
        let name =
            format!("Qz{}{}", char::from(b'a' + (who % 26) as u8), ["ix", "ux", "ox"][who / 26]);
        let illness = if who % 10 == 0 {
            format!("Morbus {name}")
        } else {
            ["Gicht", "Grippe"][who % 2].into()
        };
        let (phone, salary) = (4_917_100_000_u64 + who as u64 * 7919, 31_013 + who * who * 37);
        format!(
            "K-{:05},{name},{name}@post.test,{phone},{illness},{salary},{:.0}\n",
            700 + who,
            60.0 + 30.0 * u[0]
        )
    };
    format!("{HEADER}\n{}", String::from_iter(noise.outer_iter().enumerate().map(line)))
}

fn read(text: &str) -> Data {
    Data::from_reader("clinic", text.as_bytes()).unwrap()
}

fn text_of(rows: &Data) -> String {
    let mut bytes = Vec::new();
    rows.write_csv(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn metadata(fitted: &Fitted) -> String {
    let file = fitted.to_file();
    format!("{} {}", file.settings, file.pipeline)
}

fn numbers_in(text: &str) -> HashSet<u64> {
    let words = text.split(|c: char| !c.is_ascii_digit() && c != '.');
    words.filter_map(|word| word.parse().ok()).map(f64::to_bits).collect()
}

fn briefly<'a>(rows: &'a Data, model: &'a str) -> Fit<'a> {
    let settings = crate::quick(dgm::catalogue::find(model).unwrap());
    Fit::new(rows).model(model).settings(settings).epochs(3).seed(1)
}

#[test]
fn no_model_keeps_samples_or_reports_anything_of_one_person() {
    let (file, rows) = (clinic(), read(&clinic()));
    let cells = |places: std::ops::Range<usize>| {
        HashSet::<_>::from_iter(
            file.lines()
                .skip(1)
                .flat_map(|line| line.split(',').take(places.end).skip(places.start)),
        )
    };
    let salaries = numbers_in(&Vec::from_iter(cells(5..6)).join(" "));
    for model in ["table", "vae", "nsf", "wgan-gp", "nade"] {
        let fitted = briefly(&rows, model).run().unwrap().0;
        let (stored, page) = (metadata(&fitted), fitted.report(&rows, None).unwrap());
        let samples = text_of(&fitted.sample(2000, 0).unwrap());
        for text in [&stored, &samples, &page] {
            assert!(
                !text.contains("Morbus") && cells(0..4).iter().all(|cell| !text.contains(cell)),
                "{model}"
            );
            assert!(text.contains("Gicht"), "{model}");
        }
        assert!(stored.contains("(other)") && page.contains("(other)"), "{model}");
        assert!(
            numbers_in(&stored).is_disjoint(&salaries) && numbers_in(&page).is_disjoint(&salaries),
            "{model}"
        );
        assert!(samples.lines().nth(1).unwrap().contains("@example.com,"));
    }
}

#[test]
fn a_model_of_plain_numbers_stores_no_rare_one() {
    // A heavy tail, whose median is stored, and a short list with one rare value.
    let z = laws::normal::<f64>([201], &mut Rng::seeded(0));
    let values = Array2::from_shape_fn((201, 2), |(row, column)| match column {
        0 => (1e4 + (3.0 * z.values()[row] + 9.0).exp()).round(),
        _ => [1111.0, 2222.0, 7777.0][row % 2 + usize::from(row == 7)],
    });
    let rows = Data::from_array("rows", values).unwrap();
    let stored = numbers_in(&metadata(&briefly(&rows, "maf").run().unwrap().0));
    assert!(stored.contains(&2222_f64.to_bits()));
    assert!(
        rows.column(0).into_iter().chain([7777.0]).all(|value| !stored.contains(&value.to_bits()))
    );
}

#[test]
fn validation_holds_out_whole_people() {
    // With seven rows each, a tenth of the rows is not a whole number of people.
    let line = |row: usize| format!("p{}@post.test,{}\n", row % 43, row % 11);
    let uneven = read(&format!("to,n\n{}", String::from_iter((0..301).map(line))));
    for model in ["table", "made"] {
        let history = briefly(&uneven, model).run().unwrap().1;
        assert!(
            history.valid_rows.is_multiple_of(7) && history.valid_rows > 0,
            "{model}: {history:?}"
        );
    }
    let rows = read(&clinic());
    let [few, rest] = dgm::table::People::of(&rows).hold_out(72, &mut Rng::seeded(0));
    let people = |rows: &[usize]| HashSet::<_>::from_iter(rows.iter().map(|row| row % 60));
    assert!(few.len() == 72 && rest.len() == 288 && people(&few).is_disjoint(&people(&rest)));
}

#[test]
fn a_pooled_value_is_scored_as_such_and_keeps_its_cell() {
    let rows = read(&clinic());
    let fitted = briefly(&rows, "table").run().unwrap().0;
    let later = "Befund,Gehalt,Puls\nMorbus Qzaix,40000,\nMorbus Neu,40000,\n(other),40000,\n";
    let later =
        Data::from_reader_with("later", later.as_bytes(), Columns::like(fitted.schema())).unwrap();
    let scores = fitted.anomalies(&later, Scoring::default()).unwrap().likelihood.log_prob;
    assert!(scores[0] == scores[1] && scores[0] == scores[2] && scores[0] > -20.0, "{scores}");
    assert!(text_of(&fitted.impute(&later).unwrap()).contains("Morbus Neu,40000,7"));
    let error =
        fitted.sample_with(1, &Sampling::default().given("Befund", "Morbus Qzaix"), 0).unwrap_err();
    assert!(error.to_string().contains("too seldom"), "{error}");
    let again =
        Data::from_reader_with("clinic", clinic().as_bytes(), Columns::like(fitted.schema()))
            .unwrap();
    let resumed = Fit::new(&again).resume(fitted).epochs(5).run().unwrap().0;
    assert_eq!(
        resumed.sample(3, 0).unwrap(),
        briefly(&rows, "table").epochs(5).run().unwrap().0.sample(3, 0).unwrap()
    );
}

#[test]
fn rare_values_and_real_rows_are_kept_only_on_request() {
    let rows = read(&clinic());
    let safe = briefly(&rows, "table").run().unwrap().0;
    let shown = safe.report_with(&rows, Reporting { train: None, show_rows: true }).unwrap();
    assert!(safe.warnings().is_empty() && shown.page.contains("<mark>"));
    assert!(
        shown
            .verdict
            .checks
            .iter()
            .any(|check| check.name == "shareable" && check.passed == Some(true))
    );
    let open = briefly(&rows, "table").keep_rare(true).run().unwrap().0;
    assert!(metadata(&open).contains("Morbus") && !metadata(&open).contains("post.test"));
    assert!(
        open.warnings()[0].contains("not for sharing")
            && open.report(&rows, None).unwrap().contains("not for sharing")
    );
}

#[test]
fn labels_and_conditions_are_protected_too() {
    let labelled = |name| {
        let columns = Columns { label: Label::Column(name), ..Columns::default() };
        Data::from_reader_with("clinic", clinic().as_bytes(), columns).unwrap()
    };
    let error = briefly(&labelled("Nachname"), "maf").run().err().unwrap();
    assert!(error.to_string().contains("its labels identify people"), "{error}");
    let (by_label, rows) = (labelled("Befund"), read(&clinic()));
    for (fit, rows) in
        [(briefly(&by_label, "maf"), &by_label), (briefly(&rows, "maf").condition("Befund"), &rows)]
    {
        let fitted = fit.run().unwrap().0;
        assert!(
            !metadata(&fitted).contains("Morbus")
                && fitted.score(rows, None).unwrap().nll().is_finite()
        );
    }
}

#[test]
fn a_few_people_are_enough_to_train_on() {
    let line = |row: usize| format!("Qz{row} Xy,q{row}@post.test,{}\n", 40_000 + row * row * 311);
    let rows = read(&format!("name,email,salary\n{}", String::from_iter((0..17).map(line))));
    let fitted =
        Fit::new(&rows).settings(Overrides::default().set("steps", "200")).seed(0).run().unwrap().0;
    let salaries = fitted.sample(500, 0).unwrap().column(2);
    assert!(salaries.iter().all(|salary| (40_001.0..119_616.0).contains(salary)));
}
