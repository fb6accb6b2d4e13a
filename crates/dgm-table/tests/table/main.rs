//! People, rules, and the keeping of rules.

mod finding;
mod keeping;
mod people;

use dgm_core::{Context, Rng};
use dgm_data::Data;

/// A table of `count` lines, each made from its number and 16 uniform numbers.
fn table(header: &str, count: usize, line: impl Fn(usize, &[f64]) -> String) -> Data {
    let noise = Context::<f64>::new(count, &mut Rng::seeded(count as u64)).uniform(16);
    let lines = noise.values().chunks(16).enumerate().map(|(row, u)| line(row, u) + "\n");
    Data::from_reader("rows", format!("{header}\n{}", String::from_iter(lines)).as_bytes()).unwrap()
}

/// A whole number below `count`.
fn below(count: usize, u: f64) -> usize {
    (u * count as f64) as usize
}

/// The minute that is so many after Monday 1 January 2024 began, within that year.
fn minute(minutes: usize) -> String {
    let (mut day, mut month) = (minutes / 1440, 0);
    for length in [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30] {
        if day < length {
            break;
        }
        (day, month) = (day - length, month + 1);
    }
    format!("2024-{:02}-{:02} {:02}:{:02}", month + 1, day + 1, minutes / 60 % 24, minutes % 60)
}

/// Orders at a shop's counter, with one rule of each kind that holds within a row.
fn orders(count: usize) -> Data {
    let header = "item,shelf,price,count,net,rebate,due,card,cash,coupon,points,placed,ready";
    table(header, count, |_, u| {
        let (item, units, pay) = (below(24, u[0]), 1 + below(6, u[1]), below(3, u[2]));
        let (price, rebate) =
            (300 + 137 * item + below(90, u[3]), if u[4] < 0.6 { 0 } else { below(250, u[5]) });
        let cents = [price, price * units, rebate, price * units - rebate]
            .map(|cents| format!("{:.2}", cents as f64 / 100.0));
        let placed = (7 * below(40, u[6]) + below(5, u[7])) * 1440 + 480 + below(600, u[8]);
        let points = if item % 4 == 3 { String::new() } else { below(500, u[9]).to_string() };
        let [price, net, rebate, due] = cents;
        let [card, cash, coupon] = [0, 1, 2].map(|way| u8::from(pay == way));
        let times = format!("{},{}", minute(placed), minute(placed + 5 + below(40, u[10])));
        format!(
            "item {item},{},{price},{units},{net},{rebate},{due},{card},{cash},{coupon},{points},{times}",
            ["top", "mid", "low", "floor"][item % 4]
        )
    })
}

/// `rows` with a `share` of the cells emptied at random.
fn holed(rows: &Data, share: f64) -> Data {
    let noise =
        Context::<f64>::new(rows.rows(), &mut Rng::seeded(1)).uniform(rows.width()).to_matrix();
    rows.with_values(rows.to_array() + noise.mapv(|u| if u < share { f64::NAN } else { 0.0 }))
        .unwrap()
}
