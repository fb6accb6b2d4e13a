//! Finding products and quotients.

use dgm_core::map_ranges;

use super::{Evidence, Found, MISTAKES};
use crate::rules::{Product, Rule};

/// Pairs of columns that are multiplied, over all the rows that are probed.
const WORK: usize = 1 << 20;
const MOST_PROBES: usize = 24;
/// A product that equals more cells of a row than this says nothing.
const MOST_MATCHES: usize = 4;
/// Percentages are looked for among up to so many columns.
const NARROW: usize = 64;
/// A candidate must hold in all but one of the first so many rows.
const LOOKS: usize = 24;
const QUOTIENT_HANDICAP: f64 = 20.0;
const SHARP: f64 = 0.002;

/// The products that one `row` keeps.
fn kept_by(row: &[f64], numbers: &[usize], evidence: &Evidence) -> Vec<Product> {
    let cells =
        numbers.iter().map(|&place| (row[place], place, evidence.profile(place).rounding()));
    let mut cells = Vec::from_iter(cells.filter(|cell| cell.0.is_normal()));
    cells.sort_by(|a, b| a.0.total_cmp(&b.0));
    let widest = cells.iter().fold(0.0, |most: f64, cell| most.max(cell.2));
    let scales = if numbers.len() <= NARROW { &[1.0, 100.0, 0.01][..] } else { &[1.0] };
    let mut kept = Vec::new();
    for (&(x, a, _), &(y, b, _)) in cells.iter().flat_map(|a| cells.iter().map(move |b| (a, b))) {
        let forms =
            [(false, x * y, a < b), (true, x / y, a != b)].into_iter().filter(|form| form.2);
        for ((divides, value, _), &scale) in
            forms.flat_map(|form| scales.iter().map(move |scale| (form, scale)))
        {
            let value = scale * value;
            let near = cells[cells.partition_point(|cell| cell.0 < value - widest)..].iter();
            let near = near.take_while(|cell| cell.0 <= value + widest).take(NARROW);
            let equal =
                near.filter(|cell| (cell.0 - value).abs() <= cell.2 && cell.1 != a && cell.1 != b);
            let products = equal.take(MOST_MATCHES).map(|&(_, result, tolerance)| Product {
                places: [a, b, result],
                divides,
                scale,
                tolerance,
            });
            kept.extend(products.filter(|product| {
                let others = evidence.each_row().filter_map(|row| product.holds(row));
                others.take(LOOKS).filter(|holds| !holds).nth(1).is_none()
            }));
        }
    }
    kept
}

/// How much of the result its rounding hides.
fn blur(product: &Product, evidence: &Evidence) -> f64 {
    let values = &evidence.profile(product.places[2]).counts;
    product.tolerance / values[values.len() / 4].0.abs().max(values[3 * values.len() / 4].0.abs())
}

/// The products that the first rows keep, best first: those that rounding hardly blurs, and the others, which may
/// only be near to some other rule.
pub(super) fn candidates(found: &Found) -> (Vec<Product>, Vec<Product>) {
    let (evidence, numbers) = (found.evidence, found.numbers());
    let rows = Vec::from_iter(
        evidence.each_row().take((WORK / numbers.len().max(1).pow(2)).clamp(2, MOST_PROBES)),
    );
    let mut products =
        map_ranges(rows.len(), 1, |row| kept_by(rows[row.start], &numbers, evidence)).concat();
    // Of the forms of one law, the one that rounding blurs least made its column. A product wins a near tie.
    let rank = |own: &Product| {
        let blur = blur(own, evidence) * if own.divides { QUOTIENT_HANDICAP } else { 1.0 };
        (blur.to_bits(), own.divides, own.places, own.scale.to_bits())
    };
    products.sort_by_key(rank);
    products.dedup_by_key(|own| rank(own));
    products.into_iter().take(WORK >> 8).partition(|own| blur(own, evidence) < SHARP)
}

pub(super) fn add(found: &mut Found, products: Vec<Product>) {
    let evidence = found.evidence;
    for mut product in products {
        // Given the result, the coarser factor is drawn first, and the finer can then make it come out.
        let [a, b] = [0, 1].map(|factor| evidence.profile(product.places[factor]));
        if !product.divides && a.counts.len() < b.counts.len() {
            product.places.swap(0, 1);
        }
        let rule = Rule::Product(product);
        if evidence.supports(&rule, MISTAKES) && super::sums::needs_each_column(&rule, evidence) {
            found.add(rule);
        }
    }
}
