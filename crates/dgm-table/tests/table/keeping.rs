//! Rules hold by construction, so these networks are never trained.

use dgm_ar::{Table, TableConfig};
use dgm_core::ndarray::Array2;
use dgm_core::{Config, Rng, laws};
use dgm_data::Data;
use dgm_table::{Filling, Given, Layout, People, Prediction, RuleOptions, Tabular};

use crate::{below, holed, minute, orders, table};

struct Untrained {
    rows: Data,
    layout: Layout,
    table: Table,
}

impl Untrained {
    fn new(rows: Data, stated: &[&str]) -> Self {
        let options = RuleOptions {
            stated: stated.iter().map(|&rule| rule.into()).collect(),
            only_stated: false,
        };
        let layout = Layout::learn(&rows, &People::of(&rows), &options).unwrap();
        let blueprint = layout.blueprint(&rows, false).unwrap();
        let mut config = TableConfig::new(blueprint.marginals, blueprint.linked_gaps)
            .hidden(8)
            .components(2)
            .orders(6);
        config.links = blueprint.links;
        let mut table = config.build(&mut Rng::seeded(0)).unwrap();
        laws::randomise(&mut table, 0.05, &mut Rng::seeded(1));
        Self { rows, layout, table }
    }

    fn tabular(&self) -> Tabular<'_> {
        Tabular::new(&self.table, &self.layout, self.rows.schema())
    }

    /// The rows with these values, which must keep every rule.
    #[track_caller]
    fn kept(&self, values: Array2<f64>) -> Data {
        let (rows, rules) =
            (Data::new("new", self.rows.schema().clone(), values).unwrap(), self.layout.rules());
        let breaches = rules.describe(rows.schema()).into_iter().zip(rules.breaches(&rows));
        assert_eq!(Vec::from_iter(breaches.filter(|rule| rule.1 > 0)), []);
        rows
    }

    fn try_sample(&self, count: usize, given: &[(&str, Given)]) -> dgm_core::Result<Array2<f64>> {
        let given = Vec::from_iter(
            given.iter().map(|&(name, given)| (self.rows.schema().find(name).unwrap(), given)),
        );
        self.tabular().sample(count, &given, &mut Rng::seeded(2))
    }

    #[track_caller]
    fn sample(&self, count: usize, given: &[(&str, Given)]) -> Data {
        self.kept(self.try_sample(count, given).unwrap())
    }
}

fn column(rows: &Data, name: &str) -> Vec<f64> {
    rows.column(rows.schema().find(name).unwrap())
}

#[test]
fn every_sample_keeps_every_rule_whatever_is_given() {
    let model = Untrained::new(orders(900), &[]);
    let samples = model.sample(1500, &[]);
    let waits = column(&samples, "ready")
        .into_iter()
        .zip(column(&samples, "placed"))
        .map(|(end, start)| end - start);
    assert!(waits.clone().all(|wait| (300.0..=2640.0).contains(&wait)));
    assert!(column(&samples, "rebate").iter().all(|&rebate| rebate >= 0.0));
    for place in 1..model.rows.width() {
        let (name, real) = (
            model.rows.schema().name(place),
            model.rows.cells(place).find(|cell| !cell.is_nan()).unwrap(),
        );
        assert_eq!(column(&model.sample(60, &[(&name, Given::Value(real))]), &name), [real; 60]);
        if !["shelf", "card", "cash", "coupon"].contains(&&*name) {
            let samples = model.sample(60, &[(&name, Given::Range([real, f64::INFINITY]))]);
            assert!(column(&samples, &name).iter().all(|&value| value >= real), "{name}");
        }
    }
    let clash =
        [("price", Given::Value(5.0)), ("count", Given::Value(2.0)), ("net", Given::Value(11.0))];
    assert!(model.try_sample(5, &clash).unwrap_err().to_string().contains("net = price * count"));
    let clash = [("net", Given::Range([0.0, 5.0])), ("due", Given::Range([50.0, 60.0]))];
    assert!(model.try_sample(5, &clash).is_err());
}

#[test]
fn filled_rows_keep_every_rule_and_a_cell_that_the_rules_fix_is_exact() {
    let (truth, model) = (orders(400), Untrained::new(holed(&orders(400), 0.2), &[]));
    let samples = model.sample(1500, &[]);
    for place in [2, 4, 6, 11, 12] {
        let gaps = samples.cells(place).filter(|cell| cell.is_nan()).count();
        assert!((220..380).contains(&gaps), "{place}: {gaps}");
    }
    let (tabular, rng) = (model.tabular(), &mut Rng::seeded(0));
    for draw in [None, Some((0, rng))] {
        let filled = model.kept(tabular.impute(&model.rows, Filling { all: false, draw }));
        for row in 0..truth.rows() {
            let gaps = Vec::from_iter((2..7).filter(|&place| model.rows.cell(row, place).is_nan()));
            if let [place] = gaps[..] {
                assert_eq!(filled.cell(row, place), truth.cell(row, place), "{row}, {place}");
            }
            let is_floor = filled.schema().spell(1, filled.cell(row, 1)) == "floor";
            assert!(
                (0..truth.width())
                    .all(|place| filled.cell(row, place).is_nan() == (is_floor && place == 10)),
                "{row}"
            );
        }
    }
    assert!(
        !tabular
            .impute(&model.rows, Filling { all: true, draw: None })
            .iter()
            .any(|cell| cell.is_nan())
    );
}

#[test]
fn a_row_that_breaks_a_rule_is_flagged_and_a_fixed_cell_is_predicted_exactly() {
    let model = Untrained::new(orders(400), &[]);
    let mut values = model.rows.select_rows(&[0; 3]).to_array();
    values[[1, 6]] += 0.01;
    values[[2, 12]] -= 3600.0;
    let (rows, tabular) =
        (Data::new("rows", model.rows.schema().clone(), values).unwrap(), model.tabular());
    let scores = tabular.score(&rows, None).unwrap();
    for row in [1, 2] {
        assert!(scores.likelihood.log_prob[row] < scores.likelihood.log_prob[0] - 19.0);
        assert!(
            (&scores.anomaly.row(row) - &scores.anomaly.row(0)).iter().all(|&rise| rise > 15.0)
        );
    }
    assert_eq!(tabular.blame(&rows).unwrap()[1..], [Some(6), Some(12)]);
    assert_eq!(
        tabular.predict(&rows, 6, &[0.05, 0.95])[1],
        Prediction::Number(vec![rows.cell(0, 6); 3])
    );
}

#[test]
fn the_rows_that_keep_the_rules_have_probabilities_that_sum_to_one_and_samples_follow_them() {
    let line = |[a, b, hot, rise]: [usize; 4]| {
        format!(
            "{a},{b},{},{},{},{}",
            a + b,
            ["1,0,0", "0,1,0", "0,0,1"][hot],
            ["x", "y"][a % 2],
            7 * a + rise
        )
    };
    let header = "a,b,sum,p,q,r,parity,top";
    let rows = table(header, 3000, |_, u| {
        line([below(4, u[0]), below(3, u[1]), below(3, u[2]), below(2, u[3])])
    });
    let model = Untrained::new(rows, &["sum = a + b", "parity = f(a)"]);
    let all = table(header, 4 * 3 * 3 * 23, |row, _| {
        let [a, b, hot, top] = [row % 4, row / 4 % 3, row / 12 % 3, row / 36];
        format!("{},{top}", line([a, b, hot, 0]).rsplit_once(',').unwrap().0)
    });
    let all = all.matching(model.rows.schema()).unwrap();
    let chances = model.tabular().score(&all, None).unwrap().likelihood.log_prob.exp();
    assert!((chances.sum() - 1.0).abs() < 1e-3, "{}", chances.sum());
    let samples = model.sample(30_000, &[]);
    for place in 0..all.width() {
        let expected =
            all.cells(place).zip(&chances).map(|(cell, chance)| cell * chance).sum::<f64>();
        let spread = all
            .cells(place)
            .zip(&chances)
            .map(|(cell, chance)| (cell - expected).powi(2) * chance)
            .sum::<f64>()
            .sqrt();
        assert!(
            (samples.cells(place).sum::<f64>() / 30_000.0 - expected).abs() < 0.025 * spread,
            "{place}"
        );
    }
}

#[test]
fn a_range_of_a_result_gives_the_rows_that_would_have_fallen_in_it() {
    let rows = table("a,b,sum", 2000, |_, u| {
        format!("{},{},{}", below(10, u[0]), below(10, u[1]), below(10, u[0]) + below(10, u[1]))
    });
    let model = Untrained::new(rows, &[]);
    let (free, given) = (
        model.sample(40_000, &[]),
        model.sample(8000, &[("sum", Given::Range([14.0, f64::INFINITY]))]),
    );
    for place in 0..3 {
        let fallen = Vec::from_iter(
            free.cells(place).zip(free.cells(2)).filter(|cell| cell.1 >= 14.0).map(|cell| cell.0),
        );
        let [expected, found] = [fallen, given.column(place)]
            .map(|cells| cells.iter().sum::<f64>() / cells.len() as f64);
        assert!((expected - found).abs() < 0.08, "{place}: {found}, not {expected}");
    }
}

#[test]
fn a_key_is_repeated_only_once_its_values_are_used_up() {
    let day = |row: usize| minute((row / 5 * 7 + row % 5) * 1440)[..10].to_string();
    let model = Untrained::new(
        table("shop,day,sold", 480, |row, u| format!("s{},{},{}", row % 12, day(row / 12), u[0])),
        &[],
    );
    model.sample(480, &[]);
    model.sample(40, &[("shop", Given::Value(3.0))]);
    let more = Data::new("more", model.rows.schema().clone(), model.try_sample(1000, &[]).unwrap())
        .unwrap();
    assert_eq!(model.layout.rules().breaches(&more), [0, 520]);
}

#[test]
fn an_open_end_keeps_its_share_and_the_other_ends_their_order() {
    let rows = table("from,to", 800, |_, u| {
        let start = below(300, u[0]);
        let [from, to] =
            [start, start + 1 + below(20, u[1])].map(|day| minute(day * 1440)[..10].to_string());
        format!("{from},{}", if u[2] < 0.3 { "9999-12-31" } else { &to })
    });
    let samples = Untrained::new(rows, &[]).sample(2000, &[]);
    let days = Vec::from_iter(
        samples.cells(1).zip(samples.cells(0)).map(|(to, from)| (to - from) / 86_400.0),
    );
    let open = samples.cells(1).filter(|&to| to == 253_402_214_400.0).count();
    assert!(
        (520..680).contains(&open)
            && days.iter().filter(|days| (1.0..=20.0).contains(*days)).count() == 2000 - open,
        "{open}"
    );
}

#[test]
fn a_number_that_must_lead_to_a_given_value_is_one_that_does() {
    let line =
        |_, u: &[f64]| format!("{},{}", ["0,slow", "4.5,slow", "9.9,fast"][below(3, u[0])], u[1]);
    let model = Untrained::new(table("fee,speed,x", 300, line), &[]);
    let fast = model.rows.schema().parse(1, "fast").unwrap();
    assert_eq!(model.sample(200, &[("speed", Given::Value(fast))]).column(0), [9.9; 200]);
}
