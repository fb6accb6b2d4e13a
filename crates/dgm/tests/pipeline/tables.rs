//! Messy tables, from a file's text to samples, fills and p-values.

use std::sync::LazyLock;

use approx::assert_abs_diff_eq;
use dgm::catalogue::{self, DataKind};
use dgm::core::{Context, Kind, Measure, Rng};
use dgm::data::Columns;
use dgm::{Comparing, Data, Fit, Fitted, Overrides, Reporting, Sampling, Scoring};

const HEADER: &str =
    "name,married,spouse_age,plan,price,claim,rate,zip,country,joined,version,notes";

/// People, with one of each awkward kind of column.
fn people(count: usize, seed: u64) -> String {
    let noise = Context::<f64>::new(count, &mut Rng::seeded(seed)).uniform(9).to_matrix();
    let line = |(row, u): (usize, dgm::core::ndarray::ArrayView1<f64>)| {
        let spouse =
            if u[0] < 0.5 { format!("yes,{}", (25.0 + 40.0 * u[1]) as u32) } else { "no,".into() };
        let (plan, base) = match u[2] {
            ..0.005 => ("gold", 200.0),
            ..0.5 => ("=1+1", 10.0),
            _ => ("<script>", 50.0),
        };
        let claim = if u[4] < 0.9 { 0.0 } else { (8.0 * u[5]).exp() };
        let (rate, zip) =
            ((u[6] / 0.95).min(1.0), ["02116", "10001", "00501"][(3.0 * u[7]) as usize]);
        let (country, day) = (if zip == "00501" { "NA" } else { "DE" }, 1 + (28.0 * u[8]) as u32);
        format!(
            "Person {seed}-{row},{spouse},{plan},{:.2},{claim:.2},{rate:.4},{zip},{country},2024-02-{day:02},3,\n",
            base + 10.0 * u[3]
        )
    };
    format!("{HEADER}\n{}", String::from_iter(noise.outer_iter().enumerate().map(line)))
}

fn read(text: &str) -> Data {
    Data::from_reader("people", text.as_bytes()).unwrap()
}

fn read_like(text: &str, fitted: &Fitted) -> Data {
    Data::from_reader_with("later", text.as_bytes(), Columns::like(fitted.schema())).unwrap()
}

/// The cells of each row, as they are written.
fn cells(data: &Data) -> Vec<Vec<String>> {
    let row = |row: dgm::core::ndarray::ArrayView1<f64>| {
        row.iter().enumerate().map(|(place, &value)| data.schema().spell(place, value)).collect()
    };
    data.to_array().outer_iter().map(row).collect()
}

fn share(rows: &[Vec<String>], holds: impl Fn(&[String]) -> bool) -> f64 {
    rows.iter().filter(|row| holds(row)).count() as f64 / rows.len() as f64
}

fn reloaded(fitted: &Fitted) -> Fitted {
    Fitted::from_bytes(&fitted.to_file().to_bytes().unwrap()).unwrap()
}

fn small() -> Overrides {
    Overrides::default()
        .set("hidden", "48")
        .set("members", "2")
        .set("components", "4")
        .set("steps", "1500")
}

static MODEL: LazyLock<Fitted> = LazyLock::new(|| {
    reloaded(&Fit::new(&read(&people(6000, 0))).settings(small()).seed(0).run().unwrap().0)
});

#[test]
fn samples_keep_point_masses_gaps_and_the_way_that_cells_are_written() {
    let rows = cells(&MODEL.sample(4000, 0).unwrap());
    assert_abs_diff_eq!(share(&rows, |row| row[5] == "0.00"), 0.9, epsilon = 0.02);
    assert_abs_diff_eq!(share(&rows, |row| row[6] == "1.0000"), 0.05, epsilon = 0.015);
    assert!(share(&rows, |row| (row[1] == "no") == row[2].is_empty()) > 0.99);
    assert!(share(&rows, |row| (row[7] == "00501") == (row[8] == "NA")) > 0.99);
    for row in &rows {
        let [price, claim, rate] = [4, 5, 6].map(|place| row[place].parse::<f64>().unwrap());
        assert!(format!("{price:.2}") == row[4] && claim >= 0.0 && rate <= 1.0, "{row:?}");
        assert!(
            row[0].starts_with("new-") && (row[2].is_empty() || row[2].parse::<u8>().is_ok()),
            "{row:?}"
        );
        assert!(["gold", "=1+1", "<script>"].contains(&&*row[3]) && row[7].len() == 5, "{row:?}");
        assert!(
            row[9].starts_with("2024-02-")
                && row[9].len() == 10
                && row[10] == "3"
                && row[11].is_empty(),
            "{row:?}"
        );
    }
    assert!(!String::from_utf8_lossy(&MODEL.to_file().to_bytes().unwrap()).contains("Person"));
}

#[test]
fn a_rare_class_can_be_given_and_an_unknown_one_cannot() {
    let given =
        |column, value| MODEL.sample_with(500, &Sampling::default().given(column, value), 0);
    let rows = cells(&given("Plan", "GOLD").unwrap());
    assert!(rows.len() == 500 && share(&rows, |row| row[3] == "gold") == 1.0);
    let dear = share(&rows, |row| row[4].parse::<f64>().unwrap() > 100.0);
    assert!(dear > 0.9, "{dear}");
    assert!(
        share(&cells(&given("spouse_age", "30").unwrap()), |row| row[1] == "yes" && row[2] == "30")
            > 0.98
    );
    for (column, value, expected) in [
        ("plan", "tin", "gold"),
        ("spouse_age", "3", "from 25 to 64"),
        ("version", "4", "are 3"),
        ("name", "x", "not modelled"),
    ] {
        let error = given(column, value).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn imputing_follows_the_other_cells_and_invents_no_spouse() {
    let text = "A,no,,,55.00,0,0.5,,NA,,,\nB,yes,,=1+1,,0,0.5,00501,,2024-02-03,3,\n,,40,gold,205.123,0,0.5,10001,DE,2024-02-03,3,";
    let rows = read_like(&format!("{HEADER}\n{text}"), &MODEL);
    let guesses = cells(&MODEL.impute(&rows).unwrap());
    assert_eq!(
        guesses[0][2..].join(","),
        format!(",<script>,55.00,0.00,0.5000,00501,NA,{},3,", guesses[0][9])
    );
    assert_abs_diff_eq!(guesses[1][2].parse::<f64>().unwrap(), 44.5, epsilon = 3.0);
    assert_abs_diff_eq!(guesses[1][4].parse::<f64>().unwrap(), 15.0, epsilon = 1.0);
    assert_eq!([&guesses[1][8], &guesses[2][0], &guesses[2][1]], ["NA", "", "yes"]);
    let drawn = MODEL.impute_at_random(&rows, &mut Rng::seeded(0)).unwrap();
    assert!(
        drawn.column(2)[0].is_nan() && drawn.column(2)[1] >= 25.0 && drawn.column(4)[2] == 205.123
    );
}

#[test]
fn fresh_rows_raise_few_alarms_and_odd_rows_are_flagged_and_explained() {
    let fresh = MODEL.anomalies(&read_like(&people(3000, 1), &MODEL), Scoring::default()).unwrap();
    assert_abs_diff_eq!(
        fresh.p_values.mapv(|p| f64::from(p <= 0.05)).mean().unwrap(),
        0.05,
        epsilon = 0.02
    );
    assert_eq!((fresh.likelihood.kind, fresh.likelihood.measure), (Kind::Estimate, Measure::Mixed));

    let line = |plan, price| format!("X,yes,40,{plan},{price},0,0.5,10001,DE,2024-02-10,3,\n");
    let lines = [
        line("=1+1", "15"),
        line("=1+1", "55"),
        line("tin", "15"),
        line("=1+1", "1e4"),
        line("=1+1", "1e9"),
        line("=1+1", "1e300"),
    ];
    let odd = MODEL
        .anomalies(
            &read_like(&format!("{HEADER}\n{}", lines.concat()), &MODEL),
            Scoring { explain: true, samples: None },
        )
        .unwrap();
    let (scores, p_values) = (odd.likelihood.log_prob.to_vec(), odd.p_values.to_vec());
    assert!(
        odd.likelihood.kind == Kind::Exact
            && scores[2] < scores[0] - 15.0
            && scores[3..].is_sorted_by(|a, b| a > b && b.is_finite()),
        "{scores:?}"
    );
    assert!(
        p_values[0] > 0.3
            && p_values[1..].iter().all(|&p| p < 0.05)
            && p_values[3..].is_sorted_by(|a, b| a > b),
        "{p_values:?}"
    );
    assert_eq!(odd.blamed.unwrap()[2..], ["plan", "price", "price", "price"]);
}

#[test]
fn users_text_stays_text_in_the_report() {
    let train = read_like(&people(600, 0), &MODEL);
    let reporting = Reporting { train: Some(&train), show_rows: true };
    let page = MODEL.report_with(&read_like(&people(300, 2), &MODEL), reporting).unwrap().page;
    assert!(
        page.contains("&lt;script&gt;")
            && !page.contains("<script")
            && !page.contains("http")
            && !page.contains("NaN")
    );
    assert!(
        ["Training", "Columns", "Pairs", "AUROC", "Exact copies", "<mark>"]
            .iter()
            .all(|part| page.contains(part))
    );
}

/// y is 10 higher where the kind is `b`, and every row has a gap.
fn holed(count: usize) -> Data {
    let line = |row: usize| {
        let mut cells = [
            ["a", "b"][row % 2].into(),
            format!("{:.2}", (row % 2 * 10) as f64 + (row * 37 % 100) as f64 / 100.0),
            (row % 7).to_string(),
        ];
        cells[[0, 1, 2, 2, 2][row % 5]].clear();
        cells.join(",") + "\n"
    };
    read(&format!("kind,y,z\n{}", String::from_iter((0..count).map(line))))
}

#[test]
fn models_of_every_family_learn_a_table_in_which_each_row_has_a_gap() {
    let rows = holed(5000);
    let at_rate = |rate| Overrides::default().set("learning_rate", rate).set("schedule", "cosine");
    let cases = [
        ("table", small(), 20),
        ("made", at_rate("0.005"), 60),
        ("nade", at_rate("0.02"), 60),
        (
            "nsf",
            at_rate("0.01").set("layers", "4").set("hidden", "24,24").set("weight_decay", "0"),
            30,
        ),
        ("vae", at_rate("0.005").set("hidden", "64,64"), 100),
    ];
    for (model, settings, epochs) in cases {
        let fitted = reloaded(
            &Fit::new(&rows)
                .model(model)
                .settings(settings)
                .epochs(epochs)
                .seed(0)
                .run()
                .unwrap()
                .0,
        );
        let samples = cells(&fitted.sample(2000, 0).unwrap());
        let both = Vec::from_iter(
            samples.iter().filter(|row| !row[0].is_empty() && !row[1].is_empty()).cloned(),
        );
        let agreeing =
            share(&both, |row| (row[0] == "b") == (row[1].parse::<f64>().unwrap() > 5.0));
        assert!(
            agreeing > 0.88 && (share(&samples, |row| row[2].is_empty()) - 0.6).abs() < 0.06,
            "{model}: {agreeing}"
        );
    }
}

#[test]
fn every_model_of_tables_takes_one_and_its_masses_do_not_pass_one() {
    let rows = read(&format!("a,b\n{}", "x,p\ny,q\nx,r\ny,\nx,p\n".repeat(12)));
    let all = read("a,b\nx,p\ny,q\nx,r\ny,p\nx,q\ny,r\n");
    for entry in catalogue::all().iter().filter(|entry| entry.data.contains(&DataKind::Table)) {
        let labelled =
            rows.clone().with_labels((0..60).map(|row| (row % 2).to_string()).collect()).unwrap();
        let data = if ["acgan", "dbn-gp", "m2", "m1-m2", "adgm", "sdgm"].contains(&entry.name) {
            &labelled
        } else {
            &rows
        };
        let fitted =
            Fit::new(data).model(entry.name).settings(crate::quick(entry)).epochs(1).seed(0).run();
        let fitted = reloaded(&fitted.unwrap_or_else(|error| panic!("{}: {error}", entry.name)).0);
        assert!(
            cells(&fitted.sample(5, 0).unwrap()).iter().all(|row| ["x", "y"].contains(&&*row[0])),
            "{}",
            entry.name
        );
        assert_eq!(
            fitted.impute(&rows.select_rows(&[3])).is_ok(),
            entry.can.contains(&"impute"),
            "{}",
            entry.name
        );
        if ["made", "nade", "maf", "table"].contains(&entry.name) {
            let likelihood = fitted.score(&all, Some(2000)).unwrap();
            assert!(
                (likelihood.log_prob.exp().sum() - 1.0).abs() < 0.06,
                "{}: {likelihood:?}",
                entry.name
            );
            assert_eq!(
                (likelihood.kind == Kind::Exact, likelihood.measure),
                (entry.name == "table", Measure::Mass)
            );
        }
    }
}

#[test]
fn another_model_has_p_values_from_its_likelihood_and_takes_a_category_as_a_condition() {
    let text = |seed| {
        let noise = dgm::core::laws::normal::<f64>([3000], &mut Rng::seeded(seed));
        format!(
            "kind,y\n{}",
            String::from_iter(noise.values().iter().enumerate().map(|(row, z)| format!(
                "{},{}\n",
                ["a", "b"][row % 2],
                z + (row % 2 * 10) as f64
            )))
        )
    };
    let rows = read(&text(0));
    let fitted = reloaded(
        &Fit::new(&rows).model("maf").condition("kind").epochs(15).seed(0).run().unwrap().0,
    );
    let p_values = fitted.anomalies(&read(&text(1)), Scoring::default()).unwrap().p_values;
    assert_abs_diff_eq!(
        p_values.mapv(|p| f64::from(p <= 0.05)).mean().unwrap(),
        0.05,
        epsilon = 0.03
    );
    let samples = fitted.sample_with(400, &Sampling::default().given("kind", "b"), 0).unwrap();
    assert_abs_diff_eq!(samples.column(1).iter().sum::<f64>() / 400.0, 10.0, epsilon = 0.5);
    assert_eq!(cells(&fitted.decode(&fitted.encode(&rows).unwrap()).unwrap())[1][0], "b");
}

#[test]
fn a_comparison_ranks_by_held_out_likelihood_with_baselines_at_their_closed_forms() {
    let noise = dgm::core::laws::normal::<f64>([2500, 2], &mut Rng::seeded(0)).to_matrix();
    let rows =
        Data::from_array("rows", noise.dot(&dgm::core::ndarray::array![[1.0, 1.0], [0.0, 0.1]]))
            .unwrap();
    let all = dgm::compare(
        &rows,
        &Comparing { models: vec!["fvsbn"], time: None, seed: 0, ..Comparing::default() },
        |_, _| (),
    )
    .unwrap();
    let nll = |name| all.iter().find(|standing| standing.model == name).unwrap().nll.unwrap();
    assert_abs_diff_eq!(nll("gaussian"), 2.838 + 0.1_f64.ln(), epsilon = 0.15);
    assert_abs_diff_eq!(nll("gaussian-mixture"), nll("gaussian"), epsilon = 0.03);
    assert_abs_diff_eq!(nll("independent"), 2.843, epsilon = 0.15);
    assert!(
        all.is_sorted_by_key(|standing| standing.nll)
            && all[3].model == "independent"
            && all[3].rank == Some(4)
    );
}
