//! Rules are found where they hold, and nowhere else.

use dgm_core::ndarray::Array2;
use dgm_core::{Rng, laws};
use dgm_data::Data;
use dgm_table::{Layout, People, RuleOptions, Rules};

use crate::{below, holed, minute, orders, table};

const OF_ORDERS: [&str; 9] = [
    "card + cash + coupon = 1",
    "net = price * count",
    "due = net - rebate",
    "shelf = f(item)",
    "points is empty if shelf = floor",
    "ready >= placed",
    "weekday(placed) in Mon..Fri",
    "hour(placed) in 8..17",
    "weekday(ready) in Mon..Fri",
];

fn found(rows: &Data) -> Vec<String> {
    Rules::find(rows, &People::of(rows)).unwrap().describe(rows.schema())
}

fn stated(rows: &Data, rules: &[&str]) -> dgm_data::Result<Vec<String>> {
    let options =
        RuleOptions { stated: rules.iter().map(|&rule| rule.into()).collect(), only_stated: true };
    Ok(Layout::learn(rows, &People::of(rows), &options)?.rules().describe(rows.schema()))
}

#[test]
fn a_rule_of_each_kind_is_found_through_gaps_and_is_read_as_it_is_written() {
    let rows = orders(900);
    for rows in [holed(&rows, 0.15), rows.clone()] {
        let mut rules = found(&rows);
        rules.retain(|rule| !rule.starts_with("hour(ready)"));
        assert_eq!(rules, OF_ORDERS);
    }
    assert_eq!(stated(&rows, &OF_ORDERS).unwrap(), OF_ORDERS);
}

#[test]
fn rounding_mistakes_and_units_hide_no_rule() {
    type Line = fn(usize, &[f64]) -> String;
    let cases: [(&str, Line, &[&str]); 10] = [
        (
            "net,tax",
            |_, u| format!("{:.2},{:.2}", u[0] * 900.0, (u[0] * 90_000.0).round() * 0.000_825),
            &["tax = 0.0825 * net"],
        ),
        (
            "c,f",
            |_, u| format!("{},{:.1}", below(50, u[0]), below(50, u[0]) as f64 * 1.8 + 32.0),
            &["f = 1.8 * c + 32"],
        ),
        (
            "km,litres,rate",
            |_, u| {
                let [km, litres] = [100 + below(700, u[0]), 10 + below(50, u[1])];
                format!("{km},{litres},{:.2}", 100.0 * litres as f64 / km as f64)
            },
            &["rate = 100 * litres / km"],
        ),
        (
            "a,b,c,d,e,f,g",
            |_, u| {
                let total = u[..7].iter().sum::<f64>();
                Vec::from_iter(u[..7].iter().map(|part| format!("{:.1}", 100.0 * part / total)))
                    .join(",")
            },
            &["a + b + c + d + e + f + g = 100"],
        ),
        (
            "fare,tip,toll,fee,total",
            |row, u| {
                let parts = [
                    below(4000, u[0]),
                    below(500, u[1]),
                    575 * usize::from(u[2] < 0.05),
                    below(90, u[3]),
                ];
                let total = parts.iter().sum::<usize>() + 100 * usize::from(row % 250 == 7);
                format!("{},{total}", parts.map(|part| part.to_string()).join(","))
            },
            &["total = fare + tip + toll + fee"],
        ),
        (
            "start,end,hours",
            |_, u| {
                let (start, hours) = (below(400_000, u[0]), 1 + below(90, u[1]));
                format!("{},{},{hours}", minute(start), minute(start + 60 * hours))
            },
            &["3600 * hours = end - start", "end >= start"],
        ),
        (
            "at,name",
            |_, u| {
                let day = below(300, u[0]);
                format!(
                    "{},{}",
                    &minute(1440 * day)[..10],
                    if day % 7 < 5 { "work" } else { "rest" }
                )
            },
            &["name = f(weekday(at))"],
        ),
        (
            "shop,at,sold",
            |row, u| format!("s{},{},{}", row % 20, &minute(row / 20 * 1440)[..10], u[0]),
            &["unique(shop, at)"],
        ),
        (
            "age,wage",
            |_, u| {
                let age = below(60, u[0]);
                format!(
                    "{age},{}",
                    if age < 16 { String::new() } else { (900 + below(9000, u[1])).to_string() }
                )
            },
            &["wage is empty if age <= 15"],
        ),
        (
            "a,c,g,x",
            |_, u| format!("{},{}", ["1,0,0", "0,1,0", "0,0,1", "0,0,0"][below(4, u[0])], u[1]),
            &["a + c + g <= 1"],
        ),
    ];
    for (header, line, expected) in cases {
        let rows = table(header, 600, line);
        assert_eq!(found(&rows), expected);
        assert_eq!(stated(&rows, expected).unwrap(), expected);
    }
}

#[test]
fn no_rule_joins_shuffled_columns_or_is_found_by_chance_in_twenty_rows() {
    let (rows, rng) = (orders(900), &mut Rng::seeded(0));
    let orders = Vec::from_iter((0..rows.width()).map(|_| rng.permutation(900)));
    let shuffled = Array2::from_shape_fn((900, rows.width()), |(row, place)| {
        rows.cell(orders[place][row], place)
    });
    let rules = found(&rows.with_values(shuffled).unwrap());
    assert!(
        rules.iter().all(|rule| rule.starts_with("weekday(") || rule.starts_with("hour(")),
        "{rules:?}"
    );
    for seed in 0..40 {
        let noise = laws::normal::<f64>([20, 12], &mut Rng::seeded(seed)).to_matrix();
        // Bits, small counts, and numbers that go closely with the first column.
        let values = Array2::from_shape_fn((20, 12), |(row, place)| match place % 3 {
            0 => {
                (100.0 * noise[[row, 0]] + 20.0 * noise[[row, place]] + 5.0 * place as f64).round()
            }
            1 => f64::from(noise[[row, place]] > 0.5),
            _ => noise[[row, place]].exp().round(),
        });
        assert_eq!(found(&Data::from_array("rows", values).unwrap()), [""; 0], "{seed}");
    }
}

#[test]
fn rules_are_found_between_far_columns_of_five_hundred() {
    let mut values = laws::normal::<f64>([300, 500], &mut Rng::seeded(0))
        .to_matrix()
        .mapv(|z| (1000.0 * z).round());
    for mut row in values.outer_iter_mut() {
        (row[499], row[300]) = (row[3] - row[250] + row[411], row[17] * row[120]);
    }
    let rules = found(&Data::from_array("rows", values).unwrap());
    assert!(rules.len() == 2 && rules[1] == r#""500" = "4" + "412" - "251""#, "{rules:?}");
    assert!(
        rules[0].starts_with(r#""301" = "#)
            && rules[0].contains(r#""18""#)
            && rules[0].contains(r#""121""#)
    );
}

#[test]
fn a_lookup_keeps_no_value_of_fewer_than_five_people() {
    let rows = table("grade,pay,x", 203, |row, u| {
        let grade = if row < 200 { row % 10 } else { 99 };
        format!("{grade},{},{}", 31_007 + grade * grade * 13, u[0])
    });
    let rules = Rules::find(&rows, &People::of(&rows)).unwrap();
    let stored = format!("{rules:?}");
    assert!(stored.contains("32060") && !stored.contains("158420"), "{stored}");
}

#[test]
fn a_stated_rule_is_read_as_people_write_it_or_refused_with_the_cause() {
    let rows = table("Start Date,end-date,kind,low,high,note", 80, |_, u| {
        let start = below(200, u[0]) * 1440;
        let [start, end] =
            [start, start + below(30, u[1]) * 1440].map(|at| minute(at)[..10].to_string());
        format!(
            "{start},{end},{},{},{},",
            ["a b", "c"][below(2, u[2])],
            below(50, u[3]),
            20 + below(50, u[4])
        )
    });
    for (text, expected) in [
        ("start date<=end-date", r#""end-date" >= "Start Date""#),
        ("Start Date >= 2024-02-01", r#""Start Date" >= "2024-02-01""#),
        ("low<high", "high > low"),
        ("2*low <= high+1.5e1", "high >= 2 * low - 15"),
        ("low is empty if kind = a b", r#"low is empty if kind = "a b""#),
        ("weekday(end-date) in sat..mon", r#"weekday("end-date") in Mon, Sat..Sun"#),
    ] {
        let read = stated(&rows, &[text]);
        assert_eq!(read.as_deref().map_err(ToString::to_string), Ok(&[expected.to_string()][..]));
        assert_eq!(stated(&rows, &[expected]).unwrap(), [expected]);
    }
    for (text, cause) in [
        ("", "write it like"),
        ("low >= ", "write it like"),
        ("low <= high <= 9", "write it like"),
        ("low >= hihg", "no column `hihg`"),
        ("kind > low", "is a category"),
        ("low > high + 900", "no row keeps it"),
        ("low >= low", "twice"),
        ("note >= 1", "is not modelled"),
        ("low * high >= 3", "a product or a quotient"),
        ("hour(low) in 1..2", "is not a date"),
        ("low = high / 0", "finite"),
        ("\"low >= 1", "never closed"),
    ] {
        let error = stated(&rows, &[text]).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}
