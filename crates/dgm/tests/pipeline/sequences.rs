//! A table's rows as the steps of sequences.

use std::collections::HashMap;
use std::sync::LazyLock;

use approx::assert_abs_diff_eq;
use dgm::core::ndarray::{Array1, Array2};
use dgm::core::{Context, Kind, Rng};
use dgm::data::{Columns, Label};
use dgm::{
    Comparing, Data, Fit, Fitted, Forecasting, Order, Overrides, Reporting, Sampling, Scoring,
};

/// Endless uniform numbers, and standard normal ones.
pub struct Noise(pub Rng);

impl Noise {
    pub fn uniform(&mut self) -> f64 {
        Context::<f64>::new(1, &mut self.0).uniform(1).item()
    }

    pub fn normal(&mut self) -> f64 {
        Context::<f64>::new(1, &mut self.0).normal(1).item()
    }
}

pub fn keyed(name: &str, key: &str, text: &str) -> Data {
    let columns = Columns { label: Label::Column(key), ..Columns::default() };
    Data::from_reader_with(name, text.as_bytes(), columns).unwrap()
}

pub fn small(steps: &str) -> Overrides {
    let sizes =
        [("hidden", "32"), ("blocks", "1"), ("members", "1"), ("dropout", "0"), ("batch", "128")];
    sizes
        .into_iter()
        .fold(Overrides::default().set("steps", steps), |all, (key, value)| all.set(key, value))
}

pub fn reloaded(fit: Fit) -> Fitted {
    Fitted::from_bytes(&fit.seed(0).run().unwrap().0.to_file().to_bytes().unwrap()).unwrap()
}

fn fitted(rows: &Data, steps: &str) -> Fitted {
    reloaded(Fit::new(rows).sequences(true).model("table").settings(small(steps)))
}

pub fn written(rows: &Data) -> Vec<Vec<String>> {
    let mut text = Vec::new();
    rows.write_csv(&mut text).unwrap();
    let lines = String::from_utf8(text).unwrap();
    lines.lines().skip(1).map(|line| line.split(',').map(String::from).collect()).collect()
}

/// The date so many days into 2021 or 2022.
pub fn date(day: usize) -> String {
    let (mut month, mut left) = (0, day % 365);
    for days in [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30] {
        if left < days {
            break;
        }
        (month, left) = (month + 1, left - days);
    }
    format!("{}-{:02}-{:02}", 2021 + day / 365, month + 1, left + 1)
}

const EVENTS: [&str; 4] = ["view", "cart", "pay", "ship"];

/// Customers who go through the events once or, on the gold plan, twice, by day, and whose balance adds up. The lines are shuffled.
fn shoppers(count: usize, seed: u64) -> Data {
    let (noise, mut lines) = (&mut Noise(Rng::seeded(seed)), Vec::new());
    for customer in 0..count {
        let (plan, length) = [("basic", 4), ("gold", 8)][customer % 2];
        let (mut day, mut balance) = ((250.0 * noise.uniform()) as usize, 0);
        for event in EVENTS.iter().cycle().take(length) {
            let (amount, minute) =
                ((100.0 + 20.0 * noise.normal()) as i32, 540 + (480.0 * noise.uniform()) as usize);
            (day, balance) = (day + 1 + (4.0 * noise.uniform()) as usize, balance + amount);
            let time = format!("{} {:02}:{:02}", date(day), minute / 60, minute % 60);
            lines.push(format!(
                "{event},shopper{customer}@post.test,{plan},{time},{amount},{balance}\n"
            ));
        }
    }
    let lines = noise.0.permutation(lines.len()).into_iter().map(|line| &*lines[line]);
    keyed(
        "shoppers",
        "customer",
        &format!("event,customer,plan,at,amount,balance\n{}", String::from_iter(lines)),
    )
}

static SHOPPERS: LazyLock<Fitted> = LazyLock::new(|| fitted(&shoppers(400, 0), "700"));

#[test]
fn new_sequences_keep_their_order_their_constants_their_rules_and_their_hours() {
    let rows = written(&SHOPPERS.sample(300, 1).unwrap());
    let sequences = Vec::from_iter(rows.chunk_by(|a, b| a[1] == b[1]));
    assert_eq!(sequences.len(), 300);
    let mut usual = 0;
    for rows in &sequences {
        assert!(
            rows[0][1].ends_with("@example.com") && rows.iter().all(|row| row[2] == rows[0][2])
        );
        for pair in rows.windows(2) {
            let place = EVENTS.iter().position(|event| *event == pair[0][0]).unwrap();
            let [before, amount, after] =
                [&pair[0][5], &pair[1][4], &pair[1][5]].map(|cell| cell.parse::<i32>().unwrap());
            assert!(
                pair[1][0] == EVENTS[(place + 1) % 4]
                    && pair[1][3] > pair[0][3]
                    && before + amount == after,
                "{pair:?}"
            );
        }
        usual += usize::from(
            rows[0][0] == "view" && rows.len() == if rows[0][2] == "gold" { 8 } else { 4 },
        );
    }
    assert!(usual >= 285, "{usual}");
    assert!(rows.iter().all(|row| ("09".."17").contains(&&row[3][11..13])));
    let mornings =
        rows.iter().filter(|row| &row[3][11..13] < "13").count() as f64 / rows.len() as f64;
    assert_abs_diff_eq!(mornings, 0.5, epsilon = 0.07);

    let options = Sampling::default().given("plan", "gold").length(30);
    let rows = written(&SHOPPERS.sample_with(2, &options, 0).unwrap());
    assert!(rows.len() == 60 && rows.iter().all(|row| row[2] == "gold"));
    let refusal =
        SHOPPERS.sample_with(2, &Sampling::default().given("event", "pay"), 0).unwrap_err();
    assert!(refusal.to_string().contains("changes from row to row"), "{refusal}");
    let file = SHOPPERS.to_file().to_bytes().unwrap();
    assert!(!String::from_utf8_lossy(&file).contains("post.test"));
}

#[test]
fn a_step_is_scored_by_those_before_it_alone() {
    let rows = shoppers(30, 1);
    let (all, sequence) = (
        SHOPPERS.score(&rows, None).unwrap(),
        Order::ByTime.sequences(&rows).unwrap().into_iter().find(|rows| rows.len() == 8).unwrap(),
    );
    assert_eq!(all.kind, Kind::Exact);
    let mut alone = rows.select_rows(&sequence);
    let mut values = alone.to_array();
    values[[5, 3]] += 7.0;
    alone = alone.with_values(values).unwrap();
    let changed = SHOPPERS.score(&alone, None).unwrap().log_prob;
    (0..5).for_each(|step| {
        assert_abs_diff_eq!(changed[step], all.log_prob[sequence[step]], epsilon = 1e-4)
    });
    assert!(changed[5] < all.log_prob[sequence[5]] - 15.0);
    let odd = SHOPPERS.anomalies(&alone, Scoring { explain: true, ..Scoring::default() }).unwrap();
    assert!(odd.p_values[5] < 0.005 && odd.blamed.unwrap()[5] == "balance");

    let fresh = SHOPPERS.anomalies(&shoppers(200, 2), Scoring::default()).unwrap().p_values;
    assert_abs_diff_eq!(
        fresh.mapv(|p| f64::from(p <= 0.05)).mean().unwrap(),
        0.05,
        epsilon = 0.035
    );
}

#[test]
fn the_likelihoods_of_all_sequences_sum_to_one_and_samples_follow_them() {
    let as_table = |words: &[String]| {
        let lines = words
            .iter()
            .enumerate()
            .flat_map(|(key, word)| word.chars().map(move |letter| format!("{key},{letter}\n")));
        keyed("words", "word", &format!("word,letter\n{}", String::from_iter(lines)))
    };
    let noise = &mut Noise(Rng::seeded(0));
    let word = |_| {
        String::from_iter(
            (0..1 + (3.0 * noise.uniform()) as usize)
                .map(|place| ['a', 'b'][usize::from(noise.uniform() < [0.2, 0.7, 0.5][place])]),
        )
    };
    let model = fitted(&as_table(&Vec::from_iter((0..500).map(word))), "300");
    let of_length = |length: usize| {
        (0..1 << length).map(move |bits| {
            String::from_iter((0..length).map(|place| ['a', 'b'][bits >> place & 1]))
        })
    };
    let words = Vec::from_iter((1..=8).flat_map(of_length));
    let log_probs = model.score(&as_table(&words), None).unwrap().log_prob;
    let mut steps = log_probs.iter();
    let chances =
        Vec::from_iter(words.iter().map(|word| steps.by_ref().take(word.len()).sum::<f64>().exp()));
    assert_abs_diff_eq!(chances.iter().sum::<f64>(), 1.0, epsilon = 1e-4);

    let mut shares = HashMap::<String, f64>::new();
    for rows in written(&model.sample(20_000, 0).unwrap()).chunk_by(|a, b| a[0] == b[0]) {
        *shares.entry(rows.iter().map(|row| &*row[1]).collect()).or_default() += 1.0 / 20_000.0;
    }
    let distance = words
        .iter()
        .zip(&chances)
        .map(|(word, chance)| (chance - shares.get(word).unwrap_or(&0.0)).abs() / 2.0);
    assert!(distance.sum::<f64>() < 0.02);
    assert_abs_diff_eq!(chances[0], 0.8 / 3.0, epsilon = 0.05);
}

/// Three daily walks whose steps have a mean of 1 and a deviation of 1, with the month given again.
fn walks(days: usize, seed: u64) -> Data {
    let (noise, mut levels) = (&mut Noise(Rng::seeded(seed)), [0.0; 3]);
    let mut text = String::from("site,day,month,level\n");
    for (day, site) in (0..days).flat_map(|day| [0, 1, 2].map(|site| (day, site))) {
        levels[site] += 1.0 + noise.normal();
        text += &format!(
            "{},{},{},{:.2}\n",
            ["north", "east", "west"][site],
            date(day),
            date(day)[5..7].parse::<u8>().unwrap(),
            levels[site]
        );
    }
    keyed("walks", "site", &text)
}

static WALKS: LazyLock<Fitted> = LazyLock::new(|| {
    let rows = walks(700, 0);
    reloaded(Fit::new(&rows).sequences(true).settings(small("600").set("members", "2")))
});

#[test]
fn a_forecast_of_a_random_walk_leaves_the_known_range_and_widens_as_it_should() {
    let (history, draws) = (walks(725, 1), 400);
    let rows = WALKS.forecast(&history, Forecasting::steps(16).draws(draws), 0).unwrap();
    let cells = written(&rows);
    assert_eq!(cells.len(), draws * 3 * 16);
    assert_eq!(cells[15][..4], ["1", "north", "2023-01-11", "1"]);
    assert_eq!(cells[cells.len() - 16][..4], ["400", "west", "2022-12-27", "12"]);
    let gain =
        |path: usize| rows.cell(16 * path + 15, 3) - history.cell(history.rows() - 3 + path % 3, 2);
    let gains = Array1::from_iter((0..3 * draws).map(gain));
    assert_abs_diff_eq!(gains.mean().unwrap(), 16.0, epsilon = 2.0);
    assert_abs_diff_eq!(gains.std(0.0), 4.0, epsilon = 0.8);

    let best = WALKS.forecast(&history, Forecasting::steps(16), 0).unwrap();
    assert_eq!(
        (best.rows(), &written(&best)[16][..3]),
        (48, &["east", "2022-12-27", "12"].map(String::from)[..])
    );
    assert_abs_diff_eq!(
        best.cell(15, 2) - history.cell(history.rows() - 3, 2),
        16.0,
        epsilon = 3.0
    );
    assert!(
        WALKS.forecast_picture(&history, Forecasting::steps(5), 0).unwrap().starts_with(b"\x89PNG")
    );

    let samples = WALKS.sample(2, 0).unwrap();
    assert!(samples.rows() == 1400 && samples.cell(0, 2) < 50.0 && samples.cell(699, 2) > 500.0);
}

#[test]
fn a_forecast_goes_on_from_the_last_value_after_a_gap() {
    let whole = walks(200, 3);
    let mut values = whole.to_array();
    (4..600).step_by(5).for_each(|row| values[[row, 2]] = f64::NAN);
    let patchy = whole.with_values(values).unwrap();
    let rows =
        fitted(&patchy, "150").forecast(&patchy, Forecasting::steps(10).draws(30), 0).unwrap();
    let gains = (0..rows.rows()).map(|row| rows.cell(row, 3) - whole.cell(597 + row / 10 % 3, 2));
    assert!(
        gains.clone().any(f64::is_nan) && !gains.clone().any(|gain| (gain - 10.0).abs() > 25.0)
    );
}

#[test]
fn new_long_sequences_have_the_seasons_of_the_old() {
    let (noise, mut errors) = (&mut Noise(Rng::seeded(0)), [0.0; 4]);
    let line = |row: usize| {
        errors[row % 4] = 0.8 * errors[row % 4] + noise.normal();
        format!(
            "{},{:.2}\n",
            row % 4,
            20.0 * (row as f64 / 2000.0 * std::f64::consts::PI).sin() + errors[row % 4]
        )
    };
    let rows =
        keyed("years", "site", &format!("site,heat\n{}", String::from_iter((0..2000).map(line))));
    let samples = fitted(&rows, "500").sample(20, 0).unwrap();
    let mean_at =
        |step: usize| (0..20).map(|site| samples.cell(500 * site + step, 0)).sum::<f64>() / 20.0;
    for step in [25, 125, 250, 425] {
        assert_abs_diff_eq!(
            mean_at(step),
            20.0 * (step as f64 / 500.0 * std::f64::consts::PI).sin(),
            epsilon = 4.0
        );
    }
}

#[test]
fn a_gap_in_a_random_walk_is_filled_from_both_sides_and_a_jump_is_found() {
    let whole = walks(300, 2);
    let (mut values, hidden) = (whole.to_array(), Vec::from_iter((10..890).step_by(10)));
    hidden.iter().for_each(|&row| {
        values
            .row_mut(row)
            .slice_axis_move(dgm::core::ndarray::Axis(0), (1..).into())
            .fill(f64::NAN)
    });
    let filled = WALKS.impute(&whole.with_values(values).unwrap()).unwrap();
    assert_eq!(filled.column(1), whole.column(1));
    let squares = hidden.iter().map(|&row| (filled.cell(row, 2) - whole.cell(row, 2)).powi(2));
    // The step before would leave a variance of 1, and both neighbours leave a half.
    assert_abs_diff_eq!(squares.sum::<f64>() / hidden.len() as f64, 0.5, epsilon = 0.2);

    let mut values: Array2<f64> = whole.to_array();
    (450..900).step_by(3).for_each(|row| values[[row, 2]] -= 8.0);
    let p_values =
        WALKS.anomalies(&whole.with_values(values).unwrap(), Scoring::default()).unwrap().p_values;
    assert_eq!((0..900).min_by(|&a, &b| p_values[a].total_cmp(&p_values[b])), Some(450));
}

#[test]
fn a_report_tells_good_sequences_from_bad_and_a_comparison_ranks_them() {
    let (train, unseen) = (shoppers(400, 0), shoppers(150, 3));
    let outcome = |model: &Fitted, name: &str| {
        let report = model
            .report_with(&unseen, Reporting { train: Some(&train), show_rows: false })
            .unwrap();
        assert!(!report.page.contains("post.test"));
        report.verdict.checks.into_iter().find(|check| check.name == name).unwrap()
    };
    let [good, bad] = [&*SHOPPERS, &fitted(&train, "1")].map(|model| outcome(model, "sequences"));
    assert!(good.passed == Some(true) && bad.passed == Some(false), "{good:?} {bad:?}");

    let options = Comparing { sequences: true, ..Comparing::default() };
    let standings = dgm::compare(&shoppers(40, 4), &options, |_, _| ()).unwrap();
    assert_eq!(
        Vec::from_iter(standings.iter().map(|own| (own.model, own.rank))),
        [("table", Some(1)), ("independent", Some(2))]
    );
}

#[test]
fn rows_that_are_no_sequences_are_refused_with_the_cause() {
    let fault = |key: &str, text: &str, model: &str| {
        let rows = keyed("rows", key, text);
        Fit::new(&rows).sequences(true).model(model).run().err().unwrap().to_string()
    };
    let text = "who,at,x\na,1,5\na,2,6\nb,3,7\nb,4,9\n";
    assert!(fault("who", text, "vae").contains("`vae` takes each row by itself"));
    assert!(fault("at", text, "table").contains("no two of its rows are of one sequence"));
    assert!(fault("who", &text.replace("b,3", ",3"), "table").contains("line 4 has no `who`"));
    assert!(fault("at", &text.replace("a,2", "a,NA"), "table").contains("line 3 has no `at`"));
    let unkeyed = shoppers(3, 0).without_labels();
    assert!(
        SHOPPERS.score(&unkeyed, None).unwrap_err().to_string().contains("no column `customer`")
    );
}

#[test]
fn steps_are_ordered_by_what_tells_the_time() {
    let order = |header: &str, cells: [&str; 3], order: Order| {
        let rows = keyed(
            "rows",
            "who",
            &format!(
                "who,{header}\n{}",
                String::from_iter(cells.map(|cells| format!("a,{cells}\n")))
            ),
        );
        order.sequences(&rows).unwrap().concat()
    };
    let cases = [
        ("x,Year ID", ["1,2003", "2,2001", "3,2002"], [1, 2, 0]),
        ("year,month", ["2002,1", "2001,12", "2001,3"], [2, 1, 0]),
        ("day,x", ["30,1", "1,2", "30,3"], [0, 1, 2]),
        ("reaction_time,x", ["9,1", "1,2", "5,3"], [0, 1, 2]),
        ("on,at", ["2021-03-02,08:00", "2021-03-01,17:30", "2021-03-01,09:15"], [2, 1, 0]),
        ("at,x", ["23:00,1", "01:00,2", "02:00,3"], [0, 1, 2]),
        ("birth_date,x", ["1990-03-02,1", "1970-03-01,2", "1980-03-01,3"], [0, 1, 2]),
    ];
    for (header, cells, expected) in cases {
        assert_eq!(order(header, cells, Order::ByTime), expected, "{header}");
    }
    assert_eq!(order(cases[3].0, cases[3].1, Order::ByColumn("reaction time".into())), [1, 2, 0]);
    assert_eq!(order(cases[0].0, cases[0].1, Order::AsGiven), [0, 1, 2]);
}

#[test]
fn a_sequence_with_no_time_keeps_the_order_of_its_file() {
    let lines =
        (0..320).map(|row| format!("c{},{},{}\n", row / 8, EVENTS[row % 4], row * 37 % 101));
    let rows = keyed(
        "events",
        "customer",
        &format!("customer,event,amount\n{}", String::from_iter(lines)),
    );
    let samples = written(&reloaded(Fit::new(&rows).sequences(true)).sample(50, 0).unwrap());
    let is_usual = |rows: &&[Vec<String>]| rows.iter().map(|row| &*row[1]).eq(EVENTS.repeat(2));
    assert!(samples.chunk_by(|a, b| a[0] == b[0]).filter(is_usual).count() >= 48);
}
