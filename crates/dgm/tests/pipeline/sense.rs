//! Samples, fills, predictions and scores that an analyst can believe.

use std::sync::LazyLock;

use approx::assert_abs_diff_eq;
use dgm::core::{Context, Rng};
use dgm::data::Columns;
use dgm::table::Filling;
use dgm::{Comparison, Data, Fit, Fitted, Overrides, Sampling, Scoring, catalogue};

/// The text of `count` lines, each made from four uniform numbers and four standard normal ones.
fn text(header: &str, count: usize, seed: u64, line: impl Fn(&[f64], &[f64]) -> String) -> String {
    let context = &mut Context::<f64>::new(count, &mut Rng::seeded(seed));
    let (uniform, normal) = (context.uniform(4), context.normal(4));
    let lines = uniform.values().chunks(4).zip(normal.values().chunks(4));
    format!("{header}\n{}", String::from_iter(lines.map(|(u, z)| line(u, z) + "\n")))
}

fn read(text: &str) -> Data {
    Data::from_reader("rows", text.as_bytes()).unwrap()
}

fn fitted(rows: &Data, steps: &str) -> Fitted {
    let small = Overrides::default()
        .set("hidden", "32")
        .set("members", "2")
        .set("folds", "4")
        .set("dropout", "0");
    let fitted =
        Fit::new(rows).settings(small.set("blocks", "1").set("steps", steps)).seed(0).run();
    Fitted::from_bytes(&fitted.unwrap().0.to_file().to_bytes().unwrap()).unwrap()
}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let values = Vec::from_iter(values);
    values.iter().sum::<f64>() / values.len() as f64
}

fn alarms(model: &Fitted, rows: &Data) -> Vec<f64> {
    model
        .anomalies(rows, Scoring::default())
        .unwrap()
        .p_values
        .iter()
        .map(|&p| f64::from(p <= 0.05))
        .collect()
}

/// Rides of two minutes a kilometre, give or take one, in the first nine months of a year. A longer one is likelier to be paid by card, and only a card has a tip.
fn rides(year: u32, count: usize) -> Data {
    read(&text("start,end,km,paid,tip", count, year.into(), |u, z| {
        let (day, km) = (
            format!(
                "{year}-{:02}-{:02}",
                1 + (9.0 * u[0]) as u32,
                1 + (28.0 * (9.0 * u[0]).fract()) as u32
            ),
            3.0 + 12.0 * u[1],
        );
        let start = (6.0 + 12.0 * u[2]) * 3600.0;
        let [start, end] = [start, start + 120.0 * km + 60.0 * z[0]]
            .map(|at| at as u32)
            .map(|at| format!("{day} {:02}:{:02}:{:02}", at / 3600, at / 60 % 60, at % 60));
        let paid =
            if u[3] < u[1] { format!("card,{:.2}", (0.3 * z[1]).exp()) } else { "cash,".into() };
        format!("{start},{end},{km:.2},{paid}")
    }))
}

static RIDES: LazyLock<Fitted> = LazyLock::new(|| fitted(&rides(2023, 3000), "1200"));

#[test]
fn durations_are_the_real_ones_and_go_with_distance() {
    assert_eq!(RIDES.rules()[..2], ["tip is empty if paid = cash", "end >= start"]);
    let rows = RIDES.sample(3000, 0).unwrap();
    let errors = (0..3000)
        .map(|row| (rows.cell(row, 1) - rows.cell(row, 0) - 120.0 * rows.cell(row, 2)).abs());
    // That of a normal error of one minute is 48 seconds, and that of unrelated durations is 480.
    assert_abs_diff_eq!(mean(errors), 48.0, epsilon = 12.0);
}

#[test]
fn being_later_is_no_anomaly_and_being_far_later_is() {
    assert_abs_diff_eq!(mean(alarms(&RIDES, &rides(2025, 1500))), 0.05, epsilon = 0.025);
    assert_eq!(mean(alarms(&RIDES, &rides(2087, 50))), 1.0);
    let (train, later) = (rides(2023, 600), rides(2025, 600));
    let report =
        RIDES.report_with(&later, dgm::Reporting { train: Some(&train), show_rows: false });
    assert_eq!(report.unwrap().verdict.fit_to_share(), Some(true));
}

#[test]
fn a_range_or_a_gap_can_be_given() {
    let sample = |options: Sampling| RIDES.sample_with(2000, &options, 0);
    let is_card = |rows: &Data| mean(rows.cells(4).map(|tip| f64::from(!tip.is_nan())));
    let long = Sampling::default().given_range("km", Comparison::Above, "12");
    let rows = sample(long.given_range("start", Comparison::Below, "2023-02-01")).unwrap();
    assert!(
        rows.cells(2).all(|km| km > 12.0) && rows.cells(0).all(|start| start < 1_675_209_600.0)
    );
    assert_abs_diff_eq!(mean(rows.cells(2)), 13.5, epsilon = 0.2);
    assert_abs_diff_eq!(is_card(&rows), 0.875, epsilon = 0.06);
    let rows = sample(Sampling::default().given("tip", "")).unwrap();
    assert!(
        is_card(&rows) == 0.0
            && mean(rows.cells(3).map(|paid| f64::from(rows.schema().spell(3, paid) == "cash")))
                > 0.97
    );
    for (options, cause) in [
        (Sampling::default().given("km", ""), "never empty"),
        (Sampling::default().given_range("km", Comparison::AtLeast, "99"), "no values past `99`"),
        (Sampling::default().given_range("paid", Comparison::Above, "card"), "have no order"),
        (
            Sampling::default().given("paid", "cash").given("tip", "1"),
            "tip is empty if paid = cash",
        ),
    ] {
        let error = sample(options).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn predicted_intervals_cover_and_probabilities_are_the_true_ones() {
    let later = rides(2023, 5000).select_rows(&Vec::from_iter(3000..5000));
    for (target, place, width) in [("end", 1, 197.0), ("km", 2, 1.6)] {
        let others = later.select_columns(&Vec::from_iter((0..5).filter(|&other| other != place)));
        let own = RIDES.predict(&others, target).unwrap();
        assert_eq!(own.to_array(), RIDES.predict(&later, target).unwrap().to_array());
        let covers = (0..2000).map(|row| {
            f64::from((own.cell(row, 1)..=own.cell(row, 2)).contains(&later.cell(row, place)))
        });
        assert_abs_diff_eq!(mean(covers), 0.9, epsilon = 0.04);
        assert_abs_diff_eq!(
            mean((0..2000).map(|row| own.cell(row, 2) - own.cell(row, 1))) / width,
            1.0,
            epsilon = 0.25
        );
    }
    let mut values = later.to_array();
    values.column_mut(4).fill(f64::NAN);
    let own = RIDES.predict(&later.with_values(values).unwrap(), "paid").unwrap();
    let card = own.schema().find("p_card").unwrap();
    assert!(
        mean((0..2000).map(|row| (own.cell(row, card) - (later.cell(row, 2) - 3.0) / 12.0).abs()))
            < 0.05
    );
    assert_eq!(own.schema().names.as_ref().unwrap()[..2], ["label", "probability"]);
    assert!(RIDES.predict(&later, "fare").unwrap_err().to_string().contains("no column `fare`"));
}

#[test]
fn copied_rows_raise_no_more_alarms_and_a_placeholder_raises_one() {
    let line = |u: &[f64], z: &[f64]| {
        let age = if u[0] < 0.015 { 999 } else { 20 + (50.0 * u[1]) as u32 };
        format!("{age},{:.3},{:.3},{:.3},{:.3}", z[0], z[1], z[2], z[3])
    };
    let once = read(&text("age,a,b,c,d", 500, 1, line));
    let model = fitted(&once.select_rows(&Vec::from_iter((0..3000).map(|row| row % 500))), "500");
    let fresh = read(&text("age,a,b,c,d", 2000, 2, line));
    let alarms = alarms(&model, &fresh);
    assert_abs_diff_eq!(mean(alarms.iter().copied()), 0.05, epsilon = 0.025);
    assert_eq!(mean(fresh.cells(0).zip(alarms).filter(|row| row.0 == 999.0).map(|row| row.1)), 1.0);
}

#[test]
fn a_fill_is_likely_and_on_its_step_and_only_a_rule_leaves_a_gap_in_a_draw() {
    let rows = read(&text("side,bearing,loan,age,pay", 1200, 3, |u, z| {
        let (side, centre) = if u[0] < 0.5 { ("north", 0.0) } else { ("east", 100.0) };
        let bearing = if u[1] < 0.1 {
            String::new()
        } else {
            format!("{}", (centre + 12.0 * z[0]).round().rem_euclid(360.0))
        };
        let loan = if u[2] < 0.1 {
            String::new()
        } else {
            format!("{}", 500.0 * (3.0 + 0.5 * z[1]).exp().round())
        };
        let pay = if u[3] < 1.0 / (1.0 + (-2.0 * z[2]).exp()) {
            String::new()
        } else {
            format!("{:.0}", 900.0 + 90.0 * z[3])
        };
        format!("{side},{bearing},{loan},{:.0},{pay}", 45.0 + 9.0 * z[2])
    }));
    let ensemble = Overrides::default().set("hidden", "32").set("blocks", "1").set("members", "6");
    let model = Fit::new(&rows).settings(ensemble.set("steps", "700")).seed(0).run().unwrap().0;
    let filled = model.impute(&rows).unwrap();
    for row in (0..1200).filter(|&row| rows.cell(row, 1).is_nan()) {
        let centre = if rows.schema().spell(0, rows.cell(row, 0)) == "north" { 0.0 } else { 100.0 };
        assert!(
            ((filled.cell(row, 1) - centre + 180.0).rem_euclid(360.0) - 180.0).abs() < 35.0,
            "{row}: {}",
            filled.cell(row, 1)
        );
    }
    let loans = (0..1200).filter(|&row| rows.cell(row, 2).is_nan()).map(|row| filled.cell(row, 2));
    assert!(loans.clone().all(|loan| loan % 500.0 == 0.0));
    assert_abs_diff_eq!(mean(loans), 500.0 * 3.125_f64.exp(), epsilon = 800.0);
    assert!(filled.first_gap().is_some());
    assert_eq!(
        model.impute_with(&rows, Filling { all: true, draw: None }).unwrap().first_gap(),
        None
    );
    assert_eq!(model.impute_at_random(&rows, &mut Rng::seeded(0)).unwrap().first_gap(), None);
}

#[test]
fn bits_in_one_hot_groups_go_to_the_table_and_only_it_takes_rules() {
    let bits = |count: usize, u: f64| {
        Vec::from_iter(
            (0..count).map(|bit| u8::from(bit == (u * count as f64) as usize).to_string()),
        )
        .join(",")
    };
    let rows =
        read(&text("a,b,c,d,e,f,g", 300, 0, |u, _| format!("{},{}", bits(3, u[0]), bits(4, u[1]))));
    assert_eq!(catalogue::default_for(&rows, false).name, "table");
    assert_eq!(Fit::new(&rows).rules().unwrap(), ["a + b + c = 1", "d + e + f + g = 1"]);
    assert_abs_diff_eq!(
        fitted(&rows, "100").score(&rows, None).unwrap().nll(),
        12_f64.ln(),
        epsilon = 0.05
    );
    assert_eq!(Fit::new(&rows).find_rules(false).rule("a <= d").rules().unwrap(), ["d >= a"]);
    let refusal = Fit::new(&rows).model("vae").rule("a <= d").run().err().unwrap();
    assert!(refusal.to_string().contains("keeps no rules"));
}

#[test]
fn a_table_with_gaps_in_an_identifier_and_a_pooled_value_resumes() {
    let text = text("email,kind,x", 60, 0, |u, z| {
        let email =
            if u[0] < 0.2 { String::new() } else { format!("p{}@post.test", (1e9 * u[1]) as u32) };
        format!("{email},{},{}", if u[2] < 0.05 { "rare" } else { "usual" }, z[0])
    });
    let first = Fit::new(&read(&text)).epochs(1).seed(0).run().unwrap().0;
    let again =
        Data::from_reader_with("again", text.as_bytes(), Columns::like(first.schema())).unwrap();
    assert_eq!(Fit::new(&again).resume(first).epochs(2).run().unwrap().0.info().epochs, 2);
}

#[test]
fn a_date_with_gaps_leaves_the_columns_before_it_as_they_are() {
    // The older half have left, and the others have no such date.
    let rows = read(&text("joined,left", 2000, 0, |u, _| {
        let [year, day, later] =
            [2000.0 + 20.0 * u[0], 1.0 + 28.0 * u[1], 1.0 + 28.0 * u[2]].map(|x| x as u32);
        let left = if year < 2010 {
            format!("{}-06-{later:02}", year + 1 + (5.0 * u[3]) as u32)
        } else {
            String::new()
        };
        format!("{year}-03-{day:02},{left}")
    }));
    let samples = fitted(&rows, "400").sample(4000, 0).unwrap();
    assert_abs_diff_eq!(
        mean(samples.cells(1).map(|left| f64::from(left.is_nan()))),
        0.5,
        epsilon = 0.05
    );
}
